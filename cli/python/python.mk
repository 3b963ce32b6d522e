# The Python package, where irwhy --try looks for it: laid out as in an installation.

PYTHON_SOURCES := $(shell find cli/python/irscope -name '*.py')

all: $(PYTHON_SOURCES:cli/python/%=$(BUILD)/share/irscope/python/%)

$(BUILD)/share/irscope/python/%.py: cli/python/%.py
	$(QUIET)install -D -m 644 $< $@

# The extension behind torch.compile's backend. Any Python's headers from 3.10 on will do.
PYTHON_INCLUDE ?= $(patsubst %/Python.h,%,$(lastword $(wildcard /usr/include/python3.1?/Python.h)))

ifneq ($(wildcard $(PYTHON_INCLUDE)/Python.h),)
PYTHON_MODULE := $(BUILD)/lib/irscope/python.so

all: $(PYTHON_MODULE)

$(BUILD)/obj/cli/python/%.o $(BUILD)/tidy/cli/python/%.ok: STANDARD := -std=c17 -I. -isystem $(PYTHON_INCLUDE)

$(PYTHON_MODULE): $(call objects,$(wildcard cli/python/binding/*.c)) $(SHARED)
	$(call announce,link   )
	$(LINK) -shared -pthread $^ -Wl,-rpath,'$$ORIGIN/..' -o $@
else
all:
	@echo "torch.compile's backend is skipped: it needs Python.h (libpython3-dev), or its folder as PYTHON_INCLUDE."
endif
