#include "ir/text/names.h"

#include "ir/text/paste.h"

enum { NUMBER_DIGIT_LIMIT = 18, SMALL_NUMBER_DIGITS = 6, FAMILY_SIZE = 11 };

/* An exported graph's names are the user's own: %onnx::Sub_17, %/enc/Tanh_output_0, %input:0. */
static bool is_odd_part_of_name(const char *at)
{
    if (*at == ':')
        return at[1] == ':' || at[-1] == ':' || is_digit(at[1]);
    return !strchr("\n,()=", *at) && !space_width(at) && !starts_with(at, FULL_WIDTH);
}

/* A submodule's value is named by its key, which may have spaces: %conv 1 : Conv2d. One of `ends`
 * must follow it, or else the space at `at` ends the name. */
static const char *skip_more_words(const char *at, const char *ends)
{
    const char *stop = at + strcspn(at, "\n,()=%:#");
    bool is_ended = *stop && strchr(ends, *stop) && (*stop != ':' || stop[-1] == ' ');
    while (is_ended && stop > at && strchr(" \t\r", stop[-1]))
        stop--;
    return is_ended ? stop : at;
}

static bool read_name(Scanner *scanner, const char *ends, Slice *name)
{
    if (!scanner_accept(scanner, '%'))
        return scanner_expected(scanner, "a value such as %x");
    const char *at = scanner->at;
    for (;; at++) {
        while (is_word_character(*at) || *at == '.')
            at++;
        if (*at == ' ' || *at == ',' || *at == ')' || !is_odd_part_of_name(at))
            break;
    }
    if (*at == ' ' && at > scanner->at && is_word_character(at[1]))
        at = skip_more_words(at, ends);
    *name = slice_between(scanner->at, at);
    scanner->at = at;
    if (scanner->has_controls)
        *name = scanner_printable(scanner, *name);
    return name->length || scanner_expected(scanner, "a name after '%'");
}

const char *names_read_new(Names *names, Scanner *scanner)
{
    Slice name = {0};
    if (!read_name(scanner, ":", &name))
        return NULL;
    const char *end = slice_end(name), *digits = end;
    while (digits > name.start && is_digit(digits[-1]))
        digits--;
    if (digits == name.start || digits[-1] == '.') {
        if (end - digits > NUMBER_DIGIT_LIMIT) {
            scanner->at -= end - digits;
            scanner_refuse(scanner, "the number in this name has more than the limit of %d digits",
                           NUMBER_DIGIT_LIMIT);
            return NULL;
        }
        int64_t number = 0;
        for (; digits < end; digits++)
            number = number * 10 + (*digits - '0');
        names->graph->next_number = MAX(names->graph->next_number, number + 1);
    }
    return arena_string(&scanner->context->arena, name.start, name.length);
}

/* Names are mostly numbered in a row. Those that differ in a last digit alone share one entry, so
 * the table is a tenth of the size, and the entry that is needed next is usually in the cache. */
static ValueId *find_meaning(Names *names, Slice name)
{
    int number = 0;
    size_t digits = 0;
    while (digits < MIN(name.length, SMALL_NUMBER_DIGITS) && is_digit(name.start[digits]))
        number = number * 10 + (name.start[digits++] - '0');
    if (digits && digits == name.length && *name.start != '0' && !names->in_subgraph) {
        vec_extend(&names->numbered, number + 1);
        return &names->numbered.items[number];
    }
    char last = slice_end(name)[-1];
    MapEntry *family = map_insert(&names->families, name.start, name.length - is_digit(last));
    if (!family->number) {
        family->number = MAX(names->meanings.count, 1);
        vec_extend(&names->meanings, (int)family->number + FAMILY_SIZE);
    }
    return &names->meanings.items[family->number + (is_digit(last) ? last - '0' : FAMILY_SIZE - 1)];
}

void names_define(Names *names, ValueId id)
{
    Value *value = graph_value(names->graph, id);
    ValueId *meaning = find_meaning(names, slice_of(value->name));
    value->needs_name = *meaning;
    if (*meaning) {
        names->renamed = true;
        vec_extend(&names->hidden, id + 1);
        names->hidden.items[id] = *meaning;
    }
    *meaning = id;
}

static bool is_out_of_sight(const Names *names, ValueId value)
{
    if (!names->closed.count)
        return false;
    BlockId block = node_block(names->graph, value_node(names->graph, value));
    return block < names->closed.count && names->closed.items[block];
}

ValueId names_read_use(Names *names, Scanner *scanner)
{
    scanner_peek(scanner);
    Position position = scanner_position(scanner);
    Slice name = {0};
    if (!read_name(scanner, ",)", &name))
        return 0;
    ValueId *meaning = find_meaning(names, name), value = *meaning;
    while (value && is_out_of_sight(names, value))
        value = value < names->hidden.count ? names->hidden.items[value] : 0;
    if (value)
        *meaning = value;
    else if (!*meaning && (!*scanner->at || *scanner->at == '\n'))
        scanner_expected(scanner, "the rest of the list");
    else
        diagnose_at(scanner->diagnostic, position,
                    *meaning ? "%%%.*s is defined inside a block, and cannot be used outside it"
                             : "%%%.*s is not defined above this use",
                    SLICE_ARGUMENTS(name));
    return value;
}

void names_close_block(Names *names, BlockId block)
{
    vec_extend(&names->closed, block + 1);
    names->closed.items[block] = true;
}

void names_forget(Names *names)
{
    map_free(&names->families);
    names->meanings.count = 0;
    names->in_subgraph = true;
}

void names_free(Names *names)
{
    map_free(&names->families);
    vec_free(&names->meanings);
    vec_free(&names->numbered);
    vec_free(&names->hidden);
    vec_free(&names->closed);
}
