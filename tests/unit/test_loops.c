/* Lowering and scheduling, as the `loops` stage shows them. */
#include "tests/unit/support.h"

#include "analysis/compile/pipeline.h"
#include "codegen/stages/stages.h"

/* The text of the stage, or else its first note, for a graph that is one group. */
static const char *show(Context *context, const char *call, const char *outputs, const char *body)
{
    const char *text =
        context_printf(context,
                       "graph(%%x : Tensor, %%y : Tensor):\n"
                       "  %s = prim::TensorExprGroup_0(%%x, %%y)\n  return (%%r)\n"
                       "with prim::TensorExprGroup_0 = graph(%%x : Tensor, %%y : Tensor):\n"
                       "  %%one : int = prim::Constant[value=1]()\n%s",
                       outputs, body);
    Program program = {support_read(context, text)};
    vec_push(&program.calls, support_call(context, call));
    StageView view = {program.graph};
    Diagnostic diagnostic = {0};
    const Pipeline *pipeline = pipeline_find("v2.13", &diagnostic);
    assert_true(stage_loops(&program, &pipeline->settings, &view, &diagnostic));

    int line = 0;
    for (const char *at = buffer_text(&view.text); *at; at = strchr(at, '\n') + 1, line++) {
        const char *comment = strstr(at, "# ");
        if (comment && comment < strchr(at, '\n')) {
            const char *op = node_op_name(view.graph, view.line_nodes.items[line]);
            assert_memory_equal(comment + 2, op, strlen(op));
        }
    }
    assert_int_equal(view.line_nodes.count, line);
    const char *shown = view.notes.count ? view.notes.items[0] : context_take(context, &view.text);
    vec_free(&view.line_nodes);
    vec_free(&view.notes);
    program_free(&program);
    return shown;
}

static const char sum[] = "  %r : Tensor = aten::add(%x, %y, %one) # net.py:3:8\n  return (%r)\n";

static void broadcasting_and_promotion_become_strides_and_casts(void **state)
{
    assert_string_equal(
        show(*state, "Float(2, 3, 8), Int(8)", "%r : Tensor", sum),
        "kernel_0:\n"
        "  out %r : Float(2, 3, 8)\n"
        "  in  %x : Float(2, 3, 8)\n"
        "  in  %y : Int(8)\n"
        "  for i0 < 6:\n"
        "    vector for i1 < 8:\n"
        "      t0 : Float = %x[8 * i0 + i1]\n"
        "      t1 : Int = %y[i1]\n"
        "      t2 : Float = Float(t1)                    # aten::add at net.py:3:8\n"
        "      t3 : Float = t0 + t2\n"
        "      %r[8 * i0 + i1] = t3\n");
}

static void loops_follow_memory_and_large_ones_get_threads(void **state)
{
    const char *call = "Float(512, 512, strides=[1, 512]), Float(512, 512, strides=[1, 512])";
    support_assert_contains(show(*state, call, "%r : Tensor", sum),
                            "\n  parallel vector for i0 < 262144:\n");
}

static void a_cat_cuts_the_nest_at_its_seam(void **state)
{
    const char *text = show(*state, "Float(4, 3), Float(4, 5)", "%r : Tensor",
                            "  %both : Tensor[] = prim::ListConstruct(%x, %y)\n"
                            "  %joined : Tensor = aten::cat(%both, %one)\n"
                            "  %r : Tensor = aten::neg(%joined)\n  return (%r)\n");
    support_assert_contains(text, "vector for i1 < 3:\n      t0 : Float = %x[3 * i0 + i1]\n");
    support_assert_contains(text, "vector for i2 < 5:\n      t2 : Float = %y[5 * i0 + i2]\n");
    support_assert_contains(text, "%r[8 * i0 + i2 + 3] = t3\n");
}

static void outputs_of_two_shapes_get_two_nests(void **state)
{
    const char *text =
        show(*state, "Float(4, 6), Float(6)", "%r : Tensor, %n : Tensor",
             "  %n : Tensor = aten::neg(%y)\n"
             "  %a : Tensor, %b : Tensor = prim::ConstantChunk[chunks=2, dim=1](%x)\n"
             "  %r : Tensor = aten::mul(%a, %b)\n  return (%r, %n)\n");
    support_assert_contains(text, "= %x+3[6 * i0 + i1]\n");
    support_assert_contains(text, "\n  vector for i0 < 6:\n    t0 : Float = %y[i0]\n");
}

static void a_group_with_no_kernel_is_named(void **state)
{
    static const char *const cases[][3] = {
        {"Float(2), Float(2)", "outer", "aten::outer has no loop form"},
        {"ComplexFloat(2), Float(2)", "mul", "a dtype that kernels lack"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *body = context_printf(
            *state, "  %%r : Tensor = aten::%s(%%x, %%y)\n  return (%%r)\n", cases[i][1]);
        support_assert_contains(show(*state, cases[i][0], "%r : Tensor", body), cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(broadcasting_and_promotion_become_strides_and_casts),
        CONTEXT_TEST(loops_follow_memory_and_large_ones_get_threads),
        CONTEXT_TEST(a_cat_cuts_the_nest_at_its_seam),
        CONTEXT_TEST(outputs_of_two_shapes_get_two_nests),
        CONTEXT_TEST(a_group_with_no_kernel_is_named),
    };
    return cmocka_run_group_tests_name("loops", tests, NULL, NULL);
}
