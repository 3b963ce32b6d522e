#include "ir/datum.h"

#include <math.h>

Datum datum_new_list(Arena *arena, DatumKind kind, int count)
{
    DatumList *list = ARENA_NEW(arena, DatumList, 1);
    *list = (DatumList){ARENA_NEW(arena, Datum, count), count, count};
    return (Datum){kind, .list = list};
}

void datum_append(Arena *arena, DatumList *list, Datum item)
{
    if (list->count == list->capacity) {
        list->capacity = MAX(list->capacity * 2, 4);
        Datum *items = ARENA_NEW(arena, Datum, list->capacity);
        list->items = memcpy(items, list->items, sizeof(Datum) * (size_t)list->count);
    }
    list->items[list->count++] = item;
}

double datum_real(Datum number)
{
    return number.kind == DATUM_FLOAT ? number.real : (double)size_fix(number.integer);
}

Datum datum_convert(Datum number, Dtype dtype)
{
    if (!datum_is_number(number) || dtype_class(dtype) > CLASS_FLOATING)
        return (Datum){0};
    if (dtype_is_floating(dtype))
        return datum_float(datum_real(number));
    if (dtype == DTYPE_BOOL)
        return datum_bool(number.kind == DATUM_FLOAT ? number.real != 0
                                                     : !size_is(number.integer, 0));
    if (number.kind != DATUM_FLOAT)
        return datum_size(number.integer);
    return fabs(number.real) < 0x1p63 ? datum_int((int64_t)number.real) : (Datum){0};
}

Datum datum_copy(Arena *arena, Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        return datum_tensor(arena_copy(arena, datum.tensor, sizeof(Tensor)));
    if (!datum_has_items(datum))
        return datum;
    Datum copy = datum_new_list(arena, datum.kind, datum.list->count);
    for (int i = 0; i < datum.list->count; i++)
        copy.list->items[i] = datum_copy(arena, datum.list->items[i]);
    return copy;
}

void real_print(double number, Buffer *out)
{
    if (isnan(number))
        buffer_puts(out, "nan");
    else if (fabs(number) < 1e10 && number == trunc(number))
        buffer_printf(out, "%.0f.", number);
    else
        buffer_printf(out, "%.17g", number);
}

/* The fewest digits that read back as the same number, and never an integer's spelling. */
static void print_shortest(double number, Buffer *out)
{
    size_t start = out->length;
    for (int digits = 15; digits <= 17; digits++) {
        buffer_truncate(out, start);
        buffer_printf(out, "%.*g", digits, number);
        if (strtod(out->data + start, NULL) == number)
            break;
    }
    buffer_puts(out, strpbrk(out->data + start, ".en") ? "" : ".0");
}

static void print_sizes(const Size *sizes, int rank, Buffer *out)
{
    for (int d = 0; d < rank; d++) {
        buffer_puts(out, d ? ", " : "");
        buffer_int(out, sizes[d].value);
    }
}

static bool has_default_strides(const Tensor *tensor)
{
    uint64_t expected = 1;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if ((uint64_t)tensor->strides[d].value != expected)
            return false;
        expected *= (uint64_t)MAX(tensor->sizes[d].value, 1);
    }
    return true;
}

static void print_tensor(const Tensor *tensor, Buffer *out)
{
    buffer_printf(out, "%s(", dtype_name(tensor->dtype));
    print_sizes(tensor->sizes, tensor->rank, out);
    if (!has_default_strides(tensor)) {
        buffer_puts(out, ", strides=[");
        print_sizes(tensor->strides, tensor->rank, out);
        buffer_putc(out, ']');
    }
    if (tensor->requires_grad)
        buffer_puts(out, tensor->rank ? ", requires_grad=1" : "requires_grad=1");
    if (!device_is_cpu(tensor->device))
        buffer_printf(out, "%sdevice=%s", tensor->rank || tensor->requires_grad ? ", " : "",
                      tensor->device);
    buffer_putc(out, ')');
}

static void print_items(Datum datum, Buffer *out)
{
    const char *brackets = datum.kind == DATUM_LIST ? "[]" : datum.kind == DATUM_DICT ? "{}" : "()";
    buffer_putc(out, brackets[0]);
    for (int i = 0; i < datum.list->count; i++) {
        buffer_puts(out, i == 0 ? "" : datum.kind == DATUM_DICT && i % 2 ? ": " : ", ");
        datum_print(datum.list->items[i], out);
    }
    buffer_puts(out, datum.kind == DATUM_TUPLE && datum.list->count == 1 ? "," : "");
    buffer_putc(out, brackets[1]);
}

static void print_string(const char *text, Buffer *out)
{
    buffer_putc(out, '"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == 0x7f)
            buffer_printf(out, "\\%03o", *at);
        else
            buffer_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    buffer_putc(out, '"');
}

void datum_print(Datum datum, Buffer *out)
{
    switch (datum.kind) {
    case DATUM_UNKNOWN:
    case DATUM_OBJECT:
        buffer_putc(out, '?');
        break;
    case DATUM_NONE:
        buffer_puts(out, "None");
        break;
    case DATUM_BOOL:
        buffer_puts(out, datum.integer.value ? "True" : "False");
        break;
    case DATUM_INT:
        buffer_int(out, datum.integer.value);
        break;
    case DATUM_FLOAT:
        print_shortest(datum.real, out);
        break;
    case DATUM_STRING:
    case DATUM_DEVICE:
        print_string(datum.text, out);
        break;
    case DATUM_TENSOR:
        print_tensor(datum.tensor, out);
        break;
    default:
        print_items(datum, out);
    }
}

Datum datum_detach(Arena *arena, Datum datum)
{
    datum = datum_copy(arena, datum);
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        datum.list->items[i] = datum_detach(arena, datum.list->items[i]);
    if (datum.kind == DATUM_TENSOR) {
        Tensor *tensor = datum.tensor;
        tensor->sizes = arena_copy(arena, tensor->sizes, sizeof(Size) * (size_t)tensor->rank);
        tensor->strides = arena_copy(arena, tensor->strides, sizeof(Size) * (size_t)tensor->rank);
        tensor->storage = arena_copy(arena, tensor->storage, sizeof(Storage));
        if (tensor->elements)
            tensor->elements = arena_copy(arena, tensor->elements,
                                          sizeof(Datum) * (size_t)tensor_numel(tensor).value);
    }
    return datum;
}

void datum_spell_key(Datum datum, Buffer *key)
{
    buffer_putc(key, (char)datum.kind);
    if (datum.kind == DATUM_TENSOR) {
        const Tensor *tensor = datum.tensor;
        int64_t words[1 + 2 * RANK_LIMIT];
        words[0] = (tensor->rank * DTYPE_COUNT + tensor->dtype) * 2 + tensor->requires_grad;
        for (int d = 0; d < tensor->rank; d++) {
            words[1 + 2 * d] = tensor->sizes[d].value;
            words[2 + 2 * d] = tensor->strides[d].value;
        }
        buffer_append(key, words, sizeof *words * (size_t)(1 + 2 * tensor->rank));
        buffer_append(key, tensor->device, strlen(tensor->device) + 1);
    } else if (datum_has_items(datum)) {
        buffer_append(key, &datum.list->count, sizeof datum.list->count);
        for (int i = 0; i < datum.list->count; i++)
            datum_spell_key(datum.list->items[i], key);
    } else if (datum_is_number(datum)) {
        buffer_append(key, &datum.integer.value,
                      sizeof datum.integer.value); /* or the real's bits */
    } else if (datum.kind != DATUM_NONE && datum.kind != DATUM_UNKNOWN) {
        buffer_append(key, datum.text, strlen(datum.text) + 1);
    }
}
