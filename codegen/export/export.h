/* Ahead-of-time export: all that a library holds beside the runtime of codegen/standalone. */
#pragma once

#include "codegen/export/cover.h"
#include "codegen/reference/data.h"
#include "codegen/standalone/image.h"

typedef struct {
    /* The caller zeroes it all, and sets these. The session is not yet open. */
    Session *session;
    const char *name; /* an identifier, with which the library's own start */
    int cpu_level;    /* as in codegen/standalone/cpu.h */

    Domain domain;
    Coverage coverage;
    int plan_count;
    StringList outputs; /* the dtype and sizes of each, in words */
    Image image;        /* which has the weights */
    Buffer object;      /* the kernels and the image, as irscope_standalone_code */
    Snapshots states;

    /* Where the session's back end is cuda. There is then no object. */
    const char *architecture; /* or NULL */
    Image programs;
    bool has_routines;
} Export;

/* Of a program whose graph it may change. The export must be freed even on failure. */
bool export_make(Export *export, Program *program);
void export_free(Export *export);

/* gpu_code.c: fills `programs`, and ends the image with the names of the plans' functions. */
bool export_write_gpu_code(Export *export);

/* header.c */
#define HEADER_MARK "/* irbuild wrote this header"
void export_print_header(const Export *export, Buffer *out);
/* A line for each input and each output, up to `most` of each, and then what it serves and needs.
 */
void export_describe(const Export *export, int most, StringList *lines);
