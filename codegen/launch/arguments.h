/* The inputs of a call, from the public header's types to irscope's own. */
#pragma once

#include "codegen/irscope.h"
#include "codegen/launch/sizing.h"
#include "ir/datum.h"
#include "ir/diagnostic.h"

typedef struct {
    Tensor *tensor;
    int number; /* among the call's tensors */
} NumberedTensor;

/* Zeroed, it is ready. */
typedef struct {
    Arena arena;
    DatumList inputs;
    VEC(Tensor *) tensors; /* those that overlap have one storage */
    /* A plan is guarded on these two, which leave out only the tensors' addresses and elements. */
    NumberList numbers; /* each int, and each tensor's sizes and then its strides */
    Buffer kind;        /* all else */
    VEC(NumberedTensor) by_address;
    uint64_t seed; /* the bytes of one more tensor, which comes last */
} Arguments;

/* It forgets the last call's. */
bool arguments_read(Arguments *arguments, const IrscopeValue *inputs, int count,
                    Diagnostic *diagnostic);
void arguments_free(Arguments *arguments);

/* Its storage starts at `data`, and has no bytes if that is NULL. NULL on failure. */
Tensor *tensor_from_dlpack(Arena *arena, const DLTensor *given, Diagnostic *diagnostic);
DLTensor tensor_to_dlpack(Arena *arena, const Tensor *tensor);
