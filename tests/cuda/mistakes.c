/* Usage: mistakes STATEMENTS [HOST_MISTAKE]
 *
 * Runs a kernel of those statements on 2 blocks of 64 threads, and prints some of its `float *out`.
 * It shows that the emulator catches what it is meant to. */
#include <nvrtc.h>
#include <stdio.h>
#include <string.h>

#include "tests/cuda/device.h"

enum { BLOCKS = 2, THREADS = 64, TEXT_LIMIT = 4096 };

static CUmodule compile(const char *statements)
{
    char text[TEXT_LIMIT];
    snprintf(text, sizeof text,
             "struct alignas(16) Four { float at[4]; };\n"
             "extern \"C\" __global__ void __launch_bounds__(64) kernel(float *out) {\n"
             "int t = threadIdx.x; __shared__ float common[64]; %s }",
             statements);
    nvrtcProgram program;
    nvrtcCreateProgram(&program, text, "kernel.cu", 0, NULL, NULL);
    REQUIRE(nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_90"}) ==
            NVRTC_SUCCESS);
    nvrtcGetCUBIN(program, text);
    nvrtcDestroyProgram(&program);
    CUmodule module;
    cuModuleLoadData(&module, text);
    return module;
}

int main(int count, char **words)
{
    REQUIRE(count >= 2);
    const char *mistake = count > 2 ? words[2] : "";
#define MAKES(name) (strcmp(mistake, name) == 0)
    CUcontext context;
    CUstream stream;
    CUfunction kernel;
    CUdeviceptr out;
    float result[THREADS] = {0};
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(MAKES("no-context") ? NULL : context);
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    CUmodule module = compile(words[1]);
    cuModuleGetFunction(&kernel, module, "kernel");
    if (MAKES("allocate-in-capture"))
        cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    cuMemAlloc(&out, sizeof result);
    cuLaunchKernel(kernel, BLOCKS, MAKES("tall-grid") ? 65536 : 1, 1,
                   MAKES("wide-block") ? 2 * THREADS : THREADS, 1, 1, 0, stream, (void *[]){&out},
                   NULL);
    if (MAKES("touch"))
        result[0] = *(float *)out; // NOLINT(performance-no-int-to-ptr)
    cuMemcpyDtoHAsync(result, out, sizeof result + MAKES("long-copy"), stream);
    if (!MAKES("no-wait"))
        cuStreamSynchronize(stream);
    printf("%g %g %g\n", result[0], result[1], result[THREADS - 1]);
    if (!MAKES("leak"))
        cuMemFree(out);
    cuModuleUnload(module);
    cuStreamDestroy(stream);
    cuDevicePrimaryCtxRelease(0);
    return 0;
}
