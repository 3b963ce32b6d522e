/* The inside of the CUDA module. */
#pragma once

#include <cuda.h>

#include "codegen/modules/gpu.h"

typedef struct {
#define CALL(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#include "codegen/cuda/driver/calls.def"
#undef CALL
} Driver;

typedef struct {
    Gpu gpu; /* first, so that each is the other */
    Driver driver;
    char architecture[16];
    CUdevice device;
    CUcontext context;
    int depth;            /* of entries */
    bool has_pushed;      /* its context, at the first of those */
    CUstream own, in_use; /* the second is the Gpu's `stream`, except in a capture */
    CUevent started, stopped;
    CUevent returned; /* after the work up to the last return of a stream */
    VEC(CUdeviceptr) blocks;
    VEC(CUmodule) modules;
} Card;

static inline Card *card_of(Gpu *gpu)
{
    return (Card *)gpu;
}

/* Calls a function of the driver, and is true if it succeeds. */
#define DRIVE(card, diagnostic, name, ...) \
    driver_check(&(card)->driver, (card)->driver.name(__VA_ARGS__), #name, diagnostic)

/* driver.c */
bool driver_load(Driver *driver, Diagnostic *diagnostic);
bool driver_check(const Driver *driver, CUresult status, const char *call, Diagnostic *diagnostic);

/* nvrtc.c: machine code to load, or with a `report`, PTX to read. */
bool nvrtc_compile(const char *source, const char *architecture, Buffer *out, Buffer *report,
                   Diagnostic *diagnostic);

/* work.c: a Gpu with its functions filled in. */
Gpu gpu_functions(void);
