/* Random numbers. One call draws the graph's seeds, and each element is a hash of a seed and of its
 * own place. */
#include "analysis/inductor/lower/extern.h"

static bool lower_seeds(Lowerer *l, const LoweringCall *call)
{
    const Tensor *seeds = call_expected(call, 0);
    return seeds &&
           call_gives(call, extern_result(l, extern_add(l, call->op, seeds->device, NULL, 0),
                                          LAYOUT_FIXED, seeds));
}

static bool lower_seed(Lowerer *l, const LoweringCall *call)
{
    Lazy *seeds = call_tensor(call, 0);
    const Calc *seed =
        calc_load(l, lazy_store(l, seeds, STORED_RANDOM), call_datum(call, 1).integer);
    return call_gives(call, lazy_pointwise(l, seeds->device, seeds->dtype, (SizeList){0}, seed));
}

static bool lower_draw(Lowerer *l, const LoweringCall *call)
{
    int first = call->row->variant; /* whole numbers have their bounds before the sizes */
    SizeList sizes = call_integers(l, call, first);
    Lazy *seed = call_tensor(call, first + 1);
    if (seed->sizes.count || sizes.count > LAZY_RANK_LIMIT)
        return false;
    const Calc *key = lazy_body(l, seed),
               *place = calc_index(l, index_flatten(loop_variables(l, sizes), sizes), DTYPE_INT);
    if (first)
        return call_gives(call,
                          lazy_pointwise(l, seed->device, DTYPE_LONG, sizes,
                                         CALC(l, "randint64", key, place,
                                              calc_number(l, call_datum(call, 0), DTYPE_LONG),
                                              calc_number(l, call_datum(call, 1), DTYPE_LONG))));
    Datum mode = call_datum(call, 2);
    Lazy *drawn =
        lazy_pointwise(l, seed->device, DTYPE_FLOAT, sizes,
                       CALC(l, mode.kind == DATUM_STRING ? mode.text : "rand", key, place));
    lazy_store(l, drawn, STORED_RANDOM);
    return call_gives(call, drawn);
}

/* Only the CPU's reaches lowering, since its eager kernel is the faster. */
static bool lower_bernoulli(Lowerer *l, const LoweringCall *call)
{
    Lazy *x = call->row->variant ? call_tensor(call, 0) : lazy_clone(l, call_tensor(call, 0));
    extern_overwrite(l, "aten::bernoulli_", (Lazy *[]){x, call_tensor(call, 1)}, 2,
                     "ATen draws these faster on the CPU than generated code would");
    return call_gives(call, x);
}

const LoweringRow random_lowerings[] = {
    {"prims::inductor_seeds", lower_seeds, "i"},
    {"prims::inductor_lookup_seed", lower_seed, "Ti"},
    {"prims::inductor_random", lower_draw, "IT"},
    {"prims::inductor_randint", lower_draw, "iiIT", .variant = 2},
    {"bernoulli", lower_bernoulli, "Tn"},
    {"bernoulli_", lower_bernoulli, "T", .variant = true},
    {0},
};
