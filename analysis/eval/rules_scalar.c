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
    switch (call->overload->row->property) {
    case PROPERTY_SIZES:
        return sizes_or_one(call, self->sizes);
    case PROPERTY_STRIDES:
        return sizes_or_one(call, self->strides);
    case PROPERTY_OFFSET:
        return datum_size(self->offset);
    case PROPERTY_RANK:
        return datum_int(self->rank);
    case PROPERTY_NUMEL:
        return datum_size(tensor_numel(self));
    case PROPERTY_IS_CONTIGUOUS:
        return datum_bool(call_int(call, "memory_format", FORMAT_CONTIGUOUS) < FORMAT_CHANNELS_LAST
                              ? tensor_is_contiguous(self)
                              : tensor_is_channels_last(self));
    case PROPERTY_IS_FLOATING:
        return datum_bool(dtype_is_floating(self->dtype));
    case PROPERTY_IS_COMPLEX:
        return datum_bool(dtype_class(self->dtype) == CLASS_COMPLEX);
    case PROPERTY_IS_QUANTIZED:
        return datum_bool(dtype_class(self->dtype) == CLASS_QUANTIZED);
    case PROPERTY_DTYPE:
        return datum_int(dtype_code(self->dtype));
    case PROPERTY_DEVICE:
        return (Datum){DATUM_DEVICE, .text = self->device};
    case PROPERTY_IS_CUDA:
        return datum_bool(device_is_cuda(self->device));
    case PROPERTY_IS_CPU:
        return datum_bool(device_is_cpu(self->device));
    case PROPERTY_REQUIRES_GRAD:
        return datum_bool(self->requires_grad);
    case PROPERTY_LAYOUT:
        return datum_int(0); /* strided */
    default:
        return datum_bool(false);
    }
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

static bool return_truth(RuleCall *call, Tristate truth)
{
    bool negated = call->overload->row->op == FORMULA_NE;
    return call_return(call, truth == MAYBE ? (Datum){0} : datum_bool((truth == YES) != negated));
}

bool rule_identity_test(RuleCall *call)
{
    bool differ = is_something_against_none(call, 0) || is_something_against_none(call, 1);
    return return_truth(call, differ ? NO : identity(call->arguments[0], call->arguments[1]));
}

bool rule_equality(RuleCall *call)
{
    return return_truth(call, call_equal(call->arguments[0], call->arguments[1]));
}

bool rule_size_unless_equal(RuleCall *call)
{
    Tristate equal = call_equal(call->arguments[0], call->arguments[1]);
    return equal == MAYBE || call_return(call, equal == YES ? datum_none() : call->arguments[0]);
}

bool rule_device_type(RuleCall *call)
{
    const char *name = call->arguments[0].text;
    return !call->arguments[0].kind ||
           call_return(call, (Datum){DATUM_STRING,
                                     .text = arena_string(call->arena, name, strcspn(name, ":"))});
}

bool rule_grad_mode(RuleCall *call)
{
    bool *is_disabled = &call->evaluator->grad_disabled;
    *is_disabled = !call_int(call, "value", !*is_disabled);
    return call_return(call, datum_bool(!*is_disabled));
}

bool rule_wait(RuleCall *call)
{
    return call_return(call, call->arguments[0]);
}

/* Its results stay unknown. */
bool rule_declared(RuleCall *call)
{
    (void)call;
    return true;
}
