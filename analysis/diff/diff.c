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
    Differ differ = {diff, diff->graphs[BEFORE]->context, shared_nodes,
                     .overtaken = NEW(NodeId, diff->graphs[BEFORE]->nodes.count)};
    for (int side = 0; side < SIDES; side++) {
        differ.partners[side] = diff->matches[side] = NEW(NodeId, diff->graphs[side]->nodes.count);
        groups_collect(diff->graphs[side], &diff->groups[side]);
        differ.regrouped[side] = NEW(bool, diff->groups[side].count + 1);
        flat_build(&differ.flats[side], diff->graphs[side], &diff->groups[side]);
    }
    differ_match(&differ);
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
    *diff = (Diff){{before, after}};
    compare(diff, shared_nodes);
}

void diff_graphs_of_any_fuser(Diff *diff, const Graph *before, const Graph *after, int shared_nodes)
{
    *diff = (Diff){{before, after}, .ignores_fusers = true};
    compare(diff, shared_nodes);
}

void diff_free(Diff *diff)
{
    for (int side = 0; side < SIDES; side++) {
        free(diff->matches[side]);
        groups_free(&diff->groups[side]);
        FOR_EACH (change, &diff->group_changes)
            vec_free(&change->groups[side]);
    }
    vec_free(&diff->changes);
    vec_free(&diff->group_changes);
    *diff = (Diff){0};
}

int diff_count_own_changes(const Diff *diff)
{
    int count = 0;
    FOR_EACH (change, &diff->changes)
        count += !change->with_group;
    return count;
}
