/* Gives each tensor the type that it has in the calls. The native passes rely only on its dtype,
 * rank and device, for which a plan is kept. Sizes and strides guide their choices, but any others
 * will run correctly too. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/effects.h"

static void observe(Evaluator *evaluator, ValueId value)
{
    const Graph *graph = evaluator->graph;
    const Type **seen = &((const Type **)evaluator->hooks.state)[value];
    Datum datum = eval_get(evaluator, value);
    OpKind maker = node_kind(graph, value_node(graph, value));
    if (datum.kind != DATUM_TENSOR || !value_is_tensor(graph, value))
        return;
    /* A guess that was written down as the type of a stored tensor would pass for a fact. */
    bool stays = maker == PRIM_CONSTANT ||
                 (datum.tensor->guessed && (maker == PRIM_GET_ATTR || maker == PRIM_PARAM));
    const Type *type = stays ? value_type(graph, value) : tensor_type(graph->context, datum.tensor);
    *seen = *seen ? type_merge(graph->context, *seen, type) : type;
}

static bool observe_node(Evaluator *evaluator, NodeId node)
{
    FOR_EACH_INPUT (input, evaluator->graph, node) {
        if (node_kind(evaluator->graph, value_node(evaluator->graph, input)) == PRIM_PARAM)
            observe(evaluator, input);
    }
    FOR_EACH_OUTPUT (output, evaluator->graph, node)
        observe(evaluator, output);
    return true;
}

static bool has_effects(const Graph *graph, BlockId block)
{
    FOR_EACH_NODE_DEEP (node, graph, block, false) {
        if (node_has_side_effects(graph, node) || node_written_input(graph, node))
            return true;
    }
    return false;
}

/* Where data or a cond chooses, a later call may take the other side with these very types. So that
 * side is followed first, for its types alone. */
static HookResult explore_other_side(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (node_kind(graph, node) != PRIM_IF)
        return HOOK_DECLINED;
    Datum condition = eval_input(evaluator, node, 0);
    BlockId other = node_child(graph, node, !datum_is_number(condition) || datum_real(condition));
    if (!node_attribute(graph, node, "region") &&
        (datum_is_number(condition) || has_effects(graph, other)))
        return HOOK_DECLINED;
    Evaluator before = *evaluator;
    evaluator->diagnostic = NULL;
    evaluator->assumptions = NULL;
    FOR_EACH_NODE (inner, graph, other) {
        if (!eval_node(evaluator, inner))
            break;
    }
    evaluator->diagnostic = before.diagnostic;
    evaluator->assumptions = before.assumptions;
    evaluator->unsure = before.unsure;
    evaluator->assumed = before.assumed;
    evaluator->node = node;
    return HOOK_DECLINED;
}

bool pass_infer_types(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    const Type **seen = NEW(const Type *, graph->values.count);
    Evaluator evaluator = compilation_evaluator(compilation);
    evaluator.hooks = (EvalHooks){seen, explore_other_side, observe_node};
    if (compilation->schedule.steps[compilation->done].stage != STAGE_PROFILE)
        evaluator.assumptions = NULL; /* they have been noted once, in terms of the user's graph */
    bool fits = true;
    for (int i = 0; fits && i < compilation->job.call_count; i++)
        fits = eval_graph(&evaluator, compilation->job.calls[i].arguments);
    evaluator_free(&evaluator);
    for (ValueId value = 1; value < graph->values.count; value++) {
        if (node_block(graph, value_node(graph, value)) && value_is_tensor(graph, value) &&
            !value_is_constant(graph, value))
            graph_value(graph, value)->type =
                seen[value] ? seen[value] : type_basic(graph->context, TYPE_TENSOR);
    }
    free(seen);
    return fits;
}
