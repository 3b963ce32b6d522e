#include "analysis/diff/listing.h"

#include "analysis/diff/contrast.h"
#include "analysis/fusion/guarded.h"
#include "analysis/graph/remark.h"
#include "analysis/inductor/grouped.h"
#include "ir/text/torchscript.h"

enum { INLINE_CONSTANT_LIMIT = 32 }; /* in bytes */

void listing_verbatim(const Diff *diff, Arena *arena, LineList lines[2])
{
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        Buffer text = {0};
        IdList nodes = {0};
        torchscript_print(diff->graphs[side], &text, &nodes);
        const char *line = buffer_text(&text);
        FOR_EACH (node, &nodes) {
            size_t length = strcspn(line, "\n");
            vec_push(&lines[side], (ListedLine){*node, arena_string(arena, line, length)});
            line += length + 1;
        }
        vec_free(&nodes);
        buffer_free(&text);
    }
}

typedef struct {
    const Diff *diff;
    DiffSide side;
    const Graph *graph;
    Arena *arena;
    LineList *lines;
    Buffer text;           /* of the line being made */
    Map taken;             /* how many values, on both sides, asked for each name */
    const char **names[2]; /* by value, once it has been printed */
    unsigned *changes;     /* by node: a bit for each kind of change of its own */
} Lister;

/* What a value stands for, if it only carries that through a guard, or into or out of a group. */
static ValueId carried_value(const Graph *graph, ValueId value)
{
    NodeId node = value_node(graph, value);
    int index = graph_value(graph, value)->index;
    BlockId block = node_block(graph, node), inner = node_subgraph(graph, node);
    NodeId owner = block_owner(graph, block), giver = 0;
    if (node == block_head(graph, block))
        giver = owner && node_subgraph(graph, owner) == block ? owner : 0;
    else if (inner)
        giver = block_tail(graph, inner);
    else if (node_is_guard(graph, node))
        giver = value_is_tensor(graph, value) ? node : 0;
    else if (branch_group(graph, node))
        giver = block_tail(graph, node_child(graph, node, 0));
    return giver && index < node_input_count(graph, giver) ? node_input(graph, giver, index) : 0;
}

static ValueId matched_value(const Lister *lister, ValueId id)
{
    const Value *value = graph_value(lister->graph, id);
    const Graph *other = lister->diff->graphs[!lister->side];
    NodeId match = lister->diff->matches[lister->side][value->node];
    return match && value->index < node_output_count(other, match)
               ? node_output(other, match, value->index)
               : 0;
}

/* Every subgraph, and each side, has names of its own. Here the second %5 is %5'2. */
static const char *choose_name(Lister *lister, ValueId value)
{
    ValueId match = lister->side == AFTER ? matched_value(lister, value) : 0;
    if (match && lister->names[BEFORE][match])
        return lister->names[BEFORE][match];
    const char *name = value_name(lister->graph, value) ? value_name(lister->graph, value) : "";
    int number = (int)++map_insert(&lister->taken, name, strlen(name))->number;
    return number == 1 ? name : context_printf(lister->graph->context, "%s'%d", name, number);
}

static void print_name(Lister *lister, ValueId value)
{
    const char **name = &lister->names[lister->side][value];
    *name = *name ? *name : choose_name(lister, value);
    buffer_putc(&lister->text, '%');
    buffer_puts(&lister->text, *name);
}

/* The constant's value as an operand, or NULL if it needs a line of its own. */
static const char *inline_constant(const Lister *lister, NodeId node)
{
    const Graph *graph = lister->graph;
    if (node_kind(graph, node) != PRIM_CONSTANT || lister->changes[node] ||
        node_output_count(graph, node) != 1)
        return NULL;
    const Literal *value = node_attribute(graph, node, "value");
    if (!value)
        return graph_node(graph, node)->attribute_count ? NULL : "None";
    if (value_type(graph, node_output(graph, node, 0))->kind == TYPE_BOOL)
        return node_int_attribute(graph, node, "value", 0) ? "True" : "False";
    return strlen(value->text) <= INLINE_CONSTANT_LIMIT ? value->text : NULL;
}

static void print_operands(Lister *lister, NodeId node)
{
    buffer_putc(&lister->text, '(');
    for (int i = 0; i < node_input_count(lister->graph, node); i++) {
        ValueId value = node_input(lister->graph, node, i);
        for (ValueId carried; (carried = carried_value(lister->graph, value));)
            value = carried;
        const char *constant = inline_constant(lister, value_node(lister->graph, value));
        buffer_puts(&lister->text, i ? ", " : "");
        if (constant)
            buffer_puts(&lister->text, constant);
        else
            print_name(lister, value);
    }
    buffer_putc(&lister->text, ')');
}

static void print_definition(Lister *lister, ValueId value)
{
    const Type *type = value_type(lister->graph, value);
    const Graph *other = lister->diff->graphs[!lister->side];
    bool retyped = lister->changes[value_node(lister->graph, value)] & 1U << CHANGE_TYPE;
    ValueId match = retyped ? matched_value(lister, value) : 0;
    print_name(lister, value);
    buffer_puts(&lister->text, " : ");
    bool differs_in_detail = match && type != value_type(other, match) &&
                             contrast_brief(other->context, type) ==
                                 contrast_brief(other->context, value_type(other, match));
    if (differs_in_detail)
        buffer_puts(&lister->text, type->text);
    else
        type_print_brief(type, &lister->text);
}

static void print_outputs(Lister *lister, NodeId node)
{
    for (int i = 0; i < node_output_count(lister->graph, node); i++) {
        buffer_puts(&lister->text, i ? ", " : "");
        print_definition(lister, node_output(lister->graph, node, i));
    }
}

static const char *take_text(Lister *lister)
{
    const char *text = arena_string(lister->arena, buffer_text(&lister->text), lister->text.length);
    buffer_truncate(&lister->text, 0);
    return text;
}

static void end_line(Lister *lister, NodeId node)
{
    ListedLine line = {node, take_text(lister)};
    if (!node_subgraph(lister->graph, node) &&
        location_print(graph_node(lister->graph, node)->location, &lister->text))
        line.place = take_text(lister);
    vec_push(lister->lines, line);
}

static void list_results(Lister *lister, BlockId block, int indent, const char *word)
{
    buffer_repeat(&lister->text, ' ', indent);
    buffer_puts(&lister->text, word);
    print_operands(lister, block_tail(lister->graph, block));
    end_line(lister, block_tail(lister->graph, block));
}

static void list_nodes(Lister *lister, BlockId block, int indent, int *subgraph_count);

static void list_subgraph(Lister *lister, NodeId node, int indent, int number)
{
    int subgraph_count = 0;
    buffer_repeat(&lister->text, ' ', indent);
    const char *kernel = node_string_attribute(lister->graph, node, KERNEL_ATTRIBUTE);
    if (kernel)
        buffer_printf(&lister->text, "kernel %s:", kernel);
    else
        buffer_printf(&lister->text, "%s_%d:", node_op_name(lister->graph, node), number);
    end_line(lister, node);
    list_nodes(lister, node_subgraph(lister->graph, node), indent + 2, &subgraph_count);
}

static void list_node(Lister *lister, NodeId node, int indent, int *subgraph_count)
{
    const Graph *graph = lister->graph;
    buffer_repeat(&lister->text, ' ', indent);
    print_outputs(lister, node);
    buffer_puts(&lister->text, node_output_count(graph, node) ? " = " : "");
    torchscript_print_operator(graph, node, &lister->text);
    if (graph_node(graph, node)->subgraph_missing)
        buffer_printf(&lister->text, "_%d", (*subgraph_count)++);
    print_operands(lister, node);
    end_line(lister, node);

    int number = 0;
    FOR_EACH_BLOCK (block, graph, node) {
        buffer_repeat(&lister->text, ' ', indent + 2);
        buffer_printf(&lister->text, "block%d(", number++);
        print_outputs(lister, block_head(graph, block));
        buffer_puts(&lister->text, "):");
        end_line(lister, block_head(graph, block));
        list_nodes(lister, block, indent + 4, subgraph_count);
        list_results(lister, block, indent + 4, "-> ");
    }
}

/* Only the group of a guard's branch is listed. A fallback takes up a number all the same. */
static void list_guarded(Lister *lister, NodeId branch, int indent, int *subgraph_count)
{
    const Graph *graph = lister->graph;
    NodeId group = branch_group(graph, branch);
    FOR_EACH_BLOCK (block, graph, branch) {
        FOR_EACH_NODE_DEEP (node, graph, block, false) {
            if (node == group)
                list_subgraph(lister, group, indent, *subgraph_count);
            *subgraph_count +=
                node_subgraph(graph, node) || graph_node(graph, node)->subgraph_missing;
        }
    }
}

static void list_nodes(Lister *lister, BlockId block, int indent, int *subgraph_count)
{
    const Graph *graph = lister->graph;
    FOR_EACH_NODE (node, graph, block) {
        bool is_routine = node_is_guard(graph, node) && !lister->changes[node];
        if (branch_group(graph, node))
            list_guarded(lister, node, indent, subgraph_count);
        else if (node_subgraph(graph, node))
            list_subgraph(lister, node, indent, (*subgraph_count)++);
        else if (!is_routine && !inline_constant(lister, node))
            list_node(lister, node, indent, subgraph_count);
    }
}

static void list_graph(Lister *lister)
{
    const Graph *graph = lister->graph;
    int subgraph_count = 0;
    buffer_puts(&lister->text, "graph(");
    for (int i = 0; i < block_parameter_count(graph, graph->root); i++) {
        if (i) {
            buffer_putc(&lister->text, ',');
            end_line(lister, block_head(graph, graph->root));
            buffer_puts(&lister->text, "      ");
        }
        print_definition(lister, block_parameter(graph, graph->root, i));
    }
    buffer_puts(&lister->text, "):");
    end_line(lister, block_head(graph, graph->root));
    list_nodes(lister, graph->root, 2, &subgraph_count);
    list_results(lister, graph->root, 2, "return ");
}

void listing_brief(const Diff *diff, Arena *arena, LineList lines[2])
{
    Lister lister = {.diff = diff, .arena = arena};
    for (DiffSide side = BEFORE; side <= AFTER; side++) {
        lister.side = side;
        lister.graph = diff->graphs[side];
        lister.lines = &lines[side];
        lister.names[side] = NEW(const char *, lister.graph->values.count);
        lister.changes = NEW(unsigned, lister.graph->nodes.count);
        FOR_EACH (change, &diff->changes) {
            if (!change->with_group)
                lister.changes[change->nodes[side]] |= 1U << change->kind;
        }
        list_graph(&lister);
        free(lister.changes);
    }
    free(lister.names[BEFORE]);
    free(lister.names[AFTER]);
    map_free(&lister.taken);
    buffer_free(&lister.text);
}
