/* Inductor's groups and kernels, in words and in JSON. */
#include "analysis/explain/fusion/kernels.h"
#include "ir/text/json.h"

static const char *short_name(const char *op)
{
    const char *colon = strrchr(op, ':');
    return colon ? colon + 1 : op;
}

const char *kernels_node_title(const SchedulerNode *node)
{
    return node->ops.count ? short_name(node->ops.items[0]) : node->name;
}

/* Each operator once. Of many, the last: the first are often inlined from far away. */
static void print_ops(const InductorGraph *graph, const SchedulerGroup *group, Buffer *out)
{
    enum { SHOWN_LIMIT = 5 };
    StringList latest = {0};
    Map seen = {0};
    for (int i = group->nodes.count - 1; i >= 0 && latest.count <= SHOWN_LIMIT; i--) {
        FOR_EACH (op, &graph->nodes.items[group->nodes.items[i]].ops) {
            if (latest.count <= SHOWN_LIMIT && !map_insert(&seen, *op, strlen(*op))->number++)
                vec_push(&latest, latest.count == SHOWN_LIMIT ? "..." : short_name(*op));
        }
    }
    for (int i = latest.count - 1; i >= 0; i--)
        buffer_printf(out, "%s%s%s", i == latest.count - 1 ? " (" : "", latest.items[i],
                      i ? ", " : ")");
    vec_free(&latest);
    map_free(&seen);
}

void kernels_print_mention(const InductorGraph *graph, int place, Buffer *out)
{
    const SchedulerGroup *group = &graph->groups.items[place];
    if (!inductor_is_scheduled(graph))
        kernels_print_call(group->name, out);
    else if (group->nodes.count <= 4 || graph->is_predicted)
        buffer_puts(out, group->name);
    else
        buffer_printf(out, "%s and %d more", group_leader(graph, group)->name,
                      group->nodes.count - 1);
    /* A kernel's name lists its operators, if it has any. */
    if (!strstr(group->name, "fused_"))
        print_ops(graph, group, out);
}

const char *kernels_group_call(const InductorGraph *graph, const SchedulerGroup *group)
{
    FOR_EACH (place, &group->nodes) {
        if (graph->nodes.items[*place].call)
            return graph->nodes.items[*place].call;
    }
    return NULL;
}

void kernels_print_call(const char *call, Buffer *out)
{
    enum { SHOWN_LIMIT = 48 };
    const char *number = strrchr(call, '_');
    if (strchr(call, '.') || !number || number - call <= SHOWN_LIMIT)
        buffer_puts(out, call);
    else
        buffer_printf(out, "%.*s...%s", SHOWN_LIMIT - 8, call, number);
}

void kernels_print_summary(const InductorGraph *graphs, int count, Buffer *out)
{
    static const char *const nouns[] = {[SCHEDULED_LIBRARY] = "library call",
                                        [SCHEDULED_FALLBACK] = "fallback",
                                        [SCHEDULED_EXTERN] = "external node"};
    int groups[SCHEDULED_NOTHING + 1] = {0}, kernels = 0, routine = 0;
    bool has_code = true, is_scheduled = true;
    for (const InductorGraph *graph = graphs; graph < graphs + count; graph++) {
        has_code &= (graph->sections & SECTION_CODE) != 0;
        is_scheduled &= inductor_is_scheduled(graph);
        FOR_EACH (group, &graph->groups) {
            const SchedulerNode *node = group_leader(graph, group);
            if (node->kind == SCHEDULED_FALLBACK &&
                call_rule(node->call_kind)->concern == CONCERN_ROUTINE)
                routine++;
            else
                groups[node->kind]++;
        }
        FOR_EACH (call, &graph->calls)
            kernels += !strchr(call->callee, '.');
    }
    int loops = groups[SCHEDULED_POINTWISE] + groups[SCHEDULED_REDUCTION];
    has_code &= !graphs->is_predicted;
    bool are_kernels = graphs->is_predicted && !inductor_is_on_cpu(graphs);
    if (is_scheduled || !has_code)
        buffer_count(out, loops, are_kernels ? "generated kernel" : "loop nest");
    buffer_puts(out, is_scheduled && has_code ? " in " : "");
    if (has_code)
        buffer_count(out, kernels, "generated kernel");
    for (int kind = SCHEDULED_LIBRARY; kind <= SCHEDULED_EXTERN; kind++) {
        if (groups[kind]) {
            buffer_puts(out, ", ");
            buffer_count(out, groups[kind], nouns[kind]);
        }
    }
    if (routine) {
        buffer_puts(out, ", ");
        buffer_count(out, routine, "routine call");
    }
}

const char *kernels_graph_title(Context *context, const InductorGraph *graph)
{
    return context_printf(context, "%s%s", graph->function ? graph->function : "graph",
                          graph->is_backward ? ", backward" : "");
}

const char *kernels_graph_name(Context *context, const InductorGraph *graph)
{
    Buffer text = {0};
    buffer_puts(&text, kernels_graph_title(context, graph));
    if (graph->id)
        buffer_printf(&text, " [%s]", graph->id);
    else if (graph->aot_id && graph->file)
        buffer_printf(&text, " [%s]", graph->aot_id);
    if (graph->process)
        buffer_printf(&text, " of %s", graph->process);
    return context_take(context, &text);
}

/* net.py:6, 7, 9 */
static void print_lines(const InductorGraph *graph, const SchedulerGroup *group, Buffer *out)
{
    enum { SHOWN_LIMIT = 6 };
    StringList locations = {0};
    inductor_group_lines(graph, group, &locations);
    for (int i = 0; i < MIN(locations.count, SHOWN_LIMIT); i++) {
        const char *location = locations.items[i], *colon = strrchr(location, ':');
        bool repeats_file =
            i && colon &&
            strncmp(location, locations.items[i - 1], (size_t)(colon + 1 - location)) == 0;
        buffer_puts(out, i ? ", " : "  ");
        const char *slash = graph->is_predicted ? strrchr(location, '/') : NULL;
        if (repeats_file)
            buffer_puts(out, colon + 1);
        else
            location_print(slash ? slash + 1 : location, out);
    }
    buffer_puts(out, locations.count > SHOWN_LIMIT ? ", ..." : "");
    vec_free(&locations);
}

static void print_group(const InductorGraph *graph, const SchedulerGroup *group, Screen *screen)
{
    const char *call = kernels_group_call(graph, group);
    Buffer text = {0};
    if (call == group->name && strstr(call, "fused_"))
        buffer_puts(&text, call); /* whole, to search the code or a profile for */
    else
        kernels_print_mention(graph, (int)(group - graph->groups.items), &text);
    print_lines(graph, group, &text);
    if (call && call != group->name) {
        buffer_puts(&text, "  ");
        kernels_print_call(call, &text);
    }
    if (group->bytes > 0) {
        buffer_puts(&text, "  ");
        buffer_byte_count(&text, group->bytes);
    }
    if (group->shares_outer_loop)
        buffer_puts(&text, "  (one outer loop)");
    screen_hanging(screen, 4, STYLE_PLAIN, buffer_text(&text));
    buffer_free(&text);
}

void kernels_list_groups(const void *analysis, int room, Screen *screen)
{
    const Log *log = ((const KernelReport *)analysis)->log;
    int hidden = 0;
    FOR_EACH (graph, &log->inductor->graphs) {
        FOR_EACH (group, &graph->groups) {
            size_t mark = screen->text.length;
            if (group_leader(graph, group)->kind == SCHEDULED_NOTHING || (hidden && hidden++))
                continue;
            if (group == graph->groups.items && mark)
                screen_newline(screen);
            if (group == graph->groups.items && log->inductor->graphs.count > 1)
                screen_paragraph(screen, 0, STYLE_BOLD, "%s",
                                 kernels_graph_name(log->context, graph));
            print_group(graph, group, screen);
            hidden = room != ROOM_FOR_ALL && screen_height(screen) >= room;
            if (hidden)
                buffer_truncate(&screen->text, mark);
        }
    }
    if (hidden)
        screen_paragraph(screen, 0, STYLE_DIM, "--all shows %s.",
                         words_count(log->context, hidden, "more group"));
}

/* The kernels that have the same operators from the same lines. */
typedef struct {
    const SchedulerGroup *first;
    const char *text;
    int count;
    double bytes;
} KernelTally;

static int compare_tallies(const void *left, const void *right)
{
    const KernelTally *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (int)(a->first - b->first);
}

static void print_tally(Context *context, const KernelTally *tally, Screen *screen)
{
    const char *name = tally->count == 1 ? tally->first->name
                                         : context_printf(context, "%d kernels", tally->count);
    screen_printf(screen, STYLE_NOTE, "%7s  ", words_bytes(context, tally->bytes));
    screen_clipped(screen, STYLE_PLAIN, context_printf(context, "%-11s %s", name, tally->text),
                   SCREEN_WIDTH - strlen("1234567  "));
    screen_newline(screen);
}

void kernels_list_costliest(const void *analysis, int room, Screen *screen)
{
    static const char *const kinds[] = {"pointwise", "reduction", "library", "fallback",
                                        "external"};
    const KernelReport *report = analysis;
    const InductorGraph *graph = report->graphs;
    VEC(KernelTally) tallies = {0};
    Map places = {0};
    FOR_EACH (group, &graph->groups) {
        const SchedulerNode *leader = group_leader(graph, group);
        if (node_moves_nothing(leader))
            continue;
        Buffer text = {0};
        buffer_puts(&text, kinds[inductor_group_kind(graph, group)]);
        print_ops(graph, group, &text);
        print_lines(graph, group, &text);
        MapEntry *place = map_insert(&places, text.data, text.length);
        if (!place->number) {
            vec_push(&tallies, (KernelTally){group, context_string(report->context, text.data)});
            place->number = tallies.count;
        }
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a new entry's number is 0 */
        tallies.items[place->number - 1].count++;
        tallies.items[place->number - 1].bytes += group->bytes;
        buffer_free(&text);
    }
    vec_sort(&tallies, compare_tallies);
    int shown = tallies.count <= room ? tallies.count : MAX(room - 1, 0), hidden = 0;
    for (int i = 0; i < tallies.count; i++) {
        if (i < shown)
            print_tally(report->context, &tallies.items[i], screen);
        hidden += i < shown ? 0 : tallies.items[i].count;
    }
    if (hidden)
        screen_paragraph(screen, 0, STYLE_DIM, "--all shows %s.",
                         words_count(report->context, hidden, "more kernel"));
    map_free(&places);
    vec_free(&tallies);
}

static void add_group(const InductorGraph *graph, const SchedulerGroup *group, cJSON *item)
{
    static const char *const kinds[] = {"generated", "generated", "library",
                                        "fallback",  "external",  "none"};
    json_add_text(item, "name", group->name);
    cJSON *ops = cJSON_AddArrayToObject(item, "ops"),
          *nodes = cJSON_AddArrayToObject(item, "nodes");
    Map seen = {0};
    FOR_EACH (place, &group->nodes) {
        const SchedulerNode *node = &graph->nodes.items[*place];
        if (inductor_is_scheduled(graph))
            cJSON_AddItemToArray(nodes, cJSON_CreateString(node->name));
        for (int i = node->ops.count - 1; i >= 0; i--) {
            const char *origin = i < node->origins.count ? node->origins.items[i] : NULL;
            if (!origin || !map_insert(&seen, origin, strlen(origin))->number++)
                cJSON_AddItemToArray(ops, cJSON_CreateString(node->ops.items[i]));
        }
    }
    map_free(&seen);
    json_add_text(item, "kind", kinds[group_leader(graph, group)->kind]);
    json_add_text(item, "kernel", kernels_group_call(graph, group));
    json_add_text(item, "location", group_leader(graph, group)->line.location);
    StringList locations = {0};
    inductor_group_lines(graph, group, &locations);
    json_add_texts(item, "lines", &locations);
    vec_free(&locations);
    cJSON_AddNumberToObject(item, "bytes", group->bytes);
    json_add_text(item, "function", graph->function);
    json_add_text(item, "id", graph->id);
    json_add_text(item, "process", graph->process);
    cJSON_AddBoolToObject(item, "backward", graph->is_backward);
}

void kernels_add_groups(const KernelReport *report, cJSON *groups)
{
    for (int i = 0; i < report->graph_count; i++) {
        const InductorGraph *graph = &report->graphs[i];
        FOR_EACH (group, &graph->groups) {
            if (report->log || group_leader(graph, group)->kind != SCHEDULED_NOTHING)
                add_group(graph, group, json_append_object(groups));
        }
    }
}
