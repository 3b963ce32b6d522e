/* Which tensors of a file a graph reads. A checkpoint may call a weight otherwise than the graph:
 * up.weight, _orig_mod.up.weight and module.up.weight all serve for p_up_weight. */
#pragma once

#include "analysis/compile/program.h"

/* A buffer and an input may both be called mask. Unless the keys are weights', the input has it. */
typedef enum { KEYS_OF_ANYTHING, KEYS_OF_WEIGHTS } KeyKind;

/* Puts them among the program's tensors, under the graph's names. False if there is none. */
bool program_take_tensors(Program *program, const Map *offered, KeyKind kind);
