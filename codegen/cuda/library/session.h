/* What the routines on a GPU share. Preparing one settles where each operand is staged. A run only
 * puts work on the stream, once it has been made with those addresses, and so can be captured. */
#pragma once

#include "codegen/cuda/library/own_source.h"
#include "codegen/library/layout.h"
#include "codegen/library/micro/element.h"
#include "codegen/modules/gpu.h"
#include "ir/map.h"

/* Of every address that NVIDIA's libraries get, in bytes. Their fast kernels need it. */
enum { LIBRARY_ALIGNMENT = 16 };

struct LibrarySession {
    Gpu *gpu;
    Diagnostic *diagnostic; /* of the call at hand, for whatever fails */
    Arena arena;
    Map routines;
    Map weights;        /* the kept copy of each that is staged, by its address and both layouts */
    Map twins;          /* whether cuDNN got each small attention right */
    VEC(void *) blocks; /* on the device, where a captured run may still name any of them */
    char *scratch;
    size_t scratch_size;
    struct Cublas *cublas;
    struct Cudnn *cudnn;
    GpuProgram *programs[OWN_PROGRAM_COUNT];
    Map kernels; /* by name */
};

/* How an operand is computed with: as it is, or as a copy in the scratch. */
typedef struct {
    RoutineOperand layout;
    bool is_copied, needs_alignment;
    size_t offset;
    char *aligned; /* for a copy of one that is given at an odd address; made at need */
} DeviceOperand;

typedef struct {
    RoutineOperand layout;
    char *data; /* NULL if the operand is left out */
} DeviceView;

struct PreparedRoutine {
    LibrarySession *session;
    Routine routine;
    DeviceOperand stages[OPERAND_COUNT];
    bool (*run)(const PreparedRoutine *prepared, const DeviceView *at); /* by role */
    void *plan;
    char *scratch;
    size_t scratch_size;
};

#define NEW_PLAN(prepared, Type) \
    ((Type *)((prepared)->plan = ARENA_NEW(&(prepared)->session->arena, Type, 1)))

/* Whether that operand of an attention has a row for each key, and not for each query. */
static inline bool role_has_keys(int role)
{
    return role == OPERAND_RIGHT || role == OPERAND_VALUES || role == OPERAND_OF_KEYS ||
           role == OPERAND_OF_VALUES;
}

/* How products become scores. operands.cuh has the same struct. */
typedef struct {
    DeviceView mask;
    float scale;
    bool is_causal, is_plain;
} Scoring;

static inline Scoring attention_scoring(const PreparedRoutine *prepared, const DeviceView *at)
{
    const Routine *routine = &prepared->routine;
    return (Scoring){at[OPERAND_BIAS], (float)routine->scale, routine->is_causal,
                     routine->is_plain};
}

/* stage.c */
void *session_allocate(LibrarySession *session, size_t size); /* it lasts as long as the session */
size_t session_reserve(PreparedRoutine *prepared, size_t size); /* gives an offset in the scratch */
/* With every operand left where and as it is. */
PreparedRoutine stages_begin(LibrarySession *session, const Routine *routine);
/* For NVIDIA's libraries, with these strides and that dtype: in place if it has them. */
void stage_as(PreparedRoutine *prepared, int role, RoutineOperand wanted, Dtype dtype);
/* The dtype that both factors have, or else Float. */
Dtype stage_dtype(const Routine *routine);
bool stages_run(PreparedRoutine *prepared, void *const *buffers); /* its `run`, and their copies */

/* kernels.c */
bool kernels_load(LibrarySession *session, OwnProgram program);
/* `arguments` has the address of each. The kernel must cope with fewer threads. */
bool kernel_launch(LibrarySession *session, OwnProgram program, const char *name, int64_t threads,
                   void **arguments);
/* Where `to` has a stride of 0, one element stands for all. A Bool becomes a mask to add. */
bool kernel_copy(LibrarySession *session, DeviceView to, DeviceView from);
/* In place. The bias, if any, lies along that dimension. */
bool kernel_finish(LibrarySession *session, DeviceView result, DeviceView bias, int along,
                   Activation activation);

bool product_prepare(PreparedRoutine *prepared);
bool attention_prepare(PreparedRoutine *prepared);
bool attention_prepare_bands(PreparedRoutine *prepared);
bool attention_run_tiles(const PreparedRoutine *prepared, const DeviceView *at);
bool convolution_prepare(PreparedRoutine *prepared);
bool order_prepare(PreparedRoutine *prepared);

/* The cudnn*.c files, or no_cudnn.c. A routine that cuDNN does not take is left with no `run`. */
bool cudnn_prepare_convolution(PreparedRoutine *prepared);
bool cudnn_prepare_attention(PreparedRoutine *prepared);
void cudnn_close(LibrarySession *session);
