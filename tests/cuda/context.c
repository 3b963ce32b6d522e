/* The device, its context, and the handles that belong to it. */
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "tests/cuda/device.h"

typedef struct {
    void *address;
    const char *kind;
} Handle;

static struct CUctx_st {
    bool is_initialised;
    int references;
    VEC(Handle) handles;
} context;

enum { STACK_LIMIT = 8 };

static _Thread_local CUcontext current, beneath[STACK_LIMIT];
static _Thread_local int depth;

void emulator_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EX_SOFTWARE);
}

void emulator_require_context(const char *caller)
{
    if (!current || !context.references)
        emulator_fail("%s needs a current context", caller);
}

void emulator_trace(const char *what)
{
    if (getenv("EMULATOR_TRACE"))
        fprintf(stderr, "traced: %s\n", what);
}

void *emulator_create(const char *kind, size_t size)
{
    vec_push(&context.handles, (Handle){memory_zeroed(1, size), kind});
    return vec_last(&context.handles).address;
}

static Handle *find_handle(const void *address, const char *kind)
{
    FOR_EACH (handle, &context.handles) {
        if (handle->address == address && strcmp(handle->kind, kind) == 0)
            return handle;
    }
    emulator_fail("what was given as a live %s is none", kind);
}

void emulator_require_live(const void *handle, const char *kind)
{
    find_handle(handle, kind);
}

void emulator_destroy(void *handle, const char *kind)
{
    Handle *found = find_handle(handle, kind);
    *found = vec_pop(&context.handles);
    free(handle);
}

static void report_leaks(void)
{
    FOR_EACH (handle, &context.handles)
        emulator_fail("leaked: %s (%d handles in all)", handle->kind, context.handles.count);
}

int emulator_setting(const char *name, int usual)
{
    const char *given = getenv(name);
    return given ? (int)strtol(given, NULL, 10) : usual;
}

int emulator_capability(void)
{
    return emulator_setting("EMULATOR_CAPABILITY", 90);
}

CUresult cuDriverGetVersion(int *version)
{
    *version = emulator_setting("EMULATOR_DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0);
    const char *devices = getenv("EMULATOR_DEVICES");
    if (devices && strcmp(devices, "0") == 0)
        return CUDA_ERROR_NO_DEVICE;
    if (!context.is_initialised)
        atexit(report_leaks);
    context.is_initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
            : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                                                : "CUDA_ERROR_NOT_FOUND";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = error == CUDA_ERROR_NO_DEVICE       ? "no CUDA-capable device is detected"
            : error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
                                                : "named symbol not found";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    REQUIRE(context.is_initialised);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    REQUIRE(context.is_initialised && ordinal == 0);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    REQUIRE(context.is_initialised && device == 0);
    snprintf(name, size, "emulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    REQUIRE(context.is_initialised && device == 0);
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ||
            attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? emulator_capability() / 10
                                                                       : emulator_capability() % 10;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *retained, CUdevice device)
{
    REQUIRE(context.is_initialised && device == 0);
    context.references++;
    *retained = &context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    REQUIRE(context.references > 0 && device == 0);
    if (--context.references == 0)
        report_leaks();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *found)
{
    *found = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext wanted)
{
    REQUIRE(wanted && depth < STACK_LIMIT);
    beneath[depth++] = current;
    return cuCtxSetCurrent(wanted);
}

CUresult cuCtxPopCurrent(CUcontext *popped)
{
    REQUIRE(depth > 0);
    *popped = current;
    current = beneath[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    emulator_trace("wait");
    emulator_forbid_capture(__func__);
    emulator_finish_all();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext wanted)
{
    REQUIRE(!wanted || (wanted == &context && context.references > 0));
    current = wanted;
    return CUDA_SUCCESS;
}
