#include "codegen/modules/backend.h"

#include <dlfcn.h>
#include <unistd.h>

#define FOR_PACKAGES "Run `make setup all`, or install what the Debian package recommends"
#define FOR_LLVM FOR_PACKAGES ". `irrun --backend interp` needs no module"
#define FOR_TOOLKIT "It needs the CUDA Toolkit: install that, and run `make CUDA_HOME=ITS_FOLDER`"

typedef struct {
    const char *name, *symbol;
    int version;        /* which is what its export starts with */
    const char *remedy; /* if it is not built, or a library that it needs is missing */
} Module;

static const void *open_module(Module wanted, const char *path, Diagnostic *diagnostic)
{
    const char *name = wanted.name;
    if (access(path, F_OK) != 0) {
        diagnose(diagnostic, "the %s module is not built: there is no %s. %s", name, path,
                 wanted.remedy);
        return NULL;
    }
    /* It is never closed: its worker threads live as long as the process. */
    void *module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    const int *exported = module ? dlsym(module, wanted.symbol) : NULL;
    if (exported && *exported == wanted.version)
        return exported;
    diagnose(diagnostic, "cannot load the %s module: %s. %s", name,
             exported ? "it was built from another version of irscope" : dlerror(), wanted.remedy);
    return NULL;
}

static const void *load(Module wanted, Diagnostic *diagnostic)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program) {
        diagnose(diagnostic, "cannot find the %s module: /proc/self/exe is unreadable",
                 wanted.name);
        return NULL;
    }
    for (int level = 0; level < 2 && strrchr(program, '/'); level++)
        *strrchr(program, '/') = '\0';
    Buffer path = {0};
    buffer_printf(&path, "%s/lib/irscope/%s.so", program, wanted.name);
    const void *exported = open_module(wanted, path.data, diagnostic);
    buffer_free(&path);
    free(program);
    return exported;
}

const Backend *backend_load(const char *name, Diagnostic *diagnostic)
{
    return load((Module){name, "irscope_backend", BACKEND_VERSION, FOR_LLVM}, diagnostic);
}

const Library *library_load(Diagnostic *diagnostic)
{
    return load((Module){"dnnl", "irscope_library", LIBRARY_VERSION, FOR_PACKAGES}, diagnostic);
}

const CudaModule *cuda_module_load(Diagnostic *diagnostic)
{
    return load((Module){"cuda", "irscope_cuda", CUDA_MODULE_VERSION, FOR_TOOLKIT}, diagnostic);
}

const Library *cuda_library_load(Diagnostic *diagnostic)
{
    return load((Module){"cublas", "irscope_library", LIBRARY_VERSION, FOR_TOOLKIT}, diagnostic);
}
