/* Profiling without data: a prim::profile node goes on each use of a tensor that a later pass may
 * care about, and the abstract interpreter runs the calls through them. */
#include "analysis/compile/compilation.h"
#include "analysis/fusion/differentiable.h"
#include "analysis/fusion/nnc_operators.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

static bool may_be_optimised(const Compilation *compilation, NodeId node)
{
    const Settings *settings = compilation_settings(compilation);
    /* The releases that profiled for the legacy fuser did not pick and choose. */
    return settings->fuser == FUSER_LEGACY ||
           verdict_allows(nnc_check_operator(compilation->graph, node, settings)) ||
           node_is_differentiable(compilation->graph, node);
}

static bool asks_about_type(const Graph *graph, NodeId node)
{
    static const OpKind kinds[] = {PRIM_RETURN,  ATEN_DIM,    ATEN_SIZE,    ATEN_EXPAND,
                                   PRIM_DTYPE,   PRIM_DEVICE, PRIM_IS_CUDA, ATEN_IS_FLOATING_POINT,
                                   ATEN_TYPE_AS, ATEN_T,      ATEN_MM};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        if (node_kind(graph, node) == kinds[i])
            return true;
    }
    return false;
}

/* `of_interest` says, by node, whether its outputs are to be profiled. */
static void instrument(Compilation *compilation, BlockId block, bool *of_interest)
{
    Graph *graph = compilation->graph;
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    for (NodeId node = block_head(graph, block); (node = node_next(graph, node));) {
        if (node_kind(graph, node) == PRIM_PROFILE || node_is_guard(graph, node) ||
            node_subgraph(graph, node))
            continue;
        of_interest[node] = may_be_optimised(compilation, node);
        bool wants_inputs = of_interest[node] || asks_about_type(graph, node);
        for (int i = 0; i < node_input_count(graph, node); i++) {
            ValueId input = node_input(graph, node, i);
            NodeId maker = value_node(graph, input);
            if (!value_is_tensor(graph, input) || node_kind(graph, maker) == PRIM_PROFILE ||
                !(wants_inputs || of_interest[maker]))
                continue;
            NodeId profile = build_node((Builder){graph, node, 0}, PRIM_PROFILE);
            node_add_input(graph, profile, input);
            node_set_input(graph, node, i, node_add_output(graph, profile, tensor));
        }
        FOR_EACH_BLOCK (inner, graph, node)
            instrument(compilation, inner, of_interest);
    }
}

static void observe(Evaluator *evaluator, ValueId value)
{
    const Type **seen = &((const Type **)evaluator->hooks.state)[value];
    Datum datum = eval_get(evaluator, value);
    if (datum.kind != DATUM_TENSOR)
        return;
    const Type *type = tensor_type(evaluator->graph->context, datum.tensor);
    if (evaluator->grad_disabled)
        type = type_with_gradient(evaluator->graph->context, type, NO);
    *seen = *seen ? type_merge(evaluator->graph->context, *seen, type) : type;
}

/* A group that the input already has needs types for all its values, and may lack them. */
static bool observe_node(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (node_kind(graph, node) == PRIM_PROFILE || node_enclosing_group(graph, node)) {
        FOR_EACH_OUTPUT (output, graph, node)
            observe(evaluator, output);
    } else if (node_subgraph(graph, node)) {
        FOR_EACH_OUTPUT (parameter, graph, block_head(graph, node_subgraph(graph, node)))
            observe(evaluator, parameter);
    }
    return true;
}

static void record(Graph *graph, ValueId value, const Type *seen)
{
    NodeId node = value_node(graph, value);
    if (node_kind(graph, node) == PRIM_PROFILE) {
        if (seen || !node_attribute(graph, node, "profiled_type"))
            node_set_attribute(
                graph, node, "profiled_type",
                literal_type(graph->context, seen ? seen : value_type(graph, value)));
    } else if (seen && value_type(graph, value)->tensor.rank == RANK_UNKNOWN) {
        graph_value(graph, value)->type = seen;
    }
}

bool pass_insert_profiles(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    bool *of_interest = NEW(bool, graph->nodes.count);
    instrument(compilation, graph->root, of_interest);
    free(of_interest);

    const Type **seen = NEW(const Type *, graph->values.count);
    Evaluator evaluator = compilation_evaluator(compilation);
    evaluator.hooks = (EvalHooks){.state = seen, .after = observe_node};
    bool fits = true;
    for (int i = 0; fits && i < compilation->job.call_count; i++)
        fits = eval_graph(&evaluator, compilation->job.calls[i].arguments);
    evaluator_free(&evaluator);
    for (ValueId value = 1; value < graph->values.count; value++) {
        if (node_block(graph, value_node(graph, value)))
            record(graph, value, seen[value]);
    }
    free(seen);
    /* A trace's types were those of its example. They have served to stand in for what the
     * interpreter could not work out, and from here on only the profiles count. */
    types_erase(graph, graph->root);
    return fits;
}
