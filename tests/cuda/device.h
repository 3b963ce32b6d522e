/* A stand-in for libcuda, whose device is the host. It is at least as strict as the real one: what
 * that would refuse, or would get wrong in silence, ends the process with status 70.
 *
 * EMULATOR_DEVICES=0 hides the device, and EMULATOR_MEMORY=BYTES limits its memory.
 * EMULATOR_CAPABILITY=86 makes it an sm_86, and EMULATOR_DRIVER=12040 the driver one for CUDA 12.4.
 * EMULATOR_TOOLKIT_LEAD=10 stamps code as from the next minor version of the toolkit.
 * EMULATOR_CAPTURES=0 makes every capture fail.
 * EMULATOR_TRACE=1 names each copy, wait, launch and replay on standard error. */
#pragma once

#include <cuda.h>

#include "ir/memory.h"
#include "tests/cuda/kernel.h"

enum { WARP = 32, THREAD_LIMIT = 1024, POISON = 0xff /* a NaN in every real type */ };

/* context.c */
_Noreturn void emulator_fail(const char *format, ...) PRINTF_LIKE(1);
#define REQUIRE(condition) \
    ((condition) ? (void)0 : emulator_fail("%s needs %s", __func__, #condition))
void emulator_require_context(const char *caller);
int emulator_setting(const char *name, int usual); /* from the environment */
int emulator_capability(void);
void emulator_trace(const char *what);

/* Zeroed. One that outlives the context, or is used after it is destroyed, is reported. */
void *emulator_create(const char *kind, size_t size);
void emulator_require_live(const void *handle, const char *kind);
void emulator_destroy(void *handle, const char *kind);

/* memory.c */
void emulator_require_memory(const void *address, size_t size, const char *what);
/* Device memory can be touched only while the device is at work. */
void emulator_expose_memory(bool is_exposed);

/* stream.c. Work waits until the host does, so a missing synchronisation shows. */
typedef void Work(void *state);
void emulator_enqueue(CUstream stream, Work *work, const void *state, size_t size);
void emulator_finish_all(void);
bool emulator_is_capturing(CUstream stream);
void emulator_forbid_capture(const char *caller);

/* block.c */
void emulator_run_grid(const char *name, const EmulatedKernel *kernel, Triple blocks,
                       Triple threads, void *const *arguments);
