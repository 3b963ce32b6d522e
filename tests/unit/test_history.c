#include "analysis/view/history.h"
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
    PassHistory history;
    assert_true(history_simulate(&history, job, (StageProviders){0}, &fixture->diagnostic));
    int dce = history_find(&history, "dce"), nnc = history_find(&history, "nnc"),
        last = history.steps.count - 1;

    assert_int_equal(history_removed(&history, dce)->items[0], dead);
    assert_int_equal(history_follow(&history, 0, dead, last), 0);
    assert_int_equal(history_follow(&history, 0, fused, last),
                     support_node(history_graph(&history, last), "aten::tanh"));
    assert_int_equal(history_follow(&history, 0, fused, nnc), fused);
    assert_int_equal(history_mark(&history, nnc, fused), MARK_REGROUPED);
    assert_int_equal(history.steps.items[nnc].regrouped, 2);
    assert_ptr_equal(history_graph(&history, history_find(&history, "unroll")),
                     history_graph(&history, history_find(&history, "profile")));
    assert_int_equal(
        history_unfused(&history, 0, support_node(job->input, "aten::relu_"))->verdict.reason,
        REASON_MUTATION);

    Screen screen = {0};
    history_print_reason(&history, last, history_follow(&history, 0, fused, last), &screen);
    history_print_changes(&history, 0, dead, &screen);
    support_assert_contains(screen.text.data, "fused, in group 0 (tanh, exp)");
    support_assert_contains(screen.text.data, "dce              removed");
    buffer_free(&screen.text);
    history_free(&history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(follows_nodes_through_the_passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
