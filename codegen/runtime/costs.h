/* Where the time of a run goes, in the user's terms. Texts live as long as the context. */
#pragma once

#include "codegen/runtime/caller.h"

/* The sites that run the same code for the same operators, as the layers of a network do. */
typedef struct {
    const char *name, *operators;
    StringList locations;
    double ms;
    int64_t launches;
} KernelCost;

typedef VEC(KernelCost) CostList;

/* Makes a warm call a few times more, and gives the costs of the fastest, the greatest first. */
bool costs_measure(Caller *caller, const Call *call, CostList *costs);
void costs_free(CostList *costs);
/* Adds launches of these operators to a cost, whether they were timed or estimated. */
void costs_charge(KernelCost *cost, const Graph *graph, const IdList *nodes, int64_t launches,
                  double ms);
const char *costs_name_operators(const Graph *graph, const IdList *nodes);

const char *site_name(const Site *site);      /* "kernel 3", "library" or "interpreter" */
const char *site_operators(const Site *site); /* "add, mul x3, tanh" */
/* Its line in the user's source, else in the graph's file, else NULL. */
const char *node_source_place(const Graph *graph, NodeId node);
