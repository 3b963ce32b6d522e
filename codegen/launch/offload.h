/* A machine's work on a GPU.
 *
 * The host's bytes stay the true ones, so that nothing else in a run knows of the GPU. A constant
 * is uploaded once, and the workspace is only there. Other slots go up before each run of a plan
 * that reads them, and come down after one that writes them. */
#pragma once

#include "codegen/launch/machine.h"

typedef enum { TO_GPU, FROM_GPU } Direction;

Offload *offload_open(const char *modules, bool replays, Diagnostic *diagnostic);
void offload_close(Offload *offload);
Gpu *offload_gpu(const Offload *offload);

/* The others work on the plan that was last loaded. */
bool offload_load(Offload *offload, LaunchPlan *plan, Diagnostic *diagnostic);
bool offload_copy(Machine *machine, const LaunchPlan *plan, Direction direction,
                  Diagnostic *diagnostic);
bool offload_launch(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic);
