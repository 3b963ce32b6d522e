#include "analysis/explain/fusion/fusion_print.h"

#include <ctype.h>
#include <math.h>

#include "analysis/compile/rewrites.h"
#include "analysis/explain/fusion/fusion_fixes.h"
#include "analysis/explain/fusion/kernel_summary.h"
#include "analysis/explain/user_source.h"
#include "analysis/graph/weights.h"
#include "ir/text/torchscript.h"

enum { NODE_TEXT_LIMIT = 72, NAMED_OP_LIMIT = 5, REWRITE_LIMIT = 5 };

static Context *context_of(const FusionReport *report)
{
    return report->compilation.graph->context;
}

static const char *bytes_text(const FusionReport *report, double bytes)
{
    Buffer text = {0};
    buffer_byte_count(&text, bytes);
    return context_take(context_of(report), &text);
}

void fusion_print_headline(const FusionReport *report, Screen *screen)
{
    int groups = report->groups.count, total = report->fused_count + report->unfused.count;
    Buffer text = {0};
    const char *verb = report->is_supposed ? "would hold" : groups == 1 ? "holds" : "hold";
    buffer_puts(&text, report->is_supposed ? "On a GPU, " : "");
    if (groups) {
        buffer_count(&text, groups, "group");
        buffer_printf(&text, " %s %d of ", verb, report->fused_count);
    } else {
        buffer_puts(&text, report->is_supposed ? "nothing would fuse, of " : "Nothing fuses, of ");
    }
    buffer_count(&text, total, "tensor operator");
    screen_printf(screen, STYLE_BOLD, "%s",
                  total || groups ? buffer_text(&text) : "The graph has no tensor operators");
    screen_printf(screen, STYLE_PLAIN,
                  report->observed      ? " (as dumped; reasons by pipeline %s)"
                  : report->is_supposed ? " (pipeline %s, with --device cuda)"
                                        : " (pipeline %s)",
                  report->compilation.job.pipeline.name);
    screen_newline(screen);
    buffer_free(&text);
}

static void print_fix(Fix fix, Screen *screen)
{
    screen_paragraph(screen, 2, fix.verified ? STYLE_GOOD : STYLE_PLAIN, "Fix, %s: %s",
                     fix.verified ? "verified" : "may change results", fix.message);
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
                      bytes_text(report, fabs(cost->bytes)), cost->bytes > 0 ? "more" : "less");
    screen_paragraph(screen, 0, STYLE_PLAIN, "With gradients, %s.", buffer_text(&text));
    if (cost->fix.message)
        print_fix(cost->fix, screen);
    buffer_free(&text);
}

/* The innermost module of a scope, with a * for each number if the layers are to look alike. */
static const char *module_of(const Graph *graph, NodeId node, bool any_layer)
{
    const char *scope = graph_node(graph, node)->scope;
    if (!scope)
        return NULL;
    const char *last = strrchr(scope, '/') ? strrchr(scope, '/') + 1 : scope;
    last =
        strncmp(last, "__module.", strlen("__module.")) == 0 ? last + strlen("__module.") : scope;
    Buffer text = {0};
    for (const char *at = last; *at; at++) {
        bool in_number =
            any_layer && (at == last || strchr(".[", at[-1])) && isdigit((unsigned char)*at);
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
    bool elsewhere = false;
    FOR_EACH (index, entries)
        elsewhere = elsewhere || (module && module_of(graph, report->unfused.items[*index].node,
                                                      entries->count > 1) != module);
    bool alike = true;
    FOR_EACH (index, entries)
        alike = alike && graph_node(graph, report->unfused.items[*index].node)->op ==
                             graph_node(graph, first)->op;
    module = alike && module && strcmp(module, "*") != 0 ? module : NULL;
    if (!alike)
        buffer_printf(out, "and %d more", entries->count - 1);
    else if (entries->count > 1)
        buffer_printf(out, "%d times%s", entries->count, module ? " " : "");
    if (module)
        buffer_printf(out, "in %s%s", module, elsewhere ? " and elsewhere" : "");
    if (cost > 0)
        buffer_printf(out, "%s%s", out->length ? ", " : "", bytes_text(report, cost));
}

static void print_subject(const FusionReport *report, NodeId node, const char *extent,
                          Screen *screen)
{
    const Graph *graph = report->compilation.graph;
    Buffer place = {0}, text = {0};
    node_print_place(graph, node, &place);
    torchscript_print_brief(graph, node, &text);
    screen_printf(screen, STYLE_BOLD, "%s  ", buffer_text(&place));
    size_t taken = place.length + strlen(extent) + strlen("    ()");
    if (taken + MIN(text.length, NODE_TEXT_LIMIT) <= SCREEN_WIDTH)
        screen_clipped(screen, STYLE_PLAIN, buffer_text(&text), NODE_TEXT_LIMIT);
    else
        screen_printf(screen, STYLE_PLAIN, "%s", node_op_name(graph, node));
    if (*extent)
        screen_printf(screen, STYLE_NOTE, "  (%s)", extent);
    screen_newline(screen);
    buffer_free(&place);
    buffer_free(&text);

    UserSources sources = {graph->context, graph->source};
    user_source_print(&sources, graph_node(graph, node)->location, screen);
    user_sources_free(&sources);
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

/* `told` is a fix that the screen has already, or NULL. */
static void print_finding(FusionReport *report, const Unfused *entry, const IdList *entries,
                          double cost, const char *told, Screen *screen)
{
    Buffer extent = {0}, reason = {0};
    print_extent(report, entries, cost, &extent);
    print_subject(report, entry->node, buffer_text(&extent), screen);
    report_print_reason(report, entry, &reason);
    screen_paragraph(screen, 2, STYLE_PLAIN, "%s: %s  [%s]",
                     report_is_blind(report) ? "may or may not fuse" : "not fused",
                     buffer_text(&reason), reason_key(entry->verdict.reason));
    if (entry->before)
        screen_paragraph(screen, 2, STYLE_PLAIN, "It parts %s from %s.",
                         report_unit(report, entry->before), report_unit(report, entry->after));
    if (is_idle(report, entries))
        screen_paragraph(screen, 2, STYLE_PLAIN, "It does not run in this call.");
    Cause *cause = &report->causes.items[entry->cause];
    cause_try_fixes(report, cause);
    FOR_EACH (fix, &cause->fixes) {
        if (fix->message != told)
            print_fix(*fix, screen);
    }
    if (cause->no_fix)
        screen_paragraph(screen, 2, STYLE_PLAIN, "%s.", cause->no_fix);
    buffer_free(&extent);
    buffer_free(&reason);
}

void fusion_print_entry(FusionReport *report, const Unfused *entry, Screen *screen)
{
    int32_t index = (int32_t)(entry - report->unfused.items);
    print_finding(report, entry, &(IdList){&index, 1, 1}, entry->cost, NULL, screen);
}

typedef struct {
    const Operator *op;
    int count, first;
} Tally;

static int compare_tallies(const void *left, const void *right)
{
    const Tally *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : a->first - b->first;
}

/* "Library calls: 48 mm, 24 matmul", for the causes of one kind from `first` on. */
static void print_tally(const FusionReport *report, CauseKind kind, int first, const char *title,
                        Screen *screen)
{
    VEC(Tally) tallies = {0};
    Map places = {0};
    for (int i = first; i < report->causes.count; i++) {
        const Cause *cause = &report->causes.items[i];
        if (cause->kind != kind)
            continue;
        const Operator *op =
            graph_node(report->compilation.graph, cause_example(report, cause)->node)->op;
        MapEntry *place = map_insert(&places, op->name, strlen(op->name));
        if (!place->number) {
            vec_push(&tallies, (Tally){op, 0, i});
            place->number = tallies.count;
        }
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a new entry's number is 0 */
        tallies.items[place->number - 1].count += cause->entries.count;
    }
    vec_sort(&tallies, compare_tallies);
    Buffer text = {0};
    for (int i = 0; i < MIN(tallies.count, NAMED_OP_LIMIT); i++)
        buffer_printf(&text, "%s%d %s", i ? ", " : "", tallies.items[i].count,
                      operator_short_name(tallies.items[i].op));
    if (tallies.count)
        screen_paragraph(screen, 0, STYLE_DIM, "%s: %s%s", title, buffer_text(&text),
                         tallies.count > NAMED_OP_LIMIT ? ", ..." : "");
    buffer_free(&text);
    map_free(&places);
    vec_free(&tallies);
}

static void print_split(const FusionReport *report, const Remark *split, Screen *screen)
{
    Buffer why = {0};
    verdict_print(report->compilation.graph, split->verdict, &why);
    screen_paragraph(screen, 0, STYLE_PLAIN, "%s stays apart from %s: %s  [%s]",
                     report_unit(report, split->node), report_unit(report, split->consumer),
                     buffer_text(&why), reason_key(split->verdict.reason));
    buffer_free(&why);
}

/* The scan meets splits from the bottom up. A dependency is told where its obstacle is. */
static void print_splits(const FusionReport *report, bool all, Screen *screen)
{
    int count = 0;
    for (int i = report->splits.count - 1; i >= 0; i--) {
        const Remark *split = &report->splits.items[i];
        if (all || (split->verdict.reason != REASON_DEPENDENCY &&
                    !report_is_routine(report, split) && count++ == 0))
            print_split(report, split, screen);
    }
    if (count > 1)
        screen_paragraph(screen, 0, STYLE_DIM,
                         count > 2 ? "%d more pairs of groups stay apart (--all shows them)"
                                   : "%d more pair of groups stays apart (--all shows it)",
                         count - 1);
}

static void print_routine(const FusionReport *report, int first_unshown, bool all, Screen *screen)
{
    print_splits(report, all, screen);
    RewriteList rewrites = rewrites_collect(&report->compilation, 0, report->compilation.done);
    rewrites_print(context_of(report), &rewrites, all ? rewrites.count : REWRITE_LIMIT, screen);
    vec_free(&rewrites);
    if (all)
        return;
    print_tally(report, CAUSE_NOTABLE, first_unshown, "Cheaper causes (--all shows them)", screen);
    print_tally(report, CAUSE_STRANDED, 0, "Left alone as a result", screen);
    print_tally(report, CAUSE_LIBRARY, 0, "Library calls, as expected", screen);
    print_tally(report, CAUSE_FREE, 0, "Views and no-ops", screen);
}

static void print_groups(const FusionReport *report, Screen *screen)
{
    const Graph *graph = report->compilation.graph;
    for (int i = 0; i < report->groups.count; i++) {
        const IdList *nodes = &report->groups.items[i].nodes;
        Buffer text = {0};
        if (nodes->count)
            node_print_place(graph, nodes->items[0], &text);
        FOR_EACH (node, nodes)
            buffer_printf(&text, "%s%s", node == nodes->items ? "  " : ", ",
                          operator_short_name(graph_node(graph, *node)->op));
        if (!report->observed && node_is_frozen(graph, report->groups.items[i].node))
            buffer_puts(&text, "  (run once)");
        screen_paragraph(screen, 0, STYLE_PLAIN, "group %d  %s", i,
                         nodes->count ? buffer_text(&text) : "(the dump leaves out its operators)");
        buffer_free(&text);
    }
}

/* Appends a block after a blank line, if it has anything and leaves `spare` lines of the screen. */
static bool append_block(Screen *screen, Screen *block, int spare)
{
    bool fits =
        spare < 0 || screen_height(screen) + 1 + screen_height(block) + spare <= SCREEN_HEIGHT;
    if (fits && block->text.length) {
        screen_newline(screen);
        buffer_append(&screen->text, block->text.data, block->text.length);
    }
    buffer_truncate(&block->text, 0);
    return fits;
}

static void print_blind(const FusionReport *report, Screen *screen)
{
    Buffer count = {0};
    buffer_count(&count, report->unfused.count, "tensor operator");
    screen_printf(screen, STYLE_BOLD, "irscope cannot tell which kernels Inductor makes of %s",
                  buffer_text(&count));
    screen_printf(screen, STYLE_PLAIN, " (pipeline %s)", report->compilation.job.pipeline.name);
    screen_newline(screen);
    screen_paragraph(screen, 2, STYLE_PLAIN,
                     "Inductor's log tells, and this captures one: irwhy fusion -- python "
                     "your_script.py");
    screen_paragraph(screen, 2, STYLE_PLAIN,
                     "For the kernels that irscope itself would make, add --pipeline native.");
    buffer_free(&count);
}

void fusion_print(FusionReport *report, bool all, Screen *screen)
{
    if (report_is_blind(report) && report->unfused.count) {
        print_blind(report, screen);
        return;
    }
    Screen block = {.colored = screen->colored};
    print_routine(report, 0, false, &block);
    int spare = screen_height(&block) + 2; /* a blank line above, and the prompt below */
    buffer_truncate(&block.text, 0);

    fusion_print_headline(report, screen);
    print_gradients(report, screen);
    int next = 0;
    for (bool first = true; next < report->causes.count; next++) {
        const Cause *cause = &report->causes.items[next];
        if (cause->kind != CAUSE_NOTABLE && !all)
            continue;
        print_finding(report, cause_example(report, cause), &cause->entries, cause->cost,
                      report->gradients.fix.message, &block);
        if (!append_block(screen, &block, all || first ? -1 : spare))
            break;
        first = false;
    }
    print_routine(report, next, all, &block);
    append_block(screen, &block, -1);
    if (all || report->groups.count < SCREEN_HEIGHT)
        print_groups(report, &block);
    bool is_listed = block.text.length && append_block(screen, &block, all ? -1 : 1);
    if (!is_listed && !report->observed && report_is_native(report)) {
        KernelSummary summary =
            kernel_summary_take(report->compilation.graph, &report->groups, NULL);
        kernel_summary_print(&summary, SCREEN_HEIGHT - 2 - screen_height(screen), &block);
        append_block(screen, &block, 1);
        vec_free(&summary);
    }
    buffer_free(&block.text);
}
