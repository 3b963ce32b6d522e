/* What every drawing in the DOT language needs. */
#pragma once

#include "analysis/view/timeline.h"

/* Users' text for an HTML-like label: broken at spaces where it can be, and cut after a few lines.
 */
void dot_print_text(const char *text, int columns, Buffer *out);
/* At most `budget` compilations, with a note if that is not all. */
void dot_print_timeline(const Timeline *timeline, const char *title, int budget, Buffer *out,
                        StringList *notes);
