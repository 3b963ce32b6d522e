/* Convolutions. oneDNN always sees them channels-last, for which it has tuned code at every shape,
 * where other plain layouts can fall to reference loops that are hundreds of times slower. */
#include "codegen/library/primitive.h"

struct Convolution {
    Primitive convolve, pack;
    size_t weight_offset; /* in the scratch, of one that must be packed for every run */
};

/* One of the forms in which the elements at an address have been needed. */
struct PackedWeight {
    const PreparedRoutine *first_user;
    float *data;
    const PackedWeight *next;
};

/* oneDNN's order is [groups,] outputs, inputs, kernel..., also where it is transposed. */
static RoutineOperand arrange_weight(const Routine *shape)
{
    const RoutineOperand *given = &shape->right;
    RoutineOperand weight = {DTYPE_FLOAT, given->buffer};
    int64_t run = given->sizes[0] / shape->groups;
    if (shape->groups > 1) {
        weight.sizes[0] = shape->groups;
        weight.strides[weight.rank++] = run * given->strides[0];
    }
    for (int i = 0; i < given->rank; i++) {
        int from = shape->is_transposed && i < 2 ? 1 - i : i;
        weight.sizes[weight.rank] = from == 0 ? run : given->sizes[from];
        weight.strides[weight.rank++] = given->strides[from];
    }
    return weight;
}

static size_t packed_size(const Convolution *convolution)
{
    return dnnl_memory_desc_get_size(convolution->convolve.formats[ROLE_WEIGHT]);
}

bool convolution_create(PreparedRoutine *prepared, const Routine *shape, Diagnostic *diagnostic)
{
    Convolution *convolution = ARENA_NEW(&prepared->session->arena, Convolution, 1);
    RoutineOperand weight = arrange_weight(shape);
    prepared->convolution = convolution;
    prepared->bias = stage_rows(prepared, &shape->bias);
    prepared->right =
        layout_is_dense(&weight) ? stage_in_place(&weight) : stage_rows(prepared, &weight);
    if (!primitive_convolution(prepared, shape, &weight, &convolution->convolve, diagnostic))
        return false;
    if (!prepared->routine.is_packed)
        convolution->weight_offset = session_reserve(prepared, packed_size(convolution));
    return primitive_reorder(prepared, &prepared->right.used,
                             convolution->convolve.formats[ROLE_WEIGHT], &convolution->pack,
                             diagnostic);
}

/* oneDNN lets a transposed result run on by less than a stride, so more takes zeros in the input.
 */
static void lengthen_input(Routine *shape)
{
    for (int i = 0; i < shape->left.rank - 2; i++) {
        int64_t zeros = MAX(0, -shape->padding_after[i] / shape->stride[i]);
        shape->left.sizes[2 + i] += zeros;
        shape->padding_after[i] += zeros * shape->stride[i];
    }
}

bool convolution_prepare(PreparedRoutine *prepared, Diagnostic *diagnostic)
{
    Routine shape = prepared->routine;
    if (shape.is_transposed)
        lengthen_input(&shape);
    shape.left = layout_dense(&shape.left, 1);
    shape.result = layout_dense(&shape.result, 1);
    prepared->left = stage_as(prepared, &prepared->routine.left, shape.left);
    prepared->result = stage_as(prepared, &prepared->routine.result, shape.result);
    return convolution_create(prepared, &shape, diagnostic);
}

static bool pack(const PreparedRoutine *prepared, void *const *buffers, float *packed,
                 Diagnostic *diagnostic)
{
    float *addresses[ROLE_COUNT] = {
        [ROLE_SOURCE] = stage_read(prepared, &prepared->right, buffers), [ROLE_RESULT] = packed};
    return primitive_run(prepared->session, &prepared->convolution->pack, addresses, diagnostic);
}

/* Equal formats have equal sizes. */
static bool pack_alike(const PreparedRoutine *a, const PreparedRoutine *b)
{
    return dnnl_memory_desc_equal(a->convolution->convolve.formats[ROLE_WEIGHT],
                                  b->convolution->convolve.formats[ROLE_WEIGHT]) &&
           layout_strides_match(&a->right.given, &b->right.given);
}

static float *pack_once(const PreparedRoutine *prepared, void *const *buffers,
                        Diagnostic *diagnostic)
{
    LibrarySession *session = prepared->session;
    const void *address = buffers[prepared->right.given.buffer];
    const MapEntry *entry = map_find(&session->weights, &address, sizeof address);
    const PackedWeight *first = entry ? entry->pointer : NULL;
    for (const PackedWeight *weight = first; weight; weight = weight->next)
        if (pack_alike(weight->first_user, prepared))
            return weight->data;

    float *data = session_allocate(packed_size(prepared->convolution), diagnostic);
    if (!data)
        return NULL;
    vec_push(&session->blocks, data);
    if (!pack(prepared, buffers, data, diagnostic))
        return NULL;
    map_insert(&session->weights, &address, sizeof address)->pointer =
        arena_copy(&session->arena, &(PackedWeight){prepared, data, first}, sizeof(PackedWeight));
    return data;
}

static float *pack_again(const PreparedRoutine *prepared, void *const *buffers,
                         Diagnostic *diagnostic)
{
    float *data = (float *)(prepared->session->scratch + prepared->convolution->weight_offset);
    return pack(prepared, buffers, data, diagnostic) ? data : NULL;
}

bool convolution_run(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic)
{
    float *weight =
        (prepared->routine.is_packed ? pack_once : pack_again)(prepared, buffers, diagnostic);
    if (!weight)
        return false;
    float *addresses[ROLE_COUNT] = {[ROLE_SOURCE] = stage_read(prepared, &prepared->left, buffers),
                                    [ROLE_WEIGHT] = weight,
                                    [ROLE_BIAS] = stage_read(prepared, &prepared->bias, buffers),
                                    [ROLE_RESULT] =
                                        stage_address(prepared, &prepared->result, buffers)};
    return primitive_run(prepared->session, &prepared->convolution->convolve, addresses,
                         diagnostic);
}
