/* An error of the compiler's, from the whole text of its traceback. A chain of exceptions is one
 * error, and the wrappers round its cause are taken off. */
#pragma once

#include "analysis/logs/process.h"

/* The name of the exception that the line starts with, with its module; or empty. */
Slice error_name_in(Slice line);
/* Whether only the compiler raises that. `line` is all of it, since a few are known by their words.
 */
bool error_is_the_compilers(Slice name, Slice line);
/* Whether a frame of that file shows that something was being compiled. */
bool error_passes_compiler(Slice file);

/* Adds a failure, of which `known` has the fate, and the frame if the log names it. */
void error_read(Process *process, Slice text, LoggedFailure known);
/* "WON'T CONVERT forward net.py line 12", and the traceback of an error that was not raised. */
void error_read_suppressed(Process *process, Slice text);
