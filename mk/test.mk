# make test, test-all, release-check, test-unit, record and samples. docs/dev/testing.md describes them.

SANITIZED := $(BUILD)/sanitized
SANITIZE := -Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_NAMES := $(basename $(notdir $(wildcard tests/unit/test_*.c)))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
UNIT_TESTS := $(UNIT_NAMES:%=$(SANITIZED)/tests/unit/%)
RUN_TESTS = BUILD=$(BUILD) tests/run $(BUILD)/tests/results
PYTEST_ARGS ?= tests/e2e
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# Other files in mk/ add what their end-to-end tests need as prerequisites of test-programs.
.PHONY: test test-all test-all-resume release-check test-unit record samples test-programs test-tools sanitized unit-programs

# The packages must be there before make looks for compilers and libraries, hence the second make.
NOTES = $(BUILD)/tests/passed
test: SUITE := $(UNIT_TESTS) --
test-all: SUITE := $(UNIT_TESTS) -- --all --notes=$(NOTES)
test-all-resume: SUITE := -- --all --notes=$(NOTES) --resume
release-check: SUITE := -- --release
test test-all test-all-resume release-check:
	$(Q)scripts/install-deps build test $(if $(filter test,$@),,test-all) $(filter release-check,$@)
	$(Q)$(MAKE) --no-print-directory $(JOBS) test-programs $(if $(filter test-all%,$@),fuzzer)
	$(Q)$(if $(filter test-all,$@),rm -f $(NOTES) && $(MAKE) --no-print-directory bench-check)
	$(Q)$(RUN_TESTS) $(SUITE) $(PYTEST_ARGS)

test-unit:
	$(Q)$(MAKE) --no-print-directory $(JOBS) sanitized
	$(Q)$(RUN_TESTS) $(UNIT_TESTS) -- --unit $(PYTEST_ARGS)

record:
	$(Q)scripts/install-deps build test
	$(Q)$(MAKE) --no-print-directory $(JOBS) sanitized test-tools $(BUILD)/tests/replay/record
	$(Q)$(RUN_TESTS) -- --record $(PYTEST_ARGS)

samples:
	$(Q)scripts/install-deps build test test-all
	$(Q)$(MAKE) --no-print-directory $(JOBS) deb test-tools
	$(Q)$(RUN_TESTS) -- --all --samples tests/e2e/test_samples.py

test-programs: all sanitized cross-arm64 test-tools $(BUILD)/tests/flip/flip $(BUILD)/tests/kept

$(BUILD)/tests/kept: tests/kept/kept.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(NP_CFLAGS) -o $@ $< $(shell $(PKG_CONFIG) --libs libbpf)

$(BUILD)/tests/flip/flip: $(BUILD)/tests/flip/flip.o $(BUILD)/libnagleprobe.a
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) -o $@ $^ $(NP_LDLIBS)

# nagleprobe itself, with its probes tapped or replaced.
$(BUILD)/tests/replay/record: WRAPPED := probe_open probe_drain probe_finish
$(BUILD)/tests/replay/replay: WRAPPED := clock_gettime
$(BUILD)/tests/replay/record $(BUILD)/tests/replay/replay: %: %.o $(BUILD)/src/main.o \
		$(BUILD)/libnagleprobe.a
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) $(WRAPPED:%=-Xlinker --wrap=%) -o $@ $^ $(NP_LDLIBS)

sanitized: $(SKELETONS)
	$(Q)$(MAKE) --no-print-directory BUILD=$(SANITIZED) BPF_BUILD=$(BPF_BUILD) CFLAGS='$(SANITIZE)' \
		all unit-programs

unit-programs: $(UNIT_NAMES:%=$(BUILD)/tests/unit/%) $(BUILD)/tests/replay/replay
	@:

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT:%.c=$(BUILD)/%.o) \
		$(BUILD)/libnagleprobe.a
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) -o $@ $^ $(NP_LDLIBS) -lcmocka

# Static, so that they run in any guest.
TEST_TOOLS := $(foreach tool,agent capture jobs skips workload,$(BUILD)/tests/$(tool) $(BUILD)/arm64/tests/$(tool))
test-tools: $(TEST_TOOLS) $(BUILD)/tests/unprobed

$(BUILD)/tests/unprobed: tests/unprobed/unprobed.c tests/unprobed/unprobed.bpf.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -c -o $@.bpf.o $(word 2,$^)
	$(Q)$(CC) $(NP_CPPFLAGS) $(NP_CFLAGS) -o $@ $< $(shell $(PKG_CONFIG) --libs libbpf)

$(filter %/workload,$(TEST_TOOLS)): $(wildcard tests/workload/*.[ch])
$(filter %/agent,$(TEST_TOOLS)): tests/guest/agent.c
$(filter %/capture,$(TEST_TOOLS)): tests/capture/capture.c
$(filter %/jobs,$(TEST_TOOLS)): tests/trial/jobs.c
$(filter %/skips,$(TEST_TOOLS)): tests/skips/skips.c
$(TEST_TOOLS):
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(if $(filter $(BUILD)/arm64/%,$@),aarch64-linux-gnu-gcc,$(CC)) -std=gnu11 -D_GNU_SOURCE \
		$(WARNINGS) -O2 -g -static -pthread -o $@ $(filter %.c,$^)

-include $(wildcard $(patsubst %,$(BUILD)/tests/%/*.d,unit flip replay))
