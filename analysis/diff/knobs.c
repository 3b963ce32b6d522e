#include "analysis/diff/knobs.h"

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
