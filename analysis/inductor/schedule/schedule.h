/* Which of a lowered graph's operations Inductor's scheduler puts in one kernel, and why it leaves
 * the others apart. Operations and buffers are named by their places in the LoweredGraph. */
#pragma once

#include "analysis/compile/settings.h"
#include "analysis/logs/inductor_tables.h"

struct LoweredGraph;

/* How a kernel's operations share their loops. */
typedef enum {
    FORM_PLAIN,      /* all of them, or it is a single operation */
    FORM_FOREACH,    /* not at all: a launch serves a list of tensors */
    FORM_MIX_ORDER,  /* one pass reduces along both rows and columns */
    FORM_NESTED,     /* a second reduction works on short runs of the first one's rows */
    FORM_LANES,      /* after a reduction, work on every second or fourth element of its rows */
    FORM_OUTER_LOOP, /* only the outer ones, on the CPU */
} KernelForm;

typedef struct {
    ScheduledKind kind; /* never SCHEDULED_EXTERN; SCHEDULED_NOTHING is no launch */
    KernelForm form;
    IdList operations;
    IdList loads;                     /* buffers from outside it */
    IdList stores;                    /* buffers that reach memory: fusion has removed the others */
    double bytes_read, bytes_written; /* with each symbol at its hint */
} ScheduledKernel;

/* The last word on two kernels that use one buffer. */
typedef struct {
    int first, second; /* kernels */
    RefusalKind kind;
    int buffer; /* that the check stumbled on; or -1 */
} ScheduleRefusal;

/* Two groups became one. Each is named by its first operation, and so is the result. */
typedef struct {
    int first, second;
    double shared_bytes;
    bool changed_loops; /* they were reordered or reindexed to match */
} ScheduleFusion;

typedef struct {
    VEC(ScheduleFusion) fusions; /* in the order in which they were made */
    IdList operations;           /* the live ones as they stand afterwards, a group at a time */
    IdList group_starts;         /* places in `operations` */
    bool may_reorder_loops;
} ScheduleRound;

/* What the scheduler made of one operation. */
typedef struct {
    int kernel; /* or -1, if nothing uses its result */
    /* Its loops and accesses at the end, for the printers. NULL if it is dead. */
    const struct Group *alone;
} ScheduledOperation;

typedef struct {
    const struct LoweredGraph *lowered;
    VEC(ScheduledKernel) kernels;       /* in an order in which they can run */
    VEC(ScheduledOperation) operations; /* one for each of the lowered graph's */
    VEC(ScheduleRound) rounds;          /* the first is the state before any fusion */
    VEC(ScheduleRefusal) refusals;
    StringList notes;            /* what was assumed, as sentences */
    struct Scheduler *scheduler; /* owns what `alone` points to */
} KernelSchedule;

/* The lowered graph must outlive the schedule. Its table of indices grows, and nothing else of it
 * changes, so it can be scheduled again under other settings. */
void kernel_schedule_build(KernelSchedule *schedule, struct LoweredGraph *lowered,
                           const Settings *settings);
void kernel_schedule_free(KernelSchedule *schedule);

const char *scheduled_kind_key(ScheduledKind kind);

/* The state after a round; or, for -1, the kernels with their loops, accesses and refusals. Adds to
 * `line_nodes` the post-grad node of each line, or none. */
void kernel_schedule_print(const KernelSchedule *schedule, int round, Buffer *out,
                           IdList *line_nodes);
