#include "cli/bench/tally.h"

#include <math.h>

enum { STANDARD_ERRORS = 3, LEAST_COMPILE_CHANGE_MS = 10 };

#define AT(field) offsetof(Result, field)

/* Compile time is no ratio, so whatever else the machine does between two runs is in it. */
const MetricRow metric_table[METRIC_COUNT] = {
    {"speedup", "speedup", "x", AT(speedup), AT(speedup_noise), true, 0.05},
    {"compile time", "compile_ms", " ms", AT(compile_ms), AT(compile_noise), false, 0.3},
    {"memory ratio", "memory_ratio", "x", AT(memory_ratio), AT(memory_noise), true, 0.05},
};

typedef struct {
    Tally *tally;
    Context *context;
    double threshold;
    Map places; /* one more than a case's, by its suite and name */
    bool parts_configs;
} Counter;

static bool mixes_configs(const ResultList *results)
{
    Map configs = {0};
    bool mixed = false;
    FOR_EACH (result, results) {
        MapEntry *entry = map_insert(&configs, result->suite, strlen(result->suite));
        mixed |= entry->pointer && strcmp(entry->pointer, result->config) != 0;
        entry->pointer = result->config;
    }
    map_free(&configs);
    return mixed;
}

/* A row that was added to the same file later is a retry. In another file it is a mix-up. */
static bool place(Counter *counter, const Result *result, int side, Diagnostic *diagnostic)
{
    Context *context = counter->context;
    Tally *tally = counter->tally;
    const char *key[] = {counter->parts_configs
                             ? context_printf(context, "%s (%s)", result->suite, result->config)
                             : context_string(context, result->suite),
                         context_string(context, result->name)};
    MapEntry *entry = map_insert(&counter->places, key, sizeof key);
    if (!entry->number) {
        vec_push(&tally->cases, (CaseTally){key[0], key[1]});
        entry->number = tally->cases.count;
    }
    Mode mode = result_is_timing(result) ? MODE_TIMED : MODE_CHECKED;
    const Result **slot = &tally->cases.items[entry->number - 1].results[mode][side];
    if (*slot && (*slot)->source != result->source)
        return diagnose_at(
            diagnostic, source_position(result->source, result->at),
            "the %s of %s is in %s too: the files of a side must be parts of one run", result->mode,
            result->name, (*slot)->source->name);
    if (*slot)
        context_note(context, &tally->notes, "Some cases are in %s twice, and the last row counts.",
                     result->source->name);
    *slot = result;
    return true;
}

static int compare_cases(const void *left, const void *right)
{
    const CaseTally *a = left, *b = right;
    int order = strcmp(a->suite, b->suite);
    return order ? order : strcmp(a->name, b->name);
}

Trend status_trend(const Result *const results[SIDE_COUNT])
{
    if (!results[SIDE_BASE])
        return TREND_SAME;
    bool passed = result_passed(results[SIDE_BASE]);
    bool passes = results[SIDE_NEW] && result_passed(results[SIDE_NEW]);
    return passed == passes ? TREND_SAME : passes ? TREND_BETTER : TREND_WORSE;
}

static void judge(const Counter *counter, Metric metric, Shift *shift)
{
    const MetricRow *row = &metric_table[metric];
    double least = metric == METRIC_SPEEDUP && counter->threshold >= 0 ? counter->threshold
                                                                       : row->least_change;
    double base = shift->figures[SIDE_BASE], new = shift->figures[SIDE_NEW];
    shift->band = fmax(least, expm1(STANDARD_ERRORS * shift->noise));
    if (metric == METRIC_COMPILE)
        shift->band = fmax(shift->band, LEAST_COMPILE_CHANGE_MS / fmin(base, new));
    if (fmax(base, new) > fmin(base, new) * (1 + shift->band))
        shift->trend = (new > base) == row->is_ratio ? TREND_BETTER : TREND_WORSE;
}

static double figure_at(const Result *result, size_t offset)
{
    return *(const double *)((const char *)result + offset);
}

/* The speed of a wrong answer counts for nothing. */
static bool has_fair_times(const CaseTally *each)
{
    for (int side = SIDE_BASE; side <= SIDE_NEW; side++) {
        const Result *accuracy = each->results[MODE_CHECKED][side],
                     *timing = each->results[MODE_TIMED][side];
        if (!timing || !result_passed(timing) || (accuracy && !result_passed(accuracy)))
            return false;
    }
    return true;
}

static bool note_if_unlike(Counter *counter, const char *base, const char *new, const char *what)
{
    bool differ = strcmp(base, new) != 0;
    if (differ)
        context_note(counter->context, &counter->tally->notes, "%s: %s → %s.", what,
                     *base ? base : "none", *new ? new : "none");
    return differ;
}

static void compare_times(Counter *counter, CaseTally *each)
{
    const Result *base = each->results[MODE_TIMED][SIDE_BASE],
                 *new = each->results[MODE_TIMED][SIDE_NEW];
    bool moved = note_if_unlike(counter, base->machine, new->machine,
                                "Compile times are not judged, since the machines differ");
    bool rebased = note_if_unlike(counter, base->baseline, new->baseline,
                                  "Ratios are not compared, since the baselines differ");
    if (base->rounds == 1 || new->rounds == 1)
        context_note(counter->context, &counter->tally->notes,
                     "Some times come from a single round, so their noise is unknown.");
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const MetricRow *row = &metric_table[metric];
        Shift shift = {{figure_at(base, row->figure), figure_at(new, row->figure)},
                       hypot(figure_at(base, row->noise), figure_at(new, row->noise))};
        if (shift.figures[SIDE_BASE] <= 0 || shift.figures[SIDE_NEW] <= 0 ||
            (row->is_ratio && rebased))
            continue;
        shift.noise = moved && !row->is_ratio ? INFINITY : shift.noise;
        judge(counter, metric, &shift);
        each->shifts[metric] = shift;
    }
}

static void count_trend(Tally *tally, Trend trend)
{
    tally->regressions += trend == TREND_WORSE;
    tally->improvements += trend == TREND_BETTER;
}

static void count_case(Counter *counter, SuiteTally *suite, CaseTally *each)
{
    suite->case_count++;
    for (Mode mode = 0; mode < MODE_COUNT; mode++) {
        const Result *const *results = each->results[mode];
        for (int side = SIDE_BASE; side <= SIDE_NEW; side++) {
            suite->tried[mode][side] += results[side] != NULL;
            suite->passed[mode][side] += results[side] && result_passed(results[side]);
        }
        count_trend(counter->tally, status_trend(results));
        if (results[SIDE_BASE] && results[SIDE_NEW])
            note_if_unlike(counter, results[SIDE_BASE]->config, results[SIDE_NEW]->config,
                           "The configurations differ");
    }
    if (has_fair_times(each))
        compare_times(counter, each);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        count_trend(counter->tally, each->shifts[metric].trend);
}

bool suite_explains_mean(const SuiteTally *suite, Metric metric)
{
    bool found = false;
    for (int i = 0; i < suite->case_count; i++)
        found |= suite->cases[i].shifts[metric].trend == suite->means[metric].trend;
    return found;
}

/* Errors partly cancel in a mean, so it can show a change that no case can. */
static void take_mean(Counter *counter, SuiteTally *suite, Metric metric)
{
    double logs[SIDE_COUNT] = {0}, noise = 0;
    int count = 0;
    for (int i = 0; i < suite->case_count; i++) {
        const Shift *shift = &suite->cases[i].shifts[metric];
        if (shift->figures[SIDE_BASE] <= 0)
            continue;
        count++;
        logs[SIDE_BASE] += log(shift->figures[SIDE_BASE]);
        logs[SIDE_NEW] += log(shift->figures[SIDE_NEW]);
        noise = hypot(noise, shift->noise);
    }
    if (!(suite->compared[metric] = count))
        return;
    Shift *mean = &suite->means[metric];
    *mean = (Shift){{exp(logs[SIDE_BASE] / count), exp(logs[SIDE_NEW] / count)}, noise / count};
    judge(counter, metric, mean);
    if (!suite_explains_mean(suite, metric))
        count_trend(counter->tally, mean->trend);
}

bool tally_make(Tally *tally, Context *context, const ResultList sides[SIDE_COUNT],
                double threshold, Diagnostic *diagnostic)
{
    Counter counter = {tally, context, threshold,
                       .parts_configs =
                           mixes_configs(&sides[SIDE_BASE]) || mixes_configs(&sides[SIDE_NEW])};
    bool done = true;
    *tally = (Tally){0};
    for (int side = SIDE_BASE; side <= SIDE_NEW; side++) {
        FOR_EACH (result, &sides[side])
            done = done && place(&counter, result, side, diagnostic);
    }
    map_free(&counter.places);
    vec_sort(&tally->cases, compare_cases);
    FOR_EACH (each, &tally->cases) {
        if (!tally->suites.count || vec_last(&tally->suites).name != each->suite)
            vec_push(&tally->suites, (SuiteTally){each->suite, each});
        count_case(&counter, &vec_last(&tally->suites), each);
    }
    FOR_EACH (suite, &tally->suites) {
        for (Metric metric = 0; metric < METRIC_COUNT; metric++)
            take_mean(&counter, suite, metric);
    }
    return done;
}

void tally_free(Tally *tally)
{
    vec_free(&tally->cases);
    vec_free(&tally->suites);
    vec_free(&tally->notes);
}
