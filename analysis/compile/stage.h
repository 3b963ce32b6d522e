/* What a stage shows, and how code generators offer stages without analysis/ depending on them. */
#pragma once

#include "analysis/compile/compilation.h"

typedef struct {
    Graph *graph; /* that the stage shows, or that its text was made from */
    bool is_graph;
    Buffer text;
    IdList line_nodes; /* for each line of the text, the node that it comes from, or none */
    StringList notes;
    void *provider_state;
} StageView;

/* A stage after the last graph stage. `produce` finds the finished graph in view->graph, and
 * fills in the text. */
typedef struct {
    const char *name, *summary;
    bool (*produce)(const Program *program, const Settings *settings, StageView *view,
                    Diagnostic *diagnostic);
    bool is_for_gpu; /* wherever the tensors are */
} StageProvider;

/* In the order of the stages. */
typedef struct {
    const StageProvider *items;
    int count;
    void *state; /* for stage_view to hand on to `produce`; or NULL */
} StageProviders;

/* NULL if the name is not that of a provided stage. */
const StageProvider *stage_find_provider(StageProviders providers, const char *name);
void stage_view_free(StageView *view);
