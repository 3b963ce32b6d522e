/* The device that a graph was made on, and moving it to another. */
#pragma once

#include "ir/text/calls.h"
#include "ir/text/torchscript.h"

/* The devices that something names. */
typedef struct {
    Device device; /* one of them, or NULL if there is none */
    bool is_mixed;
} Placement;

/* Tracing and FX write down whatever device their example was on, in types and constants alike. In
 * a script with no such types, a device constant is the author's choice, and does not count. */
Placement graph_placement(const Graph *graph, FrontEnd front_end);
Placement calls_placement(const Call *calls, int count);

/* As if it had been made with its tensors on `to`, where they were on `from`. */
void graph_move(Graph *graph, FrontEnd front_end, Device from, Device to);
/* A copy that shares only storage with the original. */
Call call_moved(Arena *arena, Call call, Device from, Device to);
