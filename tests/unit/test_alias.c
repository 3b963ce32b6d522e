#include "analysis/graph/alias.h"
#include "tests/unit/compile.h"

#define HEAD                                        \
    "graph(%x : Tensor, %y : Tensor, %c : bool):\n" \
    "  %0 : int = prim::Constant[value=0]()\n"      \
    "  %a : Tensor = aten::exp(%x)\n"               \
    "  %b : Tensor = aten::exp(%y)\n"

/* The names among x, y, a and b whose memory may be written, once `body` has followed HEAD. */
static const char *written(Context *context, const char *body)
{
    Graph *graph =
        support_read(context, context_printf(context, "%s%s  return (%%0)\n", HEAD, body));
    Aliases aliases;
    aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
    Buffer names = {0};
    for (const char *name = "xyab"; *name; name++) {
        if (alias_is_written(&aliases, support_value(graph, (char[]){*name, 0})))
            buffer_append(&names, name, 1);
    }
    aliases_free(&aliases);
    graph_free(graph);
    return context_take(context, &names);
}

static void test_a_write_reaches_only_its_own_tensor(void **state)
{
    assert_string_equal(written(*state, ""), "");
    assert_string_equal(written(*state, "  %w : Tensor = aten::relu_(%a)\n"), "a");
}

static void test_inputs_may_be_one_tensor(void **state)
{
    assert_string_equal(written(*state, "  %w : Tensor = aten::relu_(%x)\n"), "xy");
}

static void test_a_write_goes_through_views(void **state)
{
    assert_string_equal(written(*state, "  %v : Tensor = aten::select(%b, %0, %0)\n"
                                        "  %t : Tensor = aten::t(%v)\n"
                                        "  %w : Tensor = aten::relu_(%t)\n"),
                        "b");
}

static void test_a_branch_may_give_either(void **state)
{
    assert_string_equal(written(*state, "  %r : Tensor = prim::If(%c)\n"
                                        "    block0():\n      -> (%a)\n"
                                        "    block1():\n      -> (%b)\n"
                                        "  %w : Tensor = aten::relu_(%r)\n"),
                        "ab");
}

static void test_a_list_lets_a_tensor_escape_unless_only_cat_sees_it(void **state)
{
    assert_string_equal(written(*state, "  %l : Tensor[] = prim::ListConstruct(%a)\n"
                                        "  %e : Tensor = aten::__getitem__(%l, %0)\n"
                                        "  %w : Tensor = aten::relu_(%e)\n"),
                        "xya");
    assert_string_equal(written(*state, "  %l : Tensor[] = prim::ListConstruct(%a)\n"
                                        "  %e : Tensor = aten::cat(%l, %0)\n"
                                        "  %w : Tensor = aten::relu_(%x)\n"),
                        "xy");
}

static void test_foreign_code_may_write_whatever_it_is_given(void **state)
{
    assert_string_equal(written(*state, "  %w : Tensor = mine::op(%b)\n"), "xyb");
}

static void test_two_tensors_that_the_caller_sees_stay_apart(void **state)
{
    Graph *graph = support_read(*state, HEAD "  return (%a)\n");
    ValueId x = support_value(graph, "x"), a = support_value(graph, "a"),
            b = support_value(graph, "b");
    Aliases aliases;
    aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
    assert_true(alias_is_returned(&aliases, a));
    assert_false(alias_can_unite(&aliases, x, a));
    assert_true(alias_can_unite(&aliases, x, b));
    alias_unite(&aliases, a, b);
    assert_false(alias_can_unite(&aliases, x, b));
    aliases_free(&aliases);
    graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_a_write_reaches_only_its_own_tensor),
        CONTEXT_TEST(test_inputs_may_be_one_tensor),
        CONTEXT_TEST(test_a_write_goes_through_views),
        CONTEXT_TEST(test_a_branch_may_give_either),
        CONTEXT_TEST(test_a_list_lets_a_tensor_escape_unless_only_cat_sees_it),
        CONTEXT_TEST(test_foreign_code_may_write_whatever_it_is_given),
        CONTEXT_TEST(test_two_tensors_that_the_caller_sees_stay_apart),
    };
    return cmocka_run_group_tests_name("alias", tests, NULL, NULL);
}
