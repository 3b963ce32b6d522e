/* Back ends. Each is a shared object that is opened on demand, because loading LLVM takes longer
 * than most answers do, and because everything else must work where it is not installed. */
#pragma once

#include "codegen/loops.h"

/* Raise it with any change to this file or to the loop IR. */
enum { BACKEND_VERSION = 1 };

typedef enum { LISTING_SOURCE, LISTING_ASSEMBLY } ListingKind;

typedef struct BackendSession BackendSession;
typedef struct Executable Executable;

/* The module's one export, under the name irscope_backend. Its kernels are already expanded. */
typedef struct {
    int version;
    BackendSession *(*open)(Diagnostic *diagnostic);
    void (*close)(BackendSession *session);
    bool (*list)(BackendSession *session, const Kernel *kernel, ListingKind kind, Buffer *out,
                 Diagnostic *diagnostic);
    /* The result lasts as long as the session. */
    const Executable *(*compile)(BackendSession *session, const Kernel *kernel,
                                 Diagnostic *diagnostic);
    /* `buffers` has the address of each buffer's first element. */
    void (*launch)(const Executable *executable, void *const *buffers);
} Backend;

/* Looks for ../lib/irscope/NAME.so from the folder of the running program. */
const Backend *backend_load(const char *name, Diagnostic *diagnostic);
