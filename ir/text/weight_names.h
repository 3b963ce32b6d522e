/* Telling a graph's weights from the user's inputs by their names, where no signature says. */
#pragma once

#include "ir/graph.h"

/* The part of an input's name that spells its key in state_dict(), if the name has the form that
 * torch.export or Dynamo gives a weight; else NULL. */
const char *weight_name_path(Context *context, const char *name);
/* How many inputs at the start have export's p_, b_ or c_, as a user's p_drop also would. */
int weight_prefixed_inputs(const Graph *graph);
bool weight_names_differ(const Graph *graph); /* whether the guess would change any mark */
void weights_guess(Graph *graph);
/* Marks the first `count` inputs, and no others. */
void weights_state(Graph *graph, int count);
int weights_count(const Graph *graph);
