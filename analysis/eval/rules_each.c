/* Operators on lists, whose results are those of their items. */
#include "analysis/eval/decomposed.h"
#include "analysis/eval/rule_call.h"
#include "ir/items.h"

static Datum new_like(RuleCall *call, Datum model)
{
    if (model.kind == DATUM_TENSOR) {
        Tensor *tensor = tensor_new_like(call->arena, model.tensor);
        tensor->requires_grad = model.tensor->requires_grad;
        tensor->guessed = call->guessed;
        return datum_tensor(tensor);
    }
    Datum list = datum_new_list(call->arena, DATUM_LIST, model.list->count);
    for (int i = 0; i < model.list->count; i++)
        list.list->items[i] = new_like(call, model.list->items[i]);
    return list;
}

static void forget_elements(RuleCall *call, Datum written)
{
    if (written.kind == DATUM_TENSOR)
        elements_forget(call->evaluator, written.tensor->storage);
    for (int i = 0; datum_has_items(written) && i < written.list->count; i++)
        forget_elements(call, written.list->items[i]);
}

bool rule_each(RuleCall *call)
{
    const Overload *overload = call->overload;
    DecomposedRun run;
    bool ran = decomposed_run(&run, call->evaluator, decomposition_of_items, (EvalHooks){0});
    call->results[0] = call->arguments[0];
    for (int i = 0; i < overload->parameter_count; i++) {
        call->blind |= !ran && !call->arguments[i].kind;
        if (overload->parameters[i].alias == ALIAS_WRITTEN) {
            forget_elements(call, call->arguments[i]);
        } else if (ran && i < overload->result_count) {
            call->results[i] = new_like(call, run.results[i]);
        }
    }
    ran = ran || call_refuse(call, "%s", run.diagnostic.message);
    decomposed_free(&run);
    return ran;
}
