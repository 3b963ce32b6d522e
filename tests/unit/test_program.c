#include "analysis/compile/program.h"
#include "tests/unit/support.h"

static const char method[] = "graph(%self : __torch__.Net, %x : Float(2, 3), %scale : float):\n"
                             "  return (%x)\n";

/* The bound call and any note, or the error with its column. */
static const char *bind(Context *context, const char *graph, const char *call)
{
    Program program = {support_read(context, graph)};
    if (call)
        vec_push(&program.calls, support_call(context, call));
    Diagnostic diagnostic;
    Buffer text = {0};
    if (program_bind(&program, &diagnostic))
        call_print(&program.calls.items[0], &text);
    else
        buffer_printf(&text, "%d: %s", diagnostic.position.column, diagnostic.message);
    assert_int_equal(program.notes.count, program.calls_assumed);
    FOR_EACH (note, &program.notes)
        buffer_printf(&text, " # %s", *note);
    program_free(&program);
    return context_take(context, &text);
}

static void a_call_may_differ_from_the_example_types(void **state)
{
    support_assert_contains(bind(*state, method, "Long(5), 2"), "Long(5), 2.0");
}

static void a_call_that_does_not_fit_names_the_argument(void **state)
{
    assert_string_equal(bind(*state, method, "Float(5), None"),
                        "11: argument 2, %scale, is declared float, but this call gives None");
    assert_string_equal(bind(*state, method, "Float(5), 2, 3"),
                        "14: the graph takes 2 arguments (%x, %scale), but this call has 3");
}

static void declared_shapes_need_no_assumption(void **state)
{
    assert_string_equal(bind(*state, "graph(%x : Half(2, 3)):\n  return (%x)\n", NULL),
                        "Half(2, 3)");
}

static void anything_else_is_assumed_and_noted(void **state)
{
    const char *text = bind(*state, "graph(%x : Tensor, %n : int[]):\n  return (%x)\n", NULL);
    support_assert_contains(text, "Float(64, 64), [1, 1] # ");
    support_assert_contains(text, "--call");
}

static void given_tensors_make_the_call(void **state)
{
    Program program = {support_read(*state, "graph(%x : Half(2, 3)):\n  return (%x)\n")};
    map_insert(&program.tensors, "x", 1)->pointer =
        support_call(*state, "Long(7)").arguments[0].tensor;
    Diagnostic diagnostic;
    assert_true(program_bind(&program, &diagnostic));
    assert_int_equal(program.calls.items[0].arguments[0].tensor->dtype, DTYPE_LONG);
    assert_false(program.calls_assumed);
    program_free(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_call_may_differ_from_the_example_types),
        CONTEXT_TEST(a_call_that_does_not_fit_names_the_argument),
        CONTEXT_TEST(declared_shapes_need_no_assumption),
        CONTEXT_TEST(anything_else_is_assumed_and_noted),
        CONTEXT_TEST(given_tensors_make_the_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
