/* Choosing one graph of a log. */
#include <limits.h>
#include <strings.h>

#include "analysis/logs/jit.h"
#include "cli/input.h"

static const Source *choose_graph(Input *input, Command *command)
{
    const Log *log = &input->log;
    if (!log->graphs.count) {
        diagnose(&command->diagnostic, "%s is a log with no graph in it: rerun with %s", log->name,
                 log_has_channel(log, "jit") ? "PYTORCH_JIT_LOG_LEVEL=profiling_graph_executor_impl"
                                             : "TORCH_LOGS=graph_code,post_grad_graphs");
        return NULL;
    }
    if (log->wanted_graph > log->graphs.count) {
        diagnose(&command->diagnostic, "there is no graph %d: %s holds %d", log->wanted_graph,
                 log->name, log->graphs.count);
        return NULL;
    }
    input->logged = &log->graphs.items[log->wanted_graph - 1];
    return input->logged->text;
}

static const Source *choose_plan(Input *input, Command *command)
{
    const Log *log = &input->log;
    OptionCOUNT plan = command->options.plan;
    if (plan.given && plan.value >= log->run.plans.count) {
        diagnose(&command->diagnostic, "there is no plan %lld: %s holds plans 0 to %d",
                 (long long)plan.value, log->name, log->run.plans.count - 1);
        return NULL;
    }
    input->logged = jit_last_step(log, plan.given ? (int)plan.value : jit_default_plan(log));
    input->by_plan = true;
    return input->logged->text;
}

const Source *input_read_log(Input *input, Command *command, Operand *operand)
{
    Log *log = &input->log;
    OptionCOUNT wanted = command->options.graph;
    bool is_jit = operand->kind == OPERAND_JIT_LOG;
    /* A short file may turn out to be a pasted graph, and standard input cannot be read twice. */
    const Source *whole = operand->lines.ended ? operand_source(operand, command) : NULL;
    log->wanted = operand->also_wanted | (is_jit ? LOG_GRAPHS | LOG_STEPS : LOG_GRAPHS);
    log->wanted_graph = wanted.given ? (int)MIN(wanted.value, INT_MAX) : 1;
    if (!operand_read_log(operand, command, log))
        return NULL;
    bool has_plans = log->steps.count && log->graphs.count > 1;
    bool is_paste = is_jit ? !has_plans : !log->graphs.count;
    if (whole && is_paste && (strstr(whole->text, "graph(") || strstr(whole->text, "def forward(")))
        return whole;
    return has_plans && !wanted.given ? choose_plan(input, command) : choose_graph(input, command);
}

void input_note_choice(const Input *input, Command *command)
{
    const Log *log = &input->log;
    if (input->by_plan && !command->options.plan.given && log->run.plans.count > 1)
        context_note(command->context, &command->notes,
                     "%s holds plans 0 to %d, and this is plan %d: choose with --plan N", log->name,
                     log->run.plans.count - 1, input->logged->plan);
    else if (input->logged && !input->by_plan && !command->options.graph.given &&
             log->graphs.count > 1)
        context_note(
            command->context, &command->notes,
            "%s holds %d graphs, and this is the first: see irdump --list-graphs, and choose with --graph N",
            log->name, log->graphs.count);
}

void input_apply_profile(Input *input)
{
    Graph *graph = input->program.graph;
    JitTypeList types = {0};
    if (input->logged && input->logged->step)
        jit_profiled_inputs(&input->log, input->logged->plan, &types);
    for (int i = 0; types.count == block_parameter_count(graph, graph->root) && i < types.count;
         i++) {
        Value *value = graph_value(graph, block_parameter(graph, graph->root, i));
        if (types.items[i] && value->type->kind == TYPE_TENSOR && !type_is_complete(value->type))
            value->type = types.items[i];
    }
    vec_free(&types);
}

Graph *input_logged_stage(const Input *input, Command *command, const char *name)
{
    const LoggedGraph *step =
        jit_find_step(&input->log, input->logged->plan, name, &command->diagnostic);
    if (!step)
        return NULL;
    if (strcasecmp(name, step->step) != 0)
        context_note(command->context, &command->notes,
                     "the logged graph nearest to '%s' is %s, at line %lld", name, step->step,
                     (long long)step->line);
    return jit_read_graph(&input->log, step, &command->diagnostic);
}
