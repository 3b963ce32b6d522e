/* Text that grows. Library code writes into a Buffer, and only a tool's main prints it. */
#pragma once

#include <string.h>

#include "ir/memory.h"

/* A zeroed Buffer is empty and ready. */
typedef struct {
    char *data;
    size_t length, capacity;
} Buffer;

void buffer_append(Buffer *buffer, const void *data, size_t length);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments);
void buffer_int(Buffer *buffer, int64_t number);
/* With the fewest digits, from six up, that tell it from its neighbours among floats or doubles. */
void buffer_shortest_real(Buffer *buffer, double real, bool is_float);
void buffer_repeat(Buffer *buffer, char character, int count);
/* Users' text bound for a terminal: control characters become visible escapes such as \x1b. */
void buffer_printable(Buffer *buffer, const char *text, size_t length);
void buffer_byte_count(Buffer *buffer, double bytes); /* 192 B, 8.4 MB */
/* "1 group", "12 groups": for nouns whose plural takes an s. */
void buffer_count(Buffer *buffer, int64_t count, const char *noun);
void buffer_truncate(Buffer *buffer, size_t length);
void buffer_free(Buffer *buffer);

static inline void buffer_puts(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_putc(Buffer *buffer, char character)
{
    buffer_append(buffer, &character, 1);
}

/* Always terminated; valid until the buffer next changes. */
static inline const char *buffer_text(const Buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

/* The bytes in the UTF-8 character that a text starts with; 0 if it is malformed, or is NUL. */
size_t utf8_width(const char *text, size_t length);
