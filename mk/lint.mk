# make lint and make format. `make lint-tidy TIDY_FILES=src/x.c` checks some files only.

# Found in the tree, not by git, so that a source archive can be checked as well.
tree_files = $(sort $(shell find . \( -name .git -o -name build -o -path ./$(BUILD) \) -prune -o \
	-type f $(1) -printf '%P\n'))
C_FILES = $(call tree_files,-name '*.[ch]')
PYTHON_FILES = $(call tree_files,\( -name '*.py' -o -perm -u+x \
	-exec grep -qE '^.!.*python' {} \; \))
SHELL_FILES = $(call tree_files,\( -name '*.sh' -o -name '*.bash' -o -perm -u+x \
	-exec grep -qE '^.!.*(/|env |busybox )(ba)?sh\b' {} \; \))
TYPED_FILES = $(filter-out tests/%,$(PYTHON_FILES))
TIDY_FILES ?= $(filter %.c,$(C_FILES))

LINTERS := lint-format lint-python lint-shell lint-tidy
.PHONY: lint format $(LINTERS)

lint:
	$(Q)$(MAKE) --no-print-directory --keep-going --output-sync $(JOBS) $(LINTERS)

format:
	$(Q)clang-format -i $(C_FILES)

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(Q)/usr/bin/python3 -m flake8 $(PYTHON_FILES)
	$(Q)$(if $(TYPED_FILES),/usr/bin/python3 -m mypy --strict --scripts-are-modules $(TYPED_FILES))

lint-shell:
	$(Q)shellcheck $(SHELL_FILES)

lint-tidy: $(SKELETONS)
	$(Q)$(MAKE) --no-print-directory $(TIDY_FILES:%=tidy/%)

TIDY_FLAGS = $(if $(filter %.bpf.c,$*),$(BPF_CFLAGS),$(NP_CPPFLAGS) -std=gnu11 $(WARNINGS))

# The analyzer's own limit of paths for each function would take most of the linters' time.
TIDY_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=25000

# clang-tidy counts the warnings in system headers even when told to be quiet.
tidy/%:
	$(Q)said=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) $(TIDY_BUDGET) 2>&1) || { echo "$$said"; exit 1; }
