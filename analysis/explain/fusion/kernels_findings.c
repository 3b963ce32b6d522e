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

/* The graph that the user knows, where the boundary is the model's and stands beside a log. */
static const InductorGraph *graph_of(const Boundary *boundary)
{
    return boundary->model && boundary->model->observed ? boundary->model->observed
                                                        : boundary->graph;
}

static bool is_fallback(const Boundary *boundary)
{
    return boundary->kind == BOUNDARY_CALL && boundary->concern != CONCERN_ROUTINE;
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

/* Gives how many operators it names. */
static int print_subject(const KernelReport *report, const Boundary *boundary, Buffer *out)
{
    if (is_fallback(boundary))
        return print_fallbacks(report, boundary, out);
    if (boundary->kind == BOUNDARY_PATTERN)
        buffer_puts(out, boundary->match->idiom->key);
    else
        kernels_print_mention(boundary->graph, boundary->node->group, out);
    if (boundary->other) {
        buffer_puts(out, " and ");
        kernels_print_mention(boundary->graph, boundary->other->group, out);
    }
    return 1;
}

static void word_finding(const KernelReport *report, const Boundary *boundary, Finding *finding)
{
    Context *context = report->context;
    Buffer text = {0};
    int named = print_subject(report, boundary, &text);
    if (report->graph_count > 1)
        buffer_printf(&text, " in %s", kernels_graph_name(context, graph_of(boundary)));
    if (finding->count > named)
        buffer_printf(&text, named > 1 ? ", %d calls" : ", %d times", finding->count);
    finding->subject = context_take(context, &text);
    finding->extent = finding->cost.bytes > 0 ? words_bytes(context, finding->cost.bytes) : NULL;
    finding->verdict = boundary->reason == REASON_COPY ? "only copies" : "not fused";
    finding->message = boundary->message;
    if (boundary->model && !finding->line.code)
        finding->line.code = quoter_code(&boundary->model->advisor.quoter, finding->line.location);
    if (is_fallback(boundary))
        add_inner_line(context, boundary, finding);
    if (boundary->detail && !(report->is_brief && is_fallback(boundary)))
        vec_push(&finding->details, boundary->detail);
    if (boundary->raw)
        vec_push(&finding->details, context_printf(context, "Inductor: %s", boundary->raw));
    else if (boundary->has_predicted_reason && !report->missing.count)
        vec_push(&finding->details,
                 "Inductor logs no reason here, so this one is from irscope's model.");
    bool is_rewritten =
        boundary->model && !boundary->routine && model_add_fixes(boundary, &finding->fixes);
    if (boundary->fix.message && !finding->fixes.count && !is_rewritten)
        vec_push(&finding->fixes, boundary->fix);
}

static void describe(Finding *finding)
{
    const KernelReport *report = finding->section->analysis;
    word_finding(report, &report->boundaries.items[finding->item], finding);
}

void boundary_print(KernelReport *report, const Boundary *boundary, Screen *screen)
{
    Finding finding = {.cost.bytes = boundary->bytes,
                       .key = reason_key(boundary->reason),
                       .line = boundary->node->line};
    word_finding(report, boundary, &finding);
    finding_print(&finding, screen);
    finding_free(&finding);
}

static void add_record(const Boundary *boundary, cJSON *item)
{
    const SchedulerNode *node = boundary->node;
    NodeId user = boundary->graph->is_predicted && node->origins.count
                      ? model_user_node(boundary->model, node->origins.items[0])
                      : 0;
    const Graph *input = user ? boundary->model->prediction.compilation.job.input : NULL;
    json_add_text(item, "value",
                  user && node_output_count(input, user)
                      ? value_name(input, node_output(input, user, 0))
                      : node->name);
    json_add_text(item, "op", node->ops.count ? node->ops.items[0] : NULL);
    json_add_text(item, "other", boundary->other ? boundary->other->name : NULL);
    json_add_text(item, "id", graph_of(boundary)->id);
    json_add_text(item, "process", graph_of(boundary)->process);
    json_add_text(item, "cause", boundary->cause);
    json_add_text(item, "setting", boundary->settings[!boundary->settings[0]]);
    cJSON_AddBoolToObject(item, "predicted",
                          boundary->graph->is_predicted || boundary->has_predicted_reason);
    json_add_text(item, "detail", boundary->detail);
    json_add_text(item, "raw", boundary->raw);
    cJSON_AddNumberToObject(item, "bytes", boundary->bytes);
}

static void add_facts(const KernelReport *report, cJSON *answer)
{
    const Prediction *prediction = report->log ? NULL : &report->models.items[0]->prediction;
    if (prediction)
        json_add_text(answer, "pipeline", prediction->compilation.job.pipeline.name);
    cJSON_AddBoolToObject(answer, "observed", !prediction);
    kernels_add_groups(report, cJSON_AddArrayToObject(answer, "groups"));
    if (prediction) {
        prediction_add_kernels(prediction, cJSON_AddArrayToObject(answer, "kernels"));
        json_add_texts(answer, "assumed", &prediction->compilation.notes);
    }
    cJSON_AddArrayToObject(answer, fusion_topic.list);
    json_add_texts(answer, "missing", &report->missing);
}

/* Fallbacks come first, unless the model has weighed everything alike. Library calls are to be
 * expected, siblings lose only a load that is likely cached, and a dependency follows from some
 * other boundary. */
static int tier(const KernelReport *kernels, const Boundary *boundary)
{
    if (boundary->kind == BOUNDARY_COPY && kernels->log)
        return 2;
    if (boundary->kind != BOUNDARY_PAIR)
        return boundary->concern == CONCERN_ROUTINE ? 3 : (int)boundary->concern;
    return boundary->reason == REASON_DEPENDENCY ? 5
           : boundary->are_siblings              ? 4
           : kernels->log                        ? 2
                                                 : 0;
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
    if (tally->graph != graph_of(boundary))
        *tally = (Tally){tally->finding, graph_of(boundary),
                         (int)(boundary - kernels->boundaries.items)};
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
        if (boundary->is_negligible || (kernels->is_brief && !is_fallback(boundary) &&
                                        !boundary->match && boundary != mendable))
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
            report_add(
                report,
                (Finding){section, (int)(boundary - kernels->boundaries.items),
                          .tier = tier(kernels, boundary), .key = reason_key(boundary->reason),
                          .name = boundary->routine ? kernels_node_title(boundary->node) : NULL,
                          .routine = boundary->routine, .line = boundary->node->line,
                          .compilation = graph_of(boundary)->id});
        }
        Finding *finding =
            add_to_tally(&tallies.items[place->number - 1], kernels, boundary, report);
        if (report->facts)
            add_record(boundary, finding_add_record(finding));
    }
    map_free(&places);
    vec_free(&tallies);
}

static void print_forecast(const KernelReport *kernels, Screen *screen)
{
    const GraphModel *model = kernels->models.items[0];
    Buffer summary = {0};
    kernels_print_summary(kernels->graphs, 1, &summary);
    screen_paragraph(screen, 0, STYLE_BOLD, "%s: %s a call (predicted: %s, %s)",
                     buffer_text(&summary),
                     words_bytes(kernels->context, model->advisor.cost.bytes),
                     model->prediction.compilation.job.pipeline.name,
                     inductor_is_on_cpu(kernels->graphs) ? "CPU" : "GPU");
    buffer_free(&summary);
}

static void print_opening(const KernelReport *kernels, Report *report, Screen *screen)
{
    const InductorGraph *graphs = kernels->graphs;
    int count = kernels->graph_count;
    Buffer summary = {0};
    kernels_print_summary(graphs, count, &summary);
    screen_paragraph(screen, 0, STYLE_BOLD, "%s: %s (observed)",
                     count == 1 ? kernels_graph_name(report->context, graphs)
                                : words_count(report->context, count, "graph"),
                     buffer_text(&summary));
    buffer_free(&summary);
    if (!report->question)
        return;
    kernels_print_agreement(kernels, screen);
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
    if (!report->question && kernels->log)
        kernels_warnings(kernels->log, report);
    if (!kernels->has_nodes)
        return;
    Section *section =
        report_add_section(report, (Section){&fusion_topic, .describe = describe, kernels});
    kernels->is_brief = !report->question && !report->all && kernels->log;
    if (kernels->log)
        print_opening(kernels, report, &section->opening);
    else
        print_forecast(kernels, &section->opening);
    if (report->facts)
        add_facts(kernels, report->facts);
    add_boundaries(kernels, section, report);
    report->listing = kernels->log ? (Listing){kernels_list_groups, kernels, 2}
                                   : (Listing){kernels_list_costliest, kernels, 4};
}
