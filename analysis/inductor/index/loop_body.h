/* A loop nest as the scheduler sees it: its sizes, and the index of each access in it. */
#pragma once

#include "analysis/inductor/index/index.h"

typedef enum {
    ACCESS_LOAD,
    ACCESS_STORE,
    ACCESS_VALUE,  /* the index is used as a number, and there is no buffer */
    ACCESS_SEARCH, /* reads anywhere in the buffer, as bucketize does; there is no index */
} AccessKind;

typedef enum { STORE_PLAIN, STORE_ATOMIC_ADD } StoreMode;

typedef struct {
    AccessKind kind;
    int32_t buffer; /* the caller's number for it */
    Size index;
    StoreMode mode;
    int32_t repeats; /* more times that the body spells it, each with a vote on the loops' order */
} BodyAccess;

/* Not changed once it is made: each function below gives a new one, in the scope's arena. */
typedef struct {
    SizeList sizes;      /* of variables 0, 1, ...: the iteration loops, then the reduction loops */
    int iteration_count; /* how many of them are iteration loops */
    const BodyAccess *accesses; /* in the order of the body */
    int access_count;
} LoopBody;

static inline SizeList body_iteration_sizes(const LoopBody *body)
{
    return size_list_slice(body->sizes, 0, body->iteration_count);
}

static inline SizeList body_reduction_sizes(const LoopBody *body)
{
    return size_list_slice(body->sizes, body->iteration_count, body->sizes.count);
}

/* From accesses over the variables that index_variables_squeezed gives for `iteration` and then
 * `reduction`. Loops of size 1 are dropped, and the accesses are copied as they are. */
LoopBody body_new(IndexScope *scope, SizeList iteration, SizeList reduction,
                  const BodyAccess *accesses, int access_count);
/* With each index simplified for its loops' ranges, as it is when Inductor traces a LoopBody. */
LoopBody body_simplify(IndexScope *scope, const LoopBody *body);
/* The body under other loops, where `old_variables` says each old variable in the new ones. */
LoopBody body_reindex(IndexScope *scope, const LoopBody *body, SizeList iteration,
                      SizeList reduction, SizeList old_variables);

typedef struct {
    bool keeps_order;     /* pick_loop_orders is off */
    bool merges;          /* on the CPU, or without loop_ordering_after_fusion */
    const LoopBody *peer; /* or NULL: a body over the same loops, whose indices must merge too */
} LoopOrdering;

/* Orders the loops by their strides, and may merge them: simplify_and_reorder. */
LoopBody body_order_loops(IndexScope *scope, const LoopBody *body, LoopOrdering how);
/* Makes one loop of any two that every index steps through as one. */
LoopBody body_merge_loops(IndexScope *scope, const LoopBody *body);
/* New iteration loop i is old loop order[i]. */
LoopBody body_reorder(IndexScope *scope, const LoopBody *body, const int *order);
/* Other iteration loops over the same elements, in the same order: reindex_iter_loops. */
LoopBody body_reshape(IndexScope *scope, const LoopBody *body, SizeList iteration);
/* Lengthens an iteration loop, whose index wraps round. */
LoopBody body_expand(IndexScope *scope, const LoopBody *body, int loop, Size size);
/* Cuts an iteration loop into an outer one and an inner one of size `inner`. */
LoopBody body_split(IndexScope *scope, const LoopBody *body, int loop, Size inner);

/* Sorts dimensions from the innermost out, by the vote of `row_count` accesses, each of which has
 * a row of sizes.count strides: pick_loop_order. */
void pick_loop_order(const int64_t *strides, int row_count, SizeList sizes, int *order);

/* Loops that were merged: their sizes, and each old variable in terms of the new ones. */
typedef struct {
    SizeList sizes, old_variables;
} MergedLoops;

/* Merges those of `variables` that all the indices allow: _simplify_loops. The new variables are
 * counted from `first`. With `keeps_order`, only neighbours merge: index_prevent_reordering. */
MergedLoops merge_loops(IndexScope *scope, SizeList variables, SizeList sizes, SizeList indices,
                        bool keeps_order, int first);
