/* The `# irscope:` lines that end a dump. They carry what PyTorch's syntax has no place for, so
 * that another run can go on from the dump as this one would have. */
#pragma once

#include "analysis/compile/compilation.h"
#include "ir/text/torchscript.h"

/* Whatever the dump does not say is zero. */
typedef struct {
    Directive pipeline, stage;
    VEC(Directive) settings; /* KEY=VALUE */
    const char *passes[GRAPH_STAGE_COUNT];
    int level;
    Device device;
    CallList calls;
    bool calls_assumed, device_assumed;
    bool is_version_1;
    FrontEnd front_end;
} Trailer;

/* What even a parsed graph needs: that it was FX, its weights, and what it was made for. */
void trailer_print_origin(const Graph *graph, FrontEnd front_end, const Signature *signature,
                          Buffer *out);
/* `place` is the name of the stage or step that the graph has been through. */
void trailer_print(const Job *job, const Graph *graph, const char *place, Buffer *out);
/* It also restores the signature, and the graph's supply of names. The trailer must be freed even
 * on failure. */
bool trailer_read(Dump *dump, Trailer *trailer, Diagnostic *diagnostic);
void trailer_free(Trailer *trailer);
