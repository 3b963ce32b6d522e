#include "tests/unit/trial.h"

#include <math.h>

#include "ir/element.h"

int trial_between(RoutineTrial *trial, int least, int most)
{
    return least + (int)(nrand48(trial->random) % (most - least + 1));
}

bool trial_one_in(RoutineTrial *trial, int count)
{
    return trial_between(trial, 1, count) == 1;
}

int trial_random_size(RoutineTrial *trial, int most)
{
    return trial_one_in(trial, 6) ? 1 : trial_between(trial, 1, most);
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
    bool is_odd = trial_one_in(trial, 3);
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        stride += is_odd ? trial_between(trial, 0, 1) : 0;
        operand.sizes[order[i]] = sizes.at[order[i]];
        if (is_odd && buffer != RESULT && trial_one_in(trial, 5))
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
        double number = operand->dtype == DTYPE_BOOL   ? !trial_one_in(trial, 3)
                        : operand->dtype == DTYPE_BYTE ? trial_between(trial, 0, 255)
                        : operand->dtype == DTYPE_CHAR ? trial_between(trial, -128, 127)
                        : operand->buffer == RESULT    ? NAN
                                                       : (float)erand48(trial->random) * 2 - 1;
        element_store(operand->dtype, bytes, i, datum_float(number));
    }
    /* Only here, where no zero of a hidden score can be multiplied by it. */
    if (operand->buffer == LEFT && trial_one_in(trial, 4))
        element_store(operand->dtype, bytes, trial_between(trial, 0, (int)span - 1),
                      datum_float(trial_one_in(trial, 2) ? NAN : INFINITY));
}

void trial_narrow(RoutineTrial *trial)
{
    Dtype dtype = trial_one_in(trial, 3) ? DTYPE_HALF : DTYPE_BFLOAT16;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        RoutineOperand *operand = routine_operand(&trial->routine, role);
        if (operand->dtype == DTYPE_FLOAT && !trial_one_in(trial, 8))
            operand->dtype = dtype;
    }
}

RoutineTactics trial_random_tactics(RoutineTrial *trial)
{
    RoutineTactics tactics = {.width = trial_between(trial, 0, 4),
                              .depth = trial_between(trial, 1, 60),
                              .shares_columns = trial_one_in(trial, 2)};
    do
        tactics.method = (Method)trial_between(trial, 0, METHOD_COUNT - 1);
    while (!routine_allows(&trial->routine, tactics.method));
    return tactics;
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
