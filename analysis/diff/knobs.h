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
/* Appends every setting that differs, and for each stage the passes that only one side runs. */
void pipelines_list_changes(Context *context, const Pipeline *a, const Pipeline *b,
                            Comparison *comparison);
