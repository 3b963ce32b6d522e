/* A write can be dropped if the tensor has not escaped, no other view of it is used afterwards, and
 * its own later uses can all be given the result. One walk checks that for every write, by keeping
 * for each location the last uses of the two tensors over it that live longest. */
#include "analysis/passes/out_of_place.h"

#include "analysis/graph/alias.h"

typedef struct {
    ValueId tensor, value; /* `value` is the tensor, or an in-place operator's name for it */
    int last_use;
} Viewer;

static const char callers_tensor[] =
    "{value} is the caller's tensor, so the caller would see the difference";

typedef struct {
    Graph *graph;
    Aliases aliases;
    const bool *chosen;
    bool keeps_layouts;
    int *ends;            /* by node: its place in the text, counted after all that it holds */
    ValueId *tensors;     /* by value: the first value that is the very same tensor */
    ValueId *next_names;  /* by value: a chain, from each tensor through its other names */
    ValueId *current;     /* by tensor: the result of the last write that was dropped */
    IdList outdated;      /* pairs: a tensor, and what `current` was before such a write */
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

static bool may_lie_at(const Rewriter *rewriter, ValueId value, LocationId id)
{
    return location_set_has(alias_locations(&rewriter->aliases, value), id);
}

/* Whether the location reaches the loop's next trip only as the value that it carries at `slot`. */
static bool is_carried_alone(const Rewriter *rewriter, NodeId loop, int slot, LocationId id)
{
    const Graph *graph = rewriter->graph;
    const Location *location = &rewriter->aliases.locations.items[id];
    BlockId body = node_child(graph, loop, 0);
    if (!location->made_by || value_is_constant(graph, location->made_by) ||
        (location->escapes_at && rewriter->ends[location->escapes_at] <= rewriter->ends[loop]))
        return false;
    for (int i = 0; i < node_output_count(graph, loop); i++) {
        if (i != slot && (may_lie_at(rewriter, node_input(graph, loop, i + 2), id) ||
                          may_lie_at(rewriter, block_result(graph, body, i + 1), id)))
            return false;
    }
    return may_lie_at(rewriter, node_input(graph, loop, slot + 2), id) ||
           node_ancestor_in(graph, value_node(graph, location->made_by), body);
}

/* Whether each trip has the carried tensor to itself, and may be judged as if it had made it. */
static bool loop_owns(const Rewriter *rewriter, NodeId loop, int slot)
{
    if (node_kind(rewriter->graph, loop) != PRIM_LOOP || slot < 0)
        return false;
    const LocationSet *set =
        alias_locations(&rewriter->aliases, node_output(rewriter->graph, loop, slot));
    for (int i = 0; i < set->count; i++) {
        if (!is_carried_alone(rewriter, loop, slot, set->items[i]))
            return false;
    }
    return true;
}

/* A use inside a loop lasts until the loop ends. One that hands a tensor over ends as it begins. */
static int last_use_of(const Rewriter *rewriter, ValueId value)
{
    const Graph *graph = rewriter->graph;
    BlockId home = node_block(graph, value_node(graph, value));
    int last = 0;
    FOR_EACH_USE (use, graph, value) {
        NodeId user = node_ancestor_in(graph, use_user(graph, use), home);
        if (user == use_user(graph, use) && loop_owns(rewriter, user, use_index(graph, use) - 2))
            user = node_previous(graph, user);
        last = MAX(last, rewriter->ends[user]);
    }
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

static bool is_shared_between_trips(const Rewriter *rewriter, ValueId tensor)
{
    const Graph *graph = rewriter->graph;
    const Value *value = graph_value(graph, tensor);
    NodeId loop = block_owner(graph, node_block(graph, value->node));
    return node_kind(graph, value->node) == PRIM_PARAM && loop &&
           !loop_owns(rewriter, loop, value->index - 1);
}

static Verdict check_location(const Rewriter *rewriter, NodeId node, ValueId written, LocationId id)
{
    const Graph *graph = rewriter->graph;
    const Location *location = &rewriter->aliases.locations.items[id];
    ValueId tensor = rewriter->tensors[written];
    if (value_node(graph, tensor) == block_head(graph, graph->root))
        return refuse(REASON_MUTATION, callers_tensor, tensor);
    if (!location->made_by || value_is_constant(graph, location->made_by))
        return refuse(REASON_MUTATION,
                      "{value} may be part of an argument or of the module's state", written);
    if (location->escapes_at && rewriter->ends[location->escapes_at] < rewriter->ends[node])
        return (Verdict){REASON_MUTATION, "{node} may keep a view of {value}", written,
                         location->escapes_at};
    if (is_shared_between_trips(rewriter, tensor))
        return refuse(REASON_MUTATION,
                      "something else may keep {value} from one trip of the loop to the next",
                      tensor);
    const Viewer *other = &rewriter->viewers[id][rewriter->viewers[id][0].tensor == tensor];
    if (other->last_use > rewriter->ends[node])
        return refuse(REASON_MUTATION, "{value} may share its memory, and is used afterwards",
                      other->value);
    return allow();
}

/* Under any of its names, by what follows the branch in its block. */
static bool is_used_after(const Rewriter *rewriter, ValueId tensor, NodeId branch)
{
    const Graph *graph = rewriter->graph;
    for (ValueId name = tensor; name; name = rewriter->next_names[name]) {
        FOR_EACH_USE (use, graph, name) {
            NodeId user = node_ancestor_in(graph, use_user(graph, use), node_block(graph, branch));
            if (user && rewriter->ends[user] > rewriter->ends[branch])
                return true;
        }
    }
    return false;
}

/* The result can stand in for the tensor only as far as the end of the write's own block. */
static Verdict check_reach(const Rewriter *rewriter, NodeId node, ValueId written)
{
    const Graph *graph = rewriter->graph;
    ValueId tensor = rewriter->tensors[written];
    while (node_block(graph, node) != node_block(graph, value_node(graph, tensor))) {
        node = block_owner(graph, node_block(graph, node));
        if (node_kind(graph, node) != PRIM_IF)
            return refuse(REASON_MUTATION,
                          "{value} is made before the loop, whose next trip may need the write",
                          written);
        if (is_used_after(rewriter, tensor, node))
            return refuse(REASON_MUTATION, "a later use of {value} may need the write", written);
    }
    return allow();
}

/* A new tensor is dense, and most operators give it the order of their first operand. */
static bool may_change_layout(const Rewriter *rewriter, const Overload *overload, ValueId written)
{
    const LocationSet *set = alias_locations(&rewriter->aliases, written);
    return overload->row->strides == STRIDES_CONTIGUOUS || set->count != 1 ||
           rewriter->aliases.locations.items[set->items[0]].made_by != rewriter->tensors[written];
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
    if (rewriter->keeps_layouts && may_change_layout(rewriter, overload, written))
        return refuse(REASON_MUTATION,
                      "a new tensor might be laid out unlike {value}, and layouts decide whether "
                      "a later write goes to a view or to a copy",
                      written);
    return check_reach(rewriter, node, written);
}

static void note_output(Rewriter *rewriter, ValueId output, ValueId written)
{
    ValueId tensor = rewriter->tensors[output] = written ? rewriter->tensors[written] : output;
    if (tensor != output) {
        rewriter->next_names[output] = rewriter->next_names[tensor];
        rewriter->next_names[tensor] = output;
    }
    note_viewer(rewriter, (Viewer){tensor, output, last_use_of(rewriter, output)}, output);
}

static void drop_write(Rewriter *rewriter, NodeId node, ValueId tensor)
{
    Graph *graph = rewriter->graph;
    graph_node(graph, node)->op = graph_node(graph, node)->op->out_of_place;
    vec_push(&rewriter->outdated, tensor);
    vec_push(&rewriter->outdated, rewriter->current[tensor]);
    rewriter->current[tensor] = node_output(graph, node, 0);
}

/* The other side of a branch sees none of this side's results. */
static void forget_writes(Rewriter *rewriter, int count)
{
    for (IdList *pairs = &rewriter->outdated; pairs->count > count; pairs->count -= 2)
        rewriter->current[pairs->items[pairs->count - 2]] = vec_last(pairs);
}

static void rewrite_block(Rewriter *rewriter, BlockId block)
{
    Graph *graph = rewriter->graph;
    int outdated = rewriter->outdated.count;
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
        FOR_EACH_OUTPUT (output, graph, node)
            note_output(rewriter, output, written);
        for (int i = 0; i < node_input_count(graph, node); i++) {
            ValueId newer = rewriter->current[rewriter->tensors[node_input(graph, node, i)]];
            if (newer)
                node_set_input(graph, node, i, newer);
        }
        if (rewriter->chosen[node] && verdict_allows(verdict))
            drop_write(rewriter, node, rewriter->tensors[written]);
    }
    forget_writes(rewriter, outdated);
}

bool out_of_place_is_ruled_out(Verdict refusal)
{
    return refusal.why == callers_tensor;
}

Verdict rewrite_out_of_place(Graph *graph, const bool *chosen, Verdict *verdicts)
{
    Rewriter rewriter = {.graph = graph,
                         .chosen = chosen,
                         .verdicts = verdicts,
                         .ends = NEW(int, graph->nodes.count),
                         .tensors = NEW(ValueId, graph->values.count),
                         .next_names = NEW(ValueId, graph->values.count),
                         .current = NEW(ValueId, graph->values.count)};
    aliases_analyse(&rewriter.aliases, graph, ALIASES_ACTUAL);
    rewriter.keeps_layouts = alias_writes_hang_on_layout(&rewriter.aliases);
    rewriter.viewers =
        memory_zeroed((size_t)rewriter.aliases.locations.count, sizeof *rewriter.viewers);
    number_nodes(&rewriter, graph->root, 0);
    rewrite_block(&rewriter, graph->root);
    aliases_free(&rewriter.aliases);
    free(rewriter.ends);
    free(rewriter.tensors);
    free(rewriter.next_names);
    free(rewriter.current);
    vec_free(&rewriter.outdated);
    free(rewriter.viewers);
    return rewriter.refusal;
}
