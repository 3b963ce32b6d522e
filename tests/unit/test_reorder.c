#include "analysis/graph/reorder.h"
#include "tests/unit/compile.h"

typedef struct {
    Reason reason;
    const char *obstacle, *outline;
} Outcome;

/* Puts `between` between exp and mul, and moves the first to the second, or else the reverse. */
static Outcome move(Context *context, const char *between, const char *operand, bool sinks)
{
    Graph *graph = support_read(context, context_printf(context,
                                                        "graph(%%x : Tensor, %%y : Tensor):\n"
                                                        "  %%a : Tensor = aten::exp(%%x)\n%s"
                                                        "  %%z : Tensor = aten::mul(%%%s, %%%s)\n"
                                                        "  return (%%z)\n",
                                                        between, sinks ? "a" : "y", operand));
    NodeId first = support_node(graph, "aten::exp"), last = support_node(graph, "aten::mul");
    Reorder reorder;
    reorder_begin(&reorder, graph, ALIASES_DECLARED);
    Verdict verdict = reorder_move_before(&reorder, sinks ? first : last, sinks ? last : first);
    reorder_end(&reorder);
    support_verify(graph);
    Outcome outcome = {verdict.reason,
                       verdict.obstacle ? node_op_name(graph, verdict.obstacle) : "",
                       graph_outline(graph)};
    graph_free(graph);
    return outcome;
}

static void assert_outcome(Outcome got, Reason reason, const char *obstacle, const char *outline)
{
    assert_int_equal(got.reason, reason);
    assert_string_equal(got.obstacle, obstacle);
    assert_string_equal(got.outline, outline);
}

static void test_what_depends_on_a_node_sinks_with_it(void **state)
{
    assert_outcome(
        move(*state, "  %b : Tensor = aten::sin(%a)\n  %c : Tensor = aten::cos(%x)\n", "c", true),
        REASON_NONE, "", "cos exp mul sin");
}

static void test_what_a_node_needs_rises_with_it(void **state)
{
    assert_outcome(
        move(*state, "  %b : Tensor = aten::sin(%a)\n  %c : Tensor = aten::cos(%x)\n", "c", false),
        REASON_NONE, "", "cos mul exp sin");
}

static void test_a_path_through_a_third_node_refuses(void **state)
{
    for (int sinks = 0; sinks < 2; sinks++)
        assert_outcome(move(*state, "  %b : Tensor = aten::sin(%a)\n", "b", sinks),
                       REASON_DEPENDENCY, "aten::sin", "exp sin mul");
}

static void test_a_write_that_both_see_refuses(void **state)
{
    for (int sinks = 0; sinks < 2; sinks++)
        assert_outcome(move(*state, "  %b : Tensor = aten::relu_(%x)\n", "y", sinks),
                       REASON_MUTATION, "aten::relu_", "exp relu_ mul");
}

static void test_a_write_that_only_the_mover_sees_goes_along(void **state)
{
    assert_outcome(move(*state, "  %b : Tensor = aten::relu_(%x)\n", "a", true), REASON_NONE, "",
                   "exp mul relu_");
}

static void test_nothing_passes_a_side_effect(void **state)
{
    for (int sinks = 0; sinks < 2; sinks++)
        assert_outcome(move(*state, "   = prim::Print(%y)\n", "y", sinks), REASON_SIDE_EFFECT,
                       "prim::Print", "exp Print mul");
}

static void test_gathering_leaves_out_what_depends_on_the_others(void **state)
{
    Graph *graph = support_read(*state, "graph(%x : Tensor):\n"
                                        "  %a : Tensor = aten::exp(%x)\n"
                                        "  %b : Tensor = aten::neg(%a)\n"
                                        "  %c : Tensor = aten::sin(%b)\n"
                                        "  %d : Tensor = aten::cos(%x)\n"
                                        "  return (%c, %d)\n");
    IdList nodes = {0};
    vec_push(&nodes, support_node(graph, "aten::exp"));
    vec_push(&nodes, support_node(graph, "aten::sin"));
    vec_push(&nodes, support_node(graph, "aten::cos"));
    Reorder reorder;
    reorder_begin(&reorder, graph, ALIASES_DECLARED);
    assert_true(reorder_gather(&reorder, &nodes, 2));
    assert_int_equal(nodes.count, 2);
    assert_outline(graph, "exp cos neg sin");
    reorder_end(&reorder);
    vec_free(&nodes);
    graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_what_depends_on_a_node_sinks_with_it),
        CONTEXT_TEST(test_what_a_node_needs_rises_with_it),
        CONTEXT_TEST(test_a_path_through_a_third_node_refuses),
        CONTEXT_TEST(test_a_write_that_both_see_refuses),
        CONTEXT_TEST(test_a_write_that_only_the_mover_sees_goes_along),
        CONTEXT_TEST(test_nothing_passes_a_side_effect),
        CONTEXT_TEST(test_gathering_leaves_out_what_depends_on_the_others),
    };
    return cmocka_run_group_tests_name("reorder", tests, NULL, NULL);
}
