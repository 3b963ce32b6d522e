/* What the routines of the oneDNN module share. A session runs one routine at a time. */
#pragma once

#include <dnnl.h>

#include "codegen/library/layout.h"
#include "ir/map.h"

/* An operand as it is given, and as it is computed with: in place, or as a copy in the scratch. */
typedef struct {
    RoutineOperand given, used;
    bool is_copied;
    size_t offset;
} Stage;

typedef struct Convolution Convolution;
typedef struct PackedWeight PackedWeight;

struct LibrarySession {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    int thread_count;
    char *scratch; /* as large as any one routine needs */
    size_t scratch_size;
    Map routines; /* from a normalised Routine to its PreparedRoutine */
    Map weights;  /* from an address to its list of PackedWeights */
    Arena arena;

    /* To be freed with the session. */
    VEC(void *) blocks;
    VEC(dnnl_primitive_desc_t) descriptors;
    VEC(dnnl_primitive_t) primitives;
    VEC(dnnl_memory_t) memories;
};

struct PreparedRoutine {
    LibrarySession *session;
    Routine routine;
    Stage result, left, right, bias, values;
    size_t scratch_size;
    Convolution *convolution; /* a product with a packed weight has one too */
    size_t scores_offset;     /* of attention */
};

/* Not zeroed, and aligned for any vector. */
void *session_allocate(size_t size, Diagnostic *diagnostic);
bool session_check(dnnl_status_t status, const char *action, Diagnostic *diagnostic);
/* Gives the offset of a part of the scratch that is the routine's while it runs. */
size_t session_reserve(PreparedRoutine *prepared, size_t size);

Stage stage_in_place(const RoutineOperand *given);
/* In place if it can be. Where `used` is the larger, the rest of it is zero. */
Stage stage_as(PreparedRoutine *prepared, const RoutineOperand *given, RoutineOperand used);
/* Dense and row-major. One that is left out stays so. */
Stage stage_rows(PreparedRoutine *prepared, const RoutineOperand *given);
/* Where the operand is computed with, or NULL if it is left out. */
float *stage_address(const PreparedRoutine *prepared, const Stage *stage, void *const *buffers);
/* The same, having copied it there. */
float *stage_read(const PreparedRoutine *prepared, const Stage *stage, void *const *buffers);
void stage_write(const PreparedRoutine *prepared, const Stage *stage, void *const *buffers);

/* Each kind sets up its stages, and leaves its result at the address of the result's stage. */
bool product_prepare(PreparedRoutine *prepared, Diagnostic *diagnostic);
bool product_run(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic);
bool convolution_prepare(PreparedRoutine *prepared, Diagnostic *diagnostic);
bool convolution_run(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic);
bool attention_prepare(PreparedRoutine *prepared, Diagnostic *diagnostic);
bool attention_run(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic);

/* For a `shape` whose batch and result are channels-last, and are those of the routine's stages. */
bool convolution_create(PreparedRoutine *prepared, const Routine *shape, Diagnostic *diagnostic);
