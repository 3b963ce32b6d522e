/* The tuning of one call, which tuner.c and verdict.c share. */
#pragma once

#include "codegen/tuning/contest.h"
#include "codegen/tuning/tuner.h"

enum { FINAL_PAIRS = 13 }; /* that the search leaves time for, in each of the two finals */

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

static inline Entry *entry_of(const Search *search, const Task *task)
{
    return &search->contest.entries.items[task->number];
}

static inline const Workload *workload_of(const Search *search, const Task *task)
{
    return &search->contest.workloads.items[task->number];
}

static inline History history_of(const Search *search, const Task *task)
{
    const History *history = tuning_log_history(search->log, task->row.key);
    return history ? *history : (History){0};
}

/* The defaults, unless an attempt was clearly faster. */
Attempt history_best(History history);
bool search_is_cheap(const Search *search, const Task *task);
/* Empty when there is nothing left to try. */
const char *search_next_scheme(const Search *search, const Task *task);
bool search_start_round(Search *search);
/* Fewer, if the time is up, but at least one. */
bool search_time_pairs(Search *search, int pairs);

/* verdict.c: picks the winners, and adds every task to the log and the report. */
bool search_conclude(Search *search);
