/* Indexing by tensors and masks, to read or to write, as in x[rows, :, mask]. */
#include "codegen/reference/kernels.h"
#include "codegen/reference/lanes.h"
#include "codegen/reference/places.h"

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
        Cursor reader = cursor_over(tensor, tensor);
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

typedef enum { INDEX_READS, INDEX_WRITES, INDEX_ADDS } Direction;

static void move_element(Direction direction, Cursor *in_self, Cursor *in_part)
{
    if (direction == INDEX_READS) {
        cursor_write(in_part, cursor_read(in_self));
        return;
    }
    const Tensor *self = in_self->tensor;
    Datum number = cursor_read(in_part);
    if (direction == INDEX_ADDS)
        number = formula_apply(FORMULA_ADD, number,
                               element_load(self->dtype, self->storage->bytes, in_self->at));
    cursor_write(in_self, number);
}

/* `part` has the shape of self[subscripts]. In it the subscripts' dimensions stand for those
 * indexed if these are adjacent, and else go first. */
static void move_indexed(const Subscripts *subscripts, const Tensor *self, const Tensor *part,
                         Direction direction)
{
    int first = __builtin_ctzll(subscripts->dims);
    uint64_t run = subscripts->dims >> first;
    int rank = part->rank - self->rank + __builtin_popcountll(subscripts->dims);
    Lanes indexed, rest;
    lanes_start(&indexed, part, ~(((UINT64_C(1) << rank) - 1) << (run & (run + 1) ? 0 : first)));
    for (int64_t left = indexed.length ? indexed.count : 0; left > 0; left--) {
        int64_t place[RANK_LIMIT] = {0};
        follow_subscripts(subscripts, self, indexed.cursor.counters, rank, place);
        lanes_start(&rest, self, ~subscripts->dims);
        rest.cursor.at = place_offset(self, place);
        for (int64_t i = 0; i < indexed.length; i++)
            move_element(direction, &rest.cursor, &indexed.cursor);
    }
}

static bool run_subscripts(const Evaluator *evaluator, const Tensor *self, const Tensor *part,
                           Direction direction)
{
    Subscripts subscripts = {0};
    bool ok = read_subscripts(evaluator, &subscripts);
    if (ok)
        move_indexed(&subscripts, self, part, direction);
    for (int i = 0; i < subscripts.count; i++)
        vec_free(&subscripts.items[i].picked);
    return ok;
}

bool reference_indexed(Evaluator *evaluator, const Tensor *result)
{
    return run_subscripts(evaluator, evaluator->arguments[0].tensor, result, INDEX_READS);
}

bool reference_put(Evaluator *evaluator, const Tensor *result)
{
    const char *refusal;
    const Tensor *shape = eval_indexed(evaluator, &refusal);
    const Tensor *values = eval_argument(evaluator, "values").tensor;
    if (!shape)
        return reference_fail(evaluator, refusal);
    if (!data_broadcasts(values, shape))
        return reference_fail(evaluator, "its values do not fit the elements that it picks");
    Tensor *part = tensor_new_view(&evaluator->arena, values, shape->rank);
    for (int d = 0, own = values->rank - shape->rank; d < shape->rank; d++, own++) {
        part->sizes[d] = shape->sizes[d];
        part->strides[d] =
            own >= 0 && values->sizes[own].value > 1 ? values->strides[own] : size_of(0);
    }
    data_copy(result, evaluator->arguments[0].tensor);
    return run_subscripts(evaluator, result, part,
                          eval_argument(evaluator, "accumulate").integer.value ? INDEX_ADDS
                                                                               : INDEX_WRITES);
}
