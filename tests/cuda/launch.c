/* Modules and launches. What the stand-in NVRTC gives as code is a line of text: cubin or ptx, the
 * architecture's number, the toolkit's version, and the path of a shared object. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tests/cuda/device.h"

enum { NAME_LIMIT = 256, ARGUMENT_BYTES = 4096 };

struct CUfunc_st {
    char symbol[NAME_LIMIT];
    const EmulatedKernel *kernel;
};

struct CUmod_st {
    void *library;
    VEC(CUfunction) functions;
};

/* Machine code runs on the later GPUs of its major version, and PTX on all later ones. */
static CUresult admit(bool is_ptx, long target, long toolkit)
{
    int capability = emulator_capability(), driver;
    cuDriverGetVersion(&driver);
    if (target > capability || (!is_ptx && target / 10 != capability / 10))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (is_ptx)
        return driver < toolkit ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_SUCCESS;
    return driver / 1000 < toolkit / 1000 ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    emulator_forbid_capture(__func__);
    char *rest = strchr(image, ' ');
    REQUIRE(rest);
    long target = strtol(rest, &rest, 10), toolkit = strtol(rest, &rest, 10);
    CUresult status = admit(strncmp(image, "ptx", strlen("ptx")) == 0, target, toolkit);
    if (status != CUDA_SUCCESS)
        return status;
    /* It is never closed, so that a sanitizer's last report can name its lines. */
    void *library = dlopen(rest + 1, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        emulator_fail("%s", dlerror());
    *module = emulator_create("module", sizeof **module);
    (*module)->library = library;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    emulator_require_live(module, "module");
    emulator_forbid_capture(__func__);
    emulator_finish_all();
    FOR_EACH (function, &module->functions)
        emulator_destroy(*function, "function");
    vec_free(&module->functions);
    emulator_destroy(module, "module");
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    emulator_require_live(module, "module");
    struct CUfunc_st found;
    snprintf(found.symbol, sizeof found.symbol, "emulated_%s", name);
    found.kernel = dlsym(module->library, found.symbol);
    if (!found.kernel)
        return CUDA_ERROR_NOT_FOUND;
    *function = memcpy(emulator_create("function", sizeof found), &found, sizeof found);
    vec_push(&module->functions, *function);
    return CUDA_SUCCESS;
}

typedef struct {
    CUfunction function;
    Triple blocks, threads;
    uint64_t words[ARGUMENT_BYTES / sizeof(uint64_t)]; /* each argument starts a new one */
} Launch;

static size_t word_count(size_t size)
{
    return (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static void run_launch(void *state)
{
    Launch *launch = state;
    emulator_require_live(launch->function, "function");
    const EmulatedKernel *kernel = launch->function->kernel;
    void *arguments[COUNT_OF(launch->words)];
    for (size_t i = 0, at = 0; kernel->parameter_sizes[i]; i++) {
        arguments[i] = &launch->words[at];
        at += word_count(kernel->parameter_sizes[i]);
    }
    emulator_run_grid(strchr(launch->function->symbol, '_') + 1, kernel, launch->blocks,
                      launch->threads, arguments);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                        unsigned threads_z, unsigned shared_size, CUstream stream, void **arguments,
                        void **extra)
{
    emulator_trace("launch");
    emulator_require_live(function, "function");
    const EmulatedKernel *kernel = function->kernel;
    uint64_t threads = (uint64_t)threads_x * threads_y;
    REQUIRE(blocks_x >= 1 && blocks_x <= INT32_MAX);
    REQUIRE(blocks_y >= 1 && blocks_y <= UINT16_MAX);
    REQUIRE(threads >= 1 && threads <= THREAD_LIMIT && threads <= kernel->most_threads);
    /* The emulation's own limits. */
    REQUIRE(threads % WARP == 0 && blocks_z == 1 && threads_z == 1 && !shared_size && !extra);

    Launch launch = {function, {blocks_x, blocks_y, 1}, {threads_x, threads_y, 1}};
    for (size_t i = 0, at = 0; kernel->parameter_sizes[i]; i++) {
        size_t size = kernel->parameter_sizes[i];
        REQUIRE(at + word_count(size) <= COUNT_OF(launch.words));
        memcpy(&launch.words[at], arguments[i], size);
        at += word_count(size);
    }
    emulator_enqueue(stream, run_launch, &launch, sizeof launch);
    return CUDA_SUCCESS;
}
