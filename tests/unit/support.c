#include "tests/unit/support.h"

#include "ir/text/read.h"
#include "ir/verify.h"

int support_setup(void **state)
{
    *state = context_new();
    return 0;
}

int support_teardown(void **state)
{
    context_free(*state);
    return 0;
}

const Source *support_source(Context *context, const char *text)
{
    return source_from_text(context, "test.ir", text, strlen(text));
}

Graph *support_read(Context *context, const char *text)
{
    Dump dump;
    Diagnostic diagnostic;
    if (!graph_read(context, support_source(context, text), 1, &dump, &diagnostic))
        fail_msg("%s", support_render(context, &diagnostic));
    Graph *graph = dump.graph;
    dump.graph = NULL;
    dump_free(&dump);
    return graph;
}

Call support_call(Context *context, const char *text)
{
    CallList calls = {0};
    Diagnostic diagnostic;
    if (!calls_read(context, support_source(context, text), DEVICE_CPU, &calls, &diagnostic))
        fail_msg("%s", support_render(context, &diagnostic));
    assert_in_range(calls.count, 0, 1);
    Call call = calls.count ? calls.items[0] : (Call){0};
    vec_free(&calls);
    return call;
}

const char *support_print(const Graph *graph)
{
    Buffer text = {0};
    torchscript_print(graph, &text, NULL);
    return context_take(graph->context, &text);
}

const char *support_render(Context *context, const Diagnostic *diagnostic)
{
    Buffer text = {0};
    diagnostic_render(diagnostic, "test", &text);
    return context_take(context, &text);
}

static ValueId find_output(const Graph *graph, NodeId node, const char *name)
{
    for (int i = 0; i < node_output_count(graph, node); i++) {
        const char *found = value_name(graph, node_output(graph, node, i));
        if (found && strcmp(found, name) == 0)
            return node_output(graph, node, i);
    }
    return 0;
}

static ValueId find_value(const Graph *graph, BlockId block, const char *name)
{
    ValueId value = 0;
    for (NodeId node = block_head(graph, block); node && !value; node = node_next(graph, node)) {
        value = find_output(graph, node, name);
        FOR_EACH_BLOCK (inner, graph, node)
            value = value ? value : find_value(graph, inner, name);
        if (!value && node_subgraph(graph, node))
            value = find_value(graph, node_subgraph(graph, node), name);
    }
    return value;
}

ValueId support_value(const Graph *graph, const char *name)
{
    ValueId value = find_value(graph, graph->root, name);
    if (!value)
        fail_msg("no %%%s in\n%s", name, support_print(graph));
    return value;
}

NodeId support_node(const Graph *graph, const char *op)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (strcmp(node_op_name(graph, node), op) == 0)
            return node;
    }
    fail_msg("no %s in\n%s", op, support_print(graph));
    return 0;
}

int support_count(const Graph *graph, const char *op)
{
    int count = 0;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true)
        count += strcmp(node_op_name(graph, node), op) == 0;
    return count;
}

void support_verify(const Graph *graph)
{
    Diagnostic diagnostic;
    if (!graph_verify(graph, &diagnostic))
        fail_msg("%s", support_render(graph->context, &diagnostic));
}

void support_assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in\n%s", part, text);
}
