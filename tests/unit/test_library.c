/* The oneDNN module against plain loops, on random routines with random strides.
 * IRSCOPE_PROGRAMS=N tries more of each kind. */
#include "tests/unit/support.h"

#include <math.h>

#include "codegen/backend.h"
#include "tests/unit/trial.h"

enum { ROUTINE_COUNT = 150 };

static const Library *library_or_skip(void)
{
    Diagnostic diagnostic = {0};
    const Library *library = library_load(&diagnostic);
    if (!library) {
        support_assert_contains(diagnostic.message, "is not built");
        skip();
    }
    return library;
}

static Trial begin_trial(void)
{
    Trial trial = {library_or_skip(), .random = {1, 2, 3}};
    trial.session = trial.library->open(&(Diagnostic){0});
    assert_non_null(trial.session);
    return trial;
}

static void end_trial(Trial *trial)
{
    trial->library->close(trial->session);
    arena_free(&trial->arena);
}

static PreparedRoutine *run(Trial *trial, const Epilogue *epilogue)
{
    Diagnostic diagnostic = {0};
    PreparedRoutine *prepared =
        trial->library->prepare(trial->session, &trial->routine, &diagnostic);
    if (!prepared || !trial->library->run(prepared, trial->buffers, epilogue, &diagnostic))
        fail_msg("%s", diagnostic.message);
    return prepared;
}

typedef double Reference(const Trial *trial, Coordinates index);

static void compare(const Trial *trial, Reference *reference, double tolerance, int number)
{
    const RoutineOperand *result = &trial->routine.result;
    for (int64_t place = 0; place < operand_count(result); place++) {
        Coordinates index = trial_index(result, place);
        double got = trial_element(trial, result, index), wanted = reference(trial, index);
        if (isnan(wanted) ? !isnan(got) : got != wanted && !(fabs(got - wanted) <= tolerance))
            fail_msg("routine %d, element %ld: %.9g, not %.9g", number, (long)place, got, wanted);
    }
}

/* Each runs twice, on data at other addresses. */
static void try_routines(Routine (*generate)(Trial *), Reference *reference, double tolerance)
{
    const char *wanted = getenv("IRSCOPE_PROGRAMS");
    Trial trial = begin_trial();
    for (int i = 0; i < (wanted ? strtol(wanted, NULL, 10) : ROUTINE_COUNT); i++) {
        trial.routine = generate(&trial);
        PreparedRoutine *prepared[2];
        for (int j = 0; j < COUNT_OF(prepared); j++) {
            trial_fill(&trial);
            prepared[j] = run(&trial, NULL);
            compare(&trial, reference, tolerance, i);
        }
        assert_ptr_equal(prepared[0], prepared[1]);
    }
    end_trial(&trial);
}

static void products_agree_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_product, trial_product_at, 1e-4);
}

static void convolutions_agree_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_convolution, trial_convolution_at, 5e-4);
}

static void attention_agrees_with_loops(void **state)
{
    (void)state;
    try_routines(trial_random_attention, trial_attention_at, 3e-6);
}

static Routine packed_product(int64_t rows, int64_t depth, int64_t columns)
{
    return (Routine){ROUTINE_PRODUCT,
                     {DTYPE_FLOAT, RESULT, 2, {rows, columns}, {columns, 1}},
                     {DTYPE_FLOAT, LEFT, 2, {rows, depth}, {depth, 1}},
                     {DTYPE_FLOAT, RIGHT, 2, {depth, columns}, {columns, 1}},
                     .is_packed = true};
}

/* The weight is cleared behind the session's back, which only a second packing would notice. */
static void a_weight_is_packed_once_for_its_strides(void **state)
{
    (void)state;
    enum { SIDE = 64, BYTES = sizeof(float) * SIDE * SIDE };
    Trial trial = begin_trial();
    trial.routine = packed_product(40, SIDE, SIDE);
    trial_fill(&trial);
    run(&trial, NULL);
    trial.routine.right = (RoutineOperand){DTYPE_FLOAT, RIGHT, 2, {SIDE, SIDE}, {1, SIDE}};
    run(&trial, NULL);
    compare(&trial, trial_product_at, 1e-4, 0);

    void *weight = arena_copy(&trial.arena, trial.buffers[RIGHT], BYTES);
    memset(trial.buffers[RIGHT], 0, BYTES);
    trial.routine = packed_product(39, SIDE, SIDE);
    run(&trial, NULL);
    trial.buffers[RIGHT] = weight;
    compare(&trial, trial_product_at, 1e-4, 1);
    end_trial(&trial);
}

static void add_one(const void *state, const Tile *tile)
{
    const Trial *trial = state;
    float *result = trial->buffers[RESULT];
    for (int64_t i = tile->row_begin; i < tile->row_end; i++)
        for (int64_t j = tile->column_begin; j < tile->column_end; j++)
            result[i * trial->routine.result.sizes[1] + j] += 1;
}

static double product_plus_one(const Trial *trial, Coordinates index)
{
    return trial_product_at(trial, index) + 1;
}

static void an_epilogue_sees_each_element_once(void **state)
{
    (void)state;
    static const int shapes[][2] = {{3, 5}, {1, 20001}, {301, 99}};
    Trial trial = begin_trial();
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        trial.routine = packed_product(shapes[i][0], 4, shapes[i][1]);
        trial_fill(&trial);
        run(&trial, &(Epilogue){add_one, &trial});
        compare(&trial, product_plus_one, 1e-4, i);
    }
    end_trial(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_with_loops),
        cmocka_unit_test(convolutions_agree_with_loops),
        cmocka_unit_test(attention_agrees_with_loops),
        cmocka_unit_test(a_weight_is_packed_once_for_its_strides),
        cmocka_unit_test(an_epilogue_sees_each_element_once),
    };
    return cmocka_run_group_tests_name("library", tests, NULL, NULL);
}
