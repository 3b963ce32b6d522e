/* Blocks, branches and loops. */
#include "analysis/eval/internal.h"

enum {
    WHOLE_LOOP_LIMIT = 1024, /* a loop of at most this many trips is run to its end */
    SAMPLED_TRIPS = 64,      /* of a longer one */
    BLIND_TRIPS = 2,         /* of one whose length hangs on data */
    TRIP_BITS = 40,          /* more trips than these can count would take days, at the least */
};

bool eval_block(Evaluator *evaluator, BlockId block)
{
    FOR_EACH_NODE (node, evaluator->graph, block) {
        if (!eval_node(evaluator, node))
            return false;
    }
    return true;
}

/* Passes `from`'s inputs to `to`'s outputs, leaving out the first few of each. Any may be lacking
 * in an edited dump. They are all read before any is set, as a loop may swap its values. */
static void pass_values(Evaluator *evaluator, NodeId from, int from_first, NodeId to, int to_first)
{
    const Graph *graph = evaluator->graph;
    int count = MAX(node_output_count(graph, to) - to_first, 0);
    Datum few[PARAMETER_LIMIT], *values = count <= PARAMETER_LIMIT ? few : NEW(Datum, count);
    for (int i = 0; i < count; i++) {
        bool given = from_first + i < node_input_count(graph, from);
        values[i] = given ? eval_input(evaluator, from, from_first + i) : (Datum){0};
    }
    for (int i = 0; i < count; i++)
        eval_set(evaluator, node_output(graph, to, to_first + i), values[i]);
    if (values != few)
        free(values);
}

bool eval_inner_block(Evaluator *evaluator, NodeId node, BlockId block)
{
    pass_values(evaluator, node, 0, block_head(evaluator->graph, block), 0);
    if (!eval_block(evaluator, block))
        return false;
    pass_values(evaluator, block_tail(evaluator->graph, block), 0, node, 0);
    return true;
}

NodeId eval_fallback_group(const Graph *graph, NodeId call)
{
    NodeId branch = block_owner(graph, node_block(graph, call));
    if (node_kind(graph, call) != PRIM_CALL_FUNCTION || node_input_count(graph, call) == 0 ||
        !node_attribute(graph, value_node(graph, node_input(graph, call, 0)), "fallback") ||
        !branch || node_kind(graph, branch) != PRIM_IF)
        return 0;
    FOR_EACH_NODE (node, graph, node_child(graph, branch, 0)) {
        if (node_subgraph(graph, node))
            return node;
    }
    return 0;
}

bool eval_call(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    NodeId group = eval_fallback_group(graph, node);
    if (!group)
        return eval_operator(evaluator, node);
    BlockId body = node_subgraph(graph, group);
    pass_values(evaluator, node, 1, block_head(graph, body), 0);
    if (!eval_block(evaluator, body))
        return false;
    Datum results = datum_new_list(&evaluator->arena, DATUM_TUPLE, node_output_count(graph, group));
    for (int i = 0; i < results.list->count; i++)
        results.list->items[i] = eval_get(evaluator, block_result(graph, body, i));
    return eval_give(evaluator, node, &results, 1);
}

/* Old releases branch on tensors. */
static Tristate truth_of(Datum condition)
{
    Datum truth = datum_convert(elements_item(condition), DTYPE_BOOL);
    return truth.kind ? tristate(truth.integer.value) : MAYBE;
}

static bool raises(const Graph *graph, BlockId block)
{
    FOR_EACH_NODE (node, graph, block) {
        if (node_kind(graph, node) == PRIM_RAISE_EXCEPTION)
            return true;
    }
    return false;
}

bool eval_if(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    BlockId yes = node_child(graph, node, 0), no = node_child(graph, node, 1);
    Tristate truth = truth_of(eval_input(evaluator, node, 0));
    if (truth == MAYBE) {
        bool is_check = raises(graph, yes) != raises(graph, no);
        truth = tristate(!is_check || raises(graph, no));
        if (!eval_note(evaluator,
                       is_check ? "the side that does not raise is taken"
                                : "it is taken to be true",
                       "the condition of a branch is not known"))
            return false;
        evaluator->unsure |= !is_check;
    }
    return eval_inner_block(evaluator, node, truth == YES ? yes : no);
}

typedef struct {
    NodeId node;
    bool counted, blind; /* whether `limit` is known; whether it or a condition was not */
    Size limit;
    int64_t trips, planned;
} Loop;

static Loop plan_loop(const Evaluator *evaluator, NodeId node)
{
    Datum limit = elements_item(eval_input(evaluator, node, 0));
    if (limit.kind != DATUM_INT)
        return (Loop){node, .blind = true, .planned = BLIND_TRIPS};
    /* A `while` has the largest limit there is, and usually ends by itself. */
    int64_t most = size_fix(limit.integer);
    int64_t planned = evaluator->exact || most <= WHOLE_LOOP_LIMIT ? most
                      : most == INT64_MAX                          ? WHOLE_LOOP_LIMIT
                                                                   : SAMPLED_TRIPS;
    return (Loop){node, .counted = true, .limit = limit.integer, .planned = planned};
}

/* Notes it unless the loop came to its true end. */
static bool end_loop(Evaluator *evaluator, const Loop *loop, Tristate goes_on)
{
    bool ended = goes_on == NO || (loop->counted && loop->trips >= loop->limit.value);
    if (ended && !loop->blind)
        return true;
    evaluator->node = loop->node;
    evaluator->unsure = true;
    return loop->blind
               ? eval_note(evaluator, "it is run at most twice",
                           "the length of a loop is not known")
               : eval_note(evaluator, "only its first trips are followed", "a loop is long");
}

/* Whether its body always says to go on, for more trips than anyone could wait for. */
static bool is_endless(const Evaluator *evaluator, const Loop *loop, BlockId body)
{
    const Graph *graph = evaluator->graph;
    ValueId condition = block_result(graph, body, 0);
    NodeId source = value_node(graph, condition);
    return loop->planned >> TRIP_BITS > 0 &&
           (node_block(graph, source) != body || node_kind(graph, source) == PRIM_CONSTANT) &&
           truth_of(eval_get(evaluator, condition)) == YES;
}

bool eval_loop(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    BlockId body = node_child(graph, node, 0);
    NodeId head = block_head(graph, body), tail = block_tail(graph, body);
    Loop loop = plan_loop(evaluator, node);
    double repeats = evaluator->repeats;
    if (loop.counted && loop.limit.value > loop.planned && loop.limit.value < INT64_MAX)
        evaluator->repeats = MIN(repeats * (double)loop.limit.value / (double)loop.planned, 1e100);

    Tristate goes_on = truth_of(eval_input(evaluator, node, 1));
    for (; goes_on != NO && loop.trips < loop.planned; loop.trips++) {
        loop.blind |= goes_on == MAYBE;
        if ((loop.blind && (evaluator->exact || loop.trips >= BLIND_TRIPS)) ||
            (loop.trips && eval_is_spent(evaluator)))
            break;
        evaluator->unsure |= loop.blind;
        evaluator->steps++;
        pass_values(evaluator, loop.trips ? tail : node, loop.trips ? 1 : 2, head, 1);
        eval_set(evaluator, block_parameter(graph, body, 0), datum_int(loop.trips));
        if (!eval_block(evaluator, body))
            return false;
        goes_on = truth_of(eval_input(evaluator, tail, 0));
        if (!loop.trips && is_endless(evaluator, &loop, body)) {
            evaluator->node = node;
            return eval_fail(evaluator,
                             "this loop has no break, and more than the limit of 2^%d trips",
                             TRIP_BITS);
        }
    }
    evaluator->repeats = repeats;
    pass_values(evaluator, loop.trips ? tail : node, loop.trips ? 1 : 2, node, 0);
    return end_loop(evaluator, &loop, goes_on);
}

bool eval_raise(Evaluator *evaluator, NodeId node)
{
    if (evaluator->unsure && !evaluator->exact)
        return eval_note(evaluator, "it is passed over",
                         "an exception is reached by way of an assumption");
    Datum message =
        node_input_count(evaluator->graph, node) ? eval_input(evaluator, node, 0) : (Datum){0};
    bool has_text = message.kind == DATUM_STRING && *message.text;
    return eval_fail(evaluator, "with these arguments the graph raises an exception%s%s",
                     has_text ? ": " : "", has_text ? message.text : "");
}
