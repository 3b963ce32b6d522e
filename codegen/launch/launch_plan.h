/* A launch plan: the launches of one kind of call, in order, with each buffer as a slot and an
 * offset. Running it looks at no graph. It only fills in the slots' addresses, and launches. */
#pragma once

#include "codegen/irscope.h"
#include "codegen/modules/backend.h"

typedef enum {
    SLOT_INPUT,
    SLOT_CONSTANT, /* its bytes never change, so they may be packed or uploaded once */
    SLOT_OUTPUT,   /* the caller allocates it */
    SLOT_WORKSPACE,
    SLOT_LENT, /* by a run that has no plan of its own, and makes one for each launch */
} SlotKind;

/* What stands for a storage. */
typedef struct {
    SlotKind kind;
    size_t size;
    size_t start; /* in the workspace; of an input, its place among the call's tensors */
    bool is_read; /* for what it holds before the run */
    bool is_written, is_result;

    char *bytes; /* a constant's always, and the others' during a run */
    char *given; /* what the caller gets, if it is a result */
} PlanSlot;

typedef struct {
    int64_t slot, offset;
} SlotOffset;

typedef struct {
    Routine *routine; /* or NULL */
    Tile whole;
    bool is_parallel, is_epilogue;
    bool has_vector_rows;

    /* On a GPU. */
    GpuShape shape;
    int stage_count;
    size_t scratch_size;

    NestCode code;
    PreparedRoutine *prepared;
} LaunchNest;

typedef struct {
    Position position;
    const char *message;
} LaunchFault;

/* A kernel with all that it needs to run. */
typedef struct {
    int kernel; /* its number, or -1 if it has only routines */
    int nest_count, buffer_count, parameter_count, fault_count;
    LaunchNest *nests;
    SlotOffset *buffers;
    LaunchFault *faults;

    KernelArguments arguments;
    int32_t *gpu_fault; /* where its nests report on a GPU */
    void *origin;       /* for whoever watches the machine */
} Launch;

typedef struct {
    int slot;
    DLTensor tensor; /* with no data */
} PlanOutput;

/* Zeroed, it is empty and ready. */
typedef struct {
    Arena arena;
    VEC(PlanSlot) slots;
    VEC(Launch) launches;
    VEC(PlanOutput) outputs;
    size_t workspace_size;
    int64_t gpu_serial; /* by which a GPU knows it; 0 until it has been there */
} LaunchPlan;

static inline void launch_plan_free(LaunchPlan *plan)
{
    vec_free(&plan->slots);
    vec_free(&plan->launches);
    vec_free(&plan->outputs);
    arena_free(&plan->arena);
    *plan = (LaunchPlan){0};
}
