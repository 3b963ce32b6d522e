# irbench. Its built-in cases are compiled in, as the report's page is.

LIBRARY_SOURCES += $(wildcard cli/bench/*.c)
SUITE := $(patsubst %,$(BUILD)/embedded/%.inc,$(wildcard cli/bench/suite/*.fx))

$(BUILD)/obj/cli/bench/builtin.o $(BUILD)/tidy/cli/bench/builtin.ok: $(SUITE)
