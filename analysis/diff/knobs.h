/* The ways in which two pipelines differ, any of which can be turned to the other's value. */
#pragma once

#include "analysis/compile/pipeline.h"
#include "analysis/diff/comparison.h"

typedef struct {
    const Setting *setting; /* or NULL for the passes of a stage, or for the device */
    GraphStage stage; /* STAGE_PARSED for the device, which is the program's and no pipeline's */
    SettingChange change;
} Knob;

typedef VEC(Knob) KnobList;
typedef uint64_t KnobSet; /* a bit for each place in the list */

/* Passes that differ only because the executor or the fuser does are no knob of their own. */
void knobs_find(Context *context, const Pipeline *a, const Pipeline *b, KnobList *knobs);
/* `base`, with those knobs as `other` has them. */
Pipeline knobs_turn(const KnobList *knobs, KnobSet turned, const Pipeline *base,
                    const Pipeline *other);
/* The same two for jobs, whose device is one more knob: the last. */
KnobList knobs_between(const Job jobs[2]);
Job knobs_turn_job(const KnobList *knobs, KnobSet turned, const Job jobs[2], int side);

static inline KnobSet knobs_all(const KnobList *knobs)
{
    return ((KnobSet)1 << knobs->count) - 1;
}

/* A part of `set` that passes the test, and from which no knob can be left out. Halves go first, so
 * one knob is found among n in about 2 log n tests. */
KnobSet knobs_pare(KnobSet set, bool (*passes)(void *state, KnobSet turned), void *state);
/* The setting, if the set is just one of Inductor's; else NULL. */
const Setting *knobs_lone_rule(const KnobList *knobs, KnobSet set);
/* Lists the set in the cause, and says how the two sides have it. The proof gets the start of a
 * sentence, on how `side` turns it: "v1.5 with --set executor=legacy". */
void knobs_describe(const KnobList *knobs, KnobSet set, const char *const names[2], int side,
                    DiffCause *cause, Buffer *message, Buffer *proof);
/* Appends every setting that differs, and for each stage the passes that only one side runs. */
void pipelines_list_changes(Context *context, const Pipeline *a, const Pipeline *b,
                            Comparison *comparison);
