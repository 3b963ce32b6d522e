# irbench. Its built-in cases are compiled in, as the report's page is.

LIBRARY_SOURCES += $(wildcard cli/bench/*.c)
SUITE := $(patsubst %,$(BUILD)/embedded/%.inc,$(wildcard cli/bench/suite/*/*.fx))

# A Case for each. It hangs on the folders too, so that one that is removed loses its row.
$(BUILD)/embedded/cli/bench/suite.inc: $(SUITE) $(wildcard cli/bench/suite/*)
	$(call announce,embed  )
	$(QUIET)printf '{"%s", "%s", (const char[]){\n#include "%s"\n}},\n' \
	    $(foreach case,$(SUITE:$(BUILD)/embedded/cli/bench/suite/%.fx.inc=%),\
	              $(subst /, ,$(case)) cli/bench/suite/$(case).fx.inc) >$@

$(BUILD)/obj/cli/bench/cases.o $(BUILD)/tidy/cli/bench/cases.ok: \
    $(BUILD)/embedded/cli/bench/suite.inc
