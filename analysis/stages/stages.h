/* Compiling a job as far as any stage: a pass, a graph stage, one of Inductor's, or a provided one.
 */
#pragma once

#include "analysis/compile/stage.h"

/* The graph of a stage that needs no provider, for the caller to free; or NULL. `notes` may be
 * NULL. */
Graph *stage_graph(const Job *job, const char *name, StringList *notes, Diagnostic *diagnostic);
/* The view must be freed even on failure. */
bool stage_view(const Job *job, const char *name, StageProviders providers, StageView *view,
                Diagnostic *diagnostic);
