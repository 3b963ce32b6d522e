#include "codegen/tuning/likeness.h"

#include <ctype.h>

typedef enum { DROP_NAME_NUMBERS, DROP_ALL_NUMBERS } Blur;

/* The numbers of names are those in b0 and t12. */
static void blur(const char *text, size_t length, Blur kind, Buffer *out)
{
    bool is_in_name = false;
    buffer_truncate(out, 0);
    for (const char *at = text; at < text + length; at++) {
        bool is_digit = isdigit((unsigned char)*at);
        is_in_name = is_digit ? is_in_name : *at == 'b' || *at == 't';
        if (!is_digit || (kind == DROP_NAME_NUMBERS && !is_in_name))
            buffer_putc(out, *at);
    }
}

static const char *next_part(const char **text, const char *separators, size_t *length)
{
    const char *part = *text + strspn(*text, " \n");
    *length = strcspn(part, separators);
    *text = part + *length;
    return *part ? part : NULL;
}

static int64_t *count_of(Map *counts, const char *part, size_t length, Blur kind, Buffer *scratch)
{
    blur(part, length, kind, scratch);
    return &map_insert(counts, buffer_text(scratch), scratch->length)->number;
}

static double share_of_words(const char *text, const char *other, Blur kind)
{
    Map counts = {0};
    Buffer scratch = {0};
    size_t length = 0;
    int total = 0, shared = 0;
    for (const char *word; (word = next_part(&text, " \n", &length)); total++)
        ++*count_of(&counts, word, length, kind, &scratch);
    for (const char *word; (word = next_part(&other, " \n", &length)); total++)
        shared += (*count_of(&counts, word, length, kind, &scratch))-- > 0;
    map_free(&counts);
    buffer_free(&scratch);
    return 2.0 * shared / MAX(total, 1);
}

double likeness_measure(const char *text, const char *other)
{
    return (share_of_words(text, other, DROP_NAME_NUMBERS) +
            share_of_words(text, other, DROP_ALL_NUMBERS)) /
           2;
}

bool likeness_differs_only_in_numbers(const char *text, const char *other)
{
    return share_of_words(text, other, DROP_ALL_NUMBERS) == 1;
}

StringList likeness_own_lines(Context *context, const char *text, const char *other)
{
    StringList lines = {0};
    Map counts = {0};
    Buffer scratch = {0};
    size_t length = 0;
    for (const char *line; (line = next_part(&other, "\n", &length));)
        ++*count_of(&counts, line, length, DROP_NAME_NUMBERS, &scratch);
    for (const char *line; (line = next_part(&text, "\n", &length));) {
        if ((*count_of(&counts, line, length, DROP_NAME_NUMBERS, &scratch))-- <= 0)
            vec_push(&lines, context_intern(context, line, length));
    }
    map_free(&counts);
    buffer_free(&scratch);
    return lines;
}
