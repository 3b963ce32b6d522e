/* Paths come in locations, guards, string constants and the user's own lines of code, so they are
 * found by their look, in the text as it leaves. */
#include "viz/paths.h"

#include <ctype.h>

#include "ir/text/scanner.h"

enum { FOLDER_WORDS = 5 };

static bool is_separator(char character)
{
    return character == '/' || character == '\\';
}

static size_t word_length(const char *text)
{
    return strcspn(text, "/\\ \t\r\n\033\"'`<>[]{}|*?:;,()");
}

static bool can_start_path(const char *text, const char *at)
{
    if (at == text || strchr(" \t\n\"'`([{=,", at[-1]))
        return true;
    if (at[-1] != 'm')
        return false;
    for (at--; at > text && (isdigit((unsigned char)at[-1]) || at[-1] == ';');)
        at--;
    return at - text >= 2 && starts_with(at - 2, "\033["); /* a change of colour */
}

/* The first separator of a path that starts here, or NULL. */
static const char *skip_root(const char *at)
{
    if (starts_with(at, "file://"))
        at += strlen("file://");
    const char *drive = at + (*at == '/');
    if (isalpha((unsigned char)*drive) && drive[1] == ':' && is_separator(drive[2]))
        return drive + 2;
    if (*at == '~')
        at += 1 + word_length(at + 1);
    return *at == '/' || starts_with(at, "\\\\") ? at : NULL;
}

static bool has_file_ending(const char *word, size_t length)
{
    size_t stem = length;
    while (stem && isalnum((unsigned char)word[stem - 1]))
        stem--;
    return stem > 1 && word[stem - 1] == '.';
}

/* The separator after a folder's name, or NULL if this is the path's last name. A folder may be
 * "Jane Doe" or "Program Files (x86)", and a paragraph may be wrapped inside it. */
static const char *skip_folder(const char *at)
{
    for (int words = 0; words < FOLDER_WORDS; words++) {
        size_t length = word_length(at);
        if (is_separator(at[length]) || (at[length] == ')' && is_separator(at[length + 1])))
            return length ? at + length + (at[length] == ')') : NULL;
        if (!length || has_file_ending(at, length))
            return NULL;
        at += length;
        at += *at == '\'' && isalpha((unsigned char)at[1]) ? 1 : strspn(at, " \n(");
    }
    return NULL;
}

static bool is_clipped(const char *name, size_t length)
{
    return length >= 3 &&
           (starts_with(name + length - 3, "...") || starts_with(name + length - 3, "…"));
}

/* What is kept of a path that starts here, or NULL if none does. */
static const char *skip_folders(const char *at)
{
    const char *separator = skip_root(at), *kept = NULL;
    for (int folders = 0; separator; folders++) {
        const char *name = separator + strspn(separator, "/\\");
        kept = folders && word_length(name) ? name : kept;
        if (folders && separator - at > 9 && starts_with(separator - 9, "-packages"))
            break;
        separator = skip_folder(name);
    }
    /* Where a path was cut short, its last name may be a folder's. */
    return kept && is_clipped(kept, word_length(kept)) ? kept + word_length(kept) - 3 : kept;
}

void paths_shorten(const char *text, Buffer *out)
{
    for (const char *at = text; *at;) {
        const char *kept = can_start_path(text, at) ? skip_folders(at) : NULL;
        if (kept)
            buffer_puts(out, "…/");
        else
            buffer_putc(out, *at);
        at = kept ? kept : at + 1;
    }
}
