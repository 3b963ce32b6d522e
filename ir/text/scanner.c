#include "ir/text/scanner.h"

#include <stdio.h>

#include "ir/graph.h"
#include "ir/text/paste.h"

const bool word_characters[256] = {
    ['0' ... '9'] = true,
    ['A' ... 'Z'] = true,
    ['_'] = true,
    ['a' ... 'z'] = true,
};

size_t prefix_length(const char *text, const char *const *prefixes, int count)
{
    for (int i = 0; i < count; i++) {
        if (starts_with(text, prefixes[i]))
            return strlen(prefixes[i]);
    }
    return 0;
}

size_t quoted_length(const char *quote)
{
    const char *at = quote + 1;
    while (*at && *at != '"')
        at += *at == '\\' && at[1] ? 2 : 1;
    return (size_t)(at - quote) + (*at == '"');
}

Slice slice_trim(Slice slice)
{
    const char *end = slice_end(slice), *start = MIN(skip_spaces(slice.start), end);
    while (end > start) {
        if (space_width(end - 1) == 1)
            end -= 1;
        else if (end - start >= 2 && space_width(end - 2) == 2)
            end -= 2;
        else
            break;
    }
    return slice_between(start, end);
}

const char *slice_find(Slice slice, const char *text)
{
    size_t length = strlen(text);
    const char *end = slice_end(slice);
    for (const char *at = slice.start;
         length && at != end && (at = memchr(at, text[0], (size_t)(end - at))); at++) {
        if ((size_t)(end - at) >= length && at[length - 1] == text[length - 1] &&
            memcmp(at, text, length) == 0)
            return at;
    }
    return NULL;
}

bool scanner_open(Scanner *scanner, Context *context, const Source *source, Diagnostic *diagnostic)
{
    *scanner = (Scanner){context, source, diagnostic, source->text, source->text, .line = 1};
    return paste_check_text(source, &scanner->has_controls, diagnostic);
}

void scanner_seek(Scanner *scanner, const char *place)
{
    for (const char *end; (end = memchr(scanner->at, '\n', (size_t)(place - scanner->at)));) {
        scanner->at = scanner->line_start = end + 1;
        scanner->line++;
    }
    scanner->at = place;
}

void scanner_learn_prefix(Scanner *scanner)
{
    Slice lead = slice_trim(slice_between(scanner->line_start, scanner->at));
    Scanner next = *scanner;
    while (scanner_next_line(&next) && *next.at == '\n')
        continue;
    scanner->prefix = paste_shared_prefix(lead, next.at);
}

static const char *line_end(const Scanner *scanner)
{
    if (*scanner->at == '\n')
        return scanner->at;
    const char *end = scanner->source->text + scanner->source->length;
    const char *newline = memchr(scanner->at, '\n', (size_t)(end - scanner->at));
    return newline ? newline : end;
}

bool scanner_next_line(Scanner *scanner)
{
    scanner->at = line_end(scanner);
    if (!*scanner->at)
        return false;
    scanner->line++;
    scanner->line_start = scanner->at + 1;
    scanner->at = skip_spaces(scanner->line_start);
    if (scanner->prefix.length)
        scanner->at = skip_spaces(paste_skip_prefix(scanner->prefix, scanner->at));
    return true;
}

static inline bool ends_line(const char *at)
{
    switch (*at) {
    case '\0':
    case '\n':
    case '#':
        return true;
    case '/':
        return at[1] == '/';
    case '~':
    case '[':
        return paste_is_marker(at);
    default:
        return false;
    }
}

bool scanner_at_line_end(Scanner *scanner)
{
    scanner_peek(scanner);
    return ends_line(scanner->at);
}

void scanner_skip_blank(Scanner *scanner)
{
    if (scanner_peek(scanner) == '%')
        return;
    while (ends_line(scanner->at) && scanner_next_line(scanner))
        continue;
}

Slice scanner_rest_of_line(const Scanner *scanner)
{
    return slice_trim(slice_between(scanner->at, line_end(scanner)));
}

bool scanner_accept_word(Scanner *scanner, const char *word)
{
    if (!scanner_accept_text(scanner, word))
        return false;
    if (!is_word_character(*scanner->at))
        return true;
    scanner->at -= strlen(word);
    return false;
}

bool scanner_expect(Scanner *scanner, char character)
{
    return scanner_accept(scanner, character) ||
           scanner_expected(scanner, (char[]){'\'', character, '\'', '\0'});
}

Slice scanner_word(Scanner *scanner)
{
    const char *start = skip_spaces(scanner->at), *end = start;
    while (is_word_character(*end))
        end++;
    scanner->at = end;
    return slice_between(start, end);
}

bool scanner_integer(Scanner *scanner, int64_t *number)
{
    bool negative = scanner_peek(scanner) == '-';
    const char *at = scanner->at + negative;
    if (!is_digit(*at))
        return scanner_expected(scanner, "an integer");
    for (*number = 0; is_digit(*at); at++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, negative ? '0' - *at : *at - '0', number))
            return scanner_refuse(scanner, "this integer does not fit in 64 bits");
    }
    scanner->at = at;
    return true;
}

/* Moves from an opening quote to its closing one. */
static bool skip_quoted(Scanner *scanner)
{
    const char *at = scanner->at + 1;
    for (; *at != *scanner->at; at++) {
        at += *at == '\\';
        if (!*at || *at == '\n')
            return diagnose_at(scanner->diagnostic, scanner_position(scanner),
                               "this string is not closed on its line");
    }
    scanner->at = at;
    return true;
}

bool scanner_balanced(Scanner *scanner, Slice *text)
{
    const char *start = scanner->at = skip_spaces(scanner->at);
    for (int depth = 0;; scanner->at++) {
        char next = *scanner->at;
        bool closes = next == ')' || next == ']' || next == '}';
        if (depth == 0 && (closes || next == ','))
            break;
        if (!next || next == '\n')
            return scanner_expected(scanner, "a closing bracket");
        depth += (next == '(' || next == '[' || next == '{') - closes;
        if (depth > NESTING_LIMIT)
            return scanner_refuse_nesting(scanner);
        bool quote = next == '"' || (next == '\'' && !is_word_character(scanner->at[-1]));
        if (quote && !skip_quoted(scanner))
            return false;
    }
    *text = slice_trim(slice_between(start, scanner->at));
    return true;
}

Slice scanner_printable(Scanner *scanner, Slice text)
{
    if (!scanner->has_controls)
        return text;
    Buffer escaped = {0};
    buffer_printable(&escaped, text.start, text.length);
    if (escaped.length != text.length)
        text =
            (Slice){context_intern(scanner->context, escaped.data, escaped.length), escaped.length};
    buffer_free(&escaped);
    return text;
}

const char *scanner_intern(Scanner *scanner, Slice text)
{
    text = scanner_printable(scanner, text);
    return context_intern(scanner->context, text.start, text.length);
}

/* A word, or else one character. */
static Slice next_token(const char *start)
{
    const char *end = start + 1;
    while ((*end & 0xc0) == 0x80 || (is_word_character(*start) && is_word_character(*end)))
        end++;
    return slice_between(start, end);
}

bool scanner_expected(Scanner *scanner, const char *what)
{
    char next = scanner_peek(scanner);
    Diagnostic *diagnostic = scanner->diagnostic;
    Position here = scanner_position(scanner);
    if (!next || next == '\n')
        return diagnose_at(diagnostic, here, "expected %s, but the %s ends here; was it %s?", what,
                           next ? "line" : "text", next ? "wrapped or cut short" : "cut short");
    Slice found = next_token(scanner->at);
    const char *damage = paste_name_damage(scanner->at);
    return diagnose_at(diagnostic, here, "expected %s, found '%.*s'%s%s", what,
                       SLICE_ARGUMENTS(found), damage ? ": " : "", damage ? damage : "");
}

bool scanner_refuse(Scanner *scanner, const char *format, ...)
{
    Diagnostic *diagnostic = scanner->diagnostic;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diagnostic->message, sizeof diagnostic->message, format, arguments);
    va_end(arguments);
    diagnostic->position = scanner_position(scanner);
    scanner->over_limit = true;
    return false;
}

bool scanner_refuse_nesting(Scanner *scanner)
{
    return scanner_refuse(scanner, "this is nested deeper than the limit of %d levels",
                          NESTING_LIMIT);
}
