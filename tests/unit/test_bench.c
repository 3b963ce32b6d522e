#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "analysis/eval/eval.h"
#include "cli/bench/autocast.h"
#include "cli/bench/convert.h"
#include "cli/bench/isolate.h"
#include "cli/bench/measure.h"
#include "ir/build.h"
#include "ir/file.h"
#include "tests/unit/support.h"

static Result named(const char *name)
{
    Result result = result_new();
    result.suite = "suite";
    result.name = name;
    result.mode = MODE_PERFORMANCE;
    result.status = RESULT_PASS;
    result.speedup = 1.25;
    return result;
}

/* What a file that holds `before` holds once the result is added. */
static const Source *appended(Context *context, const char *before, Result result)
{
    char path[] = "/tmp/irbench-XXXXXX";
    Diagnostic diagnostic = {0};
    close(mkstemp(path));
    assert_true(file_write(context, path, before, strlen(before), &diagnostic));
    assert_true(results_append(context, path, &result, 1, &diagnostic));
    const Source *source = source_read(context, path, &diagnostic);
    unlink(path);
    map_free(&context->inputs); /* the next file may get its inode */
    return source;
}

static Result last_of(Context *context, const Source *source, int count)
{
    ResultList results = {0};
    assert_true(results_read(context, source, &results, &(Diagnostic){0}));
    assert_int_equal(results.count, count);
    Result last = vec_last(&results);
    vec_free(&results);
    return last;
}

static void test_any_name_reads_back(void **state)
{
    const char *names[] = {"a,b", "say \"hi\"", "two\nlines", "=1+1", "'x", " pad ", "007", "é;"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        Result read = last_of(*state, appended(*state, "", named(names[i])), 1);
        assert_string_equal(read.name, names[i]);
        assert_true(read.speedup == 1.25);
    }
    support_assert_contains(appended(*state, "", named("=1+1"))->text, ",\"'=1+1\",");
}

static void test_rows_are_added_in_the_files_own_layout(void **state)
{
    const Source *first = appended(*state, "", named("a"));
    Buffer saved = {0};
    buffer_puts(&saved, "mine;");
    for (const char *at = first->text; at[1]; at++) {
        buffer_putc(&saved, *at == ',' ? ';' : *at);
        buffer_puts(&saved, *at == '\n' ? "note;" : "");
    }
    const Source *second = appended(*state, context_take(*state, &saved), named("b"));
    support_assert_contains(second->text, "\n;1;suite;b;");
    assert_string_equal(last_of(*state, second, 2).name, "b");
}

static void test_noise_follows_the_spread(void **state)
{
    (void)state;
    Estimate wide = estimate((double[]){4, 1, 2}, 3), alone = estimate((double[]){3}, 1);
    assert_true(wide.median == 2 && alone.median == 3 && alone.noise == 0);
    assert_true(fabs(wide.noise - 1.25 * log(2) / sqrt(3)) < 1e-12);
    assert_true(estimate((double[]){0.5, 2}, 2).median == 1);
}

static void behave(void *signal_number, void *answer)
{
    if (*(int *)signal_number)
        raise(*(int *)signal_number);
    *(int *)answer = 42;
}

static void test_a_crash_or_a_hang_stays_in_its_process(void **state)
{
    int signal_number = SIGKILL, answer = 0;
    const char *cause = NULL;
    Isolation isolation = {behave, NULL, &signal_number, &answer, sizeof answer, INFINITY};
    assert_int_equal(isolate(&isolation, *state, &cause), ENDING_CRASHED);
    support_assert_contains(cause, "signal 9");
    signal_number = 0;
    assert_int_equal(isolate(&isolation, *state, &cause), ENDING_FINISHED);
    assert_int_equal(answer, 42);
    signal_number = SIGSTOP;
    isolation.limit_ms = 1;
    assert_int_equal(isolate(&isolation, *state, &cause), ENDING_TIMED_OUT);
}

static void test_conversion_leaves_integers_and_python_numbers(void **state)
{
    Program program = {support_read(*state, "graph(%x : Tensor, %ids : Tensor):\n"
                                            "  %w : Float(4) = prim::Constant[value=<Tensor>]()\n"
                                            "  %half : Double() = prim::Constant[value={0.5}]()\n"
                                            "  %six : int = prim::Constant[value=6]()\n"
                                            "  %y : Tensor = aten::softmax(%x, %six, %six)\n"
                                            "  return (%y)\n")};
    Heap heap = {0};
    vec_push(&program.calls, support_call(*state, "Float(4), Long(4)"));
    assert_true(program_convert(&program, DTYPE_BFLOAT16, &heap, &(Diagnostic){0}));
    const Graph *graph = program.graph;
    const Datum *arguments = program.calls.items[0].arguments;
    assert_int_equal(arguments[0].tensor->dtype, DTYPE_BFLOAT16);
    assert_int_equal(arguments[1].tensor->dtype, DTYPE_LONG);
    assert_int_equal(value_type(graph, support_value(graph, "w"))->tensor.dtype, DTYPE_BFLOAT16);
    assert_int_equal(value_type(graph, support_value(graph, "half"))->tensor.dtype, DTYPE_DOUBLE);
    NodeId softmax = support_node(graph, "aten::softmax");
    assert_true(value_is_number(graph, node_input(graph, softmax, 1), 6));
    assert_true(value_is_number(graph, node_input(graph, softmax, 2), dtype_code(DTYPE_BFLOAT16)));
    heap_free(&heap);
    program_free(&program);
}

static void test_autocast_lowers_products_and_gives_back_floats(void **state)
{
    Program program = {support_read(*state,
                                    "graph(%primals_1 : Tensor, %tangents_1 : Tensor):\n"
                                    "  %mean : int = prim::Constant[value=1]()\n"
                                    "  %h : Float(4, 4) = aten::mm(%primals_1, %primals_1)\n"
                                    "  %y : Float(4, 4) = aten::tanh(%h)\n"
                                    "  %loss : Float() = aten::mse_loss(%y, %h, %mean)\n"
                                    "  %d : Float(4, 4) = aten::mm(%tangents_1, %y)\n"
                                    "  return (%loss, %d)\n")};
    vec_push(&program.calls, support_call(*state, "Float(4, 4), Float(4, 4)"));
    program_autocast(&program, DTYPE_BFLOAT16, false);
    const Graph *graph = program.graph;
    support_verify(graph);
    Diagnostic diagnostic = {0};
    Evaluator evaluator = {.graph = graph, .diagnostic = &diagnostic};
    assert_true(eval_graph(&evaluator, program.calls.items[0].arguments));
    assert_int_equal(eval_get(&evaluator, support_value(graph, "y")).tensor->dtype, DTYPE_BFLOAT16);
    assert_int_equal(eval_get(&evaluator, support_value(graph, "d")).tensor->dtype, DTYPE_BFLOAT16);
    for (int i = 0; i < 2; i++)
        assert_int_equal(eval_get(&evaluator, block_result(graph, graph->root, i)).tensor->dtype,
                         DTYPE_FLOAT);
    evaluator_free(&evaluator);
    program_free(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_any_name_reads_back),
        CONTEXT_TEST(test_rows_are_added_in_the_files_own_layout),
        CONTEXT_TEST(test_noise_follows_the_spread),
        CONTEXT_TEST(test_a_crash_or_a_hang_stays_in_its_process),
        CONTEXT_TEST(test_conversion_leaves_integers_and_python_numbers),
        CONTEXT_TEST(test_autocast_lowers_products_and_gives_back_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
