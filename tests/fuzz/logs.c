/* The readers of logs, and each answer that is made from what they read. */
#include "analysis/logs/jit.h"
#include "cli/dump_log.h"
#include "cli/why.h"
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

static bool ask(Probe *probe, Status (*question)(Command *, Operand *))
{
    Operand operand;
    bool done = operand_open(&operand, &probe->command, probe_path(probe)) &&
                question(&probe->command, &operand) != STATUS_ERROR;
    operand_close(&operand);
    return done;
}

bool fuzz_logs(Probe *probe)
{
    bool done = ask(probe, read_steps);
    for (int is_json = 0; is_json <= 1; is_json++) {
        probe->command.options.json = is_json;
        done &= ask(probe, list_graphs);
        done &= ask(probe, why_recompile_log);
        done &= ask(probe, why_fusion_of_log);
    }
    probe->command.options.json = false;
    return ask(probe, why_breaks) && done;
}
