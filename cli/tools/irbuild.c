/* irbuild: compile a graph ahead of time into a shared library and its header. */
#include "cli/input.h"
#include "cli/link.h"
#include "cli/progress.h"
#include "codegen/standalone/cpu.h"
#include "ir/text/json.h"

enum { SHOWN_PORTS = 8 };

typedef struct {
    Command *command;
    LinkJob files;
    Input input;
    InputData data;
    Session session;
    ProgressLine progress;
    Export export;
} Task;

/* What runs only once runs at the build, so the level can be no newer than this machine's. */
static bool choose_cpu(Task *task, const char **cpu)
{
    Command *command = task->command;
    const char *asked = command->options.cpu;
    for (int level = CPU_LEVEL_LEAST; level <= cpu_level(); level++) {
        const char *name = context_printf(command->context, "x86-64-v%d", level);
        if (!asked || strcmp(asked, name) == 0) {
            task->export.cpu_level = level;
            *cpu = name;
        }
    }
    return *cpu || (!asked && !cpu_level()) ||
           diagnose(
               &command->diagnostic,
               "--cpu takes x86-64-v2, x86-64-v3 or x86-64-v4, and none that is newer than this "
               "machine");
}

static void answer_in_text(const Task *task, Screen *screen)
{
    const Export *export = &task->export;
    Buffer counts = {0};
    buffer_count(&counts, export->domain.interface.kernel_count, "kernel");
    buffer_puts(&counts, " in ");
    buffer_count(&counts, export->plan_count, "plan");
    buffer_puts(&counts, ", and ");
    buffer_byte_count(&counts, (double)export->image.weights_size);
    screen_paragraph(screen, 0, STYLE_BOLD, "wrote %s and %s: %s of weights", task->files.library,
                     task->files.header, counts.data);
    buffer_free(&counts);
    StringList lines = {0};
    export_describe(export, task->command->options.all ? INT32_MAX : SHOWN_PORTS, &lines);
    FOR_EACH (line, &lines)
        screen_hanging(screen, 2, STYLE_PLAIN, *line);
    vec_free(&lines);
}

static void answer_in_json(const Task *task, Buffer *out)
{
    const Export *export = &task->export;
    cJSON *json = json_new_answer();
    json_add_text(json, "library", task->files.library);
    json_add_text(json, "header", task->files.header);
    json_add_text(json, "name", export->name);
    json_add_text(json, "cpu", task->session.cpu);
    if (export->architecture)
        json_add_text(json, "gpu", export->architecture);
    cJSON_AddNumberToObject(json, "kernels", export->domain.interface.kernel_count);
    cJSON_AddNumberToObject(json, "plans", export->plan_count);
    cJSON_AddItemToObject(json, "weight_bytes", json_integer((int64_t) export->image.weights_size));
    json_add_text(json, "serves", export->domain.interface.served);
    cJSON_AddBoolToObject(json, "complete", !export->coverage.doubt);
    json_finish(json, out);
}

static bool build(Task *task)
{
    Command *command = task->command;
    const Options *options = &command->options;
    Input *input = &task->input;
    const char *cpu = NULL;
    bool is_for_gpu = options->device && starts_with(options->device, "cuda");
    if (is_for_gpu && options->cpu)
        return diagnose(&command->diagnostic,
                        "--cpu is not for --device cuda: --set cuda_arch=sm_NN chooses the GPU");
    if ((!is_for_gpu && !choose_cpu(task, &cpu)) ||
        !link_plan(command, options->library, is_for_gpu, &task->files) ||
        !input_read(input, command, options->operands.items[0]) ||
        !input_prepare(input, command, "native") ||
        !file_may_write(command->context, options->library, &command->diagnostic) ||
        !input_load_data(input, command, options->seed.given, &task->data))
        return false;
    task->session =
        command_session(command, input->job, &task->data, progress_line_open(&task->progress));
    task->session.cpu = cpu;
    task->session.backend = is_for_gpu ? "cuda" : "llvm";
    task->export.name = task->files.name;
    bool is_made = export_make(&task->export, &input->program);
    progress_line_clear(&task->progress);
    if (!is_made || !link_library(command, &task->files, &task->export))
        return false;
    if (task->data.made_up.count)
        context_note(command->context, &command->notes,
                     "the library holds what --seed made up for %s",
                     context_list_names(command->context, &task->data.made_up));
    if (task->export.coverage.failure)
        context_note(command->context, &command->notes,
                     "the sizes on which the graph fails are left out: %s",
                     task->export.coverage.failure);
    if (options->json)
        answer_in_json(task, &command->answer.text);
    else
        answer_in_text(task, &command->answer);
    return true;
}

static Status run(Command *command)
{
    if (!command_expect_operands(command, 1, "FILE") ||
        !(command->options.library ||
          diagnose(&command->diagnostic, "name the library to write, with -o libNAME.so")))
        return STATUS_ERROR;
    Task task = {command, .export = {&task.session}};
    bool is_built = build(&task);
    export_free(&task.export);
    session_free(&task.session);
    input_data_free(&task.data);
    input_free(&task.input);
    return is_built ? STATUS_FINE : STATUS_ERROR;
}

int main(int count, char **arguments)
{
    static const Tool tool = {
        "irbuild",
        IRBUILD,
        "compile a tensor graph ahead of time into a shared library",
        "[OPTION...] FILE -o libNAME.so",
        "Compiles a graph and its weights into a library that needs only glibc, and writes NAME.h\n"
        "beside it. Sizes stay open where the graph has symbols, or where the calls differ.\n"
        "With --device cuda it is for a GPU, and for the sizes of the calls.\n",
        "  irbuild model.pt2 -o libmodel.so\n"
        "  irbuild --tensors weights.safetensors --call 'Float(2, 64)' --call 'Float(3, 64)' \\\n"
        "      --cpu x86-64-v3 model.ir -o libmodel.so\n",
        run};
    (void)count;
    return command_main(&tool, arguments);
}
