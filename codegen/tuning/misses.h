/* Why kernels have no record in a tuning log. Texts live as long as the context. */
#pragma once

#include "analysis/diff/comparison.h"
#include "codegen/tuning/workloads.h"

typedef struct {
    const Workload *workload;
    const Record *nearest; /* or NULL, if none is much like it */
    /* The fewest that must be as they were tuned for records to cover its work, as compiling again
     * has shown. `from` is the log's value. */
    VEC(SettingChange) settings;
    const char *reason; /* a sentence, if there are no such settings */
} Miss;

typedef VEC(Miss) MissList;

/* The workloads are those that workloads_survey found with the same model. */
MissList misses_explain(const Workloads *workloads, const Session *model);
void misses_free(MissList *misses);
