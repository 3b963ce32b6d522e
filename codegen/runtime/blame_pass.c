/* The passes are bisected, by interpreting the graph that each leaves. */
#include "codegen/runtime/blame.h"

#include "codegen/reference/data.h"
#include "codegen/runtime/costs.h"

bool outputs_agree(Context *context, const TensorList *got, const TensorList *wanted,
                   StringList *differences)
{
    int known = differences->count;
    if (wanted->count != got->count)
        vec_push(differences,
                 context_printf(context, "there are %d outputs, but the interpreter gives %d",
                                got->count, wanted->count));
    for (int i = 0; i < MIN(wanted->count, got->count); i++) {
        Buffer text = {0};
        if (!data_agree(got->items[i], wanted->items[i], &text))
            vec_push(differences,
                     context_printf(context, "output%d differs from the interpreter's: %s", i,
                                    text.data));
        buffer_free(&text);
    }
    return differences->count == known;
}

typedef struct {
    const Session *session;
    const Job *job;
    const Call *call;
    const TensorList *wanted;

    /* Passes keep ids, so the values before the guilty one can be compared with those after. */
    Snapshots snapshots;
    VEC(const Tensor *) before; /* by value, as it was first made */
    IdList is_compared;         /* by value */
    int node_count;             /* before */
    const char *location;
} Search;

/* What is wrong with the graph after so many steps, or NULL. */
static const char *try_place(Search *search, int place, const CheckHooks *check)
{
    const Session *session = search->session;
    Context *context = search->job->input->context;
    Diagnostic error = {0};
    Compilation compilation;
    bool ran = compilation_begin(&compilation, search->job, &error) &&
               compilation_advance(&compilation, place);
    Runner runner = {compilation.graph,
                     session->runner.tensors,
                     .data = session->data,
                     .seed = session->runner.seed,
                     .no_grad = session->runner.no_grad,
                     .progress = session->progress,
                     .check = check};
    TensorList outputs = {0};
    StringList faults = {0};
    if (ran && runner_run(&runner, search->call->arguments, &error) &&
        runner_outputs(&runner, &outputs, &error))
        outputs_agree(context, &outputs, search->wanted, &faults);
    else
        vec_push(&faults, context_printf(context, "the graph fails: %s", error.message));
    const char *fault = faults.count ? faults.items[0] : NULL;
    vec_free(&faults);
    vec_free(&outputs);
    runner_free(&runner);
    compilation_free(&compilation);
    return fault;
}

static void keep_values(void *state, const Evaluator *evaluator, NodeId node)
{
    Search *search = state;
    search->node_count = evaluator->graph->nodes.count;
    vec_extend(&search->before, evaluator->graph->values.count);
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        Datum result = eval_get(evaluator, output);
        if (result.kind == DATUM_TENSOR && result.tensor->storage->bytes &&
            !search->before.items[output])
            search->before.items[output] = snapshot_take(&search->snapshots, result.tensor);
    }
}

/* Of the operators that lead to a node, the nearest that the pass made; else the node itself. */
static NodeId nearest_new(const Graph *graph, NodeId node, int old_count)
{
    bool *is_queued = NEW(bool, graph->nodes.count);
    IdList queue = {0};
    vec_push(&queue, node);
    for (int i = 0; i < queue.count; i++) {
        NodeId next = queue.items[i];
        if (next >= old_count && node_overload(graph, next)) {
            node = next;
            break;
        }
        FOR_EACH_INPUT (input, graph, next) {
            if (!is_queued[value_node(graph, input)])
                vec_push(&queue, value_node(graph, input));
            is_queued[value_node(graph, input)] = true;
        }
    }
    vec_free(&queue);
    free(is_queued);
    return node;
}

static void compare_values(void *state, const Evaluator *evaluator, NodeId node)
{
    Search *search = state;
    const Graph *graph = evaluator->graph;
    vec_extend(&search->is_compared, graph->values.count);
    vec_extend(&search->before, graph->values.count);
    FOR_EACH_OUTPUT (output, graph, node) {
        Datum result = eval_get(evaluator, output);
        const Tensor *before = search->before.items[output];
        Buffer difference = {0};
        if (!search->location && before && result.kind == DATUM_TENSOR &&
            !search->is_compared.items[output]++ && !data_agree(result.tensor, before, &difference))
            search->location =
                node_source_place(graph, nearest_new(graph, node, search->node_count));
        buffer_free(&difference);
    }
}

Culprit blame_pass(const Session *session, const Job *job, const Call *call,
                   const TensorList *wanted)
{
    Search search = {session, job, call, wanted};
    Schedule schedule;
    if (!pipeline_schedule(job->input->context, &job->pipeline, &schedule, &(Diagnostic){0}))
        return (Culprit){0};
    int good = job->start, bad = schedule.count;
    if (good >= bad || !try_place(&search, bad, NULL))
        return (Culprit){0};
    while (bad - good > 1) {
        int middle = (good + bad) / 2;
        *(try_place(&search, middle, NULL) ? &bad : &good) = middle;
    }
    try_place(&search, good, &(CheckHooks){&search, keep_values});
    const char *difference = try_place(&search, bad, &(CheckHooks){&search, compare_values});
    snapshots_free(&search.snapshots);
    vec_free(&search.before);
    vec_free(&search.is_compared);
    return (Culprit){schedule.steps[good].name, difference, search.location};
}
