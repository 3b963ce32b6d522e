#include "codegen/backend.h"

#include <dlfcn.h>
#include <unistd.h>

static const Backend *open_module(const char *name, const char *path, Diagnostic *diagnostic)
{
    if (access(path, F_OK) != 0) {
        diagnose(diagnostic, "the %s back end is not built: there is no %s. Run `make setup all`",
                 name, path);
        return NULL;
    }
    /* It is never closed: its worker threads live as long as the process. */
    void *module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    const Backend *backend = module ? dlsym(module, "irscope_backend") : NULL;
    if (backend && backend->version == BACKEND_VERSION)
        return backend;
    diagnose(diagnostic, "cannot load the %s back end: %s", name,
             backend ? "it was built from another version of irscope" : dlerror());
    return NULL;
}

const Backend *backend_load(const char *name, Diagnostic *diagnostic)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program) {
        diagnose(diagnostic, "cannot find the %s back end: /proc/self/exe is unreadable", name);
        return NULL;
    }
    for (int level = 0; level < 2 && strrchr(program, '/'); level++)
        *strrchr(program, '/') = '\0';
    Buffer path = {0};
    buffer_printf(&path, "%s/lib/irscope/%s.so", program, name);
    const Backend *backend = open_module(name, path.data, diagnostic);
    buffer_free(&path);
    free(program);
    return backend;
}
