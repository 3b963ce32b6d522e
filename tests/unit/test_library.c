/* The library module against plain loops, on random routines with random strides and tactics.
 * IRSCOPE_PROGRAMS=N tries more of each kind. */
#include "tests/unit/rig.h"
#include "tests/unit/trial_heads.h"

/* Each runs twice, on data at other addresses. */
static void try_routines(Routine (*generate)(RoutineTrial *), Reference *reference,
                         double tolerance, int count)
{
    const char *wanted = getenv("IRSCOPE_PROGRAMS");
    RoutineTrial trial = rig_begin();
    for (int i = 0; i < (wanted ? strtol(wanted, NULL, 10) : count); i++) {
        trial.routine = generate(&trial);
        if (i % 2)
            trial_narrow(&trial);
        trial.routine.tactics = trial_random_tactics(&trial);
        PreparedRoutine *prepared[2];
        for (int j = 0; j < COUNT_OF(prepared); j++) {
            trial_fill(&trial);
            prepared[j] = rig_run(&trial, NULL);
            rig_compare(&trial, reference, tolerance, i);
        }
        assert_ptr_equal(prepared[0], prepared[1]);
    }
    rig_end(&trial);
}

static void products_agree_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_product, trial_product_at, 1e-4, 150);
    try_routines(trial_random_large_product, trial_product_at, 1e-4, 30);
    try_routines(trial_random_quantised_product, trial_product_at, 5e-3, 100);
}

static void convolutions_agree_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_convolution, trial_convolution_at, 5e-4, 120);
    try_routines(trial_random_depthwise_convolution, trial_convolution_at, 1e-5, 60);
    try_routines(trial_random_square_convolution, trial_convolution_at, 5e-4, 12);
}

static void weight_gradients_agree_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_weight_gradient, trial_weight_gradient_at, 5e-4, 60);
}

static void attention_agrees_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_attention, trial_attention_at, 3e-6, 150);
}

static void check_heads(RoutineTrial *trial, int number)
{
    rig_run(trial, NULL);
    const char *fault = trial_check_heads(trial, false);
    if (fault)
        fail_msg("routine %d: %s", number, fault);
    uint64_t hash = trial_hash_results(trial);
    rig_set_threads(1);
    rig_run(trial, NULL);
    rig_set_threads(3);
    assert_int_equal(trial_hash_results(trial), hash);
}

static void heads_and_gradients_agree_with_loops_on_any_team(void **state)
{
    (void)state;
    const char *wanted = getenv("IRSCOPE_PROGRAMS");
    rig_set_threads(3);
    RoutineTrial trial = rig_begin();
    for (int i = 0; i < (wanted ? strtol(wanted, NULL, 10) : 60); i++) {
        trial_begin_heads(&trial);
        check_heads(&trial, i);
        if (trial_begin_head_gradients(&trial))
            check_heads(&trial, i);
    }
    rig_end(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_with_loops),
        cmocka_unit_test(convolutions_agree_with_loops),
        cmocka_unit_test(weight_gradients_agree_with_loops),
        cmocka_unit_test(attention_agrees_with_loops),
        cmocka_unit_test(heads_and_gradients_agree_with_loops_on_any_team),
        cmocka_unit_test(rig_narrower_vectors_pass_the_same_tests),
    };
    return cmocka_run_group_tests_name("library", tests, NULL, NULL);
}
