/* What gradients cost: a report, set against that of the same calls under torch.no_grad(). */
#include "analysis/explain/fusion/fusion_fixes.h"
#include "analysis/fusion/differentiable.h"

/* Unrolling makes copies of an operator, which may fare differently, so they are counted. */
static void count_fused(const FusionReport *report, int sign, int *by_origin, int origins)
{
    FOR_EACH (group, &report->groups) {
        FOR_EACH (node, &group->nodes) {
            NodeId origin = node_first_origin(report->compilation.graph, *node);
            if (origin < origins)
                by_origin[origin] += sign;
        }
    }
}

static const char *explain_loss(const Graph *graph, const Unfused *entry)
{
    if (!node_enclosing_group(graph, entry->node))
        return node_is_differentiable(graph, entry->node)
                   ? "with gradients only differentiable regions are fused, and it is in none"
                   : "it has no symbolic gradient, so autograd runs it on its own";
    return gradient_stood_in_for(graph->context, graph_node(graph, entry->node)->op)
               ? "with gradients it runs in this form, which saves more and does not fuse"
               : "what it would fuse with is outside its differentiable region";
}

static void blame_gradients(FusionReport *report, const FusionReport *without)
{
    const Graph *graph = report->compilation.graph;
    int origins = report->compilation.job.input->nodes.count;
    int *lost = NEW(int, origins);
    count_fused(without, 1, lost, origins);
    count_fused(report, -1, lost, origins);
    FOR_EACH (entry, &report->unfused) {
        NodeId origin = node_first_origin(graph, entry->node);
        if (origin >= origins || lost[origin]-- <= 0 || entry->verdict.reason == REASON_UNKNOWN)
            continue;
        *entry =
            (Unfused){entry->node, refuse(REASON_REQUIRES_GRAD, explain_loss(graph, entry), 0)};
    }
    free(lost);
}

void fusion_weigh_gradients(FusionReport *report)
{
    Job job = report->cleaned;
    job.pipeline.settings.no_grad = true;
    FusionReport without;
    Diagnostic ignored;
    if (fusion_report(&without, &job, NULL, &ignored)) {
        GradientCost *cost = &report->gradients;
        *cost = (GradientCost){true, without.fused_count - report->fused_count,
                               report->traffic.total - without.traffic.total};
        blame_gradients(report, &without);
        if (cost->operators > 0 || cost->bytes > 0)
            cost->fix = fix_from_trial(report, &without,
                                       "if this is inference, call it under torch.no_grad()",
                                       cost->bytes > 0);
    }
    fusion_report_free(&without);
}
