#include "analysis/explain/fusion/fusion_on_gpu.h"
#include "analysis/explain/fusion/fusion_print.h"
#include "analysis/explain/fusion/fusion_questions.h"
#include "analysis/explain/fusion/fusion_signs.h"
#include "analysis/explain/fusion/kernels.h"
#include "analysis/fusion/nnc_rules.h"
#include "cli/why.h"
#include "ir/text/json.h"

static bool is_narrow(const Options *options)
{
    return options->value || options->between.count;
}

static bool ask_narrowly(Command *command, FusionReport *report, Screen *screen, Reason *reason)
{
    const Options *options = &command->options;
    if (options->value && options->between.count)
        return diagnose(&command->diagnostic, "ask --value or --between, not both");
    return options->value
               ? fusion_ask_value(report, options->value, screen, reason, &command->diagnostic)
               : fusion_ask_between(report, options->between.items[0], options->between.items[1],
                                    screen, reason, &command->diagnostic);
}

/* NULL on failure. `reason` is that of a narrow question's answer. */
static cJSON *make_json(Command *command, FusionReport *report, Reason *reason)
{
    Screen words = {0};
    bool is_asked = is_narrow(&command->options);
    cJSON *json =
        !is_asked || ask_narrowly(command, report, &words, reason) ? fusion_json(report) : NULL;
    if (json && is_asked) {
        cJSON *narrow = cJSON_AddObjectToObject(json, "answer");
        json_add_text(narrow, "reason", *reason ? reason_key(*reason) : NULL);
        json_add_text(narrow, "message", buffer_text(&words.text));
    }
    buffer_free(&words.text);
    return json;
}

static bool answer_in_json(Command *command, FusionReport *report, GpuTrial *gpu, Reason *reason)
{
    cJSON *json = make_json(command, report, reason);
    if (!json)
        return false;
    cJSON *on_gpu =
        gpu_trial_report(gpu) ? make_json(command, &gpu->report, &(Reason){REASON_NONE}) : NULL;
    if (on_gpu)
        cJSON_AddItemToObject(json, "on_gpu", on_gpu);
    json_finish(json, &command->answer.text);
    return true;
}

static bool answer_in_text(Command *command, FusionReport *report, GpuTrial *gpu, Reason *reason)
{
    Screen *screen = &command->answer;
    if (!is_narrow(&command->options)) {
        if (gpu->applies)
            gpu_trial_print(gpu, report, command->options.all, screen);
        else
            fusion_print(report, command->options.all, screen);
        return true;
    }
    if (!ask_narrowly(command, report, screen, reason))
        return false;
    if (*reason == REASON_FUSION_OFF && gpu_trial_report(gpu)) {
        screen_newline(screen);
        screen_paragraph(screen, 0, STYLE_BOLD, "On a GPU, with --device cuda:");
        ask_narrowly(command, &gpu->report, screen, &(Reason){REASON_NONE});
    }
    return true;
}

static void note_signs(Command *command, const FusionReport *report, PlanSign sign)
{
    if (report_is_native(report))
        return;
    if (sign == PLAN_CERTAIN || (sign == PLAN_LIKELY && report->groups.count))
        context_note(command->context, &command->notes, "%s",
                     sign == PLAN_CERTAIN
                         ? "an executor has optimised this graph, and fused nothing"
                         : "this graph is numbered as if an executor had optimised it. If so, "
                           "nothing fused there, and these groups are only simulated");
    if (report_notable_count(report) && graph_reads_training(report->compilation.graph))
        context_note(command->context, &command->notes,
                     "this graph reads self.training as it runs, so it keeps its code for training "
                     "even in eval() mode. For inference, torch.jit.freeze removes that code");
}

/* The answer has told of the CPU already. */
static void add_notes(Command *command, const FusionReport *report)
{
    FOR_EACH (note, &report->compilation.notes) {
        if (strcmp(*note, CPU_FUSION_NOTE) != 0)
            context_note(command->context, &command->notes, "%s", *note);
    }
}

static bool is_one_of_many(const Options *options, const Input *input)
{
    int count = input->by_plan  ? input->log.run.plans.count
                : input->logged ? input->log.graphs.count
                                : input->dump.graph_count;
    return count > 1 && !options->graph.given && !options->plan.given;
}

/* Why a report that finds no fault still does not show that the user's program fuses; or NULL. */
static const char *find_doubt(const Command *command, const Input *input,
                              const FusionReport *report, PlanSign sign)
{
    if (report_is_blind(report))
        return "irscope cannot tell Inductor's kernels";
    if (!report->groups.count && !report->unfused.count)
        return "the graph has no tensor operators";
    if (is_one_of_many(&command->options, input))
        return "only one of the file's graphs was checked";
    if (input->log.gaps.count)
        return "the log is incomplete";
    if (report->observed)
        return NULL;
    if (sign == PLAN_LIKELY && !report_is_native(report))
        return "this may be a plan in which nothing fused";
    if (input->program.calls_assumed)
        return "the call is only assumed";
    return input->program.device_assumed ? "the device is only assumed" : NULL;
}

static Status answer(Command *command, FusionReport *report, const char *doubt)
{
    const Options *options = &command->options;
    GpuTrial gpu;
    Reason reason = REASON_NONE;
    gpu_trial_run(&gpu, report);
    bool done = (options->json ? answer_in_json : answer_in_text)(command, report, &gpu, &reason);
    gpu_trial_free(&gpu);
    if (!done)
        return STATUS_ERROR;
    bool all_fused = is_narrow(options) ? reason == REASON_NONE : report_notable_count(report) == 0;
    if (!options->require_fused)
        return STATUS_FINE;
    if (doubt && (all_fused || report_is_blind(report)))
        context_note(command->context, &command->notes, "--require-fused cannot pass: %s", doubt);
    return all_fused && !doubt ? STATUS_FINE : STATUS_CHECK_FAILED;
}

Status why_fusion(Command *command, Input *input)
{
    GroupList observed = {0};
    FusionReport report = {0};
    /* irscope's own dumps say how they were made. */
    PlanSign sign =
        input->dump.directives.count ? PLAN_UNLIKELY : graph_plan_sign(input->dump.graph);
    bool done = input_prepare_for_reasons(input, command, &observed) &&
                fusion_report(&report, &input->job,
                              observed.count || sign == PLAN_CERTAIN ? &observed : NULL,
                              &command->diagnostic);
    Status status =
        done ? answer(command, &report, find_doubt(command, input, &report, sign)) : STATUS_ERROR;
    if (status != STATUS_ERROR)
        note_signs(command, &report, observed.count ? PLAN_UNLIKELY : sign);
    add_notes(command, &report);
    fusion_report_free(&report);
    groups_free(&observed);
    return status;
}

static Status check_kernels(Command *command, const KernelReport *report)
{
    FOR_EACH (boundary, &report->boundaries) {
        if (boundary->reason != REASON_LIBRARY_CALL && boundary->reason != REASON_DEPENDENCY)
            return STATUS_CHECK_FAILED;
    }
    const char *lack = report->missing.count ? "the log lacks some of Inductor's decisions"
                       : report->log->inductor->cache_hits
                           ? "some graphs came from Inductor's cache, and are not in the log"
                           : NULL;
    return operand_check_log(command, report->log, "--require-fused", lack);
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
        status = options->require_fused ? check_kernels(command, &report) : STATUS_FINE;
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
