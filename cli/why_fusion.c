#include "analysis/explain/fusion_print.h"
#include "analysis/explain/fusion_questions.h"
#include "analysis/explain/fusion_signs.h"
#include "analysis/explain/kernels.h"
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

static void note_signs(Command *command, const FusionReport *report, PlanSign sign)
{
    if (report_is_native(report))
        return;
    if (sign == PLAN_CERTAIN || (sign == PLAN_LIKELY && report->groups.count))
        context_note(command->context, &command->notes,
                     "%s. A PyTorch built without LLVM fuses nothing on the CPU: "
                     "--set cpu_fusion=false models it",
                     sign == PLAN_CERTAIN
                         ? "an executor has optimised this graph, and fused nothing"
                         : "this graph is numbered as if an executor had optimised it. If so, "
                           "nothing fused there, and these groups are only simulated");
    if (report_notable_count(report) && graph_reads_training(report->compilation.graph))
        context_note(command->context, &command->notes,
                     "this graph reads self.training as it runs, so it keeps its code for training "
                     "even in eval() mode. For inference, torch.jit.freeze removes that code");
}

Status why_fusion(Command *command, Input *input)
{
    GroupList observed = {0};
    FusionReport report = {0};
    bool all_fused = false;
    /* irscope's own dumps say how they were made. */
    PlanSign sign =
        input->dump.directives.count ? PLAN_UNLIKELY : graph_plan_sign(input->dump.graph);
    bool done = input_prepare_for_reasons(input, command, &observed) &&
                fusion_report(&report, &input->job,
                              observed.count || sign == PLAN_CERTAIN ? &observed : NULL,
                              &command->diagnostic) &&
                answer(command, &report, &all_fused);
    if (done)
        note_signs(command, &report, observed.count ? PLAN_UNLIKELY : sign);
    command_add_notes(command, &report.compilation.notes);
    fusion_report_free(&report);
    groups_free(&observed);
    if (!done)
        return STATUS_ERROR;
    return command->options.require_fused && !all_fused ? STATUS_CHECK_FAILED : STATUS_FINE;
}

static Status why_kernels(Command *command, Operand *operand)
{
    const Options *options = &command->options;
    Log log = {.wanted = LOG_KERNELS};
    KernelReport report = {0};
    Status status = STATUS_ERROR;
    if (options->value || options->between.count) {
        diagnose(&command->diagnostic,
                 "--value and --between ask about a graph: for Inductor's log, use --all");
    } else if (operand_read_log(operand, command, &log) &&
               kernels_report(&report, &log, &command->diagnostic)) {
        if (options->json)
            json_finish(kernels_json(&report), &command->answer.text);
        else
            kernels_print(&report, options->all, &command->answer);
        status = STATUS_FINE;
        FOR_EACH (boundary, &report.boundaries) {
            if (options->require_fused && boundary->reason != REASON_LIBRARY_CALL &&
                boundary->reason != REASON_DEPENDENCY)
                status = STATUS_CHECK_FAILED;
        }
    }
    kernels_report_free(&report);
    log_free(&log);
    return status;
}

Status why_fusion_of_log(Command *command, Operand *operand)
{
    if (operand->kind != OPERAND_JIT_LOG)
        return why_kernels(command, operand);
    Input input = {0};
    Status status =
        input_read_operand(&input, command, operand) ? why_fusion(command, &input) : STATUS_ERROR;
    input_free(&input);
    return status;
}
