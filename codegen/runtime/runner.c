#include "codegen/runtime/runner.h"

#include <time.h>

#include "codegen/group.h"
#include "codegen/runtime/data.h"
#include "codegen/runtime/interpreter.h"

/* What to do with a group for inputs of one signature. */
typedef struct Plan {
    Kernel kernel;
    const Executable *executable; /* NULL if it is to be interpreted */
} Plan;

double runner_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool compile_plan(Runner *runner, NodeId group, Plan *plan)
{
    Diagnostic reason = {0}, *diagnostic = runner->evaluator.diagnostic;
    if (!kernel_lower(runner->graph, group, runner->inputs.items, runner->tensors, &plan->kernel,
                      &reason)) {
        context_note(runner->graph->context, &runner->interpreted, "a group in which %s",
                     reason.message);
        return true;
    }
    if (!runner->session && !(runner->session = runner->backend->open(diagnostic)))
        return false;
    plan->kernel.number = runner->kernel_count++;
    kernel_expand(&plan->kernel);
    plan->executable = runner->backend->compile(runner->session, &plan->kernel, diagnostic);
    return plan->executable != NULL;
}

static const Plan *find_plan(Runner *runner, NodeId group)
{
    runner->inputs.count = 0;
    for (int i = 0; i < node_input_count(runner->graph, group); i++)
        vec_push(&runner->inputs, eval_input(&runner->evaluator, group, i));
    buffer_truncate(&runner->signature, 0);
    kernel_signature(group, runner->inputs.items, runner->inputs.count, &runner->signature);
    MapEntry *entry = map_insert(&runner->plans, runner->signature.data, runner->signature.length);
    if (!entry->pointer) {
        double start = runner_now_ms();
        vec_push(&runner->owned_plans, NEW(Plan, 1));
        if (compile_plan(runner, group, vec_last(&runner->owned_plans)))
            entry->pointer = vec_last(&runner->owned_plans);
        runner->compile_ms += runner_now_ms() - start;
    }
    return entry->pointer;
}

static void *address_of(Runner *runner, Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        return tensor_bytes(datum.tensor);
    char *cell = arena_alloc(&runner->evaluator.arena, sizeof(int64_t));
    element_store(group_number_dtype(datum), cell, 0, datum);
    return cell;
}

static bool launch(Runner *runner, NodeId group, const Plan *plan)
{
    Evaluator *evaluator = &runner->evaluator;
    int output_count = node_output_count(runner->graph, group);
    runner->addresses.count = 0;
    for (int i = 0; i < plan->kernel.buffers.count; i++) {
        const KernelBuffer *buffer = &plan->kernel.buffers.items[i];
        Datum datum;
        if (buffer->is_output) {
            datum = datum_tensor(tensor_new_like(&evaluator->arena, buffer->layout));
            if (!heap_provide(&runner->heap, datum.tensor, evaluator->diagnostic))
                return false;
            eval_set(evaluator, node_output(runner->graph, group, i), datum);
        } else if (i - output_count < node_input_count(runner->graph, group)) {
            datum = eval_input(evaluator, group, i - output_count);
        } else {
            if (!eval_node(evaluator, value_node(runner->graph, buffer->value)))
                return false;
            datum = eval_get(evaluator, buffer->value);
        }
        vec_push(&runner->addresses, address_of(runner, datum));
    }
    runner->backend->launch(plan->executable, runner->addresses.items);
    return true;
}

/* The abstract interpreter decides branches and sizes from the elements of small tensors. */
static void reveal_elements(Evaluator *evaluator, Tensor *tensor)
{
    int64_t count = tensor_numel(tensor).value;
    if (count > SMALL_TENSOR_LIMIT || !tensor->storage->bytes ||
        !element_is_supported(tensor->dtype))
        return;
    Datum *elements = ARENA_NEW(&evaluator->arena, Datum, count);
    Cursor reader;
    cursor_start(&reader, tensor, tensor);
    for (int64_t i = 0; i < count; i++)
        elements[i] = cursor_read(&reader);
    tensor->elements = elements;
}

static HookResult before_node(Evaluator *evaluator, NodeId node)
{
    Runner *runner = evaluator->hooks.state;
    if (runner->backend && node_is_fused_group(runner->graph, node)) {
        const Plan *plan = find_plan(runner, node);
        if (!plan || plan->executable)
            return plan && launch(runner, node, plan) ? HOOK_DONE : HOOK_FAILED;
        runner->interpreted_group = node;
    }
    for (int i = 0; i < node_input_count(runner->graph, node); i++) {
        Datum input = eval_input(evaluator, node, i);
        if (input.kind == DATUM_TENSOR)
            reveal_elements(evaluator, input.tensor);
    }
    return HOOK_DECLINED;
}

/* Gives data to a weight or a tensor constant that has none yet. */
static bool supply_stored(Runner *runner, NodeId node)
{
    const Graph *graph = runner->graph;
    Evaluator *evaluator = &runner->evaluator;
    OpKind kind = node_kind(graph, node);
    if ((kind != PRIM_CONSTANT && kind != PRIM_GET_ATTR) || node_output_count(graph, node) != 1)
        return true;
    Datum stored = eval_output(evaluator, node, 0);
    if (stored.kind != DATUM_TENSOR || stored.tensor->storage->bytes)
        return true;
    const char *path = kind == PRIM_GET_ATTR ? eval_attribute_path(evaluator, node) : NULL;
    const char *name = path ? path : value_name(graph, node_output(graph, node, 0));
    if (supply_tensor(runner->supply, stored.tensor, name ? name : "", evaluator->diagnostic))
        return true;
    evaluator->diagnostic->position = node_position(graph, node);
    return false;
}

static bool after_node(Evaluator *evaluator, NodeId node)
{
    Runner *runner = evaluator->hooks.state;
    const Graph *graph = runner->graph;
    bool worked;
    if (!supply_stored(runner, node) || !interpreter_fill(evaluator, &runner->heap, node, &worked))
        return false;
    bool is_named =
        runner->interpreted_group && node_enclosing_group(graph, node) == runner->interpreted_group;
    if (worked && runner->backend && !is_named)
        context_note(graph->context, &runner->interpreted, "%s", node_op_name(graph, node));
    /* A loop makes new tensors on every trip. Those in attributes are out of the sweep's sight. */
    if (heap_wants_sweep(&runner->heap) && !runner->sets_attributes)
        heap_sweep(&runner->heap, evaluator->values.items, evaluator->values.count);
    runner->sets_attributes |= node_kind(graph, node) == PRIM_SET_ATTR;
    return true;
}

bool runner_run(Runner *runner, const Datum *arguments, Diagnostic *diagnostic)
{
    Evaluator *evaluator = &runner->evaluator;
    evaluator->graph = runner->graph;
    evaluator->diagnostic = diagnostic;
    evaluator->hooks = (EvalHooks){runner, before_node, after_node};
    evaluator->tensors = runner->tensors;
    evaluator->exact = true;
    heap_reset(&runner->heap);
    heap_reset(&runner->output_heap);
    return eval_graph(evaluator, arguments);
}

static bool collect(Runner *runner, Datum result, TensorList *outputs, Diagnostic *diagnostic)
{
    Arena *arena = &runner->evaluator.arena;
    if (datum_has_items(result)) {
        int step = result.kind == DATUM_DICT ? 2 : 1;
        bool ok = true;
        for (int i = step - 1; ok && i < result.list->count; i += step)
            ok = collect(runner, result.list->items[i], outputs, diagnostic);
        return ok;
    }
    if (result.kind != DATUM_TENSOR && !datum_is_number(result))
        return result.kind == DATUM_NONE ||
               diagnose(diagnostic, "output %d is not a tensor or a number", outputs->count);
    const Tensor *from = result.kind == DATUM_TENSOR ? result.tensor : NULL;
    Dtype scalar = result.kind == DATUM_BOOL ? DTYPE_BOOL : group_number_dtype(result);
    Tensor *copy = from ? tensor_new(arena, from->dtype, from->rank, from->sizes)
                        : tensor_new(arena, scalar, 0, NULL);
    if (!heap_provide(&runner->output_heap, copy, diagnostic))
        return false;
    if (from)
        data_copy(copy, from);
    else
        element_store(scalar, copy->storage->bytes, 0, result);
    vec_push(outputs, copy);
    return true;
}

bool runner_outputs(Runner *runner, TensorList *outputs, Diagnostic *diagnostic)
{
    const Graph *graph = runner->graph;
    bool ok = true;
    for (int i = 0; ok && i < block_result_count(graph, graph->root); i++)
        ok = collect(runner, eval_get(&runner->evaluator, block_result(graph, graph->root, i)),
                     outputs, diagnostic);
    heap_reset(&runner->heap);
    return ok;
}

void runner_free(Runner *runner)
{
    heap_free(&runner->heap);
    heap_free(&runner->output_heap);
    evaluator_free(&runner->evaluator);
    if (runner->session)
        runner->backend->close(runner->session);
    FOR_EACH (plan, &runner->owned_plans) {
        kernel_free(&(*plan)->kernel);
        free(*plan);
    }
    vec_free(&runner->owned_plans);
    map_free(&runner->plans);
    buffer_free(&runner->signature);
    vec_free(&runner->inputs);
    vec_free(&runner->addresses);
    vec_free(&runner->interpreted);
}
