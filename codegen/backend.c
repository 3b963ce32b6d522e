#include "codegen/backend.h"

#include <dlfcn.h>
#include <unistd.h>

/* What a module exports starts with its version. */
static const void *open_module(const char *name, const char *path, const char *symbol, int version,
                               Diagnostic *diagnostic)
{
    if (access(path, F_OK) != 0) {
        diagnose(diagnostic, "the %s module is not built: there is no %s. Run `make setup all`",
                 name, path);
        return NULL;
    }
    /* It is never closed: its worker threads live as long as the process. */
    void *module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    const int *exported = module ? dlsym(module, symbol) : NULL;
    if (exported && *exported == version)
        return exported;
    diagnose(diagnostic, "cannot load the %s module: %s", name,
             exported ? "it was built from another version of irscope" : dlerror());
    return NULL;
}

static const void *load(const char *name, const char *symbol, int version, Diagnostic *diagnostic)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program) {
        diagnose(diagnostic, "cannot find the %s module: /proc/self/exe is unreadable", name);
        return NULL;
    }
    for (int level = 0; level < 2 && strrchr(program, '/'); level++)
        *strrchr(program, '/') = '\0';
    Buffer path = {0};
    buffer_printf(&path, "%s/lib/irscope/%s.so", program, name);
    const void *exported = open_module(name, path.data, symbol, version, diagnostic);
    buffer_free(&path);
    free(program);
    return exported;
}

const Backend *backend_load(const char *name, Diagnostic *diagnostic)
{
    return load(name, "irscope_backend", BACKEND_VERSION, diagnostic);
}

const Library *library_load(Diagnostic *diagnostic)
{
    return load("dnnl", "irscope_library", LIBRARY_VERSION, diagnostic);
}
