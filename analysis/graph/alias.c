/* Finding the locations. The questions that passes ask of them are in alias_query.c. */
#include "analysis/graph/alias.h"

#include "analysis/graph/weights.h"

static bool is_mutable(const Type *type)
{
    if (type->kind != TYPE_OPTIONAL && type->kind != TYPE_TUPLE)
        return type->kind == TYPE_TENSOR || type->kind >= TYPE_ANY;
    for (int i = 0; i < type->element_count; i++) {
        if (is_mutable(type->elements[i]))
            return true;
    }
    return false;
}

static LocationId new_location(Aliases *aliases, ValueId made_by)
{
    vec_push(&aliases->locations, (Location){made_by, 0, aliases->locations.count});
    return aliases->locations.count - 1;
}

static LocationId wildcard_of(Aliases *aliases, const Type *type)
{
    const Type *key = alias_wildcard_key(aliases, type);
    MapEntry *entry = map_insert(&aliases->wildcards, &key, sizeof(const Type *));
    if (!entry->number) {
        entry->number = new_location(aliases, 0);
        aliases->locations.items[entry->number].is_wildcard = true;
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
        if (!location->is_wildcard && !location->escapes_at) {
            location->escapes_at = at;
            location->merged = wildcard;
        }
    }
}

bool location_set_has(const LocationSet *set, LocationId location)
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
        if (location_set_has(set, more->items[i]))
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

/* The tensors in a list that may be viewed are out of sight, unless the list is a plain one. */
static void may_be_lone_item(Aliases *aliases, ValueId value, ValueId list)
{
    const Graph *graph = aliases->graph;
    NodeId maker = value_node(graph, list);
    if (!alias_sees_through(aliases, maker)) {
        be_wildcard(aliases, value);
        return;
    }
    be_fresh(aliases, value);
    if (node_input_count(graph, maker) == 1)
        may_be(aliases, value, node_input(graph, maker, 0));
}

static AliasEffect effect_of(const Parameter *parameter, bool counts_undeclared)
{
    return parameter->is_undeclared && !counts_undeclared ? ALIAS_NONE : parameter->alias;
}

static void analyse_by_schema(Aliases *aliases, NodeId node, const Overload *overload)
{
    const Graph *graph = aliases->graph;
    bool hides = aliases->view == ALIASES_ACTUAL && node_may_hide_effects(graph, node, overload);
    ValueId shared = 0;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        AliasEffect effect = effect_of(&overload->parameters[i], hides);
        if (effect == ALIAS_ESCAPES)
            escape(aliases, node_input(graph, node, i), node);
        else if (effect == ALIAS_WRITTEN || (effect == ALIAS_SHARED && !shared))
            shared = node_input(graph, node, i);
    }
    for (int i = 0; i < node_output_count(graph, node); i++) {
        ValueId output = node_output(graph, node, i);
        AliasEffect effect =
            i < overload->result_count ? effect_of(&overload->results[i], hides) : ALIAS_NONE;
        bool is_shared = shared && (effect == ALIAS_SHARED || effect == ALIAS_WRITTEN);
        if (is_shared && value_type(graph, shared)->kind == TYPE_LIST &&
            value_is_tensor(graph, output))
            may_be_lone_item(aliases, output, shared);
        else if (is_shared)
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

/* Whether a later trip may get, at `slot`, memory that it can also reach some other way. */
static bool gains_alias(const Aliases *aliases, BlockId body, int slot)
{
    const Graph *graph = aliases->graph;
    const LocationSet *next = &aliases->sets.items[block_result(graph, body, slot)];
    for (int i = 0; i < next->count; i++) {
        const Location *location = &aliases->locations.items[next->items[i]];
        if (location_set_has(&aliases->sets.items[block_parameter(graph, body, slot)],
                             next->items[i]))
            continue;
        if (!location->made_by || location->escapes_at ||
            !node_ancestor_in(graph, value_node(graph, location->made_by), body))
            return true;
        for (int other = 1; other < block_result_count(graph, body); other++) {
            if (other != slot &&
                location_set_has(&aliases->sets.items[block_result(graph, body, other)],
                                 next->items[i]))
                return true;
        }
    }
    return false;
}

/* AliasDb follows only the first trip, and so would lose a write that a later one makes. */
static void escape_if_shared(Aliases *aliases, NodeId loop, int slot)
{
    BlockId body = node_child(aliases->graph, loop, 0);
    if (!gains_alias(aliases, body, slot))
        return;
    escape(aliases, block_parameter(aliases->graph, body, slot), loop);
    escape(aliases, block_result(aliases->graph, body, slot), loop);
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
        escape_if_shared(aliases, node, i + 1);
    }
}

/* PyTorch takes a kernel's results for new, though a member that does nothing hands on its input.
 */
static void analyse_group(Aliases *aliases, NodeId node)
{
    const Graph *graph = aliases->graph;
    BlockId body = aliases->view == ALIASES_ACTUAL ? node_subgraph(graph, node) : 0;
    if (!body) {
        FOR_EACH_OUTPUT (output, graph, node)
            be_fresh(aliases, output);
        return;
    }
    int shared = MIN(node_input_count(graph, node), block_parameter_count(graph, body));
    for (int i = 0; i < shared; i++)
        may_be(aliases, block_parameter(graph, body, i), node_input(graph, node, i));
    analyse_block(aliases, body);
    for (int i = 0; i < MIN(node_output_count(graph, node), block_result_count(graph, body)); i++)
        may_be(aliases, node_output(graph, node, i), block_result(graph, body, i));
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
        if (!alias_sees_through(aliases, node)) {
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
        FOR_EACH_OUTPUT (output, graph, node)
            be_fresh(aliases, output);
        break;
    case PRIM_TENSOR_EXPR_GROUP:
    case PRIM_FUSION_GROUP:
    case PRIM_CUDA_FUSION_GROUP:
        analyse_group(aliases, node);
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

static void locate_inputs(Aliases *aliases)
{
    const Graph *graph = aliases->graph;
    LocationId shared = graph->overlap == OVERLAP_SUCH_INPUTS ? new_location(aliases, 0) : 0;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        if (graph->overlap == OVERLAP_ANYTHING || !value_is_tensor(graph, input) ||
            input_is_weight(graph, input))
            be_wildcard(aliases, input);
        else
            be(aliases, input, shared ? shared : new_location(aliases, 0));
    }
}

void aliases_analyse(Aliases *aliases, const Graph *graph, AliasView view)
{
    *aliases = (Aliases){.graph = graph, .view = view};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (node_written_input(graph, node) || node_is_foreign(graph, node) ||
            (view == ALIASES_ACTUAL && node_updated_inputs(graph, node))) {
            aliases_complete(aliases);
            return;
        }
    }
}

void aliases_complete(Aliases *aliases)
{
    const Graph *graph = aliases->graph;
    if (aliases->sets.count)
        return;
    aliases->sets.items = NEW(LocationSet, graph->values.count);
    aliases->sets.count = aliases->sets.capacity = graph->values.count;
    new_location(aliases, 0);
    wildcard_of(aliases, type_basic(graph->context, TYPE_TENSOR));
    locate_inputs(aliases);
    analyse_block(aliases, graph->root);

    IdList *found = &aliases->scratch;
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
