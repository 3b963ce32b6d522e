/* Operators that look for elements. */
#include "codegen/reference/data.h"
#include "codegen/reference/places.h"
#include "codegen/reference/reals.h"

/* nonzero_static may have room for fewer places, or for more. */
bool reference_nonzero(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    Cursor reader = cursor_over(self, self);
    Cursor writer = cursor_over(result, result);
    int64_t room = tensor_numel(result).value;
    for (int64_t left = tensor_numel(self).value; left > 0 && room > 0; left--) {
        bool found = datum_real(place_load(self, reader.counters)) != 0;
        for (int d = 0; found && d < self->rank; d++, room--)
            cursor_write(&writer, datum_int(reader.counters[d]));
        cursor_advance(&reader);
    }
    for (; room > 0; room--)
        cursor_write(&writer, eval_argument(evaluator, "fill_value"));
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
    const Tensor *sorter = reals_argument(evaluator, "sorter");
    int last = boundaries->rank - 1;
    if (sorter && !tensor_same_sizes(sorter, boundaries))
        return reference_fail(evaluator, "its sorter must have the shape of its boundaries");
    if (sorter && !place_check_indices(evaluator, sorter, 0, boundaries->sizes[last].value))
        return false;
    Cursor reader = cursor_over(self, self);
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(self).value; left > 0; left--) {
        int64_t at[RANK_LIMIT], low = 0, high = boundaries->sizes[last].value;
        memcpy(at, reader.counters, sizeof(int64_t) * (size_t)last);
        Datum number = cursor_read(&reader);
        while (low < high) {
            int64_t middle = at[last] = low + (high - low) / 2;
            at[last] = sorter ? place_load(sorter, at).integer.value : middle;
            if (formula_apply(bounds, place_load(boundaries, at), number).integer.value)
                high = middle;
            else
                low = middle + 1;
        }
        cursor_write(&writer, datum_int(low));
    }
    return true;
}

bool reference_suppressed(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor, *rivals = evaluator->arguments[1].tensor;
    int64_t count = tensor_numel(self).value;
    if (self->rank != 1 || rivals->rank != 2 || rivals->sizes[0].value != count ||
        rivals->sizes[1].value != count)
        return reference_fail(evaluator, "it needs a Bool for each pair of places");
    double *kept = reals_read(self);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t j = i + 1; kept[i] != 0 && j < count; j++)
            kept[j] = datum_real(place_load(rivals, (int64_t[]){i, j})) != 0 ? 0 : kept[j];
    }
    reals_write(result, kept);
    free(kept);
    return true;
}
