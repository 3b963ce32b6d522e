#include "tui/page.h"

#include <ctype.h>

#include "ir/columns.h"
#include "tui/highlight.h"

Row *page_add(Page *page, const char *text, size_t length)
{
    vec_push(&page->rows, (Row){.text = arena_string(&page->texts, text, length), .item = -1});
    return &vec_last(&page->rows);
}

Row *page_printf(Page *page, Ink ink, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    Row *row = page_add(page, buffer_text(&text), text.length);
    row->ink = ink;
    buffer_free(&text);
    return row;
}

/* Takes a Screen's own escapes out of its text, and gives each remaining byte an ink. */
static void separate_inks(const char *styled, Buffer *text, Buffer *inks)
{
    static const Ink of_code[] = {
        [1] = INK_BOLD, [2] = INK_DIM, [31] = INK_REMOVED, [32] = INK_ADDED, [36] = INK_VALUE};
    Ink ink = INK_PLAIN;
    for (const char *at = styled; *at; at++) {
        if (*at == '\033') {
            long code = strtol(at + 2, NULL, 10);
            ink = code < COUNT_OF(of_code) ? of_code[code] : INK_PLAIN;
            at += strcspn(at, "m");
        } else {
            buffer_putc(text, *at);
            buffer_putc(inks, (char)ink);
        }
    }
}

/* Adds one terminated line as rows, the later ones indented like the first. */
static void add_wrapped(Page *page, const char *text, const char *inks, int width)
{
    int indent = (int)strspn(text, " "), margin = 0;
    do {
        size_t length = columns_fit(text, MAX(width - margin, 2)), space = length;
        while (text[length] && space && text[space] != ' ')
            space--;
        length = space > strspn(text, " ") ? space : length;
        Row *row = page_printf(page, INK_PLAIN, "%*s%.*s", margin, "", (int)length, text);
        uint8_t *row_inks = ARENA_NEW(&page->texts, uint8_t, margin + length + 1);
        memcpy(row_inks + margin, inks, length);
        row->inks = row_inks;
        length += strspn(text + length, " ");
        text += length;
        inks += length;
        margin = MIN(indent, width / 2);
    } while (*text);
}

/* Whether the line that ends at `end` was broken only because a Screen was full. */
static bool runs_on(const char *line, const char *end, const char *inks)
{
    size_t indent = strspn(line, " "), length = (size_t)(end - line);
    if (!*end || length > SCREEN_WIDTH || line[indent] == '|' || strspn(end + 1, " ") != indent)
        return false;
    const char *next = end + 1 + indent;
    return *next && *next != '|' && !isupper((unsigned char)*next) && length > indent &&
           inks[length - 1] == inks[next - line] &&
           length + 1 + strcspn(next, " \n") > SCREEN_WIDTH;
}

/* Makes one line of each paragraph again. */
static void unwrap(Buffer *text, Buffer *inks)
{
    size_t kept = 0;
    for (size_t at = 0; at < text->length;) {
        const char *line = text->data + at;
        size_t length = strcspn(line, "\n"), indent = strspn(line, " ");
        bool joins = runs_on(line, line + length, inks->data + at);
        size_t skipped = kept && text->data[kept - 1] != '\n' ? indent : 0;
        size_t taken = MIN(length + 1, text->length - at) - skipped;
        memmove(text->data + kept, line + skipped, taken);
        memmove(inks->data + kept, inks->data + at + skipped, taken);
        kept += taken;
        at += length + 1;
        if (joins)
            text->data[kept - 1] = ' ';
    }
    buffer_truncate(text, kept);
}

void page_add_screen(Page *page, const Screen *screen, int width)
{
    Buffer text = {0}, inks = {0};
    separate_inks(buffer_text(&screen->text), &text, &inks);
    unwrap(&text, &inks);
    for (size_t at = 0, length = 0; at < text.length; at += length + 1) {
        length = strcspn(text.data + at, "\n");
        text.data[at + length] = '\0';
        add_wrapped(page, text.data + at, buffer_text(&inks) + at, width);
    }
    buffer_free(&text);
    buffer_free(&inks);
}

void page_clear(Page *page)
{
    page->rows.count = 0;
    arena_reset(&page->texts);
}

void page_free(Page *page)
{
    vec_free(&page->rows);
    arena_free(&page->texts);
}

static int clamp(int number, int least, int most)
{
    return MAX(least, MIN(number, most));
}

const Row *page_current(const Page *page)
{
    return page->cursor < page->rows.count ? &page->rows.items[page->cursor] : NULL;
}

void page_move_to(Page *page, int row)
{
    page->cursor = clamp(row, 0, page->rows.count - 1);
}

void page_jump_to(Page *page, int row)
{
    page_move_to(page, row);
    if (page->cursor < page->top || page->cursor >= page->top + page->height)
        page->top = page->cursor - page->height / 2;
}

void page_scroll(Page *page, int rows)
{
    page->top = clamp(page->top + rows, 0, page->rows.count - page->height);
    page_move_to(page, clamp(page->cursor, page->top, page->top + page->height - 1));
}

static bool has_text(const char *line, TextKind kind, const char *text)
{
    if (!line || strstr(line, text))
        return line != NULL;
    Buffer brief = {0};
    if (kind == TEXT_BRIEF_CODE)
        highlight_abbreviate(line, &brief);
    bool found = strstr(buffer_text(&brief), text);
    buffer_free(&brief);
    return found;
}

bool page_find(Page *page, const char *text, int direction)
{
    int count = page->rows.count;
    for (int i = 1; i <= count; i++) {
        int place = (page->cursor + i * direction + count) % count;
        const Row *row = &page->rows.items[place];
        if (text ? has_text(row->text, row->kind, text) || has_text(row->left, row->kind, text)
                 : row->sign != 0) {
            page_jump_to(page, place);
            return true;
        }
    }
    return false;
}

static Ink sign_ink(char sign)
{
    return sign == '+'                  ? INK_ADDED
           : sign == '-' || sign == '!' ? INK_REMOVED
           : sign == '*'                ? INK_REGROUPED
                                        : INK_CHANGED;
}

static void paint_text(Pen *pen, const Row *row, const char *text)
{
    Buffer brief = {0};
    if (row->kind == TEXT_BRIEF_CODE) {
        highlight_abbreviate(text, &brief);
        text = buffer_text(&brief);
    }
    if (row->sign == '+' || row->sign == '-') {
        pen_write(pen, sign_ink(row->sign), text, strlen(text));
    } else if (row->kind != TEXT_PROSE) {
        highlight_paint(pen, text);
    } else {
        for (size_t at = 0, end = 0; text[at]; at = end) {
            while (text[end] && (!row->inks || row->inks[end] == row->inks[at]))
                end++;
            pen_write(pen, row->inks ? row->inks[at] : row->ink, text + at, end - at);
        }
    }
    buffer_free(&brief);
}

/* A sign, and then one column of a row. */
static void paint_cell(const Page *page, const Row *row, const char *text, Pen pen)
{
    pen_printf(&pen, sign_ink(row->sign), "%c", row->sign && *text ? row->sign : ' ');
    pen.area.left++;
    pen.area.width--;
    pen.column = 0;
    if (row->folded) {
        size_t indent = strspn(text, " ");
        pen_printf(&pen, INK_LITERAL, "%*s[%d folded] ", (int)indent, "", row->folded);
        text += indent;
    } else {
        pen.column = -page->scrolled;
    }
    paint_text(&pen, row, text);
    pen_finish(&pen);
}

void page_paint(Page *page, Area area, bool shows_cursor)
{
    page->height = area.height;
    page_move_to(page, page->cursor);
    if (shows_cursor)
        page->top = clamp(page->top, page->cursor - area.height + 1, page->cursor);
    page->top = clamp(page->top, 0, page->rows.count - area.height);
    for (int place = page->top; place < MIN(page->rows.count, page->top + area.height); place++) {
        const Row *row = &page->rows.items[place];
        Pen pen = pen_at(area, place - page->top, shows_cursor && place == page->cursor);
        if (row->left) {
            Pen left = pen;
            left.area.width /= 2;
            paint_cell(page, row, row->left, left);
            pen.area.left += left.area.width;
            pen.area.width -= left.area.width;
            pen.area = area_after_rule(pen.area);
        }
        paint_cell(page, row, row->text, pen);
    }
}
