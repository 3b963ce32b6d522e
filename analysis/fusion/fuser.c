#include "analysis/fusion/fuser.h"

#include "analysis/fusion/group.h"
#include "analysis/graph/edit.h"

void fuser_begin(Fuser *fuser, Compilation *compilation, const FusionPolicy *policy)
{
    Graph *graph = compilation->graph;
    *fuser = (Fuser){compilation, graph, policy, .first_new = graph->nodes.count};
    vec_extend(&fuser->verdicts, graph->nodes.count);
    reorder_begin(&fuser->reorder, graph, compilation_alias_view(compilation));
}

bool fuser_owns(const Fuser *fuser, NodeId node)
{
    return node >= fuser->first_new && node_kind(fuser->graph, node) == fuser->policy->group_kind;
}

Verdict fuser_check_node(Fuser *fuser, NodeId node)
{
    if (node >= fuser->first_new)
        return fuser->policy->check_node(fuser, node);
    if (node_kind(fuser->graph, node) == fuser->policy->group_kind)
        return refuse(REASON_UNSUPPORTED_OP, "it was a group already", 0);
    Verdict *known = &fuser->verdicts.items[node];
    if (!known->why) {
        *known = fuser->policy->check_node(fuser, node);
        known->why = known->why ? known->why : "";
    }
    return *known;
}

Verdict fuser_check_merge(Fuser *fuser, NodeId consumer, NodeId producer)
{
    if (node_block(fuser->graph, consumer) != node_block(fuser->graph, producer))
        return refuse(REASON_DIFFERENT_BLOCK, "a group cannot reach into a branch or loop", 0);
    return fuser->policy->check_merge ? fuser->policy->check_merge(fuser, consumer, producer)
                                      : allow();
}

/* In a kernel, a cat is of no use without its list. */
static NodeId list_for(const Fuser *fuser, NodeId node)
{
    const Graph *graph = fuser->graph;
    if (node_subgraph(graph, node))
        return 0;
    if (!fuser->policy->takes_lists)
        return node_kind(graph, node) == ATEN_CAT &&
                       fuser->policy->group_kind != PRIM_DIFFERENTIABLE_GRAPH
                   ? value_made_by(graph, node_input(graph, node, 0), PRIM_LIST_CONSTRUCT)
                   : 0;
    FOR_EACH_INPUT (input, graph, node) {
        NodeId list = value_made_by(graph, input, PRIM_LIST_CONSTRUCT);
        if (list && type_holds_tensors(value_type(graph, input)) &&
            value_only_user(graph, input) == node &&
            node_block(graph, list) == node_block(graph, node))
            return list;
    }
    return 0;
}

NodeId fuser_group_alone(Fuser *fuser, NodeId node)
{
    NodeId list = fuser->policy->takes_lists ? list_for(fuser, node) : 0;
    bool is_beside = list && verdict_allows(reorder_move_before(&fuser->reorder, list, node));
    NodeId group = group_around(fuser->graph, node, fuser->policy->group_kind);
    if (is_beside)
        group_absorb(fuser->graph, group, list);
    return group;
}

static Verdict merge_if_movable(Fuser *fuser, NodeId *consumer, NodeId producer)
{
    Graph *graph = fuser->graph;
    Verdict verdict = reorder_move_before(&fuser->reorder, producer, *consumer);
    NodeId list = list_for(fuser, producer);
    if (list && verdict_allows(verdict))
        verdict = reorder_move_before(&fuser->reorder, list, producer);
    if (!verdict_allows(verdict))
        return verdict;
    if (!fuser_owns(fuser, *consumer))
        *consumer = group_around(graph, *consumer, fuser->policy->group_kind);
    group_absorb(graph, *consumer, producer);
    if (list)
        group_absorb(graph, *consumer, list);
    return verdict;
}

Verdict fuser_merge(Fuser *fuser, NodeId *consumer, NodeId producer)
{
    Verdict verdict = fuser_check_merge(fuser, *consumer, producer);
    return verdict_allows(verdict) ? merge_if_movable(fuser, consumer, producer) : verdict;
}

static int compare_latest_first(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    if (a->producer == b->producer)
        return a->input - b->input;
    return node_is_before(a->graph, a->producer, b->producer) ? 1 : -1;
}

static void list_candidates(Fuser *fuser, NodeId consumer)
{
    const Graph *graph = fuser->graph;
    fuser->candidates.count = 0;
    for (int i = 0; i < node_input_count(graph, consumer); i++) {
        NodeId producer = value_node(graph, node_input(graph, consumer, i));
        if (node_kind(graph, producer) != PRIM_CONSTANT &&
            node_kind(graph, producer) != PRIM_PARAM &&
            (fuser_owns(fuser, producer) || verdict_allows(fuser_check_node(fuser, producer))))
            vec_push(&fuser->candidates, (Candidate){graph, producer, i});
    }
    vec_sort(&fuser->candidates, compare_latest_first);
}

/* A group may be merged into another, but its nodes last. */
static NodeId lasting_node(const Fuser *fuser, NodeId node)
{
    const Graph *graph = fuser->graph;
    return fuser_owns(fuser, node)
               ? node_previous(graph, block_tail(graph, node_subgraph(graph, node)))
               : node;
}

/* A consumer tries its producers again after each merge, and in each scan. One that it needs
 * through a third node stays refused until that node joins either, and finding it again is a long
 * walk. */
static Verdict merge_unless_blocked(Fuser *fuser, NodeId *consumer, NodeId producer)
{
    const Graph *graph = fuser->graph;
    Verdict verdict = fuser_check_merge(fuser, *consumer, producer);
    if (!verdict_allows(verdict))
        return verdict;
    NodeId pair[] = {lasting_node(fuser, *consumer), lasting_node(fuser, producer)};
    const MapEntry *known = map_find(&fuser->obstacles, pair, sizeof pair);
    NodeId obstacle =
        known ? node_ancestor_in(graph, (NodeId)known->number, node_block(graph, producer)) : 0;
    if (obstacle && obstacle != producer && obstacle != *consumer)
        return reorder_refusal(obstacle);
    verdict = merge_if_movable(fuser, consumer, producer);
    if (verdict.reason == REASON_DEPENDENCY && verdict.obstacle)
        map_insert(&fuser->obstacles, pair, sizeof pair)->number =
            lasting_node(fuser, verdict.obstacle);
    return verdict;
}

static bool take_a_producer(Fuser *fuser, NodeId *consumer)
{
    int refusals = fuser->refused.count;
    list_candidates(fuser, *consumer);
    FOR_EACH (candidate, &fuser->candidates) {
        NodeId producer = candidate->producer;
        bool made_way =
            fuser->policy->make_way && fuser->policy->make_way(fuser, *consumer, producer);
        if (made_way)
            map_free(&fuser->obstacles);
        Verdict verdict = made_way ? allow() : merge_unless_blocked(fuser, consumer, producer);
        if (verdict_allows(verdict)) {
            fuser->refused.count = refusals;
            return true;
        }
        verdict.value = node_input(fuser->graph, *consumer, candidate->input);
        vec_push(&fuser->refused, (Remark){producer, *consumer, verdict});
    }
    return false;
}

void fuser_remark(Fuser *fuser, NodeId consumer, NodeId producer, ValueId link, Verdict verdict)
{
    const Graph *graph = fuser->graph;
    if (link) {
        producer = value_maker(graph, link);
        consumer = value_user_within(graph, link, consumer);
    }
    verdict.obstacle = lasting_node(fuser, verdict.obstacle);
    compilation_remark(fuser->compilation, lasting_node(fuser, producer),
                       lasting_node(fuser, consumer), verdict);
}

static void end_scan(Fuser *fuser)
{
    map_free(&fuser->obstacles);
    FOR_EACH (remark, &fuser->refused)
        fuser_remark(fuser, remark->consumer, remark->node, remark->verdict.value, remark->verdict);
}

void fuser_grow(Fuser *fuser, NodeId group)
{
    fuser->refused.count = 0;
    while (take_a_producer(fuser, &group))
        continue;
    end_scan(fuser);
}

void fuser_scan_quietly(Fuser *fuser, BlockId block)
{
    const Graph *graph = fuser->graph;
    for (bool changed = true; changed;) {
        changed = false;
        fuser->refused.count = 0;
        for (NodeId node = node_previous(graph, block_tail(graph, block));
             node != block_head(graph, block); node = node_previous(graph, node)) {
            /* Its list stands between it and its producers. */
            if (fuser->policy->takes_lists && list_for(fuser, node) &&
                verdict_allows(fuser_check_node(fuser, node)))
                node = fuser_group_alone(fuser, node);
            while (verdict_allows(fuser_check_node(fuser, node)) &&
                   fuser->policy->starts_group(fuser, node) && take_a_producer(fuser, &node))
                changed = true;
        }
    }
    map_free(&fuser->obstacles);
}

void fuser_scan(Fuser *fuser, BlockId block)
{
    fuser_scan_quietly(fuser, block);
    end_scan(fuser);
}

void fuser_descend(Fuser *fuser, BlockId block, void (*fuse)(Fuser *, BlockId))
{
    FOR_EACH_NODE (node, fuser->graph, block) {
        if (node_guard_of_branch(fuser->graph, node))
            continue;
        FOR_EACH_BLOCK (inner, fuser->graph, node)
            fuse(fuser, inner);
    }
}

static void finish_node(Graph *graph, NodeId node, void *state)
{
    Fuser *fuser = state;
    if (fuser_owns(fuser, node)) {
        group_seal(graph, node);
    } else if (node_is_tensor_operator(graph, node)) {
        Verdict verdict = fuser_check_node(fuser, node);
        if (verdict_allows(verdict))
            verdict = refuse(REASON_TOO_SMALL, "it has nothing to fuse with", 0);
        compilation_remark(fuser->compilation, node, 0, verdict);
    }
}

void fuser_end(Fuser *fuser)
{
    rewrite_each(fuser->graph, fuser->graph->root, finish_node, fuser);
    reorder_end(&fuser->reorder);
    vec_free(&fuser->verdicts);
    vec_free(&fuser->refused);
    vec_free(&fuser->candidates);
}
