#include "codegen/reference/data.h"

#include <inttypes.h>
#include <math.h>

void cursor_advance(Cursor *cursor)
{
    const Tensor *tensor = cursor->tensor, *shape = cursor->shape;
    for (int d = shape->rank - 1, own = tensor->rank - 1; own >= 0 && d >= 0; d--, own--) {
        int64_t stride = tensor->sizes[own].value == 1 ? 0 : tensor->strides[own].value;
        if (++cursor->counters[d] < shape->sizes[d].value) {
            cursor->at += stride;
            return;
        }
        cursor->at -= stride * (cursor->counters[d] - 1);
        cursor->counters[d] = 0;
    }
}

Datum cursor_read(Cursor *cursor)
{
    Datum number = element_load(cursor->tensor->dtype, cursor->tensor->storage->bytes, cursor->at);
    cursor_advance(cursor);
    return number;
}

void cursor_write(Cursor *cursor, Datum number)
{
    element_store(cursor->tensor->dtype, cursor->tensor->storage->bytes, cursor->at, number);
    cursor_advance(cursor);
}

Datum data_item(Datum operand)
{
    return operand.kind == DATUM_TENSOR
               ? element_load(operand.tensor->dtype, tensor_bytes(operand.tensor), 0)
               : operand;
}

/* Whether each is one run of bytes, with its elements in the same order as the other's. */
static bool lie_alike(const Tensor *a, const Tensor *b)
{
    if (tensor_is_contiguous(a) && tensor_is_contiguous(b))
        return true;
    bool alike = tensor_same_sizes(a, b) && tensor_is_dense(a);
    for (int d = 0; alike && d < a->rank; d++)
        alike = a->sizes[d].value == 1 || a->strides[d].value == b->strides[d].value;
    return alike;
}

void data_copy(const Tensor *to, const Tensor *from)
{
    int64_t count = tensor_numel(from).value;
    if (count && to->dtype == from->dtype && lie_alike(to, from)) {
        memmove(tensor_bytes(to), tensor_bytes(from), (size_t)(count * dtype_size(to->dtype)));
        return;
    }
    Arena arena = {0};
    to = tensor_as_reals(&arena, to);
    from = tensor_as_reals(&arena, from);
    Cursor reader = cursor_over(from, from);
    Cursor writer = cursor_over(to, to);
    for (count = tensor_numel(from).value; count > 0; count--)
        cursor_write(&writer, cursor_read(&reader));
    arena_free(&arena);
}

const Tensor *snapshot_take(Snapshots *snapshots, const Tensor *tensor)
{
    Size sizes[RANK_LIMIT] = {0}; /* with no symbols, which may not last as long */
    for (int d = 0; d < tensor->rank; d++)
        sizes[d] = size_of(tensor->sizes[d].value);
    Tensor *copy = tensor_new(&snapshots->arena, tensor->dtype, tensor->rank, sizes);
    if (!heap_provide(&snapshots->heap, copy, &(Diagnostic){0}))
        return NULL;
    data_copy(copy, tensor);
    return copy;
}

void snapshots_free(Snapshots *snapshots)
{
    heap_free(&snapshots->heap);
    arena_free(&snapshots->arena);
    *snapshots = (Snapshots){0};
}

bool data_broadcasts(const Tensor *tensor, const Tensor *shape)
{
    bool fits = tensor->rank <= shape->rank;
    for (int back = 1; fits && back <= tensor->rank; back++) {
        int64_t size = tensor->sizes[tensor->rank - back].value;
        fits = size == 1 || size == shape->sizes[shape->rank - back].value;
    }
    return fits;
}

/* Above zero and at most one, from the high bits of Knuth's MMIX generator. */
static double uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)((*state >> 11) + 1) * 0x1p-53;
}

/* Marsaglia's polar method, which gives two at a time. */
static void draw_normals(uint64_t *state, double normals[2])
{
    double x, y, square;
    do {
        x = 2 * uniform(state) - 1;
        y = 2 * uniform(state) - 1;
        square = x * x + y * y;
    } while (square >= 1 || square == 0);
    double scale = sqrt(-2 * log(square) / square);
    normals[0] = x * scale;
    normals[1] = y * scale;
}

static Datum draw_whole(Dtype dtype, uint64_t *state)
{
    double draw = uniform(state);
    return dtype == DTYPE_BOOL ? datum_bool(draw > 0.5) : datum_int((int64_t)ceil(9 * draw));
}

void data_randomise(const Tensor *tensor, uint64_t seed, const char *name)
{
    const char *suffix = strrchr(name, '_');
    bool is_variance = suffix && strcmp(suffix, "_var") == 0;
    uint64_t state = seed;
    for (; *name; name++) {
        state ^= (uint64_t)(unsigned char)*name << 24;
        uniform(&state);
    }
    Arena arena = {0};
    tensor = tensor_as_reals(&arena, tensor);
    Cursor writer = cursor_over(tensor, tensor);
    bool is_real = dtype_is_floating(tensor->dtype);
    double normals[2] = {0};
    for (int64_t i = 0, count = tensor_numel(tensor).value; i < count; i++) {
        if (is_real && i % 2 == 0)
            draw_normals(&state, normals);
        double real = is_variance ? fabs(normals[i % 2]) : normals[i % 2];
        cursor_write(&writer, is_real ? datum_float(real) : draw_whole(tensor->dtype, &state));
    }
    arena_free(&arena);
}

static bool is_close(Datum got, Datum wanted, Dtype dtype, double scale)
{
    if (wanted.kind != DATUM_FLOAT)
        return got.integer.value == wanted.integer.value;
    if (!isfinite(wanted.real))
        return got.real == wanted.real || (isnan(got.real) && isnan(wanted.real));
    double tolerance = dtype == DTYPE_DOUBLE  ? 1e-7
                       : dtype == DTYPE_FLOAT ? 1e-4
                       : dtype == DTYPE_HALF  ? 2e-3
                                              : 2e-2;
    return fabs(got.real - wanted.real) <= tolerance * (scale + fabs(wanted.real));
}

void data_print_pair(Datum got, Datum wanted, Buffer *out)
{
    buffer_puts(out, " is ");
    datum_print(got, out);
    buffer_puts(out, " instead of ");
    datum_print(wanted, out);
}

bool data_agree_at_scale(const Tensor *got, const Tensor *wanted, double scale, Buffer *difference)
{
    if (got->dtype != wanted->dtype || !tensor_same_sizes(got, wanted)) {
        buffer_puts(difference, "its type");
        data_print_pair(datum_tensor((Tensor *)got), datum_tensor((Tensor *)wanted), difference);
        return false;
    }
    Arena arena = {0};
    got = tensor_as_reals(&arena, got);
    wanted = tensor_as_reals(&arena, wanted);
    Cursor left = cursor_over(got, got);
    Cursor right = cursor_over(wanted, wanted);
    int64_t count = tensor_numel(got).value, misses = 0;
    for (int64_t i = 0; i < count; i++) {
        Datum a = cursor_read(&left), b = cursor_read(&right);
        if (!is_close(a, b, got->dtype, scale) && !misses++) {
            buffer_printf(difference, "element %" PRId64, i);
            data_print_pair(a, b, difference);
        }
    }
    if (misses)
        buffer_printf(difference, " (%" PRId64 " of %" PRId64 " differ)", misses, count);
    arena_free(&arena);
    return misses == 0;
}

bool data_agree(const Tensor *got, const Tensor *wanted, Buffer *difference)
{
    return data_agree_at_scale(got, wanted, 1, difference);
}

double data_scale(const Tensor *tensor)
{
    Arena arena = {0};
    tensor = tensor_as_reals(&arena, tensor);
    Cursor reader = cursor_over(tensor, tensor);
    int64_t count = tensor_numel(tensor).value;
    double mean = 0;
    for (int64_t i = 0; i < count; i++) {
        Datum element = cursor_read(&reader);
        if (element.kind == DATUM_FLOAT && isfinite(element.real))
            mean += fabs(element.real) / (double)count;
    }
    arena_free(&arena);
    return mean;
}
