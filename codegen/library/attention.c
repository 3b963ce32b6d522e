/* Attention. A thread takes a band of one head's queries through both products and the softmax
 * between them, so the scores never leave its cache. */
#include <math.h>
#include <omp.h>
#include <string.h>

#include "codegen/library/matrix.h"

#if defined(__x86_64__) && __GNUC__ >= 12
#define FOR_EACH_VECTOR_WIDTH \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_VECTOR_WIDTH
#endif

enum { BATCH, HEAD, LENGTH };
enum { BAND_LIMIT = 128 };

/* For x <= 0. It passes a NaN on, and gives 0 in place of a subnormal number. */
static inline __attribute__((always_inline)) float decay(float x)
{
    /* Adding this rounds to a whole number, and leaves its exponent field in the lowest bits. */
    const float shifter = 0x1.8p23F + 127;
    union {
        float number;
        uint32_t bits;
    } power = {x * 1.44269504F + shifter};
    float n = power.number - shifter;
    float rest = x - n * 0x1.62ep-1F - n * 3.19461849e-05F;
    float tail = 0.0416663523F + rest * (0.00836679098F + rest * 0.00139411565F);
    float near = 1 + rest * (1 + rest * (0.5F + rest * (0.166665409F + rest * tail)));
    power.bits <<= 23;
    return x < -87 ? 0 : near * power.number;
}

/* Leaves the numerators of the softmax, and gives the factor that completes it. */
FOR_EACH_VECTOR_WIDTH static float exponentiate(float *scores, int64_t count)
{
    float largest = -INFINITY, sum = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++)
        largest = scores[i] > largest ? scores[i] : largest;
    float shift = largest == -INFINITY ? 0 : largest;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        scores[i] = decay(scores[i] - shift);
        sum += scores[i];
    }
    return sum == 0 ? 0 : 1 / sum;
}

FOR_EACH_VECTOR_WIDTH static void scale_row(float *row, int64_t count, float factor)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        row[i] *= factor;
}

/* A mask is added too, as PyTorch does, so it does not hide a NaN. */
FOR_EACH_VECTOR_WIDTH static void add_bias(float *scores, int64_t count, const RoutineOperand *bias,
                                           const void *data, int64_t row)
{
    int64_t offset = layout_offset(bias, 3, row), stride = bias->strides[3];
    const uint8_t *flags = data;
    const float *numbers = data;
    if (bias->dtype == DTYPE_BOOL) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            scores[i] += flags[offset + i * stride] ? 0 : -INFINITY;
    } else {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            scores[i] += numbers[offset + i * stride];
    }
}

static int64_t band_count(const Routine *routine)
{
    return (routine->left.sizes[LENGTH] + BAND_LIMIT - 1) / BAND_LIMIT;
}

static int64_t scores_per_thread(const Routine *routine)
{
    return MIN(routine->left.sizes[LENGTH], BAND_LIMIT) * routine->right.sizes[LENGTH];
}

bool attention_prepare(PreparedRoutine *prepared, Diagnostic *diagnostic)
{
    (void)diagnostic;
    const Routine *routine = &prepared->routine;
    prepared->left = matrix_stage_factor(prepared, &routine->left);
    prepared->right = matrix_stage_factor(prepared, &routine->right);
    prepared->values = matrix_stage_factor(prepared, &routine->values);
    prepared->bias = stage_in_place(&routine->bias);
    prepared->result = matrix_stage_result(prepared, &routine->result);
    prepared->scores_offset = session_reserve(prepared, sizeof(float) * scores_per_thread(routine) *
                                                            prepared->session->thread_count);
    return true;
}

/* The first `length` rows that serve a head of the queries, which is counted through the batch. */
static Matrix serving(const Routine *routine, const Stage *stage, float *data, int64_t head,
                      int64_t length)
{
    int64_t run = routine->left.sizes[HEAD] / stage->used.sizes[HEAD];
    return matrix_rows(matrix_at(stage, data, head / run), 0, length);
}

static dnnl_status_t attend(const PreparedRoutine *prepared, const Addresses *at, int64_t task)
{
    const Routine *routine = &prepared->routine;
    int64_t bands = band_count(routine), head = task / bands, band = task % bands;
    int64_t begin = routine->left.sizes[LENGTH] * band / bands;
    int64_t end = routine->left.sizes[LENGTH] * (band + 1) / bands;
    int64_t length = routine->right.sizes[LENGTH];
    if (routine->is_causal)
        length = MIN(length, end);
    float *scratch = (float *)(prepared->session->scratch + prepared->scores_offset);
    Matrix scores = {scratch + omp_get_thread_num() * scores_per_thread(routine), end - begin,
                     length, length};
    Matrix queries = matrix_rows(matrix_at(&prepared->left, at->left, head), begin, end);
    Matrix result = matrix_rows(matrix_at(&prepared->result, at->result, head), begin, end);
    Matrix keys = serving(routine, &prepared->right, at->right, head, length);
    Matrix values = serving(routine, &prepared->values, at->values, head, length);

    dnnl_status_t status = matrix_multiply(scores, queries, matrix_transposed(keys), false);
    if (status != dnnl_success)
        return status;
    float factors[BAND_LIMIT];
    for (int64_t i = 0; i < scores.rows; i++) {
        float *row = scores.data + i * length;
        int64_t seen = routine->is_causal ? MIN(begin + i + 1, length) : length;
        scale_row(row, seen, (float)routine->scale);
        if (at->bias)
            add_bias(row, seen, &routine->bias, at->bias,
                     head * routine->left.sizes[LENGTH] + begin + i);
        factors[i] = exponentiate(row, seen);
        memset(row + seen, 0, sizeof(float) * (length - seen));
    }
    status = matrix_multiply(result, scores, values, false);
    for (int64_t i = 0; i < scores.rows; i++)
        scale_row(result.data + i * result.pitch, result.columns, factors[i]);
    return status;
}

bool attention_run(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic)
{
    const int64_t *sizes = prepared->routine.left.sizes;
    return matrix_run_tasks(prepared, buffers, attend,
                            sizes[BATCH] * sizes[HEAD] * band_count(&prepared->routine),
                            diagnostic);
}
