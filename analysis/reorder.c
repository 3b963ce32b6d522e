#include "analysis/reorder.h"

static void collect_side_effects(Reorder *reorder)
{
    const Graph *graph = reorder->graph;
    for (BlockId block = 1; block < graph->blocks.count; block++) {
        if (!node_block(graph, block_head(graph, block)))
            continue;
        FOR_EACH_NODE (node, graph, block) {
            if (node_has_side_effects(graph, node))
                vec_push(&reorder->side_effects, node);
        }
    }
}

void reorder_begin(Reorder *reorder, Graph *graph, AliasView view)
{
    *reorder = (Reorder){.graph = graph};
    aliases_analyse(&reorder->aliases, graph, view);
    collect_side_effects(reorder);
}

static void walk_free(Walk *walk)
{
    vec_free(&walk->nodes);
    vec_free(&walk->locations);
    vec_free(&walk->members);
}

void reorder_end(Reorder *reorder)
{
    aliases_free(&reorder->aliases);
    walk_free(&reorder->forward);
    walk_free(&reorder->backward);
    vec_free(&reorder->side_effects);
    vec_free(&reorder->inputs);
    vec_free(&reorder->reads);
    vec_free(&reorder->writes);
}

/* Side effects never move, so their list stays sorted. */
static NodeId side_effect_between(const Reorder *reorder, NodeId first, NodeId last)
{
    const Graph *graph = reorder->graph;
    const IdList *effects = &reorder->side_effects;
    BlockId block = node_block(graph, first);
    int low = 0, high = effects->count;
    while (low < high) {
        int middle = (low + high) / 2;
        BlockId other = node_block(graph, effects->items[middle]);
        if (other == block ? node_is_before(graph, effects->items[middle], first) : other < block)
            low = middle + 1;
        else
            high = middle;
    }
    NodeId next = low < effects->count ? effects->items[low] : 0;
    return next && node_block(graph, next) == block && node_is_before(graph, next, last) ? next : 0;
}

static void gather(Reorder *reorder, NodeId node)
{
    const Graph *graph = reorder->graph;
    FOR_EACH_INPUT (input, graph, node) {
        vec_push(&reorder->inputs, input);
        if (reorder->aliases.any_writes)
            alias_reachable(&reorder->aliases, input, &reorder->reads);
    }
    if (reorder->aliases.any_writes)
        alias_writes(&reorder->aliases, node, &reorder->writes);
    if (reorder->writes.count && !reorder->writer)
        reorder->writer = node;
    FOR_EACH_BLOCK (block, graph, node) {
        FOR_EACH_NODE (inner, graph, block)
            gather(reorder, inner);
        gather(reorder, block_tail(graph, block));
    }
}

static void look_at(Reorder *reorder, NodeId node)
{
    reorder->inputs.count = reorder->reads.count = reorder->writes.count = 0;
    reorder->writer = 0;
    gather(reorder, node);
}

static void walk_begin(const Reorder *reorder, Walk *walk)
{
    vec_extend(&walk->nodes, reorder->graph->nodes.count);
    vec_extend(&walk->locations, reorder->aliases.locations.count);
    walk->members.count = 0;
    walk->stamp++;
}

static void mark_node(Walk *walk, NodeId node, NodeId writer)
{
    WalkMark *mark = &walk->nodes.items[node];
    /* A chain of plain data is the simpler story, so it wins over one through a write. */
    mark->writer = mark->node == walk->stamp && !mark->writer ? 0 : writer;
    mark->node = walk->stamp;
}

/* Adds the node that was last looked at. Going up, the set marks the nodes whose results it
 * needs; going down, its own. */
static void walk_add(Reorder *reorder, Walk *walk, NodeId node, NodeId writer)
{
    vec_push(&walk->members, node);
    if (walk == &reorder->forward) {
        mark_node(walk, node, writer);
    } else {
        FOR_EACH (input, &reorder->inputs)
            mark_node(walk, value_node(reorder->graph, *input), writer);
    }
    FOR_EACH (location, &reorder->reads)
        walk->locations.items[*location].read = walk->stamp;
    FOR_EACH (location, &reorder->writes) {
        walk->locations.items[*location].write = walk->stamp;
        walk->locations.items[*location].writer = reorder->writer;
    }
}

static bool marked(const Walk *walk, NodeId node, NodeId *writer)
{
    *writer = walk->nodes.items[node].writer;
    return walk->nodes.items[node].node == walk->stamp;
}

/* Whether the node that was last looked at must keep its order with the set. If a write is to
 * blame, `writer` names it. */
static bool walk_is_tied(const Reorder *reorder, const Walk *walk, NodeId node, NodeId *writer)
{
    if (walk == &reorder->forward) {
        FOR_EACH (input, &reorder->inputs) {
            if (marked(walk, value_node(reorder->graph, *input), writer))
                return true;
        }
    } else if (marked(walk, node, writer)) {
        return true;
    }
    FOR_EACH (location, &reorder->reads) {
        *writer = walk->locations.items[*location].writer;
        if (walk->locations.items[*location].write == walk->stamp)
            return true;
    }
    *writer = reorder->writer;
    FOR_EACH (location, &reorder->writes) {
        if (walk->locations.items[*location].read == walk->stamp)
            return true;
    }
    return false;
}

static Verdict refuse_for(NodeId obstacle, NodeId writer)
{
    if (writer)
        return (Verdict){REASON_MUTATION, "{node} writes in between", .obstacle = writer};
    return (Verdict){REASON_DEPENDENCY, "{node} must run in between", .obstacle = obstacle};
}

enum { FEW_USES = 32 }; /* reading more for each of them would be quadratic */

/* Whether it is plain that no node between the two depends on the producer, the usual case. */
static bool is_free_to_sink(Reorder *reorder, NodeId producer, NodeId consumer)
{
    const Graph *graph = reorder->graph;
    if (node_next(graph, producer) == consumer)
        return true;
    FOR_EACH (location, &reorder->reads) {
        if (reorder->aliases.locations.items[*location].written)
            return false;
    }
    FOR_EACH_OUTPUT (output, graph, producer) {
        if (value_use_count(graph, output) > FEW_USES)
            return false;
        FOR_EACH_USE (use, graph, output) {
            NodeId user =
                node_ancestor_in(graph, use_user(graph, use), node_block(graph, producer));
            if (node_is_before(graph, user, consumer))
                return false;
        }
    }
    return true;
}

/* Walks down from the producer, collecting what depends on it, and in step with that up from the
 * consumer, collecting what it needs. A node in both sets forbids the move. The upward walk only
 * makes that quick to find: a mask that every layer uses would otherwise cost a pass a layer. */
static Verdict check_sink(Reorder *reorder, NodeId producer, NodeId consumer)
{
    const Graph *graph = reorder->graph;
    Walk *forward = &reorder->forward, *backward = &reorder->backward;
    walk_begin(reorder, forward);
    look_at(reorder, producer);
    walk_add(reorder, forward, producer, 0);
    if (is_free_to_sink(reorder, producer, consumer))
        return allow();
    walk_begin(reorder, backward);
    look_at(reorder, consumer);
    walk_add(reorder, backward, consumer, 0);
    NodeId below = 0, above = 0;
    for (NodeId down = node_next(graph, producer), up = node_previous(graph, consumer);
         down != consumer; down = node_next(graph, down), up = node_previous(graph, up)) {
        look_at(reorder, down);
        if (walk_is_tied(reorder, forward, down, &above))
            walk_add(reorder, forward, down, above);
        look_at(reorder, up);
        if (!walk_is_tied(reorder, backward, up, &below))
            continue;
        /* Once the walks have crossed, a marked node is tied to both ends. */
        if (node_is_before(graph, down, up) ? walk_is_tied(reorder, forward, up, &above)
                                            : marked(forward, up, &above))
            return refuse_for(up, above ? above : below);
        walk_add(reorder, backward, up, below);
    }
    return allow();
}

static Verdict check_lift(Reorder *reorder, NodeId node, NodeId target)
{
    Walk *walk = &reorder->backward;
    walk_begin(reorder, walk);
    look_at(reorder, node);
    walk_add(reorder, walk, node, 0);
    for (NodeId up = node_previous(reorder->graph, node), writer = 0;;
         up = node_previous(reorder->graph, up)) {
        look_at(reorder, up);
        bool tied = walk_is_tied(reorder, walk, up, &writer);
        if (up == target)
            return tied ? refuse_for(vec_last(&walk->members), writer) : allow();
        if (tied)
            walk_add(reorder, walk, up, writer);
    }
}

Verdict reorder_check(Reorder *reorder, NodeId node, NodeId target)
{
    bool sinks = node_is_before(reorder->graph, node, target);
    NodeId effect = side_effect_between(reorder, sinks ? node : target, sinks ? target : node);
    if (effect)
        return (Verdict){REASON_SIDE_EFFECT, "{node} stands in between, and nothing moves past it",
                         .obstacle = effect};
    return sinks ? check_sink(reorder, node, target) : check_lift(reorder, node, target);
}

Verdict reorder_move_before(Reorder *reorder, NodeId node, NodeId target)
{
    Graph *graph = reorder->graph;
    Verdict verdict = reorder_check(reorder, node, target);
    if (!verdict_allows(verdict))
        return verdict;
    if (node_is_before(graph, node, target)) {
        NodeId after = node_next(graph, target);
        FOR_EACH (member, &reorder->forward.members)
            node_move_before(graph, *member, *member == node ? target : after);
    } else {
        FOR_EACH (member, &reorder->backward.members) {
            node_move_before(graph, *member, target);
            target = *member;
        }
    }
    return verdict;
}

bool reorder_gather(Reorder *reorder, IdList *nodes, int least)
{
    Graph *graph = reorder->graph;
    Walk *walk = &reorder->forward;
    walk_begin(reorder, walk);
    int met = 0, kept = 0, before_last = 0;
    for (NodeId node = nodes->items[0], writer = 0;
         met < nodes->count && !node_has_side_effects(graph, node); node = node_next(graph, node)) {
        look_at(reorder, node);
        bool tied = walk_is_tied(reorder, walk, node, &writer), listed = node == nodes->items[met];
        met += listed;
        if (listed && !tied) {
            nodes->items[kept++] = node;
            before_last = walk->members.count;
        }
        if (listed || tied)
            walk_add(reorder, walk, node, 0);
    }
    nodes->count = kept;
    if (kept < least)
        return false;
    NodeId last = vec_last(nodes), after = node_next(graph, last);
    for (int i = 0, next = 0; i < before_last; i++) {
        bool listed = walk->members.items[i] == nodes->items[next];
        next += listed;
        node_move_before(graph, walk->members.items[i], listed ? last : after);
    }
    return true;
}
