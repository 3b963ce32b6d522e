/* Packed weights. One that never changes is packed at its first use, once for each form needed. */
#include "codegen/library/session.h"

typedef struct PackedWeight {
    const PreparedRoutine *first_user;
    float *data;
    const struct PackedWeight *next;
} PackedWeight;

static bool pack_alike(const PreparedRoutine *a, const PreparedRoutine *b)
{
    const RoutineOperand *left = &a->right.given, *right = &b->right.given;
    const RoutineTactics *own = &a->routine.tactics, *other = &b->routine.tactics;
    if (own->method != other->method || left->rank != right->rank ||
        memcmp(left->sizes, right->sizes, sizeof left->sizes) != 0 ||
        !layout_strides_match(left, right))
        return false;
    return a->format ? dnnl_memory_desc_equal(a->format, b->format) : own->width == other->width;
}

static bool pack(const PreparedRoutine *prepared, void *const *buffers, float *packed)
{
    return prepared->algorithm->pack(prepared, packed,
                                     stage_read(prepared, &prepared->right, buffers));
}

float *weight_packed(const PreparedRoutine *prepared, void *const *buffers)
{
    if (!prepared->routine.is_packed) {
        float *data = session_scratch(prepared, prepared->packed_offset);
        return pack(prepared, buffers, data) ? data : NULL;
    }
    LibrarySession *session = prepared->session;
    const void *address = buffers[prepared->right.given.buffer];
    const MapEntry *entry = map_find(&session->weights, &address, sizeof address);
    const PackedWeight *first = entry ? entry->pointer : NULL;
    for (const PackedWeight *weight = first; weight; weight = weight->next) {
        if (weight->first_user == prepared || pack_alike(weight->first_user, prepared))
            return weight->data;
    }
    float *data = session_keep(session, prepared->packed_size);
    if (!data || !pack(prepared, buffers, data))
        return NULL;
    map_insert(&session->weights, &address, sizeof address)->pointer =
        arena_copy(&session->arena, &(PackedWeight){prepared, data, first}, sizeof(PackedWeight));
    return data;
}
