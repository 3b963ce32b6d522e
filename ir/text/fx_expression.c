/* The Python expressions that FX prints. It gives each operator a statement of its own, so the only
 * precedence to follow is what advice needs: products before sums. */
#include <math.h>

#include "ir/text/fx.h"

enum { PATH_LIMIT = 1000 }; /* bytes in a dotted name */

const char *fx_accept_operator(Scanner *scanner, const char *suffix)
{
    static const struct {
        const char *sign, *name;
    } operators[] = {
        {"**", "pow"}, {"//", "floordiv"}, {"<<", "lshift"}, {">>", "rshift"}, {"<=", "le"},
        {">=", "ge"},  {"==", "eq"},       {"!=", "ne"},     {"<", "lt"},      {">", "gt"},
        {"+", "add"},  {"-", "sub"},       {"*", "mul"},     {"/", "truediv"}, {"%", "mod"},
        {"&", "and_"}, {"|", "or_"},       {"^", "xor"},     {"@", "matmul"},
    };
    scanner_peek(scanner);
    for (int i = 0; i < COUNT_OF(operators); i++) {
        size_t length = strlen(operators[i].sign);
        if (starts_with(scanner->at, operators[i].sign) &&
            strncmp(scanner->at + length, suffix, strlen(suffix)) == 0) {
            scanner->at += length + strlen(suffix);
            return operators[i].name;
        }
    }
    return NULL;
}

bool fx_name(FxReader *reader, Slice *name)
{
    Scanner *scanner = &reader->scanner;
    char first = scanner_peek(scanner);
    if (!is_word_character(first) || is_digit(first))
        return scanner_expected(scanner, "a name");
    *name = scanner_word(scanner);
    return true;
}

/* `name =` in a call, or `name:` or `'name':` in braces. NULL if there is none. */
static const char *accept_keyword(Scanner *scanner, char close)
{
    Scanner ahead = *scanner;
    bool quoted = close == '}' && scanner_accept(&ahead, '\'');
    Slice word = scanner_word(&ahead);
    if (!word.length || (quoted && !scanner_accept(&ahead, '\'')) ||
        !scanner_accept(&ahead, close == '}' ? ':' : '=') || *ahead.at == '=')
        return NULL;
    *scanner = ahead;
    return scanner_intern(scanner, word);
}

/* A subscript's item may be start:stop. */
static bool read_item(FxReader *reader, char close, FxTerm *item)
{
    Scanner *scanner = &reader->scanner;
    FxTerm stop = term_none();
    *item = term_none();
    if ((close != ']' || scanner_peek(scanner) != ':') && !fx_expression(reader, item))
        return false;
    if (close != ']' || !scanner_accept(scanner, ':'))
        return true;
    if (!strchr(",]", scanner_peek(scanner)) && !fx_expression(reader, &stop))
        return false;
    *item = fx_sequence(reader, TERM_SLICE, (FxTerm[]){*item, stop, term_none()}, 3);
    return true;
}

bool fx_items(FxReader *reader, char close, TermList *items)
{
    Scanner *scanner = &reader->scanner;
    for (scanner_skip_blank(scanner); !scanner_accept(scanner, close);
         scanner_skip_blank(scanner)) {
        const char *keyword = accept_keyword(scanner, close);
        FxTerm item = {0};
        if (!read_item(reader, close, &item))
            return false;
        item.keyword = keyword;
        vec_push(items, item);
        if (scanner_accept(scanner, ','))
            continue;
        Scanner ahead = *scanner;
        scanner_skip_blank(&ahead);
        if (*ahead.at == close)
            *scanner = ahead;
        return scanner_expect(scanner, close);
    }
    return true;
}

/* `first` is put before the items, unless it is NULL. */
static bool read_sequence(FxReader *reader, char close, const FxTerm *first, FxTerm *term)
{
    TermList items = {0};
    if (first)
        vec_push(&items, *first);
    bool ok = fx_items(reader, close, &items);
    *term = fx_sequence(reader, close == ']' ? TERM_LIST : TERM_TUPLE, items.items, items.count);
    vec_free(&items);
    return ok;
}

static bool read_parenthesised(FxReader *reader, FxTerm *term)
{
    int line = reader->scanner.line;
    if (!read_sequence(reader, ')', NULL, term))
        return false;
    Slice inside = slice_trim(slice_between(reader->scanner.line_start, reader->scanner.at - 1));
    if (term->count == 1 && line == reader->scanner.line && slice_end(inside)[-1] != ',')
        *term = term->items[0];
    return true;
}

bool fx_subscript(FxReader *reader, FxTerm *index)
{
    if (!read_sequence(reader, ']', NULL, index))
        return false;
    index->kind = TERM_TUPLE;
    *index = index->count == 1 ? index->items[0] : *index;
    return true;
}

/* The constant that a name such as torch.float32 stands for, or else the name. */
static FxTerm resolve_path(const char *path)
{
    static const struct {
        const char *name;
        int code;
    } enums[] = {{"strided", 0},         {"sparse_coo", 1},    {"contiguous_format", 0},
                 {"preserve_format", 1}, {"channels_last", 2}, {"channels_last_3d", 3}};
    if (fx_is_among(path, "True False"))
        return term_constant(datum_bool(*path == 'T'));
    if (fx_is_among(path, "inf math.inf torch.inf nan math.nan torch.nan"))
        return term_constant(datum_float(strstr(path, "inf") ? INFINITY : NAN));
    if (strcmp(path, "None") == 0)
        return term_none();
    if (strcmp(path, "Ellipsis") == 0)
        return (FxTerm){TERM_ELLIPSIS};
    const char *name = starts_with(path, "torch.") ? path + strlen("torch.") : "";
    for (int i = 0; i < COUNT_OF(enums); i++) {
        if (strcmp(name, enums[i].name) == 0)
            return term_enum(enums[i].code);
    }
    Dtype dtype = fx_dtype(name);
    return dtype ? term_enum(dtype_code(dtype)) : (FxTerm){TERM_PATH, .path = path};
}

/* print(graph) does not quote its strings. A comma with no space after it is an einsum's. */
static FxTerm read_bare_string(Scanner *scanner, const char *start)
{
    const char *end = start;
    while (!strchr(")]}\n", *end) && !(*end == ',' && strchr(" )", end[1])))
        end++;
    scanner->at = end;
    const char *text = scanner_intern(scanner, slice_between(start, end));
    return term_constant((Datum){DATUM_STRING, .text = text});
}

static bool read_named(FxReader *reader, FxTerm *term)
{
    Scanner *scanner = &reader->scanner;
    Position position = scanner_position(scanner);
    bool marked = reader->is_listing && scanner_accept(scanner, '%');
    Slice name = {0};
    if (!fx_name(reader, &name))
        return false;
    const MapEntry *variable = map_find(&reader->variables, name.start, name.length);
    if (variable && (marked || !reader->bare_strings)) {
        *term = *(const FxTerm *)variable->pointer;
        return true;
    }
    while (scanner->at[0] == '.' && is_word_character(scanner->at[1])) {
        scanner->at++;
        name = slice_between(name.start, slice_end(scanner_word(scanner)));
    }
    if (name.length > PATH_LIMIT)
        return scanner_refuse(scanner, "this name is over the limit of %d bytes", PATH_LIMIT);
    *term = resolve_path(scanner_intern(scanner, name));
    if (term->kind != TERM_PATH)
        return true;
    bool is_global = starts_with(term->path, "torch.") || starts_with(term->path, "math.") ||
                     strstr(term->path, "pytree.") || strstr(term->path, "operator.");
    if (!marked && (is_global || (*scanner->at == '(' && !strchr(term->path, '.'))))
        return true;
    if (!marked && reader->bare_strings) {
        *term = read_bare_string(scanner, name.start);
        return true;
    }
    return diagnose_at(scanner->diagnostic, position, "%.*s is not defined above this use",
                       (int)strcspn(term->path, "."), term->path);
}

/* Python prints a complex number as 2j or (1-2j), and neither may lose digits as a sum would. */
static bool read_number(FxReader *reader, FxTerm *term)
{
    Scanner *scanner = &reader->scanner;
    if (!syntax_number(scanner, &term->datum))
        return false;
    double real = datum_real(term->datum), imaginary = real;
    char *end = (char *)scanner->at;
    if (*end == '+' || *end == '-')
        imaginary = strtod(scanner->at, &end);
    if (*end != 'j')
        return true;
    FxTerm parts = FX_TUPLE(reader, term_constant(datum_float(end == scanner->at ? 0 : real)),
                            term_constant(datum_float(imaginary)));
    scanner->at = end + 1;
    *term = fx_operator(reader, "python::complex", parts);
    return true;
}

static bool read_atom(FxReader *reader, FxTerm *term)
{
    Scanner *scanner = &reader->scanner;
    char next = scanner_peek(scanner);
    *term = term_none();
    if (scanner_accept(scanner, '('))
        return read_parenthesised(reader, term);
    if (scanner_accept(scanner, '[') || scanner_accept(scanner, '{'))
        return read_sequence(reader, next == '[' ? ']' : '}', NULL, term);
    if (scanner_accept_text(scanner, "...")) {
        term->kind = TERM_ELLIPSIS;
        return true;
    }
    if (next == '\'' || next == '"')
        return syntax_datum(scanner, NULL, &term->datum);
    if (is_digit(next) || next == '-')
        return read_number(reader, term);
    if (is_word_character(next) || next == '%')
        return read_named(reader, term);
    return scanner_expected(scanner, "a value");
}

static bool read_member(FxReader *reader, FxTerm *term)
{
    Slice word = {0};
    if (!fx_name(reader, &word))
        return false;
    const char *name = scanner_intern(&reader->scanner, word);
    bool is_module = fx_type(reader, *term)->kind == TYPE_NAMED;
    if (is_module || !scanner_accept(&reader->scanner, '(')) {
        *term = fx_attribute(reader, *term, name);
        return true;
    }
    FxTerm arguments = {0};
    if (!read_sequence(reader, ')', term, &arguments))
        return false;
    *term = fx_method(reader, name, arguments);
    return true;
}

static bool read_trailers(FxReader *reader, FxTerm *term)
{
    Scanner *scanner = &reader->scanner;
    for (FxTerm inside = {0};;) {
        char next = *scanner->at;
        if (next != '.' && next != '(' && next != '[')
            return true;
        scanner->at++;
        if (next == '[' && fx_subscript(reader, &inside))
            *term = fx_get_item(reader, *term, inside);
        else if (next == '[' || (next == '.' ? !read_member(reader, term)
                                             : !read_sequence(reader, ')', NULL, &inside) ||
                                                   !fx_call(reader, *term, inside, term)))
            return false;
    }
}

static bool read_signed(FxReader *reader, FxTerm *term)
{
    Scanner *scanner = &reader->scanner;
    char sign = scanner_peek(scanner);
    if ((sign != '-' && sign != '+' && sign != '~') || (sign == '-' && is_digit(scanner->at[1])))
        return read_atom(reader, term) && read_trailers(reader, term);
    scanner->at++;
    if (!fx_primary(reader, term))
        return false;
    if (sign == '-' && term_is(*term, DATUM_FLOAT))
        term->datum.real = -term->datum.real;
    else if (sign != '+')
        *term = sign == '-' ? FX_ATEN(reader, "neg", *term) : FX_ATEN(reader, "bitwise_not", *term);
    return true;
}

bool fx_primary(FxReader *reader, FxTerm *term)
{
    if (reader->depth >= NESTING_LIMIT)
        return scanner_refuse_nesting(&reader->scanner);
    reader->depth++;
    bool ok = read_signed(reader, term);
    reader->depth--;
    term->keyword = NULL;
    return ok;
}

static bool read_product(FxReader *reader, FxTerm *term)
{
    if (!fx_primary(reader, term))
        return false;
    for (char next; (next = scanner_peek(&reader->scanner)) && strchr("*/%@", next);) {
        const char *name = fx_accept_operator(&reader->scanner, "");
        FxTerm right = {0};
        if (!fx_primary(reader, &right))
            return false;
        *term = fx_arithmetic(reader, name, *term, right);
    }
    return true;
}

bool fx_expression(FxReader *reader, FxTerm *term)
{
    if (!read_product(reader, term))
        return false;
    for (const char *name; (name = fx_accept_operator(&reader->scanner, ""));) {
        FxTerm right = {0};
        if (!read_product(reader, &right))
            return false;
        *term = fx_arithmetic(reader, name, *term, right);
        char next = scanner_peek(&reader->scanner);
        if (!fx_is_among(name, "add sub") || (next != '+' && next != '-'))
            break;
    }
    return true;
}
