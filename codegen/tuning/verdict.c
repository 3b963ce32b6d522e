/* The best of many attempts was partly lucky. So each is timed afresh in a final, and the winners
 * together in another. */
#include "codegen/launch/cores.h"
#include "codegen/tuning/host.h"
#include "codegen/tuning/search.h"

enum {
    MOST_FINAL_PAIRS = 41,
    CALM_MS = 10, /* between preemptions, on average, unless something else wants the cores */
};

static bool is_on_record(const Search *search, const Task *task)
{
    return history_of(search, task).is_settled && workload_of(search, task)->is_tuned;
}

/* A scheme that lost its final gets another, as the machine may have been busy. */
static bool is_known(const Search *search, const Task *task)
{
    return is_on_record(search, task) &&
           (*workload_of(search, task)->scheme || !*history_best(history_of(search, task)).scheme);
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
static bool play_final(Search *search, int finals_left)
{
    if (!search_start_round(search))
        return false;
    double ms =
        (search->deadline - clock_ms() - (finals_left - 1) * search->start_ms) / finals_left;
    double pairs = MIN(ms / search->pair_ms, MOST_FINAL_PAIRS);
    double start = clock_ms();
    long preemptions = cores_count_preemptions();
    bool ran = search_time_pairs(search, (int)MAX(pairs * 0.9, FINAL_PAIRS));
    /* Threads that wait for one with no core make any tactics with less waiting look good. */
    search->is_disturbed |=
        host_count_threads() > 1 &&
        (double)(cores_count_preemptions() - preemptions) * CALM_MS > clock_ms() - start;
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
    if (has_winner || search_is_cheap(search, task))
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
    search->report->unfinished +=
        row->outcome == OUTCOME_UNREACHED || *search_next_scheme(search, task);
    return row->outcome == OUTCOME_KNOWN || row->outcome == OUTCOME_UNREACHED ||
           tuning_log_add_record(search->log,
                                 (Record){row->key, NULL, workload_of(search, task)->text,
                                          row->operators, pipeline->name, pipeline->settings,
                                          row->scheme, row->default_ms, row->ms},
                                 search->contest.session->diagnostic);
}

bool search_conclude(Search *search)
{
    FOR_EACH (task, &search->tasks)
        entry_of(search, task)->challenger = is_known(search, task)
                                                 ? workload_of(search, task)->scheme
                                                 : history_best(history_of(search, task)).scheme;
    bool ok = pick_winners(search);
    FOR_EACH (task, &search->tasks)
        ok = ok && conclude(search, task);
    search->report->default_ms += search->default_ms;
    search->report->ms += search->ms;
    search->report->was_disturbed |= search->is_disturbed;
    return ok;
}
