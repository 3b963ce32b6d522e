/* Text for a terminal: what it says comes from users' files, so it is always made printable. */
#pragma once

#include "ir/buffer.h"

typedef enum { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_GOOD, STYLE_BAD, STYLE_NOTE } Style;

typedef struct {
    Buffer text;
    bool colored;
} Screen;

/* Appends within a line: a newline in the text would be shown as an escape. */
void screen_printf(Screen *screen, Style style, const char *format, ...) PRINTF_LIKE(3);
/* The same, with "..." for what does not fit in `limit` bytes. */
void screen_clipped(Screen *screen, Style style, const char *text, size_t limit);
/* Lines to paste, which are indented but never broken. */
void screen_code(Screen *screen, int indent, const char *code);
void screen_newline(Screen *screen);
/* Whole lines, each indented, broken at spaces to fit SCREEN_WIDTH. */
void screen_paragraph(Screen *screen, int indent, Style style, const char *format, ...)
    PRINTF_LIKE(4);
/* The same for an item of a list, whose first line is not indented. */
void screen_hanging(Screen *screen, int indent, Style style, const char *text);
/* The lines that it takes on a terminal of SCREEN_WIDTH. */
int screen_height(const Screen *screen);

enum { SCREEN_WIDTH = 100, SCREEN_HEIGHT = 24 };
