#include "analysis/logs/guard_reason.h"
#include "analysis/logs/log.h"
#include "tests/unit/support.h"

#define GLOG "V0612 09:15:02.114000 47 torch/_dynamo/guards.py:9] "
#define DATED "[2023-12-01 09:15:02,114] torch._dynamo.guards.__recompiles: [DEBUG] "
#define HEAD "Recompiling function mix in net.py:12\n"

/* A line for each plan and its guards, then each limit, break, input and way that ranks differ. */
static void expect(Context *context, const char *text, const char *expected)
{
    Log log = {context, LOG_COMPILATIONS | LOG_INPUTS};
    LogLines lines = {fmemopen((char *)text, strlen(text), "r")};
    Diagnostic diagnostic = {0};
    assert_true(log_read(&log, "test.log", &lines, &diagnostic));
    Buffer out = {0};
    FOR_EACH (plan, &log.run.plans) {
        buffer_printf(&out, "%s %s%s", plan->id, plan->function, plan->refused ? " refused" : "");
        for (int i = 0; i < plan->guard_count; i++)
            buffer_printf(&out, ", %s", log.run.guards.items[plan->first_guard + i].message);
        buffer_putc(&out, '\n');
    }
    FOR_EACH (limit, &log.limits)
        buffer_printf(&out, "%s %d\n", limit->function, limit->limit);
    FOR_EACH (each, &log.breaks)
        buffer_printf(&out, "%s %s x%d\n", each->location, each->reason, each->count);
    FOR_EACH (input, &log.inputs) {
        datum_print(input->datum, &out);
        buffer_printf(&out, " %s\n", input->source);
    }
    FOR_EACH (sentence, &log.ranks)
        buffer_printf(&out, "%s\n", *sentence);
    log_lines_close(&lines);
    log_free(&log);
    assert_string_equal(context_take(context, &out), expected);
}

static void every_form_of_a_recompile_reads_alike(void **state)
{
    static const char *const forms[] = {
        DATED "('Recompiling function mix in net.py:12', \"triggered by the following guard "
              "failure: L['k'] == 3\")\n",
        DATED HEAD DATED "    - L['k'] == 3\n",
        GLOG "[0/1] [__recompiles] " HEAD "- loss 3\n" GLOG
             "[0/1] [__recompiles]     - 0/0: k == 3",
        "DEBUG:torch._dynamo.guards.__recompiles:" HEAD
        "    guard 0 failures:\n    - 0/0: k == 3; j\n",
        "12:01 app | " HEAD "12:02 app |     - 0/0: k == 3\n",
        "\xef\xbb\xbf\033[31m" HEAD "    - 0/0: k == 3\033[0m\r\n    - User stack trace:\r\n",
        HEAD "    - 0/0: k == 3\ntorch._dynamo.exc.RecompileError: " HEAD "    - 0/0: k == 3\n"};
    for (int i = 0; i < COUNT_OF(forms); i++)
        expect(*state, forms[i], "0/0 mix\n0/1 mix, k is no longer 3\n");
}

static void a_bare_limit_gives_a_refused_plan(void **state)
{
    expect(*state,
           "torch._dynamo hit config.cache_size_limit (8)\n   function: 'mix' (net.py:12)\n"
           "   last reason: 3/0: L['k'] == 9\n",
           "3/0 mix\n3/8 mix refused, k is no longer 9\nmix 8\n");
}

static void breaks_are_counted_at_the_users_line(void **state)
{
    expect(
        *state,
        "Graph break: call to id from user code at:\n  File \"a.py\", line 2, in f\n"
        "Graph break: from user code at:\n  File \"a.py\", line 3, in f\n"
        "Traceback (most recent call last):\n  File \"torch/_dynamo/b.py\", line 9, in g\n"
        "torch._dynamo.exc.Unsupported: a jump\n"
        "Graph break in user code at torch/x.py:7\nReason: Unsupported: skipped\n"
        "User code traceback:\n  File \"a.py\", line 4, in f\n  File \"torch/x.py\", line 7, in h\n"
        "Graph break (user stack suppressed due to duplicate graph break) in user code at "
        "torch/x.py:7\nGraph Break Reason: in a call\n\nskipped\n  Explanation: none\n",
        "a.py:2 call to id x1\na.py:3 a jump x1\na.py:4 skipped x2\n");
}

static void the_lowest_rank_is_the_run(void **state)
{
    expect(*state,
           "[rank1]:" GLOG HEAD "[rank0]:" GLOG HEAD "[rank1]:" GLOG "    - 0/0: j == 1\n"
           "[rank0]:" GLOG "    - 0/0: k == 3\n",
           "0/0 mix\n0/1 mix, k is no longer 3\n"
           "rank 1 differs from rank 0: mix recompiled as 0/1 because j is no longer 1\n");
}

#define RECORD(body, number) GLOG "{" body ", \"frame_id\": 0, \"frame_compile_id\": " #number "}\n"

static void a_trace_gives_plans_and_inputs(void **state)
{
    expect(*state,
           RECORD("\"dynamo_start\": {\"stack\": [{\"name\": \"mix\"}]}", 0) RECORD(
               "\"describe_tensor\": {\"id\": 0, \"dtype\": \"torch.float32\", \"size\": [4], "
               "\"device\": \"device(type='cpu')\"}",
               0) RECORD("\"describe_source\": {\"id\": 0, \"source\": \"L['x']\"}", 0)
               RECORD("\"artifact\": {\"name\": \"recompile_reasons\"}",
                      1) "\t[\n\t\"0/0: k == 3\"]\n" GLOG "{\"dynamo_start\": {\"sta",
           "0/0 mix\n0/1 mix, k is no longer 3\nFloat(4) x\n");
}

static void reasons_have_a_kind_and_an_input(void **state)
{
    static const char *const cases[][2] = {
        {"tensor 'L['xs'][0]' size mismatch at index 1. expected 4, actual 8", "size xs[0]"},
        {"tensor 'x' dispatch key set mismatch. expected DispatchKeySet(CPU, BackendSelect), "
         "actual DispatchKeySet(CUDA, BackendSelect)",
         "device x"},
        {"2 <= 3*x.size()[0]  # f(x)  # a.py:1 in f", "shape-relation x"},
        {"(n % 2) != 0  # if n % 2:  # a.py:1 in f", "shape-relation n"},
        {"mode == 'a <= b # c'", "value mode"},
        {"mask is not None", "value mask"},
        {"not cache", "length cache"},
        {"a is b", "identity a"},
        {"___check_type_id(d['a, b'], 7), type=<class 'int'>", "type d['a, b']"},
        {"GLOBAL_STATE changed: grad_mode ", "global-state grad_mode"},
        {"dict.__len__(d) == 2", "length d"},
        {"frozenset.__len__(s) == 2", "length s"},
        {"not set.__contains__(s, 3)", "value s"},
        {"not ___dict_contains('a, b', d['x'])", "value d['x']"},
        {"not ___dict_contains('now', self.__dict__)", "value self"},
        {"not hasattr(options, 'gain')", "value options"},
        {"list(m.keys()) == ['a']", "value m"},
        {"___ordered_dict_order(d) == (0, 1)", "value d"},
        {"KeyError on d['k']", "value d['k']"},
        {"___list_reverseiterator_len(it) == 2", "length it"},
        {"___normalize_range_iter(it) == (0, 4, 1)", "value it"},
        {"not math.isnan(p)", "value p"},
        {"___check_function_code(f, net.f)", "identity f"},
        {"torch._C._is_fake_tensor(x) == False", "type x"},
        {"___has_no_tangent(x)", "value x"},
        {"s == ___get_current_stream(torch.device('cuda'))", "global-state current_stream"},
        {"name == 'BACKEND_MATCH'", "value name"},
        {"BACKEND_MATCH failure: other callables", "identity backend"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        FailedGuard guard = guard_reason_read(*state, slice_of(cases[i][0]));
        assert_string_equal(
            context_printf(*state, "%s %s", guard_kind_key(guard.kind), guard.input), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(every_form_of_a_recompile_reads_alike),
        CONTEXT_TEST(a_bare_limit_gives_a_refused_plan),
        CONTEXT_TEST(breaks_are_counted_at_the_users_line),
        CONTEXT_TEST(the_lowest_rank_is_the_run),
        CONTEXT_TEST(a_trace_gives_plans_and_inputs),
        CONTEXT_TEST(reasons_have_a_kind_and_an_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
