#include "cli/bench/ahead.h"

#include <ftw.h>

#include "analysis/graph/weights.h"
#include "cli/link.h"
#include "codegen/standalone/cpu.h"

#define LIBRARY_NAME "/libcase.so"

const char *ahead_make_place(Context *context)
{
    const char *temporary = getenv("TMPDIR");
    Buffer path = {0};
    buffer_printf(&path, "%s/irbench-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    const char *library =
        mkdtemp(path.data) ? context_printf(context, "%s" LIBRARY_NAME, path.data) : NULL;
    buffer_free(&path);
    return library;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void ahead_clear_place(Context *context, const char *library)
{
    enum { OPEN_FOLDERS = 4 };
    (void)nftw(context_intern(context, library, strlen(library) - strlen(LIBRARY_NAME)), remove_one,
               OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

bool ahead_build(const Trial *trial, Loaded *loaded)
{
    Command *command = trial->command;
    LinkJob files = {0};
    bool is_for_gpu = backend_is_gpu(loaded->session.backend);
    if (!link_plan(command, trial->library, is_for_gpu, &files))
        return false;
    Export *export = &loaded->export;
    *export = (Export){&loaded->session, files.name, is_for_gpu ? 0 : cpu_level()};
    if (export->cpu_level)
        loaded->session.cpu = context_printf(command->context, "x86-64-v%d", export->cpu_level);
    return export_make(export, &loaded->input.program) && link_library(command, &files, export);
}

static bool add_inputs(Loaded *loaded, Datum argument)
{
    LibraryCaller *library = &loaded->library;
    bool ok = true;
    for (int i = 0; ok && datum_has_items(argument) && i < argument.list->count; i++)
        ok = add_inputs(loaded, argument.list->items[i]);
    if (datum_is_number(argument))
        library_caller_add_number(library, &loaded->dense.arena, argument);
    if (argument.kind != DATUM_TENSOR)
        return ok;
    const Tensor *given = argument.tensor; /* with no bytes, if the graph does not use it */
    Tensor *dense = tensor_new(&loaded->dense.arena, given->dtype, given->rank, given->sizes);
    if (!heap_provide(&loaded->dense.heap, dense, library->diagnostic))
        return false;
    if (given->storage->bytes)
        data_copy(dense, given);
    vec_push(&library->inputs, dense);
    return true;
}

bool ahead_call(Loaded *loaded, const Call *call, bool keeps_outputs)
{
    const Program *program = &loaded->input.program;
    const Graph *graph = program->graph;
    snapshots_free(&loaded->dense);
    loaded->library.inputs.count = 0;
    for (int i = program_has_self(program); i < call->count; i++) {
        ValueId input = block_parameter(graph, graph->root, i);
        if (!input_is_weight(graph, input) && !graph_value(graph, input)->is_state &&
            !add_inputs(loaded, call->arguments[i]))
            return false;
    }
    return library_caller_run(&loaded->library, keeps_outputs);
}
