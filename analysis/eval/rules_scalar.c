/* Arithmetic on TorchScript's numbers, and its questions about tensors. */
#include "analysis/eval/layout.h"
#include "analysis/eval/step.h"

/* The node's declared type says whether a number is an int, a float or a bool. */
static bool return_as_declared(Step *step, Datum number)
{
    const Graph *graph = step->evaluator->graph;
    NodeId node = step->evaluator->node;
    TypeKind kind = node_output_count(graph, node)
                        ? value_type(graph, node_output(graph, node, 0))->kind
                        : TYPE_ANY;
    if (kind == TYPE_INT || kind == TYPE_FLOAT || kind == TYPE_BOOL)
        number = datum_convert(number, kind == TYPE_INT     ? DTYPE_LONG
                                       : kind == TYPE_FLOAT ? DTYPE_DOUBLE
                                                            : DTYPE_BOOL);
    return step_return(step, number);
}

bool rule_scalar(Step *step)
{
    const Formula *formula = step->overload->formula;
    const Datum *arguments = step->arguments;
    bool divides = formula->op == FORMULA_FLOOR_DIV || formula->op == FORMULA_MOD;
    if (divides && arguments[0].kind == DATUM_INT && arguments[1].kind == DATUM_INT &&
        size_is(arguments[1].integer, 0))
        return step_refuse(step, "it divides by zero");
    return return_as_declared(step, formula_evaluate(formula, arguments));
}

bool rule_to_number(Step *step)
{
    if (step->self && !size_is(tensor_numel(step->self), 1))
        return step_refuse(step, "only a tensor of one element is a number");
    Datum number = elements_item(step->arguments[0]);
    step->evaluator->unsure |= step->guessed && number.kind;
    return return_as_declared(step, number);
}

static Datum sizes_or_one(Step *step, const Size *sizes)
{
    if (!step_has(step, "dim"))
        return step_size_list(step, sizes, step->self->rank);
    int dim = step_dim(step, "dim", step->self->rank);
    return dim < 0 ? (Datum){0} : datum_size(sizes[dim]);
}

static Datum property(Step *step)
{
    const Tensor *self = step->self;
    if (step_is(step, "size(") || step_is(step, "sym_size(") || step_is(step, "prim::shape("))
        return sizes_or_one(step, self->sizes);
    if (step_is(step, "stride("))
        return sizes_or_one(step, self->strides);
    if (step_is(step, "storage_offset("))
        return datum_size(self->offset);
    if (step_is(step, "dim("))
        return datum_int(self->rank);
    if (step_is(step, "numel("))
        return datum_size(tensor_numel(self));
    if (step_is(step, "is_contiguous("))
        return datum_bool(step_int(step, "memory_format", FORMAT_CONTIGUOUS) < FORMAT_CHANNELS_LAST
                              ? tensor_is_contiguous(self)
                              : tensor_is_channels_last(self));
    if (step_is(step, "is_floating_point("))
        return datum_bool(dtype_is_floating(self->dtype));
    if (step_is(step, "is_complex("))
        return datum_bool(dtype_class(self->dtype) == CLASS_COMPLEX);
    if (step_is(step, "prim::is_quantized("))
        return datum_bool(dtype_class(self->dtype) == CLASS_QUANTIZED);
    if (step_is(step, "prim::dtype("))
        return datum_int(dtype_code(self->dtype));
    if (step_is(step, "prim::device("))
        return (Datum){DATUM_DEVICE, .text = self->device};
    if (step_is(step, "prim::is_cuda("))
        return datum_bool(device_is_cuda(self->device));
    if (step_is(step, "prim::is_cpu("))
        return datum_bool(device_is_cpu(self->device));
    if (step_is(step, "prim::requires_grad("))
        return datum_bool(self->requires_grad);
    /* Every tensor here is strided, which is layout 0: none is sparse or nested. */
    return step_is(step, "prim::layout(") ? datum_int(0) : datum_bool(false);
}

bool rule_property(Step *step)
{
    step->evaluator->unsure |= step->guessed;
    return step_return(step, property(step));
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
static bool is_something_against_none(const Step *step, int index)
{
    const Graph *graph = step->evaluator->graph;
    TypeKind kind = value_type(graph, node_input(graph, step->evaluator->node, index))->kind;
    return !step->arguments[index].kind && step->arguments[!index].kind == DATUM_NONE &&
           kind != TYPE_OPTIONAL && kind != TYPE_ANY && kind != TYPE_UNION && kind != TYPE_NONE;
}

static bool return_truth(Step *step, Tristate truth, bool negated)
{
    return step_return(step, truth == MAYBE ? (Datum){0} : datum_bool((truth == YES) != negated));
}

bool rule_identity_test(Step *step)
{
    bool differ = is_something_against_none(step, 0) || is_something_against_none(step, 1);
    return return_truth(step, differ ? NO : identity(step->arguments[0], step->arguments[1]),
                        step_is(step, "__isnot__"));
}

bool rule_equality(Step *step)
{
    Tristate equal = step_equal(step->arguments[0], step->arguments[1]);
    if (step_is(step, "_size_if_not_equal(") && equal != MAYBE)
        return step_return(step, equal == YES ? datum_none() : step->arguments[0]);
    return return_truth(step, equal, step_is(step, "ne("));
}

static Datum device_type(Step *step, Datum device)
{
    return device.kind ? (Datum){DATUM_STRING, .text = arena_string(step->arena, device.text,
                                                                    strcspn(device.text, ":"))}
                       : device;
}

/* Most of these stay unknown. */
bool rule_declared(Step *step)
{
    if (step_is(step, "set_grad_enabled("))
        step->evaluator->grad_disabled = !step_int(step, "value", true);
    else if (step_is(step, "is_grad_enabled("))
        step->results[0] = datum_bool(!step->evaluator->grad_disabled);
    else if (step_is(step, "wait("))
        step->results[0] = step->arguments[0];
    else if (step_is(step, "prim::type("))
        step->results[0] = device_type(step, step->arguments[0]);
    return true;
}
