#include "analysis/explain/fusion/fusion_findings.h"

#include <math.h>

#include "analysis/compile/rewrites.h"
#include "analysis/explain/fusion/fusion_fixes.h"
#include "analysis/explain/fusion/kernel_summary.h"
#include "analysis/graph/weights.h"
#include "ir/text/scanner.h"
#include "ir/text/torchscript.h"

enum { NODE_TEXT_LIMIT = 72, REWRITE_LIMIT = 5 };

static Context *context_of(const FusionReport *report)
{
    return report->compilation.graph->context;
}

void fusion_print_headline(const FusionReport *report, Screen *screen)
{
    int groups = report->groups.count, total = report->fused_count + report->unfused.count;
    const char *operators = words_count(context_of(report), total, "tensor operator");
    const char *verb = report->is_supposed ? "would hold" : groups == 1 ? "holds" : "hold";
    if (groups)
        screen_printf(
            screen, STYLE_BOLD, "%s%s %s %d of %s", report->is_supposed ? "On a GPU, " : "",
            words_count(context_of(report), groups, "group"), verb, report->fused_count, operators);
    else if (total)
        screen_printf(screen, STYLE_BOLD, "%s, of %s",
                      report->is_supposed ? "On a GPU, nothing would fuse" : "Nothing fuses",
                      operators);
    else
        screen_printf(screen, STYLE_BOLD, "The graph has no tensor operators");
    screen_printf(screen, STYLE_PLAIN,
                  report->observed      ? " (as dumped; reasons by pipeline %s)"
                  : report->is_supposed ? " (pipeline %s, with --device cuda)"
                                        : " (pipeline %s)",
                  report->compilation.job.pipeline.name);
    screen_newline(screen);
}

static void print_gradients(const FusionReport *report, Screen *screen)
{
    const GradientCost *cost = &report->gradients;
    if (!cost->applies)
        return;
    Buffer text = {0};
    if (cost->operators == 0)
        buffer_puts(&text, "as many operators fuse as without");
    else
        buffer_printf(&text, "%d %s operator%s than without", abs(cost->operators),
                      cost->operators > 0 ? "fewer" : "more",
                      abs(cost->operators) == 1 ? " fuses" : "s fuse");
    if (cost->bytes != 0)
        buffer_printf(&text, ", and the forward pass moves %s %s",
                      words_bytes(context_of(report), fabs(cost->bytes)),
                      cost->bytes > 0 ? "more" : "less");
    screen_paragraph(screen, 0, STYLE_PLAIN, "With gradients, %s.", buffer_text(&text));
    if (cost->fix.message)
        fix_print(&cost->fix, 2, screen);
    buffer_free(&text);
}

/* The innermost module of a scope, with a * for each number if the layers are to look alike. */
static const char *module_of(const Graph *graph, NodeId node, bool any_layer)
{
    const char *scope = graph_node(graph, node)->scope;
    if (!scope)
        return NULL;
    const char *last = strrchr(scope, '/') ? strrchr(scope, '/') + 1 : scope;
    last = starts_with(last, "__module.") ? last + strlen("__module.") : scope;
    Buffer text = {0};
    for (const char *at = last; *at; at++) {
        bool in_number = any_layer && (at == last || strchr(".[", at[-1])) && is_digit(*at);
        buffer_putc(&text, in_number ? '*' : *at);
        at += in_number ? strspn(at, "0123456789") - 1 : 0;
    }
    return context_take(graph->context, &text);
}

/* "12 times in h.*.mlp, 19 MB" */
static void print_extent(const FusionReport *report, const IdList *entries, double cost,
                         Buffer *out)
{
    const Graph *graph = report->compilation.graph;
    NodeId first = report->unfused.items[entries->items[0]].node;
    const char *module = module_of(graph, first, entries->count > 1);
    bool elsewhere = false, alike = true;
    FOR_EACH (index, entries) {
        NodeId node = report->unfused.items[*index].node;
        elsewhere = elsewhere || (module && module_of(graph, node, entries->count > 1) != module);
        alike &= graph_node(graph, node)->op == graph_node(graph, first)->op;
    }
    module = alike && module && strcmp(module, "*") != 0 ? module : NULL;
    if (!alike)
        buffer_printf(out, "and %d more", entries->count - 1);
    else if (entries->count > 1)
        buffer_printf(out, "%d times%s", entries->count, module ? " " : "");
    if (module)
        buffer_printf(out, "in %s%s", module, elsewhere ? " and elsewhere" : "");
    if (cost > 0)
        buffer_printf(out, "%s%s", out->length ? ", " : "", words_bytes(context_of(report), cost));
}

/* The node's text, or only its operator where the line would not hold that. */
static const char *subject_of(const Graph *graph, NodeId node, size_t taken)
{
    Buffer text = {0};
    Screen clipped = {0};
    torchscript_print_brief(graph, node, &text);
    bool fits = taken + strlen("    ()") + MIN(text.length, NODE_TEXT_LIMIT) <= SCREEN_WIDTH;
    screen_clipped(&clipped, STYLE_PLAIN, fits ? text.data : node_op_name(graph, node),
                   NODE_TEXT_LIMIT);
    buffer_free(&text);
    return context_take(graph->context, &clipped.text);
}

/* Whether none of them ran, unless their reason says as much. */
static bool is_idle(const FusionReport *report, const IdList *entries)
{
    FOR_EACH (index, entries) {
        const Unfused *entry = &report->unfused.items[*index];
        if (report->traffic.nodes[entry->node].ran || entry->verdict.reason == REASON_UNPROFILED ||
            node_enclosing_group(report->compilation.graph, entry->node))
            return false;
    }
    return true;
}

/* `told` is the message of a fix that the answer has already, or NULL. */
static void add_fixes(FusionReport *report, Cause *cause, const char *told, Finding *finding)
{
    cause_try_fixes(report, cause);
    FOR_EACH (fix, &cause->fixes) {
        if (fix->message != told)
            vec_push(&finding->fixes, *fix);
    }
    if (cause->no_fix)
        vec_push(&finding->details, context_printf(context_of(report), "%s.", cause->no_fix));
}

static void describe_entries(FusionReport *report, const IdList *entries, Finding *finding)
{
    const Graph *graph = report->compilation.graph;
    const Unfused *entry = &report->unfused.items[entries->items[0]];
    const char *place = words_node_place(graph, entry->node);
    Buffer extent = {0};
    print_extent(report, entries, finding->cost.bytes, &extent);
    finding->subject = subject_of(graph, entry->node, strlen(place) + extent.length);
    finding->line = (UserLine){
        place, user_source_line(&report->sources, graph_node(graph, entry->node)->location)};
    finding->extent = extent.length ? context_take(graph->context, &extent) : NULL;
    finding->verdict = "not fused";
    finding->message = fusion_reason(report, entry);
    finding->key = reason_key(entry->verdict.reason);
    if (entry->before)
        vec_push(&finding->details, context_printf(graph->context, "It parts %s from %s.",
                                                   fusion_unit(report, entry->before),
                                                   fusion_unit(report, entry->after)));
    if (is_idle(report, entries))
        vec_push(&finding->details, "It does not run in this call.");
}

void fusion_print_entry(FusionReport *report, const Unfused *entry, Screen *screen)
{
    int32_t index = (int32_t)(entry - report->unfused.items);
    Finding finding = {.cost.bytes = entry->cost};
    describe_entries(report, &(IdList){&index, 1, 1}, &finding);
    add_fixes(report, &report->causes.items[entry->cause], NULL, &finding);
    finding_print(&finding, screen);
    finding_free(&finding);
}

static void describe_cause(Finding *finding)
{
    FusionReport *report = finding->section->analysis;
    Cause *cause = &report->causes.items[finding->item];
    bool is_json = finding->section->json;
    if (is_json) {
        FOR_EACH (index, &cause->entries)
            fusion_add_record(report, &report->unfused.items[*index], finding_add_record(finding));
    } else {
        describe_entries(report, &cause->entries, finding);
    }
    add_fixes(report, cause, is_json ? NULL : report->gradients.fix.message, finding);
}

static void add_causes(const FusionReport *fusion, Section *section, Report *report)
{
    static const char *const titles[] = {[CAUSE_STRANDED] = "Left alone as a result",
                                         [CAUSE_LIBRARY] = "Library calls, as expected",
                                         [CAUSE_FREE] = "Views and no-ops"};
    FOR_EACH (cause, &fusion->causes) {
        const Node *node =
            graph_node(fusion->compilation.graph, cause_example(fusion, cause)->node);
        report_add(report, (Finding){section,
                                     (int)(cause - fusion->causes.items),
                                     {.bytes = cause->cost},
                                     cause->entries.count,
                                     .name = operator_short_name(node->op),
                                     titles[cause->kind]});
    }
}

/* The scan meets splits from the bottom up. A dependency is told where its obstacle is. */
static void add_splits(const FusionReport *fusion, Section *section, Report *report)
{
    Finding *last = NULL;
    for (int i = fusion->splits.count - 1; i >= 0; i--) {
        const Remark *split = &fusion->splits.items[i];
        if (!report->all &&
            (split->verdict.reason == REASON_DEPENDENCY || fusion_is_routine(fusion, split)))
            continue;
        if (last && !report->all) {
            last->count++;
            continue;
        }
        Buffer text = {0};
        buffer_printf(&text, "%s stays apart from %s: ", fusion_unit(fusion, split->node),
                      fusion_unit(fusion, split->consumer));
        verdict_print(fusion->compilation.graph, split->verdict, &text);
        last = report_add(report,
                          (Finding){section, .tier = 1, .key = reason_key(split->verdict.reason),
                                    context_take(report->context, &text)});
    }
    if (last && last->count > 1)
        vec_push(&last->details,
                 context_printf(report->context,
                                last->count > 2
                                    ? "%d more pairs of groups stay apart (--all shows them)"
                                    : "%d more pair of groups stays apart (--all shows it)",
                                last->count - 1));
}

static void print_groups(const FusionReport *report, Screen *screen)
{
    const Graph *graph = report->compilation.graph;
    for (int i = 0; i < report->groups.count; i++) {
        const IdList *nodes = &report->groups.items[i].nodes;
        Buffer text = {0};
        if (nodes->count)
            buffer_printf(&text, "%s  ", words_node_place(graph, nodes->items[0]));
        nodes_print_operators(graph, nodes, nodes->count, &text);
        if (!report->observed && node_is_frozen(graph, report->groups.items[i].node))
            buffer_puts(&text, "  (run once)");
        screen_paragraph(screen, 0, STYLE_PLAIN, "group %d  %s", i,
                         nodes->count ? buffer_text(&text) : "(the dump leaves out its operators)");
        buffer_free(&text);
    }
}

/* Where the groups are too many, native's are counted by kind. */
static void list_groups(const void *analysis, int room, Screen *screen)
{
    const FusionReport *report = analysis;
    if (report->groups.count <= room)
        print_groups(report, screen);
    if (screen->text.length && screen_height(screen) <= room)
        return;
    buffer_truncate(&screen->text, 0);
    if (report->observed || !fusion_is_native(report))
        return;
    KernelSummary summary = kernel_summary_take(report->compilation.graph, &report->groups, NULL);
    kernel_summary_print(&summary, room, screen);
    if (screen_height(screen) > room)
        buffer_truncate(&screen->text, 0);
    vec_free(&summary);
}

Section *fusion_findings(FusionReport *fusion, cJSON *json, Report *report)
{
    Section *section = report_add_section(
        report, (Section){&fusion_topic, .is_compact = true, json, describe_cause, fusion});
    if (json) {
        fusion_add_facts(fusion, json);
        add_causes(fusion, section, report);
        return section;
    }
    fusion_print_headline(fusion, &section->opening);
    print_gradients(fusion, &section->opening);
    add_causes(fusion, section, report);
    add_splits(fusion, section, report);
    RewriteList rewrites = rewrites_collect(&fusion->compilation, 0, fusion->compilation.done);
    rewrites_print(report->context, &rewrites, report->all ? rewrites.count : REWRITE_LIMIT,
                   &report->remarks);
    vec_free(&rewrites);
    report->listing = (Listing){list_groups, fusion};
    return section;
}
