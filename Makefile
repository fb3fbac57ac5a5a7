# `make` builds build/nagleprobe and installs nothing. The other targets are in mk/.

BUILD ?= build
BPF_BUILD ?= $(BUILD)/bpf
ARCH ?= $(shell uname -m)
CLANG ?= clang
# On Ubuntu, the bpftool on the PATH is a wrapper that wants the running kernel's own tools.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool) $(shell command -v bpftool) \
	/usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

LIBRARIES := libbpf libdw libelf libevent_core libevent_extra json-c sqlite3 ncursesw zlib libcap \
	liblz4
# Without pkg-config: two have no file for it, and libpcap's asks for what only live captures need.
PLAIN_LIBRARIES := -lpcap -liberty -lunistring -lm -pthread
WARNINGS := -Wall -Wextra -Werror
NP_CPPFLAGS = -D_GNU_SOURCE -DHAVE_DECL_BASENAME -Iinclude -Isrc -isystem $(BPF_BUILD) \
	$(patsubst -I%,-isystem%,$(filter-out -D%,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))) $(CPPFLAGS)
NP_CFLAGS = -std=gnu11 $(WARNINGS) -fstack-protector-strong $(CFLAGS)
NP_LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) $(PLAIN_LIBRARIES) $(LDLIBS)

# The BPF objects see <linux/types.h> and vmlinux/, never the running kernel.
BPF_ARCH = $(if $(filter aarch64 arm64,$(ARCH)),arm64,x86)
BPF_CFLAGS = -target bpf -mcpu=v2 -O2 -g $(WARNINGS) -Wno-unused-parameter \
	-D__TARGET_ARCH_$(BPF_ARCH) -Ibpf -Iinclude -Ivmlinux -fdebug-prefix-map=$(CURDIR)=. \
	-idirafter /usr/include/$(shell $(CLANG) -print-multiarch 2>/dev/null || gcc -dumpmachine) \
	$(BPF_DEFINES)

SOURCES := $(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETONS := $(BPF_SOURCES:bpf/%.bpf.c=$(BPF_BUILD)/%.skel.h)

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-5s %s\n' $(1) $@)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/nagleprobe

$(BUILD)/nagleprobe: $(BUILD)/src/main.o $(BUILD)/libnagleprobe.a
	$(call say,LINK)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) -o $@ $^ $(NP_LDLIBS)

# Everything but main(), so that unit tests link only what they use.
$(BUILD)/libnagleprobe.a: $(filter-out $(BUILD)/src/main.o,$(OBJECTS))
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/checked:
	$(Q)scripts/check-tools '$(PKG_CONFIG)' '$(CLANG)' $(LIBRARIES)
	$(Q)mkdir -p $(@D) && touch $@

$(BUILD)/%.o: %.c | $(BUILD)/checked
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(NP_CPPFLAGS) $(NP_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/src/live/probe/object.o $(BUILD)/src/fix/enforce.o: $(SKELETONS)

# bpftool's linker drops the DWARF, which is most of the object.
$(BUILD)/bpf/%.skel.h: bpf/%.bpf.c | $(BUILD)/checked
	$(call say,BPF)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -MT $@ -c -o $(@D)/$*.full.o $<
	$(Q)$(BPFTOOL) gen object $(@D)/$*.o $(@D)/$*.full.o
	$(Q)$(BPFTOOL) gen skeleton $(@D)/$*.o name $*_bpf > $@

clean:
	rm -rf $(BUILD)

include $(wildcard mk/*.mk)
-include $(OBJECTS:.o=.d) $(SKELETONS:.skel.h=.full.d)
