/* Renames that go round libc. Rust's tempfile crate, with which safetensors saves, makes its file
 * through libc and moves it into place with a bare system call. So seccomp holds up such a call,
 * and trying/keeper.py, which has the layer too, makes it on the program's behalf. */
#include "cli/shield/layer.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0 /* none, so nothing is held up */
#endif

#ifndef SYS_rename
#define SYS_rename SYS_renameat2
#endif
#ifndef SYS_renameat
#define SYS_renameat SYS_renameat2
#endif
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* For the keeper. The first gives a descriptor, which is readable when a rename awaits the second.
 */
int irscope_hold_renames(void);
void irscope_serve_rename(int listener);

/* The filter knows the layer's own calls by their sixth argument, which repeats the second. */
bool kernel_rename(const char *old, const char *new, unsigned flags)
{
    return syscall(SYS_renameat2, AT_FDCWD, old, AT_FDCWD, new, flags, old) == 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(value, if_equal, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)

int irscope_hold_renames(void)
{
    struct sock_filter steps[] = {
        LOAD(arch),
        SKIP(ARCHITECTURE, 0, 9),
        LOAD(nr),
        SKIP(SYS_rename, 6, 0),
        SKIP(SYS_renameat, 5, 0),
        SKIP(SYS_renameat2, 0, 5),
        LOAD(args[1]),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        LOAD(args[5]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    /* Without the second flag, older kernels slow a filtered program down against speculation. */
    long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                           flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &filter);
    return listener >= 0 ? listener : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

/* Reads a path from another thread's memory, and makes it mean the same here. */
static bool fetch_path(char path[PATH_MAX], int thread, int at, off_t address)
{
    char given[PATH_MAX] = "";
    snprintf(path, PATH_MAX, "/proc/%d/mem", thread);
    int memory = kernel_open(path, O_RDONLY | O_CLOEXEC, 0);
    if (memory < 0)
        return false;
    bool is_read = pread(memory, given, sizeof given - 1, address) > 0;
    close(memory);
    int length;
    if (*given == '/' || !*given)
        length = snprintf(path, PATH_MAX, "%s", given);
    else if (at == AT_FDCWD)
        length = snprintf(path, PATH_MAX, "/proc/%d/cwd/%s", thread, given);
    else
        length = snprintf(path, PATH_MAX, "/proc/%d/fd/%d/%s", thread, at, given);
    return is_read && (length < PATH_MAX || refuse(ENAMETOOLONG));
}

void irscope_serve_rename(int listener)
{
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
        return;
    const __u64 *given = call.data.args;
    bool has_flags = call.data.nr == SYS_renameat2;
    bool has_folders = has_flags || call.data.nr == SYS_renameat;
    char old[PATH_MAX], new[PATH_MAX];
    bool is_read = has_folders ? fetch_path(old, call.pid, given[0], given[1]) &&
                                     fetch_path(new, call.pid, given[2], given[3])
                               : fetch_path(old, call.pid, AT_FDCWD, given[0]) &&
                                     fetch_path(new, call.pid, AT_FDCWD, given[1]);
    bool is_done =
        is_read && renameat2(AT_FDCWD, old, AT_FDCWD, new, has_flags ? given[4] : 0) == 0;
    struct seccomp_notif_resp answer = {.id = call.id, .error = is_done ? 0 : -errno};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
