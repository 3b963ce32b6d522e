#include "analysis/stages/stages.h"

#include "analysis/compile/rewrites.h"
#include "analysis/compile/trailer.h"
#include "analysis/stages/inductor_stages.h"

static bool refuse_name(const Compilation *compilation, StageProviders providers, const char *name)
{
    StringList names = {0};
    schedule_names(&compilation->schedule, &names);
    for (int i = 0;
         compilation_settings(compilation)->fuser == FUSER_INDUCTOR && i < inductor_stage_count;
         i++)
        context_note(compilation->graph->context, &names, "%s", inductor_stage_table[i].name);
    for (int i = 0; i < providers.count; i++)
        context_note(compilation->graph->context, &names, "%s", providers.items[i].name);
    diagnose_unknown(compilation->diagnostic, "stage", name, &names);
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
        return refuse_name(compilation, providers, name);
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

/* All of a view but its text. */
static bool compile_view(const Job *job, const char *name, StageProviders providers,
                         StageView *view, Diagnostic *diagnostic)
{
    Compilation compilation;
    bool done = compilation_begin(&compilation, job, diagnostic) &&
                compile_to(&compilation, name, providers);
    *view = (StageView){.graph = compilation.graph,
                        .is_graph = !stage_find_provider(providers, name),
                        .notes = compilation.notes,
                        .provider_state = providers.state};
    compilation.graph = NULL;
    compilation.notes = (StringList){0};
    compilation_free(&compilation);
    return done;
}

Graph *stage_graph(const Job *job, const char *name, StringList *notes, Diagnostic *diagnostic)
{
    InductorStage stage;
    StageView view;
    Graph *graph = NULL;
    if (inductor_stage_find(&job->pipeline.settings, name, &stage)
            ? inductor_stage_view(job, stage, false, &view, diagnostic)
            : compile_view(job, name, (StageProviders){0}, &view, diagnostic)) {
        graph = view.graph;
        view.graph = NULL;
    }
    for (int i = 0; notes && i < view.notes.count; i++)
        context_note(job->input->context, notes, "%s", view.notes.items[i]);
    stage_view_free(&view);
    return graph;
}

bool stage_view(const Job *job, const char *name, StageProviders providers, StageView *view,
                Diagnostic *diagnostic)
{
    InductorStage stage;
    if (inductor_stage_find(&job->pipeline.settings, name, &stage))
        return inductor_stage_view(job, stage, true, view, diagnostic);
    const StageProvider *provider = stage_find_provider(providers, name);
    Job as_run = *job; /* a GPU's kernels are counted, so none may be folded away */
    as_run.needs_data |= provider && provider->is_for_gpu;
    as_run.lacks_cpu_library |= provider && provider->is_for_gpu;
    if (!compile_view(&as_run, name, providers, view, diagnostic))
        return false;
    if (provider)
        return provider->produce(job->program, &job->pipeline.settings, view, diagnostic);
    torchscript_print(view->graph, &view->text, &view->line_nodes);
    trailer_print(job, view->graph, name, &view->text);
    return true;
}
