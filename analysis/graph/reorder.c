#include "analysis/graph/reorder.h"

static void collect_side_effects(Reorder *reorder)
{
    const Graph *graph = reorder->graph;
    for (BlockId block = 1; block < graph->blocks.count; block++) {
        if (!node_block(graph, block_head(graph, block)))
            continue;
        FOR_EACH_NODE (node, graph, block) {
            bool is_passable = reorder->aliases.view == ALIASES_ACTUAL &&
                               graph_node(graph, node)->op->flags & OP_CHECKS;
            if (node_has_side_effects(graph, node) && !is_passable)
                vec_push(&reorder->side_effects, node);
        }
    }
}

void reorder_begin(Reorder *reorder, Graph *graph, AliasView view)
{
    *reorder = (Reorder){.graph = graph, .backward.ahead.latest_first = true};
    aliases_analyse(&reorder->aliases, graph, view);
    collect_side_effects(reorder);
}

static void walk_free(Walk *walk)
{
    vec_free(&walk->nodes);
    vec_free(&walk->locations);
    vec_free(&walk->members);
    vec_free(&walk->ahead.nodes);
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

static void walk_begin(const Reorder *reorder, Walk *walk, NodeId start, NodeId end)
{
    vec_extend(&walk->nodes, reorder->graph->nodes.count);
    vec_extend(&walk->locations, reorder->aliases.locations.count);
    walk->members.count = walk->ahead.nodes.count = 0;
    walk->stamp++;
    walk->at = start;
    walk->end = end;
    walk->visits_all = !end;
}

/* Steps to the next node that may be tied to the set, or to none if that is the end. */
static NodeId walk_next(const Reorder *reorder, Walk *walk)
{
    const Graph *graph = reorder->graph;
    NodeId next = walk->at;
    if (walk->visits_all)
        next = walk == &reorder->forward ? node_next(graph, next) : node_previous(graph, next);
    while (next == walk->at)
        next = node_queue_pop(&walk->ahead, graph);
    if (!next || next == walk->end)
        return 0;
    return walk->at = next;
}

static void walk_enqueue(Reorder *reorder, Walk *walk, NodeId node)
{
    const Walk *other = walk == &reorder->forward ? &reorder->backward : &reorder->forward;
    if (walk->nodes.items[node].queued == walk->stamp)
        return;
    walk->nodes.items[node].queued = walk->stamp;
    node_queue_push(&walk->ahead, reorder->graph, node);
    if (!reorder->meeting && other->nodes.items[node].queued == other->stamp)
        reorder->meeting = node;
}

enum { FEW_USES = 32 }; /* reading more for each of them would be quadratic */

/* Notes where the data of the node that was last looked at leads. */
static void walk_look_ahead(Reorder *reorder, Walk *walk, NodeId node)
{
    const Graph *graph = reorder->graph;
    BlockId block = node_block(graph, node);
    walk->visits_all |= reorder->writes.count > 0;
    FOR_EACH (location, &reorder->reads)
        walk->visits_all |= reorder->aliases.locations.items[*location].written;
    if (walk->visits_all)
        return;
    if (walk == &reorder->backward) {
        FOR_EACH (input, &reorder->inputs) {
            NodeId maker = value_node(graph, *input);
            if (node_block(graph, maker) == block && node_is_before(graph, walk->end, maker))
                walk_enqueue(reorder, walk, maker);
        }
        return;
    }
    FOR_EACH_OUTPUT (output, graph, node) {
        walk->visits_all |= value_use_count(graph, output) > FEW_USES;
        if (walk->visits_all || reorder->meeting)
            return;
        FOR_EACH_USE (use, graph, output) {
            NodeId user = node_ancestor_in(graph, use_user(graph, use), block);
            if (node_is_before(graph, user, walk->end))
                walk_enqueue(reorder, walk, user);
        }
    }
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
    walk_look_ahead(reorder, walk, node);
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

Verdict reorder_refusal(NodeId obstacle)
{
    return (Verdict){REASON_DEPENDENCY, "{node} must run in between", .obstacle = obstacle};
}

static Verdict refuse_for(NodeId obstacle, NodeId writer)
{
    if (writer)
        return (Verdict){REASON_MUTATION, "{node} writes in between", .obstacle = writer};
    return reorder_refusal(obstacle);
}

static void walk_add_start(Reorder *reorder, Walk *walk)
{
    look_at(reorder, walk->at);
    walk_add(reorder, walk, walk->at, 0);
}

/* Once all that depends on the producer is known, only that is left for the upward walk to meet. */
static Verdict check_dependants(Reorder *reorder)
{
    const Walk *forward = &reorder->forward, *backward = &reorder->backward;
    for (int i = forward->members.count - 1; i > 0; i--) {
        NodeId member = forward->members.items[i], below = 0;
        NodeId above = forward->nodes.items[member].writer;
        if (!node_is_before(reorder->graph, member, backward->at))
            continue;
        look_at(reorder, member);
        if (walk_is_tied(reorder, backward, member, &below))
            return refuse_for(member, above ? above : below);
    }
    return allow();
}

/* Walks down from the producer, collecting what depends on it, and in step with that up from the
 * consumer, collecting what it needs. A node in both sets forbids the move. The upward walk only
 * makes that quick to find: a mask that every layer uses would otherwise cost a pass a layer. */
static Verdict check_sink(Reorder *reorder)
{
    const Graph *graph = reorder->graph;
    Walk *forward = &reorder->forward, *backward = &reorder->backward;
    walk_add_start(reorder, backward);
    walk_add_start(reorder, forward);
    NodeId below = 0, above = 0;
    for (NodeId down; !reorder->meeting && (down = walk_next(reorder, forward));) {
        look_at(reorder, down);
        if (walk_is_tied(reorder, forward, down, &above))
            walk_add(reorder, forward, down, above);
        NodeId up = walk_next(reorder, backward);
        if (!up || reorder->meeting)
            continue;
        look_at(reorder, up);
        if (!walk_is_tied(reorder, backward, up, &below))
            continue;
        /* Once the walks have crossed, a marked node is tied to both ends. */
        if (node_is_before(graph, down, up) ? walk_is_tied(reorder, forward, up, &above)
                                            : marked(forward, up, &above))
            return refuse_for(up, above ? above : below);
        walk_add(reorder, backward, up, below);
    }
    return reorder->meeting ? reorder_refusal(reorder->meeting) : check_dependants(reorder);
}

static Verdict check_lift(Reorder *reorder)
{
    Walk *walk = &reorder->backward;
    NodeId writer = 0;
    walk_add_start(reorder, walk);
    for (NodeId up; (up = walk_next(reorder, walk));) {
        look_at(reorder, up);
        if (walk_is_tied(reorder, walk, up, &writer))
            walk_add(reorder, walk, up, writer);
    }
    look_at(reorder, walk->end);
    return walk_is_tied(reorder, walk, walk->end, &writer)
               ? refuse_for(vec_last(&walk->members), writer)
               : allow();
}

Verdict reorder_check(Reorder *reorder, NodeId node, NodeId target)
{
    bool sinks = node_is_before(reorder->graph, node, target);
    NodeId first = sinks ? node : target, last = sinks ? target : node;
    NodeId effect = side_effect_between(reorder, first, last);
    if (effect)
        return (Verdict){REASON_SIDE_EFFECT, "{node} stands in between, and nothing moves past it",
                         .obstacle = effect};
    walk_begin(reorder, &reorder->forward, first, last);
    walk_begin(reorder, &reorder->backward, last, first);
    reorder->meeting = 0;
    return sinks ? check_sink(reorder) : check_lift(reorder);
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
    walk_begin(reorder, walk, nodes->items[0], 0);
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
