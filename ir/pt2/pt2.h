/* The archives that torch.export.save writes: a zip file of JSON and of raw tensors.
 *
 * The graph's JSON is spelled as the text that print(exported_program) gives, so one reader serves
 * both, and an error can show the line that it is about. Whatever is pickled is left unread. */
#pragma once

#include "ir/tensor_file.h"
#include "ir/text/torchscript.h"

typedef struct {
    Map weights;           /* Tensors, by their keys in state_dict() */
    const Source *example; /* the call that it was exported with, less the weights */
    const char *lack;      /* says why some weights were not read, or NULL */
    const char *release;   /* of the PyTorch that saved it, or NULL */
} ArchiveData;

/* Reads program `number`, counting from 1. On failure the dump holds nothing. */
bool pt2_read(Context *context, TensorFile *file, int number, Dump *dump, ArchiveData *data,
              Diagnostic *diagnostic);
/* Appends the C++ wrapper of each model, if it is an AOTInductor package that has its sources. */
bool pt2_read_wrappers(Context *context, TensorFile *file, Buffer *out, Diagnostic *diagnostic);
/* Only the weights of its first program. */
bool pt2_read_weights(Context *context, TensorFile *file, Map *weights, Diagnostic *diagnostic);
