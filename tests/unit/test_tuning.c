/* Schemes, the tuning log, and how a contest judges. Nothing here depends on a clock. */
#include "tests/unit/support.h"

#include <unistd.h>

#include "analysis/compile/pipeline.h"
#include "codegen/tuning/contest.h"
#include "codegen/tuning/scheme.h"

/* A product by panels with its epilogue, and then a transposing nest. */
static Kernel sample_kernel(Context *context)
{
    Routine product = {ROUTINE_PRODUCT,
                       {DTYPE_FLOAT, 0, 2, {8, 16}, {16, 1}},
                       {DTYPE_FLOAT, 1, 2, {8, 300}, {300, 1}},
                       {DTYPE_FLOAT, 2, 2, {300, 16}, {16, 1}},
                       .tactics = {.method = METHOD_PANELS, .depth = 768}};
    Loop loops[] = {{size_of(8)}, {size_of(16), .is_vector = true}};
    Nest nests[] = {{.routine = &product},
                    {{loops, 2}, .tactics = {.width = 1}, .is_epilogue = true},
                    {{loops, 2}, .tactics = {.width = 1, .is_tiled = true}}};
    return kernel_outline(&(Kernel){.nests = {nests, COUNT_OF(nests)}}, &context->arena);
}

static void test_a_scheme_reaches_each_nest(void **state)
{
    Kernel kernel = sample_kernel(*state);
    assert_true(scheme_apply("width.2=4 tiled.2=false method=panels depth=192 width=2", &kernel));
    assert_int_equal(kernel.nests.items[0].routine->tactics.depth, 192);
    assert_int_equal(kernel.nests.items[1].tactics.width, 2);
    assert_int_equal(kernel.nests.items[2].tactics.width, 4);
    assert_false(kernel.nests.items[2].tactics.is_tiled);
    arena_free(&kernel.arena);
}

static void test_a_scheme_that_does_not_fit_changes_nothing(void **state)
{
    const char *schemes[] = {"width=2 method=depthwise",
                             "width=2 parallel=true",
                             "width=2 width.2=4",
                             "width=2 width.3=2",
                             "width=2 tiled=true",
                             "width=2 width=4",
                             "width=2 speed=9",
                             "width=24",
                             "width"};
    for (int i = 0; i < COUNT_OF(schemes); i++) {
        Kernel kernel = sample_kernel(*state);
        assert_false(scheme_apply(schemes[i], &kernel));
        assert_int_equal(kernel.nests.items[1].tactics.width, 1);
    }
}

static bool is_neighbour(Context *context, const char *scheme, const char *wanted)
{
    Kernel kernel = sample_kernel(context);
    StringList neighbours = {0};
    bool is_found = false;
    scheme_neighbours(context, scheme, &kernel, &neighbours);
    FOR_EACH (neighbour, &neighbours) {
        Kernel copy = sample_kernel(context);
        assert_true(scheme_apply(*neighbour, &copy));
        arena_free(&copy.arena);
        is_found |= strcmp(*neighbour, wanted) == 0;
    }
    vec_free(&neighbours);
    return is_found;
}

static void test_neighbours_keep_only_what_has_an_effect(void **state)
{
    assert_true(is_neighbour(*state, "depth=192 width=2", "depth=192 width=4"));
    assert_true(is_neighbour(*state, "depth=192 width=2", "method=onednn width=2"));
    assert_true(is_neighbour(*state, "tiled.2=false", "tiled.2=false width.2=2"));
    assert_false(is_neighbour(*state, "", "width.2=2"));
    assert_false(is_neighbour(*state, "", "depth=1536"));
}

static bool shows_gain(int pairs, int wins, double winning_ratio)
{
    Timings timings = {0};
    for (int i = 0; i < pairs; i++) {
        vec_push(&timings.defaults, 1.0 + i); /* a machine that drifts */
        vec_push(&timings.challenger, (1.0 + i) * (i < wins ? winning_ratio : 1.5));
    }
    bool shows = timings_show_gain(&timings);
    vec_free(&timings.defaults);
    vec_free(&timings.challenger);
    return shows;
}

static void test_a_gain_must_be_steady_and_not_slight(void **state)
{
    (void)state;
    assert_true(shows_gain(13, 11, 0.9));
    assert_false(shows_gain(13, 10, 0.5));
    assert_false(shows_gain(13, 13, 0.99));
    assert_false(shows_gain(3, 3, 0.5));
}

static void write_two_verdicts(Context *context, const char *path, Record record)
{
    TuningLog log = tuning_log_new(context);
    Diagnostic diagnostic = {0};
    assert_true(tuning_log_resume(&log, path, &(StringList){0}, &diagnostic));
    assert_true(
        tuning_log_add_attempt(&log, record.key, (Attempt){"width=2", false, 0.75}, &diagnostic));
    assert_true(tuning_log_add_record(&log, record, &diagnostic));
    assert_true(tuning_log_add_attempt(&log, record.key, (Attempt){"width=4", true}, &diagnostic));
    record.scheme = "width=2";
    assert_true(tuning_log_add_record(&log, record, &diagnostic));
    tuning_log_free(&log);
}

static void test_a_log_reads_back_wherever_it_is_cut(void **state)
{
    Context *context = *state;
    char path[] = "/tmp/irscope-tuning-XXXXXX";
    int file = mkstemp(path);
    assert_true(file >= 0);
    const char *key = workload_key(context, "a\n\"b\"\n");
    Diagnostic diagnostic = {0};
    Record record = {key,   NULL,     "a\n\"b\"\n",
                     "add", "native", pipeline_find("native", &diagnostic)->settings,
                     ""};
    record.settings.opt_level = 1;
    write_two_verdicts(context, path, record);
    off_t size = lseek(file, 0, SEEK_END);
    for (off_t length = size; length >= 0; length--) {
        assert_int_equal(ftruncate(file, length), 0);
        TuningLog log = tuning_log_new(context);
        StringList notes = {0};
        assert_true(tuning_log_read(&log, path, &notes, &diagnostic));
        const History *history = tuning_log_history(&log, key);
        if (length == size || length == size - 2) {
            assert_string_equal(tuning_log_record(&log, key)->scheme,
                                length == size ? "width=2" : "");
            assert_int_equal(tuning_log_record(&log, key)->settings.opt_level, 1);
            assert_int_equal(history->is_settled, length == size);
            assert_int_equal(notes.count, length != size);
            assert_true(history->attempts.items[0].ratio == 0.75 &&
                        history->attempts.items[1].is_wrong);
        }
        vec_free(&notes);
        tuning_log_free(&log);
    }
    close(file);
    unlink(path);
}

static void do_nothing(void *const *buffers, const int64_t *parameters, const Tile *tile,
                       int32_t *fault)
{
    (void)buffers, (void)parameters, (void)tile;
    *fault = 0;
}

/* Skips the nests that have a width of 2, whose results then hold what the last run left there. */
static void compile_most(BackendSession *session, const Kernel *kernel, NestCode *codes)
{
    Diagnostic diagnostic = {0};
    const Backend *real = backend_load(NULL, &diagnostic);
    real->submit(session, kernel, codes);
    assert_true(real->finish(session, 1, &diagnostic));
    for (int i = 0; i < kernel->nests.count; i++)
        codes[i].cpu = kernel->nests.items[i].tactics.width == 2 ? do_nothing : codes[i].cpu;
}

static void judge(Contest *contest, const char *first, const char *second, bool is_first_wrong)
{
    contest->entries.items[0].challenger = first;
    contest->entries.items[1].challenger = second;
    assert_true(contest_start(contest));
    assert_int_equal(contest->entries.items[0].is_wrong, is_first_wrong);
    assert_false(contest->entries.items[1].is_wrong);
}

static void test_a_wrong_challenger_is_caught_and_fails_alone(void **state)
{
    Diagnostic diagnostic = {0};
    const Backend *real = backend_load(NULL, &diagnostic);
    if (!real)
        skip();
    Program program = {support_read(*state, "graph(%x : Float(8, 64)):\n"
                                            "  %a : Tensor = aten::tanh(%x)\n"
                                            "  %b : Tensor = aten::tanh(%a)\n"
                                            "  %c : Tensor = aten::exp(%b)\n"
                                            "  return (%c)\n")};
    assert_true(program_bind(&program, &diagnostic));
    Pipeline pipeline = *pipeline_find("native", &diagnostic);
    pipeline.settings.opt_level = 0;
    InputData data = {NULL, true};
    Session session = {job_for_program(&program, &pipeline, 0), "llvm", &data, &program.notes,
                       &diagnostic};
    assert_true(session_open(&session));
    Backend faulty = *real;
    faulty.submit = compile_most;
    session.model.machine.backend = &faulty;

    TuningLog log = tuning_log_new(*state);
    Contest contest;
    assert_true(contest_open(&contest, &session, program.calls.items, &log));
    assert_int_equal(contest.workloads.count, 2);
    assert_int_equal(contest.workloads.items[0].site_count, 2);
    judge(&contest, "width=4", "width=4", false);
    judge(&contest, "width=2", "width=4", true);
    contest_free(&contest);
    session_free(&session);
    input_data_free(&data);
    program_free(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_a_scheme_reaches_each_nest),
        CONTEXT_TEST(test_a_scheme_that_does_not_fit_changes_nothing),
        CONTEXT_TEST(test_neighbours_keep_only_what_has_an_effect),
        cmocka_unit_test(test_a_gain_must_be_steady_and_not_slight),
        CONTEXT_TEST(test_a_log_reads_back_wherever_it_is_cut),
        CONTEXT_TEST(test_a_wrong_challenger_is_caught_and_fails_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
