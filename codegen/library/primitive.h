/* oneDNN's primitives, and all that differs between its versions 2 and 3. */
#pragma once

#include "codegen/library/onednn.h"

/* oneDNN's description of memory. It lasts as long as the descriptor that it came from. */
#if DNNL_VERSION_MAJOR < 3
typedef const dnnl_memory_desc_t *Format;
#else
typedef const_dnnl_memory_desc_t Format;
#endif

typedef enum {
    ROLE_SOURCE,
    ROLE_WEIGHT,
    ROLE_BIAS,
    ROLE_RESULT,
    ROLE_WEIGHT_GRADIENT,
    ROLE_RESULT_GRADIENT,
    ROLE_SCRATCH,
    ROLE_COUNT
} Role;

/* What it refers to belongs to the session. */
typedef struct {
    dnnl_primitive_t handle;
    Format formats[ROLE_COUNT];         /* NULL for a role that it does not have */
    dnnl_memory_t memories[ROLE_COUNT]; /* pointed at the data for each run */
    size_t scratch_offset;
} Primitive;

/* Of two matrices, as they are staged. */
bool primitive_product(PreparedRoutine *prepared, Primitive *primitive);
/* The weight has oneDNN's order of dimensions, and gets whichever format suits the primitive. */
bool primitive_convolution(PreparedRoutine *prepared, const Routine *shape,
                           const RoutineOperand *weight, Primitive *primitive);
/* The same for the gradient of that weight. */
bool primitive_weight_gradient(PreparedRoutine *prepared, const Routine *shape,
                               const RoutineOperand *weight, Primitive *primitive);
/* Between a plain layout and one of oneDNN's: to that if it `packs`, or else from it. */
bool primitive_reorder(PreparedRoutine *prepared, const RoutineOperand *plain, Format packed,
                       bool packs, Primitive *primitive);
/* `addresses` has one for each role before the scratch. */
bool primitive_run(const LibrarySession *session, const Primitive *primitive,
                   float *const *addresses);
