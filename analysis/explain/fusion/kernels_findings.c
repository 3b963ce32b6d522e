/* Inductor's kernels in words, and the boundaries between them as findings. */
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
    if (group->nodes.count <= 4)
        buffer_puts(out, group->name);
    else
        buffer_printf(out, "%s and %d more", group_leader(graph, group)->name,
                      group->nodes.count - 1);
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
    int groups[SCHEDULED_NOTHING + 1] = {0}, kernels = 0;
    bool has_code = true, is_scheduled = true;
    for (const InductorGraph *graph = graphs; graph < graphs + count; graph++) {
        has_code &= (graph->sections & SECTION_CODE) != 0;
        is_scheduled &= inductor_is_scheduled(graph);
        FOR_EACH (group, &graph->groups)
            groups[group_leader(graph, group)->kind]++;
        FOR_EACH (call, &graph->calls)
            kernels += !strchr(call->callee, '.');
    }
    int loops = groups[SCHEDULED_POINTWISE] + groups[SCHEDULED_REDUCTION];
    if (is_scheduled || !has_code)
        buffer_count(out, loops, "loop nest");
    buffer_puts(out, is_scheduled && has_code ? " in " : "");
    if (has_code)
        buffer_count(out, kernels, "generated kernel");
    for (int kind = SCHEDULED_LIBRARY; kind <= SCHEDULED_EXTERN; kind++) {
        if (groups[kind]) {
            buffer_puts(out, ", ");
            buffer_count(out, groups[kind], nouns[kind]);
        }
    }
}

const char *kernels_graph_title(Context *context, const InductorGraph *graph)
{
    return context_printf(context, "%s%s", graph->function ? graph->function : "graph",
                          graph->is_backward ? ", backward" : "");
}

static const char *graph_name(Context *context, const InductorGraph *graph)
{
    Buffer text = {0};
    buffer_puts(&text, kernels_graph_title(context, graph));
    if (graph->id)
        buffer_printf(&text, " [%s]", graph->id);
    if (graph->process)
        buffer_printf(&text, " of %s", graph->process);
    return context_take(context, &text);
}

static void describe(Finding *finding)
{
    const KernelReport *report = finding->section->analysis;
    const Boundary *boundary = &report->boundaries.items[finding->item];
    Context *context = report->log->context;
    Buffer text = {0};
    kernels_print_mention(boundary->graph, boundary->node->group, &text);
    if (boundary->other) {
        buffer_puts(&text, " and ");
        kernels_print_mention(boundary->graph, boundary->other->group, &text);
    }
    if (report->log->inductor->graphs.count > 1)
        buffer_printf(&text, " in %s", graph_name(context, boundary->graph));
    if (finding->count > 1)
        buffer_printf(&text, ", %d times", finding->count);
    finding->subject = context_take(context, &text);
    finding->extent = finding->cost.bytes > 0 ? words_bytes(context, finding->cost.bytes) : NULL;
    finding->verdict = "not fused";
    finding->message = boundary->message;
    if (boundary->detail)
        vec_push(&finding->details, boundary->detail);
    if (boundary->raw)
        vec_push(&finding->details, context_printf(context, "Inductor: %s", boundary->raw));
    if (boundary->fix.message)
        vec_push(&finding->fixes, boundary->fix);
}

static void print_group(const InductorGraph *graph, const SchedulerGroup *group, Screen *screen)
{
    const char *call = kernels_group_call(graph, group);
    const char *location = group_leader(graph, group)->line.location;
    Buffer text = {0};
    kernels_print_mention(graph, (int)(group - graph->groups.items), &text);
    if (location)
        buffer_printf(&text, "  %s", location);
    if (call && call != group->name) {
        buffer_puts(&text, "  ");
        kernels_print_call(call, &text);
    }
    if (group->shares_outer_loop)
        buffer_puts(&text, "  (one outer loop)");
    screen_hanging(screen, 4, STYLE_PLAIN, buffer_text(&text));
    buffer_free(&text);
}

static void list_groups(const void *analysis, int room, Screen *screen)
{
    const Log *log = analysis;
    int hidden = 0;
    FOR_EACH (graph, &log->inductor->graphs) {
        FOR_EACH (group, &graph->groups) {
            size_t mark = screen->text.length;
            if (group_leader(graph, group)->kind == SCHEDULED_NOTHING || (hidden && hidden++))
                continue;
            if (group == graph->groups.items && mark)
                screen_newline(screen);
            if (group == graph->groups.items && log->inductor->graphs.count > 1)
                screen_paragraph(screen, 0, STYLE_BOLD, "%s", graph_name(log->context, graph));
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
    json_add_text(item, "id", graph->id);
    json_add_text(item, "process", graph->process);
    cJSON_AddBoolToObject(item, "backward", graph->is_backward);
}

static void add_record(const Boundary *boundary, cJSON *item)
{
    const SchedulerNode *node = boundary->node;
    json_add_text(item, "value", node->name);
    json_add_text(item, "op", node->ops.count ? node->ops.items[0] : NULL);
    json_add_text(item, "other", boundary->other ? boundary->other->name : NULL);
    json_add_text(item, "id", boundary->graph->id);
    json_add_text(item, "process", boundary->graph->process);
    json_add_text(item, "detail", boundary->detail);
    json_add_text(item, "raw", boundary->raw);
    cJSON_AddNumberToObject(item, "bytes", boundary->bytes);
}

static void add_facts(const KernelReport *report, cJSON *answer)
{
    cJSON_AddBoolToObject(answer, "observed", true);
    cJSON *groups = cJSON_AddArrayToObject(answer, "groups");
    FOR_EACH (graph, &report->log->inductor->graphs) {
        FOR_EACH (group, &graph->groups)
            add_group(graph, group, json_append_object(groups));
    }
    cJSON_AddArrayToObject(answer, fusion_topic.list);
    json_add_texts(answer, "missing", &report->missing);
}

/* Library calls are to be expected, siblings lose only a load that is likely cached, and a
 * dependency follows from some other boundary. */
static int tier(const Boundary *boundary)
{
    if (boundary->reason == REASON_DEPENDENCY)
        return 3;
    return boundary->are_siblings ? 2 : boundary->reason == REASON_LIBRARY_CALL;
}

static void add_boundaries(const KernelReport *kernels, Section *section, Report *report)
{
    Map places = {0};
    FOR_EACH (boundary, &kernels->boundaries) {
        const char *title = kernels_node_title(boundary->node);
        const char *key[] = {boundary->message, boundary->node->line.location, title,
                             boundary->other ? kernels_node_title(boundary->other) : NULL};
        MapEntry *place = map_insert(&places, (const void *)key, sizeof key);
        bool is_routine = !report->question && boundary->reason == REASON_LIBRARY_CALL;
        if (place->number) {
            report->findings.items[place->number - 1].count++;
        } else {
            report_add(report,
                       (Finding){section, (int)(boundary - kernels->boundaries.items),
                                 .tier = tier(boundary), is_routine ? title : NULL,
                                 is_routine ? "Library calls, as expected" : NULL,
                                 reason_key(boundary->reason), .line = boundary->node->line});
            place->number = report->findings.count;
        }
        Finding *finding = &report->findings.items[place->number - 1];
        finding->cost.bytes += boundary->bytes;
        if (report->facts)
            add_record(boundary, finding_add_record(finding));
    }
    map_free(&places);
}

void kernels_findings(KernelReport *kernels, Report *report)
{
    const InductorGraph *graphs = kernels->log->inductor->graphs.items;
    int count = kernels->log->inductor->graphs.count;
    Section *section =
        report_add_section(report, (Section){&fusion_topic, .describe = describe, kernels});
    Buffer summary = {0};
    kernels_print_summary(graphs, count, &summary);
    screen_paragraph(&section->opening, 0, STYLE_BOLD, "%s: %s (observed)",
                     count == 1 ? graph_name(report->context, graphs)
                                : words_count(report->context, count, "graph"),
                     buffer_text(&summary));
    buffer_free(&summary);
    FOR_EACH (sentence, &kernels->missing)
        screen_paragraph(&section->opening, 0, STYLE_NOTE, "%s", *sentence);
    if (report->facts)
        add_facts(kernels, report->facts);
    add_boundaries(kernels, section, report);
    report->listing = (Listing){list_groups, kernels->log, 2};
}
