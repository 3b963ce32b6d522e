/* A machine's work on a GPU.
 *
 * The host's bytes stay the true ones, so that nothing else in a run knows of the GPU. A read-only
 * storage is uploaded once. A launch that is on no tape has its other storages uploaded before it,
 * and what it wrote downloaded after. The one exception is the workspace of a tape, which stays on
 * the GPU until a result is fetched. */
#pragma once

#include "codegen/runtime/machine.h"

Offload *offload_open(bool replays, Diagnostic *diagnostic);
void offload_close(Offload *offload);
Gpu *offload_gpu(const Offload *offload);

/* These do for a machine what machine.h says. */
const Executable *offload_compile(Offload *offload, const Kernel *kernel, Diagnostic *diagnostic);
bool offload_load(Offload *offload, Launch *launches, int count, const Storage *workspace,
                  Diagnostic *diagnostic);
bool offload_run(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic);
bool offload_fetch(Offload *offload, const Storage *storage, Diagnostic *diagnostic);
/* How much longer the host has waited for launches than the GPU's events say that they took. */
double offload_overhead_ms(const Offload *offload);
