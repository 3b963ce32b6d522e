#include "codegen/reference/reals.h"

#include <math.h>

#include "codegen/reference/data.h"

int64_t reals_count(const Tensor *tensor, int first, int end)
{
    int64_t count = 1;
    for (int d = first; d < end; d++)
        count *= tensor->sizes[d].value;
    return count;
}

double *reals_new(const Tensor *tensor)
{
    return NEW(double, (size_t)tensor_numel(tensor).value + 1);
}

double *reals_read(const Tensor *tensor)
{
    double *reals = reals_new(tensor);
    int64_t count = tensor_numel(tensor).value;
    if (tensor->dtype == DTYPE_FLOAT && tensor_is_contiguous(tensor)) { /* as most weights are */
        const float *floats = (const float *)tensor_bytes(tensor);
        for (int64_t i = 0; i < count; i++)
            reals[i] = floats[i];
        return reals;
    }
    Cursor reader = cursor_over(tensor, tensor);
    for (int64_t i = 0; i < count; i++)
        reals[i] = datum_real(cursor_read(&reader));
    return reals;
}

void reals_write(const Tensor *tensor, const double *reals)
{
    Cursor writer = cursor_over(tensor, tensor);
    for (int64_t i = 0, count = tensor_numel(tensor).value; i < count; i++)
        cursor_write(&writer, datum_float(reals[i]));
}

/* So many columns of a product are summed side by side, in registers. */
enum { STRIP = 8 };

static void add_row_of_strip(double *out, int64_t width, const double *row, int64_t step,
                             const double *strip, int64_t inner)
{
    double sums[STRIP] = {0};
    for (int64_t k = 0; k < inner; k++) {
#pragma GCC unroll STRIP
        for (int j = 0; j < STRIP; j++)
            sums[j] += row[k * step] * strip[k * STRIP + j];
    }
    for (int64_t j = 0; j < width; j++)
        out[j] += sums[j];
}

void reals_multiply(double *out, Matrix a, Matrix b)
{
    double *strip = NEW(double, (size_t)b.rows *STRIP + 1);
    for (int64_t first = 0; first < b.columns; first += STRIP) {
        int64_t width = MIN(b.columns - first, STRIP);
        for (int64_t k = 0; k < b.rows; k++) {
            for (int64_t j = 0; j < width; j++)
                strip[k * STRIP + j] = b.at[k * b.row_step + (first + j) * b.column_step];
        }
        for (int64_t i = 0; i < a.rows; i++)
            add_row_of_strip(out + i * b.columns + first, width, a.at + i * a.row_step,
                             a.column_step, strip, b.rows);
    }
    free(strip);
}

double reals_cubic(double distance, double a)
{
    double x = fabs(distance);
    if (x < 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

const Tensor *reals_argument(const Evaluator *evaluator, const char *name)
{
    Datum argument = eval_argument(evaluator, name);
    return argument.kind == DATUM_TENSOR ? argument.tensor : NULL;
}

double reals_option(const Evaluator *evaluator, const char *name, int index, double otherwise)
{
    Datum option = eval_argument(evaluator, name);
    if (datum_has_items(option) && option.list->count)
        option = option.list->items[MIN(index, option.list->count - 1)];
    return datum_is_number(option) ? datum_real(option) : otherwise;
}
