#include "analysis/fusion/native.h"

#include "analysis/fusion/group.h"
#include "analysis/graph/edit.h"

Work native_lowered_work(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    return overload ? overload_work(overload) : WORK_NONE;
}

static bool has_gaps_or_other_order(const Graph *graph, ValueId value)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    int64_t expected = 1;
    for (int d = type->rank - 1; type_is_complete(value_type(graph, value)) && d >= 0; d--) {
        if (type->sizes[d] != 1 && type->strides[d] != expected)
            return true;
        if (__builtin_mul_overflow(expected, type->sizes[d], &expected))
            break;
    }
    return false;
}

/* A view keeps the order of the addresses, so only a copy can make them consecutive. */
static bool reshapes_by_copying(const Graph *graph, NodeId node, const Overload *overload)
{
    ValueId result = node_output(graph, node, 0);
    return (overload->row->rule == RULE_RESHAPE || overload->row->rule == RULE_FLATTEN) &&
           has_gaps_or_other_order(graph, node_input(graph, node, 0)) &&
           type_is_complete(value_type(graph, result)) && !has_gaps_or_other_order(graph, result);
}

bool native_is_view(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload)
        return node_kind(graph, node) == PRIM_CONSTANT_CHUNK;
    if (overload->row->rule == RULE_CAST || overload->row->rule == RULE_CONTIGUOUS)
        return value_type(graph, node_input(graph, node, 0)) ==
               value_type(graph, node_output(graph, node, 0));
    return overload->row->flags & OP_VIEW && overload->row->rule != RULE_AS_STRIDED &&
           !reshapes_by_copying(graph, node, overload);
}

bool native_is_on_gpu(const Graph *graph, NodeId node)
{
    return device_is_cuda(value_type(graph, node_output(graph, node, 0))->tensor.device);
}

Work native_work(const Graph *graph, NodeId node)
{
    return native_is_view(graph, node) ? WORK_NONE : native_lowered_work(graph, node);
}

bool native_rereads(const Graph *graph, NodeId node)
{
    Work work = native_lowered_work(graph, node);
    Rule rule = work == WORK_SCATTER ? node_overload(graph, node)->row->rule : RULE_LIKE;
    return work == WORK_GATHER || work >= WORK_WINDOW || rule == RULE_DATA_DEPENDENT ||
           rule == RULE_REPEAT_INTERLEAVE;
}

uint64_t native_reduced_dims(const Graph *graph, NodeId node, int rank)
{
    ValueId dim = node_argument(graph, node, "dim"),
            row = node_argument(graph, node, "normalized_shape");
    int count = row ? MAX(value_list_length(graph, row), 1) : rank - 1;
    uint64_t all = rank < 64 ? (UINT64_C(1) << rank) - 1 : UINT64_MAX;
    if (row || node_argument(graph, node, "num_groups"))
        return all & UINT64_MAX << MAX(rank - count, 0);
    return all & overload_reduced_dims(node_overload(graph, node),
                                       dim ? value_constant(graph, dim) : (Datum){0}, rank);
}

bool native_sums_batch(const Graph *graph, NodeId node)
{
    int rank = value_type(graph, node_input(graph, node, 0))->tensor.rank;
    uint64_t dims = rank > 1 ? native_reduced_dims(graph, node, rank) : 0;
    return dims & 1 && __builtin_popcountll(dims) < rank;
}

bool native_reduce_same_rows(const Graph *graph, NodeId a, NodeId b)
{
    const TensorType *left = &value_type(graph, node_input(graph, a, 0))->tensor,
                     *right = &value_type(graph, node_input(graph, b, 0))->tensor;
    return left->rank == right->rank && left->rank > 0 &&
           memcmp(left->sizes, right->sizes, sizeof(int64_t) * (size_t)left->rank) == 0 &&
           native_reduced_dims(graph, a, left->rank) == native_reduced_dims(graph, b, right->rank);
}

double native_count(const Graph *graph, ValueId value)
{
    const TensorType *type = &value_type(graph, value)->tensor;
    double count = 1;
    for (int d = 0; d < type->rank; d++)
        count *= (double)MAX(type->sizes[d], 1);
    return count;
}

double native_bytes(const Graph *graph, ValueId value)
{
    Dtype dtype = value_type(graph, value)->tensor.dtype;
    return native_count(graph, value) * (dtype ? dtype_size(dtype) : 1);
}

bool native_takes_one_tensor(const Graph *graph, NodeId node)
{
    int count = 0;
    FOR_EACH_INPUT (input, graph, node)
        count += value_is_tensor(graph, input) &&
                 native_count(graph, input) >= native_count(graph, node_output(graph, node, 0));
    return count <= 1;
}

typedef bool UseTest(const Graph *graph, NodeId member, ValueId input);

static bool is_reread(const Graph *graph, NodeId member, ValueId input)
{
    (void)input;
    return native_rereads(graph, member);
}

/* A list is no tensor, so a cat takes each element of its pieces once. */
static bool is_broadcast(const Graph *graph, NodeId member, ValueId input)
{
    ValueId result = node_output(graph, member, 0);
    return value_is_tensor(graph, input) && value_is_tensor(graph, result) &&
           native_count(graph, input) < native_count(graph, result);
}

/* Whether, inside the consumer, which is a group, a result of the producer leads to such a use. */
static bool leads_to(const Graph *graph, NodeId consumer, NodeId producer, UseTest *test)
{
    BlockId body = node_subgraph(graph, consumer);
    Map reached = {0};
    for (int i = 0; i < node_input_count(graph, consumer); i++) {
        if (value_node(graph, node_input(graph, consumer, i)) == producer)
            map_insert(&reached, &(ValueId){block_parameter(graph, body, i)}, sizeof(ValueId));
    }
    bool feeds = false;
    FOR_EACH_NODE (member, graph, body) {
        bool is_reached = false;
        FOR_EACH_INPUT (input, graph, member) {
            if (map_find(&reached, &input, sizeof input)) {
                is_reached = true;
                feeds |= test(graph, member, input);
            }
        }
        for (int i = 0; is_reached && i < node_output_count(graph, member); i++)
            map_insert(&reached, &(ValueId){node_output(graph, member, i)}, sizeof(ValueId));
    }
    map_free(&reached);
    return feeds;
}

bool native_replaces_part(const Graph *graph, NodeId node)
{
    const Overload *overload =
        node_overload(graph, value_maker(graph, node_output(graph, node, 0)));
    return overload && overload->row->lowering == LOWER_SCATTER_PART;
}

NodeId native_viewed_whole(const Graph *graph, NodeId node)
{
    ValueId source = node_output_count(graph, node) == 1 ? node_input(graph, node, 0) : 0;
    return source && value_use_count(graph, source) == 1 &&
                   native_count(graph, source) == native_count(graph, node_output(graph, node, 0))
               ? value_node(graph, source)
               : 0;
}

bool native_group_rereads(const Graph *graph, NodeId group, NodeId producer)
{
    return leads_to(graph, group, producer, is_reread);
}

bool native_group_broadcasts(const Graph *graph, NodeId group, NodeId producer)
{
    return leads_to(graph, group, producer, is_broadcast);
}
