/* Operators that look for elements. */
#include "codegen/runtime/data.h"
#include "codegen/runtime/fillers.h"
#include "codegen/runtime/places.h"

static bool fill_nonzero(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    Cursor reader, writer;
    cursor_start(&reader, self, self);
    cursor_start(&writer, result, result);
    for (int64_t left = tensor_numel(self).value; left > 0; left--) {
        bool found = datum_real(place_load(self, reader.counters)) != 0;
        for (int d = 0; found && d < self->rank; d++)
            cursor_write(&writer, datum_int(reader.counters[d]));
        cursor_advance(&reader);
    }
    return true;
}

static bool fill_selected_by_mask(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor, *mask = evaluator->arguments[1].tensor;
    if (mask->dtype != DTYPE_BOOL)
        return filler_fail(evaluator, "its mask must be Bool");
    const Tensor *both = place_broadcast(&evaluator->arena, self, mask);
    Cursor reader, masks, writer;
    cursor_start(&reader, self, both);
    cursor_start(&masks, mask, both);
    cursor_start(&writer, result, result);
    for (int64_t left = tensor_numel(both).value; left > 0; left--) {
        Datum number = cursor_read(&reader);
        if (cursor_read(&masks).integer.value)
            cursor_write(&writer, number);
    }
    return true;
}

/* The test is for the lower half, so that a NaN goes past every boundary. */
static bool fill_buckets(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor,
                 *boundaries = evaluator->arguments[1].tensor;
    FormulaOp bounds = eval_argument(evaluator, "right").integer.value ? FORMULA_GT : FORMULA_GE;
    if (boundaries->rank != 1)
        return filler_fail(evaluator, "its boundaries must be a vector");
    Cursor reader, writer;
    cursor_start(&reader, self, self);
    cursor_start(&writer, result, result);
    for (int64_t left = tensor_numel(self).value; left > 0; left--) {
        Datum number = cursor_read(&reader);
        int64_t low = 0, high = boundaries->sizes[0].value;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (formula_apply(bounds, place_load(boundaries, &middle), number).integer.value)
                high = middle;
            else
                low = middle + 1;
        }
        cursor_write(&writer, datum_int(low));
    }
    return true;
}

Filler *filler_find_search(const Overload *overload)
{
    static const NamedFiller named[] = {{"nonzero", fill_nonzero},
                                        {"masked_select", fill_selected_by_mask},
                                        {"bucketize", fill_buckets}};
    return filler_named(overload, named, COUNT_OF(named));
}
