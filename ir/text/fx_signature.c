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
#include "ir/text/size_text.h"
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

static const char *place_of(const FxReader *reader, const SizeExpr *expr)
{
    const MapEntry *entry = expr ? map_find(&reader->places, &expr->id, sizeof expr->id) : NULL;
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
        Size bounded;
        size_parse(&reader->symbols, slice_trim(slice_between(range.start, colon)), &bounded);
        const char *size = place_of(reader, bounded.expr);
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

static const char *spell_place(const Graph *graph, const InputSize *shown)
{
    const char *name = value_name(graph, block_parameter(graph, graph->root, shown->input));
    return shown->dimension < 0
               ? context_printf(graph->context, "L['%s']", name)
               : context_printf(graph->context, "L['%s'].size()[%d]", name, shown->dimension);
}

static void print_place(const void *reader, const SizeExpr *symbol, Buffer *out)
{
    const char *place = place_of(reader, symbol);
    buffer_puts(out, place ? place : "?");
}

/* It must be 2*s0 + 1 with each symbol as its place; else what the first to show all of that is. */
static void require_size(FxReader *reader, const InputSize *shown)
{
    Context *context = reader->graph->context;
    Buffer text = {0};
    size_print_with(print_place, reader, shown->size, &text);
    const char *place = spell_place(reader->graph, shown), *value = context_take(context, &text);
    value = strchr(value, '?') ? place_of(reader, shown->size.expr) : value;
    if (value && strcmp(value, place) != 0)
        vec_push(&reader->dump->signature.conditions,
                 context_printf(context, "%s == %s", place, value));
}

static void add_size(FxReader *reader, InputSize shown)
{
    const SizeExpr *expr = shown.size.expr;
    vec_push(&reader->dump->signature.sizes, shown);
    if (expr && !place_of(reader, expr))
        map_insert(&reader->places, &expr->id, sizeof expr->id)->pointer =
            spell_place(reader->graph, &shown);
}

static void list_sizes(FxReader *reader)
{
    const Graph *graph = reader->graph;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const Value *value = graph_value(graph, input);
        const TensorType *type = &value->type->tensor;
        const MapEntry *integer = map_find(&reader->integers, value->name, strlen(value->name));
        if (integer)
            add_size(reader, (InputSize){value->index, -1, size_of_expr(integer->pointer)});
        for (int d = 0; value_is_tensor(graph, input) && d < type->rank; d++) {
            int64_t size = type->sizes[d];
            if (size != SIZE_UNKNOWN)
                add_size(reader, (InputSize){value->index, d,
                                             size < 0 ? reader->sizes.items[SIZE_UNKNOWN - size - 1]
                                                      : size_of(size)});
        }
    }
}

void fx_note_parameter(FxReader *reader, Slice name, Scanner scanner)
{
    Signature *signature = &reader->dump->signature;
    Slice text;
    Datum value;
    scanner.diagnostic = &(Diagnostic){0};
    Size size;
    if (scanner_accept_text(&scanner, ": \"Sym(") && scanner_balanced(&scanner, &text)) {
        size_parse(&reader->symbols, text, &size);
        if (size.expr)
            map_insert(&reader->integers, name.start, name.length)->pointer = size.expr;
    } else if (scanner_accept(&scanner, '=') && syntax_datum(&scanner, NULL, &value)) {
        map_insert(&signature->constants, name.start, name.length)->pointer =
            arena_copy(&scanner.context->arena, &value, sizeof value);
    }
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
    Graph *graph = reader->graph;
    list_sizes(reader);
    read_sections(reader, reader->scanner);
    if (signature->is_stated) {
        settle_inputs(graph, signature);
        FOR_EACH (shown, &signature->sizes) {
            if (!graph_value(graph, block_parameter(graph, graph->root, shown->input))->is_weight)
                require_size(reader, shown);
        }
    } else {
        Signature unstated = *signature; /* its constants are only Python's defaults */
        *signature = (Signature){.sizes = unstated.sizes};
        unstated.sizes.items = NULL;
        signature_free(&unstated);
        weights_guess(graph);
    }
    signature->symbols = reader->symbols;
    reader->symbols = (SizeScope){0};
}
