/* Sums over a batch, which the native fuser joins to work that neither feeds nor follows them. */
#include "analysis/fusion/native_sums.h"

#include <math.h>

#include "analysis/fusion/native.h"

enum { SUMS_IN_SIGHT = 8, SMALL_SUM_BYTES = 32 << 20 };

static bool reads_value(const Graph *graph, NodeId node, ValueId value)
{
    FOR_EACH_INPUT (input, graph, node) {
        if (input == value)
            return true;
    }
    return false;
}

/* Whether it could share the sum's pass over the tensors of that size, and add none to them. */
static bool reads_along(Fuser *fuser, NodeId other, NodeId sum, double size)
{
    const Graph *graph = fuser->graph;
    if (other == sum || !node_output_count(graph, other) ||
        !verdict_allows(fuser_check_node(fuser, other)))
        return false;
    Work work = native_summarise(fuser, other).work;
    bool suits =
        (work == WORK_POINTWISE && !native_is_on_gpu(graph, sum)) || work == WORK_REDUCTION;
    FOR_EACH_INPUT (input, graph, other) {
        suits &= !value_is_tensor(graph, input) || native_count(graph, input) < size ||
                 reads_value(graph, sum, input);
    }
    return suits;
}

/* A merge across one would keep a result in memory all that while. */
static bool has_product_between(const Graph *graph, NodeId first, NodeId last)
{
    while (first != last && native_work(graph, first) != WORK_PRODUCT)
        first = node_next(graph, first);
    return first != last;
}

static bool take_a_fellow_reader(Fuser *fuser, NodeId sum, double size)
{
    const Graph *graph = fuser->graph;
    FOR_EACH_INPUT (input, graph, sum) {
        if (!value_is_tensor(graph, input) || native_count(graph, input) != size)
            continue;
        FOR_EACH_USE (use, graph, input) {
            NodeId other = use_user(graph, use);
            if (node_block(graph, other) != node_block(graph, sum) ||
                !reads_along(fuser, other, sum, size))
                continue;
            NodeId first = node_is_before(graph, sum, other) ? sum : other,
                   last = first == sum ? other : sum;
            if (verdict_allows(fuser_check_merge(fuser, last, first)) &&
                !has_product_between(graph, first, last) &&
                verdict_allows(fuser_merge(fuser, &last, first)))
                return true;
        }
    }
    return false;
}

IdList native_list_batch_sums(Fuser *fuser, BlockId block)
{
    const Graph *graph = fuser->graph;
    IdList sums = {0};
    FOR_EACH_NODE (node, graph, block) {
        Summary summary = verdict_allows(fuser_check_node(fuser, node))
                              ? native_summarise(fuser, node)
                              : (Summary){0};
        if (summary.work == WORK_REDUCTION && native_sums_batch(graph, summary.core))
            vec_push(&sums, summary.core);
    }
    return sums;
}

/* The sums over a batch that give the gradients of a norm's parameters read the same tensors as
 * each other, and as the gradient of its input, though none needs another's result. */
void native_join_fellow_readers(Fuser *fuser, BlockId block, const IdList *sums)
{
    const Graph *graph = fuser->graph;
    FOR_EACH (core, sums) {
        double size = native_count(graph, node_input(graph, *core, 0));
        while (take_a_fellow_reader(fuser, node_ancestor_in(graph, *core, block), size))
            continue;
    }
}

/* Of the tensors that it reads, or infinity if it also gives one that is as large as they. */
static double bytes_summed(const Graph *graph, NodeId node, NodeId sum)
{
    double bytes = 0, size = native_count(graph, node_input(graph, sum, 0));
    FOR_EACH_INPUT (input, graph, node)
        bytes += value_is_tensor(graph, input) ? native_bytes(graph, input) : 0;
    FOR_EACH_OUTPUT (output, graph, node)
        bytes +=
            value_is_tensor(graph, output) && native_count(graph, output) < size ? 0 : INFINITY;
    return bytes;
}

/* On a GPU each sum over a batch takes two launches, which cost as much as reading some megabytes.
 * So small ones wait for each other, though their operands then stay in memory. */
void native_join_small_sums(Fuser *fuser, BlockId block, const IdList *sums)
{
    const Graph *graph = fuser->graph;
    for (int i = 1; i < sums->count; i++) {
        for (int other = i - 1; other >= MAX(i - SUMS_IN_SIGHT, 0); other--) {
            NodeId first = node_ancestor_in(graph, sums->items[other], block),
                   last = node_ancestor_in(graph, sums->items[i], block);
            if (first != last && node_is_before(graph, first, last) &&
                bytes_summed(graph, first, sums->items[other]) +
                        bytes_summed(graph, last, sums->items[i]) <=
                    SMALL_SUM_BYTES &&
                verdict_allows(fuser_check_merge(fuser, last, first)))
                fuser_merge(fuser, &last, first);
        }
    }
}
