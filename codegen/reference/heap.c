#include "codegen/reference/heap.h"

enum { ALIGNMENT = 64, SWEEP_MINIMUM = 64 << 20 };

static size_t block_size(size_t size)
{
    return (size / ALIGNMENT + 1) * ALIGNMENT;
}

static char *take_block(Heap *heap, size_t size)
{
    MapEntry *spares = map_find(&heap->spares, &size, sizeof size);
    if (!spares || !spares->pointer)
        return memory_allocate_block(size);
    char *block = (char *)spares->pointer;
    spares->pointer = *(void **)block;
    return block;
}

static void take_back(Heap *heap, const Loan *loan)
{
    size_t size = block_size(loan->storage->size);
    MapEntry *spares = map_insert(&heap->spares, &size, sizeof size);
    *(const void **)loan->storage->bytes = spares->pointer;
    spares->pointer = loan->storage->bytes;
    heap->lent -= loan->storage->size;
    *loan->storage = loan->before;
}

static void free_spares(Heap *heap)
{
    for (uint32_t i = 0; i < heap->spares.capacity; i++) {
        for (void *block = (void *)heap->spares.entries[i].pointer, *next; block; block = next) {
            next = *(void **)block;
            free(block);
        }
    }
    map_free(&heap->spares);
}

static bool fits_machine(const Heap *heap, size_t size)
{
    size_t memory = memory_of_machine();
    return size < memory && heap->lent < memory - size;
}

bool heap_provide(Heap *heap, const Tensor *tensor, Diagnostic *diagnostic)
{
    Storage *storage = tensor->storage;
    if (storage->bytes && !storage->read_only)
        return true;
    size_t size = storage->bytes ? storage->size : tensor_span(tensor);
    bool fits = size < SWEEP_MINIMUM || fits_machine(heap, size);
    char *block = fits ? take_block(heap, block_size(size)) : NULL;
    if (!block) {
        Buffer amount = {0};
        buffer_byte_count(&amount, (double)size);
        diagnose(diagnostic, "there is not enough memory for a tensor of %s", amount.data);
        buffer_free(&amount);
        return false;
    }
    if (storage->bytes)
        memcpy(block, storage->bytes, size);
    vec_push(&heap->loans, (Loan){storage, *storage});
    *storage = (Storage){block, size};
    heap->lent += size;
    return true;
}

char *heap_release(Heap *heap, const Storage *storage)
{
    for (int i = heap->loans.count - 1; i >= 0; i--) {
        if (heap->loans.items[i].storage != storage)
            continue;
        heap->loans.items[i] = vec_pop(&heap->loans);
        heap->lent -= storage->size;
        return storage->bytes;
    }
    return NULL;
}

bool heap_wants_sweep(const Heap *heap)
{
    return heap->lent > 2 * heap->lent_after_sweep + SWEEP_MINIMUM;
}

/* `reached` gains the address of each storage and list. */
static void mark(Map *reached, const Datum *data, int count)
{
    for (const Datum *datum = data; datum < data + count; datum++) {
        bool has_items = datum_has_items(*datum);
        if (!has_items && datum->kind != DATUM_TENSOR)
            continue;
        const void *address = has_items ? (void *)datum->list : (void *)datum->tensor->storage;
        if (!map_insert(reached, &address, sizeof address)->number++ && has_items)
            mark(reached, datum->list->items, datum->list->count);
    }
}

void heap_sweep(Heap *heap, const Datum *roots, int count)
{
    Map reached = {0};
    mark(&reached, roots, count);
    free_spares(heap); /* nobody has asked for those sizes lately */
    int kept = 0;
    FOR_EACH (loan, &heap->loans) {
        const void *address = loan->storage;
        if (loan->before.bytes || map_find(&reached, &address, sizeof address))
            heap->loans.items[kept++] = *loan;
        else
            take_back(heap, loan);
    }
    heap->loans.count = kept;
    heap->lent_after_sweep = heap->lent;
    map_free(&reached);
}

void heap_reset(Heap *heap)
{
    while (heap->loans.count)
        take_back(heap, &vec_pop(&heap->loans));
}

void heap_free(Heap *heap)
{
    heap_reset(heap);
    free_spares(heap);
    vec_free(&heap->loans);
}
