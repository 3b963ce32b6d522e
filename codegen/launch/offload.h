/* A machine's work on a GPU.
 *
 * A slot that `is_on_gpu` is used where it is, and a constant is uploaded once. Any other is
 * staged: it goes up before each run of a plan that reads it, and comes down after one that writes
 * it. So the rest of a run need not know of the GPU. Each function leaves the thread's context as
 * it was. */
#pragma once

#include "codegen/launch/machine.h"

typedef enum { TO_GPU, FROM_GPU, WITHIN_GPU } Direction;

/* A module that could not be loaded is NULL, and its diagnostic then stands. */
Offload *offload_open(const CudaModule *module, int device, bool replays, Diagnostic *diagnostic);
void offload_close(Offload *offload);
/* Whoever uses it directly must enter it first. */
Gpu *offload_gpu(const Offload *offload);

/* It lasts until the GPU is closed. */
void *offload_allocate(Offload *offload, size_t size, Diagnostic *diagnostic);
/* In order with the machine's runs. The host's bytes are done with when it returns. */
bool offload_copy(Machine *machine, void *to, const void *from, size_t size, Direction direction,
                  Diagnostic *diagnostic);
/* Downloads a constant from `twin`, which kernels will then read in place. */
bool offload_adopt(Offload *offload, void *bytes, size_t size, void *twin, Diagnostic *diagnostic);
/* Fails if the caller is capturing its stream, since compiling allocates and waits. */
bool offload_may_compile(Machine *machine, Diagnostic *diagnostic);

/* These are behind the machine's functions of the same names. */
bool offload_reserve(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic);
bool offload_run(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic);
bool offload_launch(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic);
void offload_drop_routines(Machine *machine);
