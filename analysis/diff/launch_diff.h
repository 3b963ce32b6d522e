/* The difference between what two pipelines launch for one graph. */
#pragma once

#include "analysis/diff/diff.h"
#include "analysis/diff/launches.h"

/* How near a change's cause comes to one of Inductor's rules. */
typedef enum {
    DEPTH_SIDE,   /* it is the device, the fuser, or several settings */
    DEPTH_SWITCH, /* such a one, which acts through a switch */
    DEPTH_RULE,   /* it is a single rule or threshold */
} CauseDepth;

/* The launches that differ, on both sides, and are linked by the results that they give. */
typedef struct {
    IdList launches[SIDES]; /* places in the two lists */
    NodeId node;            /* the operator whose line it goes by; or none */
    int first;              /* the same change in an earlier layer, or else its own place */
    /* The first has the number of such changes, and their sums. The rest have zero. */
    int count;
    LaunchTally tallies[SIDES];
    int cause; /* a place among the comparison's; or -1 */
    CauseDepth depth;
} LaunchChange;

typedef struct {
    LaunchList lists[SIDES];
    LaunchCensus censuses[SIDES];
    bool by_kind; /* as the censuses were taken */
    VEC(LaunchChange) changes;
    IdList ranked; /* the first of each like, the greatest change in bytes on top */
} LaunchDiff;

/* NULL unless both jobs compile. */
LaunchDiff *launch_diff_new(const Job jobs[SIDES]);
void launch_diff_free(LaunchDiff *diff);

/* What the checks or passes say of a change beyond its cause, as a sentence; or NULL. */
const char *launch_change_reason(const LaunchDiff *diff, const LaunchChange *change,
                                 const char *const names[SIDES]);
