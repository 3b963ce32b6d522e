#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dladdr1 \
                     */
#include "codegen/modules/backend.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#define FOR_PACKAGES "Run `make setup all`, or install what the Debian package recommends"
#define FOR_LLVM FOR_PACKAGES ". `irrun --backend interp` needs no module"
#define FOR_TOOLKIT "It needs the CUDA Toolkit: install that, and run `make CUDA_HOME=ITS_FOLDER`"

typedef struct {
    const char *name, *symbol;
    int version;        /* which is what its export starts with */
    const char *remedy; /* if it is not built, or a library that it needs is missing */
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
    __typeof__(memory_adopt) *adopt = exported ? dlsym(module, "memory_adopt") : NULL;
    if (adopt && *exported == wanted.version) {
        adopt(memory_exhausted);
        return exported;
    }
    diagnose(diagnostic, "cannot load the %s module: %s. %s", name,
             exported ? "it was built from another version of irscope" : dlerror(), wanted.remedy);
    return NULL;
}

/* Of the file that this code is in. The loader has no path for the program itself. */
static char *find_own_path(void)
{
    static const char landmark = 0;
    struct link_map *file = NULL;
    dladdr1(&landmark, &(Dl_info){0}, (void **)&file, RTLD_DL_LINKMAP);
    return realpath(file && *file->l_name ? file->l_name : "/proc/self/exe", NULL);
}

static const void *load(Module wanted, const char *folder, Diagnostic *diagnostic)
{
    char *own = folder ? NULL : find_own_path();
    if (!folder && !own) {
        diagnose(diagnostic, "cannot find the %s module, since irscope cannot find its own file",
                 wanted.name);
        return NULL;
    }
    for (int level = 0; own && level < 2 && strrchr(own, '/'); level++)
        *strrchr(own, '/') = '\0';
    Buffer path = {0};
    buffer_printf(&path, "%s%s/%s.so", own ? own : folder, own ? "/lib/irscope" : "", wanted.name);
    const void *exported = open_module(wanted, path.data, diagnostic);
    buffer_free(&path);
    free(own);
    return exported;
}

const Backend *backend_load(const char *folder, Diagnostic *diagnostic)
{
    return load((Module){"llvm", "irscope_backend", BACKEND_VERSION, FOR_LLVM}, folder, diagnostic);
}

const Library *library_load(const char *folder, Diagnostic *diagnostic)
{
    return load((Module){"dnnl", "irscope_library", LIBRARY_VERSION, FOR_PACKAGES}, folder,
                diagnostic);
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
