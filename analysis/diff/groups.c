/* What became of the groups. Those that share operators, directly or through others, are a family,
 * and a family is one change unless it is the same group on both sides. */
#include "analysis/diff/internal.h"
#include "analysis/graph/effects.h"

enum { LIST_LIMIT = 4 }; /* of the operators or groups that a message names */

typedef struct {
    IdList groups[SIDES]; /* places in the two lists */
    IdList own[SIDES];    /* the operators that it has on that side alone */
} Family;

/* A group whose subgraph is missing has only itself to be matched by. */
static IdList members_of(const Differ *differ, int side, int place)
{
    const FusedGroup *group = &differ->diff->groups[side].items[place];
    bool is_item = differ_item(differ, side, group->node)->place;
    return is_item ? (IdList){(NodeId *)&group->node, 1} : group->nodes;
}

static void join(Differ *differ, Family *family, int side, int group)
{
    if (differ->regrouped[side][group])
        return;
    differ->regrouped[side][group] = true;
    vec_push(&family->groups[side], group - 1);
}

static void follow_members(Differ *differ, Family *family, int side, int place)
{
    IdList members = members_of(differ, side, place);
    FOR_EACH (node, &members) {
        int other = differ_item(differ, !side, differ->partners[side][*node])->group;
        if (other)
            join(differ, family, !side, other);
        else if (differ_item(differ, side, *node)->place)
            vec_push(&family->own[side], *node);
    }
}

static int compare_places(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static Family gather_family(Differ *differ, int first_side, int group)
{
    Family family = {0};
    join(differ, &family, first_side, group);
    int done[SIDES] = {0};
    while (done[BEFORE] < family.groups[BEFORE].count || done[AFTER] < family.groups[AFTER].count) {
        int side = done[BEFORE] < family.groups[BEFORE].count ? BEFORE : AFTER;
        follow_members(differ, &family, side, family.groups[side].items[done[side]++]);
    }
    for (int side = 0; side < SIDES; side++)
        vec_sort(&family.groups[side], compare_places);
    return family;
}

static GroupChangeKind kind_of(const Family *family)
{
    int before = family->groups[BEFORE].count, after = family->groups[AFTER].count;
    if (before == 0 || after == 0)
        return after ? GROUP_APPEARED : GROUP_DISAPPEARED;
    return before == after ? GROUP_CHANGED : before < after ? GROUP_SPLIT : GROUP_MERGED;
}

/* How many of a list are named. It is not cut for the sake of one. */
static int shown_of(int count)
{
    return count <= LIST_LIMIT + 1 ? count : LIST_LIMIT;
}

static void print_groups(const Differ *differ, const Family *family, int side, Buffer *out)
{
    int count = family->groups[side].count, shown = shown_of(count);
    for (int i = 0; i < shown; i++) {
        const FusedGroup *group = &differ->diff->groups[side].items[family->groups[side].items[i]];
        buffer_printf(out, "%s%s", i == 0 ? "" : i == count - 1 ? " and " : ", ", group->name);
        if (group->nodes.count == 0)
            continue;
        buffer_puts(out, " (");
        nodes_print_operators(differ->flats[side].graph, &group->nodes,
                              shown_of(group->nodes.count), out);
        buffer_putc(out, ')');
    }
    if (shown < count)
        buffer_printf(out, " and %d more groups", count - shown);
}

static const FusedGroup *first_group(const Differ *differ, const Family *family, int side)
{
    return &differ->diff->groups[side].items[family->groups[side].items[0]];
}

/* Whether it is one group on each side, and the same fuser's where that counts. */
static bool is_one_group(const Differ *differ, const Family *family)
{
    return family->groups[BEFORE].count == 1 && family->groups[AFTER].count == 1 &&
           (differ->diff->ignores_fusers ||
            node_kind(differ->diff->graphs[BEFORE], first_group(differ, family, BEFORE)->node) ==
                node_kind(differ->diff->graphs[AFTER], first_group(differ, family, AFTER)->node));
}

static const char *describe(const Differ *differ, const Family *family)
{
    static const char *const verbs[] = {[GROUP_APPEARED] = " appeared",
                                        [GROUP_DISAPPEARED] = " disappeared",
                                        [GROUP_CHANGED] = " became ",
                                        [GROUP_SPLIT] = " split into ",
                                        [GROUP_MERGED] = " merged into "};
    GroupChangeKind kind = kind_of(family);
    Buffer out = {0};
    print_groups(differ, family, kind == GROUP_APPEARED ? AFTER : BEFORE, &out);
    bool stays = is_one_group(differ, family);
    if (!stays)
        buffer_puts(&out, verbs[kind]);
    if (kind == GROUP_APPEARED || kind == GROUP_DISAPPEARED)
        return context_take(differ->context, &out);
    if (!stays)
        print_groups(differ, family, AFTER, &out);
    const char *joint = stays ? " " : ", and ";
    for (int side = AFTER; side >= BEFORE; side--) {
        if (family->own[side].count == 0)
            continue;
        buffer_printf(&out, "%s%s ", joint, side == AFTER ? "gained" : "lost");
        nodes_print_operators(differ->flats[side].graph, &family->own[side],
                              shown_of(family->own[side].count), &out);
        joint = ", and ";
    }
    return context_take(differ->context, &out);
}

/* Equal for the same change in another layer. */
static Hash likeness_of(const Differ *differ, const Family *family)
{
    Hash hash = 0;
    for (int side = 0; side < SIDES; side++) {
        const Graph *graph = differ->flats[side].graph;
        hash = hash_mix(hash, family->own[side].count);
        FOR_EACH (place, &family->groups[side]) {
            const FusedGroup *group = &differ->diff->groups[side].items[*place];
            Hash sum = node_kind(graph, group->node);
            FOR_EACH (node, &group->nodes)
                sum += hash_mix(differ_item(differ, side, *node)->op, flat_line_hash(graph, *node));
            hash += hash_mix(side, sum);
        }
    }
    return hash;
}

static void add_change(Differ *differ, const Family *family, Map *firsts)
{
    Diff *diff = differ->diff;
    Hash key = likeness_of(differ, family);
    MapEntry *first = map_insert(firsts, &key, sizeof key);
    if (!first->number)
        first->number = diff->group_changes.count + 1;
    vec_push(&diff->group_changes, (GroupChange){kind_of(family),
                                                 {family->groups[BEFORE], family->groups[AFTER]},
                                                 describe(differ, family)});
    diff->group_changes.items[first->number - 1].count++;
}

static bool pair_machinery(Differ *differ, NodeId before, NodeId after)
{
    return !differ_item(differ, BEFORE, before)->place &&
           !differ_item(differ, AFTER, after)->place && differ_pair(differ, before, after);
}

/* Two groups that are one another's match, with the machinery around them. */
static void pair_groups(Differ *differ, NodeId before, NodeId after)
{
    const Graph *old = differ->diff->graphs[BEFORE], *new = differ->diff->graphs[AFTER];
    if (!pair_machinery(differ, before, after))
        return;
    BlockId a = node_subgraph(old, before), b = node_subgraph(new, after);
    if (a && b) {
        differ_pair(differ, block_head(old, a), block_head(new, b));
        differ_pair(differ, block_tail(old, a), block_tail(new, b));
    }
    NodeId branches[] = {flat_branch_around(old, before), flat_branch_around(new, after)};
    if (pair_machinery(differ, branches[BEFORE], branches[AFTER]))
        pair_machinery(differ, node_guard_of_branch(old, branches[BEFORE]),
                       node_guard_of_branch(new, branches[AFTER]));
}

/* Groups with no operators have nothing to be linked by, and nothing to say. */
static bool is_unchanged(const Differ *differ, const Family *family)
{
    bool alone = family->groups[BEFORE].count + family->groups[AFTER].count == 1;
    return family->own[BEFORE].count + family->own[AFTER].count == 0 &&
           (alone || is_one_group(differ, family));
}

void differ_compare_groups(Differ *differ)
{
    /* `regrouped` first marks the groups that have found their family. */
    VEC(Family) families = {0};
    for (int side = 0; side < SIDES; side++) {
        for (int group = 1; group <= differ->diff->groups[side].count; group++) {
            if (!differ->regrouped[side][group])
                vec_push(&families, gather_family(differ, side, group));
        }
    }
    Map firsts = {0};
    FOR_EACH (family, &families) {
        if (family->groups[BEFORE].count == 1 && family->groups[AFTER].count == 1)
            pair_groups(differ, first_group(differ, family, BEFORE)->node,
                        first_group(differ, family, AFTER)->node);
        bool changed = !is_unchanged(differ, family);
        if (changed)
            add_change(differ, family, &firsts);
        for (int side = 0; side < SIDES; side++) {
            FOR_EACH (place, &family->groups[side])
                differ->regrouped[side][*place + 1] = changed;
            if (!changed)
                vec_free(&family->groups[side]);
            vec_free(&family->own[side]);
        }
    }
    map_free(&firsts);
    vec_free(&families);
}
