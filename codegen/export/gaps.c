#include "codegen/export/gaps.h"

/* The values first, first + step, ... first + last * step. */
typedef struct {
    int64_t first, step, last;
} SymbolSpan;

/* One span is cut: after its `at`th value, or else into the classes of a modulus. */
typedef struct {
    int symbol; /* -1 if the box needs no cut */
    int64_t at, modulus;
} BoxCut;

void gaps_replay(const Sizing *sizing, const SizeArray *numbers, int count, SizeArray *table)
{
    table->count = 0;
    for (int i = 0; i < count; i++)
        vec_push(table, i < numbers->count ? numbers->items[i] : size_of(sizing->table.items[i]));
    FOR_EACH (step, &sizing->steps) {
        if (table->items && step->result < count)
            table->items[step->result] =
                size_apply(step->op, table->items[step->left], table->items[step->right]);
    }
}

void gaps_of_guards(const Sizing *sizing, const SizeArray *numbers, SizeArray *gaps)
{
    int needed = 0;
    FOR_EACH (guard, &sizing->guards)
        needed = MAX(needed, MAX(guard->left, guard->right) + 1);
    SizeArray table = {0};
    gaps_replay(sizing, numbers, needed, &table);
    gaps->count = 0;
    FOR_EACH (guard, &sizing->guards) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): any guard has made `needed` count */
        Size left = table.items[guard->left];
        vec_push(gaps, size_sub(left, table.items[guard->right]));
    }
    vec_free(&table);
}

static void find_numbers(const Domain *domain, const Size *symbols, SizeArray *numbers)
{
    SizeArray sizes = {0};
    domain_sizes_at(domain, symbols, &sizes);
    domain_numbers(domain, &sizes, numbers);
    vec_free(&sizes);
}

static const Sizing *find_sizing(const GapSearch *search, const Size *point)
{
    SizeArray numbers = {0};
    find_numbers(search->domain, point, &numbers);
    int64_t *given = NEW(int64_t, numbers.count);
    for (int i = 0; i < numbers.count; i++)
        given[i] = numbers.items[i].value;
    const Sizing *found = NULL;
    for (int i = 0; !found && i < search->sizings.count; i++)
        found = sizing_admits(search->sizings.items[i], given) ? search->sizings.items[i] : NULL;
    free(given);
    vec_free(&numbers);
    return found;
}

static bool always_holds(Size gap, Relation relation)
{
    SizeRange bounds = size_bounds(gap);
    return !gap.expr || (relation == RELATION_EQ   ? bounds.low == 0 && bounds.high == 0
                         : relation == RELATION_NE ? bounds.low > 0 || bounds.high < 0
                                                   : bounds.high < (relation == RELATION_LE));
}

/* A size that is divided by a small number is linear again in each class of that modulus. */
static BoxCut cut_by_divisor(const SizeExpr *expr)
{
    enum { MOST_CLASSES = 64 };
    if (!expr->left)
        return (BoxCut){-1};
    BoxCut cut = cut_by_divisor(expr->left);
    cut = cut.symbol >= 0 ? cut : cut_by_divisor(expr->right);
    if (cut.symbol >= 0 || (expr->op != EXPR_FLOOR_DIV && expr->op != EXPR_MOD) ||
        expr->right->op != EXPR_CONSTANT || expr->right->value < 2 ||
        expr->right->value > MOST_CLASSES)
        return cut;
    return (BoxCut){__builtin_ctzll(expr->marks), .modulus = expr->right->value};
}

/* A remainder counts twice, as in n - n // 2 * 2. */
static int count_uses(const SizeExpr *expr, int symbol)
{
    if (!expr->left)
        return (int)(expr->marks >> symbol & 1);
    return (count_uses(expr->left, symbol) + count_uses(expr->right, symbol)) *
           (expr->op == EXPR_MOD ? 2 : 1);
}

/* Bounds cannot weigh a symbol against its own quotient. Any other gap has its widest span halved,
 * on a scale of logarithms. */
static BoxCut choose_cut(const SymbolSpan *box, Size gap, Relation relation)
{
    BoxCut cut = cut_by_divisor(gap.expr);
    if (cut.symbol >= 0 && count_uses(gap.expr, cut.symbol) > 1)
        return cut;
    double widest = 0;
    for (uint64_t marks = gap.expr->marks; marks; marks &= marks - 1) {
        const SymbolSpan *span = &box[__builtin_ctzll(marks)];
        double first = fmax((double)span->first, 1);
        double ratio = 1 + (double)(span->last * span->step) / first;
        if (ratio > widest) {
            widest = ratio;
            cut = (BoxCut){(int)(span - box), (int64_t)(first * (sqrt(ratio) - 1)) / span->step};
        }
    }
    int64_t stride;
    if (size_as_linear(gap, &stride)) /* then just before the guard turns */
        cut.at = (llabs(gap.value) - (relation != RELATION_LE && gap.value)) / llabs(stride);
    cut.at = MIN(cut.at, box[cut.symbol].last - 1);
    return cut;
}

/* Each symbol counts from the corner, so that a sum of positive terms is seen to be one. */
static BoxCut find_cut(const GapSearch *search, const SymbolSpan *box, const Sizing *sizing)
{
    int count = search->domain->symbols.count;
    SizeScope scope = {0};
    Size *symbols = ARENA_NEW(&scope.arena, Size, count);
    for (int i = 0; i < count; i++) {
        SizeRange range = {0, (double)box[i].last};
        Size steps =
            box[i].last ? size_new_named(&scope, NULL, 0, range, UINT64_C(1) << i) : size_of(0);
        symbols[i] = size_add(size_of(box[i].first), size_mul(steps, size_of(box[i].step)));
    }
    SizeArray numbers = {0}, gaps = {0};
    find_numbers(search->domain, symbols, &numbers);
    gaps_of_guards(sizing, &numbers, &gaps);
    BoxCut cut = {-1};
    /* A guard on fewer symbols is the cheaper to settle, and may settle others. */
    for (int i = 0, fewest = count + 1; i < gaps.count; i++) {
        Size gap = gaps.items[i];
        Relation relation = sizing->guards.items[i].relation;
        if (!always_holds(gap, relation) && __builtin_popcountll(gap.expr->marks) < fewest) {
            fewest = __builtin_popcountll(gap.expr->marks);
            cut = choose_cut(box, gap, relation);
        }
    }
    vec_free(&numbers);
    vec_free(&gaps);
    size_scope_free(&scope);
    return cut;
}

typedef VEC(SymbolSpan) BoxStack; /* each box takes a span for each symbol */

static void push_part(BoxStack *stack, const SymbolSpan *box, int count, int symbol,
                      SymbolSpan part)
{
    for (int i = 0; i < count; i++)
        vec_push(stack, i == symbol ? part : box[i]);
}

/* The lowest part comes off first. */
static void push_parts(BoxStack *stack, const SymbolSpan *box, int count, BoxCut cut)
{
    SymbolSpan whole = box[cut.symbol];
    for (int64_t i = MIN(cut.modulus - 1, whole.last); i >= 0; i--) {
        int64_t last = (whole.last - i) / cut.modulus;
        push_part(stack, box, count, cut.symbol,
                  (SymbolSpan){whole.first + i * whole.step, whole.step * cut.modulus, last});
    }
    if (cut.modulus)
        return;
    push_part(
        stack, box, count, cut.symbol,
        (SymbolSpan){whole.first + (cut.at + 1) * whole.step, whole.step, whole.last - cut.at - 1});
    push_part(stack, box, count, cut.symbol, (SymbolSpan){whole.first, whole.step, cut.at});
}

static GapOutcome look_at(GapSearch *search, const SymbolSpan *box, BoxStack *stack)
{
    int count = search->domain->symbols.count;
    Size corner[GAP_SYMBOL_LIMIT];
    for (int i = 0; i < count; i++)
        corner[i] = size_of(box[i].first);
    const Sizing *sizing = find_sizing(search, corner);
    GapOutcome outcome = sizing ? GAP_FILLED : search->fill(search->state, corner);
    if (outcome != GAP_FILLED)
        return outcome;
    if (!sizing && !(sizing = find_sizing(search, corner)))
        return GAP_UNSURE;
    BoxCut cut = find_cut(search, box, sizing);
    if (cut.symbol >= 0)
        push_parts(stack, box, count, cut);
    return GAP_NONE;
}

GapOutcome gaps_search(GapSearch *search, int64_t cap)
{
    int count = search->domain->symbols.count;
    if (count > GAP_SYMBOL_LIMIT)
        return GAP_UNSURE;
    BoxStack stack = {0};
    FOR_EACH (symbol, &search->domain->symbols) {
        int64_t low = search->is_usual ? symbol_usual_low(symbol) : symbol->low;
        vec_push(&stack, (SymbolSpan){low, 1, MAX(MIN(symbol->high, cap) - low, 0)});
    }
    GapOutcome outcome = GAP_NONE;
    while (stack.count && outcome == GAP_NONE) {
        SymbolSpan box[GAP_SYMBOL_LIMIT];
        stack.count -= count;
        memcpy(box, stack.items + stack.count, sizeof *box * (size_t)count);
        outcome = search->budget-- > 0 ? look_at(search, box, &stack) : GAP_UNSURE;
    }
    vec_free(&stack);
    return outcome;
}
