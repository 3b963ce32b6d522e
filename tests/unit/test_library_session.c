/* What the library does around a routine: packing and adopting weights, epilogues and chains. */
#include <math.h>

#include "tests/unit/rig.h"

/* The weight is cleared behind the session's back, which only a second packing would notice. */
static void a_weight_is_packed_once_for_its_strides(void **state)
{
    (void)state;
    enum { SIDE = 64, BYTES = sizeof(float) * SIDE * SIDE };
    RoutineTrial trial = rig_begin();
    trial.routine = rig_packed_product(40, SIDE, SIDE);
    trial_fill(&trial);
    rig_run(&trial, NULL);
    trial.routine.right = (RoutineOperand){DTYPE_FLOAT, RIGHT, 2, {SIDE, SIDE}, {1, SIDE}};
    rig_run(&trial, NULL);
    rig_compare(&trial, trial_product_at, 1e-4, 0);

    void *weight = arena_copy(&trial.arena, trial.buffers[RIGHT], BYTES);
    memset(trial.buffers[RIGHT], 0, BYTES);
    trial.routine = rig_packed_product(39, SIDE, SIDE);
    rig_run(&trial, NULL);
    trial.buffers[RIGHT] = weight;
    rig_compare(&trial, trial_product_at, 1e-4, 1);
    rig_end(&trial);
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

static void an_epilogue_sees_each_element_once(void **state)
{
    (void)state;
    const Routine routines[] = {
        rig_packed_product(3, 4, 5),          rig_packed_product(1, 4, 20001),
        rig_packed_product(301, 20, 99),      rig_padded_convolution(16, 1, 13, 18),
        rig_padded_convolution(112, 1, 3, 5), rig_padded_convolution(50, 50, 13, 14)};
    RoutineTrial trial = rig_begin();
    for (int i = 0; i < COUNT_OF(routines) * METHOD_COUNT; i++) {
        trial.routine = routines[i / METHOD_COUNT];
        trial.routine.tactics = (RoutineTactics){i % METHOD_COUNT, 0, 7, i / METHOD_COUNT % 2};
        if (!routine_allows(&trial.routine, trial.routine.tactics.method))
            continue;
        trial_fill(&trial);
        rig_run(&trial, &(Epilogue){add_one, &trial});
        rig_compare(&trial, result_plus_one, 5e-4, i);
    }
    rig_end(&trial);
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
    rig_set_threads(2);
    RoutineTrial trial = rig_begin();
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
            links[i] = (ChainLink){rig_run(&trial, &epilogues[i]), buffers[i], &epilogues[i],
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
    rig_end(&trial);
}

/* Winograd's method has its weight packed anew in each run, once the store is full. */
static void a_stand_in_leaves_an_adopted_weight_alone(void **state)
{
    (void)state;
    RoutineTrial trial = rig_begin();
    trial.routine = rig_padded_convolution(32, 1, 3, 4);
    trial.routine.is_packed = true;
    trial.routine.tactics = (RoutineTactics){METHOD_WINOGRAD, 0, 768};
    trial_fill(&trial);
    *(float *)trial.buffers[LEFT] = NAN;
    trial.library->adopt(trial.session, trial.buffers[RIGHT]);
    rig_run(&trial, NULL);
    rig_compare(&trial, trial_convolution_at, 5e-4, 0); /* which reads the weight */
    rig_end(&trial);
}

static void an_adopted_weight_is_given_up_and_never_read_again(void **state)
{
    (void)state;
    enum { SIDE = 64, BYTES = sizeof(float) * SIDE * SIDE };
    RoutineTrial trial = rig_begin();
    trial.routine = rig_packed_product(40, SIDE, SIDE);
    trial_fill(&trial);
    float *weight = trial.buffers[RIGHT], *copy = arena_copy(&trial.arena, weight, BYTES);
    trial.library->adopt(trial.session, weight);
    rig_run(&trial, NULL);
    assert_true(weight[SIDE * SIDE / 2] == 0);
    rig_run(&trial, NULL);
    trial.routine.tactics.width = 1;
    Diagnostic diagnostic = {0};
    assert_false(
        trial.library->run(trial.library->prepare(trial.session, &trial.routine, &diagnostic),
                           trial.buffers, NULL, &diagnostic));
    trial.buffers[RIGHT] = copy;
    rig_compare(&trial, trial_product_at, 1e-4, 0);
    rig_end(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_weight_is_packed_once_for_its_strides),
        cmocka_unit_test(an_epilogue_sees_each_element_once),
        cmocka_unit_test(a_chain_gives_what_its_links_do_and_skips_their_results),
        cmocka_unit_test(a_stand_in_leaves_an_adopted_weight_alone),
        cmocka_unit_test(an_adopted_weight_is_given_up_and_never_read_again),
        cmocka_unit_test(rig_narrower_vectors_pass_the_same_tests),
    };
    return cmocka_run_group_tests_name("library_session", tests, NULL, NULL);
}
