/* Runs a user's program to its end, and outlives it whatever it is sent. */
#pragma once

#include <regex.h>
#include <signal.h>

#include "ir/diagnostic.h"

typedef struct {
    char **words;         /* ends with NULL; the first is looked up in PATH */
    bool spare_stdout;    /* its standard output goes to our standard error */
    const regex_t *noise; /* NULL, or what starts a line to drop from its standard error */
    sigset_t mask;        /* of signals, as it was before they were held */
    int status;           /* from waitpid */
    bool interrupted;
} Child;

/* Between these two, a signal that would end us waits, so that the caller can clean up. */
void child_hold_signals(Child *child);
void child_release_signals(const Child *child);
/* Signals must be held. It fails only if the program cannot start. */
bool child_run(Child *child, Diagnostic *diagnostic);
/* "exited with status 3"; NULL if all went well. */
const char *child_failure(const Child *child, Context *context);
