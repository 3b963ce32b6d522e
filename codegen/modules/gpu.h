/* A GPU, as the CUDA module opens it: a device, its primary context, and a stream of its own. All
 * its work is done in order, on that stream or on one that it has borrowed.
 *
 * The runtime and the library of routines use the driver and NVRTC only through this. Addresses
 * are the device's. Each function checks every status, and fills the diagnostic if it fails. */
#pragma once

#include "ir/buffer.h"
#include "ir/diagnostic.h"

typedef struct Gpu Gpu;
typedef struct GpuProgram GpuProgram;
typedef struct GpuFunction GpuFunction;
typedef struct GpuReplay GpuReplay;

typedef struct {
    unsigned blocks[3], threads[3]; /* none may be 0 */
    unsigned shared_size;           /* of dynamic shared memory, in bytes */
} GpuShape;

struct Gpu {
    void *stream; /* a CUstream, which is also a cudaStream_t */
    char name[128];
    bool is_captured; /* the borrowed stream is, so nothing can allocate, upload or wait */

    /* All the rest, and any use of a library, goes between these two, on one thread. They make its
     * context current and put the thread's own back, and may nest. */
    void (*enter)(Gpu *gpu);
    void (*leave)(Gpu *gpu);
    /* Between these, work goes on another stream, where NULL is the default one. It comes after all
     * work up to the last return, which may also end work on the GPU's own stream. */
    bool (*borrow_stream)(Gpu *gpu, void *stream, Diagnostic *diagnostic);
    bool (*return_stream)(Gpu *gpu, Diagnostic *diagnostic);
    /* For its work so far, or for all of the context's. */
    bool (*wait)(Gpu *gpu, bool is_for_all, Diagnostic *diagnostic);

    /* A block starts at a multiple of 256 bytes. Closing the GPU releases those that are left. */
    void *(*allocate)(Gpu *gpu, size_t size, Diagnostic *diagnostic);
    void (*release)(Gpu *gpu, void *block); /* or NULL; it waits for the stream first */
    /* These two wait until the bytes, and so all earlier work, have arrived. */
    bool (*upload)(Gpu *gpu, void *to, const void *from, size_t size, Diagnostic *diagnostic);
    bool (*download)(Gpu *gpu, void *to, const void *from, size_t size, Diagnostic *diagnostic);
    bool (*copy)(Gpu *gpu, void *to, const void *from, size_t size, Diagnostic *diagnostic);
    bool (*fill)(Gpu *gpu, void *to, uint32_t word, size_t count, Diagnostic *diagnostic);

    /* CUDA C that includes no header. Programs and functions last until the GPU is closed. */
    GpuProgram *(*compile)(Gpu *gpu, const char *source, Diagnostic *diagnostic);
    GpuFunction *(*find)(Gpu *gpu, GpuProgram *program, const char *name, Diagnostic *diagnostic);
    /* `arguments` has the address of each value, as for cuLaunchKernel. */
    bool (*launch)(Gpu *gpu, GpuFunction *function, const GpuShape *shape, void **arguments,
                   Diagnostic *diagnostic);

    /* The time that the work between these two takes, by events. The second waits for it. */
    bool (*start_timer)(Gpu *gpu, Diagnostic *diagnostic);
    bool (*stop_timer)(Gpu *gpu, double *ms, Diagnostic *diagnostic);

    /* Work between these two goes into a CUDA graph, and is not done. It may only copy and launch:
     * nothing may allocate or wait. So work is captured only once it has run with the same
     * addresses, and a routine may set itself up in its first run. It is the GPU's own stream that
     * is captured, since the default one cannot be. A graph is replayed on whichever is in use. */
    bool (*begin_capture)(Gpu *gpu, Diagnostic *diagnostic);
    GpuReplay *(*end_capture)(Gpu *gpu, Diagnostic *diagnostic);
    bool (*replay)(Gpu *gpu, GpuReplay *replay, Diagnostic *diagnostic);
    void (*drop_replay)(Gpu *gpu, GpuReplay *replay); /* or NULL */
};

/* 90, of sm_90. */
static inline int architecture_number(const char *architecture)
{
    return (int)strtol(architecture + strlen("sm_"), NULL, 10);
}

/* Raise it with any change to this file. */
enum { CUDA_MODULE_VERSION = 2 };

/* The one export of lib/irscope/cuda.so, under the name irscope_cuda. The routines are a Library
 * in lib/irscope/cublas.so, which is opened with the Gpu and closed before it. */
typedef struct {
    int version;
    /* Compiles for an architecture such as sm_90, with no driver. `report` gains what ptxas says
     * of each function. With none, it gives code to load, and not PTX to read. */
    bool (*translate)(const char *source, const char *architecture, Buffer *ptx, Buffer *report,
                      Diagnostic *diagnostic);
    /* By its number among those that are visible. Opening enters it, and closing leaves it. */
    Gpu *(*open)(int device, Diagnostic *diagnostic);
    void (*close)(Gpu *gpu);
} CudaModule;
