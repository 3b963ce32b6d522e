#include "ir/diagnostic.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

enum { SOURCE_LIMIT = 1 << 30, EXCERPT_BEFORE = 70, EXCERPT_AFTER = 40, NAME_LIMIT = 64 };

bool diagnose(Diagnostic *diagnostic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diagnostic->message, sizeof diagnostic->message, format, arguments);
    va_end(arguments);
    diagnostic->position = (Position){0};
    return false;
}

bool diagnose_at(Diagnostic *diagnostic, Position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diagnostic->message, sizeof diagnostic->message, format, arguments);
    va_end(arguments);
    diagnostic->position = position;
    return false;
}

/* Levenshtein's, over the names' beginnings and blind to case. */
static int edit_distance(const char *a, const char *b)
{
    int row[NAME_LIMIT + 1], b_length = (int)strnlen(b, NAME_LIMIT);
    for (int j = 0; j <= NAME_LIMIT; j++)
        row[j] = j;
    for (int i = 0; a[i] && i < NAME_LIMIT; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= b_length; j++) {
            bool same = tolower((unsigned char)a[i]) == tolower((unsigned char)b[j - 1]);
            int best = MIN(diagonal + !same, MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[b_length];
}

bool diagnose_unknown(Diagnostic *diagnostic, const char *kind, const char *name,
                      const StringList *valid)
{
    const char *nearest = NULL;
    int least = INT_MAX;
    FOR_EACH (candidate, valid) {
        int distance = strstr(*candidate, name) ? 1 : edit_distance(name, *candidate);
        if (distance < least) {
            least = distance;
            nearest = *candidate;
        }
    }
    if (!nearest)
        return diagnose(diagnostic, "unknown %s '%s'", kind, name);
    return diagnose(diagnostic, "unknown %s '%s'; did you mean '%s'?", kind, name, nearest);
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* A dump's lines can be thousands of bytes long, so only the caret's surroundings are shown. */
static void render_excerpt(const char *line, size_t length, size_t caret, Buffer *out)
{
    size_t start = caret > EXCERPT_BEFORE ? caret - EXCERPT_BEFORE : 0;
    size_t end = MIN(length, MAX(caret, EXCERPT_BEFORE) + EXCERPT_AFTER);
    while (start < caret && is_continuation(line[start]))
        start++;
    while (end < length && end > caret && is_continuation(line[end]))
        end--;

    Buffer lead = {0};
    buffer_puts(&lead, start ? "  ..." : "  ");
    buffer_printable(&lead, line + start, caret - start);
    buffer_append(out, lead.data, lead.length);
    buffer_printable(out, line + caret, end - caret);
    buffer_puts(out, end < length ? "...\n" : "\n");
    for (size_t i = 0; i < lead.length; i++) {
        if (!is_continuation(lead.data[i]))
            buffer_putc(out, lead.data[i] == '\t' ? '\t' : ' ');
    }
    buffer_puts(out, "^\n");
    buffer_free(&lead);
}

void diagnostic_render(const Diagnostic *diagnostic, const char *tool, Buffer *out)
{
    Position at = diagnostic->position;
    const char *subject = at.source ? at.source->name : tool;
    buffer_printable(out, subject, strlen(subject));
    if (at.source && at.line)
        buffer_printf(out, ":%lld:%d", (long long)at.source->lines_before + at.line,
                      at.source->columns_before + MAX(at.column, 1));
    buffer_puts(out, ": error: ");
    buffer_printable(out, diagnostic->message, strlen(diagnostic->message));
    buffer_putc(out, '\n');

    size_t length = 0;
    const char *line = at.source && at.line ? source_line(at.source, at.line, &length) : NULL;
    if (line && length)
        render_excerpt(line, length, MIN((size_t)MAX(at.column, 1) - 1, length), out);
}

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

const Source *source_read_rest(Context *context, const char *path, FILE *file, const char *start,
                               size_t length, Diagnostic *diagnostic)
{
    struct stat status;
    bool too_large = fstat(fileno(file), &status) == 0 && status.st_size > SOURCE_LIMIT;
    Buffer text = {0};
    buffer_append(&text, start, length);
    char chunk[1 << 16];
    for (size_t got; !too_large && (got = fread(chunk, 1, sizeof chunk, file)) > 0;) {
        buffer_append(&text, chunk, got);
        too_large = text.length > SOURCE_LIMIT;
    }

    const Source *source = NULL;
    if (ferror(file))
        diagnose(diagnostic, "cannot read %s: %s", path, strerror(errno));
    else if (too_large)
        diagnose(diagnostic, "%s is larger than the limit of 1 GiB", path);
    else
        source = source_from_text(context, file == stdin ? "<stdin>" : path, buffer_text(&text),
                                  text.length);
    buffer_free(&text);
    return source;
}

const Source *source_read(Context *context, const char *path, Diagnostic *diagnostic)
{
    bool piped = strcmp(path, "-") == 0;
    FILE *file = piped ? stdin : fopen(path, "rb");
    if (!file) {
        diagnose(diagnostic, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    const Source *source = source_read_rest(context, path, file, "", 0, diagnostic);
    if (!piped)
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
