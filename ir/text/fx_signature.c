/* What print(exported_program) says after the graph: which inputs are weights, and for which sizes
 * the graph holds.
 *
 *     Graph signature:
 *         p_fc_weight: PARAMETER target='fc.weight'
 *         x: USER_INPUT
 *     Range constraints: {s77: VR[3, 64]}
 *     Guard: L['x'].size()[0] % 2 == 0
 *
 * PyTorch keeps the guards but does not print them. irscope.save and the .pt2 reader do. */
#include "ir/text/fx.h"
#include "ir/text/syntax.h"
#include "ir/text/weight_names.h"

static const char *take_quoted(FxReader *reader, Slice line, const char *after)
{
    const char *start = slice_find(line, after);
    start = start ? start + strlen(after) : NULL;
    const char *end = start ? slice_find(slice_between(start, slice_end(line)), "'") : NULL;
    return end ? scanner_intern(&reader->scanner, slice_between(start, end)) : NULL;
}

static void add_input(FxReader *reader, const char *name, Slice kind)
{
    Signature *signature = &reader->dump->signature;
    const char *key = take_quoted(reader, kind, "target='");
    bool is_weight = starts_with(kind.start, "PARAMETER") || starts_with(kind.start, "BUFFER") ||
                     starts_with(kind.start, "CONSTANT_TENSOR");
    signature->is_stated |= is_weight || starts_with(kind.start, "USER_INPUT");
    if (is_weight && key && name)
        map_insert(&signature->weight_keys, name, strlen(name))->pointer = key;
}

/* Up to 2.7 it is one line: InputSpec(kind=<InputKind.PARAMETER: 2>, arg=TensorArgument(name=... */
static void read_input_specs(FxReader *reader, Slice line)
{
    static const char mark[] = "<InputKind.";
    for (const char *at = slice_find(line, mark), *next; at; at = next) {
        at += strlen(mark);
        next = slice_find(slice_between(at, slice_end(line)), mark);
        Slice spec = slice_between(at, next ? next : slice_end(line));
        add_input(reader, take_quoted(reader, spec, "name='"), spec);
    }
}

static const char *place_of(const FxReader *reader, Slice spelling)
{
    const MapEntry *entry = map_find(&reader->places, spelling.start, spelling.length);
    return entry ? entry->pointer : NULL;
}

static void read_ranges(FxReader *reader, Scanner *scanner)
{
    Context *context = scanner->context;
    Signature *signature = &reader->dump->signature;
    for (Slice range; scanner_balanced(scanner, &range); scanner_accept(scanner, ',')) {
        const char *colon = slice_find(range, ": VR[");
        if (!colon)
            return;
        /* One that no input shows hangs on data, and the graph has the check. */
        const char *size = place_of(reader, slice_trim(slice_between(range.start, colon)));
        char *end;
        long long least = strtoll(colon + strlen(": VR["), &end, 10);
        if (size && least >= 2)
            vec_push(least == 2 ? &signature->hopes : &signature->conditions,
                     context_printf(context, "%s >= %lld", size, least));
        if (size && starts_with(end, ", ") && is_digit(end[2]))
            vec_push(&signature->conditions,
                     context_printf(context, "%s <= %lld", size, strtoll(end + 2, NULL, 10)));
    }
}

static void read_sections(FxReader *reader, Scanner scanner)
{
    bool lists_inputs = false;
    while (scanner_next_line(&scanner) && (!reader->end || scanner.at < reader->end)) {
        Slice line = scanner_rest_of_line(&scanner);
        if (scanner_accept_text(&scanner, "Graph signature:")) {
            read_input_specs(reader, line);
            lists_inputs = true;
        } else if (scanner_accept_text(&scanner, "Range constraints: {")) {
            read_ranges(reader, &scanner);
        } else if (scanner_accept_text(&scanner, "Guard: ")) {
            vec_push(&reader->dump->signature.conditions,
                     scanner_intern(&scanner, scanner_rest_of_line(&scanner)));
        } else if (lists_inputs && !starts_with(line.start, "# outputs")) {
            const char *name = scanner_intern(&scanner, scanner_word(&scanner));
            if (scanner_accept(&scanner, ':'))
                add_input(reader, name, scanner_rest_of_line(&scanner));
        } else {
            lists_inputs = false;
        }
    }
}

static void require(FxReader *reader, const char *place, const char *value)
{
    if (value && value != place)
        vec_push(&reader->dump->signature.conditions,
                 context_printf(reader->graph->context, "%s == %s", place, value));
}

/* 2*s0 + 1 with each symbol as its place; else the place that first shows all of it. */
static const char *in_places(const FxReader *reader, const char *spelling)
{
    Buffer text = {0};
    for (const char *at = spelling; *at;) {
        Slice word = {at, 1};
        while (is_word_character(*at) && is_word_character(at[word.length]))
            word.length++;
        const char *place = place_of(reader, word);
        if (!place && is_word_character(*at) && !is_digit(*at)) {
            buffer_free(&text);
            return place_of(reader, (Slice){spelling, strlen(spelling)});
        }
        buffer_append(&text, place ? place : at, place ? strlen(place) : word.length);
        at += word.length;
    }
    return context_take(reader->graph->context, &text);
}

static void show_symbol(FxReader *reader, const char *spelling, const char *place)
{
    MapEntry *entry = map_insert(&reader->places, spelling, strlen(spelling));
    entry->pointer = entry->pointer ? entry->pointer : place;
}

/* Visits each size of the user's inputs: a number, or a symbol's spelling. */
static void visit_sizes(FxReader *reader, void (*visit)(FxReader *, const char *, const char *))
{
    const Graph *graph = reader->graph;
    const char **spellings = NEW(const char *, reader->symbols.count + 1);
    MAP_FOR_EACH (symbol, &reader->symbols)
        spellings[SIZE_UNKNOWN - symbol->number] =
            scanner_intern(&reader->scanner, (Slice){symbol->key, symbol->length});
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const Value *value = graph_value(graph, input);
        const TensorType *type = &value->type->tensor;
        for (int d = 0; value_is_tensor(graph, input) && !value->is_weight && d < type->rank; d++) {
            int64_t size = type->sizes[d];
            if (size != SIZE_UNKNOWN)
                visit(reader,
                      size < 0 ? spellings[SIZE_UNKNOWN - size]
                               : context_printf(graph->context, "%lld", (long long)size),
                      context_printf(graph->context, "L['%s'].size()[%d]", value->name, d));
        }
    }
    free(spellings);
}

static void show_open_size(FxReader *reader, const char *spelling, const char *place)
{
    if (spelling[strspn(spelling, "0123456789")])
        show_symbol(reader, spelling, place);
}

static void require_size(FxReader *reader, const char *spelling, const char *place)
{
    require(reader, place, in_places(reader, spelling));
}

void fx_note_parameter(FxReader *reader, Slice name, Scanner scanner)
{
    Signature *signature = &reader->dump->signature;
    Slice text;
    Datum value;
    scanner.diagnostic = &(Diagnostic){0};
    if (scanner_accept_text(&scanner, ": \"Sym(") && scanner_balanced(&scanner, &text))
        show_open_size(reader, scanner_intern(&scanner, text),
                       context_printf(scanner.context, "L['%.*s']", (int)name.length, name.start));
    else if (scanner_accept(&scanner, '=') && syntax_datum(&scanner, NULL, &value))
        map_insert(&signature->constants, name.start, name.length)->pointer =
            arena_copy(&scanner.context->arena, &value, sizeof value);
}

/* Export bakes an argument that is no tensor into the graph, and leaves it a bare placeholder. */
static void settle_inputs(Graph *graph, const Signature *signature)
{
    const Type *bare = type_basic(graph->context, TYPE_TENSOR);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        Value *value = graph_value(graph, input);
        value->is_weight = map_find(&signature->weight_keys, value->name, strlen(value->name));
        if (value->type == bare && !value->use_count && !value->is_weight)
            value->type = type_basic(graph->context, TYPE_ANY);
    }
}

void fx_read_signature(FxReader *reader)
{
    Signature *signature = &reader->dump->signature;
    visit_sizes(reader, show_open_size);
    read_sections(reader, reader->scanner);
    if (signature->is_stated) {
        settle_inputs(reader->graph, signature);
        visit_sizes(reader, require_size);
    } else {
        signature_free(signature); /* its constants are only Python's defaults */
        weights_guess(reader->graph);
    }
}
