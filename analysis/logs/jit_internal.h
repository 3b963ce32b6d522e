/* What the files that read a JIT log share. */
#pragma once

#include "analysis/logs/jit.h"

/* What a graph's title says of its place in an executor's life. */
typedef enum {
    ROLE_NONE, /* a fragment, or a graph from some other file's log */
    ROLE_STEP,
    ROLE_UNOPTIMISED_BEGIN, /* PyTorch runs little graphs of its own to fold constants */
    ROLE_UNOPTIMISED_END,
    ROLE_CLEANUP_BEGIN,
    ROLE_PROFILING,
    ROLE_SIMPLE, /* past the last specialisation: it is neither profiled nor fused */
    ROLE_PROFILED,
    ROLE_FUSER_BEGIN,
    ROLE_LEGACY_BEGIN,
    ROLE_OPTIMISED,
} StepRole;

StepRole jit_role(const LoggedGraph *graph);
void jit_name_steps(Log *log, int plan);
/* The names of its inputs as Python has them, which no pass changes: "x, y". */
const char *jit_signature(const Graph *graph);
/* Says why a plan's fallback ran, from the parent's guard and what the fallback saw. */
void jit_explain_fallbacks(Log *log);
/* The calls of fallback functions, in the order in which PyTorch makes their executors. */
void jit_fallback_calls(const Graph *graph, IdList *calls);
