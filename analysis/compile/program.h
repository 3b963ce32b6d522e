/* A graph, with the calls that it is to be compiled for. */
#pragma once

#include "ir/text/calls.h"
#include "ir/text/torchscript.h"

typedef struct {
    Graph *graph;
    CallList calls; /* once bound: at least one, each with an argument for every input */
    Map tensors;    /* Tensors by input name, attribute path or constant name */
    Call example;   /* for the inputs that `tensors` lacks, where it has to make the call */
    Device device;  /* of the tensors that have to be assumed; NULL is the CPU */
    FrontEnd front_end;
    Signature signature; /* the dump's, which owns it */
    const char *misfit;  /* how a call differs from what an FX graph was made for, or NULL */
    bool calls_assumed, device_assumed;
    StringList notes;
} Program;

/* Checks the calls against the graph's inputs, and adds `self` or the weights to them. With no
 * calls, it makes one from `tensors`, else `example`, else the graph's own types, else assumptions.
 */
bool program_bind(Program *program, Diagnostic *diagnostic);
/* Converts a copy of one of a call's arguments to a parameter's type, as Python would. */
bool program_conform(const Program *program, const Call *call, int index, ValueId parameter,
                     Datum *argument, Diagnostic *diagnostic);
/* Whether the graph's first input is a module, which calls leave out. */
bool program_has_self(const Program *program);
/* Whether `tensors` has any of the graph's inputs, and not just weights. */
bool program_has_input_tensors(const Program *program);
/* Whether any of its arguments is a CUDA tensor. */
bool call_uses_cuda(const Call *call);
void program_free(Program *program);
