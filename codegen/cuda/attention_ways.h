/* How a GPU does an attention or its gradients: in one fused call of cuDNN, in one kernel of
 * our own, or in bands of queries. The library goes by these rules, and so do the estimates. */
#pragma once

#include "codegen/cuda/matrices.h"

enum { BATCH, HEAD, LENGTH, FEATURE }; /* the dimensions of an attention's operands */
enum { ATTENTION_GRAIN = 8 };          /* elements that keep a row aligned */

enum { FUSED_LENGTH = 16 /* at least, or tiles would be all but empty */, FUSED_FEATURES = 128 };

/* A Bool that is to hide even a NaN cannot be added. */
static inline bool attention_may_fuse(const Routine *routine)
{
    const int64_t *queries = routine->left.sizes, *keys = routine->right.sizes;
    bool fits = dtype_is_narrow(routine->left.dtype) &&
                !(routine->is_plain && routine->bias.dtype == DTYPE_BOOL) &&
                MIN(queries[LENGTH], keys[LENGTH]) >= FUSED_LENGTH &&
                (!routine->is_causal || queries[LENGTH] <= keys[LENGTH]) &&
                queries[FEATURE] % ATTENTION_GRAIN == 0 && queries[FEATURE] <= FUSED_FEATURES &&
                routine->values.sizes[FEATURE] == queries[FEATURE] && routine->scale > 0;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        Dtype dtype = routine_operand(routine, role)->dtype;
        fits &= role == OPERAND_LOG_SUMS || !dtype || dtype == routine->left.dtype ||
                dtype == DTYPE_BOOL;
    }
    return fits;
}

/* In TF32 the bands have tensor cores. */
static inline bool attention_takes_tiles(const Routine *routine)
{
    bool fits = !routine->allows_tf32 && routine->left.sizes[LENGTH] >= FUSED_LENGTH &&
                MAX(routine->left.sizes[FEATURE], routine->values.sizes[FEATURE]) <= FUSED_FEATURES;
    for (int role = 0; role < OPERAND_COUNT; role++)
        fits &= role == OPERAND_BIAS || !dtype_is_narrow(routine_operand(routine, role)->dtype);
    return fits;
}

static inline bool attention_takes_bands(const Routine *routine)
{
    return !attention_may_fuse(routine) && !attention_takes_tiles(routine);
}

/* The queries of all the heads that share a key's head are the rows of one matrix. */
static inline int64_t attention_rows(const Routine *routine)
{
    return routine->left.sizes[HEAD] / routine->right.sizes[HEAD] * routine->left.sizes[LENGTH];
}

/* Makes an operand a batch of rank 3, with a matrix for each of the keys' heads. False if cuBLASLt
 * could not take that as it lies. */
static inline bool attention_fold_heads(RoutineOperand *operand, int64_t shared)
{
    int64_t *sizes = operand->sizes, *strides = operand->strides, run = sizes[HEAD] / shared;
    if (run > 1 && sizes[LENGTH] > 1 && strides[HEAD] != sizes[LENGTH] * strides[LENGTH])
        return false;
    strides[LENGTH] = strides[sizes[LENGTH] > 1 ? LENGTH : HEAD];
    sizes[LENGTH] *= run;
    strides[HEAD] *= run;
    sizes[HEAD] = shared;
    return (sizes[FEATURE] == 1 || strides[FEATURE] == 1) && matrices_suit_cublas(operand) &&
           matrices_join_batch(operand);
}

static inline int64_t attention_band_rows(const Routine *routine)
{
    enum { BAND_SCORES = 1 << 25 /* of all heads, unless that leaves too few rows */ };
    enum { LEAST_ROWS = 64, MOST_ROWS = 1024 };
    const int64_t *keys = routine->right.sizes;
    int64_t fitting = BAND_SCORES / (keys[BATCH] * keys[HEAD] * keys[LENGTH]) / LEAST_ROWS;
    return MIN(MIN(MAX(fitting, 1) * LEAST_ROWS, MOST_ROWS), attention_rows(routine));
}
