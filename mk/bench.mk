# make bench. docs/performance.md describes it, and BENCH_ARGS=--help lists the ways to run a part.

.PHONY: bench bench-programs empty-hooks

bench:
	$(Q)scripts/install-deps build test bench
	$(Q)$(MAKE) --no-print-directory $(JOBS) bench-programs
	$(Q)$(if $(filter 0,$(shell id -u)),,sudo) env BUILD=$(BUILD) PYTHONPATH=tests/e2e \
		NAGLEPROBE_CACHE=$(NAGLEPROBE_CACHE) DEBIAN_MIRROR=$(DEBIAN_MIRROR) \
		/usr/bin/python3 -B tests/bench/bench.py --output $(BUILD)/bench.md $(BENCH_ARGS)

bench-programs: all empty-hooks $(BUILD)/tests/bench/load $(BUILD)/tests/workload $(BUILD)/tests/agent

# The floor: the same hooks, each of which returns at once.
empty-hooks:
	$(Q)$(MAKE) --no-print-directory BUILD=$(BUILD)/empty BPF_DEFINES=-DNP_EMPTY_HOOKS all

$(BUILD)/tests/bench/load: $(BUILD)/tests/bench/load.o
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) -o $@ $^
