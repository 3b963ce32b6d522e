/* A copy-on-write view of the file system, for a program that has this library in LD_PRELOAD.
 *
 * The library is loaded through a link in the layer's folder, which trying/shield.py lays out:
 *
 *     upper/PATH   what the program made of PATH, or a folder on the way to such a thing
 *     marks/PATH   a folder; if it is sticky, the real PATH and all beneath it were removed
 *     work/        copies that are not yet whole
 *     shared       the folders that pass through, each ending in a NUL
 *
 * All state is in that folder, so processes agree without locks. The other files define libc's
 * functions: each finds a Place for its path, and makes its system call on what really is there.
 * They call the kernel and not libc, and leave the heap alone where libc does, since they run
 * inside allocators and after vfork. Failure is false or -1, with errno set. */
#ifndef CLI_SHIELD_LAYER_H
#define CLI_SHIELD_LAYER_H

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(long) == 8, "the *64 functions are taken to be the plain ones");

/* Another name that libc has for a function. */
#define ALIAS(name, target) __asm__(".globl " #name "\n.set " #name ", " #target)
/* libc's own version of a function. */
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

#pragma GCC visibility push(hidden)

typedef struct {
    char upper[PATH_MAX]; /* its path in the upper folder, which ends in `name` */
    char *name;           /* what the program calls it: absolute, with no links */
    mode_t mode;          /* 0 if nothing is there */
    bool in_upper;
    bool in_lower; /* the real one exists and was not removed, though it may be covered */
    bool is_shared;
    bool ends_in_slash;
    bool ends_in_dots;
} Place;

/* What to do with a symbolic link at the end of a path. */
typedef enum { LINK_FOLLOW, LINK_FOLLOW_UNLESS_SLASH, LINK_KEEP_UNLESS_SLASH, LINK_KEEP } LinkRule;

typedef struct {
    char text[32];
} DescriptorPath;

typedef struct {
    char *records; /* of struct dirent, each d_reclen long */
    size_t size;
} FolderEntries;

/* place.c */
const char *layer_module(void);
const char *layer_folder(void);
bool layer_path(char path[PATH_MAX], const char *part, const char *name);
/* Turns a path in the upper folder into the one that it stands for. */
void layer_strip(char *path);
DescriptorPath descriptor_path(int descriptor);
/* Succeeds if the folder that would hold it exists. */
bool place_find(Place *place, int at, const char *path, LinkRule rule);
/* Succeeds if it exists. Of the flags, AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH count. */
bool place_find_existing(Place *place, int at, const char *path, int flags);
/* Succeeds if it does not exist, and can now be made at place_target. */
bool place_find_new(Place *place, int at, const char *path, bool is_folder);
bool place_find_child(Place *child, const Place *folder, const char *name);
bool place_is_merged(const Place *place);
/* Where it is read, and where it is written. */
const char *place_source(const Place *place);
const char *place_target(const Place *place);

/* copy.c */
bool place_make_parents(const Place *place);
bool place_copy_up(Place *place, bool with_content);
bool place_copy_tree_up(Place *place);
bool place_hide_lower(const Place *place);

/* open.c. Readies the place for opening with these flags, and gives the path to open. */
const char *place_prepare_open(Place *place, int at, const char *path, int flags);

/* bypass.c */
bool kernel_rename(const char *old, const char *new, unsigned flags);

/* listing.c. The caller frees the records. */
bool place_list(const Place *folder, FolderEntries *listing);

static inline bool refuse(int error)
{
    errno = error;
    return false;
}

static inline int fail(int error)
{
    errno = error;
    return -1;
}

static inline bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static inline int kernel_open(const char *path, int flags, mode_t mode)
{
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static inline bool kernel_lstat(const char *path, struct stat *status)
{
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW) == 0;
}

static inline bool kernel_readlink(const char *path, char target[PATH_MAX])
{
    long length = syscall(SYS_readlinkat, AT_FDCWD, path, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

#pragma GCC visibility pop

#endif
