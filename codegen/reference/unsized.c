/* Decompositions whose sizes hang on data. No rule can tell those before the work is done, so the
 * work comes first, and the results take the sizes that it finds. */
#include "analysis/eval/decomposed.h"
#include "codegen/reference/data.h"
#include "codegen/reference/interpreter.h"
#include "codegen/reference/kernels.h"

static bool fill_step(Evaluator *evaluator, NodeId node)
{
    return interpreter_fill(evaluator, evaluator->hooks.state, node);
}

/* Replaces what a run of its own has made with a copy that outlasts it. */
static bool adopt(Evaluator *evaluator, Heap *heap, Datum *result)
{
    Datum made = *result;
    if (made.kind == DATUM_TENSOR) {
        *result = datum_tensor(tensor_new(&evaluator->arena, made.tensor->dtype, made.tensor->rank,
                                          made.tensor->sizes));
        result->tensor->device = made.tensor->device;
        if (!heap_provide(heap, result->tensor, evaluator->diagnostic))
            return false;
        data_copy(result->tensor, made.tensor);
        return true;
    }
    *result = datum_new_list(&evaluator->arena, DATUM_LIST, made.list->count);
    bool ok = true;
    for (int i = 0; ok && i < made.list->count; i++) {
        result->list->items[i] = made.list->items[i];
        ok = adopt(evaluator, heap, &result->list->items[i]);
    }
    return ok;
}

HookResult interpreter_run_unsized(Evaluator *evaluator, Heap *heap, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->row->rule != RULE_DATA_DEPENDENT || !overload->row->decomposition ||
        overload->written >= 0 || node_output_count(graph, node) > overload->result_count)
        return HOOK_DECLINED;
    for (int i = 0; i < node_input_count(graph, node); i++)
        evaluator->arguments[i] = eval_input(evaluator, node, i);
    evaluator->overload = overload;
    Heap own = {0};
    DecomposedRun run;
    bool ok = decomposed_run(&run, evaluator, decomposition_of_row,
                             (EvalHooks){&own, .after = fill_step}) ||
              reference_fail(evaluator, run.diagnostic.message);
    for (int i = 0; ok && i < node_output_count(graph, node); i++) {
        if ((ok = adopt(evaluator, heap, &run.results[i])))
            eval_set(evaluator, node_output(graph, node, i), run.results[i]);
    }
    heap_free(&own);
    decomposed_free(&run);
    evaluator->overload = NULL;
    return ok ? HOOK_DONE : HOOK_FAILED;
}
