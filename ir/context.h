/* What graphs share. Strings, types, literals and operators are made once, never change, and
 * live as long as their Context, so equal ones compare equal as pointers and a clone is cheap. */
#pragma once

#include "ir/buffer.h"
#include "ir/map.h"

typedef struct Context {
    Arena arena;
    Map shapes; /* tensor types by their fields, which is quicker than spelling them */
    Map strings, types, literals, operators;
    Map inputs;     /* the files that were read, which nothing may overwrite */
    Buffer scratch; /* for the spelling of whatever is being interned */
} Context;

Context *context_new(void);
void context_free(Context *context);

const char *context_intern(Context *context, const char *text, size_t length);
const char *context_string(Context *context, const char *text);
const char *context_printf(Context *context, const char *format, ...) PRINTF_LIKE(2);
/* Interns the buffer's text and frees the buffer. */
const char *context_take(Context *context, Buffer *buffer);

/* 'a', 'b', 'c' and 9 more */
const char *context_list_names(Context *context, const StringList *names);
/* Adds a remark for the user to a short list, unless it is there already. */
void context_note(Context *context, StringList *notes, const char *format, ...) PRINTF_LIKE(3);
