/* The label that a launcher puts before each line, to say which container, task or worker wrote it.
 * Times are no part of it. */
#pragma once

#include "ir/text/scanner.h"

/* Appends to `label` what the margin before PyTorch's own prefix says. The margin may end in other
 * output, such as a progress bar. */
void label_read_margin(Slice margin, Buffer *label);
/* The same for a line with no prefix, where only forms that no other text has are taken. Gives
 * where the line's own text starts. */
const char *label_read_line(Slice line, Buffer *label);
/* Adds a part to a label, in characters that label_read_line takes for one name. */
void label_append(Buffer *label, const char *name);
