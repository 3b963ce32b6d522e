#include "codegen/group.h"

#include "codegen/loops.h"

bool node_is_fused_group(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return node_subgraph(graph, node) &&
           (kind == PRIM_TENSOR_EXPR_GROUP || kind == PRIM_FUSION_GROUP ||
            kind == PRIM_CUDA_FUSION_GROUP);
}

Dtype group_number_dtype(Datum number)
{
    return number.kind == DATUM_FLOAT ? DTYPE_DOUBLE : DTYPE_LONG;
}

const Tensor *group_tensor(const Group *group, ValueId value)
{
    static const Tensor real = {DTYPE_DOUBLE, .device = DEVICE_CPU};
    static const Tensor integer = {DTYPE_LONG, .device = DEVICE_CPU};
    Datum datum = eval_get(&group->shapes, value);
    return datum.kind == DATUM_TENSOR                  ? datum.tensor
           : group_number_dtype(datum) == DTYPE_DOUBLE ? &real
                                                       : &integer;
}

static bool refuse(const Group *group, NodeId node, const char *cause)
{
    const Graph *graph = group->shapes.graph;
    return diagnose_at(group->shapes.diagnostic, node_position(graph, node), "%s %s",
                       node_op_name(graph, node), cause);
}

static bool check_tensor(const Group *group, NodeId node, Datum datum)
{
    if (datum.kind != DATUM_TENSOR)
        return refuse(group, node, "takes or gives something other than a tensor");
    return element_is_supported(datum.tensor->dtype) ||
           refuse(group, node, "has a dtype that kernels lack");
}

static bool read_inputs(Group *group, NodeId node, const Datum *inputs)
{
    const Graph *graph = group->shapes.graph;
    BlockId body = node_subgraph(graph, node);
    for (int i = 0; i < block_parameter_count(graph, body); i++) {
        Datum input = datum_copy(&group->shapes.arena, inputs[i]);
        if (!datum_is_number(input) && !check_tensor(group, node, input))
            return false;
        if (input.kind == DATUM_TENSOR)
            input.tensor->elements = NULL;
        eval_set(&group->shapes, block_parameter(graph, body, i), input);
    }
    return true;
}

static bool read_formula(Group *group, Member *member)
{
    Evaluator *shapes = &group->shapes;
    const Graph *graph = shapes->graph;
    NodeId node = member->node;
    member->kind = MEMBER_FORMULA;
    member->source_count = shapes->overload->parameter_count;
    member->arguments =
        arena_copy(&shapes->arena, shapes->arguments, sizeof(Datum) * (size_t)member->source_count);
    member->recipe = recipe_of_call(shapes->overload, member->arguments,
                                    eval_output(shapes, node, 0).tensor->dtype);
    ValueId *sources = ARENA_NEW(&shapes->arena, ValueId, member->source_count);
    member->sources = sources;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        ValueId input = node_input(graph, node, i);
        bool varies = member->arguments[i].kind == DATUM_TENSOR || !value_is_constant(graph, input);
        if (member->recipe.dtypes[i])
            sources[i] = varies ? input : 0;
        else if (varies && member->arguments[i].kind != DATUM_TENSOR)
            return refuse(group, node, "has an option that is not constant");
    }
    return true;
}

/* One that only moves elements, from the inputs of `holder`: itself, or the list that it takes. */
static bool read_move(Group *group, Member *member, MemberKind kind, NodeId holder, int count)
{
    Evaluator *shapes = &group->shapes;
    const Graph *graph = shapes->graph;
    NodeId node = member->node;
    ValueId *sources = ARENA_NEW(&shapes->arena, ValueId, count);
    for (int i = 0; i < count; i++)
        sources[i] = node_input(graph, holder, i);
    for (int i = holder == node ? count : 1; i < node_input_count(graph, node); i++) {
        ValueId option = node_input(graph, node, i);
        if (!value_is_constant(graph, option) && !value_is_tensor(graph, option))
            return refuse(group, node, "has an option that is not constant");
    }
    Datum given = shapes->overload ? eval_argument(shapes, "dim") : (Datum){0};
    int64_t dimension =
        given.kind == DATUM_INT ? given.integer.value : node_int_attribute(graph, node, "dim", 0);
    if (dimension < 0)
        dimension += eval_output(shapes, node, 0).tensor->rank;
    *member = (Member){kind, node, (int)dimension, .source_count = count, .sources = sources};
    return true;
}

static bool read_member(Group *group, Member *member)
{
    const Graph *graph = group->shapes.graph;
    const Overload *overload = group->shapes.overload;
    NodeId node = member->node;
    for (int i = 0; i < node_output_count(graph, node); i++) {
        if (!check_tensor(group, node, eval_output(&group->shapes, node, i)))
            return false;
    }
    if (node_kind(graph, node) == PRIM_CONSTANT_CHUNK)
        return read_move(group, member, MEMBER_CHUNK, node, 1);
    if (node_kind(graph, node) == PRIM_FUSED_CONCAT)
        return read_move(group, member, MEMBER_CAT, node, node_input_count(graph, node));
    if (overload && overload->written >= 0)
        return refuse(group, node, "writes to an argument");
    if (overload && overload->formula)
        return read_formula(group, member);
    if (overload && overload->row->rule == RULE_UNSQUEEZE)
        return read_move(group, member, MEMBER_UNSQUEEZE, node, 1);
    if (overload && overload->row->rule == RULE_EXPAND)
        return read_move(group, member, MEMBER_EXPAND, node, 1);
    if (overload && overload->row->rule == RULE_CAT) {
        NodeId list = value_node(graph, node_input(graph, node, 0));
        if (node_kind(graph, list) == PRIM_LIST_CONSTRUCT)
            return read_move(group, member, MEMBER_CAT, list, node_input_count(graph, list));
    }
    return refuse(group, node, "has no loop form");
}

static bool read_node(Group *group, NodeId node)
{
    const Graph *graph = group->shapes.graph;
    if (graph_node(graph, node)->first_block || node_output_count(graph, node) == 0)
        return refuse(group, node, "has no loop form");
    if (!eval_node(&group->shapes, node))
        return false;
    Datum result = eval_output(&group->shapes, node, 0);
    if (node_kind(graph, node) == PRIM_CONSTANT && result.kind == DATUM_TENSOR) {
        vec_push(&group->constants, node_output(graph, node, 0));
        return check_tensor(group, node, result);
    }
    if (node_kind(graph, node) == PRIM_CONSTANT || node_kind(graph, node) == PRIM_LIST_CONSTRUCT)
        return true;
    vec_push(&group->members, (Member){.node = node});
    return read_member(group, &vec_last(&group->members));
}

bool group_read(const Graph *graph, NodeId node, const Datum *inputs, const Map *tensors,
                Group *group, Diagnostic *reason)
{
    *group = (Group){.shapes = {.graph = graph, .diagnostic = reason, .tensors = tensors}};
    BlockId body = node_subgraph(graph, node);
    if (!read_inputs(group, node, inputs))
        return false;
    FOR_EACH_NODE (member, graph, body) {
        if (!read_node(group, member))
            return false;
    }
    for (int i = 0; i < block_result_count(graph, body); i++) {
        if (!check_tensor(group, node, eval_get(&group->shapes, block_result(graph, body, i))))
            return false;
    }
    return true;
}

void group_free(Group *group)
{
    evaluator_free(&group->shapes);
    vec_free(&group->members);
    vec_free(&group->constants);
}
