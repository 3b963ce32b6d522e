/* Under a static strategy the symbolic stage is a preview. Each fallback is then a copy of its
 * group as it was, and restore-groups goes back to those, leaving no trace. */
#pragma once

#include "ir/graph.h"

/* That copy: a prim::FallbackGraph just before the group, with outputs that nothing uses yet. */
NodeId group_copy_for_preview(Graph *graph, NodeId group);
