/* The nodes that print(graph) lists. */
#include "ir/text/fx.h"

/* (args = (%x, 1), kwargs = {alpha: 2}) */
static bool read_listed_arguments(FxReader *reader, FxTerm *arguments)
{
    Scanner *scanner = &reader->scanner;
    TermList items = {0};
    reader->bare_strings = true;
    bool ok =
        (scanner_accept_text(scanner, "(args = (") || scanner_expected(scanner, "'(args = ('")) &&
        fx_items(reader, ')', &items) &&
        (scanner_accept_text(scanner, ", kwargs = {") ||
         scanner_expected(scanner, "', kwargs = {'")) &&
        fx_items(reader, '}', &items) && scanner_expect(scanner, ')');
    reader->bare_strings = false;
    *arguments = fx_sequence(reader, TERM_TUPLE, items.items, items.count);
    vec_free(&items);
    return ok;
}

/* layer1.0.weight */
static FxTerm follow_members(FxReader *reader, const char *path)
{
    FxTerm term = term_value(reader->self);
    while (*path) {
        size_t length = strcspn(path, ".");
        term = fx_attribute(reader, term, context_intern(reader->graph->context, path, length));
        path += length + (path[length] == '.');
    }
    return term;
}

static bool read_listed_call(FxReader *reader, Slice kind, const char *target, FxTerm *term)
{
    FxTerm arguments = {0};
    if (slice_is(kind, "get_attr")) {
        *term = follow_members(reader, target);
        return true;
    }
    if (!read_listed_arguments(reader, &arguments))
        return false;
    if (slice_is(kind, "call_function"))
        return fx_call(reader, (FxTerm){TERM_PATH, .path = target}, arguments, term);
    if (slice_is(kind, "call_module"))
        return fx_call(reader, follow_members(reader, target), arguments, term);
    if (!slice_is(kind, "call_method") || !arguments.count)
        return diagnose_at(reader->scanner.diagnostic, reader->position,
                           "expected placeholder, get_attr, call_function, call_module, or "
                           "call_method with its object");
    *term = fx_method(reader, target, arguments);
    return true;
}

/* %name : [num_users=1] = kind[target=...](...) */
bool fx_listed_node(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    Slice name = {0};
    const Type *type;
    if (!scanner_accept(scanner, '%'))
        return scanner_expected(scanner, "a node or 'return'");
    if (!fx_name(reader, &name))
        return false;
    const char *users = slice_find(scanner_rest_of_line(scanner), "users=");
    if (!users)
        return scanner_expected(scanner, "': [num_users=N]'");
    Slice between = slice_between(scanner->at, users);
    const char *quote = slice_find(between, "\"");
    scanner->at = quote ? quote : users;
    type = slice_find(between, "int [") || slice_find(between, "SymInt [")
               ? type_basic(scanner->context, TYPE_INT)
               : NULL;
    if (quote && !fx_annotation(reader, &type))
        return false;
    scanner->at = users + strcspn(users, "]\n");
    if (!scanner_expect(scanner, ']') || !scanner_expect(scanner, '='))
        return false;
    scanner_peek(scanner);
    reader->position = scanner_position(scanner);
    Slice kind = scanner_word(scanner);
    if (!scanner_accept_text(scanner, "[target="))
        return scanner_expected(scanner, "'[target='");
    const char *start = scanner->at;
    while (scanner_word(scanner).length && scanner_accept(scanner, '.'))
        continue;
    const char *target = scanner_intern(scanner, slice_between(start, scanner->at));
    if (scanner->at == start || scanner->at[-1] == '.')
        return scanner_expected(scanner, "a name");
    if (!scanner_expect(scanner, ']'))
        return false;
    if (slice_is(kind, "placeholder")) {
        fx_add_input(reader, name, type);
        scanner->at = slice_end(scanner_rest_of_line(scanner)); /* its default */
        return true;
    }
    FxTerm term = {0};
    if (!read_listed_call(reader, kind, target, &term))
        return false;
    fx_assign(reader, name, type, term);
    return true;
}
