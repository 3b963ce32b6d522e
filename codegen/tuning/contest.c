#include "codegen/tuning/contest.h"

#include <math.h>

#include "codegen/tuning/scheme.h"

/* A short run is repeated for the time of a sample. */
enum { SHORT_RUN_MS = 20, SAMPLE_MS = 5 };

double samples_median(const Samples *samples)
{
    Samples sorted = {0};
    FOR_EACH (sample, samples)
        vec_push(&sorted, *sample);
    double median = sorted.count ? timing_median(sorted.items, sorted.count) : 0;
    vec_free(&sorted);
    return median;
}

double timings_ratio(const Timings *timings)
{
    Samples ratios = {0};
    for (int i = 0; i < timings->defaults.count; i++) {
        if (timings->defaults.items[i] > 0)
            vec_push(&ratios, timings->challenger.items[i] / timings->defaults.items[i]);
    }
    double ratio = ratios.count ? timing_median(ratios.items, ratios.count) : 1;
    vec_free(&ratios);
    return ratio;
}

/* A sign test: a fair coin's lead has a deviation of the square root of the tosses. */
bool timings_show_gain(const Timings *timings)
{
    const double margin = 0.02, deviations = 2.2;
    int pairs = timings->defaults.count, lead = 0;
    for (int i = 0; i < pairs; i++)
        lead += timings->challenger.items[i] < timings->defaults.items[i] ? 1 : -1;
    return lead >= deviations * sqrt(pairs) && timings_ratio(timings) <= 1 - margin;
}

static void timings_free(Timings *timings)
{
    vec_free(&timings->defaults);
    vec_free(&timings->challenger);
}

/* A check tries each challenger in one place, so that the others pass on the defaults' results. */
static int schedule(void *state, const KernelOps *ops, Kernel *kernel)
{
    Contest *contest = state;
    int number = workloads_add(&contest->workloads, ops, kernel);
    if (number < 0)
        return number;
    if (number == contest->entries.count)
        vec_push(&contest->entries, (Entry){""});
    const Entry *entry = &contest->entries.items[number];
    if (contest->heat == HEAT_CHECK ? entry->graph == ops->graph && entry->node == ops->node
                                    : contest->heat == HEAT_CHALLENGERS && !entry->is_wrong)
        scheme_apply(entry->challenger, kernel);
    return number;
}

static const Tensor *result_at(const Dispatch *dispatch, int place)
{
    int made = dispatch->kernel.made.count;
    return place < made    ? dispatch->kernel.made.items[place]
           : place == made ? dispatch->written
                           : NULL;
}

static void keep_results(Contest *contest, Entry *entry, const Dispatch *dispatch)
{
    entry->graph = dispatch->graph;
    entry->node = dispatch->kernel.node;
    const Tensor *result = NULL;
    for (int i = 0; (result = result_at(dispatch, i)); i++) {
        const Tensor *copy = snapshot_take(&contest->snapshots, result);
        if (!copy)
            memory_exhausted();
        vec_push(&entry->wanted, copy);
        vec_push(&entry->scales, data_scale(result));
    }
}

/* The defaults' results are then put back, so that later kernels get the inputs that they had. */
static void check_results(Entry *entry, const Dispatch *dispatch)
{
    Buffer difference = {0};
    for (int i = 0; i < entry->wanted.count; i++) {
        const Tensor *result = result_at(dispatch, i), *wanted = entry->wanted.items[i];
        entry->is_wrong |=
            !data_agree_at_scale(result, wanted, entry->scales.items[i], &difference);
        data_copy(result, wanted);
    }
    buffer_free(&difference);
}

static bool launch_entry(void *state, const Dispatch *dispatch, Launch *launch,
                         Diagnostic *diagnostic)
{
    Contest *contest = state;
    Entry *entry = &contest->entries.items[dispatch->workload];
    bool is_inspected = !entry->is_checked && (contest->heat == HEAT_REFERENCE ||
                                               (contest->heat == HEAT_CHECK && *entry->challenger));
    /* Its place may still hold the right answer, from the last run. */
    FOR_EACH (made, &dispatch->kernel.made) {
        if (is_inspected && (*made)->storage->bytes)
            memset((*made)->storage->bytes, 0xff, (*made)->storage->size);
    }
    double start = clock_ms();
    if (!machine_launch(&contest->session->model.machine, launch, 1, diagnostic))
        return false;
    entry->spent_ms += clock_ms() - start;
    entry->is_checked |= is_inspected;
    if (is_inspected && contest->heat == HEAT_REFERENCE)
        keep_results(contest, entry, dispatch);
    else if (is_inspected)
        check_results(entry, dispatch);
    return true;
}

static bool run_once(Contest *contest, double *ms)
{
    Session *session = contest->session;
    Progress progress = session->progress;
    session->progress = (Progress){0}; /* the tuner says how far it is */
    bool ran = caller_time(&contest->caller, contest->call, 1, ms);
    session->progress = progress;
    return ran;
}

static bool begin_heat(Contest *contest, int heat, double *ms)
{
    contest->heat = heat;
    session_forget_plans(contest->session);
    FOR_EACH (entry, &contest->entries) {
        entry->is_checked = false;
        entry->spent_ms = 0;
    }
    return run_once(contest, ms);
}

bool contest_open(Contest *contest, Session *session, const Call *call, const TuningLog *log)
{
    *contest = (Contest){session, call, {log->context, log}, .caller = {session}};
    Runner *runner = &session->runner;
    double ms = 0;
    session->model.machine.team = (Team){.is_fixed = true}; /* or timings could not be compared */
    runner->tuning = (TuningHooks){0};
    runner->progress = session->progress;
    if (!caller_warm(&contest->caller, call))
        return false;
    runner->tuning = (TuningHooks){contest, schedule, launch_entry};
    runner->progress = (Progress){0};
    return begin_heat(contest, HEAT_REFERENCE, &ms);
}

/* Dropping the routines keeps the memory to two packings of each weight. The last two runs pack. */
bool contest_start(Contest *contest)
{
    double ms = 0;
    FOR_EACH (entry, &contest->entries) {
        entry->is_wrong = false;
        timings_free(&entry->timings);
    }
    timings_free(&contest->whole);
    machine_drop_routines(&contest->session->model.machine);
    return begin_heat(contest, HEAT_CHECK, &ms) && begin_heat(contest, HEAT_CHALLENGERS, &ms) &&
           begin_heat(contest, HEAT_DEFAULTS, &ms);
}

static void add_sample(Timings *timings, int heat, double ms)
{
    Samples *samples = heat == HEAT_DEFAULTS ? &timings->defaults : &timings->challenger;
    vec_push(samples, ms);
}

/* A heat's first run follows the making of a launch plan, which only a long run can ignore. */
static bool take_sample(Contest *contest, int heat)
{
    double total_ms = 0, ms = 0;
    int runs = 1;
    if (!begin_heat(contest, heat, &total_ms))
        return false;
    if (total_ms < SHORT_RUN_MS) {
        FOR_EACH (entry, &contest->entries)
            entry->spent_ms = 0;
        double end = clock_ms() + SAMPLE_MS;
        total_ms = runs = 0;
        do {
            if (!run_once(contest, &ms))
                return false;
            total_ms += ms;
            runs++;
        } while (clock_ms() < end);
    }
    FOR_EACH (entry, &contest->entries)
        add_sample(&entry->timings, heat, entry->spent_ms / runs);
    add_sample(&contest->whole, heat, total_ms / runs);
    return true;
}

/* Each side goes first in turn. */
bool contest_time(Contest *contest)
{
    bool is_odd = contest->whole.defaults.count % 2;
    return take_sample(contest, is_odd ? HEAT_CHALLENGERS : HEAT_DEFAULTS) &&
           take_sample(contest, is_odd ? HEAT_DEFAULTS : HEAT_CHALLENGERS);
}

void contest_free(Contest *contest)
{
    contest->session->runner.tuning = (TuningHooks){0};
    session_forget_plans(contest->session);
    FOR_EACH (entry, &contest->entries) {
        timings_free(&entry->timings);
        vec_free(&entry->wanted);
        vec_free(&entry->scales);
    }
    vec_free(&contest->entries);
    timings_free(&contest->whole);
    caller_free(&contest->caller);
    snapshots_free(&contest->snapshots);
    workloads_free(&contest->workloads);
}
