/* Tensors made from numbers. */
#include "codegen/reference/data.h"
#include "codegen/reference/kernels.h"

bool reference_range(Evaluator *evaluator, const Tensor *result)
{
    Datum start = eval_argument(evaluator, "start"), step = eval_argument(evaluator, "step");
    start = start.kind ? data_item(start) : datum_int(0);
    step = step.kind ? data_item(step) : datum_int(1);
    Cursor writer = cursor_over(result, result);
    for (int64_t i = 0; i < result->sizes[0].value; i++)
        cursor_write(&writer, formula_apply(FORMULA_ADD, start,
                                            formula_apply(FORMULA_MUL, datum_int(i), step)));
    return true;
}

/* Each half counts from its own end, so both ends are exact. */
bool reference_evenly_spaced(Evaluator *evaluator, const Tensor *result)
{
    double start = datum_real(element_convert(evaluator->arguments[0], result->dtype));
    double end = datum_real(element_convert(evaluator->arguments[1], result->dtype));
    int64_t last = result->sizes[0].value - 1;
    double step = (end - start) / (double)MAX(last, 1);
    Cursor writer = cursor_over(result, result);
    for (int64_t i = 0; i <= last; i++) {
        bool is_early = i == 0 || i < (last + 1) / 2;
        cursor_write(&writer, datum_float(is_early ? start + step * (double)i
                                                   : end - step * (double)(last - i)));
    }
    return true;
}

bool reference_identity(Evaluator *evaluator, const Tensor *result)
{
    (void)evaluator;
    Cursor writer = cursor_over(result, result);
    for (int64_t left = tensor_numel(result).value; left > 0; left--)
        cursor_write(&writer, datum_bool(writer.counters[0] == writer.counters[1]));
    return true;
}

/* False if the lists are not all as long as the result's sizes say. */
static bool write_nested(Cursor *writer, Datum data, int depth)
{
    if (depth == writer->tensor->rank) {
        if (datum_is_number(data))
            cursor_write(writer, data);
        return datum_is_number(data);
    }
    bool ok = datum_has_items(data) && data.list->count == writer->tensor->sizes[depth].value;
    for (int i = 0; ok && i < data.list->count; i++)
        ok = write_nested(writer, data.list->items[i], depth + 1);
    return ok;
}

bool reference_from_data(Evaluator *evaluator, const Tensor *result)
{
    Datum data = evaluator->arguments[0];
    Cursor writer = cursor_over(result, result);
    if (data.kind != DATUM_TENSOR)
        return write_nested(&writer, data, 0) ||
               reference_fail(evaluator, "its data is not a block of numbers");
    for (int d = 0; d < data.tensor->rank; d++) /* _shape_as_tensor */
        cursor_write(&writer, datum_size(data.tensor->sizes[d]));
    return true;
}
