/* Why two sides differ. Each function adds to a comparison whose diff has been made. */
#pragma once

#include "analysis/diff/comparison.h"
#include "analysis/explain/fusion/fusion_report.h"
#include "analysis/report/report.h"

/* For one graph under two pipelines, compiled as far as `stage`: the fewest settings that explain
 * each group's change, found by compiling again with them turned. A report may be NULL. */
void causes_find_settings(Comparison *comparison, const Job jobs[2], const char *stage,
                          const FusionReport *const reports[2]);
/* The same for each change to the launches. */
void causes_find_for_launches(Comparison *comparison, const Job jobs[2]);
/* For two versions of a model: the edit behind each group's change, with the fuser's reason if
 * it has a report. */
void causes_find_edits(Comparison *comparison, const FusionReport *const reports[2]);

/* Gives a diff of two unoptimised graphs the changes of the groups that they compile to. */
void diff_add_compiled_groups(Diff *diff, const Graph *const graphs[2]);
/* Makes a survey if there are many changes to groups. causes_find_settings then finds its cause. */
void comparison_survey(Comparison *comparison, const FusionReport *const reports[2]);
void comparison_list_rewrites(Comparison *comparison, const char *stage,
                              const FusionReport *const reports[2]);
void comparison_remark_if_unfused(Comparison *comparison, const FusionReport *const reports[2]);
/* With several calls, says at which each side compiles. False if a call does not fit. */
bool comparison_remark_on_calls(Comparison *comparison, const Job jobs[2], Diagnostic *diagnostic);
