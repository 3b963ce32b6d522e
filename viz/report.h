/* A whole run as one HTML file, which loads nothing from the network. */
#pragma once

#include "analysis/view/view_input.h"
#include "viz/draw.h"

/* It opens at the step or stage `stage`. */
bool report_write(const ViewInput *viewed, const char *stage, DrawOptions options, Buffer *out,
                  StringList *notes, Diagnostic *diagnostic);
