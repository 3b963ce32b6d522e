/* Marking a picture with what the fuser refused, and why. */
#include "analysis/report/report.h"
#include "viz/picture.h"

/* Before the fuser has run, nothing has been refused. */
static bool has_fuser_run(const Picture *picture, const PassHistory *history, int step)
{
    FOR_EACH (cluster, &picture->clusters)
        if (cluster->kind == CLUSTER_GROUP)
            return true;
    int fusion = history_find(history, "fusion");
    return step >= (fusion < 0 ? history->steps.count - 1 : fusion);
}

static bool is_notable(const Unfused *entry)
{
    return entry && entry->kind == CAUSE_NOTABLE;
}

/* Whether the refusal of one end of an edge is what keeps it from the other. */
static bool keeps_from(const Unfused *entry, const Box *other, const Unfused *other_entry)
{
    if (!is_notable(entry))
        return false;
    if (entry->partner)
        return entry->partner == (other_entry ? other_entry->node : other->node);
    return !entry->acceptable &&
           (other->kind == BOX_FUSED || (other_entry && other_entry->acceptable));
}

static void mark_unfused(Picture *picture, PassHistory *history, int step,
                         const FusionReport *report)
{
    const Unfused **entries = NEW(const Unfused *, picture->boxes.count);
    for (int i = 1; i < picture->boxes.count; i++) {
        Box *box = &picture->boxes.items[i];
        if (box->kind == BOX_OPERATOR && box->node)
            entries[i] = history_unfused(history, step, box->node);
        if (!is_notable(entries[i]))
            continue;
        box->kind = BOX_REFUSED;
        box->remark = fusion_reason(report, entries[i]);
    }
    FOR_EACH (edge, &picture->edges) {
        const Unfused *from = entries[edge->from], *to = entries[edge->to];
        const Unfused *cause = keeps_from(from, &picture->boxes.items[edge->to], to)     ? from
                               : keeps_from(to, &picture->boxes.items[edge->from], from) ? to
                                                                                         : NULL;
        if (cause && edge->kind == EDGE_DATA) {
            edge->kind = EDGE_REFUSED;
            edge->remark = reason_key(cause->verdict.reason);
        }
    }
    free(entries);
}

/* The cluster of a group, or the one that an operator stands in; or 0. */
static int cluster_around(const Picture *picture, NodeId node)
{
    if (node >= picture->box_of.count)
        return 0;
    int own = picture->cluster_of.items[node];
    return own ? own : picture->boxes.items[picture->box_of.items[node]].cluster;
}

static void mark_splits(Picture *picture, const FusionReport *report)
{
    Map splits = {0};
    FOR_EACH (split, &report->splits) {
        int ends[] = {cluster_around(picture, split->node),
                      cluster_around(picture, split->consumer)};
        if (ends[0] && ends[1] && ends[0] != ends[1] && !fusion_is_routine(report, split))
            map_insert(&splits, ends, sizeof ends)->pointer = split;
    }
    FOR_EACH (edge, &picture->edges) {
        int ends[] = {picture->boxes.items[edge->from].cluster,
                      picture->boxes.items[edge->to].cluster};
        const MapEntry *entry = map_find(&splits, ends, sizeof ends);
        if (!entry)
            continue;
        edge->kind = EDGE_REFUSED;
        edge->remark =
            words_verdict(report->compilation.graph, ((const Remark *)entry->pointer)->verdict);
    }
    map_free(&splits);
}

/* Only the finished schedule has refusals. Each is written on the first edge that it cuts. */
static void mark_kernels(Picture *picture, const KernelGraph *kernels, bool is_finished)
{
    FOR_EACH (box, &picture->boxes) {
        const char *fallback = kernel_graph_fallback(kernels, box->node);
        if (fallback) {
            box->kind = BOX_REFUSED;
            box->remark = context_printf(picture->context, "falls back: %s", fallback);
        } else if (kernel_graph_repeats(kernels, box->node)) {
            box->kind = BOX_REPEATED;
        }
    }
    Map told = {0};
    FOR_EACH (edge, &picture->edges) {
        NodeId ends[] = {picture->clusters.items[picture->boxes.items[edge->from].cluster].node,
                         picture->clusters.items[picture->boxes.items[edge->to].cluster].node};
        const char *refusal = is_finished && ends[0] && ends[1] && ends[0] != ends[1]
                                  ? kernel_graph_refusal(kernels, ends[0], ends[1])
                                  : NULL;
        edge->kind = refusal ? EDGE_REFUSED : edge->kind;
        if (refusal && !map_insert(&told, ends, sizeof ends)->number++)
            edge->remark = refusal;
    }
    map_free(&told);
}

void picture_add_reasons(Picture *picture, PassHistory *history, int step)
{
    if (history_kernels(history, step))
        mark_kernels(picture, history_kernels(history, step),
                     step >= history_find(history, "fusion"));
    const FusionReport *report =
        has_fuser_run(picture, history, step) ? history_fusion(history) : NULL;
    if (!report)
        return;
    mark_unfused(picture, history, step, report);
    /* A log's steps are read one by one, so their ids are not the report's. */
    if (history->job.input)
        mark_splits(picture, report);
}
