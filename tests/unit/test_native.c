/* The passes and the fuser of the native pipeline. */
#include "tests/unit/compile.h"

#include "analysis/compile/rewrites.h"
#include "analysis/graph/weights.h"

#define CONSTANTS                                        \
    "  %0 : int = prim::Constant[value=0]()\n"           \
    "  %1 : int = prim::Constant[value=1]()\n"           \
    "  %no : bool = prim::Constant[value=0]()\n"         \
    "  %yes : bool = prim::Constant[value=1]()\n"        \
    "  %eps : float = prim::Constant[value=0.001]()\n"   \
    "  %ones : int[] = prim::Constant[value=[1, 1]]()\n" \
    "  %flat : int[] = prim::Constant[value=[-1]]()\n"   \
    "  %none : NoneType = prim::Constant()\n"

#define CONVOLUTION "  %c : Tensor = aten::conv2d(%x, %p_w, %none, %ones, %ones, %ones, %1)\n"
#define NORM(input, training)                 \
    "  %n : Tensor = aten::batch_norm(" input \
    ", %none, %none, %b_running_mean, %b_running_var, " training ", %eps, %eps, %no)\n"

static Graph *compile(void **state, const char *inputs, const char *call, const char *body,
                      const char *setting, const char *stage)
{
    Fixture *fixture = *state;
    const char *text = context_printf(fixture->context, "graph(%s):\n%s%s  return (%%r)\n", inputs,
                                      CONSTANTS, body);
    return fixture_compile_under(fixture, "native", text, call, setting, stage);
}

static Graph *on_matrices_until(void **state, const char *body, const char *setting,
                                const char *stage)
{
    return compile(state, "%x : Tensor, %y : Tensor, %d : Tensor, %i : Tensor",
                   "Float(8, 8), Float(8, 8), Double(8, 8), Long(4)", body, setting, stage);
}

static Graph *on_matrices(void **state, const char *body, const char *setting)
{
    return on_matrices_until(state, body, setting, "fusion");
}

static Graph *on_image(void **state, const char *body, const char *setting, const char *stage)
{
    return compile(
        state, "%p_w : Tensor, %b_running_mean : Tensor, %b_running_var : Tensor, %x : Tensor",
        "Float(4, 4, 3, 3), Float(4), Float(4), Float(2, 4, 6, 6)", body, setting, stage);
}

static void assert_remarked(void **state, const char *part)
{
    const Fixture *fixture = *state;
    Buffer all = {0};
    FOR_EACH (remark, &fixture->compilation.remarks)
        verdict_print(fixture->graph, remark->verdict, &all);
    support_assert_contains(context_take(fixture->context, &all), part);
}

static void test_a_write_to_a_temporary_goes(void **state)
{
    assert_outline(on_matrices(state,
                               "  %t : Tensor = aten::exp(%x)\n"
                               "  %w : Tensor = aten::relu_(%t)\n"
                               "  %r : Tensor = aten::neg(%t)\n",
                               NULL),
                   "FusionGroup[exp relu neg]");
    assert_remarked(state, "taken out of place");
}

static void test_a_write_that_could_be_seen_stays(void **state)
{
    static const char *const cases[][2] = {
        {"  %r : Tensor = aten::add_(%x, %y, %1)\n", "the caller would see"},
        {"  %t : Tensor = aten::exp(%x)\n  %r : Tensor = aten::add_(%t, %d, %1)\n",
         "another dtype"},
        {"  %t : Tensor = aten::exp(%x)\n  %r : Tensor = aten::t(%t)\n"
         "  %w : Tensor = aten::add_(%t, %y, %1)\n",
         "%r may share its memory"},
        {"  %t : Tensor = aten::exp(%x)\n  %w : Tensor = aten::add_(%t, %y, %1)\n"
         "  %r : int = aten::stride(%w, %0)\n",
         "asks for strides"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Graph *graph = on_matrices_until(state, cases[i][0], NULL, "remove-mutation");
        assert_int_equal(support_count(graph, "aten::add_"), 1);
        assert_remarked(state, cases[i][1]);
    }
}

static void test_dropout_goes_unless_it_is_training(void **state)
{
    assert_outline(on_matrices(state, "  %r : Tensor = aten::dropout(%x, %eps, %no)\n", NULL), "");
    Graph *graph = on_matrices(state, "  %r : Tensor = aten::dropout(%x, %eps, %yes)\n", NULL);
    assert_true(node_enclosing_group(graph, support_node(graph, "irscope::random_bits")));
}

static void test_a_batch_norm_folds_into_its_convolution(void **state)
{
    static const char body[] = CONVOLUTION NORM("%c", "%no") "  %r : Tensor = aten::relu(%n)\n";
    Graph *graph = on_image(state, body, NULL, "fusion");
    assert_outline(graph, "FusionGroup[add rsqrt neg mul] FusionGroup[reshape mul] "
                          "FusionGroup[contiguous] FusionGroup[conv2d relu]");
    assert_true(
        node_is_frozen(graph, node_enclosing_group(graph, support_node(graph, "aten::rsqrt"))));
    assert_false(
        node_is_frozen(graph, node_enclosing_group(graph, support_node(graph, "aten::relu"))));
    assert_int_equal(
        support_count(on_image(state, body, "freezing=false", "fusion"), "aten::batch_norm"), 1);
}

static void test_a_convolution_that_others_read_keeps_its_weights(void **state)
{
    Graph *graph =
        on_image(state, CONVOLUTION NORM("%c", "%no") "  %r : Tensor = aten::sub(%n, %c, %1)\n",
                 NULL, "fold-batch-norm");
    assert_string_equal(
        value_name(graph, node_input(graph, support_node(graph, "aten::conv2d"), 1)), "p_w");
    assert_remarked(state, "a scale and a shift");
}

static void test_a_batch_norm_in_training_takes_statistics(void **state)
{
    Graph *graph =
        on_image(state, NORM("%x", "%yes") "  %r : Tensor = aten::relu(%n)\n", NULL, "fusion");
    assert_int_equal(support_count(graph, "aten::var_mean"), 1);
    assert_int_equal(support_count(graph, "aten::copy_"), 2);
}

static void test_channels_go_last_once(void **state)
{
    static const char body[] =
        CONVOLUTION "  %a : Tensor = aten::relu(%c)\n"
                    "  %r : Tensor = aten::conv2d(%a, %p_w, %none, %ones, %ones, %ones, %1)\n";
    assert_outline(on_image(state, body, NULL, "channels-last"), "contiguous conv2d relu conv2d");
    assert_outline(on_image(state, body, "opt_level=2", "channels-last"), "conv2d relu conv2d");
    static const char writes_view[] = CONVOLUTION "  %v : Tensor = aten::view(%c, %flat)\n"
                                                  "  %w : Tensor = aten::relu_(%v)\n"
                                                  "  %r : Tensor = aten::neg(%c)\n";
    assert_outline(on_image(state, writes_view, NULL, "channels-last"), "conv2d view relu_ neg");
    assert_remarked(state, "keeps its layout");
}

static void test_a_users_input_is_no_weight_for_its_name(void **state)
{
    Graph *graph = compile(
        state,
        "%p_token : Tensor, %p_fc_bias : Tensor, %p_drop : Tensor, %x : Tensor, %c_bias : Tensor",
        "Float(2), Float(2), Float(2), Float(2), Float(2)", "  %r : Tensor = aten::neg(%x)\n", NULL,
        "cleanup");
    assert_true(input_is_weight(graph, support_value(graph, "p_token")));
    assert_true(input_is_weight(graph, support_value(graph, "p_fc_bias")));
    assert_false(input_is_weight(graph, support_value(graph, "p_drop")));
    assert_false(input_is_weight(graph, support_value(graph, "c_bias")));
}

static void test_fast_math_spares_doubles(void **state)
{
    Graph *graph = on_matrices(state,
                               "  %a : Tensor = aten::tanh(%x)\n  %b : Tensor = aten::exp(%d)\n"
                               "  %r : Tensor = aten::mul(%a, %b)\n",
                               "fast_math=true");
    const Compilation *compilation = &((Fixture *)*state)->compilation;
    RewriteList rewrites = rewrites_collect(compilation, 0, compilation->done);
    assert_int_equal(rewrites.count, 1);
    vec_free(&rewrites);
    assert_true(node_int_attribute(graph, support_node(graph, "aten::tanh"), "approximate", 0));
    assert_false(node_int_attribute(graph, support_node(graph, "aten::exp"), "approximate", 0));
}

static void test_reductions_share_a_kernel_over_the_same_rows(void **state)
{
    assert_outline(on_matrices(state,
                               "  %a : Tensor = aten::softmax(%x, %1, %none)\n"
                               "  %r : Tensor = aten::log_softmax(%a, %1, %none)\n",
                               NULL),
                   "FusionGroup[softmax log_softmax]");
    assert_outline(on_matrices(state,
                               "  %a : Tensor = aten::softmax(%x, %1, %none)\n"
                               "  %r : Tensor = aten::log_softmax(%a, %0, %none)\n",
                               NULL),
                   "FusionGroup[softmax] FusionGroup[log_softmax]");
    assert_remarked(state, "other rows");
}

static void test_opt_level_decides_what_fuses(void **state)
{
    static const char body[] = "  %a : Tensor = aten::exp(%x)\n  %b : Tensor = aten::mm(%a, %y)\n"
                               "  %c : Tensor = aten::relu(%b)\n  %r : Tensor = aten::neg(%c)\n";
    assert_outline(on_matrices(state, body, "opt_level=0"),
                   "FusionGroup[exp] mm FusionGroup[relu] FusionGroup[neg]");
    assert_outline(on_matrices(state, body, "opt_level=1"),
                   "FusionGroup[exp] mm FusionGroup[relu neg]");
    assert_outline(on_matrices(state, body, "opt_level=2"),
                   "FusionGroup[exp] FusionGroup[mm relu neg]");
}

static void test_a_gather_takes_what_follows_it_only(void **state)
{
    assert_outline(on_matrices(state,
                               "  %a : Tensor = aten::exp(%x)\n"
                               "  %b : Tensor = aten::index_select(%a, %0, %i)\n"
                               "  %r : Tensor = aten::neg(%b)\n",
                               NULL),
                   "FusionGroup[exp] FusionGroup[index_select neg]");
}

static void test_a_reshape_ends_a_kernel_only_if_it_copies(void **state)
{
    assert_outline(on_matrices(state,
                               "  %a : Tensor = aten::exp(%x)\n"
                               "  %r : Tensor = aten::reshape(%a, %flat)\n",
                               NULL),
                   "FusionGroup[exp] reshape");
    assert_outline(on_matrices(state,
                               "  %a : Tensor = aten::exp(%x)\n  %b : Tensor = aten::t(%a)\n"
                               "  %r : Tensor = aten::reshape(%b, %flat)\n",
                               NULL),
                   "FusionGroup[exp t reshape]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_write_to_a_temporary_goes),
        FIXTURE_TEST(test_a_write_that_could_be_seen_stays),
        FIXTURE_TEST(test_dropout_goes_unless_it_is_training),
        FIXTURE_TEST(test_a_batch_norm_folds_into_its_convolution),
        FIXTURE_TEST(test_a_convolution_that_others_read_keeps_its_weights),
        FIXTURE_TEST(test_a_batch_norm_in_training_takes_statistics),
        FIXTURE_TEST(test_channels_go_last_once),
        FIXTURE_TEST(test_a_users_input_is_no_weight_for_its_name),
        FIXTURE_TEST(test_fast_math_spares_doubles),
        FIXTURE_TEST(test_reductions_share_a_kernel_over_the_same_rows),
        FIXTURE_TEST(test_opt_level_decides_what_fuses),
        FIXTURE_TEST(test_a_gather_takes_what_follows_it_only),
        FIXTURE_TEST(test_a_reshape_ends_a_kernel_only_if_it_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
