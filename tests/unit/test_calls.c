#include "tests/unit/support.h"

static void calls_print_as_they_read(void **state)
{
    static const char *const lines[] = {
        "Float(6, 8), Float(8, 6, strides=[1, 8], requires_grad=1, device=cuda:1), Long()",
        "3, -0.5, 1e+30, inf, True, None, \"a, # b\"",
        "[Half(2), Half(3)], (1,), (), {\"k\": [Int(0)]}",
        "-",
    };
    for (int i = 0; i < COUNT_OF(lines); i++) {
        Call call = support_call(*state, lines[i]);
        Buffer text = {0};
        call_print(&call, &text);
        assert_string_equal(context_take(*state, &text), lines[i]);
    }
}

static void reads_a_file_of_calls(void **state)
{
    const Source *source = support_source(
        *state, "\xef\xbb\xbf# warm-up\r\n\r\nFloat(2), Float(2, device=cpu) # both\r\n\t7,");
    CallList calls = {0};
    Diagnostic diagnostic;
    assert_true(calls_read(*state, source, "cuda", &calls, &diagnostic));
    assert_int_equal(calls.count, 2);
    assert_string_equal(calls.items[0].arguments[0].tensor->device, "cuda:0");
    assert_string_equal(calls.items[0].arguments[1].tensor->device, "cpu");
    assert_int_equal(calls.items[0].positions[1].line, 3);
    assert_int_equal(calls.items[0].positions[1].column, 11);
    assert_int_equal(calls.items[1].count, 1);
    vec_free(&calls);
}

static void names_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"1\n2, Flaot(3)", "2:4: error: unknown dtype 'Flaot'; did you mean 'Float'?"},
        {"Float(*, 3)", "needs all its sizes"},
        {"Float(2, 3, strides=[1])", "rank 2, but strides for rank 1"},
        {"Float(-4)", "cannot be negative"},
        {"Float(4294967296, 4294967296)", "too large"},
        {"Float(4, strides=[4611686018427387904])", "too large"},
        {"Float(2) Float(2)", "1:10: error: expected ','"},
        {"true", "such as Float(6, 8), 3, 0.5, True or None"},
        {"1e999", "too large for a float"},
        {"[1, 2", "expected ']'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CallList calls = {0};
        Diagnostic diagnostic;
        assert_false(calls_read(*state, support_source(*state, cases[i][0]), DEVICE_CPU, &calls,
                                &diagnostic));
        support_assert_contains(support_render(*state, &diagnostic), cases[i][1]);
        vec_free(&calls);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(calls_print_as_they_read),
        CONTEXT_TEST(reads_a_file_of_calls),
        CONTEXT_TEST(names_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
