/* Carries the inputs' dtypes, ranks and devices through the graph, as the legacy executor does. It
 * is static, so a branch that does not run has types too, and no size is ever known. */
#include "analysis/compile/compilation.h"
#include "analysis/graph/edit.h"
#include "analysis/passes/coarse_rules.h"

typedef struct {
    Graph *graph;
    const Type **known; /* by value; NULL for a plain Tensor, and for what is no tensor */
    bool *unsteady;     /* by value: a loop's parameter whose type changes between trips */
    bool again;         /* one more of those was found */
} Propagation;

static const Type *known_from(Context *context, const Type *type)
{
    const TensorType *tensor = &type->tensor;
    return type->kind == TYPE_TENSOR && tensor->dtype && tensor->device &&
                   tensor->rank != RANK_UNKNOWN
               ? type_coarse(context, tensor)
               : NULL;
}

/* A module's tensors are part of the cache key, as the arguments are. */
static bool observe_weight(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    Propagation *propagation = evaluator->hooks.state;
    OpKind kind = node_kind(graph, node);
    if (kind != PRIM_GET_ATTR && kind != PRIM_CONSTANT)
        return true;
    FOR_EACH_OUTPUT (output, graph, node) {
        Datum weight = eval_get(evaluator, output);
        if (weight.kind == DATUM_TENSOR)
            propagation->known[output] =
                known_from(graph->context, tensor_type(graph->context, weight.tensor));
    }
    return true;
}

static const Type *unite(const Type *a, const Type *b)
{
    if (!a || !b || a->tensor.dtype != b->tensor.dtype || a->tensor.rank != b->tensor.rank ||
        !device_equal(a->tensor.device, b->tensor.device))
        return NULL;
    return a->tensor.requires_grad == YES ? a : b;
}

static void visit_block(Propagation *propagation, BlockId block);

static void visit_branch(Propagation *propagation, NodeId branch)
{
    const Graph *graph = propagation->graph;
    const Type **known = propagation->known;
    BlockId taken = node_child(graph, branch, 0), other = node_child(graph, branch, 1);
    visit_block(propagation, taken);
    visit_block(propagation, other);
    for (int i = 0; i < node_output_count(graph, branch); i++)
        known[node_output(graph, branch, i)] =
            unite(known[block_result(graph, taken, i)], known[block_result(graph, other, i)]);
}

static void visit_loop(Propagation *propagation, NodeId loop)
{
    const Graph *graph = propagation->graph;
    const Type **known = propagation->known;
    BlockId body = node_child(graph, loop, 0);
    for (int i = 0; i < node_output_count(graph, loop); i++) {
        ValueId carried = block_parameter(graph, body, i + 1);
        known[carried] =
            propagation->unsteady[carried] ? NULL : known[node_input(graph, loop, i + 2)];
    }
    visit_block(propagation, body);
    for (int i = 0; i < node_output_count(graph, loop); i++) {
        ValueId carried = block_parameter(graph, body, i + 1);
        const Type *both = unite(known[carried], known[block_result(graph, body, i + 1)]);
        if (known[carried] && !both)
            propagation->unsteady[carried] = propagation->again = true;
        known[node_output(graph, loop, i)] = both;
    }
}

static const Type *result_of(const Propagation *propagation, NodeId node, ValueId output)
{
    const Graph *graph = propagation->graph;
    int index = graph_value(graph, output)->index;
    OpKind kind = node_kind(graph, node);
    if (kind == PRIM_GET_ATTR || kind == PRIM_CONSTANT)
        return propagation->known[output];
    if (kind == PRIM_TUPLE_UNPACK || kind == PRIM_TUPLE_INDEX) {
        ValueId tuple = node_input(graph, node, 0);
        const Type *type = value_type(graph, tuple);
        bool is_chosen = kind == PRIM_TUPLE_UNPACK
                             ? index < type->element_count
                             : node_input_count(graph, node) == 2 &&
                                   value_constant_index(graph, node_input(graph, node, 1),
                                                        type->element_count, &index);
        return is_chosen && value_node(graph, tuple) == block_head(graph, graph->root)
                   ? known_from(graph->context, type->elements[index])
                   : NULL;
    }
    return coarse_result(graph, propagation->known, node, index);
}

static void visit_block(Propagation *propagation, BlockId block)
{
    const Graph *graph = propagation->graph;
    FOR_EACH_NODE (node, graph, block) {
        if (node_kind(graph, node) == PRIM_IF) {
            visit_branch(propagation, node);
        } else if (node_kind(graph, node) == PRIM_LOOP) {
            visit_loop(propagation, node);
        } else {
            FOR_EACH_OUTPUT (output, graph, node) {
                if (value_is_tensor(graph, output))
                    propagation->known[output] = result_of(propagation, node, output);
            }
        }
    }
}

/* What the erasing spares keeps its sizes, which the abstract interpreter has from nowhere else. */
static void write_types(Graph *graph, const Type *const *known)
{
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    NodeId head = block_head(graph, graph->root);
    VEC(const Type *) inputs = {0};
    FOR_EACH_OUTPUT (input, graph, head)
        vec_push(&inputs, value_type(graph, input));
    types_erase(graph, graph->root);
    for (int i = 0; i < inputs.count; i++)
        graph_value(graph, node_output(graph, head, i))->type = inputs.items[i];
    vec_free(&inputs);
    for (ValueId id = 1; id < graph->values.count; id++) {
        Value *value = graph_value(graph, id);
        OpKind kind = node_kind(graph, value->node);
        if (known[id] && value->type == tensor && kind != PRIM_GET_ATTR && kind != PRIM_CONSTANT)
            value->type = known[id];
    }
}

bool pass_propagate_types(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Propagation propagation = {graph, NEW(const Type *, graph->values.count),
                               NEW(bool, graph->values.count), true};
    Evaluator evaluator = compilation_evaluator(compilation);
    evaluator.hooks = (EvalHooks){.state = &propagation, .after = observe_weight};
    bool fits = eval_graph(&evaluator, compilation->job.calls[0].arguments);
    evaluator_free(&evaluator);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        propagation.known[input] = known_from(graph->context, value_type(graph, input));
    while (propagation.again) {
        propagation.again = false;
        visit_block(&propagation, graph->root);
    }
    write_types(graph, propagation.known);
    free(propagation.known);
    free(propagation.unsteady);
    return fits;
}
