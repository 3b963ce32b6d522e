/* The elements of small tensors. A traced graph does its arithmetic on sizes in them. */
#include <float.h>
#include <math.h>

#include "analysis/eval/internal.h"
#include "ir/element.h"

typedef struct Follower {
    Tensor *tensor;
    const struct Follower *next;
} Follower;

/* A tensor of symbolic size is not followed: that would pin the symbol for no good reason. */
int elements_count(const Tensor *tensor)
{
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++) {
        Size size = tensor->sizes[d];
        if (size.expr || size.value < 0 || size.value > SMALL_TENSOR_LIMIT ||
            (count *= size.value) > SMALL_TENSOR_LIMIT)
            return -1;
    }
    return (int)count;
}

Datum elements_item(Datum datum)
{
    if (datum.kind != DATUM_TENSOR)
        return datum_is_number(datum) ? datum : (Datum){0};
    const Tensor *tensor = datum.tensor;
    return tensor->elements && elements_count(tensor) == 1 ? tensor->elements[0] : (Datum){0};
}

Datum *elements_new(Arena *arena, Tensor *tensor)
{
    int count = elements_count(tensor);
    Datum *elements = count < 0 ? NULL : ARENA_NEW(arena, Datum, count);
    tensor->elements = elements;
    return elements;
}

Datum elements_convert(Datum number, Dtype dtype)
{
    Datum element = datum_convert(number, dtype);
    if (element.kind == DATUM_FLOAT && dtype != DTYPE_DOUBLE) {
        bool fits = dtype == DTYPE_FLOAT && !(fabs(element.real) > FLT_MAX);
        return fits ? datum_float((float)element.real) : (Datum){0};
    }
    if (element.kind != DATUM_INT || dtype == DTYPE_LONG)
        return element;
    int64_t end = INT64_C(1) << (8 * dtype_size(dtype) - 1 - (dtype == DTYPE_UINT64));
    int64_t start = dtype == DTYPE_BYTE || dtype >= DTYPE_UINT16 ? 0 : -end;
    return element.integer.value >= start && element.integer.value < end ? element : (Datum){0};
}

/* Where in its storage a tensor keeps the element that is `index`th in row-major order. */
static Size place_of(const Tensor *tensor, int64_t index)
{
    Size place = tensor->offset;
    for (int d = tensor->rank - 1; d >= 0; index /= tensor->sizes[d--].value)
        place =
            size_add(place, size_mul(tensor->strides[d], size_of(index % tensor->sizes[d].value)));
    return place;
}

/* From its bytes, if it has any and they will not change. */
static void load_elements(Arena *arena, Tensor *tensor)
{
    const Storage *storage = tensor->storage;
    if (tensor->elements || !storage->bytes || !storage->read_only ||
        !element_is_supported(tensor->dtype))
        return;
    Datum *elements = elements_new(arena, tensor);
    size_t size = (size_t)dtype_size(tensor->dtype);
    for (int i = 0; elements && i < elements_count(tensor); i++) {
        size_t place = (size_t)place_of(tensor, i).value;
        if (place < storage->size / size)
            elements[i] = element_load(tensor->dtype, storage->bytes, (int64_t)place);
    }
}

void elements_of_view(Arena *arena, Tensor *view, const Tensor *base)
{
    Datum *elements =
        base->elements && view->dtype == base->dtype ? elements_new(arena, view) : NULL;
    for (int i = 0; elements && i < elements_count(view); i++) {
        Size place = place_of(view, i);
        for (int j = 0; j < elements_count(base); j++) {
            if (size_same(place_of(base, j), place))
                elements[i] = base->elements[j];
        }
    }
}

/* The element of `operand` that broadcasts to the result's `index`th. */
static Datum broadcast_element(const Tensor *operand, const Tensor *result, int64_t index)
{
    if (!operand->elements || operand->rank > result->rank || elements_count(operand) <= 0)
        return (Datum){0};
    int64_t place = 0, stride = 1;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t size = result->sizes[result->rank - back].value;
        int64_t own = operand->sizes[operand->rank - back].value;
        place += index % size % own * stride;
        stride *= own;
        index /= size;
    }
    return operand->elements[place];
}

static bool reads_unknown_tensor(const Formula *formula, const Datum *arguments)
{
    if (formula->op == FORMULA_ARGUMENT) {
        Datum argument = arguments[formula->argument];
        return argument.kind == DATUM_TENSOR && !argument.tensor->elements;
    }
    for (int i = 0; i < COUNT_OF(formula->operands) && formula->operands[i]; i++) {
        if (reads_unknown_tensor(formula->operands[i], arguments))
            return true;
    }
    return false;
}

void elements_of_formula(Evaluator *evaluator, Tensor *result, Dtype dtype)
{
    const Overload *overload = evaluator->overload;
    const Datum *arguments = evaluator->arguments;
    int count = elements_count(result);
    if (count < 0 || !overload->formula || reads_unknown_tensor(overload->formula, arguments))
        return;
    bool is_wide = overload->row->flags & OP_BOUNDS && dtype_class(dtype) == CLASS_INTEGER;
    bool spares = evaluator->spares_symbols && (dtype_class(dtype) != CLASS_INTEGER ||
                                                dtype_class(result->dtype) != CLASS_INTEGER);
    Datum *elements = elements_new(&evaluator->arena, result);
    for (int i = 0; i < count; i++) {
        Datum numbers[PARAMETER_LIMIT];
        for (int a = 0; a < overload->parameter_count; a++) {
            numbers[a] = arguments[a].kind == DATUM_TENSOR
                             ? broadcast_element(arguments[a].tensor, result, i)
                             : arguments[a];
            if (spares && numbers[a].kind == DATUM_INT && numbers[a].integer.expr) {
                numbers[a] = (Datum){0};
                evaluator->has_spared = true;
            }
            if (datum_is_number(numbers[a]))
                numbers[a] = elements_convert(numbers[a], is_wide ? DTYPE_LONG : dtype);
        }
        elements[i] = elements_convert(formula_evaluate(overload->formula, numbers), result->dtype);
    }
}

void elements_watch(Evaluator *evaluator, Tensor *tensor)
{
    MapEntry *entry =
        map_insert(&evaluator->followers, (void *)&tensor->storage, sizeof(Storage *));
    Follower follower = {tensor, entry->pointer};
    if (!follower.next || follower.next->tensor != tensor)
        entry->pointer = arena_copy(&evaluator->arena, &follower, sizeof follower);
}

void elements_forget(Evaluator *evaluator, const Storage *storage)
{
    MapEntry *entry = map_find(&evaluator->followers, (void *)&storage, sizeof(Storage *));
    if (!entry)
        return;
    for (const Follower *follower = entry->pointer; follower; follower = follower->next)
        follower->tensor->elements = NULL;
    entry->pointer = NULL;
}

Datum eval_find_tensor(Arena *arena, const Map *tensors, const char *name)
{
    const MapEntry *entry = tensors && name ? map_find(tensors, name, strlen(name)) : NULL;
    if (!entry)
        return (Datum){0};
    Tensor *tensor = arena_copy(arena, entry->pointer, sizeof *tensor);
    load_elements(arena, tensor);
    return datum_tensor(tensor);
}
