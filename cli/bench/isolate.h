/* Work in a process of its own, so that its crash, its hang and its memory are its own too. */
#pragma once

#include "ir/context.h"

typedef enum { ENDING_FINISHED, ENDING_CRASHED, ENDING_TIMED_OUT } Ending;

typedef struct {
    /* It fills in `answer`, which must hold no pointers, and need free nothing. */
    void (*work)(void *state, void *answer);
    void (*tick)(void *state); /* called now and then in the waiting process; or NULL */
    void *state, *answer;
    size_t answer_size;
    double limit_ms;
} Isolation;

/* The caller must have started no threads. `cause` is set unless the work finished. */
Ending isolate(const Isolation *isolation, Context *context, const char **cause);
