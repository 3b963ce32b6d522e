/* From a graph to its picture: which nodes get a box, and where each value is seen to come from. */
#include "analysis/graph/effects.h"
#include "analysis/graph/weights.h"
#include "ir/columns.h"
#include "viz/picture.h"

enum { WORD_COLUMNS = 28, ARGUMENT_LIMIT = 8, PORT_LIMIT = 8, LONG_NUMBER = 12 };

/* A value comes out of a box, or is written as a word in the boxes that use it. */
typedef struct {
    int box;
    const char *word;
    bool is_size;
    const Type *type; /* the most telling of those that it has had */
} Supply;

typedef struct {
    Picture *picture;
    const Graph *graph;
    DrawOptions options;
    Supply *supplies; /* by value */
    int hidden_guards;
} Painter;

static void add_block(Painter *painter, BlockId block, int cluster);

static const char *clipped(Context *context, const char *text)
{
    size_t length = columns_fit(text, WORD_COLUMNS);
    return context_printf(context, "%.*s%s", (int)length, text, text[length] ? "…" : "");
}

static bool has_shape(const Type *type)
{
    return type && type->kind == TYPE_TENSOR && type->tensor.rank != RANK_UNKNOWN;
}

static const char *shape_of(Context *context, const Type *type)
{
    if (!type || (type->kind == TYPE_TENSOR && !has_shape(type)))
        return NULL;
    Buffer text = {0};
    type_print_brief(type, &text);
    return clipped(context, context_take(context, &text));
}

static void supply(Painter *painter, ValueId value, Supply from)
{
    const Type *type = value_type(painter->graph, value);
    if (!has_shape(from.type))
        from.type = type;
    painter->supplies[value] = from;
}

/* The outputs of `to` stand for the inputs of `from`, as far as both go. */
static void pass_through(Painter *painter, NodeId from, NodeId to)
{
    const Graph *graph = painter->graph;
    for (int i = 0; i < MIN(node_input_count(graph, from), node_output_count(graph, to)); i++) {
        Supply source = painter->supplies[node_input(graph, from, i)];
        ValueId value = node_output(graph, to, i);
        if (has_shape(value_type(graph, value)) && node_kind(graph, to) == PRIM_PARAM)
            source.type = NULL;
        supply(painter, value, source);
    }
}

static int add_cluster(Painter *painter, Cluster cluster)
{
    vec_push(&painter->picture->clusters, cluster);
    return painter->picture->clusters.count - 1;
}

static int add_box(Painter *painter, Box box)
{
    Picture *picture = painter->picture;
    if (box.node)
        picture->box_of.items[box.node] = picture->boxes.count;
    vec_push(&picture->boxes, box);
    return picture->boxes.count - 1;
}

static void add_edge(Painter *painter, ValueId value, int to)
{
    Picture *picture = painter->picture;
    const Supply *from = &painter->supplies[value];
    if (from->box)
        vec_push(&picture->edges,
                 (Edge){EDGE_DATA, from->box, to, shape_of(picture->context, from->type)});
}

/* "•, 1, weight": a dot for each input that arrives on an edge. NULL if all of them do. */
static const char *arguments_of(const Painter *painter, NodeId node)
{
    Buffer text = {0};
    bool has_words = false;
    int count = node_input_count(painter->graph, node);
    for (int i = 0; i < MIN(count, ARGUMENT_LIMIT); i++) {
        const char *word = painter->supplies[node_input(painter->graph, node, i)].word;
        buffer_printf(&text, "%s%s", i ? ", " : "", word ? word : "•");
        has_words |= word != NULL;
    }
    buffer_puts(&text, count > ARGUMENT_LIMIT ? ", …" : "");
    const char *arguments = context_take(painter->picture->context, &text);
    return has_words ? arguments : NULL;
}

static const char *constant_word(const Painter *painter, NodeId node)
{
    const Graph *graph = painter->graph;
    const Literal *literal = node_attribute(graph, node, "value");
    if (!literal)
        literal = node_attribute(graph, node, "name");
    if (literal && value_type(graph, node_output(graph, node, 0))->kind == TYPE_FLOAT &&
        strlen(literal->text) > LONG_NUMBER)
        return context_printf(graph->context, "%g", strtod(literal->text, NULL));
    if (!literal || literal->text[0] != '<')
        return literal ? literal->text : "None";
    /* The elements of a frozen weight are not printed, but its name ends in its attribute's. */
    const char *name = value_name(graph, node_output(graph, node, 0));
    const char *dot = name ? strrchr(name, '.') : NULL;
    return dot && !strchr("0123456789", dot[1]) ? dot + 1 : "tensor";
}

static bool is_size_query(const Graph *graph, NodeId node)
{
    const char *name = node_op_name(graph, node);
    return !strcmp(name, "aten::size") || !strcmp(name, "aten::sym_size") ||
           !strcmp(name, "aten::dim") || !strcmp(name, "aten::numel");
}

/* What stands for a constant, a weight, a size or a list of them. It has no word otherwise. */
static Supply as_word(const Painter *painter, NodeId node)
{
    const Graph *graph = painter->graph;
    OpKind kind = node_kind(graph, node);
    if (node_output_count(graph, node) != 1 || graph_node(graph, node)->first_block ||
        node_subgraph(graph, node) || node == painter->options.focus)
        return (Supply){0};
    if (kind == PRIM_CONSTANT)
        return (Supply){.word = constant_word(painter, node)};
    if (is_size_query(graph, node))
        return (Supply){.word = operator_short_name(graph_node(graph, node)->op), .is_size = true};
    bool all_words = true, all_small = true, any_size = false;
    FOR_EACH_INPUT (input, graph, node) {
        const Supply *from = &painter->supplies[input];
        all_words &= from->word != NULL;
        all_small &= from->is_size || value_is_constant(graph, input);
        any_size |= from->is_size;
    }
    if (!all_words)
        return (Supply){0};
    if (kind == PRIM_GET_ATTR)
        return (Supply){.word = node_string_attribute(graph, node, "name")};
    if (kind == PRIM_LIST_CONSTRUCT) {
        const char *items = arguments_of(painter, node);
        return (Supply){.word = context_printf(graph->context, "[%s]", items ? items : "")};
    }
    bool is_number = type_is_number(value_type(graph, node_output(graph, node, 0)));
    bool is_arithmetic = any_size && all_small && (is_number || kind == PRIM_NUM_TO_TENSOR);
    return is_arithmetic ? (Supply){.word = "f(size)", .is_size = true} : (Supply){0};
}

static bool is_guarded_branch(const Graph *graph, NodeId node)
{
    return node_input_count(graph, node) == 1 && node_child(graph, node, 0) &&
           node_guard_of_branch(graph, node);
}

/* A box that takes the inputs of one node and gives the outputs of another. Either may be none. */
static int add_wired_box(Painter *painter, Box box, NodeId takes, NodeId gives)
{
    const Graph *graph = painter->graph;
    if (takes)
        box.detail = arguments_of(painter, takes);
    int place = add_box(painter, box);
    if (takes)
        FOR_EACH_INPUT (input, graph, takes)
            add_edge(painter, input, place);
    if (gives)
        FOR_EACH_OUTPUT (output, graph, gives)
            supply(painter, output, (Supply){place});
    return place;
}

static int add_operator(Painter *painter, NodeId node, int cluster, NodeId gives)
{
    const Graph *graph = painter->graph;
    const Node *data = graph_node(graph, node);
    Box box = {BOX_OPERATOR, data->op->name, .scope = data->scope, .node = node,
               .cluster = cluster};
    if (strncmp(box.title, "aten::", strlen("aten::")) == 0)
        box.title = operator_short_name(data->op);
    const char *name = node_string_attribute(graph, node, "name");
    if (name)
        box.title = context_printf(graph->context, "%s %s", box.title, name);
    if (node_is_guard(graph, node) || is_guarded_branch(graph, node))
        box.kind = BOX_GUARD;
    else if (painter->picture->clusters.items[cluster].kind == CLUSTER_GROUP)
        box.kind = BOX_FUSED;
    return add_wired_box(painter, box, node, gives);
}

static void add_subgraph(Painter *painter, NodeId node, int parent)
{
    const Graph *graph = painter->graph;
    ClusterKind kind = node_is_fusion_group(graph, node) ? CLUSTER_GROUP : CLUSTER_BLOCK;
    int cluster = add_cluster(
        painter, (Cluster){kind, operator_short_name(graph_node(graph, node)->op), node, parent});
    painter->picture->cluster_of.items[node] = cluster;
    BlockId body = node_subgraph(graph, node);
    pass_through(painter, node, block_head(graph, body));
    add_block(painter, body, cluster);
    pass_through(painter, block_tail(graph, body), node);
}

/* The node's box leads into each block, and a last box gathers what the blocks give. */
static void add_control(Painter *painter, NodeId node, int parent)
{
    const Graph *graph = painter->graph;
    Picture *picture = painter->picture;
    int start = add_operator(painter, node, parent, 0), index = 0;
    picture->boxes.items[start].is_control = true;
    FOR_EACH_BLOCK (block, graph, node) {
        const char *title = node_kind(graph, node) != PRIM_IF ? "body"
                            : is_guarded_branch(graph, node)  ? (index ? "fallback" : "guarded")
                                                              : (index ? "else" : "then");
        int first = picture->boxes.count;
        FOR_EACH_OUTPUT (parameter, graph, block_head(graph, block))
            supply(painter, parameter, (Supply){start});
        add_block(painter, block, add_cluster(painter, (Cluster){CLUSTER_BLOCK, title, 0, parent}));
        if (picture->boxes.count > first)
            vec_push(&picture->edges, (Edge){EDGE_CONTROL, start, first});
        index++;
    }
    if (!node_output_count(graph, node))
        return;
    Box end = picture->boxes.items[start];
    end = (Box){end.kind, context_printf(graph->context, "end of %s", end.title),
                .scope = end.scope, .cluster = parent, .is_control = true};
    int place = add_wired_box(painter, end, 0, node);
    FOR_EACH_BLOCK (block, graph, node)
        FOR_EACH_INPUT (result, graph, block_tail(graph, block))
            add_edge(painter, result, place);
    vec_push(&picture->edges, (Edge){EDGE_CONTROL, start, place});
}

static void add_node(Painter *painter, NodeId node, int cluster)
{
    const Graph *graph = painter->graph;
    bool is_quiet = !painter->options.shows_guards;
    Supply word = as_word(painter, node);
    if (word.word) {
        word.word = clipped(graph->context, word.word);
        supply(painter, node_output(graph, node, 0), word);
    } else if (is_quiet && node_is_guard(graph, node) && node != painter->options.focus) {
        pass_through(painter, node, node);
    } else if (is_quiet && is_guarded_branch(graph, node)) {
        add_block(painter, node_child(graph, node, 0), cluster);
        pass_through(painter, block_tail(graph, node_child(graph, node, 0)), node);
        painter->hidden_guards++;
    } else if (node_subgraph(graph, node)) {
        add_subgraph(painter, node, cluster);
    } else if (graph_node(graph, node)->first_block) {
        add_control(painter, node, cluster);
    } else {
        add_operator(painter, node, cluster, node);
    }
}

static void add_block(Painter *painter, BlockId block, int cluster)
{
    FOR_EACH_NODE (node, painter->graph, block)
        add_node(painter, node, cluster);
}

/* Of p_fc_weight or L_self_modules_fc_parameters_weight_. The box's module says the rest. */
static const char *last_part(const char *name)
{
    const char *part = name;
    for (const char *at = name; (at = strchr(at, '_')); at++)
        part = at[1] > '9' ? at + 1 : part;
    return part;
}

static void add_inputs(Painter *painter)
{
    const Graph *graph = painter->graph;
    bool has_too_many =
        painter->options.spares_ports && block_parameter_count(graph, graph->root) > PORT_LIMIT;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const char *name = value_name(graph, input);
        bool is_weight = input_is_weight(graph, input);
        name =
            is_weight ? last_part(name) : context_printf(graph->context, "%%%s", name ? name : "");
        name = clipped(graph->context, name);
        bool is_word = is_weight || has_too_many || value_type(graph, input)->kind == TYPE_NAMED;
        supply(painter, input,
               is_word ? (Supply){.word = name}
                       : (Supply){add_box(painter, (Box){BOX_PORT, name})});
    }
}

static void mark_focus(Painter *painter)
{
    const Graph *graph = painter->graph;
    NodeId node = painter->options.focus;
    int box = painter->picture->box_of.items[node], output = painter->options.focus_output;
    if (!box && output < node_output_count(graph, node))
        box = painter->supplies[node_output(graph, node, output)].box;
    painter->picture->boxes.items[box].is_focus = box != 0;
}

/* Numbers the groups as a dump does. */
static void name_groups(Picture *picture, const Graph *graph)
{
    GroupList groups = {0};
    groups_collect(graph, &groups);
    FOR_EACH (group, &groups) {
        int cluster = picture->cluster_of.items[group->node];
        const char *colon = strrchr(group->name, ':');
        if (cluster)
            picture->clusters.items[cluster].title =
                context_printf(graph->context, "%s%s", colon ? colon + 1 : group->name,
                               node_is_frozen(graph, group->node) ? ", run once" : "");
    }
    groups_free(&groups);
}

void picture_build(Picture *picture, const Graph *graph, DrawOptions options)
{
    *picture = (Picture){graph->context};
    vec_extend(&picture->boxes, 1);
    vec_extend(&picture->clusters, 1);
    vec_extend(&picture->box_of, graph->nodes.count);
    vec_extend(&picture->cluster_of, graph->nodes.count);
    Painter painter = {picture, graph, options, NEW(Supply, graph->values.count + 1)};
    add_inputs(&painter);
    add_block(&painter, graph->root, 0);
    NodeId tail = block_tail(graph, graph->root);
    add_wired_box(&painter, (Box){BOX_PORT, "return", .node = tail}, tail, 0);
    name_groups(picture, graph);
    if (options.focus > 0 && options.focus < graph->nodes.count)
        mark_focus(&painter);
    if (painter.hidden_guards)
        context_note(graph->context, &picture->notes,
                     "guards and fallbacks are left out; --guards draws them");
    free(painter.supplies);
}

void picture_free(Picture *picture)
{
    vec_free(&picture->boxes);
    vec_free(&picture->clusters);
    vec_free(&picture->edges);
    vec_free(&picture->box_of);
    vec_free(&picture->cluster_of);
    vec_free(&picture->notes);
}
