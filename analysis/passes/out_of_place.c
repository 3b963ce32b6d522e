/* A write can be dropped if the tensor was made in the same block, has not escaped, and no other
 * view of it is used afterwards. One walk checks that for every write, by keeping for each location
 * the last uses of the two tensors over it that live longest. */
#include "analysis/passes/out_of_place.h"

#include "analysis/alias.h"

typedef struct {
    ValueId tensor, value; /* `value` is the tensor, or an in-place operator's name for it */
    int last_use;
} Viewer;

typedef struct {
    Graph *graph;
    Aliases aliases;
    const bool *chosen;
    int *ends;            /* by node: its place in the text, counted after all that it holds */
    ValueId *tensors;     /* by value: the first value that is the very same tensor */
    ValueId *current;     /* by tensor: the result of the last write that was dropped */
    Viewer (*viewers)[2]; /* by location */
    Verdict *verdicts;
    Verdict refusal;
} Rewriter;

static int number_nodes(Rewriter *rewriter, BlockId block, int count)
{
    for (NodeId node = block_head(rewriter->graph, block); node;
         node = node_next(rewriter->graph, node)) {
        FOR_EACH_BLOCK (inner, rewriter->graph, node)
            count = number_nodes(rewriter, inner, count);
        rewriter->ends[node] = ++count;
    }
    return count;
}

/* A use inside a loop lasts until the loop ends. */
static int last_use_of(const Rewriter *rewriter, ValueId value)
{
    const Graph *graph = rewriter->graph;
    BlockId home = node_block(graph, value_node(graph, value));
    int last = 0;
    FOR_EACH_USE (use, graph, value)
        last = MAX(last, rewriter->ends[node_ancestor_in(graph, use_user(graph, use), home)]);
    return last;
}

static void add_viewer(Viewer *longest, Viewer viewer)
{
    int place = viewer.tensor != longest[0].tensor;
    if (viewer.last_use > longest[place].last_use)
        longest[place] = viewer;
    if (longest[1].last_use > longest[0].last_use) {
        longest[1] = longest[0];
        longest[0] = viewer;
    }
}

static void note_viewer(Rewriter *rewriter, Viewer viewer, ValueId through)
{
    const Graph *graph = rewriter->graph;
    const LocationSet *set = alias_locations(&rewriter->aliases, through);
    for (int i = 0; i < set->count; i++)
        add_viewer(rewriter->viewers[set->items[i]], viewer);
    if (through == viewer.value &&
        node_kind(graph, value_node(graph, through)) == PRIM_LIST_CONSTRUCT) {
        FOR_EACH_INPUT (element, graph, value_node(graph, through))
            note_viewer(rewriter, viewer, element);
    }
}

static Verdict check_location(const Rewriter *rewriter, NodeId node, ValueId written, LocationId id)
{
    const Graph *graph = rewriter->graph;
    const Location *location = &rewriter->aliases.locations.items[id];
    ValueId tensor = rewriter->tensors[written];
    if (value_node(graph, tensor) == block_head(graph, graph->root))
        return refuse(REASON_MUTATION,
                      "{value} is the caller's tensor, so the caller would see the difference",
                      tensor);
    if (!location->made_by || value_is_constant(graph, location->made_by))
        return refuse(REASON_MUTATION,
                      "{value} may be part of an argument or of the module's state", written);
    if (location->escapes_at && rewriter->ends[location->escapes_at] < rewriter->ends[node])
        return (Verdict){REASON_MUTATION, "{node} may keep a view of {value}", written,
                         location->escapes_at};
    const Viewer *other = &rewriter->viewers[id][rewriter->viewers[id][0].tensor == tensor];
    if (other->last_use > rewriter->ends[node])
        return refuse(REASON_MUTATION, "{value} shares its memory, and is used afterwards",
                      other->value);
    return allow();
}

static Verdict check(const Rewriter *rewriter, NodeId node, ValueId written)
{
    const Graph *graph = rewriter->graph;
    const Operator *plain = graph_node(graph, node)->op->out_of_place;
    const Overload *overload = node_overload(graph, node);
    if (!plain || !overload || overload->written != 0 || node_output_count(graph, node) != 1)
        return refuse(REASON_MUTATION, "there is no out-of-place form to try", 0);
    const LocationSet *set = alias_locations(&rewriter->aliases, written);
    for (int i = 0; i < set->count; i++) {
        Verdict verdict = check_location(rewriter, node, written, set->items[i]);
        if (!verdict_allows(verdict))
            return verdict;
    }
    if (node_block(graph, value_node(graph, rewriter->tensors[written])) != node_block(graph, node))
        return refuse(REASON_MUTATION,
                      "{value} is made outside the branch or loop that writes to it", written);
    return allow();
}

static void rewrite_block(Rewriter *rewriter, BlockId block)
{
    Graph *graph = rewriter->graph;
    for (NodeId node = block_head(graph, block); node; node = node_next(graph, node)) {
        ValueId written =
            graph_node(graph, node)->op->out_of_place ? node_written_input(graph, node) : 0;
        Verdict verdict = rewriter->chosen[node] ? check(rewriter, node, written) : allow();
        if (rewriter->verdicts && rewriter->chosen[node])
            rewriter->verdicts[node] = verdict;
        if (verdict_allows(rewriter->refusal))
            rewriter->refusal = verdict;
        FOR_EACH_BLOCK (inner, graph, node)
            rewrite_block(rewriter, inner);
        FOR_EACH_OUTPUT (output, graph, node) {
            ValueId tensor = rewriter->tensors[output] =
                written ? rewriter->tensors[written] : output;
            note_viewer(rewriter, (Viewer){tensor, output, last_use_of(rewriter, output)}, output);
        }
        for (int i = 0; i < node_input_count(graph, node); i++) {
            ValueId newer = rewriter->current[rewriter->tensors[node_input(graph, node, i)]];
            if (newer)
                node_set_input(graph, node, i, newer);
        }
        if (rewriter->chosen[node] && verdict_allows(verdict)) {
            graph_node(graph, node)->op = graph_node(graph, node)->op->out_of_place;
            rewriter->current[rewriter->tensors[written]] = node_output(graph, node, 0);
        }
    }
}

Verdict rewrite_out_of_place(Graph *graph, const bool *chosen, Verdict *verdicts)
{
    Rewriter rewriter = {.graph = graph,
                         .chosen = chosen,
                         .verdicts = verdicts,
                         .ends = NEW(int, graph->nodes.count),
                         .tensors = NEW(ValueId, graph->values.count),
                         .current = NEW(ValueId, graph->values.count)};
    aliases_analyse(&rewriter.aliases, graph);
    rewriter.viewers =
        memory_zeroed((size_t)rewriter.aliases.locations.count, sizeof *rewriter.viewers);
    number_nodes(&rewriter, graph->root, 0);
    rewrite_block(&rewriter, graph->root);
    aliases_free(&rewriter.aliases);
    free(rewriter.ends);
    free(rewriter.tensors);
    free(rewriter.current);
    free(rewriter.viewers);
    return rewriter.refusal;
}
