/* The reference interpreter, against values worked out by hand. */
#include "tests/unit/support.h"

#include <math.h>

#include "codegen/reference/data.h"
#include "codegen/reference/interpreter.h"
#include "codegen/runtime/runner.h"

/* The storage of every tensor in the call holds -2, -1, 0, 1, and so on. */
static Call counting_call(Context *context, const char *text)
{
    Call call = support_call(context, text);
    for (int i = 0; i < call.count; i++) {
        const Tensor *tensor = call.arguments[i].tensor;
        if (call.arguments[i].kind != DATUM_TENSOR)
            continue;
        size_t size = tensor_span(tensor);
        *tensor->storage = (Storage){arena_alloc(&context->arena, size + 1), size, true};
        for (int at = 0; at < (int)size / dtype_size(tensor->dtype); at++)
            element_store(tensor->dtype, tensor->storage->bytes, at, datum_int(at - 2));
    }
    return call;
}

static void print_outputs(const TensorList *outputs, Buffer *out)
{
    FOR_EACH (output, outputs) {
        buffer_printf(out, "%s%s", out->length ? "; " : "", dtype_name((*output)->dtype));
        Cursor reader = cursor_over(*output, *output);
        for (int64_t i = 0; i < tensor_numel(*output).value; i++)
            buffer_printf(out, " %g", datum_real(cursor_read(&reader)));
    }
}

/* The outputs as text, or the error. It runs twice, since a run must leave no trace. */
static const char *run(Context *context, const char *text, const char *arguments)
{
    Graph *graph = support_read(context, text);
    Call call = counting_call(context, arguments);
    Runner runner = {graph};
    Diagnostic diagnostic = {0};
    TensorList outputs = {0};
    Buffer out = {0};
    if (interpreter_check(graph, &diagnostic) && runner_run(&runner, call.arguments, &diagnostic) &&
        runner_run(&runner, call.arguments, &diagnostic) &&
        runner_outputs(&runner, &outputs, &diagnostic))
        print_outputs(&outputs, &out);
    else
        buffer_puts(&out, diagnostic.message);
    vec_free(&outputs);
    runner_free(&runner);
    graph_free(graph);
    return context_take(context, &out);
}

/* Of a graph that returns %r, and has a few constants ready. */
static const char *run_body(Context *context, const char *arguments, const char *body)
{
    return run(context,
               context_printf(context,
                              "graph(%%x : Tensor, %%y : Tensor):\n"
                              "  %%none : NoneType = prim::Constant()\n"
                              "  %%true : bool = prim::Constant[value=1]()\n"
                              "  %%zero : int = prim::Constant[value=0]()\n"
                              "  %%one : int = prim::Constant[value=1]()\n"
                              "  %%two : int = prim::Constant[value=2]()\n"
                              "  %%half : float = prim::Constant[value=0.5]()\n"
                              "  %%tenth : float = prim::Constant[value=0.1]()\n"
                              "  %%both : Tensor[] = prim::ListConstruct(%%x, %%y)\n"
                              "%s\n"
                              "  return (%%r)\n",
                              body),
               arguments);
}

static void single_operators(void **state)
{
    static const char *const cases[][3] = {
        {"add(%x, %y, %two)", "Float(2, 1), Int(3)", "Float -6 -4 -2 -5 -3 -1"},
        {"remainder(%x, %tenth)", "Half(1), Float(1)", "Half 0.0994873"},
        {"baddbmm(%x, %y, %y, %half, %half)", "Long(1), Long(1, 1, 1)", "Long 0"},
        {"searchsorted(%x, %y)", "Float(2, 3), Long(2, 2)", "Long 0 1 0 0"},
        {"mul(%x, %y)", "Long(2, 2, strides=[1, 2]), Long(2)", "Long 4 0 2 -1"},
        {"mul(%x, %half)", "Int(3), Float(1)", "Float -1 -0.5 0"},
        {"mul(%x, %two)", "Byte(4), Float(1)", "Byte 252 254 0 2"},
        {"add(%x, %y, %one)", "Bool(4), Bool(4)", "Bool 1 1 0 1"},
        {"bitwise_not(%x)", "Bool(4), Float(1)", "Bool 0 0 1 0"},
        {"div(%x, %y)", "Long(2), Long(1)", "Float 1 0.5"},
        {"floor_divide(%x, %two)", "Long(4), Float(1)", "Long -1 -1 0 0"},
        {"remainder(%x, %two)", "Double(3), Float(1)", "Double -0 1 0"},
        {"gt(%x, %half)", "Long(4), Float(1)", "Bool 0 0 0 1"},
        {"clamp(%x, %none, %zero)", "Float(4), Float(1)", "Float -2 -1 0 0"},
        {"exp(%x)", "Half(2), Float(1)", "Half 0.135376 0.36792"},
        {"exp(%x)", "BFloat16(2), Float(1)", "BFloat16 0.135742 0.367188"},
        {"reciprocal(%x)", "Float(3), Float(1)", "Float -0.5 -1 inf"},
        {"relu(%x)", "Float(0, 3), Float(1)", "Float"},
        {"type_as(%x, %y)", "Float(4), Bool(7)", "Bool 1 1 0 1"},
        {"t(%x)", "Float(2, 3), Float(1)", "Float -2 1 -1 2 0 3"},
        {"flatten(%x)", "Float(2, 2, strides=[1, 2]), Float(1)", "Float -2 0 -1 1"},
        {"cat(%both, %one)", "Float(2, 1), Long(2, 2)", "Float -2 -2 -1 -1 0 1"},
        {"stack(%both, %one)", "Long(2, strides=[3]), Long(2)", "Long -2 -2 1 -1"},
        {"matmul(%x, %y)", "Float(2, 3), Float(3, 2)", "Float 4 1 4 10"},
        {"matmul(%x, %y)", "Long(2), Long(2, 2, 1)", "Long 5 -1"},
        {"matmul(%x, %y)", "Float(2, 0), Float(0)", "Float 0 0"},
        {"arange(%one, %two, %half)", "Float(1), Float(1)", "Float 1 1.5"},
        {"linspace(%zero, %half, %two)", "Float(1), Float(1)", "Float 0 0.5"},
        {"eye(%two)", "Float(1), Float(1)", "Float 1 0 0 1"},
        {"full_like(%x, %two)", "Short(2), Float(1)", "Short 2 2"},
        {"floor_divide(%x, %y)", "Long(3), Long(3)",
         "aten::floor_divide: integer division by zero"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(*state, "  %%r : Tensor = aten::%s", cases[i][0]);
        assert_string_equal(run_body(*state, cases[i][1], body), cases[i][2]);
    }
}

static void where_gives_a_column_for_each_dimension(void **state)
{
    assert_string_equal(
        run_body(*state, "Float(2, 2), Float(1)", "  %r : Tensor[] = aten::where(%x)"),
        "Long 0 0 1; Long 0 1 1");
}

static void lists_of_bools_are_tested(void **state)
{
    const char *body = "  %off : bool = aten::is_autocast_enabled()\n"
                       "  %flags : bool[] = prim::ListConstruct(%true, %off)\n"
                       "  %any : bool = aten::any(%flags)\n"
                       "  %all : bool = aten::all(%flags)\n"
                       "  %answers : bool[] = prim::ListConstruct(%any, %all)\n"
                       "  %r : Tensor = aten::tensor(%answers)";
    assert_string_equal(run_body(*state, "Float(1), Float(1)", body), "Bool 1 0");
}

static void layers_of_networks(void **state)
{
    static const char *const cases[][3] = {
        {"linear(%x, %y)", "Float(1, 3), Float(2, 3)", "Float 5 -4"},
        {"conv1d(%x, %y, %none, %twos, %ones)", "Float(1, 1, 4), Float(1, 1, 2)", "Float 2 2 -2"},
        {"conv1d(%x, %y, %none, %ones, %zeros, %ones, %two)", "Float(1, 2, 2), Float(2, 1, 1)",
         "Float 4 2 0 -1"},
        {"conv_transpose1d(%x, %y)", "Float(1, 1, 2), Float(1, 1, 2)", "Float 4 4 1"},
        {"max_pool1d(%x, %twos, %twos, %zeros, %ones, %true)", "Float(1, 3), Float(1)",
         "Float -1 0"},
        {"avg_pool1d(%x, %twos, %twos, %ones)", "Float(1, 4), Float(1)", "Float -1 -0.5 0.5"},
        {"adaptive_avg_pool1d(%x, %twos)", "Float(1, 3), Float(1)", "Float -1.5 -0.5"},
        {"layer_norm(%x, %twos, %y, %none, %half)", "Float(2, strides=[2]), Float(2)",
         "Float 1.63299 -0.816497"},
        {"group_norm(%x, %two)", "Float(1, 3), Float(1)",
         "aten::group_norm: the groups do not divide its channels"},
        {"scaled_dot_product_attention(%x, %x, %y, %none, %zero, %true, %zero)",
         "Float(2, 1), Float(2, 1)", "Float -2 -1.5"},
        {"upsample_nearest1d(%x, %twos)", "Float(1, 1, 4), Float(1)", "Float -2 0"},
        {"upsample_linear1d(%x, %twos, %true)", "Float(1, 1, 4), Float(1)", "Float -2 1"},
        {"im2col(%x, %twos, %ones, %zeros, %ones)", "Float(1, 2, 3), Float(1)",
         "Float -2 -1 -1 0 1 2 2 3"},
        {"col2im(%x, %twos, %twos, %ones, %zeros, %ones)", "Float(4, 2), Float(1)",
         "aten::col2im: its columns are not the windows of such an image"},
        {"grid_sampler(%x, %y, %zero, %one, %true)", "Float(1, 1, 2, 2), Float(1, 1, 2, 2)",
         "Float -2 0.5"},
        {"prelu(%x, %y)", "Float(2, 2), Float(2)", "Float 4 1 -0 1"},
        {"_weight_norm(%x, %y, %zero)", "Float(1, 2), Float(1, 1)", "Float 1.78885 0.894427"},
        {"rnn_relu_cell(%x, %x, %y, %y)", "Float(1, 2), Float(2, 2)", "Float 10 0"},
        {"gru_cell(%x, %x, %y, %y)", "Float(1, 1), Float(3, 1)", "Float -1.96403"},
        {"gru_cell(%x, %x, %y, %y)", "Float(1, 1), Float(2, 1)",
         "aten::gru_cell: within it, aten::unflatten fails on Float(1, 2): 2 elements do not divide into parts of 3"},
        {"mse_loss(%x, %y)", "Float(3), Float(1)", "Float 1.66667"},
        {"cross_entropy_loss(%x, %y)", "Float(1, 2), Float(1, 2)", "Float -2.93979"},
        {"pixel_shuffle(%x, %two)", "Float(4, 1, 2), Float(1)", "Float -2 0 -1 1 2 4 3 5"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(*state,
                                          "  %%zeros : int[] = prim::ListConstruct(%%zero)\n"
                                          "  %%ones : int[] = prim::ListConstruct(%%one)\n"
                                          "  %%twos : int[] = prim::ListConstruct(%%two)\n"
                                          "  %%r : Tensor = aten::%s",
                                          cases[i][0]);
        assert_string_equal(run_body(*state, cases[i][1], body), cases[i][2]);
    }
}

static void reductions_and_moves(void **state)
{
    static const char *const cases[][3] = {
        {"sum(%x, %none)", "Bool(4), Float(1)", "Long 3"},
        {"mean(%x, %none)", "Float(2, 3), Float(1)", "Float 0.5"},
        {"prod(%x, %zero, %true)", "Int(2, 2, strides=[1, 2]), Float(1)", "Long 2 0"},
        {"var(%x, %true)", "Double(3), Float(1)", "Double 1"},
        {"argmax(%x, %one, %true)", "Byte(2, 3), Float(1)", "Long 1 2"},
        {"max(%x)", "Float(0), Float(1)", "aten::max: there are no elements to choose from"},
        {"softmax(%x, %zero, %none)", "Float(2), Float(1)", "Float 0.268941 0.731059"},
        {"cumsum(%x, %zero, %none)", "Int(3, 2), Float(1)", "Long -2 -1 -2 0 0 3"},
        {"argsort(%x, %zero, %true)", "Bool(4), Float(1)", "Long 0 1 3 2"},
        {"diff(%x, %one, %zero, %y, %none)", "Long(2), Long(2)", "Long 1 -1 1"},
        {"triu(%x, %zero)", "Long(2, 2, strides=[1, 3]), Float(1)", "Long -2 1 0 2"},
        {"index(%x, %both)", "Long(2, 2), Long(1)", "Long -2 0 -2 0"},
        {"index_select(%x, %zero, %y)", "Float(3), Long(1)",
         "aten::index_select: index -2 is out of range for a size of 3"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(*state, "  %%r : Tensor = aten::%s", cases[i][0]);
        assert_string_equal(run_body(*state, cases[i][1], body), cases[i][2]);
    }
}

/* %i is y + 2, so it counts from 0. */
static void scatters_and_searches(void **state)
{
    static const char *const cases[][3] = {
        {"scatter(%x, %zero, %i, %half)", "Float(3), Long(2)", "Float 0.5 0.5 0"},
        {"scatter_add(%x, %zero, %i, %x)", "Long(3), Long(3, strides=[0])", "Long -5 -1 0"},
        {"scatter_reduce(%x, %zero, %i, %x, %mean, %true)", "Float(2), Long(2, strides=[0])",
         "Float -1.66667 -1"},
        {"index_add(%x, %one, %i, %x, %two)", "Int(2, 2), Long(2, strides=[0])", "Int -8 -1 2 1"},
        {"index_fill(%x, %zero, %y, %two)", "Float(3), Long(1)", "Float -2 2 0"},
        {"index_put(%x, %indices, %x, %true)", "Long(2), Long(2, strides=[0])", "Long -5 -1"},
        {"select_scatter(%x, %y, %one, %one)", "Long(2, 2), Long(2)", "Long -2 -2 0 -1"},
        {"slice_scatter(%x, %y, %zero, %one, %none, %two)", "Long(4), Long(2)", "Long -2 -2 0 -1"},
        {"masked_scatter(%x, %y, %x)", "Long(4), Bool(4)", "Long -2 -1 0 0"},
        {"masked_select(%x, %y)", "Long(2, 3), Bool(3)", "Long -2 -1 1 2"},
        {"nonzero(%x)", "Float(2, 2), Long(1)", "Long 0 0 0 1 1 1"},
        {"bucketize(%x, %y)", "Float(4), Long(2)", "Long 0 1 2 2"},
        {"repeat_interleave(%x, %i)", "Float(3), Long(3)", "Float -1 0 0"},
        {"channel_shuffle(%x, %two)", "Float(1, 4, 1), Long(1)", "Float -2 0 -1 1"},
        {"scatter(%x, %zero, %i, %half)", "Float(2), Long(3)",
         "aten::scatter: index 2 is out of range for a size of 2"},
        {"index_copy(%x, %zero, %y, %x)", "Long(2), Long(2)",
         "aten::index_copy: index -2 is out of range for a size of 2"},
        {"index_put(%x, %indices, %y)", "Long(2), Long(3)",
         "aten::index_put: index 2 is out of range for a size of 2"},
        {"select_scatter(%x, %y, %zero, %two)", "Long(2, 1), Long(1)",
         "aten::select_scatter: index 2 is out of range for a size of 2"},
        {"nll_loss(%x, %i)", "Float(3, 2), Long(3)",
         "aten::nll_loss: within it, aten::gather: index 2 is out of range for a size of 2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(*state,
                                          "  %%i : Tensor = aten::add(%%y, %%two, %%one)\n"
                                          "  %%indices : Tensor?[] = prim::ListConstruct(%%i)\n"
                                          "  %%mean : str = prim::Constant[value=\"mean\"]()\n"
                                          "  %%r : Tensor = aten::%s",
                                          cases[i][0]);
        assert_string_equal(run_body(*state, cases[i][1], body), cases[i][2]);
    }
}

static void einsum_sums_the_labels_that_it_drops(void **state)
{
    static const char *const cases[][3] = {
        {"ij,jk->ki", "Float(2, 3), Float(3, 2)", "Float 4 4 1 10"},
        {"ij,jk->ki", "Long(2, 3), Long(3, 2)", "Long 4 4 1 10"},
        {"ii,i", "Float(2, 2), Float(2)", "Float 3"},
        {"...i,i->...", "Double(2, 1), Double(2)", "Double 6 3"},
        {"i,j->j", "Float(1), Float(9)", "Float 4 2 0 -2 -4 -6 -8 -10 -12"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(*state,
                                          "  %%e : str = prim::Constant[value=\"%s\"]()\n"
                                          "  %%r : Tensor = aten::einsum(%%e, %%both)",
                                          cases[i][0]);
        assert_string_equal(run_body(*state, cases[i][1], body), cases[i][2]);
    }
}

static void a_mask_picks_by_its_data(void **state)
{
    assert_string_equal(run_body(*state, "Long(5, 4), Float(1)",
                                 "  %m : Tensor = aten::lt(%x, %two)\n"
                                 "  %l : Tensor?[] = prim::ListConstruct(%m)\n"
                                 "  %r : Tensor = aten::index(%x, %l)"),
                        "Long -2 -1 0 1");
}

static void padding_in_each_mode(void **state)
{
    static const char *const cases[][2] = {
        {"constant", "Float 0 0 -2 -1 0 1 0"},
        {"reflect", "Float 0 -1 -2 -1 0 1 0"},
        {"replicate", "Float -2 -2 -2 -1 0 1 1"},
        {"circular", "Float 0 1 -2 -1 0 1 -2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(*state,
                                          "  %%p : int[] = prim::Constant[value=[2, 1]]()\n"
                                          "  %%m : str = prim::Constant[value=\"%s\"]()\n"
                                          "  %%r : Tensor = aten::pad(%%x, %%p, %%m, %%none)",
                                          cases[i][0]);
        assert_string_equal(run_body(*state, "Float(1, 4), Float(1)", body), cases[i][1]);
    }
}

static void every_output_is_filled(void **state)
{
    assert_string_equal(run_body(*state, "Float(2, 3), Float(1)",
                                 "  %v : Tensor, %i : Tensor = aten::max(%x, %one, %true)\n"
                                 "  %r : (Tensor, Tensor) = prim::TupleConstruct(%v, %i)"),
                        "Float 0 3; Long 2 2");
}

static void training_updates_the_running_statistics(void **state)
{
    assert_string_equal(run_body(*state, "Float(3, 1), Float(1)",
                                 "  %var : Tensor = aten::neg(%y)\n"
                                 "  %a : Tensor = aten::batch_norm(%x, %none, %none, %y, %var, "
                                 "%true, %half, %half, %true)\n"
                                 "  %r : (Tensor, Tensor) = prim::TupleConstruct(%y, %var)"),
                        "Float -1.5; Float 1.5");
}

static void a_write_shows_through_every_view(void **state)
{
    assert_string_equal(run_body(*state, "Float(4), Float(2)",
                                 "  %parts : Tensor[] = aten::chunk(%x, %two, %zero)\n"
                                 "  %a : Tensor, %b : Tensor = prim::ListUnpack(%parts)\n"
                                 "  %c : Tensor = aten::add_(%b, %y, %two)\n"
                                 "  %r : (Tensor, Tensor) = prim::TupleConstruct(%x, %c)"),
                        "Float -2 -1 -4 -1; Float -4 -1");
}

static void branches_and_loops_follow_the_data(void **state)
{
    assert_string_equal(run_body(*state, "Float(1), Float(1)",
                                 "  %trips : int = prim::Constant[value=100]()\n"
                                 "  %r : Tensor = prim::Loop(%trips, %true, %x)\n"
                                 "    block0(%i : int, %v : Tensor):\n"
                                 "      %next : Tensor = aten::add(%v, %half, %one)\n"
                                 "      %is_low : Tensor = aten::lt(%next, %two)\n"
                                 "      %again : bool = aten::Bool(%is_low)\n"
                                 "      -> (%again, %next)"),
                        "Float 2");
}

static void what_cannot_run_is_named_first(void **state)
{
    assert_string_equal(run_body(*state, "Long(3), Long(3)",
                                 "  %a : Tensor = aten::floor_divide(%x, %y)\n"
                                 "  %b : Tensor = mine::custom(%a)\n"
                                 "  %r : Tensor = mine::other(%b)"),
                        "irscope cannot run mine::custom, mine::other");
}

static void a_view_may_not_leave_its_storage(void **state)
{
    support_assert_contains(run_body(*state, "Float(2), Float(1)",
                                     "  %n : int[] = prim::Constant[value=[3]]()\n"
                                     "  %r : Tensor = aten::as_strided(%x, %n, %n, %none)"),
                            "aten::as_strided");
}

static void sixteen_bit_reals_round_to_even(void **state)
{
    (void)state;
    static const double halves[][2] = {
        {2049, 2048},       {2051, 2052}, {65519, 65504},     {65520, INFINITY},
        {0x1p-24, 0x1p-24}, {0x1p-25, 0}, {0x3p-25, 0x1p-23}, {-0x1.fffp-15, -0x1p-14}};
    for (int i = 0; i < COUNT_OF(halves); i++)
        assert_true(element_convert(datum_float(halves[i][0]), DTYPE_HALF).real == halves[i][1]);
    assert_true(element_convert(datum_int(257), DTYPE_BFLOAT16).real == 256);
    assert_true(element_convert(datum_int(259), DTYPE_BFLOAT16).real == 260);
    assert_true(isnan(element_convert(datum_float(NAN), DTYPE_HALF).real));
    assert_true(isnan(element_convert(datum_float(NAN), DTYPE_BFLOAT16).real));
}

static void a_sweep_keeps_only_what_is_reached(void **state)
{
    Call call = support_call(*state, "[Float(8)], Float(8), Float(1000000, 1000000, 1000)");
    const Tensor *kept = call.arguments[0].list->items[0].tensor, *lost = call.arguments[1].tensor;
    Heap heap = {0};
    Diagnostic diagnostic = {0};
    assert_true(heap_provide(&heap, kept, &diagnostic) && heap_provide(&heap, lost, &diagnostic));
    heap_sweep(&heap, call.arguments, 1);
    assert_non_null(kept->storage->bytes);
    assert_null(lost->storage->bytes);
    assert_false(heap_provide(&heap, call.arguments[2].tensor, &diagnostic));
    support_assert_contains(diagnostic.message, "not enough memory");
    heap_free(&heap);
}

static void a_comparison_names_the_first_difference(void **state)
{
    Call call = counting_call(*state, "Float(3), Float(3, strides=[2])");
    Buffer difference = {0};
    assert_false(data_agree(call.arguments[0].tensor, call.arguments[1].tensor, &difference));
    assert_string_equal(difference.data, "element 1 is -1.0 instead of 0.0 (2 of 3 differ)");
    buffer_free(&difference);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(single_operators),
        CONTEXT_TEST(where_gives_a_column_for_each_dimension),
        CONTEXT_TEST(lists_of_bools_are_tested),
        CONTEXT_TEST(layers_of_networks),
        CONTEXT_TEST(reductions_and_moves),
        CONTEXT_TEST(scatters_and_searches),
        CONTEXT_TEST(einsum_sums_the_labels_that_it_drops),
        CONTEXT_TEST(a_mask_picks_by_its_data),
        CONTEXT_TEST(padding_in_each_mode),
        CONTEXT_TEST(every_output_is_filled),
        CONTEXT_TEST(training_updates_the_running_statistics),
        CONTEXT_TEST(a_write_shows_through_every_view),
        CONTEXT_TEST(branches_and_loops_follow_the_data),
        CONTEXT_TEST(what_cannot_run_is_named_first),
        CONTEXT_TEST(a_view_may_not_leave_its_storage),
        CONTEXT_TEST(sixteen_bit_reals_round_to_even),
        CONTEXT_TEST(a_sweep_keeps_only_what_is_reached),
        CONTEXT_TEST(a_comparison_names_the_first_difference),
    };
    return cmocka_run_group_tests_name("interpreter", tests, NULL, NULL);
}
