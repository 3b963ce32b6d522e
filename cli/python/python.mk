# The Python package, where irwhy --try looks for it: laid out as in an installation.

PYTHON_SOURCES := $(shell find cli/python/irscope -name '*.py')

all: $(PYTHON_SOURCES:cli/python/%=$(BUILD)/share/irscope/python/%)

$(BUILD)/share/irscope/python/%.py: cli/python/%.py
	$(QUIET)install -D -m 644 $< $@
