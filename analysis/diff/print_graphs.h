/* The part of irdiff's answer that follows the summary. */
#pragma once

#include "analysis/diff/comparison.h"

/* The graphs around their changes, unified or side by side. */
void comparison_print_graphs(const Comparison *comparison, DiffLayout layout, Screen *screen);
