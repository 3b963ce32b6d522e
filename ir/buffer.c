#include "ir/buffer.h"

#include <inttypes.h>
#include <stdio.h>

static char *make_room(Buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->length + extra >= buffer->capacity) {
        buffer->capacity = MAX(buffer->capacity * 2, buffer->length + extra + 128);
        buffer->data = memory_resize(buffer->data, buffer->capacity);
    }
    return buffer->data + buffer->length;
}

void buffer_append(Buffer *buffer, const void *data, size_t length)
{
    char *end = make_room(buffer, length);
    if (length)
        memcpy(end, data, length);
    end[length] = '\0';
    buffer->length += length;
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    vsnprintf(make_room(buffer, length), length + 1, format, again);
    va_end(again);
    buffer->length += length;
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

/* Types are mostly integers, and printf would be most of the time spent on them. */
void buffer_int(Buffer *buffer, int64_t number)
{
    char digits[24];
    char *end = digits + sizeof digits, *start = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--start = '-';
    buffer_append(buffer, start, (size_t)(end - start));
}

void buffer_shortest_real(Buffer *buffer, double real, bool is_float)
{
    size_t start = buffer->length;
    for (int digits = 6; digits <= 17; digits++) {
        buffer_truncate(buffer, start);
        buffer_printf(buffer, "%.*g", digits, real);
        if ((is_float ? strtof(buffer->data + start, NULL) : strtod(buffer->data + start, NULL)) ==
            real)
            break;
    }
}

void buffer_repeat(Buffer *buffer, char character, int count)
{
    size_t length = (size_t)MAX(count, 0);
    memset(make_room(buffer, length), character, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

size_t utf8_width(const char *text, size_t length)
{
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] < 0x80)
        return at[0] != 0;
    size_t width = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    int least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    int most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < width; i++, least = 0x80, most = 0xbf) {
        if (i == length || at[i] < least || at[i] > most)
            return 0;
    }
    return width;
}

void buffer_printable(Buffer *buffer, const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t plain = 0;
    for (size_t i = 0; i < length; i++) {
        bool c0 = (bytes[i] < ' ' && bytes[i] != '\t') || bytes[i] == 0x7f;
        bool c1 = bytes[i] == 0xc2 && i + 1 < length && bytes[i + 1] >= 0x80 && bytes[i + 1] < 0xa0;
        if (!c0 && !c1)
            continue;
        buffer_append(buffer, text + plain, i - plain);
        i += c1;
        buffer_printf(buffer, "\\x%02x", bytes[i]);
        plain = i + 1;
    }
    buffer_append(buffer, text + plain, length - plain);
}

void buffer_byte_count(Buffer *buffer, double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    int unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    buffer_printf(buffer, "%.*f %s", unit > 0 && bytes < 9.95, bytes, units[unit]);
}

void buffer_count(Buffer *buffer, int64_t count, const char *noun)
{
    buffer_printf(buffer, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

void buffer_truncate(Buffer *buffer, size_t length)
{
    buffer->length = length;
    if (buffer->data)
        buffer->data[length] = '\0';
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}
