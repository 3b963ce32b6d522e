/* The model of Inductor, from end to end: the kernels that torch.compile would make of a job.
 *
 *     the job's passes -> post-grad graph -> lower/ -> loops and buffers -> schedule/ -> kernels
 *
 * A "what if" is a second prediction, of the same job with a setting or its input changed. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/compile/compilation.h"
#include "analysis/inductor/lower/lowered.h"
#include "analysis/inductor/schedule/schedule.h"
#include "analysis/logs/inductor.h"

typedef struct Prediction {
    /* Its graph is the post-grad graph, and its remarks say what the passes did. Its notes say
     * what the whole prediction assumed. */
    Compilation compilation;
    ValueTable values;
    LoweredGraph *lowered;
    KernelSchedule *schedule;
    InductorGraph kernels; /* as a log would give them */
    bool is_refused;       /* the graph is sound, but not one that Inductor would be given */
} Prediction;

/* It must stay where it is, and be freed even on failure. It fails where a call does not fit the
 * graph, and where it is refused. */
bool inductor_predict(Prediction *prediction, const Job *job, Diagnostic *diagnostic);
void prediction_free(Prediction *prediction);

/* Appends an object for each launch, in order: its "kind", what it "stores" as names in the
 * post-grad graph, what is "stored" as dtypes and counts, and the "nodes" that it computes. */
void prediction_add_kernels(const Prediction *prediction, cJSON *array);
