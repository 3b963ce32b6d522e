/* cublas SIDE: times cublasGemmEx on square matrices, as lines for `irbench --peers`. They are the
 * products of timed_graphs.py. */
#include <cublas_v2.h>

#include "codegen/launch/timing.h"
#include "codegen/modules/backend.h"

enum { RUNS = 21, SIDE_LIMIT = 1 << 14 };

typedef struct {
    const char *name;
    cudaDataType type;
    size_t width;
} Kind;

static const Kind kinds[] = {{"product_f32", CUDA_R_32F, 4}, {"product_bf16", CUDA_R_16BF, 2}};

static bool check(cublasStatus_t status, Diagnostic *diagnostic)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           diagnose(diagnostic, "cuBLAS failed with the status %d", (int)status);
}

/* A GPU draws less power on zeros, and so runs faster. A BFloat16 is a Float's upper half. */
static void *upload_noise(Gpu *gpu, size_t count, size_t width, Diagnostic *diagnostic)
{
    char *bytes = NEW(char, width *count);
    unsigned short state[] = {1, 2, 3};
    for (size_t i = 0; i < count; i++) {
        float number = (float)(2 * erand48(state) - 1);
        memcpy(bytes + i * width, (char *)&number + sizeof number - width, width);
    }
    void *block = gpu->allocate(gpu, count * width, diagnostic);
    bool ok = block && gpu->upload(gpu, block, bytes, count * width, diagnostic);
    free(bytes);
    return ok ? block : NULL;
}

static bool time_kind(Gpu *gpu, cublasHandle_t handle, Kind kind, int side, Diagnostic *diagnostic)
{
    void *blocks[3];
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(blocks); i++)
        ok = (blocks[i] = upload_noise(gpu, (size_t)side * (size_t)side, kind.width, diagnostic));
    double times[RUNS];
    for (int i = 0; ok && i < RUNS; i++)
        ok =
            gpu->start_timer(gpu, diagnostic) &&
            check(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &(float){1},
                               blocks[0], kind.type, side, blocks[1], kind.type, side, &(float){0},
                               blocks[2], kind.type, side, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                  diagnostic) &&
            gpu->stop_timer(gpu, &times[i], diagnostic);
    if (ok)
        printf("{\"name\": \"%s\", \"cublas_ms\": %g}\n", kind.name, timing_median(times, RUNS));
    return ok;
}

int main(int count, char **words)
{
    long side = count == 2 ? strtol(words[1], NULL, 10) : 0;
    if (side < 1 || side > SIDE_LIMIT) {
        fputs("usage: cublas SIDE\n", stderr);
        return 2;
    }
    Diagnostic diagnostic = {0};
    const CudaModule *module = cuda_module_load(NULL, &diagnostic);
    Gpu *gpu = module ? module->open(0, &diagnostic) : NULL;
    cublasHandle_t handle = NULL;
    bool ok = gpu && check(cublasCreate(&handle), &diagnostic) &&
              check(cublasSetStream(handle, gpu->stream), &diagnostic);
    for (int i = 0; ok && i < COUNT_OF(kinds); i++)
        ok = time_kind(gpu, handle, kinds[i], (int)side, &diagnostic);
    if (handle)
        cublasDestroy(handle);
    if (gpu)
        module->close(gpu);
    if (!ok)
        fprintf(stderr, "cublas: %s\n", diagnostic.message);
    return ok ? 0 : 2;
}
