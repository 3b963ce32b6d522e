#include "analysis/executor/run.h"
#include "tests/unit/support.h"

typedef struct {
    Context *context;
    Program program;
    Run run;
    Diagnostic diagnostic;
} Bench;

static int setup(void **state)
{
    Bench *bench = NEW(Bench, 1);
    bench->context = context_new();
    *state = bench;
    return 0;
}

static void clear(Bench *bench)
{
    run_free(&bench->run);
    program_free(&bench->program);
    *bench = (Bench){bench->context};
}

static int teardown(void **state)
{
    Bench *bench = *state;
    clear(bench);
    context_free(bench->context);
    free(bench);
    return 0;
}

/* A letter a call: C compiled, L refused by the limit, or the digit of the plan that it hit. After
 * a failure, the error. Settings are split by spaces. */
static const char *replay(Bench *bench, const char *graph, const char *settings, const char *calls)
{
    Context *context = bench->context;
    Diagnostic *diagnostic = &bench->diagnostic;
    clear(bench);
    bench->program.graph = support_read(context, graph);
    assert_true(calls_read(context, support_source(context, calls), NULL, &bench->program.calls,
                           diagnostic));
    assert_true(program_bind(&bench->program, diagnostic));
    Pipeline pipeline = *pipeline_find("pt2", diagnostic);
    for (const char *at = settings; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        assert_true(
            settings_assign(&pipeline.settings, context_intern(context, at, length), diagnostic));
        at += length;
    }
    Job job = job_for_program(&bench->program, &pipeline, 0);
    job.call_count = bench->program.calls.count;
    if (!run_replay(&bench->run, &job, diagnostic))
        return diagnostic->message;
    Buffer letters = {0};
    FOR_EACH (call, &bench->run.calls)
        buffer_putc(&letters, (char)(call->compiles               ? 'C'
                                     : call->events & EVENT_LIMIT ? 'L'
                                                                  : '0' + call->plan));
    return context_take(context, &letters);
}

#define assert_replay(graph, settings, calls, expected) \
    assert_string_equal(replay(*state, graph, settings, calls), expected)

/* The last call's one decisive guard. */
static FailedGuard assert_cause(void **state, GuardKind kind, GuardPattern pattern,
                                const char *message)
{
    const Run *run = &((Bench *)*state)->run;
    CallRecord call = vec_last(&run->calls);
    FailedGuard found = {.message = ""};
    int count = 0;
    for (int i = call.first_guard; i < call.first_guard + call.guard_count; i++) {
        count += run->guards.items[i].decisive;
        found = run->guards.items[i].decisive ? run->guards.items[i] : found;
    }
    assert_int_equal(count, 1);
    assert_string_equal(found.message, message);
    assert_int_equal(found.kind, kind);
    assert_int_equal(found.pattern, pattern);
    return found;
}

static const char relu[] = "graph(%x.1 : Tensor, %unused : Tensor?):\n"
                           "  %y : Tensor = aten::relu(%x.1)\n"
                           "  return (%y)\n";

static const char product[] = "graph(%x : Tensor, %y : Tensor):\n"
                              "  %z : Tensor = aten::mm(%x, %y) # f.py:2:4\n"
                              "  return (%z)\n";

static void test_sizes_are_static_until_they_change(void **state)
{
    assert_replay(relu, "",
                  "Float(6, 8), None\nFloat(7, 8), None\nFloat(9, 8), Float(2)\n"
                  "Float(6, 8), None\nFloat(1, 8), None",
                  "CC11C");
    FailedGuard guard = assert_cause(state, GUARD_SHAPE_RELATION, PATTERN_ZERO_OR_ONE,
                                     "a symbol never stands for 0 or 1, and x.size(0) is now 1");
    assert_string_equal(guard.actual, "1");
    const Run *run = &((Bench *)*state)->run;
    assert_int_equal(run->calls.items[2].guard_count, 0);
    assert_int_equal(run->calls.items[4].guard_count, 2);
    assert_string_equal(run->plans.items[0].summary, "exact sizes");
    assert_string_equal(run->plans.items[1].summary, "any x.size(0)");
}

static void test_the_entry_used_last_is_tried_first(void **state)
{
    assert_replay(relu, "",
                  "Float(6, 8), None\nFloat(7, 8), None\nFloat(7, 4), None\n"
                  "Double(7, 4), None\nFloat(3, 8), None\nFloat(3, 5), None",
                  "CCCC22");
    const Run *run = &((Bench *)*state)->run;
    assert_int_equal(run->guards.items[run->calls.items[3].first_guard].plan, 2);
}

static void test_tensors_are_guarded_in_every_way(void **state)
{
    assert_replay(relu, "", "Float(2), None\nDouble(3), None", "CC");
    assert_cause(state, GUARD_DTYPE, PATTERN_NONE, "x.dtype was Float, and is now Double");
    assert_replay(relu, "", "Float(2), None\nFloat(2, 2), None\nFloat(3, 4), None", "CC1");
    assert_replay(relu, "", "Float(2), None\nFloat(2, requires_grad=1), None", "CC");
    assert_cause(state, GUARD_REQUIRES_GRAD, PATTERN_NONE,
                 "x.requires_grad was False, and is now True");
    assert_replay(relu, "",
                  "Float(4), None\nFloat(4, strides=[2]), None\n"
                  "Float(4, strides=[3]), None",
                  "CC1");
}

static void test_equal_sizes_share_a_symbol(void **state)
{
    const char *calls = "Float(5, 3), Float(3, 5)\nFloat(4, 2), Float(2, 4)\n"
                        "Float(4, 2), Float(2, 7)";
    assert_replay(product, "dynamic=true duck_sizing=false", calls, "C00");
    assert_replay(product, "dynamic=true", calls, "C0C");
    FailedGuard guard =
        assert_cause(state, GUARD_SHAPE_RELATION, PATTERN_EQUAL_BY_CHANCE,
                     "y.size(1) and x.size(0) were equal by chance (both 5), and are now 7 and 4");
    assert_int_equal(guard.argument, 1);
    assert_int_equal(guard.dimension, 1);
}

static void test_branches_and_loops_leave_guards(void **state)
{
    const char *branch = "graph(%x : Tensor):\n"
                         "  %four : int = prim::Constant[value=4]()\n"
                         "  %n : int = aten::len(%x)\n"
                         "  %long : bool = aten::gt(%n, %four) # f.py:3:7\n"
                         "  %y : Tensor = prim::If(%long)\n"
                         "    block0():\n"
                         "      %a : Tensor = aten::relu(%x)\n"
                         "      -> (%a)\n"
                         "    block1():\n"
                         "      -> (%x)\n"
                         "  return (%y)\n";
    assert_replay(branch, "dynamic=true", "Float(6)\nFloat(5)\nFloat(4)", "C0C");
    FailedGuard guard = assert_cause(state, GUARD_SHAPE_RELATION, PATTERN_CONDITION,
                                     "a branch relied on x.size(0) > 4, and now x.size(0) is 4");
    assert_string_equal(guard.location, "f.py:3:7");

    const char *loop = "graph(%x : Tensor, %n : int):\n"
                       "  %true : bool = prim::Constant[value=1]()\n"
                       "  %y : Tensor = prim::Loop(%n, %true, %x) # f.py:5:4\n"
                       "    block0(%i : int, %a : Tensor):\n"
                       "      %b : Tensor = aten::relu(%a)\n"
                       "      -> (%true, %b)\n"
                       "  return (%y)\n";
    assert_replay(loop, "recompile_limit=2", "Float(2), 1\nFloat(2), 2\nFloat(2), 3", "CCL");
    assert_cause(state, GUARD_VALUE, PATTERN_SPECIALISED, "a loop fixed n to 2, and it is now 3");
    PlanSymbol symbol = ((Bench *)*state)->run.plans.items[1].symbols.items[0];
    assert_string_equal(symbol.born, "n");
    assert_string_equal(symbol.fixed_at, "f.py:5:4");
}

static void test_floats_are_followed(void **state)
{
    const char *graph = "graph(%x : Tensor, %p : float):\n"
                        "  %n : int = aten::len(%x)\n"
                        "  %root : float = aten::sqrt(%n)\n"
                        "  %small : bool = aten::lt(%p, %root)\n"
                        "  %y : Tensor = aten::mul(%x, %root)\n"
                        "  return (%y, %small)\n";
    assert_replay(graph, "dynamic=true", "Float(4), 0.5\nFloat(9), 2.5\nFloat(4), 2.5", "C0C");
    assert_cause(state, GUARD_SHAPE_RELATION, PATTERN_CONDITION,
                 "a branch relied on p < sqrt(x.size(0)), and now x.size(0) is 4 and p is 2.5");
    assert_replay(graph, "dynamic=false", "Float(4), 0.5\nFloat(4), 0.6\nFloat(4), 0.7", "CCC");
}

static void test_lists_are_guarded_as_far_as_they_are_used(void **state)
{
    const char *graph = "graph(%xs : Tensor[]):\n"
                        "  %one : int = prim::Constant[value=1]()\n"
                        "  %x : Tensor = aten::__getitem__(%xs, %one)\n"
                        "  %y : Tensor = aten::relu(%x)\n"
                        "  return (%y)\n";
    assert_replay(graph, "", "[Float(2), Float(3)]\n[Double(5), Float(3)]\n[Float(2), Float(4)]",
                  "C0C");
    assert_cause(state, GUARD_SIZE, PATTERN_NONE, "xs[1].size(0) was 3, and is now 4");
    assert_replay(graph, "", "[Float(2), Float(3)]\n[Float(2), Float(3), Float(4)]", "CC");
    assert_cause(state, GUARD_LENGTH, PATTERN_NONE, "len(xs) was 2, and is now 3");
}

static void test_marks_are_kept_or_refused(void **state)
{
    const char *calls = "Float(5, 3), Float(3, 2)\nFloat(6, 3), Float(3, 2)";
    assert_replay(product, "mark_dynamic=x:0", calls, "C0");
    assert_replay(product, "mark_dynamic=0:0 dynamic=false", calls, "C0");
    assert_replay(product, "mark_dynamic=x:2", calls,
                  "in call 1, mark_dynamic names dimension 2 of x, which has 2");
    support_assert_contains(replay(*state, product, "mark_dynamic=w:0", calls),
                            "unknown mark_dynamic input 'w'");
    support_assert_contains(replay(*state, product, "mark_dynamic=x:1", calls),
                            "x.size(1) is marked dynamic, but aten::mm at f.py:2:4 fixes it to 3");
}

static void test_a_call_must_fit_the_graph(void **state)
{
    const char *calls = "Float(5, 3), Float(3, 2)\nFloat(5, 3), Float(4, 2)";
    support_assert_contains(replay(*state, product, "dynamic=true", calls), "inner sizes differ");
    support_assert_contains(replay(*state, product, "recompile_limit=1", calls),
                            "inner sizes differ");
}

static void test_graph_breaks_are_noted(void **state)
{
    const char *graph = "graph(%x : Tensor):\n"
                        "  %n : Scalar = aten::item(%x) # f.py:2:8\n"
                        "  return (%n)\n";
    assert_replay(graph, "", "Float(1)", "C");
    const StringList *notes = &((Bench *)*state)->run.notes;
    assert_int_equal(notes->count, 1);
    support_assert_contains(notes->items[0], "would break the graph at f.py:2:8");
}

#define DYNAMO_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DYNAMO_TEST(test_sizes_are_static_until_they_change),
        DYNAMO_TEST(test_the_entry_used_last_is_tried_first),
        DYNAMO_TEST(test_tensors_are_guarded_in_every_way),
        DYNAMO_TEST(test_equal_sizes_share_a_symbol),
        DYNAMO_TEST(test_branches_and_loops_leave_guards),
        DYNAMO_TEST(test_floats_are_followed),
        DYNAMO_TEST(test_lists_are_guarded_as_far_as_they_are_used),
        DYNAMO_TEST(test_marks_are_kept_or_refused),
        DYNAMO_TEST(test_a_call_must_fit_the_graph),
        DYNAMO_TEST(test_graph_breaks_are_noted),
    };
    return cmocka_run_group_tests_name("dynamo", tests, NULL, NULL);
}
