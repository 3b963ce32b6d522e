#include "ir/context.h"

Context *context_new(void)
{
    return NEW(Context, 1);
}

void context_free(Context *context)
{
    if (!context)
        return;
    arena_free(&context->arena);
    map_free(&context->strings);
    map_free(&context->types);
    map_free(&context->shapes);
    map_free(&context->literals);
    map_free(&context->operators);
    map_free(&context->inputs);
    buffer_free(&context->scratch);
    free(context);
}

const char *context_intern(Context *context, const char *text, size_t length)
{
    return map_insert(&context->strings, text, length)->key;
}

const char *context_string(Context *context, const char *text)
{
    return context_intern(context, text, strlen(text));
}

const char *context_take(Context *context, Buffer *buffer)
{
    const char *text = context_intern(context, buffer_text(buffer), buffer->length);
    buffer_free(buffer);
    return text;
}

static const char *intern_formatted(Context *context, const char *format, va_list arguments)
{
    Buffer text = {0};
    buffer_vprintf(&text, format, arguments);
    return context_take(context, &text);
}

const char *context_printf(Context *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = intern_formatted(context, format, arguments);
    va_end(arguments);
    return text;
}

void context_note(Context *context, StringList *notes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = intern_formatted(context, format, arguments);
    va_end(arguments);
    FOR_EACH (note, notes) {
        if (*note == text)
            return;
    }
    vec_push(notes, text);
}

const char *context_list_names(Context *context, const StringList *names)
{
    enum { NAMED_LIMIT = 4 };
    Buffer text = {0};
    for (int i = 0; i < MIN(names->count, NAMED_LIMIT); i++)
        buffer_printf(&text, "%s'%s'",
                      !i                      ? ""
                      : i == names->count - 1 ? " and "
                                              : ", ",
                      names->items[i]);
    if (names->count > NAMED_LIMIT)
        buffer_printf(&text, " and %d more", names->count - NAMED_LIMIT);
    return context_take(context, &text);
}
