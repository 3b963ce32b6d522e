/* irdump: print the IR after a stage. */
#include <errno.h>
#include <sys/stat.h>

#include "cli/input.h"
#include "cli/listings.h"
#include "cli/providers.h"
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
    FOR_EACH (directive, &dump->directives) {
        const char *text = directive->text + strspn(directive->text, " ");
        buffer_puts(out, "# irscope: ");
        buffer_printable(out, text, strlen(text));
        buffer_putc(out, '\n');
    }
}

static bool show_stage(Command *command, const Input *input, const char *stage)
{
    StageView view;
    bool done = stage_view(&input->job, stage, providers_all(), &view, &command->diagnostic);
    command_add_notes(command, &view.notes);
    if (done && command->options.json)
        answer_json(command, stage, &view);
    else if (done)
        buffer_append(&command->answer.text, view.text.data, view.text.length);
    stage_view_free(&view);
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
    bool written = file_write(path, text.data, text.length, &command->diagnostic);
    buffer_free(&text);
    return written;
}

static bool write_every_step(Command *command, const Input *input)
{
    const char *folder = command->options.dump_dir;
    if (mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
        return diagnose(&command->diagnostic, "cannot make %s: %s", folder, strerror(errno));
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
        if (!command_pipeline(command, &input->trailer, "jit", &unused))
            return false;
        if (options->json)
            answer_json(command, stage, &(StageView){input->dump.graph, .is_graph = true});
        else
            print_parsed(&input->dump, &command->answer.text);
        stage = NULL;
    }
    if (!stage && !options->dump_dir)
        return true;
    return input_prepare(input, command, "jit") && input_choose_plan(input, command) &&
           (!stage || show_stage(command, input, stage)) &&
           (!options->dump_dir || write_every_step(command, input));
}

static Status run(Command *command)
{
    if (command->options.list_pipelines)
        return list_pipelines(command);
    if (command->options.list_stages)
        return list_stages(command);
    if (!command_expect_operands(command, 1, "FILE"))
        return STATUS_ERROR;
    Input input;
    bool done =
        input_read(&input, command, command->options.operands.items[0]) && dump(command, &input);
    input_free(&input);
    return done ? STATUS_FINE : STATUS_ERROR;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irdump",
        IRDUMP,
        "[--stage STAGE] [OPTION...] FILE",
        "Compiles a TorchScript graph as a PyTorch release would, and prints it after a stage.\n"
        "FILE may be -, and may be an earlier dump, from which it goes on.\n",
        "  irdump --stage fusion --call 'Float(8, 16), Float(16)' model.ir\n"
        "  irdump --stage cleanup model.ir | irdump --stage guards -\n"
        "  irdump --dump-dir passes model.ir\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
