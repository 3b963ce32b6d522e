#include "analysis/trace.h"
#include "tests/unit/compile.h"

static const char graph_text[] = "graph(%x : Tensor):\n"
                                 "  %dead : Tensor = aten::neg(%x)\n"
                                 "  %a : Tensor = aten::tanh(%x)\n"
                                 "  %b : Tensor = aten::exp(%a)\n"
                                 "  %c : Tensor = aten::relu_(%b)\n"
                                 "  return (%c)\n";

static void follows_nodes_through_the_passes(void **state)
{
    Fixture *fixture = *state;
    fixture_compile(fixture, graph_text, "Float(4)", NULL, "parsed");
    const Job *job = &fixture->compilation.job;
    NodeId dead = support_node(job->input, "aten::neg"),
           fused = support_node(job->input, "aten::tanh");
    Trace trace;
    assert_true(trace_simulate(&trace, job, (StageProviders){0}, &fixture->diagnostic));
    int dce = trace_find(&trace, "dce"), nnc = trace_find(&trace, "nnc"),
        last = trace.steps.count - 1;

    assert_int_equal(trace_removed(&trace, dce)->items[0], dead);
    assert_int_equal(trace_follow(&trace, 0, dead, last), 0);
    assert_int_equal(trace_follow(&trace, 0, fused, last),
                     support_node(trace_graph(&trace, last), "aten::tanh"));
    assert_int_equal(trace_follow(&trace, 0, fused, nnc), fused);
    assert_int_equal(trace_mark(&trace, nnc, fused), MARK_REGROUPED);
    assert_int_equal(trace.steps.items[nnc].regrouped, 2);
    assert_ptr_equal(trace_graph(&trace, trace_find(&trace, "unroll")),
                     trace_graph(&trace, trace_find(&trace, "profile")));
    assert_int_equal(
        trace_unfused(&trace, 0, support_node(job->input, "aten::relu_"))->verdict.reason,
        REASON_MUTATION);

    Screen screen = {0};
    trace_print_reason(&trace, last, trace_follow(&trace, 0, fused, last), &screen);
    trace_print_history(&trace, 0, dead, &screen);
    support_assert_contains(screen.text.data, "fused, in group 0 (tanh, exp)");
    support_assert_contains(screen.text.data, "dce              removed");
    buffer_free(&screen.text);
    trace_free(&trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(follows_nodes_through_the_passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
