#include "analysis/compile/stage.h"

const StageProvider *stage_find_provider(StageProviders providers, const char *name)
{
    for (int i = 0; i < providers.count; i++) {
        if (strcmp(providers.items[i].name, name) == 0)
            return &providers.items[i];
    }
    return NULL;
}

void stage_view_free(StageView *view)
{
    graph_free(view->graph);
    buffer_free(&view->text);
    vec_free(&view->line_nodes);
    vec_free(&view->notes);
}
