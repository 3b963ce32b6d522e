// What the routines' own kernels share. It is compiled after prelude.cuh.
#define MINUS_INFINITY __uint_as_float(0xff800000)

enum { RANK_LIMIT = 6, SPATIAL_LIMIT = 3 };
enum { HALF = 6, BOOL = 12, BFLOAT16 = 16 }; // as Dtypes
enum { RELU = 1, TANH_GELU };                // as Activations

struct Operand { // a RoutineOperand
    int dtype, buffer, rank;
    Long sizes[RANK_LIMIT], strides[RANK_LIMIT];
};
struct Spatial { Long at[SPATIAL_LIMIT]; };

DEVICE Long thread_number() { return Long(blockIdx.x) * BLOCK + threadIdx.x; }
DEVICE Long thread_count() { return Long(gridDim.x) * BLOCK; }

DEVICE float load_real(int dtype, const void *data, Long at)
{
    return dtype == HALF       ? widen(((const Half *)data)[at])
           : dtype == BFLOAT16 ? widen(((const BFloat16 *)data)[at])
                               : ((const float *)data)[at];
}

DEVICE void store_real(int dtype, void *data, Long at, float number)
{
    if (dtype == HALF)
        ((Half *)data)[at] = to_Half(number);
    else if (dtype == BFLOAT16)
        ((BFloat16 *)data)[at] = to_BFloat16(number);
    else
        ((float *)data)[at] = number;
}

struct Scoring { // as in session.h
    Operand mask;
    const void *mask_data;
    float scale;
    bool is_causal, is_plain;
};

DEVICE float score_of(const Scoring &how, float product, Long in_mask, bool is_future)
{
    float own = product * how.scale;
    if (how.mask_data && how.mask.dtype != BOOL)
        own += load_real(how.mask.dtype, how.mask_data, in_mask);
    else if (how.mask_data && !((const Byte *)how.mask_data)[in_mask])
        own = how.is_plain ? MINUS_INFINITY : own + MINUS_INFINITY;
    return how.is_causal && is_future ? MINUS_INFINITY : own;
}
