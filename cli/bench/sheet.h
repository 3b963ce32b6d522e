/* Headings, sentences and tables, which print as text, Markdown or HTML. Whatever they say stays
 * plain text in each. */
#pragma once

#include "ir/context.h"
#include "ir/style.h"

typedef enum { FORMAT_TEXT, FORMAT_MARKDOWN, FORMAT_HTML, FORMAT_COUNT } SheetFormat;

typedef struct {
    const char *text;
    Style style;
} Cell;

typedef struct {
    enum { PART_HEADING, PART_SENTENCE, PART_TABLE } kind;
    const char *alignments; /* of a table: l or r for each column */
    VEC(Cell) cells;        /* row by row, the titles first; other parts have one */
} SheetPart;

/* The caller zeroes it, and sets the context. */
typedef struct {
    Context *context;
    VEC(SheetPart) parts;
} Sheet;

void sheet_heading(Sheet *sheet, const char *text);
void sheet_sentence(Sheet *sheet, Style style, const char *format, ...) PRINTF_LIKE(3);
/* `titles` are parted by |. A column with nothing under its title is left out. */
void sheet_table(Sheet *sheet, const char *alignments, const char *titles);
/* The next cell of the last table. */
void sheet_cell(Sheet *sheet, Style style, const char *format, ...) PRINTF_LIKE(3);
/* 0.312 ms, 1.52x, 1204 MB: three digits or more. Empty for zero. */
const char *sheet_figure(const Sheet *sheet, double figure, const char *unit);

void sheet_print(const Sheet *sheet, SheetFormat format, Screen *screen);
void sheet_free(Sheet *sheet);
