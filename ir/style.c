#include "ir/style.h"

static void put_styled(Screen *screen, Style style, const char *text, size_t length)
{
    static const char *const codes[] = {[STYLE_BOLD] = "1",
                                        [STYLE_DIM] = "2",
                                        [STYLE_GOOD] = "32",
                                        [STYLE_BAD] = "31",
                                        [STYLE_NOTE] = "36"};
    bool styled = screen->colored && style != STYLE_PLAIN;
    if (styled)
        buffer_printf(&screen->text, "\033[%sm", codes[style]);
    buffer_printable(&screen->text, text, length);
    if (styled)
        buffer_puts(&screen->text, "\033[0m");
}

void screen_printf(Screen *screen, Style style, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    put_styled(screen, style, buffer_text(&text), text.length);
    buffer_free(&text);
}

void screen_clipped(Screen *screen, Style style, const char *text, size_t limit)
{
    bool is_long = strlen(text) > limit;
    size_t length = is_long ? limit - 3 : strlen(text);
    while (is_long && (text[length] & 0xC0) == 0x80)
        length--; /* not through a UTF-8 character */
    screen_printf(screen, style, "%.*s%s", (int)length, text, is_long ? "..." : "");
}

void screen_code(Screen *screen, int indent, const char *code)
{
    for (size_t length = 0; *code; code += length + (code[length] == '\n')) {
        length = strcspn(code, "\n");
        buffer_repeat(&screen->text, ' ', indent);
        put_styled(screen, STYLE_PLAIN, code, length);
        screen_newline(screen);
    }
}

void screen_newline(Screen *screen)
{
    buffer_putc(&screen->text, '\n');
}

/* How much of the text goes on a line of `room` columns. A longer word is not broken. */
static size_t line_length(const char *text, size_t room)
{
    size_t length = strcspn(text, " ");
    while (text[length]) {
        size_t longer = length + 1 + strcspn(text + length + 1, " ");
        if (longer > room)
            break;
        length = longer;
    }
    while (length && text[length - 1] == ' ')
        length--;
    return length;
}

static void put_wrapped(Screen *screen, int indent, int later_indent, Style style, const char *text)
{
    for (; *(text += strspn(text, " ")); indent = later_indent) {
        size_t length = line_length(text, (size_t)(SCREEN_WIDTH - indent));
        buffer_repeat(&screen->text, ' ', indent);
        put_styled(screen, style, text, length);
        screen_newline(screen);
        text += length;
    }
}

void screen_hanging(Screen *screen, int indent, Style style, const char *text)
{
    put_wrapped(screen, 0, indent, style, text);
}

void screen_paragraph(Screen *screen, int indent, Style style, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    put_wrapped(screen, indent, indent, style, buffer_text(&text));
    buffer_free(&text);
}

int screen_height(const Screen *screen)
{
    int height = 0, column = 0;
    for (const char *at = buffer_text(&screen->text); *at; at++) {
        if (*at == '\033') {
            at = strchr(at, 'm');
        } else if (*at == '\n' || ++column > SCREEN_WIDTH) {
            height++;
            column = *at != '\n';
        }
    }
    return height;
}
