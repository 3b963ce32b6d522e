#include "cli/operand.h"

#include <unistd.h>

#include "analysis/logs/damage.h"
#include "analysis/logs/inductor.h"
#include "ir/file.h"
#include "ir/foreign.h"
#include "ir/pt2/pt2.h"
#include "ir/text/read.h"
#include "ir/unpack.h"

bool operand_shows_graph(Operand *operand)
{
    if (!operand->lines.file)
        return operand->archive;
    Slice start = log_lines_peek(&operand->lines);
    return slice_find(start, "graph(") || slice_find(start, "def forward(");
}

bool operand_shows_script(Operand *operand)
{
    if (!operand->lines.file)
        return false;
    Slice start = log_lines_peek(&operand->lines);
    return path_ends_with(operand->path, ".py") || starts_with(start.start, "import torch") ||
           starts_with(start.start, "from torch") || slice_find(start, "\nimport torch") ||
           slice_find(start, "\nfrom torch");
}

bool operand_open(Operand *operand, Command *command, const char *path)
{
    *operand = (Operand){path, OPERAND_LOG};
    if (path_is_folder(path))
        return true;
    FILE *file = unpack_open(command->context, path, &command->diagnostic);
    if (file && foreign_kind_of_file(file) == FOREIGN_ZIP) {
        *operand = (Operand){path, OPERAND_GRAPH, .archive = file};
        return true;
    }
    if (!file || !log_lines_open(&operand->lines, file, path, &command->diagnostic))
        return false;
    Slice start = log_lines_peek(&operand->lines);
    LogMatch match = log_recognise(path, start);
    if (match == MATCH_MENTION && text_is_runnable_graph(start))
        match = MATCH_NONE;
    const char *harm = match ? damage_to_line_ends(start) : NULL;
    if (harm)
        return diagnose(&command->diagnostic, "%s: %s", path_shown(path), harm);
    /* A megabyte with no graph in it is some program's output, and the log may follow. */
    if (match == MATCH_GRAPHS)
        operand->kind = OPERAND_JIT_LOG;
    else if (!match && (operand_shows_graph(operand) || operand->lines.ended ||
                        memchr(start.start, '\0', start.length)))
        operand->kind = OPERAND_GRAPH;
    return true;
}

/* An archive that has no wrappers stays as it was. */
static bool unpack_wrappers(Operand *operand, Command *command)
{
    TensorFiles files = {0};
    TensorFile *file =
        tensor_file_adopt(operand->archive, operand->path, &files, &command->diagnostic);
    operand->archive = NULL;
    bool done =
        file && pt2_read_wrappers(command->context, file, &operand->unpacked, &command->diagnostic);
    if (done && !operand->unpacked.length) {
        operand->archive = fdopen(dup(fileno(file->stream)), "rb");
        done = operand->archive || unpack_diagnose(operand->path, &command->diagnostic);
    } else if (done) {
        FILE *text = fmemopen(operand->unpacked.data, operand->unpacked.length, "r");
        if (!text)
            memory_exhausted();
        operand->kind = OPERAND_LOG;
        done = log_lines_open(&operand->lines, text, operand->path, &command->diagnostic);
    }
    tensor_files_free(&files);
    return done;
}

/* Any of these asks about the graph itself, and not what Inductor made of it. */
static bool asks_of_graph(const Options *options)
{
    return options->pipeline || options->sets.count || options->call.count || options->calls ||
           options->device || options->from || options->value || options->between.count;
}

bool operand_seek_kernels(Operand *operand, Command *command)
{
    if (asks_of_graph(&command->options))
        return true;
    if (operand->archive)
        return unpack_wrappers(operand, command);
    const char *beside = operand->kind == OPERAND_GRAPH
                             ? inductor_kernels_beside(command->context, operand->path)
                             : NULL;
    if (!beside)
        return true;
    context_note(command->context, &command->notes,
                 "this is what Inductor made of the graph, from the files beside it");
    operand_close(operand);
    return operand_open(operand, command, beside);
}

const Source *operand_source(Operand *operand, Command *command)
{
    if (!operand->lines.file)
        return source_read(command->context, operand->path, &command->diagnostic);
    Slice start = operand->lines.unwrapper ? log_lines_peek_all(&operand->lines, SOURCE_LIMIT)
                                           : log_lines_peek(&operand->lines);
    return source_read_rest(command->context, operand->path, operand->lines.file, start.start,
                            start.length, &command->diagnostic);
}

bool operand_read_log(Operand *operand, Command *command, Log *log)
{
    if (operand->archive)
        return diagnose(&command->diagnostic,
                        "%s is an archive, as a saved model is, and this takes a log",
                        path_shown(operand->path));
    log->context = command->context;
    log->name = operand->name;
    bool done = log_read(log, operand->path, operand->lines.file ? &operand->lines : NULL,
                         &command->diagnostic);
    command_add_notes(command, &log->gaps);
    command_add_notes(command, &log->notes);
    return done;
}

Status operand_check_log(Command *command, const Log *log, const char *option, const char *lack)
{
    if (!lack && !log->gaps.count)
        return STATUS_FINE;
    context_note(command->context, &command->notes, "%s cannot pass: %s", option,
                 lack ? lack : "the log is incomplete");
    return STATUS_CHECK_FAILED;
}

void operand_close(Operand *operand)
{
    if (operand->archive)
        (void)fclose(operand->archive);
    log_lines_close(&operand->lines);
    buffer_free(&operand->unpacked);
}
