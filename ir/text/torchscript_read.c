/* The reader of TorchScript text.
 *
 *     graph   = "graph" "(" definitions ")" open node* "return" "(" uses ")" close section*
 *     section = "with" NAME_N "=" graph
 *     node    = definitions "=" operator "(" uses ")" trailers block*
 *     block   = "block"N "(" definitions ")" open node* "->" "(" uses ")" close
 *     open    = ":" | "{"            close = nothing, or the "}" that matches
 *
 * It is recursive descent straight over the bytes, in one pass, building the graph as it goes.
 * There are no tokens, because what a character means depends on where it stands: a name, a
 * scope, a path and a Python repr can each hold nearly anything.
 *
 * Indentation is never consulted, since pasting destroys it and the keywords are enough: a block
 * belongs to the node or the block before it, and ends at its arrow. Sections are not indented
 * even by PyTorch. They come depth first, so each goes to the innermost graph that still waits
 * for one of that name.
 *
 * Only nesting recurses, and NESTING_LIMIT bounds it. Whether the graph makes sense is left to
 * the verifier, so that a broken one can still be printed.
 *
 * paste.c finds the graph in whatever surrounds it, scanner.c steps over line prefixes, names.c
 * resolves values, and node_text.c and syntax_*.c read the rest of a node's line. */
#include "ir/text/names.h"
#include "ir/text/node_text.h"
#include "ir/text/paste.h"
#include "ir/text/torchscript.h"
#include "ir/text/weight_names.h"

enum { BLOCK_LIMIT = 100 }; /* of one node */

typedef struct {
    const char *name;
    const Type *type;
} Definition;

/* A node whose operator ends in _N, and which a section may therefore claim. */
typedef struct {
    NodeId node;
    int depth;
    Slice name;
} Group;

typedef struct {
    Scanner scanner;
    Graph *graph;
    Dump *dump;
    Names names;
    VEC(Group) groups;
    const char *end;             /* of the last `return` so far */
    VEC(Definition) definitions; /* these two are of the line being read */
    AttributeList attributes;
} Reader;

static bool read_nodes(Reader *reader, BlockId block, int depth);

static bool read_definition(Reader *reader)
{
    Scanner *scanner = &reader->scanner;
    Definition definition = {names_read_new(&reader->names, scanner)};
    if (!definition.name)
        return false;
    definition.type = scanner_accept(scanner, ':') ? syntax_type(scanner)
                                                   : type_basic(scanner->context, TYPE_TENSOR);
    vec_push(&reader->definitions, definition);
    return definition.type;
}

static void add_outputs(Reader *reader, NodeId node)
{
    FOR_EACH (definition, &reader->definitions) {
        ValueId value = node_add_output(reader->graph, node, definition->type);
        graph_value(reader->graph, value)->name = definition->name;
    }
    reader->definitions.count = 0;
}

static void define_outputs(Reader *reader, NodeId node)
{
    FOR_EACH_OUTPUT (output, reader->graph, node)
        names_define(&reader->names, output);
}

static void set_position(Reader *reader, NodeId node, Position position)
{
    graph_node(reader->graph, node)->line = position.line;
    graph_node(reader->graph, node)->column = position.column;
}

static bool read_uses(Reader *reader, NodeId node)
{
    Scanner *scanner = &reader->scanner;
    if (!scanner_expect(scanner, '('))
        return false;
    if (scanner_accept(scanner, ')'))
        return true;
    do {
        scanner_skip_blank(scanner);
        ValueId value = names_read_use(&reader->names, scanner);
        if (!value)
            return false;
        node_add_input(reader->graph, node, value);
    } while (scanner_accept(scanner, ','));
    return scanner_accept(scanner, ')') || scanner_expected(scanner, "',' or ')'");
}

/* Up to PyTorch 1.0, line breaks alone part them. */
static bool read_parameters(Reader *reader, NodeId head)
{
    Scanner *scanner = &reader->scanner;
    if (!scanner_expect(scanner, '('))
        return false;
    while (scanner_skip_blank(scanner), !scanner_accept(scanner, ')')) {
        if (!read_definition(reader))
            return false;
        if (!scanner_accept(scanner, ',') && !scanner_at_line_end(scanner) && *scanner->at != ')')
            return scanner_expected(scanner, "',' or the ')' that ends the inputs");
    }
    add_outputs(reader, head);
    define_outputs(reader, head);
    return true;
}

/* A graph or a block, from just after its first word. */
static bool read_body(Reader *reader, BlockId block, bool is_graph, int depth)
{
    Scanner *scanner = &reader->scanner;
    NodeId head = block_head(reader->graph, block), tail = block_tail(reader->graph, block);
    if (depth > NESTING_LIMIT)
        return scanner_refuse_nesting(scanner);
    set_position(reader, head, scanner_position(scanner));
    if (!read_parameters(reader, head))
        return false;
    bool braced = scanner_accept(scanner, '{');
    if ((!braced && !scanner_expect(scanner, ':')) || !read_nodes(reader, block, depth))
        return false;

    set_position(reader, tail, scanner_position(scanner));
    if (is_graph && !scanner_accept_word(scanner, "return"))
        return scanner_expected(scanner, "a node or 'return'");
    if (!is_graph && !scanner_accept_text(scanner, "->") && !scanner_accept_text(scanner, "-&gt;"))
        return diagnose_at(scanner->diagnostic, scanner_position(scanner),
                           "the block of line %d has no '->' line to end it",
                           graph_node(reader->graph, head)->line);
    if (!read_uses(reader, tail))
        return false;
    reader->end = scanner->at;
    /* The quotes of a string that held the graph may follow it. */
    if (is_graph)
        scanner->at += strcspn(scanner->at, "}\n");
    if (braced) {
        Scanner ahead = *scanner;
        scanner_skip_blank(&ahead);
        if (scanner_accept(&ahead, '}'))
            *scanner = ahead;
    }
    return true;
}

static bool read_blocks(Reader *reader, NodeId node, int depth)
{
    Scanner *scanner = &reader->scanner;
    for (int count = 0;; count++) {
        scanner_skip_blank(scanner);
        if (*scanner->at != 'b' || !starts_with(scanner->at, "block"))
            break;
        if (count == BLOCK_LIMIT)
            return scanner_refuse(scanner, "this node has more than the limit of %d blocks",
                                  BLOCK_LIMIT);
        scanner_word(scanner);
        BlockId block = node_add_block(reader->graph, node);
        if (!read_body(reader, block, false, depth + 1))
            return false;
        names_close_block(&reader->names, block);
    }
    OpKind kind = node_kind(reader->graph, node);
    if ((kind == PRIM_IF || kind == PRIM_LOOP) && !graph_node(reader->graph, node)->first_block)
        return diagnose_at(scanner->diagnostic, node_position(reader->graph, node),
                           "this %s has no blocks under it; were they left out?",
                           node_op_name(reader->graph, node));
    return true;
}

/* The length of a name without its _N. */
static size_t stem_length(Slice name)
{
    size_t length = name.length;
    while (length > 0 && is_digit(name.start[length - 1]))
        length--;
    return length > 1 && length < name.length && name.start[length - 1] == '_' ? length - 1
                                                                               : name.length;
}

/* In prim, _N always numbers a group. Elsewhere it may be part of the name, until a section
 * shows otherwise. */
static NodeId add_node(Reader *reader, BlockId block, Slice name, int depth)
{
    size_t stem = stem_length(name);
    bool is_group = stem < name.length && starts_with(name.start, "prim::");
    Graph *graph = reader->graph;
    const Operator *op = operator_intern(graph->context, name.start, is_group ? stem : name.length);
    NodeId node = node_new(graph, op, block_tail(graph, block), 0);
    graph_node(graph, node)->subgraph_missing = is_group;
    if (stem < name.length)
        vec_push(&reader->groups, (Group){node, depth, name});

    AttributeList *attributes = &reader->attributes;
    graph_node(graph, node)->attribute_count = (uint16_t)attributes->count;
    graph_node(graph, node)->attributes = arena_copy(&graph->context->arena, attributes->items,
                                                     sizeof(Attribute) * (size_t)attributes->count);
    attributes->count = 0;
    add_outputs(reader, node);
    return node;
}

/* PyTorch 1.7 had the types that it checks on the outputs alone. */
static void modernise_type_check(Graph *graph, NodeId node)
{
    int count = node_output_count(graph, node) - 1;
    if (count < 1 || node_attribute(graph, node, "types"))
        return;
    const Type **types = NEW(const Type *, count);
    for (int i = 0; i < count; i++)
        types[i] = value_type(graph, node_output(graph, node, i));
    node_set_attribute(graph, node, "types", literal_type_list(graph->context, types, count));
    free(types);
}

static bool read_outputs(Reader *reader)
{
    Scanner *scanner = &reader->scanner;
    if (*scanner->at != '=' && !scanner_accept_word(scanner, "None")) {
        do {
            scanner_skip_blank(scanner);
            if (!read_definition(reader))
                return false;
        } while (scanner_accept(scanner, ','));
    }
    return scanner_expect(scanner, '=');
}

static bool read_node(Reader *reader, BlockId block, int depth)
{
    Scanner *scanner = &reader->scanner;
    if (!read_outputs(reader))
        return false;
    scanner_peek(scanner);
    Position position = scanner_position(scanner);
    const Type *type = reader->definitions.count ? reader->definitions.items[0].type : NULL;
    Slice name;
    if (!node_text_operator(scanner, type, &name, &reader->attributes))
        return false;
    NodeId node = add_node(reader, block, name, depth);
    set_position(reader, node, position);

    OpKind kind = node_kind(reader->graph, node);
    if (kind == PRIM_PARAM || kind == PRIM_RETURN)
        return diagnose_at(scanner->diagnostic, position, "%s cannot stand among a graph's nodes",
                           node_op_name(reader->graph, node));
    if (kind == PRIM_TYPE_CHECK)
        modernise_type_check(reader->graph, node);
    if (!read_uses(reader, node) || !node_text_trailers(scanner, reader->graph, node) ||
        !read_blocks(reader, node, depth))
        return false;
    define_outputs(reader, node);
    return true;
}

/* Stops at the line that ends them, and fails at any other that is no node. */
static bool read_nodes(Reader *reader, BlockId block, int depth)
{
    Scanner *scanner = &reader->scanner;
    scanner_skip_blank(scanner);
    while (*scanner->at == '%' || *scanner->at == '=' || starts_with(scanner->at, "None")) {
        if (!read_node(reader, block, depth))
            return false;
    }
    if (starts_with(scanner->at, "return") || starts_with(scanner->at, "->") ||
        starts_with(scanner->at, "-&gt;"))
        return true;
    if (!*scanner->at || paste_name_damage(scanner->at))
        return scanner_expected(scanner, "a node or 'return'");
    return diagnose_at(scanner->diagnostic, scanner_position(scanner),
                       "this line is not part of the graph: is it other output, or the end of a "
                       "line that was wrapped?");
}

/* The name in `with NAME = graph`, if that comes next. The cursor ends up after those words. */
static Slice read_section_title(Scanner *scanner)
{
    scanner_skip_blank(scanner);
    if (!scanner_accept_word(scanner, "with"))
        return (Slice){0};
    scanner_peek(scanner);
    Slice name = {scanner->at, strcspn(scanner->at, " \t=\n\xc2")};
    scanner->at += name.length;
    return scanner_accept(scanner, '=') && scanner_accept_word(scanner, "graph") ? name
                                                                                 : (Slice){0};
}

static bool read_graph(Reader *reader, BlockId block, int depth);

static bool read_section(Reader *reader, Group group)
{
    Graph *graph = reader->graph;
    Node *node = graph_node(graph, group.node);
    node->op = operator_intern(graph->context, group.name.start, stem_length(group.name));
    node->subgraph_missing = false;
    names_forget(&reader->names);
    return read_graph(reader, node_add_subgraph(graph, group.node), group.depth + 1);
}

/* A graph, and the sections that follow it for as long as they are its own. */
static bool read_graph(Reader *reader, BlockId block, int depth)
{
    int first_group = reader->groups.count;
    if (!read_body(reader, block, true, depth))
        return false;
    Map waiting = {0};
    for (int i = reader->groups.count - 1; i >= first_group; i--) {
        Slice name = reader->groups.items[i].name;
        map_insert(&waiting, name.start, name.length)->number = i + 1;
    }
    bool ok = true;
    while (ok && waiting.count) {
        Scanner ahead = reader->scanner;
        Slice name = read_section_title(&ahead);
        MapEntry *entry = name.length ? map_find(&waiting, name.start, name.length) : NULL;
        if (!entry || !entry->number)
            break;
        Group group = reader->groups.items[entry->number - 1];
        entry->number = 0;
        reader->scanner = ahead;
        ok = read_section(reader, group);
    }
    map_free(&waiting);
    return ok;
}

/* A section without its node would be lost, which is an error. The reverse is worth a note. */
static bool check_sections(Reader *reader)
{
    Scanner ahead = reader->scanner;
    Slice name = read_section_title(&ahead);
    if (name.length) {
        ahead.at = name.start;
        return diagnose_at(ahead.diagnostic, scanner_position(&ahead),
                           "no node above is waiting for the subgraph %.*s", SLICE_ARGUMENTS(name));
    }
    int missing = 0;
    FOR_EACH (group, &reader->groups) {
        if (graph_node(reader->graph, group->node)->subgraph_missing && !missing++)
            name = group->name;
    }
    if (missing == 1)
        context_note(ahead.context, &reader->dump->notes,
                     "%.*s has no 'with' section, so what it holds is unknown",
                     SLICE_ARGUMENTS(name));
    else if (missing > 1)
        context_note(
            ahead.context, &reader->dump->notes,
            "%d groups, from %.*s on, have no 'with' section, so what they hold is unknown",
            missing, SLICE_ARGUMENTS(name));
    return true;
}

static void read_directives(Scanner *scanner, Dump *dump)
{
    while (scanner_next_line(scanner) && scanner_at_line_end(scanner)) {
        if (!scanner_accept(scanner, '#') || !scanner_accept_text(scanner, "irscope:"))
            continue;
        scanner_peek(scanner);
        Slice text = scanner_rest_of_line(scanner);
        vec_push(&dump->directives,
                 (Directive){arena_string(&scanner->context->arena, text.start, text.length),
                             scanner_position(scanner)});
    }
}

/* torch.fx has the same header, but counts each value's users where a type would be. */
static bool check_not_fx(Scanner scanner)
{
    scanner_next_line(&scanner);
    scanner_skip_blank(&scanner);
    if (!paste_counts_users(scanner_rest_of_line(&scanner)))
        return true;
    return diagnose_at(
        scanner.diagnostic, scanner_position(&scanner),
        "this is a torch.fx graph among TorchScript ones; give it a file of its own");
}

/* Leaves the cursor after the word "graph". The graphs before it are counted, not read. */
static bool find_graph(Scanner *scanner, int number, int *count)
{
    const Source *source = scanner->source;
    const char *header = NULL;
    while ((number < 1 || *count < number) && (header = paste_find_graph(source, header)))
        ++*count;
    if (*count == 0)
        return paste_diagnose_no_graph(source, scanner->diagnostic);
    if (!header)
        return diagnose_at(scanner->diagnostic, (Position){source},
                           "there is no graph %d: the file holds %d, numbered from 1", number,
                           *count);
    scanner_seek(scanner, header);
    scanner_learn_prefix(scanner);
    return scanner_accept_word(scanner, "graph") && check_not_fx(*scanner);
}

/* Room that is never touched costs nothing, whereas growing an array copies it. */
static void reserve_for(Graph *graph, const Source *source)
{
    enum { BYTES_A_NODE = 64, MOST_NODES = 1 << 20 };
    int nodes = (int)MIN(source->length / BYTES_A_NODE, MOST_NODES);
    vec_reserve(&graph->nodes, nodes);
    vec_reserve(&graph->values, nodes);
    vec_reserve(&graph->outputs, nodes);
    vec_reserve(&graph->uses, 2 * nodes);
}

bool torchscript_read(Context *context, const Source *source, int number, Dump *dump,
                      Diagnostic *diagnostic)
{
    Graph *graph = graph_new(context);
    graph->source = source;
    reserve_for(graph, source);
    *dump = (Dump){.graph = graph};
    Reader reader = {.graph = graph, .dump = dump, .names.graph = graph};
    bool ok = scanner_open(&reader.scanner, context, source, diagnostic) &&
              find_graph(&reader.scanner, number, &dump->graph_count) &&
              read_graph(&reader, graph->root, 0) && check_sections(&reader);
    if (ok) {
        weights_guess(graph);
        read_directives(&reader.scanner, dump);
        for (const char *at = reader.end; (at = paste_find_graph(source, at));)
            dump->graph_count++;
        if (reader.names.renamed) {
            graph_name_values(graph);
            context_note(context, &dump->notes, "values that share a name were numbered apart");
        }
    } else {
        dump_free(dump);
    }
    names_free(&reader.names);
    vec_free(&reader.groups);
    vec_free(&reader.definitions);
    vec_free(&reader.attributes);
    return ok;
}

void dump_free(Dump *dump)
{
    graph_free(dump->graph);
    signature_free(&dump->signature);
    vec_free(&dump->directives);
    vec_free(&dump->notes);
    *dump = (Dump){0};
}
