/* Which device a program is on, where its calls do not settle that. */
#pragma once

#include "analysis/compile/program.h"

/* Before binding: puts it on `device`, or with NULL on the one that its graph was made on. The
 * given tensors go there, since a file of them names no device. So does a graph that was made on
 * one other device, unless the calls still use that. */
void program_place(Program *program, Device device);

/* A copy of a bound program that is on the CPU, with all of it on a GPU. It has `graph` and `calls`
 * in place of its own. */
Program program_on_gpu(const Program *program, const Graph *graph, const Call *calls, int count);

/* A copy of a bound program, with what is on its calls' device moved to another. */
Program program_moved(const Program *program, Device device);

/* Moves a bound program to a GPU, unless its graph names a device or works only on the CPU. */
void program_assume_gpu(Program *program);
