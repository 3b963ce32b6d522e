/* Back ends. Each is a shared object that is opened on demand, because loading LLVM takes longer
 * than most answers do, and because everything else must work where it is not installed. */
#pragma once

#include "codegen/loops/loops.h"
#include "codegen/modules/gpu.h"

/* Raise it with any change to this file or to the loop IR. */
enum { BACKEND_VERSION = 8 };

enum { LANE_LIMIT = 64, IMAGE_ALIGNMENT = 64 };

typedef enum { LISTING_SOURCE, LISTING_ASSEMBLY } ListingKind;

typedef struct BackendSession BackendSession;

/* What the nests of a kernel run on. */
typedef struct {
    void **buffers;      /* the address of each */
    int64_t *parameters; /* the bits of a Long or a Double */
    int32_t fault;       /* a nest that finds one sets this to one more than its number */
} KernelArguments;

/* Runs the rows and columns of a tile. */
typedef void NestFunction(void *const *buffers, const int64_t *parameters, const Tile *tile,
                          int32_t *fault);

typedef union {
    NestFunction *cpu;
    GpuFunction *gpu;
} NestCode;

/* The module's one export, under the name irscope_backend. Its kernels are already expanded. */
typedef struct {
    int version;
    BackendSession *(*open)(const char *cpu, Diagnostic *diagnostic); /* NULL is this one */
    void (*close)(BackendSession *session);
    /* Shares code with the other sessions that do this: in this process, and through the folder
     * unless that is NULL. `found` counts the nests that it then need not compile. */
    void (*use_cache)(BackendSession *session, const char *folder, int *found);
    bool (*list)(BackendSession *session, const Kernel *kernel, ListingKind kind, Buffer *out,
                 Diagnostic *diagnostic);
    /* Kernels wait, so that threads can share the work. Finishing fills in the code of each nest,
     * which lasts as long as the session and serves any kernel that reads alike. */
    void (*submit)(BackendSession *session, const Kernel *kernel, NestCode *codes);
    bool (*finish)(BackendSession *session, int thread_count, Diagnostic *diagnostic);
    /* An object file with all that was compiled. It defines only `name`: an array of the address
     * of the image, and then those of the functions. */
    bool (*write_object)(BackendSession *session, const char *name, const Buffer *image,
                         const StringList *functions, Buffer *out, Diagnostic *diagnostic);
    /* Runs a nest on all the threads. */
    void (*share)(NestFunction *function, KernelArguments *arguments, const Tile *whole,
                  bool has_vector_rows);
    /* OpenMP's number of threads, for what the calling thread launches: routines too. */
    int (*count_threads)(void);
    void (*set_threads)(int count);
} Backend;

/* The name to go by, for what the user gave: NULL for interp, and llvm for none. */
bool backend_choose(const char *given, const char **name, Diagnostic *diagnostic);

/* Of a back end's name, which is NULL for the interpreter. */
static inline bool backend_is_gpu(const char *name)
{
    return name && strcmp(name, "cuda") == 0;
}

/* With no folder, these look in ../lib/irscope from that of the program or library they are in. */
const Backend *backend_load(const char *folder, Diagnostic *diagnostic);
const Library *library_load(const char *folder, Diagnostic *diagnostic);
const CudaModule *cuda_module_load(const char *folder, Diagnostic *diagnostic);
const Library *cuda_library_load(const char *folder, Diagnostic *diagnostic);
