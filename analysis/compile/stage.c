#include "analysis/compile/stage.h"

#include "analysis/compile/rewrites.h"
#include "analysis/compile/trailer.h"

const StageProvider *stage_find_provider(StageProviders providers, const char *name)
{
    for (int i = 0; i < providers.count; i++) {
        if (strcmp(providers.items[i].name, name) == 0)
            return &providers.items[i];
    }
    return NULL;
}

static bool refuse_name(const Schedule *schedule, StageProviders providers, const char *name,
                        Diagnostic *diagnostic)
{
    StringList names = {0};
    schedule_names(schedule, &names);
    for (int i = 0; i < providers.count; i++)
        vec_push(&names, providers.items[i].name);
    diagnose_unknown(diagnostic, "stage", name, &names);
    vec_free(&names);
    return false;
}

static void note_if_lacking(Compilation *compilation, const char *name)
{
    const Pipeline *pipeline = &compilation->job.pipeline;
    Context *context = compilation->graph->context;
    GraphStage stage = stage_find(name, &(Diagnostic){0});
    if (stage == STAGE_PARSED || pipeline->passes[stage] || *pipeline_passes(pipeline, stage))
        return;
    if (stage >= STAGE_FUSION && !settings_tell_kernels(&pipeline->settings))
        context_note(context, &compilation->notes, UNTOLD_KERNELS_NOTE);
    else
        context_note(context, &compilation->notes,
                     "pipeline %s has no %s stage: this is the graph at that point", pipeline->name,
                     name);
}

/* Whoever asks for one pass by name is told what it did. */
static void note_rewrites(Compilation *compilation, const char *name)
{
    Context *context = compilation->graph->context;
    RewriteList rewrites = rewrites_collect(compilation, compilation->done - 1, compilation->done);
    FOR_EACH (rewrite, &rewrites) {
        if (strcmp(rewrite->pass, name) == 0)
            context_note(context, &compilation->notes, "%s", rewrite_text(context, rewrite));
    }
    vec_free(&rewrites);
}

static bool compile_to(Compilation *compilation, const char *name, StageProviders providers)
{
    const Schedule *schedule = &compilation->schedule;
    int place =
        stage_find_provider(providers, name) ? schedule->count : schedule_find(schedule, name);
    if (place < 0)
        return refuse_name(schedule, providers, name, compilation->diagnostic);
    if (place < compilation->done)
        return diagnose(
            compilation->diagnostic,
            "this dump has been through %s, so it is past %s: start from an earlier one",
            schedule->steps[compilation->done - 1].name, name);
    note_if_lacking(compilation, name);
    if (!compilation_advance(compilation, place))
        return false;
    note_rewrites(compilation, name);
    return true;
}

Graph *stage_graph(const Job *job, const char *name, StringList *notes, Diagnostic *diagnostic)
{
    Compilation compilation;
    Graph *graph = NULL;
    if (compilation_begin(&compilation, job, diagnostic) &&
        compile_to(&compilation, name, (StageProviders){0})) {
        graph = compilation.graph;
        compilation.graph = NULL;
    }
    for (int i = 0; notes && i < compilation.notes.count; i++)
        context_note(job->input->context, notes, "%s", compilation.notes.items[i]);
    compilation_free(&compilation);
    return graph;
}

bool stage_view(const Job *job, const char *name, StageProviders providers, StageView *view,
                Diagnostic *diagnostic)
{
    Compilation compilation;
    bool done = compilation_begin(&compilation, job, diagnostic) &&
                compile_to(&compilation, name, providers);
    const StageProvider *provider = stage_find_provider(providers, name);
    *view = (StageView){.graph = compilation.graph,
                        .is_graph = !provider,
                        .notes = compilation.notes,
                        .provider_state = providers.state};
    compilation.graph = NULL;
    compilation.notes = (StringList){0};
    compilation_free(&compilation);
    if (!done)
        return false;
    if (provider)
        return provider->produce(job->program, &job->pipeline.settings, view, diagnostic);
    torchscript_print(view->graph, &view->text, &view->line_nodes);
    trailer_print(job, view->graph, name, &view->text);
    return true;
}

void stage_view_free(StageView *view)
{
    graph_free(view->graph);
    buffer_free(&view->text);
    vec_free(&view->line_nodes);
    vec_free(&view->notes);
}
