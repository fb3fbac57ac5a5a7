# make install, uninstall, static, cross-arm64, deb and dist. docs/dev/release.md describes them.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(DATADIR)/zsh/site-functions

installed_program = $(DESTDIR)$(BINDIR)/nagleprobe
installed_manual = $(DESTDIR)$(DATADIR)/man/man8/nagleprobe.8
installed_bash = $(DESTDIR)$(DATADIR)/bash-completion/completions/nagleprobe
installed_zsh = $(DESTDIR)$(ZSHDIR)/_nagleprobe
installed_unit = $(DESTDIR)$(UNITDIR)/nagleprobe.service
installed_boot_unit = $(DESTDIR)$(UNITDIR)/nagleprobe-fix.service
# Enabled from the start, since it does nothing until a rule is saved.
installed_boot_link = $(DESTDIR)$(UNITDIR)/sysinit.target.wants/nagleprobe-fix.service

.PHONY: install uninstall static cross-arm64 deb dist

install: $(BUILD)/nagleprobe
	install -D -m 755 $< "$(installed_program)"
	install -D -m 644 docs/nagleprobe.8 "$(installed_manual)"
	install -D -m 644 deploy/completions/nagleprobe.bash "$(installed_bash)"
	install -D -m 644 deploy/completions/_nagleprobe "$(installed_zsh)"
	install -D -m 644 deploy/systemd/nagleprobe.service "$(installed_unit)"
	install -D -m 644 deploy/systemd/nagleprobe-fix.service "$(installed_boot_unit)"
	install -d "$(DESTDIR)$(UNITDIR)/sysinit.target.wants"
	ln -sf ../nagleprobe-fix.service "$(installed_boot_link)"
	sed -i 's|=/[a-z/]*/bin/nagleprobe|=$(BINDIR)/nagleprobe|' "$(installed_unit)" \
		"$(installed_boot_unit)"

uninstall:
	$(if $(DESTDIR),,-"$(installed_program)" fix --undo all)
	rm -f "$(installed_program)" "$(installed_manual)" "$(installed_bash)" "$(installed_zsh)" \
		"$(installed_unit)" "$(installed_boot_unit)" "$(installed_boot_link)"

static: $(BUILD)/static/nagleprobe

STATIC_LDLIBS = $(shell $(PKG_CONFIG) --static --libs $(LIBRARIES)) $(PLAIN_LIBRARIES)
# src/os/static_link.c has these.
NO_MODULES := $(patsubst %,-Xlinker --wrap=%,$(shell grep -o '__wrap_[a-z_]*' src/os/static_link.c | cut -c8-))

$(BUILD)/static/nagleprobe: $(BUILD)/src/main.o $(BUILD)/libnagleprobe.a
	$(call say,LINK)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(NP_CFLAGS) $(LDFLAGS) -static -s -o $@ $(NO_MODULES) \
		-Wl,--start-group $^ $(STATIC_LDLIBS) -Wl,--end-group $(LDLIBS)

ARM64 := $(BUILD)/arm64
ARM64_SYSROOT := $(abspath $(ARM64))/sysroot
ARM64_PACKAGES := libbpf-dev libbz2-dev libcap-dev libdw-dev libelf-dev libevent-dev libiberty-dev \
	liblzma-dev libncurses-dev libjson-c-dev libpcap0.8-dev libsqlite3-dev libunistring-dev \
	liblz4-dev uthash-dev zlib1g-dev
# The cross compiler would otherwise mix in its own libc, which can be another release's.
ARM64_CC := aarch64-linux-gnu-gcc --sysroot=$(ARM64_SYSROOT) -B$(ARM64_SYSROOT)/usr/lib/aarch64-linux-gnu \
	-isystem $(ARM64_SYSROOT)/usr/include/aarch64-linux-gnu -isystem $(ARM64_SYSROOT)/usr/include
ARM64_PKG_CONFIG := env PKG_CONFIG_PATH= PKG_CONFIG_SYSROOT_DIR=$(ARM64_SYSROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM64_SYSROOT)/usr/share/pkgconfig \
	pkg-config
NAGLEPROBE_CACHE := $(or $(NAGLEPROBE_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nagleprobe)

# Debian 12's arm64 libraries are unpacked in the cache, under a name that changes with their list.
cross-arm64:
	$(Q)mkdir -p $(ARM64)
	$(Q)root=$$(tests/guest/fetch "$(NAGLEPROBE_CACHE)/sysroot" arm64 root $(ARM64_PACKAGES)) && \
		ln -sfn "$$root" $(ARM64_SYSROOT)
	$(Q)$(MAKE) --no-print-directory ARCH=arm64 BUILD=$(ARM64) AR=aarch64-linux-gnu-ar \
		CC='$(ARM64_CC)' CFLAGS='$(filter-out -g,$(CFLAGS))' \
		PKG_CONFIG='$(ARM64_PKG_CONFIG)' $(ARM64)/static/nagleprobe
	$(Q)ln -f $(ARM64)/static/nagleprobe $(ARM64)/nagleprobe

# Debian's zsh looks in another place than a local installation's, and so did its systemd until 13.
DEB_UNITDIR = $(if $(shell grep -s bookworm /etc/os-release),,/usr)/lib/systemd/system

deb: $(BUILD)/nagleprobe
	$(Q)rm -rf $(BUILD)/deb $(BUILD)/nagleprobe_*.deb
	$(Q)umask 022 && $(MAKE) --no-print-directory --silent install DESTDIR=$(BUILD)/deb/root \
		PREFIX=/usr UNITDIR=$(DEB_UNITDIR) ZSHDIR=/usr/share/zsh/vendor-completions
	$(Q)deploy/debian/build $(BUILD)/deb $(BUILD)

VERSION = $(shell cut -s -d'"' -f2 include/version.h)
DIST := $(BUILD)/dist

# The packages must be there before make looks for compilers and libraries, hence the second make.
dist:
	$(Q)scripts/install-deps build dist
	$(Q)$(MAKE) --no-print-directory $(JOBS) static deb cross-arm64
	$(Q)rm -rf $(DIST)
	$(Q)install -D $(BUILD)/static/nagleprobe $(DIST)/nagleprobe-$(VERSION)-$(ARCH)
	$(Q)install $(ARM64)/nagleprobe $(DIST)/nagleprobe-$(VERSION)-aarch64
	$(Q)cp $(BUILD)/nagleprobe_$(VERSION)_*.deb $(DIST)
	$(Q)cd $(DIST) && sha256sum nagleprobe* | tee SHA256SUMS

test-programs: static deb
