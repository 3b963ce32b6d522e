#include "tests/unit/compile.h"

#define HEAD                                                  \
    "graph(%x : Tensor, %y : Tensor, %c : bool, %n : int):\n" \
    "  %0 : int = prim::Constant[value=0]()\n"                \
    "  %1 : int = prim::Constant[value=1]()\n"                \
    "  %2 : int = prim::Constant[value=2]()\n"                \
    "  %yes : bool = prim::Constant[value=1]()\n"

/* Runs the passes on HEAD and `body`, which gives %r. */
static Graph *run(void **state, const char *passes, const char *body)
{
    Fixture *fixture = *state;
    return fixture_run(
        fixture, context_printf(fixture->context, "%s%s  return (%%r)\n", HEAD, body), passes);
}

static void check(void **state, const char *passes, const char *body, const char *outline)
{
    assert_outline(run(state, passes, body), outline);
}

static const char *input_name(const Graph *graph, const char *op, int index)
{
    return value_name(graph, node_input(graph, support_node(graph, op), index));
}

static void test_remove_expands_drops_only_implicit_ones(void **state)
{
    check(state, "remove-expands",
          "  %s : int[] = aten::size(%y)\n"
          "  %no : bool = prim::Constant[value=0]()\n"
          "  %a : Tensor = aten::expand(%x, %s, %yes)\n"
          "  %r : Tensor = aten::expand(%a, %s, %no)\n",
          "size expand");
}

static void test_canonicalize_takes_a_chunk_that_is_unpacked(void **state)
{
    check(state, "canonicalize dce",
          "  %l : Tensor[] = aten::chunk(%x, %2, %0)\n"
          "  %r : Tensor, %s : Tensor = prim::ListUnpack(%l)\n",
          "ConstantChunk");
    check(state, "canonicalize dce",
          "  %l : Tensor[] = aten::chunk(%x, %2, %0)\n"
          "  %r : Tensor = aten::__getitem__(%l, %0)\n",
          "chunk __getitem__");
}

static void test_an_untyped_one_is_not_taken_for_an_int(void **state)
{
#define SCALED_BY(type)                                                                  \
    "  %k : " type " = prim::Constant[value={1}]()\n  %a : Tensor = aten::mul(%x, %k)\n" \
    "  %r : Tensor = aten::exp(%a)\n"
    check(state, "canonicalize peephole", SCALED_BY("Long()"), "exp");
    check(state, "canonicalize peephole", SCALED_BY("Double()"), "mul exp");
    check(state, "canonicalize peephole", SCALED_BY("Tensor"), "mul exp");
}

static void test_decompose_splits_only_a_plain_addmm(void **state)
{
    check(state, "decompose",
          "  %a : Tensor = aten::addmm(%x, %x, %y, %1, %1)\n"
          "  %r : Tensor = aten::addmm(%a, %x, %y, %1, %2)\n",
          "mm add addmm");
}

static void test_fold_takes_a_constant_branch(void **state)
{
    check(state, "fold",
          "  %less : bool = aten::lt(%2, %1)\n"
          "  %r : Tensor = prim::If(%less)\n"
          "    block0():\n      %a : Tensor = aten::sin(%x)\n      -> (%a)\n"
          "    block1():\n      %b : Tensor = aten::cos(%x)\n      -> (%b)\n",
          "cos");
}

static void test_fold_leaves_what_would_raise(void **state)
{
    check(state, "fold", "  %r : int = aten::floordiv(%1, %0)\n", "floordiv");
}

static void test_dce_keeps_effects_and_visible_writes(void **state)
{
    check(state, "dce",
          "  %dead : Tensor = aten::sin(%x)\n"
          "  %unseen : Tensor = aten::abs_(%dead)\n"
          "  %r : Tensor = aten::cos(%x)\n"
          "  %seen : Tensor = aten::relu_(%r)\n"
          "  %callers : Tensor = aten::neg_(%y)\n"
          "   = prim::Print(%n)\n",
          "cos relu_ neg_ Print");
}

static void test_cse_respects_writes(void **state)
{
#define TWICE(between)                                                          \
    "  %a : Tensor = aten::sin(%x)\n" between "  %b : Tensor = aten::sin(%x)\n" \
    "  %r : Tensor = aten::mul(%a, %b)\n"
    check(state, "cse", TWICE(""), "sin mul");
    check(state, "cse", TWICE("  %w : Tensor = aten::relu_(%y)\n"), "sin relu_ sin mul");
}

static void test_pool_leaves_one_of_each_constant(void **state)
{
    Graph *graph = run(state, "pool",
                       "  %two : int = prim::Constant[value=2]()\n"
                       "  %r : Tensor = aten::mul(%x, %two)\n");
    assert_int_equal(support_count(graph, "prim::Constant"), 4);
    assert_string_equal(input_name(graph, "aten::mul", 1), "2");
}

static void test_peephole_never_returns_an_input_for_a_copy(void **state)
{
    check(state, "peephole", "  %r : Tensor = aten::mul(%x, %1)\n", "mul");
    check(state, "peephole",
          "  %a : Tensor = aten::add(%x, %0, %1)\n  %r : Tensor = aten::exp(%a)\n", "exp");
}

static void test_peephole_looks_into_containers(void **state)
{
    Graph *graph = run(state, "peephole dce",
                       "  %d : Dict(int, Tensor) = prim::DictConstruct(%0, %x, %1, %y)\n"
                       "  %a : Tensor = aten::__getitem__(%d, %1)\n"
                       "  %k : Tensor[] = prim::ListConstruct(%x)\n"
                       "  %l : Tensor[] = prim::ListConstruct(%a)\n"
                       "  %both : Tensor[] = aten::add(%k, %l)\n"
                       "  %rest : Tensor[] = aten::slice(%both, %1, %2, %1)\n"
                       "  %b : Tensor = aten::__getitem__(%rest, %0)\n"
                       "  %r : Tensor = aten::exp(%b)\n");
    assert_outline(graph, "exp");
    assert_string_equal(input_name(graph, "aten::exp", 0), "y");
}

static void test_combine_cats_needs_one_dimension(void **state)
{
#define NESTED_CATS(dim)                              \
    "  %k : Tensor[] = prim::ListConstruct(%x, %y)\n" \
    "  %a : Tensor = aten::cat(%k, %0)\n"             \
    "  %l : Tensor[] = prim::ListConstruct(%a, %x)\n" \
    "  %r : Tensor = aten::cat(%l, " dim ")\n"
    check(state, "combine-cats dce", NESTED_CATS("%1"), "ListConstruct cat ListConstruct cat");
    Graph *graph = run(state, "combine-cats dce", NESTED_CATS("%0"));
    assert_outline(graph, "ListConstruct cat");
    assert_string_equal(input_name(graph, "prim::ListConstruct", 1), "y");
}

static void test_lower_tuples_forwards_the_element(void **state)
{
    Graph *graph = run(state, "lower-tuples dce",
                       "  %t : (Tensor, Tensor) = prim::TupleConstruct(%x, %y)\n"
                       "  %a : Tensor = prim::TupleIndex(%t, %1)\n"
                       "  %r : Tensor = aten::exp(%a)\n");
    assert_string_equal(input_name(graph, "aten::exp", 0), "y");
}

static void test_unroll_goes_by_the_trip_count(void **state)
{
#define LOOP(trips)                                     \
    "  %r : Tensor = prim::Loop(" trips ", %yes, %x)\n" \
    "    block0(%i : int, %h : Tensor):\n"              \
    "      %a : Tensor = aten::exp(%h)\n      -> (%yes, %a)\n"
    check(state, "unroll", LOOP("%2"), "exp exp");
    check(state, "unroll", LOOP("%n"),
          "__round_to_zero_floordiv mul sub Loop{exp exp exp exp exp exp exp exp} Loop{exp}");
}

static void test_list_appends_stop_at_the_first_look(void **state)
{
    Graph *graph = run(state, "list-appends",
                       "  %r : Tensor[] = prim::ListConstruct()\n"
                       "  %a : Tensor[] = aten::append(%r, %x)\n"
                       "   = aten::insert(%r, %0, %y)\n"
                       "  %length : int = aten::len(%r)\n"
                       "  %b : Tensor[] = aten::append(%r, %x)\n");
    assert_outline(graph, "ListConstruct len append");
    assert_string_equal(input_name(graph, "prim::ListConstruct", 0), "y");
    assert_string_equal(input_name(graph, "prim::ListConstruct", 1), "x");
}

static void test_batch_mm_takes_a_sum_of_four(void **state)
{
#define THREE_TERMS                                                        \
    "  %p : Tensor = aten::mm(%x, %y)\n  %q : Tensor = aten::mm(%y, %x)\n" \
    "  %s : Tensor = aten::mm(%x, %x)\n  %t : Tensor = aten::mm(%y, %y)\n" \
    "  %a : Tensor = aten::add(%p, %q, %1)\n  %b : Tensor = aten::add(%a, %s, %1)\n"
    check(state, "batch-mm dce", THREE_TERMS "  %r : Tensor = aten::add(%b, %t, %1)\n",
          "MMTreeReduce");
    check(state, "batch-mm dce", THREE_TERMS "  %r : Tensor = aten::add(%b, %t, %2)\n",
          "mm mm mm mm add add add");
}

static void test_batch_mm_takes_eight_independent_products(void **state)
{
#define PRODUCTS(operand)                             \
    "  %8 : int = prim::Constant[value=8]()\n"        \
    "  %r : Tensor = prim::Loop(%8, %yes, %x)\n"      \
    "    block0(%i : int, %h : Tensor):\n"            \
    "      %a : Tensor = aten::mm(" operand ", %y)\n" \
    "      %b : Tensor = aten::mul(%a, %h)\n      -> (%yes, %b)\n"
    check(state, "unroll batch-mm", PRODUCTS("%x"), "MMBatchSide mul mul mul mul mul mul mul mul");
    assert_int_equal(support_count(run(state, "unroll batch-mm", PRODUCTS("%h")), "aten::mm"), 8);
}

static void test_if_then_else_takes_a_branch_that_only_picks(void **state)
{
    check(state, "if-then-else",
          "  %r : Tensor = prim::If(%c)\n"
          "    block0():\n      -> (%x)\n    block1():\n      -> (%y)\n",
          "IfThenElse");
}

static void test_profiles_become_types_and_are_erased(void **state)
{
    const char *text = "graph(%x : Tensor):\n  %r : Tensor = aten::exp(%x)\n  return (%r)\n";
    assert_outline(fixture_compile(*state, text, "Long(2, 3)", NULL, "profile"),
                   "profile exp profile");
    Graph *graph = fixture_compile(*state, text, "Long(2, 3)", NULL, "specialize");
    support_assert_contains(support_print(graph), "%r : Float(2, 3, strides=[3, 1]");
    graph = fixture_compile(*state, text, "Long(2, 3)", NULL, "erase-types");
    support_assert_contains(support_print(graph), "%r : Tensor =");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_remove_expands_drops_only_implicit_ones),
        FIXTURE_TEST(test_canonicalize_takes_a_chunk_that_is_unpacked),
        FIXTURE_TEST(test_an_untyped_one_is_not_taken_for_an_int),
        FIXTURE_TEST(test_decompose_splits_only_a_plain_addmm),
        FIXTURE_TEST(test_fold_takes_a_constant_branch),
        FIXTURE_TEST(test_fold_leaves_what_would_raise),
        FIXTURE_TEST(test_dce_keeps_effects_and_visible_writes),
        FIXTURE_TEST(test_cse_respects_writes),
        FIXTURE_TEST(test_pool_leaves_one_of_each_constant),
        FIXTURE_TEST(test_peephole_never_returns_an_input_for_a_copy),
        FIXTURE_TEST(test_peephole_looks_into_containers),
        FIXTURE_TEST(test_combine_cats_needs_one_dimension),
        FIXTURE_TEST(test_lower_tuples_forwards_the_element),
        FIXTURE_TEST(test_unroll_goes_by_the_trip_count),
        FIXTURE_TEST(test_list_appends_stop_at_the_first_look),
        FIXTURE_TEST(test_batch_mm_takes_a_sum_of_four),
        FIXTURE_TEST(test_batch_mm_takes_eight_independent_products),
        FIXTURE_TEST(test_if_then_else_takes_a_branch_that_only_picks),
        FIXTURE_TEST(test_profiles_become_types_and_are_erased),
    };
    return cmocka_run_group_tests_name("passes", tests, NULL, NULL);
}
