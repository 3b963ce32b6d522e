/* A contest: other tactics against the defaults, for many kernels at once.
 *
 * A kernel that is timed alone finds its weights in the cache, and in a network it does not. So
 * each is timed where it stands, in whole runs of a warm call, which take the defaults and the
 * challengers in turns on the same memory. One run then gives a sample for every workload. */
#pragma once

#include "codegen/reference/data.h"
#include "codegen/tuning/workloads.h"

typedef VEC(double) Samples;

/* Times for each side, in pairs that were taken one after the other. */
typedef struct {
    Samples defaults, challenger;
} Timings;

/* A workload's part in it. */
typedef struct {
    const char *challenger; /* a scheme, for the caller to set */
    bool is_wrong;
    Timings timings; /* of all its launches in one run */

    double spent_ms;
    bool is_checked;
    const Graph *graph; /* these two are the site of its first launch */
    NodeId node;
    TensorList wanted; /* what that launch makes under the defaults */
    Samples scales;
} Entry;

typedef struct {
    Session *session;
    const Call *call;
    Workloads workloads;
    VEC(Entry) entries; /* by workload */
    Timings whole;      /* of the run */

    enum { HEAT_DEFAULTS, HEAT_CHALLENGERS, HEAT_REFERENCE, HEAT_CHECK } heat;
    Caller caller;
    Snapshots snapshots;
} Contest;

/* Warms the call up in an open session, and finds its workloads and their results. The contest
 * must stay where it is, and be freed whether or not this succeeds. */
bool contest_open(Contest *contest, Session *session, const Call *call, const TuningLog *log);
/* Starts a round with the entries' challengers: forgets all timings, and marks those that give
 * wrong results, which then keep the defaults. */
bool contest_start(Contest *contest);
/* Adds a pair to all the timings. */
bool contest_time(Contest *contest);
void contest_free(Contest *contest);

double samples_median(const Samples *samples);
/* The median of the challenger's time over the defaults'. */
double timings_ratio(const Timings *timings);
/* Whether the challenger is faster by a margin, in more pairs than chance would give it. */
bool timings_show_gain(const Timings *timings);
