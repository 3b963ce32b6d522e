#include "analysis/diff/knobs.h"

#include "analysis/compile/placement.h"

enum { KNOB_LIMIT = 60 }; /* as a KnobSet has a bit for each, and a trial's key one more */

static const char *value_text(Context *context, const Setting *setting, const Pipeline *pipeline)
{
    Buffer text = {0};
    setting_print(setting, &pipeline->settings, &text);
    return context_take(context, &text);
}

static const char *next_word(const char **text, size_t *length)
{
    const char *word = *text + strspn(*text, " ");
    *length = strcspn(word, " ");
    *text = word + *length;
    return *length ? word : NULL;
}

/* The passes of one list that the other lacks, or has fewer of. */
static const char *passes_beyond(Context *context, const char *own, const char *other)
{
    Map counts = {0};
    Buffer text = {0};
    size_t length = 0;
    bool any_shared = false;
    for (const char *word; (word = next_word(&other, &length));)
        map_insert(&counts, word, length)->number++;
    for (const char *word; (word = next_word(&own, &length));) {
        bool is_shared = map_insert(&counts, word, length)->number-- > 0;
        any_shared |= is_shared;
        if (!is_shared)
            buffer_printf(&text, "%s%.*s", text.length ? " " : "", (int)length, word);
    }
    map_free(&counts);
    if (any_shared)
        buffer_puts(&text, text.length ? " (and shared ones)" : "(shared ones)");
    buffer_puts(&text, text.length ? "" : "(none)");
    return context_take(context, &text);
}

static bool passes_differ(Context *context, const Pipeline *a, const Pipeline *b, GraphStage stage,
                          SettingChange *change)
{
    const char *first = pipeline_passes(a, stage), *second = pipeline_passes(b, stage);
    *change = (SettingChange){context_printf(context, "passes.%s", stage_name(stage)),
                              passes_beyond(context, first, second),
                              passes_beyond(context, second, first)};
    /* Against no others, a list is only spaced evenly. */
    return passes_beyond(context, first, "") != passes_beyond(context, second, "");
}

void knobs_find(Context *context, const Pipeline *a, const Pipeline *b, KnobList *knobs)
{
    int count = MIN(settings_in_force(&a->settings), settings_in_force(&b->settings));
    for (const Setting *setting = setting_table; setting < setting_table + count; setting++) {
        if (!setting_equal(setting, &a->settings, &b->settings))
            vec_push(knobs,
                     (Knob){setting, .change = {setting->key, value_text(context, setting, a),
                                                value_text(context, setting, b)}});
    }
    for (GraphStage stage = STAGE_CLEANUP; stage < GRAPH_STAGE_COUNT; stage++) {
        SettingChange change;
        if ((a->passes[stage] || b->passes[stage]) && passes_differ(context, a, b, stage, &change))
            vec_push(knobs, (Knob){NULL, stage, change});
    }
}

KnobList knobs_between(const Job jobs[2])
{
    KnobList knobs = {0};
    knobs_find(jobs[0].input->context, &jobs[0].pipeline, &jobs[1].pipeline, &knobs);
    knobs.count = MIN(knobs.count, KNOB_LIMIT);
    Device devices[] = {device_resolve(calls_placement(jobs[0].calls, 1).device),
                        device_resolve(calls_placement(jobs[1].calls, 1).device)};
    if (!device_equal(devices[0], devices[1]))
        vec_push(&knobs, (Knob){.change = {"device", devices[0], devices[1]}});
    return knobs;
}

Pipeline knobs_turn(const KnobList *knobs, KnobSet turned, const Pipeline *base,
                    const Pipeline *other)
{
    Pipeline pipeline = *base;
    FOR_EACH (knob, knobs) {
        if (!(turned >> (knob - knobs->items) & 1))
            continue;
        if (knob->setting)
            setting_copy(knob->setting, &other->settings, &pipeline.settings);
        else if (knob->stage != STAGE_PARSED)
            pipeline.passes[knob->stage] = other->passes[knob->stage];
    }
    return pipeline;
}

Job knobs_turn_job(const KnobList *knobs, KnobSet turned, const Job jobs[2], int side)
{
    Pipeline pipeline = knobs_turn(knobs, turned, &jobs[side].pipeline, &jobs[!side].pipeline);
    bool moves = turned >> MAX(knobs->count - 1, 0) && !vec_last(knobs).setting &&
                 vec_last(knobs).stage == STAGE_PARSED;
    return job_under_pipeline(&jobs[moves ? !side : side], &pipeline);
}

KnobSet knobs_pare(KnobSet set, bool (*passes)(void *state, KnobSet turned), void *state)
{
    enum { BITS = 64 };
    for (int width = BITS / 2; width; width /= 2) {
        for (int start = 0; start < BITS; start += width) {
            KnobSet rest = set & ~((((KnobSet)1 << width) - 1) << start);
            set = rest && rest != set && passes(state, rest) ? rest : set;
        }
    }
    return set;
}

const Setting *knobs_lone_rule(const KnobList *knobs, KnobSet set)
{
    const Setting *lone =
        __builtin_popcountll(set) == 1 ? knobs->items[__builtin_ctzll(set)].setting : NULL;
    return lone && lone->kind >= SETTING_INDUCTOR_FLAG ? lone : NULL;
}

void knobs_describe(const KnobList *knobs, KnobSet set, const char *const names[2], int side,
                    DiffCause *cause, Buffer *message, Buffer *proof)
{
    int count = __builtin_popcountll(set);
    if (count > 1)
        buffer_printf(message, "it takes %d together: ", count);
    buffer_printf(proof, "%s with", names[side]);
    FOR_EACH (knob, knobs) {
        if (!(set >> (knob - knobs->items) & 1))
            continue;
        SettingChange change = knob->change;
        buffer_printf(message, "%s%s is \"%s\" in %s and \"%s\" in %s",
                      cause->settings.count ? "; " : "", change.key, change.from, names[0],
                      change.to, names[1]);
        if (knob->setting)
            buffer_printf(proof, " --set %s=%s", change.key, side ? change.from : change.to);
        else if (knob->stage == STAGE_PARSED)
            buffer_printf(proof, " --device %s", side ? change.from : change.to);
        else
            buffer_printf(proof, " the %s passes of %s", stage_name(knob->stage), names[!side]);
        vec_push(&cause->settings, change);
    }
    buffer_putc(message, '.');
    const Setting *lone = knobs_lone_rule(knobs, set);
    if (lone)
        buffer_printf(message, " In %s.", lone->summary);
}

void pipelines_list_changes(Context *context, const Pipeline *a, const Pipeline *b,
                            Comparison *comparison)
{
    KnobList knobs = {0};
    knobs_find(context, a, b, &knobs);
    FOR_EACH (knob, &knobs) {
        if (knob->setting)
            vec_push(&comparison->settings, knob->change);
    }
    vec_free(&knobs);
    for (GraphStage stage = STAGE_CLEANUP; stage < GRAPH_STAGE_COUNT; stage++) {
        SettingChange change;
        if (passes_differ(context, a, b, stage, &change))
            vec_push(&comparison->settings, change);
    }
}
