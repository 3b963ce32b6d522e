#include "analysis/explain/saved/saved.h"

#include "analysis/eval/eval.h"
#include "analysis/graph/effects.h"
#include "analysis/graph/name_list.h"

typedef struct {
    Saved *saved;
    const Graph *graph;
    Evaluator evaluator;
    Map owners; /* by storage: the first value over it, or 0 once it has been counted */
} Finder;

static void doubt(Finder *finder, const char *text)
{
    context_note(finder->graph->context, &finder->saved->doubts, "%s", text);
}

static MapEntry *owner_entry(Finder *finder, const Tensor *tensor)
{
    return map_insert(&finder->owners, (const void *)&tensor->storage, sizeof(Storage *));
}

static void note_owners(Finder *finder, NodeId node)
{
    FOR_EACH_OUTPUT (value, finder->graph, node) {
        Datum datum = eval_get(&finder->evaluator, value);
        if (datum.kind == DATUM_TENSOR && !owner_entry(finder, datum.tensor)->number)
            owner_entry(finder, datum.tensor)->number = value;
    }
}

static const char *spell_type(Context *context, const Tensor *tensor)
{
    Buffer text = {0};
    buffer_printf(&text, "%s(", dtype_name(tensor->dtype));
    for (int d = 0; d < tensor->rank; d++)
        buffer_printf(&text, d ? ", %lld" : "%lld", (long long)tensor->sizes[d].value);
    buffer_putc(&text, ')');
    return context_take(context, &text);
}

static const char *location_of_first_reader(const Graph *graph, ValueId value)
{
    NodeId first = 0;
    FOR_EACH_USE (use, graph, value) {
        NodeId user = use_user(graph, use);
        if (graph_node(graph, user)->location && (!first || node_is_before(graph, user, first)))
            first = user;
    }
    return first ? graph_node(graph, first)->location : NULL;
}

static void keep(Finder *finder, Datum datum)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        keep(finder, datum.list->items[i]);
    ValueId owner =
        datum.kind == DATUM_TENSOR ? (ValueId)owner_entry(finder, datum.tensor)->number : 0;
    if (!owner)
        return;
    owner_entry(finder, datum.tensor)->number = 0;
    Saved *saved = finder->saved;
    const Graph *graph = finder->graph;
    const Tensor *whole = eval_get(&finder->evaluator, owner).tensor;
    double bytes = (double)tensor_span(whole);
    NodeId maker = value_node(graph, owner);
    bool is_given = maker == block_head(graph, graph->root);
    bool was_made =
        is_given ? saved->part == TRAINING_BACKWARD && !value_is_primal(graph, owner)
                 : node_kind(graph, maker) != PRIM_GET_ATTR && !value_is_constant(graph, owner);
    if (!was_made) {
        saved->input_count++;
        saved->input_bytes += bytes;
        return;
    }
    saved->bytes += bytes;
    vec_push(&saved->tensors,
             (SavedTensor){value_name(graph, owner), is_given ? NULL : node_op_name(graph, maker),
                           is_given ? location_of_first_reader(graph, owner)
                                    : graph_node(graph, maker)->location,
                           spell_type(graph->context, whole), bytes});
}

/* Autograd keeps only the sizes of these operators' first arguments. */
static bool reads_only_sizes(const Graph *graph, NodeId node)
{
    static const char *const names[] = {"empty_like", "full_like", "new_empty", "new_empty_strided",
                                        "new_full",   "new_ones",  "new_zeros", "ones_like",
                                        "size",       "sym_numel", "sym_size",  "sym_stride",
                                        "zeros_like"};
    return NAME_LIST_HAS(names, graph_node(graph, node)->op);
}

static void keep_what_is_read(Finder *finder, NodeId seam)
{
    const Graph *graph = finder->graph;
    for (NodeId node = seam; node && node != block_tail(graph, graph->root);
         node = graph_walk(graph, graph->root, node, false)) {
        if (!node_is_tensor_operator(graph, node) || reads_only_sizes(graph, node) ||
            graph_node(graph, node)->op->flags & OP_VIEW)
            continue;
        FOR_EACH_INPUT (input, graph, node)
            keep(finder, eval_get(&finder->evaluator, input));
    }
}

/* `taken` has the names of the backward graph's inputs. Gives 1 if this is a new one of them. */
static int keep_if_taken(Finder *finder, Map *taken, ValueId value)
{
    const char *name = value_name(finder->graph, value);
    MapEntry *entry = name ? map_find(taken, name, strlen(name)) : NULL;
    if (!entry || !value_is_tensor(finder->graph, value))
        return 0;
    keep(finder, eval_get(&finder->evaluator, value));
    return entry->number++ == 0;
}

static void keep_what_is_passed(Finder *finder, const Graph *backward)
{
    const Graph *graph = finder->graph;
    Map taken = {0};
    int missing = 0;
    FOR_EACH_OUTPUT (input, backward, block_head(backward, backward->root)) {
        const char *name = value_name(backward, input);
        map_insert(&taken, name, strlen(name));
        missing += value_is_tensor(backward, input) && !value_is_tangent(backward, input);
    }
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        missing -= keep_if_taken(finder, &taken, input);
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root))
        missing -= keep_if_taken(finder, &taken, result);
    if (missing > 0)
        doubt(finder, "the backward graph takes tensors that the forward one does not name, and "
                      "those are not counted");
    map_free(&taken);
}

/* The user's results come first, and then what is saved, in the order in which it was made. */
static void keep_last_results(Finder *finder)
{
    const Graph *graph = finder->graph;
    int count = block_result_count(graph, graph->root), first = count - 1;
    while (first > 1 &&
           (!value_is_tensor(graph, block_result(graph, graph->root, first)) ||
            block_result(graph, graph->root, first - 1) < block_result(graph, graph->root, first)))
        first--;
    for (int i = MAX(first, 1); i < count; i++)
        keep(finder, eval_get(&finder->evaluator, block_result(graph, graph->root, i)));
    doubt(finder, "a forward graph does not say which of its results are saved, so that is a guess "
                  "from their order. A log that has the backward graph too settles it");
}

static void keep_inputs(Finder *finder)
{
    const Graph *graph = finder->graph;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        keep(finder, eval_get(&finder->evaluator, input));
    doubt(finder, "a backward graph does not show which of its inputs are views, of a weight or of "
                  "each other, so this may be too much. A log with both graphs settles it");
}

static void find_in_run(Finder *finder, Training training, const Graph *backward)
{
    const Graph *graph = finder->graph;
    NodeId end = training.seam ? training.seam : block_tail(graph, graph->root);
    for (NodeId node = block_head(graph, graph->root); node != end; node = node_next(graph, node))
        note_owners(finder, node);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        Datum datum = eval_get(&finder->evaluator, input);
        if (value_is_tangent(graph, input) && datum.kind == DATUM_TENSOR)
            owner_entry(finder, datum.tensor)->number = 0;
    }
    if (training.is_guess)
        doubt(finder, context_printf(graph->context,
                                     "the backward pass is taken to start at line %d of the graph",
                                     graph_node(graph, training.seam)->line));
    if (training.part == TRAINING_JOINT)
        keep_what_is_read(finder, training.seam);
    else if (training.part == TRAINING_BACKWARD)
        keep_inputs(finder);
    else if (backward)
        keep_what_is_passed(finder, backward);
    else
        keep_last_results(finder);
}

bool saved_find(Saved *saved, const Program *program, const Graph *backward, Diagnostic *diagnostic)
{
    Training training = training_find(program->graph);
    saved->part = training.part;
    saved->is_paired = backward != NULL;
    if (training.part == TRAINING_NONE)
        return true;
    Finder finder = {saved,
                     program->graph,
                     {program->graph, diagnostic, .tensors = &program->tensors,
                      .assumptions = &saved->doubts, .device = program->device}};
    bool done = eval_graph(&finder.evaluator, program->calls.items->arguments);
    if (done)
        find_in_run(&finder, training, backward);
    evaluator_free(&finder.evaluator);
    map_free(&finder.owners);
    return done;
}

void saved_free(Saved *saved)
{
    vec_free(&saved->tensors);
    vec_free(&saved->doubts);
}
