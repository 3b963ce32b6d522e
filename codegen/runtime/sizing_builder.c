#include "codegen/runtime/sizing_builder.h"

static int32_t add_place(Sizing *sizing, int64_t value)
{
    vec_push(&sizing->table, value);
    return sizing->table.count - 1;
}

static int32_t place_constant(SizingBuilder *builder, int64_t value)
{
    MapEntry *entry = map_insert(&builder->constants, &value, sizeof value);
    if (!entry->number)
        entry->number = add_place(builder->sizing, value) + 1;
    return (int32_t)entry->number - 1;
}

/* Chains are as long as a graph, so this keeps its own stack. */
int32_t sizing_place(SizingBuilder *builder, Size size)
{
    if (!size.expr)
        return place_constant(builder, size.value);
    vec_extend(&builder->places, size.expr->id + 1);
    int32_t *places = builder->places.items;
    VEC(const SizeExpr *) pending = {0};
    for (const SizeExpr *expr = size.expr; !places[size.expr->id];) {
        if (expr->op > EXPR_SYMBOL && !(places[expr->left->id] && places[expr->right->id])) {
            vec_push(&pending, expr);
            expr = places[expr->left->id] ? expr->right : expr->left;
            continue;
        }
        builder->lacks_symbol |= expr->op == EXPR_SYMBOL;
        places[expr->id] = 1 + (expr->op > EXPR_SYMBOL ? add_place(builder->sizing, expr->value)
                                                       : place_constant(builder, expr->value));
        if (expr->op > EXPR_SYMBOL)
            vec_push(&builder->sizing->steps,
                     (SizingStep){expr->op, places[expr->id] - 1, places[expr->left->id] - 1,
                                  places[expr->right->id] - 1});
        expr = pending.count ? vec_pop(&pending) : expr;
    }
    vec_free(&pending);
    return places[size.expr->id] - 1;
}

static void add_guard(SizingBuilder *builder, int32_t left, Relation relation, int32_t right)
{
    if (left != right)
        vec_push(&builder->sizing->guards, (SizingGuard){relation, left, right});
}

static void bind_symbol(SizingBuilder *builder, const SizeExpr *symbol, int32_t place)
{
    vec_extend(&builder->places, symbol->id + 1);
    builder->places.items[symbol->id] = place + 1;
    if (isfinite(symbol->range.low))
        add_guard(builder, place_constant(builder, (int64_t)symbol->range.low), RELATION_LE, place);
    if (isfinite(symbol->range.high))
        add_guard(builder, place, RELATION_LE,
                  place_constant(builder, (int64_t)symbol->range.high));
}

void sizing_begin(SizingBuilder *builder, const SizeArray *given, const SizeScope *scope)
{
    builder->sizing->given_count = given->count;
    FOR_EACH (size, given)
        add_place(builder->sizing, size->value);
    for (int i = 0; scope && i < given->count; i++) {
        const SizeExpr *expr = given->items[i].expr;
        if (expr && expr->op == EXPR_SYMBOL)
            bind_symbol(builder, expr, i);
    }
    for (int i = 0; i < given->count; i++)
        add_guard(builder, i, RELATION_EQ,
                  sizing_place(builder, scope ? given->items[i] : size_of(given->items[i].value)));
    for (int i = 0; scope && i < scope->guards.count; i++) {
        const SizeGuard *guard = &scope->guards.items[i];
        int32_t left = sizing_place(builder, size_of_expr(guard->left));
        add_guard(builder, left, guard->relation,
                  sizing_place(builder, size_of_expr(guard->right)));
    }
}

void sizing_end(SizingBuilder *builder)
{
    map_free(&builder->constants);
    vec_free(&builder->places);
}
