/* A pointwise write that has to stay, as an optimiser's does, becomes a new tensor and a copy_ of
 * it. Whatever reads the tensor next is given the new one, and a copy that is overwritten before
 * anything has seen it is dropped. So a chain of updates fuses, and the fuser adds the last copy to
 * its kernel.
 */
#include "analysis/compile/compilation.h"
#include "analysis/graph/alias.h"
#include "analysis/passes/split.h"
#include "ir/element.h"

/* The last write to a location. */
typedef struct {
    ValueId tensor, contents; /* the second has the elements of the first */
    NodeId unseen;            /* its copy_, until something may have read the location */
    int epoch;                /* it is forgotten once the walk's is another */
} Write;

typedef struct {
    Compilation *compilation;
    Graph *graph;
    Aliases aliases;
    Write *writes; /* by location */
    int epoch;
    IdList locations;
} Forwarder;

/* The one location that it writes to, or none if it is no pointwise write. */
static LocationId target_of(const Forwarder *forwarder, NodeId node)
{
    const Graph *graph = forwarder->graph;
    const Overload *overload = node_overload(graph, node);
    if (!overload || overload->written != 0 || overload_work(overload) != WORK_POINTWISE ||
        !overload_writes_elements(overload, NULL) || node_output_count(graph, node) != 1)
        return 0;
    ValueId self = node_input(graph, node, 0);
    const LocationSet *set = alias_locations(&forwarder->aliases, self);
    return set->count == 1 && element_is_supported(value_type(graph, self)->tensor.dtype)
               ? forwarder->aliases.locations.items[set->items[0]].merged
               : 0;
}

/* Whether the node wants no more of that input than its elements, and keeps nothing of it. */
static bool only_reads(const Graph *graph, NodeId node, int index)
{
    const Overload *overload = node_overload(graph, node);
    return overload && overload_work(overload) && !overload->parameters[index].alias;
}

static void forward_inputs(Forwarder *forwarder, NodeId node, bool is_rewritten)
{
    Graph *graph = forwarder->graph;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        ValueId input = node_input(graph, node, i);
        forwarder->locations.count = 0;
        alias_reachable(&forwarder->aliases, input, &forwarder->locations);
        FOR_EACH (location, &forwarder->locations) {
            Write *last = &forwarder->writes[*location];
            if (last->epoch == forwarder->epoch && last->tensor == input &&
                (is_rewritten || only_reads(graph, node, i)))
                node_set_input(graph, node, i, last->contents);
            else
                last->unseen = 0;
        }
    }
}

static bool may_promote(const Graph *graph, NodeId node, ValueId tensor)
{
    Promotion promotion = node_overload(graph, node)->row->promotion;
    Dtype dtype = value_type(graph, tensor)->tensor.dtype;
    bool promotes = promotion == PROMOTE_BOOL;
    FOR_EACH_INPUT (input, graph, node)
        promotes |= promotion != PROMOTE_FIRST && value_is_tensor(graph, input) &&
                    value_type(graph, input)->tensor.dtype != dtype;
    return promotes;
}

static bool is_used_after(const Graph *graph, ValueId value, NodeId node)
{
    FOR_EACH_USE (use, graph, value) {
        if (node_is_before(graph, node, use_user(graph, use)))
            return true;
    }
    return false;
}

static bool is_copy(const Graph *graph, NodeId node)
{
    return strcmp(node_op_name(graph, node), "aten::copy_") == 0;
}

/* Such a copy_ ends a functional graph, or one that has been through this pass. */
static bool is_last_copy(const Forwarder *forwarder, NodeId node, LocationId location)
{
    const Graph *graph = forwarder->graph;
    const Write *last = &forwarder->writes[location];
    ValueId tensor = node_input(graph, node, 0);
    return is_copy(graph, node) &&
           value_type(graph, tensor) == value_type(graph, node_input(graph, node, 1)) &&
           !(last->epoch == forwarder->epoch && last->unseen) && !node_has_uses(graph, node) &&
           !is_used_after(graph, tensor, node);
}

static void split_write(Forwarder *forwarder, NodeId node, LocationId location)
{
    Graph *graph = forwarder->graph;
    ValueId tensor = node_input(graph, node, 0), contents = node_output(graph, node, 0);
    bool promotes = may_promote(graph, node, tensor);
    forward_inputs(forwarder, node, true);
    Write *last = &forwarder->writes[location];
    if (last->epoch == forwarder->epoch && last->tensor == tensor && last->unseen)
        node_remove(graph, last->unseen);
    value_replace_uses(graph, contents, tensor);
    graph_node(graph, node)->op = graph_node(graph, node)->op->out_of_place;
    Builder after = {graph, node_next(graph, node), node};
    if (promotes)
        contents = BUILD_TENSOR(after, "aten::copy", node_input(graph, node, 0), contents);
    ValueId copied = BUILD_TENSOR(after, "aten::copy_", tensor, contents);
    *last = (Write){tensor, contents, value_node(graph, copied), forwarder->epoch};
    compilation_report(forwarder->compilation, node,
                       "its result is computed apart, and written by the kernel that computes it");
}

static void pass_over(Forwarder *forwarder, NodeId node)
{
    const Graph *graph = forwarder->graph;
    forward_inputs(forwarder, node, false);
    forwarder->locations.count = 0;
    alias_writes(&forwarder->aliases, node, &forwarder->locations);
    FOR_EACH (location, &forwarder->locations)
        forwarder->writes[*location] = (Write){0};
    if (graph_node(graph, node)->first_block || node_subgraph(graph, node) ||
        node_has_side_effects(graph, node))
        forwarder->epoch++;
}

/* A cast that changes nothing would stand between a copy_ and the kernel that computes its source.
 */
static void skip_idle_cast(Forwarder *forwarder, NodeId copy)
{
    Graph *graph = forwarder->graph;
    ValueId source = node_input(graph, copy, 1);
    NodeId cast = value_node(graph, source);
    const Overload *overload = node_overload(graph, cast);
    if (!overload || overload->row->rule != RULE_CAST || value_use_count(graph, source) > 1 ||
        value_type(graph, source) != value_type(graph, node_input(graph, cast, 0)) ||
        !type_is_complete(value_type(graph, source)) ||
        alias_is_written(&forwarder->aliases, source) ||
        alias_is_written(&forwarder->aliases, node_input(graph, cast, 0)))
        return;
    node_replace(graph, cast, node_input(graph, cast, 0));
}

static void forward_block(Forwarder *forwarder, BlockId block)
{
    FOR_EACH_NODE (node, forwarder->graph, block) {
        LocationId location = target_of(forwarder, node);
        if (location && is_copy(forwarder->graph, node))
            skip_idle_cast(forwarder, node);
        if (location && !is_last_copy(forwarder, node, location))
            split_write(forwarder, node, location);
        else
            pass_over(forwarder, node);
    }
}

/* What remove-mutation said of a write no longer holds once it is none. */
static void drop_old_refusals(Compilation *compilation)
{
    const Graph *graph = compilation->graph;
    int kept = 0;
    FOR_EACH (remark, &compilation->remarks) {
        if (remark->verdict.reason != REASON_MUTATION || !node_block(graph, remark->node) ||
            node_written_input(graph, remark->node))
            compilation->remarks.items[kept++] = *remark;
    }
    compilation->remarks.count = kept;
}

bool pass_forward_writes(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    Forwarder forwarder = {compilation, graph, .epoch = 1};
    aliases_analyse(&forwarder.aliases, graph, ALIASES_ACTUAL);
    if (forwarder.aliases.any_writes && compilation_settings(compilation)->opt_level > 0 &&
        !graph_observes_layout(graph)) {
        forwarder.writes = NEW(Write, forwarder.aliases.locations.count);
        forward_block(&forwarder, graph->root);
        drop_old_refusals(compilation);
    }
    free(forwarder.writes);
    vec_free(&forwarder.locations);
    aliases_free(&forwarder.aliases);
    return true;
}
