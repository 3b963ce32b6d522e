/* What a run would do with other settings or other calls, found by replaying it. */
#include "analysis/explain/recompile/recompile_remedies.h"

/* A trial replays the calls up to this many that differ, and at most this many in all. */
enum { NOVEL_LIMIT = 1000, CALL_LIMIT = 20000 };
enum { PROBED_CAUSES = 4, PROBE_VALUES = 4 };

static Cost tally(const Run *run, int first, int end)
{
    Cost sum = {0};
    for (int i = first; i < end; i++) {
        sum.compiles += run->calls.items[i].compiles;
        sum.uncompiled += (run->calls.items[i].events & EVENT_LIMIT) != 0;
    }
    return sum;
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
        Cost last = tally(&probe, count - repeats, count);
        cause->outlook = last.uncompiled ? OUTLOOK_LIMITED
                         : last.compiles ? OUTLOOK_GROWS
                                         : OUTLOOK_SETTLES;
        cause->compiles_to_come = tally(&probe, known, count).compiles;
    }
    run_free(&probe);
    variant_free(&variant);
}

/* "5 compilations become 2" */
static const char *effect_of(const Run *run, const Fix *fix)
{
    Cost before = fix->before, after = fix->after;
    Buffer text = {0};
    if (fix->calls < run->calls.count)
        buffer_printf(&text, "In the first %d calls, ", fix->calls);
    if (before.compiles == after.compiles) {
        buffer_printf(&text, "%d unoptimised calls become %d", before.uncompiled, after.uncompiled);
    } else {
        buffer_count(&text, before.compiles, "compilation");
        buffer_printf(&text, " become%s %d", before.compiles == 1 ? "s" : "", after.compiles);
        if (before.uncompiled)
            buffer_printf(&text,
                          after.uncompiled ? ", and %d unoptimised calls %d" : ", within the limit",
                          before.uncompiled, after.uncompiled);
    }
    return context_take(run->job.input->context, &text);
}

/* `chosen` has a bit for each remedy. False if one has no bearing, or the calls no longer fit, or
 * cost no less than `to_beat`. */
static bool try_remedies(const RecompileReport *report, unsigned chosen, Cost to_beat, Fix *fix)
{
    Variant variant = variant_of(report->run);
    bool works = true;
    for (int i = 0; works && i < remedy_count; i++)
        works = !(chosen >> i & 1) || remedies[i](report, &variant);
    Run trial = {0};
    Diagnostic ignored;
    int count = variant.job.call_count;
    works = works && run_replay(&trial, &variant.job, &ignored) &&
            cost_compare(to_beat, tally(&trial, 0, count)) < 0;
    if (works) {
        Context *context = report->run->job.input->context;
        *fix = (Fix){context_take(context, &variant.advice),
                     context_take(context, &variant.python),
                     EVIDENCE_SIMULATED,
                     .before = tally(report->run, 0, count),
                     tally(&trial, 0, count),
                     count};
        fix->effect = effect_of(report->run, fix);
    }
    run_free(&trial);
    variant_free(&variant);
    return works;
}

static void add_in_order(FixList *fixes, Fix fix)
{
    vec_push(fixes, fix);
    for (Fix *at = &vec_last(fixes); at > fixes->items && cost_compare(at[-1].after, fix.after) < 0;
         at--) {
        at[0] = at[-1];
        at[-1] = fix;
    }
}

/* Each remedy alone, and then those together that each improve on the ones before. */
static void try_fixes(RecompileReport *report)
{
    Cost before = tally(report->run, 0, variant_of(report->run).job.call_count);
    Fix fix, together = {0};
    unsigned chosen = 0;
    for (int i = 0; i < remedy_count; i++) {
        bool helps = try_remedies(report, 1U << i, before, &fix);
        if (helps)
            add_in_order(&report->fixes, fix);
        if (chosen ? try_remedies(report, chosen | 1U << i, together.after, &fix) : helps) {
            chosen |= 1U << i;
            together = fix;
        }
    }
    if (chosen && cost_compare(report->fixes.items[0].after, together.after) < 0)
        add_in_order(&report->fixes, together);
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
