/* Pointwise operators and type promotion; casts and copies. */
#include "analysis/eval/layout.h"
#include "analysis/eval/step.h"

static Dtype number_dtype(DatumKind kind)
{
    return kind == DATUM_BOOL    ? DTYPE_BOOL
           : kind == DATUM_INT   ? DTYPE_LONG
           : kind == DATUM_FLOAT ? DTYPE_FLOAT
                                 : DTYPE_UNKNOWN;
}

/* A lesser kind of operand has a say only if its dtype is of a higher class. */
static Dtype combine(Dtype greater, Dtype lesser)
{
    if (!greater || dtype_class(lesser) <= dtype_class(greater))
        return greater ? greater : lesser;
    if (dtype_class(lesser) == CLASS_COMPLEX && dtype_is_floating(greater))
        return greater == DTYPE_DOUBLE ? DTYPE_COMPLEX_DOUBLE : DTYPE_COMPLEX_FLOAT;
    return lesser;
}

bool eval_is_selector(const Parameter *parameter)
{
    const char *name = parameter->name;
    return (*name == 'm' || *name == 'c') &&
           (strcmp(name, "mask") == 0 || strcmp(name, "condition") == 0);
}

static int input_count(const Overload *overload)
{
    return overload->parameter_count - (overload->written > 0);
}

Dtype eval_compute_dtype(const Overload *overload, const Datum *arguments)
{
    Promotion promotion = overload->row->promotion;
    if (promotion == PROMOTE_FIRST && arguments[0].kind == DATUM_TENSOR)
        return arguments[0].tensor->dtype;
    Dtype with_rank = DTYPE_UNKNOWN, without_rank = DTYPE_UNKNOWN, numbers = DTYPE_UNKNOWN;
    for (int i = 0; i < input_count(overload); i++) {
        const Tensor *tensor = arguments[i].kind == DATUM_TENSOR ? arguments[i].tensor : NULL;
        if (tensor && eval_is_selector(&overload->parameters[i]))
            continue;
        if (tensor && tensor->wrapped)
            numbers =
                dtype_promote(numbers, tensor->dtype == DTYPE_LONG ? DTYPE_LONG : DTYPE_FLOAT);
        else if (tensor && tensor->rank)
            with_rank = dtype_promote(with_rank, tensor->dtype);
        else if (tensor)
            without_rank = dtype_promote(without_rank, tensor->dtype);
        else if (overload->parameters[i].is_operand)
            numbers = dtype_promote(numbers, number_dtype(arguments[i].kind));
    }
    Dtype common = combine(with_rank, combine(without_rank, numbers));
    if (promotion == PROMOTE_NUMBER && common == DTYPE_BOOL)
        return DTYPE_LONG;
    bool floats = !common || (promotion == PROMOTE_FLOAT && dtype_class(common) <= CLASS_INTEGER);
    return floats ? DTYPE_FLOAT : common;
}

/* A number whose value is not known still has a declared type. */
static Dtype compute_dtype(const Step *step)
{
    const Graph *graph = step->evaluator->graph;
    NodeId node = step->evaluator->node;
    Dtype dtype = eval_compute_dtype(step->overload, step->arguments);
    for (int i = 0; i < node_input_count(graph, node); i++) {
        if (step->arguments[i].kind || !step->overload->parameters[i].is_operand ||
            step->overload->row->promotion == PROMOTE_FIRST)
            continue;
        TypeKind kind = value_type(graph, node_input(graph, node, i))->kind;
        if (kind == TYPE_FLOAT || kind == TYPE_INT)
            dtype = combine(dtype, kind == TYPE_FLOAT ? DTYPE_FLOAT : DTYPE_LONG);
    }
    return dtype;
}

/* On the CPU an operand of another dtype is converted first, and the copy is what counts. */
static const Tensor *as_iterated(Step *step, int index, Dtype dtype)
{
    const Tensor *operand = step->arguments[index].tensor;
    if (operand->dtype == dtype || !device_is_cpu(step->device) ||
        eval_is_selector(&step->overload->parameters[index]) || tensor_is_dense(operand))
        return operand;
    Tensor *copy = step_tensor(step, dtype, operand->sizes, operand->rank);
    layout_preserve(copy, operand);
    return copy;
}

static void lay_out_pointwise(Step *step, Tensor *result, Dtype dtype)
{
    static const Tensor number = {0};
    const Tensor *operands[PARAMETER_LIMIT];
    int count = 0;
    for (int i = 0; i < input_count(step->overload); i++) {
        const Parameter *parameter = &step->overload->parameters[i];
        if (step->arguments[i].kind == DATUM_TENSOR)
            operands[count++] = as_iterated(step, i, dtype);
        else if (parameter->is_operand &&
                 (strcmp(parameter->name, "other") == 0 || strcmp(parameter->name, "self") == 0))
            operands[count++] = &number; /* these are wrapped in tensors; a clamp's are not */
    }
    if (count == 2 && step_is(step, "rsub(")) {
        const Tensor *swapped[] = {operands[1], operands[0]};
        layout_elementwise(result, swapped, count);
    } else {
        layout_elementwise(result, operands, count);
    }
}

bool rule_pointwise(Step *step)
{
    const OpRow *row = step->overload->row;
    Shape shape;
    shape.rank = 0;
    for (int i = 0; i < input_count(step->overload); i++) {
        if (step->arguments[i].kind != DATUM_TENSOR)
            continue;
        const Tensor *operand = step->arguments[i].tensor;
        if (!shape_broadcast(step, &shape, operand->sizes, operand->rank))
            return false;
        if (operand->rank && !device_equal(operand->device, step->device) &&
            !step_is(step, "copy("))
            return step_refuse(step, "they are on different devices");
    }
    Dtype dtype = compute_dtype(step);
    Tensor *result = step_tensor(step, row->promotion == PROMOTE_BOOL ? DTYPE_BOOL : dtype,
                                 shape.sizes, shape.rank);
    if (row->strides == STRIDES_USUAL)
        lay_out_pointwise(step, result, dtype);
    else if (step->self)
        layout_as_listed(result, step->self, row->strides);
    elements_of_formula(step->evaluator, result, dtype);
    return step_return_tensor(step, result);
}

/* A new tensor of self's sizes, in the `memory_format` that the arguments ask for. */
static bool return_copy(Step *step, Dtype dtype, Device device)
{
    const Tensor *self = step->self;
    Tensor *copy = step_tensor(step, dtype, self->sizes, self->rank);
    copy->device = device;
    bool is_plain = step->overload->row->strides == STRIDES_CONTIGUOUS;
    int64_t format =
        step_int(step, "memory_format", is_plain ? FORMAT_CONTIGUOUS : FORMAT_PRESERVE);
    if (format == FORMAT_PRESERVE)
        layout_preserve(copy, self);
    else if (format != FORMAT_CONTIGUOUS && self->rank != (format == FORMAT_CHANNELS_LAST ? 4 : 5))
        return step_refuse(step, "channels last needs a rank of 4, or 5 in 3-D");
    else if (format != FORMAT_CONTIGUOUS)
        tensor_set_channels_last(copy);
    elements_of_formula(step->evaluator, copy, dtype);
    return step_return_tensor(step, copy);
}

static Dtype autocast_dtype(Step *step)
{
    Dtype dtype = step->self->dtype;
    bool on_cuda = device_is_cuda(step->self->device);
    if (!step_int(step, on_cuda ? "cuda_enabled" : "cpu_enabled", false))
        return dtype;
    if (step_is(step, "_autocast_to_full"))
        return dtype == DTYPE_HALF || dtype == DTYPE_BFLOAT16 ? DTYPE_FLOAT : dtype;
    Dtype reduced = dtype_from_code(step_int(step, on_cuda ? "cuda_dtype" : "cpu_dtype", 0));
    return dtype == DTYPE_FLOAT && reduced ? reduced : dtype;
}

bool rule_cast(Step *step)
{
    Tensor *self = step->self;
    const Tensor *other = step_tensor_argument(step, "other");
    Dtype dtype = other                        ? other->dtype
                  : step_is(step, "_autocast") ? autocast_dtype(step)
                                               : step_dtype(step, self->dtype);
    Device device = other ? other->device : step_device(step, self->device);
    int64_t format = step_int(step, "memory_format", FORMAT_PRESERVE);
    if (dtype == self->dtype && device_equal(device, self->device) &&
        !step_int(step, "copy", false) &&
        (format == FORMAT_PRESERVE ||
         layout_suggests_channels_last(self) == (format != FORMAT_CONTIGUOUS)))
        return step_return_tensor(step, self);
    step->requires_grad &= self->requires_grad;
    return return_copy(step, dtype, device);
}

bool rule_clone(Step *step)
{
    return return_copy(step, step_dtype(step, step->self->dtype),
                       step_device(step, step->self->device));
}

bool rule_contiguous(Step *step)
{
    Tensor *self = step->self;
    bool plain = step_int(step, "memory_format", FORMAT_CONTIGUOUS) == FORMAT_CONTIGUOUS;
    if (plain ? tensor_is_contiguous(self) : tensor_is_channels_last(self))
        return step_return_tensor(step, self);
    return return_copy(step, self->dtype, self->device);
}

bool rule_self(Step *step)
{
    return step_return_tensor(step, step->self);
}

bool rule_detach(Step *step)
{
    Tensor *detached = arena_copy(step->arena, step->self, sizeof(Tensor));
    detached->requires_grad = detached->wrapped = false;
    return step_return_tensor(step, detached);
}

/* Where it is not known whether it trains, a copy is the cautious answer, and has self's shape. */
bool rule_dropout(Step *step)
{
    Datum train = step_argument(step, "train"), p = step_argument(step, "p");
    if ((datum_is_number(train) && datum_real(train) == 0) ||
        (datum_is_number(p) && datum_real(p) == 0))
        return step_return_tensor(step, step->self);
    const Tensor *self = step->self;
    Tensor *result = step_tensor(step, self->dtype, self->sizes, self->rank);
    layout_like_part(result, self);
    return step_return_tensor(step, result);
}

bool rule_like(Step *step)
{
    /* zeros_like and its kin take nothing from self but its shape. */
    step->requires_grad &= overload_find(step->overload, "layout") < 0;
    return rule_clone(step);
}
