/* Fixes as edits of the user's Python. A trial verifies a change to the graph, so an edit is given
 * only where the text shows that it means just that change. */
#pragma once

#include "analysis/report/user_source.h"
#include "ir/graph.h"

/* For a node that is to be made out of place, or else to be spelled in another way. */
bool fusion_edit_source(UserSources *sources, const Graph *graph, NodeId node, SourceEdit *edit);
/* As `k = h` above `h.relu_()` does, which leaves no mark in a graph. */
bool fusion_source_shows_second_name(UserSources *sources, const Graph *graph, NodeId write);
/* "+" for aten::add_, and NULL for an operator that Python has no += for. */
const char *write_sign(const Operator *write);
