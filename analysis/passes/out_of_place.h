/* Turning in-place operators into their out-of-place forms, where nothing can tell. */
#pragma once

#include "analysis/graph/remark.h"

/* Rewrites each node that `chosen` marks, if that is safe, and sends the later uses of the written
 * tensor to its result. Gives the refusal of the first that had to stay, and puts that of each in
 * `verdicts`, by node, unless it is NULL. Whether the result keeps the written tensor's dtype is
 * for the caller to check. */
Verdict rewrite_out_of_place(Graph *graph, const bool *chosen, Verdict *verdicts);
/* Whether a refusal is certain. The others only say that safety could not be proved. */
bool out_of_place_is_ruled_out(Verdict refusal);
