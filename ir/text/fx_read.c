/* The statements of FX text: the Python of print_readable(), and the frame around either form. */
#include "ir/text/fx.h"
#include "ir/text/paste.h"

/* " in encoder.layer.0.forward", as irscope.save writes it, gives encoder/layer/0. */
static const char *read_scope(Scanner *scanner, const char *at)
{
    static const char before[] = " in ", after[] = ".forward";
    if (!starts_with(at, before))
        return NULL;
    Slice name = {at + strlen(before), strcspn(at + strlen(before), ", \r\n")};
    if (name.length <= strlen(after) || !starts_with(slice_end(name) - strlen(after), after))
        return NULL;
    Buffer scope = {0};
    for (size_t i = 0; i < name.length - strlen(after); i++)
        buffer_putc(&scope, (char)(name.start[i] == '.'               ? '/'
                                   : is_word_character(name.start[i]) ? name.start[i]
                                                                      : '_'));
    return context_take(scanner->context, &scope);
}

/* # File: model.py:12 in forward, code: ... */
static void read_comment(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    if (scanner_accept_text(scanner, "# No stacktrace"))
        reader->location = reader->scope = NULL;
    Slice line = scanner_rest_of_line(scanner);
    const char *label = slice_find(line, "File:"), *code = slice_find(line, ", code:");
    if (!label || (code && code < label))
        return;
    const char *file = skip_spaces(label + strlen("File:"));
    if (starts_with(file, "<eval_with_key>")) { /* the code of an earlier graph, and no user's */
        reader->location = reader->scope = NULL;
        return;
    }
    for (const char *at = file; at < slice_end(line); at++) {
        size_t digits = *at == ':' ? strspn(at + 1, "0123456789") : 0;
        if (digits && space_width(at + 1 + digits)) {
            const char *place = scanner_intern(scanner, slice_between(file, at + 1 + digits));
            reader->location = context_printf(scanner->context, "%s:0", place);
            reader->scope = read_scope(scanner, at + 1 + digits);
            return;
        }
    }
}

static void skip_blank(FxReader *reader)
{
    while (scanner_at_line_end(&reader->scanner)) {
        read_comment(reader);
        if (!scanner_next_line(&reader->scanner))
            break;
    }
    reader->position = scanner_position(&reader->scanner);
}

static void set_variable(FxReader *reader, Slice name, FxTerm term)
{
    term.keyword = NULL;
    map_insert(&reader->variables, name.start, name.length)->pointer =
        arena_copy(&reader->terms, &term, sizeof term);
}

/* A value keeps the first name that it is given, and a name stays with its first value. */
static void name_value(FxReader *reader, ValueId id, Slice name)
{
    Value *value = graph_value(reader->graph, id);
    if (value->name || map_find(&reader->taken, name.start, name.length))
        return;
    map_insert(&reader->taken, name.start, name.length);
    value->name = scanner_intern(&reader->scanner, name);
    value->needs_name = false;
    const MapEntry *symbolic = map_find(&reader->symbolic_by_name, name.start, name.length);
    value->symbolic = symbolic ? symbolic->pointer : NULL;
}

/* The node that gave them has no one value to take its name. */
static void name_results(FxReader *reader, FxTerm results, Slice name)
{
    Graph *graph = reader->graph;
    NodeId node = value_node(graph, results.items[0].value);
    if (node_kind(graph, node) == PRIM_LIST_UNPACK)
        node = value_node(graph, node_input(graph, node, 0));
    else if (node_output_count(graph, node) < 2)
        return;
    if (!graph_node(graph, node)->fx_name)
        graph_node(graph, node)->fx_name = scanner_intern(&reader->scanner, name);
}

/* An operator's several results are kept apart. Any other sequence is built here, once. */
static bool is_results(const FxReader *reader, FxTerm term)
{
    for (int i = 0; i < term.count; i++) {
        FxTerm item = term.items[i];
        if (item.kind != TERM_VALUE ||
            (graph_node(reader->graph, value_node(reader->graph, item.value))->line <
             reader->position.line))
            return false;
    }
    return term.count <= UNPACK_LIMIT;
}

void fx_assign(FxReader *reader, Slice name, const Type *declared, FxTerm term)
{
    if (term.kind >= TERM_LIST && !term.is_results && !is_results(reader, term))
        term = term_value(fx_value(reader, term));
    if (term.kind == TERM_VALUE) {
        Value *value = graph_value(reader->graph, term.value);
        if (!declared && node_kind(reader->graph, value->node) == PRIM_GET_ATTR)
            declared = type_basic(reader->graph->context, TYPE_TENSOR);
        if (declared && !value->name)
            value->type = declared;
        name_value(reader, term.value, name);
    } else if (term_is_sequence(term) && term.count && term.items->kind == TERM_VALUE) {
        name_results(reader, term, name);
    }
    set_variable(reader, name, term);
}

void fx_add_input(FxReader *reader, Slice name, const Type *type)
{
    Graph *graph = reader->graph;
    type = type ? type : type_basic(graph->context, TYPE_TENSOR);
    fx_assign(reader, name, type, fx_output(reader, block_head(graph, graph->root), type));
}

/* What follows a name: `: "f32[2]"`, a Python type, or nothing. */
static bool read_declared(FxReader *reader, Slice name, const Type **type)
{
    static const struct {
        const char *names;
        TypeKind kind;
    } numbers[] = {{"int torch.SymInt", TYPE_INT},
                   {"float torch.SymFloat", TYPE_FLOAT},
                   {"bool torch.SymBool", TYPE_BOOL}};
    Scanner *scanner = &reader->scanner;
    *type = NULL;
    if (!scanner_accept(scanner, ':'))
        return true;
    if (scanner_peek(scanner) == '"') {
        bool is_read = fx_annotation(reader, type);
        if (reader->symbolic || reader->symbolic_by_name.count)
            map_insert(&reader->symbolic_by_name, name.start, name.length)->pointer =
                reader->symbolic;
        return is_read;
    }
    Slice word = {scanner->at, strcspn(scanner->at, " ,=[);\n")};
    scanner->at = slice_end(word);
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        if (fx_is_among(scanner_intern(scanner, word), numbers[i].names))
            *type = type_basic(scanner->context, numbers[i].kind);
    }
    for (Slice inside;
         *scanner->at == '[' || (scanner->at > slice_end(word) && *scanner->at == ',');) {
        scanner->at++;
        if (!scanner_balanced(scanner, &inside))
            return false;
        if (scanner_accept(scanner, ']'))
            break;
    }
    return true;
}

/* `arguments` are those of an inlined call. Without them, the parameters are the graph's. */
static bool read_parameters(FxReader *reader, const FxTerm *arguments)
{
    Scanner *scanner = &reader->scanner;
    scanner_accept_text(scanner, "def forward(");
    skip_blank(reader);
    if (!scanner_accept_word(scanner, "self"))
        return scanner_expected(scanner, "'self'");
    for (int i = 0; scanner_accept(scanner, ','); i++) {
        skip_blank(reader);
        if (*scanner->at == ')')
            break;
        Slice name = {0}, initial;
        const Type *type;
        if (!fx_name(reader, &name))
            return false;
        Scanner after_name = *scanner;
        if (!read_declared(reader, name, &type) ||
            (scanner_accept(scanner, '=') && !scanner_balanced(scanner, &initial)))
            return false;
        if (!arguments)
            fx_note_parameter(reader, name, after_name);
        if (!arguments && !type && i < reader->examples.count)
            type = reader->examples.items[i];
        map_insert(&reader->declared, name.start, name.length)->pointer = type;
        if (!arguments)
            fx_add_input(reader, name, type);
        else if (i < arguments->count)
            set_variable(reader, name, arguments->items[i]);
    }
    skip_blank(reader);
    if (!scanner_expect(scanner, ')'))
        return false;
    scanner_next_line(scanner);
    return true;
}

/* `a, b, = fx_pytree.tree_flatten_spec(...)` names the real inputs, in place of the signature. */
static bool read_flattened_inputs(FxReader *reader)
{
    Graph *graph = reader->graph;
    Scanner *scanner = &reader->scanner;
    NodeId head = block_head(graph, graph->root);
    if (node_next(graph, head) != block_tail(graph, graph->root) || reader->depth)
        return diagnose_at(scanner->diagnostic, reader->position,
                           "the inputs must be unpacked before any other statement");
    while (node_output_count(graph, head) > 1)
        node_remove_output(graph, head, node_output_count(graph, head) - 1);
    map_free(&reader->taken);
    map_free(&reader->variables);
    set_variable(reader, slice_of("self"), term_value(reader->self));
    for (Slice name = {0}; !scanner_accept(scanner, '='); scanner_accept(scanner, ',')) {
        const Type *type;
        if (!fx_name(reader, &name) || !read_declared(reader, name, &type))
            return false;
        const MapEntry *declared = map_find(&reader->declared, name.start, name.length);
        fx_add_input(reader, name, declared && !type ? declared->pointer : type);
    }
    scanner->at = slice_end(scanner_rest_of_line(scanner));
    return true;
}

/* `a = b = None` only lets Python free them. */
static bool accept_release(Scanner *scanner)
{
    for (Scanner ahead = *scanner; scanner_word(&ahead).length && scanner_accept(&ahead, '=');) {
        if (scanner_accept_word(&ahead, "None")) {
            *scanner = ahead;
            return true;
        }
    }
    return false;
}

/* x[i] = y, and x += y. */
static bool read_update(FxReader *reader, Slice name)
{
    Scanner *scanner = &reader->scanner;
    const MapEntry *variable = map_find(&reader->variables, name.start, name.length);
    if (!variable) {
        scanner->at = name.start;
        return paste_name_damage(name.start)
                   ? scanner_expected(scanner, "a statement")
                   : diagnose_at(scanner->diagnostic, reader->position,
                                 "this line is not part of the graph: is it other output, or the "
                                 "end of a line that was wrapped?");
    }
    FxTerm target = *(const FxTerm *)variable->pointer, index = {0}, item = {0};
    if (scanner_accept(scanner, '[')) {
        if (!fx_subscript(reader, &index) || !scanner_expect(scanner, '=') ||
            !fx_expression(reader, &item))
            return false;
        fx_set_item(reader, target, index, item);
        return true;
    }
    const char *sign = fx_accept_operator(scanner, "=");
    if (!sign)
        return scanner_expected(scanner, "'='");
    if (!fx_expression(reader, &item))
        return false;
    const char *in_place = context_printf(scanner->context, "i%s", sign);
    set_variable(reader, name, fx_arithmetic(reader, in_place, target, item));
    return true;
}

static bool read_statement(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    Slice name = {0};
    const Type *type;
    FxTerm term = {0};
    if (accept_release(scanner))
        return true;
    if (!is_word_character(scanner_peek(scanner)))
        return scanner_expected(scanner, "a statement or 'return'");
    if (!fx_name(reader, &name) || !read_declared(reader, name, &type))
        return false;
    if (scanner_peek(scanner) == ';' || (type && scanner_at_line_end(scanner))) {
        map_insert(&reader->declared, name.start, name.length)->pointer = type;
        return true;
    }
    if (!scanner_accept(scanner, '='))
        return read_update(reader, name);
    scanner_peek(scanner);
    reader->position = scanner_position(scanner);
    NodeId first = reader->graph->nodes.count;
    if (!fx_expression(reader, &term))
        return false;
    /* An operator that gives nothing is still a node with a name. */
    NodeId last = reader->graph->nodes.count - 1;
    if (last >= first && !node_output_count(reader->graph, last))
        graph_node(reader->graph, last)->fx_name = scanner_intern(scanner, name);
    fx_assign(reader, name, type, term);
    return true;
}

static bool read_python_line(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    Slice line = scanner_rest_of_line(scanner);
    if (slice_find(line, "= fx_pytree.tree_flatten_spec("))
        return read_flattened_inputs(reader);
    do {
        if (!read_statement(reader))
            return false;
    } while (scanner_accept(scanner, ';') && !scanner_at_line_end(scanner));
    return true;
}

static bool read_body(FxReader *reader, FxTerm *result)
{
    Scanner *scanner = &reader->scanner;
    for (skip_blank(reader); !scanner_accept_word(scanner, "return"); skip_blank(reader)) {
        if (!(reader->is_listing ? fx_listed_node(reader) : read_python_line(reader)))
            return false;
        if (!scanner_at_line_end(scanner))
            return scanner_expected(scanner, "the end of the line");
    }
    *result = term_none();
    return scanner_at_line_end(scanner) || fx_expression(reader, result);
}

static void enter(FxReader *reader, const FxHeader *header)
{
    reader->scanner = header->scanner;
    reader->module = (int)(header - reader->headers.items);
    scanner_learn_prefix(&reader->scanner);
    reader->variables = (Map){0};
    set_variable(reader, slice_of("self"), term_value(reader->self));
}

static const char *submodule_key(const FxReader *reader, int owner, Slice name)
{
    return context_printf(reader->graph->context, "%d %.*s", owner, (int)name.length, name.start);
}

int fx_submodule(const FxReader *reader, FxTerm term)
{
    NodeId getter = term.kind == TERM_VALUE ? value_node(reader->graph, term.value) : 0;
    const char *name = getter ? node_string_attribute(reader->graph, getter, "name") : NULL;
    const char *key = name ? submodule_key(reader, reader->module, slice_of(name)) : "";
    const MapEntry *entry = map_find(&reader->submodules, key, strlen(key));
    return entry ? (int)entry->number : 0;
}

bool fx_inline(FxReader *reader, FxTerm submodule, FxTerm arguments, FxTerm *result)
{
    enum { INLINED_LIMIT = 256 << 20 }; /* each level of calls may double the text */
    if (reader->inlined > INLINED_LIMIT)
        return scanner_refuse(&reader->scanner, "its submodules come to over the limit of %d MB",
                              INLINED_LIMIT >> 20);
    FxReader caller = *reader;
    enter(reader, &reader->headers.items[fx_submodule(reader, submodule)]);
    const char *start = reader->scanner.at;
    bool ok = read_parameters(reader, &arguments) && read_body(reader, result);
    reader->inlined += reader->scanner.at - start;
    map_free(&reader->variables);
    reader->variables = caller.variables;
    reader->scanner = caller.scanner;
    reader->module = caller.module;
    reader->position = caller.position;
    reader->location = caller.location;
    reader->scope = caller.scope;
    return ok;
}

/* A class is printed inside that of its owner. */
static void index_submodules(FxReader *reader, int root)
{
    const FxHeader *headers = reader->headers.items;
    IdList owners = {0};
    vec_push(&owners, root);
    for (int i = root + 1; i < reader->headers.count && headers[i].class_name.length; i++) {
        while (owners.count > 1 && headers[vec_last(&owners)].indent >= headers[i].indent)
            owners.count--;
        const char *key = submodule_key(reader, vec_last(&owners), headers[i].class_name);
        map_insert(&reader->submodules, key, strlen(key))->number = i;
        vec_push(&owners, i);
    }
    vec_free(&owners);
}

static bool find_graph(FxReader *reader, int number)
{
    int chosen = -1, *count = &reader->dump->graph_count;
    fx_find_headers(reader->scanner, &reader->headers);
    for (int i = 0; i < reader->headers.count; i++) {
        if (reader->headers.items[i].class_name.length)
            continue;
        if (++*count == number)
            chosen = i;
        else if (*count - 1 == number)
            reader->end = reader->headers.items[i].scanner.line_start;
    }
    if (chosen < 0)
        return diagnose_at(reader->scanner.diagnostic, (Position){reader->scanner.source},
                           "there is no graph %d: the file holds %d, numbered from 1", number,
                           *count);
    index_submodules(reader, chosen);
    enter(reader, &reader->headers.items[chosen]);
    return true;
}

/* Nested tuples and dicts are returned flat. */
static void add_results(FxReader *reader, FxTerm result)
{
    Graph *graph = reader->graph;
    for (int i = 0; i < result.count; i++)
        add_results(reader, result.items[i]);
    if (result.kind < TERM_LIST)
        node_add_input(graph, block_tail(graph, graph->root), fx_value(reader, result));
}

/* Inlining leaves submodules unused, and most graphs have no need of `self` at all. */
static void drop_unused_members(Graph *graph, BlockId block)
{
    FOR_EACH_NODE_REVERSED (node, graph, block) {
        FOR_EACH_BLOCK (inner, graph, node)
            drop_unused_members(graph, inner);
        if (node_kind(graph, node) == PRIM_GET_ATTR && !node_has_uses(graph, node))
            node_remove(graph, node);
    }
}

static bool read_graph(FxReader *reader, int number)
{
    static const char module[] = "__torch__.GraphModule";
    Graph *graph = reader->graph;
    reader->self =
        node_add_output(graph, block_head(graph, graph->root),
                        type_spelled(graph->context, TYPE_NAMED, module, strlen(module), NULL, 0));
    name_value(reader, reader->self, slice_of("self"));
    if (!find_graph(reader, number) || !fx_read_examples(reader))
        return false;
    reader->is_listing = scanner_accept_text(&reader->scanner, "graph():");
    FxTerm result = {0};
    if ((!reader->is_listing && !read_parameters(reader, NULL)) || !read_body(reader, &result))
        return false;
    reader->location = reader->scope = NULL;
    add_results(reader, result);
    drop_unused_members(graph, graph->root);
    if (!value_use_count(graph, reader->self))
        node_remove_output(graph, block_head(graph, graph->root), 0);
    graph_name_values(graph);
    fx_read_signature(reader);
    return true;
}

bool fx_read(Context *context, const Source *source, int number, Dump *dump, Diagnostic *diagnostic)
{
    *dump = (Dump){.graph = graph_new(context), .front_end = FRONT_END_FX};
    dump->graph->source = source;
    FxReader reader = {.graph = dump->graph, dump->graph->root, .dump = dump};
    bool ok =
        scanner_open(&reader.scanner, context, source, diagnostic) && read_graph(&reader, number);
    if (!ok)
        dump_free(dump);
    arena_free(&reader.terms);
    map_free(&reader.variables);
    map_free(&reader.declared);
    map_free(&reader.symbolic_by_name);
    map_free(&reader.taken);
    vec_free(&reader.examples);
    size_scope_free(&reader.symbols);
    vec_free(&reader.sizes);
    map_free(&reader.numbers);
    map_free(&reader.integers);
    map_free(&reader.places);
    map_free(&reader.submodules);
    vec_free(&reader.headers);
    return ok;
}
