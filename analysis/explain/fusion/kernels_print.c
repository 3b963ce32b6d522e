/* The report on Inductor's kernels, for a terminal and as JSON. */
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
        buffer_printf(out, "%s%s", latest.items[i], i ? ", " : "");
    vec_free(&latest);
    map_free(&seen);
}

static void print_group_name(const InductorGraph *graph, const SchedulerGroup *group, Buffer *out)
{
    if (group->nodes.count <= 4)
        buffer_puts(out, group->name);
    else
        buffer_printf(out, "%s and %d more", graph->nodes.items[group->nodes.items[0]].name,
                      group->nodes.count - 1);
}

void kernels_print_mention(const InductorGraph *graph, int group, Buffer *out)
{
    Buffer ops = {0};
    print_group_name(graph, &graph->groups.items[group], out);
    print_ops(graph, &graph->groups.items[group], &ops);
    if (ops.length)
        buffer_printf(out, " (%s)", buffer_text(&ops));
    buffer_free(&ops);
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

static const SchedulerNode *leader(const InductorGraph *graph, const SchedulerGroup *group)
{
    return group_leader(graph, (int)(group - graph->groups.items));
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
            groups[leader(graph, group)->kind]++;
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

static void print_graph_name(const InductorGraph *graph, Buffer *out)
{
    buffer_printf(out, "%s%s", graph->function ? graph->function : "graph",
                  graph->is_backward ? ", backward" : "");
    if (graph->id)
        buffer_printf(out, " [%s]", graph->id);
    if (graph->process)
        buffer_printf(out, " of %s", graph->process);
}

static void print_heading(const KernelReport *report, const Boundary *boundary, Screen *screen)
{
    const SchedulerNode *node = boundary->node;
    Buffer text = {0};
    if (node->line.location)
        buffer_printf(&text, "%s  ", node->line.location);
    kernels_print_mention(boundary->graph, node->group, &text);
    if (boundary->other) {
        buffer_puts(&text, " and ");
        kernels_print_mention(boundary->graph, boundary->other->group, &text);
    }
    if (report->log->inductor->graphs.count > 1) {
        buffer_puts(&text, " in ");
        print_graph_name(boundary->graph, &text);
    }
    if (boundary->repeats > 1)
        buffer_printf(&text, ", %d times", boundary->repeats);
    if (boundary->total > 0) {
        buffer_puts(&text, "  (");
        buffer_byte_count(&text, boundary->total);
        buffer_putc(&text, ')');
    }
    screen_printf(screen, STYLE_BOLD, "%s", buffer_text(&text));
    screen_newline(screen);
    buffer_free(&text);
}

static void print_boundary(const KernelReport *report, const Boundary *boundary, Screen *screen)
{
    screen_newline(screen);
    print_heading(report, boundary, screen);
    if (boundary->node->line.code) {
        screen_printf(screen, STYLE_DIM, "  | ");
        screen_clipped(screen, STYLE_DIM, boundary->node->line.code, SCREEN_WIDTH - 4);
        screen_newline(screen);
    }
    screen_paragraph(screen, 2, STYLE_PLAIN, "not fused: %s  [%s]", boundary->message,
                     reason_key(boundary->reason));
    if (boundary->detail)
        screen_paragraph(screen, 2, STYLE_PLAIN, "%s", boundary->detail);
    if (boundary->raw)
        screen_paragraph(screen, 2, STYLE_DIM, "Inductor: %s", boundary->raw);
    if (boundary->advice)
        screen_paragraph(screen, 2, STYLE_NOTE, "Fix, not tried: %s", boundary->advice);
}

static void print_group(const InductorGraph *graph, const SchedulerGroup *group, Screen *screen)
{
    const char *call = kernels_group_call(graph, group);
    const char *location = leader(graph, group)->line.location;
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

/* Takes back what was printed since `mark` if it leaves fewer than `spare` lines of the screen. */
static bool fits(Screen *screen, size_t mark, int spare)
{
    if (screen_height(screen) + spare <= SCREEN_HEIGHT)
        return true;
    buffer_truncate(&screen->text, mark);
    return false;
}

/* Returns how many were left out. */
static int print_groups(const KernelReport *report, bool all, Screen *screen)
{
    int hidden = 0;
    FOR_EACH (graph, &report->log->inductor->graphs) {
        FOR_EACH (group, &graph->groups) {
            size_t mark = screen->text.length;
            if (leader(graph, group)->kind == SCHEDULED_NOTHING || (hidden && hidden++))
                continue;
            if (group == graph->groups.items)
                screen_newline(screen);
            if (group == graph->groups.items && report->log->inductor->graphs.count > 1) {
                Buffer name = {0};
                print_graph_name(graph, &name);
                screen_paragraph(screen, 0, STYLE_BOLD, "%s", buffer_text(&name));
                buffer_free(&name);
            }
            print_group(graph, group, screen);
            hidden = !all && !fits(screen, mark, 1);
        }
    }
    return hidden;
}

void kernels_print(const KernelReport *report, bool all, Screen *screen)
{
    const InductorLog *inductor = report->log->inductor;
    Buffer text = {0};
    if (inductor->graphs.count == 1)
        print_graph_name(inductor->graphs.items, &text);
    else
        buffer_count(&text, inductor->graphs.count, "graph");
    buffer_puts(&text, ": ");
    kernels_print_summary(inductor->graphs.items, inductor->graphs.count, &text);
    screen_paragraph(screen, 0, STYLE_BOLD, "%s (observed)", buffer_text(&text));
    FOR_EACH (sentence, &report->missing)
        screen_paragraph(screen, 0, STYLE_NOTE, "%s", *sentence);
    int shown = 0, hidden = 0;
    FOR_EACH (boundary, &report->boundaries) {
        size_t mark = screen->text.length;
        if (!boundary->repeats || (hidden && hidden++))
            continue;
        print_boundary(report, boundary, screen);
        hidden = !all && shown++ && !fits(screen, mark, 5);
    }
    int hidden_groups = print_groups(report, all, screen);
    buffer_truncate(&text, 0);
    if (hidden)
        buffer_count(&text, hidden, "more cause");
    buffer_puts(&text, hidden && hidden_groups ? " and " : "");
    if (hidden_groups)
        buffer_count(&text, hidden_groups, "more group");
    if (text.length)
        screen_paragraph(screen, 0, STYLE_DIM, "--all shows %s.", buffer_text(&text));
    buffer_free(&text);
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
    json_add_text(item, "kind", kinds[leader(graph, group)->kind]);
    json_add_text(item, "kernel", kernels_group_call(graph, group));
    json_add_text(item, "location", leader(graph, group)->line.location);
    json_add_text(item, "id", graph->id);
    json_add_text(item, "process", graph->process);
    cJSON_AddBoolToObject(item, "backward", graph->is_backward);
}

static void add_boundary(const Boundary *boundary, cJSON *item)
{
    const SchedulerNode *node = boundary->node;
    json_add_text(item, "value", node->name);
    json_add_text(item, "op", node->ops.count ? node->ops.items[0] : NULL);
    json_add_text(item, "other", boundary->other ? boundary->other->name : NULL);
    json_add_text(item, "id", boundary->graph->id);
    json_add_text(item, "process", boundary->graph->process);
    json_add_text(item, "location", node->line.location);
    json_add_text(item, "reason", reason_key(boundary->reason));
    json_add_text(item, "message", boundary->message);
    json_add_text(item, "detail", boundary->detail);
    json_add_text(item, "raw", boundary->raw);
    cJSON_AddNumberToObject(item, "bytes", boundary->bytes);
    cJSON *fixes = cJSON_AddArrayToObject(item, "fixes");
    if (boundary->advice) {
        cJSON *fix = json_append_object(fixes);
        json_add_text(fix, "message", boundary->advice);
        cJSON_AddBoolToObject(fix, "verified", false);
    }
}

cJSON *kernels_json(const KernelReport *report)
{
    cJSON *answer = json_new_answer();
    cJSON_AddBoolToObject(answer, "observed", true);
    cJSON *groups = cJSON_AddArrayToObject(answer, "groups");
    FOR_EACH (graph, &report->log->inductor->graphs) {
        FOR_EACH (group, &graph->groups)
            add_group(graph, group, json_append_object(groups));
    }
    cJSON *unfused = cJSON_AddArrayToObject(answer, "unfused");
    FOR_EACH (boundary, &report->boundaries)
        add_boundary(boundary, json_append_object(unfused));
    json_add_texts(answer, "missing", &report->missing);
    return answer;
}
