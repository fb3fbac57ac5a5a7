# make fuzz: each reader of untrusted input under libFuzzer, ASan and UBSan, for FUZZ_SECONDS.
# `make fuzz-run-frames` runs one.

FUZZ_SECONDS ?= 600
FUZZED := $(BUILD)/fuzz
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
# Lets a short input reach the longest line.
FUZZ_LIMITS := -DLINE_LIMIT=6000
FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))

.PHONY: fuzz fuzzer

fuzzer:
	$(Q)$(MAKE) --no-print-directory BUILD=$(FUZZED) CC=$(CLANG) CFLAGS='$(FUZZ_CFLAGS)' \
		CPPFLAGS='$(FUZZ_LIMITS)' $(FUZZ_TARGETS:%=$(FUZZED)/fuzz-%)

FUZZ_SOURCES := src/os/paths.c src/os/unzip.c \
	$(patsubst %,src/stack/%.c,budget epilogue file memory step python php ruby go/tables go/find) \
	$(wildcard $(patsubst %,src/%/*.c,record recording capture findings util output output/html \
		output/text stack/java stack/node))

# Not the whole library, which would build the BPF objects once more.
$(BUILD)/fuzz-%: $(BUILD)/tests/fuzz/%.o $(BUILD)/fuzz-parts.a
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(NP_LDLIBS)

$(BUILD)/fuzz-parts.a: $(FUZZ_SOURCES:%.c=$(BUILD)/%.o)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

fuzz: $(FUZZ_TARGETS:%=fuzz-run-%)

fuzz-run-%: fuzzer
	$(Q)mkdir -p $(FUZZED)/corpus-$*
	$(Q)$(FUZZED)/fuzz-$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -close_fd_mask=2 \
		-timeout=2 -dict=tests/fuzz/$*.dict -artifact_prefix=$(FUZZED)/ \
		$(FUZZED)/corpus-$* $(if $(filter replay,$*),tests/fuzz/seeds)

-include $(wildcard $(BUILD)/tests/fuzz/*.d)
