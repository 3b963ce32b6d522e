#include "analysis/explain/fusion/fusion_findings.h"
#include "analysis/explain/fusion/fusion_on_gpu.h"
#include "analysis/explain/fusion/fusion_questions.h"
#include "analysis/explain/fusion/fusion_signs.h"
#include "analysis/fusion/nnc_rules.h"
#include "cli/why.h"
#include "ir/text/json.h"

bool why_is_narrow(const Options *options)
{
    return options->value || options->between.count;
}

bool why_ask_narrowly(Command *command, NarrowAsker *ask, void *analysis, cJSON *json,
                      Reason *reason)
{
    if (command->options.value && command->options.between.count)
        return diagnose(&command->diagnostic, "ask --value or --between, not both");
    Screen words = {0};
    bool done = ask(command, analysis, json ? &words : &command->answer, reason);
    if (json && done) {
        cJSON *narrow = cJSON_AddObjectToObject(json, "answer");
        json_add_text(narrow, "reason", *reason ? reason_key(*reason) : NULL);
        json_add_text(narrow, "message", buffer_text(&words.text));
    }
    buffer_free(&words.text);
    return done;
}

static bool ask_narrowly(Command *command, void *report, Screen *screen, Reason *reason)
{
    const Options *options = &command->options;
    return options->value
               ? fusion_ask_value(report, options->value, screen, reason, &command->diagnostic)
               : fusion_ask_between(report, options->between.items[0], options->between.items[1],
                                    screen, reason, &command->diagnostic);
}

/* `reason` is that of a narrow question's answer. */
static bool add_json(Command *command, FusionReport *fusion, cJSON *json, Report *report,
                     Reason *reason)
{
    fusion_findings(fusion, json, report);
    return !why_is_narrow(&command->options) ||
           why_ask_narrowly(command, ask_narrowly, fusion, json, reason);
}

static bool add_in_json(Command *command, FusionReport *fusion, GpuTrial *gpu, Report *report,
                        Reason *reason)
{
    bool done = add_json(command, fusion, report->facts, report, reason);
    if (done && gpu_trial_report(gpu)) {
        cJSON *on_gpu = json_new_answer();
        cJSON_AddItemToObject(report->facts, "on_gpu", on_gpu);
        add_json(command, &gpu->report, on_gpu, report, &(Reason){REASON_NONE});
    }
    return done;
}

static bool add_in_words(Command *command, FusionReport *fusion, GpuTrial *gpu, Report *report,
                         Reason *reason)
{
    Screen *screen = &command->answer;
    if (gpu->applies)
        gpu_trial_findings(gpu, fusion, report);
    else
        fusion_findings(fusion, NULL, report);
    if (why_is_narrow(&command->options) &&
        !why_ask_narrowly(command, ask_narrowly, fusion, NULL, reason))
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
    if (fusion_is_native(report))
        return;
    if (sign == PLAN_CERTAIN || (sign == PLAN_LIKELY && report->groups.count))
        context_note(command->context, &command->notes, "%s",
                     sign == PLAN_CERTAIN
                         ? "an executor has optimised this graph, and fused nothing"
                         : "this graph is numbered as if an executor had optimised it. If so, "
                           "nothing fused there, and these groups are only simulated");
    if (fusion_notable_count(report) && graph_reads_training(report->compilation.graph))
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

const char *why_doubt_input(const Command *command, const Input *input, bool is_observed)
{
    if (is_one_of_many(&command->options, input))
        return "only one of the file's graphs was checked";
    if (input->log.gaps.count)
        return "the log is incomplete";
    if (is_observed)
        return NULL;
    if (input->program.calls_assumed)
        return "the call is only assumed";
    return input->program.device_assumed ? "the device is only assumed" : NULL;
}

static const char *find_doubt(const Command *command, const Input *input,
                              const FusionReport *report, PlanSign sign)
{
    if (!report->groups.count && !report->unfused.count)
        return "the graph has no tensor operators";
    if (!report->observed && sign == PLAN_LIKELY && !fusion_is_native(report))
        return "this may be a plan in which nothing fused";
    return why_doubt_input(command, input, report->observed);
}

Status why_require_fused(Command *command, bool all_fused, const char *doubt)
{
    if (!command->options.require_fused)
        return STATUS_FINE;
    if (doubt && all_fused)
        context_note(command->context, &command->notes, "--require-fused cannot pass: %s", doubt);
    return all_fused && !doubt ? STATUS_FINE : STATUS_CHECK_FAILED;
}

static Status answer(Command *command, FusionReport *fusion, const char *doubt, Report *report)
{
    const Options *options = &command->options;
    GpuTrial gpu;
    Reason reason = REASON_NONE;
    gpu_trial_run(&gpu, fusion);
    bool done =
        (report->facts ? add_in_json : add_in_words)(command, fusion, &gpu, report, &reason) &&
        why_answer(command, report);
    gpu_trial_free(&gpu);
    if (!done)
        return STATUS_ERROR;
    return why_require_fused(
        command, why_is_narrow(options) ? reason == REASON_NONE : fusion_notable_count(fusion) == 0,
        doubt);
}

Status why_fusion(Command *command, Input *input, Report *report)
{
    GroupList observed = {0};
    FusionReport fusion = {0};
    /* irscope's own dumps say how they were made. */
    PlanSign sign =
        input->dump.directives.count ? PLAN_UNLIKELY : graph_plan_sign(input->dump.graph);
    bool is_prepared = input_prepare_for_reasons(input, command, &observed);
    if (is_prepared && !command->options.json)
        why_remark_on_saved(command, input, report);
    if (is_prepared && !observed.count && settings_use_inductor(&input->job.pipeline.settings))
        return why_kernels(command, input, report);
    bool done = is_prepared &&
                fusion_report(&fusion, &input->job,
                              observed.count || sign == PLAN_CERTAIN ? &observed : NULL,
                              &command->diagnostic) &&
                (report->question || why_add_recompiles(command, input, report));
    Status status =
        done ? answer(command, &fusion, find_doubt(command, input, &fusion, sign), report)
             : STATUS_ERROR;
    if (status != STATUS_ERROR)
        note_signs(command, &fusion, observed.count ? PLAN_UNLIKELY : sign);
    add_notes(command, &fusion);
    fusion_report_free(&fusion);
    groups_free(&observed);
    return status;
}
