/* The clock, and the order and median of its readings. */
#pragma once

#include <stdint.h>

double clock_ms(void);

/* For sorting: negative if `a` is the shorter. */
static inline int timing_compare(double a, double b)
{
    return (a > b) - (a < b);
}

/* The shortest first. There must be at least one. */
void timing_sort(double *times, int64_t count);
/* It sorts them. */
double timing_median(double *times, int64_t count);
