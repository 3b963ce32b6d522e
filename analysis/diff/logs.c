#include "analysis/diff/logs.h"

#include "analysis/report/user_source.h"
#include "ir/text/json.h"

bool log_diff(LogDiff *diff, const Log *before, const Log *after, Diagnostic *diagnostic)
{
    *diff = (LogDiff){{before, after}};
    bool has_frames = log_diff_frames(diff), has_kernels = log_diff_kernels(diff);
    return has_frames || has_kernels ||
           diagnose(diagnostic,
                    "%s and %s hold nothing of one kind to compare: record both with "
                    "TORCH_LOGS=recompiles,graph_breaks,fusion,ir_post_fusion,post_grad_graphs,"
                    "output_code TORCHINDUCTOR_FORCE_DISABLE_CACHES=1",
                    before->name, after->name);
}

void log_diff_free(LogDiff *diff)
{
    vec_free(&diff->changes);
    vec_free(&diff->remarks);
}

static void print_change(const LogChange *change, const LogChange *previous, Screen *screen)
{
    Buffer text = {0};
    if (!previous || previous->function != change->function) {
        screen_newline(screen);
        screen_paragraph(screen, 0, STYLE_BOLD, "%s",
                         change->function ? change->function : "graph");
    }
    buffer_printf(&text, "%c ", change->sign);
    if (change->location)
        buffer_printf(&text, "%s  ", change->location);
    buffer_puts(&text, change->message);
    screen_hanging(screen, 2,
                   change->sign == '~'   ? STYLE_PLAIN
                   : change->sign == '+' ? STYLE_GOOD
                                         : STYLE_BAD,
                   buffer_text(&text));
    if (!previous || previous->code != change->code)
        user_code_print(change->code, screen);
    buffer_free(&text);
}

void log_diff_print(const LogDiff *diff, bool all, Screen *screen)
{
    screen_paragraph(screen, 0, STYLE_BOLD,
                     diff->changes.count ? "%s -> %s" : "%s and %s are the same",
                     diff->logs[0]->name, diff->logs[1]->name);
    FOR_EACH (remark, &diff->remarks)
        screen_paragraph(screen, 0, STYLE_NOTE, "%s", *remark);
    for (int i = 0; i < diff->changes.count; i++) {
        if (!all && screen_height(screen) > SCREEN_HEIGHT - 4) {
            screen_paragraph(screen, 0, STYLE_DIM, "--all shows %d more.", diff->changes.count - i);
            break;
        }
        print_change(&diff->changes.items[i], i ? &diff->changes.items[i - 1] : NULL, screen);
    }
}

cJSON *log_diff_json(const LogDiff *diff)
{
    cJSON *answer = json_new_answer();
    cJSON_AddBoolToObject(answer, "same", diff->changes.count == 0);
    cJSON *changes = cJSON_AddArrayToObject(answer, "changes");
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
    }
    json_add_texts(answer, "remarks", &diff->remarks);
    return answer;
}
