/* Each round tries, for the costliest workloads, a scheme one change away from their best so far.
 * Those figures only steer the search: the best are then timed afresh, and must win again. */
#include "codegen/tuning/tuner.h"

#include "codegen/tuning/contest.h"
#include "codegen/tuning/host.h"
#include "codegen/tuning/scheme.h"

enum {
    FIRST_PAIRS = 3,  /* of a round */
    MORE_PAIRS = 4,   /* of one in which a challenger looks the best so far */
    FINAL_PAIRS = 13, /* at least, of the heat that picks the winners and of their check together */
    MOST_FINAL_PAIRS = 41,
    ROUND_LIMIT = 32,  /* workloads in a round, as each challenger may have to be compiled */
    SHARING_CALLS = 8, /* a call gets no less than this part of the time that is left */
    CALM_MS = 10,      /* between preemptions, on average, unless something else wants the cores */
    ATTEMPT_LIMIT = 48 /* for a workload */
};

static const double least_share = 0.002, least_gain = 0.03;

typedef struct {
    int number; /* of its workload and its entry */
    TunedKernel row;
} Task;

typedef struct {
    Contest contest;
    TuningLog *log;
    TuningReport *report;
    VEC(Task) tasks;                    /* the costliest first */
    double deadline, start_ms, pair_ms; /* the last two are what the latest of each took */
    double default_ms, ms;              /* of the run */
    double tasks_ms;                    /* their part in it, as first timed */
    bool is_late;      /* the best could not be timed afresh, so there is no verdict on them */
    bool is_disturbed; /* while they were, so none may win */
} Search;

static Entry *entry_of(const Search *search, const Task *task)
{
    return &search->contest.entries.items[task->number];
}

static const Workload *workload_of(const Search *search, const Task *task)
{
    return &search->contest.workloads.items[task->number];
}

static History history_of(const Search *search, const Task *task)
{
    const History *history = tuning_log_history(search->log, task->row.key);
    return history ? *history : (History){0};
}

static bool is_better(double ratio, Attempt best)
{
    return ratio < best.ratio * (1 - least_gain);
}

static Attempt best_attempt(History history)
{
    Attempt best = {"", .ratio = 1};
    FOR_EACH (attempt, &history.attempts) {
        if (!attempt->is_wrong && is_better(attempt->ratio, best))
            best = *attempt;
    }
    return best;
}

static bool is_cheap(const Search *search, const Task *task)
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

/* Empty when there is nothing left to try. */
static const char *next_scheme(const Search *search, const Task *task)
{
    History history = history_of(search, task);
    StringList neighbours = {0};
    const char *next = "";
    if (!is_cheap(search, task) && history.attempts.count < ATTEMPT_LIMIT)
        scheme_neighbours(search->log->context, best_attempt(history).scheme,
                          &workload_of(search, task)->outline, &neighbours);
    FOR_EACH (neighbour, &neighbours)
        next = *next || has_tried(history, *neighbour) ? next : *neighbour;
    vec_free(&neighbours);
    return next;
}

static bool start_round(Search *search)
{
    double start = clock_ms();
    progress_report(search->contest.session->progress, "schedules tried", search->report->attempts);
    bool ran = contest_start(&search->contest);
    search->start_ms = clock_ms() - start;
    return ran;
}

/* Fewer, if the time is up, but at least one. */
static bool time_pairs(Search *search, int pairs)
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

static int compare_tasks(const void *a, const void *b)
{
    double left = ((const Task *)a)->row.default_ms, right = ((const Task *)b)->row.default_ms;
    return (left < right) - (left > right);
}

static bool is_reported(const TuningReport *report, const char *key)
{
    FOR_EACH (row, &report->kernels) {
        if (row->key == key)
            return true;
    }
    return false;
}

/* A tape that was given up has left workloads that the run never launches. */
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
    if (search->tasks.count && !time_pairs(search, 1))
        return false;
    FOR_EACH (task, &search->tasks) {
        const Timings *timings = &entry_of(search, task)->timings;
        task->row.default_ms = MIN(timings->defaults.items[0], timings->challenger.items[0]);
        search->tasks_ms += task->row.default_ms;
    }
    vec_sort(&search->tasks, compare_tasks);
    search->default_ms = search->ms = samples_median(&contest->whole.defaults);
    return true;
}

/* What is left, once the two final heats have had their least. */
static double spare_ms(const Search *search)
{
    return search->deadline - clock_ms() - 2 * (search->start_ms + FINAL_PAIRS * search->pair_ms);
}

static bool choose_challengers(Search *search)
{
    int count = 0;
    FOR_EACH (task, &search->tasks) {
        Entry *entry = entry_of(search, task);
        entry->challenger = count < ROUND_LIMIT ? next_scheme(search, task) : "";
        count += *entry->challenger != '\0';
    }
    return count > 0;
}

static bool has_new_best(const Search *search)
{
    FOR_EACH (task, &search->tasks) {
        const Entry *entry = entry_of(search, task);
        if (*entry->challenger && !entry->is_wrong &&
            is_better(timings_ratio(&entry->timings), best_attempt(history_of(search, task))))
            return true;
    }
    return false;
}

static bool play_round(Search *search)
{
    bool ok = start_round(search) && time_pairs(search, FIRST_PAIRS) &&
              (!has_new_best(search) || time_pairs(search, MORE_PAIRS));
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

static bool is_on_record(const Search *search, const Task *task)
{
    return history_of(search, task).is_settled && workload_of(search, task)->is_tuned;
}

/* A scheme that lost its final gets another, as the machine may have been busy. */
static bool is_known(const Search *search, const Task *task)
{
    return is_on_record(search, task) &&
           (*workload_of(search, task)->scheme || !*best_attempt(history_of(search, task)).scheme);
}

static bool has_contenders(const Search *search)
{
    FOR_EACH (task, &search->tasks) {
        if (*entry_of(search, task)->challenger && !is_known(search, task))
            return true;
    }
    return false;
}

/* It takes more than its least where there is time, since a small gain needs many pairs to show. */
static bool play_final(Search *search, int heats_left)
{
    if (!start_round(search))
        return false;
    double ms = (search->deadline - clock_ms() - (heats_left - 1) * search->start_ms) / heats_left;
    double pairs = MIN(ms / search->pair_ms, MOST_FINAL_PAIRS);
    double start = clock_ms();
    long preemptions = host_count_preemptions();
    bool ran = time_pairs(search, (int)MAX(pairs * 0.9, FINAL_PAIRS));
    /* Threads that wait for one with no core make any tactics with less waiting look good. */
    search->is_disturbed |=
        host_count_threads() > 1 &&
        (double)(host_count_preemptions() - preemptions) * CALM_MS > clock_ms() - start;
    search->is_late = search->contest.whole.defaults.count <= FINAL_PAIRS / 2;
    return ran;
}

/* The winners must also leave the whole run no slower: one may cost its neighbours their cache. */
static bool pick_winners(Search *search)
{
    if (search->is_late || !has_contenders(search))
        return true;
    if (!play_final(search, 2))
        return false;
    FOR_EACH (task, &search->tasks) {
        Entry *entry = entry_of(search, task);
        if (!is_known(search, task) &&
            (search->is_disturbed || entry->is_wrong || !timings_show_gain(&entry->timings)))
            entry->challenger = "";
    }
    if (search->is_late || !has_contenders(search))
        return true;
    if (!play_final(search, 1))
        return false;
    const Timings *whole = &search->contest.whole;
    bool is_faster = !search->is_late && !search->is_disturbed && timings_ratio(whole) < 1;
    FOR_EACH (task, &search->tasks) {
        Entry *entry = entry_of(search, task);
        if (!is_known(search, task) && !(is_faster && timings_ratio(&entry->timings) < 1))
            entry->challenger = "";
    }
    search->default_ms = samples_median(&whole->defaults);
    search->ms = search->default_ms * (is_faster ? timings_ratio(whole) : 1);
    return true;
}

static TuningOutcome judge(const Search *search, const Task *task)
{
    bool has_winner = !search->is_late && *entry_of(search, task)->challenger;
    if (is_known(search, task) || (is_on_record(search, task) && !has_winner))
        return OUTCOME_KNOWN;
    if (has_winner || is_cheap(search, task))
        return has_winner ? OUTCOME_TUNED : OUTCOME_TOO_CHEAP;
    return search->is_late || !history_of(search, task).attempts.count ? OUTCOME_UNREACHED
                                                                       : OUTCOME_DEFAULT;
}

static bool conclude(Search *search, Task *task)
{
    const Entry *entry = entry_of(search, task);
    const Pipeline *pipeline = &search->contest.session->job.pipeline;
    TunedKernel *row = &task->row;
    row->outcome = judge(search, task);
    row->ms = row->default_ms = samples_median(&entry->timings.defaults);
    if (row->outcome == OUTCOME_TUNED) {
        row->scheme = entry->challenger;
        row->ms *= timings_ratio(&entry->timings);
    } else if (row->outcome == OUTCOME_KNOWN) {
        const Record *record = tuning_log_record(search->log, row->key);
        row->scheme = record->scheme;
        row->ms *= record->default_ms > 0 ? record->ms / record->default_ms : 1;
    }
    vec_push(&search->report->kernels, *row);
    search->report->unfinished += row->outcome == OUTCOME_UNREACHED || *next_scheme(search, task);
    return row->outcome == OUTCOME_KNOWN || row->outcome == OUTCOME_UNREACHED ||
           tuning_log_add_record(search->log,
                                 (Record){row->key, NULL, workload_of(search, task)->text,
                                          row->operators, pipeline->name, pipeline->settings,
                                          row->scheme, row->default_ms, row->ms},
                                 search->contest.session->diagnostic);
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
    FOR_EACH (task, &search->tasks)
        entry_of(search, task)->challenger = is_known(search, task)
                                                 ? workload_of(search, task)->scheme
                                                 : best_attempt(history_of(search, task)).scheme;
    ok = ok && pick_winners(search);
    FOR_EACH (task, &search->tasks)
        ok = ok && conclude(search, task);
    search->report->default_ms += search->default_ms;
    search->report->ms += search->ms;
    search->report->was_disturbed |= search->is_disturbed;
    return ok;
}

static int compare_rows(const void *a, const void *b)
{
    double left = ((const TunedKernel *)a)->default_ms,
           right = ((const TunedKernel *)b)->default_ms;
    return (left < right) - (left > right);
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
    vec_sort(&report->kernels, compare_rows);
    return ok;
}
