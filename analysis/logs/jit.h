/* The executors of a PYTORCH_JIT_LOG_LEVEL log, and the graphs that each went through.
 *
 * Each executor is a plan of the log's run. Its id is FUNCTION/N, where N is its place among all
 * the plans, and its `compiled_at` is 0 if it was optimised and -1 if not. */
#pragma once

#include "analysis/logs/log.h"

typedef struct {
    const char *name;  /* ConstantPooling.2, before-TExprFuser */
    const char *title; /* in the log's words */
    Graph *graph;
} JitStep;

typedef VEC(JitStep) JitStepList;
typedef VEC(const Type *) JitTypeList;

/* These need a log that was read with LOG_STEPS. */

/* A plan's steps in order. The list must be freed even on failure. */
bool jit_plan_steps(const Log *log, int plan, JitStepList *steps, Diagnostic *diagnostic);
void jit_steps_free(JitStepList *steps);
/* The step that a pass of PyTorch's or a stage of ours names, or NULL. */
const LoggedGraph *jit_find_step(const Log *log, int plan, const char *name,
                                 Diagnostic *diagnostic);
const LoggedGraph *jit_last_step(const Log *log, int plan);
/* For the caller to free; or NULL. */
Graph *jit_read_graph(const Log *log, const LoggedGraph *logged, Diagnostic *diagnostic);
/* The first that optimised the user's own code, or else the nearest thing to it. */
int jit_default_plan(const Log *log);
/* What profiling saw of each input of a plan: a tensor type with a rank, or NULL. */
void jit_profiled_inputs(const Log *log, int plan, JitTypeList *types);

/* For the reader of graphs. */

bool jit_needs_text(const Log *log, const LoggedGraph *graph);
void jit_rebuild_plans(Log *log);
