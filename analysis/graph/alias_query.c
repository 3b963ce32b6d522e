/* Questions about memory, answered from a finished analysis. */
#include "analysis/graph/alias.h"

const Type *alias_wildcard_key(const Aliases *aliases, const Type *type)
{
    return type_erase(aliases->graph->context,
                      type->kind == TYPE_OPTIONAL ? type->elements[0] : type);
}

bool alias_sees_through(const Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    OpKind kind = node_kind(graph, node);
    if (kind != PRIM_LIST_CONSTRUCT && kind != PRIM_TUPLE_CONSTRUCT)
        return false;
    NodeId user = value_only_user(graph, node_output(graph, node, 0));
    if (kind == PRIM_TUPLE_CONSTRUCT || !user)
        return user == block_tail(graph, graph->root);
    const Overload *overload = node_overload(graph, user);
    Rule rule = overload ? overload->row->rule : RULE_COUNT;
    return rule == RULE_CAT || rule == RULE_STACK ||
           rule == (aliases->view == ALIASES_ACTUAL ? RULE_EINSUM : RULE_BROADCAST);
}

static IdList *cleared_scratch(Aliases *aliases)
{
    aliases->scratch.count = 0;
    return &aliases->scratch;
}

const LocationSet *alias_locations(const Aliases *aliases, ValueId value)
{
    static const LocationSet none;
    return value < aliases->sets.count ? &aliases->sets.items[value] : &none;
}

static void append_merged(const Aliases *aliases, ValueId value, IdList *locations)
{
    const LocationSet *set = alias_locations(aliases, value);
    for (int i = 0; i < set->count; i++)
        vec_push(locations, aliases->locations.items[set->items[i]].merged);
}

static void append_contents(const Aliases *aliases, const Type *type, IdList *locations)
{
    if (type->kind == TYPE_NAMED || type->kind == TYPE_ANY) {
        FOR_EACH (wildcard, &aliases->all_wildcards)
            vec_push(locations, *wildcard);
        return;
    }
    for (int i = 0; i < type->element_count; i++) {
        const Type *key = alias_wildcard_key(aliases, type->elements[i]);
        const MapEntry *entry = map_find(&aliases->wildcards, &key, sizeof(const Type *));
        if (entry && type->kind != TYPE_OPTIONAL)
            vec_push(locations, (LocationId)entry->number);
        append_contents(aliases, type->elements[i], locations);
    }
}

void alias_reachable(const Aliases *aliases, ValueId value, IdList *locations)
{
    const Graph *graph = aliases->graph;
    append_merged(aliases, value, locations);
    if (value_is_tensor(graph, value) || !alias_locations(aliases, value)->count)
        return;
    if (!alias_sees_through(aliases, value_node(graph, value))) {
        append_contents(aliases, value_type(graph, value), locations);
        return;
    }
    FOR_EACH_INPUT (element, graph, value_node(graph, value))
        alias_reachable(aliases, element, locations);
}

void alias_writes(const Aliases *aliases, NodeId node, IdList *locations)
{
    const Graph *graph = aliases->graph;
    if (node_is_foreign(graph, node)) {
        FOR_EACH_INPUT (input, graph, node)
            alias_reachable(aliases, input, locations);
        return;
    }
    for (uint32_t lists = node_written_lists(graph, node); lists; lists &= lists - 1)
        alias_reachable(aliases, node_input(graph, node, __builtin_ctz(lists)), locations);
    append_merged(aliases, node_written_input(graph, node), locations);
    uint32_t updated = aliases->view == ALIASES_ACTUAL ? node_updated_inputs(graph, node) : 0;
    for (; updated; updated &= updated - 1)
        append_merged(aliases, node_input(graph, node, __builtin_ctz(updated)), locations);
}

static const Location *merged_location(const Aliases *aliases, LocationId location)
{
    return &aliases->locations.items[aliases->locations.items[location].merged];
}

bool alias_is_written(const Aliases *aliases, ValueId value)
{
    const LocationSet *set = alias_locations(aliases, value);
    for (int i = 0; i < set->count; i++) {
        if (merged_location(aliases, set->items[i])->written)
            return true;
    }
    return false;
}

bool alias_touches_written(const Aliases *aliases, NodeId node)
{
    if (!aliases->any_writes)
        return false;
    FOR_EACH_INPUT (input, aliases->graph, node) {
        if (alias_is_written(aliases, input))
            return true;
    }
    FOR_EACH_OUTPUT (output, aliases->graph, node) {
        if (alias_is_written(aliases, output))
            return true;
    }
    return false;
}

static bool may_view_or_copy(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    Rule rule = overload ? overload->row->rule : RULE_COUNT;
    ValueId format = rule == RULE_CAST ? node_argument(graph, node, "memory_format") : 0;
    return rule == RULE_RESHAPE || rule == RULE_FLATTEN || rule == RULE_CONTIGUOUS ||
           (format && value_type(graph, format)->kind != TYPE_NONE);
}

/* Whether the node's first input comes from a new tensor by a chain of views that nothing else
 * uses. A long chain is given up on. */
static bool is_only_user(const Aliases *aliases, NodeId node)
{
    enum { CHAIN_LIMIT = 8 };
    const Graph *graph = aliases->graph;
    for (int links = 0; links < CHAIN_LIMIT && node_overload(graph, node); links++) {
        ValueId input = node_input(graph, node, 0);
        const LocationSet *set = alias_locations(aliases, input);
        if (!value_is_tensor(graph, input) || value_use_count(graph, input) > 1 ||
            set->count != 1 ||
            node_block(graph, value_node(graph, input)) != node_block(graph, node))
            return false;
        if (aliases->locations.items[set->items[0]].made_by == input)
            return true;
        node = value_node(graph, input);
    }
    return false;
}

bool alias_writes_hang_on_layout(const Aliases *aliases)
{
    const Graph *graph = aliases->graph;
    if (!aliases->any_writes)
        return false;
    bool *is_exposed = NEW(bool, aliases->locations.count), hangs = false;
    IdList locations = {0};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        locations.count = 0;
        alias_writes(aliases, node, &locations);
        FOR_EACH (location, &locations)
            hangs |= is_exposed[*location];
        if (!may_view_or_copy(graph, node) || is_only_user(aliases, node))
            continue;
        ValueId input = node_input(graph, node, 0);
        /* In a loop, a write further up comes later too. */
        hangs |= node_block(graph, node) != graph->root && alias_is_written(aliases, input);
        locations.count = 0;
        append_merged(aliases, input, &locations);
        FOR_EACH (location, &locations)
            is_exposed[*location] = true;
    }
    vec_free(&locations);
    free(is_exposed);
    return hangs;
}

static bool reaches_outside(Aliases *aliases, ValueId value, bool wildcards_count)
{
    TypeKind kind = value_type(aliases->graph, value)->kind;
    if (kind != TYPE_TENSOR && kind < TYPE_ANY)
        return false;
    aliases_complete(aliases);
    alias_reachable(aliases, value, cleared_scratch(aliases));
    FOR_EACH (id, &aliases->scratch) {
        const Location *location = &aliases->locations.items[*id];
        if (location->returned || (wildcards_count && !location->made_by))
            return true;
    }
    return false;
}

bool alias_is_returned(Aliases *aliases, ValueId value)
{
    return reaches_outside(aliases, value, false);
}

bool alias_can_unite(Aliases *aliases, ValueId a, ValueId b)
{
    return !alias_is_written(aliases, a) && !alias_is_written(aliases, b) &&
           !(reaches_outside(aliases, a, true) && reaches_outside(aliases, b, true));
}

void alias_unite(Aliases *aliases, ValueId old, ValueId replacement)
{
    if (!reaches_outside(aliases, old, true))
        return;
    append_merged(aliases, replacement, cleared_scratch(aliases));
    FOR_EACH (location, &aliases->scratch)
        aliases->locations.items[*location].returned = true;
}
