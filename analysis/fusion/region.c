#include "analysis/fusion/region.h"

#include "analysis/fusion/differentiable.h"
#include "analysis/fusion/fuser.h"
#include "analysis/fusion/group.h"
#include "analysis/fusion/region_aliases.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/name_list.h"

void regions_list(const Graph *graph, IdList *regions)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (node_is_region(graph, node))
            vec_push(regions, node);
    }
}

static bool shows_gradient(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    if (kind == PRIM_PROFILE)
        return node_output_count(graph, node) &&
               profile_type(graph, node)->tensor.requires_grad == YES;
    /* These keep the types that they were printed with, whatever the profile says. */
    if (kind == PRIM_CONSTANT || kind == PRIM_GET_ATTR || node_is_opaque(graph, node) ||
        node_is_foreign(graph, node))
        return false;
    FOR_EACH_OUTPUT (output, graph, node) {
        if (value_type(graph, output)->tensor.requires_grad == YES)
            return true;
    }
    return kind == PRIM_DIFFERENTIABLE_GRAPH;
}

bool compilation_needs_gradient(const Compilation *compilation)
{
    const Graph *graph = compilation->graph;
    const Settings *settings = compilation_settings(compilation);
    if (settings->no_grad || settings_executor(settings) != EXECUTOR_PROFILING)
        return false;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (shows_gradient(graph, node))
            return true;
    }
    return shows_gradient(graph, block_head(graph, graph->root));
}

static Verdict check_node(Fuser *fuser, NodeId node)
{
    /* They have gradients, but autograd must see a view being made. */
    static const char *const views[] = {"expand", "expand_as", "reshape", "transpose", "view"};
    const Graph *graph = fuser->graph;
    if (fuser_owns(fuser, node) ||
        (node_kind(graph, node) == PRIM_PROFILE && node_input_count(graph, node)) ||
        (node_is_differentiable(graph, node) && !NAME_LIST_HAS(views, graph_node(graph, node)->op)))
        return allow();
    return refuse(REASON_REQUIRES_GRAD, "it cannot be in a differentiable region", 0);
}

static bool starts_group(Fuser *fuser, NodeId node)
{
    return node_output_count(fuser->graph, node) > 0;
}

static void scan_block(Fuser *fuser, BlockId block)
{
    fuser_scan(fuser, block);
    fuser_descend(fuser, block, scan_block);
}

static NodeId profile_of_input(const Graph *graph, NodeId region, int index)
{
    ValueId outer = node_input(graph, region, index);
    FOR_EACH_USE (use, graph, block_parameter(graph, node_subgraph(graph, region), index)) {
        if (node_kind(graph, use_user(graph, use)) == PRIM_PROFILE)
            return use_user(graph, use);
    }
    NodeId maker = node_is_region(graph, value_node(graph, outer)) ? value_maker(graph, outer) : 0;
    return maker && node_kind(graph, maker) == PRIM_PROFILE ? maker : 0;
}

/* The check before a region must know of each tensor whether it needs a gradient. The profile that
 * tells is in this region, in the one that made the tensor, or in a later one: `seen` has those. */
static bool has_seen_inputs(const Graph *graph, NodeId region, bool *seen)
{
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    bool is_profiled = false, all_seen = true;
    FOR_EACH_NODE (node, graph, node_subgraph(graph, region))
        is_profiled |= node_kind(graph, node) == PRIM_PROFILE;
    for (int i = 0; is_profiled && i < node_input_count(graph, region); i++) {
        ValueId outer = node_input(graph, region, i);
        NodeId profile = profile_of_input(graph, region, i);
        if (profile)
            seen[outer] = profile_type(graph, profile) != tensor;
        all_seen &= seen[outer] || value_type(graph, outer) != tensor;
    }
    return all_seen;
}

/* A tensor that leaves through its profile node would go by that node's number from then on. */
static void keep_output_names(Graph *graph, NodeId region)
{
    for (int i = 0; i < node_output_count(graph, region); i++) {
        ValueId inner = block_result(graph, node_subgraph(graph, region), i);
        while (value_made_by(graph, inner, PRIM_PROFILE))
            inner = node_input(graph, value_node(graph, inner), 0);
        graph_value(graph, node_output(graph, region, i))->name = value_name(graph, inner);
    }
}

void regions_build(Compilation *compilation, int min_size)
{
    static const FusionPolicy policy = {PRIM_DIFFERENTIABLE_GRAPH, check_node, starts_group};
    Graph *graph = compilation->graph;
    int remarks = compilation->remarks.count;
    Fuser fuser;
    fuser_begin(&fuser, compilation, &policy);
    scan_block(&fuser, graph->root);

    IdList regions = {0};
    regions_list(graph, &regions);
    FOR_EACH (region, &regions) {
        if (!fuser_owns(&fuser, *region))
            continue;
        region_expel_aliases(graph, *region);
        if (group_size(graph, *region) < min_size)
            group_dissolve(graph, *region);
    }
    bool *seen = NEW(bool, graph->values.count);
    for (int i = regions.count - 1; i >= 0; i--) {
        NodeId region = regions.items[i];
        if (!fuser_owns(&fuser, region) || !node_block(graph, region))
            continue;
        if (has_seen_inputs(graph, region, seen))
            keep_output_names(graph, region);
        else
            group_dissolve(graph, region);
    }
    free(seen);
    vec_free(&regions);
    fuser_end(&fuser);
    compilation->remarks.count = remarks; /* they would pass for a fuser's */
}

bool regions_fuse(Compilation *compilation)
{
    int first = schedule_find(&compilation->schedule, "differentiate");
    if (first < 0)
        return true;
    Graph *graph = compilation->graph;
    Settings *settings = &compilation->job.pipeline.settings;
    BlockId root = graph->root;
    bool no_grad = settings->no_grad, done = true;
    IdList regions = {0};
    regions_list(graph, &regions);
    settings->no_grad = true;
    FOR_EACH (region, &regions) {
        /* A subgraph sees nothing outside itself, so the passes can take it for the whole. */
        graph->root = node_subgraph(graph, *region);
        for (int step = first; done && step < compilation->done; step++)
            done = compilation->schedule.steps[step].pass->run(compilation);
    }
    graph->root = root;
    settings->no_grad = no_grad;
    if (regions.count)
        graph_name_values(graph);
    vec_free(&regions);
    return done;
}
