/* Spelling an exported program as FX text. Whatever the JSON holds is checked or quoted on its way,
 * so that it stays one name or one string. */
#pragma once

#include "ir/pt2/internal.h"
#include "ir/text/scanner.h"

typedef enum { VALUES_TENSOR, VALUES_INT, VALUES_BOOL, VALUES_FLOAT, VALUE_KINDS } ValueKind;

/* Of one graph: the program's own, or one that an operator takes. */
typedef struct {
    Context *context;
    Buffer *out;
    const char **fault;     /* the first thing that could not be spelled, or NULL */
    Map types[VALUE_KINDS]; /* by a value's name: its TensorMeta, SymInt, SymBool or SymFloat */
    int depth;              /* of submodules around it */
} FxWriter;

/* arguments.c */
FxWriter writer_for_graph(const FxWriter *outer, const cJSON *graph);
void writer_free(FxWriter *writer);
const cJSON *writer_type(const FxWriter *writer, ValueKind kind, const char *name); /* or NULL */
void writer_refuse(const FxWriter *writer, const char *what, const char *text);
/* Letters, digits and underscores, and dots too if it is a path. */
void write_name(const FxWriter *writer, const char *name, bool is_path);
void write_line_of(const FxWriter *writer, Slice text); /* with no line break that it may hold */
void write_string(const FxWriter *writer, const char *text);
/* An Argument, which is an object with one member such as "as_int". */
void write_argument(const FxWriter *writer, const cJSON *argument);
/* The name of the value that an Argument stands for, or NULL if it is a constant or a list. */
const char *argument_name(const cJSON *argument);
/* NAME: "f32[2, 3][3, 1]cpu" */
void write_declaration(const FxWriter *writer, const char *name);

/* nodes.c: the statements of a graph, and then the graphs that they take, as submodules. */
void write_nodes(const FxWriter *writer, const cJSON *graph);
void write_submodules(const FxWriter *writer, const cJSON *graph);
