#include "ir/libarchive.h"

#include <dlfcn.h>

bool libarchive_load(Libarchive *library, const char *path, Diagnostic *diagnostic)
{
    void *handle = dlopen("libarchive.so.13", RTLD_LAZY | RTLD_LOCAL);
    bool is_whole = handle != NULL;
#define X(name) is_whole = is_whole && (library->name = dlsym(handle, "archive_" #name));
    LIBARCHIVE_CALLS(X)
#undef X
    return is_whole ||
           diagnose(diagnostic, "reading %s needs libarchive (Debian: libarchive13): %s", path,
                    dlerror());
}
