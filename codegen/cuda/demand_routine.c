/* What a routine asks of a GPU. It follows the plans of codegen/cuda/library/, where NVIDIA's
 * libraries take the first choice that they are offered and every operand is aligned. */
#include <math.h>

#include "codegen/cuda/attention_ways.h"
#include "codegen/cuda/demand.h"

static double operand_bytes(const RoutineOperand *operand)
{
    double count = 1, span = 1;
    for (int d = 0; d < operand->rank; d++) {
        count *= operand->strides[d] ? (double)operand->sizes[d] : 1;
        span += (double)operand->strides[d] * (double)(operand->sizes[d] - 1);
    }
    return fmin(count, span) * dtype_size(operand->dtype);
}

static double count_elements(const RoutineOperand *operand, int first, int end)
{
    double count = 1;
    for (int d = first; d < end; d++)
        count *= (double)operand->sizes[d];
    return count;
}

/* Of a convolution: each element of `image` meets one filter. */
static double count_taps(const RoutineOperand *image, const RoutineOperand *weight)
{
    return count_elements(image, 0, image->rank) * count_elements(weight, 1, weight->rank);
}

/* A fused kernel skips the scores that a causal mask hides. */
static double count_scores(const Routine *routine)
{
    double queries = (double)routine->left.sizes[LENGTH],
           keys = (double)routine->right.sizes[LENGTH];
    double side = fmin(queries, keys);
    return count_elements(&routine->left, 0, LENGTH) *
           (routine->is_causal && !attention_takes_bands(routine)
                ? side * (side + 1) / 2 + (queries - side) * keys
                : queries * keys);
}

/* The gradient of attention makes its scores again, and then has four more products. */
static double count_terms(const Routine *routine)
{
    const RoutineOperand *result = &routine->result, *left = &routine->left;
    double features = (double)left->sizes[left->rank - 1];
    switch (routine->kind) {
    case ROUTINE_PRODUCT:
        return count_elements(result, 0, result->rank) * features;
    case ROUTINE_CONVOLUTION:
        return count_taps(routine->is_transposed ? left : result, &routine->right);
    case ROUTINE_WEIGHT_GRADIENT:
        return count_taps(&routine->right, result);
    case ROUTINE_ATTENTION:
        return count_scores(routine) * (features + (double)routine->values.sizes[FEATURE]);
    case ROUTINE_ATTENTION_GRADIENT:
        return count_scores(routine) * (3 * features + 2 * (double)routine->values.sizes[FEATURE]);
    default:
        return 0;
    }
}

/* Row-major, but for the dimension `innermost`. */
static bool is_dense(const RoutineOperand *operand, int innermost)
{
    int64_t expected = operand->sizes[innermost];
    bool matches = expected == 1 || operand->strides[innermost] == 1;
    for (int d = operand->rank - 1; d >= 0; d--) {
        if (d == innermost || operand->sizes[d] == 1)
            continue;
        matches &= operand->strides[d] == expected;
        expected *= operand->sizes[d];
    }
    return matches;
}

static bool suits_fused(const RoutineOperand *operand, Dtype dtype)
{
    bool suits = operand->dtype == dtype && operand->strides[FEATURE] == 1;
    for (int d = BATCH; d < FEATURE; d++)
        suits &= operand->sizes[d] == 1 || operand->strides[d] % ATTENTION_GRAIN == 0;
    return suits;
}

/* All must be dense in one format: that of most of the images. */
static bool suits_cudnn(const Routine *routine, const RoutineOperand *operand)
{
    const RoutineOperand *other =
        routine->kind == ROUTINE_CONVOLUTION ? &routine->result : &routine->right;
    int last = operand->rank - 1;
    bool has_pixels =
        operand->rank <= 4 && is_dense(&routine->left, 1) + is_dense(other, 1) >
                                  is_dense(&routine->left, last) + is_dense(other, last);
    return is_dense(operand, has_pixels ? 1 : last);
}

/* A packed weight is copied only once. */
static bool needs_copy(const Routine *routine, int role)
{
    const RoutineOperand *operand = routine_operand(routine, role);
    RoutineOperand joined = *operand;
    if (routine_sorts(routine) || (role == OPERAND_RIGHT && routine->is_packed))
        return false;
    if (!routine_attends(routine))
        return role != OPERAND_BIAS &&
               !(routine->kind == ROUTINE_PRODUCT
                     ? matrices_suit_cublas(operand) && matrices_join_batch(&joined)
                     : suits_cudnn(routine, operand));
    if (attention_may_fuse(routine))
        return role == OPERAND_LOG_SUMS ? !is_dense(operand, FEATURE)
                                        : !suits_fused(operand, routine->left.dtype);
    return attention_takes_bands(routine) && role != OPERAND_BIAS && role != OPERAND_LOG_SUMS &&
           role != OPERAND_ATTENDED && !attention_fold_heads(&joined, routine->right.sizes[HEAD]);
}

static void add_staging(Demand *demand, int launches, double read, double written)
{
    demand->launches += launches;
    demand->read += read;
    demand->written += written;
    demand->staged += read + written;
}

/* Each band is products around a kernel, which pass its scores through memory, and it reads all the
 * keys and values. Their gradients are added to. */
static void add_bands(const Routine *routine, Demand *demand)
{
    bool is_gradient = routine->kind == ROUTINE_ATTENTION_GRADIENT;
    int64_t rows = attention_rows(routine), band_rows = attention_band_rows(routine);
    int bands = (int)((rows + band_rows - 1) / band_rows);
    double scores = count_scores(routine), narrow = dtype_size(routine->left.dtype);
    double keys = operand_bytes(&routine->right) + operand_bytes(&routine->values);
    double passed = scores * (sizeof(float) + narrow) * (1 + is_gradient);
    double again = is_gradient
                       ? scores * narrow + bands * operand_bytes(&routine->right) +
                             operand_bytes(&routine->left) + 2 * operand_bytes(&routine->of_result)
                       : 0;
    add_staging(demand, bands * (is_gradient ? 6 : 3) - 1,
                passed + again + (bands - 1) * keys * (1 + is_gradient),
                passed + (bands - 1) * keys * is_gradient);
    demand->is_banded = true;
}

static GpuUnit unit_of(const Routine *routine)
{
    Dtype dtype = routine->left.dtype == routine->right.dtype ? routine->left.dtype : DTYPE_FLOAT;
    return dtype == DTYPE_HALF       ? UNIT_HALF
           : dtype == DTYPE_BFLOAT16 ? UNIT_BFLOAT16
           : routine->allows_tf32    ? UNIT_TF32
                                     : UNIT_FLOAT;
}

Demand demand_of_routine(const Routine *routine)
{
    Demand demand = {.launches = 1};
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const RoutineOperand *operand = routine_operand(routine, role);
        if (!operand->dtype)
            continue;
        double bytes = operand_bytes(operand);
        *(routine_writes(routine, role) ? &demand.written : &demand.read) += bytes;
        if (needs_copy(routine, role)) {
            demand.copies++;
            add_staging(&demand, 1, bytes, bytes);
        }
    }
    if (routine->kind == ROUTINE_CONVOLUTION && routine->bias.dtype)
        add_staging(&demand, 1, operand_bytes(&routine->result), operand_bytes(&routine->result));
    if (routine_attends(routine) && attention_takes_bands(routine))
        add_bands(routine, &demand);
    demand.operations[unit_of(routine)] = 2 * count_terms(routine);
    return demand;
}
