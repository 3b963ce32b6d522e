/* Tensors made from sizes and numbers. */
#include <math.h>

#include "analysis/eval/layout.h"
#include "analysis/eval/step.h"

static Tensor *make(Step *step, Dtype natural, const Shape *shape)
{
    step->requires_grad = step_int(step, "requires_grad", false);
    step->device = step_device(step, step->device);
    return step_tensor(step, step_dtype(step, natural), shape->sizes, shape->rank);
}

bool rule_factory(Step *step)
{
    Shape shape = step_sizes(step, "size");
    if (step_is(step, "eye(")) {
        Size rows = step_size(step, "n", size_of(0));
        shape = (Shape){2, {rows, step_size(step, "m", rows)}};
    }
    Dtype natural = step->overload->row->promotion == PROMOTE_FLOAT
                        ? DTYPE_FLOAT
                        : eval_compute_dtype(step->overload, step->arguments);
    Tensor *result = make(step, natural, &shape);
    if (step_int(step, "memory_format", FORMAT_CONTIGUOUS) >= FORMAT_CHANNELS_LAST)
        tensor_set_channels_last(result);

    elements_of_formula(step->evaluator, result, result->dtype);
    return step_return_tensor(step, result);
}

static Datum bound(const Step *step, const char *name, int64_t otherwise)
{
    Datum argument = step_argument(step, name);
    return argument.kind == DATUM_NONE ? datum_int(otherwise) : elements_item(argument);
}

bool rule_arange(Step *step)
{
    Datum start = bound(step, "start", 0), end = bound(step, "end", 0);
    Datum stride = bound(step, "step", 1);
    if (!start.kind || !end.kind || !stride.kind)
        return step_give_up(step);
    bool whole = start.kind != DATUM_FLOAT && end.kind != DATUM_FLOAT && stride.kind != DATUM_FLOAT;
    double increment = datum_real(stride);
    if (increment == 0)
        return step_refuse(step, "the step is zero");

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
    Tensor *result = make(step, whole ? DTYPE_LONG : DTYPE_FLOAT, &shape);
    Datum *elements = elements_new(step->arena, result);
    for (int i = 0; elements && i < elements_count(result); i++) {
        Datum distance = formula_apply(FORMULA_MUL, stride, datum_int(i));
        elements[i] = elements_convert(formula_apply(FORMULA_ADD, start, distance), result->dtype);
    }
    return step_return_tensor(step, result);
}

/* The dtype of the numbers in a value of that type, or failing that of the first number seen. */
static Dtype data_dtype(const Step *step, Datum first)
{
    const Graph *graph = step->evaluator->graph;
    const Type *type = value_type(graph, node_input(graph, step->evaluator->node, 0));
    while (type->kind == TYPE_LIST)
        type = type->elements[0];
    if (type->kind == TYPE_BOOL || first.kind == DATUM_BOOL)
        return DTYPE_BOOL;
    if (type->kind == TYPE_INT || first.kind == DATUM_INT)
        return DTYPE_LONG;
    return step_is(step, "prim::NumToTensor") ? DTYPE_DOUBLE : DTYPE_FLOAT;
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

bool rule_from_data(Step *step)
{
    const Graph *graph = step->evaluator->graph;
    Datum data = step->arguments[0];
    if (step_is(step, "_shape_as_tensor")) {
        data = step_size_list(step, step->self->sizes, step->self->rank);
        step->device = DEVICE_CPU;
    } else if (step->self ||
               (!data.kind &&
                !type_is_number(value_type(graph, node_input(graph, step->evaluator->node, 0))))) {
        return step_give_up(step);
    }

    Shape shape = {0};
    Datum first = data;
    while (datum_has_items(first) && shape.rank <= RANK_LIMIT) {
        shape_push(&shape, size_of(first.list->count));
        first = first.list->count ? first.list->items[0] : (Datum){0};
    }
    Tensor *result = make(step, step->self ? DTYPE_LONG : data_dtype(step, first), &shape);
    Datum *elements = step->refusal ? NULL : elements_new(step->arena, result);
    for (int i = 0, count = elements_count(result); elements && i < count; i++)
        elements[i] = elements_convert(nested_item(data, &shape, i, count), result->dtype);
    return step_return_tensor(step, result);
}
