/* Runs a row of the operator table: binds its arguments, calls its rule, and deals with what all
 * rules share, which is writing in place, refusing, and going on after a refusal. */
#include "analysis/eval/decomposed.h"
#include "analysis/eval/rule_call.h"

/* A rule may walk the lists that it is given, so long ones count against the step budget. */
enum { ITEMS_PER_STEP = 64 };

static bool (*const rules[RULE_COUNT])(RuleCall *call) = {
#define X(name, function) [RULE_##name] = (function),
#include "ir/operator_rules.def"
#undef X
};

/* Fills in the defaults after the `count` arguments that the evaluator holds. False if they are
 * not of the kinds that the overload takes. */
static bool bind(Evaluator *evaluator, const Overload *overload, int count)
{
    if (count > overload->parameter_count)
        return false;
    for (int i = 0; i < overload->parameter_count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        Datum argument = evaluator->arguments[i];
        if (i >= count && !parameter->has_default)
            return false;
        if (i >= count)
            evaluator->arguments[i] = parameter->default_value;
        else if (argument.kind && !(parameter->accepts >> datum_type_kind(argument) & 1))
            return false;
    }
    evaluator->overload = overload;
    return true;
}

static void inherit(RuleCall *call, Datum argument)
{
    if (argument.kind != DATUM_TENSOR)
        return;
    const Tensor *tensor = argument.tensor;
    if (!call->device || (device_is_cpu(call->device) && tensor->device != call->device))
        call->device = tensor->device;
    call->requires_grad |= tensor->requires_grad && !call->evaluator->grad_disabled;
    call->guessed |= tensor->guessed;
}

static void begin(RuleCall *call)
{
    const Overload *overload = call->overload;
    for (int i = 0; i < overload->parameter_count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        Datum argument = call->arguments[i];
        inherit(call, argument);
        call->blind |= argument.kind != DATUM_TENSOR && parameter->accepts == 1U << TYPE_TENSOR;
        bool holds_tensors = argument.kind == DATUM_LIST && parameter->element_accepts != ~0U &&
                             parameter->element_accepts >> TYPE_TENSOR & 1;
        for (int j = 0; holds_tensors && j < argument.list->count; j++)
            inherit(call, argument.list->items[j]);
        if (argument.kind == DATUM_LIST || argument.kind == DATUM_DICT)
            call->evaluator->steps += argument.list->count / ITEMS_PER_STEP;
    }
    if (overload->parameter_count && call->arguments[0].kind == DATUM_TENSOR)
        call->self = call->arguments[0].tensor;
    call->device = call->device ? call->device : DEVICE_CPU;
}

/* Puts the result of an in-place or out= form into its target, which becomes the result. */
static bool write_result(RuleCall *call, Tensor *target)
{
    Tensor *result = call->results[0].tensor;
    if (result->storage == target->storage) { /* squeeze_, detach_: no element changes */
        *target = *result;
        return call_return_tensor(call, target);
    }
    if (dtype_class(result->dtype) > dtype_class(target->dtype))
        return call_refuse(call, "a %s result cannot be written to a %s tensor",
                           dtype_name(result->dtype), dtype_name(target->dtype));
    bool fits = tensor_same_sizes(result, target);
    if (!fits && call->overload->written == 0)
        return call_refuse(call, "the result is larger than the tensor that it is written to");

    elements_forget(call->evaluator, target->storage);
    if (!fits) {
        result->dtype = target->dtype;
        result->elements = NULL;
        *target = *result;
    }
    target->elements = result->dtype == target->dtype ? result->elements : NULL;
    target->requires_grad |= result->requires_grad;
    return call_return_tensor(call, target);
}

static bool finish_tensor(RuleCall *call, Datum result)
{
    if (result.kind != DATUM_TENSOR)
        return true;
    Tensor *tensor = result.tensor;
    if (tensor->rank > RANK_LIMIT || !tensor_is_sane(tensor))
        return call_refuse(call, "the result would have a negative size, or be too large");
    if (call->self && tensor != call->self && tensor->storage == call->self->storage) {
        tensor->guessed |= call->guessed;
        elements_of_view(call->arena, tensor, call->self);
    }
    return true;
}

static bool run_rule(RuleCall *call)
{
    const Overload *overload = call->overload;
    begin(call);
    if (call->blind || !rules[overload->row->rule](call) || call->blind || call->refusal)
        return false;
    if (overload->row->flags & OP_MEASURES && dtype_part(call->results[0].tensor->dtype))
        call->results[0].tensor->dtype = dtype_part(call->results[0].tensor->dtype);
    for (int i = 0; i < overload->result_count; i++) {
        if (!finish_tensor(call, call->results[i]))
            return false;
    }
    for (int i = 0; i < overload->parameter_count; i++) {
        if (call->arguments[i].kind == DATUM_TENSOR &&
            overload_updates(overload, call->arguments, i))
            elements_forget(call->evaluator, call->arguments[i].tensor->storage);
    }
    Datum first = call->results[0];
    bool gives_views = overload->row->flags & OP_VIEW && first.kind == DATUM_LIST;
    for (int i = 0; gives_views && i < first.list->count; i++) {
        if (!finish_tensor(call, first.list->items[i]))
            return false;
        if (first.list->items[i].tensor->elements)
            elements_watch(call->evaluator, first.list->items[i].tensor);
    }
    return overload->written < 0 || first.kind != DATUM_TENSOR ||
           write_result(call, call->arguments[overload->written].tensor);
}

static void list_tensor(Datum datum, int *listed, Buffer *out)
{
    enum { LISTED_LIMIT = 6 };
    if (datum.kind != DATUM_TENSOR || ++*listed > LISTED_LIMIT)
        return;
    buffer_puts(out, *listed == 1 ? " on " : ", ");
    datum_print(datum, out);
}

static bool report_refusal(const RuleCall *call)
{
    Evaluator *evaluator = call->evaluator;
    Buffer tensors = {0};
    int listed = 0;
    for (int i = 0; i < call->overload->parameter_count; i++) {
        Datum argument = call->arguments[i];
        list_tensor(argument, &listed, &tensors);
        for (int j = 0; argument.kind == DATUM_LIST && j < argument.list->count; j++)
            list_tensor(argument.list->items[j], &listed, &tensors);
    }
    eval_fail(evaluator, "%s fails%s: %s", node_op_name(evaluator->graph, evaluator->node),
              buffer_text(&tensors), call->refusal);
    buffer_free(&tensors);
    return false;
}

/* Whether it matters that the results are not known: a number may simply stay unknown. */
static bool needs_a_guess(const RuleCall *call, NodeId node)
{
    const Graph *graph = call->evaluator->graph;
    for (int i = 0; i < node_output_count(graph, node); i++) {
        if (type_holds_tensors(value_type(graph, node_output(graph, node, i))))
            return true;
    }
    return call->overload->parameter_count && call->overload->parameters[0].alias == ALIAS_WRITTEN;
}

/* The rule came to nothing. That is an error only if nothing that led to it was assumed. */
static bool recover(const RuleCall *call, NodeId node)
{
    Evaluator *evaluator = call->evaluator;
    if (!call->blind && (evaluator->exact || (!call->guessed && !evaluator->unsure)))
        return report_refusal(call);

    const char *remedy = "its result is guessed";
    if (call->blind && needs_a_guess(call, node) &&
        !eval_note(evaluator, remedy, "%s depends on a value that is not known",
                   node_op_name(evaluator->graph, node)))
        return false;
    if (!call->blind)
        eval_note(evaluator, remedy, "%s does not fit what was assumed before it",
                  node_op_name(evaluator->graph, node));
    eval_guess_outputs(evaluator, node);

    int written = call->overload->written;
    if (written >= 0 && call->arguments[written].kind == DATUM_TENSOR) {
        elements_forget(evaluator, call->arguments[written].tensor->storage);
        return eval_give(evaluator, node, &call->arguments[written], 1);
    }
    return true;
}

/* A traced graph's own record of a result beats what was worked out from guesses. */
static void prefer_declared(RuleCall *call, NodeId node)
{
    const Graph *graph = call->evaluator->graph;
    for (int i = 0; i < MIN(node_output_count(graph, node), call->overload->result_count); i++) {
        const Type *type = value_type(graph, node_output(graph, node, i));
        if (call->results[i].kind != DATUM_TENSOR || !type_has_shape(type))
            continue;
        const Tensor *worked_out = call->results[i].tensor;
        Datum declared = eval_guess(call->evaluator, type, worked_out);
        if (declared.tensor->dtype != worked_out->dtype ||
            !tensor_same_sizes(declared.tensor, worked_out))
            call->results[i] = declared;
    }
}

/* A rule reads only the arguments that decide a shape, but new elements hang on all of them. */
static bool check_stored_inputs(const RuleCall *call, NodeId node)
{
    Datum result = call->results[0];
    if (result.kind != DATUM_TENSOR || (result.tensor == call->self && call->overload->written < 0))
        return true;
    const char *missing = eval_missing_input(call->evaluator, node);
    if (!missing)
        return true;
    Buffer text = {0};
    eval_print_missing(missing, &text);
    eval_fail(call->evaluator, "%s cannot run, since %s",
              node_op_name(call->evaluator->graph, node), buffer_text(&text));
    buffer_free(&text);
    return false;
}

static bool apply(Evaluator *evaluator, NodeId node, bool spreads)
{
    RuleCall call = {evaluator, &evaluator->arena, evaluator->overload, evaluator->arguments};
    if (!run_rule(&call))
        return recover(&call, node);
    if (evaluator->exact && !check_stored_inputs(&call, node))
        return false;
    if (call.guessed && !evaluator->exact && call.overload->written < 0)
        prefer_declared(&call, node);
    Datum first = call.results[0];
    return spreads && first.kind == DATUM_LIST
               ? eval_give(evaluator, node, first.list->items, first.list->count)
               : eval_give(evaluator, node, call.results, call.overload->result_count);
}

static bool bind_any(Evaluator *evaluator, const Operator *op, int count)
{
    for (int i = 0; i < op->overload_count; i++) {
        if (bind(evaluator, &op->overloads[i], count))
            return true;
    }
    return false;
}

bool eval_operator(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    int count = node_input_count(graph, node);
    if (count > PARAMETER_LIMIT)
        return eval_opaque(evaluator, node);
    for (int i = 0; i < count; i++)
        evaluator->arguments[i] = eval_input(evaluator, node, i);
    /* A hand-written graph may leave types out, and then the values must decide. */
    const Overload *declared = node_overload(graph, node);
    if (!(declared && bind(evaluator, declared, count)) &&
        !bind_any(evaluator, graph_node(graph, node)->op, count))
        return eval_opaque(evaluator, node);
    return apply(evaluator, node, false);
}

bool eval_as(Evaluator *evaluator, NodeId node, OpKind kind, const Datum *arguments, int count)
{
    memcpy(evaluator->arguments, arguments, sizeof(Datum) * (size_t)count);
    if (!bind_any(evaluator, operator_of(evaluator->graph->context, kind), count))
        return eval_opaque(evaluator, node);
    return apply(evaluator, node, true);
}

Datum eval_without_node(Evaluator *evaluator, const Overload *overload, const Datum *arguments)
{
    evaluator->node = block_head(evaluator->graph, evaluator->graph->root);
    evaluator->overload = overload;
    memcpy(evaluator->arguments, arguments, sizeof(Datum) * (size_t)overload->parameter_count);
    RuleCall call = {evaluator, &evaluator->arena, overload, evaluator->arguments};
    return run_rule(&call) ? call.results[0] : (Datum){0};
}
