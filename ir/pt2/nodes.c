/* A graph's nodes, as the statements that FX prints. */
#include "ir/pt2/writer.h"

enum { ARGUMENT_POSITIONAL = 1 };

static bool is_users_file(Slice file)
{
    return *file.start != '<' && !starts_with(file.start, "torch/") &&
           !slice_find(file, "-packages/torch/");
}

/* The innermost frame outside PyTorch says more than the line of nn.Linear that FX would give. */
static bool find_frame(const char *trace, Slice *file, long *line)
{
    static const char start[] = "File \"", middle[] = "\", line ";
    bool found = false;
    for (const char *at = trace; at && (at = strstr(at, start));) {
        at += strlen(start);
        Slice path = {at, strcspn(at, "\"\n")};
        if (starts_with(slice_end(path), middle) && !slice_find(path, "torch/fx/") &&
            (!found || is_users_file(path) || !is_users_file(*file))) {
            *file = path;
            *line = strtol(slice_end(path) + strlen(middle), NULL, 10);
            found = true;
        }
    }
    return found;
}

/* The stack is KEY,PATH,CLASS for each module, with semicolons between. */
static Slice innermost_module(const char *stack)
{
    const char *last = stack ? strrchr(stack, ';') : NULL, *comma = last ? strchr(last, ',') : NULL;
    return comma ? (Slice){comma + 1, strcspn(comma + 1, ",")} : (Slice){""};
}

static void write_origin(const FxWriter *writer, const cJSON *metadata)
{
    Slice file = {0}, module = innermost_module(json_string(metadata, "nn_module_stack"));
    long line = 0;
    if (!find_frame(json_string(metadata, "stack_trace"), &file, &line)) {
        buffer_puts(writer->out, "# No stacktrace found for following nodes\n");
        return;
    }
    buffer_puts(writer->out, "# File: ");
    write_line_of(writer, file);
    buffer_printf(writer->out, ":%ld in ", line);
    write_line_of(writer, module);
    buffer_puts(writer->out, module.length ? ".forward, code:\n" : "forward, code:\n");
}

static const cJSON *subgraph_of(const cJSON *input)
{
    return json_member(json_member(input, "arg"), "as_graph");
}

/* Older archives do not say how an argument was passed, and may leave one out before it. */
static bool is_positional(const cJSON *input, bool is_first)
{
    const cJSON *kind = json_member(input, "kind");
    const char *name = json_string(input, "name");
    return cJSON_IsNumber(kind) ? kind->valuedouble == ARGUMENT_POSITIONAL
                                : is_first || !name || !*name;
}

static void write_call(const FxWriter *writer, const cJSON *node)
{
    const cJSON *inputs = json_member(node, "inputs");
    const char *target = json_string(node, "target");
    bool takes_keywords = target && starts_with(target, "torch.ops.");
    write_name(writer, target, true);
    buffer_putc(writer->out, '(');
    JSON_FOR_EACH (input, inputs) {
        if (takes_keywords && !is_positional(input, input == inputs->child)) {
            write_name(writer, json_string(input, "name"), false);
            buffer_puts(writer->out, " = ");
        }
        buffer_puts(writer->out, subgraph_of(input) ? "self." : "");
        write_argument(writer, json_member(input, "arg"));
        buffer_puts(writer->out, input->next ? ", " : "");
    }
    buffer_puts(writer->out, ")\n");
}

/* An output is a value, None, or a list of values. `place` is where it stands in the results. */
static void write_output(const FxWriter *writer, const cJSON *output, const char *place)
{
    if (argument_name(output)) {
        write_declaration(writer, argument_name(output));
        buffer_printf(writer->out, " = %s\n", place);
    }
    int index = 0;
    JSON_FOR_EACH (item, json_member(output, "as_tensors")) {
        write_declaration(writer, json_string(item, "name"));
        buffer_printf(writer->out, " = %s[%d]\n", place, index++);
    }
}

static void write_node(const FxWriter *writer, const cJSON *node)
{
    const cJSON *outputs = json_member(node, "outputs"), *first = cJSON_GetArrayItem(outputs, 0);
    const char *target = json_string(node, "target"), *name = json_string(node, "name");
    bool gives_tuple =
        (first && first->next) ||
        (target && starts_with(target, "torch.ops.higher_order.") && argument_name(first) &&
         !cJSON_IsTrue(json_member(node, "is_hop_single_tensor_return")));
    bool is_plain = !gives_tuple && argument_name(first);
    name = is_plain ? argument_name(first) : name ? name : "_results";
    write_origin(writer, json_member(node, "metadata"));
    if (is_plain)
        write_declaration(writer, name);
    else
        write_name(writer, name, false);
    buffer_puts(writer->out, " = ");
    write_call(writer, node);
    int index = 0;
    JSON_FOR_EACH (output, is_plain ? NULL : outputs)
        write_output(writer, output,
                     gives_tuple ? context_printf(writer->context, "%s[%d]", name, index++) : name);
}

void write_nodes(const FxWriter *writer, const cJSON *graph)
{
    JSON_FOR_EACH (node, json_member(graph, "nodes"))
        write_node(writer, node);
}

static void write_submodule(const FxWriter *outer, const cJSON *subgraph)
{
    const cJSON *graph = json_member(subgraph, "graph");
    FxWriter writer = writer_for_graph(outer, graph);
    Buffer *out = writer.out;
    int indent = 4 * (writer.depth = outer->depth + 1);
    buffer_printf(out, "%*sclass ", indent, "");
    write_name(&writer, json_string(subgraph, "name"), false);
    buffer_printf(out, "(torch.nn.Module):\n%*s    def forward(self", indent, "");
    JSON_FOR_EACH (input, json_member(graph, "inputs")) {
        buffer_puts(out, ",\n");
        write_declaration(&writer, argument_name(input) ? argument_name(input) : "_");
    }
    buffer_puts(out, "):\n");
    write_nodes(&writer, graph);
    bool is_single = cJSON_IsTrue(json_member(graph, "is_single_tensor_return"));
    buffer_puts(out, "return (");
    JSON_FOR_EACH (output, json_member(graph, "outputs")) {
        write_argument(&writer, output);
        buffer_puts(out, is_single ? "" : ", ");
    }
    buffer_puts(out, ")\n");
    write_submodules(&writer, graph);
    writer_free(&writer);
}

void write_submodules(const FxWriter *writer, const cJSON *graph)
{
    JSON_FOR_EACH (node, json_member(graph, "nodes")) {
        JSON_FOR_EACH (input, json_member(node, "inputs")) {
            if (subgraph_of(input))
                write_submodule(writer, subgraph_of(input));
        }
    }
}
