#include "ir/text/calls.h"

#include <ctype.h>

#include "ir/text/paste.h"
#include "ir/text/syntax.h"

/* A blank line is passed over, so a call with no arguments needs a spelling of its own. */
#define NO_ARGUMENTS "-"

typedef struct {
    VEC(Datum) data;
    VEC(Position) positions;
} Arguments;

static bool read_arguments(Scanner *scanner, Device device, Arguments *arguments)
{
    Scanner ahead = *scanner;
    if (scanner_accept_text(&ahead, NO_ARGUMENTS) && scanner_at_line_end(&ahead))
        return true;
    while (!scanner_at_line_end(scanner)) {
        Datum datum;
        vec_push(&arguments->positions, scanner_position(scanner));
        if (!syntax_datum(scanner, device, &datum))
            return false;
        vec_push(&arguments->data, datum);
        if (!scanner_accept(scanner, ',') && !scanner_at_line_end(scanner))
            return scanner_expected(scanner, "',' or the end of the line");
    }
    return true;
}

static bool read_call(Scanner *scanner, Device device, Arguments *arguments, CallList *calls)
{
    Position position = scanner_position(scanner);
    arguments->data.count = arguments->positions.count = 0;
    if (!read_arguments(scanner, device, arguments))
        return false;
    Arena *arena = &scanner->context->arena;
    int count = arguments->data.count;
    vec_push(calls,
             (Call){count, arena_copy(arena, arguments->data.items, sizeof(Datum) * (size_t)count),
                    arena_copy(arena, arguments->positions.items, sizeof(Position) * (size_t)count),
                    position});
    return true;
}

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || c & 0x80;
}

/* Whether it has a word with sizes, as Float(8, 16) and a mistyped Flaot (8, 16) do. */
static bool has_sizes(Slice line)
{
    for (const char *at = line.start + 1; at < slice_end(line); at++) {
        size_t digits = *at == '(' ? strspn(at + 1, "0123456789") : 0;
        if (*at == '(' && (is_letter(at[-1]) || (digits && at[digits + 1] == ',')))
            return true;
    }
    return false;
}

/* In doubt it is a call, since a mistyped one must be refused and not passed over as a title. */
static bool may_be_call(Slice line)
{
    static const char *const literals[] = {"None", "True", "False", "inf", "nan"};
    const char *word = line.start, *end = slice_end(line);
    if (!line.length || *word == '#' || (line.length > 2 && word + strspn(word, "=-*_") >= end))
        return false;
    while (word < end && !is_letter(*word) && !strchr(",([{\"'", *word))
        word++;
    const char *after = word;
    while (after < end && is_letter(*after))
        after++;
    for (int i = 0; i < COUNT_OF(literals); i++) {
        if (slice_is(slice_between(word, after), literals[i]))
            return true;
    }
    bool is_listed = *after == ',' && !is_letter(*skip_spaces(after + 1));
    bool is_in_number = word > line.start && (isdigit((unsigned char)word[-1]) || word[-1] == '.');
    return after == word || is_in_number || is_listed || *after == '[' || has_sizes(line) ||
           dtype_from_name(word, (size_t)(after - word));
}

bool calls_read(Context *context, const Source *source, Device device, CallList *calls,
                Diagnostic *diagnostic)
{
    Scanner scanner;
    Arguments arguments = {0};
    device = device ? context_string(context, device_resolve(device)) : DEVICE_CPU;
    if (!scanner_open(&scanner, context, paste_without_prose(context, source, may_be_call),
                      diagnostic))
        return false;
    bool ok = true;
    for (bool more = true; more; more = ok && scanner_next_line(&scanner)) {
        if (!scanner_at_line_end(&scanner))
            ok = read_call(&scanner, device, &arguments, calls);
    }
    vec_free(&arguments.data);
    vec_free(&arguments.positions);
    const char *graph = ok ? NULL : paste_find_graph(source, NULL);
    if (graph && (graph == source->text || graph[-1] == '\n'))
        diagnose_at(diagnostic, source_position(source, graph),
                    "this is a graph, and not calls such as Float(6, 8), 3");
    return ok;
}

void call_print(const Call *call, Buffer *out)
{
    buffer_puts(out, call->count ? "" : NO_ARGUMENTS);
    for (int i = 0; i < call->count; i++) {
        buffer_puts(out, i ? ", " : "");
        datum_print(call->arguments[i], out);
    }
}
