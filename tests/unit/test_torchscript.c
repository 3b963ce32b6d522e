/* The reader and the printer, on graphs as PyTorch prints them. */
#include "tests/unit/support.h"

static void assert_prints(Context *context, const char *text, const char *expected)
{
    Graph *graph = support_read(context, text), *again = support_read(context, expected);
    assert_string_equal(support_print(graph), expected);
    assert_string_equal(support_print(again), expected);
    graph_free(graph);
    graph_free(again);
}

static const char guarded[] =
    "graph(%x.1 : Tensor,\n"
    "      %n : int):\n"
    "  %go : bool = prim::Constant[value=1]()\n"
    "  %4 : Float(6, strides=[1], device=cpu), %5 : bool = "
    "prim::TypeCheck[types=[Float(6, strides=[1], device=cpu)]](%x.1)\n"
    "  %y : Tensor = prim::If(%5) # net.py:8:2\n"
    "    block0():\n"
    "      %7 : Tensor = prim::DifferentiableGraph_0(%4)\n"
    "      -> (%7)\n"
    "    block1():\n"
    "      %8 : Tensor = prim::Loop(%n, %go, %x.1)\n"
    "        block0(%i : int, %h.31 : Tensor):\n"
    "           = prim::Print(%i), scope: Net/Sequential[body] # E:\\My Work\\n.py:5:1\n"
    "          %9 : Tensor = prim::FusionGroup_1[cache_id=3](%h.31), scope: zoo.Net::\n"
    "          -> (%go, %9)\n"
    "      -> (%8)\n"
    "  return (%y, %y)\n"
    "with prim::DifferentiableGraph_0 = graph(%x.1 : Tensor):\n"
    "  %1 : Tensor = prim::FusionGroup_0(%x.1)\n"
    "  %2 : Tensor = prim::FusionGroup_1(%1)\n"
    "  return (%2, %1)\n"
    "with prim::FusionGroup_0 = graph(%0 : Tensor):\n"
    "  %1 : Tensor = aten::neg(%0) # :0:0\n"
    "  return (%1)\n"
    "with prim::FusionGroup_1 = graph(%0 : Tensor):\n"
    "  %1 : Tensor = aten::exp(%0) # <string>:3:9\n"
    "  return (%1)\n"
    "with prim::FusionGroup_1 = graph(%0 : Tensor):\n"
    "  %1 : Tensor = aten::tanh(%0)\n"
    "  return (%1)\n";

static void prints_what_it_read(void **state)
{
    assert_prints(*state, guarded, guarded);
    assert_prints(*state, "graph():\n  return ()", "graph():\n  return ()\n");
}

static void fills_in_the_nodes(void **state)
{
    Graph *graph = support_read(*state, guarded);
    support_verify(graph);
    const Node *print = graph_node(graph, support_node(graph, "prim::Print"));
    assert_int_equal(print->line, 12);
    assert_int_equal(print->column, 14);
    assert_ptr_equal(print->scope, context_string(*state, "Net/Sequential[body]"));
    assert_ptr_equal(print->location, context_string(*state, "E:\\My Work\\n.py:5:1"));
    assert_int_equal(graph->next_number, 32);
    assert_int_equal(node_enclosing_group(graph, support_node(graph, "aten::tanh")),
                     value_node(graph, support_value(graph, "9")));
    graph_free(graph);
}

static void maps_lines_to_nodes(void **state)
{
    Graph *graph = support_read(*state, guarded);
    Buffer text = {0};
    IdList lines = {0};
    torchscript_print(graph, &text, &lines);
    assert_int_equal(lines.count, 29);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true)
        assert_int_equal(lines.items[graph_node(graph, node)->line - 1], node);

    buffer_truncate(&text, 0);
    torchscript_print_brief(graph, support_node(graph, "prim::TypeCheck"), &text);
    assert_string_equal(buffer_text(&text), "%4, %5 = prim::TypeCheck(%x.1)");
    buffer_free(&text);
    vec_free(&lines);
    graph_free(graph);
}

static void reads_the_brace_form(void **state)
{
    assert_prints(*state,
                  "graph(%p : Dynamic\n      %c : bool) {\n"
                  "  %r : Float(6!, 7) = prim::If(%c)\n"
                  "    block0() {\n      -> (%p)\n    }\n"
                  "    block1() {\n      %q : Dynamic = fusion_group_6(%p)\n      -> (%q)\n    }\n"
                  "  return (%r);\n}\n"
                  "with fusion_group_6 = graph(%0 : Dynamic) {\n  return (%0);\n}\n",
                  "graph(%p : Tensor,\n      %c : bool):\n"
                  "  %r : Float(6, 7) = prim::If(%c)\n"
                  "    block0():\n      -> (%p)\n"
                  "    block1():\n      %q : Tensor = fusion_group_0(%p)\n      -> (%q)\n"
                  "  return (%r)\n"
                  "with fusion_group_0 = graph(%0 : Tensor):\n  return (%0)\n");
}

static void reads_hand_written_graphs(void **state)
{
    assert_prints(*state,
                  "graph(%t: Tensor, # the état\n %m) :\n"
                  "  # CHECK: aten::neg\n"
                  "  %t = my::step(%t) # again\n\n"
                  "  None = prim::SetAttr[name='seen'](%m, %t) // note\n"
                  "  %onnx::Sub_17, %/enc/out:0 = torch.ops.acme.pack_2(%t,\n %t)\n"
                  "  return(%t))IR\";\n",
                  "graph(%t : Tensor,\n      %m : Tensor):\n"
                  "  %t.0 : Tensor = my::step(%t)\n"
                  "   = prim::SetAttr[name='seen'](%m, %t.0)\n"
                  "  %onnx::Sub_17 : Tensor, %/enc/out:0 : Tensor = "
                  "torch.ops.acme.pack_2(%t.0, %t.0)\n"
                  "  return (%t.0)\n");
}

static void a_block_hides_a_name_only_inside_it(void **state)
{
    assert_prints(*state, "graph(%x):\n= a::b()\nblock0():\n%x = a::c(%x)\n-> (%x)\nreturn (%x)\n",
                  "graph(%x : Tensor):\n   = a::b()\n    block0():\n"
                  "      %x.0 : Tensor = a::c(%x)\n      -> (%x.0)\n  return (%x)\n");
}

static void joins_a_python_ops_repr(void **state)
{
    assert_prints(*state,
                  "graph(%v):\n"
                  "  %1 = ^Wrap[inplace=0](Stack(\n  (0): Tanh()\n), it's, [(None, 1)])(%v)\n"
                  "  %2 = ^<python_value>()() # a.py:1:2\n  return (%2)\n",
                  "graph(%v : Tensor):\n"
                  "  %1 : Tensor = ^Wrap[inplace=0](Stack( (0): Tanh() ), it's, [(None, 1)])(%v)\n"
                  "  %2 : Tensor = ^<python_value>[]()() # a.py:1:2\n  return (%2)\n");
}

static void gives_an_old_type_check_its_types(void **state)
{
    assert_prints(*state,
                  "graph(%v):\n  %1 : Int(3:1), %2 : bool = prim::TypeCheck(%v)\n  return (%1)\n",
                  "graph(%v : Tensor):\n  %1 : Int(3, strides=[1]), %2 : bool = "
                  "prim::TypeCheck[types=[Int(3, strides=[1])]](%v)\n  return (%1)\n");
}

static void escapes_control_characters(void **state)
{
    assert_prints(
        *state,
        "graph(%a\x1b : x.\x07):\n"
        "  %s : str = prim::Constant[value=\"\x1b[2J\xc2\x9b\"](), scope: \x08 # \x7f:1:2\n"
        "  return (%a\x1b)\n",
        "graph(%a\\x1b : x.\\x07):\n"
        "  %s : str = prim::Constant[value=\"\\x1b[2J\\x9b\"](), scope: \\x08 # \\x7f:1:2\n"
        "  return (%a\\x1b)\n");
}

static void notes_a_missing_section(void **state)
{
    const char *text = "graph():\n  %1 : Tensor = prim::TensorExprGroup_0()\n  return (%1)\n";
    Dump dump;
    Diagnostic diagnostic;
    assert_true(torchscript_read(*state, support_source(*state, text), 1, &dump, &diagnostic));
    NodeId group = support_node(dump.graph, "prim::TensorExprGroup");
    assert_true(graph_node(dump.graph, group)->subgraph_missing);
    assert_int_equal(dump.notes.count, 1);
    assert_string_equal(support_print(dump.graph), text);
    dump_free(&dump);
}

static void picks_one_of_several_graphs(void **state)
{
    const Source *source =
        support_source(*state, "Before:\ngraph(%a):\n  return (%a)\n# irscope: first\n"
                               "After: graph(%b):\n  %1 = prim::G_0()\n  return (%b)\n"
                               "with prim::G_0 = graph():\n  return ()\n"
                               "\n# other\n# irscope: stage fusion \r\n"
                               "graph():\n  return ()\n");
    Dump dump;
    Diagnostic diagnostic;
    assert_true(torchscript_read(*state, source, 2, &dump, &diagnostic));
    assert_int_equal(dump.graph_count, 3);
    assert_int_equal(support_count(dump.graph, "prim::G"), 1);
    assert_int_equal(dump.directives.count, 1);
    assert_string_equal(dump.directives.items[0].text, "stage fusion");
    assert_int_equal(dump.directives.items[0].position.line, 12);
    dump_free(&dump);
    assert_false(torchscript_read(*state, source, 4, &dump, &diagnostic));
    support_assert_contains(diagnostic.message, "the file holds 3");
}

static void survives_pasting(void **state)
{
    static const struct {
        const char *before, *prefix, *ending, *after;
    } pastes[] = {
        {"\xef\xbb\xbf", "", "\r\n", ""},
        {"# Title\n```text\n", "\t", "  \n\n", "```\n"},
        {"Traceback:\n  g = self.graph()\n  def graph():\nMy model:  ", "", "\n", "Error\n"},
        {"", "[DUMP some_pass.cpp:%d] ", "\n", "[DUMP other.cpp:1] done\n"},
        {"", "2021-05-06T01:02:%d.07Z ", "\n", ""},
        {"", "#  ", "\n", ""},
        {"", "//! ", "\n", ""},
        {"", "-- -- ", "\n", ""},
        {"", "%6d\t", "\n", ""},
        {"", "\xc2\xa0\xc2\xa0", "\n    ~~~~ <--- HERE\n", ""},
    };
    for (int i = 0; i < COUNT_OF(pastes); i++) {
        Buffer text = {0};
        buffer_puts(&text, pastes[i].before);
        int number = 0;
        for (const char *line = guarded; *line; line = strchr(line, '\n') + 1) {
            line += strspn(line, " ");
            buffer_printf(&text, pastes[i].prefix, number += 7);
            buffer_append(&text, line, strcspn(line, "\n"));
            buffer_puts(&text, pastes[i].ending);
        }
        buffer_puts(&text, pastes[i].after);
        assert_prints(*state, context_take(*state, &text), guarded);
    }
}

static void assert_refuses(Context *context, const Source *source, const char *expected)
{
    Dump dump;
    Diagnostic diagnostic;
    assert_false(torchscript_read(context, source, 1, &dump, &diagnostic));
    assert_null(dump.graph);
    support_assert_contains(support_render(context, &diagnostic), expected);
}

static void names_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {" \n", "the file is empty"},
        {"hello\n", "no line holds a 'graph('"},
        {"caf\xe9\n", "byte 0xe9 at line 1, column 4 is not UTF-8"},
        {"graph():\r  return ()\r", "carriage returns"},
        {"IR {\n  %4 = f32[2] aten::neg(%3), ROOT=0\n}\n", "lazy tensor IR"},
        {"graph():\n  %v : [#users=2] = placeholder[target=v]\n", "2:3: error: this is a torch.fx"},
        {"def forward(self, x):\n  return x\n", "Python code"},
        {"[a:1] graph(%x):\n[a:22]   %y = a::b(%z)\n", "2:20: error: %z is not defined"},
        {"graph():\n= a::b()\nblock0(%i):\n-> ()\nreturn (%i)", "5:9: error: %i is defined inside"},
        {"graph():\n= a::b()\nblock0():\nreturn ()", "the block of line 3 has no '->'"},
        {"graph(%c):\n= prim::If(%c)\nreturn ()", "2:3: error: this prim::If has no blocks"},
        {"graph():\nreturn ()\nwith a::b_0 = graph():\nreturn ()", "3:6: error: no node above"},
        {"graph(%x):\n%y = Softmax(%x)\n", "has no namespace"},
        {"graph(%x : (6, 7)):\n", "a shape with no dtype"},
        {"graph(%x):\n%y = a::b(%x), uses = [%7.i1];\n", "before PyTorch 0.4"},
        {"graph(%x):\n---- stage 1 ----\n", "stage ruler"},
        {"graph(%x):\n%y : Int(3, devi\nce=cpu) = a::b()", "wrapped"},
        {"graph(%x):\n%y = a::b(%x) return (%y)\n", "reflowed"},
        {"graph(%x):\n- %y = a::b(%x)\n+ %y = a::c(%x)\n", "a diff"},
        {"graph(%x):\n...\nreturn (%x)\n", "left out"},
        {"graph(%x : Float(...)):\n", "left out"},
        {"'graph(%x):\\n  return (%x)\\n'", "line breaks are escaped"},
        {"graph(%x，%y):\n", "full-width"},
        {"graph(%x : Tensor:\n", "the ')' that ends the inputs"},
        {"graph(%x):\n%y = a::b(%x)\n", "the text ends here"},
        {"graph(%x):\n%y = a::b[s=\"oops](%x)\n", "2:13: error: this string is not closed"},
        {"graph(%x):\n%y = a::b[n=9223372036854775808](%x)\n", "2:13: error: this integer"},
        {"graph(%x.1234567890123456789):\n", "limit of 18 digits"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refuses(*state, support_source(*state, cases[i][0]), cases[i][1]);
    assert_refuses(*state, source_from_text(*state, "m", "PK\3\4\0\0", 6), "zip archive");
    assert_refuses(*state, source_from_text(*state, "m", "\x08\x08\x12\x07py\0", 7), "ONNX");
    assert_refuses(*state, source_from_text(*state, "m", "\xff\xfeg\0r\0", 6), "UTF-16");
    assert_refuses(*state, source_from_text(*state, "m", "g\0r\0", 4), "UTF-16");
}

static void refuses_what_is_past_a_limit(void **state)
{
    static const char *const cases[][3] = {
        {"graph():\n", "= a::b()\nblock0():\n", "limit of 200 levels"},
        {"graph():\n", "= prim::G_0()\nreturn ()\nwith prim::G_0 = graph():\n", "200 levels"},
        {"graph(%x : ", "(", "limit of 200 levels"},
        {"graph(%x : int", "[]", "limit of 200 levels"},
        {"graph():\n= a::b[c=", "[", "limit of 200 levels"},
        {"graph(%x : Float(", "1, ", "limit of 64 dimensions"},
        {"graph():\n= a::b[", "c=1, ", "limit of 1000 attributes"},
        {"graph():\n= a::b()\n", "block0():\n-> ()\n", "limit of 100 blocks"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Buffer text = {0};
        buffer_puts(&text, cases[i][0]);
        for (int repeat = 0; repeat < 2000; repeat++)
            buffer_puts(&text, cases[i][1]);
        assert_refuses(*state, support_source(*state, context_take(*state, &text)), cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(prints_what_it_read),
        CONTEXT_TEST(fills_in_the_nodes),
        CONTEXT_TEST(maps_lines_to_nodes),
        CONTEXT_TEST(reads_the_brace_form),
        CONTEXT_TEST(reads_hand_written_graphs),
        CONTEXT_TEST(a_block_hides_a_name_only_inside_it),
        CONTEXT_TEST(joins_a_python_ops_repr),
        CONTEXT_TEST(gives_an_old_type_check_its_types),
        CONTEXT_TEST(escapes_control_characters),
        CONTEXT_TEST(notes_a_missing_section),
        CONTEXT_TEST(picks_one_of_several_graphs),
        CONTEXT_TEST(survives_pasting),
        CONTEXT_TEST(names_the_cause),
        CONTEXT_TEST(refuses_what_is_past_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
