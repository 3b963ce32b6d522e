#include "analysis/explain/fusion_print.h"
#include "analysis/explain/fusion_questions.h"
#include "cli/why.h"
#include "ir/text/json.h"

static bool answer(Command *command, FusionReport *report, bool *all_fused)
{
    const Options *options = &command->options;
    Screen words = {.colored = command->answer.colored && !options->json};
    Screen *screen = options->json ? &words : &command->answer;
    Reason reason = REASON_NONE;
    bool is_narrow = options->value || options->between.count;
    if (options->value && options->between.count)
        return diagnose(&command->diagnostic, "ask --value or --between, not both");
    if (options->value
            ? !fusion_ask_value(report, options->value, screen, &reason, &command->diagnostic)
            : is_narrow &&
                  !fusion_ask_between(report, options->between.items[0], options->between.items[1],
                                      screen, &reason, &command->diagnostic))
        return false;
    *all_fused = is_narrow ? reason == REASON_NONE : report_notable_count(report) == 0;
    if (options->json) {
        cJSON *json = fusion_json(report);
        if (is_narrow) {
            cJSON *narrow = cJSON_AddObjectToObject(json, "answer");
            json_add_text(narrow, "reason", reason ? reason_key(reason) : NULL);
            json_add_text(narrow, "message", buffer_text(&words.text));
        }
        json_finish(json, &command->answer.text);
    } else if (!is_narrow) {
        fusion_print(report, options->all, screen);
    }
    buffer_free(&words.text);
    return true;
}

Status why_fusion(Command *command, Input *input)
{
    GroupList observed = {0};
    FusionReport report = {0};
    bool all_fused = false;
    bool done = input_prepare_for_reasons(input, command, &observed) &&
                fusion_report(&report, &input->job, observed.count ? &observed : NULL,
                              &command->diagnostic) &&
                answer(command, &report, &all_fused);
    command_add_notes(command, &report.compilation.notes);
    fusion_report_free(&report);
    groups_free(&observed);
    if (!done)
        return STATUS_ERROR;
    return command->options.require_fused && !all_fused ? STATUS_CHECK_FAILED : STATUS_FINE;
}
