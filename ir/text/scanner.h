/* A cursor over a text, for the readers in this folder.
 *
 * It reads the user's bytes in place, and steps over a log's prefix each time it enters a line.
 * No cleaned copy is made, so every position is already the one to report. */
#pragma once

#include "ir/diagnostic.h"

typedef struct {
    const char *start;
    size_t length;
} Slice;

/* Copying one marks a place to come back to. */
typedef struct {
    Context *context;
    const Source *source;
    Diagnostic *diagnostic;
    const char *at, *line_start;
    int line;
    Slice prefix;      /* what a log or a comment put before every line */
    bool has_controls; /* the text holds control characters, so what is kept needs escaping */
    bool over_limit;   /* the last error stands however else the text might be read */
} Scanner;

/* Fails unless the source is UTF-8 text. */
bool scanner_open(Scanner *scanner, Context *context, const Source *source, Diagnostic *diagnostic);
/* Moves forward to any later place in the text. */
void scanner_seek(Scanner *scanner, const char *place);
/* Takes as the prefix whatever the line has before the cursor that the next line begins with. */
void scanner_learn_prefix(Scanner *scanner);

/* Moves to the first word of the next line. At the last line it stops at the end, and is false. */
bool scanner_next_line(Scanner *scanner);
/* Passes over spaces, line breaks and comments. */
void scanner_skip_blank(Scanner *scanner);
bool scanner_at_line_end(Scanner *scanner);         /* a comment ends a line too */
Slice scanner_rest_of_line(const Scanner *scanner); /* trimmed; the cursor stays */

/* These pass over spaces first. */
bool scanner_accept_word(Scanner *scanner, const char *word);
bool scanner_expect(Scanner *scanner, char character);
Slice scanner_word(Scanner *scanner); /* letters, digits and underscores; may be empty */
bool scanner_integer(Scanner *scanner, int64_t *number);
/* Up to a comma or a closing bracket that no bracket or quote encloses, on this line. */
bool scanner_balanced(Scanner *scanner, Slice *text);

/* The text with its control characters escaped. It lives as long as the context. */
Slice scanner_printable(Scanner *scanner, Slice text);
const char *scanner_intern(Scanner *scanner, Slice text); /* escaped likewise */

/* Errors at the cursor. All return false. */
bool scanner_expected(Scanner *scanner, const char *what);
bool scanner_refuse(Scanner *scanner, const char *format, ...) PRINTF_LIKE(2); /* over a limit */
bool scanner_refuse_nesting(Scanner *scanner);

static inline Position scanner_position(const Scanner *scanner)
{
    return (Position){scanner->source, scanner->line, (int)(scanner->at - scanner->line_start) + 1};
}

/* In bytes, or 0. Text copied from a web page has no-break spaces. */
static inline int space_width(const char *at)
{
    if (*at == ' ' || *at == '\t' || *at == '\r')
        return 1;
    return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

static inline const char *skip_spaces(const char *at)
{
    at += *at == ' ';
    if ((signed char)*at > ' ')
        return at; /* as in nearly all that PyTorch prints */
    while (*at == ' ')
        at++;
    for (int width; (signed char)*at < ' ' && (width = space_width(at));) {
        for (at += width; *at == ' ';)
            at++;
    }
    return at;
}

/* The next character that is not a space. */
static inline char scanner_peek(Scanner *scanner)
{
    scanner->at = skip_spaces(scanner->at);
    return *scanner->at;
}

static inline bool scanner_accept(Scanner *scanner, char character)
{
    if (*scanner->at == character) {
        scanner->at++;
        return true;
    }
    bool found = scanner_peek(scanner) == character;
    scanner->at += found;
    return found;
}

/* Unlike those of ctype.h, these do not change with the locale. */
static inline bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

extern const bool word_characters[256];

static inline bool is_word_character(char character)
{
    return word_characters[(unsigned char)character];
}

static inline bool starts_with(const char *text, const char *start)
{
    return text[0] == start[0] && strncmp(text, start, strlen(start)) == 0;
}

static inline bool scanner_accept_text(Scanner *scanner, const char *text)
{
    scanner_peek(scanner);
    bool found = starts_with(scanner->at, text);
    scanner->at += found ? strlen(text) : 0;
    return found;
}

static inline Slice slice_of(const char *text)
{
    return (Slice){text, strlen(text)};
}

static inline Slice slice_between(const char *start, const char *end)
{
    return (Slice){start, (size_t)(end - start)};
}

static inline const char *slice_end(Slice slice)
{
    return slice.start + slice.length;
}

static inline bool slice_is(Slice slice, const char *text)
{
    return slice.length == strlen(text) && memcmp(slice.start, text, slice.length) == 0;
}

/* The length of the first of these that the text starts with, or 0. */
size_t prefix_length(const char *text, const char *const *prefixes, int count);
/* Of a string in double quotes, both included. One that is not closed takes all the text. */
size_t quoted_length(const char *quote);

Slice slice_trim(Slice slice);
const char *slice_find(Slice slice, const char *text); /* or NULL */
/* For "%.*s" in a message. */
#define SLICE_ARGUMENTS(slice) (int)MIN((slice).length, 200), (slice).start
