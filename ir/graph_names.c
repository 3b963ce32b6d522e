/* Names for the values that passes make. */
#include <ctype.h>

#include "ir/graph.h"

void value_name_after(Graph *graph, ValueId value, ValueId model)
{
    graph_value(graph, value)->name = value_name(graph, model);
    graph_value(graph, value)->needs_name = true;
}

/* "h.1" has the stem "h", and "17" has none. */
static size_t stem_length(const char *name)
{
    size_t length = name ? strlen(name) : 0, end = length;
    while (end > 0 && isdigit((unsigned char)name[end - 1]))
        end--;
    return end == 0 ? 0 : name[end - 1] == '.' ? end - 1 : length;
}

static void name_outputs(Graph *graph, NodeId node)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        Value *value = graph_value(graph, output);
        if (!value->needs_name)
            continue;
        Buffer *name = &graph->context->scratch;
        buffer_truncate(name, 0);
        buffer_append(name, value->name, stem_length(value->name));
        buffer_puts(name, name->length ? "." : "");
        buffer_int(name, graph->next_number++);
        value->name = arena_string(&graph->context->arena, name->data, name->length);
        value->needs_name = false;
    }
}

static void name_block(Graph *graph, BlockId block)
{
    name_outputs(graph, block_head(graph, block));
    FOR_EACH_NODE (node, graph, block) {
        name_outputs(graph, node);
        FOR_EACH_BLOCK (inner, graph, node)
            name_block(graph, inner);
        if (node_subgraph(graph, node))
            name_block(graph, node_subgraph(graph, node));
    }
}

void graph_name_values(Graph *graph)
{
    name_block(graph, graph->root);
}
