/* Finding the ports and symbols of a domain. */
#include "codegen/export/domain.h"

typedef struct {
    Domain *domain;
    const Program *program;
    Context *context;
    Diagnostic *diagnostic;
    VEC(const SizeExpr *) declared; /* what the graph says of each size, or NULL */
} Opener;

static const SizeExpr *find_declared(const Program *program, int input, int dimension)
{
    FOR_EACH (shown, &program->signature.sizes) {
        if (shown->input == input && shown->dimension == dimension)
            return shown->size.expr;
    }
    return NULL;
}

/* `input` is its place among the graph's, or -1 for an item. */
static bool add_ports(Opener *opener, Datum datum, Port port, int input)
{
    bool ok = true;
    for (int i = 0; ok && datum_has_items(datum) && i < datum.list->count; i++) {
        Port item = port;
        item.name = context_printf(opener->context, "%s.%d", port.name, i);
        ok = add_ports(opener, datum.list->items[i], item, -1);
    }
    if (datum.kind == DATUM_TENSOR) {
        port.rank = datum.tensor->rank;
        port.dtype = array_dtype(tensor_to_dlpack(&opener->context->arena, datum.tensor).dtype);
    } else if (datum_is_number(datum)) {
        port =
            (Port){datum.kind == DATUM_INT ? PORT_INT : PORT_FIXED,
                   datum.kind == DATUM_INT     ? IRSCOPE_I64
                   : datum.kind == DATUM_FLOAT ? IRSCOPE_F64
                                               : IRSCOPE_B8,
                   .ranges = {{.example = datum.integer.value /* or a real's bits */}}, port.name};
    } else {
        return ok;
    }
    if (port.rank > IRSCOPE_MOST_DIMENSIONS)
        return diagnose(opener->diagnostic, "%s has %d dimensions, and a library takes %d at most",
                        port.name, port.rank, IRSCOPE_MOST_DIMENSIONS);
    for (int d = 0; d < port_size_count(&port); d++)
        vec_push(&opener->declared,
                 find_declared(opener->program, input, port.kind == PORT_INT ? -1 : d));
    opener->domain->interface.input_count += port.kind != PORT_STATE;
    vec_push(&opener->domain->interface.ports, port);
    return true;
}

/* False unless the two differ only in those sizes, and in their strides. */
static bool list_sizes(Datum datum, Datum first, SizeArray *sizes)
{
    if (datum.kind != first.kind)
        return false;
    if (datum.kind == DATUM_TENSOR) {
        for (int d = 0; d < datum.tensor->rank; d++)
            vec_push(sizes, datum.tensor->sizes[d]);
        return datum.tensor->rank == first.tensor->rank &&
               datum.tensor->dtype == first.tensor->dtype;
    }
    if (datum.kind == DATUM_INT) {
        vec_push(sizes, datum.integer);
        return true;
    }
    if (datum_is_number(datum))
        return datum.integer.value == first.integer.value;
    if (!datum_has_items(datum))
        return datum.kind <= DATUM_NONE || strcmp(datum.text, first.text) == 0;
    bool is_alike = datum.list->count == first.list->count;
    for (int i = 0; is_alike && i < datum.list->count; i++)
        is_alike = list_sizes(datum.list->items[i], first.list->items[i], sizes);
    return is_alike;
}

static bool read_calls(Opener *opener, const Session *session)
{
    const Graph *graph = opener->program->graph;
    const CallList *calls = &opener->program->calls;
    FOR_EACH (call, calls) {
        vec_push(&opener->domain->calls, (SizeArray){0});
        for (int i = 0; i < call->count; i++) {
            if (session_takes_input(session, i) &&
                !list_sizes(call->arguments[i], calls->items->arguments[i],
                            &vec_last(&opener->domain->calls)))
                return diagnose(opener->diagnostic,
                                "a library's calls may differ only in sizes and ints, but call %d "
                                "differs otherwise in %s",
                                opener->domain->calls.count,
                                value_name(graph, block_parameter(graph, graph->root, i)));
        }
    }
    return true;
}

/* It is `stride` times a new symbol, plus `offset`. Sizes start at 1, unless a call has less. */
static Size add_symbol(Domain *domain, const char *name, int place, int64_t stride, int64_t offset)
{
    int64_t least = INT64_MAX, high = UNBOUNDED;
    FOR_EACH (call, &domain->calls) {
        least = MIN(least, (call->items[place].value - offset) / stride);
        high = MAX(high, (call->items[place].value - offset) / stride);
    }
    int64_t low = MIN(MAX(-size_compute(EXPR_FLOOR_DIV, offset - 1, stride), 1), least);
    int64_t value = (domain->calls.items->items[place].value - offset) / stride;
    Size symbol = size_new_named(&domain->scope, name, value, AT_LEAST((double)low), 0);
    vec_push(&domain->symbols, (DomainSymbol){symbol.expr, low, high, least});
    return symbol;
}

/* Whether the size has that value in each call, where `origins` says which size shows each symbol.
 */
static bool is_true_of_calls(const Domain *domain, const IdList *origins, Size size, int place)
{
    Size *values = NEW(Size, origins->count);
    bool is_true = true;
    FOR_EACH (call, &domain->calls) {
        for (int i = 0; i < origins->count; i++) {
            int64_t stride;
            Size shown = domain->sizes.items[origins->items[i]];
            size_as_linear(shown, &stride);
            values[i] = size_of(domain->symbols.items[i].expr->value +
                                (call->items[origins->items[i]].value - shown.value) / stride);
        }
        is_true &= domain_substitute(size, values).value == call->items[place].value;
    }
    free(values);
    return is_true;
}

static bool is_imported(const SizeExpr *expr, const Size *imported)
{
    return expr->op == EXPR_SYMBOL
               ? imported[expr->index].expr != NULL
               : expr->op == EXPR_CONSTANT ||
                     (is_imported(expr->left, imported) && is_imported(expr->right, imported));
}

/* A symbol of the graph counts once a size shows it, alone or as in 2*s0 + 1. */
static void import_symbols(Opener *opener, Size *imported, IdList *origins)
{
    Domain *domain = opener->domain;
    for (int place = 0; place < domain->sizes.count; place++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it has an item for each size */
        const SizeExpr *declared = opener->declared.items[place];
        int64_t stride = 0;
        const SizeExpr *symbol = declared ? size_as_linear(size_of_expr(declared), &stride) : NULL;
        if (!symbol || stride < 1 || imported[symbol->index].expr)
            continue;
        int64_t offset = declared->value - stride * symbol->value;
        imported[symbol->index] = add_symbol(domain, symbol->name, place, stride, offset);
        domain->sizes.items[place] = domain_substitute(size_of_expr(declared), imported);
        vec_push(origins, place);
    }
}

static void find_sizes(Opener *opener)
{
    Domain *domain = opener->domain;
    Size *imported = NEW(Size, opener->program->signature.symbols.symbol_count);
    IdList origins = {0};
    FOR_EACH (size, domain->calls.items)
        vec_push(&domain->sizes, *size);
    import_symbols(opener, imported, &origins);
    int first_own = domain->symbols.count;
    for (int place = 0; place < domain->sizes.count; place++) {
        const SizeExpr *declared = opener->declared.items[place];
        bool is_known = declared && is_imported(declared, imported);
        Size size = is_known ? domain_substitute(size_of_expr(declared), imported)
                             : domain->sizes.items[place];
        bool is_true = (is_known || !declared) && is_true_of_calls(domain, &origins, size, place);
        for (int i = first_own; !is_true && !declared && i < domain->symbols.count; i++) {
            size = size_of_expr(domain->symbols.items[i].expr);
            is_true = is_true_of_calls(domain, &origins, size, place);
        }
        if (!is_true) {
            const char *name =
                context_printf(opener->context, "n%d", domain->symbols.count - first_own);
            size = add_symbol(domain, name, place, 1, 0);
            vec_push(&origins, place);
        }
        domain->sizes.items[place] = size;
    }
    vec_free(&origins);
    free(imported);
}

bool domain_open(Domain *domain, const Session *session)
{
    const Program *program = session->job.program;
    const Graph *graph = program->graph;
    Opener opener = {domain, program, graph->context, session->diagnostic};
    *domain = (Domain){.inputs = datum_new_list(&graph->context->arena, DATUM_TUPLE, 0)};
    bool ok = true;
    for (int i = 0; ok && i < program->calls.items->count; i++) {
        ValueId input = block_parameter(graph, graph->root, i);
        Datum argument = program->calls.items->arguments[i];
        if (!session_takes_input(session, i))
            continue;
        bool is_state = session_has_state(session, i);
        datum_append(&graph->context->arena, domain->inputs.list, argument);
        ok =
            add_ports(&opener, argument,
                      (Port){is_state ? PORT_STATE : PORT_TENSOR, .name = value_name(graph, input)},
                      is_state ? -1 : i);
    }
    ok = ok && read_calls(&opener, session);
    if (ok)
        find_sizes(&opener);
    vec_free(&opener.declared);
    return ok;
}
