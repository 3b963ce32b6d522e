/* Inductor's own files, which have no log around them: generated code, and the folder that
 * TORCH_COMPILE_DEBUG=1 writes for each graph. */
#include <unistd.h>

#include "analysis/logs/inductor_reader.h"
#include "ir/file.h"
#include "ir/unpack.h"

enum { MAPPINGS_LIMIT = 16 << 20 };

/* In the order in which they are read. Of two for one section, the first that is there counts. */
static const struct {
    const char *name;
    InductorSections section;
    bool has_kernels;
} debug_files[] = {
    {"fx_graph_transformed.py", SECTION_GRAPH},
    {"fx_graph_readable.py", SECTION_GRAPH},
    {"fx_graph_runnable.py", SECTION_NONE},
    {"ir_pre_fusion.txt", SECTION_NONE, true}, /* it has nothing that the next lacks */
    {"ir_post_fusion.txt", SECTION_AFTER, true},
    {"output_code.py", SECTION_CODE, true},
    {"output_code.cpp", SECTION_CODE, true},
};

static int debug_file_row(const char *path)
{
    const char *slash = strrchr(path, '/');
    for (int row = 0; row < COUNT_OF(debug_files); row++) {
        if (strcmp(slash ? slash + 1 : path, debug_files[row].name) == 0)
            return row;
    }
    return -1;
}

static const char *folder_of(Context *context, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? context_intern(context, path, (size_t)(slash - path))
                 : context_string(context, ".");
}

/* Its path, if that file is in the folder; else NULL. */
static const char *file_within(Context *context, const char *folder, const char *name)
{
    const char *path = context_printf(context, "%s/%s", folder, name);
    return access(path, R_OK) == 0 && !path_is_folder(path) ? path : NULL;
}

const char *inductor_debug_folder(Context *context, const char *path)
{
    int row = debug_file_row(path);
    return row >= 0 && debug_files[row].has_kernels ? folder_of(context, path) : NULL;
}

const char *inductor_kernels_beside(Context *context, const char *path)
{
    int own = debug_file_row(path);
    const char *found = NULL;
    for (int row = 0; own >= 0 && !debug_files[own].has_kernels && row < COUNT_OF(debug_files);
         row++) {
        if (!found && debug_files[row].has_kernels && debug_files[row].section)
            found = file_within(context, folder_of(context, path), debug_files[row].name);
    }
    return found;
}

static bool open_lines(Log *log, const char *path, LogLines *lines)
{
    Diagnostic diagnostic = {0};
    FILE *file = unpack_open(log->context, path, &diagnostic);
    if (file && log_lines_open(lines, file, path, &diagnostic))
        return true;
    context_note(log->context, &log->gaps, "%s cannot be read as text", path);
    return false;
}

void inductor_read_folder(InductorReader *reader, const char *folder, int64_t limit, Log *log)
{
    inductor_begin_graph(reader, NULL);
    reader->graph->file = folder;
    for (int row = 0; row < COUNT_OF(debug_files); row++) {
        InductorSections section = debug_files[row].section;
        const char *path = file_within(log->context, folder, debug_files[row].name);
        LogLines lines = {0};
        if (section && !(reader->graph->sections & section) && path &&
            open_lines(log, path, &lines)) {
            inductor_begin_section(reader, section);
            for (LogLine line; reader->kept <= limit && log_lines_next(&lines, &line);)
                inductor_read_line(reader, line.text.start);
        }
        log_lines_close(&lines);
    }
    const char *path =
        file_within(log->context, folder, "inductor_provenance_tracking_node_mappings.json");
    LogLines mappings = {0};
    if (path && open_lines(log, path, &mappings))
        inductor_read_provenance(reader, log_lines_peek_all(&mappings, MAPPINGS_LIMIT));
    log_lines_close(&mappings);
    reader->section = SECTION_NONE;
}

InductorSections inductor_bare_section(const char *text)
{
    static const char *const code_starts[] = {"# AOT ID: [",
                                              "async_compile = AsyncCompile()",
                                              "def call(args):",
                                              "def call(self, args):",
                                              "@triton_heuristics.",
                                              "# kernel path: ",
                                              "cpp_wrapper_src = (",
                                              "#include <torch/csrc/inductor/",
                                              "void inductor_entry_impl(",
                                              "void AOTInductorModel::run_impl("};
    const char *rest = slice_end(name_at(text));
    if (prefix_length(text, code_starts, COUNT_OF(code_starts)) ||
        starts_with(rest, " = async_compile."))
        return SECTION_CODE;
    return starts_with(rest, ": ") && strstr(rest, "SchedulerNode(") ? SECTION_AFTER : SECTION_NONE;
}

LogMatch inductor_recognise(const char *name, Slice start)
{
    static const char *const marks[] = {"torch._inductor.scheduler",
                                        "BEFORE FUSION",
                                        "attempting fusion",
                                        "SchedulerNode(",
                                        "# AOT ID: [",
                                        "async_compile.wait(globals())",
                                        "select_algorithm import extern_kernels",
                                        "AOTInductorModel::",
                                        "inductor_entry",
                                        NULL};
    /* A cache folder has a file for each kernel too, which the wrapper's repeats. */
    static const char *const lone_kernel[] = {"@triton_heuristics.", "= async_compile.", NULL};
    (void)name;
    return log_has_mark(start, marks)         ? MATCH_LOG
           : log_has_mark(start, lone_kernel) ? MATCH_MENTION
                                              : MATCH_NONE;
}
