#include "analysis/baked_sizes.h"

#include "ir/text/read.h"

/* The first dimension in which the argument differs from a fixed size of the type, or -1. */
static int find_other_size(const Type *type, Datum argument)
{
    if (type->kind != TYPE_TENSOR || argument.kind != DATUM_TENSOR ||
        type->tensor.rank != argument.tensor->rank)
        return -1;
    for (int d = 0; d < type->tensor.rank; d++) {
        if (type->tensor.sizes[d] >= 0 && type->tensor.sizes[d] != argument.tensor->sizes[d].value)
            return d;
    }
    return -1;
}

static const char *describe(const Program *program, const Call *call, int index, int dim)
{
    const Graph *graph = program->graph;
    ValueId input = block_parameter(graph, graph->root, index);
    return context_printf(
        graph->context,
        "this FX graph was made for %s.size(%d) == %lld, but call %d has %lld. Sizes that "
        "its code read are baked into it, so an error or a recompilation may be the "
        "graph's and not the model's. Export the model with dynamic_shapes "
        "(irscope.save frees a size that differs between calls, unless it starts at 1)",
        value_name(graph, input), dim, (long long)value_type(graph, input)->tensor.sizes[dim],
        (int)(call - program->calls.items) + 1,
        (long long)call->arguments[index].tensor->sizes[dim].value);
}

const char *program_baked_sizes(const Program *program)
{
    const Graph *graph = program->graph;
    FOR_EACH (call, &program->calls) {
        for (int i = 0; i < call->count; i++) {
            const Type *type = value_type(graph, block_parameter(graph, graph->root, i));
            int dim = find_other_size(type, call->arguments[i]);
            if (dim >= 0)
                return graph->source && source_is_fx(graph->source)
                           ? describe(program, call, i, dim)
                           : NULL;
        }
    }
    return NULL;
}
