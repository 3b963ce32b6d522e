/* The loop IR: what a fused group computes, with no operators, broadcasting or promotion left.
 *
 * A kernel is a list of loop nests over flat buffers. A nest's body is a straight line of typed
 * steps, each of which names earlier ones, and every address is linear in the loop counters. No
 * iteration depends on another, so a back end may spread them over lanes and threads as it likes.
 *
 *     group --lower.c--> nests --schedule.c--> ordered, merged loops --expand.c--> back end */
#pragma once

#include "ir/graph.h"

typedef int32_t StepId; /* its place in its nest */

typedef enum {
    STEP_CONSTANT,
    STEP_LOAD,
    STEP_STORE,
    STEP_CAST,  /* as element_convert does it */
    STEP_APPLY, /* a FormulaOp, on operands of one working dtype (and a select's Bool) */
    /* Only expand.c makes these. */
    STEP_MULTIPLY_ADD, /* a * b + c, rounded once or twice */
    STEP_POWER_OF_TWO, /* of a Float that is a whole number from -126 to 127 */
} StepKind;

/* The element at offset + the sum of each loop's counter times its stride. */
typedef struct {
    int buffer;
    int64_t offset;
    int64_t *strides;
} Access;

typedef struct {
    StepKind kind;
    FormulaOp op;
    Dtype dtype; /* whose values it can take; it is held in that dtype's working dtype */
    int operand_count;
    StepId operands[3];
    NodeId node;  /* that it comes from */
    Datum number; /* of a constant */
    Access access;
} Step;

typedef struct {
    int loop_count; /* outermost first; at least one once it is scheduled */
    int64_t *extents;
    bool is_parallel; /* there is enough work to share the outermost loop among threads */
    VEC(Step) steps;
} Nest;

typedef struct {
    ValueId value;        /* in the group's subgraph */
    const Tensor *layout; /* a number is passed as a tensor with no dimensions */
    bool is_output;
} KernelBuffer;

/* The buffers are the group's outputs, then its inputs, then any tensor constants. */
typedef struct {
    Arena arena;
    NodeId group;
    int number; /* among the kernels that are shown together */
    VEC(KernelBuffer) buffers;
    VEC(Nest) nests;
} Kernel;

void kernel_free(Kernel *kernel);

/* Whether it is a fuser's group, and its subgraph is at hand. */
bool node_is_fused_group(const Graph *graph, NodeId node);
/* Lowers and schedules a group for inputs of these dtypes, sizes and strides. The values of the
 * inputs, numbers included, are left open. False, with the reason, if it has no such kernel. */
bool kernel_lower(const Graph *graph, NodeId group, const Datum *inputs, const Map *tensors,
                  Kernel *kernel, Diagnostic *reason);
/* Appends bytes that are equal for two lists of inputs when one kernel serves both. */
void kernel_signature(NodeId group, const Datum *inputs, int count, Buffer *out);
void kernel_schedule(Kernel *kernel);
/* Rewrites the steps that machines lack, or that are worth inlining, as simpler ones. */
void kernel_expand(Kernel *kernel);
/* `line_nodes` gains the node that each printed line comes from. */
void kernel_print(const Kernel *kernel, const Graph *graph, Buffer *out, IdList *line_nodes);

static inline bool step_has_access(const Step *step)
{
    return step->kind == STEP_LOAD || step->kind == STEP_STORE;
}
