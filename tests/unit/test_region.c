#include "analysis/fusion/guarded.h"
#include "analysis/fusion/region.h"
#include "tests/unit/compile.h"

#define CALL "Float(4, 4, requires_grad=1), Float(4, 4)"
#define CHAIN "  %a : Tensor = aten::mul(%x, %y)\n  %b : Tensor = aten::exp(%a)\n"

/* `body` gives %r. */
static Graph *compile(void **state, const char *body, const char *setting, const char *stage)
{
    Fixture *fixture = *state;
    const char *text = context_printf(fixture->context, "%s%s  return (%%r)\n",
                                      "graph(%x : Tensor, %y : Tensor):\n"
                                      "  %0 : int = prim::Constant[value=0]()\n"
                                      "  %1 : int = prim::Constant[value=1]()\n",
                                      body);
    return fixture_compile(fixture, text, CALL, setting, stage);
}

static NodeId first_region(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (node_is_region(graph, node))
            return node;
    }
    fail();
    return 0;
}

static void test_no_fuser_runs_outside_the_regions(void **state)
{
    const char *body = CHAIN "  %c : Tensor = aten::atan2(%b, %y)\n"
                             "  %r : Tensor = aten::lgamma(%c)\n";
    assert_outline(compile(state, body, NULL, "fusion"),
                   "DifferentiableGraph[mul exp] atan2 lgamma");
    assert_outline(compile(state, body, "no_grad=true", "fusion"),
                   "TensorExprGroup[mul exp atan2 lgamma]");
}

static void test_only_some_overloads_have_a_gradient(void **state)
{
    assert_outline(compile(state, CHAIN "  %r : Tensor = aten::gt(%b, %0)\n", NULL, "fusion"),
                   "DifferentiableGraph[mul exp gt]");
    assert_outline(compile(state, CHAIN "  %r : Tensor = aten::gt(%b, %y)\n", NULL, "fusion"),
                   "DifferentiableGraph[mul exp] gt");
}

static void test_a_result_that_aliases_another_is_expelled(void **state)
{
    assert_outline(compile(state, CHAIN "  %r : Tensor = aten::t(%b)\n", NULL, "fusion"),
                   "DifferentiableGraph[mul exp t]");
    const char *both = CHAIN "  %t : Tensor = aten::t(%b)\n  %r : Tensor = aten::atan2(%b, %t)\n";
    assert_outline(compile(state, both, NULL, "fusion"), "DifferentiableGraph[mul exp] t atan2");
}

static void test_a_region_that_never_ran_is_dissolved(void **state)
{
    const char *body = "  %n : int = aten::size(%x, %0)\n"
                       "  %c : bool = aten::lt(%n, %1)\n"
                       "  %r : Tensor = prim::If(%c)\n"
                       "    block0():\n"
                       "      %a : Tensor = aten::exp(%x)\n"
                       "      %b : Tensor = aten::neg(%a)\n"
                       "      -> (%b)\n"
                       "    block1():\n"
                       "      -> (%x)\n";
    assert_outline(compile(state, body, NULL, "fusion"), "size lt If{exp neg}{}");
}

static void test_the_forward_graph_returns_what_it_saves(void **state)
{
    Graph *graph = compile(state, CHAIN "  %r : Tensor = aten::neg(%b)\n", NULL, "fusion");
    BlockId body = node_subgraph(graph, first_region(graph));
    assert_int_equal(block_result_count(graph, body), 2);
    assert_string_equal(value_name(graph, block_result(graph, body, 1)), "b");
}

static void test_dropout_gives_way_to_the_form_that_keeps_its_mask(void **state)
{
    const char *body = CHAIN "  %p : float = prim::Constant[value=0.5]()\n"
                             "  %yes : bool = prim::Constant[value=1]()\n"
                             "  %r : Tensor = aten::dropout(%b, %p, %yes)\n";
    assert_outline(compile(state, body, NULL, "fusion"),
                   "DifferentiableGraph[mul exp native_dropout]");
}

static void test_the_check_asks_only_about_gradients(void **state)
{
    Graph *graph = compile(state, CHAIN "  %r : Tensor = aten::neg(%b)\n", NULL, "guards");
    NodeId check = group_guard(graph, first_region(graph));
    assert_int_equal(node_kind(graph, check), PRIM_REQUIRES_GRAD_CHECK);
    const Literal *types = node_attribute(graph, check, "types");
    assert_int_equal(types->type_count, 2);
    for (int i = 0; i < 2; i++) {
        bool is_x = strcmp(value_name(graph, node_input(graph, check, i)), "x") == 0;
        assert_string_equal(types->types[i]->text,
                            is_x ? "Tensor(requires_grad=1)" : "Tensor(requires_grad=0)");
    }
}

static void test_forward_graphs_are_fused_where_they_stand(void **state)
{
    Graph *graph = compile(state, CHAIN "  %r : Tensor = aten::mm(%b, %y)\n", NULL, "fusion");
    assert_true(regions_fuse(&((Fixture *)*state)->compilation));
    assert_outline(graph, "DifferentiableGraph[TensorExprGroup[mul exp] mm]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_no_fuser_runs_outside_the_regions),
        FIXTURE_TEST(test_only_some_overloads_have_a_gradient),
        FIXTURE_TEST(test_a_result_that_aliases_another_is_expelled),
        FIXTURE_TEST(test_a_region_that_never_ran_is_dissolved),
        FIXTURE_TEST(test_the_forward_graph_returns_what_it_saves),
        FIXTURE_TEST(test_dropout_gives_way_to_the_form_that_keeps_its_mask),
        FIXTURE_TEST(test_the_check_asks_only_about_gradients),
        FIXTURE_TEST(test_forward_graphs_are_fused_where_they_stand),
    };
    return cmocka_run_group_tests_name("region", tests, NULL, NULL);
}
