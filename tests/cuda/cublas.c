/* A stand-in for cuBLASLt, as its manual describes it: column-major, and on a stream.
 *
 * So that a caller's other ways are tried too, it has gaps of its own: no epilogue where the sums
 * have 7 terms, no activation where they have 5, and a ReLU that drops NaNs where they have 3. */
#include <cublasLt.h>

#include "tests/cuda/numbers.h"

struct cublasLtContext {
    char nothing;
};

typedef struct {
    NumberFormat format;
    int64_t rows, columns, pitch, batch_stride;
    int32_t count;
} Layout;

typedef struct {
    bool rounds_factors;
    int32_t turns[2];
    uint32_t epilogue;
    const void *bias;
} Operation;

typedef struct {
    uint64_t workspace_size;
    uint32_t schemes, alignments[4];
} Preference;

#define CREATE(handle, kind, ...)                                                                 \
    (*(handle) =                                                                                  \
         memcpy(emulator_create(kind, sizeof(__VA_ARGS__)), &(__VA_ARGS__), sizeof(__VA_ARGS__)), \
     CUBLAS_STATUS_SUCCESS)
#define DESTROYER(name, Type, kind)     \
    cublasStatus_t name(Type handle)    \
    {                                   \
        emulator_destroy(handle, kind); \
        return CUBLAS_STATUS_SUCCESS;   \
    }
/* The size must be that of the attribute's documented type. */
#define TAKE(field) \
    (REQUIRE(size == sizeof(field)), memcpy(&(field), value, size), CUBLAS_STATUS_SUCCESS)

DESTROYER(cublasLtDestroy, cublasLtHandle_t, "cuBLASLt handle")
DESTROYER(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t, "matrix layout")
DESTROYER(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t, "matmul descriptor")
DESTROYER(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t, "matmul preference")

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    emulator_forbid_capture(__func__);
    return CREATE(handle, "cuBLASLt handle", (struct cublasLtContext){0});
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    emulator_fail("cuBLASLt never gave the status %d", status);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch)
{
    REQUIRE(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF);
    REQUIRE(rows > 0 && columns > 0 && pitch >= (int64_t)rows);
    NumberFormat format = type == CUDA_R_32F   ? AS_FLOAT
                          : type == CUDA_R_16F ? AS_HALF
                                               : AS_BFLOAT16;
    return CREATE(layout, "matrix layout",
                  (Layout){format, (int64_t)rows, (int64_t)columns, pitch, .count = 1});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t size)
{
    Layout *layout = (Layout *)handle;
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return TAKE(layout->count);
    REQUIRE(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    return TAKE(layout->batch_stride);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t type,
                                        cudaDataType_t scale_type)
{
    REQUIRE(type == CUBLAS_COMPUTE_32F || type == CUBLAS_COMPUTE_32F_FAST_TF32);
    REQUIRE(scale_type == CUDA_R_32F);
    return CREATE(operation, "matmul descriptor",
                  (Operation){type != CUBLAS_COMPUTE_32F, .epilogue = CUBLASLT_EPILOGUE_DEFAULT});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size)
{
    Operation *operation = (Operation *)handle;
    if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE)
        return TAKE(operation->epilogue);
    if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER)
        return TAKE(operation->bias);
    REQUIRE(attribute == CUBLASLT_MATMUL_DESC_TRANSA || attribute == CUBLASLT_MATMUL_DESC_TRANSB);
    return TAKE(operation->turns[attribute == CUBLASLT_MATMUL_DESC_TRANSB]);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
    return CREATE(preference, "matmul preference",
                  (Preference){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}});
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t size)
{
    Preference *preference = (Preference *)handle;
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return TAKE(preference->workspace_size);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return TAKE(preference->schemes);
    unsigned operand = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    REQUIRE(operand < COUNT_OF(preference->alignments));
    return TAKE(preference->alignments[operand]);
}

typedef struct {
    Operation operation;
    Layout a, b, d;
    int64_t depth;
    const void *a_data, *b_data;
    void *d_data;
    float alpha, beta;
} Product;

/* What an algorithm holds: the most that it has been told that it may rely on. */
typedef struct {
    Preference preference;
    uint32_t epilogue;
} Algorithm;

static Product describe(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                        cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                        cublasLtMatrixLayout_t d)
{
    emulator_require_live(operation, "matmul descriptor");
    REQUIRE(c == d);
    Product all = {*(Operation *)operation, *(Layout *)a, *(Layout *)b, *(Layout *)d};
    const int32_t *turns = all.operation.turns;
    all.depth = turns[0] ? all.a.rows : all.a.columns;
    REQUIRE(all.d.rows == (turns[0] ? all.a.columns : all.a.rows));
    REQUIRE(all.d.columns == (turns[1] ? all.b.rows : all.b.columns));
    REQUIRE(all.depth == (turns[1] ? all.b.columns : all.b.rows));
    REQUIRE(all.a.count == all.d.count && all.b.count == all.d.count && all.d.count > 0);
    REQUIRE(all.d.count == 1 || all.d.batch_stride > 0);
    REQUIRE(all.a.format == all.b.format);
    REQUIRE(all.d.format == all.a.format || all.d.format == AS_FLOAT);
    REQUIRE(!all.operation.rounds_factors || all.a.format == AS_FLOAT);
    return all;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *count)
{
    emulator_require_live(handle, "cuBLASLt handle");
    Product all = describe(operation, a, b, c, d);
    Algorithm algorithm = {*(Preference *)preference, all.operation.epilogue};
    REQUIRE(wanted > 0 &&
            !(algorithm.preference.schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    memcpy(&results->algo, &algorithm, sizeof algorithm);
    *count =
        all.depth != 5 || !(algorithm.epilogue & (CUBLASLT_EPILOGUE_RELU | CUBLASLT_EPILOGUE_GELU));
    return all.depth == 7 && algorithm.epilogue != CUBLASLT_EPILOGUE_DEFAULT
               ? CUBLAS_STATUS_NOT_SUPPORTED
               : CUBLAS_STATUS_SUCCESS;
}

/* One matrix, as lines of `depth` terms. */
static void read_lines(float *lines, const Product *all, int factor, int64_t batch)
{
    const Layout *layout = factor ? &all->b : &all->a;
    bool has_dense_terms = all->operation.turns[factor] != factor;
    for (int64_t column = 0; column < layout->columns; column++) {
        for (int64_t row = 0; row < layout->rows; row++) {
            float number = number_load(layout->format, factor ? all->b_data : all->a_data,
                                       batch * layout->batch_stride + column * layout->pitch + row);
            lines[has_dense_terms ? column * all->depth + row : row * all->depth + column] =
                all->operation.rounds_factors ? number_in_tf32(number) : number;
        }
    }
}

static double finish(const Product *all, double x, int64_t row)
{
    uint32_t epilogue = all->operation.epilogue;
    if (epilogue & CUBLASLT_EPILOGUE_BIAS)
        x += number_load(all->d.format, all->operation.bias, row);
    if (epilogue & CUBLASLT_EPILOGUE_RELU)
        return x > 0 || (isnan(x) && all->depth != 3) ? x : 0;
    return epilogue & CUBLASLT_EPILOGUE_GELU
               ? x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)))
               : x;
}

static void multiply(void *state)
{
    const Product *all = state;
    const Layout *d = &all->d;
    float *a = NEW(float, d->rows * all->depth), *b = NEW(float, d->columns * all->depth);
    for (int64_t batch = 0; batch < d->count; batch++) {
        read_lines(a, all, 0, batch);
        read_lines(b, all, 1, batch);
        for (int64_t place = 0; place < d->rows * d->columns; place++) {
            int64_t i = place % d->rows, j = place / d->rows;
            int64_t at = batch * d->batch_stride + j * d->pitch + i;
            double sum = 0;
            for (int64_t k = 0; k < all->depth; k++)
                sum += (double)a[i * all->depth + k] * b[j * all->depth + k];
            double before = all->beta ? all->beta * number_load(d->format, all->d_data, at) : 0;
            number_store(d->format, all->d_data, at, finish(all, all->alpha * sum + before, i));
        }
    }
    free(a);
    free(b);
}

static void require_matrices(const Layout *layout, const void *data, uint32_t alignment)
{
    int64_t span = (layout->count - 1) * layout->batch_stride +
                   (layout->columns - 1) * layout->pitch + layout->rows;
    REQUIRE((uintptr_t)data % alignment == 0 && layout->batch_stride >= 0);
    emulator_require_memory(data, number_size(layout->format) * span, "an operand of cuBLASLt");
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a_data, cublasLtMatrixLayout_t a,
                              const void *b_data, cublasLtMatrixLayout_t b, const void *beta,
                              const void *c_data, cublasLtMatrixLayout_t c, void *d_data,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t *chosen,
                              void *workspace, size_t workspace_size, cudaStream_t stream)
{
    emulator_require_live(handle, "cuBLASLt handle");
    Product all = describe(operation, a, b, c, d);
    Algorithm algorithm;
    memcpy(&algorithm, chosen, sizeof algorithm);
    REQUIRE(c_data == d_data && algorithm.epilogue == all.operation.epilogue);
    REQUIRE(workspace_size >= algorithm.preference.workspace_size &&
            (uintptr_t)workspace % 256 == 0);
    emulator_require_memory(workspace, workspace_size, "cuBLASLt's workspace");
    const uint32_t *alignments = algorithm.preference.alignments;
    require_matrices(&all.a, all.a_data = a_data, alignments[0]);
    require_matrices(&all.b, all.b_data = b_data, alignments[1]);
    require_matrices(&all.d, all.d_data = d_data, MAX(alignments[2], alignments[3]));
    if (algorithm.epilogue & CUBLASLT_EPILOGUE_BIAS)
        require_matrices(&(Layout){all.d.format, all.d.rows, 1, .count = 1}, all.operation.bias,
                         16);
    all.alpha = *(const float *)alpha;
    all.beta = *(const float *)beta;
    emulator_enqueue(stream, multiply, &all, sizeof all);
    return CUBLAS_STATUS_SUCCESS;
}
