/* Workloads: the distinct kernels that a session meets, each with the tactics that a log has for
 * it. Their texts live as long as the context. */
#pragma once

#include "codegen/runtime/caller.h"
#include "codegen/tuning/log.h"

typedef struct {
    const char *key, *text;
    const char *operators, *location; /* of the first place that has it; the latter may be NULL */
    const char *shape;                /* of its first result: "(64, 128)" */
    Kernel outline;                   /* with its default tactics */
    bool is_tuned;                    /* it has a record that it can take */
    const char *scheme, *tactics;     /* that it runs with: the changes, and all of them */
    IdList origins;                   /* the input's nodes whose work it does */
    int site_count;
} Workload;

/* The caller zeroes it, and sets the first two. */
typedef struct {
    Context *context;
    const TuningLog *log;
    Workload *items;
    int count, capacity;
    Map numbers; /* by text: one more than a place, or -1 for a kernel that has no choices */
    Map sites;
    Buffer text;
} Workloads;

/* For a session that is to run tuned. */
TuningHooks workloads_hooks(Workloads *workloads);
/* The kernel's place among them, or -1 if there is nothing to tune in it. */
int workloads_add(Workloads *workloads, const KernelOps *ops, const Kernel *kernel);
/* The same, and it gives the kernel the tactics of its record. */
int workloads_schedule(Workloads *workloads, const KernelOps *ops, Kernel *kernel);
/* Finds those of a job, by running its calls in a copy of a session that is not yet open. */
bool workloads_survey(Workloads *workloads, const Session *model);
int workloads_count_misses(const Workloads *workloads);
/* Warns of those that have no record, if there are any. */
void workloads_note_misses(const Workloads *workloads, StringList *notes);
void workloads_free(Workloads *workloads);
