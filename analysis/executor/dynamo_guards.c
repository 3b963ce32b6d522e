/* From a trace to the checks that a later call must pass. */
#include "analysis/executor/dynamo.h"

/* The entry's expressions by id, with the symbols that are fixed so far put in. */
typedef struct {
    int count;
    Size *sizes;
    NodeId *fixed_by; /* what fixed a symbol in it, if any */
} Forms;

static void find_forms(CacheEntry *entry, Forms *forms)
{
    NodeId *fixed_by = forms->fixed_by;
    FOR_EACH (symbol, &entry->symbols) {
        int id = symbol->size.expr->id;
        fixed_by[id] = symbol->fixed_by;
        forms->sizes[id] = symbol->fixed_by ? size_of(symbol->size.value) : symbol->size;
    }
    int guard_count = entry->scope.guards.count;
    size_substitute(&entry->scope, forms->count, forms->sizes);
    entry->scope.guards.count = guard_count; /* the graph did not ask what that did */
    for (int id = 0; id < forms->count; id++) {
        const SizeExpr *expr = entry->scope.expressions.items[id];
        if (expr->op > EXPR_SYMBOL)
            fixed_by[id] = fixed_by[(fixed_by[expr->left->id] ? expr->left : expr->right)->id];
    }
}

static Size gap_of(const SizeGuard *guard, const Forms *forms)
{
    return size_sub(forms->sizes[guard->left->id], forms->sizes[guard->right->id]);
}

typedef struct {
    bool below, above;
} Walls;

/* A symbol is fixed once the guards allow neither the number below it nor the one above. */
static bool fix_symbols_once(CacheEntry *entry, Forms *forms, Walls *walls)
{
    bool progress = false;
    FOR_EACH (guard, &entry->scope.guards) {
        int64_t slope;
        Size gap = gap_of(guard, forms), now = size_of(gap.value);
        const SizeExpr *open = size_as_linear(gap, &slope);
        TracedSymbol *symbol = open ? &entry->symbols.items[open->index] : NULL;
        if (!symbol || symbol->derived_by || symbol->fixed_by || guard->relation == RELATION_NE)
            continue;
        Walls *wall = &walls[open->index];
        wall->below |= (symbol->born.part != PART_SCALAR && open->value == 2) ||
                       !size_decide(now, guard->relation, size_of(slope));
        wall->above |= !size_decide(size_add(now, size_of(slope)), guard->relation, size_of(0));
        if (!wall->below || !wall->above)
            continue;
        NodeId left = forms->fixed_by[guard->left->id], right = forms->fixed_by[guard->right->id];
        symbol->fixed_by = left ? left : right ? right : guard->site;
        progress |= symbol->fixed_by != 0;
    }
    return progress;
}

/* Leaves `forms` up to date. */
static void fix_symbols(CacheEntry *entry, Forms *forms)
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

static bool is_open(Size size, const Forms *forms)
{
    return size.expr && forms->sizes[size.expr->id].expr;
}

static void check_if_constant(CacheEntry *entry, CheckKind kind, Slot slot, const Forms *forms)
{
    Size size = slot_traced(entry, slot);
    if (!is_open(size, forms))
        add_check(entry, kind, slot, size.expr ? forms->fixed_by[size.expr->id] : 0);
}

static void check_input(CacheEntry *entry, int input, const Forms *forms)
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

static void check_inputs(CacheEntry *entry, const Forms *forms)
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
    Slot born = entry->symbols.items[expr->index].born;
    return born.input == slot.input && born.part == slot.part && born.dimension == slot.dimension;
}

static void check_open_extents(CacheEntry *entry, CheckKind kind, SlotPart part, const Forms *forms)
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
static void check_symbols(CacheEntry *entry, const Forms *forms)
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
        if (gap_of(guard, forms).expr)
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
    size_mark_operands(&entry->scope, needed);
    for (int id = 0; id < count; id++) {
        if (needed[id])
            vec_push(&entry->needed, id);
    }
    entry->values = ARENA_NEW(&entry->arena, int64_t, count);
    free(needed);
}

void dynamo_make_checks(CacheEntry *entry)
{
    int count = entry->scope.expressions.count;
    Forms forms = {count, NEW(Size, count + 1), NEW(NodeId, count + 1)};
    fix_symbols(entry, &forms);
    check_inputs(entry, &forms);
    check_symbols(entry, &forms);
    free(forms.sizes);
    free(forms.fixed_by);
    find_needed(entry);
}
