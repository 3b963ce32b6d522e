#include "cli/bench/sheet.h"

#include "ir/columns.h"

enum { COLUMN_LIMIT = 16 };

static void add_cell(Sheet *sheet, Style style, const char *format, va_list arguments)
{
    Buffer text = {0}, printable = {0};
    buffer_vprintf(&text, format, arguments);
    buffer_printable(&printable, buffer_text(&text), text.length);
    vec_push(&vec_last(&sheet->parts).cells,
             (Cell){context_take(sheet->context, &printable), style});
    buffer_free(&text);
}

void sheet_cell(Sheet *sheet, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_cell(sheet, style, format, arguments);
    va_end(arguments);
}

void sheet_sentence(Sheet *sheet, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vec_push(&sheet->parts, (SheetPart){PART_SENTENCE});
    add_cell(sheet, style, format, arguments);
    va_end(arguments);
}

void sheet_heading(Sheet *sheet, const char *text)
{
    vec_push(&sheet->parts, (SheetPart){PART_HEADING});
    sheet_cell(sheet, STYLE_BOLD, "%s", text);
}

void sheet_table(Sheet *sheet, const char *alignments, const char *titles)
{
    vec_push(&sheet->parts, (SheetPart){PART_TABLE, alignments});
    for (const char *column = alignments; *column; column++) {
        int length = (int)strcspn(titles, "|");
        sheet_cell(sheet, STYLE_DIM, "%.*s", length, titles);
        titles += length + (titles[length] == '|');
    }
}

const char *sheet_figure(const Sheet *sheet, double figure, const char *unit)
{
    bool is_ratio = strcmp(unit, "x") == 0;
    int decimals = figure >= 100 ? 0 : figure >= 10 ? 1 : figure >= 1 || is_ratio ? 2 : 3;
    return figure > 0 ? context_printf(sheet->context, "%.*f%s", decimals, figure, unit) : "";
}

/* The columns of a table that have something in them. */
typedef struct {
    const SheetPart *part;
    int row_count, column_count;
    struct {
        int index, width;
        bool is_right;
    } columns[COLUMN_LIMIT];
} Grid;

static int cell_width(const Cell *cell)
{
    return columns_count(cell->text, strlen(cell->text));
}

static Grid grid_of(const SheetPart *part)
{
    int stride = (int)strlen(part->alignments);
    Grid grid = {part, part->cells.count / stride};
    for (int index = 0; index < stride; index++) {
        int width = 0;
        for (int row = 1; row < grid.row_count; row++)
            width = MAX(width, cell_width(&part->cells.items[row * stride + index]));
        grid.columns[grid.column_count].index = index;
        grid.columns[grid.column_count].width = MAX(width, cell_width(&part->cells.items[index]));
        grid.columns[grid.column_count].is_right = part->alignments[index] == 'r';
        grid.column_count += width > 0;
    }
    return grid;
}

static const Cell *grid_cell(const Grid *grid, int row, int column)
{
    int stride = (int)strlen(grid->part->alignments);
    return &grid->part->cells.items[row * stride + grid->columns[column].index];
}

static void print_text(const SheetPart *part, Screen *screen)
{
    if (part->kind != PART_TABLE) {
        screen_paragraph(screen, 0, part->cells.items[0].style, "%s", part->cells.items[0].text);
        return;
    }
    Grid grid = grid_of(part);
    for (int row = 0; row < grid.row_count; row++) {
        int owed = 0; /* spaces, which wait so that no line ends in them */
        for (int column = 0; column < grid.column_count; column++) {
            const Cell *cell = grid_cell(&grid, row, column);
            int spare = grid.columns[column].width - cell_width(cell);
            owed += 2 + (grid.columns[column].is_right ? spare : 0);
            if (*cell->text) {
                buffer_repeat(&screen->text, ' ', owed);
                screen_printf(screen, cell->style, "%s", cell->text);
                owed = 0;
            }
            owed += grid.columns[column].is_right ? 0 : spare;
        }
        screen_newline(screen);
    }
}

static void put_markdown(const Cell *cell, Buffer *out)
{
    const char *mark = cell->style == STYLE_BAD && *cell->text ? "**" : "";
    buffer_puts(out, mark);
    for (const char *at = cell->text; *at; at++) {
        buffer_repeat(out, '\\', strchr("\\`*_[]<>|#~&$@!", *at) != NULL);
        buffer_putc(out, *at);
    }
    buffer_puts(out, mark);
}

static void print_markdown(const SheetPart *part, Screen *screen)
{
    Buffer *out = &screen->text;
    if (part->kind != PART_TABLE) {
        buffer_puts(out, part->kind == PART_HEADING ? "### " : "");
        put_markdown(&part->cells.items[0], out);
        buffer_putc(out, '\n');
        return;
    }
    Grid grid = grid_of(part);
    for (int row = 0; row < grid.row_count; row++) {
        for (int column = 0; column < grid.column_count; column++) {
            buffer_puts(out, column ? " | " : "| ");
            put_markdown(grid_cell(&grid, row, column), out);
        }
        for (int column = 0; row == 0 && column < grid.column_count; column++)
            buffer_printf(out, "%s%s", column ? " | " : " |\n| ",
                          grid.columns[column].is_right ? "--:" : "---");
        buffer_puts(out, " |\n");
    }
}

static void put_element(const char *tag, const Cell *cell, bool is_right, Buffer *out)
{
    static const char *const classes[] = {
        [STYLE_PLAIN] = "plain", [STYLE_BOLD] = "bold", [STYLE_DIM] = "dim",
        [STYLE_GOOD] = "good",   [STYLE_BAD] = "bad",   [STYLE_NOTE] = "note"};
    buffer_printf(out, "<%s class=\"%s%s\">", tag, classes[cell->style], is_right ? " right" : "");
    for (const char *at = cell->text; *at; at++) {
        if (strchr("<>&", *at))
            buffer_puts(out, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
        else
            buffer_putc(out, *at);
    }
    buffer_printf(out, "</%s>", tag);
}

static void print_html(const SheetPart *part, Screen *screen)
{
    Buffer *out = &screen->text;
    if (part->kind != PART_TABLE) {
        put_element(part->kind == PART_HEADING ? "h2" : "p", &part->cells.items[0], false, out);
        return;
    }
    Grid grid = grid_of(part);
    buffer_puts(out, "<table>\n");
    for (int row = 0; row < grid.row_count; row++) {
        buffer_puts(out, "<tr>");
        for (int column = 0; column < grid.column_count; column++)
            put_element(row ? "td" : "th", grid_cell(&grid, row, column),
                        grid.columns[column].is_right, out);
        buffer_puts(out, "</tr>\n");
    }
    buffer_puts(out, "</table>");
}

static const char html_head[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<title>irbench</title>\n<style>\n"
    "body { max-width: 1100px; margin: 24px auto; padding: 0 16px; color: #1f2630;\n"
    "       font: 14px/1.45 system-ui, sans-serif; }\n"
    "h2 { margin: 28px 0 8px; font-size: 18px; }\n"
    "p { margin: 4px 0; overflow-wrap: anywhere; }\n"
    "table { display: block; margin: 8px 0 16px; overflow-x: auto; border-collapse: collapse;\n"
    "        font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: 3px 24px 3px 0; border-bottom: 1px solid #dde1e6; text-align: left; }\n"
    ".right { text-align: right; white-space: nowrap; }\n"
    ".bold, .bad { font-weight: 600; }\n"
    ".dim { color: #68717d; } .good { color: #007a59; } .bad { color: #b84a00; }\n"
    ".note { color: #0072b2; }\n"
    "</style>\n";

void sheet_print(const Sheet *sheet, SheetFormat format, Screen *screen)
{
    static void (*const printers[])(const SheetPart *, Screen *) = {
        [FORMAT_TEXT] = print_text, [FORMAT_MARKDOWN] = print_markdown, [FORMAT_HTML] = print_html};
    buffer_puts(&screen->text, format == FORMAT_HTML ? html_head : "");
    FOR_EACH (part, &sheet->parts) {
        const SheetPart *last = part == sheet->parts.items ? NULL : part - 1;
        bool follows_on = last && format == FORMAT_TEXT &&
                          (last->kind == PART_HEADING ||
                           (last->kind == PART_SENTENCE && part->kind == PART_SENTENCE));
        if (last && !follows_on)
            screen_newline(screen);
        printers[format](part, screen);
    }
    buffer_puts(&screen->text, format == FORMAT_HTML ? "\n</html>\n" : "");
}

void sheet_free(Sheet *sheet)
{
    FOR_EACH (part, &sheet->parts)
        vec_free(&part->cells);
    vec_free(&sheet->parts);
}
