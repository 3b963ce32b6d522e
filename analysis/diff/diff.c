#include "analysis/diff/internal.h"

bool differ_pair(Differ *differ, NodeId before, NodeId after)
{
    if (!before || !after || differ->partners[BEFORE][before] || differ->partners[AFTER][after])
        return false;
    differ->partners[BEFORE][before] = after;
    differ->partners[AFTER][after] = before;
    return true;
}

static void compare(Diff *diff, int shared_nodes)
{
    const Graph *before = diff->before, *after = diff->after;
    diff->after_of = NEW(NodeId, before->nodes.count);
    diff->before_of = NEW(NodeId, after->nodes.count);
    groups_collect(before, &diff->groups_before);
    groups_collect(after, &diff->groups_after);
    Differ differ = {diff, before->context, .partners = {diff->after_of, diff->before_of},
                     .regrouped = {NEW(bool, diff->groups_before.count + 1),
                                   NEW(bool, diff->groups_after.count + 1)},
                     .overtaken = NEW(NodeId, before->nodes.count)};
    flat_build(&differ.flats[BEFORE], before, &diff->groups_before);
    flat_build(&differ.flats[AFTER], after, &diff->groups_after);

    differ_match(&differ, shared_nodes);
    differ_compare_groups(&differ);
    differ_compare_order(&differ);
    differ_list_changes(&differ);

    for (int side = 0; side < SIDES; side++) {
        flat_free(&differ.flats[side]);
        free(differ.regrouped[side]);
    }
    free(differ.overtaken);
}

void diff_graphs(Diff *diff, const Graph *before, const Graph *after, int shared_nodes)
{
    *diff = (Diff){before, after};
    compare(diff, shared_nodes);
}

void diff_graphs_of_any_fuser(Diff *diff, const Graph *before, const Graph *after, int shared_nodes)
{
    *diff = (Diff){before, after, .ignores_fusers = true};
    compare(diff, shared_nodes);
}

void diff_free(Diff *diff)
{
    free(diff->after_of);
    free(diff->before_of);
    groups_free(&diff->groups_before);
    groups_free(&diff->groups_after);
    vec_free(&diff->changes);
    FOR_EACH (change, &diff->group_changes) {
        vec_free(&change->before);
        vec_free(&change->after);
    }
    vec_free(&diff->group_changes);
    *diff = (Diff){0};
}
