/* The user's own names for what Dynamo calls a source. */
#pragma once

#include "analysis/executor/run.h"
#include "analysis/report/user_source.h"

/* self.drop.weight for self._modules['drop']._parameters['weight'], and likewise for every source
 * in an expression. */
const char *python_source_tidy(Context *context, const char *source);
/* Whether it is a value that was being computed when the graph broke: ___stack0. */
bool source_is_on_stack(const char *source);
/* Tidied, and with the variables that a wrapper or a graph break hides, where the log or the
 * user's file shows them. */
const char *plan_source_name(UserSources *sources, const Plan *plan, const char *source);
/* The text of the line at which a resumed frame starts; or NULL. */
const char *plan_resumed_code(UserSources *sources, const Plan *plan);
