/* Constant pooling. A list or tensor that is written to keeps its place and its identity. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"

static bool is_written(void *aliases, ValueId value)
{
    return alias_is_written(aliases, value);
}

bool pass_pool(Compilation *compilation)
{
    Aliases aliases;
    aliases_analyse(&aliases, compilation->graph, compilation_alias_view(compilation));
    constants_pool(compilation->graph, compilation->graph->root, is_written, &aliases);
    aliases_free(&aliases);
    return true;
}
