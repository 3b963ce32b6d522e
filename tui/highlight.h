/* Lines of IR or of generated code, as they are painted. */
#pragma once

#include "tui/terminal.h"

void highlight_paint(Pen *pen, const char *line);
/* Leaves out of tensor types their strides, and the properties that have their usual values. */
void highlight_abbreviate(const char *line, Buffer *out);
