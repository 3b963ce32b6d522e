/* The arguments that no call gives: from the given tensors, the graph's types, or assumptions. */
#pragma once

#include "analysis/compile/placement.h"
#include "analysis/compile/program.h"

/* For `self` or a weight, which a call with this placement has left out. */
Datum program_own_argument(Program *program, Placement placement, ValueId parameter);
/* Adds a call, for a program that has none. Its example is bound, if it has one. */
bool program_make_call(Program *program, Diagnostic *diagnostic);
