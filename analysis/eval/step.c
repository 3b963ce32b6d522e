#include "analysis/eval/step.h"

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

bool shape_broadcast(Step *step, Shape *shape, const Size *sizes, int rank)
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
            return step_refuse(step, "sizes %lld and %lld do not broadcast", (long long)size->value,
                               (long long)sizes[d].value);
    }
    return true;
}

bool step_refuse(Step *step, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (!step->refusal)
        step->refusal = arena_string(step->arena, text.data, text.length);
    buffer_free(&text);
    return false;
}

bool step_give_up(Step *step)
{
    step->blind = true;
    return false;
}

bool step_match(Step *step, Size a, Size b, const char *what)
{
    return size_eq(a, b) || step_refuse(step, "the %s differ, %lld and %lld", what,
                                        (long long)a.value, (long long)b.value);
}

bool step_afford(Step *step, int64_t count)
{
    Evaluator *evaluator = step->evaluator;
    int limit = evaluator->exact           ? EXACT_LIST_LIMIT
                : eval_is_spent(evaluator) ? SHORT_LIST
                                           : LIST_LIMIT;
    if (count < 0 || count > limit)
        return step_give_up(step);
    evaluator->steps += count;
    return true;
}

bool step_is(const Step *step, const char *prefix)
{
    return strncmp(step->overload->row->schema, prefix, strlen(prefix)) == 0;
}

Datum step_argument(const Step *step, const char *name)
{
    int index = overload_find(step->overload, name);
    return index < 0 ? datum_none() : step->arguments[index];
}

bool step_has(Step *step, const char *name)
{
    DatumKind kind = step_argument(step, name).kind;
    return kind == DATUM_UNKNOWN ? step_give_up(step) : kind != DATUM_NONE;
}

Tensor *step_tensor_argument(const Step *step, const char *name)
{
    Datum argument = step_argument(step, name);
    return argument.kind == DATUM_TENSOR ? argument.tensor : NULL;
}

static Size read_size(Step *step, Datum datum)
{
    datum = elements_item(datum);
    if (datum.kind == DATUM_INT || datum.kind == DATUM_BOOL)
        return datum.integer;
    step_give_up(step);
    return size_of(1);
}

Size step_size(Step *step, const char *name, Size otherwise)
{
    Datum argument = step_argument(step, name);
    return argument.kind == DATUM_NONE ? otherwise : read_size(step, argument);
}

int64_t step_int(Step *step, const char *name, int64_t otherwise)
{
    return size_fix(step_size(step, name, size_of(otherwise)));
}

Shape step_read_sizes(Step *step, Datum datum)
{
    Shape shape = {0};
    if (!datum_has_items(datum)) {
        if (datum.kind != DATUM_NONE)
            shape_push(&shape, read_size(step, datum));
    } else if (datum.list->count > RANK_LIMIT) {
        step_refuse(step, "a tensor has at most %d dimensions", RANK_LIMIT);
    } else {
        for (int i = 0; i < datum.list->count; i++)
            shape_push(&shape, read_size(step, datum.list->items[i]));
    }
    return shape;
}

Shape step_sizes(Step *step, const char *name)
{
    return step_read_sizes(step, step_argument(step, name));
}

const DatumList *step_tensors(Step *step, const char *name)
{
    Datum argument = step_argument(step, name);
    bool known = datum_has_items(argument);
    for (int i = 0; known && i < argument.list->count; i++)
        known = argument.list->items[i].kind == DATUM_TENSOR;
    if (!known)
        step_give_up(step);
    else if (argument.list->count == 0)
        step_refuse(step, "the list of tensors is empty");
    return known && argument.list->count ? argument.list : NULL;
}

int step_wrap(Step *step, int64_t dim, int rank)
{
    if (dim >= -rank && dim < rank)
        return (int)(dim < 0 ? dim + rank : dim);
    step_refuse(step, "there is no dimension %lld", (long long)dim);
    return -1;
}

int step_dim(Step *step, const char *name, int rank)
{
    return step_wrap(step, step_int(step, name, 0), rank);
}

bool step_dim_set(Step *step, const char *name, int rank, uint64_t *set)
{
    Shape dims = step_sizes(step, name);
    *set = 0;
    for (int i = 0; i < dims.rank; i++) {
        int dim = step_wrap(step, size_fix(dims.sizes[i]), MAX(rank, 1));
        if (dim < 0)
            return false;
        if (*set >> dim & 1)
            return step_refuse(step, "dimension %d is named twice", dim);
        *set |= UINT64_C(1) << dim;
    }
    return true;
}

Dtype step_dtype(Step *step, Dtype source)
{
    if (step_has(step, "dtype")) {
        Dtype dtype = dtype_from_code(step_int(step, "dtype", 0));
        if (dtype)
            return dtype;
        step_give_up(step);
    }
    bool is_whole = dtype_class(source) <= CLASS_INTEGER;
    switch (step->overload->row->promotion) {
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

Device step_device(Step *step, Device otherwise)
{
    Device device = step_has(step, "device") ? step_argument(step, "device").text : NULL;
    if (device && device_is_named_well(device))
        return device_resolve(device);
    if (device)
        step_refuse(step, "its device is no name such as cpu or cuda:0");
    return otherwise;
}

Tensor *step_tensor(Step *step, Dtype dtype, const Size *sizes, int rank)
{
    if (rank > RANK_LIMIT)
        step_refuse(step, "a tensor has at most %d dimensions", RANK_LIMIT);
    Tensor *tensor = tensor_new(step->arena, dtype, MIN(rank, RANK_LIMIT), sizes);
    DtypeClass class = dtype_class(dtype);
    tensor->device = step->device;
    tensor->requires_grad =
        step->requires_grad && (class == CLASS_FLOATING || class == CLASS_COMPLEX);
    tensor->guessed = step->guessed;
    return tensor;
}

Datum step_size_list(Step *step, const Size *sizes, int count)
{
    Datum list = datum_new_list(step->arena, DATUM_LIST, count);
    for (int i = 0; i < count; i++)
        list.list->items[i] = datum_size(sizes[i]);
    return list;
}

bool step_return(Step *step, Datum result)
{
    step->results[0] = result;
    return true;
}

bool step_return_tensor(Step *step, Tensor *result)
{
    return step_return(step, datum_tensor(result));
}

bool step_return_each(Step *step, Tensor *model)
{
    for (int i = 1; i < step->overload->result_count; i++) {
        const char *name = step->overload->results[i].name;
        Dtype dtype = name && strcmp(name, "indices") == 0 ? DTYPE_LONG : model->dtype;
        Tensor *result = step_tensor(step, dtype, model->sizes, model->rank);
        result->strides = model->strides;
        step->results[i] = datum_tensor(result);
    }
    return step_return_tensor(step, model);
}
