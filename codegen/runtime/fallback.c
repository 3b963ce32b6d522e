/* A fallback, or a region with gradients, has an executor of its own. Once that has compiled a
 * plan, the plan's graph runs in the node's place, on the same heap and into the same launch plan.
 */
#include "codegen/runtime/runner.h"

#include "analysis/executor/profiling.h"
#include "codegen/loops/symbols.h"

Size *sizes_without_symbols(Arena *arena, const Size *sizes, int count)
{
    Size *closed = ARENA_NEW(arena, Size, count);
    for (int i = 0; i < count; i++)
        closed[i] = size_of(sizes[i].value);
    return closed;
}

static Datum without_symbols(Arena *arena, Datum datum)
{
    datum = datum.kind == DATUM_INT ? datum_int(datum.integer.value) : datum_copy(arena, datum);
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        datum.list->items[i] = without_symbols(arena, datum.list->items[i]);
    if (datum.kind == DATUM_TENSOR) {
        Tensor *tensor = datum.tensor;
        tensor->sizes = sizes_without_symbols(arena, tensor->sizes, tensor->rank);
        tensor->strides = sizes_without_symbols(arena, tensor->strides, tensor->rank);
        tensor->offset = size_of(tensor->offset.value);
    }
    return datum;
}

/* The executor keeps what it profiles for longer than this run's symbols and bytes last. */
static const Plan *ask_executor(Runner *runner, NodeId node, const Datum *arguments, int count)
{
    Arena *arena = &runner->evaluator.arena;
    Datum *types = ARENA_NEW(arena, Datum, count);
    for (int i = 0; i < count; i++) {
        types[i] = without_symbols(arena, arguments[i]);
        if (types[i].kind == DATUM_TENSOR) {
            types[i].tensor->storage = ARENA_NEW(arena, Storage, 1);
            types[i].tensor->elements = NULL;
        }
    }
    double start = clock_ms();
    const Plan *plan = profiling_enter(runner->run, runner->plan, node, types);
    runner->machine->statistics.compile_ms += clock_ms() - start;
    return plan;
}

static bool run_plan(Runner *runner, const Plan *plan, const Datum *arguments, DatumList *results)
{
    Evaluator *evaluator = &runner->evaluator;
    int outer = runner->plan;
    bool opens_sizes = !runner->leaves_sizes_open &&
                       settings_leave_sizes_open(&plan->job.pipeline.settings, plan->job.level);
    if (opens_sizes)
        arguments = call_with_symbols(&evaluator->arena, &runner->sizes, plan->graph, arguments,
                                      runner->opens_batch_only);
    runner->plan = (int)(plan - runner->run->plans.items);
    runner->leaves_sizes_open ^= opens_sizes;
    bool ran = eval_other_graph(evaluator, plan->graph, arguments, results);
    runner->leaves_sizes_open ^= opens_sizes;
    runner->plan = outer;
    for (int i = 0; ran && opens_sizes && i < results->count; i++)
        results->items[i] = without_symbols(&evaluator->arena, results->items[i]);
    return ran;
}

/* The region's plan saw no gradients, but the guards after it ask about those of its results. */
static void give_region_results(Evaluator *evaluator, NodeId region, const DatumList *results)
{
    const Graph *graph = evaluator->graph;
    Evaluator types = {graph};
    FOR_EACH_INPUT (input, graph, region)
        eval_set(&types, input, without_symbols(&types.arena, eval_get(evaluator, input)));
    bool is_known = eval_subgraph(&types, region);
    for (int i = 0; i < results->count; i++) {
        Datum result = datum_copy(&evaluator->arena, results->items[i]);
        Datum type = eval_output(&types, region, i);
        if (is_known && result.kind == DATUM_TENSOR && type.kind == DATUM_TENSOR)
            result.tensor->requires_grad = type.tensor->requires_grad;
        eval_set(evaluator, node_output(graph, region, i), result);
    }
    evaluator_free(&types);
}

HookResult runner_delegate(Runner *runner, NodeId node)
{
    Evaluator *evaluator = &runner->evaluator;
    const Graph *graph = evaluator->graph;
    bool is_region =
        node_kind(graph, node) == PRIM_DIFFERENTIABLE_GRAPH && node_subgraph(graph, node);
    NodeId group = is_region ? node : eval_fallback_group(graph, node);
    if (!runner->run || !group)
        return HOOK_DECLINED;
    /* A recording may be given up and an audit repeats a call, so neither may count as one. */
    if ((runner->is_recording || runner->check) &&
        !profiling_is_settled(runner->run, runner->plan, node)) {
        runner->met_unsettled = true;
        return runner->check ? HOOK_DECLINED : HOOK_FAILED;
    }
    int first = is_region ? 0 : 1, count = node_input_count(graph, node) - first;
    Datum *arguments = ARENA_NEW(&evaluator->arena, Datum, count);
    for (int i = 0; i < count; i++) {
        arguments[i] = datum_copy(&evaluator->arena, eval_input(evaluator, node, first + i));
        if (is_region && arguments[i].kind == DATUM_TENSOR)
            arguments[i].tensor->requires_grad = false;
    }
    const Plan *plan = ask_executor(runner, node, arguments, count);
    if (!plan || !plan->graph)
        return plan ? HOOK_DECLINED : HOOK_FAILED;
    Datum results = datum_new_list(&evaluator->arena, DATUM_TUPLE, 0);
    if (!run_plan(runner, plan, arguments, results.list))
        return HOOK_FAILED;
    /* A region's last results are what it saves for a backward pass. */
    results.list->count = MIN(results.list->count, node_output_count(graph, group));
    if (is_region)
        give_region_results(evaluator, node, results.list);
    else
        eval_set(evaluator, node_output(graph, node, 0), results);
    return HOOK_DONE;
}
