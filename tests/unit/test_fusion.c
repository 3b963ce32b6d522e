#include "analysis/fusion/group.h"
#include "analysis/fusion/guarded.h"
#include "tests/unit/compile.h"

#define CALL "Float(4, 4), Float(4, 4), 1"
#define CHAIN "  %a : Tensor = aten::mul(%x, %2)\n  %r : Tensor = aten::exp(%a)\n"

/* `body` gives %r. */
static Graph *compile(void **state, const char *body, const char *call, const char *setting,
                      const char *stage)
{
    Fixture *fixture = *state;
    const char *text = context_printf(fixture->context, "%s%s  return (%%r)\n",
                                      "graph(%x : Tensor, %y : Tensor, %n : int):\n"
                                      "  %0 : int = prim::Constant[value=0]()\n"
                                      "  %2 : int = prim::Constant[value=2]()\n",
                                      body);
    return fixture_compile(fixture, text, call, setting, stage);
}

/* The first remark on that operator: on the node itself, or on a merge into its consumer. */
static Verdict remark_on(void **state, const char *op, bool merge)
{
    const Fixture *fixture = *state;
    FOR_EACH (remark, &fixture->compilation.remarks) {
        if (strcmp(node_op_name(fixture->graph, remark->node), op) == 0 &&
            (remark->consumer != 0) == merge)
            return remark->verdict;
    }
    return allow();
}

static void test_each_refusal_has_its_reason(void **state)
{
    static const struct {
        const char *op, *arguments, *call, *setting;
        Reason reason;
    } cases[] = {
        {"aten::exp", "%x", CALL, NULL, REASON_TOO_SMALL},
        {"aten::exp", "%x", CALL, "cpu_fusion=false", REASON_FUSION_OFF},
        {"aten::exp", "%x", "Half(4), Half(4), 1", NULL, REASON_DTYPE},
        {"aten::exp", "%x", "Byte(4), Byte(4), 1", NULL, REASON_DTYPE},
        {"aten::pow", "%x, %2", "Long(4), Long(4), 1", NULL, REASON_DTYPE},
        {"aten::pow", "%x, %y", CALL, NULL, REASON_UNSUPPORTED_OP},
        {"aten::t", "%x", CALL, NULL, REASON_UNSUPPORTED_OP},
        {"aten::erf", "%x", CALL, NULL, REASON_DEVICE},
        {"aten::mm", "%x, %y", CALL, NULL, REASON_LIBRARY_CALL},
        {"aten::matmul", "%x, %y", CALL, NULL, REASON_TOO_SMALL},
        {"aten::matmul", "%x, %y", "Float(2, 4, 4), Float(4, 4), 1", NULL, REASON_LIBRARY_CALL},
        {"aten::relu_", "%x", CALL, NULL, REASON_MUTATION},
        {"aten::unsqueeze", "%x, %n", CALL, NULL, REASON_NON_CONSTANT_ARGUMENT},
        {"mine::op", "%x", CALL, NULL, REASON_SIDE_EFFECT},
    };
    Fixture *fixture = *state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        compile(state,
                context_printf(fixture->context, "  %%r : Tensor = %s(%s)\n", cases[i].op,
                               cases[i].arguments),
                cases[i].call, cases[i].setting, "fusion");
        assert_string_equal(reason_key(remark_on(state, cases[i].op, false).reason),
                            reason_key(cases[i].reason));
    }
}

static void test_a_branch_that_never_ran_has_no_profile(void **state)
{
    Graph *graph = compile(state,
                           "  %c : bool = aten::gt(%n, %0)\n"
                           "  %r : Tensor = prim::If(%c)\n    block0():\n"
                           "      %a : Tensor = aten::sin(%x)\n      %b : Tensor = aten::cos(%a)\n"
                           "      -> (%b)\n    block1():\n"
                           "      %d : Tensor = aten::exp(%x)\n      %e : Tensor = aten::neg(%d)\n"
                           "      -> (%e)\n",
                           CALL, NULL, "fusion");
    assert_outline(graph, "gt If{TensorExprGroup[sin cos]}{exp neg}");
    assert_int_equal(remark_on(state, "aten::exp", false).reason, REASON_UNPROFILED);
}

static void test_a_refused_merge_names_its_obstacle(void **state)
{
    Graph *graph = compile(state,
                           "  %a : Tensor = aten::exp(%x)\n"
                           "  %b : Tensor = aten::mm(%a, %y)\n"
                           "  %c : Tensor = aten::mul(%a, %b)\n"
                           "  %r : Tensor = aten::sin(%c)\n",
                           CALL, NULL, "fusion");
    assert_outline(graph, "exp mm TensorExprGroup[mul sin]");
    Verdict verdict = remark_on(state, "aten::exp", true);
    assert_int_equal(verdict.reason, REASON_DEPENDENCY);
    assert_int_equal(verdict.obstacle, support_node(graph, "aten::mm"));
}

static void test_an_obstacle_that_joins_the_group_is_none(void **state)
{
    assert_outline(compile(state,
                           "  %a : Tensor = aten::exp(%x)\n"
                           "  %b : Tensor = aten::sin(%a)\n"
                           "  %r : Tensor = aten::mul(%a, %b)\n",
                           CALL, NULL, "fusion"),
                   "TensorExprGroup[exp sin mul]");
}

static void test_unrelated_groups_are_joined(void **state)
{
    Graph *graph = compile(state,
                           "  %a : Tensor = aten::exp(%x)\n  %b : Tensor = aten::sin(%a)\n"
                           "  %c : Tensor = aten::neg(%y)\n  %d : Tensor = aten::cos(%c)\n"
                           "  %r : Tensor = aten::mm(%b, %d)\n",
                           CALL, NULL, "fusion");
    assert_outline(graph, "TensorExprGroup[neg cos exp sin] mm");
}

static void test_a_group_has_a_limit_on_arguments(void **state)
{
    Fixture *fixture = *state;
    Buffer body = {0};
    buffer_puts(&body, "  %h0 : Tensor = aten::exp(%x)\n");
    for (int i = 0; i < 140; i++)
        buffer_printf(&body,
                      "  %%v%d : Tensor = aten::rand_like(%%y)\n"
                      "  %%h%d : Tensor = aten::mul(%%h%d, %%v%d)\n",
                      i, i + 1, i, i);
    buffer_puts(&body, "  %r : Tensor = aten::exp(%h140)\n");
    Graph *graph = compile(state, context_take(fixture->context, &body), CALL, NULL, "fusion");
    assert_int_equal(support_count(graph, "prim::TensorExprGroup"), 2);
    assert_int_equal(remark_on(state, "aten::mul", true).reason, REASON_TOO_MANY_ARGUMENTS);
}

static void test_settings_change_the_groups(void **state)
{
    const char *sum = "  %none : NoneType = prim::Constant()\n  %a : Tensor = aten::exp(%x)\n"
                      "  %r : Tensor = aten::sum(%a, %none)\n";
    assert_outline(compile(state, sum, CALL, NULL, "fusion"), "exp sum");
    const char *advice = remark_on(state, "aten::sum", false).setting;
    assert_outline(compile(state, sum, CALL, advice, "fusion"), "TensorExprGroup[exp sum]");
    assert_outline(compile(state, sum, CALL, "min_group_size=1", "fusion"),
                   "TensorExprGroup[exp] sum");
    assert_outline(compile(state, CHAIN, CALL, "min_group_size=3", "fusion"), "mul exp");
}

static void test_a_dissolved_group_leaves_no_trace(void **state)
{
    Graph *graph = compile(state, CHAIN, CALL, NULL, "specialize");
    const char *before = support_print(graph);
    NodeId product = support_node(graph, "aten::mul");
    NodeId group = group_around(graph, support_node(graph, "aten::exp"), PRIM_TENSOR_EXPR_GROUP);
    group_absorb(graph, group, product);
    assert_int_equal(group_size(graph, group), 2);
    assert_int_equal(node_input_count(graph, group), 1);
    assert_int_equal(node_enclosing_group(graph, product), group);
    group_dissolve(graph, group);
    support_verify(graph);
    assert_string_equal(support_print(graph), before);
}

static void test_a_guard_can_be_taken_away_again(void **state)
{
    const char *before = support_print(compile(state, CHAIN, CALL, NULL, "fusion"));
    Graph *graph = compile(state, CHAIN, CALL, NULL, "type-guards");
    assert_outline(graph, "TypeCheck If{TensorExprGroup[mul exp]}{CallFunction TupleUnpack}");
    NodeId group = support_node(graph, "prim::TensorExprGroup");
    assert_int_equal(group_guard(graph, group), support_node(graph, "prim::TypeCheck"));
    assert_int_equal(branch_group(graph, support_node(graph, "prim::If")), group);
    group_unguard(graph, group);
    support_verify(graph);
    assert_string_equal(support_print(graph), before);
}

static void test_a_tensor_that_is_only_measured_is_not_stored(void **state)
{
    Graph *graph = compile(state,
                           "  %a : Tensor = aten::mul(%x, %y)\n"
                           "  %b : Tensor = aten::exp(%a)\n"
                           "  %s : int[] = aten::size(%a)\n"
                           "  %r : Tensor = aten::reshape(%b, %s)\n",
                           CALL, NULL, "guards");
    assert_int_equal(node_output_count(graph, support_node(graph, "prim::TensorExprGroup")), 1);
    assert_int_equal(support_count(graph, "prim::BroadcastSizes"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_each_refusal_has_its_reason),
        FIXTURE_TEST(test_a_branch_that_never_ran_has_no_profile),
        FIXTURE_TEST(test_a_refused_merge_names_its_obstacle),
        FIXTURE_TEST(test_an_obstacle_that_joins_the_group_is_none),
        FIXTURE_TEST(test_unrelated_groups_are_joined),
        FIXTURE_TEST(test_a_group_has_a_limit_on_arguments),
        FIXTURE_TEST(test_settings_change_the_groups),
        FIXTURE_TEST(test_a_dissolved_group_leaves_no_trace),
        FIXTURE_TEST(test_a_guard_can_be_taken_away_again),
        FIXTURE_TEST(test_a_tensor_that_is_only_measured_is_not_stored),
    };
    return cmocka_run_group_tests_name("fusion", tests, NULL, NULL);
}
