/* The keys of random draws, and assertions on numbers. */
#include "analysis/eval/rule_call.h"

bool rule_seed(RuleCall *call)
{
    const Draws *draws = call->evaluator->draws;
    if (!draws)
        return call_return_tensor(call, call_tensor(call, DTYPE_LONG, NULL, 0));
    const Tensor *seed = draws->chosen ? draws->chosen : draws->seed;
    Tensor *result = arena_copy(call->arena, seed, sizeof *seed);
    result->elements = NULL; /* or a launch plan would have it built in */
    return call_return_tensor(call, result);
}

/* The last step of SplitMix64, which maps no two numbers to one. */
static int64_t scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return (int64_t)(bits ^ bits >> 31);
}

/* A stream goes by the user's node and by how often that has drawn, so it is the same whatever
 * passes have removed or moved. After a reseeding it goes by order alone, so that another node, or
 * another graph, can draw the same. */
bool rule_stream(RuleCall *call)
{
    const Evaluator *evaluator = call->evaluator;
    Draws *draws = evaluator->draws;
    if (!draws)
        return call_return(call, datum_int(0));
    if (draws->chosen)
        return call_return(call, datum_int(scramble((uint64_t)++draws->since_chosen)));
    NodeId origin = eval_drawing_node(evaluator);
    uint64_t count = (uint64_t)map_insert(&draws->counts, &origin, sizeof origin)->number++;
    return call_return(call, datum_int(scramble((uint64_t)origin << 36 ^ count)));
}

static const Tensor *hold_seed(RuleCall *call, int64_t seed)
{
    Tensor *tensor = call_tensor(call, DTYPE_LONG, NULL, 0);
    *tensor->storage = (Storage){arena_copy(call->arena, &seed, sizeof seed), sizeof seed};
    return tensor;
}

bool rule_reseed(RuleCall *call)
{
    Draws *draws = call->evaluator->draws;
    if (call->self && (call->self->rank || call->self->dtype != DTYPE_LONG))
        return call_refuse(call, "a seed is one Long");
    if (draws) {
        bool is_number = datum_is_number(call->arguments[0]);
        draws->chosen = is_number ? hold_seed(call, call_int(call, "seed", 0)) : call->self;
        draws->since_chosen = 0;
    }
    return true;
}

/* Without data, one that fails may only show that something before it was assumed wrongly. */
bool rule_assertion(RuleCall *call)
{
    const Evaluator *evaluator = call->evaluator;
    Datum holds = formula_evaluate(call->overload->formula, call->arguments);
    Datum message = call_argument(call, "assert_msg");
    if (!holds.kind || datum_real(holds) != 0 || (!evaluator->exact && evaluator->assumed))
        return true;
    return call_refuse(call, "%s", message.kind ? message.text : "it is false");
}
