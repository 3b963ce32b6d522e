#include "ir/text/node_text.h"

enum { ATTRIBUTE_LIMIT = 1000 };

static bool read_attribute(Scanner *scanner, const Type *type, AttributeList *attributes)
{
    scanner_skip_blank(scanner);
    if (attributes->count == ATTRIBUTE_LIMIT)
        return scanner_refuse(scanner, "this node has more than the limit of %d attributes",
                              ATTRIBUTE_LIMIT);
    const char *start = scanner->at;
    while (is_word_character(*scanner->at) || *scanner->at == '.' || *scanner->at == ':')
        scanner->at++;
    Slice name = slice_between(start, scanner->at);
    if (!name.length)
        return scanner_expected(scanner, "an attribute's name");
    if (!scanner_expect(scanner, '='))
        return false;
    const Literal *value = syntax_literal(scanner, slice_is(name, "value") ? type : NULL);
    if (value)
        vec_push(attributes, (Attribute){scanner_intern(scanner, name), value});
    return value;
}

static bool read_attributes(Scanner *scanner, const Type *type, AttributeList *attributes)
{
    if (!scanner_accept(scanner, '[') || scanner_accept(scanner, ']'))
        return true;
    do {
        if (!read_attribute(scanner, type, attributes))
            return false;
    } while (scanner_accept(scanner, ','));
    return scanner_expect(scanner, ']');
}

static void add_string(Scanner *scanner, const char *name, Slice text, AttributeList *attributes)
{
    Context *context = scanner->context;
    vec_push(attributes, (Attribute){context_string(context, name),
                                     literal_string(context, scanner_intern(scanner, text))});
}

/* The `)` that ends a Python op's other arguments. They are any repr at all, whose quotes and
 * brackets need not pair up, so they are known by what follows them: the list of inputs. */
static const char *find_arguments_end(Slice line)
{
    for (const char *at; (at = slice_find(line, ")("));) {
        const char *after = at[2] == ')' ? skip_spaces(at + 3) : NULL;
        if (at[2] == '%' || (after && (strchr("\n#", *after) || starts_with(after, ", scope:"))))
            return at;
        line = slice_between(at + 1, slice_end(line));
    }
    return NULL;
}

/* A module's repr runs over many lines. They are joined, so that a node is always one line. */
static bool read_python_arguments(Scanner *scanner, AttributeList *attributes)
{
    Position start = scanner_position(scanner);
    Buffer joined = {0};
    const char *end;
    do {
        Slice line = scanner_rest_of_line(scanner);
        end = find_arguments_end(line);
        line = slice_trim(slice_between(line.start, end ? end : slice_end(line)));
        buffer_puts(&joined, joined.length && line.length ? " " : "");
        buffer_append(&joined, line.start, line.length);
    } while (!end && scanner_next_line(scanner) && *scanner->at != '%');
    if (end) {
        scanner->at = end + 1;
        add_string(scanner, PYTHON_ARGUMENTS, (Slice){joined.data, joined.length}, attributes);
    }
    buffer_free(&joined);
    return end || diagnose_at(scanner->diagnostic, start,
                              "a Python op needs two lists, as in ^Name(3, True)(%%x)");
}

static bool read_python_op(Scanner *scanner, AttributeList *attributes)
{
    Slice name = {scanner->at, strcspn(scanner->at, "[(\n")};
    scanner->at += name.length;
    add_string(scanner, PYTHON_NAME, slice_trim(name), attributes);
    return read_attributes(scanner, NULL, attributes) && scanner_expect(scanner, '(') &&
           read_python_arguments(scanner, attributes);
}

bool node_text_operator(Scanner *scanner, const Type *type, Slice *name, AttributeList *attributes)
{
    if (scanner_accept(scanner, '^')) {
        *name = slice_of("prim::PythonOp");
        return read_python_op(scanner, attributes);
    }
    const char *end = scanner->at;
    if (!is_word_character(*end))
        return scanner_expected(scanner, "an operator");
    while (is_word_character(*end) || *end == ':' || *end == '.' || *end == '-')
        end++;
    *name = slice_between(scanner->at, end);

    /* Only a group, whose name ends in its number, may do without a namespace. */
    bool qualified = memchr(name->start, ':', name->length) || slice_find(*name, ".");
    if (!qualified && !is_digit(end[-1]) && (*skip_spaces(end) == '(' || *skip_spaces(end) == '['))
        return diagnose_at(scanner->diagnostic, scanner_position(scanner),
                           "'%.*s' has no namespace such as aten::, as in dumps from before "
                           "PyTorch 0.4, which are too old to read",
                           SLICE_ARGUMENTS(*name));
    scanner->at = end;
    return read_attributes(scanner, type, attributes);
}

/* The end of the first :LINE:COLUMN that ends a word, or NULL. */
static const char *find_location_end(Slice text)
{
    const char *end = slice_end(text);
    for (const char *at = text.start; (at = memchr(at, ':', (size_t)(end - at)));) {
        const char *line = ++at;
        while (is_digit(*at))
            at++;
        if (at == line || at[0] != ':' || !is_digit(at[1]))
            continue;
        const char *stop = at + 1;
        while (is_digit(*stop))
            stop++;
        if (stop == end || space_width(stop))
            return stop;
    }
    return NULL;
}

/* Neighbours mostly have the same scope and location, and comparing is cheaper than hashing. */
static const char *intern_near(Scanner *scanner, Slice text, const char *neighbours)
{
    bool same =
        neighbours && strncmp(neighbours, text.start, text.length) == 0 && !neighbours[text.length];
    return same ? neighbours : scanner_intern(scanner, text);
}

static void read_scope(Scanner *scanner, Node *node, const Node *previous)
{
    Slice scope = scanner_rest_of_line(scanner);
    const char *comment =
        scope.length && *scope.start == '#' ? scope.start : slice_find(scope, " #");
    if (comment)
        scope = slice_trim(slice_between(scope.start, comment));
    scanner->at = slice_end(scope);
    node->scope = scope.length ? intern_near(scanner, scope, previous->scope) : NULL;
}

bool node_text_trailers(Scanner *scanner, Graph *graph, NodeId id)
{
    Node *node = graph_node(graph, id);
    const Node *previous = graph_node(graph, node->previous);
    if (scanner_accept_text(scanner, ", scope:"))
        read_scope(scanner, node, previous);
    if (!scanner_at_line_end(scanner))
        return scanner_expected(scanner, "the end of the line");
    if (!scanner_accept(scanner, '#'))
        return true;

    /* What is not a location is somebody's comment. */
    Slice comment = scanner_rest_of_line(scanner);
    const char *end = find_location_end(comment);
    if (end) {
        node->location =
            intern_near(scanner, slice_between(comment.start, end), previous->location);
        scanner->at = end;
        if (scanner_peek(scanner) == '%' || *scanner->at == '=')
            return scanner_expected(scanner, "a line break before the next node");
    }
    scanner->at = slice_end(comment);
    return true;
}
