#include "ir/columns.h"

#include "ir/memory.h"

static const struct {
    uint32_t first, last;
    int columns;
} unusual[] = {
    {0x0300, 0x036F, 0}, {0x1100, 0x115F, 2}, {0x200B, 0x200F, 0},   {0x2E80, 0xA4CF, 2},
    {0xAC00, 0xD7A3, 2}, {0xF900, 0xFAFF, 2}, {0xFE00, 0xFE0F, 0},   {0xFE30, 0xFE6F, 2},
    {0xFF00, 0xFF60, 2}, {0xFFE0, 0xFFE6, 2}, {0x1F300, 0x1FAFF, 2}, {0x20000, 0x3FFFD, 2},
};

/* The columns of the character at `*at`, which moves past it. */
static int take_character(const char *text, size_t *at)
{
    unsigned char lead = text[(*at)++];
    if (lead < 0xC0)
        return 1;
    int following = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
    uint32_t code = lead & (0x3FU >> following);
    for (; following && (text[*at] & 0xC0) == 0x80; following--)
        code = code << 6 | (text[(*at)++] & 0x3F);
    for (int i = 0; i < COUNT_OF(unusual) && !following; i++) {
        if (code >= unusual[i].first && code <= unusual[i].last)
            return unusual[i].columns;
    }
    return 1;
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
