/* The terminal: taking it, giving it back, reading keys and painting text. */
#pragma once

#include "ir/diagnostic.h"

typedef enum {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_ADDED,
    INK_REMOVED,
    INK_REGROUPED,
    INK_CHANGED,
    INK_VALUE,
    INK_OPERATOR,
    INK_LITERAL,
    INK_COUNT
} Ink;

typedef struct {
    int top, left, height, width;
} Area;

/* A character, or the negative of one of ncurses's KEY_ codes. The wheel is KEY_SR and KEY_SF. */
typedef int Key;
enum { KEY_HANGUP = 0x110000, KEY_ESCAPE = 27 };

typedef struct {
    struct screen *screen;
    FILE *keyboard; /* not standard input, which may hold the graph */
} Terminal;

/* Finds the terminal, but leaves it as it is. It must be closed even on failure. */
bool terminal_find(Terminal *terminal, Diagnostic *diagnostic);
/* Takes the screen, until the terminal is closed or the process ends in any way. */
bool terminal_take(Terminal *terminal, bool colored, Diagnostic *diagnostic);
void terminal_close(Terminal *terminal);

/* Shows what was painted, and waits. */
Key terminal_read_key(void);
/* Begins a blank picture, and gives its size. */
Area terminal_clear(void);

/* One line of an area, filled from the left. What does not fit is dropped. */
typedef struct {
    Area area;
    int column; /* negative while text is scrolled out to the left */
    bool reversed;
} Pen;

Pen pen_at(Area area, int line, bool reversed);
/* Any bytes: what a terminal would obey or could not show becomes visible. */
void pen_write(Pen *pen, Ink ink, const char *text, size_t length);
void pen_printf(Pen *pen, Ink ink, const char *format, ...) PRINTF_LIKE(3);
/* Pads the line, or marks its end if some of it was dropped. */
void pen_finish(Pen *pen);
/* Draws a line down the area's first column, and gives the rest. */
Area area_after_rule(Area area);
