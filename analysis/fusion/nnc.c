/* The NNC (TensorExpr) fuser of the profiling executor. */
#include "analysis/fusion/fuser.h"
#include "analysis/fusion/group.h"
#include "analysis/fusion/nnc_rules.h"
#include "analysis/fusion/region.h"
#include "analysis/graph/edit.h"

enum { ARGUMENT_LIMIT = 128 };

static NncRules rules_of(const Fuser *fuser)
{
    return (NncRules){fuser->graph, compilation_settings(fuser->compilation),
                      job_is_dynamic(&fuser->compilation->job)};
}

static Verdict check_node(Fuser *fuser, NodeId node)
{
    NncRules rules = rules_of(fuser);
    return nnc_check_node(&rules, node);
}

static bool gives_a_view(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == ATEN_UNSQUEEZE ||
           node_kind(graph, node) == PRIM_CONSTANT_CHUNK;
}

/* What costs nothing in eager mode would become a copy at the end of a kernel. */
static bool starts_group(Fuser *fuser, NodeId node)
{
    const Graph *graph = fuser->graph;
    bool casts = node_kind(graph, node) == ATEN_TO || node_argument(graph, node, "cpu_enabled");
    if (casts && value_type(graph, node_input(graph, node, 0)) ==
                     value_type(graph, node_output(graph, node, 0)))
        return false;
    return node_kind(graph, node) != PRIM_LIST_CONSTRUCT && !gives_a_view(graph, node);
}

static int argument_count(const Graph *graph, NodeId node)
{
    return node_input_count(graph, node) + node_output_count(graph, node);
}

static Verdict check_cat_elements(Fuser *fuser, NodeId cat)
{
    NncRules rules = rules_of(fuser);
    FOR_EACH_INPUT (element, fuser->graph,
                    value_node(fuser->graph, node_input(fuser->graph, cat, 0))) {
        if (!verdict_allows(nnc_check_devices(&rules, value_node(fuser->graph, element))))
            return (Verdict){REASON_UNPROFILED,
                             "{node} makes one of the cat's elements from a tensor with no profile",
                             .obstacle = value_maker(fuser->graph, element)};
    }
    return allow();
}

static Verdict check_merge(Fuser *fuser, NodeId consumer, NodeId producer)
{
    const Graph *graph = fuser->graph;
    NodeId cat = node_kind(graph, producer) == ATEN_CAT   ? producer
                 : node_kind(graph, consumer) == ATEN_CAT ? consumer
                                                          : 0;
    int elements = cat ? node_input_count(graph, value_node(graph, node_input(graph, cat, 0))) : 0;
    if (argument_count(graph, consumer) + argument_count(graph, producer) + elements >
        ARGUMENT_LIMIT)
        return refuse(REASON_TOO_MANY_ARGUMENTS, "one kernel would take over 128 arguments", 0);
    Device device = nnc_node_device(graph, producer);
    if (!device || !device_equal(device, nnc_node_device(graph, consumer)))
        return refuse(REASON_DEVICE, "the two are not on one device", 0);
    if (gives_a_view(graph, producer)) {
        FOR_EACH_USE (use, graph, node_output(graph, producer, 0)) {
            if (use_user(graph, use) != consumer)
                return refuse(REASON_DEPENDENCY,
                              "a view joins a group only if that is its one user", 0);
        }
    }
    return cat == producer ? check_cat_elements(fuser, cat) : allow();
}

/* A lone conv2d is worth a kernel, since NNC takes only those that it runs faster than ATen. */
static bool stands_alone(const Fuser *fuser, NodeId node)
{
    return node_kind(fuser->graph, node) == ATEN_CONV2D ||
           compilation_settings(fuser->compilation)->min_group_size == 1;
}

/* The scan follows data alone. This also joins groups that have nothing to do with each other. */
static void join_neighbours(Fuser *fuser, BlockId block)
{
    IdList groups = {0};
    FOR_EACH_NODE (node, fuser->graph, block) {
        if (fuser_owns(fuser, node))
            vec_push(&groups, node);
        else if (stands_alone(fuser, node) && verdict_allows(fuser_check_node(fuser, node)) &&
                 starts_group(fuser, node))
            vec_push(&groups, group_around(fuser->graph, node, PRIM_TENSOR_EXPR_GROUP));
    }
    for (int i = 1, previous = 0; i < groups.count; i++) {
        Verdict verdict = fuser_merge(fuser, &groups.items[previous], groups.items[i]);
        if (!verdict_allows(verdict))
            previous = i;
    }
    vec_free(&groups);
}

static void fuse_block(Fuser *fuser, BlockId block)
{
    fuser_scan(fuser, block);
    fuser_descend(fuser, block, fuse_block);
    join_neighbours(fuser, block);
}

static void dissolve_if_small(Graph *graph, NodeId group, void *state)
{
    const Fuser *fuser = state;
    if (!fuser_owns(fuser, group) ||
        group_size(graph, group) >= compilation_settings(fuser->compilation)->min_group_size)
        return;
    FOR_EACH_NODE (node, graph, node_subgraph(graph, group)) {
        if (stands_alone(fuser, node))
            return;
    }
    group_dissolve(graph, group);
}

/* A cat skips an empty 1-D tensor whatever the others' rank. So where the first is 1-D and its
 * size a symbol, PyTorch's shape inference cannot tell the result's rank. */
static bool defeats_shape_inference(const Graph *graph, NodeId node)
{
    if (node_kind(graph, node) != ATEN_CAT)
        return false;
    NodeId list = value_node(graph, node_input(graph, node, 0));
    const TensorType *first = &value_type(graph, node_input(graph, list, 0))->tensor;
    return first->rank == 1 && first->sizes[0] != 1;
}

static void dissolve_if_not_general(Graph *graph, NodeId group, void *state)
{
    Fuser *fuser = state;
    if (!fuser_owns(fuser, group))
        return;
    Verdict verdict = refuse(REASON_UNSUPPORTED_OP,
                             "its group was dissolved, since NNC cannot infer symbolic shapes "
                             "through {node} on 1-D tensors",
                             0);
    FOR_EACH_NODE (node, graph, node_subgraph(graph, group)) {
        if (defeats_shape_inference(graph, node))
            verdict.obstacle = node;
    }
    if (!verdict.obstacle)
        return;
    FOR_EACH_NODE (node, graph, node_subgraph(graph, group))
        fuser->verdicts.items[node] = verdict;
    group_dissolve(graph, group);
}

static void note_if_on_cpu(const Fuser *fuser)
{
    FOR_EACH (verdict, &fuser->verdicts) {
        if (nnc_blames_cpu(*verdict)) {
            context_note(fuser->graph->context, &fuser->compilation->notes, CPU_FUSION_NOTE);
            return;
        }
    }
}

bool pass_nnc(Compilation *compilation)
{
    static const FusionPolicy policy = {PRIM_TENSOR_EXPR_GROUP, check_node, starts_group,
                                        check_merge};
    Fuser fuser;
    fuser_begin(&fuser, compilation, &policy);
    if (!compilation_needs_gradient(compilation))
        fuse_block(&fuser, fuser.graph->root);
    rewrite_each(fuser.graph, fuser.graph->root, dissolve_if_small, &fuser);
    if (job_is_dynamic(&compilation->job))
        rewrite_each(fuser.graph, fuser.graph->root, dissolve_if_not_general, &fuser);
    note_if_on_cpu(&fuser);
    fuser_end(&fuser);
    return true;
}
