/* All that irdiff has to say about two sides, before it is printed. Texts are the context's. */
#pragma once

#include <cjson/cJSON.h>

#include "analysis/diff/launch_diff.h"
#include "analysis/explain/fusion/kernel_summary.h"

/* A setting, or the passes of a stage ("passes.fusion"), in which two pipelines differ. */
typedef struct {
    const char *key, *from, *to;
} SettingChange;

typedef struct {
    int group_change; /* the place of what it explains, or -1 for the graphs as a whole */
    VEC(SettingChange) settings; /* that explain it together; none if an edit does */
    const char *message;         /* a sentence or two, in full */
    const char *proof;           /* what was compiled to verify it, or NULL */
} DiffCause;

/* In place of a long list of changes: the groups that only the side which fuses more has. */
typedef struct {
    DiffSide side;
    IdList groups; /* places in that side's list; none if there is no survey */
    int replaced;  /* the groups that only the other side has */
    KernelSummary summary;
    DiffCause cause; /* of them all; with no message if none was found */
} Survey;

typedef struct {
    const char *names[2];
    StringList preamble;         /* sentences that come first: where two folders part */
    VEC(SettingChange) settings; /* in which the pipelines differ, if they are to be listed */
    Diff diff;
    LaunchDiff *launches; /* or NULL. They are told in place of the groups and nodes */
    VEC(DiffCause) causes;
    Survey survey;
    StringList rewrites[2]; /* what the passes say on one side alone */
    StringList remarks;     /* sentences that come after the causes: why neither side fuses */
    bool calls_differ;      /* the two compile at different calls, as a remark says */
} Comparison;

void comparison_free(Comparison *comparison);
/* As diff(1) would have it. Listed settings count, even where the graphs are the same. */
bool comparison_is_same(const Comparison *comparison);

typedef struct {
    bool side_by_side;
    bool all;  /* every repeat of a change, and the whole of both graphs */
    int width; /* of the terminal */
} DiffLayout;

/* The summary, and then the graphs around their changes. */
void comparison_print(const Comparison *comparison, DiffLayout layout, Screen *screen);
/* The second part alone, unified or side by side. */
void comparison_print_graphs(const Comparison *comparison, DiffLayout layout, Screen *screen);
cJSON *comparison_json(const Comparison *comparison);

/* For those. */
void diff_cause_print(const DiffCause *cause, int indent, Screen *screen);
void comparison_print_launches(const Comparison *comparison, bool all, Screen *screen);
void comparison_add_launches(const Comparison *comparison, cJSON *groups, cJSON *answer);
