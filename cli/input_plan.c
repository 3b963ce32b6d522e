/* Choosing the compilation that a question is about. */
#include "cli/input.h"

#include "analysis/inductor/grouped.h"
#include "ir/text/scanner.h"
#include "ir/verify.h"

bool input_replay(Input *input, Command *command)
{
    Job job = input->job;
    job.calls = input->program.calls.items;
    job.call_count = input->program.calls.count;
    bool done = run_replay(&input->run, &job, &command->diagnostic);
    command_add_notes(command, &input->run.notes);
    return done;
}

/* Gives the call's place. Those past the last are taken to repeat it, which soon changes nothing.
 */
static int provide_call(Input *input, Command *command, int64_t number)
{
    CallList *calls = &input->program.calls;
    int settled = calls->count + 2 * input->job.pipeline.settings.profiled_runs + 2;
    if (number > calls->count)
        context_note(command->context, &command->notes,
                     "call %d is the last, and is taken to repeat", calls->count);
    while (calls->count < MIN(number, settled))
        vec_push(calls, vec_last(calls));
    return (int)MIN(number, calls->count) - 1;
}

static void choose_by_call(Input *input, Command *command, int call)
{
    const Run *run = &input->run;
    const CallRecord *record = &run->calls.items[call];
    const Plan *plan = record->plan >= 0 ? &run->plans.items[record->plan] : NULL;
    if (plan) {
        input->job = plan->job;
    } else {
        input->job.calls = &run->job.calls[call];
        input->job.call_count = 1;
        pipeline_stop_after(&input->job.pipeline, STAGE_PARSED);
        context_note(command->context, &command->notes,
                     "the limit was reached, so this call ran uncompiled");
    }
    if (plan && record->events & EVENT_PROFILE &&
        (plan->compiled_at < 0 || plan->compiled_at > call)) {
        pipeline_stop_after(&input->job.pipeline, STAGE_PROFILE);
        context_note(command->context, &command->notes,
                     "this call was profiled, so it ran no later stage");
    }
    if (record->events & EVENT_FALLBACK)
        context_note(
            command->context, &command->notes,
            "a guard failed, and a fallback ran: irwhy recompile --all lists the plans, and --plan shows one");
}

bool input_choose_plan(Input *input, Command *command)
{
    OptionCOUNT at_call = command->options.at_call, plan = command->options.plan;
    plan.given &= !input->by_plan;
    if (!at_call.given && !plan.given)
        return true;
    if (at_call.given && (plan.given || at_call.value == 0))
        return diagnose(&command->diagnostic, plan.given ? "give --at-call or --plan, not both"
                                                         : "--at-call counts from 1");
    int call = at_call.given ? provide_call(input, command, at_call.value) : 0;
    if (!input_replay(input, command))
        return false;
    if (at_call.given)
        choose_by_call(input, command, call);
    else if (plan.value < input->run.plans.count)
        input->job = input->run.plans.items[plan.value].job;
    else
        return diagnose(&command->diagnostic,
                        "there is no plan %lld: these calls make plans 0 to %d",
                        (long long)plan.value, input->run.plans.count - 1);
    return true;
}

/* NNC's groups on CPU tensors show that their PyTorch had LLVM, whatever the wheels have. */
static void believe_cpu_groups(Job *job, const Options *options)
{
    FOR_EACH (setting, &options->sets) {
        if (starts_with(*setting, "cpu_fusion"))
            return;
    }
    if (job->pipeline.settings.fuser == FUSER_NNC && !call_uses_cuda(job->calls))
        job->pipeline.settings.cpu_fusion = true;
}

/* The reasons come from the fuser's own checks, so a dump that is past them is compiled again,
 * bar the unrolling, which would go on from where it had stopped. */
bool input_prepare_for_reasons(Input *input, Command *command, GroupList *observed)
{
    if (!graph_verify_shape(input->dump.graph, &command->diagnostic) ||
        !inductor_check_ungrouped(input->dump.graph, &command->diagnostic))
        return false;
    groups_collect(input->dump.graph, observed);
    bool was_optimised = graph_ungroup(input->dump.graph) || observed->count;
    bool is_legacy = observed->count && strstr(observed->items[0].name, "prim::FusionGroup");
    Schedule schedule;
    if (!input_prepare(input, command, is_legacy ? "v1.6" : NULL) ||
        !pipeline_schedule(command->context, &input->job.pipeline, &schedule, &command->diagnostic))
        return false;
    if (settings_use_inductor(&input->job.pipeline.settings)) { /* it has no groups to undo */
        input->job.start = was_optimised ? 0 : input->job.start;
        return input_choose_plan(input, command);
    }
    if (was_optimised || input->job.start > schedule_end_of(&schedule, STAGE_PROFILE))
        pipeline_drop_pass(command->context, &input->job.pipeline, "unroll");
    if (observed->count && !is_legacy)
        believe_cpu_groups(&input->job, &command->options);
    input->job.start = 0;
    return input_choose_plan(input, command);
}
