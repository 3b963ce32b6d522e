/* The CUDA module: opens and closes a GPU. */
#include "codegen/cuda/driver/driver.h"

static bool has_device(Card *card, int number, Diagnostic *diagnostic)
{
    int count = 0;
    return DRIVE(card, diagnostic, cuDeviceGetCount, &count) &&
           (number < count ||
            diagnose(diagnostic, "there is no cuda:%d: the NVIDIA driver finds %d GPU%s", number,
                     count, count == 1 ? "" : "s"));
}

static bool find_device(Card *card, int number, Diagnostic *diagnostic)
{
    int major = 0, minor = 0;
    bool is_found = DRIVE(card, diagnostic, cuInit, 0) && has_device(card, number, diagnostic) &&
                    DRIVE(card, diagnostic, cuDeviceGet, &card->device, number) &&
                    DRIVE(card, diagnostic, cuDeviceGetName, card->gpu.name,
                          (int)sizeof card->gpu.name, card->device) &&
                    DRIVE(card, diagnostic, cuDeviceGetAttribute, &major,
                          CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card->device) &&
                    DRIVE(card, diagnostic, cuDeviceGetAttribute, &minor,
                          CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card->device);
    snprintf(card->architecture, sizeof card->architecture, "sm_%d", 10 * major + minor);
    return is_found;
}

/* cuBLAS and cuDNN work in the primary context. */
static bool start_stream(Card *card, Diagnostic *diagnostic)
{
    if (!DRIVE(card, diagnostic, cuDevicePrimaryCtxRetain, &card->context, card->device))
        return false;
    card->gpu.enter(&card->gpu);
    bool is_started =
        DRIVE(card, diagnostic, cuStreamCreate, &card->own, CU_STREAM_NON_BLOCKING) &&
        DRIVE(card, diagnostic, cuEventCreate, &card->returned, CU_EVENT_DISABLE_TIMING) &&
        DRIVE(card, diagnostic, cuEventCreate, &card->started, CU_EVENT_DEFAULT) &&
        DRIVE(card, diagnostic, cuEventCreate, &card->stopped, CU_EVENT_DEFAULT);
    card->gpu.stream = card->in_use = card->own;
    return is_started;
}

/* Each step is tried whatever became of the last. */
static void close_gpu(Gpu *gpu)
{
    Card *card = card_of(gpu);
    const Driver *driver = &card->driver;
    if (gpu->stream)
        driver->cuStreamSynchronize(gpu->stream);
    FOR_EACH (block, &card->blocks)
        driver->cuMemFree(*block);
    FOR_EACH (module, &card->modules)
        driver->cuModuleUnload(*module);
    if (card->started)
        driver->cuEventDestroy(card->started);
    if (card->stopped)
        driver->cuEventDestroy(card->stopped);
    if (card->returned)
        driver->cuEventDestroy(card->returned);
    if (gpu->stream)
        driver->cuStreamDestroy(gpu->stream);
    while (card->depth)
        gpu->leave(gpu);
    if (card->context)
        driver->cuDevicePrimaryCtxRelease(card->device);
    vec_free(&card->blocks);
    vec_free(&card->modules);
    free(card);
}

static Gpu *open_gpu(int device, Diagnostic *diagnostic)
{
    Card *card = NEW(Card, 1);
    card->gpu = gpu_functions();
    if (driver_load(&card->driver, diagnostic) && find_device(card, device, diagnostic) &&
        start_stream(card, diagnostic))
        return &card->gpu;
    close_gpu(&card->gpu);
    return NULL;
}

__attribute__((visibility("default")))
const CudaModule irscope_cuda = {CUDA_MODULE_VERSION, nvrtc_compile, open_gpu, close_gpu};
