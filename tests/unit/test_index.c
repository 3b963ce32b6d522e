/* Arithmetic on indices, against the same on every value that the loops give them. */
#include "tests/unit/support.h"

#include "codegen/loops/index.h"

enum { ROWS = 4, COLUMNS = 6 };

typedef struct {
    Nest nest;
    Arena arena;
    StepBuilder builder;
} Loops;

#define LOOPS_TEST(test) cmocka_unit_test_setup_teardown(test, open_loops, close_loops)

static int open_loops(void **state)
{
    Loops *loops = *state = NEW(Loops, 1);
    loops->builder = (StepBuilder){&loops->nest, &loops->arena};
    vec_push(&loops->nest.loops, (Loop){size_of(ROWS)});
    vec_push(&loops->nest.loops, (Loop){size_of(COLUMNS)});
    return 0;
}

static int close_loops(void **state)
{
    Loops *loops = *state;
    step_builder_free(&loops->builder);
    nest_free(&loops->nest);
    arena_free(&loops->arena);
    free(loops);
    return 0;
}

static StepBuilder *builder_of(void **state)
{
    return &((Loops *)*state)->builder;
}

static Index linear(StepBuilder *builder, int64_t per_row, int64_t per_column, int64_t offset)
{
    Index rows = index_add(builder, index_fixed(size_of(offset)), index_of_loop(builder, 0),
                           size_of(per_row));
    return index_add(builder, rows, index_of_loop(builder, 1), size_of(per_column));
}

static int64_t index_at(const StepBuilder *builder, Index index, int place);

static int64_t step_value(const StepBuilder *builder, StepId id, int place)
{
    const Step *step = step_at(builder, id);
    if (step->kind == STEP_CONSTANT)
        return step->number.integer.value;
    if (step->kind == STEP_INDEX)
        return index_at(builder, step->index, place);
    int64_t a = step_value(builder, step->operands[0], place),
            b = step_value(builder, step->operands[1], place);
    if (step->op == FORMULA_MIN || step->op == FORMULA_MAX)
        return step->op == FORMULA_MIN ? MIN(a, b) : MAX(a, b);
    assert_true(step->op == FORMULA_TRUNC_DIV || step->op == FORMULA_FMOD);
    return step->op == FORMULA_FMOD ? a % b : a / b;
}

/* `place` counts the trips of both loops, row by row. */
static int64_t index_at(const StepBuilder *builder, Index index, int place)
{
    int64_t counters[] = {place / COLUMNS, place % COLUMNS}, sum = index.offset.value;
    for (const Term *term = index.terms; term && term < index.terms + index.count; term++)
        sum += term->stride.value * (term->loop == NO_LOOP ? step_value(builder, term->step, place)
                                                           : counters[term->loop]);
    return sum;
}

static void test_terms_of_one_loop_merge_and_cancel(void **state)
{
    StepBuilder *builder = builder_of(state);
    Index rest =
        index_add(builder, linear(builder, 6, 1, 5), linear(builder, 3, 2, 1), size_of(-2));
    assert_int_equal(rest.count, 1);
    assert_int_equal(rest.terms[0].loop, 1);
    assert_int_equal(rest.terms[0].stride.value, -3);
    assert_int_equal(index_bounds(rest).low.value, 3 - 3 * (COLUMNS - 1));
    assert_int_equal(index_bounds(rest).high.value, 3);
}

static void test_a_split_along_the_loops_takes_no_steps(void **state)
{
    StepBuilder *builder = builder_of(state);
    Index quotient, remainder;
    assert_true(index_divide(builder, linear(builder, COLUMNS, 1, 0), size_of(COLUMNS), &quotient,
                             &remainder));
    assert_int_equal(quotient.terms[0].loop, 0);
    assert_int_equal(remainder.terms[0].loop, 1);
    assert_int_equal(builder->nest->steps.count, 0);
}

static void check_division(StepBuilder *builder, Index index, int64_t divisor)
{
    Index quotient, remainder;
    if (!index_divide(builder, index, size_of(divisor), &quotient, &remainder))
        index_carry(builder, size_of(divisor), &quotient, &remainder);
    for (int place = 0; place < ROWS * COLUMNS; place++) {
        int64_t whole = index_at(builder, index, place);
        assert_int_equal(index_at(builder, quotient, place), whole / divisor);
        assert_int_equal(index_at(builder, remainder, place), whole % divisor);
    }
}

static void test_division_is_exact(void **state)
{
    StepBuilder *builder = builder_of(state);
    for (int per_row = -7; per_row <= 12; per_row++) {
        for (int per_column = -2; per_column <= 3; per_column++) {
            for (int divisor = 1; divisor <= 8; divisor++)
                check_division(builder, linear(builder, per_row, per_column, 31 + per_row % 3 + 2),
                               divisor);
        }
    }
}

static void test_a_clamp_stays_inside(void **state)
{
    enum { SIZE = 10 };
    StepBuilder *builder = builder_of(state);
    index_clamp(builder, linear(builder, 1, 1, 0), size_of(SIZE));
    assert_int_equal(builder->nest->steps.count, 0);
    for (int offset = -12; offset <= 12; offset++) {
        Index index = linear(builder, 2, -1, offset),
              clamped = index_clamp(builder, index, size_of(SIZE));
        for (int place = 0; place < ROWS * COLUMNS; place++)
            assert_int_equal(index_at(builder, clamped, place),
                             MIN(MAX(index_at(builder, index, place), 0), SIZE - 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOOPS_TEST(test_terms_of_one_loop_merge_and_cancel),
        LOOPS_TEST(test_a_split_along_the_loops_takes_no_steps),
        LOOPS_TEST(test_division_is_exact),
        LOOPS_TEST(test_a_clamp_stays_inside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
