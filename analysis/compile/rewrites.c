#include "analysis/compile/rewrites.h"

static Rewrite *find_like(const RewriteList *list, const Rewrite *like)
{
    FOR_EACH (known, list) {
        if (known->what == like->what && known->op == like->op)
            return known;
    }
    return NULL;
}

/* It goes by the operator that the user wrote. */
static void add_remark(RewriteList *list, const Compilation *compilation, const Remark *remark)
{
    const Graph *input = compilation->job.input;
    if (!verdict_allows(remark->verdict) || !remark->verdict.why)
        return;
    NodeId origin = node_first_origin(compilation->graph, remark->node);
    Rewrite rewrite = {
        compilation->schedule.steps[remark->step].name,
        node_op_name(origin < input->nodes.count ? input : compilation->graph, origin),
        remark->verdict.why, 1};
    Rewrite *known = find_like(list, &rewrite);
    if (known)
        known->count++;
    else
        vec_push(list, rewrite);
}

/* The pieces of one of the user's operators count once. */
static bool repeats_origin(const Compilation *compilation, const Remark *remark)
{
    const Graph *graph = compilation->graph;
    return remark > compilation->remarks.items && remark[-1].verdict.why == remark->verdict.why &&
           node_first_origin(graph, remark[-1].node) == node_first_origin(graph, remark->node);
}

RewriteList rewrites_collect(const Compilation *compilation, int first, int end)
{
    RewriteList list = {0};
    FOR_EACH (remark, &compilation->remarks) {
        if (remark->step >= first && remark->step < end && !repeats_origin(compilation, remark))
            add_remark(&list, compilation, remark);
    }
    return list;
}

int rewrites_count(const RewriteList *list, const Rewrite *like)
{
    const Rewrite *known = find_like(list, like);
    return known ? known->count : 0;
}

const char *rewrite_text(Context *context, const Rewrite *rewrite)
{
    return context_printf(
        context, "%s: %s%s: %s", rewrite->pass, rewrite->op,
        rewrite->count > 1 ? context_printf(context, " (%d times)", rewrite->count) : "",
        rewrite->what);
}

void rewrites_print(Context *context, const RewriteList *list, int limit, Screen *screen)
{
    int shown = list->count <= limit + 1 ? list->count : limit;
    for (int i = 0; i < shown; i++)
        screen_hanging(screen, 4, STYLE_PLAIN, rewrite_text(context, &list->items[i]));
    if (shown < list->count)
        screen_paragraph(screen, 0, STYLE_DIM, "%d more remarks of passes (--all shows them)",
                         list->count - shown);
}

RewriteIndex rewrite_index(const Compilation *compilation)
{
    const RemarkList *remarks = &compilation->remarks;
    RewriteIndex index = {compilation, NEW(int, compilation->graph->nodes.count),
                          NEW(int, remarks->count)};
    for (int i = remarks->count - 1; i >= 0; i--) {
        if (repeats_origin(compilation, &remarks->items[i]))
            continue;
        int *first = &index.first[node_first_origin(compilation->graph, remarks->items[i].node)];
        index.next[i] = *first;
        *first = i + 1;
    }
    return index;
}

void rewrite_index_free(RewriteIndex *index)
{
    free(index->first);
    free(index->next);
}

void rewrites_print_for(const RewriteIndex *index, NodeId node, Screen *screen)
{
    const Compilation *compilation = index->compilation;
    RewriteList list = {0};
    for (int at = index->first[node_first_origin(compilation->graph, node)]; at;
         at = index->next[at - 1])
        add_remark(&list, compilation, &compilation->remarks.items[at - 1]);
    rewrites_print(compilation->graph->context, &list, list.count, screen);
    vec_free(&list);
}
