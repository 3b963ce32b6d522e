/* The bytes of tensors. Blocks are used again, so a warm run touches no fresh pages. */
#pragma once

#include "ir/datum.h"
#include "ir/diagnostic.h"

typedef struct {
    Storage *storage;
    Storage before; /* it may belong to a constant, which outlives the run */
} Loan;

/* A zeroed Heap is empty and ready. */
typedef struct {
    VEC(Loan) loans;
    Map spares; /* by size: a list that is linked through the blocks' first bytes */
    size_t lent, lent_after_sweep;
} Heap;

/* Gives the tensor's storage bytes that can be written: new ones if it has none, and a copy if
 * its own are read-only. */
bool heap_provide(Heap *heap, const Tensor *tensor, Diagnostic *diagnostic);

/* Ends the loan of a storage's new bytes, which the caller is then to free. NULL if it has none. */
char *heap_release(Heap *heap, const Storage *storage);

/* Whether enough has been lent since the last sweep for another to be worth its time. */
bool heap_wants_sweep(const Heap *heap);
/* Takes back the new bytes that none of `roots` reaches. */
void heap_sweep(Heap *heap, const Datum *roots, int count);
/* Takes back everything, and leaves each storage, which must still exist, as it was found. */
void heap_reset(Heap *heap);
void heap_free(Heap *heap);

/* The address of a tensor's first element. */
static inline char *tensor_bytes(const Tensor *tensor)
{
    return tensor->storage->bytes + tensor->offset.value * dtype_size(tensor->dtype);
}
