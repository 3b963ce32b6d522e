#include "ir/verify.h"
#include "tests/unit/support.h"

static void assert_rejected(Graph *graph, const char *expected)
{
    Diagnostic diagnostic;
    assert_false(graph_verify(graph, &diagnostic));
    support_assert_contains(support_render(graph->context, &diagnostic), expected);
    graph_free(graph);
}

static void rejects_misshapen_nodes(void **state)
{
    static const char *const cases[][2] = {
        {"= prim::If(%c)\nblock0():\n-> ()", "2:3: error: prim::If needs 2 blocks, but has 1"},
        {"%y = prim::If(%c)\nblock0():\n-> (%x)\nblock1():\n-> ()", "1 result in block1"},
        {"= prim::Loop(%n)\nblock0():\n-> ()", "needs 2 inputs or more"},
        {"%y = prim::Loop(%n, %c, %x)\nblock0(%i):\n-> (%c, %x)", "2 inputs in block0"},
        {"%y = prim::FusionGroup(%x)", "needs a number and a 'with' section"},
        {"%y = prim::TypeCheck[types=[Tensor]](%x)", "needs 2 outputs"},
        {"%y, %z = prim::TypeCheck[types=[Tensor]](%x)", "needs a bool"},
        {"%y : bool = prim::TensorExprDynamicGuard[types=[Tensor]](%x, %x)", "needs 2 types"},
        {"= prim::profile(%x)", "needs 1 output"},
        {"%y : int = prim::Constant()", "needs a value"},
        {"%y : int[] = prim::Constant[value=[\"a\"]]()", "cannot have the value"},
        {"%y = prim::TupleUnpack(%pair)", "needs 2 outputs for its tuple"},
        {"%y = prim::ListUnpack()", "needs 1 input"},
        {"%y = prim::ConstantChunk[chunks=2, dim=0](%x)", "needs 2 outputs"},
        {"%y = prim::GetAttr[name=3](%x)", "needs a string attribute 'name'"},
        {"%y = prim::DictConstruct(%n)", "a value for every key"},
        {"= aten::relu(%x)", "needs 1 output"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = context_printf(
            *state, "graph(%%x, %%c : bool, %%n : int, %%pair : (int, int)):\n%s\nreturn ()",
            cases[i][0]);
        assert_rejected(support_read(*state, text), cases[i][1]);
    }
}

static Graph *read_sound_graph(Context *context)
{
    Graph *graph = support_read(context, "graph(%x):\n"
                                         "%a = aten::neg(%x)\n"
                                         "%b = prim::FusionGroup_0(%a)\n"
                                         "return (%b)\n"
                                         "with prim::FusionGroup_0 = graph(%in):\n"
                                         "%a = aten::exp(%in)\n"
                                         "return (%a)\n");
    support_verify(graph);
    return graph;
}

static void rejects_what_a_pass_broke(void **state)
{
    Graph *graph = read_sound_graph(*state);
    node_move_before(graph, support_node(graph, "aten::neg"), block_tail(graph, graph->root));
    assert_rejected(graph, "not defined at that point: %a");

    graph = read_sound_graph(*state);
    node_set_input(graph, support_node(graph, "aten::exp"), 0, support_value(graph, "x"));
    assert_rejected(graph, "from outside its subgraph: %x");

    graph = read_sound_graph(*state);
    node_add_input(graph, support_node(graph, "prim::FusionGroup"), support_value(graph, "x"));
    assert_rejected(graph, "needs 2 inputs in its subgraph");

    graph = read_sound_graph(*state);
    graph_value(graph, support_value(graph, "b"))->name = "x";
    assert_rejected(graph, "a name that is taken");

    graph = read_sound_graph(*state);
    graph_value(graph, support_value(graph, "x"))->use_count++;
    assert_rejected(graph, "use list is wrong");

    graph = read_sound_graph(*state);
    graph_node(graph, support_node(graph, "aten::neg"))->order = 0;
    assert_rejected(graph, "order key");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(rejects_misshapen_nodes),
        CONTEXT_TEST(rejects_what_a_pass_broke),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
