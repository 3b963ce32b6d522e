#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static const int held_numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};
static pthread_t holder;

static sigset_t held_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < COUNT_OF(held_numbers); i++)
        sigaddset(&set, held_numbers[i]);
    return set;
}

/* A mask is one thread's. Those that a compilation has left idle would take the signals, and even
 * the end of the program would be missed. */
static void pass_to_holder(int number)
{
    pthread_kill(holder, number);
}

/* A signal that is ignored stays so. */
static void swap_handlers(void (*old)(int), void (*new)(int))
{
    for (int i = 0; i < COUNT_OF(held_numbers); i++) {
        struct sigaction action;
        if (sigaction(held_numbers[i], NULL, &action) == 0 && action.sa_handler == old)
            sigaction(held_numbers[i], &(struct sigaction){.sa_handler = new}, NULL);
    }
}

void child_hold_signals(Child *child)
{
    sigset_t held = held_signals();
    (void)signal(SIGCHLD, SIG_DFL); /* were it ignored, there would be no status to wait for */
    pthread_sigmask(SIG_BLOCK, &held, &child->mask);
    holder = pthread_self();
    swap_handlers(SIG_DFL, pass_to_holder);
}

void child_release_signals(const Child *child)
{
    swap_handlers(pass_to_holder, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &child->mask, NULL);
}

/* Gives an errno, or zero. `errors` is a descriptor for its standard error, or -1 for ours. */
static int spawn(const Child *child, int errors, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &child->mask);
    if (child->spare_stdout)
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (errors >= 0)
        posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    int error = posix_spawnp(pid, child->words[0], &actions, &attributes, child->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static void pass_on(const Child *child, Buffer *line)
{
    regmatch_t match;
    bool noisy = line->length && regexec(child->noise, buffer_text(line), 1, &match, 0) == 0;
    (void)fwrite(buffer_text(line), 1, noisy ? (size_t)match.rm_so : line->length, stderr);
    buffer_truncate(line, 0);
}

/* Copies what the pipe holds, keeping back an unfinished line. False once it has no writer. */
static bool relay(const Child *child, int source, Buffer *line)
{
    char chunk[1 << 16];
    ssize_t count = read(source, chunk, sizeof chunk);
    for (ssize_t i = 0; i < count; i++) {
        buffer_putc(line, chunk[i]);
        if (chunk[i] == '\n' || chunk[i] == '\r' || line->length >= 16 * sizeof chunk)
            pass_on(child, line);
    }
    return count > 0;
}

/* Whether the program has ended. */
static bool take_signal(Child *child, pid_t pid, int signals)
{
    struct signalfd_siginfo info = {0};
    if (read(signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGPIPE)
        return false;
    if (info.ssi_signo == SIGCHLD)
        return waitpid(pid, &child->status, WNOHANG) != 0;
    child->interrupted = true;
    if (info.ssi_code != SI_KERNEL) /* a terminal signals the program by itself */
        kill(pid, (int)info.ssi_signo);
    return false;
}

static void supervise(Child *child, pid_t pid, int signals, int errors)
{
    /* A prompt is shown after a pause. The end is bounded, as a daemon may inherit the pipe. */
    enum { PAUSE_MILLISECONDS = 100, LAST_READS = 16 };
    struct pollfd sources[] = {{errors, POLLIN}, {signals, POLLIN}};
    Buffer line = {0};
    for (bool ended = false; !ended;) {
        if (poll(sources, 2, line.length ? PAUSE_MILLISECONDS : -1) == 0)
            pass_on(child, &line);
        if (sources[0].revents && !relay(child, errors, &line))
            sources[0].fd = -1;
        ended = sources[1].revents && take_signal(child, pid, signals);
    }
    for (int i = 0; i < LAST_READS && poll(sources, 1, 0) > 0; i++)
        relay(child, errors, &line);
    pass_on(child, &line);
    buffer_free(&line);
}

static bool open_pipe(int ends[2])
{
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

bool child_run(Child *child, Diagnostic *diagnostic)
{
    sigset_t held = held_signals();
    int signals = signalfd(-1, &held, SFD_CLOEXEC), errors[] = {-1, -1};
    pid_t pid = 0;
    bool ready = signals >= 0 && (!child->noise || open_pipe(errors));
    int error = ready ? spawn(child, errors[1], &pid) : errno;
    close_if_open(errors[1]);
    if (!error)
        supervise(child, pid, signals, errors[0]);
    close_if_open(errors[0]);
    close_if_open(signals);
    return !error || diagnose(diagnostic, "cannot run %s: %s", child->words[0], strerror(error));
}

const char *child_failure(const Child *child, Context *context)
{
    int fatal = WIFSIGNALED(child->status) ? WTERMSIG(child->status) : 0;
    if (child->interrupted || fatal == SIGINT)
        return "was interrupted";
    if (fatal)
        return context_printf(context, "was ended by signal %d (%s)", fatal, strsignal(fatal));
    int code = WEXITSTATUS(child->status);
    return code ? context_printf(context, "exited with status %d", code) : NULL;
}
