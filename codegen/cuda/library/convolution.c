/* Convolutions and the gradients of their weights: by cuDNN, or else by plain kernels. */
#include "codegen/cuda/library/session.h"

enum { WARP = 32 };

static bool convolve(const PreparedRoutine *prepared, const DeviceView *at)
{
    Routine routine = prepared->routine;
    char *data[] = {at[OPERAND_RESULT].data, at[OPERAND_LEFT].data, at[OPERAND_RIGHT].data,
                    at[OPERAND_BIAS].data};
    int64_t count = operand_count(&routine.result);
    bool is_gradient = routine.kind == ROUTINE_WEIGHT_GRADIENT;
    return kernel_launch(prepared->session, OWN_HELPERS, is_gradient ? "correlate" : "convolve",
                         is_gradient ? count * WARP : count,
                         (void *[]){&count, &routine.result, &data[0], &routine.left, &data[1],
                                    &routine.right, &data[2], routine.stride, routine.dilation,
                                    routine.padding_before, &routine.groups, &routine.is_transposed,
                                    &routine.bias, &data[3]});
}

bool convolution_prepare(PreparedRoutine *prepared)
{
    if (!cudnn_prepare_convolution(prepared))
        return false;
    prepared->run = prepared->run ? prepared->run : convolve;
    return true;
}
