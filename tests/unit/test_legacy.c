#include "tests/unit/compile.h"

#define PASSES "argument-spec propagate-types legacy-fuser dce"

/* `body` gives %r. */
static Graph *run(void **state, const char *body, const char *passes)
{
    Fixture *fixture = *state;
    return fixture_run(fixture,
                       context_printf(fixture->context, "%s%s  return (%%r)\n",
                                      "graph(%x : Float(4, 4), %y : Float(4, 4), %n : int):\n"
                                      "  %0 : int = prim::Constant[value=0]()\n",
                                      body),
                       passes);
}

static void test_a_chunk_moves_above_its_producer(void **state)
{
    assert_outline(run(state,
                       "  %s : Tensor = aten::exp(%x)\n"
                       "  %a : Tensor, %b : Tensor = prim::ConstantChunk[chunks=2, dim=0](%s)\n"
                       "  %r : Tensor = aten::mul(%a, %b)\n",
                       PASSES),
                   "ListConstruct broadcast_tensors ListUnpack "
                   "FusionGroup[ConstantChunk exp exp mul]");
}

static void test_a_cat_only_ends_a_group(void **state)
{
    assert_outline(run(state,
                       "  %a : Tensor = aten::exp(%x)\n"
                       "  %l : Tensor[] = prim::ListConstruct(%a, %y)\n"
                       "  %c : Tensor = aten::cat(%l, %0)\n"
                       "  %r : Tensor = aten::neg(%c)\n",
                       PASSES),
                   "FusionGroup[exp FusedConcat] neg");
}

static void test_a_run_time_int_is_refused(void **state)
{
    assert_outline(
        run(state, "  %a : Tensor = aten::mul(%x, %n)\n  %r : Tensor = aten::exp(%a)\n", PASSES),
        "mul exp");
}

static void test_types_are_coarse_and_can_be_lost(void **state)
{
    Graph *graph = run(state, "  %r : Tensor = aten::gt(%x, %y)\n", PASSES);
    assert_string_equal(value_type(graph, block_result(graph, graph->root, 0))->text,
                        "Bool(*, *, requires_grad=0, device=cpu)");
    graph =
        run(state, "  %a : Tensor = aten::hardswish(%x)\n  %r : Tensor = aten::exp(%a)\n", PASSES);
    assert_string_equal(value_type(graph, block_result(graph, graph->root, 0))->text, "Tensor");
}

static void test_a_norm_is_split_on_cuda_only(void **state)
{
    static const char text[] = "graph(%x : Tensor, %w : Tensor):\n"
                               "  %s : int[] = prim::Constant[value=[4]]()\n"
                               "  %n : NoneType = prim::Constant()\n"
                               "  %e : float = prim::Constant[value=0.5]()\n"
                               "  %t : bool = prim::Constant[value=1]()\n"
                               "  %r : Tensor = aten::layer_norm(%x, %s, %w, %n, %e, %t)\n"
                               "  return (%r)\n";
    assert_outline(
        fixture_compile(*state, text, "Float(2, 4), Float(4)", "executor=legacy", "fusion"),
        "layer_norm");
    assert_outline(fixture_compile(*state, text,
                                   "Float(2, 4, device=cuda:0), Float(4, device=cuda:0)",
                                   "executor=legacy", "fusion"),
                   "mean var add sqrt reciprocal sub mul mul");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_chunk_moves_above_its_producer),
        FIXTURE_TEST(test_a_cat_only_ends_a_group),
        FIXTURE_TEST(test_a_run_time_int_is_refused),
        FIXTURE_TEST(test_types_are_coarse_and_can_be_lost),
        FIXTURE_TEST(test_a_norm_is_split_on_cuda_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
