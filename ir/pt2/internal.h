/* The parts of the .pt2 reader. */
#pragma once

#include "ir/pt2/pt2.h"
#include "ir/text/json.h"

/* An entry, named without the folder that holds them all. */
typedef struct {
    const char *name;
    int64_t size;
} ZipEntry;

typedef struct {
    Context *context;
    TensorFile *file;
    Diagnostic *diagnostic;
    VEC(ZipEntry) entries;
    Map places; /* by name: one more than its index in `entries` */
} Zip;

/* zip.c. It must be closed even on failure. The file's extents then name entries. */
bool zip_open(Zip *zip);
const ZipEntry *zip_find(const Zip *zip, const char *name);
char *zip_read_text(const Zip *zip, const ZipEntry *entry); /* for the caller to free; or NULL */
/* For the caller to delete. A number that a double cannot hold is a string in it. */
cJSON *zip_read_json(const Zip *zip, const ZipEntry *entry);
void zip_close(Zip *zip);

/* values.c: the schema's small types. */
bool pt2_integer(const cJSON *json, int64_t *number);
/* Of a SymInt: its value, or the one that it had in the example. */
bool pt2_hint(const cJSON *size, int64_t *number);
Dtype pt2_dtype(const cJSON *code);
Device pt2_device(Context *context, const cJSON *device); /* or NULL */
/* The tensor of the example, over a storage of its own. NULL if the TensorMeta is not whole. */
Tensor *pt2_tensor(Context *context, const cJSON *meta);
/* A SymInt as sympy prints it: 2*s77 + 1. */
void pt2_print_size(const cJSON *size, Buffer *out);

/* weights.c. It passes over a tensor that is pickled, or was saved without data. */
bool pt2_read_payloads(const Zip *zip, const char *model, Map *weights);

/* program.c. On failure `out` holds what is wrong. */
bool pt2_print_program(Context *context, const cJSON *program, Buffer *out);
void pt2_print_example(Context *context, const cJSON *program, Buffer *out);
