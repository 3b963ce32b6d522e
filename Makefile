# `make help` lists the targets.

BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
            -Wno-missing-field-initializers
STANDARD := -std=c17 -D_XOPEN_SOURCE=700 -D_DEFAULT_SOURCE -I.
COMPILE = $(CC) $(STANDARD) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS)
LIBS = $(shell pkg-config --libs libcjson) -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

TOOLS := $(patsubst cli/%.c,$(BUILD)/bin/%,$(wildcard cli/ir*.c))
LIBRARY_SOURCES := $(wildcard ir/*.c ir/*/*.c analysis/*.c analysis/*/*.c) \
                   $(filter-out cli/ir%.c,$(wildcard cli/*.c))
LIBRARY := $(BUILD)/libirscope.a
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%.c,$(wildcard tests/unit/*.c))

.PHONY: all units clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(LIBRARY) $(TOOLS)

-include codegen/codegen.mk

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/bin/%: $(BUILD)/obj/cli/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(call objects,$(UNIT_SUPPORT)) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) $(shell pkg-config --libs cmocka) -o $@

units: $(UNITS)
	@set -e; for unit in $^; do $$unit; done

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
