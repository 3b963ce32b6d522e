/* How the canonical texts of two kernels differ. */
#pragma once

#include "ir/context.h"

/* From 0 to 1: the share of their words that they have in common, with and without the numbers. */
double likeness_measure(const char *text, const char *other);
bool likeness_differs_only_in_numbers(const char *text, const char *other);
/* The lines of `text` that `other` lacks. The numbers of buffers and steps do not count. */
StringList likeness_own_lines(Context *context, const char *text, const char *other);
