// The kernels that the routines need beside cuBLAS and cuDNN. It is compiled after prelude.cuh.
#define MINUS_INFINITY __uint_as_float(0xff800000)

enum { RANK_LIMIT = 6, SPATIAL_LIMIT = 3 };
enum { HALF = 6, BFLOAT16 = 16 }; // as Dtypes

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

// Loops over dimensions have fixed bounds, so that they unroll and the operands stay constants.
extern "C" __global__ void __launch_bounds__(BLOCK) copy(
    Long count, Operand to, void *target, Operand from, const void *source)
{
    for (Long place = thread_number(); place < count; place += thread_count()) {
        Long written = 0, read = 0, rest = place;
        for (int d = RANK_LIMIT - 1; d >= 0; d--) {
            if (d < to.rank) {
                Long index = rest % to.sizes[d];
                rest /= to.sizes[d];
                written += index * to.strides[d];
                read += index * from.strides[d];
            }
        }
        store_real(to.dtype, target, written, load_real(from.dtype, source, read));
    }
}

// In place, a warp a row. `mask` has the scores' sizes, and the strides of `added` or `shown`.
extern "C" __global__ void __launch_bounds__(BLOCK) softmax(
    Long rows, float *scores, Operand mask, const float *added, const unsigned char *shown,
    float scale, bool is_causal, bool is_plain)
{
    Long heads = mask.sizes[1], queries = mask.sizes[2], length = mask.sizes[3];
    int lane = threadIdx.x % WARP;
    for (Long row = thread_number() / WARP; row < rows; row += thread_count() / WARP) {
        float *own = scores + row * length;
        Long query = row % queries, head = row / queries;
        Long start = head / heads * mask.strides[0] + head % heads * mask.strides[1] +
                     query * mask.strides[2];
        float largest = MINUS_INFINITY, sum = 0;
        for (Long j = lane; j < length; j += WARP) {
            Long at = start + j * mask.strides[3];
            float score = own[j] * scale + (added ? added[at] : 0);
            if (shown && !shown[at])
                score = is_plain ? MINUS_INFINITY : score + MINUS_INFINITY;
            own[j] = is_causal && j > query ? MINUS_INFINITY : score;
            largest = fmaxf(largest, own[j]);
        }
        for (int distance = 1; distance < WARP; distance *= 2)
            largest = fmaxf(largest, __shfl_xor_sync(0xffffffff, largest, distance));
        for (Long j = lane; j < length; j += WARP)
            sum += own[j] = expf(own[j] - (largest == MINUS_INFINITY ? 0 : largest));
        for (int distance = 1; distance < WARP; distance *= 2)
            sum += __shfl_xor_sync(0xffffffff, sum, distance);
        for (Long j = lane; j < length; j += WARP)
            own[j] = sum == 0 && !is_plain ? 0 : own[j] / sum;
    }
}

// A thread an element of the result, for any convolution and any strides.
extern "C" __global__ void __launch_bounds__(BLOCK) convolve(
    Long count, Operand result, float *target, Operand image, const float *pixels, Operand weight,
    const float *weights, Spatial stride, Spatial dilation, Spatial padding, Long groups,
    bool is_transposed, bool adds)
{
    Long inputs = image.sizes[1] / groups, outputs = result.sizes[1] / groups, taps = 1;
    for (int d = 2; d < 2 + SPATIAL_LIMIT; d++)
        taps *= d < weight.rank ? weight.sizes[d] : 1;
    for (Long place = thread_number(); place < count; place += thread_count()) {
        Long index[2 + SPATIAL_LIMIT] = {}, written = 0, rest = place;
        for (int d = 1 + SPATIAL_LIMIT; d >= 0; d--) {
            if (d < result.rank) {
                index[d] = rest % result.sizes[d];
                rest /= result.sizes[d];
                written += index[d] * result.strides[d];
            }
        }
        Long first = index[1] / outputs * inputs;
        float sum = adds ? target[written] : 0;
        for (Long tap = 0; tap < taps; tap++) {
            Long pixel = index[0] * image.strides[0] + first * image.strides[1];
            Long factor = is_transposed
                              ? first * weight.strides[0] + index[1] % outputs * weight.strides[1]
                              : index[1] * weight.strides[0];
            bool is_inside = true;
            rest = tap;
            for (int d = 1 + SPATIAL_LIMIT; d >= 2; d--) {
                if (d < result.rank) {
                    Long along = rest % weight.sizes[d], step = stride.at[d - 2];
                    Long shift = along * dilation.at[d - 2] - padding.at[d - 2];
                    Long from = is_transposed ? (index[d] - shift) / step : index[d] * step + shift;
                    is_inside &= from >= 0 && from < image.sizes[d] &&
                                 (!is_transposed || from * step + shift == index[d]);
                    rest /= weight.sizes[d];
                    pixel += from * image.strides[d];
                    factor += along * weight.strides[d];
                }
            }
            Long gap = is_transposed ? weight.strides[0] : weight.strides[1];
            for (Long input = 0; is_inside && input < inputs; input++)
                sum += pixels[pixel + input * image.strides[1]] * weights[factor + input * gap];
        }
        target[written] = sum;
    }
}

// A NaN is the largest, and equals keep their order.
template <typename Key> DEVICE bool precedes(const Key *keys, Long a, Long b, bool descends)
{
    Key x = keys[descends ? b : a], y = keys[descends ? a : b];
    return x == y || (x != x && y != y) ? a < b : x < y || y != y;
}

// Merges neighbouring runs of each row's places: a thread finds where one falls in the other run.
// With no `from`, each place is a run of its own. `to` takes the first `kept` of each row.
enum KeyKind { LONGS, FLOATS, DOUBLES };
extern "C" __global__ void __launch_bounds__(BLOCK) merge_runs(
    Long count, Long length, Long run, const void *keys, int kind, bool descends, const Long *from,
    Long *to, Long kept)
{
    for (Long element = thread_number(); element < count; element += thread_count()) {
        Long at = element % length, row = element - at, own = from ? from[element] : at;
        Long other = (at / run ^ 1) * run, low = other, high = other + run < length ? other + run : length;
        while (low < high) {
            Long middle = (low + high) / 2, rival = from ? from[row + middle] : middle;
            bool is_before = kind == LONGS    ? precedes((const Long *)keys + row, rival, own, descends)
                             : kind == FLOATS ? precedes((const float *)keys + row, rival, own, descends)
                                              : precedes((const double *)keys + row, rival, own, descends);
            low = is_before ? middle + 1 : low;
            high = is_before ? high : middle;
        }
        Long merged = at / (2 * run) * 2 * run + at % run + low - other;
        if (merged < kept)
            to[element / length * kept + merged] = own;
    }
}
