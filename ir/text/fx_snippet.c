#include "ir/text/fx_snippet.h"

#include "ir/text/fx.h"

/* Unlike a statement of FX's, it gives no value its name. */
static void bind(FxReader *reader, Slice name, FxTerm term)
{
    term.keyword = NULL;
    map_insert(&reader->variables, name.start, name.length)->pointer =
        arena_copy(&reader->terms, &term, sizeof term);
}

static bool read_pair(FxReader *reader, FxTerm *first, FxTerm *second)
{
    Graph *graph = reader->graph;
    if (!fx_expression(reader, first))
        return false;
    if (scanner_accept(&reader->scanner, ','))
        return fx_expression(reader, second);
    if (term_is_sequence(*first) && first->count == 2) {
        *second = first->items[1];
        *first = first->items[0];
        return true;
    }
    if (first->kind != TERM_VALUE || fx_type(reader, *first)->kind != TYPE_LIST)
        return false;
    NodeId unpack = fx_node(reader, "prim::ListUnpack", &first->value, 1);
    *first = fx_output(reader, unpack, type_basic(graph->context, TYPE_TENSOR));
    *second = fx_output(reader, unpack, type_basic(graph->context, TYPE_TENSOR));
    return true;
}

static bool read_assignment(FxReader *reader)
{
    Scanner *scanner = &reader->scanner;
    Slice name = {0}, other = {0};
    FxTerm first = {0}, second = {0};
    if (!fx_name(reader, &name))
        return false;
    if (scanner_accept(scanner, '[')) {
        const MapEntry *target = map_find(&reader->variables, name.start, name.length);
        if (!target || !fx_subscript(reader, &first) || !scanner_accept(scanner, '=') ||
            !fx_expression(reader, &second))
            return false;
        fx_set_item(reader, *(const FxTerm *)target->pointer, first, second);
        return true;
    }
    if ((scanner_accept(scanner, ',') && !fx_name(reader, &other)) ||
        !scanner_accept(scanner, '=') ||
        !(other.length ? read_pair(reader, &first, &second) : fx_expression(reader, &first)))
        return false;
    bind(reader, name, first);
    if (other.length)
        bind(reader, other, second);
    return true;
}

static int read_lines(FxReader *reader, ValueId results[RESULT_LIMIT])
{
    Scanner *scanner = &reader->scanner;
    FxTerm last = {0};
    for (; strchr(scanner->at, '\n'); scanner_next_line(scanner)) {
        if (!read_assignment(reader) || !scanner_at_line_end(scanner))
            return 0;
    }
    if (!fx_expression(reader, &last) || !scanner_at_line_end(scanner) || last.count > RESULT_LIMIT)
        return 0;
    last = term_is_sequence(last) ? last : FX_TUPLE(reader, last);
    for (int i = 0; i < last.count; i++)
        results[i] = fx_value(reader, last.items[i]);
    return last.count;
}

int fx_snippet_build(Builder builder, const char *python, const SnippetVariable *variables,
                     int count, ValueId results[RESULT_LIMIT])
{
    Graph *graph = builder.graph;
    const Node origin = *graph_node(graph, builder.origin);
    Dump dump = {0};
    Diagnostic ignored;
    FxReader reader = {.graph = graph,
                       .block = graph->root,
                       .dump = &dump,
                       .location = origin.location,
                       .scope = origin.scope,
                       .position = {graph->source, origin.line, origin.column}};
    for (int i = 0; i < count; i++)
        bind(&reader, slice_of(variables[i].name),
             variables[i].value ? term_value(variables[i].value)
                                : term_constant(variables[i].constant));
    const Source source = {"", python, strlen(python)};
    NodeId first = graph->nodes.count;
    count = scanner_open(&reader.scanner, graph->context, &source, &ignored)
                ? read_lines(&reader, results)
                : 0;
    /* The reader adds to the end. */
    for (NodeId node = first; node < graph->nodes.count; node++) {
        if (node_block(graph, node))
            node_move_before(graph, node, builder.place);
    }
    dump_free(&dump);
    arena_free(&reader.terms);
    map_free(&reader.variables);
    return count;
}
