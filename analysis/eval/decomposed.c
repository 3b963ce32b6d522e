#include "analysis/eval/decomposed.h"

#include "analysis/eval/rule_call.h"
#include "ir/decomposition.h"

/* A graph from the operator's arguments to its results. They are all its inputs, and none is a
 * constant, since a number may be a symbol. */
static Graph *build_graph(const Evaluator *outer)
{
    Context *context = outer->graph->context;
    Graph *graph = graph_new(context);
    NodeId tail = block_tail(graph, graph->root);
    NodeId node = node_new(graph, graph_node(outer->graph, outer->node)->op, tail, 0);
    for (int i = 0; i < outer->overload->parameter_count; i++) {
        TypeKind kind = datum_type_kind(outer->arguments[i]);
        const Type *type = kind < TYPE_ANY ? type_basic(context, kind)
                           : i < node_input_count(outer->graph, outer->node)
                               ? value_type(outer->graph, node_input(outer->graph, outer->node, i))
                               : type_list(context, type_basic(context, TYPE_INT));
        node_add_input(graph, node, node_add_output(graph, block_head(graph, graph->root), type));
    }
    ValueId results[RESULT_LIMIT];
    int count = decomposition_build(builder_before(graph, node), (Decomposed){outer->overload},
                                    outer->overload->row->decomposition, results);
    for (int i = 0; i < count; i++)
        node_add_input(graph, tail, results[i]);
    node_remove(graph, node);
    return graph;
}

/* A failed check is told in its own words. */
static HookResult catch_refusal(Evaluator *evaluator, NodeId node)
{
    if (node_kind(evaluator->graph, node) != PRIM_RAISE_EXCEPTION)
        return HOOK_DECLINED;
    diagnose(evaluator->diagnostic, "%s", eval_input(evaluator, node, 0).text);
    return HOOK_FAILED;
}

bool decomposed_run(DecomposedRun *run, const Evaluator *outer, EvalHooks hooks)
{
    Graph *graph = build_graph(outer);
    hooks.take_over = catch_refusal;
    *run = (DecomposedRun){
        graph, {graph, &run->diagnostic, hooks, .exact = true, .no_grad = outer->grad_disabled}};
    bool ran = eval_graph(&run->evaluator, outer->arguments);
    if (!ran && node_kind(graph, run->evaluator.node) != PRIM_RAISE_EXCEPTION)
        diagnose(&run->diagnostic, "within it, %s",
                 context_string(graph->context, run->diagnostic.message));
    for (int i = 0; ran && i < block_result_count(graph, graph->root); i++)
        run->results[i] = eval_get(&run->evaluator, block_result(graph, graph->root, i));
    return ran;
}

void decomposed_free(DecomposedRun *run)
{
    evaluator_free(&run->evaluator);
    graph_free(run->graph);
}

bool rule_decomposed(RuleCall *call)
{
    DecomposedRun run;
    bool ran = decomposed_run(&run, call->evaluator, (EvalHooks){0});
    for (int i = 0; ran && i < call->overload->result_count; i++) {
        Tensor *result = tensor_new_like(call->arena, run.results[i].tensor);
        result->requires_grad = run.results[i].tensor->requires_grad;
        result->guessed = call->guessed;
        call->results[i] = datum_tensor(result);
    }
    for (int i = 0; !ran && i < call->overload->parameter_count; i++)
        call->blind |= !call->arguments[i].kind;
    ran = ran || call_refuse(call, "%s", run.diagnostic.message);
    decomposed_free(&run);
    return ran;
}
