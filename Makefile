# `make help` lists the targets, and docs/development.md describes them.

MAKEFLAGS += --no-print-directory
BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= python3
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
CHECK_PACKAGES := ./packages.sh check

# What is installed decides how this file is read, so the goals beside `setup` get a new make.
ifneq ($(filter setup,$(MAKECMDGOALS)),)

GOALS := $(filter-out setup,$(MAKECMDGOALS))
# Whoever only builds or installs is spared the tests' browser.
PURPOSES := $(if $(filter-out all demo install deb dist wheel,$(or $(GOALS),test)),test) \
            $(if $(filter lint format,$(GOALS)),lint) $(filter deb wheel fuzz,$(GOALS))
.PHONY: setup $(GOALS)

setup: ## install the missing Debian packages, then make any other goals
	@./packages.sh install build llvm $(PURPOSES)
	@$(if $(GOALS),$(MAKE) $(GOALS))

$(GOALS): setup
	@:

else

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
            -Wno-missing-field-initializers
STANDARD := -std=c17 -D_XOPEN_SOURCE=700 -D_DEFAULT_SOURCE -I.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# Any object may go into a shared library or a module.
SHAREABLE := -fPIC -fvisibility=hidden -ffunction-sections
LIBRARIES := libcjson libutf8proc

# Asks pkg-config at the first use, and only then.
INCLUDES = $(eval INCLUDES := $(patsubst -I%,-isystem %,\
                                         $(shell pkg-config --cflags-only-I $(LIBRARIES))))$(INCLUDES)
LIBS = -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lm
announce = @mkdir -p $(@D) && $(if $(findstring s,$(firstword -$(MAKEFLAGS))),:,echo) '  $(1) $@'
QUIET := $(if $(V),,@)
COMPILE = $(QUIET)$(CC) $(STANDARD) $(INCLUDES) $(WARNINGS) $(SHAREABLE) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -MMD -MP
LINK = $(QUIET)$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

TOOLS := $(patsubst cli/tools/%.c,$(BUILD)/bin/%,$(wildcard cli/tools/*.c))
LIBRARY_SOURCES := $(wildcard ir/*.c ir/*/*.c analysis/*/*.c analysis/*/*/*.c cli/*.c)
# All that the tools share. A link takes from it only what it needs.
LIBRARY := $(BUILD)/objects.a
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%.c,$(wildcard tests/unit/*.c))

.PHONY: pictures all demo test units golden sanitize bench clean help needs-build needs-test needs-lint needs-deb
.SECONDARY:
.DELETE_ON_ERROR:

all: $(TOOLS) ## build the tools and libraries into build (V=1 shows the commands)

include codegen/codegen.mk
include codegen/library/library.mk
include codegen/cuda/cuda.mk
include cli/bench/bench.mk
include cli/shield/shield.mk
include cli/python/python.mk
include viz/viz.mk
include tui/tui.mk
include tests/cuda/emulator.mk
include tests/fuzz/fuzz.mk
include tests/reader/reader.mk
include tests/lint.mk
include tests/operators/operators.mk
include tests/gpu/gpu.mk
include packaging/packaging.mk

needs-build needs-test needs-lint needs-deb needs-wheel needs-fuzz:
	@$(CHECK_PACKAGES) build $(@:needs-%=%)

$(BUILD)/obj/%.o: %.c Makefile | needs-build
	$(call announce,compile)
	$(COMPILE) -c $< -o $@

$(call objects,$(wildcard tests/unit/*.c)): | needs-test

$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	$(call announce,archive)
	$(QUIET)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/%: $(BUILD)/obj/cli/tools/%.o $(LIBRARY)
	$(call announce,link   )
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(call objects,$(UNIT_SUPPORT)) $(LIBRARY)
	$(call announce,link   )
	$(LINK) $^ $(LIBS) $(shell pkg-config --libs cmocka) -o $@

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(LIBRARY)
	$(call announce,link   )
	$(LINK) $^ $(LIBS) -o $@

demo: all ## explain a log's recompiles and a graph that does not fuse, then compile and run one that does
	$(BUILD)/bin/irwhy recompile samples/logs/serve.log
	$(BUILD)/bin/irwhy fusion samples/cell.ir
	$(BUILD)/bin/irrun $(if $(LLVM_MODULE),--repeat 20 --check,--backend interp) --seed 1 \
	    samples/bias_gelu.ir

test: all $(UNITS) ## run every test, or those with ONLY=TEXT in their names
	@$(PYTHON) tests/run.py --build $(BUILD) $(ONLY)

units: $(UNITS) ## run the unit tests alone
	@$(PYTHON) tests/run.py --build $(BUILD) tests/unit/

golden: all $(UNITS) ## rewrite the expected output in the golden files and the docs
	@$(PYTHON) tests/run.py --build $(BUILD) --update .md

# LeakSanitizer guesses the size of a loaded module's thread-local block, and now and then crashes.
sanitize: export ASAN_OPTIONS = intercept_tls_get_addr=0
sanitize: ## run every test under AddressSanitizer and UBSan, built in build/asan
	@$(MAKE) test BUILD=$(BUILD)/asan CFLAGS='-Og -g' SANITIZE='$(SANITIZERS)' \
	    EMULATOR_CACHE=$(EMULATOR_CACHE)

bench: all $(BUILD)/bench/measure | needs-test ## measure speed and memory against their targets
	@$(PYTHON) tests/bench/bench.py --build $(BUILD) $(ONLY)

pictures: pictures-drawing pictures-terminal ## make the README's drawing and terminal view again

clean: ## remove everything that was built
	rm -rf $(BUILD)

help: ## print this list
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile packaging/packaging.mk tests/lint.mk tests/*/*.mk | \
	    while IFS=: read -r name text; do printf '  make %-10s %s\n' "$$name" "$$text"; done

-include $(shell find $(BUILD)/obj $(BUILD)/tidy -name '*.d' 2>/dev/null)

endif
