// The kernels that the routines need beside cuBLASLt and cuDNN. It is compiled after operands.cuh.

struct Places { Long written, read; };

// Loops over dimensions have fixed bounds, so that they unroll and the operands stay constants.
template <typename Index> DEVICE Places find_places(const Operand &to, const Operand &from, Index rest)
{
    Places places = {};
    for (int d = RANK_LIMIT - 1; d >= 0; d--) {
        if (d < to.rank) {
            Index index = rest % Index(to.sizes[d]);
            rest /= Index(to.sizes[d]);
            places.written += index * to.strides[d];
            places.read += index * from.strides[d];
        }
    }
    return places;
}

// A GPU divides 32 bits several times as fast as 64.
DEVICE Places find_places(const Operand &to, const Operand &from, Long place, Long count)
{
    return count >> 32 ? find_places(to, from, place) : find_places(to, from, unsigned(place));
}

extern "C" __global__ void __launch_bounds__(BLOCK) copy(
    Long count, Operand to, void *target, Operand from, const void *source)
{
    for (Long place = thread_number(); place < count; place += thread_count()) {
        Places at = find_places(to, from, place, count);
        if (from.dtype == BOOL)
            store_real(to.dtype, target, at.written, ((const Byte *)source)[at.read] ? 0 : MINUS_INFINITY);
        else
            store_real(to.dtype, target, at.written, load_real(from.dtype, source, at.read));
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK) finish(
    Long count, Operand result, void *sums, Operand bias, const void *added, int activation)
{
    for (Long place = thread_number(); place < count; place += thread_count()) {
        Places at = find_places(result, bias, place, count);
        float x = load_real(result.dtype, sums, at.written);
        x = added ? x + load_real(bias.dtype, added, at.read) : x;
        x = activation == RELU        ? (x < 0 ? 0 : x)
            : activation == TANH_GELU ? 0.5f * x * (1 + tanhf(0.797884561f * (x + 0.044715f * x * x * x)))
                                      : x;
        store_real(result.dtype, sums, at.written, x);
    }
}

DEVICE float sum_of_warp(float own)
{
    for (int distance = 1; distance < WARP; distance *= 2)
        own += __shfl_xor_sync(0xffffffff, own, distance);
    return own;
}

struct ScoreBand { // as in attention_bands.c
    Scoring scoring;
    Long count, rows, first_row, band_rows, pitch, length, run;
    Operand queries, log_sums;
    void *log_sums_data;
    int dtype;
};

// One query's row of a band.
struct Query {
    Long start, batch, head, place;

    DEVICE Query(const ScoreBand &band, Long number)
    {
        Long matrix = number / band.rows, row = number % band.rows, length = band.queries.sizes[2];
        Long heads = matrix * band.run + (band.first_row + row) / length;
        start = (matrix * band.band_rows + row) * band.pitch;
        batch = heads / band.queries.sizes[1];
        head = heads % band.queries.sizes[1];
        place = (band.first_row + row) % length;
    }
    DEVICE Long in(const Operand &operand, Long column = 0) const
    {
        return batch * operand.strides[0] + head * operand.strides[1] + place * operand.strides[2] +
               column * operand.strides[3];
    }
    DEVICE float score(const ScoreBand &band, const float *products, Long key) const
    {
        return score_of(band.scoring, products[start + key], in(band.scoring.mask, key), key > place);
    }
};

// A warp a row. The weights may take the place of the products.
extern "C" __global__ void __launch_bounds__(BLOCK) weigh(ScoreBand band, float *products, void *weights)
{
    int lane = threadIdx.x % WARP;
    for (Long number = thread_number() / WARP; number < band.count; number += thread_count() / WARP) {
        Query query(band, number);
        float *scores = products + query.start, top = MINUS_INFINITY, sum = 0;
        for (Long j = lane; j < band.length; j += WARP)
            top = fmaxf(top, scores[j] = query.score(band, products, j));
        for (int distance = 1; distance < WARP; distance *= 2)
            top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, distance));
        top = top == MINUS_INFINITY ? 0 : top;
        for (Long j = lane; j < band.length; j += WARP)
            sum += expf(scores[j] - top);
        sum = sum_of_warp(sum);
        sum = sum == 0 && !band.scoring.is_plain ? 1 : sum;
        for (Long j = lane; j < band.length; j += WARP)
            store_real(band.dtype, weights, query.start + j, expf(scores[j] - top) / sum);
        if (band.log_sums_data && lane == 0)
            store_real(band.log_sums.dtype, band.log_sums_data, query.in(band.log_sums), top + logf(sum));
    }
}

// A warp a row. It makes the weights again, and from their gradient that of the products.
extern "C" __global__ void __launch_bounds__(BLOCK) differentiate(
    ScoreBand band, const float *products, void *weights, const float *of_weights, void *of_products,
    Operand attended, const void *results, Operand of_attended, const void *of_results)
{
    int lane = threadIdx.x % WARP;
    for (Long number = thread_number() / WARP; number < band.count; number += thread_count() / WARP) {
        Query query(band, number);
        float mean = 0, log_sum = load_real(band.log_sums.dtype, band.log_sums_data, query.in(band.log_sums));
        for (Long j = lane; j < attended.sizes[3]; j += WARP)
            mean += load_real(attended.dtype, results, query.in(attended, j)) *
                    load_real(of_attended.dtype, of_results, query.in(of_attended, j));
        mean = sum_of_warp(mean);
        for (Long j = lane; j < band.length; j += WARP) {
            Long at = query.start + j;
            float weight = expf(query.score(band, products, j) - log_sum);
            store_real(band.dtype, of_products, at, band.scoring.scale * weight * (of_weights[at] - mean));
            store_real(band.dtype, weights, at, weight);
        }
    }
}

struct Coordinates {
    Long at[2 + SPATIAL_LIMIT] = {}, offset = 0;

    // The `place`th element. With `skipped` as 1, channels are not counted.
    DEVICE Coordinates(const Operand &operand, Long place, int skipped = -1)
    {
        for (int d = 1 + SPATIAL_LIMIT; d >= 0; d--) {
            if (d < operand.rank && d != skipped) {
                at[d] = place % operand.sizes[d];
                place /= operand.sizes[d];
                offset += at[d] * operand.strides[d];
            }
        }
    }
};

DEVICE Long count_pixels(const Operand &operand)
{
    Long count = 1;
    for (int d = 2; d < 2 + SPATIAL_LIMIT; d++)
        count *= d < operand.rank ? operand.sizes[d] : 1;
    return count;
}

// The offset of the image's pixel that a tap joins to a pixel of the features, or -1 in the padding.
DEVICE Long find_pixel(const Operand &image, const Coordinates &pixel, const Coordinates &tap,
                       const Spatial &stride, const Spatial &dilation, const Spatial &padding, bool is_transposed)
{
    Long offset = pixel.at[0] * image.strides[0];
    bool is_inside = true;
    for (int d = 2; d < 2 + SPATIAL_LIMIT; d++) {
        if (d < image.rank) {
            Long step = stride.at[d - 2], shift = tap.at[d] * dilation.at[d - 2] - padding.at[d - 2];
            Long from = is_transposed ? (pixel.at[d] - shift) / step : pixel.at[d] * step + shift;
            is_inside &= from >= 0 && from < image.sizes[d] && (!is_transposed || from * step + shift == pixel.at[d]);
            offset += from * image.strides[d];
        }
    }
    return is_inside ? offset : -1;
}

// A thread an element of the result, for any convolution and any strides.
extern "C" __global__ void __launch_bounds__(BLOCK) convolve(
    Long count, Operand result, void *target, Operand image, const void *pixels, Operand weight,
    const void *weights, Spatial stride, Spatial dilation, Spatial padding, Long groups,
    bool is_transposed, Operand bias, const void *added)
{
    Long inputs = image.sizes[1] / groups, outputs = result.sizes[1] / groups, taps = count_pixels(weight);
    Long gap = is_transposed ? weight.strides[0] : weight.strides[1];
    for (Long place = thread_number(); place < count; place += thread_count()) {
        Coordinates own(result, place);
        Long first = own.at[1] / outputs * inputs;
        Long filter = is_transposed ? first * weight.strides[0] + own.at[1] % outputs * weight.strides[1]
                                    : own.at[1] * weight.strides[0];
        float sum = added ? load_real(bias.dtype, added, own.at[1] * bias.strides[0]) : 0;
        for (Long number = 0; number < taps; number++) {
            Coordinates tap(weight, number);
            Long pixel = find_pixel(image, own, tap, stride, dilation, padding, is_transposed);
            for (Long input = 0; pixel >= 0 && input < inputs; input++)
                sum += load_real(image.dtype, pixels, pixel + (first + input) * image.strides[1]) *
                       load_real(weight.dtype, weights, filter + tap.offset + input * gap);
        }
        store_real(result.dtype, target, own.offset, sum);
    }
}

// A warp an element of a weight's gradient.
extern "C" __global__ void __launch_bounds__(BLOCK) correlate(
    Long count, Operand result, void *target, Operand image, const void *pixels, Operand gradient,
    const void *slopes, Spatial stride, Spatial dilation, Spatial padding, Long groups)
{
    Long terms = gradient.sizes[0] * count_pixels(gradient);
    for (Long place = thread_number() / WARP; place < count; place += thread_count() / WARP) {
        Coordinates tap(result, place);
        Long input = tap.at[0] / (result.sizes[0] / groups) * result.sizes[1] + tap.at[1];
        float sum = 0;
        for (Long term = threadIdx.x % WARP; term < terms; term += WARP) {
            Coordinates own(gradient, term, 1);
            Long pixel = find_pixel(image, own, tap, stride, dilation, padding, false);
            if (pixel >= 0)
                sum += load_real(image.dtype, pixels, pixel + input * image.strides[1]) *
                       load_real(gradient.dtype, slopes, own.offset + tap.at[0] * gradient.strides[1]);
        }
        sum = sum_of_warp(sum);
        if (threadIdx.x % WARP == 0)
            store_real(result.dtype, target, tap.offset, sum);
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
