#include "analysis/inductor/lower/internal.h"

typedef struct {
    int visit;
    const Calc *rewritten;
    bool has_elements;
} CalcState;

typedef struct CalcTable {
    Map interned;
    Buffer key;
    VEC(CalcState) states; /* by id */
    int visit;
    Map indirects;       /* by the id of the symbol that stands for each */
    VEC(Size) variables; /* those symbols in order, but for the length of a renaming */
} CalcTable;

CalcTable *calc_table_new(void)
{
    return NEW(CalcTable, 1);
}

void calc_table_free(CalcTable *table)
{
    map_free(&table->interned);
    map_free(&table->indirects);
    buffer_free(&table->key);
    vec_free(&table->states);
    vec_free(&table->variables);
    free(table);
}

static void spell_key(const Calc *calc, Buffer *key)
{
    int32_t fields[] = {calc->kind, calc->dtype, calc->is_whole, calc->buffer, calc->operand_count};
    buffer_truncate(key, 0);
    buffer_append(key, fields, sizeof fields);
    buffer_append(key, &calc->number, sizeof calc->number);
    buffer_append(key, &calc->index, sizeof calc->index);
    if (calc->operand_count)
        buffer_append(key, calc->operands, sizeof(const Calc *) * (size_t)calc->operand_count);
    if (calc->at.count)
        buffer_append(key, calc->at.items, sizeof(Size) * (size_t)calc->at.count);
    buffer_puts(key, calc->name);
}

static const Calc *intern(Lowerer *l, Calc model)
{
    CalcTable *table = l->calcs;
    spell_key(&model, &table->key);
    MapEntry *entry = map_insert(&table->interned, table->key.data, table->key.length);
    if (entry->pointer)
        return entry->pointer;

    CalcState state = {.has_elements = model.kind == CALC_ELEMENT};
    const Calc **operands = ARENA_NEW(l->arena, const Calc *, model.operand_count);
    for (int i = 0; i < model.operand_count; i++) {
        operands[i] = model.operands[i];
        state.has_elements |= table->states.items[operands[i]->id].has_elements;
    }
    Calc *calc = arena_copy(l->arena, &model, sizeof model);
    calc->id = table->states.count;
    calc->operands = operands;
    vec_push(&table->states, state);
    entry->pointer = calc;
    if (calc->kind == CALC_INDIRECT) {
        calc->buffer = table->variables.count;
        calc->variable = index_indirect(l->scope, calc->buffer);
        vec_push(&table->variables, calc->variable);
        map_insert(&table->indirects, &calc->variable.expr->id, sizeof(int))->pointer = calc;
    }
    return calc;
}

static void find_indirects(const CalcTable *table, const SizeExpr *expr, CalcList *found)
{
    if (!expr || !index_is_indirect(size_of_expr(expr)))
        return;
    const MapEntry *entry = map_find(&table->indirects, &expr->id, sizeof(int));
    if (!entry) {
        find_indirects(table, expr->left, found);
        find_indirects(table, expr->right, found);
        return;
    }
    FOR_EACH (known, found) {
        if (*known == entry->pointer)
            return;
    }
    vec_push(found, entry->pointer);
}

static CalcList indirects_of(const Lowerer *l, SizeList indices)
{
    CalcList found = {0};
    for (int i = 0; l->calcs->variables.count && i < indices.count; i++)
        find_indirects(l->calcs, indices.items[i].expr, &found);
    return found;
}

static bool has_indices(const Calc *calc)
{
    return calc->kind == CALC_INDEX || calc->kind == CALC_LOAD || calc->kind == CALC_ELEMENT;
}

static const Calc *intern_indexed(Lowerer *l, Calc model)
{
    CalcList indirects =
        indirects_of(l, model.kind == CALC_ELEMENT ? model.at : (SizeList){&model.index, 1});
    model.operands = indirects.items;
    model.operand_count = indirects.count;
    const Calc *calc = intern(l, model);
    vec_free(&indirects);
    return calc;
}

const Calc *calc_operation(Lowerer *l, const char *name, const Calc *const *operands, int count)
{
    return intern(l, (Calc){CALC_OPERATION, .name = name, .operands = operands, count});
}

const Calc *calc_constant(Lowerer *l, double number, Dtype dtype)
{
    return intern(l, (Calc){CALC_CONSTANT, .name = "constant", dtype, number});
}

const Calc *calc_index(Lowerer *l, Size index, Dtype dtype)
{
    return intern_indexed(l, (Calc){CALC_INDEX, .name = "index_expr", dtype, .index = index});
}

const Calc *calc_number(Lowerer *l, Datum number, Dtype dtype)
{
    if (number.kind == DATUM_INT && number.integer.expr)
        return calc_index(l, number.integer, dtype);
    return intern(l, (Calc){CALC_CONSTANT, .name = "constant", dtype,
                            datum_is_number(number) ? datum_real(number) : NAN,
                            number.kind == DATUM_INT && dtype_is_floating(dtype)});
}

const Calc *calc_cast(Lowerer *l, const Calc *value, Dtype dtype)
{
    return intern(l, (Calc){CALC_OPERATION, .name = "to_dtype", dtype, .operands = &value, 1});
}

const Calc *calc_load(Lowerer *l, int buffer, Size index)
{
    return intern_indexed(l, (Calc){CALC_LOAD, .name = "load", .buffer = buffer, index});
}

const Calc *calc_element(Lowerer *l, int buffer, SizeList at)
{
    at = size_list_copy(l->scope, at.items, at.count);
    return intern_indexed(l, (Calc){CALC_ELEMENT, .name = "load", .buffer = buffer, .at = at});
}

const Calc *calc_search(Lowerer *l, int buffer, const Calc *value)
{
    return intern(
        l, (Calc){CALC_SEARCH, .name = "bucketize", .buffer = buffer, .operands = &value, 1});
}

const Calc *calc_masked(Lowerer *l, const Calc *mask, const Calc *value, double otherwise)
{
    const Calc *operands[] = {mask, value};
    return intern(
        l, (Calc){CALC_MASKED, .name = "masked", .number = otherwise, .operands = operands, 2});
}

const Calc *calc_compare(Lowerer *l, const char *relation, Size a, Size b)
{
    return CALC(l, relation, calc_index(l, a, DTYPE_LONG), calc_index(l, b, DTYPE_LONG));
}

const Calc *calc_both(Lowerer *l, const Calc *first, const Calc *second)
{
    return first ? CALC(l, "and_", first, second) : second;
}

static const Calc *intern_indirect(Lowerer *l, const Calc *value, Size bound)
{
    return intern(l, (Calc){CALC_INDIRECT, .name = "indirect_indexing", .index = bound,
                            .operands = &value, 1});
}

Size calc_indirect(Lowerer *l, const Calc *value, Size bound)
{
    return intern_indirect(l, value, bound)->variable;
}

const Calc *calc_tuple(Lowerer *l, const Calc *const *items, int count)
{
    return intern(l, (Calc){CALC_TUPLE, .name = "tuple", .operands = items, count});
}

const Calc *calc_again(Lowerer *l, const Calc *value)
{
    return calc_tuple(l, &value, 1);
}

const Calc *calc_after_indirects(Lowerer *l, SizeList at, const Calc *value)
{
    CalcList items = indirects_of(l, at);
    if (!items.count)
        return value;
    vec_push(&items, value);
    value = calc_tuple(l, items.items, items.count);
    vec_free(&items);
    return value;
}

Size calc_rename_indirects(Lowerer *l, const Calc *calc, Size index, const Size *values)
{
    if (!calc->operand_count)
        return index;
    Size *variables = l->calcs->variables.items;
    for (int i = 0; i < calc->operand_count; i++)
        variables[calc->operands[i]->buffer] = values[i];
    index = index_substitute_indirect(index, (SizeList){variables, l->calcs->variables.count});
    for (int i = 0; i < calc->operand_count; i++)
        variables[calc->operands[i]->buffer] = calc->operands[i]->variable;
    return index;
}

/* One walk serves both substitution, given `at`, and resolving elements, given none. */

static const Calc *rewrite_indexed(Lowerer *l, const Calc *calc, const Calc *const *indirects,
                                   const SizeList *at)
{
    Size *renamed = ARENA_NEW(l->arena, Size, calc->operand_count);
    for (int i = 0; i < calc->operand_count; i++)
        renamed[i] = indirects[i]->variable;
    SizeList old = calc->kind == CALC_ELEMENT ? calc->at : (SizeList){&calc->index, 1};
    Size indices[LAZY_RANK_LIMIT * 2];
    for (int i = 0; i < old.count; i++) {
        indices[i] = calc_rename_indirects(l, calc, old.items[i], renamed);
        if (at)
            indices[i] = index_substitute(indices[i], *at);
    }
    if (calc->kind == CALC_ELEMENT) {
        SizeList element = {indices, old.count};
        return at ? calc_element(l, calc->buffer, element)
                  : calc_load(l, calc->buffer, buffer_locate(l, calc->buffer, element));
    }
    Calc model = *calc;
    model.index = indices[0];
    return intern_indexed(l, model);
}

static const Calc *rewrite(Lowerer *l, const Calc *calc, const SizeList *at)
{
    CalcState state = l->calcs->states.items[calc->id];
    if (calc->kind == CALC_CONSTANT || (!at && !state.has_elements))
        return calc;
    if (state.visit == l->calcs->visit)
        return state.rewritten;

    const Calc *few[4];
    const Calc **operands = calc->operand_count <= COUNT_OF(few)
                                ? few
                                : ARENA_NEW(l->arena, const Calc *, calc->operand_count);
    for (int i = 0; i < calc->operand_count; i++)
        operands[i] = rewrite(l, calc->operands[i], at);
    Calc model = *calc;
    model.operands = operands;
    if (calc->kind == CALC_INDIRECT)
        model.buffer = 0;
    state.rewritten = has_indices(calc) ? rewrite_indexed(l, calc, operands, at) : intern(l, model);
    state.visit = l->calcs->visit;
    l->calcs->states.items[calc->id] = state;
    return state.rewritten;
}

const Calc *calc_at(Lowerer *l, const Calc *calc, SizeList at)
{
    l->calcs->visit++;
    return rewrite(l, calc, &at);
}

const Calc *calc_resolve(Lowerer *l, const Calc *calc)
{
    l->calcs->visit++;
    return rewrite(l, calc, NULL);
}

static void list_steps(CalcTable *table, const Calc *calc, CalcList *steps)
{
    if (table->states.items[calc->id].visit == table->visit)
        return;
    table->states.items[calc->id].visit = table->visit;
    for (int i = 0; i < calc->operand_count; i++)
        list_steps(table, calc->operands[i], steps);
    vec_push(steps, calc);
}

void calc_list_steps(Lowerer *l, const Calc *calc, CalcList *steps)
{
    l->calcs->visit++;
    list_steps(l->calcs, calc, steps);
}

static bool is_slow_function(const char *name)
{
    static const char *const slow[] = {"exp", "log", "log10", "log1p", "log2", "sigmoid", "tanh"};
    for (int i = 0; i < COUNT_OF(slow); i++) {
        if (*name == *slow[i] && strcmp(name, slow[i]) == 0)
            return true;
    }
    return false;
}

const CalcCost *loops_cost(Lowerer *l, LazyLoops *loops)
{
    if (loops->cost)
        return loops->cost;
    CalcList steps = {0};
    calc_list_steps(l, calc_resolve(l, loops->body), &steps);
    CalcCost *cost = ARENA_NEW(l->arena, CalcCost, 1);
    int *buffers = ARENA_NEW(l->arena, int, steps.count);
    FOR_EACH (item, &steps) {
        const Calc *step = *item;
        cost->operations += step->kind != CALC_INDIRECT && step->kind != CALC_TUPLE;
        if (step->kind == CALC_LOAD || step->kind == CALC_SEARCH)
            buffers[cost->reads++] = step->buffer;
        cost->varying_reads += step->kind == CALC_LOAD && step->index.expr;
        cost->has_slow_function |= step->kind == CALC_OPERATION && is_slow_function(step->name);
    }
    vec_free(&steps);
    cost->buffers = buffers;
    loops->cost = cost;
    return cost;
}
