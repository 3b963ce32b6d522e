/* irwhy [QUESTION] -- COMMAND: runs a program with the logging that the question needs. */
#pragma once

#include "cli/child.h"
#include "cli/command.h"

typedef enum {
    CAPTURE_TRACE,    /* TORCH_TRACE, which alone has the timings and the inputs */
    CAPTURE_INDUCTOR, /* TORCH_LOGS, since no trace has the scheduler's refusals */
} CaptureKind;

typedef struct {
    const char *path;      /* of the log */
    const char *temporary; /* a folder, which is removed at the end */
    Child child;
} Capture;

/* Whether what follows `--` is a command, and not just a file. `place` is that of FILE among the
 * operands. */
bool capture_is_wanted(const Options *options, int place);
/* Fails if there is no log to read. It must be ended even then. */
bool capture_run(Capture *capture, Command *command, CaptureKind kind);
/* For one who runs the program some other way: this only makes the folder and the empty log. */
bool capture_begin(Capture *capture, Command *command, CaptureKind kind);
/* Removes what is not to be kept. A program that failed passes no check, so it may alter `status`.
 */
Status capture_end(Capture *capture, Command *command, Status status);
