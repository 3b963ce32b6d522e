/* Reading a text file whole, and finding places in it. */
#include <sys/stat.h>

#include "ir/diagnostic.h"
#include "ir/file.h"
#include "ir/foreign.h"
#include "ir/unpack.h"

const Source *source_from_text(Context *context, const char *name, const char *text, size_t length)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skipped = length >= 3 && memcmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    Source *source = ARENA_NEW(&context->arena, Source, 1);
    source->name = context_string(context, name);
    source->length = length - skipped;
    source->text = arena_string(&context->arena, text + skipped, source->length);
    return source;
}

const Source *source_excerpt(Context *context, const char *name, const Buffer *text,
                             int64_t first_line, int first_column)
{
    Source *source = ARENA_NEW(&context->arena, Source, 1);
    *source = (Source){context_string(context, name),
                       arena_string(&context->arena, buffer_text(text), text->length), text->length,
                       first_line - 1, first_column - 1};
    return source;
}

/* A file as far as it has been read. */
typedef struct {
    Buffer text;
    size_t line_start;
    int lines_before;
} Intake;

/* False at the first line that is past the limit. */
static bool take_bytes(Intake *intake, const char *bytes, size_t length)
{
    Buffer *text = &intake->text;
    buffer_append(text, bytes, length);
    const char *start = buffer_text(text), *end = start + text->length;
    for (const char *at = end - length, *stop; (stop = memchr(at, '\n', (size_t)(end - at)));
         at = stop + 1) {
        if ((size_t)(stop - start) - intake->line_start > LINE_SIZE_LIMIT)
            return false;
        intake->line_start = (size_t)(stop + 1 - start);
        intake->lines_before++;
    }
    return text->length - intake->line_start <= LINE_SIZE_LIMIT;
}

bool source_check_kind(const Source *source, Diagnostic *diagnostic)
{
    const char *foreign = foreign_describe(source->text, source->length);
    return !foreign || diagnose_at(diagnostic, (Position){source}, "%s", foreign);
}

const Source *source_read_rest(Context *context, const char *path, FILE *file, const char *start,
                               size_t length, Diagnostic *diagnostic)
{
    struct stat status;
    bool too_large = fstat(fileno(file), &status) == 0 && status.st_size > SOURCE_LIMIT;
    Intake intake = {0};
    bool lines_fit = take_bytes(&intake, start, length);
    char chunk[1 << 16];
    for (size_t got; lines_fit && !too_large && (got = fread(chunk, 1, sizeof chunk, file)) > 0;) {
        lines_fit = take_bytes(&intake, chunk, got);
        too_large = intake.text.length > SOURCE_LIMIT;
    }

    const Source *source = ferror(file) || too_large
                               ? NULL
                               : source_from_text(context, path_shown(path),
                                                  buffer_text(&intake.text), intake.text.length);
    bool done = false;
    if (too_large)
        diagnose(diagnostic, "%s is larger than the limit of 1 GiB", path);
    else if (!source)
        unpack_diagnose(path, diagnostic);
    else
        done = source_check_kind(source, diagnostic) &&
               (lines_fit ||
                diagnose_at(diagnostic, (Position){source, intake.lines_before + 1, 1},
                            "this line is longer than the limit of %d MiB", LINE_SIZE_LIMIT >> 20));
    buffer_free(&intake.text);
    return done ? source : NULL;
}

const Source *source_read(Context *context, const char *path, Diagnostic *diagnostic)
{
    FILE *file = file_open(context, path, diagnostic);
    if (!file)
        return NULL;
    const Source *source = source_read_rest(context, path, file, "", 0, diagnostic);
    (void)fclose(file);
    return source;
}

const char *source_line(const Source *source, int line, size_t *length)
{
    const char *start = source->text, *end = start + source->length;
    for (; line > 1; line--) {
        start = memchr(start, '\n', (size_t)(end - start));
        if (!start++)
            return NULL;
    }
    const char *stop = memchr(start, '\n', (size_t)(end - start));
    *length = (size_t)((stop ? stop : end) - start);
    if (*length && start[*length - 1] == '\r')
        --*length;
    return start;
}

Position source_position(const Source *source, const char *at)
{
    Position position = {source, 1, 1};
    const char *start = source->text;
    for (const char *stop; (stop = memchr(start, '\n', (size_t)(at - start))); start = stop + 1)
        position.line++;
    position.column += (int)(at - start);
    return position;
}
