/* Following one node through a history. */
#include "analysis/explain/fusion/fusion_findings.h"
#include "analysis/graph/effects.h"
#include "analysis/view/history_state.h"
#include "ir/text/torchscript.h"

/* By node, the last that was made from it, since a node's result is made after what it needs. */
static NodeId *list_descendants(const Graph *graph)
{
    NodeId *descendants = NEW(NodeId, graph->nodes.count);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        for (NodeId origin = node; origin && node_kind(graph, node) != PRIM_CONSTANT;
             origin = graph_node(graph, origin)->origin)
            descendants[origin] = node;
    }
    return descendants;
}

NodeId history_follow(PassHistory *history, int from, NodeId node, int to)
{
    if (history->logged) {
        IdList linked = {0};
        history_links(history, from, node, to, &linked);
        node = linked.count ? linked.items[0] : 0;
        vec_free(&linked);
        return node;
    }
    if (!history->job.input) {
        for (; node && from < to; from++)
            node = state_of(history, from + 1)->after_of[node];
        for (; node && from > to; from--)
            node = state_of(history, from)->before_of[node];
        return node;
    }
    const Graph *source = history_graph(history, from), *target = history_graph(history, to);
    int shared = from != to && history->steps.items[from].is_predicted
                     ? MIN(history_shared_nodes(history), target->nodes.count)
                     : target->nodes.count;
    while (node >= shared)
        node = graph_node(source, node)->origin;
    if (!node || node_block(target, node))
        return node;
    NodeId *descendants = list_descendants(target), found = descendants[node];
    free(descendants);
    return found;
}

FusionReport *history_fusion(PassHistory *history)
{
    HistoryState *state = history->state;
    Diagnostic ignored;
    if (state->has_report == MAYBE) {
        state->has_report = tristate(
            state->reasons.input && fusion_report(&state->report, &state->reasons, NULL, &ignored));
        if (state->has_report == YES) {
            state->rewrites = rewrite_index(&state->report.compilation);
            state->descendants = list_descendants(state->report.compilation.graph);
        }
    }
    return state->has_report == YES ? &state->report : NULL;
}

/* The node that stands for it in the report's graph, or none. */
static NodeId reported_node(PassHistory *history, int step, NodeId node)
{
    const FusionReport *report = history_fusion(history);
    if (!report || !node)
        return 0;
    const Graph *graph = report->compilation.graph;
    if (!history->job.input) {
        node = history_follow(history, step, node, history->steps.count - 1);
        node = node ? history->state->link.matches[BEFORE][node] : 0;
    }
    int fused =
        history->job.input
            ? history_graph(history, history_find(history, stage_name(STAGE_FUSION)))->nodes.count
            : graph->nodes.count;
    while (node >= fused)
        node = graph_node(history_graph(history, step), node)->origin;
    if (!node || node_block(graph, node))
        return node;
    return node_is_tensor_operator(graph, node) ? history->state->descendants[node] : 0;
}

const Unfused *history_unfused(PassHistory *history, int step, NodeId node)
{
    NodeId reported = reported_node(history, step, node);
    return reported ? fusion_entry(history_fusion(history), reported) : NULL;
}

static void print_standing(PassHistory *history, int step, NodeId node, Screen *screen)
{
    const Graph *graph = history_graph(history, step);
    FusionReport *report = history_fusion(history);
    NodeId reported = reported_node(history, step, node);
    if (reported && fusion_entry(report, reported)) {
        fusion_print_entry(report, fusion_entry(report, reported), screen);
        return;
    }
    const char *place = words_node_place(graph, node);
    screen_paragraph(screen, 0, STYLE_BOLD, "%s%s%s", place, *place ? "  " : "",
                     node_op_name(graph, node));
    UserSources *sources = &history->state->sources;
    sources->context = graph->context;
    sources->dump = graph->source;
    user_source_print(sources, graph_node(graph, node)->location, screen);
    NodeId group = node_enclosing_group(graph, node);
    if (history_prediction(history))
        history_print_kernel(history, step, node, screen);
    else if (reported && report->standings[reported].group)
        screen_paragraph(screen, 2, STYLE_GOOD, "fused, in %s", fusion_unit(report, reported));
    else if (node_is_fusion_group(graph, node) || (group && node_is_fusion_group(graph, group)))
        screen_paragraph(screen, 2, STYLE_GOOD,
                         group ? "part of a fusion group"
                               : "a fusion group, which runs as one kernel");
    else if (!node_is_tensor_operator(graph, node))
        screen_paragraph(screen, 2, STYLE_PLAIN,
                         "not a tensor operator, so there is nothing to fuse");
    else
        screen_paragraph(screen, 2, STYLE_PLAIN,
                         report ? "gone before fusion: its history says where"
                                : "no reason is known: the graph could not be compiled");
}

void history_print_reason(PassHistory *history, int step, NodeId node, Screen *screen)
{
    if (history->logged) {
        logged_print_trail(history, step, node, screen);
        return;
    }
    print_standing(history, step, node, screen);
    const FusionReport *report = history_fusion(history);
    NodeId origin = node_first_origin(history_graph(history, step), node);
    if ((report || history_prediction(history)) && history->job.input &&
        origin < history->job.input->nodes.count)
        rewrites_print_for(&history->state->rewrites, origin, screen);
}

void history_print_changes(PassHistory *history, int step, NodeId node, Screen *screen)
{
    static const char *const verbs[] = {
        [MARK_ADDED] = "made", [MARK_REGROUPED] = "regrouped", [MARK_CHANGED] = "changed"};
    if (history->logged) {
        logged_print_trail(history, step, node, screen);
        return;
    }
    NodeId last = 0;
    for (int at = 0; at < history->steps.count && !history->steps.items[at].is_code; at++) {
        NodeId own = history_follow(history, step, node, at);
        const char *verb = at == 0 ? (own ? "read" : NULL)
                           : own   ? verbs[history_mark(history, at, own)]
                           : last  ? "removed"
                                   : NULL;
        last = own;
        if (!verb)
            continue;
        Buffer text = {0};
        if (own)
            torchscript_print_brief(history_graph(history, at), own, &text);
        screen_printf(screen, STYLE_BOLD, "%-16s ", history->steps.items[at].name);
        screen_printf(screen, STYLE_PLAIN, "%-10s%s", verb, buffer_text(&text));
        screen_newline(screen);
        buffer_free(&text);
    }
    if (last && history_prediction(history))
        history_print_kernel(history, step, node, screen);
}

void history_print_brief(PassHistory *history, int step, NodeId node, Buffer *out)
{
    if (history->logged)
        buffer_puts(out, history_nodes(history, step)->items[node].name);
    else
        torchscript_print_brief(history_graph(history, step), node, out);
}
