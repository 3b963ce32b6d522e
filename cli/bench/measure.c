#include "cli/bench/measure.h"

#include <errno.h>
#include <math.h>

#include "cli/bench/ahead.h"
#include "cli/bench/isolate.h"

#define BUSY_NOISE 0.2
#define PASSED_OVER "passed over" /* a status that no row keeps */

typedef struct {
    Bench *bench;
    Trial trial;
    void (*run)(const Trial *trial, TrialOutcome *outcome);
} Errand;

typedef struct {
    TrialOutcome candidate, baseline;
} Round;

static void do_errand(void *state, void *outcome)
{
    const Errand *errand = state;
    errand->run(&errand->trial, outcome);
}

static void show_progress(void *state)
{
    const Bench *bench = ((const Errand *)state)->bench;
    const char *what =
        context_printf(bench->command->context, "cases done out of %d", bench->cases.count);
    progress_report(bench->progress, what, bench->cases_done);
}

/* Whether it passed. Its status and its detail go to the result. */
static bool run_errand(Errand *errand, TrialOutcome *outcome, Result *result)
{
    Context *context = errand->bench->command->context;
    const Setup *setup = &errand->bench->setup;
    const char *cause = NULL;
    Isolation isolation = {
        do_errand,       show_progress,
        errand,          outcome,
        sizeof *outcome, setup->limit_ms + (errand->run == trial_tune ? setup->tuning_ms : 0)};
    Ending ending = isolate(&isolation, context, &cause);
    const char *status = ending == ENDING_CRASHED     ? "crash"
                         : ending == ENDING_TIMED_OUT ? "timeout"
                         : outcome->is_other_kind     ? PASSED_OVER
                         : outcome->failed            ? "fail_to_run"
                         : outcome->is_wrong          ? "fail_accuracy"
                                                      : RESULT_PASS;
    const char *detail = cause ? context_printf(context, "its process %s", cause)
                               : context_string(context, outcome->detail);
    bool passed = strcmp(status, RESULT_PASS) == 0;
    bool is_baseline = errand->trial.contender == &setup->baseline;
    if (!is_baseline || !passed) {
        result->status = is_baseline ? "baseline_failed" : status;
        result->detail = detail;
    }
    return passed;
}

Estimate estimate(double *samples, int count)
{
    /* A median is less sure than a mean by this much, and rounds that agree are not exact. */
    const double median_factor = 1.25, least_noise = 1e-4;
    timing_sort(samples, count);
    Estimate found = {sqrt(samples[(count - 1) / 2] * samples[count / 2])};
    if (count == 1 || samples[0] <= 0)
        return found;
    double mean = 0, squares = 0;
    for (int i = 0; i < count; i++)
        mean += log(samples[i]) / count;
    for (int i = 0; i < count; i++)
        squares += pow(log(samples[i]) - mean, 2);
    found.noise = fmax(median_factor * sqrt(squares / (count - 1) / count), least_noise);
    return found;
}

/* Of the figure at an offset in each Round, over another if `divisor` is not NO_DIVISOR. */
#define AT(field) offsetof(Round, field)
#define NO_DIVISOR SIZE_MAX
static Estimate over_rounds(const Round *rounds, int count, size_t figure, size_t divisor)
{
    double *samples = NEW(double, count);
    for (int i = 0; i < count; i++) {
        const char *round = (const char *)&rounds[i];
        double below = divisor == NO_DIVISOR ? 1 : *(const double *)(round + divisor);
        samples[i] = below > 0 ? *(const double *)(round + figure) / below : 0;
    }
    Estimate found = estimate(samples, count);
    free(samples);
    return found;
}

/* A ratio is taken within each round, where both sides met the same machine. */
static void summarise(const Bench *bench, const Round *rounds, Result *result)
{
    int count = bench->setup.rounds;
    Estimate speedup = over_rounds(rounds, count, AT(baseline.ms), AT(candidate.ms));
    Estimate memory = over_rounds(rounds, count, AT(baseline.peak_mb), AT(candidate.peak_mb));
    Estimate compile = over_rounds(rounds, count, AT(candidate.compile_ms), NO_DIVISOR);
    result->speedup = speedup.median;
    result->speedup_noise = speedup.noise;
    result->memory_ratio = memory.median;
    result->memory_noise = memory.noise;
    result->compile_ms = compile.median;
    result->compile_noise =
        bench->command->options.export_aot_inductor ? 0 : compile.noise; /* one build */
    result->ms = over_rounds(rounds, count, AT(candidate.ms), NO_DIVISOR).median;
    result->baseline_ms = over_rounds(rounds, count, AT(baseline.ms), NO_DIVISOR).median;
    result->peak_mb = over_rounds(rounds, count, AT(candidate.peak_mb), NO_DIVISOR).median;
    result->baseline_peak_mb = over_rounds(rounds, count, AT(baseline.peak_mb), NO_DIVISOR).median;
    if (bench->command->options.cold_start_latency)
        result->cold_start_ms =
            over_rounds(rounds, count, AT(candidate.cold_start_ms), NO_DIVISOR).median;
    result->kernels = rounds[0].candidate.kernels;
    result->rounds = count;
}

/* The sides take turns to go first, so that a drift favours neither. */
static bool run_round(Errand errand, int number, Round *round, Result *result)
{
    const Setup *setup = &errand.bench->setup;
    errand.run = trial_time;
    for (int turn = 0; turn < 2; turn++) {
        bool is_baseline = (number + turn) % 2;
        if (is_baseline && setup->baseline_kind != BASELINE_RUN)
            continue;
        errand.trial.contender = is_baseline ? &setup->baseline : &setup->candidate;
        if (!run_errand(&errand, is_baseline ? &round->baseline : &round->candidate, result))
            return false;
    }
    return true;
}

static Result take_times(Errand errand, Result result)
{
    const Setup *setup = &errand.bench->setup;
    const PeerTiming *peer = peers_find(&setup->peers, result.name, setup->peer);
    Round *rounds = NEW(Round, setup->rounds);
    bool passed = result_passed(&result);
    result.mode = MODE_PERFORMANCE;
    result.baseline = setup->baseline_name;
    for (int i = 0; passed && i < setup->rounds; i++) {
        rounds[i].baseline.ms = peer ? peer->ms : 0;
        passed = run_round(errand, i, &rounds[i], &result);
    }
    if (passed)
        summarise(errand.bench, rounds, &result);
    if (result.speedup_noise > BUSY_NOISE)
        context_note(errand.bench->command->context, &errand.bench->command->notes,
                     "some rounds were far apart. Is the machine busy? More --rounds may help");
    if (setup->baseline_kind == BASELINE_PEERS)
        result.reference = peer ? peer->peer : "";
    if (setup->baseline_kind == BASELINE_PEERS && !peer && passed)
        result.detail = "the peers have no time for it";
    free(rounds);
    return result;
}

static Result check_accuracy(Errand errand, Result result)
{
    static const char *const references[2][2] = {{"", "interpreter"},
                                                 {"expected", "expected+interpreter"}};
    TrialOutcome outcome = {0};
    errand.run = trial_check;
    if (result_passed(&result))
        run_errand(&errand, &outcome, &result);
    result.tune_ms = 0;
    result.mode = MODE_ACCURACY;
    result.reference = references[outcome.used_expected][outcome.used_interpreter];
    return result;
}

/* The log has no name, so nothing is left behind. Later processes inherit it. */
static FILE *tune(Errand *errand, Result *result)
{
    Context *context = errand->bench->command->context;
    FILE *log = tmpfile();
    if (!log) {
        result->status = "fail_to_run";
        result->detail = context_printf(context, "cannot make a tuning log: %s", strerror(errno));
        return NULL;
    }
    double start = clock_ms();
    errand->trial.tuning_log = context_printf(context, "/proc/self/fd/%d", fileno(log));
    errand->run = trial_tune;
    run_errand(errand, &(TrialOutcome){0}, result);
    result->tune_ms = clock_ms() - start;
    return log;
}

static void build(Errand *errand, Result *result)
{
    Context *context = errand->bench->command->context;
    TrialOutcome outcome = {0};
    if (!(errand->trial.library = ahead_make_place(context))) {
        result->status = "fail_to_run";
        result->detail =
            context_printf(context, "cannot make a folder for its library: %s", strerror(errno));
        return;
    }
    errand->run = trial_build;
    run_errand(errand, &outcome, result);
    errand->trial.build_ms = outcome.compile_ms;
}

void measure_case(Bench *bench, const Case *subject)
{
    const Setup *setup = &bench->setup;
    Errand errand = {bench, {bench->command, setup, subject, &setup->candidate}};
    Result result = result_new();
    result.suite = subject->suite;
    result.name = subject->name;
    result.config = setup->config;
    result.machine = setup->machine;
    result.status = RESULT_PASS;
    int first = bench->results.count;
    FILE *log = bench->command->options.max_autotune ? tune(&errand, &result) : NULL;
    if (bench->command->options.export_aot_inductor && result_passed(&result))
        build(&errand, &result);
    if (setup->checks_accuracy)
        vec_push(&bench->results, check_accuracy(errand, result));
    if (setup->takes_times)
        vec_push(&bench->results, take_times(errand, result));
    if (strcmp(bench->results.items[first].status, PASSED_OVER) == 0) {
        bench->results.count = first;
        vec_push(&bench->passed_over, subject->name);
    }
    if (errand.trial.library)
        ahead_clear_place(bench->command->context, errand.trial.library);
    if (log)
        fclose(log);
    bench->cases_done++;
}
