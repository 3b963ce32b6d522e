/* Writes in place. Whatever would read the old contents later must be computed first. */
#include "analysis/inductor/lower/internal.h"

void buffer_mark_mutated(Lowerer *l, int buffer)
{
    lowerer_buffer(l, buffer)->is_mutated = true;
    IdList pending = {0};
    vec_push(&pending, buffer);
    l->states.items[buffer].visit = ++l->visit;
    while (pending.count) {
        int current = vec_pop(&pending);
        /* Storing adds buffers, and so moves the states. */
        for (int i = 0; i < l->states.items[current].readers.count; i++)
            backing_store(l, l->states.items[current].readers.items[i], STORED_BEFORE_WRITE);
        l->states.items[current].readers.count = 0;
        FOR_EACH (alias, &l->states.items[current].alias_group) {
            if (l->config.writes_see_aliases && l->states.items[*alias].visit != l->visit) {
                l->states.items[*alias].visit = l->visit;
                vec_push(&pending, *alias);
            }
        }
    }
    vec_free(&pending);
}

static void overwrite(Lowerer *l, int buffer, const Lazy *target)
{
    l->states.items[buffer].target = arena_copy(l->arena, target, sizeof *target);
    LoweredBuffer *writer = lowerer_buffer(l, buffer);
    writer->layout_kind = LAYOUT_MUTATION;
    writer->layout = layout_new(l, target->device, target->dtype, target->sizes);
    vec_push(&writer->mutates, target->backing->buffer);
}

int lazy_store_into(Lowerer *l, const Lazy *loops, const Lazy *target)
{
    buffer_mark_mutated(l, lazy_store(l, target, STORED_WRITE_TARGET));
    int buffer = lazy_store(l, loops, STORED_WRITE);
    overwrite(l, buffer, target);
    return buffer;
}

void buffer_place_in(Lowerer *l, int buffer, const Lazy *part)
{
    LoweredBuffer *placed = lowerer_buffer(l, buffer);
    placed->layout_kind = LAYOUT_PART;
    placed->layout = layout_clone(l, lazy_layout(l, part));
    placed->layout->offset = size_of(0);
    lowerer_add_alias(l, buffer, part->backing->buffer);
}

static bool reads_only_where_it_writes(Lowerer *l, const Lazy *value, const Lazy *target)
{
    const LazyLoops *loops = value->backing->loops;
    if (lazy_is_view(value) || !loops || loops->kind != OPERATION_POINTWISE)
        return false;
    Size written = lazy_locate(l, target, loops->stores_at);
    CalcList steps = {0};
    calc_list_steps(l, calc_resolve(l, loops->body), &steps);
    bool is_safe = true;
    FOR_EACH (step, &steps) {
        if ((*step)->kind == CALC_LOAD && (*step)->buffer == target->backing->buffer)
            is_safe &= size_same((*step)->index, written);
    }
    vec_free(&steps);
    return is_safe;
}

static void write_into(Lowerer *l, const Lazy *target, Lazy *value, bool is_direct)
{
    buffer_mark_mutated(l, lazy_store(l, target, STORED_WRITE_TARGET));
    lazy_store_if_it_gathers(l, value, STORED_WRITE_SOURCE);
    if (is_direct && l->config.writes_check_overlap &&
        !reads_only_where_it_writes(l, value, target)) {
        lazy_store(l, value, STORED_WRITE_SOURCE);
        is_direct = false;
    }
    lazy_store_into(l, is_direct ? value : lazy_clone(l, value), target);
}

void lazy_mutate(Lowerer *l, Lazy *target, Lazy *value, MutateMode mode)
{
    Backing *backing = target->backing;
    bool is_unfilled = !lazy_is_view(target) && mode != MUTATE_DIRECTLY && lazy_is_stored(target) &&
                       backing->loops && loops_are_empty(backing->loops) &&
                       !lowerer_buffer(l, backing->buffer)->is_mutated;
    /* Where nothing holds the old contents yet, the target simply becomes the value. */
    bool is_replaced = is_unfilled || (!lazy_is_view(target) && !lazy_is_stored(target));
    if (lazy_is_view(value) || is_unfilled || (is_replaced && mode == MUTATE_COPYING))
        value = lazy_clone(l, value);
    if (!is_replaced) {
        write_into(l, target, value, mode == MUTATE_DIRECTLY);
        return;
    }
    int buffer = lazy_store(l, value, STORED_WRITE);
    if (is_unfilled) {
        lowerer_buffer(l, buffer)->layout = lowerer_buffer(l, backing->buffer)->layout;
        buffer_fix_layout(l, buffer, false);
    }
    *backing = *value->backing;
}

/* The source on the target's device, in its dtype and of its sizes; or NULL. */
static Lazy *fit_source(Lowerer *l, LazyValue source, const Lazy *target)
{
    if (!source.tensor)
        return lazy_full(l, target->device, target->dtype, target->sizes, source.datum);
    if (!lazy_expands_to(source.tensor, target->sizes))
        return NULL;
    Lazy *moved = lazy_to_device(l, source.tensor, target->device);
    return lazy_expand(l, lazy_cast(l, moved, target->dtype), target->sizes);
}

static bool lower_copy(Lowerer *l, const LoweringCall *call)
{
    Lazy *source = fit_source(l, call_argument(call, 1), call_tensor(call, 0));
    return source && call_gives(call, lazy_clone(l, source));
}

static bool lower_copy_in_place(Lowerer *l, const LoweringCall *call)
{
    Lazy *target = call_tensor(call, 0), *source = fit_source(l, call_argument(call, 1), target);
    if (source && source != target)
        lazy_mutate(l, target, source, MUTATE_COPYING);
    return source && call_gives(call, target);
}

static bool lower_in_place(Lowerer *l, const LoweringCall *call)
{
    const Operator *op = operator_named(l->graph->context, call->op)->out_of_place;
    Lazy *target = call_tensor(call, 0);
    Lazy *value = op ? lazy_apply(l, op->name, call->arguments, call->count) : NULL;
    if (!value || value->sizes.count != target->sizes.count ||
        !lazy_expands_to(value, target->sizes))
        return false;
    lazy_mutate(l, target, lazy_cast(l, value, target->dtype), MUTATE_SHARING);
    return call_gives(call, target);
}

const LoweringRow mutation_lowerings[] = {
    {"copy", lower_copy, "Tx"},
    {"copy_ fill_", lower_copy_in_place, "Tx"},
    {"add_ sub_ mul_ div_ relu_ sigmoid_ bitwise_and_ bitwise_or_ bitwise_xor_ bitwise_not_ "
     "bitwise_left_shift_ bitwise_right_shift_ logical_and_ logical_or_ logical_xor_ logical_not_",
     lower_in_place, "T"},
    {0},
};
