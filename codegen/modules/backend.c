#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): RTLD_ */
#include "codegen/modules/backend.h"

#include <dlfcn.h>
#include <unistd.h>

#include "ir/installation.h"

#define NEEDS(library) "It needs " library ", and an irscope that make or pip built with it"
#define FOR_LLVM \
    NEEDS("LLVM 16 or later (Debian: llvm-19-dev)") ". `irrun --backend interp` needs no module"
#define FOR_DNNL NEEDS("oneDNN (Debian: libdnnl-dev)")
#define FOR_TOOLKIT NEEDS("the CUDA Toolkit (in /usr/local/cuda, or $CUDA_HOME)")

typedef struct {
    const char *name, *symbol;
    int version;        /* which is what its export starts with */
    const char *remedy; /* if it is not built, or a library that it needs is missing */
    const char *rival;  /* a symbol that another copy of its library would have; or NULL */
} Module;

bool backend_choose(const char *given, const char **name, Diagnostic *diagnostic)
{
    const char *names[] = {"cuda", "interp", "llvm"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        *name = strcmp(names[i], "interp") == 0 ? NULL : names[i];
        if (strcmp(given ? given : "llvm", names[i]) == 0)
            return true;
    }
    return diagnose_unknown(diagnostic, "back end", given, &(StringList){names, COUNT_OF(names)});
}

/* A copy of LLVM or oneDNN that the program has made global, as it may Triton's, would take the
 * calls that are meant for ours. Binding deeply would also pass over a program's own malloc, so it
 * is kept for that case. Binding at once is for a copy that comes later. */
static int choose_binding(Module wanted)
{
    return !wanted.rival                       ? RTLD_LAZY
           : dlsym(RTLD_DEFAULT, wanted.rival) ? RTLD_NOW | RTLD_DEEPBIND
                                               : RTLD_NOW;
}

static const void *open_module(Module wanted, const char *path, Diagnostic *diagnostic)
{
    const char *name = wanted.name;
    if (access(path, F_OK) != 0) {
        diagnose(diagnostic, "the %s module is not built: there is no %s. %s", name, path,
                 wanted.remedy);
        return NULL;
    }
    /* It is never closed: its worker threads live as long as the process. */
    void *module = dlopen(path, choose_binding(wanted) | RTLD_LOCAL);
    const int *exported = module ? dlsym(module, wanted.symbol) : NULL;
    __typeof__(memory_adopt) *adopt = exported ? dlsym(module, "memory_adopt") : NULL;
    if (adopt && *exported == wanted.version) {
        adopt(memory_exhausted);
        return exported;
    }
    diagnose(diagnostic, "cannot load the %s module: %s. %s", name,
             exported ? "it was built from another version of irscope" : dlerror(), wanted.remedy);
    return NULL;
}

static const void *load(Module wanted, const char *folder, Diagnostic *diagnostic)
{
    char *own = folder ? NULL : installation_path("lib/irscope");
    if (!folder && !own) {
        diagnose(diagnostic, "cannot find the %s module, since irscope cannot find its own file",
                 wanted.name);
        return NULL;
    }
    Buffer path = {0};
    buffer_printf(&path, "%s/%s.so", own ? own : folder, wanted.name);
    const void *exported = open_module(wanted, path.data, diagnostic);
    buffer_free(&path);
    free(own);
    return exported;
}

const Backend *backend_load(const char *folder, Diagnostic *diagnostic)
{
    return load((Module){"llvm", "irscope_backend", BACKEND_VERSION, FOR_LLVM,
                         "_ZN4llvm2cl6Option11addArgumentEv"},
                folder, diagnostic);
}

const Library *library_load(const char *folder, Diagnostic *diagnostic)
{
    return load((Module){"dnnl", "irscope_library", LIBRARY_VERSION, FOR_DNNL, "dnnl_version"},
                folder, diagnostic);
}

const CudaModule *cuda_module_load(const char *folder, Diagnostic *diagnostic)
{
    return load((Module){"cuda", "irscope_cuda", CUDA_MODULE_VERSION, FOR_TOOLKIT}, folder,
                diagnostic);
}

const Library *cuda_library_load(const char *folder, Diagnostic *diagnostic)
{
    return load((Module){"cublas", "irscope_library", LIBRARY_VERSION, FOR_TOOLKIT}, folder,
                diagnostic);
}
