#include "analysis/alias.h"

static bool is_mutable(const Type *type)
{
    if (type->kind == TYPE_OPTIONAL)
        return is_mutable(type->elements[0]);
    if (type->kind == TYPE_TUPLE) {
        for (int i = 0; i < type->element_count; i++) {
            if (is_mutable(type->elements[i]))
                return true;
        }
        return false;
    }
    return type->kind == TYPE_TENSOR || type->kind >= TYPE_ANY;
}

static LocationId new_location(Aliases *aliases, ValueId made_by)
{
    vec_push(&aliases->locations, (Location){made_by, 0, aliases->locations.count});
    return aliases->locations.count - 1;
}

static const Type *wildcard_key(const Aliases *aliases, const Type *type)
{
    return type_erase(aliases->graph->context,
                      type->kind == TYPE_OPTIONAL ? type->elements[0] : type);
}

static LocationId wildcard_of(Aliases *aliases, const Type *type)
{
    const Type *key = wildcard_key(aliases, type);
    MapEntry *entry = map_insert(&aliases->wildcards, &key, sizeof(const Type *));
    if (!entry->number) {
        entry->number = new_location(aliases, 0);
        vec_push(&aliases->all_wildcards, (LocationId)entry->number);
    }
    return (LocationId)entry->number;
}

static void be(Aliases *aliases, ValueId value, LocationId location)
{
    aliases->sets.items[value] = (LocationSet){1, {location}};
}

static void be_fresh(Aliases *aliases, ValueId value)
{
    if (is_mutable(value_type(aliases->graph, value)))
        be(aliases, value, new_location(aliases, value));
}

static void be_wildcard(Aliases *aliases, ValueId value)
{
    const Type *type = value_type(aliases->graph, value);
    if (is_mutable(type))
        be(aliases, value, wildcard_of(aliases, type));
}

static void escape(Aliases *aliases, ValueId value, NodeId at)
{
    const LocationSet *set = &aliases->sets.items[value];
    for (int i = 0; i < set->count; i++) {
        LocationId wildcard = wildcard_of(aliases, value_type(aliases->graph, value));
        Location *location = &aliases->locations.items[set->items[i]];
        if (location->made_by && !location->escapes_at) {
            location->escapes_at = at;
            location->merged = wildcard;
        }
    }
}

static bool set_has(const LocationSet *set, LocationId location)
{
    for (int i = 0; i < set->count; i++) {
        if (set->items[i] == location)
            return true;
    }
    return false;
}

static void may_be(Aliases *aliases, ValueId value, ValueId other)
{
    if (!is_mutable(value_type(aliases->graph, value)))
        return;
    LocationSet *set = &aliases->sets.items[value];
    const LocationSet *more = &aliases->sets.items[other];
    for (int i = 0; i < more->count; i++) {
        if (set_has(set, more->items[i]))
            continue;
        if (set->count == LOCATION_SET_LIMIT) {
            escape(aliases, value, value_node(aliases->graph, value));
            escape(aliases, other, value_node(aliases->graph, value));
            be_wildcard(aliases, value);
            return;
        }
        set->items[set->count++] = more->items[i];
    }
}

/* The elements of a list that only goes to cat, or of a tuple that is only returned, stay in
 * sight. */
static bool is_transparent(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    if (kind != PRIM_LIST_CONSTRUCT && kind != PRIM_TUPLE_CONSTRUCT)
        return false;
    NodeId user = value_only_user(graph, node_output(graph, node, 0));
    if (kind == PRIM_TUPLE_CONSTRUCT || !user)
        return user == block_tail(graph, graph->root);
    const Overload *overload = node_overload(graph, user);
    Rule rule = overload ? overload->row->rule : RULE_COUNT;
    return rule == RULE_CAT || rule == RULE_STACK || rule == RULE_BROADCAST;
}

static void analyse_by_schema(Aliases *aliases, NodeId node, const Overload *overload)
{
    const Graph *graph = aliases->graph;
    ValueId shared = 0;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        AliasEffect effect = overload->parameters[i].alias;
        if (effect == ALIAS_ESCAPES)
            escape(aliases, node_input(graph, node, i), node);
        else if (effect == ALIAS_WRITTEN || (effect == ALIAS_SHARED && !shared))
            shared = node_input(graph, node, i);
    }
    for (int i = 0; i < node_output_count(graph, node); i++) {
        ValueId output = node_output(graph, node, i);
        AliasEffect effect = i < overload->result_count ? overload->results[i].alias : ALIAS_NONE;
        if (shared && (effect == ALIAS_SHARED || effect == ALIAS_WRITTEN))
            may_be(aliases, output, shared);
        else if (effect == ALIAS_WILDCARD && value_type(graph, output)->kind != TYPE_LIST)
            be_wildcard(aliases, output);
        else
            be_fresh(aliases, output);
    }
}

/* What an operator without a schema gives may be new, or a view of any argument. */
static void analyse_unknown(Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    bool foreign = node_is_foreign(graph, node);
    FOR_EACH_OUTPUT (output, graph, node) {
        if (foreign || !value_is_tensor(graph, output))
            be_wildcard(aliases, output);
        else
            be_fresh(aliases, output);
    }
    FOR_EACH_INPUT (input, graph, node) {
        if (foreign || node_output_count(graph, node) != 1 ||
            !value_is_tensor(graph, node_output(graph, node, 0)))
            escape(aliases, input, node);
        else if (value_is_tensor(graph, input))
            may_be(aliases, node_output(graph, node, 0), input);
    }
}

static void analyse_block(Aliases *aliases, BlockId block);

static void analyse_branch(Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    FOR_EACH_BLOCK (block, graph, node) {
        analyse_block(aliases, block);
        int count = MIN(node_output_count(graph, node), block_result_count(graph, block));
        for (int i = 0; i < count; i++)
            may_be(aliases, node_output(graph, node, i), block_result(graph, block, i));
    }
}

static void analyse_loop(Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    BlockId body = node_child(graph, node, 0);
    for (int i = 0; i < node_output_count(graph, node); i++)
        may_be(aliases, block_parameter(graph, body, i + 1), node_input(graph, node, i + 2));
    analyse_block(aliases, body);
    for (int i = 0; i < node_output_count(graph, node); i++) {
        may_be(aliases, node_output(graph, node, i), node_input(graph, node, i + 2));
        may_be(aliases, node_output(graph, node, i), block_result(graph, body, i + 1));
    }
}

/* Each output is the input at the same place, or else the first. */
static void pass_through(Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    for (int i = 0, count = node_input_count(graph, node); i < node_output_count(graph, node);
         i++) {
        if (count)
            may_be(aliases, node_output(graph, node, i),
                   node_input(graph, node, i < count ? i : 0));
    }
}

static void analyse_node(Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    const Overload *overload = NULL;
    switch (node_kind(graph, node)) {
    case PRIM_IF:
        analyse_branch(aliases, node);
        break;
    case PRIM_LOOP:
        analyse_loop(aliases, node);
        break;
    case PRIM_PROFILE:
    case PRIM_TYPE_CHECK:
    case PRIM_REQUIRES_GRAD_CHECK:
    case PRIM_CONSTANT_CHUNK:
    case PRIM_UNCHECKED_CAST:
    case PRIM_UNCHECKED_UNWRAP_OPTIONAL:
        pass_through(aliases, node);
        break;
    case PRIM_LIST_CONSTRUCT:
    case PRIM_TUPLE_CONSTRUCT:
    case PRIM_DICT_CONSTRUCT:
    case PRIM_SET_ATTR:
        if (!is_transparent(graph, node)) {
            FOR_EACH_INPUT (input, graph, node)
                escape(aliases, input, node);
        }
        /* fall through */
    case PRIM_CONSTANT:
    case PRIM_UNINITIALIZED:
    case PRIM_CREATE_OBJECT:
    case PRIM_PRINT:
    case PRIM_CHUNK_SIZES:
    case PRIM_MM_TREE_REDUCE:
    case PRIM_MM_BATCH_SIDE:
    case PRIM_TENSOR_EXPR_DYNAMIC_GUARD:
    case PRIM_TENSOR_EXPR_GROUP:
    case PRIM_FUSION_GROUP:
    case PRIM_CUDA_FUSION_GROUP:
        FOR_EACH_OUTPUT (output, graph, node)
            be_fresh(aliases, output);
        break;
    case PRIM_LIST_UNPACK:
    case PRIM_TUPLE_UNPACK:
    case PRIM_TUPLE_INDEX:
    case PRIM_GET_ATTR:
        FOR_EACH_OUTPUT (output, graph, node)
            be_wildcard(aliases, output);
        break;
    default:
        if ((overload = node_overload(graph, node)))
            analyse_by_schema(aliases, node, overload);
        else
            analyse_unknown(aliases, node);
        analyse_branch(aliases, node);
    }
}

static void analyse_block(Aliases *aliases, BlockId block)
{
    FOR_EACH_NODE (node, aliases->graph, block)
        analyse_node(aliases, node);
}

static IdList *cleared_scratch(Aliases *aliases)
{
    aliases->scratch.count = 0;
    return &aliases->scratch;
}

void aliases_analyse(Aliases *aliases, const Graph *graph)
{
    *aliases = (Aliases){.graph = graph};
    aliases->sets.items = NEW(LocationSet, graph->values.count);
    aliases->sets.count = aliases->sets.capacity = graph->values.count;
    new_location(aliases, 0);
    wildcard_of(aliases, type_basic(graph->context, TYPE_TENSOR));
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        be_wildcard(aliases, input);
    analyse_block(aliases, graph->root);

    IdList *found = cleared_scratch(aliases);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false)
        alias_writes(aliases, node, found);
    aliases->any_writes = found->count > 0;
    FOR_EACH (location, found)
        aliases->locations.items[*location].written = true;
    found->count = 0;
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root))
        alias_reachable(aliases, result, found);
    FOR_EACH (location, found)
        aliases->locations.items[*location].returned = true;
}

void aliases_free(Aliases *aliases)
{
    vec_free(&aliases->locations);
    vec_free(&aliases->sets);
    vec_free(&aliases->all_wildcards);
    vec_free(&aliases->scratch);
    map_free(&aliases->wildcards);
}

const LocationSet *alias_locations(const Aliases *aliases, ValueId value)
{
    return &aliases->sets.items[value < aliases->sets.count ? value : 0];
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
        const Type *key = wildcard_key(aliases, type->elements[i]);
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
    if (!is_transparent(graph, value_node(graph, value))) {
        append_contents(aliases, value_type(graph, value), locations);
        return;
    }
    FOR_EACH_INPUT (element, graph, value_node(graph, value))
        alias_reachable(aliases, element, locations);
}

void alias_writes(const Aliases *aliases, NodeId node, IdList *locations)
{
    if (!node_is_foreign(aliases->graph, node)) {
        append_merged(aliases, node_written_input(aliases->graph, node), locations);
        return;
    }
    FOR_EACH_INPUT (input, aliases->graph, node)
        alias_reachable(aliases, input, locations);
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

static bool reaches_outside(Aliases *aliases, ValueId value, bool wildcards_count)
{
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
