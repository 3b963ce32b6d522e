#include "analysis/stages/inductor_stages.h"

#include "analysis/compile/trailer.h"
#include "analysis/inductor/predict.h"
#include "analysis/report/report.h"

const InductorStage inductor_stage_table[] = {
    {"loops", "lowered: the buffers that are stored, and the loops that fill them", SHOWS_LOOPS, 0},
    {"round-1", "after a round of the scheduler's fusions; then round-2, and so on", SHOWS_ROUND,
     1},
    {"fusion", "with a group for each of Inductor's kernels", SHOWS_GRAPH, LAST_ROUND},
    {"kernels", "the schedule: each kernel's loops, reads and writes, and what was refused",
     SHOWS_KERNELS, LAST_ROUND},
};
const int inductor_stage_count = COUNT_OF(inductor_stage_table);

bool inductor_stage_find(const Settings *settings, const char *name, InductorStage *stage)
{
    static const char prefix[] = "round-";
    if (settings->fuser != FUSER_INDUCTOR || !name)
        return false;
    /* Nothing happens to its graph in the stages that other pipelines have after fusion. */
    if (stage_find(name, &(Diagnostic){0}) > STAGE_FUSION)
        name = stage_name(STAGE_FUSION);
    for (int i = 0; i < inductor_stage_count; i++) {
        *stage = inductor_stage_table[i];
        if (stage->content != SHOWS_ROUND && strcmp(stage->name, name) == 0)
            return true;
        if (stage->content != SHOWS_ROUND || strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        const char *digits = name + strlen(prefix);
        long round = strtol(digits, NULL, 10);
        stage->name = name;
        stage->round = (int)MIN(round, INT16_MAX);
        return *digits && !digits[strspn(digits, "0123456789")];
    }
    return false;
}

void inductor_stage_print(InductorStage stage, const KernelGraph *kernels, StageView *view)
{
    const Prediction *prediction = kernels->prediction;
    if (stage.content == SHOWS_GRAPH)
        torchscript_print(kernels->graph, &view->text, &view->line_nodes);
    else if (stage.content == SHOWS_LOOPS)
        lowered_graph_print(prediction->lowered, &view->text, &view->line_nodes);
    else
        kernel_schedule_print(prediction->schedule, stage.round, &view->text, &view->line_nodes);
    FOR_EACH (node, &view->line_nodes)
        *node = node_block(kernels->graph, *node) ? *node : 0;
}

bool inductor_stage_view(const Job *job, InductorStage stage, bool needs_text, StageView *view,
                         Diagnostic *diagnostic)
{
    Context *context = job->input->context;
    Prediction prediction;
    bool done = inductor_predict(&prediction, job, diagnostic);
    *view = (StageView){.is_graph = stage.content == SHOWS_GRAPH};
    FOR_EACH (note, &prediction.compilation.notes)
        vec_push(&view->notes, *note);
    if (done) {
        int last = prediction.schedule->rounds.count - 1;
        if (stage.round > last)
            context_note(context, &view->notes, "the scheduler stopped after round-%d", last);
        stage.round = MIN(stage.round, last);
        KernelGraph kernels;
        kernel_graph_build(&kernels, &prediction, stage.round);
        if (needs_text)
            inductor_stage_print(stage, &kernels, view);
        view->graph = kernels.graph;
        kernels.graph = NULL;
        kernel_graph_free(&kernels);
    } else if (prediction.is_refused && view->is_graph) {
        done = true;
        context_note(context, &view->notes, "%s", diagnostic->message);
        stage.name = stage_name(STAGE_POST_GRAD);
        view->graph = graph_clone(prediction.compilation.graph);
        torchscript_print(view->graph, &view->text, &view->line_nodes);
    }
    if (done && needs_text && view->is_graph)
        trailer_print(job, view->graph, stage.name, &view->text);
    prediction_free(&prediction);
    return done;
}

static const char *summarise(const Prediction *prediction)
{
    Context *context = prediction->compilation.graph->context;
    int generated = 0, calls = 0;
    double bytes = 0;
    FOR_EACH (kernel, &prediction->schedule->kernels) {
        generated += work_is_generated(kernel->kind);
        calls += kernel->kind == SCHEDULED_LIBRARY || kernel->kind == SCHEDULED_FALLBACK;
        bytes += kernel->kind == SCHEDULED_NOTHING ? 0 : kernel->bytes_read + kernel->bytes_written;
    }
    return context_printf(context, "%s and %s, which move %s",
                          words_count(context, generated, "generated kernel"),
                          words_count(context, calls, "call"), words_bytes(context, bytes));
}

const char *inductor_summary(const Job *job)
{
    if (job->pipeline.settings.fuser != FUSER_INDUCTOR)
        return NULL;
    Prediction prediction;
    const char *summary =
        inductor_predict(&prediction, job, &(Diagnostic){0}) ? summarise(&prediction) : NULL;
    prediction_free(&prediction);
    return summary;
}
