/* Arithmetic on TorchScript's numbers, and its questions about tensors. */
#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

/* The node's declared type says whether a number is an int, a float or a bool. */
static bool return_as_declared(RuleCall *call, Datum number)
{
    const Graph *graph = call->evaluator->graph;
    NodeId node = call->evaluator->node;
    TypeKind kind = node_output_count(graph, node)
                        ? value_type(graph, node_output(graph, node, 0))->kind
                        : TYPE_ANY;
    if (kind == TYPE_INT || kind == TYPE_FLOAT || kind == TYPE_BOOL)
        number = datum_convert(number, kind == TYPE_INT     ? DTYPE_LONG
                                       : kind == TYPE_FLOAT ? DTYPE_DOUBLE
                                                            : DTYPE_BOOL);
    return call_return(call, number);
}

bool rule_scalar(RuleCall *call)
{
    const Formula *formula = call->overload->formula;
    const Datum *arguments = call->arguments;
    bool divides = formula->op == FORMULA_FLOOR_DIV || formula->op == FORMULA_MOD;
    if (divides && arguments[0].kind == DATUM_INT && arguments[1].kind == DATUM_INT &&
        size_is(arguments[1].integer, 0))
        return call_refuse(call, "it divides by zero");
    return return_as_declared(call, formula_evaluate(formula, arguments));
}

bool rule_to_number(RuleCall *call)
{
    if (call->self && !size_is(tensor_numel(call->self), 1))
        return call_refuse(call, "only a tensor of one element is a number");
    Datum number = elements_item(call->arguments[0]);
    call->evaluator->unsure |= call->guessed && number.kind;
    return return_as_declared(call, number);
}

static Datum sizes_or_one(RuleCall *call, const Size *sizes)
{
    if (!call_has(call, "dim"))
        return call_size_list(call, sizes, call->self->rank);
    int dim = call_dim(call, "dim", call->self->rank);
    return dim < 0 ? (Datum){0} : datum_size(sizes[dim]);
}

static Datum property(RuleCall *call)
{
    const Tensor *self = call->self;
    if (call_is(call, "size(") || call_is(call, "sym_size(") || call_is(call, "prim::shape("))
        return sizes_or_one(call, self->sizes);
    if (call_is(call, "stride("))
        return sizes_or_one(call, self->strides);
    if (call_is(call, "storage_offset("))
        return datum_size(self->offset);
    if (call_is(call, "dim("))
        return datum_int(self->rank);
    if (call_is(call, "numel("))
        return datum_size(tensor_numel(self));
    if (call_is(call, "is_contiguous("))
        return datum_bool(call_int(call, "memory_format", FORMAT_CONTIGUOUS) < FORMAT_CHANNELS_LAST
                              ? tensor_is_contiguous(self)
                              : tensor_is_channels_last(self));
    if (call_is(call, "is_floating_point("))
        return datum_bool(dtype_is_floating(self->dtype));
    if (call_is(call, "is_complex("))
        return datum_bool(dtype_class(self->dtype) == CLASS_COMPLEX);
    if (call_is(call, "prim::is_quantized("))
        return datum_bool(dtype_class(self->dtype) == CLASS_QUANTIZED);
    if (call_is(call, "prim::dtype("))
        return datum_int(dtype_code(self->dtype));
    if (call_is(call, "prim::device("))
        return (Datum){DATUM_DEVICE, .text = self->device};
    if (call_is(call, "prim::is_cuda("))
        return datum_bool(device_is_cuda(self->device));
    if (call_is(call, "prim::is_cpu("))
        return datum_bool(device_is_cpu(self->device));
    if (call_is(call, "prim::requires_grad("))
        return datum_bool(self->requires_grad);
    /* Every tensor here is strided, which is layout 0: none is sparse or nested. */
    return call_is(call, "prim::layout(") ? datum_int(0) : datum_bool(false);
}

bool rule_property(RuleCall *call)
{
    call->evaluator->unsure |= call->guessed;
    return call_return(call, property(call));
}

static Tristate identity(Datum a, Datum b)
{
    if (!a.kind || !b.kind)
        return MAYBE;
    if (a.kind != b.kind || a.kind == DATUM_NONE)
        return tristate(a.kind == b.kind);
    if (a.kind == DATUM_BOOL)
        return tristate(a.integer.value == b.integer.value);
    if (a.kind == DATUM_TENSOR)
        return tristate(a.tensor == b.tensor);
    return datum_has_items(a) ? tristate(a.list == b.list) : MAYBE;
}

/* An unknown value whose type is not optional is still known not to be None. */
static bool is_something_against_none(const RuleCall *call, int index)
{
    const Graph *graph = call->evaluator->graph;
    TypeKind kind = value_type(graph, node_input(graph, call->evaluator->node, index))->kind;
    return !call->arguments[index].kind && call->arguments[!index].kind == DATUM_NONE &&
           kind != TYPE_OPTIONAL && kind != TYPE_ANY && kind != TYPE_UNION && kind != TYPE_NONE;
}

static bool return_truth(RuleCall *call, Tristate truth, bool negated)
{
    return call_return(call, truth == MAYBE ? (Datum){0} : datum_bool((truth == YES) != negated));
}

bool rule_identity_test(RuleCall *call)
{
    bool differ = is_something_against_none(call, 0) || is_something_against_none(call, 1);
    return return_truth(call, differ ? NO : identity(call->arguments[0], call->arguments[1]),
                        call_is(call, "__isnot__"));
}

bool rule_equality(RuleCall *call)
{
    Tristate equal = call_equal(call->arguments[0], call->arguments[1]);
    if (call_is(call, "_size_if_not_equal(") && equal != MAYBE)
        return call_return(call, equal == YES ? datum_none() : call->arguments[0]);
    return return_truth(call, equal, call_is(call, "ne("));
}

static Datum device_type(RuleCall *call, Datum device)
{
    return device.kind ? (Datum){DATUM_STRING, .text = arena_string(call->arena, device.text,
                                                                    strcspn(device.text, ":"))}
                       : device;
}

/* Most of these stay unknown. */
bool rule_declared(RuleCall *call)
{
    if (call_is(call, "set_grad_enabled("))
        call->evaluator->grad_disabled = !call_int(call, "value", true);
    else if (call_is(call, "is_grad_enabled("))
        call->results[0] = datum_bool(!call->evaluator->grad_disabled);
    else if (call_is(call, "wait("))
        call->results[0] = call->arguments[0];
    else if (call_is(call, "prim::type("))
        call->results[0] = device_type(call, call->arguments[0]);
    return true;
}
