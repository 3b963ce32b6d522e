/* How many threads a launch gets.
 *
 * An OpenMP region ends when its last thread does, so one that has no core holds up a short kernel
 * for a whole slice of the scheduler's. Neither sleeping nor stealing its work cures that, and
 * oneDNN's regions are not ours to change. So the team shrinks while its threads wait for cores,
 * and tries a larger size ever more rarely. With cores to spare it stays whole, and costs nothing.
 *
 * But Linux also wakes a thread on its waker's core while others are idle, in virtual machines
 * above all. So threads that have waited are first spread out, and that wait does not count.
 */
#pragma once

#include "codegen/modules/backend.h"

/* A zeroed Team is ready. All its times count only the time spent in launches. */
typedef struct {
    bool is_fixed; /* it never shrinks */

    int allowed;        /* by quotas; 0 until they are read */
    int limit, size;    /* with the machine to itself, and now */
    double strain_ms;   /* recent waiting for cores, beyond what is borne */
    double calm_ms;     /* since the size changed, or there was strain */
    double patience_ms; /* how much calm it takes to grow */
    bool is_on_trial;   /* it has grown, and has not yet been calm for as long again */
    bool was_spread;    /* at the last look, so it is not forgiven again */

    double unseen_ms; /* since the last look at the system, which then said: */
    long preemptions;
    double waited_ms;
} Team;

/* `offered` is OpenMP's number of threads. Only a user's OMP_NUM_THREADS may exceed a quota. */
void team_set_limit(Team *team, int offered);
/* After a launch. Every few milliseconds it asks the system, and adapts. */
void team_observe(Team *team, const Backend *backend, double launch_ms);
/* To launches that took `run_ms`, during which the threads waited for `waited_ms` in all. */
void team_adapt(Team *team, double run_ms, double waited_ms);
