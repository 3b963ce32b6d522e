/* The stages of pt2 after post-grad. Each has a graph, for drawing and comparing. All but `fusion`,
 * which prints that graph, have a text of their own. */
#pragma once

#include "analysis/compile/stage.h"
#include "analysis/stages/kernel_graph.h"

typedef enum { SHOWS_LOOPS, SHOWS_ROUND, SHOWS_GRAPH, SHOWS_KERNELS } StageContent;

typedef struct {
    const char *name, *summary;
    StageContent content;
    int round; /* of its graph */
} InductorStage;

/* In their order. One row stands for all the rounds. */
extern const InductorStage inductor_stage_table[];
extern const int inductor_stage_count;

/* False if the settings are not Inductor's, or the name is not of such a stage. */
bool inductor_stage_find(const Settings *settings, const char *name, InductorStage *stage);
/* Fills in a view's text. `kernels` are of the stage's round. */
void inductor_stage_print(InductorStage stage, const KernelGraph *kernels, StageView *view);
/* Predicts, and shows one stage. A graph that is refused is shown as it is, with a note. */
bool inductor_stage_view(const Job *job, InductorStage stage, bool needs_text, StageView *view,
                         Diagnostic *diagnostic);
/* "5 generated kernels and 2 calls, which move 12 MB"; NULL if Inductor does not compile the job.
 */
const char *inductor_summary(const Job *job);
