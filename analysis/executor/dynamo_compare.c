/* Holds a call against an entry's checks, without running the graph. */
#include <math.h>

#include "analysis/executor/dynamo.h"

static void find_inputs(CacheEntry *entry, const Call *call)
{
    FOR_EACH (input, &entry->inputs) {
        if (input->parent < 0) {
            input->current = call->arguments[input->argument];
            continue;
        }
        Datum container = entry->inputs.items[input->parent].current;
        bool is_there = datum_has_items(container) && input->place < container.list->count;
        input->current = is_there ? container.list->items[input->place] : (Datum){0};
    }
}

/* Whether the call has such a number. */
static bool has_slot(const TracedInput *input)
{
    return input->current.kind == input->traced.kind &&
           (input->traced.kind != DATUM_TENSOR ||
            input->current.tensor->rank == input->traced.tensor->rank);
}

static int64_t symbol_value(const CacheEntry *entry, const TracedSymbol *symbol)
{
    if (!symbol->derived_by) {
        const TracedInput *input = &entry->inputs.items[symbol->born.input];
        return has_slot(input) ? slot_read(symbol->born, input->current).value : symbol->size.value;
    }
    Datum operands[OPERAND_LIMIT] = {0};
    for (int i = 0; i < symbol->operand_count; i++)
        operands[i] = number_from_bits(symbol->operands[i].kind,
                                       size_at(number_as_size(symbol->operands[i]), entry->values));
    return number_as_size(dynamo_derive(symbol, operands)).value;
}

static void compute_values(CacheEntry *entry)
{
    int64_t *values = entry->values;
    FOR_EACH (id, &entry->needed) {
        const SizeExpr *expr = entry->scope.expressions.items[*id];
        values[*id] = expr->op == EXPR_CONSTANT ? expr->value
                      : expr->op == EXPR_SYMBOL
                          ? symbol_value(entry, &entry->symbols.items[expr->index])
                          : size_compute(expr->op, values[expr->left->id], values[expr->right->id]);
    }
}

static bool same_value(Datum a, Datum b)
{
    if (a.kind == DATUM_FLOAT)
        return a.real == b.real || (isnan(a.real) && isnan(b.real));
    return datum_is_number(a) ? a.integer.value == b.integer.value : strcmp(a.text, b.text) == 0;
}

static bool passes(const CacheEntry *entry, const Check *check)
{
    const TracedInput *input = &entry->inputs.items[check->slot.input];
    Datum now = input->current, then = input->traced;
    if (now.kind != then.kind || (check->kind >= CHECK_RANK && !has_slot(input)))
        return false;
    switch (check->kind) {
    case CHECK_LENGTH:
        return now.list->count == then.list->count;
    case CHECK_VALUE:
        return same_value(now, then);
    case CHECK_DEVICE:
        return now.tensor->device == then.tensor->device ||
               device_equal(now.tensor->device, then.tensor->device);
    case CHECK_DTYPE:
        return now.tensor->dtype == then.tensor->dtype;
    case CHECK_REQUIRES_GRAD:
        return now.tensor->requires_grad == then.tensor->requires_grad;
    case CHECK_EXTENT:
        return slot_read(check->slot, now).value == slot_read(check->slot, then).value;
    case CHECK_AT_LEAST_TWO:
        return slot_read(check->slot, now).value >= 2;
    case CHECK_NOT_NAN:
        return !isnan(now.real);
    case CHECK_FOLLOWS:
        return slot_read(check->slot, now).value ==
               size_at(slot_read(check->slot, then), entry->values);
    default:
        return true;
    }
}

/* What merely follows from another difference is not counted: strides once a size differs, and
 * conditions once any number does. */
int dynamo_compare(CacheEntry *entry, const Call *call)
{
    find_inputs(entry, call);
    compute_values(entry);
    entry->failed = NULL;
    int differences = 0;
    bool number_differs = false;
    FOR_EACH (check, &entry->checks) {
        bool is_condition = check->kind == CHECK_CONDITION;
        if (is_condition && number_differs)
            break;
        if (is_condition ? size_guard_holds(check->condition, entry->values) : passes(entry, check))
            continue;
        differences += check->slot.part != PART_STRIDE || !number_differs;
        number_differs |= check->kind >= CHECK_EXTENT;
        if (!entry->failed)
            entry->failed = check;
    }
    return differences;
}
