/* cuBLASLt's matrices are column-major, so a result that is laid out by rows is made as its
 * transpose. Its bias and its activation are epilogues wherever a kernel has them. */
#include "codegen/cuda/library/cublas.h"

#include <cublasLt.h>
#include <string.h>

enum { WORKSPACE_SIZE = 32 << 20 }; /* what NVIDIA advises for Hopper and later */
enum { FIRST, SECOND, SUMS, MATRIX_COUNT };

struct Gemm {
    GemmShape shape;
    bool swaps_factors;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[MATRIX_COUNT];
    cublasLtMatmulAlgo_t algorithm;
    bool fuses_bias, fuses_activation;
};

typedef struct Cublas {
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    void *workspace;
    VEC(Gemm *) plans;
} Cublas;

static bool check(const LibrarySession *session, cublasStatus_t status)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           diagnose(session->diagnostic, "cuBLASLt failed: %s", cublasLtGetStatusString(status));
}

/* Sets an attribute of a MatmulDesc, a MatmulPreference or a MatrixLayout. */
#define SET(session, Kind, object, attribute, Type, value) \
    check(session, cublasLt##Kind##SetAttribute(object, attribute, &(Type){value}, sizeof(Type)))

/* By default a sum that is split may have its parts rounded to the result's dtype. */
static bool set_preferences(const LibrarySession *session, cublasLtMatmulPreference_t preference)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    bool ok = SET(session, MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                  uint64_t, WORKSPACE_SIZE) &&
              SET(session, MatmulPreference, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (int i = 0; ok && i < COUNT_OF(alignments); i++)
        ok = SET(session, MatmulPreference, preference, alignments[i], uint32_t, LIBRARY_ALIGNMENT);
    return ok;
}

static bool open_cublas(LibrarySession *session)
{
    if (session->cublas)
        return true;
    Cublas *cublas = session->cublas = ARENA_NEW(&session->arena, Cublas, 1);
    if (check(session, cublasLtCreate(&cublas->handle)) &&
        check(session, cublasLtMatmulPreferenceCreate(&cublas->preference)) &&
        set_preferences(session, cublas->preference) &&
        (cublas->workspace = session_allocate(session, WORKSPACE_SIZE)))
        return true;
    cublas_close(session);
    return false;
}

void cublas_close(LibrarySession *session)
{
    Cublas *cublas = session->cublas;
    if (!cublas)
        return;
    FOR_EACH (gemm, &cublas->plans) {
        if ((*gemm)->operation)
            cublasLtMatmulDescDestroy((*gemm)->operation);
        for (int i = 0; i < MATRIX_COUNT && (*gemm)->layouts[i]; i++)
            cublasLtMatrixLayoutDestroy((*gemm)->layouts[i]);
    }
    vec_free(&cublas->plans);
    if (cublas->preference)
        cublasLtMatmulPreferenceDestroy(cublas->preference);
    if (cublas->handle)
        cublasLtDestroy(cublas->handle);
    session->cublas = NULL;
}

static bool describe_matrices(const LibrarySession *session, cublasLtMatrixLayout_t *layout,
                              RoutineOperand matrices)
{
    cudaDataType_t type = matrices.dtype == DTYPE_FLOAT  ? CUDA_R_32F
                          : matrices.dtype == DTYPE_HALF ? CUDA_R_16F
                                                         : CUDA_R_16BF;
    const int64_t *sizes = matrices.sizes;
    return (sizes[0] <= INT32_MAX ||
            diagnose(session->diagnostic, "cuBLASLt takes no batch of 2^31 products or more")) &&
           check(session, cublasLtMatrixLayoutCreate(layout, type, sizes[1], sizes[2],
                                                     matrices_pitch(matrices))) &&
           SET(session, MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
               (int32_t)sizes[0]) &&
           SET(session, MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
               matrices.strides[0]);
}

static bool describe(const LibrarySession *session, Gemm *gemm)
{
    const GemmShape *shape = &gemm->shape;
    bool swaps = gemm->swaps_factors = matrices_pitch(matrices_transposed(shape->result));
    RoutineOperand matrices[] = {swaps ? shape->right : shape->left,
                                 swaps ? shape->left : shape->right, shape->result};
    bool is_rough = shape->allows_tf32 && shape->left.dtype == DTYPE_FLOAT;
    bool ok = check(session, cublasLtMatmulDescCreate(&gemm->operation,
                                                      is_rough ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                               : CUBLAS_COMPUTE_32F,
                                                      CUDA_R_32F));
    for (int i = 0; ok && i < MATRIX_COUNT; i++) {
        RoutineOperand seen = swaps ? matrices_transposed(matrices[i]) : matrices[i];
        bool is_turned = !matrices_pitch(seen);
        ok = describe_matrices(session, &gemm->layouts[i],
                               is_turned ? matrices_transposed(seen) : seen) &&
             (!is_turned ||
              SET(session, MatmulDesc, gemm->operation,
                  i == FIRST ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                  CUBLAS_OP_T));
    }
    return ok;
}

static bool set_bias(const LibrarySession *session, const Gemm *gemm, const void *bias)
{
    return !gemm->fuses_bias || SET(session, MatmulDesc, gemm->operation,
                                    CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *, bias);
}

/* For the epilogues that it is set to fuse. The heuristic looks at how the bias is aligned. */
static bool ask_heuristic(const LibrarySession *session, Gemm *gemm, bool *is_found)
{
    static const uint32_t activations[] = {[ACTIVATION_RELU] = CUBLASLT_EPILOGUE_RELU,
                                           [ACTIVATION_TANH_GELU] = CUBLASLT_EPILOGUE_GELU};
    const Cublas *cublas = session->cublas;
    uint32_t epilogue = (gemm->fuses_activation ? activations[gemm->shape.activation] : 0) |
                        (gemm->fuses_bias ? CUBLASLT_EPILOGUE_BIAS : 0);
    if (!SET(session, MatmulDesc, gemm->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
             epilogue ? epilogue : CUBLASLT_EPILOGUE_DEFAULT) ||
        !set_bias(session, gemm, (char *)cublas->workspace + LIBRARY_ALIGNMENT))
        return false;
    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        cublas->handle, gemm->operation, gemm->layouts[FIRST], gemm->layouts[SECOND],
        gemm->layouts[SUMS], gemm->layouts[SUMS], cublas->preference, 1, &best, &count);
    gemm->algorithm = best.algo;
    *is_found = status == CUBLAS_STATUS_SUCCESS && count > 0;
    return status == CUBLAS_STATUS_NOT_SUPPORTED || check(session, status);
}

/* NVIDIA does not promise that a ReLU passes a NaN on, so the kernel is tried on factors of NaNs.
 */
static bool try_nans(LibrarySession *session, const Gemm *gemm, bool *keeps_nans)
{
    const GemmShape *shape = &gemm->shape;
    Gpu *gpu = session->gpu;
    int64_t span =
        MAX(MAX(layout_span(&shape->left), layout_span(&shape->right)), shape->result.sizes[2]);
    char *nans = gpu->allocate(gpu, sizeof(float) * (size_t)span, session->diagnostic);
    size_t size = element_bytes(shape->result.dtype);
    char *result =
        gpu->allocate(gpu, size * (size_t)layout_span(&shape->result), session->diagnostic);
    enum { NAN_WORD = 0x7fff7fff }; /* as a Float, and as two Halfs or BFloat16s */
    uint32_t bits = 0;
    bool ok = nans && result && gpu->fill(gpu, nans, NAN_WORD, (size_t)span, session->diagnostic) &&
              cublas_multiply(session, gemm, (GemmData){result, nans, nans, nans}) &&
              gpu->download(gpu, &bits, result, size, session->diagnostic);
    *keeps_nans = bits != 0; /* a ReLU gives a NaN or 0 */
    gpu->release(gpu, nans);
    gpu->release(gpu, result);
    return ok;
}

/* With as much of the epilogue as some kernel does right. */
static bool choose_algorithm(LibrarySession *session, Gemm *gemm)
{
    gemm->fuses_bias = gemm->shape.has_bias;
    gemm->fuses_activation = gemm->shape.activation != ACTIVATION_NONE;
    for (bool is_found = false; ask_heuristic(session, gemm, &is_found);) {
        if (is_found && gemm->fuses_activation && gemm->shape.activation == ACTIVATION_RELU &&
            !try_nans(session, gemm, &is_found))
            return false;
        if (is_found)
            return true;
        if (!gemm->fuses_bias && !gemm->fuses_activation)
            return diagnose(session->diagnostic, "cuBLASLt has no kernel for a product on the %s",
                            session->gpu->name);
        *(gemm->fuses_activation ? &gemm->fuses_activation : &gemm->fuses_bias) = false;
    }
    return false;
}

Gemm *cublas_plan(LibrarySession *session, GemmShape shape)
{
    if (!open_cublas(session))
        return NULL;
    Gemm *gemm = arena_copy(&session->arena, &(Gemm){shape}, sizeof *gemm);
    vec_push(&session->cublas->plans, gemm);
    return describe(session, gemm) && choose_algorithm(session, gemm) ? gemm : NULL;
}

bool cublas_multiply(LibrarySession *session, const Gemm *gemm, GemmData data)
{
    const Cublas *cublas = session->cublas;
    const RoutineOperand *result = &gemm->shape.result;
    const float alpha = 1, beta = data.adds;
    DeviceView bias = {{result->dtype, .rank = 1, {result->sizes[2]}, {1}},
                       gemm->shape.has_bias && !gemm->fuses_bias ? data.bias : NULL};
    Activation activation = gemm->fuses_activation ? ACTIVATION_NONE : gemm->shape.activation;
    return set_bias(session, gemm, data.bias) &&
           check(session,
                 cublasLtMatmul(cublas->handle, gemm->operation, &alpha,
                                gemm->swaps_factors ? data.right : data.left, gemm->layouts[FIRST],
                                gemm->swaps_factors ? data.left : data.right, gemm->layouts[SECOND],
                                &beta, data.result, gemm->layouts[SUMS], data.result,
                                gemm->layouts[SUMS], &gemm->algorithm, cublas->workspace,
                                WORKSPACE_SIZE, session->gpu->stream)) &&
           kernel_finish(session, (DeviceView){*result, data.result}, bias, 2, activation);
}
