/* From a trace to the checks that a later call must pass. */
#include "analysis/executor/dynamo.h"

/* An expression as slope * symbol + offset, with the symbols fixed so far put in. */
typedef struct {
    bool is_linear;
    int symbol; /* meaningless where the slope is zero */
    int64_t slope, offset;
    NodeId fixed_by; /* what fixed a symbol in it, if any */
} Linear;

static bool is_constant(Linear form)
{
    return form.is_linear && form.slope == 0;
}

static Linear combine(SizeOp op, Linear a, Linear b)
{
    Linear form = {true, a.slope ? a.symbol : b.symbol, 0, size_compute(op, a.offset, b.offset),
                   a.fixed_by ? a.fixed_by : b.fixed_by};
    if (is_constant(a) && is_constant(b))
        return form;
    bool adds = op == EXPR_ADD || op == EXPR_SUB, both = a.slope && b.slope;
    form.is_linear = a.is_linear && b.is_linear &&
                     (adds ? !both || a.symbol == b.symbol : op == EXPR_MUL && !both);
    form.slope = adds      ? size_compute(op, a.slope, b.slope)
                 : a.slope ? size_compute(op, a.slope, b.offset)
                           : size_compute(op, a.offset, b.slope);
    return form;
}

static void find_forms(const CacheEntry *entry, Linear *forms)
{
    for (int id = 0; id < entry->scope.expressions.count; id++) {
        const SizeExpr *expr = entry->scope.expressions.items[id];
        if (expr->op == EXPR_CONSTANT) {
            forms[id] = (Linear){true, .offset = expr->number};
        } else if (expr->op == EXPR_SYMBOL) {
            const TracedSymbol *symbol = &entry->symbols.items[expr->number];
            forms[id] = symbol->fixed_by ? (Linear){true, .offset = symbol->size.value,
                                                    .fixed_by = symbol->fixed_by}
                                         : (Linear){!symbol->derived_by, (int)expr->number, 1};
        } else {
            forms[id] = combine(expr->op, forms[expr->left->id], forms[expr->right->id]);
        }
    }
}

static bool holds_at(Linear difference, Relation relation, int64_t value, int step)
{
    Size product = size_mul(size_of(difference.slope), size_add(size_of(value), size_of(step)));
    return size_decide(size_add(product, size_of(difference.offset)), relation, size_of(0));
}

typedef struct {
    bool below, above;
} Walls;

/* A symbol is fixed once the guards allow neither the number below it nor the one above. */
static bool fix_symbols_once(CacheEntry *entry, const Linear *forms, Walls *walls)
{
    bool progress = false;
    FOR_EACH (guard, &entry->scope.guards) {
        Linear form = combine(EXPR_SUB, forms[guard->left->id], forms[guard->right->id]);
        if (!form.is_linear || !form.slope || guard->relation == RELATION_NE)
            continue;
        TracedSymbol *symbol = &entry->symbols.items[form.symbol];
        Walls *wall = &walls[form.symbol];
        int64_t value = symbol->size.value;
        wall->below |= (symbol->born.part != PART_SCALAR && value == 2) ||
                       !holds_at(form, guard->relation, value, -1);
        wall->above |= !holds_at(form, guard->relation, value, 1);
        if (wall->below && wall->above && !symbol->fixed_by) {
            symbol->fixed_by = form.fixed_by ? form.fixed_by : guard->site;
            progress = true;
        }
    }
    return progress;
}

/* Leaves `forms` up to date. */
static void fix_symbols(CacheEntry *entry, Linear *forms)
{
    Walls *walls = NEW(Walls, entry->symbols.count + 1);
    do
        find_forms(entry, forms);
    while (fix_symbols_once(entry, forms, walls));
    free(walls);
}

static void add_check(CacheEntry *entry, CheckKind kind, Slot slot, NodeId site)
{
    vec_push(&entry->checks, (Check){kind, slot, .site = site});
}

static bool is_open(Size size, const Linear *forms)
{
    return size.expr && !is_constant(forms[size.expr->id]);
}

static void check_if_constant(CacheEntry *entry, CheckKind kind, Slot slot, const Linear *forms)
{
    Size size = slot_traced(entry, slot);
    if (!is_open(size, forms))
        add_check(entry, kind, slot, size.expr ? forms[size.expr->id].fixed_by : 0);
}

static void check_input(CacheEntry *entry, int input, const Linear *forms)
{
    Datum traced = entry->inputs.items[input].traced;
    Slot whole = {input, PART_SCALAR, -1};
    if (traced.kind == DATUM_UNKNOWN || traced.kind == DATUM_OBJECT)
        return;
    add_check(entry, CHECK_TYPE, whole, 0);
    if (datum_has_items(traced)) {
        add_check(entry, CHECK_LENGTH, whole, 0);
    } else if (datum_is_number(traced)) {
        check_if_constant(entry, CHECK_VALUE, whole, forms);
    } else if (traced.kind == DATUM_TENSOR) {
        for (CheckKind kind = CHECK_DEVICE; kind <= CHECK_RANK; kind++)
            add_check(entry, kind, whole, 0);
        for (SlotPart part = PART_SIZE; part <= PART_STRIDE; part++) {
            for (int d = 0; d < traced.tensor->rank; d++)
                check_if_constant(entry, CHECK_EXTENT, (Slot){input, part, d}, forms);
        }
    } else if (traced.kind != DATUM_NONE) {
        add_check(entry, CHECK_VALUE, whole, 0);
    }
}

/* Dynamo sorts its guards by name, shorter ones first. */
static int compare_names(const void *left, const void *right)
{
    const TracedInput *a = *(const TracedInput *const *)left;
    const TracedInput *b = *(const TracedInput *const *)right;
    int longer = (int)strlen(a->name) - (int)strlen(b->name);
    int later = longer ? longer : strcmp(a->name, b->name);
    return later ? later : a->argument - b->argument;
}

static void check_inputs(CacheEntry *entry, const Linear *forms)
{
    VEC(const TracedInput *) arguments = {0};
    FOR_EACH (input, &entry->inputs) {
        if (input->parent < 0)
            vec_push(&arguments, input);
    }
    vec_sort(&arguments, compare_names);
    FOR_EACH (argument, &arguments) {
        for (int i = (int)(*argument - entry->inputs.items); i < (*argument)->end; i++) {
            if (entry->inputs.items[i].used)
                check_input(entry, i, forms);
        }
    }
    vec_free(&arguments);
}

static bool is_birthplace(const CacheEntry *entry, Slot slot, const SizeExpr *expr)
{
    if (expr->op != EXPR_SYMBOL)
        return false;
    Slot born = entry->symbols.items[expr->number].born;
    return born.input == slot.input && born.part == slot.part && born.dimension == slot.dimension;
}

static void check_open_extents(CacheEntry *entry, CheckKind kind, SlotPart part,
                               const Linear *forms)
{
    for (int i = 0; i < entry->inputs.count; i++) {
        Datum traced = entry->inputs.items[i].traced;
        for (int d = 0; traced.kind == DATUM_TENSOR && d < traced.tensor->rank; d++) {
            Slot slot = {i, part, d};
            Size size = slot_read(slot, traced);
            if (!is_open(size, forms))
                continue;
            bool is_new = is_birthplace(entry, slot, size.expr);
            if (kind == CHECK_FOLLOWS ? !is_new : is_new || part == PART_SIZE)
                add_check(entry, kind, slot, 0);
        }
    }
}

/* Sizes of 0 and 1 come first. Shape rules ask much that is true of every larger size, and in this
 * order none of that is ever blamed. */
static void check_symbols(CacheEntry *entry, const Linear *forms)
{
    for (SlotPart part = PART_SIZE; part <= PART_STRIDE; part++) {
        check_open_extents(entry, CHECK_AT_LEAST_TWO, part, forms);
        check_open_extents(entry, CHECK_FOLLOWS, part, forms);
    }
    FOR_EACH (symbol, &entry->symbols) {
        if (symbol->kind == DATUM_FLOAT && !symbol->derived_by && !symbol->fixed_by)
            add_check(entry, CHECK_NOT_NAN, symbol->born, 0);
    }
    FOR_EACH (guard, &entry->scope.guards) {
        if (!is_constant(combine(EXPR_SUB, forms[guard->left->id], forms[guard->right->id])))
            vec_push(&entry->checks,
                     (Check){CHECK_CONDITION, .condition = guard, .site = guard->site});
    }
}

static void find_needed(CacheEntry *entry)
{
    int count = entry->scope.expressions.count;
    bool *needed = NEW(bool, count + 1);
    FOR_EACH (check, &entry->checks) {
        if (check->kind == CHECK_FOLLOWS)
            needed[slot_traced(entry, check->slot).expr->id] = true;
        else if (check->kind == CHECK_CONDITION)
            needed[check->condition->left->id] = needed[check->condition->right->id] = true;
    }
    for (int id = count - 1; id >= 0; id--) {
        const SizeExpr *operands[OPERAND_LIMIT];
        int operand_count = dynamo_operands(entry, entry->scope.expressions.items[id], operands);
        for (int i = 0; needed[id] && i < operand_count; i++)
            needed[operands[i]->id] = true;
    }
    for (int id = 0; id < count; id++) {
        if (needed[id])
            vec_push(&entry->needed, id);
    }
    entry->values = ARENA_NEW(&entry->arena, int64_t, count);
    free(needed);
}

int dynamo_operands(const CacheEntry *entry, const SizeExpr *expr, const SizeExpr **operands)
{
    int count = 0;
    if (expr->left) {
        operands[count++] = expr->left;
        operands[count++] = expr->right;
    } else if (expr->op == EXPR_SYMBOL) {
        const TracedSymbol *symbol = &entry->symbols.items[expr->number];
        for (int i = 0; i < symbol->operand_count; i++) {
            if (number_as_size(symbol->operands[i]).expr)
                operands[count++] = number_as_size(symbol->operands[i]).expr;
        }
    }
    return count;
}

void dynamo_make_checks(CacheEntry *entry)
{
    Linear *forms = NEW(Linear, entry->scope.expressions.count + 1);
    fix_symbols(entry, forms);
    check_inputs(entry, forms);
    check_symbols(entry, forms);
    free(forms);
    find_needed(entry);
}
