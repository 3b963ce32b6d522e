# Drawings. Only the tools that draw load Graphviz.

LIBRARY_SOURCES += $(wildcard viz/*.c)
LIBRARIES += libgvc libcgraph

# The report's page is compiled in: each file becomes a list of its bytes, with a zero at the end.
PAGE := $(patsubst %,$(BUILD)/embedded/viz/%.inc,report.html report.css report.js report_run.js)
STANDARD += -I$(BUILD)/embedded

$(BUILD)/embedded/%.inc: %
	$(call announce,embed  )
	$(QUIET){ od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; echo 0; } >$@

$(BUILD)/obj/viz/report.o $(BUILD)/tidy/viz/report.ok: $(PAGE)

.PHONY: pictures-drawing
pictures-drawing: $(BUILD)/bin/irviz
	$< samples/cell.ir -o docs/cell.svg
