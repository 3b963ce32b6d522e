/* Rows of text with a cursor, which is what every view shows. Only visible rows are painted. */
#pragma once

#include "ir/graph.h"
#include "ir/style.h"
#include "tui/terminal.h"

typedef enum {
    TEXT_PROSE,
    TEXT_CODE,
    TEXT_BRIEF_CODE, /* painted without strides and other usual properties of tensors */
} TextKind;

typedef struct {
    const char *text;
    const char *left;    /* if there is one, the row has two columns, and `text` is the right */
    const uint8_t *inks; /* one for each byte of prose; or NULL, for `ink` throughout */
    Ink ink;
    TextKind kind;
    char sign; /* + - * ~ ? !, or none */
    NodeId node;
    int item;   /* the step whose node that is, or the plan or setting that it shows; else -1 */
    int folded; /* lines that it stands for */
} Row;

typedef struct {
    VEC(Row) rows;
    Arena texts;
    int cursor, top, scrolled; /* the last is in columns */
    int height;                /* when it was last painted */
} Page;

/* The row that these give is valid until the next is added. */
Row *page_add(Page *page, const char *text, size_t length);
Row *page_printf(Page *page, Ink ink, const char *format, ...) PRINTF_LIKE(3);
/* An answer's lines in their styles, broken again to fit `width`. */
void page_add_screen(Page *page, const Screen *screen, int width);
void page_clear(Page *page); /* the cursor stays */
void page_free(Page *page);

const Row *page_current(const Page *page); /* NULL if there are no rows */
void page_move_to(Page *page, int row);
/* The same, but a row out of sight comes to the middle. */
void page_jump_to(Page *page, int row);
void page_scroll(Page *page, int rows);
/* Moves to the next row with that text, or if it is NULL with a sign, going round the ends. */
bool page_find(Page *page, const char *text, int direction);

void page_paint(Page *page, Area area, bool shows_cursor);
