/* A case that is compiled ahead of time, as by irbuild. One process builds its library. The others
 * load that and no compiler, so their time and memory are those of a program that ships it. */
#pragma once

#include "cli/bench/trial.h"

/* The parent's part: a folder for the library, and its removal with all that a trial left there. */
const char *ahead_make_place(Context *context);
void ahead_clear_place(Context *context, const char *library);

/* From a session that is described, and not yet open. */
bool ahead_build(const Trial *trial, Loaded *loaded);
bool ahead_call(Loaded *loaded, const Call *call, bool keeps_outputs);
