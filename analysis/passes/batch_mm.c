/* Batches matrix products: a sum of four or more becomes a prim::MMTreeReduce, and eight or more
 * that share an operand become a prim::MMBatchSide.
 *
 * It runs after profiling, and the new results have no profile. So in PyTorch, as here, the
 * operators that use them do not fuse. */
#include "analysis/compile/compilation.h"
#include "analysis/fusion/region.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/reorder.h"

enum { SUMMED_LEAST = 4, SHARING_LEAST = 8 };

typedef struct {
    Reorder reorder;
    int *terms;       /* by value: the products that it sums, while no larger sum has taken it */
    bool *considered; /* by value, as the shared operand */
} Batcher;

static bool is_pure(const Batcher *batcher, NodeId node, OpKind kind, int inputs)
{
    const Graph *graph = batcher->reorder.graph;
    return node_kind(graph, node) == kind && node_input_count(graph, node) == inputs &&
           node_output_count(graph, node) == 1 && node_overload(graph, node) &&
           !alias_touches_written(&batcher->reorder.aliases, node);
}

static int terms_for(const Batcher *batcher, const Graph *graph, NodeId user, int index)
{
    ValueId value = node_input(graph, user, index);
    bool is_private = value_use_count(graph, value) == 1 &&
                      node_block(graph, value_node(graph, value)) == node_block(graph, user);
    return is_private ? batcher->terms[value] : 0;
}

static void count_terms(Graph *graph, NodeId node, void *state)
{
    Batcher *batcher = state;
    if (is_pure(batcher, node, ATEN_MM, 2)) {
        batcher->terms[node_output(graph, node, 0)] = 1;
    } else if (is_pure(batcher, node, ATEN_T, 1)) {
        if (value_made_by(graph, node_input(graph, node, 0), ATEN_MM))
            batcher->terms[node_output(graph, node, 0)] =
                batcher->terms[node_input(graph, node, 0)];
    } else if (is_pure(batcher, node, ATEN_ADD, 3) &&
               value_is_number(graph, node_input(graph, node, 2), 1)) {
        int left = terms_for(batcher, graph, node, 0), right = terms_for(batcher, graph, node, 1);
        if (!left || !right)
            return;
        batcher->terms[node_output(graph, node, 0)] = left + right;
        batcher->terms[node_input(graph, node, 0)] = batcher->terms[node_input(graph, node, 1)] = 0;
    }
}

/* The batch takes over the value, and so its name and its place in the alias analysis. */
static void take_result(Graph *graph, NodeId batch, NodeId node)
{
    ValueId result = node_output(graph, node, 0);
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    graph_value(graph, result)->type = tensor;
    value_swap_definitions(graph, result, node_add_output(graph, batch, tensor));
    node_remove(graph, node);
}

/* The operand of a term on one side. That of (AB)^T is the other side's, transposed. */
static ValueId term_operand(Builder builder, NodeId term, int side)
{
    Graph *graph = builder.graph;
    if (node_kind(graph, term) == ATEN_MM)
        return node_input(graph, term, side);
    NodeId product = value_node(graph, node_input(graph, term, 0));
    return BUILD(builder, "aten::t", type_basic(graph->context, TYPE_TENSOR),
                 node_input(graph, product, 1 - side));
}

static void batch_sum(Graph *graph, NodeId sum, void *state)
{
    const Batcher *batcher = state;
    if (node_kind(graph, sum) != ATEN_ADD || node_output_count(graph, sum) != 1 ||
        batcher->terms[node_output(graph, sum, 0)] < SUMMED_LEAST)
        return;
    IdList pending = {0}, terms = {0};
    vec_push(&pending, sum);
    while (pending.count) {
        NodeId node = vec_pop(&pending);
        if (node_kind(graph, node) != ATEN_ADD) {
            vec_push(&terms, node);
            continue;
        }
        vec_push(&pending, value_node(graph, node_input(graph, node, 0)));
        vec_push(&pending, value_node(graph, node_input(graph, node, 1)));
    }
    NodeId batch = build_node(builder_before(graph, sum), PRIM_MM_TREE_REDUCE);
    for (int side = 0; side < 2; side++) {
        FOR_EACH (term, &terms)
            node_add_input(graph, batch, term_operand(builder_before(graph, batch), *term, side));
    }
    take_result(graph, batch, sum);
    vec_free(&pending);
    vec_free(&terms);
}

/* The products beside the value's definition that have it on one side only, in order. */
static void list_products(const Batcher *batcher, ValueId shared, int side, IdList *products)
{
    const Graph *graph = batcher->reorder.graph;
    NodeQueue found = {0};
    FOR_EACH_USE (use, graph, shared) {
        NodeId user = use_user(graph, use);
        if (is_pure(batcher, user, ATEN_MM, 2) && node_input(graph, user, 1 - side) != shared &&
            node_block(graph, user) == node_block(graph, value_node(graph, shared)))
            node_queue_push(&found, graph, user);
    }
    while (found.nodes.count)
        vec_push(products, node_queue_pop(&found, graph));
    vec_free(&found.nodes);
}

static void batch_side(Batcher *batcher, ValueId shared, int side)
{
    Graph *graph = batcher->reorder.graph;
    IdList products = {0};
    list_products(batcher, shared, side, &products);
    if (products.count >= SHARING_LEAST &&
        reorder_gather(&batcher->reorder, &products, SHARING_LEAST)) {
        NodeId batch = build_node(builder_before(graph, products.items[0]), PRIM_MM_BATCH_SIDE);
        node_set_attribute(graph, batch, "side", literal_int(graph->context, side));
        node_add_input(graph, batch, shared);
        FOR_EACH (product, &products) {
            node_add_input(graph, batch, node_input(graph, *product, 1 - side));
            take_result(graph, batch, *product);
        }
    }
    vec_free(&products);
}

static void batch_sides(Batcher *batcher, const Graph *graph)
{
    IdList operands = {0};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        for (int i = 0; i < 2 && is_pure(batcher, node, ATEN_MM, 2); i++) {
            ValueId operand = node_input(graph, node, i);
            if (!batcher->considered[operand] && value_use_count(graph, operand) >= SHARING_LEAST)
                vec_push(&operands, operand);
            batcher->considered[operand] = true;
        }
    }
    FOR_EACH (operand, &operands) {
        batch_side(batcher, *operand, 0);
        batch_side(batcher, *operand, 1);
    }
    vec_free(&operands);
}

bool pass_batch_mm(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    int products = 0;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false)
        products += node_kind(graph, node) == ATEN_MM;
    /* The back ends run products one by one. */
    if (products < SUMMED_LEAST || compilation->job.needs_data ||
        compilation_needs_gradient(compilation))
        return true;
    Batcher batcher = {.terms = NEW(int, graph->values.count),
                       .considered = NEW(bool, graph->values.count)};
    reorder_begin(&batcher.reorder, graph, compilation_alias_view(compilation));
    rewrite_each(graph, graph->root, count_terms, &batcher);
    rewrite_each(graph, graph->root, batch_sum, &batcher);
    batch_sides(&batcher, graph);
    reorder_end(&batcher.reorder);
    free(batcher.terms);
    free(batcher.considered);
    return true;
}
