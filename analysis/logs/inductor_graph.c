/* Looking things up in an InductorGraph, and freeing it. */
#include "analysis/logs/inductor_reader.h"

const SchedulerBuffer *inductor_buffer(const InductorGraph *graph, const char *name)
{
    int place = name ? place_in(&graph->buffer_places, slice_of(name)) : -1;
    return place < 0 ? NULL : &graph->buffers.items[place];
}

SchedulerBuffer *inductor_add_buffer(InductorGraph *graph, const char *name)
{
    MapEntry *entry = map_insert(&graph->buffer_places, name, strlen(name));
    if (!entry->number) {
        vec_push(&graph->buffers, (SchedulerBuffer){name, .writer = -1});
        entry->number = graph->buffers.count;
    }
    return &graph->buffers.items[entry->number - 1];
}

int inductor_node_place(const InductorGraph *graph, Slice name)
{
    return place_in(&graph->node_places, name);
}

const Origin *inductor_origin(const InductorGraph *graph, const char *name)
{
    int place = place_in(&graph->origin_places, slice_of(name));
    return place < 0 ? NULL : &graph->origins.items[place];
}

const char *inductor_op_name(Context *context, const char *callee)
{
    const char *space = past_prefix(callee, "torch.ops."), *name = NULL;
    if ((name = past_prefix(callee, "extern_kernels.")))
        return context_printf(context, "aten::%s", name);
    if ((name = past_prefix(callee, "inductor_ops.")))
        return context_printf(context, "inductor::%s", name);
    /* The seeds are drawn by an overload that nothing else is lowered to. */
    if (starts_with(callee, "aten.randint.low_out") || starts_with(callee, "aten.randint_low_out"))
        return context_string(context, "prims::inductor_seeds");
    space = space ? space : callee;
    if (!(name = past_mark(space, ".")))
        return context_string(context, callee);
    return context_printf(context, "%.*s::%.*s", (int)(name - 1 - space), space,
                          (int)name_at(name).length, name);
}

const char *inductor_op_of_name(Context *context, const char *name)
{
    const char *suffix = strrchr(name, '_');
    bool is_numbered = suffix && suffix[1] && !suffix[1 + strspn(suffix + 1, "0123456789")];
    return context_printf(context, "aten::%.*s", is_numbered ? (int)(suffix - name) : 200, name);
}

/* By file, and then by number. */
static int compare_locations(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    const char *ends[2] = {strrchr(a, ':'), strrchr(b, ':')};
    if (!ends[0] || !ends[1] || ends[0] - a != ends[1] - b ||
        memcmp(a, b, (size_t)(ends[0] - a)) != 0 || strlen(a) == strlen(b))
        return strcmp(a, b);
    return strlen(a) < strlen(b) ? -1 : 1;
}

static void add_location(Map *seen, StringList lists[2], const char *location)
{
    if (location && !map_insert(seen, (const void *)&location, sizeof location)->number++)
        vec_push(&lists[python_is_library(slice_of(location))], location);
}

void inductor_group_lines(const InductorGraph *graph, const SchedulerGroup *group,
                          StringList *locations)
{
    StringList lists[2] = {0}; /* the user's, and libraries' */
    Map seen = {0};
    FOR_EACH (place, &group->nodes) {
        const SchedulerNode *node = &graph->nodes.items[*place];
        FOR_EACH (name, &node->origins) {
            const Origin *origin = inductor_origin(graph, *name);
            add_location(&seen, lists, origin ? origin->line.location : NULL);
        }
    }
    bool is_all_library = lists[0].count == 0;
    FOR_EACH (place, &group->nodes)
        add_location(&seen, lists, graph->nodes.items[*place].line.location);
    for (int i = 0; i <= is_all_library; i++) {
        vec_sort(&lists[i], compare_locations);
        FOR_EACH (location, &lists[i])
            vec_push(locations, *location);
    }
    vec_free(&lists[0]);
    vec_free(&lists[1]);
    map_free(&seen);
}

ScheduledKind inductor_group_kind(const InductorGraph *graph, const SchedulerGroup *group)
{
    FOR_EACH (place, &group->nodes) {
        if (graph->nodes.items[*place].kind == SCHEDULED_REDUCTION)
            return SCHEDULED_REDUCTION;
    }
    return group_leader(graph, group)->kind;
}

bool inductor_is_on_cpu(const InductorGraph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        if (node->kind != SCHEDULED_NOTHING && !node->on_cpu)
            return false;
    }
    return true;
}

void inductor_graph_free(InductorGraph *graph)
{
    buffer_free(&graph->text);
    FOR_EACH (node, &graph->nodes) {
        vec_free(&node->origins);
        vec_free(&node->ops);
        vec_free(&node->reads);
        vec_free(&node->writes);
    }
    FOR_EACH (buffer, &graph->buffers)
        vec_free(&buffer->readers);
    FOR_EACH (group, &graph->groups)
        vec_free(&group->nodes);
    FOR_EACH (call, &graph->calls) {
        vec_free(&call->arguments);
        vec_free(&call->ops);
        vec_free(&call->origins);
    }
    FOR_EACH (kernel, &graph->kernels)
        vec_free(&kernel->origins);
    vec_free(&graph->origins);
    vec_free(&graph->operands);
    vec_free(&graph->outputs);
    vec_free(&graph->nodes);
    vec_free(&graph->buffers);
    vec_free(&graph->groups);
    vec_free(&graph->refusals);
    vec_free(&graph->calls);
    vec_free(&graph->kernels);
    vec_free(&graph->returned);
    map_free(&graph->origin_places);
    map_free(&graph->node_places);
    map_free(&graph->buffer_places);
    map_free(&graph->kernel_places);
    map_free(&graph->outer_loop_groups);
    map_free(&graph->hints);
}

void inductor_log_free(InductorLog *log)
{
    if (!log)
        return;
    FOR_EACH (graph, &log->graphs)
        inductor_graph_free(graph);
    vec_free(&log->graphs);
    vec_free(&log->warnings);
    free(log);
}
