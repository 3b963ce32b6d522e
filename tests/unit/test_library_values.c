/* The library's results on extreme values and on small teams, to the tolerance of a user's check.
 */
#include <math.h>

#include "tests/unit/rig.h"

static float *element_at(RoutineTrial *trial, const RoutineOperand *operand, Coordinates index)
{
    float *element = trial->buffers[operand->buffer];
    for (int i = 0; i < operand->rank; i++)
        element += index.at[i] * operand->strides[i];
    return element;
}

/* Multiplies the elements of an operand that have one index along a dimension. */
static void scale_slice(RoutineTrial *trial, const RoutineOperand *operand, int dim, int at,
                        float factor)
{
    for (int64_t place = 0; place < operand_count(operand); place++) {
        Coordinates index = trial_index(operand, place);
        if (index.at[dim] == at)
            *element_at(trial, operand, index) *= factor;
    }
}

/* Without the NaN or infinity that a trial's input has now and then. */
static void fill_finite(RoutineTrial *trial)
{
    trial_fill(trial);
    float *left = trial->buffers[LEFT];
    for (int64_t i = 0; i < operand_count(&trial->routine.left); i++)
        left[i] = isfinite(left[i]) ? left[i] : 1;
}

/* To the tolerance of `irrun --check`, but that a zero must be exact. */
static void run_and_check(RoutineTrial *trial, Reference *reference)
{
    const RoutineOperand *result = &trial->routine.result;
    rig_run(trial, NULL);
    for (int64_t place = 0; place < operand_count(result); place++) {
        Coordinates index = trial_index(result, place);
        double got = trial_element(trial, result, index), wanted = reference(trial, index);
        bool agrees = isnan(wanted) ? isnan(got)
                      : isinf(wanted) || wanted == 0
                          ? got == wanted
                          : fabs(got - wanted) <= 1e-4 * (1 + fabs(wanted));
        if (!agrees)
            fail_msg("%s, element %ld: %.9g, not %.9g", method_name(trial->routine.tactics.method),
                     (long)place, got, wanted);
    }
}

/* Runs a check once for each method of a 3x3 convolution, whose weight is packed. */
static void try_methods(void (*check)(RoutineTrial *))
{
    RoutineTrial trial = rig_begin();
    for (int i = 0; i < 2 * METHOD_COUNT; i++) {
        trial.routine = rig_padded_convolution(16, i % 2 ? 16 : 1, 7, 8);
        trial.routine.is_packed = true;
        trial.routine.tactics = (RoutineTactics){i / 2, 0, 768};
        if (routine_allows(&trial.routine, trial.routine.tactics.method))
            check(&trial);
    }
    rig_end(&trial);
}

/* Some filters all but ignore the pixel, so in their results its terms would have to cancel. */
static void check_outliers(RoutineTrial *trial)
{
    static const float outliers[] = {NAN, INFINITY, -INFINITY, 3e38F, 1e20F, 1e7F, 1e5F, 1e4F, 30};
    const Routine *routine = &trial->routine;
    for (int i = 0; i < COUNT_OF(outliers); i++) {
        fill_finite(trial);
        scale_slice(trial, &routine->right, 3, i % 3, 1e-6F);
        *element_at(trial, &routine->left, (Coordinates){{1, 3, 2 + i % 2, i % 8}}) = outliers[i];
        run_and_check(trial, trial_convolution_at);
        fill_finite(trial);
        scale_slice(trial, &routine->left, 3, i % 8, 1e-6F);
        *element_at(trial, &routine->right, (Coordinates){{5, 0, i / 3, i % 3}}) = outliers[i];
        run_and_check(trial, trial_convolution_at);
    }
}

static void check_masks(RoutineTrial *trial)
{
    for (int masks_weight = 0; masks_weight < 2; masks_weight++) {
        fill_finite(trial);
        for (int column = 0; column < 5; column++)
            scale_slice(trial, &trial->routine.left, 3, column, 0);
        if (masks_weight)
            scale_slice(trial, &trial->routine.right, 3, 2, 0);
        run_and_check(trial, trial_convolution_at);
    }
}

/* The method stays the same, since every pixel is small. Columns 0 to 2 cannot see column 4. */
static void check_bits(RoutineTrial *trial)
{
    const RoutineOperand *result = &trial->routine.result;
    fill_finite(trial);
    rig_run(trial, NULL);
    const float *before =
        arena_copy(&trial->arena, trial->buffers[RESULT], sizeof(float) * operand_count(result));
    scale_slice(trial, &trial->routine.left, 3, 4, 3);
    rig_run(trial, NULL);
    const float *after = trial->buffers[RESULT];
    for (int64_t i = 0; i < operand_count(result); i++) {
        int64_t column = i / result->strides[3] % result->sizes[3];
        assert_true((before[i] == after[i]) == (column < 3 || column > 5));
    }
}

static void a_result_hangs_on_its_own_window_alone(void **state)
{
    (void)state;
    try_methods(check_outliers);
    try_methods(check_masks);
    try_methods(check_bits);
}

static Routine weight_gradient(int64_t images)
{
    Routine convolution = rig_padded_convolution(16, 1, 7, 8), gradient = convolution;
    convolution.left.sizes[0] = images;
    gradient.kind = ROUTINE_WEIGHT_GRADIENT;
    gradient.left = gradient.right = convolution.left;
    gradient.result = convolution.right;
    gradient.result.buffer = RESULT;
    gradient.right.buffer = RIGHT;
    return gradient;
}

/* No tap on the left sees the image's last column, nor any on the right the gradient's. */
static void an_outlier_reaches_only_the_taps_that_see_it(void **state)
{
    (void)state;
    static const float outliers[] = {NAN, INFINITY, 3e38F, 1e7F, 30};
    RoutineTrial trial = rig_begin();
    trial.routine = weight_gradient(2);
    trial.routine.tactics = (RoutineTactics){METHOD_WINOGRAD};
    for (int i = 0; i < 2 * COUNT_OF(outliers); i++) {
        fill_finite(&trial);
        *element_at(&trial, i % 2 ? &trial.routine.left : &trial.routine.right,
                    (Coordinates){{1, 3, 2, 7}}) = outliers[i / 2];
        run_and_check(&trial, trial_weight_gradient_at);
    }
    trial.routine = weight_gradient(50); /* several chunks and slabs */
    trial.routine.tactics = (RoutineTactics){METHOD_WINOGRAD};
    fill_finite(&trial);
    for (int image = 0; image < 50; image++)
        scale_slice(&trial, &trial.routine.right, 0, image, 0.1F);
    run_and_check(&trial, trial_weight_gradient_at);
    rig_end(&trial);
}

static Routine causal_attention(int64_t length)
{
    RoutineOperand rows = {DTYPE_FLOAT, RESULT, 4, {1, 1, length, 4}, {0, 0, 4, 1}};
    Routine routine = {
        ROUTINE_ATTENTION,         rows, rows, rows, .values = rows, .is_causal = true,
        .tactics = {METHOD_PANELS}};
    routine.left.buffer = LEFT;
    routine.right.buffer = RIGHT;
    routine.values.buffer = VALUES;
    return routine;
}

/* As in its definition, a hidden value counts 0 times, however far ahead it is. */
static void attention_takes_extreme_values(void **state)
{
    (void)state;
    RoutineTrial trial = rig_begin();
    trial.routine = causal_attention(60);
    fill_finite(&trial);
    for (int64_t i = 0; i < 60; i++)
        *element_at(&trial, &trial.routine.values, (Coordinates){{0, 0, i, 1}}) = 1e38F;
    run_and_check(&trial, trial_attention_at);
    *element_at(&trial, &trial.routine.values, (Coordinates){{0, 0, 40, 2}}) = NAN;
    rig_run(&trial, NULL);
    for (int64_t i = 0; i < operand_count(&trial.routine.result); i++)
        assert_int_equal(!!isnan(((float *)trial.buffers[RESULT])[i]), i % 4 == 2);
    rig_end(&trial);
}

static void a_routine_runs_on_any_smaller_team(void **state)
{
    (void)state;
    rig_set_threads(3);
    RoutineTrial trial = rig_begin();
    trial.routine = rig_padded_convolution(112, 1, 3, 5);
    trial.routine.is_packed = true;
    for (Method method = 0; method < METHOD_COUNT; method++) {
        trial.routine.tactics = (RoutineTactics){method, 0, 768};
        for (int threads = 3; threads && routine_allows(&trial.routine, method); threads--) {
            rig_set_threads(threads);
            fill_finite(&trial);
            run_and_check(&trial, trial_convolution_at);
        }
    }
    rig_end(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_hangs_on_its_own_window_alone),
        cmocka_unit_test(an_outlier_reaches_only_the_taps_that_see_it),
        cmocka_unit_test(attention_takes_extreme_values),
        cmocka_unit_test(a_routine_runs_on_any_smaller_team),
        cmocka_unit_test(rig_narrower_vectors_pass_the_same_tests),
    };
    return cmocka_run_group_tests_name("library_values", tests, NULL, NULL);
}
