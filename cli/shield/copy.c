/* Brings real files into the upper folder, and marks them as removed. */
#include "cli/shield/layer.h"

#include <dirent.h>
#include <sys/sendfile.h>

enum { PERMISSIONS = 07777, LARGEST_TRANSFER = 1 << 30 };

static bool set_mode(const char *path, mode_t mode)
{
    return syscall(SYS_fchmodat, AT_FDCWD, path, mode & PERMISSIONS) == 0;
}

static bool set_times(const char *path, const struct stat *like)
{
    struct timespec times[] = {like->st_atim, like->st_mtim};
    return syscall(SYS_utimensat, AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Makes a folder and those above it. `name`, the end of `path`, is the real one to take after. */
static bool make_folders(char *path, const char *name)
{
    if (syscall(SYS_mkdirat, AT_FDCWD, path, S_IRWXU) == 0) {
        struct stat real;
        if (!name || !kernel_lstat(name, &real))
            return true;
        return set_mode(path, real.st_mode | S_IRWXU) && set_times(path, &real);
    }
    char *slash = strrchr(path, '/');
    if (errno != ENOENT || slash - path <= (long)strlen(layer_folder()))
        return errno == EEXIST;
    *slash = '\0';
    bool has_parent = make_folders(path, name);
    *slash = '/';
    return has_parent && make_folders(path, name);
}

bool place_make_parents(const Place *place)
{
    if (place->is_shared || place->in_upper)
        return true;
    char parent[PATH_MAX];
    memcpy(parent, place->upper, sizeof parent);
    *strrchr(parent, '/') = '\0';
    return make_folders(parent, parent + (place->name - place->upper));
}

static bool copy_content(const char *source, int output)
{
    int input = kernel_open(source, O_RDONLY | O_CLOEXEC, 0);
    if (input < 0)
        return false;
    /* The first shares the blocks where it can, but may refuse to cross file systems. */
    long count;
    do
        count = syscall(SYS_copy_file_range, input, NULL, output, NULL, LARGEST_TRANSFER, 0);
    while (count > 0);
    do
        count = sendfile(output, input, NULL, LARGEST_TRANSFER);
    while (count > 0 || (count < 0 && errno == EINTR));
    close(input);
    return count == 0;
}

static bool copy_entry(const char *source, const char *copy, bool with_content)
{
    struct stat real;
    if (!kernel_lstat(source, &real))
        return false;
    if (S_ISLNK(real.st_mode)) {
        char target[PATH_MAX];
        return kernel_readlink(source, target) &&
               syscall(SYS_symlinkat, target, AT_FDCWD, copy) == 0 && set_times(copy, &real);
    }
    if (S_ISREG(real.st_mode)) {
        int output = kernel_open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (output < 0)
            return false;
        bool is_whole = !with_content || copy_content(source, output);
        if (close(output) != 0 || !is_whole)
            return false;
    } else if (syscall(SYS_mknodat, AT_FDCWD, copy, real.st_mode, real.st_rdev) != 0) {
        return false;
    }
    return set_mode(copy, real.st_mode) && set_times(copy, &real);
}

/* The copy appears whole, and of two processes that race the first wins. */
static bool copy_file_up(const Place *place, bool with_content)
{
    char thread[24], draft[PATH_MAX];
    snprintf(thread, sizeof thread, "%ld", syscall(SYS_gettid));
    if (!place_make_parents(place) || !layer_path(draft, "/work/", thread))
        return false;
    syscall(SYS_unlinkat, AT_FDCWD, draft, 0);
    bool is_done =
        copy_entry(place->name, draft, with_content) &&
        (syscall(SYS_linkat, AT_FDCWD, draft, AT_FDCWD, place->upper, 0) == 0 || errno == EEXIST);
    syscall(SYS_unlinkat, AT_FDCWD, draft, 0);
    return is_done;
}

bool place_copy_up(Place *place, bool with_content)
{
    if (place->is_shared || place->in_upper)
        return true;
    place->in_upper = S_ISDIR(place->mode) ? make_folders(place->upper, place->name)
                                           : copy_file_up(place, with_content);
    return place->in_upper;
}

bool place_copy_tree_up(Place *place)
{
    if (!place_copy_up(place, true))
        return false;
    if (!place_is_merged(place))
        return true;
    FolderEntries listing = {0};
    Place *child = malloc(sizeof *child);
    bool is_done = child && place_list(place, &listing);
    for (size_t offset = 0; is_done && offset < listing.size;) {
        const struct dirent *entry = (const void *)(listing.records + offset);
        offset += entry->d_reclen;
        if (is_dots(entry->d_name))
            continue;
        /* As with a mount point, a shared folder cannot move with its parent. */
        is_done = place_find_child(child, place, entry->d_name) &&
                  (child->is_shared ? refuse(EBUSY) : place_copy_tree_up(child));
    }
    free(listing.records);
    free(child);
    return is_done;
}

bool place_hide_lower(const Place *place)
{
    if (place->is_shared || !place->in_lower)
        return true;
    char mark[PATH_MAX];
    return place_make_parents(place) && layer_path(mark, "/marks", place->name) &&
           make_folders(mark, NULL) && set_mode(mark, S_ISVTX | S_IRWXU);
}
