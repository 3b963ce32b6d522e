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
        onednn_stage(prepared, &weight,
                     layout_is_dense(&weight) ? weight : layout_dense(&weight, weight.rank - 1));
    if (!primitive_convolution(prepared, shape, &prepared->right.used, &plan->convolve))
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
    prepared->left = onednn_stage(prepared, &prepared->routine.left, layout_dense(&shape.left, 1));
    prepared->result =
        onednn_stage(prepared, &prepared->routine.result, layout_dense(&shape.result, 1));
    shape.left = prepared->left.used;
    shape.result = prepared->result.used;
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
    shape.left = prepared->left.used;
    shape.result = prepared->right.used;
    if (!primitive_weight_gradient(prepared, &shape, &prepared->result.used, &plan->convolve))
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
