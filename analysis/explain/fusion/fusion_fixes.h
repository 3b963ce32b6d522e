/* Advice is tried before it is given: a copy of the job is changed and compiled again. */
#pragma once

#include "analysis/explain/fusion/fusion_report.h"

/* Fills in the cause's fixes, once. Past a cap on the trials of one report, it leaves `tried`
 * false. */
void cause_try_fixes(FusionReport *report, Cause *cause);
/* The advice as a verified fix, with what came of it in `trial`. */
Fix fix_from_trial(const FusionReport *report, const FusionReport *trial, const char *advice,
                   bool with_traffic);
/* For a report whose operators have the fuser's reasons. Fills in `gradients`, and blames them for
 * each operator that would fuse without. */
void fusion_weigh_gradients(FusionReport *report);
