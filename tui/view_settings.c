/* The settings, and the difference that changing one makes. */
#include "tui/view.h"

static void fill_settings(Stepper *stepper, Page *page)
{
    for (int i = 0; i < settings_in_force(&stepper->settings); i++) {
        const Setting *setting = &setting_table[i];
        Buffer value = {0};
        setting_print(setting, &stepper->settings, &value);
        Row *row = page_printf(page, INK_PLAIN, "%-16s %-20s %s", setting->key, buffer_text(&value),
                               setting->summary);
        row->item = i;
        if (!setting_equal(setting, &stepper->settings, &stepper->viewed->job.pipeline.settings))
            row->sign = '~';
        buffer_free(&value);
    }
}

static void title_settings(Stepper *stepper, Pen *pen)
{
    pen_printf(pen, INK_BOLD, "settings of %s", stepper->viewed->job.pipeline.name);
}

/* A flag is turned over, and anything else is asked for. */
static bool choose_value(Stepper *stepper, const Setting *setting, const char *old, Buffer *value)
{
    if (setting->kind == SETTING_BOOL || setting->kind == SETTING_INDUCTOR_FLAG) {
        buffer_puts(value, strcmp(old, "true") == 0 ? "false" : "true");
        return true;
    }
    Buffer question = {0};
    buffer_printf(&question, "%s (", setting->key);
    setting_print_values(setting, &question);
    buffer_puts(&question, "): ");
    bool given = stepper_ask(stepper, question.data, value);
    buffer_free(&question);
    return given;
}

static int count_compilations(Stepper *stepper)
{
    const Run *run = stepper->viewed->log ? NULL : stepper_need_run(stepper);
    buffer_truncate(&stepper->message, 0);
    return run && run->calls.count ? run->compiles : -1;
}

/* Other settings have other plans, so both sides are what the options ask for. */
static void compile_again(Stepper *stepper, const Settings *settings, Buffer *change)
{
    PassHistory *before =
        stepper->plan < 0 ? NULL : stepper_compile(stepper, &stepper->settings, -1);
    PassHistory *after =
        before || stepper->plan < 0 ? stepper_compile(stepper, settings, -1) : NULL;
    if (!after) {
        stepper_discard(before);
        return;
    }
    int compiled_before = count_compilations(stepper);
    PassHistory *old = stepper_adopt(stepper, after, -1);
    stepper_discard(stepper->former);
    stepper_discard(before ? old : NULL);
    stepper->former = before ? before : old;
    stepper_forget_run(stepper);
    stepper->settings = *settings;
    int compiled_after = count_compilations(stepper);
    if (compiled_before != compiled_after && MIN(compiled_before, compiled_after) >= 0)
        buffer_printf(change, "; compilations: %d -> %d", compiled_before, compiled_after);
    stepper->change = context_string(after->context, change->data);
    stepper->pages[VIEW_DIFFERENCE].cursor = 0;
    stepper_open(stepper, VIEW_DIFFERENCE);
}

static bool answer_settings(Stepper *stepper, Request request)
{
    if (request != REQUEST_OPEN)
        return false;
    const Setting *setting = &setting_table[stepper->pages[VIEW_SETTINGS].cursor];
    Buffer old = {0}, value = {0}, change = {0};
    setting_print(setting, &stepper->settings, &old);
    if (choose_value(stepper, setting, buffer_text(&old), &value)) {
        Settings settings = stepper->settings;
        Diagnostic diagnostic = {0};
        buffer_printf(&change, "%s=%s", setting->key, value.data);
        if (settings_assign(&settings, change.data, &diagnostic)) {
            buffer_printf(&change, " (was %s)", buffer_text(&old));
            compile_again(stepper, &settings, &change);
        } else {
            stepper_say(stepper, "%s", diagnostic.message);
        }
    }
    buffer_free(&old);
    buffer_free(&value);
    buffer_free(&change);
    return true;
}

const View settings_view = {"Enter change and compile again  ? help  q back", fill_settings,
                            title_settings, NULL, answer_settings};

static void diff_settings(Stepper *stepper, Diff *diff)
{
    rows_diff(diff, stepper->former, last_graph_step(stepper->former), stepper->history,
              last_graph_step(stepper->history));
}

static void fill_difference(Stepper *stepper, Page *page)
{
    Diff diff;
    diff_settings(stepper, &diff);
    if (diff_is_empty(&diff))
        page_printf(page, INK_BOLD, "The operators and their groups are the same.");
    FOR_EACH (change, &diff.group_changes) {
        if (change->count > 1)
            page_printf(page, INK_BOLD, "%s (%d times)", change->message, change->count);
        else if (change->count)
            page_printf(page, INK_BOLD, "%s", change->message);
    }
    rows_of_diff(page, &diff, stepper->full_types, 0);
    diff_free(&diff);
}

static void title_difference(Stepper *stepper, Pen *pen)
{
    pen_printf(pen, INK_BOLD, "%s", stepper->change);
}

static bool answer_difference(Stepper *stepper, Request request)
{
    if (request == REQUEST_FULL_TYPES) {
        stepper->full_types = !stepper->full_types;
        browse_refill(stepper);
        stepper_open(stepper, VIEW_DIFFERENCE);
    } else if (request == REQUEST_OPEN) {
        stepper_open(stepper, VIEW_PASSES);
    } else if (request == REQUEST_WRITE_SVG) {
        Diff diff;
        diff_settings(stepper, &diff);
        stepper_export(stepper, "difference", &diff);
        diff_free(&diff);
    } else {
        return false;
    }
    return true;
}

const View difference_view = {"] next change  Enter passes  e SVG  ? help  q back", fill_difference,
                              title_difference, NULL, answer_difference};
