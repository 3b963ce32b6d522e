#include "cli/bench/isolate.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/child.h"
#include "codegen/launch/timing.h"

static _Noreturn void serve(const Isolation *isolation, int sink)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a scheduler may kill the parent alone */
    isolation->work(isolation->state, isolation->answer);
    _exit(write(sink, isolation->answer, isolation->answer_size) < 0);
}

static Ending await_answer(const Isolation *isolation, int source)
{
    enum { TICK_MS = 250 };
    double deadline = clock_ms() + isolation->limit_ms;
    for (size_t received = 0; received < isolation->answer_size;) {
        if (clock_ms() > deadline)
            return ENDING_TIMED_OUT;
        if (isolation->tick)
            isolation->tick(isolation->state);
        if (poll(&(struct pollfd){source, POLLIN}, 1, TICK_MS) <= 0)
            continue;
        ssize_t count =
            read(source, (char *)isolation->answer + received, isolation->answer_size - received);
        if (count <= 0)
            return ENDING_CRASHED;
        received += (size_t)count;
    }
    return ENDING_FINISHED;
}

static Ending refuse(Context *context, const char **cause)
{
    *cause = context_printf(context, "could not start: %s", strerror(errno));
    return ENDING_CRASHED;
}

Ending isolate(const Isolation *isolation, Context *context, const char **cause)
{
    int ends[2];
    if (pipe(ends) != 0)
        return refuse(context, cause);
    (void)signal(SIGCHLD, SIG_DFL); /* were it ignored, there would be no status to wait for */
    pid_t pid = fork();
    if (pid == 0)
        serve(isolation, ends[1]);
    close(ends[1]);
    Ending ending = pid < 0 ? refuse(context, cause) : await_answer(isolation, ends[0]);
    close(ends[0]);
    if (pid < 0)
        return ending;
    Child child = {0};
    if (ending == ENDING_TIMED_OUT)
        kill(pid, SIGKILL);
    waitpid(pid, &child.status, 0);
    if (ending == ENDING_TIMED_OUT)
        *cause = context_printf(context, "took more than %g s", isolation->limit_ms / 1e3);
    else if (ending == ENDING_CRASHED && !(*cause = child_failure(&child, context)))
        *cause = "exited with no answer";
    return ending;
}
