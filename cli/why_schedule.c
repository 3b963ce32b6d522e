/* irwhy schedule: the tactics of each kernel, and why some have no record in a tuning log. */
#include "cli/progress.h"
#include "cli/why.h"
#include "codegen/tuning/likeness.h"
#include "codegen/tuning/misses.h"
#include "ir/text/json.h"

enum {
    SHOWN_KERNELS = 18,
    SHOWN_CAUSES = 2,
    SHOWN_OF_A_CAUSE = 3,
    SHOWN_LINES = 6,
    NAME_WIDTH = 50
};

typedef struct {
    Context *context;
    const Workloads *workloads;
    MissList misses;
    bool has_log, shows_all;
    Screen *screen;
} Answer;

static int shown_of(const Answer *answer, int count, int limit)
{
    return answer->shows_all || count <= limit + 1 ? count : limit;
}

static void show_rest(const Answer *answer, int indent, int count)
{
    if (count > 0)
        screen_paragraph(answer->screen, indent, STYLE_DIM, "and %d more, which --all lists",
                         count);
}

static const char *name_of(const Answer *answer, const Workload *workload)
{
    const char *place = workload->location ? workload->location : "", *slash = strrchr(place, '/');
    return context_printf(answer->context, "%s%s%s %s",
                          slash && !answer->shows_all ? slash + 1 : place, *place ? "  " : "",
                          workload->operators, workload->shape);
}

static const char *change_text(Context *context, const SettingChange *change)
{
    return context_printf(context, "%s was %s when it was tuned, and is %s now.", change->key,
                          change->from, change->to);
}

static const char *cause_text(Context *context, const Miss *miss)
{
    Buffer text = {0};
    buffer_puts(&text, miss->reason ? miss->reason : "");
    FOR_EACH (change, &miss->settings)
        buffer_printf(&text, "%s%s", text.length ? " " : "", change_text(context, change));
    return context_take(context, &text);
}

static void show_own_lines(const Answer *answer, char sign, const char *text, const char *other)
{
    StringList lines = likeness_own_lines(answer->context, text, other);
    Style style = sign == '+' ? STYLE_GOOD : STYLE_BAD;
    int shown = shown_of(answer, lines.count, SHOWN_LINES);
    for (int i = 0; i < shown; i++) {
        screen_printf(answer->screen, style, "      %c ", sign);
        screen_clipped(answer->screen, style, lines.items[i],
                       answer->shows_all ? SIZE_MAX : SCREEN_WIDTH - 8);
        screen_newline(answer->screen);
    }
    show_rest(answer, 8, lines.count - shown);
    vec_free(&lines);
}

static void show_miss(const Answer *answer, const Miss *miss, bool shows_nearest)
{
    const char *text = miss->workload->text;
    screen_paragraph(answer->screen, 2, STYLE_PLAIN, "%s", name_of(answer, miss->workload));
    if (!shows_nearest || !miss->nearest || miss->nearest->text == text)
        return;
    screen_paragraph(answer->screen, 4, STYLE_PLAIN,
                     "The nearest record (-) is on line %d, for %s:", miss->nearest->line,
                     miss->nearest->operators);
    show_own_lines(answer, '-', miss->nearest->text, text);
    show_own_lines(answer, '+', text, miss->nearest->text);
}

static void show_fix(const Answer *answer, const Miss *miss)
{
    Buffer flags = {0};
    FOR_EACH (change, &miss->settings)
        buffer_printf(&flags, "%s--set %s=%s", flags.length ? " " : "", change->key, change->from);
    Fix undo = {buffer_text(&flags), NULL, EVIDENCE_SIMULATED,
                "Every kernel for this work then has a record"};
    if (flags.length)
        fix_print(&undo, 2, answer->screen);
    fix_print(&(Fix){"run irtune on this log here, with these calls and settings"}, 2,
              answer->screen);
    buffer_free(&flags);
}

static void show_cause(const Answer *answer, const char *cause)
{
    VEC(const Miss *) misses = {0};
    FOR_EACH (miss, &answer->misses) {
        if (cause_text(answer->context, miss) == cause)
            vec_push(&misses, miss);
    }
    screen_newline(answer->screen);
    screen_paragraph(answer->screen, 0, STYLE_BOLD, "%s", cause);
    int shown = shown_of(answer, misses.count, SHOWN_OF_A_CAUSE);
    for (int i = 0; i < shown; i++)
        show_miss(answer, misses.items[i], i == 0 || answer->shows_all);
    show_rest(answer, 2, misses.count - shown);
    if (misses.count)
        show_fix(answer, misses.items[0]);
    vec_free(&misses);
}

static void show_misses(const Answer *answer)
{
    StringList causes = {0};
    FOR_EACH (miss, &answer->misses)
        context_note(answer->context, &causes, "%s", cause_text(answer->context, miss));
    int shown = answer->shows_all ? causes.count : MIN(causes.count, SHOWN_CAUSES);
    for (int i = 0; i < shown; i++)
        show_cause(answer, causes.items[i]);
    show_rest(answer, 0, causes.count - shown);
    vec_free(&causes);
}

static void show_kernels(const Answer *answer)
{
    Screen *screen = answer->screen;
    int count = answer->workloads->count, shown = shown_of(answer, count, SHOWN_KERNELS);
    if (count)
        screen_newline(screen);
    for (int i = 0; i < shown; i++) {
        const Workload *workload = &answer->workloads->items[i];
        const char *name = name_of(answer, workload);
        screen_clipped(screen, STYLE_PLAIN, name, answer->shows_all ? SIZE_MAX : NAME_WIDTH);
        buffer_repeat(&screen->text, ' ', MAX(NAME_WIDTH - (int)strlen(name), 0));
        if (*workload->scheme)
            screen_printf(screen, STYLE_GOOD, " tuned: %s", workload->scheme);
        else
            screen_printf(screen, STYLE_DIM, " %s", workload->tactics);
        screen_newline(screen);
    }
    show_rest(answer, 0, count - shown);
}

static void show_answer(const Answer *answer)
{
    Screen *screen = answer->screen;
    buffer_count(&screen->text, answer->workloads->count, "kernel");
    if (answer->has_log)
        screen_printf(screen, STYLE_PLAIN, ", %d with no record in %s", answer->misses.count,
                      answer->workloads->log->path);
    else
        screen_printf(screen, STYLE_PLAIN,
                      " with the default tactics; --tuned LOG compares them with irtune's");
    screen_newline(screen);
    show_misses(answer);
    if (!answer->misses.count || answer->shows_all)
        show_kernels(answer);
}

static cJSON *add_kernel(cJSON *list, const Workload *workload)
{
    cJSON *item = json_append_object(list);
    json_add_text(item, "kernel", workload->operators);
    json_add_text(item, "location", workload->location);
    json_add_text(item, "key", workload->key);
    return item;
}

static void add_cause(cJSON *causes, SettingChange change, const char *message)
{
    cJSON *item = json_append_object(causes);
    json_add_text(item, "setting", change.key);
    json_add_text(item, "from", change.from);
    json_add_text(item, "to", change.to);
    json_add_text(item, "message", message);
    cJSON_AddBoolToObject(item, "verified", change.key != NULL);
}

static void add_nearest(Context *context, cJSON *item, const Miss *miss)
{
    const Record *record = miss->nearest;
    cJSON *nearest = record ? cJSON_CreateObject() : cJSON_CreateNull();
    cJSON_AddItemToObject(item, "nearest", nearest);
    if (!record)
        return;
    StringList removed = likeness_own_lines(context, record->text, miss->workload->text);
    StringList added = likeness_own_lines(context, miss->workload->text, record->text);
    json_add_text(nearest, "kernel", record->operators);
    cJSON_AddNumberToObject(nearest, "line", record->line);
    json_add_texts(nearest, "removed", &removed);
    json_add_texts(nearest, "added", &added);
    vec_free(&removed);
    vec_free(&added);
}

static void print_json(const Answer *answer)
{
    cJSON *json = json_new_answer(), *misses = cJSON_AddArrayToObject(json, "misses");
    FOR_EACH (miss, &answer->misses) {
        cJSON *item = add_kernel(misses, miss->workload);
        cJSON *causes = cJSON_AddArrayToObject(item, "causes");
        FOR_EACH (change, &miss->settings)
            add_cause(causes, *change, change_text(answer->context, change));
        if (miss->reason)
            add_cause(causes, (SettingChange){0}, miss->reason);
        add_nearest(answer->context, item, miss);
    }
    cJSON *kernels = cJSON_AddArrayToObject(json, "kernels");
    FOR_EACH (workload, answer->workloads) {
        cJSON *item = add_kernel(kernels, workload);
        cJSON_AddBoolToObject(item, "has_record", workload->is_tuned);
        json_add_text(item, "tactics", workload->tactics);
        json_add_text(item, "text", workload->text);
    }
    json_finish(json, &answer->screen->text);
}

static bool answer_for(Command *command, Input *input, const TuningLog *log)
{
    const Options *options = &command->options;
    InputData data;
    if (!input_load_data(input, command, true, &data))
        return false;
    ProgressLine line;
    Session model = command_session(command, input->job, &data, progress_line_open(&line));
    Workloads workloads = {command->context, log};
    Answer answer = {command->context, &workloads,   {0},
                     options->tuned,   options->all, &command->answer};
    bool ran = workloads_survey(&workloads, &model);
    if (ran && answer.has_log)
        answer.misses = misses_explain(&workloads, &model);
    progress_line_clear(&line);
    if (ran)
        (options->json ? print_json : show_answer)(&answer);
    misses_free(&answer.misses);
    workloads_free(&workloads);
    input_data_free(&data);
    return ran;
}

Status why_schedule(Command *command, Input *input)
{
    const char *path = command->options.tuned;
    if (!input_prepare(input, command, "native"))
        return STATUS_ERROR;
    const Program *program = &input->program;
    if (!path && program->calls.count && call_uses_cuda(program->calls.items))
        return why_estimates(command, input);
    if (!path && input->job.pipeline.settings.gpu)
        context_note(command->context, &command->notes,
                     "these tensors are on the CPU: for estimates on a GPU, add --device cuda");
    TuningLog log = tuning_log_new(command->context);
    bool is_done = (!path || tuning_log_read(&log, path, &command->notes, &command->diagnostic)) &&
                   answer_for(command, input, &log);
    tuning_log_free(&log);
    return is_done ? STATUS_FINE : STATUS_ERROR;
}
