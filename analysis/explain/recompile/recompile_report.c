#include "analysis/explain/recompile/recompile_report.h"

#include "ir/hash.h"

enum { SHOWN_VALUES = 5, SHOWN_TRAITS = 2, TRAIT_LIMIT = 64 };

/* A call that was seen before adds nothing, so only the novel ones are looked at. */
static uint64_t history_of(const Run *run, Trait trait, bool *varies)
{
    uint64_t history = trait.kind;
    int64_t first = trait_in(trait, &run->job.calls[0]);
    FOR_EACH (call, &run->novel) {
        int64_t value = trait_in(trait, &run->job.calls[*call]);
        history = hash_mix(history, value);
        *varies |= value != first;
    }
    return history;
}

/* What the guard's argument has that changes: mostly what the guard looked at. */
static bool find_trait(const Run *run, const FailedGuard *guard, Trait *trait, uint64_t *history)
{
    bool of_size = guard->dimension >= 0 && guard->kind != GUARD_STRIDE;
    Trait candidates[] = {
        {of_size ? GUARD_SIZE : guard->kind, guard->argument, of_size ? guard->dimension : -1},
        {GUARD_VALUE, guard->argument, -1}};
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        bool varies = false;
        *history = history_of(run, *trait = candidates[i], &varies);
        if (varies)
            return true;
    }
    return false;
}

static void add_companions(const Run *run, RecompileCause *cause)
{
    Trait own = cause->traits.items[0];
    for (Trait other = {own.kind, -1}; cause->traits.count < TRAIT_LIMIT &&
                                       trait_next(&other, &run->job.calls[cause->first_call]);) {
        bool varies = false;
        if ((other.argument != own.argument || other.dimension != own.dimension) &&
            history_of(run, other, &varies) == cause->history)
            vec_push(&cause->traits, other);
    }
}

static RecompileCause *cause_of(RecompileReport *report, Map *known, const FailedGuard *guard,
                                int call)
{
    int32_t key[] = {(int32_t)guard->kind, (int32_t)guard->pattern, guard->argument,
                     guard->dimension};
    MapEntry *slot = map_insert(known, key, sizeof key);
    if (slot->number)
        return &report->causes.items[slot->number - 1];
    Trait trait;
    RecompileCause fresh = {guard, call};
    bool has_trait = find_trait(report->run, guard, &trait, &fresh.history);
    FOR_EACH (cause, &report->causes) {
        if (has_trait && cause->traits.count && cause->history == fresh.history &&
            cause->guard->pattern == guard->pattern) {
            slot->number = cause - report->causes.items + 1;
            return cause;
        }
    }
    if (has_trait) {
        vec_push(&fresh.traits, trait);
        add_companions(report->run, &fresh);
    }
    vec_push(&report->causes, fresh);
    slot->number = report->causes.count;
    return &vec_last(&report->causes);
}

static void print_values(const Run *run, Trait trait, Buffer *out)
{
    Map seen = {0};
    Buffer shown = {0};
    FOR_EACH (index, &run->novel) {
        int64_t value = trait_in(trait, &run->job.calls[*index]);
        if (map_insert(&seen, &value, sizeof value)->number++ || seen.count > SHOWN_VALUES)
            continue;
        buffer_puts(&shown, shown.length ? ", " : "");
        trait_print_value(trait, &run->job.calls[*index], &shown);
    }
    buffer_printf(out, " takes %u values (%s%s)", seen.count, buffer_text(&shown),
                  seen.count > SHOWN_VALUES ? ", ..." : "");
    buffer_free(&shown);
    map_free(&seen);
}

static const char *headline_of(const Run *run, const RecompileCause *cause)
{
    const Graph *graph = run->job.input;
    if (!cause->traits.count || cause->guard->pattern != PATTERN_NONE)
        return cause->guard->message;
    Buffer text = {0};
    buffer_puts(&text, trait_name(cause->traits.items[0], graph));
    print_values(run, cause->traits.items[0], &text);
    int others = cause->traits.count - 1;
    for (int i = 1; i <= MIN(others, SHOWN_TRAITS); i++)
        buffer_printf(&text, "%s%s",
                      i > 1        ? ", "
                      : others > 1 ? ", as do "
                                   : ", as does ",
                      trait_name(cause->traits.items[i], graph));
    if (others > SHOWN_TRAITS)
        buffer_printf(&text, " and %d more", others - SHOWN_TRAITS);
    return context_take(graph->context, &text);
}

static int compare_causes(const void *left, const void *right)
{
    const RecompileCause *a = left, *b = right;
    int by_cost = cost_compare(a->cost, b->cost);
    return by_cost ? by_cost : a->first_call - b->first_call;
}

void recompile_report(RecompileReport *report, const Run *run)
{
    *report = (RecompileReport){run};
    Map known = {0};
    FOR_EACH (plan, &run->plans) {
        if (plan->trigger >= 0)
            cause_of(report, &known, &run->guards.items[plan->trigger], plan->first_call)
                ->cost.compiles += plan->compiled_at >= 0;
    }
    FOR_EACH (record, &run->calls) {
        if (!(record->events & EVENT_LIMIT))
            continue;
        int call = (int)(record - run->calls.items);
        const FailedGuard *guard = run_decisive_guard(run, record);
        report->first_limited_call = report->limited_calls++ ? report->first_limited_call : call;
        if (guard)
            cause_of(report, &known, guard, call)->cost.uncompiled++;
    }
    map_free(&known);
    vec_sort(&report->causes, compare_causes);
    FOR_EACH (cause, &report->causes)
        cause->headline = headline_of(run, cause);
    recompile_try_all(report);
}

void recompile_report_free(RecompileReport *report)
{
    FOR_EACH (cause, &report->causes)
        vec_free(&cause->traits);
    vec_free(&report->causes);
    vec_free(&report->fixes);
}
