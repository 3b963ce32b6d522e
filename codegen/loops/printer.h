/* What print.c and print_nest.c share. */
#pragma once

#include "codegen/loops/print.h"

typedef struct {
    const Kernel *kernel;
    Buffer *out;
    const Graph *graph; /* these three are NULL where only the code is wanted */
    const Collector *names;
    IdList *line_nodes;
    bool is_workload; /* sizes are then numbers, and tactics are left out */
    const Nest *nest;
    int *numbers; /* of the nest's steps; constants and parameters are printed in place */
    int depth;
    NodeId last_named;
} Printer;

void print_line_end(Printer *printer, NodeId node);
void print_text(Printer *printer, const char *prefix, const char *text);
const Owner *printer_owner(const Printer *printer, int buffer);
/* %x, or %x+32 for a view that starts at that element. */
void print_buffer(Printer *printer, int buffer);
void print_number(Printer *printer, Datum number, Dtype dtype);
/* Names the operator of a line that started at `start`, unless the last line has. */
void print_origin(Printer *printer, NodeId node, size_t start);
void print_nest(Printer *printer, const Nest *nest);
