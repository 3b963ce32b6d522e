/* Sockets that have a path. A DataLoader's workers hand their tensors over through one. */
#include "cli/shield/layer.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

static bool path_of(const struct sockaddr *address, socklen_t size, char path[PATH_MAX])
{
    size_t header = offsetof(struct sockaddr_un, sun_path);
    if (!address || size <= header || size > sizeof(struct sockaddr_un) ||
        address->sa_family != AF_UNIX)
        return false;
    memcpy(path, (const char *)address + header, size - header);
    path[size - header] = '\0';
    return *path;
}

/* An address is short, so a long path goes through a descriptor of its folder. That of a bound
 * socket stays open, since the program may read the address back and give it to others. */
static int call_with_path(long call, int socket, const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    int room = sizeof address.sun_path, folder = -1;
    if (snprintf(address.sun_path, room, "%s", path) >= room) {
        const char *entry = strrchr(path, '/');
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%.*s", (int)(entry - path), path);
        if ((folder = kernel_open(parent, O_PATH | O_CLOEXEC, 0)) < 0)
            return -1;
        if (snprintf(address.sun_path, room, "/proc/%d/fd/%d%s", getpid(), folder, entry) >= room)
            return close(folder), fail(ENAMETOOLONG);
    }
    int result = syscall(call, socket, &address, sizeof address);
    if (folder >= 0 && (result != 0 || call != SYS_bind))
        close(folder);
    return result;
}

int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    char path[PATH_MAX];
    if (!path_of(address.__sockaddr__, size, path))
        return syscall(SYS_bind, socket, address.__sockaddr__, size);
    Place place;
    if (!place_find_new(&place, AT_FDCWD, path, false))
        return fail(errno == EEXIST ? EADDRINUSE : errno);
    return call_with_path(SYS_bind, socket, place_target(&place));
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    char path[PATH_MAX];
    if (!path_of(address.__sockaddr__, size, path))
        return NEXT(connect)(socket, address, size);
    Place place;
    if (!place_find_existing(&place, AT_FDCWD, path, 0))
        return -1;
    return call_with_path(SYS_connect, socket, place_source(&place));
}
