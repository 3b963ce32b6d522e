/* Walks a path as the kernel would, through both layers. */
#include "cli/shield/layer.h"

enum { MOST_LINKS = 40 };

static struct {
    const char *module;
    char folder[PATH_MAX];
    char upper[PATH_MAX];
    size_t upper_length;
    char shared[4 * PATH_MAX];
} layer;

static bool append(char path[PATH_MAX], const char *text)
{
    size_t used = strlen(path), length = strlen(text);
    if (used + length >= PATH_MAX)
        return refuse(ENAMETOOLONG);
    memcpy(path + used, text, length + 1);
    return true;
}

/* Another library's constructor may need the layer before this one has run. */
__attribute__((constructor)) static void load_layer(void)
{
    if (layer.upper_length)
        return;
    Dl_info self;
    dladdr(&layer, &self);
    layer.module = self.dli_fname;
    memcpy(layer.folder, layer.module, strrchr(layer.module, '/') - layer.module);

    char path[PATH_MAX] = "";
    int file = append(path, layer.folder) && append(path, "/shared")
                   ? kernel_open(path, O_RDONLY | O_CLOEXEC, 0)
                   : -1;
    if (file < 0 || read(file, layer.shared, sizeof layer.shared - 2) < 0) {
        dprintf(STDERR_FILENO, "irscope: %s is not in a layer's folder\n", layer.module);
        _exit(126);
    }
    close(file);
    append(layer.upper, layer.folder);
    append(layer.upper, "/upper");
    layer.upper_length = strlen(layer.upper);
}

const char *layer_module(void)
{
    load_layer();
    return layer.module;
}

const char *layer_folder(void)
{
    load_layer();
    return layer.folder;
}

bool layer_path(char path[PATH_MAX], const char *part, const char *name)
{
    path[0] = '\0';
    return append(path, layer_folder()) && append(path, part) && append(path, name);
}

void layer_strip(char *path)
{
    load_layer();
    if (strncmp(path, layer.upper, layer.upper_length) != 0)
        return;
    const char *rest = path + layer.upper_length;
    if (*rest == '/')
        memmove(path, rest, strlen(rest) + 1);
    else if (!*rest)
        path[1] = '\0';
}

DescriptorPath descriptor_path(int descriptor)
{
    DescriptorPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

static bool is_shared_folder(const char *name)
{
    for (const char *folder = layer.shared; *folder; folder += strlen(folder) + 1)
        if (strcmp(folder, name) == 0)
            return true;
    return false;
}

static bool is_marked_removed(const char *name)
{
    char mark[PATH_MAX];
    struct stat status;
    return layer_path(mark, "/marks", name) && kernel_lstat(mark, &status) &&
           (status.st_mode & S_ISVTX);
}

static void start_at_root(Place *place)
{
    memcpy(place->upper, layer.upper, layer.upper_length + 1);
    place->name = place->upper + layer.upper_length;
    place->mode = S_IFDIR;
    place->in_upper = place->in_lower = true;
    place->is_shared = false;
}

/* Moves from a folder to one of its entries. */
static bool descend(Place *place, const char *entry)
{
    if (!append(place->upper, "/") || !append(place->upper, entry))
        return false;
    place->is_shared = place->is_shared || is_shared_folder(place->name);
    /* A folder that the upper layer lacks has no changes beneath it, and no marks. */
    bool may_differ = place->in_upper && !place->is_shared;
    struct stat upper = {0}, lower = {0};
    place->in_upper = may_differ && kernel_lstat(place->upper, &upper);
    if (may_differ && !place->in_upper && errno != ENOENT)
        return false;
    place->in_lower = place->in_lower && !(may_differ && is_marked_removed(place->name));
    if (place->in_lower && !kernel_lstat(place->name, &lower)) {
        if (errno != ENOENT && !place->in_upper)
            return false;
        place->in_lower = false;
    }
    place->mode = place->in_upper ? upper.st_mode : place->in_lower ? lower.st_mode : 0;
    return true;
}

/* A link of /proc to a pipe, to a deleted file, or to a file that is open for writing already. */
static bool only_kernel_can_follow(const Place *link, const char *target)
{
    if (strncmp(link->name, "/proc/", 6) != 0)
        return false;
    bool is_writing = strstr(link->name, "/fd/") && (link->mode & S_IWUSR);
    return is_writing || strstr(target, " (deleted)") || (*target != '/' && strchr(target, ':'));
}

static void drop_last_entry(char *name)
{
    char *slash = strrchr(name, '/');
    if (slash)
        *slash = '\0';
}

typedef enum { WALK_FAILED, WALK_ARRIVED, WALK_AGAIN } Walk;

/* Rewrites `path`, into which `rest` points, to go on from the link's target. */
static Walk redirect(Place *link, char target[PATH_MAX], char path[PATH_MAX], const char *rest)
{
    if (!append(target, rest))
        return WALK_FAILED;
    drop_last_entry(link->name);
    path[0] = '\0';
    if (*target != '/' && !(append(path, link->name) && append(path, "/")))
        return WALK_FAILED;
    return append(path, target) ? WALK_AGAIN : WALK_FAILED;
}

/* Walks an absolute path as far as its first link or "..". */
static Walk walk(Place *place, char path[PATH_MAX], LinkRule rule, int *links)
{
    char text[PATH_MAX];
    layer_strip(path);
    start_at_root(place);
    for (const char *rest = path + strspn(path, "/"); *rest; rest += strspn(rest, "/")) {
        size_t length = strcspn(rest, "/");
        memcpy(text, rest, length);
        text[length] = '\0';
        rest += length;
        if (!S_ISDIR(place->mode))
            return refuse(place->mode ? ENOTDIR : ENOENT), WALK_FAILED;
        if (strcmp(text, "..") == 0) {
            text[1] = '\0';
            return redirect(place, text, path, rest);
        }
        if (strcmp(text, ".") != 0 && !descend(place, text))
            return WALK_FAILED;
        place->ends_in_slash = *rest == '/';

        bool is_last = !rest[strspn(rest, "/")];
        bool keeps = rule == LINK_KEEP ||
                     rule == (*rest ? LINK_FOLLOW_UNLESS_SLASH : LINK_KEEP_UNLESS_SLASH);
        if (!S_ISLNK(place->mode) || (is_last && keeps))
            continue;
        if (++*links > MOST_LINKS)
            return refuse(ELOOP), WALK_FAILED;
        if (!kernel_readlink(place_source(place), text))
            return WALK_FAILED;
        if (!only_kernel_can_follow(place, text))
            return redirect(place, text, path, rest);
        place->mode = S_IFREG;
    }
    return WALK_ARRIVED;
}

static bool make_absolute(char whole[PATH_MAX], int at, const char *path)
{
    whole[0] = '\0';
    if (*path == '/')
        return append(whole, path);
    if (at == AT_FDCWD && syscall(SYS_getcwd, whole, PATH_MAX) < 0)
        return false;
    if (at != AT_FDCWD && !kernel_readlink(descriptor_path(at).text, whole))
        return refuse(EBADF);
    return *whole == '/' ? append(whole, "/") && append(whole, path) : refuse(ENOTDIR);
}

static bool ends_in_dots(const char *path)
{
    size_t end = strlen(path), dots = 0;
    while (end && path[end - 1] == '/')
        end--;
    for (; end && path[end - 1] == '.'; end--)
        dots++;
    return dots <= 2 && (!end || path[end - 1] == '/');
}

bool place_find(Place *place, int at, const char *path, LinkRule rule)
{
    if (!path || !*path)
        return refuse(path ? ENOENT : EFAULT);
    int saved = errno, links = 0;
    char whole[PATH_MAX];
    place->ends_in_slash = false;
    place->ends_in_dots = ends_in_dots(path);
    Walk state = make_absolute(whole, at, path) ? WALK_AGAIN : WALK_FAILED;
    while (state == WALK_AGAIN)
        state = walk(place, whole, rule, &links);
    if (state == WALK_FAILED)
        return false;
    errno = saved;
    return *place->name || append(place->upper, "/");
}

bool place_find_existing(Place *place, int at, const char *path, int flags)
{
    LinkRule rule = flags & AT_SYMLINK_NOFOLLOW ? LINK_KEEP_UNLESS_SLASH : LINK_FOLLOW;
    if ((flags & AT_EMPTY_PATH) && path && !*path) {
        if (!place_find(place, at, at == AT_FDCWD ? "." : descriptor_path(at).text, LINK_FOLLOW))
            return false;
        return place->mode || refuse(EBADF);
    }
    if (!place_find(place, at, path, rule))
        return false;
    if (!place->mode)
        return refuse(ENOENT);
    return !place->ends_in_slash || S_ISDIR(place->mode) || refuse(ENOTDIR);
}

bool place_find_new(Place *place, int at, const char *path, bool is_folder)
{
    if (!place_find(place, at, path, LINK_KEEP))
        return false;
    if (place->mode)
        return refuse(EEXIST);
    return place->ends_in_slash && !is_folder ? refuse(ENOENT) : place_make_parents(place);
}

bool place_find_child(Place *child, const Place *folder, const char *name)
{
    *child = *folder;
    child->name = child->upper + layer.upper_length;
    if (strcmp(child->name, "/") == 0)
        child->name[0] = '\0';
    return descend(child, name);
}

bool place_is_merged(const Place *place)
{
    return S_ISDIR(place->mode) && place->in_upper && place->in_lower;
}

/* A merged folder stays the real one, since `rm -r` checks that its inode does not change. */
const char *place_source(const Place *place)
{
    return place->in_upper && !place_is_merged(place) ? place->upper : place->name;
}

const char *place_target(const Place *place)
{
    return place->is_shared ? place->name : place->upper;
}
