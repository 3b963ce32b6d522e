/* irdump: print the IR after a stage. */
#include <errno.h>
#include <sys/stat.h>

#include "analysis/stages/stages.h"
#include "cli/dump_log.h"
#include "cli/listings.h"
#include "cli/providers.h"
#include "codegen/tuning/workloads.h"
#include "ir/text/json.h"

static void answer_json(Command *command, const char *stage, const StageView *view)
{
    cJSON *answer = json_new_answer();
    json_add_text(answer, "stage", stage);
    if (!view->is_graph)
        json_add_text(answer, "text", buffer_text(&view->text));
    cJSON_AddItemToObject(answer, "graph", json_from_graph(view->graph));
    json_finish(answer, &command->answer.text);
}

/* Nothing is checked or compiled, so that any dump can be printed. */
static void print_parsed(const Dump *dump, Buffer *out)
{
    torchscript_print(dump->graph, out, NULL);
    trailer_print_origin(dump->graph, dump->front_end, &dump->signature, out);
    FOR_EACH (directive, &dump->directives) {
        const char *text = directive->text + strspn(directive->text, " ");
        buffer_puts(out, "# irscope: ");
        buffer_printable(out, text, strlen(text));
        buffer_putc(out, '\n');
    }
}

static bool show_stage(Command *command, const Input *input, const char *stage)
{
    const char *tuned = command->options.tuned;
    TuningLog log = tuned ? tuning_log_new(command->context) : (TuningLog){0};
    Workloads workloads = {command->context, &log};
    StageProviders providers = providers_all();
    providers.state = tuned ? &workloads : NULL;
    StageView view = {0};
    bool done = (!tuned || tuning_log_read(&log, tuned, &command->notes, &command->diagnostic)) &&
                stage_view(&input->job, stage, providers, &view, &command->diagnostic);
    command_add_notes(command, &view.notes);
    workloads_note_misses(&workloads, &command->notes);
    if (tuned && view.is_graph)
        context_note(command->context, &command->notes,
                     "--tuned changes nothing before --stage loops");
    if (done && command->options.json)
        answer_json(command, stage, &view);
    else if (done)
        buffer_append(&command->answer.text, view.text.data, view.text.length);
    stage_view_free(&view);
    workloads_free(&workloads);
    tuning_log_free(&log);
    return done;
}

static bool write_step(Command *command, const Compilation *compilation)
{
    int done = compilation->done;
    const char *name = done ? compilation->schedule.steps[done - 1].name : stage_name(STAGE_PARSED);
    Buffer text = {0};
    torchscript_print(compilation->graph, &text, NULL);
    trailer_print(&compilation->job, compilation->graph, name, &text);
    const char *path =
        context_printf(command->context, "%s/%02d-%s.ir", command->options.dump_dir, done, name);
    bool written = file_write(command->context, path, text.data, text.length, &command->diagnostic);
    buffer_free(&text);
    return written;
}

static bool make_folder(Command *command)
{
    const char *folder = command->options.dump_dir;
    return mkdir(folder, ACCESSPERMS) == 0 || errno == EEXIST ||
           diagnose(&command->diagnostic, "cannot make %s: %s", folder, strerror(errno));
}

static bool write_every_step(Command *command, const Input *input)
{
    const char *folder = command->options.dump_dir;
    if (!make_folder(command))
        return false;
    Compilation compilation;
    bool done = compilation_begin(&compilation, &input->job, &command->diagnostic) &&
                write_step(command, &compilation);
    while (done && compilation.done < compilation.schedule.count)
        done = compilation_advance(&compilation, compilation.done + 1) &&
               write_step(command, &compilation);
    command_add_notes(command, &compilation.notes);
    context_note(command->context, &command->notes, "wrote %d dumps into %s",
                 compilation.done - input->job.start + 1, folder);
    compilation_free(&compilation);
    return done;
}

static bool dump(Command *command, Input *input)
{
    const Options *options = &command->options;
    const char *stage = options->stage      ? options->stage
                        : options->dump_dir ? NULL
                                            : stage_name(STAGE_FUSION);
    if (stage && strcmp(stage, stage_name(STAGE_PARSED)) == 0 && !options->plan.given) {
        Pipeline unused;
        if (!command_pipeline(command, &input->trailer, NULL, &unused))
            return false;
        if (options->json)
            answer_json(command, stage, &(StageView){input->dump.graph, .is_graph = true});
        else
            print_parsed(&input->dump, &command->answer.text);
        stage = NULL;
    }
    if (!stage && !options->dump_dir)
        return true;
    return input_prepare(input, command, NULL) && input_choose_plan(input, command) &&
           (!stage || show_stage(command, input, stage)) &&
           (!options->dump_dir || write_every_step(command, input));
}

static bool show_logged_stage(Command *command, const Input *input, const char *stage)
{
    Graph *graph = input_logged_stage(input, command, stage);
    if (!graph)
        return false;
    if (command->options.json)
        answer_json(command, stage, &(StageView){graph, .is_graph = true});
    else
        torchscript_print(graph, &command->answer.text, NULL);
    graph_free(graph);
    return true;
}

/* A log answers for itself, unless the options ask what some other compilation would do. */
static bool wants_compiling(const Options *options)
{
    return providers_have(options->stage) || options->pipeline || options->sets.count ||
           options->call.count || options->calls || options->device || options->from ||
           options->at_call.given;
}

static bool dump_input(Command *command, Input *input)
{
    const Options *options = &command->options;
    if (options->list_stages && !input->by_plan)
        return list_stages(command) == STATUS_FINE;
    if (options->list_stages) {
        dump_log_list_steps(command, input);
        return true;
    }
    if (!input->logged || wants_compiling(options))
        return dump(command, input);
    if (options->stage || options->dump_dir) {
        if (!input->by_plan)
            return dump(command, input);
        return (!options->stage || show_logged_stage(command, input, options->stage)) &&
               (!options->dump_dir ||
                (make_folder(command) && dump_log_write_steps(command, input)));
    }
    if (options->json)
        answer_json(command, stage_name(STAGE_PARSED),
                    &(StageView){input->dump.graph, .is_graph = true});
    else
        dump_log_extract(command, input);
    return true;
}

static bool dump_operand(Command *command, Operand *operand)
{
    const Options *options = &command->options;
    bool names_nothing =
        !options->stage && !options->graph.given && !options->dump_dir && !wants_compiling(options);
    if (options->list_stages && operand->kind != OPERAND_JIT_LOG)
        return list_stages(command) == STATUS_FINE;
    if (options->list_graphs || (operand->kind == OPERAND_LOG && names_nothing))
        return dump_log_list_graphs(command, operand);
    Input input;
    bool done = input_read_operand(&input, command, operand) && dump_input(command, &input);
    input_free(&input);
    return done;
}

static Status run(Command *command)
{
    if (command->options.list_pipelines)
        return list_pipelines(command);
    if (command->options.list_stages && !command->options.operands.count)
        return list_stages(command);
    if (!command_expect_operands(command, 1, "FILE"))
        return STATUS_ERROR;
    Operand operand;
    bool done = operand_open(&operand, command, command->options.operands.items[0]) &&
                dump_operand(command, &operand);
    operand_close(&operand);
    return done ? STATUS_FINE : STATUS_ERROR;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irdump",
        IRDUMP,
        "print a tensor graph after a stage of its compilation",
        "[--stage STAGE] [OPTION...] FILE",
        "Compiles a TorchScript graph as a PyTorch release would, and prints it after a stage.\n"
        "FILE may be -, and may be an earlier dump, from which it goes on.\n"
        "From a log it lists and extracts the graphs, and a JIT log's passes are its stages.\n",
        "  irdump --stage fusion --call 'Float(8, 16), Float(16)' model.ir\n"
        "  irdump --stage cleanup model.ir | irdump --stage guards -\n"
        "  irdump --dump-dir passes model.ir\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
