/* A run of torch.compile as the viewers open on it: its findings, and each process's compilations
 * in the order of time, put in words. Its texts are the context's. */
#pragma once

#include "analysis/logs/artifacts.h"
#include "analysis/report/report.h"

typedef struct {
    const char *name;  /* "rank 1"; NULL if it is the only one */
    const Log *log;    /* whose plans it has; or NULL */
    const char *model; /* the process that those plans are of, if it only compiled alike */
    int writer;
} Lane;

typedef enum { TRIGGER_FIRST, TRIGGER_RESUMED, TRIGGER_GUARD } CompileTrigger;

typedef struct {
    int lane;
    const Plan *plan;                /* of the lane's log; or NULL */
    const LoggedCompilation *logged; /* or NULL; but one of the two is there */
    const char *id, *function;       /* "0/1", or ""; "Decoder.forward" */
    const char *place;               /* net.py:12, or NULL */
    double start, seconds;           /* from the start of the first; -1 and 0 if not known */
    double backward_start, backward_seconds;
    CompileTrigger trigger;
    PlanOutcome outcome;
    const char *why, *ending, *cache; /* the last two may be NULL */
} TimelineEntry;

typedef struct {
    const Log *log;
    Report *report; /* ranked */
    VEC(Lane) lanes;
    VEC(TimelineEntry) entries; /* lane by lane */
    double span;                /* to the end of the last; 0 if the log has no times */
    StringList notes;
} Timeline;

/* The log was read with LOG_ARTIFACTS, and the report is its overview. */
void timeline_make(Timeline *timeline, const Log *log, Report *report);
void timeline_free(Timeline *timeline);
void timeline_add_caches(Timeline *timeline); /* a part of making it */

/* A part of the overview: its opening, one finding, or its closing. */
typedef struct {
    const char *text; /* a Screen's, in colour */
    int entry;        /* that shows it best, or -1 */
    const char *step; /* of that entry's history, or NULL */
    const char *line; /* to follow there, as its source step names it: net.py:12; or NULL */
} Passage;

typedef VEC(Passage) Passages;

/* A guard or a source of the plan's, which may be NULL, with the user's own names in it. */
const char *timeline_users_words(const Timeline *timeline, const Plan *plan, const char *text);
Passages timeline_passages(const Timeline *timeline);
/* "3.2 s", or with its backward graph "3.2 s + 1.1 s"; or NULL. */
const char *timeline_duration(const Timeline *timeline, const TimelineEntry *entry);
/* All the entries, those most worth the room first: `first` unless it is -1, those that findings
 * lead to, and then the slowest of what is no repeat. */
IdList timeline_by_interest(const Timeline *timeline, int first);
/* net.py:12 for /home/me/net.py:12 */
const char *words_short_place(const char *location);
/* "3.2 s", "1:05:00" */
const char *words_duration(Context *context, double seconds);
