#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dladdr1 \
                     */
#include "ir/installation.h"

#include <dlfcn.h>
#include <link.h>

#include "ir/buffer.h"

/* Of the file that this code is in. The loader has no path for the program itself. */
static char *find_own_path(void)
{
    static const char landmark = 0;
    struct link_map *file = NULL;
    dladdr1(&landmark, &(Dl_info){0}, (void **)&file, RTLD_DL_LINKMAP);
    return realpath(file && *file->l_name ? file->l_name : "/proc/self/exe", NULL);
}

char *installation_path(const char *relative)
{
    char *root = find_own_path();
    if (!root)
        return NULL;
    for (int level = 0; level < 2 && strrchr(root, '/'); level++)
        *strrchr(root, '/') = '\0';
    Buffer path = {0};
    buffer_printf(&path, "%s/%s", root, relative);
    free(root);
    return path.data;
}
