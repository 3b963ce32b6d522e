/* What Dynamo's tracing does to a graph before AOTAutograd sees it: it follows the branches that
 * the call takes, and leaves some sizes open as symbols. */
#include "analysis/executor/run.h"
#include "analysis/graph/edit.h"

static bool note_condition(Evaluator *evaluator, NodeId node)
{
    Tristate *taken = evaluator->hooks.state;
    if (node_kind(evaluator->graph, node) != PRIM_IF || !node_input_count(evaluator->graph, node))
        return true;
    Datum condition = eval_input(evaluator, node, 0);
    if (condition.kind == DATUM_BOOL && !evaluator->unsure)
        taken[node] = tristate(condition.integer.value);
    return true;
}

static void take_branch(Graph *graph, NodeId node, void *state)
{
    Tristate taken = ((const Tristate *)state)[node];
    for (NodeId around = node; around; around = block_owner(graph, node_block(graph, around))) {
        if (node_kind(graph, around) == PRIM_LOOP) /* each trip may go its own way */
            return;
    }
    if (taken != MAYBE)
        node_inline(graph, node, node_child(graph, node, taken == NO));
}

bool pass_take_branches(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (graph->blocks.count <= graph->root + 1 || !compilation->job.call_count)
        return true;
    Tristate *taken = NEW(Tristate, graph->nodes.count);
    Evaluator evaluator = compilation_evaluator(compilation);
    evaluator.hooks = (EvalHooks){.state = taken, .after = note_condition};
    bool fits = eval_graph(&evaluator, compilation->job.calls->arguments);
    evaluator_free(&evaluator);
    if (fits)
        rewrite_each(graph, graph->root, take_branch, taken);
    free(taken);
    return fits;
}

static bool has_symbols(const Type *type)
{
    for (int d = 0; type->kind == TYPE_TENSOR && d < type->tensor.rank; d++) {
        if (type->tensor.sizes[d] < SIZE_UNKNOWN)
            return true;
    }
    return false;
}

static bool declares_symbols(const Graph *graph)
{
    bool found = false;
    for (ValueId value = 1; value < graph->values.count; value++)
        found |= has_symbols(value_type(graph, value));
    return found;
}

/* The settings may ask for symbols in a first compilation, which no executor has looked at. */
static bool ask_dynamo(Compilation *compilation, const Type *const **types)
{
    const Settings *settings = compilation_settings(compilation);
    Job job = compilation->job;
    *types = job.input_types;
    if (*types || settings->executor != EXECUTOR_DYNAMO ||
        (settings->dynamic != YES && !settings->mark_dynamic.count))
        return true;
    job.call_count = 1;
    Run run;
    bool done = run_replay(&run, &job, compilation->diagnostic);
    if (done && run.plans.count) {
        *types = run.plans.items->job.input_types;
        FOR_EACH (symbol, &run.plans.items->symbols) {
            if (symbol->fixed && job.program->front_end == FRONT_END_FX)
                context_note(job.input->context, &compilation->notes,
                             "some sizes stay fixed, as the graph needs their values. Where only "
                             "the export wrote them in, export again with dynamic_shapes");
        }
    }
    run_free(&run);
    return done;
}

/* NULL if one hangs on a symbol. They then follow from the call's. */
static const int64_t *whole_strides(const TensorType *type)
{
    for (int d = 0; type->strides && d < type->rank; d++) {
        if (type->strides[d] < 0)
            return NULL;
    }
    return type->strides;
}

/* Leaves sizes to be worked out from the inputs' symbols, apart from those that `declared` gives.
 */
static void open_sizes(Graph *graph, const Type *const *declared)
{
    for (ValueId value = 1; value < graph->values.count; value++) {
        const Type **type = &graph_value(graph, value)->type;
        NodeId maker = value_node(graph, value);
        if ((*type)->kind != TYPE_TENSOR || (*type)->tensor.rank == RANK_UNKNOWN)
            continue;
        if (declared[value] && declared[value]->tensor.rank == (*type)->tensor.rank) {
            TensorType known = (*type)->tensor;
            known.sizes = declared[value]->tensor.sizes;
            known.strides = whole_strides(&declared[value]->tensor);
            *type = type_tensor(graph->context, &known);
        } else if (node_input_count(graph, maker) && node_kind(graph, maker) != PRIM_GET_ATTR) {
            *type = type_coarse(graph->context, &(*type)->tensor);
        }
    }
}

static void note_gradients(Compilation *compilation)
{
    const Graph *graph = compilation->graph;
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root)) {
        if (value_is_tensor(graph, result) &&
            value_type(graph, result)->tensor.requires_grad == YES)
            context_note(
                graph->context, &compilation->notes,
                "these are the kernels under torch.no_grad(). In training the forward pass "
                "also stores what the backward pass needs: for both, give the graphs that "
                "TORCH_LOGS=post_grad_graphs prints");
    }
}

bool pass_trace_sizes(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    const Type *const *traced = NULL;
    bool is_declared = declares_symbols(graph) && compilation_settings(compilation)->dynamic != NO;
    if (!is_declared && !ask_dynamo(compilation, &traced))
        return false;
    const Type **declared = NEW(const Type *, graph->values.count);
    for (ValueId value = 1; is_declared && value < graph->values.count; value++)
        declared[value] = value_is_tensor(graph, value) ? value_type(graph, value) : NULL;
    for (int i = 0; traced && i < block_parameter_count(graph, graph->root); i++)
        declared[block_parameter(graph, graph->root, i)] = traced[i];
    bool fits = pass_infer_types(compilation);
    if (fits && (is_declared || traced))
        open_sizes(graph, declared);
    if (fits)
        note_gradients(compilation);
    free(declared);
    return fits;
}
