#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): _NP */
#include "codegen/launch/gate.h"

#include <pthread.h>

/* Calls that overlap would else keep a fork waiting for ever. */
#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = OPEN_GATE;
static _Thread_local int depth; /* of the calls that this thread is in */

void gate_enter(void)
{
    if (depth++ == 0)
        (void)pthread_rwlock_rdlock(&gate);
}

void gate_leave(void)
{
    if (--depth == 0)
        (void)pthread_rwlock_unlock(&gate);
}

/* A call that forks is about to run another program, and would wait for itself. */
static void close_gate(void)
{
    if (!depth)
        (void)pthread_rwlock_wrlock(&gate);
}

static void open_gate(void)
{
    if (!depth)
        (void)pthread_rwlock_unlock(&gate);
}

/* The child's copy belongs to a thread of the parent's, and counts the others that wait there. */
static void replace_gate(void)
{
    if (!depth)
        gate = (pthread_rwlock_t)OPEN_GATE;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(close_gate, open_gate, replace_gate);
}
