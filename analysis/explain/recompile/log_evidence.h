/* Whether a trace bears out a replay under pt2, so that a fix which works there is verified. */
#pragma once

#include "analysis/explain/recompile/log_report.h"

/* Dynamo names the placeholder of L['self'].scale L_self_scale_. */
bool placeholder_names_source(const char *placeholder, const char *source);
/* The text of the graph that Dynamo made in a compilation, or NULL. */
const Source *log_graph_of(const Log *log, const Plan *plan);
/* Every compilation made the same graph, and nothing outside it hangs on the sizes that change. */
bool first_graph_stands_for(const Log *log, const LogFunction *function);
/* It compiles at every call, and each entry of the cache fails on the kind of guard that is logged.
 */
bool replay_matches_log(const Run *replay, const Log *log, const LogFunction *function);
