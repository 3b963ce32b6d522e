/* Pointwise operators and type promotion; casts and copies. */
#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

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
            numbers = dtype_promote(numbers, dtype_is_complex(tensor->dtype) ? DTYPE_COMPLEX_FLOAT
                                             : tensor->dtype == DTYPE_LONG   ? DTYPE_LONG
                                                                             : DTYPE_FLOAT);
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
static Dtype compute_dtype(const RuleCall *call)
{
    const Graph *graph = call->evaluator->graph;
    NodeId node = call->evaluator->node;
    Dtype dtype = eval_compute_dtype(call->overload, call->arguments);
    for (int i = 0; i < node_input_count(graph, node); i++) {
        if (call->arguments[i].kind || !call->overload->parameters[i].is_operand ||
            call->overload->row->promotion == PROMOTE_FIRST)
            continue;
        TypeKind kind = value_type(graph, node_input(graph, node, i))->kind;
        if (kind == TYPE_FLOAT || kind == TYPE_INT)
            dtype = combine(dtype, kind == TYPE_FLOAT ? DTYPE_FLOAT : DTYPE_LONG);
    }
    return dtype;
}

/* On the CPU an operand of another dtype is converted first, and the copy is what counts. */
static const Tensor *as_iterated(RuleCall *call, int index, Dtype dtype)
{
    const Tensor *operand = call->arguments[index].tensor;
    if (operand->dtype == dtype || !device_is_cpu(call->device) ||
        eval_is_selector(&call->overload->parameters[index]) || tensor_is_dense(operand))
        return operand;
    Tensor *copy = call_tensor(call, dtype, operand->sizes, operand->rank);
    layout_preserve(copy, operand);
    return copy;
}

static void lay_out_pointwise(RuleCall *call, Tensor *result, Dtype dtype)
{
    static const Tensor number = {0};
    const Tensor *operands[PARAMETER_LIMIT];
    int count = 0;
    for (int i = 0; i < input_count(call->overload); i++) {
        const Parameter *parameter = &call->overload->parameters[i];
        if (call->arguments[i].kind == DATUM_TENSOR)
            operands[count++] = as_iterated(call, i, dtype);
        else if (parameter->is_operand &&
                 (strcmp(parameter->name, "other") == 0 || strcmp(parameter->name, "self") == 0))
            operands[count++] = &number; /* these are wrapped in tensors; a clamp's are not */
    }
    if (count == 2 && call->overload->row->flags & OP_REVERSED) {
        const Tensor *swapped[] = {operands[1], operands[0]};
        layout_elementwise(result, swapped, count);
    } else {
        layout_elementwise(result, operands, count);
    }
}

bool rule_pointwise(RuleCall *call)
{
    const OpRow *row = call->overload->row;
    Shape shape;
    shape.rank = 0;
    for (int i = 0; i < input_count(call->overload); i++) {
        if (call->arguments[i].kind != DATUM_TENSOR)
            continue;
        const Tensor *operand = call->arguments[i].tensor;
        if (!shape_broadcast(call, &shape, operand->sizes, operand->rank))
            return false;
        if (operand->rank && !device_equal(operand->device, call->device) &&
            !(row->flags & OP_TRANSFERS))
            return call_refuse(call, "they are on different devices");
    }
    Dtype dtype = compute_dtype(call);
    Tensor *result = call_tensor(call, row->promotion == PROMOTE_BOOL ? DTYPE_BOOL : dtype,
                                 shape.sizes, shape.rank);
    if (row->strides == STRIDES_USUAL)
        lay_out_pointwise(call, result, dtype);
    else if (call->self)
        layout_as_listed(result, call->self, row->strides);
    elements_of_formula(call->evaluator, result, dtype);
    return call_return_tensor(call, result);
}

/* A new tensor of self's sizes, in the `memory_format` that the arguments ask for. */
static bool return_copy(RuleCall *call, Dtype dtype, Device device)
{
    const Tensor *self = call->self;
    Tensor *copy = call_tensor(call, dtype, self->sizes, self->rank);
    copy->device = device;
    bool is_plain = call->overload->row->strides == STRIDES_CONTIGUOUS;
    int64_t format =
        call_int(call, "memory_format", is_plain ? FORMAT_CONTIGUOUS : FORMAT_PRESERVE);
    if (format == FORMAT_PRESERVE)
        layout_preserve(copy, self);
    else if (format != FORMAT_CONTIGUOUS && self->rank != (format == FORMAT_CHANNELS_LAST ? 4 : 5))
        return call_refuse(call, "channels last needs a rank of 4, or 5 in 3-D");
    else if (format != FORMAT_CONTIGUOUS)
        tensor_set_channels_last(copy);
    elements_of_formula(call->evaluator, copy, dtype);
    return call_return_tensor(call, copy);
}

static Dtype autocast_dtype(RuleCall *call)
{
    Dtype dtype = call->self->dtype;
    bool on_cuda = device_is_cuda(call->self->device);
    if (!call_int(call, on_cuda ? "cuda_enabled" : "cpu_enabled", false))
        return dtype;
    if (!call_takes(call, "cuda_dtype"))
        return dtype_is_narrow(dtype) ? DTYPE_FLOAT : dtype;
    Dtype reduced = dtype_from_code(call_int(call, on_cuda ? "cuda_dtype" : "cpu_dtype", 0));
    return dtype == DTYPE_FLOAT && reduced ? reduced : dtype;
}

static Dtype region_dtype(RuleCall *call)
{
    const Tensor *self = call->self, *beside = call_tensor_argument(call, "beside");
    Dtype dtype = call_dtype(call, self->dtype);
    Datum region = call_argument(call, "region");
    bool is_eligible = dtype_is_floating(self->dtype) && self->dtype != DTYPE_DOUBLE &&
                       region.kind && device_is_cuda(self->device) == device_is_cuda(region.text);
    return is_eligible && (!beside || beside->dtype == dtype) ? dtype : self->dtype;
}

bool rule_cast(RuleCall *call)
{
    Tensor *self = call->self;
    const Tensor *other = call_tensor_argument(call, "other");
    Dtype dtype = other                              ? other->dtype
                  : call_takes(call, "cuda_enabled") ? autocast_dtype(call)
                  : call_takes(call, "region")       ? region_dtype(call)
                                                     : call_dtype(call, self->dtype);
    Device device = other ? other->device : call_device(call, self->device);
    int64_t format = call_int(call, "memory_format", FORMAT_PRESERVE);
    if (dtype == self->dtype && device_equal(device, self->device) &&
        !call_int(call, "copy", false) &&
        (format == FORMAT_PRESERVE ||
         layout_suggests_channels_last(self) == (format != FORMAT_CONTIGUOUS)))
        return call_return_tensor(call, self);
    call->requires_grad &= self->requires_grad;
    return return_copy(call, dtype, device);
}

bool rule_clone(RuleCall *call)
{
    return return_copy(call, call_dtype(call, call->self->dtype),
                       call_device(call, call->self->device));
}

bool rule_contiguous(RuleCall *call)
{
    Tensor *self = call->self;
    bool plain = call_int(call, "memory_format", FORMAT_CONTIGUOUS) == FORMAT_CONTIGUOUS;
    if (plain ? tensor_is_contiguous(self) : tensor_is_channels_last(self))
        return call_return_tensor(call, self);
    return return_copy(call, self->dtype, self->device);
}

bool rule_self(RuleCall *call)
{
    return call_return_tensor(call, call->self);
}

bool rule_detach(RuleCall *call)
{
    Tensor *detached = arena_copy(call->arena, call->self, sizeof(Tensor));
    detached->requires_grad = detached->wrapped = false;
    return call_return_tensor(call, detached);
}

/* Where it is not known whether it trains, a copy is the cautious answer, and has self's shape. */
bool rule_dropout(RuleCall *call)
{
    Datum train = call_argument(call, "train"), p = call_argument(call, "p");
    if ((datum_is_number(train) && datum_real(train) == 0) ||
        (datum_is_number(p) && datum_real(p) == 0))
        return call_return_tensor(call, call->self);
    const Tensor *self = call->self;
    Tensor *result = call_tensor(call, self->dtype, self->sizes, self->rank);
    layout_like_part(result, self);
    return call_return_tensor(call, result);
}

bool rule_like(RuleCall *call)
{
    /* zeros_like and its kin take nothing from self but its shape. */
    call->requires_grad &= !call_takes(call, "layout");
    return rule_clone(call);
}
