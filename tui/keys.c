#include "tui/keys.h"

#include <curses.h>
#include <limits.h>
#include <wchar.h>
#include <wctype.h>

static const struct {
    Request request; /* none for a heading */
    Key keys[2];
    const char *label, *help;
} bindings[] = {
#define X(name, key, other_key, label, help) {REQUEST_##name, {key, other_key}, label, help},
#define HEADING(title) {.help = title},
#include "tui/keys.def"
#undef HEADING
#undef X
};

Request keys_request(Key key)
{
    for (int i = 0; i < COUNT_OF(bindings) && key; i++) {
        if (bindings[i].keys[0] == key || bindings[i].keys[1] == key)
            return bindings[i].request;
    }
    return REQUEST_NONE;
}

void keys_fill_help(Page *page)
{
    page_printf(page, INK_PLAIN, "Marks: + added   - removed   * regrouped   ~ changed");
    page_printf(page, INK_PLAIN,
                "In a log: * the node followed   ? only from its line   ! not compiled");
    for (int i = 0; i < COUNT_OF(bindings); i++) {
        if (bindings[i].request)
            page_printf(page, INK_PLAIN, "  %-14s%s", bindings[i].label, bindings[i].help);
        else
            page_printf(page, INK_BOLD, "%s", bindings[i].help);
    }
}

static void erase_character(Buffer *text)
{
    size_t length = text->length ? text->length - 1 : 0;
    while (length && (text->data[length] & 0xC0) == 0x80)
        length--; /* to the first byte of its UTF-8 */
    buffer_truncate(text, length);
}

static void type_character(Key key, Buffer *text)
{
    char bytes[MB_LEN_MAX];
    size_t length = wcrtomb(bytes, key, &(mbstate_t){0});
    if (length <= sizeof bytes)
        buffer_append(text, bytes, length);
}

void keys_edit(Key key, Buffer *text)
{
    enum { CONTROL_U = 'U' - '@' };
    if (key == -KEY_BACKSPACE)
        erase_character(text);
    else if (key == CONTROL_U)
        buffer_truncate(text, 0);
    else if (key > 0 && iswprint((wint_t)key))
        type_character(key, text);
}
