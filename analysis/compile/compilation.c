#include "analysis/compile/compilation.h"

#include "analysis/graph/weights.h"
#include "ir/verify.h"

Job job_for_program(const Program *program, const Pipeline *pipeline, int start)
{
    return (Job){.program = program,
                 .input = program->graph,
                 .pipeline = *pipeline,
                 .start = start,
                 .calls = program->calls.items,
                 .call_count = MIN(program->calls.count, pipeline->settings.profiled_runs)};
}

static int end_of_post_grad(Context *context, const Pipeline *pipeline)
{
    Schedule schedule;
    bool has_one = pipeline->settings.fuser == FUSER_INDUCTOR &&
                   pipeline_schedule(context, pipeline, &schedule, &(Diagnostic){0});
    return has_one ? schedule_end_of(&schedule, STAGE_POST_GRAD) : 0;
}

Job job_under_pipeline(const Job *job, const Pipeline *pipeline)
{
    Context *context = job->input->context;
    bool is_past = job->start && job->start == end_of_post_grad(context, &job->pipeline);
    return job_for_program(job->program, pipeline,
                           is_past ? end_of_post_grad(context, pipeline) : 0);
}

bool job_is_dynamic(const Job *job)
{
    bool dynamic = false;
    strategy_has_level(&job->pipeline.settings.fusion_strategy, job->level, &dynamic);
    return dynamic;
}

/* `owners` says of each storage seen whether a tensor input has it, or some other kind does. */
static Overlap find_overlap(Datum datum, bool is_tensor_input, Map *owners)
{
    enum { NO_OWNER, TENSOR_INPUT, OTHER_INPUT };
    Overlap overlap = OVERLAP_NOTHING;
    if (datum.kind == DATUM_TENSOR) {
        MapEntry *owner = map_insert(owners, &datum.tensor->storage, sizeof(Storage *));
        if (owner->number != NO_OWNER)
            return is_tensor_input && owner->number == TENSOR_INPUT ? OVERLAP_SUCH_INPUTS
                                                                    : OVERLAP_ANYTHING;
        owner->number = is_tensor_input ? TENSOR_INPUT : OTHER_INPUT;
    }
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++) {
        Overlap inner = find_overlap(datum.list->items[i], false, owners);
        overlap = MIN(overlap, inner);
    }
    return overlap;
}

Overlap job_find_overlap(const Job *job, const Call *call)
{
    const Settings *settings = &job->pipeline.settings;
    if (settings->fuser != FUSER_NATIVE || settings_executor(settings) != EXECUTOR_LEGACY)
        return OVERLAP_ANYTHING;
    Map owners = {0};
    const Graph *graph = job->input;
    Overlap overlap = OVERLAP_NOTHING;
    for (int i = 0; i < MIN(call->count, block_parameter_count(graph, graph->root)); i++) {
        ValueId input = block_parameter(graph, graph->root, i);
        if (input_is_weight(graph, input) || !value_use_count(graph, input))
            continue;
        Overlap own = find_overlap(call->arguments[i], value_is_tensor(graph, input), &owners);
        overlap = MIN(overlap, own);
    }
    map_free(&owners);
    return overlap;
}

bool compilation_begin(Compilation *compilation, const Job *job, Diagnostic *diagnostic)
{
    *compilation = (Compilation){.job = *job,
                                 .done = job->start,
                                 .graph = graph_clone(job->input),
                                 .diagnostic = diagnostic};
    compilation->graph->overlap =
        job->call_count == 1 ? job_find_overlap(job, job->calls) : OVERLAP_ANYTHING;
    return pipeline_schedule(job->input->context, &job->pipeline, &compilation->schedule,
                             diagnostic);
}

/* A static job is generalised only to be looked at: the next stage would undo it. */
static bool is_unseen_preview(const Compilation *compilation, int place)
{
    const Schedule *schedule = &compilation->schedule;
    return schedule->steps[compilation->done].pass->run == pass_generalise &&
           !job_is_dynamic(&compilation->job) && place > schedule_end_of(schedule, STAGE_SYMBOLIC);
}

static bool verify_step(const Compilation *compilation)
{
    Diagnostic fault = {0};
    return graph_verify(compilation->graph, &fault) ||
           diagnose(compilation->diagnostic, "the graph is unsound after %s: %s",
                    compilation->schedule.steps[compilation->done].name, fault.message);
}

bool compilation_advance(Compilation *compilation, int place)
{
    for (; compilation->done < place; compilation->done++) {
        if (is_unseen_preview(compilation, place))
            continue;
        int values = compilation->graph->values.count;
        if (!compilation->schedule.steps[compilation->done].pass->run(compilation))
            return false;
        if (compilation->graph->values.count > values)
            graph_name_values(compilation->graph);
        if (compilation->job.verifies && !verify_step(compilation))
            return false;
    }
    return true;
}

bool compilation_run(Compilation *compilation, const Job *job, GraphStage last,
                     Diagnostic *diagnostic)
{
    bool done = compilation_begin(compilation, job, diagnostic) &&
                compilation_advance(compilation, schedule_end_of(&compilation->schedule, last));
    if (done && job->needs_data) {
        split_lists(compilation->graph);
        decompose_unlowered(compilation);
    }
    return done;
}

void compilation_free(Compilation *compilation)
{
    graph_free(compilation->graph);
    vec_free(&compilation->remarks);
    vec_free(&compilation->notes);
    *compilation = (Compilation){0};
}

void compilation_remark(Compilation *compilation, NodeId node, NodeId consumer, Verdict verdict)
{
    vec_push(&compilation->remarks, (Remark){node, consumer, verdict, compilation->done});
}

void compilation_report(Compilation *compilation, NodeId node, const char *what)
{
    compilation_remark(compilation, node, 0, (Verdict){.why = what});
}

Evaluator compilation_evaluator(Compilation *compilation)
{
    const Program *program = compilation->job.program;
    return (Evaluator){.graph = compilation->graph,
                       .diagnostic = compilation->diagnostic,
                       .tensors = &program->tensors,
                       .assumptions = &compilation->notes,
                       .no_grad = compilation_settings(compilation)->no_grad,
                       .device = program->device};
}
