/* Random bits, and assertions. */
#include "codegen/loops/philox.h"
#include "codegen/reference/data.h"
#include "codegen/reference/kernels.h"
#include "ir/element.h"

bool reference_random(Evaluator *evaluator, const Tensor *result)
{
    Datum seed = eval_argument(evaluator, "seed");
    if (tensor_numel(seed.tensor).value != 1)
        return reference_fail(evaluator, "its seed is not one number");
    uint64_t key = (uint64_t)(element_convert(data_item(seed), DTYPE_LONG).integer.value ^
                              eval_argument(evaluator, "stream").integer.value);
    Cursor writer = cursor_over(result, result);
    for (int64_t i = 0, count = tensor_numel(result).value; i < count; i++)
        cursor_write(&writer, datum_int((int64_t)philox(key, (uint64_t)i)));
    return true;
}

bool reference_check(Evaluator *evaluator, const Tensor *result)
{
    const Tensor *self = evaluator->arguments[0].tensor;
    Cursor reader = cursor_over(self, self);
    for (int64_t left = tensor_numel(self).value; left > 0; left--) {
        if (datum_real(cursor_read(&reader)) == 0)
            return reference_fail(evaluator, evaluator->arguments[1].text);
    }
    data_copy(result, self);
    return true;
}
