/* The model of Inductor, from end to end: the kernels that torch.compile would make of a job.
 *
 *     the job's passes -> post-grad graph -> lower/ -> loops and buffers -> schedule/ -> kernels
 *
 * A "what if" is a second prediction, of the same job with a setting or its input changed. */
#pragma once

#include "analysis/compile/compilation.h"
#include "analysis/logs/inductor.h"

typedef struct {
    /* Its graph is the post-grad graph, and its remarks say what the passes did. Its notes say
     * what the whole prediction assumed. */
    Compilation compilation;
    struct LoweredGraph *lowered;
    struct KernelSchedule *schedule;
    InductorGraph kernels; /* as a log would give them */
} Prediction;

/* It must stay where it is, and be freed even on failure. It fails where a call does not fit the
 * graph, and on a graph that torch.compile would not compile as one. */
bool inductor_predict(Prediction *prediction, const Job *job, Diagnostic *diagnostic);
void prediction_free(Prediction *prediction);
