#include "ir/columns.h"

#include <utf8proc.h>

int columns_of(int32_t character)
{
    return character < 0x80 ? 1 : utf8proc_charwidth(character);
}

/* The columns of the character at `*at`, which moves past it. */
static int take_character(const char *text, size_t *at)
{
    int32_t character = (unsigned char)text[*at];
    ssize_t width =
        character < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)text + *at, -1, &character);
    *at += width > 0 ? (size_t)width : 1;
    return width > 0 ? columns_of(character) : 1;
}

int columns_count(const char *text, size_t length)
{
    int columns = 0;
    for (size_t at = 0; at < length;)
        columns += take_character(text, &at);
    return columns;
}

size_t columns_fit(const char *text, int columns)
{
    size_t length = 0;
    for (size_t at = 0; text[at] && (columns -= take_character(text, &at)) >= 0;)
        length = at;
    return length;
}
