#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): affinity \
                     */
#include "codegen/standalone/crew.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "codegen/launch/threads.h"
#include "ir/memory.h"

/* A thread spins for a millisecond or two before it sleeps, which outlasts the gaps in a run. */
enum { SPINS = 1 << 16, MOST_THREADS = 1024, CACHE_LINE = 64 };

/* A counter that threads can wait on. */
typedef struct {
    atomic_uint rings, sleepers;
    char apart[CACHE_LINE];
} Bell;

typedef struct {
    Bell start;
    Crew *crew;
    pthread_t thread;
} Worker;

struct Crew {
    pid_t process; /* a fork's child has none of the threads */
    int limit, offered, started;
    int spins;

    void (*work)(const void *state); /* NULL tells a worker to end */
    const void *state;
    int present;
    Bell all_here;
    atomic_int arrived;

    Worker workers[]; /* by rank; the leader's is not used */
};

static _Thread_local struct {
    Crew *crew;
    int rank;
    bool is_at_work;
} self;

static void ring(Bell *bell)
{
    bell->rings++;
    if (bell->sleepers)
        syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void wait_past(Bell *bell, unsigned rings, int spins)
{
    for (int spin = 0; spin < spins && bell->rings == rings; spin++) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    while (bell->rings == rings) {
        bell->sleepers++;
        syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, rings, NULL, NULL, 0);
        bell->sleepers--;
    }
}

static void arrive(Crew *crew, bool waits)
{
    unsigned rings = crew->all_here.rings;
    int present = crew->present;
    if (++crew->arrived == present) {
        crew->arrived = 0;
        ring(&crew->all_here);
    } else if (waits) {
        wait_past(&crew->all_here, rings, crew->spins);
    }
}

static void *serve(void *state)
{
    Worker *worker = state;
    Crew *crew = self.crew = worker->crew;
    self.rank = (int)(worker - crew->workers);
    self.is_at_work = true;
    for (unsigned rings = 0; wait_past(&worker->start, rings, crew->spins), crew->work; rings++) {
        crew->work(crew->state);
        arrive(crew, false);
    }
    return NULL;
}

/* Signals are left to the program's own threads. If the system refuses one, fewer will do. */
static void start_workers(Crew *crew, int count)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (crew->started < MIN(count, crew->limit)) {
        Worker *worker = &crew->workers[crew->started];
        *worker = (Worker){.crew = crew};
        if (pthread_create(&worker->thread, NULL, serve, worker) == 0)
            crew->started++;
        else
            crew->limit = crew->started;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void threads_run(int count, void (*work)(const void *state), const void *state)
{
    Crew *crew = self.crew;
    if (crew->started < MIN(count, crew->limit))
        start_workers(crew, count);
    if (MIN(count, crew->started) <= 1) {
        work(state);
        return;
    }
    crew->work = work;
    crew->state = state;
    crew->present = MIN(count, crew->started);
    for (int rank = 1; rank < crew->present; rank++)
        ring(&crew->workers[rank].start);
    self.is_at_work = true;
    work(state);
    arrive(crew, true);
    self.is_at_work = false;
}

int threads_offered(void)
{
    return self.crew->offered;
}

void threads_offer(int count)
{
    self.crew->offered = count;
}

int threads_rank(void)
{
    return self.rank;
}

int threads_present(void)
{
    return self.is_at_work ? self.crew->present : 1;
}

void threads_meet(void)
{
    if (self.is_at_work)
        arrive(self.crew, true);
}

static long count_by_default(void)
{
    const char *asked = getenv("OMP_NUM_THREADS");
    long count = asked ? strtol(asked, NULL, 10) : 0;
    cpu_set_t cores;
    return count > 0                                         ? count
           : sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
}

Crew *crew_new(int count)
{
    long wanted = count ? count : count_by_default();
    count = (int)MAX(MIN(wanted, MOST_THREADS), 1);
    Crew *crew = memory_zeroed(1, sizeof *crew + sizeof(Worker) * (size_t)count);
    crew->limit = crew->offered = count;
    const char *policy = getenv("OMP_WAIT_POLICY");
    crew->spins = policy && strcasecmp(policy, "passive") == 0 ? 0 : SPINS;
    return crew;
}

static void notice_fork(Crew *crew)
{
    pid_t process = getpid();
    if (crew->process != process)
        crew->started = 1;
    crew->process = process;
}

void crew_lead(Crew *crew)
{
    if ((self.crew = crew))
        notice_fork(crew);
}

void crew_free(Crew *crew)
{
    if (!crew)
        return;
    notice_fork(crew);
    crew->work = NULL;
    for (int rank = 1; rank < crew->started; rank++) {
        ring(&crew->workers[rank].start);
        pthread_join(crew->workers[rank].thread, NULL);
    }
    free(crew);
}
