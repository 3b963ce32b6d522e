/* Making, removing and moving the entries of folders. */
#include "cli/shield/layer.h"

#include <dirent.h>

int mkdirat(int at, const char *path, mode_t mode)
{
    Place place;
    if (!place_find_new(&place, at, path, true))
        return -1;
    return syscall(SYS_mkdirat, AT_FDCWD, place_target(&place), mode);
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int mknodat(int at, const char *path, mode_t mode, dev_t device)
{
    Place place;
    if (!place_find_new(&place, at, path, false))
        return -1;
    return syscall(SYS_mknodat, AT_FDCWD, place_target(&place), mode, device);
}

int mknod(const char *path, mode_t mode, dev_t device)
{
    return mknodat(AT_FDCWD, path, mode, device);
}

int mkfifoat(int at, const char *path, mode_t mode)
{
    return mknodat(at, path, mode | S_IFIFO, 0);
}

int mkfifo(const char *path, mode_t mode)
{
    return mkfifoat(AT_FDCWD, path, mode);
}

int symlinkat(const char *target, int at, const char *path)
{
    Place place;
    if (!place_find_new(&place, at, path, false))
        return -1;
    return syscall(SYS_symlinkat, target, AT_FDCWD, place_target(&place));
}

int symlink(const char *target, const char *path)
{
    return symlinkat(target, AT_FDCWD, path);
}

int linkat(int old_at, const char *old_path, int new_at, const char *new_path, int flags)
{
    Place old, new;
    int follow = flags & (AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) ? AT_SYMLINK_FOLLOW : 0;
    if (!place_find_existing(&old, old_at, old_path, follow ? flags : AT_SYMLINK_NOFOLLOW) ||
        !place_find_new(&new, new_at, new_path, false) || !place_copy_up(&old, true))
        return -1;
    return syscall(SYS_linkat, AT_FDCWD, place_target(&old), AT_FDCWD, place_target(&new), follow);
}

int link(const char *old_path, const char *new_path)
{
    return linkat(AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}

static bool check_empty(const Place *folder)
{
    FolderEntries listing = {0};
    bool is_empty = place_list(folder, &listing);
    for (size_t offset = 0; is_empty && offset < listing.size;) {
        const struct dirent *entry = (const void *)(listing.records + offset);
        offset += entry->d_reclen;
        is_empty = is_dots(entry->d_name) || refuse(ENOTEMPTY);
    }
    free(listing.records);
    return is_empty;
}

/* Whether rmdir or unlink could remove it. The kernel cannot tell, as it sees one layer. */
static bool check_removable(const Place *place, bool as_folder)
{
    if (!place->mode)
        return refuse(ENOENT);
    if (!S_ISDIR(place->mode))
        return !(as_folder || place->ends_in_slash) || refuse(ENOTDIR);
    return as_folder ? check_empty(place) : refuse(EISDIR);
}

int unlinkat(int at, const char *path, int flags)
{
    Place place;
    if (!place_find(&place, at, path, LINK_KEEP))
        return -1;
    if (place.ends_in_dots)
        return fail(flags & AT_REMOVEDIR ? EINVAL : EISDIR);
    if (!check_removable(&place, flags & AT_REMOVEDIR) || !place_hide_lower(&place))
        return -1;
    if (!place.in_upper && !place.is_shared)
        return 0;
    return syscall(SYS_unlinkat, AT_FDCWD, place_target(&place), flags);
}

int unlink(const char *path)
{
    return unlinkat(AT_FDCWD, path, 0);
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

int remove(const char *path)
{
    return unlink(path) == 0 ? 0 : errno == EISDIR ? rmdir(path) : -1;
}

static bool is_inside(const Place *inner, const Place *outer)
{
    size_t length = strlen(outer->name);
    return strncmp(inner->name, outer->name, length) == 0 && inner->name[length] == '/';
}

static bool is_same_file(const Place *one, const Place *other)
{
    struct stat a, b;
    return other->mode && kernel_lstat(place_source(one), &a) &&
           kernel_lstat(place_source(other), &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool check_movable(const Place *old, const Place *new, unsigned flags)
{
    if (flags & ~RENAME_NOREPLACE)
        return refuse(EINVAL); /* as from any file system that cannot exchange */
    if (old->ends_in_dots || new->ends_in_dots)
        return refuse(EBUSY);
    if (!old->mode)
        return refuse(ENOENT);
    if (new->mode && flags)
        return refuse(EEXIST);
    if (!S_ISDIR(old->mode) && (old->ends_in_slash || new->ends_in_slash))
        return refuse(ENOTDIR);
    if (is_inside(new, old))
        return refuse(EINVAL);
    return !is_inside(old, new) || refuse(ENOTEMPTY);
}

int renameat2(int old_at, const char *old_path, int new_at, const char *new_path, unsigned flags)
{
    Place old, new;
    if (!place_find(&old, old_at, old_path, LINK_KEEP) ||
        !place_find(&new, new_at, new_path, LINK_KEEP) || !check_movable(&old, &new, flags))
        return -1;
    if (is_same_file(&old, &new))
        return 0;
    bool is_folder = S_ISDIR(old.mode);
    if ((new.mode && !check_removable(&new, is_folder)) || !place_copy_tree_up(&old) ||
        !place_make_parents(&new))
        return -1;
    /* The copy is whole, so hiding the real one changes nothing yet. A folder that moves must not
     * merge with the one that it replaces, while a file simply covers one. */
    if (!place_hide_lower(&old) || !kernel_rename(place_target(&old), place_target(&new), flags))
        return -1;
    return !is_folder || place_hide_lower(&new) ? 0 : -1;
}

int renameat(int old_at, const char *old_path, int new_at, const char *new_path)
{
    return renameat2(old_at, old_path, new_at, new_path, 0);
}

int rename(const char *old_path, const char *new_path)
{
    return renameat2(AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}
