/* irtune: search for faster schedules of a graph's kernels, and keep them in a log. */
#include <sys/stat.h>

#include "cli/input.h"
#include "cli/progress.h"
#include "codegen/tuning/tuner.h"
#include "ir/text/json.h"

enum { DEFAULT_SECONDS = 60, SHOWN_KERNELS = 14, NAME_WIDTH = 40 };

static const struct {
    const char *key, *text;
} outcomes[] = {
    [OUTCOME_TUNED] = {"tuned"},
    [OUTCOME_DEFAULT] = {"default", "the defaults: none proved faster"},
    [OUTCOME_TOO_CHEAP] = {"too-cheap", "the defaults: too cheap to search"},
    [OUTCOME_KNOWN] = {"known", "the defaults, as the log had it"},
    [OUTCOME_UNREACHED] = {"unreached", "no record: the budget ran out"},
};

static void show_kernel(const TunedKernel *kernel, bool shows_all, Screen *screen)
{
    screen_printf(screen, STYLE_PLAIN, "%9.3f %9.3f %6d  ", kernel->default_ms, kernel->ms,
                  kernel->site_count);
    Buffer name = {0};
    buffer_printf(&name, "%s %s", kernel->operators, kernel->shape);
    screen_clipped(screen, STYLE_PLAIN, name.data, shows_all ? SIZE_MAX : NAME_WIDTH);
    buffer_repeat(&screen->text, ' ', MAX(NAME_WIDTH - (int)name.length, 0));
    buffer_free(&name);
    screen_printf(screen, *kernel->scheme ? STYLE_GOOD : STYLE_DIM, " %s",
                  *kernel->scheme ? kernel->scheme : outcomes[kernel->outcome].text);
    screen_newline(screen);
}

static void show_kernels(const TuningReport *report, bool shows_all, Screen *screen)
{
    int count = report->kernels.count, shown = shows_all ? count : MIN(count, SHOWN_KERNELS);
    screen_newline(screen);
    screen_printf(screen, STYLE_BOLD, "%9s %9s %6s  %-*s %s", "ms before", "ms after", "places",
                  NAME_WIDTH, "kernel", "tactics");
    screen_newline(screen);
    for (int i = 0; i < shown; i++)
        show_kernel(&report->kernels.items[i], shows_all, screen);
    if (shown < count)
        screen_paragraph(screen, 0, STYLE_PLAIN, "and %d more, which --all lists", count - shown);
}

static void show_report(const TuningReport *report, double seconds, const Options *options,
                        Screen *screen)
{
    int changed = 0;
    FOR_EACH (kernel, &report->kernels)
        changed += *kernel->scheme != '\0';
    buffer_count(&screen->text, report->kernels.count, "kernel");
    buffer_printf(&screen->text, ", %d with faster tactics; ", changed);
    buffer_count(&screen->text, report->attempts, "schedule");
    buffer_printf(&screen->text, " tried in %.1f s\n", seconds);
    if (report->ms < report->default_ms)
        screen_paragraph(screen, 0, STYLE_GOOD, "a warm run takes %.3f ms in place of %.3f (%.2fx)",
                         report->ms, report->default_ms, report->default_ms / report->ms);
    if (report->wrong_attempts)
        screen_paragraph(
            screen, 0, STYLE_NOTE,
            "%d of the schedules were refused, as their results were not the defaults'",
            report->wrong_attempts);
    if (report->unfinished)
        screen_paragraph(screen, 0, STYLE_NOTE,
                         "the budget ran out with more to try for %d: run again to go on%s",
                         report->unfinished, report->attempts ? "" : ", with a larger --budget");
    if (report->unreached_calls)
        screen_paragraph(screen, 0, STYLE_NOTE, "the budget ran out before %d of the calls",
                         report->unreached_calls);
    if (report->was_disturbed)
        screen_paragraph(
            screen, 0, STYLE_BAD,
            "other programs kept taking the cores, so timings from then were not trusted: run again when the machine is idle");
    if (report->kernels.count)
        show_kernels(report, options->all, screen);
}

static void print_json(const TuningReport *report, double seconds, Buffer *out)
{
    cJSON *json = json_new_answer();
    cJSON_AddNumberToObject(json, "seconds", seconds);
    cJSON_AddNumberToObject(json, "attempts", report->attempts);
    cJSON_AddNumberToObject(json, "wrong_attempts", report->wrong_attempts);
    cJSON_AddNumberToObject(json, "unfinished", report->unfinished);
    cJSON_AddNumberToObject(json, "unreached_calls", report->unreached_calls);
    cJSON_AddBoolToObject(json, "disturbed", report->was_disturbed);
    cJSON_AddNumberToObject(json, "default_ms", report->default_ms);
    cJSON_AddNumberToObject(json, "ms", report->ms);
    cJSON *kernels = cJSON_AddArrayToObject(json, "kernels");
    FOR_EACH (kernel, &report->kernels) {
        cJSON *item = json_append_object(kernels);
        json_add_text(item, "key", kernel->key);
        json_add_text(item, "operators", kernel->operators);
        json_add_text(item, "location", kernel->location);
        cJSON_AddNumberToObject(item, "places", kernel->site_count);
        json_add_text(item, "outcome", outcomes[kernel->outcome].key);
        json_add_text(item, "tactics", kernel->scheme);
        cJSON_AddNumberToObject(item, "default_ms", kernel->default_ms);
        cJSON_AddNumberToObject(item, "ms", kernel->ms);
    }
    json_finish(json, out);
}

static bool tune(Command *command, Input *input, TuningLog *log)
{
    const Options *options = &command->options;
    InputData data;
    if (!input_load_data(input, command, true, &data))
        return false;
    ProgressLine line;
    Session session = command_session(command, input->job, &data, progress_line_open(&line));
    TuningReport report;
    if (input->program.calls.count && call_uses_cuda(input->program.calls.items))
        context_note(command->context, &command->notes,
                     "irtune tunes only the CPU: its log is of no use to --backend cuda");
    double budget = options->seconds.given ? (double)options->seconds.value : DEFAULT_SECONDS;
    bool is_done = tuner_run(&session, log, budget * 1e3, &report);
    double seconds = (clock_ms() - line.start_ms) / 1e3;
    progress_line_clear(&line);
    if (options->json)
        print_json(&report, seconds, &command->answer.text);
    else
        show_report(&report, seconds, options, &command->answer);
    vec_free(&report.kernels);
    input_data_free(&data);
    return is_done;
}

static Status run(Command *command)
{
    const Options *options = &command->options;
    if (!command_expect_operands(command, 1, "FILE"))
        return STATUS_ERROR;
    if (!options->log || strcmp(options->log, "-") == 0) {
        diagnose(&command->diagnostic, "the log needs a file: give -o LOG");
        return STATUS_ERROR;
    }
    Input input;
    struct stat status;
    bool is_new = lstat(options->log, &status) != 0;
    TuningLog log = tuning_log_new(command->context);
    bool is_done = input_read(&input, command, options->operands.items[0]) &&
                   input_prepare(&input, command, "native") && command_check_outputs(command) &&
                   tuning_log_resume(&log, options->log, &command->notes, &command->diagnostic) &&
                   tune(command, &input, &log);
    tuning_log_free(&log);
    if (!is_done && is_new && stat(options->log, &status) == 0 && status.st_size == 0)
        (void)remove(options->log);
    input_free(&input);
    return is_done ? STATUS_FINE : STATUS_ERROR;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irtune",
        IRTUNE,
        "search for faster schedules of a tensor graph's kernels",
        "[OPTION...] FILE -o LOG",
        "Searches for faster schedules of a graph's kernels on this machine, and appends them to LOG.\n"
        "It goes on from what LOG holds. Give it the calls and settings that irrun will have.\n"
        "It tunes only the CPU.\n",
        "  irtune --tensors inputs.safetensors --budget 120 model.ir -o tuned.jsonl\n"
        "  irrun --tensors inputs.safetensors --tuned tuned.jsonl model.ir\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
