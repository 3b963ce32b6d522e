/* The product of lowering, and all that the scheduler sees: the buffers that Inductor would store,
 * and the operations that fill them, in order. Both are named by their places here. */
#pragma once

#include "analysis/compile/settings.h"
#include "analysis/inductor/index/loop_body.h"
#include "analysis/inductor/index/values.h"
#include "analysis/inductor/lower/calc.h"

typedef enum {
#define X(name, ...) STORED_##name,
#include "analysis/inductor/lower/stored.def"
#undef X
} StoredReason;

typedef struct {
    const char *key, *setting, *words;
} StoredRule;

const StoredRule *stored_rule(StoredReason reason);

typedef enum { BUFFER_INPUT, BUFFER_CONSTANT, BUFFER_COMPUTED, BUFFER_EXTERN } LoweredBufferKind;

typedef enum {
    LAYOUT_FIXED,
    LAYOUT_FLEXIBLE, /* its strides may still change; none is left when lowering ends */
    LAYOUT_PART,     /* it lies inside the buffer that it aliases: NonOwningLayout */
    LAYOUT_MUTATION, /* a loop's result, which overwrites the buffer that it mutates */
    LAYOUT_TUPLE,    /* the several results of a call: MultiOutputLayout */
    LAYOUT_NONE,     /* no memory: it stands for a call's effect, as a MutationOutput does */
} BufferLayoutKind;

typedef struct {
    const char *name; /* buf3, or an input's own */
    LoweredBufferKind kind;
    BufferLayoutKind layout_kind;
    Tensor *layout;            /* NULL for LAYOUT_TUPLE and LAYOUT_NONE */
    int operation;             /* that writes it; or -1 */
    IdList aliases, mutates;   /* buffers */
    bool is_output;            /* the graph returns it, or a view of it */
    bool is_mutated;           /* by some operation */
    bool is_allocated_by_call; /* its call returns new memory: ExternKernelAlloc */
    bool is_never_reused;
    ValueId value; /* of the graph, whose elements it holds; or none */

    StoredReason reason;
    NodeId stored_at; /* the node that was being lowered when it was stored */
    int measure;      /* the count that passed the reason's threshold; or 0 */
} LoweredBuffer;

typedef enum {
    OPERATION_POINTWISE,
    OPERATION_SCATTER, /* pointwise, but it stores at indices of its own */
    OPERATION_REDUCTION,
    OPERATION_SCAN,
    OPERATION_SORT,
    OPERATION_LIBRARY, /* the first that is not loops */
    OPERATION_FALLBACK,
    OPERATION_PICK,    /* of one of a call's results: MultiOutput */
    OPERATION_NOTHING, /* a concatenation whose parts were written in place, or no elements */
} OperationKind;

typedef enum {
    REDUCE_NONE,
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_ANY,
    REDUCE_XOR_SUM,
    REDUCE_ARGMAX,
    REDUCE_ARGMIN,
    REDUCE_ARGMAX_VALUE,
    REDUCE_ARGMIN_VALUE,
    REDUCE_ARGMAX_WITH_VALUE,
    REDUCE_ARGMIN_WITH_VALUE,
    REDUCE_WELFORD,
    REDUCE_WELFORD_COMBINE,
    REDUCE_ONLINE_SOFTMAX,
    REDUCE_SCAN,
    REDUCE_SORT,
} ReductionType;

const char *reduction_type_name(ReductionType type); /* Inductor's */

typedef enum { HINT_DEFAULT, HINT_INNER, HINT_OUTER, HINT_OUTER_TINY } ReductionHint;

/* The loops of an operation as Inductor first traces them: neither ordered nor merged. */
typedef struct {
    SizeList ranges, reduction_ranges; /* with their sizes of 1 */
    LoopBody body;                     /* without them. The store is the last access */
    /* What it computes over the body's variables, operands first; the value is the last. Indices
     * are as before they were simplified, and those that can be worked out are not loaded. */
    const Calc *const *steps;
    int step_count;
} LoweredLoops;

typedef struct {
    OperationKind kind;
    Device device;
    NodeId maker;           /* being lowered when its loop body, or its call, was made */
    const char *maker_name; /* in the FX graph: it may be a getitem, or "output" */
    IdList nodes;           /* that it computes, in the graph's order */
    IdList outputs;         /* buffers; loops have one */
    bool is_guess;          /* the model does not know its operator, or its shapes */
    int foreach_group;      /* counting from 1; or 0 */

    /* Of loops. */
    LoweredLoops loops;
    ReductionType reduction;
    ReductionHint hint;
    Dtype source_dtype; /* of what is reduced */
    int result_index;   /* which of its reduction's several results it stores */
    bool is_split_scan;
    /* Of the first half of a split reduction that can be undone: the loops before the split, which
     * store contiguously, and the length of a part. Else NULL. */
    const LoweredLoops *unsplit;
    Size split_size;

    /* Of the others. */
    IdList inputs;      /* buffers, each read whole */
    const char *callee; /* aten::mm */
    const char *why;    /* a clause that says why a fallback is one; or NULL */
    bool has_side_effects;

    IdList waits_for; /* buffers that must be written first, though it does not read them */
} LoweredOperation;

typedef struct LoweredGraph {
    const Graph *graph;
    ValueTable *values;
    IndexScope *scope; /* the value table's */
    Arena arena;
    VEC(LoweredBuffer) buffers;
    VEC(LoweredOperation) operations;
    IdList outputs; /* for each of the graph's results, a buffer or -1 */
    int foreach_group_count;
    bool is_backward;
    StringList notes; /* what was assumed or guessed, as sentences */
} LoweredGraph;

/* Lowers a post-grad graph, which must outlive the result, as must its values. It cannot fail: what
 * the model does not understand becomes a fallback that is marked as a guess. */
void lowered_graph_build(LoweredGraph *lowered, const Graph *graph, ValueTable *values,
                         const Settings *settings);
void lowered_graph_free(LoweredGraph *lowered);

/* The `loops` stage. Adds to `line_nodes` the node of each line, or none. */
void lowered_graph_print(const LoweredGraph *lowered, Buffer *out, IdList *line_nodes);

static inline bool operation_is_loops(const LoweredOperation *operation)
{
    return operation->kind < OPERATION_LIBRARY;
}

static inline bool operation_is_call(const LoweredOperation *operation)
{
    return operation->kind >= OPERATION_LIBRARY && operation->kind <= OPERATION_PICK;
}

/* Whether a step has that name: "masked", "sort", "exp". */
bool lowered_loops_have(const LoweredLoops *loops, const char *name);
