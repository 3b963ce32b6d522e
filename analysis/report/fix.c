#include "analysis/report/fix.h"

#include <sys/stat.h>

enum { CONTEXT_LINES = 3 };

int cost_compare(Cost a, Cost b)
{
    const double excess[] = {a.failures - b.failures, a.uncompiled - b.uncompiled,
                             a.seconds - b.seconds,   a.compiles - b.compiles,
                             a.breaks - b.breaks,     a.bytes - b.bytes,
                             a.launches - b.launches};
    for (int i = 0; i < COUNT_OF(excess); i++) {
        if (excess[i] != 0)
            return excess[i] > 0 ? -1 : 1;
    }
    return 0;
}

void fix_print(const Fix *fix, int indent, Screen *screen)
{
    static const char *const grounds[] = {"not tried", "may change results", "verified",
                                          "verified by running"};
    screen_paragraph(screen, indent, fix_is_verified(fix) ? STYLE_GOOD : STYLE_PLAIN,
                     "Fix, %s: %s%s%s%c", grounds[fix->evidence], fix->message,
                     fix->effect ? ". " : "", fix->effect ? fix->effect : "",
                     fix->python && !fix->effect ? ':' : '.');
    if (fix->python)
        screen_code(screen, indent + 4, fix->python);
}

static int compare_edits(const void *left, const void *right)
{
    const SourceEdit *a = left, *b = right;
    return a->path != b->path ? strcmp(a->path, b->path) : a->line - b->line;
}

bool patch_add(Patch *patch, const Fix *fix)
{
    int count = patch->count;
    bool fits = true;
    for (const SourceEdit *edit = fix->edits; fits && edit && edit < fix->edits + fix->edit_count;
         edit++) {
        const SourceEdit *rival = NULL;
        FOR_EACH (known, patch)
            rival = compare_edits(known, edit) == 0 ? known : rival;
        fits = *edit->path != '/' && (!rival || rival->after == edit->after);
        if (!rival)
            vec_push(patch, *edit);
    }
    patch->count = fits ? patch->count : count;
    return fits;
}

/* Byte for byte as the file has it: with its carriage return, and the mark that reading took off.
 * Gives the number of lines. */
static int print_line(char sign, const SourceEdit *edit, const char *start, Buffer *out)
{
    struct stat status;
    bool is_marked = start == edit->file->text && stat(edit->path, &status) == 0 &&
                     (size_t)status.st_size > edit->file->length;
    int count = 1, indent = (int)strspn(start, " \t");
    buffer_printf(out, "%c%s", sign, is_marked ? "\xef\xbb\xbf" : "");
    if (sign == '+') {
        const char *text = edit->after, *ending = strstr(edit->file->text, "\r\n") ? "\r\n" : "\n";
        for (const char *end; (end = strchr(text, '\n')); text = end + 1, count++)
            buffer_printf(out, "%.*s%.*s%s+", indent, start, (int)(end - text), text, ending);
        buffer_printf(out, "%.*s%s", indent, start, text);
        start += indent + strlen(edit->before);
    }
    int length = (int)strcspn(start, "\n");
    buffer_printf(out, "%.*s\n%s", length, start,
                  start[length] ? "" : "\\ No newline at end of file\n");
    return count;
}

/* `growth` is the number of lines that the file has gained so far. */
static void print_hunk(const SourceEdit *first, const SourceEdit *last, int *growth, Buffer *out)
{
    Buffer lines = {0};
    const SourceEdit *edit = first;
    int start = MAX(first->line - CONTEXT_LINES, 1), line = start, gained = 0;
    for (const char *at; line <= last->line + CONTEXT_LINES &&
                         (at = source_line(first->file, line, &(size_t){0})) && *at;
         line++) {
        bool is_edited = edit <= last && edit->line == line;
        print_line(is_edited ? '-' : ' ', first, at, &lines);
        if (is_edited)
            gained += (edit->after ? print_line('+', edit, at, &lines) : 0) - 1;
        edit += is_edited;
    }
    buffer_printf(out, "@@ -%d,%d +%d,%d @@\n%s", start, line - start, start + *growth,
                  line - start + gained, buffer_text(&lines));
    *growth += gained;
    buffer_free(&lines);
}

void patch_print(Patch *patch, Buffer *out)
{
    vec_sort(patch, compare_edits);
    for (int first = 0, last = 0, growth = 0; first < patch->count; first = ++last) {
        const SourceEdit *edits = patch->items;
        const char *path = edits[first].path, *end = strchr(path, ' ') ? "\t" : "";
        if (first == 0 || edits[first - 1].path != path) {
            buffer_printf(out, "--- a/%s%s\n+++ b/%s%s\n", path, end, path, end);
            growth = 0;
        }
        while (last + 1 < patch->count && edits[last + 1].path == path &&
               edits[last + 1].line - edits[last].line <= 2 * CONTEXT_LINES)
            last++;
        print_hunk(&edits[first], &edits[last], &growth, out);
    }
}

const char *fix_diff(Context *context, const Fix *fix)
{
    Patch patch = {0};
    Buffer text = {0};
    patch_add(&patch, fix);
    patch_print(&patch, &text);
    vec_free(&patch);
    return text.length ? context_take(context, &text) : NULL;
}
