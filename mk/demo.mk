# make demo: from a fresh Debian or Ubuntu machine to a traced stall.

.PHONY: demo

# The packages must be there before make looks for compilers and libraries, hence the second make.
demo:
	$(Q)scripts/install-deps build
	$(Q)$(MAKE) --no-print-directory $(JOBS) all
	$(if $(filter 0,$(shell id -u)),,sudo )$(BUILD)/nagleprobe demo
