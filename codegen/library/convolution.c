/* Convolutions through oneDNN. It always sees them channels-last, for which it has tuned code at
 * every shape, where other plain layouts can fall to reference loops that are hundreds of times
 * slower. */
#include "codegen/library/primitive.h"

typedef struct {
    Primitive convolve, pack; /* for a gradient the second unpacks */
    size_t gradient_offset;
} Plan;

/* oneDNN's order is [groups,] outputs, inputs, kernel..., also where it is transposed. */
static RoutineOperand arrange_weight(const Routine *shape)
{
    const RoutineOperand *given = &shape->right;
    RoutineOperand weight = {given->dtype, given->buffer};
    int64_t run = given->sizes[0] / shape->groups;
    if (shape->groups > 1) {
        weight.sizes[0] = shape->groups;
        weight.strides[weight.rank++] = run * given->strides[0];
    }
    for (int i = 0; i < given->rank; i++) {
        int from = shape->is_transposed && i < 2 ? 1 - i : i;
        weight.sizes[weight.rank] = from == 0 ? run : given->sizes[from];
        weight.strides[weight.rank++] = given->strides[from];
    }
    return weight;
}

/* For a `shape` whose batch and result are channels-last, and are those of the routine's stages. */
static bool create(PreparedRoutine *prepared, const Routine *shape)
{
    Plan *plan = NEW_PLAN(prepared, Plan);
    RoutineOperand weight = arrange_weight(shape);
    prepared->bias = stage_rows(prepared, &shape->bias);
    prepared->right =
        layout_is_dense(&weight) ? stage_floats(prepared, &weight) : stage_rows(prepared, &weight);
    if (!primitive_convolution(prepared, shape, &weight, &plan->convolve))
        return false;
    Format format = plan->convolve.formats[ROLE_WEIGHT];
    prepared->format = format;
    prepared->packed_size = dnnl_memory_desc_get_size(format);
    return primitive_reorder(prepared, &prepared->right.used, format, true, &plan->pack);
}

/* oneDNN lets a transposed result run on by less than a stride, so more takes zeros in the input.
 */
static void lengthen_input(Routine *shape)
{
    for (int i = 0; i < shape->left.rank - 2; i++) {
        int64_t zeros = MAX(0, -shape->padding_after[i] / shape->stride[i]);
        shape->left.sizes[2 + i] += zeros;
        shape->padding_after[i] += zeros * shape->stride[i];
    }
}

static bool prepare_convolution(PreparedRoutine *prepared)
{
    Routine shape = prepared->routine;
    if (shape.is_transposed)
        lengthen_input(&shape);
    shape.left = layout_dense(&shape.left, 1);
    shape.result = layout_dense(&shape.result, 1);
    prepared->left = stage_as(prepared, &prepared->routine.left, shape.left);
    prepared->result = stage_as(prepared, &prepared->routine.result, shape.result);
    return create(prepared, &shape);
}

/* A dense matrix as an image that is one pixel high. */
static RoutineOperand as_image(const RoutineOperand *matrix)
{
    int64_t channels = matrix->sizes[matrix->rank - 1];
    RoutineOperand image = {DTYPE_FLOAT, 0, 4, {1, channels, 1, operand_count(matrix) / channels}};
    return layout_dense(&image, 1);
}

/* On AVX2 a convolution is the only primitive of oneDNN that takes a packed weight: matmul and
 * inner product pack it again at every call. */
static bool prepare_product(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    const RoutineOperand *right = &routine->right;
    int last = right->rank - 1;
    prepared->left = stage_rows(prepared, &routine->left);
    prepared->result = stage_rows(prepared, &routine->result);
    Routine shape = {ROUTINE_CONVOLUTION,
                     .result = as_image(&routine->result),
                     .left = as_image(&routine->left),
                     .right = {right->dtype,
                               right->buffer,
                               4,
                               {right->sizes[last], right->sizes[last - 1], 1, 1},
                               {right->strides[last], right->strides[last - 1]}},
                     .bias = routine->bias,
                     .stride = {1, 1},
                     .dilation = {1, 1},
                     .groups = 1};
    return create(prepared, &shape);
}

static bool pack(const PreparedRoutine *prepared, float *packed, float *weight)
{
    const Plan *plan = prepared->plan;
    float *addresses[ROLE_COUNT] = {[ROLE_SOURCE] = weight, [ROLE_RESULT] = packed};
    return primitive_run(prepared->session, &plan->pack, addresses);
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    float *addresses[ROLE_COUNT] = {[ROLE_SOURCE] = at->left,
                                    [ROLE_WEIGHT] = at->right,
                                    [ROLE_BIAS] = (float *)at->bias,
                                    [ROLE_RESULT] = at->result};
    return primitive_run(prepared->session, &plan->convolve, addresses);
}

static bool prepare_weight_gradient(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Plan *plan = NEW_PLAN(prepared, Plan);
    Routine shape = routine_differentiated(routine);
    shape.left = layout_dense(&shape.left, 1);
    shape.result = layout_dense(&shape.result, 1);
    RoutineOperand weight = arrange_weight(&shape);
    prepared->left = stage_as(prepared, &routine->left, shape.left);
    prepared->right = stage_as(prepared, &routine->right, shape.result);
    prepared->result =
        layout_is_dense(&weight) ? stage_floats(prepared, &weight) : stage_rows(prepared, &weight);
    if (!primitive_weight_gradient(prepared, &shape, &weight, &plan->convolve))
        return false;
    Format format = plan->convolve.formats[ROLE_WEIGHT_GRADIENT];
    plan->gradient_offset = session_reserve(prepared, dnnl_memory_desc_get_size(format));
    return primitive_reorder(prepared, &prepared->result.used, format, false, &plan->pack);
}

static bool run_weight_gradient(const PreparedRoutine *prepared, const Operands *at)
{
    const Plan *plan = prepared->plan;
    float *packed = session_scratch(prepared, plan->gradient_offset);
    float *addresses[ROLE_COUNT] = {[ROLE_SOURCE] = at->left,
                                    [ROLE_WEIGHT_GRADIENT] = packed,
                                    [ROLE_RESULT_GRADIENT] = at->right};
    return primitive_run(prepared->session, &plan->convolve, addresses) &&
           pack(prepared, at->result, packed);
}

const Algorithm onednn_weight_gradient = {prepare_weight_gradient, run_weight_gradient,
                                          .fixes_threads = true};
const Algorithm onednn_convolution = {prepare_convolution, run, pack, .fixes_threads = true};
const Algorithm onednn_packed_product = {prepare_product, run, pack, .fixes_threads = true};
