/* A launch plan: the launches of one kind of call, in order, with each buffer as a slot and an
 * offset. Running it looks at no graph. It only fills in the slots' addresses, and launches.
 *
 * It holds plain numbers, those of the last call that it was fitted to. Its sizing says which other
 * calls it serves, and its patches which of the numbers then change. */
#pragma once

#include "codegen/irscope.h"
#include "codegen/launch/sizing.h"
#include "codegen/modules/backend.h"

typedef enum {
    SLOT_INPUT,
    SLOT_CONSTANT, /* its bytes never change, so they may be packed or uploaded once */
    SLOT_SIZES,    /* Longs that the plan holds, and patches */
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
    int first_launch, last_launch; /* that need it */

    char *bytes; /* a constant's always, and the others' during a run */
    char *given; /* what the caller gets, if it is a result */

    bool is_on_gpu; /* `bytes` is an address there. Whoever sets that sets this */
    bool is_staged; /* its twin is a copy, for this run */
    char *twin;     /* where a GPU's kernels find it */
} PlanSlot;

typedef struct {
    int64_t slot, offset;
} SlotOffset;

typedef struct {
    Routine *routine; /* or NULL */
    Tile whole;
    int64_t work; /* threads share it if that is PARALLEL_WORK or more */
    bool is_epilogue, has_vector_rows;

    /* On a GPU. */
    GpuShape shape;
    int stage_count;
    size_t scratch_size;

    NestCode code;
    PreparedRoutine *prepared; /* NULL while the routine has new sizes */
} LaunchNest;

typedef struct {
    Position position;
    const char *message;
} LaunchFault;

/* A kernel with all that it needs to run. */
typedef struct {
    int kernel;     /* its number, or -1 if it has only routines */
    bool may_chain; /* it is a convolution, with at most an epilogue that leaves its image alone */
    uint32_t written_buffers; /* a bit for each, of the first LINK_BUFFER_LIMIT */
    int nest_count, buffer_count, parameter_count, fault_count;
    LaunchNest *nests;
    SlotOffset *buffers;
    LaunchFault *faults;

    KernelArguments arguments;
    int32_t *gpu_fault; /* where its nests report on a GPU */
    int follower_count; /* the launches after it that it runs with: see chains.h */
    void *origin;       /* for whoever watches the machine */
} Launch;

typedef struct {
    int slot;
    DLTensor tensor; /* with no data */
} PlanOutput;

/* One of a plan's numbers that could hang on the call's. */
typedef struct {
    int64_t *number;
    LaunchNest *nest; /* whose routine has it, or NULL */
} PlanField;

typedef VEC(PlanField) PlanFields;

typedef struct {
    PlanField field;
    int32_t place; /* in the sizing's table */
} PlanPatch;

/* Zeroed, it is empty and ready. */
typedef struct {
    Arena arena;
    VEC(PlanSlot) slots;
    VEC(Launch) launches;
    VEC(PlanOutput) outputs;
    size_t workspace_size;
    bool runs_once; /* it does frozen work */

    int64_t gpu_serial; /* by which its CUDA graphs are known; 0 until it has been there */
    bool has_run_on_gpu, defies_capture;

    Sizing sizing;
    VEC(PlanPatch) patches;
    NumberList fitted; /* the numbers of the call */
    bool has_new_routines;
} LaunchPlan;

typedef enum { FIT_DONE, FIT_REFUSED, FIT_TOO_LARGE } PlanFit;

/* To a call of its kind that has these numbers. A refusal leaves it as it was. */
PlanFit launch_plan_fit(LaunchPlan *plan, const NumberList *given);
/* Gives the slots in the workspace their places, each of which is used again once its last launch
 * is over. False if the plan needs more memory than the machine has. */
bool launch_plan_place(LaunchPlan *plan);
/* Appends them, always in one order. */
void launch_plan_list_fields(LaunchPlan *plan, PlanFields *fields);
void launch_plan_free(LaunchPlan *plan);

/* A long stride, so that the calls after one small seed never come to another. */
static inline uint64_t seed_after(uint64_t seed)
{
    return seed + UINT64_C(0x9E3779B97F4A7C15);
}
