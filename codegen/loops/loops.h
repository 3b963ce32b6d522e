/* The loop IR: what a kernel computes, with no operators, views, broadcasting or promotion left.
 *
 * A kernel is a list of nests over flat buffers. A nest has outer loops, whose iterations do not
 * depend on each other, so a back end may spread them over lanes and threads as it likes. Inside
 * those it may have sweeps, one after another: inner loops that reduce a row, or that store one.
 * A softmax is two sweeps that reduce and one that stores.
 *
 * The loops of a sweep may be serial, and then one thread takes their iterations in order. That is
 * how a scatter gives the same result at every run: those along which two stores could meet are
 * serial, and the others are outer loops as usual. On a GPU, where that may leave too few threads,
 * a team can share a scan, and stores that meet can be atomic.
 *
 * A nest's steps form a graph with no branches, in which each names earlier ones. Where a step
 * runs follows from the loops that it depends on, and nest_place works that out.
 *
 * Sizes that hang on the call are parameters, so that one compiled kernel serves all calls whose
 * kernels read the same. Lowering only asks questions of sizes (ir/size.h), so a kernel is right
 * for every call that meets the guards of their scope.
 *
 *     operators --lower/--> nests --schedule.c--> ordered, merged loops --expand.c--> back end */
#pragma once

#include "codegen/loops/routine.h"
#include "ir/graph.h"

typedef int32_t StepId; /* its place in its nest */

enum { NO_LOOP = -1, LOOP_LIMIT = 64, BAND_ROWS = 64 };

/* A loop's counter, or else the value of a Long step, times a stride. */
typedef struct {
    int loop;
    StepId step;
    Size stride; /* never 0; a guard holds it to its sign, and 1 and -1 are plain numbers */
    Size count;  /* while lowering: the counter or value is at least 0, and less than this */
} Term;

/* The offset plus the sum of the terms. Zeroed, it is 0. */
typedef struct {
    Size offset;
    int count;
    Term *terms;
} Index;

typedef enum {
    STEP_CONSTANT,
    STEP_PARAMETER, /* a number that the call gives */
    STEP_INDEX,     /* the value of its index */
    STEP_LOAD,
    STEP_STORE,  /* on a GPU: only if a second operand is true; merged atomically by any `op` */
    STEP_CAST,   /* as element_convert does it */
    STEP_APPLY,  /* a FormulaOp, on operands of one working dtype (and a select's Bool) */
    STEP_REDUCE, /* `op` over all of a sweep, starting from `number`; it is ready after the sweep */
    STEP_SCAN,   /* the same, of the iterations so far */
    STEP_REQUIRE, /* reports a fault unless its operand is true; the nest goes on either way */
    STEP_WHILE,   /* its operand stays false once it is, and the rest of the sweep then adds nothing
                   */
    STEP_FETCH,   /* asks the cache for what a load of its index would take */
    /* Only expand.c makes these. */
    STEP_MULTIPLY_ADD, /* a * b + c, rounded once or twice */
    STEP_POWER_OF_TWO, /* 2^n, of the Float 2^23 + 127 + n, for an n from -126 to 127 */
} StepKind;

typedef struct {
    StepKind kind;
    FormulaOp op;
    Dtype dtype; /* whose values it can take; it is held in that dtype's working dtype */
    int operand_count;
    StepId operands[3];
    int slot; /* its buffer, parameter or fault; the sweep of a reduction; the loop of a scan */
    Datum number;
    Index index;
    bool is_approximate; /* fast_math lets this function be less exact */
    bool is_ordered;     /* an access that is made in every iteration of the serial loops */
    NodeId node;         /* that it comes from */

    /* From nest_place. */
    uint64_t loops; /* a bit for each that its value depends on */
    int sweep;      /* that it runs in, or 0 */
    bool varies;    /* from lane to lane */
} Step;

/* Steps, from `first` up to `end`. */
typedef struct {
    StepId first, end;
} Steps;

typedef struct {
    Size extent;
    int sweep;      /* 0 for an outer loop */
    bool is_serial; /* a scan or a scatter runs along it, in order */
    bool is_banded; /* one thread takes each run of BAND_ROWS iterations, in order */
    bool is_vector; /* either the last outer loop is, or the last loop of each sweep */
    /* The second of two serial loops, whose iterations need only those of the first to be in
     * order. A GPU's block shares it, and meets after it. */
    bool is_lockstep;
} Loop;

/* How a nest uses the machine. Any choice gives the same results, but for the order of sums. */
typedef struct {
    int width;        /* how many registers one trip of a vector loop fills */
    bool is_parallel; /* threads share the first outer loop */
    /* The last two loops go in squares of a vector's side, which are transposed in registers.
     * On a GPU, a warp takes a patch of them. */
    bool is_tiled;

    /* On a GPU, where `width` counts the elements of a pack. */
    bool is_split; /* several blocks share each row */
    bool has_long_indices;
} Tactics;

/* A routine's operand, in sizes that may hang on the call. */
typedef struct {
    Dtype dtype;
    int buffer, rank;
    Size sizes[ROUTINE_RANK_LIMIT], strides[ROUTINE_RANK_LIMIT];
} OpenOperand;

/* In steps, of which a core does some tens a nanosecond. Waking threads takes microseconds. */
enum { PARALLEL_WORK = 1 << 16 };

typedef struct {
    /* Once it is scheduled: the outer loops, of which there is at least one, then those of each
     * sweep. The steps are in the order in which they run. */
    VEC(Loop) loops;
    VEC(Step) steps;
    Tactics tactics;
    Size work; /* that threads could share */
    /* Its two loops are the rows and columns of the result of the routine just before it, which
     * calls it on each tile. */
    bool is_epilogue;
    int walk; /* a number that it shares with the other parts of its shape, or 0 */

    Routine *routine;      /* that stands in for all of the above, or NULL */
    OpenOperand *operands; /* of which the routine has the values */
    NodeId node;           /* that the routine comes from */
} Nest;

/* A place in a storage. */
typedef struct {
    Storage *storage;
    Size byte_offset;
    bool is_written;
} KernelBuffer;

typedef struct {
    const SizeExpr *size; /* NULL for a number that is no size */
    Datum value;
} KernelParameter;

typedef struct {
    NodeId node;
    const char *cause;
} Fault;

typedef struct {
    Arena arena;
    SizeScope sizes; /* of the plain numbers that kernel_bind makes parameters */
    NodeId node;     /* the group or operator that it runs */
    bool is_for_gpu;
    int number; /* among the kernels that are compiled or shown together */
    VEC(KernelBuffer) buffers;
    VEC(KernelParameter) parameters;
    VEC(Fault) faults;
    VEC(const Tensor *) made; /* its results and temporaries, which need bytes before it runs */
    VEC(Nest) nests;
} Kernel;

void kernel_free(Kernel *kernel);
void nest_free(Nest *nest);

/* Orders, merges and vectorises the loops. No loop is merged around one of `columns` iterations,
 * unless that is 0. False if a reduction would have to run inside another, or more often than it
 * has results where `is_strict`. */
bool nest_schedule(Nest *nest, Kernel *kernel, Size columns, bool is_strict);
/* Keeps the loops in `order`, and drops the terms of the others. */
void nest_arrange_loops(Nest *nest, const int *order, int count);
/* Places the steps of a nest whose loops are settled, and sets its work and its tactics. */
bool nest_choose_tactics(Nest *nest, Arena *arena);
/* Drops the steps that nothing needs, and fills in and sorts by where the others run. False if
 * one would have to run in two sweeps at once. */
bool nest_place(Nest *nest, Arena *arena);
/* Keeps a costly value that two sweeps need in the place where the later one stores. */
void nest_stash(Nest *nest, Arena *arena);
/* Lists the parameters. With `all_sizes`, the sizes that never change become parameters too. */
void kernel_bind(Kernel *kernel, bool all_sizes);
/* Records guards that admit no other sizes than it has. */
void kernel_fix_sizes(Kernel *kernel);
/* Puts the operands' present values in the routine, and schedules it. */
void nest_settle_routine(Nest *nest);
/* Rewrites the steps that machines lack, or that are worth inlining, as simpler ones. A GPU has
 * its own exp, tanh and erf. */
void kernel_expand(Kernel *kernel);

typedef enum { USE_NONE, USE_READS, USE_WRITES } NestUse;

/* A routine is taken to write each of its operands that the kernel does. */
NestUse nest_use(const Kernel *kernel, const Nest *nest, const Storage *storage);

/* Of the function that a back end makes of it. */
static inline void kernel_name_nest(const Kernel *kernel, int nest, Buffer *out)
{
    buffer_truncate(out, 0);
    buffer_printf(out, "kernel_%d_nest_%d", kernel->number, nest);
}

/* In the call at hand. It needs no guard, since a launch asks again. */
static inline bool nest_pays_for_threads(const Nest *nest)
{
    return nest->work.value >= PARALLEL_WORK;
}

static inline bool nest_is_banded(const Nest *nest)
{
    return nest->loops.count > 1 && nest->loops.items[nest->loops.count - 2].is_banded;
}

static inline bool step_has_access(const Step *step)
{
    return step->kind == STEP_LOAD || step->kind == STEP_STORE;
}

static inline bool step_is_guarded_store(const Step *step)
{
    return step->kind == STEP_STORE && step->operand_count > 1;
}

/* Whether a scheduled nest has a sweep that one thread must take alone, as it goes back to memory
 * that it has written. */
static inline bool nest_is_sequential(const Nest *nest)
{
    bool is_ordered = false;
    FOR_EACH (step, &nest->steps)
        is_ordered |= step->is_ordered && step->sweep;
    return is_ordered;
}

/* Whether it gives no value, and runs for what it does. */
static inline bool step_has_effect(const Step *step)
{
    return step->kind == STEP_STORE || step->kind == STEP_REQUIRE || step->kind == STEP_WHILE ||
           step->kind == STEP_FETCH;
}

static inline bool step_accumulates(const Step *step)
{
    return step->kind == STEP_REDUCE || step->kind == STEP_SCAN;
}

static inline bool step_is_function(const Step *step)
{
    return step->kind == STEP_APPLY && step->op >= FORMULA_MOD && step->op != FORMULA_SELECT;
}

static inline Size index_loop_stride(const Index *index, int loop)
{
    for (int i = 0; i < index->count; i++) {
        if (index->terms[i].loop == loop)
            return index->terms[i].stride;
    }
    return size_of(0);
}

/* Whether the lanes of an access in a scheduled nest lie apart. */
bool step_is_scattered(const Nest *nest, const Step *step);

/* Whether it loads elements that lie side by side along `across`, and not along the last loop. */
static inline bool step_is_transposed(const Nest *nest, const Step *step, int across)
{
    for (int i = 0; i < step->index.count; i++) {
        if (step->index.terms[i].loop == NO_LOOP)
            return false;
    }
    return step->kind == STEP_LOAD && index_loop_stride(&step->index, across).value == 1 &&
           index_loop_stride(&step->index, nest->loops.count - 1).value > 1;
}

/* Whether a scheduled nest only copies the start of one buffer to another: it loads in its first
 * step and stores in its second. Its code does nothing if the two are at one address. */
static inline bool nest_is_copy(const Nest *nest)
{
    const Step *steps = nest->steps.items;
    bool copies = nest->steps.count == 2 && nest->loops.count == 1 && steps[0].kind == STEP_LOAD &&
                  steps[1].kind == STEP_STORE && steps[0].dtype == steps[1].dtype;
    for (int i = 0; copies && i < 2; i++)
        copies = steps[i].index.count == 1 && size_same(steps[i].index.offset, size_of(0)) &&
                 size_same(steps[i].index.terms[0].stride, size_of(1));
    return copies;
}

/* The loops of a sweep of a scheduled nest start here, and end where those of the next start. */
static inline int nest_first_loop(const Nest *nest, int sweep)
{
    int loop = 0;
    while (loop < nest->loops.count && nest->loops.items[loop].sweep < sweep)
        loop++;
    return loop;
}

/* The parameter that holds a size, or -1 if it is a plain number. */
static inline int kernel_parameter(const Kernel *kernel, Size size)
{
    for (int i = 0; size.expr && i < kernel->parameters.count; i++) {
        if (kernel->parameters.items[i].size == size.expr)
            return i;
    }
    return -1;
}

/* Whether a step at the start of a nest can run once, before an outer loop that has the lanes. */
static inline bool step_precedes_lanes(const Step *step)
{
    return !step->varies && !step->sweep;
}
