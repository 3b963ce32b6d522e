#include "ir/diagnostic.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

enum { EXCERPT_BEFORE = 70, EXCERPT_AFTER = 40, NAME_LIMIT = 64, LISTED_LIMIT = 10 };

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

/* v2.5 is one letter from v1.5, and no slip for it. */
static bool looks_like_version(const char *name)
{
    return name[0] == 'v' && isdigit((unsigned char)name[1]);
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
    bool is_slip = least <= 1 || 2 * (size_t)least < strlen(name);
    if (is_slip && !looks_like_version(name))
        return diagnose(diagnostic, "unknown %s '%s'; did you mean '%s'?", kind, name, nearest);
    Buffer all = {0};
    for (int i = 0; valid->count > 1 && valid->count <= LISTED_LIMIT && i < valid->count; i++)
        buffer_printf(&all, "%s%s", i ? ", " : ", of ", valid->items[i]);
    diagnose(diagnostic, "unknown %s '%s'; the nearest is '%s'%s", kind, name, nearest,
             buffer_text(&all));
    buffer_free(&all);
    return false;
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
