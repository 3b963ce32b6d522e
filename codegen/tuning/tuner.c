/* Each round tries, for the costliest workloads, a scheme one change away from their best so far.
 * Those figures only steer the search, and verdict.c decides. */
#include "codegen/tuning/scheme.h"
#include "codegen/tuning/search.h"

enum {
    FIRST_PAIRS = 3,    /* of a round */
    MORE_PAIRS = 4,     /* of one in which a challenger looks the best so far */
    ROUND_LIMIT = 32,   /* workloads in a round, as each challenger may have to be compiled */
    ATTEMPT_LIMIT = 48, /* for a workload */
    SHARING_CALLS = 8,  /* a call gets no less than this part of the time that is left */
};

static const double least_share = 0.002, least_gain = 0.03;

static bool is_better(double ratio, Attempt best)
{
    return ratio < best.ratio * (1 - least_gain);
}

Attempt history_best(History history)
{
    Attempt best = {"", .ratio = 1};
    FOR_EACH (attempt, &history.attempts) {
        if (!attempt->is_wrong && is_better(attempt->ratio, best))
            best = *attempt;
    }
    return best;
}

bool search_is_cheap(const Search *search, const Task *task)
{
    return task->row.default_ms < least_share * search->tasks_ms;
}

static bool has_tried(History history, const char *scheme)
{
    FOR_EACH (attempt, &history.attempts) {
        if (attempt->scheme == scheme)
            return true;
    }
    return !*scheme;
}

const char *search_next_scheme(const Search *search, const Task *task)
{
    History history = history_of(search, task);
    StringList neighbours = {0};
    const char *next = "";
    if (!search_is_cheap(search, task) && history.attempts.count < ATTEMPT_LIMIT)
        scheme_neighbours(search->log->context, history_best(history).scheme,
                          &workload_of(search, task)->outline, &neighbours);
    FOR_EACH (neighbour, &neighbours)
        next = *next || has_tried(history, *neighbour) ? next : *neighbour;
    vec_free(&neighbours);
    return next;
}

bool search_start_round(Search *search)
{
    double start = clock_ms();
    progress_report(search->contest.session->progress, "schedules tried", search->report->attempts);
    bool ran = contest_start(&search->contest);
    search->start_ms = clock_ms() - start;
    return ran;
}

bool search_time_pairs(Search *search, int pairs)
{
    double start = clock_ms();
    int done = 0;
    do {
        if (!contest_time(&search->contest))
            return false;
    } while (++done < pairs && clock_ms() < search->deadline);
    search->pair_ms = (clock_ms() - start) / done;
    return true;
}

static int costliest_task_first(const void *a, const void *b)
{
    return timing_compare(((const Task *)b)->row.default_ms, ((const Task *)a)->row.default_ms);
}

static bool is_reported(const TuningReport *report, const char *key)
{
    FOR_EACH (row, &report->kernels) {
        if (row->key == key)
            return true;
    }
    return false;
}

/* A recording that was given up has left workloads that the run never launches. */
static bool find_tasks(Search *search)
{
    Contest *contest = &search->contest;
    for (int i = 0; i < contest->workloads.count; i++) {
        const Workload *workload = &contest->workloads.items[i];
        if (contest->entries.items[i].is_checked && !is_reported(search->report, workload->key))
            vec_push(&search->tasks,
                     (Task){i,
                            {workload->key, workload->operators, workload->shape,
                             workload->location, "", .site_count = workload->site_count}});
    }
    if (search->tasks.count && !search_time_pairs(search, 1))
        return false;
    FOR_EACH (task, &search->tasks) {
        const Timings *timings = &entry_of(search, task)->timings;
        task->row.default_ms = MIN(timings->defaults.items[0], timings->challenger.items[0]);
        search->tasks_ms += task->row.default_ms;
    }
    vec_sort(&search->tasks, costliest_task_first);
    search->default_ms = search->ms = samples_median(&contest->whole.defaults);
    return true;
}

/* What is left, once the two finals have had their least. */
static double spare_ms(const Search *search)
{
    return search->deadline - clock_ms() - 2 * (search->start_ms + FINAL_PAIRS * search->pair_ms);
}

static bool choose_challengers(Search *search)
{
    int count = 0;
    FOR_EACH (task, &search->tasks) {
        Entry *entry = entry_of(search, task);
        entry->challenger = count < ROUND_LIMIT ? search_next_scheme(search, task) : "";
        count += *entry->challenger != '\0';
    }
    return count > 0;
}

static bool has_new_best(const Search *search)
{
    FOR_EACH (task, &search->tasks) {
        const Entry *entry = entry_of(search, task);
        if (*entry->challenger && !entry->is_wrong &&
            is_better(timings_ratio(&entry->timings), history_best(history_of(search, task))))
            return true;
    }
    return false;
}

static bool play_round(Search *search)
{
    bool ok = search_start_round(search) && search_time_pairs(search, FIRST_PAIRS) &&
              (!has_new_best(search) || search_time_pairs(search, MORE_PAIRS));
    FOR_EACH (task, &search->tasks) {
        const Entry *entry = entry_of(search, task);
        if (!ok || !*entry->challenger)
            continue;
        search->report->attempts++;
        search->report->wrong_attempts += entry->is_wrong;
        ok = tuning_log_add_attempt(
            search->log, task->row.key,
            (Attempt){entry->challenger, entry->is_wrong, timings_ratio(&entry->timings)},
            search->contest.session->diagnostic);
    }
    return ok;
}

static bool tune_call(Search *search, Session *session, const Call *call)
{
    double start = clock_ms();
    if (!contest_open(&search->contest, session, call, search->log))
        return false;
    search->start_ms = clock_ms() - start;
    bool ok = find_tasks(search);
    search->is_late = spare_ms(search) <= 0;
    while (ok &&
           spare_ms(search) > search->start_ms + (FIRST_PAIRS + MORE_PAIRS) * search->pair_ms &&
           choose_challengers(search))
        ok = play_round(search);
    return ok && search_conclude(search);
}

static int costliest_row_first(const void *a, const void *b)
{
    return timing_compare(((const TunedKernel *)b)->default_ms,
                          ((const TunedKernel *)a)->default_ms);
}

static void list_distinct_calls(const CallList *calls, IdList *places)
{
    Map seen = {0};
    Buffer text = {0};
    FOR_EACH (call, calls) {
        buffer_truncate(&text, 0);
        datum_print(
            (Datum){DATUM_TUPLE, .list = &(DatumList){(Datum *)call->arguments, call->count}},
            &text);
        if (!map_insert(&seen, text.data, text.length)->number++)
            vec_push(places, (int32_t)(call - calls->items));
    }
    buffer_free(&text);
    map_free(&seen);
}

bool tuner_run(const Session *model, TuningLog *log, double budget_ms, TuningReport *report)
{
    const CallList *calls = &model->job.program->calls;
    double deadline = clock_ms() + budget_ms;
    Session session = *model;
    IdList places = {0};
    list_distinct_calls(calls, &places);
    *report = (TuningReport){.unreached_calls = places.count};
    bool ok = session_open(&session);
    for (int i = 0; ok && i < places.count && (i == 0 || clock_ms() < deadline); i++) {
        double now = clock_ms(), share = (deadline - now) / MIN(places.count - i, SHARING_CALLS);
        Search search = {.log = log, report, .deadline = now + share};
        ok = tune_call(&search, &session, &calls->items[places.items[i]]);
        report->unreached_calls--;
        contest_free(&search.contest);
        vec_free(&search.tasks);
    }
    session_free(&session);
    vec_free(&places);
    vec_sort(&report->kernels, costliest_row_first);
    return ok;
}
