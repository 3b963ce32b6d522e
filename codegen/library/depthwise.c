/* Convolutions in which each channel has a kernel of its own. Threads take rows of the result. */
#include "codegen/library/micro/convolution.h"
#include "codegen/library/session.h"

static int64_t padded_channels(const PreparedRoutine *prepared)
{
    int lanes = prepared->session->micro->lanes;
    return divide_up(prepared->routine.groups, lanes) * lanes;
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    prepared->left = stage_channels_last(prepared, &routine->left);
    prepared->result = stage_channels_last(prepared, &routine->result);
    prepared->right = stage_floats(prepared, &routine->right);
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->packed_size = sizeof(float) * padded_channels(prepared) * routine->right.sizes[2] *
                            routine->right.sizes[3];
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the methods share one signature */
static bool pack(const PreparedRoutine *prepared, float *packed, float *weight)
{
    const RoutineOperand *given = &prepared->right.used;
    int64_t channels = padded_channels(prepared);
    int64_t taps = given->sizes[2] * given->sizes[3];
    RoutineOperand kernel = {
        .rank = 2, {given->sizes[2], given->sizes[3]}, {given->strides[2], given->strides[3]}};
    memset(packed, 0, prepared->packed_size);
    for (int64_t tap = 0; tap < taps; tap++) {
        /* A transposed one has a stride of 1, and is the plain one of its kernel turned round. */
        const float *first =
            weight +
            layout_offset(&kernel, 2, prepared->routine.is_transposed ? taps - 1 - tap : tap);
        for (int64_t channel = 0; channel < given->sizes[0]; channel++)
            packed[tap * channels + channel] = first[channel * given->strides[0]];
    }
    return true;
}

static void convolve_row(const PreparedRoutine *prepared, const Operands *at, int64_t line)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *image = &prepared->left.used, *result = &prepared->result.used;
    int64_t width = result->sizes[3], kernel_width = routine->right.sizes[3];
    int64_t top = line % result->sizes[2] * routine->stride[0] - routine_margin(routine, 0, false);
    int64_t gap = routine->dilation[0], first = divide_up(MAX(-top, 0), gap);
    int64_t end = MIN(routine->right.sizes[2], divide_up(MAX(image->sizes[2] - top, 0), gap));
    DepthwiseRow row = {at->result + line * width * routine->groups,
                        width,
                        routine->groups,
                        .image_width = image->sizes[3],
                        .kernel_width = kernel_width,
                        .line_pitch = gap * image->strides[2],
                        .stride = routine->stride[1],
                        .padding = routine_margin(routine, 1, false),
                        .bias = at->bias};
    if (first < end) {
        row.image = at->left + line / result->sizes[2] * image->strides[0] +
                    (top + first * gap) * image->strides[2];
        row.weight = at->right + first * kernel_width * padded_channels(prepared);
        row.kernel_height = end - first;
    }
    prepared->session->micro->convolution->convolve_depthwise(&row);
    epilogue_run(at->epilogue, (Tile){line * width, (line + 1) * width, 0, routine->groups});
}

static void convolve_share(const PreparedRoutine *prepared, const Operands *at)
{
    const RoutineOperand *result = &prepared->routine.result;
    ThreadShare lines = threads_part(result->sizes[0] * result->sizes[2]);
    for (int64_t line = lines.begin; line < lines.end; line++)
        convolve_row(prepared, at, line);
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    session_share(convolve_share, prepared, at,
                  operand_count(&prepared->routine.result) >= PARALLEL_ELEMENTS);
    return true;
}

const Algorithm depthwise_convolution = {prepare, run, pack, true};
