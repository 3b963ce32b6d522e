/* What a runner does before and after each node that the abstract interpreter comes to. */
#include "codegen/runtime/runner.h"

#include "analysis/graph/weights.h"
#include "codegen/reference/data.h"
#include "codegen/reference/interpreter.h"

/* The abstract interpreter decides branches and sizes from the elements of small tensors. */
static void reveal_elements(Evaluator *evaluator, Tensor *tensor)
{
    int64_t count = tensor_numel(tensor).value;
    if (count > SMALL_TENSOR_LIMIT || !tensor->storage->bytes ||
        !element_is_supported(tensor->dtype))
        return;
    Datum *elements = ARENA_NEW(&evaluator->arena, Datum, count);
    Cursor reader = cursor_over(tensor, tensor);
    for (int64_t i = 0; i < count; i++)
        elements[i] = cursor_read(&reader);
    tensor->elements = elements;
    if (count == 1) /* or it would have no item, since sizes with symbols are not counted */
        tensor->sizes = sizes_without_symbols(&evaluator->arena, tensor->sizes, tensor->rank);
}

static void reveal_inputs(Evaluator *evaluator, NodeId node)
{
    FOR_EACH_INPUT (value, evaluator->graph, node) {
        Datum input = eval_get(evaluator, value);
        if (input.kind == DATUM_TENSOR)
            reveal_elements(evaluator, input.tensor);
    }
}

void runner_hide_elements(Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        datum.tensor->elements = NULL;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        runner_hide_elements(datum.list->items[i]);
}

/* Whether the node may want numbers out of its tensors, as item() and a branch do. */
static bool reads_on_host(const Runner *runner, NodeId node)
{
    if (!runner->machine)
        return true;
    if (runner->is_recording || runner->collector.group)
        return false;
    const Overload *overload = node_overload(runner->evaluator.graph, node);
    return !overload || overload_work(overload) != WORK_POINTWISE;
}

static bool recall_frozen(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    const Graph *graph = evaluator->graph;
    const Datum *known = node_is_frozen(graph, node) && !runner->check
                             ? runner_site(runner, graph, node)->frozen
                             : NULL;
    for (int i = 0; known && i < node_output_count(graph, node); i++)
        eval_set(evaluator, node_output(graph, node, i), datum_copy(&evaluator->arena, known[i]));
    return known;
}

static void keep_frozen(Runner *runner, NodeId node)
{
    const Graph *graph = runner->evaluator.graph;
    Datum *kept = ARENA_NEW(&runner->frozen_arena, Datum, node_output_count(graph, node));
    for (int i = 0; i < node_output_count(graph, node); i++) {
        Datum output = eval_output(&runner->evaluator, node, i);
        if (output.kind == DATUM_TENSOR) {
            vec_push(&runner->frozen_bytes, heap_release(&runner->heap, output.tensor->storage));
            output.tensor->storage->read_only = true;
        }
        kept[i] = datum_detach(&runner->frozen_arena, output);
    }
    runner_site(runner, graph, node)->frozen = kept;
}

static HookResult before_node(Evaluator *evaluator, NodeId node)
{
    Runner *runner = evaluator->hooks.state;
    if (runner->is_recording)
        progress_report(runner->progress, "kernels compiled", runner->machine->statistics.kernels);
    else
        progress_report(runner->progress, runner->machine ? "nodes run" : "nodes interpreted",
                        evaluator->steps);
    if (runner->machine) {
        collector_enter(&runner->collector, evaluator, node);
        if (recall_frozen(runner, node))
            return HOOK_DONE; /* a group then ends with no members */
    }
    if (reads_on_host(runner, node))
        reveal_inputs(evaluator, node);
    return runner->machine ? runner_delegate(runner, node)
                           : interpreter_run_unsized(evaluator, &runner->heap, node);
}

/* Gives data to a weight or a tensor constant that has none yet. */
static bool supply_stored(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    const Graph *graph = evaluator->graph;
    OpKind kind = node_kind(graph, node);
    if ((kind != PRIM_CONSTANT && kind != PRIM_GET_ATTR) || node_output_count(graph, node) != 1)
        return true;
    Datum stored = eval_output(evaluator, node, 0);
    /* One that the call has set itself has an owner, and no bytes while it is recorded. */
    if (stored.kind != DATUM_TENSOR || stored.tensor->storage->bytes ||
        collector_owner(&runner->collector, stored.tensor->storage))
        return true;
    const char *path = kind == PRIM_GET_ATTR ? eval_attribute_path(evaluator, node) : NULL;
    const char *name = path ? path : value_name(graph, node_output(graph, node, 0));
    if (input_data_tensor(runner->data, stored.tensor, name ? name : "", evaluator->diagnostic))
        return true;
    evaluator->diagnostic->position = node_position(graph, node);
    return false;
}

static bool has_unknown_output(const Evaluator *evaluator, NodeId node)
{
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        if (evaluator->overload && !eval_get(evaluator, output).kind)
            return true;
    }
    return false;
}

static void guard_bounds(const Tensor *view, const Tensor *owner)
{
    size_exceeds(view->offset, -1);
    for (int d = 0; d < view->rank; d++)
        size_exceeds(view->strides[d], -1);
    if (!size_le(tensor_open_span(view), tensor_open_span(owner)))
        size_fix(tensor_open_span(view)); /* it reaches into what another input shares */
}

/* A new storage has its size before it has bytes, so that views of it can be checked. */
static bool check_outputs(const Runner *runner, NodeId node)
{
    const Evaluator *evaluator = &runner->evaluator;
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        Datum result = eval_get(evaluator, output);
        const Owner *owner = result.kind == DATUM_TENSOR
                                 ? collector_owner(&runner->collector, result.tensor->storage)
                                 : NULL;
        if (owner && evaluator->overload && !result.tensor->storage->bytes)
            result.tensor->storage->size =
                MAX(result.tensor->storage->size, tensor_span(owner->tensor));
        /* Any other view lies within its storage whatever the sizes are. */
        if (owner && evaluator->overload && evaluator->overload->row->rule == RULE_AS_STRIDED &&
            tensor_is_sane(result.tensor))
            guard_bounds(result.tensor, owner->tensor);
    }
    return interpreter_check_bounds(evaluator, node);
}

/* A member's result that leaves its group must lie as the group says, before any use. */
static void lay_out_results(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    const Graph *graph = evaluator->graph;
    NodeId group = runner->collector.group;
    if (!group || node_kind(graph, group) != PRIM_TENSOR_EXPR_GROUP)
        return;
    for (int i = 0; i < node_output_count(graph, group); i++) {
        ValueId value = block_result(graph, node_subgraph(graph, group), i);
        Datum result = eval_get(evaluator, value);
        if (value_node(graph, value) == node && evaluator->overload &&
            result.kind == DATUM_TENSOR &&
            !collector_owner(&runner->collector, result.tensor->storage))
            eval_lay_out_result(evaluator, group, i, value);
    }
}

static bool compile_node(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    KernelOps ops;
    if (runner->is_recording && has_unknown_output(evaluator, node))
        return runner_give_up(runner, node, "gives what hangs on the data");
    if (node_kind(evaluator->graph, node) == PRIM_GET_ATTR &&
        node_output_count(evaluator->graph, node))
        runner_hide_elements(eval_output(evaluator, node, 0));
    lay_out_results(runner, node);
    bool ends_kernel = collector_leave(&runner->collector, evaluator, node, &ops);
    if (!check_outputs(runner, node) || (ends_kernel && !runner_dispatch(runner, &ops)))
        return false;
    if (ends_kernel && node_is_frozen(evaluator->graph, node))
        keep_frozen(runner, node);
    return true;
}

static bool after_node(Evaluator *evaluator, NodeId node)
{
    Runner *runner = evaluator->hooks.state;
    if (!supply_stored(runner, node) ||
        !(runner->machine ? compile_node(runner, node)
                          : interpreter_fill(evaluator, &runner->heap, node)))
        return false;
    if (runner->check && !runner->machine)
        runner->check->after_node(runner->check->state, evaluator, node);
    /* A loop makes new tensors on every trip. Those in attributes, and those of the plans around a
     * fallback's, are out of the sweep's sight. */
    if (heap_wants_sweep(&runner->heap) && !runner->sets_attributes &&
        evaluator->graph == runner->graph && !runner->is_recording)
        heap_sweep(&runner->heap, evaluator->values.items, evaluator->values.count);
    runner->sets_attributes |= node_kind(evaluator->graph, node) == PRIM_SET_ATTR;
    return true;
}

EvalHooks runner_hooks(Runner *runner)
{
    return (EvalHooks){runner, before_node, after_node};
}
