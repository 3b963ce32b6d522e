/* What the files of lowering share.
 *
 * A nest is made by asking for the element that it stores. Each operator's lowering asks in turn
 * for elements of its arguments, until the question reaches a storage that is in memory. So nothing
 * between is stored, and an element that is needed at two places is computed at both. */
#pragma once

#include "codegen/loops/index.h"
#include "codegen/lower/lower.h"

/* The member that writes a storage. */
typedef struct {
    const Member *member;
    int result;
    bool is_wanted, is_stored;    /* in memory: in the end; by the nests so far */
    bool is_result;               /* of the kernel */
    const Tensor *means, *scales; /* of a group norm, by image and channel, if they are stored */
} Maker;

typedef VEC(Maker *) MakerList;

static inline const Tensor *maker_tensor(const Maker *maker)
{
    return maker->member->results[maker->result].tensor;
}

static inline bool is_empty(const Tensor *tensor)
{
    return size_is(tensor_numel(tensor), 0);
}

/* A lowering may find that the nest's loops do not suit it. The nest is then made again. */
typedef struct {
    enum { CHANGE_NONE, CHANGE_CUT, CHANGE_SPLIT } kind;
    int loop;
    Size at; /* the first iteration of the second nest; the extent of the new inner loop */
} LoopChange;

typedef struct {
    const KernelOps *ops;
    LowerOptions options;
    Kernel *kernel;
    Diagnostic *reason;
    bool is_refused;
    bool is_tangled;  /* its reductions or scans cannot share a nest */
    bool keeps_apart; /* the result of each is then stored, by a nest of its own */
    bool stores_rows; /* what the first reduction takes is stored first */
    int walk_count;
    const Maker *passer; /* a sum that stores its operand on the way through it, or NULL */
    Maker *makers;       /* in the order of the members */
    int maker_count;
    Map makers_by_storage, buffers;

    /* Of the nest at hand. */
    StepBuilder builder;
    Map elements, sweeps;
    Buffer key;
    LoopChange change;
    int depth;
    const Maker *maker; /* whose lowering is running */
    int fold_count;     /* that this lowering has begun */
} Lowering;

/* The element at `at`, in any dtype, of the member's result that `lowering->maker` names. */
typedef StepId OpLowering(Lowering *lowering, const Member *member, const Index *at);
/* Adds the nests that store all the member's results. */
typedef void WholeLowering(Lowering *lowering, const Member *member);
OpLowering lower_formula;
#define X(name, work, function) OpLowering function;
#define WHOLE(name, work, function) WholeLowering function;
#include "ir/operator_lowerings.def"
#undef X

/* nests.c */

/* The places of a shape, and what is done at each. */
typedef struct {
    const Tensor *shape;
    void (*visit)(Lowering *lowering, const void *state, const Index *at);
    const void *state;
    uint64_t serial_dims; /* along which the places are visited in row-major order */
} ElementWalk;

void lower_walk(Lowering *lowering, ElementWalk walk);
/* Adds the nests that store the makers' tensors, which broadcast to the shape of the first. */
void lower_nests(Lowering *lowering, const MakerList *makers);
/* These two are for a walk that may come back to a place. The element is in its working dtype. */
StepId lower_reload(Lowering *lowering, const Tensor *tensor, const Index *at);
void lower_overwrite(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element);
void lower_store(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element);
/* Only a GPU has this. If `counts` is true, the element replaces what is there, or else is merged
 * with it atomically by `combine`. */
void lower_send(Lowering *lowering, const Tensor *tensor, const Index *at, StepId element,
                StepId counts, FormulaOp combine);
/* Nests that fill `to` with a number, or with a tensor that broadcasts to it. */
void lower_fill(Lowering *lowering, const Tensor *to, Datum from);
/* A contiguous tensor that lives as long as the kernel runs. */
Tensor *lower_temporary(Lowering *lowering, Dtype dtype, const Size *sizes, int rank);

/* overwrites.c: whether the nests may store to the tensors that the kernel changes in place. */
bool lower_overwrites_safely(const Lowering *lowering);

/* epilogue.c */

/* How many columns the nest at that place must have to be an epilogue; 0 if it cannot be one. */
Size epilogue_columns(const Kernel *kernel, int nest);
/* Makes the kernel's last nest an epilogue, if it can be. */
void epilogue_attach(Lowering *lowering);
/* Gives the maker that the routine now stores: its own, or that of an activation which it takes. */
Maker *epilogue_activate(Lowering *lowering, Maker *maker, Routine *routine);

/* element.c */

/* These give up on the kernel, and return a step that will do until the lowerings have unwound. */
StepId lower_refuse(Lowering *lowering, const Member *member, const char *cause);
StepId lower_tangle(Lowering *lowering);
bool lower_is_abandoned(const Lowering *lowering);

Maker *lower_maker(const Lowering *lowering, const Tensor *tensor); /* or NULL */
int lower_buffer(Lowering *lowering, const Tensor *tensor, bool is_written);
Index lower_address(Lowering *lowering, const Tensor *tensor, const Index *at);
/* A copy of `count` indices, or that many zeros if `at` is NULL. */
Index *lower_indices(Lowering *lowering, const Index *at, int count);

StepId lower_result(Lowering *lowering, const Maker *maker, const Index *at);
StepId lower_element(Lowering *lowering, const Tensor *tensor, const Index *at);
/* The same in the tensor's working dtype. */
StepId lower_working(Lowering *lowering, const Tensor *tensor, const Index *at);
/* Of the tensor as it is broadcast to a shape of `rank` dimensions. */
StepId lower_broadcast(Lowering *lowering, const Tensor *tensor, const Index *at, int rank);
/* An argument that is a number, which is a parameter unless the graph has it as a constant. */
StepId lower_number(Lowering *lowering, const Member *member, int argument, Dtype dtype);
StepId lower_size(Lowering *lowering, Size size, Dtype dtype);
void lower_require(Lowering *lowering, StepId condition, const char *cause);

/* These two may ask for other loops, in which the answer is linear or constant. */
void lower_divide(Lowering *lowering, Index index, Size divisor, Index *quotient, Index *remainder);
StepId lower_is_below(Lowering *lowering, Index index, Size bound);
StepId lower_is_within(Lowering *lowering, Index index, Size size); /* at least 0, and below it */
/* Row-major, of the element at `at` in one shape, and back. */
Index lower_flatten(Lowering *lowering, const Index *at, const Size *sizes, int rank);
Index *lower_unflatten(Lowering *lowering, Index flat, const Size *sizes, int rank);

/* lowerings_gather.c */

static inline bool holds_indices(const Tensor *tensor)
{
    return tensor->dtype == DTYPE_LONG || tensor->dtype == DTYPE_INT;
}

/* A place that data gives. One that is out of range is a fault, and 0 stands in for it. */
typedef struct {
    Index place;
    StepId fits;
} Checked;

Checked lower_checked(Lowering *lowering, StepId given, Size size, bool counts_from_end);

/* lowerings_scan.c */

/* `op` over the elements so far along a serial loop, which is NO_LOOP if there is only one. */
StepId lower_running(Lowering *lowering, int loop, FormulaOp op, StepId element);

/* lowerings_search.c */

/* Which of the runs that end at `ends`, a sorted vector, holds the place; their number if none. */
StepId lower_find_run(Lowering *lowering, const Tensor *ends, Index place);

/* lowerings_normalize.c */

/* Whether it is a group norm whose groups are a few elements of each of many pixels. */
bool lower_wants_statistics(const Lowering *lowering, const Maker *maker);
/* Adds the nests that store its means and scales. */
void lower_statistics(Lowering *lowering, Maker *maker);

/* lowerings_runs.c */

WholeLowering lower_runs;

/* lowerings_part.c */

/* The same result as lower_part's, as a copy of self that the part is then written into. */
WholeLowering lower_part_of_copy;

/* lowerings_resize.c */

/* A pass along each dimension, with its weights worked out once. */
WholeLowering lower_antialiased;

/* fold.c */

/* A reduction under way. */
typedef struct {
    int sweep;  /* 0 if it needs no loop */
    Size count; /* of its elements */
    Index *at;  /* of the element that one iteration takes */
} Fold;

/* Over the dimensions that have a bit in `dims`. In the others it stays at `at`. */
Fold fold_begin(Lowering *lowering, const Size *sizes, int rank, uint64_t dims, const Index *at);
/* Gives the reduction of `element`, in its working dtype. */
StepId fold_end(Lowering *lowering, const Fold *fold, FormulaOp op, StepId element);
/* The op that does its work in that dtype: a sum of Bools is an `or`. */
FormulaOp fold_op(FormulaOp op, Dtype dtype);
/* What `op` gives of no elements. */
Datum fold_identity(FormulaOp op, Dtype dtype);

/* Of a tensor's elements as `real`, over `dims`: their mean, and that of their squared distances
 * from `centre`, with `correction` taken off the count. */
StepId fold_mean(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                 Dtype real);
StepId fold_spread(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                   StepId centre, double correction);
/* The mean again, as the first element plus the mean distance from it. Equal elements then give it
 * exactly, where a rounded sum would leave them a spread that a norm magnifies. */
StepId fold_centre(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                   Dtype real);

typedef struct {
    StepId mean, variance;
} Moments;

/* In Double, as PyTorch does on the CPU: a deviation may fit where its square does not. */
Moments fold_moments(Lowering *lowering, const Tensor *tensor, uint64_t dims, const Index *at,
                     double correction);

/* routines.c */

/* False if the member is no work for the library. With no nest to fill in, it only asks. */
bool lower_routine(Lowering *lowering, const Member *member, Nest *nest);
/* The padding before one spatial dimension of a convolution. */
Size convolution_padding(const Member *member, int axis);
/* Whether its groups, bias, strides and padding are such as PyTorch accepts. */
bool convolution_is_proper(const Member *member);
