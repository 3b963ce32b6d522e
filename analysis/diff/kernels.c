/* Where Inductor computes a node again, its copies look alike, and could be matched crosswise. So
 * kernels that hold the same work on both sides are matched first, as wholes. */
#include "analysis/diff/internal.h"
#include "analysis/diff/pairing.h"

static const char *kernel_key(const Differ *differ, int side, const FusedGroup *group)
{
    const Graph *graph = differ->diff->graphs[side];
    Hash hash = 0;
    FOR_EACH (node, &group->nodes) {
        hash = hash_mix(hash, differ_item(differ, side, *node)->op);
        hash = hash_mix(hash, differ->shared_nodes ? (Hash)node_first_origin(graph, *node)
                                                   : flat_line_hash(graph, *node));
    }
    return context_printf(differ->context, "%d %llx", group->nodes.count, (unsigned long long)hash);
}

void differ_find_same_kernels(const Differ *differ, IdList pairs[SIDES])
{
    const GroupList *groups = differ->diff->groups;
    Pairing pairing = pairing_new(groups[BEFORE].count, groups[AFTER].count);
    for (int side = 0; side < SIDES; side++) {
        FOR_EACH (group, &groups[side])
            vec_push(&pairing.keys[side],
                     group->is_inductors ? kernel_key(differ, side, group) : NULL);
    }
    pairing_match(&pairing);
    FOR_EACH (group, &groups[BEFORE]) {
        int partner = pairing.partners[BEFORE][group - groups[BEFORE].items];
        if (partner < 0)
            continue;
        FOR_EACH (node, &group->nodes)
            vec_push(&pairs[BEFORE], *node);
        FOR_EACH (node, &groups[AFTER].items[partner].nodes)
            vec_push(&pairs[AFTER], *node);
    }
    pairing_free(&pairing);
}

bool diff_has_kernels(const Diff *diff)
{
    for (int side = 0; side < SIDES; side++) {
        if (diff->groups[side].count && diff->groups[side].items->is_inductors)
            return true;
    }
    return false;
}
