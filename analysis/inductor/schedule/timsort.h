/* Sorting with the very comparisons that Python 3.11 and 3.12 make.
 *
 * Inductor ranks its candidates by a "less" that is not transitive, so any other algorithm would
 * now and then give another order, and other kernels. */
#pragma once

#include <stdbool.h>

typedef bool (*IsLess)(const void *a, const void *b);

/* As list.sort(reverse=True): the greatest first, and equal ones in the order that they had. */
void timsort_descending(const void **items, int count, IsLess is_less);
