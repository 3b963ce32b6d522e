#include "analysis/fusion/symbolic_shapes.h"

/* A size of 1 stays, since it decides what broadcasts. Equal sizes are taken to stay equal. */
static void generalise_input(GroupShapes *shapes, Evaluator *evaluator, ValueId input, Datum datum)
{
    datum = datum_copy(&evaluator->arena, datum);
    Tensor *tensor = datum.tensor;
    tensor->elements = NULL;
    for (int d = 0; d < tensor->rank; d++) {
        int64_t size = tensor->sizes[d].value;
        MapEntry *entry = size == 1 ? NULL : map_insert(&shapes->by_value, &size, sizeof size);
        if (entry && !entry->pointer) {
            entry->pointer = size_new_symbol(&shapes->scope, size, AT_LEAST(0)).expr;
            vec_push(&shapes->origins, (SymbolOrigin){input, d});
        }
        tensor->sizes[d] = entry ? size_of_expr(entry->pointer) : tensor->sizes[d];
    }
    eval_set(evaluator, input, datum);
}

static bool is_broadcast_of(const SizeExpr *size, const SizeExpr *operand)
{
    return size->op == EXPR_SYMBOL && (size->left == operand || size->right == operand);
}

/* Two expressions that were equal when profiled, as a cat's sum and an input's size may be, need
 * not stay so. No guard compares them, and either may become 1. */
static Size broadcast(GroupShapes *shapes, Size a, Size b)
{
    if (!a.expr || !b.expr) {
        Size number = a.expr ? b : a, other = a.expr ? a : b;
        return number.value == 1 ? other : number;
    }
    if (a.expr == b.expr || is_broadcast_of(a.expr, b.expr))
        return a;
    if (is_broadcast_of(b.expr, a.expr))
        return b;
    const int key[] = {MIN(a.expr->id, b.expr->id), MAX(a.expr->id, b.expr->id)};
    MapEntry *entry = map_insert(&shapes->by_operands, key, sizeof key);
    if (!entry->pointer) {
        entry->pointer = size_new_derived(&shapes->scope, (a.value == 1 ? b : a).value, a, b).expr;
        vec_push(&shapes->origins, (SymbolOrigin){0});
    }
    return size_of_expr(entry->pointer);
}

static void broadcast_operands(GroupShapes *shapes, Evaluator *evaluator, NodeId node)
{
    Datum datum = datum_copy(&evaluator->arena, eval_output(evaluator, node, 0));
    Tensor *result = datum.tensor;
    for (int i = 0; i < node_input_count(evaluator->graph, node); i++) {
        Datum operand = eval_input(evaluator, node, i);
        if (operand.kind != DATUM_TENSOR || operand.tensor->rank > result->rank)
            continue;
        Size *sizes = result->sizes + result->rank - operand.tensor->rank;
        for (int d = 0; d < operand.tensor->rank; d++)
            sizes[d] = broadcast(shapes, sizes[d], operand.tensor->sizes[d]);
    }
    eval_set(evaluator, node_output(evaluator->graph, node, 0), datum);
}

static bool infer_node(GroupShapes *shapes, Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    int64_t assumed = evaluator->assumed;
    if (graph_node(graph, node)->first_block || node_subgraph(graph, node) ||
        !eval_node(evaluator, node) || evaluator->assumed > assumed)
        return false;
    if (node_output_count(graph, node) != 1 || eval_output(evaluator, node, 0).kind != DATUM_TENSOR)
        return true;
    if (node_kind(graph, node) == PRIM_CONSTANT)
        generalise_input(shapes, evaluator, node_output(graph, node, 0),
                         eval_output(evaluator, node, 0));
    else if (evaluator->overload && evaluator->overload->row->rule == RULE_POINTWISE)
        broadcast_operands(shapes, evaluator, node);
    return true;
}

Verdict group_shapes_infer(GroupShapes *shapes, Evaluator *evaluator, NodeId group)
{
    const Graph *graph = evaluator->graph;
    BlockId body = node_subgraph(graph, group);
    evaluator->sizes = &shapes->scope;
    FOR_EACH_OUTPUT (parameter, graph, block_head(graph, body)) {
        const Type *type = value_type(graph, parameter);
        if (!type_holds_tensors(type))
            continue;
        Datum datum = eval_assume(&evaluator->arena, type, evaluator->device);
        if (datum.kind != DATUM_TENSOR || datum.tensor->guessed)
            return refuse(REASON_UNPROFILED, "the sizes of {value} are not known", parameter);
        generalise_input(shapes, evaluator, parameter, datum);
    }
    FOR_EACH_NODE (node, graph, body) {
        if (!infer_node(shapes, evaluator, node))
            return (Verdict){REASON_UNSUPPORTED_OP,
                             "the sizes that {node} gives do not follow from those of its inputs",
                             .obstacle = node};
    }
    return allow();
}

const Type *group_shapes_type(GroupShapes *shapes, Context *context, const Tensor *tensor,
                              int64_t *next_number)
{
    int64_t sizes[RANK_LIMIT];
    for (int d = 0; d < tensor->rank; d++) {
        const SizeExpr *expr = tensor->sizes[d].expr;
        sizes[d] = tensor->sizes[d].value;
        if (!expr)
            continue;
        MapEntry *entry = map_insert(&shapes->numbers, &expr->id, sizeof expr->id);
        if (!entry->number) {
            entry->number = (*next_number)++;
            vec_push(&shapes->named, expr);
        }
        sizes[d] = -entry->number;
    }
    return type_tensor(context, &(TensorType){tensor->dtype, tensor->rank, sizes, NULL,
                                              tristate(tensor->requires_grad), tensor->device});
}

/* Writing expressions as nodes. */

typedef struct {
    const GroupShapes *shapes;
    Builder builder;
    const ValueMap *outer;
    ValueId *values; /* of each expression */
    Map constants;
} SizeWriter;

static ValueId write_constant(SizeWriter *writer, int64_t number)
{
    MapEntry *entry = map_insert(&writer->constants, &number, sizeof number);
    if (!entry->number)
        entry->number = build_int(writer->builder, number);
    return (ValueId)entry->number;
}

static ValueId write_broadcast(SizeWriter *writer, ValueId a, ValueId b)
{
    Builder builder = writer->builder;
    const Type *integer = type_basic(builder.graph->context, TYPE_INT);
    const Type *list = type_list(builder.graph->context, integer);
    ValueId first = BUILD(builder, "prim::ListConstruct", list, a);
    ValueId second = BUILD(builder, "prim::ListConstruct", list, b);
    ValueId both = BUILD(builder, "prim::BroadcastSizes", list, first, second);
    return BUILD(builder, "aten::__getitem__", integer, both, write_constant(writer, 0));
}

static ValueId write_expression(SizeWriter *writer, const SizeExpr *expr)
{
    static const char *const operators[] = {
        [EXPR_ADD] = "aten::add",       [EXPR_SUB] = "aten::sub",
        [EXPR_MUL] = "aten::mul",       [EXPR_FLOOR_DIV] = "aten::floordiv",
        [EXPR_MOD] = "aten::remainder", [EXPR_MIN] = "prim::min",
        [EXPR_MAX] = "prim::max"};
    if (expr->op == EXPR_CONSTANT)
        return write_constant(writer, expr->value);
    const Type *integer = type_basic(writer->builder.graph->context, TYPE_INT);
    if (!expr->left) {
        const SymbolOrigin *origin = &writer->shapes->origins.items[expr->index];
        return BUILD(writer->builder, "aten::size", integer,
                     value_map_get(writer->outer, origin->input),
                     write_constant(writer, origin->dimension));
    }
    ValueId a = writer->values[expr->left->id], b = writer->values[expr->right->id];
    return expr->op == EXPR_SYMBOL ? write_broadcast(writer, a, b)
                                   : BUILD(writer->builder, operators[expr->op], integer, a, b);
}

void group_shapes_build(const GroupShapes *shapes, Builder builder, const ValueMap *outer,
                        IdList *values)
{
    int count = shapes->scope.expressions.count;
    bool *needed = NEW(bool, count);
    FOR_EACH (expr, &shapes->named)
        needed[(*expr)->id] = true;
    size_mark_operands(&shapes->scope, needed);

    SizeWriter writer = {shapes, builder, outer, NEW(ValueId, count)};
    for (int id = 0; id < count; id++) {
        if (needed[id])
            writer.values[id] = write_expression(&writer, shapes->scope.expressions.items[id]);
    }
    FOR_EACH (expr, &shapes->named)
        vec_push(values, writer.values[(*expr)->id]);
    map_free(&writer.constants);
    free(writer.values);
    free(needed);
}

void group_shapes_free(GroupShapes *shapes)
{
    size_scope_free(&shapes->scope);
    vec_free(&shapes->origins);
    map_free(&shapes->by_value);
    map_free(&shapes->by_operands);
    vec_free(&shapes->named);
    map_free(&shapes->numbers);
}
