/* TorchScript graphs as text, as PyTorch 0.4 to 2.13 prints them and as people paste them. */
#pragma once

#include "ir/graph.h"
#include "ir/signature.h"

/* A `# irscope:` comment line after a graph: the text that follows the colon, and where it is. */
typedef struct {
    const char *text;
    Position position;
} Directive;

/* What captured a graph. FX stands for torch.compile and torch.export too. */
typedef enum { FRONT_END_TORCHSCRIPT, FRONT_END_FX } FrontEnd;

typedef struct {
    Graph *graph;
    FrontEnd front_end;
    Signature signature;
    int graph_count; /* in the whole file */
    VEC(Directive) directives;
    StringList notes; /* what was repaired or passed over, for the user */
} Dump;

/* Reads graph `number` of the file, counting from 1. On failure the dump holds nothing. */
bool torchscript_read(Context *context, const Source *source, int number, Dump *dump,
                      Diagnostic *diagnostic);
void dump_free(Dump *dump);

/* `line_nodes`, unless it is NULL, gains the node that each printed line shows. */
void torchscript_print(const Graph *graph, Buffer *out, IdList *line_nodes);
/* For messages, with no types, location or newline: %6 = aten::relu_(%h.1) */
void torchscript_print_brief(const Graph *graph, NodeId node, Buffer *out);
/* Only its operator and attributes: prim::ConstantChunk[chunks=4, dim=1] */
void torchscript_print_operator(const Graph *graph, NodeId node, Buffer *out);
