/* Whole tensors of data, whatever their strides: walking, copying, making up and comparing. */
#pragma once

#include "codegen/reference/heap.h"
#include "ir/element.h"

/* A place in a tensor, which moves through it in row-major order. */
typedef struct {
    const Tensor *tensor, *shape;
    int64_t at; /* in elements from the start of the storage */
    int64_t counters[RANK_LIMIT];
} Cursor;

/* The tensor is broadcast to the sizes of `shape`, which may be itself. */
static inline Cursor cursor_over(const Tensor *tensor, const Tensor *shape)
{
    return (Cursor){tensor, shape, tensor->offset.value};
}

/* These move on to the next element. */
void cursor_advance(Cursor *cursor);
Datum cursor_read(Cursor *cursor);
void cursor_write(Cursor *cursor, Datum number);

/* A number as it is, or the first element of a tensor that has one. */
Datum data_item(Datum operand);

/* Element by element in row-major order, so only their counts have to agree. */
void data_copy(const Tensor *to, const Tensor *from);

/* Copies of tensors as they were. Zeroed, it is ready. */
typedef struct {
    Arena arena;
    Heap heap;
} Snapshots;

/* NULL if there is no memory for it. */
const Tensor *snapshot_take(Snapshots *snapshots, const Tensor *tensor);
void snapshots_free(Snapshots *snapshots); /* it is then ready again */

/* Whether a cursor may walk the tensor in the sizes of `shape`. */
bool data_broadcasts(const Tensor *tensor, const Tensor *shape);

/* Reals are normal, integers run from 1 to 9, and all depend on the seed and the name alone.
 * One whose name ends in _var is a variance, and so is not negative. */
void data_randomise(const Tensor *tensor, uint64_t seed, const char *name);

/* Whether they agree within the dtype's tolerance. If not, `difference` says where. */
bool data_agree(const Tensor *got, const Tensor *wanted, Buffer *difference);
/* The same, where an element near 0 is allowed the error of one of size `scale`, and not 1. */
bool data_agree_at_scale(const Tensor *got, const Tensor *wanted, double scale, Buffer *difference);
/* The mean magnitude of its reals, counting those that are not finite as 0. */
double data_scale(const Tensor *tensor);
/* " is GOT instead of WANTED" */
void data_print_pair(Datum got, Datum wanted, Buffer *out);
