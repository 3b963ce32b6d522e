#include "analysis/eval/guard.h"
#include "tests/unit/compile.h"

#define DYNAMIC "fusion_strategy=dynamic:2"
#define GUARD "prim::TensorExprDynamicGuard"
#define PRODUCT "  %a : Tensor = aten::mul(%x, %y)\n  %r : Tensor = aten::exp(%a)\n"
#define JOINED                                        \
    "  %l : Tensor[] = prim::ListConstruct(%x, %x)\n" \
    "  %a : Tensor = aten::cat(%l, %0)\n"             \
    "  %r : Tensor = aten::mul(%a, %y)\n"
#define WEIGHTED                                                   \
    "  %w : Float(3, strides=[1], requires_grad=0, device=cpu) = " \
    "prim::Constant[value=<Tensor>]()\n"                           \
    "  %a : Tensor = aten::mul(%x, %w)\n  %r : Tensor = aten::exp(%a)\n"

/* `body` gives %r. */
static Graph *compile(void **state, const char *body, const char *call, const char *setting,
                      const char *stage)
{
    Fixture *fixture = *state;
    const char *text = context_printf(fixture->context, "%s%s  return (%%r)\n",
                                      "graph(%x : Tensor, %y : Tensor):\n"
                                      "  %0 : int = prim::Constant[value=0]()\n",
                                      body);
    return fixture_compile(fixture, text, call, setting, stage);
}

/* Of a value in the first group. */
static const int64_t *sizes_of(const Graph *graph, const char *name)
{
    BlockId body = node_subgraph(graph, support_node(graph, "prim::TensorExprGroup"));
    for (NodeId node = block_head(graph, body); node; node = node_next(graph, node)) {
        FOR_EACH_OUTPUT (output, graph, node) {
            if (strcmp(value_name(graph, output), name) == 0)
                return value_type(graph, output)->tensor.sizes;
        }
    }
    fail();
    return NULL;
}

static void run(const Graph *graph, const char *call, Evaluator *evaluator)
{
    *evaluator = (Evaluator){.graph = graph};
    assert_true(eval_graph(evaluator, support_call(graph->context, call).arguments));
}

static MismatchKind check(const Graph *graph, const char *call)
{
    Evaluator evaluator;
    run(graph, call, &evaluator);
    MismatchKind kind = guard_check(&evaluator, support_node(graph, GUARD)).kind;
    evaluator_free(&evaluator);
    return kind;
}

/* What block0 computes for a symbol in that call. */
static int64_t symbol_value(const Graph *graph, int64_t symbol, const char *call)
{
    Evaluator evaluator;
    run(graph, call, &evaluator);
    const char *name = context_printf(graph->context, "SS_%d", (int)-symbol);
    Datum datum = eval_get(&evaluator, support_value(graph, name));
    evaluator_free(&evaluator);
    assert_int_equal(datum.kind, DATUM_INT);
    return datum.integer.value;
}

static void test_equal_sizes_share_a_symbol_and_one_stays(void **state)
{
    Graph *graph = compile(state,
                           "  %u : Tensor = aten::unsqueeze(%x, %0)\n"
                           "  %a : Tensor = aten::exp(%u)\n"
                           "  %b : Tensor = aten::neg(%y)\n"
                           "  %c : Tensor = aten::exp(%b)\n"
                           "  %r : (Tensor, Tensor) = prim::TupleConstruct(%a, %c)\n",
                           "Float(5, 3), Float(3, 1)", DYNAMIC, "guards");
    const int64_t *x = sizes_of(graph, "x"), *y = sizes_of(graph, "y");
    assert_true(x[0] < SIZE_UNKNOWN && x[1] < SIZE_UNKNOWN && x[0] != x[1]);
    assert_memory_equal(y, ((int64_t[]){x[1], 1}), 2 * sizeof *y);
    assert_memory_equal(sizes_of(graph, "a"), ((int64_t[]){1, x[0], x[1]}), 3 * sizeof *x);
    assert_int_equal(check(graph, "Float(1, 7), Float(7, 1)"), MISMATCH_NONE);
    assert_int_equal(check(graph, "Float(5, 3), Float(4, 1)"), MISMATCH_SYMBOL);
    assert_int_equal(check(graph, "Float(5, 3), Float(3, 2)"), MISMATCH_SIZE);
}

static void test_block0_computes_sums_and_broadcasts(void **state)
{
    Graph *graph = compile(state, JOINED, "Float(2, 3), Float(4, 3)", DYNAMIC, "guards");
    int64_t sum = sizes_of(graph, "a")[0], both = sizes_of(graph, "r")[0];
    assert_int_equal(symbol_value(graph, sum, "Float(5, 3), Float(10, 3)"), 10);
    assert_int_equal(symbol_value(graph, both, "Float(5, 3), Float(1, 3)"), 10);
    assert_int_equal(symbol_value(graph, both, "Float(0, 3), Float(1, 3)"), 0);
}

static void test_block0_computes_the_sizes_of_chunks(void **state)
{
    Graph *graph = compile(state,
                           "  %p : Tensor, %q : Tensor = prim::ConstantChunk[chunks=2, dim=0](%x)\n"
                           "  %l : Tensor[] = prim::ListConstruct(%q, %p)\n"
                           "  %a : Tensor = aten::cat(%l, %0)\n"
                           "  %r : Tensor = aten::exp(%a)\n",
                           "Float(8, 3), Float(1)", NULL, "symbolic");
    assert_int_equal(symbol_value(graph, sizes_of(graph, "r")[0], "Float(7, 3), Float(1)"), 7);
    graph = compile(state,
                    "  %p : Tensor, %q : Tensor = prim::ConstantChunk[chunks=2, dim=0](%x)\n"
                    "  %r : Tensor = aten::mul(%p, %q)\n",
                    "Float(8, 3), Float(1)", NULL, "symbolic");
    assert_int_equal(symbol_value(graph, sizes_of(graph, "p")[0], "Float(3, 3), Float(1)"), 2);
    assert_int_equal(symbol_value(graph, sizes_of(graph, "q")[0], "Float(3, 3), Float(1)"), 1);
}

static void test_strides_are_described(void **state)
{
    static const struct {
        const char *call, *inputs, *outputs;
    } cases[] = {
        {"Float(4, 6)", "[\"TENSOR_CONT\"]", "[\"TENSOR_CONT\"]"},
        {"Float(4, 6, strides=[1, 4])", "[\"S_ONE\", \"S_TRAN_CONT\"]", "[\"TENSOR_CONT\"]"},
        {"Float(1, 4, strides=[1, 1])", "[\"S_ONE\", \"S_ONE\"]", "[\"TENSOR_CONT\"]"},
        {"Float(2, 3, 4, strides=[24, 8, 1])", "[\"S_CONT\", \"S_AS_ARG\", \"S_ONE\"]",
         "[\"TENSOR_CONT\"]"},
        {"Float(2, 3, 4, 5, strides=[60, 1, 15, 3])", "[\"TENSOR_CONT_CHANNELS_LAST\"]",
         "[\"TENSOR_CONT_CHANNELS_LAST\"]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *call =
            context_printf(((Fixture *)*state)->context, "%s, Float()", cases[i].call);
        Graph *graph = compile(state, PRODUCT, call, DYNAMIC, "guards");
        NodeId group = support_node(graph, "prim::TensorExprGroup");
        support_assert_contains(node_attribute(graph, group, "striding_inputs_desc")->text,
                                cases[i].inputs);
        assert_string_equal(node_attribute(graph, group, "striding_outputs_desc")->text,
                            cases[i].outputs);
        assert_int_equal(check(graph, call), MISMATCH_NONE);
    }
}

static void test_a_transposed_input_gives_a_contiguous_output(void **state)
{
    const char *call = "Float(4, 6, strides=[1, 4]), Float()";
    Graph *graph = compile(state, PRODUCT, call, DYNAMIC, "guards");
    Evaluator evaluator;
    run(graph, call, &evaluator);
    bool contiguous =
        tensor_is_contiguous(eval_get(&evaluator, block_result(graph, graph->root, 0)).tensor);
    evaluator_free(&evaluator);
    assert_true(contiguous);
}

static void test_a_tensor_constant_becomes_an_input(void **state)
{
    Graph *graph = compile(state, WEIGHTED, "Float(5, 3), Float(1)", DYNAMIC, "guards");
    assert_int_equal(sizes_of(graph, "w")[0], sizes_of(graph, "x")[1]);
    NodeId group = support_node(graph, "prim::TensorExprGroup");
    NodeId call = support_node(graph, "prim::CallFunction");
    assert_string_equal(value_name(graph, node_input(graph, group, 1)), "w");
    assert_int_equal(node_input_count(graph, call), 3);
    for (int i = 0; i < 2; i++)
        assert_int_equal(node_input(graph, call, i + 1), node_input(graph, group, i));
}

static void test_a_preview_leaves_no_trace(void **state)
{
    const char *call = "Float(5, 3), Float(1)";
    Graph *graph = compile(state, WEIGHTED, call, NULL, "fusion");
    const char *before = support_print(graph);
    int64_t next_number = graph->next_number;
    graph = compile(state, WEIGHTED, call, NULL, "symbolic");
    assert_int_equal(support_count(graph, GUARD), 1);
    assert_true(pass_restore_groups(&((Fixture *)*state)->compilation));
    assert_string_equal(support_print(graph), before);
    assert_int_equal(graph->next_number, next_number);
}

static void test_a_cat_of_vectors_dissolves_its_group(void **state)
{
    assert_outline(compile(state, JOINED, "Float(2), Float(4)", DYNAMIC, "guards"),
                   "ListConstruct cat mul");
    assert_int_equal(
        support_count(compile(state, JOINED, "Float(1), Float(2)", DYNAMIC, "guards"), GUARD), 1);
}

static void test_a_group_with_unknown_sizes_is_not_generalised(void **state)
{
    Fixture *fixture = *state;
    Graph *graph = fixture_run(fixture,
                               "graph(%x : Tensor):\n"
                               "  %r : Tensor = prim::TensorExprGroup_0(%x)\n"
                               "  return (%r)\n"
                               "with prim::TensorExprGroup_0 = graph(%x : Tensor):\n"
                               "  %r : Tensor = aten::exp(%x)\n"
                               "  return (%r)\n",
                               "generalise");
    assert_outline(graph, "TensorExprGroup[exp]");
    support_assert_contains(vec_last(&fixture->compilation.notes), "sizes of %x are not known");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_equal_sizes_share_a_symbol_and_one_stays),
        FIXTURE_TEST(test_block0_computes_sums_and_broadcasts),
        FIXTURE_TEST(test_block0_computes_the_sizes_of_chunks),
        FIXTURE_TEST(test_strides_are_described),
        FIXTURE_TEST(test_a_transposed_input_gives_a_contiguous_output),
        FIXTURE_TEST(test_a_tensor_constant_becomes_an_input),
        FIXTURE_TEST(test_a_preview_leaves_no_trace),
        FIXTURE_TEST(test_a_cat_of_vectors_dissolves_its_group),
        FIXTURE_TEST(test_a_group_with_unknown_sizes_is_not_generalised),
    };
    return cmocka_run_group_tests_name("symbolic", tests, NULL, NULL);
}
