/* A schedule in the form in which a log is read, so that one explanation serves both. */
#pragma once

#include "analysis/inductor/schedule/schedule.h"
#include "analysis/logs/inductor.h"

/* Fills a zeroed graph, as a log with every channel on would, and marks it as predicted. Its nodes,
 * buffers and groups are at the places of the lowered graph's operations and buffers, and of the
 * schedule's kernels. */
void kernel_schedule_describe(const KernelSchedule *schedule, InductorGraph *graph);
