#include "analysis/eval/guard.h"

static Mismatch mismatch(MismatchKind kind, int dimension)
{
    return (Mismatch){kind, .dimension = dimension};
}

Mismatch guard_match_type(const Tensor *tensor, const TensorType *type)
{
    if (type->dtype && type->dtype != tensor->dtype)
        return mismatch(MISMATCH_DTYPE, -1);
    if (type->device && !device_equal(device_resolve(type->device), tensor->device))
        return mismatch(MISMATCH_DEVICE, -1);
    if (type->requires_grad != MAYBE && type->requires_grad != tristate(tensor->requires_grad))
        return mismatch(MISMATCH_REQUIRES_GRAD, -1);
    if (type->rank != RANK_UNKNOWN && type->rank != tensor->rank)
        return mismatch(MISMATCH_RANK, -1);
    for (int d = 0; d < type->rank; d++) {
        if (type->sizes[d] >= 0 && !size_is(tensor->sizes[d], type->sizes[d]))
            return mismatch(MISMATCH_SIZE, d);
    }
    for (int d = 0; type->strides && d < type->rank; d++) {
        if (type->strides[d] >= 0 && !size_is(tensor->strides[d], type->strides[d]))
            return mismatch(MISMATCH_STRIDE, d);
    }
    return mismatch(MISMATCH_NONE, -1);
}

static bool lies_just_outside(const Tensor *tensor, int outer, int inner)
{
    return inner >= 0 && inner < tensor->rank &&
           size_eq(tensor->strides[outer], size_mul(tensor->sizes[inner], tensor->strides[inner]));
}

static bool is_described_contiguous(const Tensor *tensor, int d)
{
    return !size_is(tensor->strides[d], 1) && lies_just_outside(tensor, d, d + 1);
}

const char *guard_describe_stride(const Tensor *tensor, int dimension)
{
    if (size_is(tensor->strides[dimension], 1))
        return "S_ONE";
    if (is_described_contiguous(tensor, dimension))
        return "S_CONT";
    if (lies_just_outside(tensor, dimension, dimension - 1) &&
        !is_described_contiguous(tensor, dimension - 1))
        return "S_TRAN_CONT";
    return "S_AS_ARG";
}

/* `descriptions` is one word for the whole tensor, or one for each dimension. */
static Mismatch match_striding(const Tensor *tensor, Datum descriptions)
{
    for (int d = 0; datum_has_items(descriptions) && d < descriptions.list->count; d++) {
        if (descriptions.list->items[d].kind != DATUM_STRING)
            break;
        const char *word = descriptions.list->items[d].text;
        if (strcmp(word, "TENSOR_CONT") == 0)
            return mismatch(tensor_is_contiguous(tensor) ? MISMATCH_NONE : MISMATCH_STRIDE, -1);
        if (strcmp(word, "TENSOR_CONT_CHANNELS_LAST") == 0)
            return mismatch(tensor_is_channels_last(tensor) ? MISMATCH_NONE : MISMATCH_STRIDE, -1);
        if (d < tensor->rank && strcmp(word, guard_describe_stride(tensor, d)) != 0)
            return mismatch(MISMATCH_STRIDE, d);
    }
    return mismatch(MISMATCH_NONE, -1);
}

Mismatch guard_match_striding(const Graph *graph, NodeId guard, int input, const Tensor *tensor)
{
    const Literal *striding = node_attribute(graph, guard, "striding_inputs_desc");
    return striding && datum_has_items(striding->datum) && input < striding->datum.list->count
               ? match_striding(tensor, striding->datum.list->items[input])
               : mismatch(MISMATCH_NONE, -1);
}

/* A symbol takes the first size that it is met with. `bound` holds where that was. */
static Mismatch match_symbols(const Evaluator *evaluator, NodeId guard, int input,
                              const TensorType *type, Map *bound)
{
    const Tensor *tensor = eval_input(evaluator, guard, input).tensor;
    for (int d = 0; d < type->rank; d++) {
        if (type->sizes[d] >= SIZE_UNKNOWN)
            continue;
        MapEntry *entry = map_insert(bound, &type->sizes[d], sizeof(int64_t));
        if (!entry->number)
            entry->number = 1 + (int64_t)input * RANK_LIMIT + d;
        int first_input = (int)((entry->number - 1) / RANK_LIMIT);
        int first_dimension = (int)((entry->number - 1) % RANK_LIMIT);
        const Tensor *first = eval_input(evaluator, guard, first_input).tensor;
        if (!size_eq(first->sizes[first_dimension], tensor->sizes[d]))
            return (Mismatch){MISMATCH_SYMBOL, input, d, first_input, first_dimension};
    }
    return mismatch(MISMATCH_NONE, -1);
}

static Mismatch match_input(const Evaluator *evaluator, NodeId guard, int input, const Type *type,
                            Map *bound)
{
    Datum datum = eval_input(evaluator, guard, input);
    if (type->kind != TYPE_TENSOR)
        return mismatch(MISMATCH_NONE, -1);
    if (datum.kind != DATUM_TENSOR)
        return mismatch(MISMATCH_TYPE, -1);

    TensorType wanted = type->tensor;
    OpKind kind = node_kind(evaluator->graph, guard);
    if (kind == PRIM_REQUIRES_GRAD_CHECK)
        wanted = (TensorType){.rank = RANK_UNKNOWN, .requires_grad = wanted.requires_grad};
    else if (evaluator->grad_disabled && wanted.requires_grad == NO)
        wanted.requires_grad = MAYBE;
    if (kind == PRIM_TENSOR_EXPR_DYNAMIC_GUARD)
        wanted.strides = NULL;
    Mismatch found = guard_match_type(datum.tensor, &wanted);

    if (!found.kind)
        found = guard_match_striding(evaluator->graph, guard, input, datum.tensor);
    return found.kind ? found : match_symbols(evaluator, guard, input, &wanted, bound);
}

Mismatch guard_check(const Evaluator *evaluator, NodeId guard)
{
    const Literal *types = node_attribute(evaluator->graph, guard, "types");
    int count = types ? MIN(types->type_count, node_input_count(evaluator->graph, guard)) : 0;
    Map bound = {0};
    Mismatch found = mismatch(MISMATCH_NONE, -1);
    for (int i = 0; i < count && !found.kind; i++) {
        found = match_input(evaluator, guard, i, types->types[i], &bound);
        found.input = i;
    }
    map_free(&bound);
    return found;
}
