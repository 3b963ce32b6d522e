/* Says how the matched items differ, and which have no match. */
#include "analysis/diff/contrast.h"
#include "analysis/diff/internal.h"
#include "analysis/fusion/group.h"
#include "analysis/graph/effects.h"

typedef struct {
    Differ *differ;
    const Graph *old, *new;
    NodeId before, after; /* the pair in hand */
    Map firsts;           /* by likeness: one more than the place of the first such change */
    Hash *retyped; /* by value before: the likeness of the change that gave it another type */
} Lister;

/* Changes with one likeness are repeats. The message says what `detail` stands for. */
static Hash likeness_of(const Lister *lister, ChangeKind kind, Hash detail)
{
    Hash hash = hash_mix(kind, detail);
    for (int side = 0; side < SIDES; side++) {
        NodeId node = side == BEFORE ? lister->before : lister->after;
        hash = hash_mix(hash, differ_item(lister->differ, side, node)->op);
        hash = hash_mix(hash, flat_line_hash(lister->differ->flats[side].graph, node));
    }
    return hash;
}

static bool is_regrouped(const Lister *lister)
{
    const Differ *differ = lister->differ;
    return differ->regrouped[BEFORE][differ_item(differ, BEFORE, lister->before)->group] ||
           differ->regrouped[AFTER][differ_item(differ, AFTER, lister->after)->group];
}

static void PRINTF_LIKE(5)
    report(Lister *lister, ChangeKind kind, Hash likeness, bool with_group, const char *format, ...)
{
    Diff *diff = lister->differ->diff;
    /* Inductor's kernels hold copies and parts of nodes, which come and go with them. */
    with_group |= diff_has_kernels(diff) && is_regrouped(lister);
    Buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    vec_push(&diff->changes, (Change){kind,
                                      {lister->before, lister->after},
                                      context_take(lister->differ->context, &message),
                                      with_group});
    Hash key = hash_mix(hash_mix(likeness, kind), with_group);
    MapEntry *first = map_insert(&lister->firsts, &key, sizeof key);
    if (!first->number)
        first->number = diff->changes.count;
    diff->changes.items[first->number - 1].count++;
}

static const char *name_of(const Graph *graph, NodeId node)
{
    if (node_previous(graph, node) && node_next(graph, node))
        return node_op_name(graph, node);
    NodeId owner = block_owner(graph, node_block(graph, node));
    return owner ? context_printf(graph->context, "a block of %s", node_op_name(graph, owner))
                 : "the graph";
}

static const char *subject(const Lister *lister)
{
    return name_of(lister->new, lister->after);
}

static void compare_attribute(Lister *lister, const char *name)
{
    const Literal *old = node_attribute(lister->old, lister->before, name);
    const Literal *new = node_attribute(lister->new, lister->after, name);
    if (old && new &&strcmp(old->text, new->text) == 0)
        return;
    Context *context = lister->differ->context;
    Hash detail = hash_text(name);
    if (node_kind(lister->new, lister->after) != PRIM_GET_ATTR) /* which names the layer */
        detail = hash_mix(hash_mix(detail, hash_text(contrast_literal(context, old))),
                          hash_text(contrast_literal(context, new)));
    report(lister, CHANGE_ATTRIBUTE, likeness_of(lister, CHANGE_ATTRIBUTE, detail), false,
           "%s of %s is now %s, not %s", name, subject(lister), contrast_literal(context, new),
           contrast_literal(context, old));
}

static void compare_operators(Lister *lister)
{
    const Node *old = graph_node(lister->old, lister->before),
               *new = graph_node(lister->new, lister->after);
    if (old->op != new->op) {
        report(lister, CHANGE_OPERATOR, likeness_of(lister, CHANGE_OPERATOR, 0), false,
               "%s became %s", old->op->name, new->op->name);
        return;
    }
    for (int i = 0; i < old->attribute_count; i++)
        compare_attribute(lister, old->attributes[i].name);
    for (int i = 0; i < new->attribute_count; i++) {
        if (!node_attribute(lister->old, lister->before, new->attributes[i].name))
            compare_attribute(lister, new->attributes[i].name);
    }
}

static bool same_value(const Lister *lister, ValueId old, ValueId new)
{
    Differ *differ = lister->differ;
    NodeId a = flat_maker(&differ->flats[BEFORE], old), b = flat_maker(&differ->flats[AFTER], new);
    if (a || b)
        return b && differ->partners[BEFORE][a] == b &&
               graph_value(lister->old, old)->index == graph_value(lister->new, new)->index;
    return flat_leaf_hash(lister->old, old) == flat_leaf_hash(lister->new, new) &&
           !types_conflict(value_type(lister->old, old), value_type(lister->new, new));
}

/* The first input of the unmatched node that makes a value; else the value itself. */
static ValueId past_unmatched(const Differ *differ, int side, ValueId value)
{
    const Flat *flat = &differ->flats[side];
    NodeId maker = flat_maker(flat, value);
    bool passes = maker && !differ->partners[side][maker] && node_input_count(flat->graph, maker);
    return passes ? flat_input(flat, maker, 0) : value;
}

/* Whether the two differ only by a node put in or taken out between, which is its own change. */
static bool is_spliced(const Lister *lister, ValueId old, ValueId new)
{
    return same_value(lister, past_unmatched(lister->differ, BEFORE, old), new) ||
           same_value(lister, old, past_unmatched(lister->differ, AFTER, new));
}

static ValueId input_of(const Lister *lister, int side, int index)
{
    return flat_input(&lister->differ->flats[side], side == BEFORE ? lister->before : lister->after,
                      index);
}

static const char *input_noun(const Lister *lister)
{
    return node_next(lister->new, lister->after) ? "input" : "result";
}

static void report_input(Lister *lister, int index)
{
    ValueId old = input_of(lister, BEFORE, index), new = input_of(lister, AFTER, index);
    const char *was = contrast_value(lister->old, old), *is = contrast_value(lister->new, new);
    Context *context = lister->differ->context;
    bool constants = value_is_constant(lister->old, old) && value_is_constant(lister->new, new);
    const Type *old_type = value_type(lister->old, old), *new_type = value_type(lister->new, new);
    const char *contrast = was != is ? context_printf(context, "%s, not %s", is, was)
                           : constants && old_type != new_type
                               ? contrast_types(context, old_type, new_type)
                               : context_printf(context, "another %s", is);
    Hash detail = hash_mix(index, constants ? hash_text(contrast) : 0);
    report(lister, CHANGE_INPUT, likeness_of(lister, CHANGE_INPUT, detail), false,
           "%s %d of %s is now %s", input_noun(lister), index + 1, subject(lister), contrast);
}

static bool are_swapped(const Lister *lister, int i, int j)
{
    return same_value(lister, input_of(lister, BEFORE, i), input_of(lister, AFTER, j)) &&
           same_value(lister, input_of(lister, BEFORE, j), input_of(lister, AFTER, i));
}

static void compare_inputs(Lister *lister)
{
    int old_count = node_input_count(lister->old, lister->before);
    int new_count = node_input_count(lister->new, lister->after);
    IdList changed = {0};
    for (int i = 0; i < MIN(old_count, new_count); i++) {
        ValueId old = input_of(lister, BEFORE, i), new = input_of(lister, AFTER, i);
        if (!same_value(lister, old, new)) {
            if (!is_spliced(lister, old, new))
                vec_push(&changed, i);
        } else if (value_is_constant(lister->old, old) && value_is_constant(lister->new, new)) {
            differ_pair(lister->differ, value_node(lister->old, old), value_node(lister->new, new));
        }
    }
    Hash likeness = likeness_of(lister, CHANGE_INPUT, hash_mix(old_count, new_count));
    if (old_count != new_count) {
        if (graph_node(lister->old, lister->before)->op ==
            graph_node(lister->new, lister->after)->op)
            report(lister, CHANGE_INPUT, likeness, false, "%s now has %d %s%s, not %d",
                   subject(lister), new_count, input_noun(lister), new_count == 1 ? "" : "s",
                   old_count);
    } else if (changed.count == 2 && are_swapped(lister, changed.items[0], changed.items[1])) {
        report(lister, CHANGE_INPUT, likeness, false, "%ss %d and %d of %s are swapped",
               input_noun(lister), changed.items[0] + 1, changed.items[1] + 1, subject(lister));
    } else {
        FOR_EACH (index, &changed)
            report_input(lister, *index);
    }
    vec_free(&changed);
}

/* The likeness of a change of type that reaches the node's inputs, or zero. */
static Hash inherited_retyping(const Lister *lister, NodeId node)
{
    FOR_EACH_INPUT (input, lister->old, node) {
        Hash likeness = lister->retyped[flat_source(&lister->differ->flats[BEFORE], input)];
        if (likeness)
            return likeness;
    }
    return 0;
}

static void compare_outputs(Lister *lister)
{
    Context *context = lister->differ->context;
    int old_count = node_output_count(lister->old, lister->before);
    int new_count = node_output_count(lister->new, lister->after);
    bool is_head = !node_previous(lister->new, lister->after);
    const char *noun = is_head ? "input" : "output";
    if (old_count != new_count) {
        ChangeKind kind = is_head ? CHANGE_INPUT : CHANGE_TYPE;
        report(lister, kind, likeness_of(lister, kind, new_count), false,
               "%s now has %d %s%s, not %d", subject(lister), new_count, noun,
               new_count == 1 ? "" : "s", old_count);
    }
    NodeId owner = differ_item(lister->differ, BEFORE, lister->before)->parent;
    Hash inherited = inherited_retyping(lister, is_head && owner ? owner : lister->before);
    for (int i = 0; i < MIN(old_count, new_count); i++) {
        ValueId output = node_output(lister->old, lister->before, i);
        const Type *old = value_type(lister->old, output);
        const Type *new = value_type(lister->new, node_output(lister->new, lister->after, i));
        lister->retyped[output] = inherited;
        if (types_alike(old, new))
            continue;
        bool real = types_conflict(old, new);
        if (real && !inherited)
            lister->retyped[output] = likeness_of(lister, CHANGE_TYPE, is_head ? i : 0);
        const char *which = new_count == 1 ? context_printf(context, "the %s", noun)
                                           : context_printf(context, "%s %d", noun, i + 1);
        report(lister, CHANGE_TYPE, real ? lister->retyped[output] : 0,
               !real && is_regrouped(lister), "%s of %s is now %s%s", which, subject(lister),
               real ? "" : "known as ", contrast_types(context, old, new));
    }
}

static void compare_groups(Lister *lister, int old, int new)
{
    const Differ *differ = lister->differ;
    if (!is_regrouped(lister) || !node_does_work(lister->new, lister->after))
        return;
    const FusedGroup *from = old ? &differ->diff->groups[BEFORE].items[old - 1] : NULL;
    const FusedGroup *to = new ? &differ->diff->groups[AFTER].items[new - 1] : NULL;
    Hash likeness = likeness_of(lister, CHANGE_MOVED, hash_mix(!from, !to));
    if (from && to && differ->partners[BEFORE][from->node] != to->node)
        report(lister, CHANGE_MOVED, likeness, true, "%s moved from %s to %s", subject(lister),
               from->name, to->name);
    else if (from && !to)
        report(lister, CHANGE_MOVED, likeness, true, "%s moved out of %s", subject(lister),
               from->name);
    else if (to && !from)
        report(lister, CHANGE_MOVED, likeness, true, "%s moved into %s", subject(lister), to->name);
}

static void compare_places(Lister *lister)
{
    const Differ *differ = lister->differ;
    const Item *old = differ_item(differ, BEFORE, lister->before),
               *new = differ_item(differ, AFTER, lister->after);
    compare_groups(lister, old->group, new->group);
    if (!old->region != !new->region)
        report(lister, CHANGE_MOVED, !old->region, false, "%s moved %s a prim::DifferentiableGraph",
               subject(lister), old->region ? "out of" : "into");
    NodeId overtaken = differ->overtaken[lister->before];
    if (differ->partners[BEFORE][old->parent] != new->parent)
        report(lister, CHANGE_MOVED, likeness_of(lister, CHANGE_MOVED, 0), false,
               "%s moved from %s to %s", subject(lister), name_of(lister->old, old->parent),
               name_of(lister->new, new->parent));
    else if (overtaken)
        report(lister, CHANGE_MOVED,
               hash_mix(differ_item(differ, BEFORE, overtaken)->op,
                        flat_line_hash(lister->old, overtaken)),
               false, "%s now runs before %s, and their order matters", subject(lister),
               node_op_name(lister->old, overtaken));
}

static void report_unmatched(Lister *lister, int side, NodeId node)
{
    const Differ *differ = lister->differ;
    const Graph *graph = differ->flats[side].graph;
    const Item *item = differ_item(differ, side, node);
    /* A block comes and goes with its owner, unless that stays. */
    if (!node_next(graph, node) ||
        (!node_previous(graph, node) && !differ->partners[side][item->parent]))
        return;
    lister->before = side == BEFORE ? node : 0;
    lister->after = side == AFTER ? node : 0;
    ChangeKind kind = side == BEFORE ? CHANGE_REMOVED : CHANGE_ADDED;
    bool is_machinery = item->guarded || node_is_fusion_group(graph, node);
    report(lister, kind, likeness_of(lister, kind, 0),
           is_machinery && differ->diff->group_changes.count, "%s was %s", name_of(graph, node),
           side == BEFORE ? "removed" : "added");
}

/* Reports the additions from one place after up to the next matched item. */
static void report_additions(Lister *lister, int place)
{
    const IdList *order = &lister->differ->flats[AFTER].order;
    for (; place < order->count && !lister->differ->partners[AFTER][order->items[place]]; place++)
        report_unmatched(lister, AFTER, order->items[place]);
}

void differ_list_changes(Differ *differ)
{
    const Diff *diff = differ->diff;
    Lister lister = {differ, diff->graphs[BEFORE], diff->graphs[AFTER],
                     .retyped = NEW(Hash, diff->graphs[BEFORE]->values.count + 1)};
    FOR_EACH (node, &differ->flats[BEFORE].order) {
        NodeId partner = differ->partners[BEFORE][*node];
        if (!partner) {
            report_unmatched(&lister, BEFORE, *node);
            continue;
        }
        lister.before = *node;
        lister.after = partner;
        compare_operators(&lister);
        compare_inputs(&lister);
        compare_outputs(&lister);
        if (node_previous(diff->graphs[BEFORE], *node) && node_next(diff->graphs[BEFORE], *node))
            compare_places(&lister);
        report_additions(&lister, differ_item(differ, AFTER, partner)->place);
    }
    map_free(&lister.firsts);
    free(lister.retyped);
}
