#include "codegen/export/domain.h"

#include "ir/text/size_text.h"

void domain_free(Domain *domain)
{
    vec_free(&domain->interface.ports);
    size_scope_free(&domain->scope);
    vec_free(&domain->symbols);
    vec_free(&domain->sizes);
    FOR_EACH (call, &domain->calls)
        vec_free(call);
    vec_free(&domain->calls);
    vec_free(&domain->conditions);
}

Size domain_substitute(Size size, const Size *symbols)
{
    const SizeExpr *expr = size.expr;
    if (!expr || expr->op == EXPR_SYMBOL)
        return expr ? symbols[expr->index] : size;
    Size left = domain_substitute(size_of_expr(expr->left), symbols);
    return size_apply(expr->op, left, domain_substitute(size_of_expr(expr->right), symbols));
}

void domain_sizes_at(const Domain *domain, const Size *symbols, SizeArray *sizes)
{
    vec_extend(sizes, domain->sizes.count);
    for (int i = 0; i < domain->sizes.count; i++)
        sizes->items[i] = domain_substitute(domain->sizes.items[i], symbols);
}

void domain_numbers(const Domain *domain, const SizeArray *sizes, SizeArray *numbers)
{
    int first = 0;
    numbers->count = 0;
    FOR_EACH (port, &domain->interface.ports) {
        for (int d = 0; d < port_size_count(port); d++)
            vec_push(numbers, sizes->items[first + d]);
        int strides = numbers->count;
        vec_extend(numbers, strides + port->rank);
        Size stride = size_of(1);
        for (int d = port->rank - 1; d >= 0; d--) {
            numbers->items[strides + d] = stride;
            stride = size_mul(stride, size_max(sizes->items[first + d], size_of(1)));
        }
        first += port_size_count(port);
    }
}

static IrscopeValue make_value(Datum model, const SizeArray *sizes, int *next, Arena *arena)
{
    IrscopeValue value = {(IrscopeKind)model.kind};
    if (model.kind == DATUM_TENSOR) {
        value.tensor = tensor_to_dlpack(arena, model.tensor);
        value.tensor =
            (DLTensor){NULL, {kDLCPU}, value.tensor.ndim, value.tensor.dtype, value.tensor.shape};
        value.device = model.tensor->device;
        for (int d = 0; d < value.tensor.ndim; d++)
            value.tensor.shape[d] = sizes->items[(*next)++].value;
    } else if (datum_has_items(model)) {
        IrscopeValue *items = ARENA_NEW(arena, IrscopeValue, model.list->count);
        for (; value.count < model.list->count; value.count++)
            items[value.count] = make_value(model.list->items[value.count], sizes, next, arena);
        value.items = items;
    } else if (datum_is_number(model)) {
        value.integer = (model.kind == DATUM_INT ? sizes->items[(*next)++] : model.integer).value;
    } else {
        value.text = model.text;
    }
    return value;
}

IrscopeValue domain_call(const Domain *domain, const SizeArray *sizes, Arena *arena)
{
    return make_value(domain->inputs, sizes, &(int){0}, arena);
}

static bool mentions(const SizeExpr *expr, const SizeExpr *symbol)
{
    return expr == symbol ||
           (expr && expr->left && (mentions(expr->left, symbol) || mentions(expr->right, symbol)));
}

static SizeRange find_bounds(const Domain *domain, Size size)
{
    const SizeExpr *expr = size.expr;
    if (!expr)
        return size_bounds(size);
    if (expr->op == EXPR_SYMBOL) {
        const DomainSymbol *symbol = &domain->symbols.items[expr->index];
        return (SizeRange){(double)symbol->low, (double)symbol->high};
    }
    return size_range_of(expr->op, find_bounds(domain, size_of_expr(expr->left)),
                         find_bounds(domain, size_of_expr(expr->right)));
}

static void replace_symbol(Domain *domain, DomainSymbol *symbol, Size replacement)
{
    Size *symbols = NEW(Size, domain->symbols.count);
    FOR_EACH (each, &domain->symbols)
        symbols[each->expr->index] = each == symbol ? replacement : size_of_expr(each->expr);
    domain_sizes_at(domain, symbols, &domain->sizes);
    symbol->low = symbol->high = symbol->expr->value;
    free(symbols);
}

/* The gap must be 0. The last symbol that this gives a value goes. */
static bool solve(Domain *domain, Size gap)
{
    for (int i = 2 * domain->symbols.count - 1; i >= 0; i--) {
        DomainSymbol *symbol = &domain->symbols.items[i / 2];
        Size rest = (i % 2 ? size_add : size_sub)(size_of_expr(symbol->expr), gap);
        if (!mentions(rest.expr, symbol->expr) &&
            find_bounds(domain, rest).low >= (double)symbol->low) {
            replace_symbol(domain, symbol, rest);
            return true;
        }
    }
    return false;
}

/* Where the gap is linear in one symbol. */
static bool narrow(Domain *domain, Size gap, Relation relation)
{
    int64_t stride;
    const SizeExpr *expr = size_as_linear(gap, &stride);
    if (!expr)
        return false;
    DomainSymbol *symbol = &domain->symbols.items[expr->index];
    int64_t offset = gap.value - stride * expr->value, root = -offset / stride;
    if (relation == RELATION_NE) {
        replace_symbol(domain, symbol, size_of(root));
    } else if (relation == RELATION_EQ) {
        if (root != symbol->low && root != symbol->high)
            return false;
        *(root == symbol->low ? &symbol->low : &symbol->high) += root == symbol->low ? 1 : -1;
    } else {
        offset -= relation == RELATION_LE; /* so that the gap must be 0 or more */
        if (stride > 0)
            symbol->low = MAX(symbol->low, -size_compute(EXPR_FLOOR_DIV, offset, stride));
        else
            symbol->high = MIN(symbol->high, size_compute(EXPR_FLOOR_DIV, offset, -stride));
    }
    return true;
}

/* Where the gap is in one symbol, and only its lowest values go, as when a window must fit. */
static bool raise_low(Domain *domain, Size gap, Relation relation)
{
    DomainSymbol *only = NULL;
    FOR_EACH (symbol, &domain->symbols) {
        if (mentions(gap.expr, symbol->expr) && only)
            return false;
        only = mentions(gap.expr, symbol->expr) ? symbol : only;
    }
    Size *point = NEW(Size, domain->symbols.count);
    for (; only && only->low < only->expr->value; only->low++) {
        point[only->expr->index] = size_of(only->low);
        if (!relation_holds(domain_substitute(gap, point).value, relation, 0))
            break;
    }
    free(point);
    SizeRange rest = find_bounds(domain, gap);
    return relation == RELATION_EQ
               ? rest.low > 0 || rest.high < 0
               : relation != RELATION_NE && rest.low >= (relation == RELATION_LE);
}

bool domain_exclude(Domain *domain, Size gap, Relation relation)
{
    static const char *const opposites[] = {
        [RELATION_EQ] = "!=", [RELATION_NE] = "==", [RELATION_LT] = ">=", [RELATION_LE] = ">"};
    if (narrow(domain, gap, relation) || (relation == RELATION_NE && solve(domain, gap)) ||
        raise_low(domain, gap, relation))
        return true;
    Buffer text = {0};
    size_print(gap, &text);
    buffer_printf(&text, " %s 0", opposites[relation]);
    vec_push(&domain->conditions, arena_string(&domain->scope.arena, text.data, text.length));
    buffer_free(&text);
    return false;
}

void domain_settle(Domain *domain)
{
    const Size *size = domain->sizes.items;
    FOR_EACH (port, &domain->interface.ports) {
        for (int d = 0; d < port_size_count(port); d++, size++) {
            SizeRange bounds = find_bounds(domain, *size);
            double least = port->kind == PORT_INT ? -0x1p62 : 0;
            port->ranges[d] = size->expr
                                  ? (PortRange){(int64_t)fmax(bounds.low, least),
                                                (int64_t)fmin(bounds.high, 0x1p62), size->value}
                                  : (PortRange){size->value, size->value, size->value};
        }
    }
}

void domain_describe(const Domain *domain, bool is_usual, int64_t cap, Buffer *out)
{
    size_t start = out->length;
    FOR_EACH (symbol, &domain->symbols) {
        bool is_used = false;
        FOR_EACH (size, &domain->sizes)
            is_used |= mentions(size->expr, symbol->expr);
        if (!is_used)
            continue;
        int64_t low = is_usual ? symbol_usual_low(symbol) : symbol->low;
        int64_t high = MAX(MIN(symbol->high, cap), low);
        buffer_printf(out, "%s%s from %lld ", out->length > start ? ", " : "", symbol->expr->name,
                      (long long)low);
        buffer_printf(out, high < UNBOUNDED ? "to %lld" : "up", (long long)high);
    }
    for (int i = 0; i < domain->conditions.count; i++)
        buffer_printf(out, "%s%s", i ? " and " : ", where ", domain->conditions.items[i]);
}

static void describe_call(const Domain *domain, const Size *called, Buffer *out)
{
    const Size *open = domain->sizes.items;
    size_t start = out->length;
    FOR_EACH (port, &domain->interface.ports) {
        int count = port_size_count(port);
        bool varies = false, is_int = port->kind == PORT_INT;
        for (int d = 0; d < count; d++)
            varies |= open[d].expr != NULL;
        if (varies)
            buffer_printf(out, "%s%s%c", out->length > start ? " with " : "", port->name,
                          is_int ? '=' : '[');
        for (int d = 0; varies && d < count; d++)
            buffer_printf(out, "%lld%s", (long long)called[d].value,
                          is_int          ? ""
                          : d + 1 < count ? ", "
                                          : "]");
        open += count;
        called += count;
    }
}

void domain_describe_calls(const Domain *domain, Buffer *out)
{
    for (int i = 0; domain->symbols.count && i < domain->calls.count; i++) {
        buffer_puts(out, i ? ", or " : "only ");
        describe_call(domain, domain->calls.items[i].items, out);
    }
}
