#include "analysis/eval/decomposed.h"

#include "analysis/eval/rule_call.h"

static const Type *coarse_type(Context *context, const Tensor *tensor)
{
    return type_coarse(
        context,
        &(TensorType){.dtype = tensor->dtype, .rank = tensor->rank, .device = tensor->device});
}

/* What stands for an argument in the graph. One that cannot be a constant, as a tensor or a symbol
 * cannot, is an input. */
static ValueId stand_in(Evaluator *evaluator, Builder builder, Datum argument, const Type *declared)
{
    Graph *graph = builder.graph;
    TypeKind kind = datum_type_kind(argument);
    if (kind == TYPE_LIST) {
        IdList items = {0};
        FOR_EACH (item, argument.list)
            vec_push(&items, stand_in(evaluator, builder, *item,
                                      declared->element_count ? declared->elements[0] : declared));
        vec_push(&items, 0);
        const Type *type = items.items[0]
                               ? type_erase(graph->context, value_type(graph, items.items[0]))
                           : declared->kind == TYPE_LIST ? declared->elements[0]
                                                         : type_basic(graph->context, TYPE_INT);
        ValueId list =
            build_op(builder, "prim::ListConstruct", type_list(graph->context, type), items.items);
        vec_free(&items);
        return list;
    }
    if (datum_fits_constant(argument, declared) &&
        !(datum_is_number(argument) && argument.integer.expr))
        return build_constant(builder, argument, NULL);
    const Type *type = kind == TYPE_TENSOR ? coarse_type(graph->context, argument.tensor)
                       : argument.kind     ? type_basic(graph->context, kind)
                                           : declared;
    ValueId input = node_add_output(graph, block_head(graph, graph->root), type);
    eval_set(evaluator, input, datum_copy(&evaluator->arena, argument));
    return input;
}

/* A failed check is told in its own words. */
static HookResult catch_refusal(Evaluator *evaluator, NodeId node)
{
    if (node_kind(evaluator->graph, node) != PRIM_RAISE_EXCEPTION)
        return HOOK_DECLINED;
    diagnose(evaluator->diagnostic, "%s", eval_input(evaluator, node, 0).text);
    return HOOK_FAILED;
}

bool decomposed_run(DecomposedRun *run, const Evaluator *outer, Expansion *expand, EvalHooks hooks)
{
    Graph *graph = graph_new(outer->graph->context);
    hooks.take_over = catch_refusal;
    *run = (DecomposedRun){
        graph,
        {graph, &run->diagnostic, hooks, .exact = true, .grad_disabled = outer->grad_disabled}};
    if (hooks.after) { /* else it only finds shapes, and another run will draw */
        run->evaluator.draws = outer->draws;
        run->evaluator.drawing_node = eval_drawing_node(outer);
    }
    NodeId node = node_new(graph, graph_node(outer->graph, outer->node)->op,
                           block_tail(graph, graph->root), 0);
    Builder builder = builder_before(graph, node);
    FOR_EACH_INPUT (input, outer->graph, outer->node)
        node_add_input(graph, node,
                       stand_in(&run->evaluator, builder,
                                outer->arguments[node_input_count(graph, node)],
                                value_type(outer->graph, input)));
    Datum wanted = node_output_count(outer->graph, outer->node) ? eval_output(outer, outer->node, 0)
                                                                : (Datum){0};
    if (hooks.after && wanted.kind == DATUM_TENSOR)
        node_add_output(graph, node, coarse_type(graph->context, wanted.tensor));
    ValueId results[RESULT_LIMIT];
    int count = expand(builder, outer->overload, results);
    node_remove(graph, node);
    if (count == 0)
        return diagnose(&run->diagnostic, "irscope cannot run it with these arguments");
    bool ran = eval_block(&run->evaluator, graph->root);
    if (!ran && node_kind(graph, run->evaluator.node) != PRIM_RAISE_EXCEPTION)
        diagnose(&run->diagnostic, "within it, %s",
                 context_string(graph->context, run->diagnostic.message));
    for (int i = 0; ran && i < count; i++)
        run->results[i] = eval_get(&run->evaluator, results[i]);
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
    bool ran = decomposed_run(&run, call->evaluator, decomposition_of_row, (EvalHooks){0});
    for (int i = 0; ran && i < call->overload->result_count; i++) {
        if (run.results[i].kind != DATUM_TENSOR) { /* a gradient that is not wanted */
            call->results[i] = datum_none();
            continue;
        }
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
