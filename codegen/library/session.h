/* What the routines of the library module share. A session runs one routine at a time, and
 * whatever fails says why in its diagnostic. */
#pragma once

#include "codegen/launch/threads.h"
#include "codegen/library/copy.h"
#include "codegen/library/micro/product.h"
#include "codegen/library/weights.h"

/* An operand as it is given, and as it is computed with: in place, or as a copy in the scratch. */
typedef struct {
    RoutineOperand given, used;
    bool is_copied;
    size_t offset;
} StagedOperand;

/* Of the stages, in one run. One that is not of Floats is reached through element_at. */
typedef struct {
    float *result, *left, *right, *values;
    const void *bias;
    const Epilogue *epilogue; /* or NULL */
    void *notes;              /* for what threads find out */
    void *const *buffers;     /* the kernel's, for operands that have no stage */
    bool has_packed_right;
} Operands;

/* One way to do one kind of routine. */
typedef struct {
    /* Sets up the stages, the plan, and the size of the packed weight. */
    bool (*prepare)(PreparedRoutine *prepared);
    bool (*run)(const PreparedRoutine *prepared, const Operands *at);
    /* NULL if it takes `right` as it is. */
    bool (*pack)(const PreparedRoutine *prepared, float *packed, float *weight);
    bool runs_epilogue; /* on each part of the result, while that is in the cache */
    bool fixes_threads; /* it runs on as many as it was prepared for, and never on fewer */
    /* NULL if it takes any operands. Those that it refuses are left to `fallback`. */
    bool (*accepts)(const PreparedRoutine *prepared, const Operands *at);
    Method fallback;
    /* Whole lines of a convolution's result, counted through the batch, on this thread; or NULL. */
    void (*run_lines)(const PreparedRoutine *prepared, const Operands *at, ThreadShare lines);
    /* What each thread does of a run in which it waits for no other; or NULL. */
    void (*run_share)(const PreparedRoutine *prepared, const Operands *at);
    bool keeps_dtype; /* its packed weight is hardly larger than the one that is given */
} Algorithm;

extern const Algorithm direct_product, batched_product, grouped_product, row_order,
    direct_convolution, streamed_product, depthwise_convolution, depthwise_weight_gradient,
    winograd_convolution, banded_attention, attention_gradient, tapped_weight_gradient,
    winograd_weight_gradient;

struct LibrarySession {
    Diagnostic *diagnostic; /* of the call at hand */
    struct Vendor *vendor;
    WeightStore *weights;
    const Micro *micro;
    bool multiplies_pairs; /* the processor has AVX512-BF16 */
    bool has_tiles;        /* and AMX, which only oneDNN uses */
    int thread_count;      /* at most: a run takes no more than are then offered */
    char *scratch;         /* as large as any one routine needs */
    size_t scratch_size;
    Map routines; /* from a normalised Routine to its PreparedRoutine */
    Arena arena;
};

struct PreparedRoutine {
    LibrarySession *session;
    Routine routine;
    StagedOperand result, left, right, bias, values;
    const Algorithm *algorithm;
    void *plan; /* the algorithm's own */
    int thread_count;
    PreparedRoutine *stand_in; /* the next of those that run in its place, each made at need */
    bool is_stand_in;
    size_t scratch_size, packed_size;
    size_t scratch_start;  /* 0, but that the links of a chain have a part each */
    bool uses_tiles;       /* oneDNN does it on AMX, and takes its BFloat16s as they are */
    bool packs_as_it_goes; /* unless its weight is kept, it takes that as it is */
    size_t packed_offset;  /* in the scratch, of a weight that must be packed for every run */
    const void *format;    /* oneDNN's, of the packed weight */
};

#define NEW_PLAN(prepared, Type) \
    ((Type *)((prepared)->plan = ARENA_NEW(&(prepared)->session->arena, Type, 1)))

/* Not zeroed, and aligned for any vector. */
void *session_allocate(const LibrarySession *session, size_t size);
bool session_grow_scratch(LibrarySession *session, size_t size);
/* Gives the offset of a part of the scratch that is the routine's while it runs. */
size_t session_reserve(PreparedRoutine *prepared, size_t size);
float *session_scratch(const PreparedRoutine *prepared, size_t offset);
/* The same for `size` Floats for each thread. It rounds that up. */
size_t session_reserve_desks(PreparedRoutine *prepared, int64_t *size);
float *session_desk(const PreparedRoutine *prepared, size_t offset, int64_t size); /* this one's */

/* These two keep its dtype if they leave it in place. The rest are of Floats, or say so. */
StagedOperand stage_in_place(const RoutineOperand *given);
StagedOperand stage_own_dtype(PreparedRoutine *prepared, const RoutineOperand *given,
                              int innermost);
/* With any strides. */
StagedOperand stage_floats(PreparedRoutine *prepared, const RoutineOperand *given);
/* In place if it can be. Where `used` is the larger, the rest of it is zero. */
StagedOperand stage_as(PreparedRoutine *prepared, const RoutineOperand *given, RoutineOperand used);
/* The same, but of the dtype that `used` has. */
StagedOperand stage_exactly(PreparedRoutine *prepared, const RoutineOperand *given,
                            RoutineOperand used);
/* Dense and row-major. One that is left out stays so. */
StagedOperand stage_rows(PreparedRoutine *prepared, const RoutineOperand *given);
/* With the last dimension dense, and the others as they are if it is so already. */
StagedOperand stage_lines(PreparedRoutine *prepared, const RoutineOperand *given);
StagedOperand stage_channels_last(PreparedRoutine *prepared, const RoutineOperand *given);
/* Where the operand is computed with, or NULL if it is left out. */
float *stage_address(const PreparedRoutine *prepared, const StagedOperand *stage,
                     void *const *buffers);
/* The same, having copied it there. */
float *stage_read(const PreparedRoutine *prepared, const StagedOperand *stage,
                  void *const *buffers);
void stage_write(const PreparedRoutine *prepared, const StagedOperand *stage, void *const *buffers);
/* Stages all that it reads, and finds its packed weight. */
bool session_read_operands(const PreparedRoutine *prepared, void *const *buffers,
                           const Epilogue *epilogue, Operands *at);

/* The sums of a tile of the result are complete. A narrow result is rounded from those at `sums`,
 * and then the epilogue runs. */
void session_finish(const PreparedRoutine *prepared, const Operands *at, Tile tile,
                    const float *sums, int64_t pitch);

/* For a run that starts now. */
int session_count_threads(const LibrarySession *session);
/* Has every thread do `work`, or only this one. */
void session_share(void (*work)(const PreparedRoutine *, const Operands *),
                   const PreparedRoutine *prepared, const Operands *at, bool threads_pay);

/* The `index`th of `count` nearly equal parts of `total` starts here. */
static inline int64_t part_start(int64_t total, int64_t index, int64_t count)
{
    return total * index / count;
}

static inline int64_t divide_up(int64_t total, int64_t size)
{
    return (total + size - 1) / size;
}

static inline void epilogue_run(const Operands *at, Tile tile)
{
    if (at->epilogue && tile.row_begin < tile.row_end && tile.column_begin < tile.column_end)
        at->epilogue->run(at->epilogue->state, at->buffers, &tile);
}
