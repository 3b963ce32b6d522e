/* Operators that look for elements. */
#include "codegen/reference/data.h"
#include "codegen/reference/kernels.h"
#include "codegen/reference/places.h"

/* nonzero gives one matrix of places, and where a list of its columns. */
bool reference_nonzero(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    Datum output = eval_output(evaluator, evaluator->node, 0);
    if (self->rank == 0 && datum_has_items(output) && tensor_numel(result).value)
        element_store(DTYPE_LONG, result->storage->bytes, 0,
                      datum_int(0)); /* as in a vector of one */
    Cursor reader = cursor_over(self, self);
    for (int64_t left = tensor_numel(self).value, row = 0; left > 0; left--) {
        bool found = datum_real(place_load(self, reader.counters)) != 0;
        for (int d = 0; found && d < self->rank; d++) {
            const Tensor *places = datum_has_items(output) ? output.list->items[d].tensor : result;
            element_store(DTYPE_LONG, places->storage->bytes,
                          place_offset(places, (int64_t[]){row, d}), datum_int(reader.counters[d]));
        }
        row += found;
        cursor_advance(&reader);
    }
    return true;
}

bool reference_selected_by_mask(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor, *mask = evaluator->arguments[1].tensor;
    if (mask->dtype != DTYPE_BOOL)
        return reference_fail(evaluator, "its mask must be Bool");
    const Tensor *both = place_broadcast(&evaluator->arena, self, mask);
    Cursor reader = cursor_over(self, both);
    Cursor masks = cursor_over(mask, both);
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(both).value; left > 0; left--) {
        Datum number = cursor_read(&reader);
        if (cursor_read(&masks).integer.value)
            cursor_write(&writer, number);
    }
    return true;
}

/* Whether there is one row of them for all the values, or one for each row. */
static bool boundaries_fit(const Tensor *boundaries, const Tensor *self)
{
    bool fits = boundaries->rank > 1 && boundaries->rank == self->rank;
    for (int d = 0; fits && d < self->rank - 1; d++)
        fits = boundaries->sizes[d].value == self->sizes[d].value;
    return fits || boundaries->rank == 1;
}

/* The test is for the lower half, so that a NaN goes past every boundary. */
bool reference_buckets(Evaluator *evaluator, const Tensor *result)
{
    bool has_one_row = eval_argument(evaluator, "boundaries").kind; /* and then they come second */
    const Tensor *self = eval_argument(evaluator, "self").tensor,
                 *boundaries = evaluator->arguments[has_one_row].tensor;
    Datum side = eval_argument(evaluator, "side");
    bool is_right = eval_argument(evaluator, "right").integer.value ||
                    (side.kind == DATUM_STRING && strcmp(side.text, "right") == 0);
    FormulaOp bounds = is_right ? FORMULA_GT : FORMULA_GE;
    if (has_one_row && boundaries->rank != 1)
        return reference_fail(evaluator, "its boundaries must be a vector");
    if (!boundaries_fit(boundaries, self))
        return reference_fail(evaluator, "it needs one sorted row, or one for each row of values");
    if (eval_argument(evaluator, "sorter").kind == DATUM_TENSOR)
        return reference_fail(evaluator, "irscope cannot run it with a sorter");
    int last = boundaries->rank - 1;
    Cursor reader = cursor_over(self, self);
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(self).value; left > 0; left--) {
        int64_t at[RANK_LIMIT], low = 0, high = boundaries->sizes[last].value;
        memcpy(at, reader.counters, sizeof(int64_t) * (size_t)last);
        Datum number = cursor_read(&reader);
        while (low < high) {
            int64_t middle = at[last] = low + (high - low) / 2;
            if (formula_apply(bounds, place_load(boundaries, at), number).integer.value)
                high = middle;
            else
                low = middle + 1;
        }
        cursor_write(&writer, datum_int(low));
    }
    return true;
}
