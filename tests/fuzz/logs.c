/* The readers of logs, and each answer that is made from what they read. */
#include "analysis/logs/jit.h"
#include "cli/dump_log.h"
#include "cli/input_view.h"
#include "tests/fuzz/fuzz.h"

static Status list_graphs(Command *command, Operand *operand)
{
    return dump_log_list_graphs(command, operand) ? STATUS_FINE : STATUS_ERROR;
}

static Status read_steps(Command *command, Operand *operand)
{
    Input input;
    JitStepList steps = {0};
    bool done = input_read_operand(&input, command, operand) &&
                (!input.by_plan ||
                 jit_plan_steps(&input.log, input.logged->plan, &steps, &command->diagnostic));
    jit_steps_free(&steps);
    input_free(&input);
    return done ? STATUS_FINE : STATUS_ERROR;
}

static Status why_recompile_log(Command *command, Operand *operand)
{
    return why_log(command, &recompile_topic, operand);
}

static Status why_breaks(Command *command, Operand *operand)
{
    return why_log(command, &breaks_topic, operand);
}

static Status why_fusion_of_log(Command *command, Operand *operand)
{
    if (operand->kind != OPERAND_JIT_LOG)
        return why_log(command, &fusion_topic, operand);
    Input input;
    Status status = input_read_operand(&input, command, operand)
                        ? why_graph(command, &fusion_topic, &input)
                        : STATUS_ERROR;
    input_free(&input);
    return status;
}

static Status why_cache_against_itself(Command *command, Operand *operand)
{
    return why_cache(command, operand->path, operand);
}

static Status why_cache_alone(Command *command, Operand *operand)
{
    return why_cache(command, NULL, operand);
}

static Status why_overview(Command *command, Operand *operand)
{
    return why_log(command, NULL, operand);
}

static bool ask(Probe *probe, Status (*question)(Command *, Operand *))
{
    Operand operand;
    bool done = operand_open(&operand, &probe->command, probe_path(probe)) &&
                question(&probe->command, &operand) != STATUS_ERROR;
    operand_close(&operand);
    return done;
}

/* Each step of the first compilations, with its last node followed through the others. */
static void view_run(Probe *probe)
{
    enum { OPENED = 4 };
    ViewedFile file = {0};
    if (input_read_for_view(&file, &probe->command, probe_path(probe)) && file.viewed.timeline) {
        Passages passages = timeline_passages(&file.timeline);
        vec_free(&passages);
    }
    for (int entry = 0; entry < MIN(file.timeline.entries.count, OPENED); entry++) {
        PassHistory history;
        Screen screen = {0};
        history_of_logged(&history, &file.timeline, entry);
        for (int step = 0; step < history.steps.count; step++) {
            history_graph(&history, step);
            if (history_nodes(&history, step)->count)
                history_print_reason(&history, step, history_nodes(&history, step)->count - 1,
                                     &screen);
        }
        buffer_free(&screen.text);
        history_free(&history);
    }
    viewed_file_free(&file);
}

bool fuzz_logs(Probe *probe)
{
    bool done = ask(probe, read_steps);
    for (int is_json = 0; is_json <= 1; is_json++) {
        probe->command.options.json = is_json;
        done &= ask(probe, list_graphs);
        done &= ask(probe, why_recompile_log);
        done &= ask(probe, why_fusion_of_log);
        done &= ask(probe, why_overview);
        done &= ask(probe, why_cache_alone);
        done &= ask(probe, why_cache_against_itself);
    }
    probe->command.options.json = false;
    view_run(probe);
    return ask(probe, why_breaks) && done;
}
