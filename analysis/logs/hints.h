/* The sizes that a logged graph's symbols had, which only Inductor's generated code shows. */
#pragma once

#include "analysis/compile/program.h"
#include "analysis/logs/inductor.h"

/* Gives a bound program's symbols the values of the call that compiled. False if one is lacking. */
bool program_apply_hints(Program *program, const InductorGraph *graph);
