/* What fused, what did not, and why: a view of a compilation's remarks, with their costs. */
#pragma once

#include "analysis/explain/fusion/traffic.h"
#include "analysis/explain/fusion/ungroup.h"
#include "analysis/report/user_source.h"

/* All but the first are summed up in a line each. */
typedef enum {
    CAUSE_NOTABLE,
    CAUSE_STRANDED, /* it is alone because of a notable neighbour */
    CAUSE_LIBRARY,
    CAUSE_FREE, /* it moves no data, and keeps nothing apart */
} CauseKind;

/* A tensor operator outside every group. */
typedef struct {
    NodeId node;
    Verdict verdict;
    NodeId partner;       /* if the verdict is on a merge: the node that it could not join */
    NodeId before, after; /* operators that could fuse, which it keeps apart; or none */
    bool acceptable;      /* the fuser would take it, given company */
    CauseKind kind;
    double cost; /* bytes of memory traffic in one call, with those of what it strands */
    int cause;
} Unfused;

/* The same operator, refused for the same reason, at the same line of the user's source; or all
 * that share a reason which has nothing to do with the operator, such as a setting. */
typedef struct {
    IdList entries; /* places in `unfused`, the costliest first */
    double cost;
    CauseKind kind;
    bool tried;
    FixList fixes;
    const char *no_fix; /* a sentence on why the obvious fix is not offered, or NULL */
} Cause;

/* How the calls fare, against the same with gradients off. */
typedef struct {
    bool applies;
    int operators; /* so many fewer fuse */
    double bytes;  /* so much more is moved in one call */
    Fix fix;       /* with no message if there is nothing to gain */
} GradientCost;

typedef struct {
    int group, entry; /* one more than its place in `groups` or in `unfused`; else zero */
} Standing;

typedef struct {
    Compilation compilation;
    Job cleaned; /* the job from the end of its clean-up, where most trials can start */
    Traffic traffic;
    bool observed;    /* the groups are a dump's own */
    bool is_supposed; /* the user's tensors were moved to a GPU, to see what would fuse there */
    GroupList groups;
    int fused_count;
    VEC(Unfused) unfused; /* in the order of the text */
    VEC(Cause) causes;
    RemarkList splits;   /* refused merges between two groups */
    Standing *standings; /* by node */
    GradientCost gradients;
    UserSources sources;
    int trials; /* of fixes, so far */
} FusionReport;

/* `observed`, unless it is NULL, has the groups that were taken out of the job's input: they are
 * reported in place of the compilation's. The report must be freed even on failure. */
bool fusion_report(FusionReport *report, const Job *job, const GroupList *observed,
                   Diagnostic *diagnostic);
void fusion_report_free(FusionReport *report);

static inline bool fusion_is_native(const FusionReport *report)
{
    return compilation_settings(&report->compilation)->fuser == FUSER_NATIVE;
}

static inline const Unfused *fusion_entry(const FusionReport *report, NodeId node)
{
    int entry = report->standings[node].entry;
    return entry ? &report->unfused.items[entry - 1] : NULL;
}

static inline const Unfused *cause_example(const FusionReport *report, const Cause *cause)
{
    return &report->unfused.items[cause->entries.items[0]];
}

/* Whether two groups are apart as a matter of course, or at no cost to a call. */
bool fusion_is_routine(const FusionReport *report, const Remark *split);
/* Operators that are left out and are neither views nor library calls. */
int fusion_notable_count(const FusionReport *report);
/* The reason in a sentence, with no capital or full stop. */
const char *fusion_reason(const FusionReport *report, const Unfused *entry);
/* "group 0 (sigmoid, mul)" for a node in a group, else the node and its place. */
const char *fusion_unit(const FusionReport *report, NodeId node);
