# Drawings. Only the tools that draw load Graphviz.

LIBRARY_SOURCES += $(wildcard viz/*.c)
LIBRARIES += libgvc libcgraph
