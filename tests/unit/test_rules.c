/* One operator at a time. The results are those of PyTorch 2.13. */
#include "analysis/eval/eval.h"
#include "tests/unit/support.h"

typedef struct {
    const char *op, *call, *result;
} Case;

#define LAST "Float(2, 3, 4, 4, strides=[48, 1, 12, 3])"
#define TURNED "Float(4, 6, strides=[1, 4])"

static const Case cases[] = {
    /* Promotion. */
    {"add", "Int(3), 0.5", "Float(3)"},
    {"add", "Half(3), Double()", "Half(3)"},
    {"add", "Int(3), Double()", "Double(3)"},
    {"add", "Bool(3), 1", "Long(3)"},
    {"square", "Bool(3)", "Long(3)"},
    {"square", "Int(3)", "Int(3)"},
    {"mul", "Byte(3), Char(3)", "Short(3)"},
    {"div", "Long(3), Long(3)", "Float(3)"},
    {"div", "Long(3), Long(3), \"floor\"", "Long(3)"},
    {"gt", "Float(3, requires_grad=1), 0", "Bool(3)"},
    {"where", "Bool(2, 1), Long(3), 0.5", "Float(2, 3)"},
    {"sum", "Bool(2, 3)", "Long()"},
    {"mul", "Float(), Float(2, requires_grad=1, device=cuda:0)",
     "Float(2, requires_grad=1, device=cuda:0)"},
    /* Layout. */
    {"add", TURNED ", Float(4, 6)", TURNED},
    {"add", "Float(4, 6), " TURNED, "Float(4, 6)"},
    {"add", "Float(6), " TURNED, TURNED},
    {"relu", "Float(4, 6, strides=[2, 16])", TURNED},
    {"relu", "Float(3, 1, strides=[1, 3])", "Float(3, 1)"},
    {"hardtanh", "Float(3, 1, strides=[1, 3])", "Float(3, 1, strides=[1, 3])"},
    {"masked_fill", TURNED ", Bool(4, 6), 0", "Float(4, 6)"},
    {"softmax", TURNED ", 1", "Float(4, 6)"},
    {"flip", TURNED ", [0]", TURNED},
    {"contiguous", "Float(2, 3, 4, 4), 2", LAST},
    {"to", TURNED ", 7", "Double(4, 6, strides=[1, 4])"},
    {"add_", TURNED ", Double(4, 6)", TURNED},
    {"add", "Float(2), Float(2), 1, Double(0)", "Double(2)"},
    /* Views. */
    {"reshape", TURNED ", [2, 2, -1]", "Float(2, 2, 6, strides=[2, 1, 4])"},
    {"reshape", TURNED ", [-1]", "Float(24)"},
    {"flatten", LAST ", 2", "Float(2, 3, 16, strides=[48, 1, 3])"},
    {"expand", "Float(3, 1), [2, -1, 4]", "Float(2, 3, 4, strides=[0, 1, 0])"},
    {"permute", LAST ", [0, 2, 3, 1]", "Float(2, 4, 4, 3)"},
    {"movedim", LAST ", 1, -1", "Float(2, 4, 4, 3)"},
    {"slice", "Float(4, 6), 1, -5, 99, 2", "Float(4, 3, strides=[6, 2])"},
    {"slice", "Float(4), 0, 3, 1", "Float(0)"},
    {"unsqueeze_", "Float(4), 0", "Float(1, 4)"},
    {"chunk", "Float(5), 2", "[Float(3), Float(2)]"},
    {"tensor_split", "Float(7), 3", "[Float(3), Float(2), Float(2)]"},
    {"diagonal", "Float(4, 6), 3", "Float(3, strides=[7])"},
    /* Gathers and reductions. */
    {"cat", "[Float(0), Long(2, 3), Half(2, 1)], 1", "Float(2, 4)"},
    {"stack", "[Float(2, 3), Float(2, 3)], 1", "Float(2, 2, 3)"},
    {"index", "Float(5, 6, 7), [None, Long(2, 3)]", "Float(5, 2, 3, 7)"},
    {"index", "Float(5, 6, 7), [Long(2), None, Long(2)]", "Float(2, 6)"},
    {"pad", "Float(2, 3), [1, 2, 0, -1]", "Float(1, 6)"},
    {"mean", LAST ", [-1, -2], True", "Float(2, 3, 1, 1)"},
    {"argmax", "Float(2, 3), 0", "Long(3)"},
    /* Networks. */
    {"matmul", "Float(5, 1, 2, 3), Float(7, 3, 4)", "Float(5, 7, 2, 4)"},
    {"matmul", "Float(3), Float(7, 3, 4)", "Float(7, 4)"},
    {"einsum", "\"bhid,bhjd->bihj\", [Float(2, 3, 4, 8), Float(2, 3, 5, 8)]",
     "Float(2, 4, 3, 5, strides=[60, 5, 20, 1])"},
    {"outer", "Float(2), Float(3)", "Float(2, 3)"},
    {"conv2d", LAST ", Float(8, 3, 3, 3), None, [2], [1]",
     "Float(2, 8, 2, 2, strides=[32, 1, 16, 8])"},
    {"conv_transpose2d", "Float(1, 3, 4, 4), Float(3, 2, 3, 3), None, [2], [1]",
     "Float(1, 2, 7, 7)"},
    {"max_pool2d", "Float(3, 5, 5), [2], [2], [1], [1], True", "Float(3, 3, 3)"},
    {"upsample_nearest2d", "Float(1, 2, 3, 3), None, [2.0, 1.5]", "Float(1, 2, 6, 4)"},
    {"layer_norm", TURNED ", [6]", "Float(4, 6)"},
    {"arange", "10, 0, -3, None, None, None, None", "Long(4)"},
    /* Numbers and lists. */
    {"floordiv", "-7, 2", "-4"},
    {"__range_length", "0, 7, 2", "4"},
    {"size", "Float(2, 3)", "[2, 3]"},
    {"slice", "[1, 2, 3], None, None, -2", "[3, 1]"},
    {"add", "[1], [2, 3]", "[1, 2, 3]"},
    {"eq", "[1, 2], [1, 2]", "True"},
    {"_size_if_not_equal", "[1, 2], [3, 2]", "[1, 2]"},
    {"__getitem__", "{\"a\": 1, \"b\": 2}, \"b\"", "2"},
    /* What PyTorch refuses. */
    {"add", "Float(3, 4), Float(5)",
     "aten::add fails on Float(3, 4), Float(5): sizes 4 and 5 do not broadcast"},
    {"add_", "Long(3), 0.5",
     "aten::add_ fails on Long(3): a Float result cannot be written to a Long tensor"},
    {"mm", "Float(2, 3), Float(4, 5)",
     "aten::mm fails on Float(2, 3), Float(4, 5): the inner sizes differ, 3 and 4"},
    {"view", TURNED ", [24]",
     "aten::view fails on " TURNED ": its strides allow no such view; use reshape"},
    {"select", "Float(), 0, 0", "aten::select fails on Float(): there is no dimension 0"},
    {"zeros", "[4611686018427387904, 4]",
     "aten::zeros fails: the result would have a negative size, or be too large"},
    {"floordiv", "1, 0", "aten::floordiv fails: it divides by zero"},
};

/* The values have no useful types, so the arguments themselves choose the overload. */
static const char *run(Context *context, const Case *test)
{
    Call call = support_call(context, test->call);
    Graph *graph = graph_new(context);
    const Type *any = type_basic(context, TYPE_ANY);
    NodeId node =
        node_new(graph, operator_named(context, context_printf(context, "aten::%s", test->op)),
                 block_tail(graph, graph->root), 0);
    for (int i = 0; i < call.count; i++)
        node_add_input(graph, node, node_add_output(graph, block_head(graph, graph->root), any));
    node_add_output(graph, node, any);

    Diagnostic diagnostic;
    Evaluator evaluator = {graph, &diagnostic, .exact = true};
    Buffer text = {0};
    if (eval_graph(&evaluator, call.arguments))
        datum_print(eval_output(&evaluator, node, 0), &text);
    else
        buffer_puts(&text, diagnostic.message);
    evaluator_free(&evaluator);
    graph_free(graph);
    return context_take(context, &text);
}

static void results_are_those_of_pytorch(void **state)
{
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *result = run(*state, &cases[i]);
        if (strcmp(result, cases[i].result) != 0)
            fail_msg("%s(%s) gives %s", cases[i].op, cases[i].call, result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {CONTEXT_TEST(results_are_those_of_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
