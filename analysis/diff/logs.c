#include "analysis/diff/logs.h"

#include "analysis/logs/timing.h"
#include "ir/text/json.h"

enum { NOTABLE_SECONDS = 2 };

/* What a first answer shows of each, so that many effects leave room for their cause. */
static const int changes_shown[LAYERS] = {5, 4, 4, SCREEN_HEIGHT};

void log_diff_add(LogDiff *diff, ChangeLayer layer, LogChange change)
{
    change.layer = layer;
    change.order = diff->changes.count;
    vec_push(&diff->changes, change);
}

static int compare_changes(const void *left, const void *right)
{
    const LogChange *a = left, *b = right;
    int by_cost =
        a->layer != b->layer ? (int)a->layer - (int)b->layer : cost_compare(a->cost, b->cost);
    return by_cost ? by_cost : a->order - b->order;
}

/* Times differ between any two runs, so even a large difference is no change. */
static void remark_on_time(LogDiff *diff)
{
    const LogTiming *before = diff->logs[0]->timing, *after = diff->logs[1]->timing;
    if (!before || !after)
        return;
    double least = MIN(before->seconds, after->seconds),
           most = MAX(before->seconds, after->seconds);
    if (most - least >= NOTABLE_SECONDS && most >= 1.5 * least)
        context_note(diff->context, &diff->remarks, "Compiling took %s, not %s.",
                     words_seconds(diff->context, after->seconds),
                     words_seconds(diff->context, before->seconds));
}

bool log_diff(LogDiff *diff, Diagnostic *diagnostic)
{
    static bool (*const parts[])(LogDiff *) = {log_diff_findings, log_diff_caches, log_diff_code,
                                               log_diff_setup, log_diff_kernels};
    bool compared = false;
    for (int i = 0; i < COUNT_OF(parts); i++)
        compared |= parts[i](diff);
    remark_on_time(diff);
    vec_sort(&diff->changes, compare_changes);
    return compared || diff->changes.count ||
           diagnose(diagnostic,
                    "%s and %s hold nothing of one kind to compare: record both with "
                    "TORCH_TRACE=FOLDER, or with the same TORCH_LOGS",
                    diff->logs[0]->name, diff->logs[1]->name);
}

void log_diff_free(LogDiff *diff)
{
    vec_free(&diff->changes);
    vec_free(&diff->remarks);
}

static void print_change(Context *context, const LogChange *change, const LogChange *previous,
                         Screen *screen)
{
    Buffer text = {0};
    bool is_good = change->layer == LAYER_EFFECT ? change->sign == '-' : change->sign == '+';
    if (!previous || (previous->layer == LAYER_EFFECT) != (change->layer == LAYER_EFFECT))
        screen_newline(screen);
    buffer_printf(&text, "%c %s", change->sign, words_place(context, change->location, "  "));
    /* An effect's message names its function itself. */
    if (change->function && change->layer != LAYER_EFFECT)
        buffer_printf(&text, "%s: ", change->function);
    buffer_puts(&text, change->message);
    screen_hanging(screen, 2,
                   change->sign == '~' ? STYLE_PLAIN
                   : is_good           ? STYLE_GOOD
                                       : STYLE_BAD,
                   buffer_text(&text));
    if (!previous || previous->code != change->code)
        user_code_print(change->code, screen);
    buffer_free(&text);
}

/* Other kernels follow from other code as a matter of course. */
static int room_in(const LogDiff *diff, ChangeLayer layer)
{
    FOR_EACH (change, &diff->changes) {
        if (layer == LAYER_KERNELS && change->layer == LAYER_CODE && diff->logs[1]->timing)
            return 0;
    }
    return changes_shown[layer];
}

/* The lines to leave for the first change of each layer that is still to come. */
static int spare_after(const LogDiff *diff, ChangeLayer layer)
{
    bool has[LAYERS] = {0};
    FOR_EACH (change, &diff->changes)
        has[change->layer] = change->layer > layer;
    return 2 + 4 * has[LAYER_CODE] + 3 * has[LAYER_SETUP];
}

void log_diff_print(const LogDiff *diff, bool all, Screen *screen)
{
    screen_paragraph(screen, 0, STYLE_BOLD,
                     diff->changes.count ? "%s -> %s" : "%s and %s are the same",
                     diff->logs[0]->name, diff->logs[1]->name);
    FOR_EACH (remark, &diff->remarks)
        screen_paragraph(screen, 0, STYLE_NOTE, "%s", *remark);
    const LogChange *previous = NULL;
    int hidden = 0, room = 0, spare = 0;
    FOR_EACH (change, &diff->changes) {
        if (change == diff->changes.items || change[-1].layer != change->layer) {
            room = room_in(diff, change->layer);
            spare = spare_after(diff, change->layer);
        }
        size_t mark = screen->text.length;
        if (all || room > 0)
            print_change(diff->context, change, previous, screen);
        if (all || (room-- > 0 && (!previous || screen_height(screen) + spare <= SCREEN_HEIGHT))) {
            previous = change;
        } else {
            buffer_truncate(&screen->text, mark);
            room = 0;
            hidden++;
        }
    }
    if (hidden)
        screen_paragraph(screen, 0, STYLE_DIM, "--all shows %d more.", hidden);
}

cJSON *log_diff_json(const LogDiff *diff)
{
    cJSON *answer = json_new_answer();
    cJSON_AddBoolToObject(answer, "same", diff->changes.count == 0);
    cJSON *changes = cJSON_AddArrayToObject(answer, "changes");
    cJSON *causes = cJSON_AddArrayToObject(answer, "causes");
    FOR_EACH (change, &diff->changes) {
        cJSON *item = json_append_object(changes);
        json_add_text(item, "kind", change->kind);
        json_add_text(item, "change",
                      change->sign == '~'   ? "changed"
                      : change->sign == '+' ? "added"
                                            : "removed");
        json_add_text(item, "function", change->function);
        json_add_text(item, "location", change->location);
        json_add_text(item, "code", change->code);
        json_add_text(item, "message", change->message);
        cJSON_AddNumberToObject(item, "seconds", change->cost.seconds);
        if (!change->setting)
            continue;
        item = json_append_object(causes);
        json_add_text(item, "setting", change->setting);
        json_add_text(item, "from", change->from);
        json_add_text(item, "to", change->to);
        json_add_text(item, "message", change->message);
    }
    json_add_texts(answer, "remarks", &diff->remarks);
    return answer;
}
