/* Joins a graph's sections: nodes to their operators, lines, kernels, buffers and groups. */
#include "analysis/logs/inductor_reader.h"

static void link_buffers(InductorGraph *graph)
{
    for (int place = 0; place < graph->nodes.count; place++) {
        FOR_EACH (write, &graph->nodes.items[place].writes)
            inductor_add_buffer(graph, write->buffer)->writer = place;
        FOR_EACH (read, &graph->nodes.items[place].reads) {
            SchedulerBuffer *buffer = inductor_add_buffer(graph, read->buffer);
            if (!buffer->readers.count || (int)vec_last(&buffer->readers) != place)
                vec_push(&buffer->readers, place);
        }
    }
}

/* A buffer that is overwritten within its own kernel is only passed under its next name. */
static const char *kernel_that_writes(const InductorGraph *graph, const char *name)
{
    enum { RENAMING_LIMIT = 64 };
    for (int i = 0; name && i < RENAMING_LIMIT; i++) {
        const SchedulerBuffer *buffer = inductor_buffer(graph, name);
        if (!buffer || buffer->kernel)
            return buffer ? buffer->kernel : NULL;
        name = buffer->successor;
    }
    return NULL;
}

static void link_call(Context *context, const InductorGraph *graph, SchedulerNode *node)
{
    if (node->call || node->kind == SCHEDULED_NOTHING)
        return;
    const char *number = node->name + strcspn(node->name, "0123456789");
    const char *call =
        kernel_that_writes(graph, node->writes.count ? node->writes.items[0].buffer
                                                     : context_printf(context, "buf%s", number));
    if (!call)
        return;
    bool is_generated = work_is_generated(inductor_call_kind(call));
    if (node->kind == SCHEDULED_EXTERN)
        node->kind = is_generated ? SCHEDULED_NOTHING : inductor_call_kind(call);
    if (work_is_generated(node->kind) == is_generated)
        node->call = call;
}

static void link_origins(Context *context, const InductorGraph *graph, SchedulerNode *node)
{
    FOR_EACH (name, &node->origins) {
        const MapEntry *entry = map_find(&graph->origin_places, *name, strlen(*name));
        if (entry) {
            const Origin *origin = &graph->origins.items[entry->number - 1];
            vec_push(&node->ops, origin->op);
            if (name == node->origins.items && node->kind == SCHEDULED_REDUCTION)
                node->dimensions = origin->dimensions;
            if (name == node->origins.items && origin->line.location &&
                (!node->line.location || !strstr(origin->line.location, "-packages/")))
                node->line = origin->line;
            continue;
        }
        /* FX names a node after its operator: mul_3. */
        const char *suffix = strrchr(*name, '_');
        bool is_numbered = suffix && !suffix[1 + strspn(suffix + 1, "0123456789")];
        vec_push(&node->ops, context_printf(context, "aten::%.*s",
                                            is_numbered ? (int)(suffix - *name) : 200, *name));
    }
}

/* The log gives a call no origin. Nodes are made in the graph's order, so when there are as many
 * calls of an operator as the graph has uses of it, they pair off. */
static void link_call_origins(Context *context, InductorGraph *graph)
{
    typedef struct {
        IdList origins, nodes;
    } Uses;
    VEC(Uses) uses = {0};
    Map places = {0};
    for (int place = 0; place < graph->nodes.count; place++) {
        SchedulerNode *node = &graph->nodes.items[place];
        if (!node->call || work_is_generated(node->kind))
            continue;
        const char *op = inductor_op_name(context, node->call);
        MapEntry *entry = map_insert(&places, op, strlen(op));
        entry->number = entry->number ? entry->number : uses.count + 1;
        vec_extend(&uses, (int)entry->number);
        vec_push(&uses.items[entry->number - 1].nodes, place);
        node->ops.count = 0;
        vec_push(&node->ops, op);
    }
    for (int place = 0; uses.count && place < graph->origins.count; place++) {
        const char *op = graph->origins.items[place].op;
        const MapEntry *entry = map_find(&places, op, strlen(op));
        if (entry)
            vec_push(&uses.items[entry->number - 1].origins, place);
    }
    FOR_EACH (use, &uses) {
        for (int i = 0; use->origins.count == use->nodes.count && i < use->nodes.count; i++)
            graph->nodes.items[use->nodes.items[i]].line =
                graph->origins.items[use->origins.items[i]].line;
        vec_free(&use->origins);
        vec_free(&use->nodes);
    }
    vec_free(&uses);
    map_free(&places);
}

static void make_nodes_of_calls(Context *context, InductorGraph *graph)
{
    FOR_EACH (call, &graph->calls) {
        ScheduledKind kind = inductor_call_kind(call->callee);
        const char *name = work_is_generated(kind) || !call->result ? call->callee : call->result;
        const char *unique = context_printf(context, "%d", graph->nodes.count);
        vec_push(&graph->nodes,
                 (SchedulerNode){name, unique, kind, call->callee, .ops = call->ops});
        call->ops = (StringList){0};
    }
}

static void make_groups(InductorGraph *graph)
{
    Map places = {0};
    for (int place = 0; place < graph->nodes.count; place++) {
        SchedulerNode *node = &graph->nodes.items[place];
        MapEntry *entry = map_insert(&places, (const void *)&node->group_name, sizeof(char *));
        if (!entry->number) {
            const char *name = inductor_is_scheduled(graph) ? node->group_name : node->name;
            vec_push(&graph->groups,
                     (SchedulerGroup){name, .shares_outer_loop = map_find(&graph->outer_loop_groups,
                                                                          name, strlen(name))});
            entry->number = graph->groups.count;
        }
        node->group = (int)entry->number - 1;
        vec_push(&graph->groups.items[node->group].nodes, place);
    }
    map_free(&places);
}

static void forget_nodes(InductorGraph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        vec_free(&node->reads);
        vec_free(&node->writes);
    }
    graph->nodes.count = 0;
    map_free(&graph->node_places);
}

void inductor_link(Context *context, InductorGraph *graph)
{
    if (!inductor_is_scheduled(graph)) {
        forget_nodes(graph);
        make_nodes_of_calls(context, graph);
    }
    link_buffers(graph);
    FOR_EACH (node, &graph->nodes) {
        link_call(context, graph, node);
        link_origins(context, graph, node);
    }
    link_call_origins(context, graph);
    make_groups(graph);
}
