/* Which item of one graph is which of the other.
 *
 * Searches of the whole graphs find pairs by their hashes. An edit spoils the forward hashes after
 * it and the backward ones before it, so rules then spread from each pair to its neighbours. A rule
 * runs only when all surer ones have nothing left to do, and sees each pair once. */
#include "analysis/diff/internal.h"

enum { FAR_USER_LIMIT = 32 }; /* keeps the look past a user from costing more than a constant */

/* What two items must have in common. */
typedef enum {
    BY_OP = 1 << 0,
    BY_LABEL = 1 << 1,
    BY_FORWARD = 1 << 2,
    BY_BACKWARD = 1 << 3,
    BY_AHEAD = 1 << 4,
    BY_BEHIND = 1 << 5,
    BY_WHOLE = 1 << 6,
    BY_LINE = 1 << 7,
    BY_ORIGIN = 1 << 8,
    BY_MATCHED_INPUTS = 1 << 9,
    ONLY_READY = 1 << 10, /* every input has its match */
    IN_ORDER = 1 << 11,   /* twins are paired as they come, rather than left alone */
} Likeness;

typedef enum { AMONG_INPUTS, AMONG_USERS, AMONG_FAR_USERS } Neighbours;

static const struct {
    Neighbours among;
    unsigned likeness;
} rules[] = {
    {AMONG_USERS, BY_LABEL | BY_MATCHED_INPUTS | ONLY_READY},
    {AMONG_INPUTS, BY_FORWARD},
    {AMONG_USERS, BY_WHOLE | BY_MATCHED_INPUTS},
    /* The rest may be wrong about an edited graph. */
    {AMONG_USERS, BY_LABEL | BY_MATCHED_INPUTS | BY_AHEAD},
    {AMONG_INPUTS, BY_LABEL},
    {AMONG_USERS, BY_OP | BY_MATCHED_INPUTS | BY_AHEAD},
    {AMONG_INPUTS, BY_OP},
    {AMONG_USERS, BY_OP | BY_MATCHED_INPUTS | BY_LINE},
    {AMONG_FAR_USERS, BY_LABEL | BY_AHEAD},
    {AMONG_USERS, BY_LABEL | BY_MATCHED_INPUTS | IN_ORDER},
    {AMONG_USERS, BY_OP | BY_MATCHED_INPUTS | IN_ORDER},
    {AMONG_FAR_USERS, BY_LABEL},
    {AMONG_USERS, BY_OP},
    /* These find an operator that took another's place. */
    {AMONG_INPUTS, BY_MATCHED_INPUTS | ONLY_READY},
    {AMONG_USERS, BY_MATCHED_INPUTS | BY_LINE | ONLY_READY},
};

enum { SURE_RULES = 3, SAME_OPERATOR_RULES = COUNT_OF(rules) - 2, ALL_RULES = COUNT_OF(rules) };

typedef struct {
    Hash key;
    int side, place;
    NodeId node;
} Candidate;

typedef VEC(Candidate) CandidateList;

typedef struct {
    Hash matched; /* the sum over its inputs that have a match */
    int waiting;  /* the number of the others */
} Inputs;

typedef struct {
    Differ *differ;
    Inputs *inputs[SIDES]; /* by node */
    IdList pairs;          /* their nodes before, as they were found */
    VEC(bool) settled; /* by pair: its neighbours have their matches, so no rule need look again */
    int seen[ALL_RULES]; /* how many of the pairs each rule has seen */
    CandidateList nearby;
} Matcher;

static bool pair_nodes(Matcher *matcher, NodeId before, NodeId after)
{
    if (!differ_pair(matcher->differ, before, after))
        return false;
    vec_push(&matcher->pairs, before);
    vec_push(&matcher->settled, false);
    for (int side = 0; side < SIDES; side++) {
        FOR_EACH_EDGE (edge, &matcher->differ->flats[side], side == BEFORE ? before : after) {
            matcher->inputs[side][edge->user].matched += hash_mix(before, edge->port);
            matcher->inputs[side][edge->user].waiting--;
        }
    }
    return true;
}

static void pair_blocks(Matcher *matcher, BlockId before, BlockId after)
{
    const Diff *diff = matcher->differ->diff;
    pair_nodes(matcher, block_head(diff->graphs[BEFORE], before),
               block_head(diff->graphs[AFTER], after));
    pair_nodes(matcher, block_tail(diff->graphs[BEFORE], before),
               block_tail(diff->graphs[AFTER], after));
}

static void pair(Matcher *matcher, NodeId before, NodeId after)
{
    const Diff *diff = matcher->differ->diff;
    if (!pair_nodes(matcher, before, after))
        return;
    for (BlockId old = 0, new = 0; (old = flat_next_block(diff->graphs[BEFORE], before, old)) &&
                                   (new = flat_next_block(diff->graphs[AFTER], after, new));)
        pair_blocks(matcher, old, new);
}

/* Heads and tails are matched with their owners, never alone. */
static bool is_free(const Matcher *matcher, int side, NodeId node)
{
    const Graph *graph = matcher->differ->flats[side].graph;
    return differ_item(matcher->differ, side, node)->place &&
           !matcher->differ->partners[side][node] && node_previous(graph, node) &&
           node_next(graph, node);
}

/* False if the item cannot be matched in this way. */
static bool key_of(const Matcher *matcher, int side, NodeId node, unsigned likeness, Hash *key)
{
    const Graph *graph = matcher->differ->flats[side].graph;
    const Item *item = differ_item(matcher->differ, side, node);
    const Inputs *inputs = &matcher->inputs[side][node];
    if (!is_free(matcher, side, node) || (likeness & ONLY_READY && inputs->waiting))
        return false;
    NodeId origin = likeness & BY_ORIGIN ? node_first_origin(graph, node) : 0;
    if (origin && origin >= matcher->differ->shared_nodes)
        return false;
    const Hash parts[] = {
        likeness & BY_OP ? item->op : 0,
        likeness & BY_LABEL ? item->label : 0,
        likeness & BY_FORWARD ? item->forward : 0,
        likeness & BY_BACKWARD ? item->backward : 0,
        likeness & BY_AHEAD ? item->ahead : 0,
        likeness & BY_BEHIND ? item->behind : 0,
        likeness & BY_WHOLE ? item->whole : 0,
        likeness & BY_LINE ? flat_line_hash(graph, node) : 0,
        likeness & BY_MATCHED_INPUTS ? inputs->matched : 0,
    };
    *key = origin;
    for (int i = 0; i < COUNT_OF(parts); i++)
        *key = hash_mix(*key, parts[i]);
    return true;
}

static void offer(const Matcher *matcher, CandidateList *list, int side, NodeId node,
                  unsigned likeness)
{
    Hash key;
    if (key_of(matcher, side, node, likeness, &key))
        vec_push(list,
                 (Candidate){key, side, differ_item(matcher->differ, side, node)->place, node});
}

static int compare_candidates(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->side != b->side ? a->side - b->side : a->place - b->place;
}

static void spread(Matcher *matcher, int rule_count);

/* The end of the run from `start` that has this key and side. */
static int run_end(const CandidateList *list, int start, Hash key, int side)
{
    while (start < list->count && list->items[start].key == key && list->items[start].side == side)
        start++;
    return start;
}

/* Pairs the candidates with equal keys. Each choice among twins is followed up with `rule_count`
 * rules before the next, so that what hangs on a twin goes with it. */
static void pair_candidates(Matcher *matcher, CandidateList *list, unsigned likeness,
                            int rule_count)
{
    vec_sort(list, compare_candidates);
    const Candidate *all = list->items;
    for (int old = 0, end; old < list->count; old = end) {
        int middle = run_end(list, old, all[old].key, BEFORE), new = middle;
        end = run_end(list, middle, all[old].key, AFTER);
        if (old == middle || new == end)
            continue;
        bool unique = all[old].node == all[middle - 1].node && all[new].node == all[end - 1].node;
        while ((unique || likeness & IN_ORDER) && old < middle && new < end) {
            if (!is_free(matcher, BEFORE, all[old].node)) {
                old++;
            } else if (!is_free(matcher, AFTER, all[new].node)) {
                new ++;
            } else {
                pair(matcher, all[old].node, all[new].node);
                spread(matcher, unique ? 0 : rule_count);
            }
        }
    }
}

static void pair_inputs(Matcher *matcher, NodeId before, NodeId after, unsigned likeness)
{
    const Flat *old = &matcher->differ->flats[BEFORE], *new = &matcher->differ->flats[AFTER];
    int count = MIN(node_input_count(old->graph, before), node_input_count(new->graph, after));
    for (int i = 0; i < count; i++) {
        NodeId a = flat_maker(old, flat_input(old, before, i));
        NodeId b = flat_maker(new, flat_input(new, after, i));
        Hash key_a, key_b;
        if (key_of(matcher, BEFORE, a, likeness, &key_a) &&
            key_of(matcher, AFTER, b, likeness, &key_b) && key_a == key_b)
            pair(matcher, a, b);
    }
}

/* Far users are one step further, past a node that may have been put in or taken out. */
static void offer_users(Matcher *matcher, int side, NodeId node, int rule)
{
    const Flat *flat = &matcher->differ->flats[side];
    FOR_EACH_EDGE (edge, flat, node) {
        offer(matcher, &matcher->nearby, side, edge->user, rules[rule].likeness);
        if (rules[rule].among != AMONG_FAR_USERS || !is_free(matcher, side, edge->user) ||
            flat->items[edge->user].users.count > FAR_USER_LIMIT)
            continue;
        FOR_EACH_EDGE (far, flat, edge->user)
            offer(matcher, &matcher->nearby, side, far->user, rules[rule].likeness);
    }
}

static bool has_free_neighbour(const Matcher *matcher, int side, NodeId node)
{
    const Flat *flat = &matcher->differ->flats[side];
    FOR_EACH_EDGE (edge, flat, node) {
        if (is_free(matcher, side, edge->user))
            return true;
    }
    for (int i = 0; i < node_input_count(flat->graph, node); i++) {
        if (is_free(matcher, side, flat_maker(flat, flat_input(flat, node, i))))
            return true;
    }
    return false;
}

static bool is_settled(Matcher *matcher, int place)
{
    bool *settled = &matcher->settled.items[place];
    return *settled ||
           (*settled = !has_free_neighbour(matcher, BEFORE, matcher->pairs.items[place]));
}

static void spread(Matcher *matcher, int rule_count)
{
    for (int rule = 0; rule < rule_count;) {
        if (matcher->seen[rule] == matcher->pairs.count) {
            rule++;
            continue;
        }
        if (is_settled(matcher, matcher->seen[rule])) {
            matcher->seen[rule]++;
            continue;
        }
        int known = matcher->pairs.count;
        NodeId before = matcher->pairs.items[matcher->seen[rule]++];
        NodeId after = matcher->differ->partners[BEFORE][before];
        if (rules[rule].among == AMONG_INPUTS) {
            pair_inputs(matcher, before, after, rules[rule].likeness);
        } else {
            matcher->nearby.count = 0;
            offer_users(matcher, BEFORE, before, rule);
            offer_users(matcher, AFTER, after, rule);
            pair_candidates(matcher, &matcher->nearby, rules[rule].likeness, 0);
        }
        if (matcher->pairs.count > known)
            rule = 0;
    }
}

static void search(Matcher *matcher, unsigned likeness, int rule_count)
{
    CandidateList list = {0};
    for (int side = 0; side < SIDES; side++) {
        FOR_EACH (node, &matcher->differ->flats[side].order)
            offer(matcher, &list, side, *node, likeness);
    }
    pair_candidates(matcher, &list, likeness, rule_count);
    vec_free(&list);
    spread(matcher, rule_count);
}

static void pair_by_provenance(Matcher *matcher)
{
    const Diff *diff = matcher->differ->diff;
    int count = MIN(matcher->differ->shared_nodes,
                    MIN(diff->graphs[BEFORE]->nodes.count, diff->graphs[AFTER]->nodes.count));
    for (NodeId node = 1; node < count; node++) {
        if (is_free(matcher, BEFORE, node) && is_free(matcher, AFTER, node))
            pair(matcher, node, node);
    }
    search(matcher, BY_ORIGIN | BY_FORWARD, 0);
    search(matcher, BY_ORIGIN | BY_OP, 0);
}

static void pair_same_kernels(Matcher *matcher)
{
    IdList pairs[SIDES] = {0};
    differ_find_same_kernels(matcher->differ, pairs);
    for (int i = 0; i < pairs[BEFORE].count; i++)
        pair(matcher, pairs[BEFORE].items[i], pairs[AFTER].items[i]);
    vec_free(&pairs[BEFORE]);
    vec_free(&pairs[AFTER]);
}

void differ_match(Differ *differ)
{
    Matcher matcher = {differ};
    for (int side = 0; side < SIDES; side++) {
        const Flat *flat = &differ->flats[side];
        matcher.inputs[side] = NEW(Inputs, flat->graph->nodes.count);
        FOR_EACH (node, &flat->order) {
            FOR_EACH_EDGE (edge, flat, *node)
                matcher.inputs[side][edge->user].waiting++;
        }
    }
    pair_blocks(&matcher, differ->diff->graphs[BEFORE]->root, differ->diff->graphs[AFTER]->root);
    pair_same_kernels(&matcher);
    if (differ->shared_nodes)
        pair_by_provenance(&matcher);
    /* An edit can give a node the hash of another by chance, so two signs go before one. */
    search(&matcher, BY_WHOLE, 0);
    search(&matcher, BY_FORWARD | BY_BACKWARD, 0);
    search(&matcher, BY_FORWARD | BY_AHEAD, 0);
    search(&matcher, BY_BACKWARD | BY_BEHIND, 0);
    search(&matcher, BY_BACKWARD | BY_MATCHED_INPUTS, 0);
    search(&matcher, BY_FORWARD, SURE_RULES);
    search(&matcher, BY_WHOLE | IN_ORDER, SURE_RULES);
    search(&matcher, BY_BACKWARD, SAME_OPERATOR_RULES);
    search(&matcher, BY_FORWARD | IN_ORDER, SAME_OPERATOR_RULES);
    search(&matcher, BY_LABEL | BY_AHEAD, SAME_OPERATOR_RULES);
    search(&matcher, BY_OP | BY_LINE, ALL_RULES);

    for (int side = 0; side < SIDES; side++)
        free(matcher.inputs[side]);
    vec_free(&matcher.pairs);
    vec_free(&matcher.settled);
    vec_free(&matcher.nearby);
}
