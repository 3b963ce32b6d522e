/* A legacy kernel can split its inputs but not its results, so chunks are moved upwards:
 *
 *     a, b = (x + y).chunk(2)     becomes     xa, xb, ya, yb = BroadcastingChunk(x, y)
 *                                             a, b = xa + ya, xb + yb
 *
 * A prim::BroadcastingChunk lasts only as long as the scan. */
#pragma once

#include "analysis/fusion/fuser.h"

bool node_is_chunk(const Graph *graph, NodeId node); /* of either kind */
/* Moves a chunk above one of the operators that feed it. False if it is no chunk, or cannot. */
bool chunk_distribute(Fuser *fuser, NodeId consumer, NodeId chunk);
/* Once the groups are formed: spells each BroadcastingChunk out, and has each group take in the
 * chunks that serve it alone. */
void chunks_settle(Fuser *fuser, BlockId block);
