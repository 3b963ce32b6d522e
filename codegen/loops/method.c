/* Chooses how a routine runs, from its sizes alone, so that a dump shows the same on any machine.
 */
#include "codegen/loops/routine.h"

#include "ir/memory.h"

enum {
    PANEL_DEPTH = 768,
    GRADIENT_CHANNELS = 32, /* with fewer, a weight's gradient packs more than it multiplies */
    REUSE_LIMIT = 128,      /* the uses of an element that repay laying it out anew in every run */
    WINOGRAD_CHANNELS = 16, /* its transforms take whole vectors */
    /* Rough costs, in the multiply-adds that a core could do meanwhile. */
    WEIGHT_COST = 24,   /* of reading one from memory */
    TRANSFORM_COST = 40 /* of making or taking apart one element of a Winograd square */
};

const char *method_name(Method method)
{
    static const char *const names[METHOD_COUNT] = {"onednn", "panels", "depthwise",
                                                    "winograd-2x2"};
    return names[method];
}

static bool suits_winograd(const Routine *routine)
{
    const int64_t *weight = routine->right.sizes;
    bool suits = routine->allows_winograd && !routine->is_transposed && routine->right.rank == 4 &&
                 routine->groups == 1;
    for (int i = 0; suits && i < 2; i++)
        suits = weight[i] % WINOGRAD_CHANNELS == 0 && weight[2 + i] == 3 &&
                routine->stride[i] == 1 && routine->dilation[i] == 1;
    return suits;
}

static bool suits_depthwise(const Routine *routine)
{
    int64_t taps = routine->right.sizes[3];
    return routine->right.rank == 4 && routine->groups == routine->left.sizes[1] &&
           routine->groups == routine->result.sizes[1] && (taps == 3 || taps == 5 || taps == 7) &&
           routine->stride[1] <= 2 && routine->dilation[1] == 1;
}

static bool has_windows(const Routine *routine)
{
    for (int i = 0; routine->is_transposed && i < routine->right.rank - 2; i++) {
        if (routine->stride[i] != 1 || routine_margin(routine, i, false) < 0 ||
            routine_margin(routine, i, true) < 0)
            return false;
    }
    return true;
}

bool routine_allows(const Routine *routine, Method method)
{
    if (routine_attends(routine))
        return method == METHOD_PANELS;
    if (routine_sorts(routine) || routine->kind == ROUTINE_GROUPED_PRODUCT)
        return method == METHOD_ONEDNN;
    if (method == METHOD_ONEDNN)
        return true;
    if (routine->kind == ROUTINE_PRODUCT)
        return method == METHOD_PANELS && operand_is_shared(&routine->right);
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return method == METHOD_PANELS;
    if (!has_windows(routine))
        return false;
    if (method == METHOD_DEPTHWISE)
        return suits_depthwise(routine);
    return method == METHOD_PANELS ? routine->groups == 1 : suits_winograd(routine);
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

/* oneDNN packs a product's factor as it goes, which is the cheaper way for a single use. */
static bool repays_packing(const Routine *routine)
{
    if (routine->is_packed || routine_attends(routine))
        return true;
    const int64_t *sizes = routine->result.sizes;
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return MIN(sizes[0] / routine->groups, sizes[1]) >= GRADIENT_CHANNELS;
    return routine->kind == ROUTINE_CONVOLUTION &&
           operand_count(&routine->result) / sizes[1] >= REUSE_LIMIT;
}

static Method choose_method(const Routine *routine)
{
    if (routine_allows(routine, METHOD_DEPTHWISE))
        return METHOD_DEPTHWISE;
    if (!routine_allows(routine, METHOD_PANELS) || !repays_packing(routine))
        return METHOD_ONEDNN;
    return routine_allows(routine, METHOD_WINOGRAD) &&
                   convolution_cost(routine, 2) < convolution_cost(routine, 1)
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
