#include "analysis/eval/rule_call.h"

enum { LIST_LIMIT = 1 << 16, SHORT_LIST = 64, EXACT_LIST_LIMIT = 1 << 24 };

void shape_extend(Shape *shape, const Size *sizes, int count)
{
    for (int i = 0; i < count; i++)
        shape_push(shape, sizes[i]);
}

Shape shape_of(const Tensor *tensor)
{
    Shape shape = {0};
    shape_extend(&shape, tensor->sizes, tensor->rank);
    return shape;
}

bool shape_broadcast(RuleCall *call, Shape *shape, const Size *sizes, int rank)
{
    int added = MAX(rank - shape->rank, 0);
    if (added) {
        memmove(shape->sizes + added, shape->sizes, sizeof(Size) * (size_t)shape->rank);
        memcpy(shape->sizes, sizes, sizeof(Size) * (size_t)added);
        shape->rank = rank;
    }
    for (int d = added; d < rank; d++) {
        Size *size = &shape->sizes[shape->rank - rank + d];
        if (size_same(*size, sizes[d]) || size_is(sizes[d], 1))
            continue;
        if (size_is(*size, 1))
            *size = sizes[d];
        else if (!size_eq(*size, sizes[d]))
            return call_refuse(call, "sizes %lld and %lld do not broadcast", (long long)size->value,
                               (long long)sizes[d].value);
    }
    return true;
}

bool call_refuse(RuleCall *call, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (!call->refusal)
        call->refusal = arena_string(call->arena, text.data, text.length);
    buffer_free(&text);
    return false;
}

bool call_give_up(RuleCall *call)
{
    call->blind = true;
    return false;
}

bool call_match(RuleCall *call, Size a, Size b, const char *what)
{
    return size_eq(a, b) || call_refuse(call, "the %s differ, %lld and %lld", what,
                                        (long long)a.value, (long long)b.value);
}

bool call_afford(RuleCall *call, int64_t count)
{
    Evaluator *evaluator = call->evaluator;
    int limit = evaluator->exact           ? EXACT_LIST_LIMIT
                : eval_is_spent(evaluator) ? SHORT_LIST
                                           : LIST_LIMIT;
    if (count < 0 || count > limit)
        return call_give_up(call);
    evaluator->steps += count;
    return true;
}

bool call_takes(const RuleCall *call, const char *name)
{
    return overload_find(call->overload, name) >= 0;
}

Datum call_argument(const RuleCall *call, const char *name)
{
    return overload_argument(call->overload, call->arguments, name, datum_none());
}

bool call_has(RuleCall *call, const char *name)
{
    DatumKind kind = call_argument(call, name).kind;
    return kind == DATUM_UNKNOWN ? call_give_up(call) : kind != DATUM_NONE;
}

Tensor *call_tensor_argument(const RuleCall *call, const char *name)
{
    Datum argument = call_argument(call, name);
    return argument.kind == DATUM_TENSOR ? argument.tensor : NULL;
}

static Size read_size(RuleCall *call, Datum datum)
{
    datum = elements_item(datum);
    if (datum.kind == DATUM_INT || datum.kind == DATUM_BOOL)
        return datum.integer;
    call_give_up(call);
    return size_of(1);
}

Size call_size(RuleCall *call, const char *name, Size otherwise)
{
    Datum argument = call_argument(call, name);
    return argument.kind == DATUM_NONE ? otherwise : read_size(call, argument);
}

int64_t call_int(RuleCall *call, const char *name, int64_t otherwise)
{
    return size_fix(call_size(call, name, size_of(otherwise)));
}

Shape call_read_sizes(RuleCall *call, Datum datum)
{
    Shape shape = {0};
    if (!datum_has_items(datum)) {
        if (datum.kind != DATUM_NONE)
            shape_push(&shape, read_size(call, datum));
    } else if (datum.list->count > RANK_LIMIT) {
        call_refuse(call, "a tensor has at most %d dimensions", RANK_LIMIT);
    } else {
        for (int i = 0; i < datum.list->count; i++)
            shape_push(&shape, read_size(call, datum.list->items[i]));
    }
    return shape;
}

Shape call_sizes(RuleCall *call, const char *name)
{
    return call_read_sizes(call, call_argument(call, name));
}

const DatumList *call_tensors(RuleCall *call, const char *name)
{
    Datum argument = call_argument(call, name);
    bool known = datum_has_items(argument);
    for (int i = 0; known && i < argument.list->count; i++)
        known = argument.list->items[i].kind == DATUM_TENSOR;
    if (!known)
        call_give_up(call);
    else if (argument.list->count == 0)
        call_refuse(call, "the list of tensors is empty");
    return known && argument.list->count ? argument.list : NULL;
}

int call_wrap(RuleCall *call, int64_t dim, int rank)
{
    if (dim >= -rank && dim < rank)
        return (int)(dim < 0 ? dim + rank : dim);
    call_refuse(call, "there is no dimension %lld", (long long)dim);
    return -1;
}

int call_dim(RuleCall *call, const char *name, int rank)
{
    return call_wrap(call, call_int(call, name, 0), rank);
}

bool call_dim_set(RuleCall *call, const char *name, int rank, uint64_t *set)
{
    Shape dims = call_sizes(call, name);
    *set = 0;
    for (int i = 0; i < dims.rank; i++) {
        int dim = call_wrap(call, size_fix(dims.sizes[i]), MAX(rank, 1));
        if (dim < 0)
            return false;
        if (*set >> dim & 1)
            return call_refuse(call, "dimension %d is named twice", dim);
        *set |= UINT64_C(1) << dim;
    }
    return true;
}

Dtype call_dtype(RuleCall *call, Dtype source)
{
    if (call_has(call, "dtype")) {
        Dtype dtype = dtype_from_code(call_int(call, "dtype", 0));
        if (dtype)
            return dtype;
        call_give_up(call);
    }
    bool is_whole = dtype_class(source) <= CLASS_INTEGER;
    switch (call->overload->row->promotion) {
    case PROMOTE_FLOAT:
        return is_whole ? DTYPE_FLOAT : source;
    case PROMOTE_BOOL:
        return source == DTYPE_BYTE ? source : DTYPE_BOOL; /* any and all keep uint8 */
    case PROMOTE_LONG:
        return is_whole ? DTYPE_LONG : source;
    case PROMOTE_INDEX:
        return DTYPE_LONG;
    default:
        return source ? source : DTYPE_FLOAT;
    }
}

Device call_device(RuleCall *call, Device otherwise)
{
    Device device = call_has(call, "device") ? call_argument(call, "device").text : NULL;
    if (device && device_is_named_well(device))
        return device_resolve(device);
    if (device)
        call_refuse(call, "its device is no name such as cpu or cuda:0");
    return otherwise;
}

Tensor *call_tensor(RuleCall *call, Dtype dtype, const Size *sizes, int rank)
{
    if (rank > RANK_LIMIT)
        call_refuse(call, "a tensor has at most %d dimensions", RANK_LIMIT);
    Tensor *tensor = tensor_new(call->arena, dtype, MIN(rank, RANK_LIMIT), sizes);
    DtypeClass class = dtype_class(dtype);
    tensor->device = call->device;
    tensor->requires_grad =
        call->requires_grad && (class == CLASS_FLOATING || class == CLASS_COMPLEX);
    tensor->guessed = call->guessed;
    return tensor;
}

Datum call_size_list(RuleCall *call, const Size *sizes, int count)
{
    Datum list = datum_new_list(call->arena, DATUM_LIST, count);
    for (int i = 0; i < count; i++)
        list.list->items[i] = datum_size(sizes[i]);
    return list;
}

bool call_return(RuleCall *call, Datum result)
{
    call->results[0] = result;
    return true;
}

bool call_return_tensor(RuleCall *call, Tensor *result)
{
    return call_return(call, datum_tensor(result));
}

bool call_return_each(RuleCall *call, Tensor *model)
{
    for (int i = 1; i < call->overload->result_count; i++) {
        const char *name = call->overload->results[i].name;
        Dtype dtype = name && strcmp(name, "indices") == 0 ? DTYPE_LONG : model->dtype;
        Tensor *result = call_tensor(call, dtype, model->sizes, model->rank);
        result->strides = model->strides;
        call->results[i] = datum_tensor(result);
    }
    return call_return_tensor(call, model);
}
