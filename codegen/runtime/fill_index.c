/* Indexing by tensors and masks, as in x[rows, :, mask]. */
#include "codegen/runtime/fillers.h"
#include "codegen/runtime/lanes.h"
#include "codegen/runtime/places.h"

/* One index tensor of aten::index. It steers `covered` dimensions of self, from `dim` on. */
typedef struct {
    const Tensor *tensor;
    int dim, covered;
    bool is_mask;
    VEC(int64_t) picked; /* by a mask: places in it, in row-major order */
} Subscript;

typedef struct {
    Subscript items[RANK_LIMIT];
    int count;
    uint64_t dims; /* of self, that are indexed */
} Subscripts;

static bool read_subscripts(const Evaluator *evaluator, Subscripts *subscripts)
{
    const DatumList *list = eval_argument(evaluator, "indices").list;
    for (int i = 0, dim = 0; i < list->count; i++, dim++) {
        if (list->items[i].kind != DATUM_TENSOR)
            continue;
        const Tensor *tensor = list->items[i].tensor;
        bool is_mask = tensor->dtype == DTYPE_BOOL || tensor->dtype == DTYPE_BYTE;
        int64_t size = place_extent(evaluator->arguments[0].tensor, dim);
        if (!is_mask && !place_check_indices(evaluator, tensor, -size, size))
            return false;
        Subscript *subscript = &subscripts->items[subscripts->count++];
        *subscript = (Subscript){tensor, dim, is_mask ? tensor->rank : 1, is_mask};
        Cursor reader;
        cursor_start(&reader, tensor, tensor);
        for (int64_t at = 0; is_mask && at < tensor_numel(tensor).value; at++) {
            if (cursor_read(&reader).integer.value)
                vec_push(&subscript->picked, at);
        }
        subscripts->dims |= ((UINT64_C(1) << subscript->covered) - 1) << dim;
        dim += subscript->covered - 1;
    }
    return true;
}

/* Where the subscripts point, for a place in the `rank` dimensions that they broadcast to. */
static void follow_subscripts(const Subscripts *subscripts, const Tensor *self,
                              const int64_t *counters, int rank, int64_t *place)
{
    for (const Subscript *item = subscripts->items; item < subscripts->items + subscripts->count;
         item++) {
        if (item->is_mask) {
            int64_t which = item->picked.count == 1 ? 0 : counters[rank - 1];
            place_unravel(item->tensor, item->picked.items[which], place + item->dim);
            continue;
        }
        int64_t own[RANK_LIMIT];
        for (int d = 0; d < item->tensor->rank; d++)
            own[d] = counters[rank - item->tensor->rank + d] % place_extent(item->tensor, d);
        place[item->dim] =
            place_wrap(place_load(item->tensor, own).integer.value, place_extent(self, item->dim));
    }
}

/* The subscripts' dimensions stand for those indexed if these are adjacent, and else go first. */
static void copy_indexed(const Subscripts *subscripts, const Tensor *self, const Tensor *result)
{
    int first = __builtin_ctzll(subscripts->dims);
    uint64_t run = subscripts->dims >> first;
    int rank = result->rank - self->rank + __builtin_popcountll(subscripts->dims);
    Lanes indexed, rest;
    lanes_start(&indexed, result, ~(((UINT64_C(1) << rank) - 1) << (run & (run + 1) ? 0 : first)));
    for (int64_t left = indexed.length ? indexed.count : 0; left > 0; left--) {
        int64_t place[RANK_LIMIT] = {0};
        follow_subscripts(subscripts, self, indexed.cursor.counters, rank, place);
        lanes_start(&rest, self, ~subscripts->dims);
        rest.cursor.at = place_offset(self, place);
        for (int64_t i = 0; i < indexed.length; i++)
            cursor_write(&indexed.cursor, cursor_read(&rest.cursor));
    }
}

static bool fill_indexed(Evaluator *evaluator, const Tensor *result)
{
    Subscripts subscripts = {0};
    bool ok = read_subscripts(evaluator, &subscripts);
    if (ok)
        copy_indexed(&subscripts, evaluator->arguments[0].tensor, result);
    for (int i = 0; i < subscripts.count; i++)
        vec_free(&subscripts.items[i].picked);
    return ok;
}

Filler *filler_find_index(const Overload *overload)
{
    return overload->row->rule == RULE_INDEX ? fill_indexed : NULL;
}
