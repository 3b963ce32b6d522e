#include "analysis/graph/remark.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

const char *reason_key(Reason reason)
{
    static const char *const keys[REASON_COUNT] = {
        "",
#define X(name, key) key,
#include "analysis/graph/reasons.def"
#undef X
    };
    return keys[reason];
}

static const char *from_working_folder(const char *path)
{
    char folder[PATH_MAX];
    size_t length = *path == '/' && getcwd(folder, sizeof folder) ? strlen(folder) : 0;
    return length && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1
                                                                               : path;
}

bool location_print(const char *location, Buffer *out)
{
    if (!location)
        return false;
    /* Where Python is installed says nothing about the line. */
    const char *packages = strstr(location, "-packages/");
    location = packages ? packages + strlen("-packages/") : from_working_folder(location);
    const char *column = strrchr(location, ':');
    if (!column || location[0] == ':')
        return false;
    const char *line = column;
    while (line > location && isdigit((unsigned char)line[-1]))
        line--;
    bool has_column = line < column && line > location && line[-1] == ':';
    buffer_append(out, location, has_column ? (size_t)(column - location) : strlen(location));
    return true;
}

void node_print_place(const Graph *graph, NodeId id, Buffer *out)
{
    const Node *node = graph_node(graph, id);
    if (!location_print(node->location, out) && graph->source && node->line) {
        const char *slash = strrchr(graph->source->name, '/');
        buffer_printf(out, "%s:%d", slash ? slash + 1 : graph->source->name, node->line);
    }
}

void node_print_mention(const Graph *graph, NodeId node, Buffer *out)
{
    if (node_subgraph(graph, node)) {
        buffer_puts(out, "the group of ");
        node = node_previous(graph, block_tail(graph, node_subgraph(graph, node)));
    }
    buffer_printf(out, "%s (", node_op_name(graph, node));
    size_t length = out->length;
    node_print_place(graph, node, out);
    if (out->length == length)
        buffer_truncate(out, length - 2);
    else
        buffer_putc(out, ')');
}

static bool take_field(const char **text, const char *field)
{
    bool found = strncmp(*text, field, strlen(field)) == 0;
    *text += found ? strlen(field) : 0;
    return found;
}

void verdict_print(const Graph *graph, Verdict verdict, Buffer *out)
{
    const Value *value = graph_value(graph, verdict.value);
    for (const char *text = verdict.why; *text;) {
        if (take_field(&text, "{value}"))
            buffer_printf(out, "%%%s", value->name);
        else if (take_field(&text, "{type}"))
            type_print_brief(value->type, out);
        else if (take_field(&text, "{device}"))
            buffer_puts(out, value->type->tensor.device);
        else if (take_field(&text, "{node}"))
            node_print_mention(graph, verdict.obstacle, out);
        else
            buffer_putc(out, *text++);
    }
}
