#include "codegen/launch/timing.h"

#include <stdlib.h>
#include <time.h>

double clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int shortest_first(const void *a, const void *b)
{
    return timing_compare(*(const double *)a, *(const double *)b);
}

void timing_sort(double *times, int64_t count)
{
    qsort(times, (size_t)count, sizeof *times, shortest_first);
}

double timing_median(double *times, int64_t count)
{
    timing_sort(times, count);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}
