/* A whole run as one HTML file, which loads nothing from the network. */
#pragma once

#include "analysis/subject.h"
#include "viz/draw.h"

/* It opens at the step or stage `stage`. */
bool report_write(const Subject *subject, const char *stage, DrawOptions options, Buffer *out,
                  StringList *notes, Diagnostic *diagnostic);
