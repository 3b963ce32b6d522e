/* A weight that the graph writes to, such as a static cache, is a state, and is run as a plain
 * input. As a weight it would rule out a launch plan, and since it might share memory with the
 * others, none of those could be packed. */
#pragma once

#include "analysis/compile/program.h"

/* In the program's graph, or a clone of it. A weight that shares memory with a state is one too,
 * which may show only once the calls have their data. */
void states_mark(const Program *program, Graph *graph);
/* `written` gains the address of each storage that a call is seen to write to. */
void states_find_written(const Program *program, const Graph *graph, const Call *call,
                         Map *written);
