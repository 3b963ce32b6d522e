/* Symbols, lists of sizes, substitution and strides. */
#include <stdio.h>

#include "analysis/inductor/index/internal.h"

void index_scope_free(IndexScope *scope)
{
    size_scope_free(&scope->sizes);
    vec_free(&scope->variables);
    vec_free(&scope->indirects);
    vec_free(&scope->visits);
}

static Size *new_sizes(IndexScope *scope, int count)
{
    return ARENA_NEW(&scope->sizes.arena, Size, count);
}

SizeList size_list_join(IndexScope *scope, SizeList first, SizeList second)
{
    int count = first.count + second.count;
    Size *items = new_sizes(scope, count);
    for (int i = 0; i < count; i++)
        items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return (SizeList){items, count};
}

SizeList size_list_copy(IndexScope *scope, const Size *items, int count)
{
    return size_list_join(scope, (SizeList){items, count}, (SizeList){0});
}

bool size_list_same(SizeList a, SizeList b)
{
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same = size_same(a.items[i], b.items[i]);
    return same;
}

Size size_list_product(SizeList sizes)
{
    Size product = size_of(1);
    for (int i = 0; i < sizes.count; i++)
        product = size_mul(product, sizes.items[i]);
    return product;
}

Size index_size_symbol(IndexScope *scope, const char *name, int64_t hint, SizeRange range)
{
    scope->sizes.spell = index_spell_atom;
    return size_new_named(&scope->sizes, name, hint, range, 0);
}

static Size new_counter(IndexScope *scope, const char *prefix, int number, uint64_t mark)
{
    char name[16];
    snprintf(name, sizeof name, "%s%d", prefix, number);
    scope->sizes.spell = index_spell_atom;
    return size_new_named(&scope->sizes, name, 0, AT_LEAST(0), mark);
}

Size index_variable(IndexScope *scope, int position)
{
    for (int next = scope->variables.count; next <= position; next++)
        vec_push(&scope->variables, new_counter(scope, "d", next, position_mark(next)));
    return scope->variables.items[position];
}

Size index_indirect(IndexScope *scope, int number)
{
    for (int next = scope->indirects.count; next <= number; next++)
        vec_push(&scope->indirects, new_counter(scope, "tmp", next, INDIRECT_MARK));
    return scope->indirects.items[number];
}

/* Which variable or loaded value it is, by the digits that end its name. */
static int counter_number(const SizeExpr *symbol)
{
    int number = 0;
    for (const char *at = symbol->name; *at; at++)
        number = *at > '9' ? 0 : 10 * number + (*at - '0');
    return number;
}

SizeList index_variables(IndexScope *scope, int first, int count)
{
    Size *items = new_sizes(scope, count);
    for (int i = 0; i < count; i++)
        items[i] = index_variable(scope, first + i);
    return (SizeList){items, count};
}

SizeList index_variables_squeezed(IndexScope *scope, SizeList sizes, int *next)
{
    Size *items = new_sizes(scope, sizes.count);
    for (int i = 0; i < sizes.count; i++) {
        if (!size_same(sizes.items[i], size_of(1)))
            items[i] = index_variable(scope, (*next)++);
    }
    return (SizeList){items, sizes.count};
}

bool index_uses(Size index, int position)
{
    return index_marks(index) & position_mark(position);
}

bool index_has_variables(Size index)
{
    return index_marks(index);
}

bool index_is_indirect(Size index)
{
    return index_marks(index) & INDIRECT_MARK;
}

int index_as_variable(Size index)
{
    bool is_variable = index_marks(index) & ~INDIRECT_MARK && index.expr->op == EXPR_SYMBOL;
    return is_variable ? counter_number(index.expr) : -1;
}

IndexVisit *index_visit(const SizeExpr *expr)
{
    IndexScope *scope = index_scope_of(expr);
    vec_extend(&scope->visits, expr->id + 1);
    return &scope->visits.items[expr->id];
}

static int count_new_symbols(const SizeExpr *expr, int64_t walk)
{
    IndexVisit *visit = index_visit(expr);
    if (expr->op == EXPR_CONSTANT || visit->rewritten_in == walk)
        return 0;
    visit->rewritten_in = walk;
    return expr->op == EXPR_SYMBOL
               ? 1
               : count_new_symbols(expr->left, walk) + count_new_symbols(expr->right, walk);
}

int index_symbol_count(Size index)
{
    return index.expr ? count_new_symbols(index.expr, ++index_scope_of(index.expr)->walk_count) : 0;
}

Size index_dot(SizeList indices, SizeList strides)
{
    Size sum = size_of(0);
    for (int i = 0; i < indices.count; i++)
        sum = size_add(sum, size_mul(indices.items[i], strides.items[i]));
    return sum;
}

Size index_flatten(SizeList indices, SizeList sizes)
{
    Size flat = size_of(0);
    for (int i = 0; i < indices.count; i++)
        flat = size_add(size_mul(flat, sizes.items[i]), indices.items[i]);
    return flat;
}

SizeList index_unflatten(IndexScope *scope, Size flat, SizeList sizes)
{
    Size *items = new_sizes(scope, sizes.count), inner = size_of(1);
    for (int i = sizes.count - 1; i >= 0; i--) {
        items[i] = index_modular(flat, inner, sizes.items[i]);
        inner = size_mul(inner, sizes.items[i]);
    }
    return (SizeList){items, sizes.count};
}

/* It is kept as Max(x, x), which nothing else leaves standing. */
Size index_identity(Size index)
{
    return index_marks(index) ? size_atom(EXPR_MAX, index.expr, index.expr) : index;
}

static bool is_identity(const SizeExpr *expr)
{
    return expr->op == EXPR_MAX && expr->left == expr->right;
}

static Size rewrite(Size index, const IndexRewriter *rewriter);

static Size rewrite_operands(Size index, const IndexRewriter *rewriter)
{
    Division parts = {size_of_expr(index.expr->left), size_of_expr(index.expr->right)};
    bool is_modular = index_as_modular(index, &parts);
    Size left = rewrite(parts.base, rewriter), right = rewrite(parts.divisor, rewriter);
    Size modulus = rewrite(parts.modulus, rewriter);
    if (size_same(left, parts.base) && size_same(right, parts.divisor) &&
        size_same(modulus, parts.modulus))
        return index;
    if (is_identity(index.expr))
        return index_identity(left);
    return is_modular ? index_modular(left, right, modulus)
                      : size_apply(index.expr->op, left, right);
}

static Size rewrite(Size index, const IndexRewriter *rewriter)
{
    const SizeExpr *expr = index.expr;
    if (!(index_marks(index) & rewriter->marks))
        return index;
    if (expr->op == EXPR_SYMBOL)
        return rewriter->visit(rewriter, index);
    if (!expr->is_atom)
        return rewrite_operands(index, rewriter);
    if (index_visit(expr)->rewritten_in != rewriter->walk) {
        Size rebuilt = rewrite_operands(index, rewriter);
        if (rebuilt.expr && rebuilt.expr->op == expr->op)
            rebuilt = rewriter->visit(rewriter, rebuilt);
        IndexVisit *visit = index_visit(expr);
        visit->rewritten = rebuilt;
        visit->rewritten_in = rewriter->walk;
    }
    return index_visit(expr)->rewritten;
}

Size index_rewrite(Size index, IndexRewriter rewriter)
{
    if (!(index_marks(index) & rewriter.marks))
        return index;
    rewriter.walk = ++index_scope_of(index.expr)->walk_count;
    return rewrite(index, &rewriter);
}

static Size open_identity(const IndexRewriter *rewriter, Size atom)
{
    (void)rewriter;
    return is_identity(atom.expr) ? size_of_expr(atom.expr->left) : atom;
}

Size index_without_identities(Size index)
{
    return index_rewrite(index, (IndexRewriter){UINT64_MAX, open_identity});
}

static Size put_value(const IndexRewriter *rewriter, Size atom)
{
    const SizeList *values = rewriter->state;
    int number = atom.expr->op == EXPR_SYMBOL ? counter_number(atom.expr) : values->count;
    return number < values->count ? values->items[number] : atom;
}

Size index_substitute(Size index, SizeList values)
{
    uint64_t changed = 0;
    for (int i = 0; i < values.count; i++) {
        if (index_uses(index, i) && index_as_variable(values.items[i]) != i)
            changed |= position_mark(i);
    }
    return index_rewrite(index, (IndexRewriter){changed, put_value, &values});
}

Size index_substitute_indirect(Size index, SizeList values)
{
    return index_rewrite(index, (IndexRewriter){INDIRECT_MARK, put_value, &values});
}

/* 1 for the variable at the position in `state`, and 0 for any other. */
static Size put_unit(const IndexRewriter *rewriter, Size atom)
{
    return atom.expr->op == EXPR_SYMBOL
               ? size_of(counter_number(atom.expr) == *(const int *)rewriter->state)
               : atom;
}

static Size at_unit(Size index, int position)
{
    return index_rewrite(index, (IndexRewriter){~INDIRECT_MARK, put_unit, &position});
}

Size index_offset(Size index)
{
    return at_unit(index, -1);
}

Size index_stride(Size index, int position)
{
    return index_uses(index, position) ? size_sub(at_unit(index, position), index_offset(index))
                                       : size_of(0);
}

void index_stride_hints(Size index, int count, int64_t *strides)
{
    for (int i = 0; i < count; i++)
        strides[i] = index_uses(index, i)
                         ? size_compute(EXPR_SUB, size_hint(at_unit(index, i)), size_hint(index))
                         : 0;
}

enum { PRINTED_LIMIT = 1024 };

static void print_index(Size index, bool is_operand, size_t end, Buffer *out)
{
    static const char *const spellings[][3] = {
        [EXPR_ADD] = {"", " + ", ""},     [EXPR_SUB] = {"", " - ", ""},
        [EXPR_MUL] = {"", "*", ""},       [EXPR_FLOOR_DIV] = {"(", "//", ")"},
        [EXPR_MOD] = {"Mod(", ", ", ")"}, [EXPR_MIN] = {"Min(", ", ", ")"},
        [EXPR_MAX] = {"Max(", ", ", ")"}};
    const SizeExpr *expr = index.expr;
    Division parts;
    if (!expr) {
        buffer_int(out, index.value);
    } else if (expr->op == EXPR_SYMBOL || out->length > end) {
        buffer_puts(out, expr->name ? expr->name : "...");
    } else if (is_identity(expr)) {
        buffer_putc(out, '(');
        print_index(size_of_expr(expr->left), false, end, out);
        buffer_putc(out, ')');
    } else if (index_as_modular(index, &parts)) {
        const Size arguments[] = {parts.base, parts.divisor, parts.modulus};
        for (int i = 0; i < COUNT_OF(arguments); i++) {
            buffer_puts(out, i ? ", " : "ModularIndexing(");
            print_index(arguments[i], false, end, out);
        }
        buffer_putc(out, ')');
    } else {
        bool is_bracketed = is_operand && expr->op <= EXPR_SUB;
        bool binds = expr->op == EXPR_MUL || expr->op == EXPR_FLOOR_DIV;
        bool divides_by_product = expr->op == EXPR_FLOOR_DIV && expr->right->op == EXPR_MUL;
        buffer_puts(out, is_bracketed ? "(" : spellings[expr->op][0]);
        print_index(size_of_expr(expr->left), binds, end, out);
        buffer_printf(out, "%s%s", spellings[expr->op][1], divides_by_product ? "(" : "");
        print_index(size_of_expr(expr->right), binds || expr->op == EXPR_SUB, end, out);
        buffer_puts(out, divides_by_product ? "))" : is_bracketed ? ")" : spellings[expr->op][2]);
    }
}

void index_print(Size index, Buffer *out)
{
    print_index(index, false, out->length + PRINTED_LIMIT, out);
}
