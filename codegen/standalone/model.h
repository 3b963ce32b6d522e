/* An exported library's model, and what differs between a library for the CPU (host.c) and one for
 * a GPU (gpu/device.c). Each library is linked with one of those. */
#pragma once

#include "codegen/launch/machine.h"
#include "codegen/standalone/image.h"

typedef struct {
    char *bytes;
    size_t size;
    bool is_taken;
} DeviceBlock;

typedef VEC(DeviceBlock) DeviceBlocks;
typedef struct StandaloneDevice StandaloneDevice;

struct Standalone {
    Arena arena;
    Interface interface;
    VEC(LaunchPlan) plans;
    Machine machine;
    StandaloneDevice *device; /* NULL until it is open */
    Diagnostic *diagnostic;   /* the calling thread's */
    bool is_spoilt;           /* memory ran out in the middle of something */
    int last_plan, refits;

    IrscopeArray *arrays; /* by port */
    VEC(char *) tensors;
    uint64_t seed; /* the bytes of the last of those */
    NumberList numbers;
    DeviceBlocks blocks; /* of the outputs */
};

/* irbuild defines these two. */
extern const struct StandaloneCode {
    const char *image; /* the CPU's level, the interface, the plans, and the device's part */
    NestFunction *functions[]; /* on the CPU, one for each nest that is no routine, in order */
} irscope_standalone_code;
extern const char *const irscope_standalone_weights;

/* The status of any failure of the functions below, which fill the model's diagnostic. */
extern const IrscopeStatus device_failure;
extern const StandaloneTransport *const device_transport;

/* Readies the machine, and gives the plans their code. `number` is what NAME_open was given. */
bool device_open(Standalone *model, Image *rest, int number);
void device_close(Standalone *model); /* and its machine and blocks, even if opening failed */
/* A run goes between these. */
void device_enter(Standalone *model);
void device_leave(Standalone *model);

/* What it held is lost if it has to grow. */
bool device_reserve(Standalone *model, DeviceBlock *block, size_t size);
/* A copy that lasts as long as the model, or NULL. */
char *device_keep(Standalone *model, const char *bytes, size_t size);
/* Copies a tensor in that slot to a dense array. */
bool device_gather(Standalone *model, const IrscopeArray *to, const PlanSlot *slot,
                   const DLTensor *tensor);
