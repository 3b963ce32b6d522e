/* A recurrent network becomes, for each layer and direction, one product over the whole sequence
 * and a loop over its steps. */
#include "analysis/passes/split.h"

enum { HIDDEN, MEMORY, STATE_LIMIT };
enum { INPUT_WEIGHT, HIDDEN_WEIGHT, INPUT_BIAS, HIDDEN_BIAS, PROJECTION, PARAMETER_KINDS };

typedef struct {
    const char *cell;      /* lstm, gru, or the activation of a plain one */
    int state_count, each; /* `each` cell has so many parameters */
    int64_t layers, has_biases, is_bidirectional, is_batch_first;
    NodeId parameters;           /* the list of them all */
    ValueId firsts[STATE_LIMIT]; /* the states of all cells */
} Network;

/* One direction of one layer. */
typedef struct {
    ValueId parameters[PARAMETER_KINDS]; /* none for those that it lacks */
    ValueId states[STATE_LIMIT];
} Cell;

static ValueId pick(Builder builder, ValueId tensor, int dim, ValueId index)
{
    return BUILD_TENSOR(builder, "aten::select", tensor, build_int(builder, dim), index);
}

static void part_gates(Builder builder, ValueId all, int count, ValueId *gates)
{
    ValueId one = build_int(builder, 1), many = build_int(builder, count);
    all = BUILD_TENSOR(builder, "aten::unflatten", all, one,
                       build_list(builder, TYPE_INT, (ValueId[]){many, build_int(builder, -1), 0}));
    for (int i = 0; i < count; i++)
        gates[i] = pick(builder, all, 1, build_int(builder, i));
}

static ValueId add(Builder builder, ValueId a, ValueId b)
{
    return BUILD_TENSOR(builder, "aten::add", a, b, build_int(builder, 1));
}

/* The share of `tensor` that a gate lets through. */
static ValueId gated(Builder builder, ValueId gate, ValueId tensor)
{
    return BUILD_TENSOR(builder, "aten::mul", BUILD_TENSOR(builder, "aten::sigmoid", gate), tensor);
}

static void advance_lstm(Builder builder, ValueId from_input, ValueId from_hidden, ValueId *states)
{
    enum { IN, FORGET, NEW_MEMORY, OUT, GATE_COUNT };
    ValueId gates[GATE_COUNT];
    part_gates(builder, add(builder, from_input, from_hidden), GATE_COUNT, gates);
    ValueId kept = gated(builder, gates[FORGET], states[MEMORY]);
    ValueId fresh = BUILD_TENSOR(builder, "aten::tanh", gates[NEW_MEMORY]);
    states[MEMORY] = add(builder, kept, gated(builder, gates[IN], fresh));
    states[HIDDEN] =
        gated(builder, gates[OUT], BUILD_TENSOR(builder, "aten::tanh", states[MEMORY]));
}

static void advance_gru(Builder builder, ValueId from_input, ValueId from_hidden, ValueId *states)
{
    enum { RESET, UPDATE, NEW_HIDDEN, GATE_COUNT };
    ValueId x[GATE_COUNT], h[GATE_COUNT];
    part_gates(builder, from_input, GATE_COUNT, x);
    part_gates(builder, from_hidden, GATE_COUNT, h);
    ValueId recalled = gated(builder, add(builder, x[RESET], h[RESET]), h[NEW_HIDDEN]);
    ValueId fresh = BUILD_TENSOR(builder, "aten::tanh", add(builder, x[NEW_HIDDEN], recalled));
    ValueId kept = BUILD_TENSOR(builder, "aten::sigmoid", add(builder, x[UPDATE], h[UPDATE]));
    states[HIDDEN] = BUILD_TENSOR(builder, "aten::lerp", fresh, states[HIDDEN], kept);
}

/* Gives the hidden state at each step, and leaves the last states in the cell. */
static ValueId run_cell(Builder builder, const Network *network, Cell *cell, ValueId sequence)
{
    Graph *graph = builder.graph;
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    const ValueId *own = cell->parameters;
    ValueId gates =
        BUILD_TENSOR(builder, "aten::linear", sequence, own[INPUT_WEIGHT], own[INPUT_BIAS]);
    ValueId outputs = build_list(builder, TYPE_TENSOR, (ValueId[]){0});
    ValueId length = build_size(builder, sequence, 0);
    ValueId goes_on = build_constant(builder, datum_bool(true), NULL);
    NodeId loop = build_node(builder, PRIM_LOOP);
    BlockId body = node_add_block(graph, loop);
    NodeId head = block_head(graph, body), tail = block_tail(graph, body);
    node_add_input(graph, loop, length);
    node_add_input(graph, loop, goes_on);
    node_add_input(graph, tail, goes_on);
    ValueId step = node_add_output(graph, head, value_type(graph, length)),
            states[STATE_LIMIT] = {0};
    for (int i = 0; i < network->state_count; i++) {
        node_add_input(graph, loop, cell->states[i]);
        states[i] = node_add_output(graph, head, tensor);
        cell->states[i] = node_add_output(graph, loop, tensor);
    }
    Builder inside = {graph, tail, builder.origin};
    ValueId from_hidden =
        BUILD_TENSOR(inside, "aten::linear", states[HIDDEN], own[HIDDEN_WEIGHT], own[HIDDEN_BIAS]);
    ValueId from_input = pick(inside, gates, 0, step);
    if (strcmp(network->cell, "lstm") == 0)
        advance_lstm(inside, from_input, from_hidden, states);
    else if (strcmp(network->cell, "gru") == 0)
        advance_gru(inside, from_input, from_hidden, states);
    else
        states[HIDDEN] = BUILD_TENSOR(inside, network->cell, add(inside, from_input, from_hidden));
    if (own[PROJECTION])
        states[HIDDEN] = BUILD_TENSOR(inside, "aten::linear", states[HIDDEN], own[PROJECTION]);
    BUILD(inside, "aten::append", value_type(graph, outputs), outputs, states[HIDDEN]);
    for (int i = 0; i < network->state_count; i++)
        node_add_input(graph, tail, states[i]);
    return BUILD_TENSOR(builder, "aten::stack", outputs);
}

static ValueId reversed(Builder builder, ValueId sequence)
{
    return BUILD_TENSOR(builder, "aten::flip", sequence,
                        build_list(builder, TYPE_INT, (ValueId[]){build_int(builder, 0), 0}));
}

/* Adds the last states of the layer's cells to `lasts`. */
static ValueId run_layer(Builder builder, const Network *network, int layer, ValueId sequence,
                         IdList *lasts)
{
    int ways = network->is_bidirectional ? 2 : 1, each = network->each;
    ValueId outputs[3] = {0};
    for (int way = 0, index = layer * ways; way < ways; way++, index++) {
        Cell cell = {0};
        for (int i = 0; i < each; i++)
            cell.parameters[i == each - 1 && each % 2 ? PROJECTION : i] =
                node_input(builder.graph, network->parameters, index * each + i);
        for (int i = 0; i < network->state_count; i++)
            cell.states[i] = pick(builder, network->firsts[i], 0, build_int(builder, index));
        outputs[way] =
            run_cell(builder, network, &cell, way ? reversed(builder, sequence) : sequence);
        for (int i = 0; i < network->state_count; i++)
            vec_push(&lasts[i], cell.states[i]);
    }
    if (ways == 1)
        return outputs[0];
    outputs[1] = reversed(builder, outputs[1]);
    ValueId both = build_list(builder, TYPE_TENSOR, outputs);
    return BUILD_TENSOR(builder, "aten::cat", both, build_int(builder, 2));
}

/* The node that builds a list argument, if nothing else can have changed the list. */
static NodeId list_argument(Builder builder, const char *name)
{
    ValueId list = split_argument(builder, name);
    FOR_EACH_USE (use, builder.graph, list) {
        const Overload *user = node_overload(builder.graph, use_user(builder.graph, use));
        if (!user || user->row->rule != RULE_RECURRENT)
            return 0;
    }
    return value_made_by(builder.graph, list, PRIM_LIST_CONSTRUCT);
}

static bool read_constant(Builder builder, const char *name, int64_t *number)
{
    return value_constant_int(builder.graph, split_argument(builder, name), number);
}

/* False for one that is left whole. */
static bool read_network(Builder builder, const Overload *overload, Network *network)
{
    const Graph *graph = builder.graph;
    *network = (Network){overload->implied[0].default_value.text, overload->result_count - 1,
                         .parameters = list_argument(builder, "params"),
                         .firsts = {split_argument(builder, "hx")}};
    NodeId pair = list_argument(builder, "hx");
    bool is_lstm = network->state_count == 2;
    if (!network->parameters || (is_lstm && (!pair || node_input_count(graph, pair) != 2)))
        return false;
    for (int i = 0; is_lstm && i < 2; i++)
        network->firsts[i] = node_input(graph, pair, i);
    int count = node_input_count(graph, network->parameters);
    if (!read_constant(builder, "num_layers", &network->layers) ||
        !read_constant(builder, "has_biases", &network->has_biases) ||
        !read_constant(builder, "bidirectional", &network->is_bidirectional) ||
        !read_constant(builder, "batch_first", &network->is_batch_first) || network->layers < 1 ||
        network->layers > count)
        return false;
    int cells = (int)network->layers * (network->is_bidirectional ? 2 : 1);
    network->each = count / cells;
    return count % cells == 0 && network->each / 2 == (network->has_biases ? 2 : 1);
}

int split_recurrent(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    Network network;
    if (!read_network(builder, overload, &network))
        return 0;
    ValueId sequence = split_argument(builder, "input");
    if (network.is_batch_first)
        sequence = build_transpose(builder, sequence, 0, 1);
    IdList lasts[STATE_LIMIT] = {0};
    bool drops = !decomposition_holds(builder.graph, builder.origin, "train == False") &&
                 !decomposition_holds(builder.graph, builder.origin, "dropout == 0");
    for (int layer = 0; layer < network.layers; layer++) {
        if (layer && drops)
            sequence =
                BUILD_TENSOR(builder, "aten::dropout", sequence, split_argument(builder, "dropout"),
                             split_argument(builder, "train"));
        sequence = run_layer(builder, &network, layer, sequence, lasts);
    }
    for (int i = 0; i < network.state_count; i++) {
        vec_push(&lasts[i], 0);
        results[1 + i] =
            BUILD_TENSOR(builder, "aten::stack", build_list(builder, TYPE_TENSOR, lasts[i].items));
        vec_free(&lasts[i]);
    }
    results[0] = network.is_batch_first ? build_transpose(builder, sequence, 0, 1) : sequence;
    return overload->result_count;
}
