/* From CUDA C to PTX and to machine code. */
#include <nvrtc.h>

#include "codegen/cuda/driver/driver.h"

typedef struct {
    nvrtcResult (*measure)(nvrtcProgram program, size_t *size);
    nvrtcResult (*get)(nvrtcProgram program, char *bytes);
    bool is_text;
} Product;

static const Product LOG = {nvrtcGetProgramLogSize, nvrtcGetProgramLog, true},
                     PTX = {nvrtcGetPTXSize, nvrtcGetPTX, true},
                     CUBIN = {nvrtcGetCUBINSize, nvrtcGetCUBIN, false};

static bool check(nvrtcResult status, Diagnostic *diagnostic)
{
    return status == NVRTC_SUCCESS ||
           diagnose(diagnostic, "NVRTC failed: %s", nvrtcGetErrorString(status));
}

static bool take(nvrtcProgram program, const Product *product, Buffer *out, Diagnostic *diagnostic)
{
    size_t size = 0;
    if (!check(product->measure(program, &size), diagnostic))
        return false;
    char *bytes = NEW(char, size + 1);
    bool is_taken = check(product->get(program, bytes), diagnostic);
    buffer_append(out, bytes, product->is_text ? strlen(bytes) : size);
    free(bytes);
    return is_taken;
}

static bool refuse(nvrtcProgram program, nvrtcResult status, const char *architecture,
                   Diagnostic *diagnostic)
{
    Buffer log = {0};
    if (status == NVRTC_ERROR_INVALID_OPTION)
        diagnose(diagnostic, "the NVRTC of CUDA %d.%d does not know the architecture %s",
                 CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, architecture);
    else if (take(program, &LOG, &log, diagnostic))
        diagnose(diagnostic, "NVRTC cannot compile a kernel for %s: %s\n%s", architecture,
                 nvrtcGetErrorString(status), buffer_text(&log));
    buffer_free(&log);
    return false;
}

static bool compile(const char *source, const char *architecture, const Product *product,
                    Buffer *out, Buffer *report, Diagnostic *diagnostic)
{
    nvrtcProgram program;
    if (!check(nvrtcCreateProgram(&program, source, "kernels.cu", 0, NULL, NULL), diagnostic))
        return false;
    Buffer target = {0};
    buffer_printf(&target, "--gpu-architecture=%s", architecture);
    /* A product is rounded before it is added, as in the interpreter. The rest are for a report,
     * which code from NVRTC's cache would lack. */
    enum { PLAIN_OPTION_COUNT = 3 };
    const char *options[] = {
        target.data,
        "--std=c++17",
        "--fmad=false",
        "--ptxas-options=--verbose",
#if CUDA_VERSION >= 12090
        "--no-cache",
#endif
    };
    nvrtcResult status =
        nvrtcCompileProgram(program, report ? COUNT_OF(options) : PLAIN_OPTION_COUNT, options);
    bool is_done = (status == NVRTC_SUCCESS || refuse(program, status, architecture, diagnostic)) &&
                   take(program, product, out, diagnostic) &&
                   (!report || take(program, &LOG, report, diagnostic));
    buffer_free(&target);
    status = nvrtcDestroyProgram(&program);
    return is_done && check(status, diagnostic);
}

/* The newest architecture that NVRTC knows and the GPU is no older than. */
static bool find_target(int capability, int *target, Diagnostic *diagnostic)
{
    int count = 0;
    if (!check(nvrtcGetNumSupportedArchs(&count), diagnostic))
        return false;
    int *known = NEW(int, count + 1); /* in ascending order */
    bool ok = check(nvrtcGetSupportedArchs(known), diagnostic);
    *target = 0;
    for (int i = 0; ok && i < count && known[i] <= capability; i++)
        *target = known[i];
    if (ok && !*target)
        ok = diagnose(diagnostic,
                      "this GPU is sm_%d, and CUDA %d.%d compiles for nothing older than sm_%d. "
                      "Build irscope with an older toolkit",
                      capability, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, known[0]);
    free(known);
    return ok;
}

bool nvrtc_compile(const char *source, const char *architecture, Buffer *out, Buffer *report,
                   Diagnostic *diagnostic)
{
    if (report)
        return compile(source, architecture, &PTX, out, report, diagnostic);
    int capability = architecture_number(architecture), target;
    if (!find_target(capability, &target, diagnostic))
        return false;
    if (target == capability)
        return compile(source, architecture, &CUBIN, out, NULL, diagnostic);
    /* The driver finishes PTX for a GPU that came after NVRTC. */
    char virtual[32];
    (void)snprintf(virtual, sizeof virtual, "compute_%d", target);
    return compile(source, virtual, &PTX, out, NULL, diagnostic);
}
