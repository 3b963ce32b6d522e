/* Each round tries, for the costliest workloads, a scheme one change away from their best so far.
 * Those figures only steer the search: the best are then timed afresh, and must win again. */
#include "codegen/tuning/tuner.h"

#include "codegen/tuning/contest.h"
#include "codegen/tuning/scheme.h"

enum {
    FIRST_PAIRS = 3,  /* of a round */
    MORE_PAIRS = 4,   /* of one in which a challenger looks the best so far */
    FINAL_PAIRS = 13, /* at least, of the heat that picks the winners and of their check together */
    MOST_FINAL_PAIRS = 41,
    ROUND_LIMIT = 32,  /* workloads in a round, as each challenger may have to be compiled */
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
    return task->row.default_ms < least_share * search->default_ms;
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

static bool time_pairs(Search *search, int pairs)
{
    double start = clock_ms();
    bool ran = contest_time(&search->contest, pairs);
    search->pair_ms = (clock_ms() - start) / pairs;
    return ran;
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
            vec_push(&search->tasks, (Task){i,
                                            {workload->key, workload->operators, workload->location,
                                             "", .site_count = workload->site_count}});
    }
    if (search->tasks.count && !time_pairs(search, 1))
        return false;
    FOR_EACH (task, &search->tasks) {
        const Timings *timings = &entry_of(search, task)->timings;
        task->row.default_ms = MIN(timings->defaults.items[0], timings->challenger.items[0]);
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

static bool is_known(const Search *search, const Task *task)
{
    return history_of(search, task).is_settled && workload_of(search, task)->is_tuned;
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
    return time_pairs(search, (int)MAX(pairs * 0.9, FINAL_PAIRS));
}

/* The winners must also leave the whole run no slower: one may cost its neighbours their cache. */
static bool pick_winners(Search *search)
{
    if (!has_contenders(search))
        return true;
    if (!play_final(search, 2))
        return false;
    FOR_EACH (task, &search->tasks) {
        Entry *entry = entry_of(search, task);
        if (!is_known(search, task) && (entry->is_wrong || !timings_show_gain(&entry->timings)))
            entry->challenger = "";
    }
    if (!has_contenders(search))
        return true;
    if (!play_final(search, 1))
        return false;
    const Timings *whole = &search->contest.whole;
    bool is_faster = timings_ratio(whole) < 1;
    FOR_EACH (task, &search->tasks) {
        Entry *entry = entry_of(search, task);
        if (!is_known(search, task) && !(is_faster && timings_ratio(&entry->timings) < 1))
            entry->challenger = "";
    }
    search->default_ms = samples_median(&whole->defaults);
    search->ms = search->default_ms * (is_faster ? timings_ratio(whole) : 1);
    return true;
}

static TuningOutcome judge(const Search *search, const Task *task, bool has_final)
{
    History history = history_of(search, task);
    return is_known(search, task)                             ? OUTCOME_KNOWN
           : has_final && *entry_of(search, task)->challenger ? OUTCOME_TUNED
           : is_cheap(search, task)                           ? OUTCOME_TOO_CHEAP
           : has_final && history.attempts.count              ? OUTCOME_DEFAULT
                                                              : OUTCOME_UNREACHED;
}

static bool conclude(Search *search, Task *task, bool has_final)
{
    const Entry *entry = entry_of(search, task);
    const Pipeline *pipeline = &search->contest.session->job.pipeline;
    TunedKernel *row = &task->row;
    row->outcome = judge(search, task, has_final);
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
    bool ok = find_tasks(search), has_final = spare_ms(search) > 0;
    while (ok &&
           spare_ms(search) > search->start_ms + (FIRST_PAIRS + MORE_PAIRS) * search->pair_ms &&
           choose_challengers(search))
        ok = play_round(search);
    FOR_EACH (task, &search->tasks)
        entry_of(search, task)->challenger = is_known(search, task)
                                                 ? workload_of(search, task)->scheme
                                                 : best_attempt(history_of(search, task)).scheme;
    ok = ok && (!has_final || pick_winners(search));
    FOR_EACH (task, &search->tasks)
        ok = ok && conclude(search, task, has_final);
    search->report->default_ms += search->default_ms;
    search->report->ms += search->ms;
    return ok;
}

static int compare_rows(const void *a, const void *b)
{
    double left = ((const TunedKernel *)a)->default_ms,
           right = ((const TunedKernel *)b)->default_ms;
    return (left < right) - (left > right);
}

bool tuner_run(const Session *model, TuningLog *log, double budget_ms, TuningReport *report)
{
    const CallList *calls = &model->job.program->calls;
    double deadline = clock_ms() + budget_ms;
    Session session = *model;
    *report = (TuningReport){0};
    bool ok = session_open(&session);
    for (int i = 0; ok && i < calls->count; i++) {
        double now = clock_ms();
        Search search = {
            .log = log, report, .deadline = now + (deadline - now) / (calls->count - i)};
        ok = tune_call(&search, &session, &calls->items[i]);
        contest_free(&search.contest);
        vec_free(&search.tasks);
    }
    session_free(&session);
    vec_sort(&report->kernels, compare_rows);
    return ok;
}
