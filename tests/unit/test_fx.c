#include "ir/text/read.h"
#include "tests/unit/support.h"

#define HEADER "def forward(self, x: \"f32[s0, 6][6, 1]cpu\"):\n"

/* The graph as TorchScript, or the error. */
static const char *translate(Context *context, const char *text)
{
    Dump dump;
    Diagnostic diagnostic;
    if (!graph_read(context, support_source(context, text), 1, &dump, &diagnostic))
        return support_render(context, &diagnostic);
    support_verify(dump.graph);
    const char *printed = support_print(dump.graph);
    dump_free(&dump);
    return printed;
}

static void statements_become_nodes_or_errors(void **state)
{
    static const char *const cases[][2] = {
        {"y = x", "Float(SS(-2), 6, strides=[6, 1], device=cpu)"},
        {"y = 1 - x", "aten::rsub(%x, "},
        {"x += 1;  y = x;  x = None", "%y : Tensor = aten::add_(%x, "},
        {"y = x.view(3, -1)", "int[] = prim::Constant[value=[3, -1]]"},
        {"y = x.sum(1)", "int[] = prim::Constant[value=[1]]"},
        {"y = x.to(torch.float16)", "int = prim::Constant[value=5]"},
        {"y = x[(Ellipsis, None)]", "int = prim::Constant[value=2]"},
        {"c = x.chunk(2, dim = 1)\ny = c[1]", "%y : Tensor = prim::ListUnpack(%"},
        {"y = torch.nn.functional.relu(x, inplace = True)", "aten::relu_(%x)"},
        {"# File: a.py:7 in f, code: g\ny = helper(x)", "python::helper(%x) # a.py:7:0"},
        {"y = self.fc.weight", "%y : Tensor = prim::GetAttr[name=\"weight\"]"},
        {"y = x + z", "2:9: error: z is not defined"},
        {"y = torch.relu(x", "2:17: error: expected ')'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = context_printf(*state, HEADER "%s\nreturn (y,)\n", cases[i][0]);
        support_assert_contains(translate(*state, text), cases[i][1]);
    }
}

static void a_logged_listing_equals_its_code(void **state)
{
    const char *listing = "[1] graph():\r\n"
                          "[2]   %x : [num_users=1] = placeholder[target=x]\r\n"
                          "[3]   %y : [num_users=1] = call_function[target=torch.ops.aten.gelu."
                          "default](args = (%x,), kwargs = {approximate: tanh})\r\n"
                          "[4]   return (y,)\r\n";
    const char *code = "def forward(self, x):\n"
                       "  y = torch._C._nn.gelu(x, approximate = 'tanh');  x = None\n"
                       "  return (\n    y,\n  )\n";
    support_assert_contains(translate(*state, code), "aten::gelu(%x, ");
    assert_string_equal(translate(*state, listing), translate(*state, code));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(statements_become_nodes_or_errors),
        CONTEXT_TEST(a_logged_listing_equals_its_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
