/* One pointwise operator on each tensor of a list, as optimisers call them. On a GPU the results
 * are stored as a group, which the scheduler makes one kernel. */
#include "analysis/inductor/lower/extern.h"

static const char prefix[] = "aten::_foreach_";

static bool is_foreach(Lowerer *l, NodeId node)
{
    const LoweringRow *row = lowering_find(l, node_op_name(l->graph, node));
    return row && row->lower == foreach_lowerings[0].lower;
}

/* Results that only other foreach operators use are computed again by those. */
static bool feeds_only_foreach(Lowerer *l)
{
    IdList getitems = {0}, users = {0};
    FOR_EACH_OUTPUT (list, l->graph, l->node)
        fx_value_users(l->graph, list, &getitems);
    FOR_EACH (getitem, &getitems) {
        FOR_EACH_OUTPUT (item, l->graph, *getitem)
            fx_value_users(l->graph, item, &users);
    }
    bool only = getitems.count;
    FOR_EACH (user, &users)
        only = only && is_foreach(l, *user);
    vec_free(&getitems);
    vec_free(&users);
    return only;
}

/* The length that the lists among its arguments share, or 0 if one holds anything but tensors. */
static int common_length(const LoweringCall *call)
{
    int length = 0;
    for (int i = 0; i < call->count; i++) {
        LazyValue argument = call->arguments[i];
        if (!datum_has_items(argument.datum) && !argument.count)
            continue;
        if (!argument.count || !argument.items[0].tensor || (length && length != argument.count))
            return 0;
        length = argument.count;
    }
    return length;
}

static bool lower_foreach(Lowerer *l, const LoweringCall *call)
{
    const char *name = call->op + strlen(prefix);
    bool is_in_place = name[strlen(name) - 1] == '_';
    const char *op =
        context_printf(l->graph->context, "aten::%.*s", (int)strlen(name) - is_in_place, name);
    int length = common_length(call);
    if (!length || call->count > PARAMETER_LIMIT || (call->count > 3 && call_tensor(call, 3)))
        return falls_back(l, call,
                          "it takes a number for each tensor, which Inductor has no code for");
    bool stores = is_in_place || !feeds_only_foreach(l);
    Lazy **results = ARENA_NEW(l->arena, Lazy *, length);
    int group = 0;
    for (int i = 0; i < length; i++) {
        LazyValue arguments[PARAMETER_LIMIT];
        for (int j = 0; j < call->count; j++)
            arguments[j] =
                call->arguments[j].count ? call->arguments[j].items[i] : call->arguments[j];
        if (!(results[i] = lazy_apply(l, op, arguments, call->count)))
            return false;
        if (!stores || !device_is_cuda(results[i]->device))
            continue;
        int operation = lowerer_buffer(l, lazy_store(l, results[i], STORED_FOREACH))->operation;
        group = group ? group : ++l->lowered->foreach_group_count;
        if (operation >= 0)
            lowerer_operation(l, operation)->foreach_group = group;
    }
    for (int i = 0; i < length; i++) {
        Lazy *target =
            is_in_place && call->arguments[0].count ? call->arguments[0].items[i].tensor : NULL;
        if (target)
            lazy_mutate(l, target, results[i], MUTATE_DIRECTLY);
        if (call->result_count && i < call->results[0].count)
            call->results[0].items[i].tensor = target ? target : results[i];
    }
    return true;
}

const LoweringRow foreach_lowerings[] = {
    {"_foreach_add _foreach_sub _foreach_mul _foreach_div _foreach_pow _foreach_neg _foreach_abs "
     "_foreach_sign _foreach_sqrt _foreach_rsqrt _foreach_reciprocal _foreach_maximum "
     "_foreach_minimum _foreach_clamp_min _foreach_clamp_max _foreach_addcmul _foreach_addcdiv "
     "_foreach_clone _foreach_copy _foreach_add_ _foreach_mul_ _foreach_div_ _foreach_addcmul_ "
     "_foreach_addcdiv_ _foreach_copy_",
     lower_foreach, "."},
    {0},
};
