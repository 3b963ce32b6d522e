/* Chooses how a routine runs, from its sizes alone, so that a dump shows the same on any machine.
 */
#include "codegen/loops/routine.h"

#include "ir/memory.h"

enum {
    PANEL_DEPTH = 768,
    STREAM_ROWS = 12, /* with more, it pays to pack the right factor */
    /* Rough costs, in the multiply-adds that a core could do meanwhile. */
    WEIGHT_COST = 24,   /* of reading one from memory */
    TRANSFORM_COST = 20 /* of making or taking apart one element of a Winograd square */
};

const char *method_name(Method method)
{
    static const char *const names[METHOD_COUNT] = {"onednn", "panels", "depthwise", "winograd-2x2",
                                                    "stream"};
    return names[method];
}

static bool suits_winograd(const Routine *routine)
{
    const int64_t *weight = routine->right.sizes;
    bool suits = routine->allows_winograd && routine->right.rank == 4 && routine->groups == 1;
    for (int i = 0; suits && i < 2; i++)
        suits = weight[i] % WINOGRAD_CHANNELS == 0 && weight[2 + i] == 3 &&
                routine->stride[i] == 1 && routine->dilation[i] == 1;
    return suits;
}

static bool is_depthwise(const Routine *routine)
{
    return routine->right.rank == 4 && routine->groups == routine->left.sizes[1] &&
           routine->groups == routine->result.sizes[1];
}

static bool suits_stream(const Routine *routine)
{
    const RoutineOperand *right = &routine->right;
    int row = right->rank - 2;
    bool has_dense_terms = right->sizes[row] == 1 || right->strides[row] == 1;
    bool has_dense_columns = right->sizes[row + 1] == 1 || right->strides[row + 1] == 1;
    return routine->left.sizes[row] <= STREAM_ROWS &&
           (has_dense_terms || routine_has_nibbles(routine) ||
            (has_dense_columns && !routine->scales.dtype));
}

bool routine_allows(const Routine *routine, Method method)
{
    if (routine_attends(routine))
        return method == METHOD_PANELS;
    if (routine_sorts(routine) || routine->kind == ROUTINE_GROUPED_PRODUCT)
        return method == METHOD_ONEDNN;
    if (method == METHOD_ONEDNN || method == METHOD_PANELS)
        return method == METHOD_PANELS || !routine_is_quantised(routine);
    if (routine->kind == ROUTINE_PRODUCT)
        return method == METHOD_STREAM && suits_stream(routine);
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT) {
        Routine convolution = routine_differentiated(routine);
        return method == METHOD_DEPTHWISE
                   ? is_depthwise(&convolution) && routine_slides(&convolution)
                   : method == METHOD_WINOGRAD && suits_winograd(&convolution);
    }
    return method == METHOD_DEPTHWISE ? is_depthwise(routine)
                                      : method == METHOD_WINOGRAD && suits_winograd(routine);
}

/* Of a 3x3 convolution in squares of that side, where 1 stands for the direct way. */
static double convolution_cost(const Routine *routine, int side)
{
    const int64_t *sizes = routine->result.sizes;
    double inputs = (double)routine->left.sizes[1], outputs = (double)sizes[1];
    int64_t squares = sizes[0] * ((sizes[2] + side - 1) / side) * ((sizes[3] + side - 1) / side);
    double transforms = side > 1 ? TRANSFORM_COST * (inputs + outputs) * (double)squares : 0;
    return (side + 2) * (side + 2) *
           (inputs * outputs * (double)(squares + WEIGHT_COST) + transforms);
}

/* Its own packing is the quicker for a batch of factors, for a left one that is transposed, as in
 * the gradient of a linear layer's weight, and for many rows by a weight that outgrows the cache.
 */
static bool suits_sgemm(const Routine *routine)
{
    enum { MANY_ROWS = 512, LARGE_WEIGHT = 1 << 21 };
    const RoutineOperand *left = &routine->left, *right = &routine->right;
    if (routine->kind != ROUTINE_PRODUCT || left->dtype != DTYPE_FLOAT ||
        right->dtype != DTYPE_FLOAT)
        return false;
    int last = left->rank - 1;
    bool is_large = operand_count(left) / left->sizes[last] >= MANY_ROWS &&
                    right->sizes[last - 1] * right->sizes[last] >= LARGE_WEIGHT;
    return !operand_is_shared(right) ||
           (!routine->is_packed && (left->strides[last] > 1 || is_large));
}

static Method choose_method(const Routine *routine)
{
    if (routine_allows(routine, METHOD_STREAM))
        return METHOD_STREAM;
    if (routine_allows(routine, METHOD_DEPTHWISE) &&
        (routine->kind != ROUTINE_CONVOLUTION || routine->is_transposed || routine_slides(routine)))
        return METHOD_DEPTHWISE;
    int64_t outputs = routine->result.sizes[routine->kind == ROUTINE_CONVOLUTION];
    if (!routine_allows(routine, METHOD_PANELS) || suits_sgemm(routine) ||
        (routine->groups > 1 && outputs == routine->groups))
        return METHOD_ONEDNN;
    Routine convolution =
        routine->kind == ROUTINE_WEIGHT_GRADIENT ? routine_differentiated(routine) : *routine;
    return routine_allows(routine, METHOD_WINOGRAD) &&
                   convolution_cost(&convolution, 2) < convolution_cost(&convolution, 1)
               ? METHOD_WINOGRAD
               : METHOD_PANELS;
}

/* Threads that take rows each read the whole weight, but find their rows where they left them. */
void routine_schedule(Routine *routine)
{
    int64_t moved = operand_count(&routine->left) + operand_count(&routine->result);
    routine->tactics = (RoutineTactics){choose_method(routine), 0, PANEL_DEPTH,
                                        operand_count(&routine->right) > moved};
}
