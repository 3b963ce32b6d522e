/* A backward pass reads what the forward pass made. Where that is pointwise work on tensors which
 * are read there anyway, as a norm's result is on its input, doing the work again is cheaper than
 * storing and loading it. Products part a graph into stretches, whose pointwise work may fuse. */
#include "analysis/compile/compilation.h"
#include "analysis/fusion/native.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/weights.h"

enum { OPERATOR_LIMIT = 16, SMALL_SHARE = 16 };

typedef struct {
    Compilation *compilation;
    Graph *graph;
    Aliases aliases;
    int value_count;
    int stretch, *made_in, *read_in; /* by value; of those that read it, the last so far */
    ValueMap copies;                 /* in this stretch */
    IdList chain;                    /* what one value needs again, each after its own inputs */
    int tries;
} Recomputer;

static bool reads_elements(const Graph *graph, NodeId node)
{
    Work work = native_work(graph, node);
    return work == WORK_POINTWISE || work == WORK_REDUCTION;
}

static bool can_repeat(const Recomputer *state, NodeId node)
{
    const Graph *graph = state->graph;
    const Overload *overload = node_overload(graph, node);
    return overload && node_output_count(graph, node) == 1 &&
           (native_work(graph, node) == WORK_POINTWISE || native_is_view(graph, node)) &&
           overload->row->lowering != LOWER_RANDOM && !node_is_random(graph, node) &&
           !node_has_side_effects(graph, node) && !node_is_frozen(graph, node) &&
           !alias_touches_written(&state->aliases, node);
}

static bool plan(Recomputer *state, ValueId value, double size);

/* Adds to the chain what makes the value from large tensors that this stretch reads. */
static bool plan_maker(Recomputer *state, ValueId value, double size)
{
    const Graph *graph = state->graph;
    NodeId node = value_node(graph, value);
    int known = state->chain.count;
    bool has_large = false, fits = ++state->tries <= 2 * OPERATOR_LIMIT && can_repeat(state, node);
    FOR_EACH_INPUT (input, graph, node) {
        if (!fits || !type_holds_tensors(value_type(graph, input)) ||
            (value_is_tensor(graph, input) && native_count(graph, input) * SMALL_SHARE <= size))
            continue;
        has_large = true;
        fits = plan(state, input, size);
    }
    fits = fits && has_large && state->chain.count < OPERATOR_LIMIT;
    state->chain.count = fits ? state->chain.count : known;
    if (fits)
        vec_push(&state->chain, node);
    return fits;
}

static bool plan(Recomputer *state, ValueId value, double size)
{
    return value < state->value_count &&
           (value_map_get(&state->copies, value) != value || plan_maker(state, value, size) ||
            state->read_in[value] == state->stretch);
}

static void repeat_chain(Recomputer *state, NodeId reader, int input)
{
    Graph *graph = state->graph;
    FOR_EACH (node, &state->chain) {
        ValueId made = node_output(graph, *node, 0);
        if (value_map_get(&state->copies, made) != made)
            continue;
        NodeId copy = node_copy(graph, reader, graph, *node, &state->copies);
        if (native_work(graph, copy))
            compilation_report(state->compilation, copy,
                               "it is done again where it is needed, to spare memory");
    }
    node_set_input(graph, reader, input,
                   value_map_get(&state->copies, node_input(graph, reader, input)));
}

static void serve(Recomputer *state, NodeId reader)
{
    Graph *graph = state->graph;
    for (int i = 0; i < node_input_count(graph, reader); i++) {
        ValueId value = node_input(graph, reader, i);
        state->chain.count = state->tries = 0;
        if (!value_is_tensor(graph, value) || state->made_in[value] == state->stretch)
            continue;
        if (value_map_get(&state->copies, value) == value)
            plan_maker(state, value, native_count(graph, value));
        repeat_chain(state, reader, i);
    }
}

/* Gives the node after the stretch that starts at `first`. */
static NodeId serve_stretch(Recomputer *state, NodeId first)
{
    const Graph *graph = state->graph;
    IdList readers = {0};
    NodeId node = first;
    state->stretch++;
    for (bool ends = false; !ends && node != block_tail(graph, graph->root);
         node = node_next(graph, node)) {
        ends = native_work(graph, node) == WORK_PRODUCT;
        FOR_EACH_OUTPUT (output, graph, node)
            state->made_in[output] = state->stretch;
        if (!reads_elements(graph, node) || alias_touches_written(&state->aliases, node))
            continue;
        vec_push(&readers, node);
        FOR_EACH_INPUT (input, graph, node)
            state->read_in[input] = state->stretch;
    }
    FOR_EACH (reader, &readers)
        serve(state, *reader);
    value_map_free(&state->copies);
    vec_free(&readers);
    return node;
}

/* Adds to the chain what makes the value, as far back as reads the fewest bytes, and gives those.
 */
static double plan_narrowest(Recomputer *state, ValueId value, double size)
{
    const Graph *graph = state->graph;
    NodeId node = value_node(graph, value);
    if (!value_is_tensor(graph, value) || !value_type(graph, value)->tensor.dtype)
        return type_holds_tensors(value_type(graph, value)) ? size * sizeof(double) : 0;
    if (native_count(graph, value) * SMALL_SHARE <= size)
        return 0;
    double own = native_bytes(graph, value), bytes = 0;
    if (value >= state->value_count || ++state->tries > OPERATOR_LIMIT || !can_repeat(state, node))
        return own;
    int known = state->chain.count;
    FOR_EACH_INPUT (input, graph, node)
        bytes += plan_narrowest(state, input, size);
    if (bytes < own)
        vec_push(&state->chain, node);
    else
        state->chain.count = known;
    return bytes < own ? bytes : own;
}

/* On a GPU a sum over the batch shares no launch with the work on rows. So it widens its own
 * operands, which would else be stored wide for it. */
static void serve_batch_sum(Recomputer *state, NodeId sum)
{
    Graph *graph = state->graph;
    double size = native_count(graph, node_input(graph, sum, 0));
    IdList own = {0}; /* the sum, and the pointwise work that only it needs */
    vec_push(&own, sum);
    while (own.count) {
        NodeId reader = vec_pop(&own);
        for (int i = 0; i < node_input_count(graph, reader); i++) {
            ValueId value = node_input(graph, reader, i);
            if (!value_is_tensor(graph, value) || value >= state->value_count ||
                !can_repeat(state, value_node(graph, value)))
                continue;
            if (value_use_count(graph, value) == 1) {
                vec_push(&own, value_node(graph, value));
                continue;
            }
            state->chain.count = state->tries = 0;
            plan_narrowest(state, value, size);
            repeat_chain(state, reader, i);
            value_map_free(&state->copies);
        }
    }
    vec_free(&own);
}

bool pass_recompute(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level < 2)
        return true;
    int count = graph->values.count;
    Recomputer state = {compilation, graph, .value_count = count, .made_in = NEW(int, count),
                        .read_in = NEW(int, count)};
    aliases_analyse(&state.aliases, graph, ALIASES_ACTUAL);
    for (NodeId node = node_next(graph, block_head(graph, graph->root));
         node != block_tail(graph, graph->root);)
        node = serve_stretch(&state, node);
    FOR_EACH_NODE (node, graph, graph->root) {
        if (native_work(graph, node) == WORK_REDUCTION && native_sums_batch(graph, node) &&
            device_is_cuda(value_type(graph, node_input(graph, node, 0))->tensor.device) &&
            !alias_touches_written(&state.aliases, node))
            serve_batch_sum(&state, node);
    }
    aliases_free(&state.aliases);
    vec_free(&state.chain);
    free(state.made_in);
    free(state.read_in);
    return graph->values.count == count || pass_dce(compilation);
}
