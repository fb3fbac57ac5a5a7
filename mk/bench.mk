# make bench and bench-check. docs/dev/benchmark.md describes them, and BENCH_ARGS=--help lists the
# ways to run a part.

.PHONY: bench bench-check bench-programs empty-hooks

BENCH = $(if $(filter 0,$(shell id -u)),,sudo) env BUILD=$(BUILD) PYTHONPATH=tests/e2e \
	NAGLEPROBE_CACHE=$(NAGLEPROBE_CACHE) DEBIAN_MIRROR=$(DEBIAN_MIRROR) /usr/bin/python3 -B

bench:
	$(Q)scripts/install-deps build test bench
	$(Q)$(MAKE) --no-print-directory $(JOBS) empty-hooks bench-programs
	$(Q)$(BENCH) tests/bench/bench.py --output $(BUILD)/bench.md $(BENCH_ARGS)

bench-check:
	$(Q)scripts/install-deps build test
	$(Q)$(MAKE) --no-print-directory $(JOBS) bench-programs
	$(Q)$(BENCH) tests/bench/check.py

bench-programs: all $(BUILD)/tests/bench/load $(BUILD)/tests/workload $(BUILD)/tests/agent \
	$(BUILD)/tests/unprobed

# The floor: the same hooks, each of which returns at once.
empty-hooks:
	$(Q)$(MAKE) --no-print-directory BUILD=$(BUILD)/empty BPF_DEFINES=-DNP_EMPTY_HOOKS all

$(BUILD)/tests/bench/load: $(BUILD)/tests/bench/load.o
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) -o $@ $^
