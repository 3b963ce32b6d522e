/* Store a value, or have each of its users compute it again? */
#include "analysis/inductor/lower/internal.h"

enum { LONG_CHAIN = 100 };

const StoredRule *stored_rule(StoredReason reason)
{
    static const StoredRule rules[] = {
#define X(name, ...) {__VA_ARGS__},
#include "analysis/inductor/lower/stored.def"
#undef X
    };
    return &rules[reason];
}

int backing_store(Lowerer *l, Backing *backing, StoredReason reason)
{
    if (backing->buffer >= 0)
        return backing->buffer;
    LazyLoops *loops = backing->loops;
    int operation = lowerer_add_operation(l, loops->kind, loops->device);
    backing->buffer = lowerer_add_buffer(l, operation, LAYOUT_FLEXIBLE,
                                         layout_new(l, loops->device, loops->dtype, loops->sizes));
    l->states.items[backing->buffer].loops = loops;
    LoweredBuffer *buffer = lowerer_buffer(l, backing->buffer);
    buffer->kind = BUFFER_COMPUTED;
    buffer->reason = reason;
    buffer->value = backing->value;
    return backing->buffer;
}

int lazy_store(Lowerer *l, const Lazy *x, StoredReason reason)
{
    return backing_store(l, x->backing, reason);
}

void lazy_store_as_decided(Lowerer *l, const Lazy *x, StoreDecision decision)
{
    if (!decision.stores || lazy_is_stored(x))
        return;
    int buffer = lazy_store(l, x, decision.reason);
    lowerer_buffer(l, buffer)->measure = decision.measure;
}

bool lazy_gathers(Lowerer *l, const Lazy *x)
{
    return !lazy_is_stored(x) && loops_cost(l, x->backing->loops)->varying_reads > 1;
}

void lazy_store_if_it_gathers(Lowerer *l, const Lazy *x, StoredReason reason)
{
    if (lazy_gathers(l, x))
        lazy_store(l, x, reason);
}

static StoreDecision store_if(int64_t measure, int64_t threshold, StoredReason reason)
{
    return (StoreDecision){measure > threshold, reason, (int)MIN(measure, INT32_MAX)};
}

static int operation_limit(const Lowerer *l, const LazyLoops *loops)
{
    return device_is_cpu(loops->device) ? l->config.realize_cpu_opcount_threshold
                                        : l->config.realize_opcount_threshold;
}

static StoreDecision decide_on_operations(Lowerer *l, LazyLoops *loops)
{
    return store_if(loops_cost(l, loops)->operations, operation_limit(l, loops),
                    device_is_cpu(loops->device) ? STORED_MANY_CPU_OPERATIONS
                                                 : STORED_MANY_OPERATIONS);
}

bool loops_are_large(Lowerer *l, LazyLoops *loops)
{
    return decide_on_operations(l, loops).stores;
}

StoreDecision decide_on_reuse(Lowerer *l, const Lazy *x, int64_t times, bool is_broadcast)
{
    if (times <= 1 || lazy_is_stored(x))
        return (StoreDecision){0};
    LazyLoops *loops = x->backing->loops;
    const CalcCost *cost = loops_cost(l, loops);
    if (device_is_cpu(loops->device)) {
        if (cost->has_slow_function)
            return (StoreDecision){true, STORED_SLOW_FUNCTION};
        bool is_nearly_large = cost->operations > MAX(0, operation_limit(l, loops) - 2);
        if (!is_broadcast && is_nearly_large && times > l->config.realize_opusers_threshold)
            return store_if(times, 0, STORED_MANY_USERS);
    }
    if (loops_are_large(l, loops))
        return decide_on_operations(l, loops);
    if (is_broadcast && times < l->config.realize_broadcast_reuse_threshold)
        return (StoreDecision){0};
    return store_if(cost->reads, l->config.realize_reads_threshold,
                    is_broadcast ? STORED_BROADCAST_READS : STORED_REUSED_READS);
}

void lazy_mark_reuse(Lowerer *l, const Lazy *x, int64_t times, bool is_broadcast)
{
    lazy_store_as_decided(l, x, decide_on_reuse(l, x, times, is_broadcast));
}

StoreDecision decide_on_growth(Lowerer *l, const Lazy *x)
{
    if (lazy_is_stored(x))
        return (StoreDecision){0};
    LazyLoops *loops = x->backing->loops;
    int reads = loops_cost(l, loops)->reads;
    StoreDecision decision =
        device_is_cpu(loops->device)
            ? store_if(reads, l->config.realize_cpu_acc_reads_threshold, STORED_MANY_CPU_READS)
            : store_if(reads, l->config.realize_acc_reads_threshold, STORED_MANY_READS);
    return decision.stores ? decision : decide_on_operations(l, loops);
}

StoreDecision decide_on_length(Lowerer *l, const Lazy *x)
{
    if (lazy_is_stored(x) || lazy_is_view(x))
        return (StoreDecision){0};
    LazyLoops *loops = x->backing->loops;
    int operations = loops_cost(l, loops)->operations;
    if (operations > BODY_LIMIT && operation_limit(l, loops) > BODY_LIMIT)
        lowerer_note(l, "values of more than %d operations are taken to be stored", BODY_LIMIT);
    return store_if(operations, MIN(MAX(LONG_CHAIN, operation_limit(l, loops)), BODY_LIMIT),
                    STORED_LONG_CHAIN);
}
