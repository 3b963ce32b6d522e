/* The model beside a log that holds the post-grad graph. What was observed stands. If the model
 * predicts the same, it adds the reasons that the log lacks, and tries fixes. */
#include "analysis/compile/program_device.h"
#include "analysis/explain/fusion/kernels.h"
#include "analysis/logs/hints.h"
#include "ir/text/read.h"

enum { DISAGREEMENTS_TOLD = 2 };

static bool launches_triton(const InductorGraph *graph)
{
    FOR_EACH (call, &graph->calls) {
        if (starts_with(call->callee, "triton_"))
            return true;
    }
    return false;
}

static bool predict(KernelReport *report, GraphModel *model)
{
    Context *context = report->context;
    const InductorGraph *graph = model->observed;
    const Source *text = arena_copy(
        &context->arena, &(Source){report->log->name, graph->text.data, graph->text.length},
        sizeof(Source));
    Program *program = &model->program;
    Diagnostic ignored;
    Schedule schedule;
    const Pipeline *pipeline =
        pipeline_find(pipeline_for_release(context, report->log->release, NULL), &ignored);
    if (!pipeline_schedule(context, pipeline, &schedule, &ignored) ||
        !fx_read(context, text, 1, &model->dump, &ignored))
        return false;
    *program = (Program){model->dump.graph, .front_end = FRONT_END_FX, model->dump.signature};
    model->dump.graph = NULL;
    bool names_device = strstr(text->text, "]cpu\"") || strstr(text->text, "]cuda");
    program_place(program, !names_device && launches_triton(graph) ? device_resolve("cuda") : NULL);
    if (!program_bind(program, &ignored) || !program_apply_hints(program, graph))
        return false;
    Job job = job_for_program(program, pipeline, schedule_end_of(&schedule, STAGE_POST_GRAD));
    return model_predict(report, model, &job, &ignored);
}

typedef struct {
    int counts[SCHEDULED_NOTHING + 1];
    int64_t squares; /* of the sizes of the generated groups, which tells most groupings apart */
} Census;

static Census take_census(const InductorGraph *graph)
{
    Census census = {0};
    FOR_EACH (group, &graph->groups) {
        const SchedulerNode *leader = group_leader(graph, group);
        bool is_generated = work_is_generated(leader->kind);
        census.counts[is_generated ? SCHEDULED_POINTWISE : leader->kind] +=
            !node_moves_nothing(leader);
        census.squares += is_generated ? (int64_t)group->nodes.count * group->nodes.count : 0;
    }
    return census;
}

/* Generated code for the CPU does not show which of a kernel's loops fused. */
static void compare(GraphModel *model)
{
    const InductorGraph *graph = model->observed;
    Census seen = take_census(graph), told = take_census(&model->prediction.kernels);
    bool shows_loops =
        inductor_is_scheduled(graph) || !inductor_is_on_cpu(&model->prediction.kernels);
    model->agrees =
        (seen.counts[SCHEDULED_EXTERN] ||
         (seen.counts[SCHEDULED_LIBRARY] == told.counts[SCHEDULED_LIBRARY] &&
          seen.counts[SCHEDULED_FALLBACK] == told.counts[SCHEDULED_FALLBACK])) &&
        (!shows_loops || seen.counts[SCHEDULED_POINTWISE] == told.counts[SCHEDULED_POINTWISE]) &&
        (!inductor_is_scheduled(graph) || seen.squares == told.squares);
    model->has_same_loops = model->agrees && shows_loops;
}

/* The log and the model number their nodes alike. */
static MapEntry *find_pair(Map *pairs, const Boundary *boundary)
{
    const InductorGraph *graph = boundary->graph;
    const char *key[] = {group_leader(graph, &graph->groups.items[boundary->node->group])->name,
                         group_leader(graph, &graph->groups.items[boundary->other->group])->name};
    return map_insert(pairs, (const void *)key, sizeof key);
}

/* A reason of Inductor's own is never replaced. */
static void enrich_pair(Boundary *seen, const Boundary *told)
{
    seen->settings[1] = told->settings[1];
    if (seen->raw)
        return;
    seen->reason = told->reason;
    seen->cause = told->cause;
    seen->message = told->message;
    seen->detail = told->detail;
    seen->settings[0] = told->settings[0];
    seen->has_predicted_reason = true;
}

/* The observed boundaries are from `first` on, and the model's from `middle` on. */
static void merge(KernelReport *report, GraphModel *model, int first, int middle)
{
    Boundary *all = report->boundaries.items;
    Map pairs = {0}, patterns = {0};
    for (int i = middle; i < report->boundaries.count; i++) {
        if (all[i].kind == BOUNDARY_PAIR)
            find_pair(&pairs, &all[i])->number = i + 1;
        else if (all[i].match)
            map_insert(&patterns, (const void *)&all[i].match, sizeof(Match *));
    }
    int kept = first;
    for (int i = first; i < report->boundaries.count; i++) {
        Boundary boundary = all[i];
        const Match *pattern = i < middle ? model_pattern_of(model, boundary.node) : NULL;
        int64_t twin =
            i < middle && boundary.kind == BOUNDARY_PAIR ? find_pair(&pairs, &boundary)->number : 0;
        if (twin)
            enrich_pair(&boundary, &all[twin - 1]);
        boundary.model = model;
        bool is_new = boundary.match || (boundary.kind == BOUNDARY_COPY && model->has_same_loops) ||
                      (boundary.kind == BOUNDARY_PAIR && model->has_same_loops &&
                       !boundary.routine && !inductor_is_scheduled(model->observed));
        if (i < middle ? !map_find(&patterns, (const void *)&pattern, sizeof(Match *)) : is_new)
            all[kept++] = boundary;
    }
    report->boundaries.count = kept;
    map_free(&pairs);
    map_free(&patterns);
}

void kernels_explain_logged(KernelReport *report, const InductorGraph *graph)
{
    int first = report->boundaries.count;
    kernels_find_boundaries(report, graph);
    if (!graph->text.length || !graph->nodes.count ||
        (graph->calls.count && !graph->has_whole_wrapper))
        return;
    GraphModel *model = model_new(report);
    model->observed = graph;
    if (!predict(report, model)) {
        model_free(vec_pop(&report->models));
        return;
    }
    compare(model);
    int middle = report->boundaries.count;
    if (model->agrees) {
        model_add_boundaries(report, model);
        merge(report, model, first, middle);
    }
}

void kernels_print_agreement(const KernelReport *report, Screen *screen)
{
    int confirmed = 0, differing = 0;
    FOR_EACH (place, &report->models) {
        const GraphModel *model = *place;
        confirmed += model->has_same_loops;
        if (model->agrees || differing++ >= DISAGREEMENTS_TOLD)
            continue;
        Buffer summary = {0};
        kernels_print_summary(&model->prediction.kernels, 1, &summary);
        screen_paragraph(
            screen, 0, STYLE_NOTE,
            "irscope's model (%s) groups %s otherwise, into %s. The log stands, and no fix was tried.",
            model->prediction.compilation.job.pipeline.name,
            report->graph_count > 1 ? kernels_graph_name(report->context, model->observed) : "it",
            buffer_text(&summary));
        buffer_free(&summary);
    }
    if (differing > DISAGREEMENTS_TOLD)
        screen_paragraph(
            screen, 0, STYLE_NOTE, "It differs on %s too.",
            words_count(report->context, differing - DISAGREEMENTS_TOLD, "more graph"));
    if (confirmed && report->missing.count)
        screen_paragraph(
            screen, 0, STYLE_NOTE,
            "The reasons that the log lacks are from irscope's model, which predicts the same kernels%s.",
            confirmed < report->graph_count
                ? context_printf(report->context, " for %d of the graphs", confirmed)
                : "");
    for (int i = 0; confirmed < report->graph_count && i < report->missing.count; i++)
        screen_paragraph(screen, 0, STYLE_NOTE, "%s", report->missing.items[i]);
}
