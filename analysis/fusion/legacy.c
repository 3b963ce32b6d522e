/* The legacy fuser, which makes prim::FusionGroup. It needs no sizes, and takes only pointwise
 * operators, with chunks at the start of a group and concatenations at its end. */
#include "analysis/fusion/group.h"
#include "analysis/fusion/legacy_chunks.h"
#include "analysis/fusion/legacy_rules.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

static Verdict check_node(Fuser *fuser, NodeId node)
{
    const Graph *graph = fuser->graph;
    if (fuser_owns(fuser, node))
        return allow();
    Verdict verdict = node_is_chunk(graph, node)           ? allow()
                      : node_kind(graph, node) == ATEN_CAT ? legacy_check_cat(graph, node)
                                                           : legacy_check_map(graph, node);
    const Settings *settings = compilation_settings(fuser->compilation);
    if (!verdict_allows(verdict))
        return verdict;
    if (settings->top_level_only && node_block(graph, node) != graph->root)
        return refuse(REASON_DIFFERENT_BLOCK, "this release fuses nothing inside a branch or loop",
                      0);
    return legacy_check_devices(graph, node, settings);
}

static bool starts_group(Fuser *fuser, NodeId node)
{
    return !node_is_chunk(fuser->graph, node) && node_kind(fuser->graph, node) != ATEN_CAT;
}

static bool takes_a_concatenation(const Graph *graph, NodeId consumer, NodeId producer)
{
    FOR_EACH_INPUT (input, graph, consumer) {
        OpKind maker = node_kind(graph, value_maker(graph, input));
        if (value_node(graph, input) == producer &&
            (maker == ATEN_CAT || maker == PRIM_FUSED_CONCAT))
            return true;
    }
    return false;
}

static Verdict check_merge(Fuser *fuser, NodeId consumer, NodeId producer)
{
    const Graph *graph = fuser->graph;
    if (node_is_chunk(graph, producer))
        return refuse(REASON_DEPENDENCY,
                      "a chunk joins only a group that is formed already and is the one user of "
                      "its pieces",
                      0);
    if (takes_a_concatenation(graph, consumer, producer))
        return refuse(REASON_UNSUPPORTED_OP, "the legacy fuser takes a cat only at a group's end",
                      0);
    return legacy_check_arguments(graph, consumer, producer);
}

static const FusionPolicy pointwise_policy = {PRIM_FUSION_GROUP, check_node, starts_group,
                                              check_merge, chunk_distribute};
static const FusionPolicy concat_policy = {PRIM_FUSION_GROUP, check_node, starts_group,
                                           check_merge};

/* Whether the maker of some element could join the cat. If none can, the refusals are recorded. */
static bool gains_company(Fuser *fuser, NodeId cat, NodeId list)
{
    const Graph *graph = fuser->graph;
    int remarks = fuser->compilation->remarks.count;
    FOR_EACH_INPUT (element, graph, list) {
        NodeId producer = value_node(graph, element);
        if (node_kind(graph, producer) == PRIM_PARAM ||
            !verdict_allows(fuser_check_node(fuser, producer)))
            continue;
        Verdict verdict = fuser_check_merge(fuser, list, producer);
        if (verdict_allows(verdict))
            verdict = reorder_check(&fuser->reorder, producer, list);
        if (verdict_allows(verdict)) {
            fuser->compilation->remarks.count = remarks;
            return true;
        }
        fuser_remark(fuser, cat, producer, element, verdict);
    }
    return false;
}

/* The node keeps its id, so what was remarked of the cat is remarked of it. */
static void make_fused_concat(Graph *graph, NodeId cat, NodeId list)
{
    int64_t dim = 0;
    value_constant_int(graph, node_input(graph, cat, 1), &dim);
    graph_node(graph, cat)->op = operator_of(graph->context, PRIM_FUSED_CONCAT);
    node_set_attribute(graph, cat, "dim", literal_int(graph->context, dim));
    node_remove_input(graph, cat, 1);
    node_remove_input(graph, cat, 0);
    FOR_EACH_INPUT (element, graph, list)
        node_add_input(graph, cat, element);
    node_move_before(graph, cat, list);
    node_remove(graph, list);
}

static void fuse_concatenations(Fuser *fuser, BlockId block)
{
    Graph *graph = fuser->graph;
    IdList cats = {0};
    FOR_EACH_NODE_REVERSED (node, graph, block) {
        if (node_kind(graph, node) == ATEN_CAT && verdict_allows(legacy_check_cat(graph, node)))
            vec_push(&cats, node);
    }
    fuser->policy = &concat_policy;
    FOR_EACH (cat, &cats) {
        NodeId list = value_node(graph, node_input(graph, *cat, 0));
        if (node_block(graph, list) != block || !gains_company(fuser, *cat, list))
            continue;
        make_fused_concat(graph, *cat, list);
        fuser_grow(fuser, group_around(graph, *cat, PRIM_FUSION_GROUP));
    }
    fuser->policy = &pointwise_policy;
    vec_free(&cats);
}

static void fuse_block(Fuser *fuser, BlockId block)
{
    fuser_scan(fuser, block);
    fuse_concatenations(fuser, block);
    chunks_settle(fuser, block);
    fuser_descend(fuser, block, fuse_block);
}

/* Says where the groups are not all that they seem. */
static void note_doubts(Graph *graph, NodeId node, void *state)
{
    Fuser *fuser = state;
    Compilation *compilation = fuser->compilation;
    FOR_EACH_OUTPUT (output, graph, node) {
        const TensorType *type = &value_type(graph, output)->tensor;
        if (fuser_owns(fuser, node) && !type->device &&
            !compilation_settings(compilation)->cpu_fusion &&
            !call_uses_cuda(compilation->job.calls))
            context_note(graph->context, &compilation->notes,
                         "a group formed where the device was not known. CPU fusion is off, so on "
                         "the CPU it runs an operator at a time");
        if (type->requires_grad == YES && !compilation_settings(compilation)->no_grad)
            context_note(graph->context, &compilation->notes,
                         "gradients are not modelled for the legacy fuser: these are the groups "
                         "without them. PyTorch fuses inside each prim::DifferentiableGraph");
    }
}

bool pass_legacy_fuser(Compilation *compilation)
{
    Fuser fuser;
    fuser_begin(&fuser, compilation, &pointwise_policy);
    fuse_block(&fuser, fuser.graph->root);
    rewrite_each(fuser.graph, fuser.graph->root, note_doubts, &fuser);
    fuser_end(&fuser);
    return true;
}
