/* A tensor that is made on the CPU from nothing is made on the GPU instead, if all that comes of it
 * ends in operators that index or copy on the GPU, and take either device there. Constructors that
 * meet in one operator move together or not at all. */
#include "analysis/inductor/rewrite/rewriter.h"

typedef struct {
    NodeId leader; /* towards the head of its family; none unless it comes of a constructor */
    bool is_stuck; /* of a head */
} Kin;

static NodeId family_of(Kin *kin, NodeId node)
{
    while (kin[node].leader != node)
        node = kin[node].leader = kin[kin[node].leader].leader;
    return node;
}

static bool is_cpu_tensor(Rewriter *r, ValueId value)
{
    return value_is_tensor(r->graph, value) && !rewriter_is_on_gpu(r, value);
}

static bool is_cpu_constructor(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    if (node_output_count(graph, node) != 1 || !is_cpu_tensor(r, node_output(graph, node, 0)))
        return false;
    FOR_EACH_INPUT (input, graph, node) {
        if (type_holds_tensors(value_type(graph, input)))
            return false;
    }
    return node_argument(graph, node, "device");
}

static bool takes_either_device(Rewriter *r, NodeId node)
{
    const Graph *graph = r->graph;
    return (node_is_op(graph, node, "index") || node_is_op(graph, node, "index_put") ||
            node_is_op(graph, node, "copy") || node_is_op(graph, node, "copy_") ||
            node_is_op(graph, node, "slice_scatter")) &&
           rewriter_is_on_gpu(r, node_output(graph, node, 0));
}

static void join_inputs(Rewriter *r, Kin *kin, NodeId node)
{
    const Graph *graph = r->graph;
    NodeId head = 0;
    bool has_stranger = false;
    FOR_EACH_INPUT (input, graph, node) {
        NodeId source = value_node(graph, input);
        if (!kin[source].leader) {
            has_stranger |= is_cpu_tensor(r, input);
            continue;
        }
        source = family_of(kin, source);
        head = head ? head : source;
        kin[head].is_stuck |= kin[source].is_stuck;
        kin[source].leader = head;
    }
    if (!head || takes_either_device(r, node))
        return;
    kin[node].leader = head;
    kin[head].is_stuck |=
        has_stranger || node_kind(graph, node) == PRIM_RETURN ||
        (node_output_count(graph, node) && rewriter_is_on_gpu(r, node_output(graph, node, 0)));
}

/* The one GPU that the graph uses, or NULL. */
static Device only_gpu(const Graph *graph)
{
    Device gpu = NULL;
    for (ValueId value = 1; value < graph->values.count; value++) {
        Device device = value_type(graph, value)->tensor.device;
        if (!device || !device_is_cuda(device))
            continue;
        if (gpu && !device_equal(gpu, device))
            return NULL;
        gpu = device;
    }
    return gpu;
}

bool pass_move_constructors(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Device gpu = only_gpu(graph);
    if (!gpu)
        return true;
    Rewriter r;
    rewriter_begin(&r, compilation);
    Kin *kin = NEW(Kin, graph->nodes.count);
    IdList constructors = {0};
    FOR_EACH_NODE (node, graph, graph->root) {
        if (is_cpu_constructor(&r, node))
            vec_push(&constructors, kin[node].leader = node);
        else if (constructors.count)
            join_inputs(&r, kin, node);
    }
    join_inputs(&r, kin, block_tail(graph, graph->root));
    FOR_EACH (node, &constructors) {
        if (kin[family_of(kin, *node)].is_stuck)
            continue;
        compilation_report(compilation, *node, "it is made on the GPU, where it is used");
        r.builder = builder_before(graph, *node);
        rewriter_set_input(&r, *node, overload_find(node_overload(graph, *node), "device"),
                           emit_constant(&r, (Datum){DATUM_DEVICE, .text = gpu}));
    }
    vec_free(&constructors);
    free(kin);
    return rewriter_end(&r);
}
