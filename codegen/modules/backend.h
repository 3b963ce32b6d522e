/* Back ends. Each is a shared object that is opened on demand, because loading LLVM takes longer
 * than most answers do, and because everything else must work where it is not installed. */
#pragma once

#include "codegen/loops/loops.h"
#include "codegen/modules/gpu.h"

/* Raise it with any change to this file or to the loop IR. */
enum { BACKEND_VERSION = 5 };

typedef enum { LISTING_SOURCE, LISTING_ASSEMBLY } ListingKind;

typedef struct BackendSession BackendSession;
typedef struct Executable Executable;

/* What the nests of a kernel run on. */
typedef struct {
    void **buffers;      /* the address of each */
    int64_t *parameters; /* the bits of a Long or a Double */
    int32_t fault;       /* a nest that finds one sets this to one more than its number */
} KernelArguments;

/* The module's one export, under the name irscope_backend. Its kernels are already expanded. */
typedef struct {
    int version;
    BackendSession *(*open)(Diagnostic *diagnostic);
    void (*close)(BackendSession *session);
    bool (*list)(BackendSession *session, const Kernel *kernel, ListingKind kind, Buffer *out,
                 Diagnostic *diagnostic);
    /* The result lasts as long as the session, and serves any kernel with the same code. */
    const Executable *(*compile)(BackendSession *session, const Kernel *kernel,
                                 Diagnostic *diagnostic);
    /* Runs one nest: all of it, or one tile of an epilogue on the calling thread. */
    void (*launch)(const Executable *executable, const Kernel *kernel, int nest,
                   KernelArguments *arguments, const Tile *tile);
    /* OpenMP's number of threads, for what the calling thread launches: routines too. */
    int (*count_threads)(void);
    void (*set_threads)(int count);
} Backend;

/* Of a back end's name, which is NULL for the interpreter. */
static inline bool backend_is_gpu(const char *name)
{
    return name && strcmp(name, "cuda") == 0;
}

/* These look for ../lib/irscope/NAME.so from the folder of the running program. */
const Backend *backend_load(const char *name, Diagnostic *diagnostic);
const Library *library_load(Diagnostic *diagnostic);
const CudaModule *cuda_module_load(Diagnostic *diagnostic);
const Library *cuda_library_load(Diagnostic *diagnostic);
