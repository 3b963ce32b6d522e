#include "codegen/reference/interpreter.h"

#include "analysis/eval/decomposed.h"
#include "analysis/graph/effects.h"
#include "analysis/passes/split.h"
#include "codegen/reference/data.h"
#include "codegen/reference/kernels.h"
#include "ir/element.h"
#include "ir/items.h"
#include "ir/work.h"

static bool gives_new_tensors(const Graph *graph, NodeId node, const Overload *overload)
{
    /* The table lists the rules of numbers, lists and dicts last. */
    if (overload->row->rule >= RULE_SCALAR && overload->row->rule != RULE_WAIT)
        return false;
    bool gives = false;
    for (int i = 0; i < node_output_count(graph, node); i++)
        gives |= type_holds_tensors(value_type(graph, node_output(graph, node, i)));
    return gives && !(overload->row->flags & OP_VIEW);
}

static bool can_run(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    const Overload *overload = node_overload(graph, node);
    if (overload)
        return reference_find(overload) || overload->row->each ||
               !gives_new_tensors(graph, node, overload);
    if (op->kind == PRIM_CALL_FUNCTION)
        return eval_fallback_group(graph, node);
    if (graph_node(graph, node)->subgraph_missing)
        return false;
    return op->overload_count ||
           (op->kind != OP_OTHER && op->kind != PRIM_PYTHON_OP && op->kind != PRIM_CALL_METHOD);
}

/* Scripted library code has a branch for every mode, of which a call takes one. */
static bool is_in_branch(const Graph *graph, NodeId node)
{
    while ((node = block_owner(graph, node_block(graph, node)))) {
        if (node_kind(graph, node) == PRIM_IF)
            return true;
    }
    return false;
}

bool interpreter_check(const Graph *graph, Diagnostic *diagnostic)
{
    StringList names = {0};
    NodeId first = 0;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (can_run(graph, node) || is_in_branch(graph, node))
            continue;
        first = first ? first : node;
        context_note(graph->context, &names, "%s", node_op_name(graph, node));
    }
    Buffer list = {0};
    FOR_EACH (name, &names)
        buffer_printf(&list, "%s%s", list.length ? ", " : "", *name);
    if (list.data && strstr(list.data, "export::access_subclass_inner_tensor"))
        buffer_puts(&list, ". To make plain tensors of the weights, save or print "
                           "program.run_decompositions({})");
    if (first)
        diagnose_at(diagnostic, node_position(graph, first), "irscope cannot run %s", list.data);
    buffer_free(&list);
    vec_free(&names);
    return !first;
}

bool interpreter_check_bounds(const Evaluator *evaluator, NodeId node)
{
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        Datum result = eval_get(evaluator, output);
        if (result.kind != DATUM_TENSOR)
            continue;
        if (!element_is_storable(result.tensor->dtype))
            return reference_fail(evaluator, "irscope cannot compute with its dtype");
        if (result.tensor->offset.value < 0 ||
            tensor_span(result.tensor) > result.tensor->storage->size)
            return reference_fail(evaluator, result.tensor->storage->size
                                                 ? "its result reaches outside the storage"
                                                 : "irscope cannot run it with these arguments");
    }
    return true;
}

static bool provide(const Evaluator *evaluator, Heap *heap, Datum output)
{
    for (int i = 0; datum_has_items(output) && i < output.list->count; i++) {
        if (!provide(evaluator, heap, output.list->items[i]))
            return false;
    }
    if (datum_is_number(output) || datum_has_items(output) || output.kind == DATUM_NONE)
        return true;
    if (output.kind != DATUM_TENSOR)
        return reference_fail(evaluator, "irscope cannot run it with these arguments");
    if (heap_provide(heap, output.tensor, evaluator->diagnostic))
        return true;
    evaluator->diagnostic->position = node_position(evaluator->graph, evaluator->node);
    return false;
}

static bool provide_outputs(const Evaluator *evaluator, Heap *heap, NodeId node)
{
    for (int i = 0; i < node_output_count(evaluator->graph, node); i++) {
        if (!provide(evaluator, heap, eval_output(evaluator, node, i)))
            return false;
    }
    return true;
}

static bool provide_updated(const Evaluator *evaluator, Heap *heap)
{
    for (int i = 0; i < evaluator->overload->parameter_count; i++) {
        if (overload_updates(evaluator->overload, evaluator->arguments, i) &&
            !provide(evaluator, heap, evaluator->arguments[i]))
            return false;
    }
    return true;
}

static bool fill_step(Evaluator *evaluator, NodeId node)
{
    return interpreter_fill(evaluator, evaluator->hooks.state, node);
}

static void copy_items(Datum to, Datum from)
{
    if (to.kind == DATUM_TENSOR && to.tensor->storage != from.tensor->storage)
        data_copy(to.tensor, from.tensor);
    for (int i = 0; datum_has_items(to) && i < to.list->count; i++)
        copy_items(to.list->items[i], from.list->items[i]);
}

/* What it writes to gets its bytes from the outer heap, so that the writes last. */
static bool fill_each(Evaluator *evaluator, Heap *heap, NodeId node)
{
    const Overload *overload = evaluator->overload;
    bool ok = provide_outputs(evaluator, heap, node);
    for (int i = 0; ok && i < overload->parameter_count; i++)
        ok = overload->parameters[i].alias != ALIAS_WRITTEN ||
             provide(evaluator, heap, evaluator->arguments[i]);
    if (!ok)
        return false;
    Heap own = {0};
    DecomposedRun run;
    ok = decomposed_run(&run, evaluator, decomposition_of_items,
                        (EvalHooks){&own, .after = fill_step}) ||
         reference_fail(evaluator, run.diagnostic.message);
    for (int i = 0;
         ok && i < MIN(node_output_count(evaluator->graph, node), overload->result_count); i++)
        copy_items(eval_output(evaluator, node, i), run.results[i]);
    heap_free(&own);
    decomposed_free(&run);
    return ok;
}

static ReferenceKernel reference_complex;

static bool holds_complex(Datum datum)
{
    bool holds = datum.kind == DATUM_TENSOR && dtype_is_complex(datum.tensor->dtype);
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        holds |= holds_complex(datum.list->items[i]);
    return holds;
}

static bool meets_complex(const Evaluator *evaluator, Datum result)
{
    bool meets = holds_complex(result);
    for (int i = 0; i < evaluator->overload->parameter_count; i++)
        meets |= holds_complex(evaluator->arguments[i]);
    return meets;
}

bool interpreter_fill(Evaluator *evaluator, Heap *heap, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = evaluator->overload;
    if (overload && overload->row->each)
        return fill_each(evaluator, heap, node);
    Datum result = node_output_count(graph, node) ? eval_output(evaluator, node, 0) : (Datum){0};
    for (int i = 1; result.kind == DATUM_NONE && i < node_output_count(graph, node); i++)
        result = eval_output(evaluator, node, i);
    if (overload && overload->row->rule == RULE_DATA_DEPENDENT && datum_has_items(result))
        result = result.list->items[0]; /* the first of where's columns stands for them all */
    ReferenceKernel *fill = NULL;
    if (overload && result.kind == DATUM_TENSOR &&
        (!result.tensor->storage->bytes ||
         overload_writes_elements(overload, evaluator->arguments))) {
        if (!(fill =
                  meets_complex(evaluator, result) ? reference_complex : reference_find(overload)))
            return reference_fail(evaluator, "irscope cannot run it with these arguments");
        if (!provide_outputs(evaluator, heap, node) || !provide_updated(evaluator, heap))
            return false;
    }
    return interpreter_check_bounds(evaluator, node) && (!fill || fill(evaluator, result.tensor));
}

static bool run_expansion(Evaluator *evaluator, Expansion *expand)
{
    Heap heap = {0};
    DecomposedRun run;
    bool ok = decomposed_run(&run, evaluator, expand, (EvalHooks){&heap, .after = fill_step}) ||
              reference_fail(evaluator, run.diagnostic.message);
    for (int i = 0; ok && i < evaluator->overload->result_count; i++) {
        if (!reference_output(evaluator, i))
            continue;
        ok = tensor_same_sizes(reference_output(evaluator, i), run.results[i].tensor) ||
             reference_fail(evaluator, "the sizes of its arguments do not fit together");
        if (ok)
            data_copy(reference_output(evaluator, i), run.results[i].tensor);
    }
    heap_free(&heap);
    decomposed_free(&run);
    return ok;
}

bool reference_expanded(Evaluator *evaluator, Expansion *expand)
{
    return run_expansion(evaluator, expand);
}

static bool reference_complex(Evaluator *evaluator, const Tensor *result)
{
    (void)result;
    return run_expansion(evaluator, split_complex);
}

bool reference_decomposed(Evaluator *evaluator, const Tensor *result)
{
    (void)result;
    return reference_expanded(evaluator, split_function(evaluator->overload->row));
}
