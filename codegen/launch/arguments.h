/* The inputs of a call, from the public header's types to irscope's own. */
#pragma once

#include "codegen/launch/launch_plan.h"
#include "ir/datum.h"
#include "ir/diagnostic.h"

typedef struct {
    Tensor *tensor;
    int number; /* among the call's tensors */
} NumberedTensor;

/* Which GPU's tensors a model takes. Zeroed, it takes none. */
typedef struct {
    bool is_open;
    int number;
    Device name; /* that they are believed to be on, or NULL for the CPU */
} HomeGpu;

/* Zeroed, it is ready. */
typedef struct {
    HomeGpu gpu;
    bool has_gpu_tensors;
    bool wants_gpu_outputs; /* the model says */

    Arena arena;
    DatumList inputs;
    VEC(Tensor *) tensors; /* those that overlap have one storage */
    VEC(bool) are_on_gpu;  /* of those. The host must not touch their bytes */
    /* A plan is guarded on these two, which leave out only the tensors' addresses and elements. */
    NumberList numbers; /* each int, and each tensor's sizes and then its strides */
    Buffer kind;        /* all else */
    VEC(NumberedTensor) by_address;
    uint64_t seed; /* the bytes of one more tensor, which comes last */
} Arguments;

/* It forgets the last call's. */
bool arguments_read(Arguments *arguments, const IrscopeValue *inputs, int count,
                    Diagnostic *diagnostic);
/* Tells a plan's slots which of them the call has on the GPU. */
void arguments_locate(const Arguments *arguments, LaunchPlan *plan);
void arguments_free(Arguments *arguments);

/* Its storage starts at `data`, and has no bytes if that is NULL. NULL on failure. */
Tensor *tensor_from_dlpack(Arena *arena, const DLTensor *given, Diagnostic *diagnostic);
/* The same, for one that may also be on that GPU. */
Tensor *tensor_from_anywhere(Arena *arena, const DLTensor *given, HomeGpu gpu,
                             Diagnostic *diagnostic);
DLTensor tensor_to_dlpack(Arena *arena, const Tensor *tensor);
