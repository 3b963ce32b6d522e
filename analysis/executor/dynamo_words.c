/* Failed checks, symbols and plans in the user's terms. */
#include "analysis/executor/dynamo.h"
#include "ir/text/size_text.h"

enum {
    DEPTH_LIMIT = 5,  /* of the derived symbols that are spelled out */
    LISTED_LIMIT = 3, /* symbols in a summary */
};

static void print_slot(const CacheEntry *entry, Slot slot, Buffer *out)
{
    buffer_puts(out, entry->inputs.items[slot.input].name);
    if (slot.part == PART_SCALAR)
        return;
    buffer_puts(out, slot.part == PART_SIZE ? ".size(" : ".stride(");
    buffer_int(out, slot.dimension);
    buffer_putc(out, ')');
}

const char *dynamo_slot_name(const CacheEntry *entry, Slot slot)
{
    Buffer name = {0};
    print_slot(entry, slot, &name);
    return context_take(entry->graph->context, &name);
}

static const char *python_sign(const char *name)
{
    static const char *const signs[][2] = {
        {"add", "+"},       {"sub", "-"},  {"mul", "*"}, {"div", "/"}, {"floordiv", "//"},
        {"remainder", "%"}, {"pow", "**"}, {"eq", "=="}, {"ne", "!="}, {"lt", "<"},
        {"le", "<="},       {"gt", ">"},   {"ge", ">="}};
    for (int i = 0; i < COUNT_OF(signs); i++) {
        if (strcmp(name, signs[i][0]) == 0)
            return signs[i][1];
    }
    return NULL;
}

typedef struct {
    const CacheEntry *entry;
    int depth;
} Wording;

static void print_number(const CacheEntry *entry, Datum number, int depth, Buffer *out);

static void print_symbol(const void *state, const SizeExpr *expr, Buffer *out)
{
    const CacheEntry *entry = ((const Wording *)state)->entry;
    int depth = ((const Wording *)state)->depth;
    const TracedSymbol *symbol = &entry->symbols.items[expr->index];
    if (!symbol->derived_by) {
        print_slot(entry, symbol->born, out);
        return;
    }
    const char *name = operator_short_name(graph_node(entry->graph, symbol->derived_by)->op);
    const char *sign = symbol->operand_count == 2 ? python_sign(name) : NULL;
    buffer_printf(out, "%s%s", sign ? "" : name, !sign || depth ? "(" : "");
    for (int i = 0; i < symbol->operand_count; i++) {
        if (i)
            buffer_printf(out, sign ? " %s " : "%s ", sign ? sign : ",");
        print_number(entry, symbol->operands[i], depth + 1, out);
    }
    buffer_puts(out, !sign || depth ? ")" : "");
}

static void print_number(const CacheEntry *entry, Datum number, int depth, Buffer *out)
{
    Size size = number_as_size(number);
    bool is_compound = size.expr && size.expr->op != EXPR_SYMBOL;
    buffer_puts(out, is_compound && depth ? "(" : "");
    if (!size.expr)
        datum_print(number, out);
    else if (depth > DEPTH_LIMIT)
        buffer_puts(out, "...");
    else
        size_print_with(print_symbol, &(Wording){entry, depth + is_compound}, size, out);
    buffer_puts(out, is_compound && depth ? ")" : "");
}

/* With any constant on the right: x.size(0) > 4. */
static void print_condition(const CacheEntry *entry, const SizeGuard *condition, Buffer *out)
{
    static const char *const signs[][2] = {[RELATION_EQ] = {"==", "=="},
                                           [RELATION_NE] = {"!=", "!="},
                                           [RELATION_LT] = {"<", ">"},
                                           [RELATION_LE] = {"<=", ">="}};
    bool flipped = condition->left->op == EXPR_CONSTANT;
    Datum left = datum_size(size_of_expr(flipped ? condition->right : condition->left));
    Datum right = datum_size(size_of_expr(flipped ? condition->left : condition->right));
    if (left.integer.expr->op == EXPR_SYMBOL)
        right.kind = entry->symbols.items[left.integer.expr->index].kind;
    if (right.kind == DATUM_BOOL) {
        buffer_puts(out, right.integer.value ? "" : "not ");
        print_number(entry, left, 0, out);
        return;
    }
    print_number(entry, left, 0, out);
    buffer_printf(out, " %s ", signs[condition->relation][flipped]);
    print_number(entry, right, 0, out);
}

/* Lists the inputs' symbols that a condition hangs on. */
static void find_symbols(const CacheEntry *entry, Check *check)
{
    bool *reached = NEW(bool, entry->scope.expressions.count);
    reached[check->condition->left->id] = reached[check->condition->right->id] = true;
    size_mark_operands(&entry->scope, reached);
    for (int i = 0; i < entry->symbols.count; i++) {
        const TracedSymbol *symbol = &entry->symbols.items[i];
        if (reached[symbol->size.expr->id] && !symbol->derived_by)
            vec_push(&check->symbols, i);
    }
    free(reached);
}

static const char *python_type(DatumKind kind)
{
    static const char *const names[] = {
        [DATUM_UNKNOWN] = "unknown", [DATUM_NONE] = "None",       [DATUM_BOOL] = "a bool",
        [DATUM_INT] = "an int",      [DATUM_FLOAT] = "a float",   [DATUM_STRING] = "a str",
        [DATUM_DEVICE] = "a device", [DATUM_TENSOR] = "a tensor", [DATUM_LIST] = "a list",
        [DATUM_TUPLE] = "a tuple",   [DATUM_DICT] = "a dict",     [DATUM_OBJECT] = "a module"};
    return names[kind];
}

/* What a check reads of an input. */
static void print_observed(const Check *check, Datum input, Buffer *out)
{
    switch (check->kind) {
    case CHECK_TYPE:
        buffer_puts(out, python_type(input.kind));
        break;
    case CHECK_LENGTH:
        buffer_int(out, input.list->count / (input.kind == DATUM_DICT ? 2 : 1));
        break;
    case CHECK_VALUE:
    case CHECK_NOT_NAN:
        datum_print(input, out);
        break;
    case CHECK_DEVICE:
        buffer_puts(out, input.tensor->device);
        break;
    case CHECK_DTYPE:
        buffer_puts(out, dtype_name(input.tensor->dtype));
        break;
    case CHECK_REQUIRES_GRAD:
        buffer_puts(out, input.tensor->requires_grad ? "True" : "False");
        break;
    case CHECK_RANK:
        buffer_int(out, input.tensor->rank);
        break;
    default:
        buffer_int(out, slot_read(check->slot, input).value);
    }
}

static const char *site_name(const Graph *graph, NodeId site)
{
    OpKind kind = node_kind(graph, site);
    if (kind == PRIM_LOOP)
        return "a loop";
    bool tests = node_output_count(graph, site) == 1 &&
                 value_type(graph, node_output(graph, site, 0))->kind == TYPE_BOOL;
    return tests || kind == PRIM_IF ? "a branch" : node_op_name(graph, site);
}

static void word_constant(const CacheEntry *entry, Check *check)
{
    static const struct {
        GuardKind kind;
        const char *before, *after;
    } subjects[] = {
        [CHECK_TYPE] = {GUARD_TYPE, "", ""},
        [CHECK_LENGTH] = {GUARD_LENGTH, "len(", ")"},
        [CHECK_VALUE] = {GUARD_VALUE, "", ""},
        [CHECK_DEVICE] = {GUARD_DEVICE, "", ".device"},
        [CHECK_DTYPE] = {GUARD_DTYPE, "", ".dtype"},
        [CHECK_REQUIRES_GRAD] = {GUARD_REQUIRES_GRAD, "", ".requires_grad"},
        [CHECK_RANK] = {GUARD_RANK, "", ".dim()"},
        [CHECK_EXTENT] = {GUARD_SIZE, "", ""},
    };
    Context *context = entry->graph->context;
    FailedGuard *failure = &check->failure;
    Datum traced = entry->inputs.items[check->slot.input].traced;
    Buffer expected = {0};
    print_observed(check, traced, &expected);
    failure->expected = context_take(context, &expected);
    failure->kind = check->slot.part == PART_STRIDE ? GUARD_STRIDE
                    : traced.kind == DATUM_NONE     ? GUARD_VALUE
                                                    : subjects[check->kind].kind;
    const char *subject =
        context_printf(context, "%s%s%s", subjects[check->kind].before,
                       dynamo_slot_name(entry, check->slot), subjects[check->kind].after);
    if (check->site) {
        failure->pattern = PATTERN_SPECIALISED;
        check->lead =
            context_printf(context, "%s fixed %s to %s, and it is now ",
                           site_name(entry->graph, check->site), subject, failure->expected);
    } else if (check->slot.part == PART_SIZE && slot_traced(entry, check->slot).value < 2) {
        failure->pattern = PATTERN_ZERO_OR_ONE;
        check->lead = context_printf(context, "%s was %s, which is never a symbol, and is now ",
                                     subject, failure->expected);
    } else {
        check->lead = context_printf(context, "%s was %s, and is now ", subject, failure->expected);
    }
}

static void word_follower(const CacheEntry *entry, Check *check, const char *subject)
{
    Context *context = entry->graph->context;
    Size traced = slot_traced(entry, check->slot);
    Buffer text = {0};
    print_number(entry, datum_size(traced), 0, &text);
    const char *other = context_take(context, &text);
    check->failure.expected = context_printf(context, "%s == %s", subject, other);
    if (check->slot.part == PART_STRIDE) {
        check->lead = context_printf(context, "the layout changed: %s was %s, and they are now ",
                                     subject, other);
        return;
    }
    check->failure.pattern = PATTERN_EQUAL_BY_CHANCE;
    check->lead =
        context_printf(context, "%s and %s were equal by chance (both %lld), and are now ", subject,
                       other, (long long)traced.value);
}

static void word_condition(const CacheEntry *entry, Check *check)
{
    Context *context = entry->graph->context;
    FailedGuard *failure = &check->failure;
    Buffer text = {0};
    print_condition(entry, check->condition, &text);
    failure->expected = context_take(context, &text);
    failure->pattern = PATTERN_CONDITION;
    failure->kind = GUARD_VALUE;
    find_symbols(entry, check);
    FOR_EACH (symbol, &check->symbols) {
        if (entry->symbols.items[*symbol].born.part != PART_SCALAR)
            failure->kind = GUARD_SHAPE_RELATION;
    }
    check->lead = context_printf(context, "%s relied on %s, and now ",
                                 site_name(entry->graph, check->site), failure->expected);
}

/* All that does not depend on the call. */
static void word_check(const CacheEntry *entry, Check *check)
{
    Context *context = entry->graph->context;
    const char *subject = dynamo_slot_name(entry, check->slot);
    FailedGuard *failure = &check->failure;
    *failure = (FailedGuard){check->slot.part == PART_STRIDE ? GUARD_STRIDE : GUARD_SHAPE_RELATION,
                             .plan = entry->plan};
    if (check->site)
        failure->location = graph_node(entry->graph, check->site)->location;
    if (check->kind == CHECK_AT_LEAST_TWO) {
        failure->pattern = check->slot.part == PART_SIZE ? PATTERN_ZERO_OR_ONE : PATTERN_NONE;
        failure->expected = context_printf(context, "%s >= 2", subject);
        check->lead =
            context_printf(context, "a symbol never stands for 0 or 1, and %s is now ", subject);
    } else if (check->kind == CHECK_NOT_NAN) {
        failure->kind = GUARD_VALUE;
        failure->expected = "a number";
        check->lead = context_printf(context, "%s was a number, and is now ", subject);
    } else if (check->kind == CHECK_FOLLOWS) {
        word_follower(entry, check, subject);
    } else if (check->kind == CHECK_CONDITION) {
        word_condition(entry, check);
    } else {
        word_constant(entry, check);
    }
}

/* Prints the symbols' values, and gives the first that has changed. */
static Slot print_symbol_values(const CacheEntry *entry, const Check *check, Buffer *out)
{
    const TracedSymbol *changed = NULL;
    FOR_EACH (index, &check->symbols) {
        const TracedSymbol *symbol = &entry->symbols.items[*index];
        int64_t value = entry->values[symbol->size.expr->id];
        buffer_puts(out, index == check->symbols.items ? "" : " and ");
        print_slot(entry, symbol->born, out);
        buffer_puts(out, " is ");
        datum_print(number_from_bits(symbol->kind, value), out);
        if (!changed && value != symbol->size.value)
            changed = symbol;
    }
    return changed ? changed->born : check->slot;
}

FailedGuard dynamo_explain(CacheEntry *entry, Buffer *text)
{
    Check *check = entry->failed;
    if (!check->lead)
        word_check(entry, check);
    buffer_truncate(text, 0);
    buffer_puts(text, check->lead);
    size_t lead_length = text->length;
    Slot blamed = check->slot;
    if (check->kind == CHECK_CONDITION)
        blamed = print_symbol_values(entry, check, text);
    else
        print_observed(check, entry->inputs.items[blamed.input].current, text);
    if (check->kind == CHECK_FOLLOWS) {
        buffer_puts(text, " and ");
        buffer_int(text, entry->values[slot_traced(entry, blamed).expr->id]);
    }

    const TracedInput *input = &entry->inputs.items[blamed.input];
    FailedGuard guard = check->failure;
    if (guard.kind == GUARD_TYPE && input->current.kind == DATUM_NONE)
        guard.kind = GUARD_VALUE;
    guard.argument = input->argument;
    guard.dimension = blamed.dimension;
    guard.input = input->name;
    guard.message = arena_string(&entry->graph->context->arena, text->data, text->length);
    guard.actual = guard.message + lead_length;
    return guard;
}

void dynamo_describe(const CacheEntry *entry, Plan *plan)
{
    Context *context = entry->graph->context;
    Buffer summary = {0};
    int open = 0;
    FOR_EACH (symbol, &entry->symbols) {
        if (symbol->derived_by)
            continue;
        bool is_float = symbol->kind == DATUM_FLOAT;
        PlanSymbol described = {
            context_printf(context, "%s%d", is_float ? "zf" : "s", plan->symbols.count),
            dynamo_slot_name(entry, symbol->born), is_float ? 0 : symbol->size.value,
            symbol->fixed_by != 0,
            symbol->fixed_by ? graph_node(entry->graph, symbol->fixed_by)->location : NULL};
        vec_push(&plan->symbols, described);
        if (!described.fixed && ++open <= LISTED_LIMIT)
            buffer_printf(&summary, "%s%s", open == 1 ? "any " : ", ", described.born);
    }
    if (open > LISTED_LIMIT)
        buffer_printf(&summary, " and %d more", open - LISTED_LIMIT);
    buffer_puts(&summary, open ? "" : "exact sizes");
    plan->summary = context_take(context, &summary);
}
