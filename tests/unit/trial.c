#include "tests/unit/trial.h"

#include <math.h>

#include "ir/element.h"

int trial_between(RoutineTrial *trial, int least, int most)
{
    return least + (int)(nrand48(trial->random) % (most - least + 1));
}

static bool one_in(RoutineTrial *trial, int count)
{
    return trial_between(trial, 1, count) == 1;
}

static int random_size(RoutineTrial *trial, int most)
{
    return one_in(trial, 6) ? 1 : trial_between(trial, 1, most);
}

Coordinates trial_index(const RoutineOperand *operand, int64_t place)
{
    Coordinates index = {0};
    for (int i = operand->rank - 1; i >= 0; place /= operand->sizes[i--])
        index.at[i] = place % operand->sizes[i];
    return index;
}

static int64_t offset_of(const RoutineOperand *operand, Coordinates index)
{
    int64_t offset = 0;
    for (int i = 0; i < operand->rank; i++)
        offset += index.at[i] * operand->strides[i];
    return offset;
}

double trial_element(const RoutineTrial *trial, const RoutineOperand *operand, Coordinates index)
{
    const void *data = trial->buffers[operand->buffer];
    if (operand->dtype == DTYPE_BOOL)
        return ((const uint8_t *)data)[offset_of(operand, index)] ? 0 : -INFINITY;
    return operand->dtype
               ? datum_real(element_load(operand->dtype, data, offset_of(operand, index)))
               : 0;
}

/* Row-major, channels-last or shuffled; now and then with gaps, or with repeats in an input. */
RoutineOperand trial_random_operand(RoutineTrial *trial, int buffer, int rank, Coordinates sizes)
{
    RoutineOperand operand = {DTYPE_FLOAT, buffer, rank};
    int order[ROUTINE_RANK_LIMIT] = {0}, style = trial_between(trial, 0, 2);
    for (int i = 0; i < rank; i++) {
        int other = style == 2 ? trial_between(trial, 0, i) : style == 1 && i > 1 ? i - 1 : i;
        order[i] = order[other];
        order[other] = i;
    }
    bool is_odd = one_in(trial, 3);
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        stride += is_odd ? trial_between(trial, 0, 1) : 0;
        operand.sizes[order[i]] = sizes.at[order[i]];
        if (is_odd && buffer != RESULT && one_in(trial, 5))
            continue;
        operand.strides[order[i]] = stride;
        stride *= sizes.at[order[i]];
    }
    return operand;
}

static void fill(RoutineTrial *trial, const RoutineOperand *operand)
{
    if (!operand->dtype)
        return;
    int64_t span = operand->dtype == DTYPE_BYTE
                       ? operand_count(operand) / 2
                       : offset_of(operand, trial_index(operand, operand_count(operand) - 1)) + 1;
    char *bytes = trial->buffers[operand->buffer] =
        ARENA_NEW(&trial->arena, char, span *dtype_size(operand->dtype));
    for (int64_t i = 0; i < span; i++) {
        double number = operand->dtype == DTYPE_BOOL   ? !one_in(trial, 3)
                        : operand->dtype == DTYPE_BYTE ? trial_between(trial, 0, 255)
                        : operand->dtype == DTYPE_CHAR ? trial_between(trial, -128, 127)
                        : operand->buffer == RESULT    ? NAN
                                                       : (float)erand48(trial->random) * 2 - 1;
        element_store(operand->dtype, bytes, i, datum_float(number));
    }
    /* Only here, where no zero of a hidden score can be multiplied by it. */
    if (operand->buffer == LEFT && one_in(trial, 4))
        element_store(operand->dtype, bytes, trial_between(trial, 0, (int)span - 1),
                      datum_float(one_in(trial, 2) ? NAN : INFINITY));
}

Routine trial_random_product(RoutineTrial *trial)
{
    int rank = trial_between(trial, 2, 4), row = rank - 2, column = rank - 1;
    Coordinates result = {{random_size(trial, 3), random_size(trial, 3)}};
    result.at[row] = random_size(trial, 40);
    result.at[column] = random_size(trial, 70);
    Coordinates left = result, right = result;
    left.at[column] = right.at[row] = random_size(trial, 40);
    Routine routine = {ROUTINE_PRODUCT, trial_random_operand(trial, RESULT, rank, result),
                       trial_random_operand(trial, LEFT, rank, left),
                       trial_random_operand(trial, RIGHT, rank, right),
                       .is_packed = one_in(trial, 2)};
    if (one_in(trial, 2))
        routine.bias = trial_random_operand(trial, BIAS, 1, (Coordinates){{result.at[column]}});
    for (int i = one_in(trial, 2) ? 0 : row; i < row; i++)
        routine.right.strides[i] = 0;
    return routine;
}

Routine trial_random_quantised_product(RoutineTrial *trial)
{
    bool has_nibbles = one_in(trial, 2);
    int64_t rows = random_size(trial, one_in(trial, 3) ? 30 : 6), groups = random_size(trial, 3);
    int64_t depth = groups * (one_in(trial, 3) ? 32 : random_size(trial, 36));
    int64_t columns = has_nibbles ? 16L * trial_between(trial, 1, 9) : random_size(trial, 70);
    if (!has_nibbles && one_in(trial, 6)) /* more scales than are staged at once */
        depth = groups = 300;
    Coordinates scales = {{groups, columns}};
    Routine routine = {ROUTINE_PRODUCT,
                       trial_random_operand(trial, RESULT, 2, (Coordinates){{rows, columns}}),
                       trial_random_operand(trial, LEFT, 2, (Coordinates){{rows, depth}}),
                       trial_random_operand(trial, RIGHT, 2, (Coordinates){{depth, columns}})};
    if (one_in(trial, 2))
        routine.bias = trial_random_operand(trial, BIAS, 1, (Coordinates){{columns}});
    if (has_nibbles) {
        routine.right = (RoutineOperand){DTYPE_BYTE, RIGHT, 2, {depth, columns}};
        routine.scales = (RoutineOperand){
            DTYPE_FLOAT, OPERAND_SCALES, 3, {groups, columns, 2}, {2 * columns, 2, 1}};
        routine.split_block = 32 * trial_between(trial, 0, 2);
        return routine;
    }
    if (one_in(trial, 2))
        routine.right = (RoutineOperand){DTYPE_CHAR, RIGHT, 2, {depth, columns}, {1, depth}};
    routine.right.dtype = DTYPE_CHAR;
    if (!one_in(trial, 4))
        routine.scales = trial_random_operand(trial, OPERAND_SCALES, 2, scales);
    if (routine.scales.dtype && !one_in(trial, 3)) {
        routine.zeros = trial_random_operand(trial, OPERAND_ZEROS, 2, scales);
        routine.zeros.dtype = one_in(trial, 2) ? DTYPE_CHAR : DTYPE_FLOAT;
    }
    return routine;
}

static int nibble_at(const RoutineTrial *trial, int64_t term, int64_t column)
{
    const Routine *routine = &trial->routine;
    int64_t block = MAX(routine->split_block, 32), first = column - column % block;
    int64_t width = MIN(block, routine->right.sizes[1] - first) / 2, own = column - first;
    const uint8_t *line =
        (const uint8_t *)trial->buffers[RIGHT] + first * routine->right.sizes[0] / 2 + term * width;
    return (2 * width == routine->split_block ? line[own % width] >> own / width * 4
                                              : line[own / 2] >> own % 2 * 4) &
           15;
}

/* The real that an element of the right factor stands for. */
static double weight_at(const RoutineTrial *trial, Coordinates index)
{
    const Routine *routine = &trial->routine;
    if (!routine->scales.dtype)
        return trial_element(trial, &routine->right, index);
    Coordinates group = {
        {index.at[0] * routine->scales.sizes[0] / routine->right.sizes[0], index.at[1]}};
    double scale = trial_element(trial, &routine->scales, group);
    if (!routine_has_nibbles(routine))
        return (trial_element(trial, &routine->right, index) -
                trial_element(trial, &routine->zeros, group)) *
               scale;
    group.at[2] = 1;
    return (nibble_at(trial, index.at[0], index.at[1]) - 8) * scale +
           trial_element(trial, &routine->scales, group);
}

double trial_product_at(const RoutineTrial *trial, Coordinates index)
{
    const Routine *routine = &trial->routine;
    int column = routine->result.rank - 1;
    double sum = trial_element(trial, &routine->bias, (Coordinates){{index.at[column]}});
    Coordinates left = index, right = index;
    for (int64_t k = 0; k < routine->left.sizes[column]; k++) {
        left.at[column] = right.at[column - 1] = k;
        sum += trial_element(trial, &routine->left, left) * weight_at(trial, right);
    }
    return sum;
}

/* One that takes several blocks of rows or of columns, or long runs of terms. */
Routine trial_random_large_product(RoutineTrial *trial)
{
    int64_t sizes[3] = {random_size(trial, 14), 2L * trial_between(trial, 1, 20),
                        random_size(trial, 40)};
    int longest = trial_between(trial, 0, 2);
    sizes[longest] *= longest == 1 ? 10 : 30;
    return (Routine){ROUTINE_PRODUCT,
                     trial_random_operand(trial, RESULT, 2, (Coordinates){{sizes[0], sizes[2]}}),
                     trial_random_operand(trial, LEFT, 2, (Coordinates){{sizes[0], sizes[1]}}),
                     trial_random_operand(trial, RIGHT, 2, (Coordinates){{sizes[1], sizes[2]}}),
                     .is_packed = one_in(trial, 2)};
}

void trial_narrow(RoutineTrial *trial)
{
    Dtype dtype = one_in(trial, 3) ? DTYPE_HALF : DTYPE_BFLOAT16;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        RoutineOperand *operand = routine_operand(&trial->routine, role);
        if (operand->dtype == DTYPE_FLOAT && !one_in(trial, 8))
            operand->dtype = dtype;
    }
}

/* Gives the result's size along one dimension, which may be too small to use. */
static int64_t random_window(RoutineTrial *trial, Routine *routine, int i, int64_t size,
                             int64_t kernel)
{
    int64_t stride = routine->stride[i] = one_in(trial, 2) ? 1 : trial_between(trial, 1, 3);
    routine->dilation[i] = one_in(trial, 3) ? trial_between(trial, 2, 3) : 1;
    routine->padding_before[i] = one_in(trial, 2) ? kernel / 2 : trial_between(trial, 0, 3);
    routine->padding_after[i] = one_in(trial, 2)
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
    Routine routine = {ROUTINE_CONVOLUTION, .is_packed = one_in(trial, 2),
                       .is_transposed = one_in(trial, 3)};
    int rank = trial_between(trial, 3, 5), most = rank == 5 ? 3 : rank == 4 ? 11 : 30;
    bool is_depthwise = one_in(trial, 4), is_pointwise = one_in(trial, 5);
    int64_t groups = routine.groups =
        is_depthwise ? trial_between(trial, 2, 20) : 1 + one_in(trial, 3);
    int64_t inputs = is_depthwise ? 1 : random_size(trial, 18);
    int64_t outputs = is_depthwise ? 1 + one_in(trial, 4) : random_size(trial, 18);
    Coordinates left = {{trial_between(trial, 1, 2), groups * inputs}},
                result = {{left.at[0], groups * outputs}};
    Coordinates right = routine.is_transposed ? (Coordinates){{left.at[1], outputs}}
                                              : (Coordinates){{result.at[1], inputs}};
    for (int i = 2; i < rank; i++)
        while (result.at[i] <= 0) {
            left.at[i] = random_size(trial, most);
            right.at[i] =
                is_pointwise ? 1 : trial_between(trial, 1, MIN(most - 1, is_depthwise ? 7 : 4));
            result.at[i] = random_window(trial, &routine, i - 2, left.at[i], right.at[i]);
        }
    routine.result = trial_random_operand(trial, RESULT, rank, result);
    routine.left = trial_random_operand(trial, LEFT, rank, left);
    routine.right = trial_random_operand(trial, RIGHT, rank, right);
    if (one_in(trial, 2))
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
    bool wants_depthwise = one_in(trial, 3);
    do
        convolution = wants_depthwise ? trial_random_depthwise_convolution(trial)
                                      : trial_random_convolution(trial);
    while (convolution.is_transposed);
    Routine routine = {ROUTINE_WEIGHT_GRADIENT, .groups = convolution.groups};
    Coordinates sizes[3];
    const RoutineOperand *models[] = {&convolution.right, &convolution.left, &convolution.result};
    for (int i = 0; i < COUNT_OF(models); i++)
        memcpy(sizes[i].at, models[i]->sizes, sizeof sizes[i].at);
    /* Some take several slabs, and some several blocks of channels. */
    int64_t weights = operand_count(&convolution.right),
            pixels = operand_count(&convolution.result) / sizes[2].at[1];
    if (weights < 200 && one_in(trial, 2))
        sizes[1].at[0] = sizes[2].at[0] *= 1 + (wants_depthwise ? 100 : 1600) / pixels;
    else if (routine.groups == 1 && weights * pixels < 20000)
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
    bool is_wide = one_in(trial, 8);
    int64_t inputs = 16L * trial_between(trial, 1, 2) + 96L * is_wide,
            outputs = 16L * trial_between(trial, 1, 5) + 96L * is_wide;
    Routine routine = {ROUTINE_CONVOLUTION,
                       .is_packed = one_in(trial, 2),
                       .stride = {1, 1},
                       .dilation = {1, 1},
                       .groups = 1,
                       .allows_winograd = true,
                       .is_transposed = one_in(trial, 3)};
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
    if (one_in(trial, 2))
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

RoutineTactics trial_random_tactics(RoutineTrial *trial)
{
    RoutineTactics tactics = {.width = trial_between(trial, 0, 4),
                              .depth = trial_between(trial, 1, 60),
                              .shares_columns = one_in(trial, 2)};
    do
        tactics.method = (Method)trial_between(trial, 0, METHOD_COUNT - 1);
    while (!routine_allows(&trial->routine, tactics.method));
    return tactics;
}

Routine trial_random_attention(RoutineTrial *trial)
{
    int64_t batch = trial_between(trial, 1, 2), shared = trial_between(trial, 1, 2);
    int64_t heads = shared * trial_between(trial, 1, 2), length = random_size(trial, 40);
    int64_t queries = one_in(trial, 12) ? trial_between(trial, 129, 270) : random_size(trial, 12);
    int64_t depth = random_size(trial, 9), width = random_size(trial, 5);
    Routine routine = {
        ROUTINE_ATTENTION,
        trial_random_operand(trial, RESULT, 4, (Coordinates){{batch, heads, queries, width}}),
        trial_random_operand(trial, LEFT, 4, (Coordinates){{batch, heads, queries, depth}}),
        trial_random_operand(trial, RIGHT, 4, (Coordinates){{batch, shared, length, depth}}),
        .values =
            trial_random_operand(trial, VALUES, 4, (Coordinates){{batch, shared, length, width}}),
        .scale = erand48(trial->random) * 3,
        .is_causal = one_in(trial, 3),
        .is_plain = one_in(trial, 3)};
    if (one_in(trial, 2)) {
        routine.bias =
            trial_random_operand(trial, BIAS, 4, (Coordinates){{batch, heads, queries, length}});
        routine.bias.dtype = one_in(trial, 2) ? DTYPE_BOOL : DTYPE_FLOAT;
    }
    return routine;
}

double trial_attention_at(const RoutineTrial *trial, Coordinates index)
{
    const Routine *routine = &trial->routine;
    int64_t length = routine->right.sizes[2];
    double sum = 0, total = 0;
    Coordinates query = index, key = index;
    key.at[1] /= routine->left.sizes[1] / routine->right.sizes[1];
    for (int64_t j = 0; j < (routine->is_causal ? MIN(length, index.at[2] + 1) : length); j++) {
        double score = 0;
        key.at[2] = j;
        for (int64_t k = 0; k < routine->left.sizes[3]; k++) {
            query.at[3] = key.at[3] = k;
            score += trial_element(trial, &routine->left, query) *
                     trial_element(trial, &routine->right, key);
        }
        query.at[3] = j;
        key.at[3] = index.at[3];
        double bias = trial_element(trial, &routine->bias, query);
        double weight = routine->is_plain && isinf(bias) ? 0 : exp(routine->scale * score + bias);
        sum += weight * trial_element(trial, &routine->values, key);
        total += weight;
    }
    return total == 0 && !routine->is_plain ? 0 : sum / total;
}

void trial_fill(RoutineTrial *trial)
{
    const Routine *routine = &trial->routine;
    const RoutineOperand *operands[] = {&routine->result, &routine->left,   &routine->right,
                                        &routine->bias,   &routine->values, &routine->scales,
                                        &routine->zeros};
    for (int i = 0; i < COUNT_OF(operands); i++)
        fill(trial, operands[i]);
}

int64_t trial_find_mismatch(const RoutineTrial *trial, Reference *reference, double tolerance)
{
    const RoutineOperand *result = &trial->routine.result;
    double rounding = result->dtype == DTYPE_BFLOAT16 ? 0x1p-8
                      : result->dtype == DTYPE_HALF   ? 0x1p-11
                                                      : tolerance / 50;
    for (int64_t place = 0; place < operand_count(result); place++) {
        Coordinates index = trial_index(result, place);
        double got = trial_element(trial, result, index), wanted = reference(trial, index);
        if (isnan(wanted)
                ? !isnan(got)
                : got != wanted && !(fabs(got - wanted) <= tolerance + rounding * fabs(wanted)))
            return place;
    }
    return -1;
}
