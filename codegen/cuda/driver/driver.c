/* The driver is looked up when a GPU is opened, so that compiling needs none. */
#include "codegen/cuda/driver/driver.h"

#include <dlfcn.h>

#define QUOTE(text) #text

/* A driver runs the machine code and the libraries of any toolkit that has its major version, or an
 * older one. Only PTX needs a driver that is as new as its toolkit. */
static bool check_version(void *library, Diagnostic *diagnostic)
{
    enum { MAJOR = CUDA_VERSION / 1000 };
    const char *remedy = MAJOR == 12   ? "release 525 or later"
                         : MAJOR == 13 ? "release 580 or later"
                                       : "a later release";
    __typeof__(cuDriverGetVersion) *ask = dlsym(library, "cuDriverGetVersion");
    int version = 0;
    if (!ask || ask(&version) != CUDA_SUCCESS || !version || version / 1000 >= MAJOR)
        return true; /* a stub fails here, and cuInit then names it */
    return diagnose(diagnostic,
                    "the NVIDIA driver is for CUDA %d.%d, and this was built with CUDA %d.%d. "
                    "Install %s of the driver, or build with an older toolkit",
                    version / 1000, version % 1000 / 10, MAJOR, CUDA_VERSION % 1000 / 10, remedy);
}

bool driver_load(Driver *driver, Diagnostic *diagnostic)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } calls[] = {
#define CALL(name) {QUOTE(name), offsetof(Driver, name)},
#include "codegen/cuda/driver/calls.def"
#undef CALL
    };
    /* It is never closed: its threads live as long as the process. */
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return diagnose(diagnostic, "there is no NVIDIA driver: %s", dlerror());
    if (!check_version(library, diagnostic))
        return false;
    for (int i = 0; i < COUNT_OF(calls); i++) {
        void *function = dlsym(library, calls[i].symbol);
        if (!function)
            return diagnose(diagnostic, "the NVIDIA driver is too old for CUDA %d.%d: it has no %s",
                            CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, calls[i].symbol);
        memcpy((char *)driver + calls[i].offset, &function, sizeof function);
    }
    return true;
}

bool driver_check(const Driver *driver, CUresult status, const char *call, Diagnostic *diagnostic)
{
    const char *name = NULL, *meaning = NULL;
    if (status == CUDA_SUCCESS)
        return true;
    if (status == CUDA_ERROR_STUB_LIBRARY)
        return diagnose(diagnostic, "there is no NVIDIA driver: the libcuda.so.1 that was found is "
                                    "the toolkit's stub");
    if (status == CUDA_ERROR_NO_DEVICE)
        return diagnose(diagnostic, "there is no GPU: the NVIDIA driver finds none, or "
                                    "CUDA_VISIBLE_DEVICES hides them all");
    if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return diagnose(diagnostic,
                        "this GPU takes the kernels only as PTX, for which the NVIDIA driver must "
                        "be as new as the toolkit, CUDA %d.%d",
                        CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
        return diagnose(diagnostic, "there is not enough memory on the GPU for %s", call);
    if (driver->cuGetErrorName(status, &name) != CUDA_SUCCESS ||
        driver->cuGetErrorString(status, &meaning) != CUDA_SUCCESS)
        return diagnose(diagnostic, "%s failed with the unknown status %d", call, (int)status);
    return diagnose(diagnostic, "%s failed: %s (%s)", call, meaning, name);
}
