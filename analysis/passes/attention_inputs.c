/* A decoder copies its whole cache of keys and values twice at each step: to join the new ones to
 * it, and to repeat each head for the queries' heads that it serves. Attention needs neither copy.
 */
#include "analysis/passes/attention_inputs.h"

#include "analysis/graph/edit.h"

enum { BATCH, HEAD, LENGTH, FEATURE, RANK };
enum { KEY = 1, VALUE = 2 }; /* among the inputs */

bool attention_may_read_late(const AttentionPass *pass, NodeId earlier, NodeId later)
{
    return !pass->has_writes || graph_is_still_between(pass->compilation->graph, earlier, later);
}

/* Its sizes, if it has that rank. */
static const int64_t *sizes_of(const Graph *graph, ValueId value, int rank)
{
    const Type *type = value_type(graph, value);
    return type->kind == TYPE_TENSOR && type->tensor.rank == rank ? type->tensor.sizes : NULL;
}

/* Attention lays its result out by whether its keys and values have this, as their copies do. */
static bool has_dense_features(const Graph *graph, ValueId value)
{
    const Type *type = value_type(graph, value);
    return sizes_of(graph, value, RANK) && type_is_complete(type) &&
           type->tensor.strides[FEATURE] == 1;
}

static bool has_dim(const Graph *graph, ValueId value, int dim, int rank)
{
    ValueId given = node_argument(graph, value_node(graph, value), "dim");
    return given &&
           (value_is_number(graph, given, dim) || value_is_number(graph, given, dim - rank));
}

/* Python's `:`, which a trace records. */
static bool is_whole_slice(const Graph *graph, ValueId value)
{
    NodeId node = value_node(graph, value);
    if (rule_of(graph, value) != RULE_SLICE || !node_argument(graph, node, "step"))
        return false;
    Datum start = value_constant(graph, node_argument(graph, node, "start"));
    Datum end = value_constant(graph, node_argument(graph, node, "end"));
    return (start.kind == DATUM_NONE || (start.kind == DATUM_INT && start.integer.value == 0)) &&
           (end.kind == DATUM_NONE || (end.kind == DATUM_INT && end.integer.value == INT64_MAX)) &&
           value_is_number(graph, node_argument(graph, node, "step"), 1);
}

static ValueId skip_copies(const Graph *graph, ValueId value)
{
    while (rule_of(graph, value) == RULE_CLONE || rule_of(graph, value) == RULE_CONTIGUOUS ||
           is_whole_slice(graph, value))
        value = source_of(graph, value);
    return value;
}

/* The tensor whose heads the value has each several times in a row, or none. `first` is set to the
 * operator that reads it. */
static ValueId find_unrepeated(const Graph *graph, ValueId value, NodeId *first)
{
    const int64_t *sizes = sizes_of(graph, value, RANK);
    value = skip_copies(graph, value);
    Rule rule = rule_of(graph, value);
    ValueId repeats = node_argument(graph, value_node(graph, value), "repeats");
    if (rule == RULE_RESHAPE || rule == RULE_VIEW || rule == RULE_FLATTEN) {
        value = skip_copies(graph, source_of(graph, value));
        const int64_t *spread = sizes_of(graph, value, RANK + 1);
        if (rule_of(graph, value) != RULE_EXPAND || !spread)
            return 0;
        value = skip_copies(graph, source_of(graph, value));
        const int64_t *given = sizes_of(graph, value, RANK + 1);
        if (rule_of(graph, value) != RULE_UNSQUEEZE || !has_dim(graph, value, HEAD + 1, RANK + 1) ||
            !given || given[HEAD] != spread[HEAD])
            return 0;
    } else if (rule != RULE_REPEAT_INTERLEAVE || !repeats || value_is_tensor(graph, repeats) ||
               !has_dim(graph, value, HEAD, RANK)) {
        return 0;
    }
    for (; is_whole_slice(graph, source_of(graph, value)); value = source_of(graph, value))
        continue;
    *first = value_node(graph, value);
    value = source_of(graph, value);
    const int64_t *own = sizes_of(graph, value, RANK);
    for (int d = 0; sizes && own && d < RANK; d++) {
        if (own[d] <= 0 || (d != HEAD && own[d] != sizes[d]))
            return 0;
    }
    return sizes && has_dense_features(graph, value) ? value : 0;
}

void attention_remove_unused(Graph *graph, ValueId value)
{
    for (NodeId node;
         !value_use_count(graph, value) && node_block(graph, node = value_node(graph, value));) {
        value = source_of(graph, value);
        node_remove(graph, node);
    }
}

static void share_heads(const AttentionPass *pass, NodeId attention)
{
    Graph *graph = pass->compilation->graph;
    const int64_t *queries = sizes_of(graph, node_input(graph, attention, 0), RANK);
    ValueId sources[VALUE + 1];
    for (int i = KEY; i <= VALUE; i++) {
        NodeId first = 0;
        ValueId given = node_input(graph, attention, i);
        sources[i] = find_unrepeated(graph, given, &first);
        if (!queries || !sources[i] || sizes_of(graph, given, RANK)[HEAD] != queries[HEAD] ||
            !attention_may_read_late(pass, first, attention))
            return;
    }
    if (sizes_of(graph, sources[KEY], RANK)[HEAD] != sizes_of(graph, sources[VALUE], RANK)[HEAD])
        return;
    compilation_report(pass->compilation, attention,
                       "it reads each head of its keys and values once, with no repeated copy");
    for (int i = KEY; i <= VALUE; i++) {
        ValueId repeated = node_input(graph, attention, i);
        node_set_input(graph, attention, i, sources[i]);
        attention_remove_unused(graph, repeated);
    }
    node_set_input(graph, attention, overload_find(node_overload(graph, attention), "enable_gqa"),
                   build_constant(builder_before(graph, attention), datum_bool(true), NULL));
}

/* The list of two tensors that are joined along their length for this one use, or none. */
static NodeId find_pieces(const AttentionPass *pass, NodeId attention, int place)
{
    const Graph *graph = pass->compilation->graph;
    ValueId joined = node_input(graph, attention, place);
    if (rule_of(graph, joined) != RULE_CAT || !sizes_of(graph, joined, RANK) ||
        !has_dim(graph, joined, LENGTH, RANK) || value_use_count(graph, joined) > 1)
        return 0;
    NodeId list = value_made_by(graph, source_of(graph, joined), PRIM_LIST_CONSTRUCT);
    if (!list || node_input_count(graph, list) != 2 ||
        value_use_count(graph, source_of(graph, joined)) > 1 ||
        !attention_may_read_late(pass, list, attention))
        return 0;
    const TensorType *whole = &value_type(graph, joined)->tensor;
    FOR_EACH_INPUT (piece, graph, list) {
        if (!has_dense_features(graph, piece) ||
            value_type(graph, piece)->tensor.dtype != whole->dtype)
            return 0;
    }
    return device_is_cpu(whole->device) && whole->dtype != DTYPE_DOUBLE ? list : 0;
}

static void take_pieces(const AttentionPass *pass, NodeId attention)
{
    Graph *graph = pass->compilation->graph;
    NodeId keys = find_pieces(pass, attention, KEY), values = find_pieces(pass, attention, VALUE);
    if (!keys || !values || pass->compilation->job.lacks_cpu_library ||
        !value_is_number(graph, node_argument(graph, attention, "dropout_p"), 0) ||
        sizes_of(graph, node_input(graph, keys, 0), RANK)[LENGTH] !=
            sizes_of(graph, node_input(graph, values, 0), RANK)[LENGTH])
        return;
    compilation_report(pass->compilation, attention,
                       "it takes its keys and values in two pieces, which are never joined");
    ValueId result = BUILD(
        builder_before(graph, attention), "irscope::joined_attention",
        type_basic(graph->context, TYPE_TENSOR), node_input(graph, attention, 0),
        node_input(graph, keys, 0), node_input(graph, values, 0), node_input(graph, keys, 1),
        node_input(graph, values, 1), node_argument(graph, attention, "attn_mask"),
        node_argument(graph, attention, "is_causal"), node_argument(graph, attention, "scale"),
        node_argument(graph, attention, "enable_gqa"));
    if (node_int_attribute(graph, attention, "plain", 0))
        node_set_attribute(graph, value_node(graph, result), "plain",
                           literal_int(graph->context, 1));
    node_hand_over(graph, attention, &result, 1);
}

void attention_spare_copies(const AttentionPass *pass, NodeId attention)
{
    /* Older releases had fewer arguments. */
    if (!node_argument(pass->compilation->graph, attention, "enable_gqa"))
        return;
    share_heads(pass, attention);
    take_pieces(pass, attention);
}
