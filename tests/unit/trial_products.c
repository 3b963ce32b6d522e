/* Random matrix products, and what they should compute. */
#include "tests/unit/trial.h"

Routine trial_random_product(RoutineTrial *trial)
{
    int rank = trial_between(trial, 2, 4), row = rank - 2, column = rank - 1;
    Coordinates result = {{trial_random_size(trial, 3), trial_random_size(trial, 3)}};
    result.at[row] = trial_random_size(trial, 40);
    result.at[column] = trial_random_size(trial, 70);
    Coordinates left = result, right = result;
    left.at[column] = right.at[row] = trial_random_size(trial, 40);
    Routine routine = {ROUTINE_PRODUCT, trial_random_operand(trial, RESULT, rank, result),
                       trial_random_operand(trial, LEFT, rank, left),
                       trial_random_operand(trial, RIGHT, rank, right),
                       .is_packed = trial_one_in(trial, 2)};
    if (trial_one_in(trial, 2))
        routine.bias = trial_random_operand(trial, BIAS, 1, (Coordinates){{result.at[column]}});
    for (int i = trial_one_in(trial, 2) ? 0 : row; i < row; i++)
        routine.right.strides[i] = 0;
    return routine;
}

Routine trial_random_quantised_product(RoutineTrial *trial)
{
    bool has_nibbles = trial_one_in(trial, 2);
    int64_t rows = trial_random_size(trial, trial_one_in(trial, 3) ? 30 : 6),
            groups = trial_random_size(trial, 3);
    int64_t depth = groups * (trial_one_in(trial, 3) ? 32 : trial_random_size(trial, 36));
    int64_t columns = has_nibbles ? 16L * trial_between(trial, 1, 9) : trial_random_size(trial, 70);
    if (!has_nibbles && trial_one_in(trial, 6)) /* more scales than are staged at once */
        depth = groups = 300;
    Coordinates scales = {{groups, columns}};
    Routine routine = {ROUTINE_PRODUCT,
                       trial_random_operand(trial, RESULT, 2, (Coordinates){{rows, columns}}),
                       trial_random_operand(trial, LEFT, 2, (Coordinates){{rows, depth}}),
                       trial_random_operand(trial, RIGHT, 2, (Coordinates){{depth, columns}})};
    if (trial_one_in(trial, 2))
        routine.bias = trial_random_operand(trial, BIAS, 1, (Coordinates){{columns}});
    if (has_nibbles) {
        routine.right = (RoutineOperand){DTYPE_BYTE, RIGHT, 2, {depth, columns}};
        routine.scales = (RoutineOperand){
            DTYPE_FLOAT, OPERAND_SCALES, 3, {groups, columns, 2}, {2 * columns, 2, 1}};
        routine.split_block = 32 * trial_between(trial, 0, 2);
        return routine;
    }
    if (trial_one_in(trial, 2))
        routine.right = (RoutineOperand){DTYPE_CHAR, RIGHT, 2, {depth, columns}, {1, depth}};
    routine.right.dtype = DTYPE_CHAR;
    if (!trial_one_in(trial, 4))
        routine.scales = trial_random_operand(trial, OPERAND_SCALES, 2, scales);
    if (routine.scales.dtype && !trial_one_in(trial, 3)) {
        routine.zeros = trial_random_operand(trial, OPERAND_ZEROS, 2, scales);
        routine.zeros.dtype = trial_one_in(trial, 2) ? DTYPE_CHAR : DTYPE_FLOAT;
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
    int64_t sizes[3] = {trial_random_size(trial, 14), 2L * trial_between(trial, 1, 20),
                        trial_random_size(trial, 40)};
    int longest = trial_between(trial, 0, 2);
    sizes[longest] *= longest == 1 ? 10 : 30;
    return (Routine){ROUTINE_PRODUCT,
                     trial_random_operand(trial, RESULT, 2, (Coordinates){{sizes[0], sizes[2]}}),
                     trial_random_operand(trial, LEFT, 2, (Coordinates){{sizes[0], sizes[1]}}),
                     trial_random_operand(trial, RIGHT, 2, (Coordinates){{sizes[1], sizes[2]}}),
                     .is_packed = trial_one_in(trial, 2)};
}
