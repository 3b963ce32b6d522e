#include "codegen/library/weights.h"

#include "codegen/library/vendor.h"
#include "ir/pages.h"

enum { ALIGNMENT = 64, BLOCK_SIZE = 64 << 20, COPIED_LIMIT = 8 << 20 };

typedef struct PackedWeight {
    RoutineOperand given;
    int64_t groups;
    bool is_transposed, slides;
    const Algorithm *algorithm;
    int width, depth, thread_count; /* which decide its panels */
    const void *format;
    float *data;
    const struct PackedWeight *next;
} PackedWeight;

static bool suits(const PackedWeight *weight, const PreparedRoutine *prepared)
{
    const RoutineOperand *given = &prepared->right.given;
    if (weight->algorithm != prepared->algorithm || weight->given.rank != given->rank ||
        weight->groups != prepared->routine.groups ||
        weight->is_transposed != prepared->routine.is_transposed ||
        weight->slides != routine_slides(&prepared->routine) ||
        memcmp(weight->given.sizes, given->sizes, sizeof given->sizes) != 0 ||
        !layout_strides_match(&weight->given, given))
        return false;
    if (weight->format)
        return weight->format == prepared->format ||
               vendor_formats_match(weight->format, prepared->format);
    return weight->width == prepared->routine.tactics.width &&
           weight->depth == prepared->routine.tactics.depth &&
           weight->thread_count == prepared->session->thread_count;
}

/* Many weights share a block, so that small ones get large pages too. */
static void *keep(const LibrarySession *session, size_t size)
{
    WeightStore *store = session->weights;
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > store->spare_size) {
        size_t block_size = MAX(size, BLOCK_SIZE);
        char *block = session_allocate(session, block_size);
        if (!block)
            return NULL;
        vec_push(&store->blocks, block);
        store->spare = block;
        store->spare_size = block_size;
    }
    store->spare += size;
    store->spare_size -= size;
    return store->spare - size;
}

static bool pack(const PreparedRoutine *prepared, void *const *buffers, float *packed)
{
    return prepared->algorithm->pack(prepared, packed,
                                     stage_read(prepared, &prepared->right, buffers));
}

/* Whether the weight's own pages can go, and its packed form then take their place. */
static bool replaces_weight(const PreparedRoutine *prepared, bool is_adopted)
{
    const Algorithm *algorithm = prepared->algorithm;
    if (prepared->session->weights->are_mapped)
        return algorithm->keeps_dtype || prepared->routine.right.dtype == DTYPE_FLOAT;
    return is_adopted && !prepared->is_stand_in && algorithm->keeps_dtype &&
           layout_is_dense(&prepared->routine.right);
}

static bool find_kept(const PreparedRoutine *prepared, void *const *buffers, float **packed)
{
    WeightStore *store = prepared->session->weights;
    void *address = buffers[prepared->right.given.buffer];
    MapEntry *entry = map_insert(&store->forms, &address, sizeof address);
    for (const PackedWeight *weight = entry->pointer; weight && !*packed; weight = weight->next)
        *packed = suits(weight, prepared) ? weight->data : NULL;
    if (*packed)
        return true;
    MapEntry *adopted = map_find(&store->adopted, &address, sizeof address);
    if (adopted && adopted->number)
        return diagnose(prepared->session->diagnostic,
                        "a weight that was given up is needed in another form");
    bool replaces = replaces_weight(prepared, adopted);
    if (!replaces && store->copied_size + prepared->packed_size > COPIED_LIMIT)
        return true;
    PackedWeight weight = {prepared->right.given,
                           prepared->routine.groups,
                           prepared->routine.is_transposed,
                           routine_slides(&prepared->routine),
                           prepared->algorithm,
                           prepared->routine.tactics.width,
                           prepared->routine.tactics.depth,
                           prepared->session->thread_count,
                           prepared->format,
                           keep(prepared->session, prepared->packed_size),
                           entry->pointer};
    if (!weight.data || !pack(prepared, buffers, weight.data))
        return false;
    entry->pointer = arena_copy(&store->forms.keys, &weight, sizeof weight);
    store->copied_size += replaces ? 0 : prepared->packed_size;
    if (replaces && adopted)
        adopted->number = true;
    if (replaces)
        pages_let_go(address,
                     (size_t)(element_bytes(weight.given.dtype) * layout_span(&weight.given)));
    *packed = weight.data;
    return true;
}

bool weight_find_packed(const PreparedRoutine *prepared, void *const *buffers, float **packed)
{
    bool ok = true;
    *packed = NULL;
    if (prepared->routine.is_packed) {
        pthread_mutex_lock(&prepared->session->weights->lock);
        ok = find_kept(prepared, buffers, packed);
        pthread_mutex_unlock(&prepared->session->weights->lock);
    }
    if (!ok || *packed || prepared->packs_as_it_goes)
        return ok;
    *packed = session_scratch(prepared, prepared->packed_offset);
    return pack(prepared, buffers, *packed);
}

void weights_adopt(LibrarySession *session, void *weight)
{
    map_insert(&session->weights->adopted, &weight, sizeof weight);
}

void weights_clear(WeightStore *store)
{
    FOR_EACH (block, &store->blocks)
        free(*block);
    vec_free(&store->blocks);
    map_free(&store->forms);
    map_free(&store->adopted);
    store->spare_size = store->copied_size = 0;
}
