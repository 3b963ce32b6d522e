/* Random convolutions and their weights' gradients, and what they should compute. */
#include "tests/unit/trial.h"

/* Gives the result's size along one dimension, which may be too small to use. */
static int64_t random_window(RoutineTrial *trial, Routine *routine, int i, int64_t size,
                             int64_t kernel)
{
    int64_t stride = routine->stride[i] = trial_one_in(trial, 2) ? 1 : trial_between(trial, 1, 3);
    routine->dilation[i] = trial_one_in(trial, 3) ? trial_between(trial, 2, 3) : 1;
    routine->padding_before[i] = trial_one_in(trial, 2) ? kernel / 2 : trial_between(trial, 0, 3);
    routine->padding_after[i] = trial_one_in(trial, 2)
                                    ? routine->padding_before[i]
                                    : trial_between(trial, routine->is_transposed ? -2 : 0, 2);
    int64_t excess = (kernel - 1) * routine->dilation[i] + 1 - routine->padding_before[i] -
                     routine->padding_after[i];
    if (routine->is_transposed)
        return (size - 1) * stride + excess;
    return size < excess ? 0 : (size - excess) / stride + 1;
}

Routine trial_random_convolution(RoutineTrial *trial)
{
    Routine routine = {ROUTINE_CONVOLUTION, .is_packed = trial_one_in(trial, 2),
                       .is_transposed = trial_one_in(trial, 3)};
    int rank = trial_between(trial, 3, 5), most = rank == 5 ? 3 : rank == 4 ? 11 : 30;
    bool is_depthwise = trial_one_in(trial, 4), is_pointwise = trial_one_in(trial, 5);
    int64_t groups = routine.groups =
        is_depthwise ? trial_between(trial, 2, 20) : 1 + trial_one_in(trial, 3);
    int64_t inputs = is_depthwise ? 1 : trial_random_size(trial, 18);
    int64_t outputs = is_depthwise ? 1 + trial_one_in(trial, 4) : trial_random_size(trial, 18);
    Coordinates left = {{trial_between(trial, 1, 2), groups * inputs}},
                result = {{left.at[0], groups * outputs}};
    Coordinates right = routine.is_transposed ? (Coordinates){{left.at[1], outputs}}
                                              : (Coordinates){{result.at[1], inputs}};
    for (int i = 2; i < rank; i++)
        while (result.at[i] <= 0) {
            left.at[i] = trial_random_size(trial, most);
            right.at[i] =
                is_pointwise ? 1 : trial_between(trial, 1, MIN(most - 1, is_depthwise ? 7 : 4));
            result.at[i] = random_window(trial, &routine, i - 2, left.at[i], right.at[i]);
        }
    routine.result = trial_random_operand(trial, RESULT, rank, result);
    routine.left = trial_random_operand(trial, LEFT, rank, left);
    routine.right = trial_random_operand(trial, RIGHT, rank, right);
    if (trial_one_in(trial, 2))
        routine.bias = trial_random_operand(trial, BIAS, 1, (Coordinates){{result.at[1]}});
    return routine;
}

/* Finds where in the input a tap of the kernel falls, unless that is padding. */
static bool find_source(const Routine *routine, Coordinates result, Coordinates tap,
                        Coordinates *source)
{
    for (int i = 2; i < routine->result.rank; i++) {
        int64_t stride = routine->stride[i - 2];
        int64_t shift = tap.at[i] * routine->dilation[i - 2] - routine->padding_before[i - 2];
        if (routine->is_transposed && (result.at[i] - shift) % stride != 0)
            return false;
        source->at[i] = routine->is_transposed ? (result.at[i] - shift) / stride
                                               : result.at[i] * stride + shift;
        if (source->at[i] < 0 || source->at[i] >= routine->left.sizes[i])
            return false;
    }
    return true;
}

double trial_convolution_at(const RoutineTrial *trial, Coordinates index)
{
    const Routine *routine = &trial->routine;
    const RoutineOperand *weight = &routine->right;
    int64_t inputs = routine->left.sizes[1] / routine->groups;
    int64_t outputs = routine->result.sizes[1] / routine->groups;
    double sum = trial_element(trial, &routine->bias, (Coordinates){{index.at[1]}});
    for (int64_t place = 0; place < operand_count(weight) / weight->sizes[0] / weight->sizes[1];
         place++) {
        Coordinates tap = trial_index(weight, place), source = index;
        if (!find_source(routine, index, tap, &source))
            continue;
        for (int64_t input = 0; input < inputs; input++) {
            source.at[1] = index.at[1] / outputs * inputs + input;
            tap.at[0] = routine->is_transposed ? source.at[1] : index.at[1];
            tap.at[1] = routine->is_transposed ? index.at[1] % outputs : input;
            sum += trial_element(trial, &routine->left, source) * trial_element(trial, weight, tap);
        }
    }
    return sum;
}

Routine trial_random_weight_gradient(RoutineTrial *trial)
{
    Routine convolution;
    bool wants_depthwise = trial_one_in(trial, 3), wants_squares = trial_one_in(trial, 4);
    do
        convolution = wants_depthwise ? trial_random_depthwise_convolution(trial)
                      : wants_squares ? trial_random_square_convolution(trial)
                                      : trial_random_convolution(trial);
    while (convolution.is_transposed);
    Routine routine = {ROUTINE_WEIGHT_GRADIENT, .groups = convolution.groups,
                       .allows_winograd = convolution.allows_winograd};
    Coordinates sizes[3];
    const RoutineOperand *models[] = {&convolution.right, &convolution.left, &convolution.result};
    for (int i = 0; i < COUNT_OF(models); i++)
        memcpy(sizes[i].at, models[i]->sizes, sizeof sizes[i].at);
    /* Some take several slabs, and some several blocks of channels. */
    int64_t weights = operand_count(&convolution.right),
            pixels = operand_count(&convolution.result) / sizes[2].at[1];
    if (weights < 200 && trial_one_in(trial, 2))
        sizes[1].at[0] = sizes[2].at[0] *= 1 + (wants_depthwise ? 100 : 1600) / pixels;
    else if (routine.groups == 1 && !routine.allows_winograd && weights * pixels < 20000)
        sizes[0].at[1] = sizes[1].at[1] += 50;
    for (int i = 0; i < COUNT_OF(models); i++)
        *routine_operand(&routine, i) = trial_random_operand(trial, i, models[i]->rank, sizes[i]);
    for (int i = 0; i < SPATIAL_LIMIT; i++) {
        routine.stride[i] = convolution.stride[i];
        routine.dilation[i] = convolution.dilation[i];
        routine.padding_before[i] = convolution.padding_before[i];
        routine.padding_after[i] = convolution.padding_after[i];
    }
    return routine;
}

double trial_weight_gradient_at(const RoutineTrial *trial, Coordinates index)
{
    const Routine *routine = &trial->routine;
    RoutineOperand pixels = routine->right;
    pixels.sizes[1] = 1;
    double sum = 0;
    for (int64_t place = 0; place < operand_count(&pixels); place++) {
        Coordinates pixel = trial_index(&pixels, place), source = pixel;
        pixel.at[1] = index.at[0];
        source.at[1] =
            index.at[0] / (routine->result.sizes[0] / routine->groups) * routine->result.sizes[1] +
            index.at[1];
        if (find_source(routine, pixel, index, &source))
            sum += trial_element(trial, &routine->left, source) *
                   trial_element(trial, &routine->right, pixel);
    }
    return sum;
}

/* One that Winograd's method takes. The widest ones do not fit a core's cache. */
Routine trial_random_square_convolution(RoutineTrial *trial)
{
    bool is_wide = trial_one_in(trial, 8);
    int64_t inputs = 16L * trial_between(trial, 1, 2) + 96L * is_wide,
            outputs = 16L * trial_between(trial, 1, 5) + 96L * is_wide;
    Routine routine = {ROUTINE_CONVOLUTION,
                       .is_packed = trial_one_in(trial, 2),
                       .stride = {1, 1},
                       .dilation = {1, 1},
                       .groups = 1,
                       .allows_winograd = true,
                       .is_transposed = trial_one_in(trial, 3)};
    Coordinates left = {{trial_between(trial, 1, 2), inputs}}, result = {{left.at[0], outputs}};
    routine.right =
        trial_random_operand(trial, RIGHT, 4,
                             routine.is_transposed ? (Coordinates){{inputs, outputs, 3, 3}}
                                                   : (Coordinates){{outputs, inputs, 3, 3}});
    for (int i = 0; i < 2; i++) {
        routine.padding_before[i] = trial_between(trial, 0, 2);
        routine.padding_after[i] = trial_between(trial, 0, 1);
        left.at[2 + i] = trial_between(trial, 3, is_wide ? 5 : 11);
        result.at[2 + i] = left.at[2 + i] + routine_margin(&routine, i, false) +
                           routine_margin(&routine, i, true) - 2;
    }
    routine.result = trial_random_operand(trial, RESULT, 4, result);
    routine.left = trial_random_operand(trial, LEFT, 4, left);
    if (trial_one_in(trial, 2))
        routine.bias = trial_random_operand(trial, BIAS, 1, (Coordinates){{outputs}});
    return routine;
}

Routine trial_random_depthwise_convolution(RoutineTrial *trial)
{
    Routine routine;
    do
        routine = trial_random_convolution(trial);
    while (!routine_allows(&routine, METHOD_DEPTHWISE));
    return routine;
}
