/* A stand-in for the plain cuBLAS that `make test-gpu` times: column-major, and on a stream. */
#include <cublas_v2.h>

#include "tests/cuda/numbers.h"

struct cublasContext {
    CUstream stream;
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
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    NumberFormat format;
    int64_t m, n, k;
    const void *a, *b;
    void *c;
} Product;

static void multiply(void *state)
{
    const Product *it = state;
    for (int64_t at = 0; at < it->m * it->n; at++) {
        float sum = 0;
        for (int64_t i = 0; i < it->k; i++)
            sum += number_load(it->format, it->a, at % it->m + i * it->m) *
                   number_load(it->format, it->b, i + at / it->m * it->k);
        number_store(it->format, it->c, at, sum);
    }
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t turn_a,
                            cublasOperation_t turn_b, int m, int n, int k, const void *alpha,
                            const void *a, cudaDataType a_type, int lda, const void *b,
                            cudaDataType b_type, int ldb, const void *beta, void *c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm)
{
    emulator_require_live(handle, "cuBLAS handle");
    /* The emulation's own limits. */
    REQUIRE(turn_a == CUBLAS_OP_N && turn_b == CUBLAS_OP_N && lda == m && ldb == k && ldc == m);
    REQUIRE(a_type == c_type && b_type == c_type &&
            (c_type == CUDA_R_32F || c_type == CUDA_R_16BF));
    REQUIRE(compute == CUBLAS_COMPUTE_32F && algorithm == CUBLAS_GEMM_DEFAULT);
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0);
    Product product = {c_type == CUDA_R_32F ? AS_FLOAT : AS_BFLOAT16, m, n, k, a, b, c};
    emulator_require_memory(a, number_size(product.format) * m * k, "A");
    emulator_require_memory(b, number_size(product.format) * k * n, "B");
    emulator_require_memory(c, number_size(product.format) * m * n, "C");
    emulator_enqueue(handle->stream, multiply, &product, sizeof product);
    return CUBLAS_STATUS_SUCCESS;
}
