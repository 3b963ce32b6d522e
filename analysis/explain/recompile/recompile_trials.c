#include "analysis/explain/recompile/recompile_trials.h"

#include "analysis/explain/recompile/recompile_remedies.h"

/* A trial replays the calls up to this many that differ, and at most this many in all. */
enum { NOVEL_LIMIT = 1000, CALL_LIMIT = 20000 };
enum { PROBED_CAUSES = 4, PROBE_VALUES = 4 };

typedef struct {
    int compiles, limited_calls;
} Tally;

static Tally tally(const Run *run, int first, int end)
{
    Tally sum = {0};
    for (int i = first; i < end; i++) {
        sum.compiles += run->calls.items[i].compiles;
        sum.limited_calls += (run->calls.items[i].events & EVENT_LIMIT) != 0;
    }
    return sum;
}

static bool is_better(Tally a, Tally b)
{
    return a.limited_calls != b.limited_calls ? a.limited_calls < b.limited_calls
                                              : a.compiles < b.compiles;
}

static Variant variant_of(const Run *run)
{
    Variant variant = {run->job};
    int count = run->novel.count > NOVEL_LIMIT ? run->novel.items[NOVEL_LIMIT] : run->calls.count;
    variant.job.call_count = MIN(count, CALL_LIMIT);
    return variant;
}

static bool is_open_ended(const Run *run, const RecompileCause *cause)
{
    Trait trait = cause->traits.items[0];
    DatumKind kind = run->job.calls[cause->first_call].arguments[trait.argument].kind;
    return trait.kind == GUARD_SIZE ||
           (trait.kind == GUARD_VALUE && (kind == DATUM_INT || kind == DATUM_FLOAT));
}

/* Multiples of the largest so far are new, and divide as it does. */
static int64_t largest_value(const Variant *variant, Trait trait)
{
    enum { VALUE_LIMIT = 1 << 24 };
    double largest = 2;
    for (const Call *call = variant->job.calls; call < variant->job.calls + variant->job.call_count;
         call++) {
        Datum argument = call->arguments[trait.argument];
        double value =
            datum_is_number(argument) ? datum_real(argument) : (double)trait_in(trait, call);
        largest = value > largest && value < VALUE_LIMIT ? value : largest;
    }
    return (int64_t)largest;
}

/* Adds calls with values that have not been seen, each until it is warm, and looks at the last. */
static void probe_outlook(const Run *run, RecompileCause *cause)
{
    Variant variant = variant_of(run);
    int known = variant.job.call_count, repeats = run->job.pipeline.settings.profiled_runs + 1;
    int count = known + PROBE_VALUES * repeats;
    int64_t largest = largest_value(&variant, cause->traits.items[0]);
    Call *calls = ARENA_NEW(&variant.arena, Call, count);
    memcpy(calls, run->job.calls, sizeof(Call) * (size_t)known);
    for (int i = known; i < count; i++) {
        calls[i] = variant_copy_call(&variant, &run->job.calls[cause->first_call]);
        variant_set(&variant, &calls[i], cause, largest * ((i - known) / repeats + 2));
    }
    variant.job.calls = calls;
    variant.job.call_count = count;
    Run probe;
    Diagnostic ignored;
    if (run_replay(&probe, &variant.job, &ignored)) {
        Tally last = tally(&probe, count - repeats, count);
        cause->outlook = last.limited_calls ? OUTLOOK_LIMITED
                         : last.compiles    ? OUTLOOK_GROWS
                                            : OUTLOOK_SETTLES;
        cause->compiles_to_come = tally(&probe, known, count).compiles;
    }
    run_free(&probe);
    variant_free(&variant);
}

/* `chosen` has a bit for each remedy. False if one has no bearing, or the calls no longer fit. */
static bool try_remedies(const RecompileReport *report, unsigned chosen, RecompileFix *fix,
                         Tally *after)
{
    Variant variant = variant_of(report->run);
    bool works = true;
    for (int i = 0; works && i < remedy_count; i++)
        works = !(chosen >> i & 1) || remedies[i](report, &variant);
    Run trial = {0};
    Diagnostic ignored;
    works = works && run_replay(&trial, &variant.job, &ignored);
    if (works) {
        Context *context = report->run->job.input->context;
        int count = variant.job.call_count;
        Tally before = tally(report->run, 0, count);
        *after = tally(&trial, 0, count);
        *fix = (RecompileFix){context_take(context, &variant.advice),
                              context_take(context, &variant.python),
                              before.compiles,
                              after->compiles,
                              before.limited_calls,
                              after->limited_calls,
                              count};
    }
    run_free(&trial);
    variant_free(&variant);
    return works;
}

static void add_in_order(RecompileReport *report, RecompileFix fix)
{
    int place = report->fixes.count;
    vec_push(&report->fixes, fix);
    for (RecompileFix *fixes = report->fixes.items;
         place && is_better((Tally){fix.after, fix.limited_after},
                            (Tally){fixes[place - 1].after, fixes[place - 1].limited_after});
         place--) {
        fixes[place] = fixes[place - 1];
        fixes[place - 1] = fix;
    }
}

/* Each remedy alone, and then those together that each improve on the ones before. */
static void try_fixes(RecompileReport *report)
{
    Tally before = tally(report->run, 0, variant_of(report->run).job.call_count), best = before,
          after;
    RecompileFix fix, together;
    unsigned chosen = 0;
    for (int i = 0; i < remedy_count; i++) {
        bool helps = try_remedies(report, 1U << i, &fix, &after) && is_better(after, before);
        if (helps)
            add_in_order(report, fix);
        if (chosen ? try_remedies(report, chosen | 1U << i, &fix, &after) && is_better(after, best)
                   : helps) {
            chosen |= 1U << i;
            best = after;
            together = fix;
        }
    }
    const RecompileFix *single = report->fixes.items;
    if (chosen && is_better(best, (Tally){single->after, single->limited_after}))
        add_in_order(report, together);
}

void recompile_try_all(RecompileReport *report)
{
    for (int i = 0; i < MIN(report->causes.count, PROBED_CAUSES); i++) {
        RecompileCause *cause = &report->causes.items[i];
        if (cause->traits.count && is_open_ended(report->run, cause))
            probe_outlook(report->run, cause);
        else if (cause->traits.count && cause->traits.items[0].kind != GUARD_VALUE)
            cause->outlook = OUTLOOK_BOUNDED;
    }
    if (!report->run->job.program->misfit) /* a trial would not see the model's other paths */
        try_fixes(report);
}
