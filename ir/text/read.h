/* Reading a graph from text of any kind that PyTorch prints. */
#pragma once

#include "ir/text/scanner.h"
#include "ir/text/torchscript.h"

/* torch.fx text, from print_readable() or print(graph). It becomes the graph that TorchScript
 * would have for the same program. The arguments are those of torchscript_read. */
bool fx_read(Context *context, const Source *source, int number, Dump *dump,
             Diagnostic *diagnostic);
/* Whether it holds an FX graph, and no TorchScript one. */
bool source_is_fx(const Source *source);
/* Whether a text starts as fx_graph_runnable.py and the minifier's scripts do. */
bool text_is_runnable_graph(Slice start);

/* TorchScript or FX, whichever the text is. */
static inline bool graph_read(Context *context, const Source *source, int number, Dump *dump,
                              Diagnostic *diagnostic)
{
    return source_is_fx(source) ? fx_read(context, source, number, dump, diagnostic)
                                : torchscript_read(context, source, number, dump, diagnostic);
}
