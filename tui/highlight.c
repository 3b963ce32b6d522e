#include "tui/highlight.h"

#include <ctype.h>

#include "ir/text/scanner.h"

static size_t word_length(const char *at)
{
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '.' ||
           (at[length] & 0x80))
        length++;
    return length;
}

static size_t next_token(const char *at, Ink *ink)
{
    size_t word = word_length(at);
    *ink = INK_PLAIN;
    if (starts_with(at, "# ") || starts_with(at, "// ")) {
        *ink = INK_DIM;
        return strlen(at);
    }
    if (*at == '"') {
        *ink = INK_LITERAL;
        return quoted_length(at);
    }
    if (*at == '%') {
        *ink = INK_VALUE;
        return 1 + word_length(at + 1);
    }
    if (word && starts_with(at + word, "::")) {
        *ink = INK_OPERATOR;
        return word + 2 + word_length(at + word + 2);
    }
    return MAX(word, 1);
}

void highlight_paint(Pen *pen, const char *line)
{
    while (*line && pen->column <= pen->area.width) {
        Ink ink = INK_PLAIN;
        size_t length = next_token(line, &ink);
        pen_write(pen, ink, line, length);
        line += length;
    }
}

/* Of a property that goes without saying, with its comma; or zero. */
static size_t usual_length(const char *at)
{
    static const char *const usual[] = {", requires_grad=0", ", device=cpu", "torch.ops."};
    if (starts_with(at, ", strides=[") && strchr(at, ']'))
        return strcspn(at, "]") + 1;
    return prefix_length(at, usual, COUNT_OF(usual));
}

void highlight_abbreviate(const char *line, Buffer *out)
{
    while (*line) {
        Ink ink = INK_PLAIN;
        size_t skipped = usual_length(line), length = skipped ? 0 : next_token(line, &ink);
        /* FX writes "f32[6, 4][4, 1]cpu". */
        const char *strides = *line == '"' ? slice_find((Slice){line, length}, "][") : NULL;
        if (strides && out->length >= 2 && starts_with(out->data + out->length - 2, ": "))
            buffer_append(out, line + 1, (size_t)(strides - line));
        else
            buffer_append(out, line, length);
        line += skipped + length;
    }
}
