/* Graphs as PyTorch 2.13 prints them. */
#include "ir/text/node_text.h"
#include "ir/text/torchscript.h"

typedef struct {
    const Graph *graph;
    Buffer *out;
    IdList *line_nodes;
    IdList groups; /* of the graph being printed: a group's _N is its place here */
    bool brief;
} Printer;

static void print_graph(Printer printer, BlockId block);

static void end_line(Printer *printer, NodeId node)
{
    buffer_putc(printer->out, '\n');
    if (printer->line_nodes)
        vec_push(printer->line_nodes, node);
}

static void print_name(Printer *printer, ValueId id)
{
    const Value *value = graph_value(printer->graph, id);
    buffer_putc(printer->out, '%');
    if (value->name)
        buffer_puts(printer->out, value->name);
    /* In the middle of a pass, a new value borrows a number that no name has. */
    if (value->needs_name) {
        buffer_puts(printer->out, value->name ? "." : "");
        buffer_int(printer->out, printer->graph->next_number + id);
    }
}

static void print_definition(Printer *printer, ValueId value)
{
    print_name(printer, value);
    if (!printer->brief) {
        buffer_puts(printer->out, " : ");
        buffer_puts(printer->out, value_type(printer->graph, value)->text);
    }
}

static void print_outputs(Printer *printer, NodeId node)
{
    for (int i = 0; i < node_output_count(printer->graph, node); i++) {
        if (i)
            buffer_puts(printer->out, ", ");
        print_definition(printer, node_output(printer->graph, node, i));
    }
}

static void print_inputs(Printer *printer, NodeId node)
{
    buffer_putc(printer->out, '(');
    for (int i = 0; i < node_input_count(printer->graph, node); i++) {
        if (i)
            buffer_puts(printer->out, ", ");
        print_name(printer, node_input(printer->graph, node, i));
    }
    buffer_putc(printer->out, ')');
}

/* Gives whether there were any. */
static bool print_attributes(Printer *printer, const Node *node)
{
    bool any = false;
    for (int i = 0; i < node->attribute_count; i++) {
        const Attribute *attribute = &node->attributes[i];
        if (attribute->name[0] == '^' ||
            (printer->brief && attribute->value->kind == LITERAL_TYPES))
            continue;
        buffer_puts(printer->out, any ? ", " : "[");
        buffer_puts(printer->out, attribute->name);
        buffer_putc(printer->out, '=');
        buffer_printable(printer->out, attribute->value->text, strlen(attribute->value->text));
        any = true;
    }
    if (any)
        buffer_putc(printer->out, ']');
    return any;
}

static void print_operator(Printer *printer, NodeId id)
{
    const Graph *graph = printer->graph;
    const Node *node = graph_node(graph, id);
    const char *python_name =
        node->op->kind == PRIM_PYTHON_OP ? node_string_attribute(graph, id, PYTHON_NAME) : NULL;
    if (python_name) {
        const char *arguments = node_string_attribute(graph, id, PYTHON_ARGUMENTS);
        buffer_printf(printer->out, "^%s", python_name);
        if (!print_attributes(printer, node) && !printer->brief)
            buffer_puts(printer->out, "[]");
        buffer_printf(printer->out, "(%s)", arguments && !printer->brief ? arguments : "");
        return;
    }
    buffer_puts(printer->out, node->op->name);
    if ((node->subgraph || node->subgraph_missing) && !printer->brief) {
        buffer_putc(printer->out, '_');
        buffer_int(printer->out, printer->groups.count);
        vec_push(&printer->groups, id);
    }
    print_attributes(printer, node);
}

static void print_trailer(Printer *printer, const char *lead, const char *text)
{
    if (text) {
        buffer_puts(printer->out, lead);
        buffer_puts(printer->out, text);
    }
}

static void print_body(Printer *printer, BlockId block, int indent, const char *last_word);

static void print_node(Printer *printer, NodeId node, int indent)
{
    const Graph *graph = printer->graph;
    buffer_repeat(printer->out, ' ', indent);
    print_outputs(printer, node);
    buffer_puts(printer->out, " = ");
    print_operator(printer, node);
    print_inputs(printer, node);
    print_trailer(printer, ", scope: ", graph_node(graph, node)->scope);
    print_trailer(printer, " # ", graph_node(graph, node)->location);
    end_line(printer, node);

    int number = 0;
    FOR_EACH_BLOCK (block, graph, node) {
        buffer_repeat(printer->out, ' ', indent + 2);
        buffer_printf(printer->out, "block%d(", number++);
        print_outputs(printer, block_head(graph, block));
        print_body(printer, block, indent + 4, "-> ");
    }
}

/* From the bracket that closes the parameters. */
static void print_body(Printer *printer, BlockId block, int indent, const char *last_word)
{
    const Graph *graph = printer->graph;
    buffer_puts(printer->out, "):");
    end_line(printer, block_head(graph, block));
    FOR_EACH_NODE (node, graph, block)
        print_node(printer, node, indent);
    buffer_repeat(printer->out, ' ', indent);
    buffer_puts(printer->out, last_word);
    print_inputs(printer, block_tail(graph, block));
    end_line(printer, block_tail(graph, block));
}

static void print_graph(Printer printer, BlockId block)
{
    const Graph *graph = printer.graph;
    printer.groups = (IdList){0};
    buffer_puts(printer.out, "graph(");
    for (int i = 0; i < block_parameter_count(graph, block); i++) {
        if (i) {
            buffer_putc(printer.out, ',');
            end_line(&printer, block_head(graph, block));
            buffer_puts(printer.out, "      ");
        }
        print_definition(&printer, block_parameter(graph, block, i));
    }
    print_body(&printer, block, 2, "return ");

    for (int i = 0; i < printer.groups.count; i++) {
        NodeId group = printer.groups.items[i];
        if (node_subgraph(graph, group)) {
            buffer_printf(printer.out, "with %s_%d = ", node_op_name(graph, group), i);
            print_graph(printer, node_subgraph(graph, group));
        }
    }
    vec_free(&printer.groups);
}

void torchscript_print(const Graph *graph, Buffer *out, IdList *line_nodes)
{
    print_graph((Printer){graph, out, line_nodes}, graph->root);
}

void torchscript_print_brief(const Graph *graph, NodeId node, Buffer *out)
{
    Printer printer = {graph, out, .brief = true};
    print_outputs(&printer, node);
    buffer_puts(out, node_output_count(graph, node) ? " = " : "");
    print_operator(&printer, node);
    print_inputs(&printer, node);
}

void torchscript_print_operator(const Graph *graph, NodeId node, Buffer *out)
{
    print_operator(&(Printer){graph, out, .brief = true}, node);
}
