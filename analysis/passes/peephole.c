/* Small identities. Each rule gives the value that a node's result equals, or none. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"

static TypeKind kind_of(const Graph *graph, ValueId value)
{
    return value_type(graph, value)->kind;
}

static bool is_int(const Graph *graph, ValueId value, int number)
{
    return kind_of(graph, value) == TYPE_INT && value_is_number(graph, value, number);
}

/* x + 0 and x * 1. A float or a true division could promote x, so they stay. */
static ValueId drop_neutral_operand(Aliases *aliases, const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    ValueId self = node_input(graph, node, 0), result = node_output(graph, node, 0);
    bool adds = kind == ATEN_ADD || kind == ATEN_SUB;
    int count = node_input_count(graph, node);
    if (count < 2 || !is_int(graph, node_input(graph, node, 1), adds ? 0 : 1))
        return 0;
    if (kind_of(graph, self) == TYPE_INT)
        return self;
    if (!value_is_tensor(graph, self) || kind == ATEN_FLOORDIV || count != 2 + adds ||
        (adds && !is_int(graph, node_input(graph, node, 2), 1)) ||
        !alias_can_unite(aliases, self, result))
        return 0;
    alias_unite(aliases, result, self);
    return self;
}

static ValueId compare_with_none(Graph *graph, NodeId node)
{
    for (int side = 0; side < 2 && node_input_count(graph, node) == 2; side++) {
        TypeKind other = kind_of(graph, node_input(graph, node, 1 - side));
        if (value_constant(graph, node_input(graph, node, side)).kind == DATUM_NONE &&
            other != TYPE_NONE && other != TYPE_OPTIONAL && other != TYPE_ANY &&
            other != TYPE_UNION)
            return build_constant(builder_before(graph, node),
                                  datum_bool(node_kind(graph, node) == ATEN_IS_NOT), NULL);
    }
    return 0;
}

/* The node that built a list which nothing changes afterwards. */
static NodeId fixed_list(const Aliases *aliases, const Graph *graph, ValueId list)
{
    return alias_is_written(aliases, list) ? 0 : value_made_by(graph, list, PRIM_LIST_CONSTRUCT);
}

static ValueId look_into_list(const Aliases *aliases, Graph *graph, NodeId node)
{
    NodeId list = fixed_list(aliases, graph, node_input(graph, node, 0));
    int count = node_input_count(graph, list), index = 0;
    if (list && node_kind(graph, node) == ATEN_LEN)
        return build_int(builder_before(graph, node), count);
    if (list && node_input_count(graph, node) == 2 &&
        value_constant_index(graph, node_input(graph, node, 1), count, &index))
        return node_input(graph, list, index);
    return 0;
}

static bool is_key(const Graph *graph, ValueId value)
{
    DatumKind kind = value_constant(graph, value).kind;
    return kind == DATUM_INT || kind == DATUM_STRING;
}

/* d["a"], where nothing changes d and all its keys are constants. */
static ValueId look_into_dict(const Aliases *aliases, const Graph *graph, NodeId node)
{
    enum { KEY_LIMIT = 1024 }; /* each look-up reads them all */
    NodeId dict = value_node(graph, node_input(graph, node, 0));
    if (node_input_count(graph, node) != 2 || !is_key(graph, node_input(graph, node, 1)) ||
        alias_is_written(aliases, node_input(graph, node, 0)) ||
        node_input_count(graph, dict) > 2 * KEY_LIMIT)
        return 0;
    const Literal *wanted =
        node_attribute(graph, value_node(graph, node_input(graph, node, 1)), "value");
    ValueId found = 0;
    for (int i = 0; i + 1 < node_input_count(graph, dict); i += 2) {
        ValueId key = node_input(graph, dict, i);
        if (!is_key(graph, key))
            return 0;
        if (node_attribute(graph, value_node(graph, key), "value") == wanted)
            found = node_input(graph, dict, i + 1);
    }
    return found;
}

/* [a] + [b] */
static ValueId join_lists(const Aliases *aliases, Graph *graph, NodeId node)
{
    if (node_input_count(graph, node) != 2 || alias_touches_written(aliases, node))
        return 0;
    NodeId first = fixed_list(aliases, graph, node_input(graph, node, 0));
    NodeId second = fixed_list(aliases, graph, node_input(graph, node, 1));
    if (!first || !second)
        return 0;
    /* Growing the first list in place keeps a chain of these linear. */
    NodeId joined = first;
    if (value_use_count(graph, node_input(graph, node, 0)) == 1 &&
        node_block(graph, first) == node_block(graph, node)) {
        node_move_before(graph, first, node);
    } else {
        ValueMap map = {0};
        joined = node_copy(graph, node, graph, first, &map);
        value_map_free(&map);
    }
    FOR_EACH_INPUT (element, graph, second)
        node_add_input(graph, joined, element);
    return node_output(graph, joined, 0);
}

/* A constant bound of a slice, clamped as Python does it. None leaves `place` as it is. */
static bool read_bound(const Graph *graph, ValueId bound, int count, int64_t *place)
{
    if (value_constant(graph, bound).kind == DATUM_NONE)
        return true;
    if (!value_constant_int(graph, bound, place))
        return false;
    *place = *place < 0 ? MAX(*place + count, 0) : MIN(*place, count);
    return true;
}

/* [a, b, c][1:] */
static ValueId slice_list(const Aliases *aliases, Graph *graph, NodeId node)
{
    NodeId list = fixed_list(aliases, graph, node_input(graph, node, 0));
    int count = node_input_count(graph, list);
    int64_t start = 0, end = count;
    if (!list || node_input_count(graph, node) != 4 || alias_touches_written(aliases, node) ||
        !read_bound(graph, node_input(graph, node, 1), count, &start) ||
        !read_bound(graph, node_input(graph, node, 2), count, &end) ||
        !is_int(graph, node_input(graph, node, 3), 1))
        return 0;
    NodeId part = build_node(builder_before(graph, node), PRIM_LIST_CONSTRUCT);
    for (int i = (int)start; i < end; i++)
        node_add_input(graph, part, node_input(graph, list, i));
    return node_add_output(graph, part, value_type(graph, node_output(graph, node, 0)));
}

/* What `inner` was applied to, if the node undoes it. */
static ValueId undo(const Graph *graph, NodeId node, OpKind inner)
{
    NodeId maker = value_made_by(graph, node_input(graph, node, 0), inner);
    if (!maker || node_input_count(graph, maker) != 1)
        return 0;
    TypeKind before = kind_of(graph, node_input(graph, maker, 0));
    TypeKind after = kind_of(graph, node_output(graph, node, 0));
    return before == after || after == TYPE_SCALAR ? node_input(graph, maker, 0) : 0;
}

static ValueId simplify(Aliases *aliases, Graph *graph, NodeId node)
{
    ValueId first = node_input(graph, node, 0);
    switch (node_kind(graph, node)) {
    case ATEN_ADD:
        return kind_of(graph, first) == TYPE_LIST ? join_lists(aliases, graph, node)
                                                  : drop_neutral_operand(aliases, graph, node);
    case ATEN_SUB:
    case ATEN_MUL:
    case ATEN_FLOORDIV:
        return drop_neutral_operand(aliases, graph, node);
    case ATEN_T:
        return undo(graph, node, ATEN_T);
    case ATEN_INT:
    case ATEN_FLOAT:
    case ATEN_INT_IMPLICIT:
    case ATEN_FLOAT_IMPLICIT:
    case ATEN_SCALAR_IMPLICIT:
        return undo(graph, node, PRIM_NUM_TO_TENSOR);
    case ATEN_IS:
    case ATEN_IS_NOT:
        return compare_with_none(graph, node);
    case PRIM_UNCHECKED_CAST:
    case PRIM_UNCHECKED_UNWRAP_OPTIONAL:
        return kind_of(graph, first) == kind_of(graph, node_output(graph, node, 0)) ? first : 0;
    case ATEN_LEN:
    case ATEN_GETITEM:
        return value_made_by(graph, first, PRIM_DICT_CONSTRUCT)
                   ? look_into_dict(aliases, graph, node)
                   : look_into_list(aliases, graph, node);
    default:
        return kind_of(graph, first) == TYPE_LIST &&
                       strcmp(node_op_name(graph, node), "aten::slice") == 0
                   ? slice_list(aliases, graph, node)
                   : 0;
    }
}

/* `True if c else False`, as `and` and `or` leave it. */
static void simplify_branch(Graph *graph, NodeId branch)
{
    for (int i = 0; i < node_output_count(graph, branch); i++) {
        ValueId output = node_output(graph, branch, i);
        if (kind_of(graph, output) == TYPE_BOOL &&
            value_is_number(graph, block_result(graph, node_child(graph, branch, 0), i), 1) &&
            value_is_number(graph, block_result(graph, node_child(graph, branch, 1), i), 0))
            value_replace_uses(graph, output, node_input(graph, branch, 0));
    }
}

static void visit(Graph *graph, NodeId node, void *aliases)
{
    if (node_input_count(graph, node) == 0)
        return;
    if (node_kind(graph, node) == PRIM_IF) {
        simplify_branch(graph, node);
    } else if (node_kind(graph, node) == PRIM_LIST_UNPACK) {
        unpack_forward(graph, node, fixed_list(aliases, graph, node_input(graph, node, 0)));
    } else if (node_output_count(graph, node) == 1) {
        ValueId equal = simplify(aliases, graph, node);
        if (equal)
            node_replace(graph, node, equal);
    }
}

bool pass_peephole(Compilation *compilation)
{
    Aliases aliases;
    aliases_analyse(&aliases, compilation->graph, compilation_alias_view(compilation));
    rewrite_each(compilation->graph, compilation->graph->root, visit, &aliases);
    aliases_free(&aliases);
    return true;
}
