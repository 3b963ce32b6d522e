/* Tensors made from sizes and numbers. */
#include <math.h>

#include "analysis/eval/layout.h"
#include "analysis/eval/rule_call.h"

static Tensor *make(RuleCall *call, Dtype natural, const Shape *shape)
{
    call->requires_grad = call_int(call, "requires_grad", false);
    call->device = call_device(call, call->device);
    return call_tensor(call, call_dtype(call, natural), shape->sizes, shape->rank);
}

bool rule_factory(RuleCall *call)
{
    static const char *const names[] = {"size", "n", "steps", "length", "count"};
    int name = 0;
    while (name + 1 < COUNT_OF(names) && !call_takes(call, names[name]))
        name++;
    Shape shape = call_sizes(call, names[name]);
    if (call->overload->row->rank == 2)
        shape_push(&shape, call_size(call, "m", shape.sizes[0]));
    Dtype natural = call->overload->row->promotion == PROMOTE_FLOAT
                        ? DTYPE_FLOAT
                        : eval_compute_dtype(call->overload, call->arguments);
    Tensor *result = make(call, natural, &shape);
    if (call_int(call, "memory_format", FORMAT_CONTIGUOUS) >= FORMAT_CHANNELS_LAST)
        tensor_set_channels_last(result);

    elements_of_formula(call->evaluator, result, result->dtype);
    return call_return_tensor(call, result);
}

static Datum bound(const RuleCall *call, const char *name, int64_t otherwise)
{
    Datum argument = call_argument(call, name);
    return argument.kind == DATUM_NONE ? datum_int(otherwise) : elements_item(argument);
}

bool rule_arange(RuleCall *call)
{
    Datum start = bound(call, "start", 0), end = bound(call, "end", 0);
    Datum stride = bound(call, "step", 1);
    if (!start.kind || !end.kind || !stride.kind)
        return call_give_up(call);
    bool whole = start.kind != DATUM_FLOAT && end.kind != DATUM_FLOAT && stride.kind != DATUM_FLOAT;
    double increment = datum_real(stride);
    if (increment == 0)
        return call_refuse(call, "the step is zero");

    Shape shape = {1};
    if (!whole) {
        double length = ceil((datum_real(end) - datum_real(start)) / increment);
        shape.sizes[0] = size_of(fabs(length) < 0x1p62 ? (int64_t)length : -1);
    } else if (increment > 0) {
        shape.sizes[0] = size_ceil_div(size_sub(end.integer, start.integer), stride.integer);
    } else {
        shape.sizes[0] = size_ceil_div(size_sub(start.integer, end.integer),
                                       size_sub(size_of(0), stride.integer));
    }
    Tensor *result = make(call, whole ? DTYPE_LONG : DTYPE_FLOAT, &shape);
    Datum *elements = elements_new(call->arena, result);
    for (int i = 0; elements && i < elements_count(result); i++) {
        Datum distance = formula_apply(FORMULA_MUL, stride, datum_int(i));
        elements[i] = elements_convert(formula_apply(FORMULA_ADD, start, distance), result->dtype);
    }
    return call_return_tensor(call, result);
}

/* The dtype of the numbers in a value of that type, or failing that of the first number seen. */
static Dtype data_dtype(RuleCall *call, Datum first)
{
    const Graph *graph = call->evaluator->graph;
    const Type *type = value_type(graph, node_input(graph, call->evaluator->node, 0));
    while (type->kind == TYPE_LIST)
        type = type->elements[0];
    if (type->kind == TYPE_BOOL || first.kind == DATUM_BOOL)
        return DTYPE_BOOL;
    if (type->kind == TYPE_INT || first.kind == DATUM_INT)
        return DTYPE_LONG;
    return call_int(call, "is_double", false) ? DTYPE_DOUBLE : DTYPE_FLOAT;
}

static Datum nested_item(Datum data, const Shape *shape, int64_t index, int64_t count)
{
    for (int d = 0; d < shape->rank; d++) {
        if (!datum_has_items(data) || data.list->count != shape->sizes[d].value)
            return (Datum){0};
        count /= data.list->count;
        data = data.list->items[index / count];
        index %= count;
    }
    return data;
}

bool rule_from_data(RuleCall *call)
{
    const Graph *graph = call->evaluator->graph;
    Datum data = call->arguments[0];
    if (call_takes(call, "self")) {
        data = call_size_list(call, call->self->sizes, call->self->rank);
        call->device = DEVICE_CPU;
    } else if (call->self ||
               (!data.kind &&
                !type_is_number(value_type(graph, node_input(graph, call->evaluator->node, 0))))) {
        return call_give_up(call);
    }

    Shape shape = {0};
    Datum first = data;
    while (datum_has_items(first) && shape.rank <= RANK_LIMIT) {
        shape_push(&shape, size_of(first.list->count));
        first = first.list->count ? first.list->items[0] : (Datum){0};
    }
    Tensor *result = make(call, call->self ? DTYPE_LONG : data_dtype(call, first), &shape);
    Datum *elements = call->refusal ? NULL : elements_new(call->arena, result);
    for (int i = 0, count = elements_count(result); elements && i < count; i++)
        elements[i] = elements_convert(nested_item(data, &shape, i, count), result->dtype);
    return call_return_tensor(call, result);
}
