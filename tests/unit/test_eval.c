/* The abstract interpreter on whole graphs: control flow, assumptions, guards and symbols. */
#include "analysis/eval/guard.h"
#include "tests/unit/support.h"

typedef struct {
    Context *context;
    Graph *graph;
    Evaluator evaluator;
    Diagnostic diagnostic;
    StringList notes;
} Bench;

static int setup(void **state)
{
    Bench *bench = *state = NEW(Bench, 1);
    bench->context = context_new();
    bench->evaluator = (Evaluator){.diagnostic = &bench->diagnostic, .assumptions = &bench->notes};
    return 0;
}

static int teardown(void **state)
{
    Bench *bench = *state;
    evaluator_free(&bench->evaluator);
    vec_free(&bench->notes);
    graph_free(bench->graph);
    context_free(bench->context);
    free(bench);
    return 0;
}

static Bench *load(void **state, const char *text)
{
    Bench *bench = *state;
    bench->evaluator.graph = bench->graph = support_read(bench->context, text);
    return bench;
}

static bool run(Bench *bench, const char *call)
{
    return eval_graph(&bench->evaluator, support_call(bench->context, call).arguments);
}

static Datum get(const Bench *bench, const char *name)
{
    return eval_get(&bench->evaluator, support_value(bench->graph, name));
}

static const char *show(const Bench *bench, const char *name)
{
    Buffer text = {0};
    datum_print(get(bench, name), &text);
    return context_take(bench->context, &text);
}

static void views_share_storage_and_keep_an_offset(void **state)
{
    Bench *bench = load(state, "graph(%x : Tensor, %one : int):\n"
                               "  %row : Tensor = aten::select(%x, %one, %one)\n"
                               "  %same : Tensor = aten::type_as(%row, %x)\n"
                               "  %copy : Tensor = aten::contiguous(%row)\n"
                               "  return (%copy)\n");
    assert_true(run(bench, "Float(2, 3, 4), 1"));
    assert_ptr_equal(get(bench, "row").tensor->storage, get(bench, "x").tensor->storage);
    assert_int_equal(get(bench, "row").tensor->offset.value, 4);
    assert_ptr_equal(get(bench, "same").tensor, get(bench, "row").tensor);
    assert_ptr_not_equal(get(bench, "copy").tensor->storage, get(bench, "x").tensor->storage);
}

static void small_tensors_are_followed_until_an_alias_is_written(void **state)
{
    Bench *bench = load(state, "graph(%n : int, %zero : int):\n"
                               "  %t : Tensor = prim::NumToTensor(%n)\n"
                               "  %alias : Tensor = aten::unsqueeze(%t, %zero)\n"
                               "  %before : int = aten::Int(%alias)\n"
                               "  %u : Tensor = aten::mul_(%t, %n)\n"
                               "  %after : int = aten::Int(%alias)\n"
                               "  %own : int = aten::Int(%t)\n"
                               "  return (%own)\n");
    assert_true(run(bench, "5, 0"));
    assert_string_equal(show(bench, "before"), "5");
    assert_string_equal(show(bench, "after"), "?");
    assert_string_equal(show(bench, "own"), "25");
    assert_int_equal(bench->evaluator.assumed, 0);
}

static void a_traced_number_promotes_as_a_number(void **state)
{
    Bench *bench = load(state, "graph(%x : Tensor):\n"
                               "  %half : Double() = prim::Constant[value={0.5}]()\n"
                               "  %y : Tensor = aten::mul(%x, %half)\n"
                               "  return (%y)\n");
    assert_true(run(bench, "Long(3)"));
    assert_string_equal(show(bench, "y"), "Float(3)");
}

static const char swapping_loop[] = "graph(%n : int, %a : int, %b : int):\n"
                                    "  %go : bool = prim::Constant[value=1]()\n"
                                    "  %c : int, %d : int = prim::Loop(%n, %go, %a, %b)\n"
                                    "    block0(%i : int, %p : int, %q : int):\n"
                                    "      %r : int = aten::add(%p, %i)\n"
                                    "      -> (%go, %r, %p)\n"
                                    "  return (%c, %d)\n";

static void loops_carry_values(void **state)
{
    Bench *bench = load(state, swapping_loop);
    assert_true(run(bench, "100, 0, 7"));
    assert_string_equal(show(bench, "c"), "4950");
    assert_string_equal(show(bench, "d"), "4851");
    assert_true(run(bench, "0, 0, 7"));
    assert_string_equal(show(bench, "d"), "7");
    assert_int_equal(bench->notes.count, 0);
}

static bool count_additions(Evaluator *evaluator, NodeId node)
{
    if (node_kind(evaluator->graph, node) == ATEN_ADD)
        *(double *)evaluator->hooks.state += evaluator->repeats;
    return true;
}

static void a_long_loop_is_sampled(void **state)
{
    Bench *bench = load(state, swapping_loop);
    double additions = 0;
    bench->evaluator.hooks = (EvalHooks){&additions, .after = count_additions};
    assert_true(run(bench, "4611686018427387904, 0, 0"));
    assert_true(additions == 0x1p62);
    support_assert_contains(bench->notes.items[0], "a loop is long");
}

static void nested_endless_loops_end(void **state)
{
    enum { DEPTH = 12 };
    Buffer text = {0};
    buffer_puts(&text, "graph(%n : int, %go : bool):\n");
    for (int i = 0; i < DEPTH; i++)
        buffer_printf(&text, "= prim::Loop(%%n, %%go)\nblock0(%%i%d : int):\n", i);
    for (int i = 0; i < DEPTH; i++)
        buffer_puts(&text, "-> (%go)\n");
    buffer_puts(&text, "return ()\n");
    Bench *bench = load(state, buffer_text(&text));
    buffer_free(&text);
    assert_true(run(bench, "9223372036854775807, True"));
    assert_in_range(bench->evaluator.steps, 1, 1000000);
}

static const char checked[] = "graph(%x : Tensor, %message : str):\n"
                              "  %bad : bool = aten::Bool(%x)\n"
                              "  = prim::If(%bad) # net.py:3:4\n"
                              "    block0():\n"
                              "      = prim::RaiseException(%message)\n"
                              "      -> ()\n"
                              "    block1():\n"
                              "      -> ()\n"
                              "  return (%x)\n";

static void a_branch_on_data_avoids_raising(void **state)
{
    Bench *bench = load(state, checked);
    assert_true(run(bench, "Bool(), \"no\""));
    assert_true(run(bench, "Bool(), \"no\""));
    assert_int_equal(bench->notes.count, 1);
    assert_string_equal(bench->notes.items[0],
                        "net.py:3:4: the condition of a branch is not known, "
                        "so the side that does not raise is taken");
    bench->evaluator.exact = true;
    bench->evaluator.diagnostic = NULL;
    assert_false(run(bench, "Bool(), \"no\""));
}

static void a_certain_exception_is_an_error(void **state)
{
    Bench *bench = load(state, checked);
    assert_false(run(bench, "True, \"no\""));
    support_assert_contains(bench->diagnostic.message, "raises an exception: no");
    assert_int_equal(bench->diagnostic.position.line, 5);
}

static const char layer[] = "graph(%self : __torch__.Net, %x : Tensor):\n"
                            "  %fc : __torch__.Linear = prim::GetAttr[name=\"fc\"](%self)\n"
                            "  %w : Tensor = prim::GetAttr[name=\"weight\"](%fc)\n"
                            "  %y : Tensor = aten::linear(%x, %w) # net.py:9:2\n"
                            "  return (%y)\n";

static bool run_method(Bench *bench, const char *call)
{
    const Datum arguments[] = {{DATUM_OBJECT, .text = ""},
                               support_call(bench->context, call).arguments[0]};
    return eval_graph(&bench->evaluator, arguments);
}

static void a_clash_with_a_guess_is_another_guess(void **state)
{
    Bench *bench = load(state, layer);
    assert_true(run_method(bench, "Float(2, 5)"));
    assert_string_equal(show(bench, "y"), "Float(2, 5)");
    assert_true(get(bench, "y").tensor->guessed);
    support_assert_contains(bench->notes.items[0], "fc.weight");
}

static void a_clash_with_a_given_weight_is_an_error(void **state)
{
    Bench *bench = load(state, layer);
    Map tensors = {0};
    map_insert(&tensors, "fc.weight", strlen("fc.weight"))->pointer =
        support_call(bench->context, "Float(7, 5)").arguments[0].tensor;
    bench->evaluator.tensors = &tensors;
    assert_true(run_method(bench, "Float(2, 5)"));
    assert_string_equal(show(bench, "y"), "Float(2, 7)");
    assert_false(run_method(bench, "Float(2, 4)"));
    assert_string_equal(bench->diagnostic.message,
                        "aten::linear fails on Float(2, 4), Float(7, 5): "
                        "the inner sizes differ, 4 and 5 (at net.py:9:2)");
    map_free(&tensors);
}

static void a_guessed_bias_broadcasts(void **state)
{
    Bench *bench = load(state, "graph(%self : __torch__.Net, %x : Tensor):\n"
                               "  %b : Tensor = prim::GetAttr[name=\"bias\"](%self)\n"
                               "  %y : Tensor = aten::add(%x, %b)\n"
                               "  return (%y)\n");
    assert_true(run_method(bench, "Float(2, 5)"));
    assert_string_equal(show(bench, "b"), "Float(1)");
    assert_int_equal(bench->notes.count, 1);
}

static void an_unknown_operator_gives_its_declared_type(void **state)
{
    Bench *bench = load(state, "graph(%x : Tensor):\n"
                               "  %a : Long(9) = acme::blend(%x)\n"
                               "  %b : Tensor = acme::blend(%x)\n"
                               "  return (%a, %b)\n");
    assert_true(run(bench, "Half(2, 3)"));
    assert_string_equal(show(bench, "a"), "Long(9)");
    assert_string_equal(show(bench, "b"), "Half(2, 3)");
    assert_int_equal(bench->notes.count, 1);
    support_assert_contains(bench->notes.items[0], "acme::blend");
}

static Mismatch check(Bench *bench, const char *guard, const char *call)
{
    assert_true(run(bench, call));
    Mismatch found = guard_check(&bench->evaluator, support_node(bench->graph, guard));
    assert_string_equal(show(bench, "ok"), found.kind ? "False" : "True");
    return found;
}

static void a_type_check_names_what_differs(void **state)
{
    Bench *bench = load(
        state, "graph(%x : Tensor):\n"
               "  %y : Tensor, %ok : bool = prim::TypeCheck[types=[Float(2, 3, strides=[3, 1], "
               "requires_grad=0, device=cpu)]](%x)\n"
               "  return (%ok)\n");
    const char *guard = "prim::TypeCheck";
    assert_int_equal(check(bench, guard, "Float(2, 3)").kind, MISMATCH_NONE);
    assert_int_equal(check(bench, guard, "Half(2, 3)").kind, MISMATCH_DTYPE);
    assert_int_equal(check(bench, guard, "Float(6)").kind, MISMATCH_RANK);
    assert_int_equal(check(bench, guard, "Float(2, 3, strides=[1, 2])").kind, MISMATCH_STRIDE);
    assert_int_equal(check(bench, guard, "Float(2, 4)").dimension, 1);
}

static void a_dynamic_guard_binds_symbols(void **state)
{
    Bench *bench =
        load(state, "graph(%x : Tensor, %b : Tensor):\n"
                    "  %ok : bool = prim::TensorExprDynamicGuard[types=[Float(SS(-2), SS(-3)), "
                    "Float(SS(-3))], striding_inputs_desc=[[\"S_ONE\", \"S_TRAN_CONT\"], "
                    "[\"TENSOR_CONT\"]]](%x, %b)\n"
                    "  return (%ok)\n");
    const char *guard = "prim::TensorExprDynamicGuard";
    assert_int_equal(check(bench, guard, "Float(9, 7, strides=[1, 9]), Float(7)").kind,
                     MISMATCH_NONE);
    assert_int_equal(check(bench, guard, "Float(9, 7), Float(7)").kind, MISMATCH_STRIDE);
    Mismatch found = check(bench, guard, "Float(9, 7, strides=[1, 9]), Float(1)");
    assert_int_equal(found.kind, MISMATCH_SYMBOL);
    assert_int_equal(found.input, 1);
    assert_int_equal(found.first_dimension, 1);
}

/* As in PyTorch, it asks that the sizes be equal and not 1, and each operand have 2 elements. */
static void broadcasting_symbols_asks_little(void **state)
{
    Bench *bench = load(state, "graph(%x : Tensor, %y : Tensor):\n"
                               "  %z : Tensor = aten::mul(%x, %y)\n"
                               "  return (%z)\n");
    SizeScope scope = {0};
    Datum arguments[2];
    for (int i = 0; i < 2; i++) {
        const Size sizes[] = {size_new_symbol(&scope, 6, ANY_NUMBER), size_of(8)};
        arguments[i] = datum_tensor(tensor_new(&scope.arena, DTYPE_FLOAT, 2, sizes));
    }
    bench->evaluator.sizes = &scope;
    assert_true(eval_graph(&bench->evaluator, arguments));
    assert_ptr_equal(get(bench, "z").tensor->sizes[0].expr, arguments[0].tensor->sizes[0].expr);
    assert_int_equal(scope.guards.count, 5);
    assert_int_equal(scope.guards.items[2].relation, RELATION_EQ);
    assert_int_equal(vec_last(&scope.guards).site, support_node(bench->graph, "aten::mul"));
    size_scope_free(&scope);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(views_share_storage_and_keep_an_offset),
        TEST(small_tensors_are_followed_until_an_alias_is_written),
        TEST(a_traced_number_promotes_as_a_number),
        TEST(loops_carry_values),
        TEST(a_long_loop_is_sampled),
        TEST(nested_endless_loops_end),
        TEST(a_branch_on_data_avoids_raising),
        TEST(a_certain_exception_is_an_error),
        TEST(a_clash_with_a_guess_is_another_guess),
        TEST(a_clash_with_a_given_weight_is_an_error),
        TEST(a_guessed_bias_broadcasts),
        TEST(an_unknown_operator_gives_its_declared_type),
        TEST(a_type_check_names_what_differs),
        TEST(a_dynamic_guard_binds_symbols),
        TEST(broadcasting_symbols_asks_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
