/* The algebra of sizes: its normal form, its guards and its text. */
#include "tests/unit/support.h"

#include "ir/text/size_text.h"

#define SCOPE_TEST(test) cmocka_unit_test_setup_teardown(test, open_scope, close_scope)

static int open_scope(void **state)
{
    *state = NEW(SizeScope, 1);
    return 0;
}

static int close_scope(void **state)
{
    size_scope_free(*state);
    free(*state);
    return 0;
}

static Size parsed(void **state, const char *text)
{
    Size size;
    if (!size_parse(*state, slice_of(text), &size))
        fail_msg("cannot read %s", text);
    return size;
}

static void test_equal_expressions_are_one_pointer(void **state)
{
    static const char *const pairs[][2] = {
        {"a + a", "2*a"},
        {"(a*b)*c", "a*(b*c)"},
        {"a*b//b", "a"},
        {"a + 1 - 1", "a"},
        {"(a + b)*(a - b)", "a**2 - b**2"},
        {"(a*b - 2*a)*c // (b - 2)", "a*c"},
        {"(4*a + 6*b + 3) % 2", "1"},
        {"(a - 3)//2 + 1", "(a - 1)//2"},
        {"max(b, a)", "Max(a, b)"},
        {"min(a + 1, a)", "a"},
        {"Add(Mul(Integer(2), Symbol('a', positive=True)), Integer(-1))", "2*a - 1"},
        {"ModularIndexing(a, 4, 8)", "a // 4 % 8"},
        {"1024*a + ((b//64)) + 8*(ModularIndexing(b, 1, 8))", "8*(128*a + b % 8) + b//64"},
        {"-a**2", "0 - a*a"},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        if (!size_same(parsed(state, pairs[i][0]), parsed(state, pairs[i][1])))
            fail_msg("%s is not %s", pairs[i][0], pairs[i][1]);
    }
    assert_false(size_same(parsed(state, "a // 2 * 2"), parsed(state, "a")));
}

static void test_what_is_not_understood_is_refused(void **state)
{
    static const char *const texts[] = {"",
                                        "a +",
                                        "a / 2",
                                        "1.5",
                                        "(a",
                                        "a)",
                                        "2**-1",
                                        "a**b",
                                        "1 // 0",
                                        "Mod(1, 2, 3)",
                                        "9223372036854775808",
                                        "4611686018427387904*2",
                                        "a if b else c"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        if (size_parse(*state, slice_of(texts[i]), &(Size){0}))
            fail_msg("%s was read", texts[i]);
    }
    Buffer deep = {0};
    buffer_repeat(&deep, '(', 100000);
    assert_false(size_parse(*state, slice_of(deep.data), &(Size){0}));
    buffer_free(&deep);
}

static void test_conditions_are_pythons(void **state)
{
    assert_int_equal(parsed(state, "1 < 3 < 2").value, 0);
    assert_int_equal(parsed(state, "3 > 2 > 1 and not -7 // 2 != -4").value, 1);
    assert_int_equal(parsed(state, "1 == 2 or -7 % 3 == 2").value, 1);
}

static void test_a_range_spares_a_guard(void **state)
{
    SizeScope *scope = *state;
    Size n = size_new_symbol(scope, 6, AT_LEAST(2));
    Size i = size_new_symbol(scope, 3, (SizeRange){0, 7});
    Size place = size_add(size_mul(n, size_of(8)), i);
    assert_true(size_same(size_floor_div(place, size_of(8)), n));
    assert_true(size_same(size_mod(place, size_of(8)), i));
    assert_true(size_bounds(place).low == 16 && isinf(size_bounds(place).high));
    assert_false(size_is(size_mul(n, n), 1));
    assert_int_equal(scope->guards.count, 0);
    assert_true(size_lt(i, n));
    assert_int_equal(scope->guards.count, 1);
}

static bool admits(const SizeScope *scope, Size symbol, int64_t value)
{
    int64_t *values = NEW(int64_t, scope->expressions.count);
    size_bind(symbol, value, values);
    bool is_admitted = size_scope_admits(scope, values);
    free(values);
    return is_admitted;
}

static void test_a_cancelled_divisor_may_not_be_zero_nor_a_product_wrap(void **state)
{
    Size n = size_new_symbol(*state, 6, ANY_NUMBER);
    assert_true(size_same(size_floor_div(size_mul(n, n), n), n));
    assert_true(admits(*state, n, -5));
    assert_false(admits(*state, n, 0));
    assert_false(admits(*state, n, INT64_C(1) << 40));
    Size huge = size_new_symbol(*state, INT64_MAX, ANY_NUMBER);
    assert_int_equal(size_floor_div(size_mul(huge, size_of(2)), size_of(2)).value, -1);
}

static void test_long_chains_stay_cheap_and_print_short(void **state)
{
    Size size = parsed(state, "a");
    for (int i = 0; i < 20000; i++)
        size = size_add(size_mul(size, size), size_of(i));
    Buffer text = {0};
    size_print(size, &text);
    assert_in_range(text.length, 1, 10000);
    assert_in_range(((SizeScope *)*state)->expressions.count, 1, 1000000);
    buffer_free(&text);
}

enum { SYMBOLS = 4, CALLS = 6 };

/* An expression, and its value in each call by plain arithmetic. The first is the traced call. */
typedef struct {
    Size size;
    int64_t values[CALLS];
} Sample;

static int64_t below(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*seed >> 33) % bound;
}

static Sample random_sample(uint64_t *seed, const Sample *symbols, int depth)
{
    static const SizeOp ops[] = {EXPR_ADD, EXPR_ADD, EXPR_SUB,       EXPR_MUL,
                                 EXPR_MUL, EXPR_MUL, EXPR_FLOOR_DIV, EXPR_FLOOR_DIV,
                                 EXPR_MOD, EXPR_MIN, EXPR_MAX};
    if (depth == 0 || below(seed, 6) == 0) {
        int64_t n = below(seed, 12) - 3;
        return below(seed, 3) ? symbols[below(seed, SYMBOLS)]
                              : (Sample){size_of(n), {n, n, n, n, n, n}};
    }
    SizeOp op = ops[below(seed, COUNT_OF(ops))];
    Sample a = random_sample(seed, symbols, depth - 1), b = random_sample(seed, symbols, depth - 1);
    a.size = size_apply(op, a.size, b.size);
    for (int call = 0; call < CALLS; call++)
        a.values[call] = size_compute(op, a.values[call], b.values[call]);
    return a;
}

static void print_letter(const void *state, const SizeExpr *symbol, Buffer *out)
{
    (void)state;
    buffer_putc(out, (char)('a' + symbol->index));
}

static bool find_letter(void *symbols, Slice name, Size *size)
{
    *size = ((const Sample *)symbols)[*name.start - 'a'].size;
    return true;
}

/* True if the guards admit the call. */
static bool check_call(const SizeScope *scope, const Sample *symbols, Sample sample, int call)
{
    int64_t *values = NEW(int64_t, scope->expressions.count);
    Size *sizes = NEW(Size, scope->expressions.count);
    for (int i = 0; i < SYMBOLS; i++) {
        size_bind(symbols[i].size, symbols[i].values[call], values);
        sizes[symbols[i].size.expr->id] = size_of(symbols[i].values[call]);
    }
    bool is_admitted = size_scope_admits(scope, values);
    size_substitute(scope, scope->expressions.count, sizes);
    if (is_admitted && sample.size.expr)
        assert_int_equal(sizes[sample.size.expr->id].value, sample.values[call]);
    if (is_admitted) {
        SizeRange bounds = size_bounds(sample.size);
        assert_int_equal(size_at(sample.size, values), sample.values[call]);
        assert_true(bounds.low <= (double)sample.values[call] &&
                    (double)sample.values[call] <= bounds.high);
    }
    free(sizes);
    free(values);
    return is_admitted;
}

static void test_random_expressions_keep_their_values_and_read_back(void **state)
{
    enum { COUNT = 10000 };
    static const SizeRange ranges[SYMBOLS] = {
        {2, INFINITY}, {0, INFINITY}, {0, 7}, {-INFINITY, INFINITY}};
    SizeScope *scope = *state;
    uint64_t seed = 1;
    int admitted = 0;
    Buffer text = {0};
    for (int round = 0; round < COUNT; round++) {
        Sample symbols[SYMBOLS];
        for (int i = 0; i < SYMBOLS; i++) {
            for (int call = 0; call < CALLS; call++)
                symbols[i].values[call] = (int64_t)fmax(ranges[i].low, -4) + below(&seed, 8);
            symbols[i].size = size_new_symbol(scope, symbols[i].values[0], ranges[i]);
        }
        Sample sample = random_sample(&seed, symbols, 1 + round % 5);
        assert_true(check_call(scope, symbols, sample, 0));
        for (int call = 1; call < CALLS; call++)
            admitted += check_call(scope, symbols, sample, call);
        buffer_truncate(&text, 0);
        size_print_with(print_letter, NULL, sample.size, &text);
        Size again;
        if (!size_parse_with(find_letter, symbols, slice_of(text.data), &again) ||
            !size_same(again, sample.size))
            fail_msg("%s does not read back", text.data);
        size_scope_free(scope);
    }
    assert_in_range(admitted, COUNT * (CALLS - 1) * 9 / 10, COUNT * CALLS);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCOPE_TEST(test_equal_expressions_are_one_pointer),
        SCOPE_TEST(test_what_is_not_understood_is_refused),
        SCOPE_TEST(test_conditions_are_pythons),
        SCOPE_TEST(test_a_range_spares_a_guard),
        SCOPE_TEST(test_a_cancelled_divisor_may_not_be_zero_nor_a_product_wrap),
        SCOPE_TEST(test_long_chains_stay_cheap_and_print_short),
        SCOPE_TEST(test_random_expressions_keep_their_values_and_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
