#include "cli/dump_log.h"

#include "analysis/logs/jit.h"
#include "ir/text/json.h"

static void graphs_as_json(Command *command, const Log *log)
{
    cJSON *answer = json_new_answer(), *list = cJSON_AddArrayToObject(answer, "graphs");
    for (int i = 0; i < log->graphs.count; i++) {
        const LoggedGraph *graph = &log->graphs.items[i];
        cJSON *item = json_append_object(list);
        cJSON_AddItemToObject(item, "number", json_integer(i + 1));
        json_add_text(item, "title", graph->title);
        json_add_text(item, "compilation", graph->id);
        json_add_text(item, "channel", *graph->channel ? graph->channel : NULL);
        cJSON_AddItemToObject(item, "rank",
                              graph->rank < 0 ? cJSON_CreateNull() : json_integer(graph->rank));
        json_add_text(item, "file", graph->file);
        cJSON_AddItemToObject(item, "line", json_integer(graph->line));
    }
    json_finish(answer, &command->answer.text);
}

static void graphs_as_text(const Log *log, Buffer *out)
{
    buffer_puts(out, log->graphs.count
                         ? "graph     line  compilation  title\n"
                         : "No graph was logged. Rerun with "
                           "TORCH_LOGS=graph_code,post_grad_graphs, or for TorchScript\n"
                           "with PYTORCH_JIT_LOG_LEVEL=profiling_graph_executor_impl.\n");
    for (int i = 0; i < log->graphs.count; i++) {
        const LoggedGraph *graph = &log->graphs.items[i];
        buffer_printf(out, "%5d %8lld  %-11s  %s", i + 1, (long long)graph->line,
                      graph->id ? graph->id : "-", *graph->title ? graph->title : "untitled");
        if (*graph->channel && !graph->is_jit)
            buffer_printf(out, " (%s)", graph->channel);
        if (graph->rank >= 0)
            buffer_printf(out, ", rank %d", graph->rank);
        buffer_putc(out, '\n');
    }
}

bool dump_log_list_graphs(Command *command, Operand *operand)
{
    Log log = {.wanted = operand->kind == OPERAND_JIT_LOG ? LOG_GRAPHS | LOG_STEPS : LOG_GRAPHS};
    bool done = operand_read_log(operand, command, &log);
    if (done && !log.graphs.count && operand->kind == OPERAND_GRAPH)
        done =
            diagnose(&command->diagnostic, "--list-graphs takes a log, and %s is none", log.name);
    else if (done && command->options.json)
        graphs_as_json(command, &log);
    else if (done)
        graphs_as_text(&log, &command->answer.text);
    log_free(&log);
    return done;
}

static void steps_as_json(Command *command, const Log *log, int chosen)
{
    cJSON *answer = json_new_answer(), *stages = cJSON_AddArrayToObject(answer, "stages");
    FOR_EACH (index, &log->steps.items[chosen]) {
        cJSON *item = json_append_object(stages);
        json_add_text(item, "name", log->graphs.items[*index].step);
        json_add_text(item, "summary", log->graphs.items[*index].title);
        cJSON_AddItemToObject(item, "line", json_integer(log->graphs.items[*index].line));
    }
    cJSON_AddItemToObject(answer, "plan", json_integer(chosen));
    json_finish(answer, &command->answer.text);
}

void dump_log_list_steps(Command *command, const Input *input)
{
    const Log *log = &input->log;
    Buffer *out = &command->answer.text;
    if (command->options.json) {
        steps_as_json(command, log, input->logged->plan);
        return;
    }
    for (int i = 0; i < log->run.plans.count; i++) {
        const Plan *plan = &log->run.plans.items[i];
        if (plan->parent >= 0)
            buffer_printf(out, "plan %d, a fallback of plan %d", i, plan->parent);
        else
            buffer_printf(out, "plan %d, %s%s%s", i, plan->function, plan->location ? " at " : "",
                          plan->location ? plan->location : "");
        buffer_printf(out, ": %s\n", plan->summary);
        for (int k = 0; i == input->logged->plan && k < log->steps.items[i].count; k++) {
            const LoggedGraph *step = &log->graphs.items[log->steps.items[i].items[k]];
            buffer_printf(out, "  %-44s line %lld\n", step->step, (long long)step->line);
        }
    }
}

void dump_log_extract(Command *command, const Input *input)
{
    const char *text = input->logged->text->text;
    Slice rest = slice_trim((Slice){text, strlen(text)});
    for (const char *at = rest.start; at < slice_end(rest); at += strcspn(at, "\n") + 1) {
        if (*at == '\n' && input->logged->is_jit)
            continue;
        buffer_printable(&command->answer.text, at, strcspn(at, "\n"));
        buffer_putc(&command->answer.text, '\n');
    }
}

bool dump_log_write_steps(Command *command, const Input *input)
{
    const char *folder = command->options.dump_dir;
    JitStepList steps = {0};
    bool done = jit_plan_steps(&input->log, input->logged->plan, &steps, &command->diagnostic);
    for (int i = 0; done && i < steps.count; i++) {
        Buffer text = {0};
        torchscript_print(steps.items[i].graph, &text, NULL);
        done = file_write(
            command->context,
            context_printf(command->context, "%s/%02d-%s.ir", folder, i, steps.items[i].name),
            text.data, text.length, &command->diagnostic);
        buffer_free(&text);
    }
    if (done)
        context_note(command->context, &command->notes, "wrote %d dumps into %s", steps.count,
                     folder);
    jit_steps_free(&steps);
    return done;
}
