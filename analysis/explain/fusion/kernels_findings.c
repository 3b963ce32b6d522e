/* The boundaries between Inductor's kernels as findings. */
#include "analysis/explain/fusion/kernels.h"
#include "ir/text/json.h"

/* What a finding's boundaries come to in one graph. A function that was compiled several times runs
 * only one of its graphs in a call, so the costliest stands for all. */
typedef struct {
    int finding; /* its place in the report */
    const InductorGraph *graph;
    int item, count;
    double bytes;
} Tally;

static bool is_fallback(const Boundary *boundary)
{
    return !boundary->other && boundary->concern != CONCERN_ROUTINE;
}

/* Fallbacks of one cause on one line are one finding, whatever their operators. */
static bool shares_finding(const Boundary *first, const Boundary *other)
{
    return first->graph == other->graph && first->message == other->message &&
           first->node->line.location && first->node->line.location == other->node->line.location;
}

/* Gives how many it names. */
static int print_fallbacks(const KernelReport *report, const Boundary *first, Buffer *out)
{
    enum { SHOWN_LIMIT = 4 };
    Map seen = {0};
    for (const Boundary *next = first;
         next <= &vec_last(&report->boundaries) && next->graph == first->graph; next++) {
        const char *op = next->node->ops.count ? next->node->ops.items[0] : next->node->name;
        if (seen.count == SHOWN_LIMIT || (next != first && !shares_finding(first, next)) ||
            map_insert(&seen, op, strlen(op))->number++)
            continue;
        buffer_printf(out, "%s%s", seen.count > 1 ? ", " : "",
                      next->node->call_kind == CALL_CUSTOM ? op : kernels_node_title(next->node));
    }
    int count = (int)seen.count;
    map_free(&seen);
    return count;
}

/* A finding stands at the user's line, which may only call the library that has the operator. */
static void add_inner_line(Context *context, const Boundary *boundary, Finding *finding)
{
    const SchedulerNode *node = boundary->node;
    const Origin *origin =
        node->origins.count ? inductor_origin(boundary->graph, node->origins.items[0]) : NULL;
    if (origin && origin->line.location && origin->line.location != node->line.location)
        vec_push(&finding->details,
                 context_printf(context, "It is called at %s",
                                words_place(context, origin->line.location, ".")));
}

static void describe(Finding *finding)
{
    const KernelReport *report = finding->section->analysis;
    const Boundary *boundary = &report->boundaries.items[finding->item];
    Context *context = report->log->context;
    Buffer text = {0};
    int named = 1;
    if (is_fallback(boundary))
        named = print_fallbacks(report, boundary, &text);
    else
        kernels_print_mention(boundary->graph, boundary->node->group, &text);
    if (boundary->other) {
        buffer_puts(&text, " and ");
        kernels_print_mention(boundary->graph, boundary->other->group, &text);
    }
    if (report->log->inductor->graphs.count > 1)
        buffer_printf(&text, " in %s", kernels_graph_name(context, boundary->graph));
    if (finding->count > named)
        buffer_printf(&text, named > 1 ? ", %d calls" : ", %d times", finding->count);
    finding->subject = context_take(context, &text);
    finding->extent = finding->cost.bytes > 0 ? words_bytes(context, finding->cost.bytes) : NULL;
    finding->verdict = "not fused";
    finding->message = boundary->message;
    if (is_fallback(boundary))
        add_inner_line(context, boundary, finding);
    if (boundary->detail && !(report->is_brief && is_fallback(boundary)))
        vec_push(&finding->details, boundary->detail);
    if (boundary->raw)
        vec_push(&finding->details, context_printf(context, "Inductor: %s", boundary->raw));
    if (boundary->fix.message)
        vec_push(&finding->fixes, boundary->fix);
}

static void add_record(const Boundary *boundary, cJSON *item)
{
    const SchedulerNode *node = boundary->node;
    json_add_text(item, "value", node->name);
    json_add_text(item, "op", node->ops.count ? node->ops.items[0] : NULL);
    json_add_text(item, "other", boundary->other ? boundary->other->name : NULL);
    json_add_text(item, "id", boundary->graph->id);
    json_add_text(item, "process", boundary->graph->process);
    json_add_text(item, "cause", boundary->cause);
    json_add_text(item, "detail", boundary->detail);
    json_add_text(item, "raw", boundary->raw);
    cJSON_AddNumberToObject(item, "bytes", boundary->bytes);
}

static void add_facts(const KernelReport *report, cJSON *answer)
{
    cJSON_AddBoolToObject(answer, "observed", true);
    kernels_add_groups(report->log, cJSON_AddArrayToObject(answer, "groups"));
    cJSON_AddArrayToObject(answer, fusion_topic.list);
    json_add_texts(answer, "missing", &report->missing);
}

/* Fallbacks come first. Library calls are to be expected, siblings lose only a load that is likely
 * cached, and a dependency follows from some other boundary. */
static int tier(const Boundary *boundary)
{
    if (!boundary->other)
        return boundary->concern == CONCERN_ROUTINE ? 3 : (int)boundary->concern;
    return boundary->reason == REASON_DEPENDENCY ? 5 : boundary->are_siblings ? 4 : 2;
}

/* Of the boundaries between generated kernels, the overview has the costliest that can be mended.
 */
static const Boundary *find_mendable(const KernelReport *kernels)
{
    const Boundary *best = NULL;
    FOR_EACH (boundary, &kernels->boundaries) {
        if (boundary->other && boundary->fix.message && !boundary->graph->is_backward &&
            (!best || boundary->bytes > best->bytes))
            best = boundary;
    }
    return best;
}

static Finding *add_to_tally(Tally *tally, const KernelReport *kernels, const Boundary *boundary,
                             Report *report)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every finding has its tally */
    Finding *finding = &report->findings.items[tally->finding];
    if (tally->graph != boundary->graph)
        *tally =
            (Tally){tally->finding, boundary->graph, (int)(boundary - kernels->boundaries.items)};
    tally->count++;
    tally->bytes += boundary->bytes;
    if (tally->bytes > finding->cost.bytes ||
        (tally->bytes == finding->cost.bytes && tally->count > finding->count)) {
        finding->item = tally->item;
        finding->count = tally->count;
        finding->cost.bytes = tally->bytes;
        finding->compilation = tally->graph->id;
    }
    return finding;
}

static void add_boundaries(const KernelReport *kernels, Section *section, Report *report)
{
    const Boundary *mendable = find_mendable(kernels);
    VEC(Tally) tallies = {0};
    Map places = {0};
    FOR_EACH (boundary, &kernels->boundaries) {
        if (kernels->is_brief && !is_fallback(boundary) && boundary != mendable)
            continue;
        const char *location = boundary->node->line.location;
        const char *key[] = {boundary->message, location,
                             is_fallback(boundary) && location ? NULL
                                                               : kernels_node_title(boundary->node),
                             boundary->other ? kernels_node_title(boundary->other) : NULL,
                             boundary->graph->is_backward ? "backward" : NULL};
        MapEntry *place = map_insert(&places, (const void *)key, sizeof key);
        if (!place->number) {
            vec_push(&tallies, (Tally){report->findings.count});
            place->number = tallies.count;
            report_add(report,
                       (Finding){section, (int)(boundary - kernels->boundaries.items),
                                 .tier = tier(boundary), .key = reason_key(boundary->reason),
                                 .line = boundary->node->line, .compilation = boundary->graph->id});
        }
        Finding *finding =
            add_to_tally(&tallies.items[place->number - 1], kernels, boundary, report);
        if (report->facts)
            add_record(boundary, finding_add_record(finding));
    }
    map_free(&places);
    vec_free(&tallies);
}

static void print_opening(const KernelReport *kernels, Report *report, Screen *screen)
{
    const InductorGraph *graphs = kernels->log->inductor->graphs.items;
    int count = kernels->log->inductor->graphs.count;
    Buffer summary = {0};
    kernels_print_summary(graphs, count, &summary);
    screen_paragraph(screen, 0, STYLE_BOLD, "%s: %s (observed)",
                     count == 1 ? kernels_graph_name(report->context, graphs)
                                : words_count(report->context, count, "graph"),
                     buffer_text(&summary));
    buffer_free(&summary);
    if (!report->question)
        return;
    FOR_EACH (sentence, &kernels->missing)
        screen_paragraph(screen, 0, STYLE_NOTE, "%s", *sentence);
    bool is_inferred = false;
    for (int i = 0; i < count; i++)
        is_inferred |= graphs[i].has_inferred_origins;
    if (is_inferred)
        screen_paragraph(
            screen, 0, STYLE_NOTE,
            "Some kernels' lines are inferred from their buffers. INDUCTOR_PROVENANCE=1 records them.");
}

void kernels_findings(KernelReport *kernels, Report *report)
{
    if (!report->question)
        kernels_warnings(kernels->log, report);
    if (!kernels->has_nodes)
        return;
    Section *section =
        report_add_section(report, (Section){&fusion_topic, .describe = describe, kernels});
    kernels->is_brief = !report->question && !report->all;
    print_opening(kernels, report, &section->opening);
    if (report->facts)
        add_facts(kernels, report->facts);
    add_boundaries(kernels, section, report);
    report->listing = (Listing){kernels_list_groups, kernels->log, 2};
}
