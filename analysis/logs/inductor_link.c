/* Joins a graph's sections: nodes to their calls, buffers and groups. */
#include "analysis/logs/inductor_reader.h"

static void forget_nodes(InductorGraph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        vec_free(&node->reads);
        vec_free(&node->writes);
    }
    graph->nodes.count = 0;
    map_free(&graph->node_places);
}

static void add_node_of_call(Context *context, InductorGraph *graph, const WrapperCall *call)
{
    bool is_kernel = call_is_kernel(call->callee);
    SchedulerNode node = {call->callee, context_printf(context, "%d", graph->nodes.count),
                          is_kernel ? SCHEDULED_POINTWISE : SCHEDULED_EXTERN, call->callee,
                          .launch = graph->nodes.count + 1};
    if (starts_with(call->callee, "triton_red_") || starts_with(call->callee, "triton_per_"))
        node.kind = SCHEDULED_REDUCTION;
    for (int i = call->ops.count - 1; i >= 0; i--)
        vec_push(&node.ops, call->ops.items[i]);
    FOR_EACH (argument, &call->arguments) {
        if (argument->use == USE_READ)
            vec_push(&node.reads, (BufferAccess){argument->buffer});
        else
            vec_push(&node.writes, (BufferAccess){argument->buffer});
    }
    if (!is_kernel && node.writes.count)
        node.name = node.writes.items[0].buffer;
    vec_push(&graph->nodes, node);
}

/* With no scheduler's nodes, each call stands for one. With no wrapper either, each kernel does. */
static void make_nodes_of_calls(Context *context, InductorGraph *graph)
{
    bool has_calls = graph->calls.count || graph->has_whole_wrapper;
    forget_nodes(graph);
    for (int i = 0; !has_calls && i < graph->kernels.count; i++)
        vec_push(&graph->calls, (WrapperCall){graph->kernels.items[i].name});
    FOR_EACH (call, &graph->calls)
        add_node_of_call(context, graph, call);
    FOR_EACH (part, &graph->buffers) {
        const SchedulerBuffer *tuple = inductor_buffer(graph, part->whole);
        if (tuple && tuple->launch && !part->launch)
            vec_push(&graph->nodes.items[tuple->launch - 1].writes, (BufferAccess){part->name});
    }
}

static void link_buffers(InductorGraph *graph)
{
    for (int place = 0; place < graph->nodes.count; place++) {
        FOR_EACH (write, &graph->nodes.items[place].writes) {
            SchedulerBuffer *buffer = inductor_add_buffer(graph, write->buffer);
            buffer->writer = buffer->writer < 0 ? place : buffer->writer;
            /* Whatever fills a part of a concatenation stands for all who do. */
            if (buffer->whole && !inductor_is_scheduled(graph)) {
                buffer = inductor_add_buffer(graph, buffer->whole);
                buffer->writer = buffer->writer < 0 ? place : buffer->writer;
            }
        }
        FOR_EACH (read, &graph->nodes.items[place].reads) {
            SchedulerBuffer *buffer = inductor_add_buffer(graph, read->buffer);
            if (!buffer->readers.count || (int)vec_last(&buffer->readers) != place)
                vec_push(&buffer->readers, place);
        }
    }
}

/* A buffer that is overwritten within its own kernel is only passed under its next name. */
static int launch_that_writes(const InductorGraph *graph, const char *name)
{
    enum { RENAMING_LIMIT = 64 };
    const SchedulerBuffer *buffer = inductor_buffer(graph, name);
    for (int i = 0; buffer && !buffer->launch && i < RENAMING_LIMIT; i++)
        buffer = inductor_buffer(graph, buffer->successor);
    return buffer ? buffer->launch : 0;
}

static void link_call(Context *context, const InductorGraph *graph, SchedulerNode *node)
{
    if (node->launch || node->kind == SCHEDULED_NOTHING || node->call_kind == CALL_OWN_KERNEL)
        return;
    const char *number = node->name + strcspn(node->name, "0123456789");
    int launch =
        launch_that_writes(graph, node->writes.count ? node->writes.items[0].buffer
                                                     : context_printf(context, "buf%s", number));
    if (!launch)
        return;
    const char *callee = graph->calls.items[launch - 1].callee;
    if (node->kind == SCHEDULED_EXTERN && !node->call && call_is_kernel(callee))
        node->kind = SCHEDULED_NOTHING;
    if (node->kind != SCHEDULED_NOTHING &&
        work_is_generated(node->kind) == call_is_kernel(callee)) {
        node->launch = launch;
        node->call = node->call ? node->call : callee;
    }
}

static void name_call(Context *context, SchedulerNode *node)
{
    if (!node->call || work_is_generated(node->kind))
        return;
    node->ops.count = 0;
    vec_push(&node->ops, inductor_op_name(context, node->call));
}

static void classify_call(const InductorGraph *graph, SchedulerNode *node)
{
    if (!node->call || node->kind != SCHEDULED_EXTERN)
        return;
    bool has_complex = false, has_float8 = false;
    for (int i = 0; i < node->reads.count + node->writes.count; i++) {
        const BufferAccess *access = i < node->reads.count
                                         ? &node->reads.items[i]
                                         : &node->writes.items[i - node->reads.count];
        const SchedulerBuffer *buffer = inductor_buffer(graph, access->buffer);
        Dtype dtype = buffer->tensor.dtype;
        has_complex |= buffer->is_complex;
        has_float8 |= dtype && dtype_is_floating(dtype) && dtype_size(dtype) == 1;
    }
    node->call_kind = starts_with(node->call, "extern_kernels.")
                          ? CALL_LIBRARY
                          : call_kind_of(node->ops.items[0], has_complex, has_float8);
    node->kind = node->call_kind == CALL_LIBRARY ? SCHEDULED_LIBRARY : SCHEDULED_FALLBACK;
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

static bool stays_within(const InductorGraph *graph, const SchedulerBuffer *buffer, int group)
{
    if (buffer->is_output || buffer->writer < 0 ||
        graph->nodes.items[buffer->writer].group != group)
        return false;
    FOR_EACH (reader, &buffer->readers) {
        if (graph->nodes.items[*reader].group != group)
            return false;
    }
    return buffer->readers.count && graph->groups.items[group].nodes.count > 1;
}

/* Of a tuple, that of the results that the scheduler picks from it. */
static double buffer_bytes(const InductorGraph *graph, const SchedulerBuffer *buffer)
{
    double bytes = buffer->tensor.bytes;
    FOR_EACH (place, &buffer->readers) {
        const SchedulerNode *picker = &graph->nodes.items[*place];
        if (!buffer->tensor.sizes && picker->kind == SCHEDULED_NOTHING && picker->writes.count)
            bytes += inductor_buffer(graph, picker->writes.items[0].buffer)->tensor.bytes;
    }
    return bytes;
}

/* A sum that lacked a buffer would mislead, so one of unknown size leaves it unknown. */
static void weigh_group(const InductorGraph *graph, SchedulerGroup *group)
{
    Map seen[2] = {0}; /* read, and written */
    bool is_known = !node_moves_nothing(group_leader(graph, group));
    FOR_EACH (place, &group->nodes) {
        const SchedulerNode *node = &graph->nodes.items[*place];
        for (int i = 0; i < node->reads.count + node->writes.count; i++) {
            bool is_write = i >= node->reads.count;
            const SchedulerBuffer *buffer = inductor_buffer(
                graph, (is_write ? node->writes.items[i - node->reads.count] : node->reads.items[i])
                           .buffer);
            bool is_made_here = !is_write && group->nodes.count > 1 && buffer->writer >= 0 &&
                                graph->nodes.items[buffer->writer].group == node->group;
            bool is_tuple = is_write && !buffer->tensor.sizes && node->writes.count > 1 &&
                            !work_is_generated(node->kind);
            if (is_made_here || is_tuple ||
                (is_write && stays_within(graph, buffer, node->group)) ||
                map_insert(&seen[is_write], buffer->name, strlen(buffer->name))->number++)
                continue;
            double bytes = is_write ? buffer_bytes(graph, buffer) : buffer->tensor.bytes;
            group->bytes += bytes;
            is_known &= bytes > 0;
        }
    }
    group->bytes = is_known ? group->bytes : 0;
    map_free(&seen[0]);
    map_free(&seen[1]);
}

void inductor_link(Context *context, InductorGraph *graph)
{
    inductor_trace_buffers(graph);
    if (!inductor_is_scheduled(graph))
        make_nodes_of_calls(context, graph);
    link_buffers(graph);
    FOR_EACH (node, &graph->nodes) {
        link_call(context, graph, node);
        name_call(context, node);
    }
    inductor_size_buffers(graph);
    FOR_EACH (node, &graph->nodes)
        classify_call(graph, node);
    FOR_EACH (refusal, &graph->refusals)
        refusal->kind = refusal->words ? refusal_kind_of(refusal->words) : refusal->kind;
    make_groups(graph);
    FOR_EACH (group, &graph->groups)
        weigh_group(graph, group);
    inductor_link_origins(context, graph);
}
