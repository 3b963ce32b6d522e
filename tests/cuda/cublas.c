/* A stand-in for cuBLAS, as its manual describes it: column-major, and on a stream. */
#include <cublas_v2.h>

#include "tests/cuda/device.h"

struct cublasContext {
    CUstream stream;
    bool has_workspace;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    emulator_forbid_capture(__func__);
    *handle = emulator_create("cuBLAS handle", sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    emulator_finish_all();
    emulator_destroy(handle, "cuBLAS handle");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    emulator_require_live(handle, "cuBLAS handle");
    *handle = (struct cublasContext){stream};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size)
{
    emulator_require_live(handle, "cuBLAS handle");
    emulator_require_memory(workspace, size, "cuBLAS's workspace");
    REQUIRE((uintptr_t)workspace % 256 == 0);
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    emulator_fail("cuBLAS never gave the status %d", status);
}

typedef struct {
    float *data;
    int64_t row_stride, column_stride, batch_stride;
} Matrices;

typedef struct {
    Matrices a, b, c;
    int64_t m, n, k, count;
    float alpha, beta;
} Product;

static float *element(const Matrices *matrices, int64_t batch, int64_t row, int64_t column)
{
    return matrices->data + batch * matrices->batch_stride + row * matrices->row_stride +
           column * matrices->column_stride;
}

/* `rows` and `columns` are those after the operation. */
static Matrices matrices(const float *data, cublasOperation_t operation, int64_t rows,
                         int64_t columns, int64_t leading, int64_t stride, int64_t count)
{
    bool is_turned = operation != CUBLAS_OP_N;
    REQUIRE(leading >= (is_turned ? columns : rows) && stride >= 0);
    Matrices all = {(float *)data, is_turned ? leading : 1, is_turned ? 1 : leading, stride};
    size_t span = element(&all, count - 1, rows - 1, columns - 1) + 1 - data;
    emulator_require_memory(data, sizeof *data * span, "an operand of cuBLAS");
    return all;
}

static void multiply(void *state)
{
    const Product *product = state;
    for (int64_t batch = 0; batch < product->count; batch++) {
        for (int64_t place = 0; place < product->m * product->n; place++) {
            int64_t i = place % product->m, j = place / product->m;
            double sum = 0;
            for (int64_t k = 0; k < product->k; k++)
                sum +=
                    (double)*element(&product->a, batch, i, k) * *element(&product->b, batch, k, j);
            emulator_blend(element(&product->c, batch, i, j), product->alpha * sum, product->beta);
        }
    }
}

cublasStatus_t cublasSgemmStridedBatched_64(cublasHandle_t handle, cublasOperation_t turn_a,
                                            cublasOperation_t turn_b, int64_t m, int64_t n,
                                            int64_t k, const float *alpha, const float *a,
                                            int64_t lda, long long stride_a, const float *b,
                                            int64_t ldb, long long stride_b, const float *beta,
                                            float *c, int64_t ldc, long long stride_c,
                                            int64_t count)
{
    emulator_require_live(handle, "cuBLAS handle");
    REQUIRE(m > 0 && n > 0 && k > 0 && count > 0 && (count == 1 || stride_c > 0));
    REQUIRE(handle->has_workspace || !emulator_is_capturing(handle->stream));
    Product product = {matrices(a, turn_a, m, k, lda, stride_a, count),
                       matrices(b, turn_b, k, n, ldb, stride_b, count),
                       matrices(c, CUBLAS_OP_N, m, n, ldc, stride_c, count),
                       m,
                       n,
                       k,
                       count,
                       *alpha,
                       *beta};
    emulator_enqueue(handle->stream, multiply, &product, sizeof product);
    return CUBLAS_STATUS_SUCCESS;
}
