/* The library module against plain loops, on random routines with random strides and tactics.
 * IRSCOPE_PROGRAMS=N tries more of each kind. */
#include "tests/unit/support.h"

#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <sys/wait.h>

#include "codegen/modules/backend.h"
#include "tests/unit/trial_heads.h"

extern char **environ;

static const Library *library_or_skip(void)
{
    Diagnostic diagnostic = {0};
    const Library *library = library_load(NULL, &diagnostic);
    if (!library) {
        support_assert_contains(diagnostic.message, "is not built");
        skip();
    }
    return library;
}

static RoutineTrial begin_trial(void)
{
    RoutineTrial trial = {library_or_skip(), .random = {1, 2, 3}};
    trial.session = trial.library->open(NULL, &(Diagnostic){0});
    assert_non_null(trial.session);
    return trial;
}

static void end_trial(RoutineTrial *trial)
{
    trial->library->close(trial->session);
    arena_free(&trial->arena);
}

static PreparedRoutine *run(RoutineTrial *trial, const Epilogue *epilogue)
{
    Diagnostic diagnostic = {0};
    PreparedRoutine *prepared =
        trial->library->prepare(trial->session, &trial->routine, &diagnostic);
    if (!prepared || !trial->library->run(prepared, trial->buffers, epilogue, &diagnostic))
        fail_msg("%s", diagnostic.message);
    return prepared;
}

static void compare(const RoutineTrial *trial, Reference *reference, double tolerance, int number)
{
    const RoutineOperand *result = &trial->routine.result;
    int64_t place = trial_find_mismatch(trial, reference, tolerance);
    Coordinates index = trial_index(result, place);
    if (place >= 0)
        fail_msg("routine %d, element %ld: %.9g, not %.9g", number, (long)place,
                 trial_element(trial, result, index), reference(trial, index));
}

/* Each runs twice, on data at other addresses. */
static void try_routines(Routine (*generate)(RoutineTrial *), Reference *reference,
                         double tolerance, int count)
{
    const char *wanted = getenv("IRSCOPE_PROGRAMS");
    RoutineTrial trial = begin_trial();
    for (int i = 0; i < (wanted ? strtol(wanted, NULL, 10) : count); i++) {
        trial.routine = generate(&trial);
        if (i % 2)
            trial_narrow(&trial);
        trial.routine.tactics = trial_random_tactics(&trial);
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

static Routine packed_product(int64_t rows, int64_t depth, int64_t columns)
{
    return (Routine){ROUTINE_PRODUCT,
                     {DTYPE_FLOAT, RESULT, 2, {rows, columns}, {columns, 1}},
                     {DTYPE_FLOAT, LEFT, 2, {rows, depth}, {depth, 1}},
                     {DTYPE_FLOAT, RIGHT, 2, {depth, columns}, {columns, 1}},
                     .is_packed = true,
                     .tactics = {METHOD_PANELS, .depth = 3}};
}

/* The weight is cleared behind the session's back, which only a second packing would notice. */
static void a_weight_is_packed_once_for_its_strides(void **state)
{
    (void)state;
    enum { SIDE = 64, BYTES = sizeof(float) * SIDE * SIDE };
    RoutineTrial trial = begin_trial();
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

/* The result's rows and columns, as an epilogue counts them, are dense in all of these. */
static void add_one(const void *state, void *const *buffers, const Tile *tile)
{
    const RoutineTrial *trial = state;
    float *result = buffers[RESULT];
    for (int64_t i = tile->row_begin; i < tile->row_end; i++)
        for (int64_t j = tile->column_begin; j < tile->column_end; j++)
            result[i * trial->routine.result.sizes[1] + j] += 1;
}

static double result_plus_one(const RoutineTrial *trial, Coordinates index)
{
    return 1 + (trial->routine.kind == ROUTINE_PRODUCT ? trial_product_at
                                                       : trial_convolution_at)(trial, index);
}

static Routine padded_convolution(int64_t channels, int64_t groups, int64_t height, int64_t width)
{
    RoutineOperand image = {DTYPE_FLOAT,
                            RESULT,
                            4,
                            {2, channels, height, width},
                            {height * width * channels, 1, width * channels, channels}};
    int64_t inputs = channels / groups;
    Routine routine = {ROUTINE_CONVOLUTION,
                       image,
                       image,
                       {DTYPE_FLOAT, RIGHT, 4, {channels, inputs, 3, 3}, {9 * inputs, 9, 3, 1}},
                       .stride = {1, 1},
                       .dilation = {1, 1},
                       .padding_before = {1, 1},
                       .padding_after = {1, 1},
                       .groups = groups,
                       .allows_winograd = true};
    routine.left.buffer = LEFT;
    return routine;
}

static void an_epilogue_sees_each_element_once(void **state)
{
    (void)state;
    const Routine routines[] = {
        packed_product(3, 4, 5),          packed_product(1, 4, 20001),
        packed_product(301, 20, 99),      padded_convolution(16, 1, 13, 18),
        padded_convolution(112, 1, 3, 5), padded_convolution(50, 50, 13, 14)};
    RoutineTrial trial = begin_trial();
    for (int i = 0; i < COUNT_OF(routines) * METHOD_COUNT; i++) {
        trial.routine = routines[i / METHOD_COUNT];
        trial.routine.tactics = (RoutineTactics){i % METHOD_COUNT, 0, 7, i / METHOD_COUNT % 2};
        if (!routine_allows(&trial.routine, trial.routine.tactics.method))
            continue;
        trial_fill(&trial);
        run(&trial, &(Epilogue){add_one, &trial});
        compare(&trial, result_plus_one, 5e-4, i);
    }
    end_trial(&trial);
}

static Routine link_of_chain(Dtype dtype, const RoutineOperand *image, int64_t outputs,
                             int64_t side, int64_t stride, bool is_depthwise)
{
    int64_t inputs = is_depthwise ? 1 : image->sizes[1];
    int64_t height = (image->sizes[2] - 1) / stride + 1, width = (image->sizes[3] - 1) / stride + 1;
    Routine routine = {ROUTINE_CONVOLUTION,
                       {dtype,
                        RESULT,
                        4,
                        {image->sizes[0], outputs, height, width},
                        {height * width * outputs, 1, width * outputs, outputs}},
                       *image,
                       {dtype,
                        RIGHT,
                        4,
                        {outputs, inputs, side, side},
                        {inputs * side * side, side * side, side, 1}},
                       {dtype, BIAS, 1, {outputs}, {1}},
                       .stride = {stride, stride},
                       .dilation = {1, 1},
                       .padding_before = {side / 2, side / 2},
                       .padding_after = {side / 2, side / 2},
                       .groups = is_depthwise ? outputs : 1};
    routine.left.buffer = LEFT;
    routine_schedule(&routine);
    return routine;
}

/* It flips the sign, which any dtype has in its last byte. */
static void negate(const void *state, void *const *buffers, const Tile *tile)
{
    const RoutineOperand *result = state;
    for (int64_t i = tile->row_begin; i < tile->row_end; i++)
        for (int64_t j = tile->column_begin; j < tile->column_end; j++)
            ((uint8_t *)
                 buffers[RESULT])[(i * result->sizes[1] + j + 1) * dtype_size(result->dtype) - 1] ^=
                0x80;
}

/* Its lines are so long that a band holds only a few. */
static void a_chain_gives_what_its_links_do_and_skips_their_results(void **state)
{
    (void)state;
    enum { COUNT = 3, WIDE = 96 };
    const Backend *backend = backend_load(NULL, &(Diagnostic){0});
    if (!backend) {
        skip();
        return;
    }
    int offered = backend->count_threads();
    backend->set_threads(2);
    RoutineTrial trial = begin_trial();
    for (int variant = 0; variant < 4; variant++) {
        Dtype dtype = variant == 3 ? DTYPE_BFLOAT16 : DTYPE_FLOAT;
        RoutineOperand image = {dtype, LEFT, 4, {3, 2, 11, 121}, {2L * 11 * 121, 1, 2L * 121, 2}},
                       results[COUNT];
        void *buffers[COUNT][BUFFER_COUNT];
        Epilogue epilogues[COUNT];
        ChainLink links[COUNT];
        for (int i = 0; i < COUNT; i++) {
            trial.routine = i == 1 ? link_of_chain(dtype, &image, WIDE, variant == 2 ? 5 : 3,
                                                   1 + variant % 2, true)
                                   : link_of_chain(dtype, &image, i ? 3 : WIDE,
                                                   !i && !variant ? 3 : 1, 1, false);
            trial_fill(&trial);
            trial.buffers[LEFT] = i ? buffers[i - 1][RESULT] : trial.buffers[LEFT];
            memcpy(buffers[i], trial.buffers, sizeof buffers[i]);
            image = results[i] = trial.routine.result;
            epilogues[i] = (Epilogue){negate, &results[i]};
            links[i] = (ChainLink){run(&trial, &epilogues[i]), buffers[i], &epilogues[i],
                                   BUFFER_COUNT, 1U << RESULT};
        }
        size_t size = (size_t)operand_count(&image) * dtype_size(dtype);
        const void *wanted = arena_copy(&trial.arena, buffers[COUNT - 1][RESULT], size);
        for (int i = 0; i < COUNT; i++)
            memset(buffers[i][RESULT], 0, size);
        assert_true(trial.library->run_chain(links, COUNT, &(Diagnostic){0}));
        assert_memory_equal(buffers[COUNT - 1][RESULT], wanted, size);
        assert_memory_equal(buffers[0][RESULT], ARENA_NEW(&trial.arena, char, size), size);
    }
    end_trial(&trial);
    backend->set_threads(offered);
}

/* Winograd's method has its weight packed anew in each run, once the store is full. */
static void a_stand_in_leaves_an_adopted_weight_alone(void **state)
{
    (void)state;
    RoutineTrial trial = begin_trial();
    trial.routine = padded_convolution(32, 1, 3, 4);
    trial.routine.is_packed = true;
    trial.routine.tactics = (RoutineTactics){METHOD_WINOGRAD, 0, 768};
    trial_fill(&trial);
    *(float *)trial.buffers[LEFT] = NAN;
    trial.library->adopt(trial.session, trial.buffers[RIGHT]);
    run(&trial, NULL);
    compare(&trial, trial_convolution_at, 5e-4, 0); /* which reads the weight */
    end_trial(&trial);
}

static void an_adopted_weight_is_given_up_and_never_read_again(void **state)
{
    (void)state;
    enum { SIDE = 64, BYTES = sizeof(float) * SIDE * SIDE };
    RoutineTrial trial = begin_trial();
    trial.routine = packed_product(40, SIDE, SIDE);
    trial_fill(&trial);
    float *weight = trial.buffers[RIGHT], *copy = arena_copy(&trial.arena, weight, BYTES);
    trial.library->adopt(trial.session, weight);
    run(&trial, NULL);
    assert_true(weight[SIDE * SIDE / 2] == 0);
    run(&trial, NULL);
    trial.routine.tactics.width = 1;
    Diagnostic diagnostic = {0};
    assert_false(
        trial.library->run(trial.library->prepare(trial.session, &trial.routine, &diagnostic),
                           trial.buffers, NULL, &diagnostic));
    trial.buffers[RIGHT] = copy;
    compare(&trial, trial_product_at, 1e-4, 0);
    end_trial(&trial);
}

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
    run(trial, NULL);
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
    RoutineTrial trial = begin_trial();
    for (int i = 0; i < 2 * METHOD_COUNT; i++) {
        trial.routine = padded_convolution(16, i % 2 ? 16 : 1, 7, 8);
        trial.routine.is_packed = true;
        trial.routine.tactics = (RoutineTactics){i / 2, 0, 768};
        if (routine_allows(&trial.routine, trial.routine.tactics.method))
            check(&trial);
    }
    end_trial(&trial);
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
    run(trial, NULL);
    const float *before =
        arena_copy(&trial->arena, trial->buffers[RESULT], sizeof(float) * operand_count(result));
    scale_slice(trial, &trial->routine.left, 3, 4, 3);
    run(trial, NULL);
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
    RoutineTrial trial = begin_trial();
    trial.routine = causal_attention(60);
    fill_finite(&trial);
    for (int64_t i = 0; i < 60; i++)
        *element_at(&trial, &trial.routine.values, (Coordinates){{0, 0, i, 1}}) = 1e38F;
    run_and_check(&trial, trial_attention_at);
    *element_at(&trial, &trial.routine.values, (Coordinates){{0, 0, 40, 2}}) = NAN;
    run(&trial, NULL);
    for (int64_t i = 0; i < operand_count(&trial.routine.result); i++)
        assert_int_equal(!!isnan(((float *)trial.buffers[RESULT])[i]), i % 4 == 2);
    end_trial(&trial);
}

static void a_routine_runs_on_any_smaller_team(void **state)
{
    (void)state;
    const Backend *backend = backend_load(NULL, &(Diagnostic){0});
    if (!backend) {
        skip();
        return;
    }
    int offered = backend->count_threads();
    backend->set_threads(3);
    RoutineTrial trial = begin_trial();
    trial.routine = padded_convolution(112, 1, 3, 5);
    trial.routine.is_packed = true;
    for (Method method = 0; method < METHOD_COUNT; method++) {
        trial.routine.tactics = (RoutineTactics){method, 0, 768};
        for (int threads = 3; threads && routine_allows(&trial.routine, method); threads--) {
            backend->set_threads(threads);
            fill_finite(&trial);
            run_and_check(&trial, trial_convolution_at);
        }
    }
    end_trial(&trial);
    backend->set_threads(offered);
}

static void check_heads(RoutineTrial *trial, const Backend *backend, int number)
{
    run(trial, NULL);
    const char *fault = trial_check_heads(trial);
    if (fault)
        fail_msg("routine %d: %s", number, fault);
    uint64_t hash = trial_hash_results(trial);
    backend->set_threads(1);
    run(trial, NULL);
    backend->set_threads(3);
    assert_int_equal(trial_hash_results(trial), hash);
}

static void heads_and_gradients_agree_with_loops_on_any_team(void **state)
{
    (void)state;
    const Backend *backend = backend_load(NULL, &(Diagnostic){0});
    if (!backend) {
        skip();
        return;
    }
    const char *wanted = getenv("IRSCOPE_PROGRAMS");
    int offered = backend->count_threads();
    backend->set_threads(3);
    RoutineTrial trial = begin_trial();
    for (int i = 0; i < (wanted ? strtol(wanted, NULL, 10) : 60); i++) {
        trial_begin_heads(&trial);
        check_heads(&trial, backend, i);
        if (trial_begin_head_gradients(&trial))
            check_heads(&trial, backend, i);
    }
    end_trial(&trial);
    backend->set_threads(offered);
}

/* The limit is read once, so each takes a process of its own, whose report is not wanted. */
static void narrower_vectors_pass_the_same_tests(void **state)
{
    (void)state;
    static const char *const limits[] = {"AVX2", "SSE41"};
    library_or_skip();
    if (getenv("ONEDNN_MAX_CPU_ISA"))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0);
    for (int i = 0; i < COUNT_OF(limits); i++) {
        pid_t child;
        int status = -1;
        setenv("ONEDNN_MAX_CPU_ISA", limits[i], true);
        assert_int_equal(posix_spawn(&child, "/proc/self/exe", &actions, NULL,
                                     (char *[]){"test_library", NULL}, environ),
                         0);
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    posix_spawn_file_actions_destroy(&actions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_with_loops),
        cmocka_unit_test(convolutions_agree_with_loops),
        cmocka_unit_test(weight_gradients_agree_with_loops),
        cmocka_unit_test(attention_agrees_with_loops),
        cmocka_unit_test(a_weight_is_packed_once_for_its_strides),
        cmocka_unit_test(an_epilogue_sees_each_element_once),
        cmocka_unit_test(a_chain_gives_what_its_links_do_and_skips_their_results),
        cmocka_unit_test(a_stand_in_leaves_an_adopted_weight_alone),
        cmocka_unit_test(an_adopted_weight_is_given_up_and_never_read_again),
        cmocka_unit_test(a_result_hangs_on_its_own_window_alone),
        cmocka_unit_test(attention_takes_extreme_values),
        cmocka_unit_test(a_routine_runs_on_any_smaller_team),
        cmocka_unit_test(heads_and_gradients_agree_with_loops_on_any_team),
        cmocka_unit_test(narrower_vectors_pass_the_same_tests),
    };
    return cmocka_run_group_tests_name("library", tests, NULL, NULL);
}
