/* Convolutions in which each channel has a kernel of its own, and the gradients of those kernels.
 * Threads take rows of the result. */
#include "codegen/library/slabs.h"
#include "codegen/library/windows.h"

typedef struct {
    int64_t padded_channels;
    AxisWindows down, across;
    bool slides;
    int64_t desk_size; /* for a row of a narrow result */
    size_t desks_offset;
    Slabs slabs; /* of a gradient */
} Plan;

/* The loops take Floats and BFloat16s. */
static StagedOperand stage_image(PreparedRoutine *prepared, const RoutineOperand *given)
{
    return given->dtype == DTYPE_HALF ? stage_channels_last(prepared, given)
                                      : stage_own_dtype(prepared, given, 1);
}

static Plan *make_plan(PreparedRoutine *prepared, const Routine *convolution)
{
    const Micro *micro = prepared->session->micro;
    Arena *arena = &prepared->session->arena;
    Plan *plan = NEW_PLAN(prepared, Plan);
    *plan = (Plan){divide_up(convolution->groups, micro->lanes) * micro->lanes,
                   window_axis(arena, convolution, 0), window_axis(arena, convolution, 1),
                   routine_slides(convolution) && convolution->groups >= micro->lanes};
    return plan;
}

/* With the channels innermost, and padded. */
static RoutineOperand lay_out_kernels(const Plan *plan, RoutineOperand weight)
{
    weight.dtype = DTYPE_FLOAT;
    weight.strides[0] = 1;
    weight.strides[3] = plan->padded_channels;
    weight.strides[2] = plan->padded_channels * weight.sizes[3];
    return weight;
}

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Plan *plan = make_plan(prepared, routine);
    prepared->left = stage_image(prepared, &routine->left);
    prepared->result = stage_own_dtype(prepared, &routine->result, 1);
    prepared->right = stage_in_place(&routine->right);
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->packed_size =
        sizeof(float) * plan->padded_channels * routine->right.sizes[2] * routine->right.sizes[3];
    plan->desk_size =
        prepared->result.used.dtype == DTYPE_FLOAT ? 0 : routine->result.sizes[3] * routine->groups;
    plan->desks_offset = session_reserve_desks(prepared, &plan->desk_size);
    return true;
}

/* A transposed one that slides is the plain one of its rows turned round. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the methods share one signature */
static bool pack(const PreparedRoutine *prepared, float *packed, float *weight)
{
    const Plan *plan = prepared->plan;
    RoutineOperand given = prepared->right.given, kernels = lay_out_kernels(plan, given);
    int64_t start = 0;
    if (plan->slides && prepared->routine.is_transposed) {
        start = (given.sizes[3] - 1) * given.strides[3];
        given.strides[3] *= -1;
    }
    memset(packed, 0, prepared->packed_size);
    Copy copy = copy_plan(&kernels, &given);
    copy_alone(prepared->session->micro, &copy, packed, element_at(given.dtype, weight, start));
    return true;
}

/* All but its result. `line` counts through the batch. */
static DepthwiseRow find_row(const PreparedRoutine *prepared, const Operands *at,
                             const RoutineOperand *result, int64_t kernel_width, float *kernels,
                             int64_t line)
{
    const Plan *plan = prepared->plan;
    const Routine *routine = &prepared->routine;
    const RoutineOperand *image = &prepared->left.used;
    Reach reach = plan->down.reaches[line % result->sizes[2]];
    int64_t pitch = kernel_width * plan->padded_channels;
    return (DepthwiseRow){.width = result->sizes[3],
                          .channels = routine->groups,
                          .image = element_at(image->dtype, at->left,
                                              line / result->sizes[2] * image->strides[0] +
                                                  reach.pixel * image->strides[2]),
                          .weight = kernels + reach.first_tap * pitch,
                          .dtype = image->dtype,
                          .image_width = image->sizes[3],
                          .kernel_height = reach.count,
                          .kernel_width = kernel_width,
                          .line_pitch = plan->down.pixel_step * image->strides[2],
                          .weight_pitch = plan->down.tap_step * pitch,
                          .stride = routine->stride[1],
                          .padding = routine_margin(routine, 1, false),
                          .bias = at->bias};
}

static void convolve_line(const PreparedRoutine *prepared, const Operands *at, int64_t line)
{
    const Plan *plan = prepared->plan;
    const Routine *routine = &prepared->routine;
    const ConvolutionLoops *loops = prepared->session->micro->convolution;
    DepthwiseRow row =
        find_row(prepared, at, &routine->result, routine->right.sizes[3], at->right, line);
    Tile tile = {line * row.width, (line + 1) * row.width, 0, row.channels};
    row.result = plan->desk_size ? session_desk(prepared, plan->desks_offset, plan->desk_size)
                                 : at->result + tile.row_begin * row.channels;
    if (plan->slides)
        loops->slide_depthwise(&row);
    else
        loops->gather_depthwise(&row, &plan->across);
    session_finish(prepared, at, tile, row.result, row.channels);
}

static void run_lines(const PreparedRoutine *prepared, const Operands *at, ThreadShare lines)
{
    for (int64_t line = lines.begin; line < lines.end; line++)
        convolve_line(prepared, at, line);
}

static void convolve_share(const PreparedRoutine *prepared, const Operands *at)
{
    const RoutineOperand *result = &prepared->routine.result;
    run_lines(prepared, at, threads_part(result->sizes[0] * result->sizes[2]));
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    session_share(convolve_share, prepared, at,
                  operand_count(&prepared->routine.result) >= PARALLEL_ELEMENTS);
    return true;
}

const Algorithm depthwise_convolution = {prepare, run, pack, true, .run_lines = run_lines};

static bool prepare_gradient(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Routine convolution = routine_differentiated(routine);
    Plan *plan = make_plan(prepared, &convolution);
    prepared->left = stage_image(prepared, &routine->left);
    prepared->right = stage_image(prepared, &routine->right);
    if (prepared->left.used.dtype != prepared->right.used.dtype) {
        StagedOperand *narrow =
            prepared->left.used.dtype == DTYPE_FLOAT ? &prepared->right : &prepared->left;
        *narrow = stage_channels_last(prepared, &narrow->given);
    }
    int64_t size = plan->padded_channels * routine->result.sizes[2] * routine->result.sizes[3];
    prepared->result = (StagedOperand){routine->result, lay_out_kernels(plan, routine->result),
                                       true, session_reserve(prepared, sizeof(float) * size)};
    plan->slabs = slabs_plan(prepared, routine->right.sizes[0] * routine->right.sizes[2], size);
    return true;
}

static void correlate_share(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    const RoutineOperand *gradient = &prepared->right.used;
    ThreadShare slabs = threads_part(plan->slabs.count);
    for (int64_t slab = slabs.begin; slab < slabs.end; slab++) {
        float *sums = slab_sums(prepared, &plan->slabs, slab, at->result);
        memset(sums, 0, sizeof(float) * plan->slabs.size);
        ThreadShare lines = slab_items(&plan->slabs, slab);
        for (int64_t line = lines.begin; line < lines.end; line++) {
            DepthwiseRow row =
                find_row(prepared, at, gradient, prepared->routine.result.sizes[3], sums, line);
            row.result = element_at(gradient->dtype, at->right, line * row.width * row.channels);
            prepared->session->micro->convolution->correlate_depthwise(&row);
        }
    }
    slabs_add_up(prepared, &plan->slabs, at->result);
}

static bool run_gradient(const PreparedRoutine *prepared, const Operands *at)
{
    session_share(correlate_share, prepared, at,
                  operand_count(&prepared->routine.right) >= PARALLEL_ELEMENTS);
    return true;
}

const Algorithm depthwise_weight_gradient = {prepare_gradient, run_gradient};
