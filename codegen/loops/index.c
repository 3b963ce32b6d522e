#include "codegen/loops/index.h"

static Index index_of_term(StepBuilder *builder, Term term)
{
    return size_exceeds(term.count, 1)
               ? (Index){.count = 1, arena_copy(builder->arena, &term, sizeof term)}
               : (Index){0};
}

Index index_of_loop(StepBuilder *builder, int loop)
{
    return index_of_term(builder,
                         (Term){loop, 0, size_of(1), builder->nest->loops.items[loop].extent});
}

Index index_of_step(StepBuilder *builder, StepId step, Size count)
{
    return index_of_term(builder, (Term){NO_LOOP, step, size_of(1), count});
}

/* A stride of 1 or -1 shapes the code, so it is no parameter, whatever it came from. */
static void push_term(Index *index, Term term)
{
    term.stride = size_fix_if_small(term.stride);
    if (!size_is(term.stride, 0))
        index->terms[index->count++] = term;
}

static int64_t term_order(const Term *term)
{
    return term->loop == NO_LOOP ? LOOP_LIMIT + term->step : term->loop;
}

Index index_add(StepBuilder *builder, Index a, Index b, Size scale)
{
    Index sum = {size_add(a.offset, size_mul(b.offset, scale)),
                 .terms = ARENA_NEW(builder->arena, Term, a.count + b.count)};
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        int64_t lead = i == a.count   ? 1
                       : j == b.count ? -1
                                      : term_order(&a.terms[i]) - term_order(&b.terms[j]);
        Term term = lead <= 0 ? a.terms[i++] : b.terms[j];
        if (lead >= 0)
            term.stride =
                size_add(lead ? size_of(0) : term.stride, size_mul(b.terms[j++].stride, scale));
        push_term(&sum, term);
    }
    return sum;
}

Bounds index_bounds(Index index)
{
    Bounds bounds = {index.offset, index.offset};
    for (int i = 0; i < index.count; i++) {
        const Term *term = &index.terms[i];
        Size *end = size_exceeds(term->stride, 0) ? &bounds.high : &bounds.low;
        *end = size_add(*end, size_mul(term->stride, size_sub(term->count, size_of(1))));
    }
    return bounds;
}

StepId index_step(StepBuilder *builder, Index index)
{
    if (!index.count && !index.offset.expr)
        return step_constant(builder, datum_size(index.offset), DTYPE_LONG);
    if (index.count == 1 && index.terms[0].loop == NO_LOOP && size_is(index.terms[0].stride, 1) &&
        size_same(index.offset, size_of(0)))
        return index.terms[0].step;
    return step_add(builder, (Step){STEP_INDEX, .dtype = DTYPE_LONG, .index = index});
}

Index index_clamp(StepBuilder *builder, Index index, Size size)
{
    Bounds bounds = index_bounds(index);
    if (size_exceeds(bounds.low, -1) && size_lt(bounds.high, size))
        return index;
    Index last = index_fixed(size_sub(size, size_of(1)));
    if (!size_exceeds(bounds.high, 0))
        return (Index){0};
    if (size_le(last.offset, bounds.low))
        return last;
    StepId step = step_with(builder, FORMULA_MAX, index_step(builder, index), 0);
    return index_of_step(builder, step_apply(builder, FORMULA_MIN, step, index_step(builder, last)),
                         size);
}

bool index_divide(StepBuilder *builder, Index index, Size divisor, Index *quotient,
                  Index *remainder)
{
    *quotient = (Index){.terms = ARENA_NEW(builder->arena, Term, index.count)};
    *remainder = (Index){index.offset, .terms = ARENA_NEW(builder->arena, Term, index.count)};
    for (int i = 0; i < index.count; i++) {
        Term term = index.terms[i];
        bool divides = size_divides(divisor, term.stride);
        term.stride = divides ? size_floor_div(term.stride, divisor) : term.stride;
        push_term(divides ? quotient : remainder, term);
    }
    Size whole = size_floor_div(index_bounds(*remainder).low, divisor);
    if (!size_is(whole, 0)) {
        quotient->offset = whole;
        *remainder = index_minus(*remainder, size_mul(whole, divisor));
    }
    if (size_is(remainder->offset, 0))
        remainder->offset = size_of(0);
    return size_lt(index_bounds(*remainder).high, divisor);
}

/* The largest plain stride of the index such that the terms below it never add up to it, as the
 * channels of a pixel do not. Those take no part in a division by a multiple of it. */
static Size find_unit(StepBuilder *builder, Index index, Size divisor)
{
    Size unit = size_of(1);
    for (int i = 0; i < index.count; i++) {
        Size stride = index.terms[i].stride;
        Index units, rest;
        if (!stride.expr && size_lt(unit, stride) && size_divides(stride, divisor) &&
            index_divide(builder, index, stride, &units, &rest))
            unit = stride;
    }
    return unit;
}

void index_carry(StepBuilder *builder, Size divisor, Index *quotient, Index *remainder)
{
    Size unit = find_unit(builder, *remainder, divisor);
    if (size_exceeds(unit, 1)) {
        Index units, within;
        index_divide(builder, *remainder, unit, &units, &within);
        index_carry(builder, size_floor_div(divisor, unit), quotient, &units);
        *remainder = index_add(builder, within, units, unit);
        return;
    }
    StepId rest = index_step(builder, *remainder), by = index_step(builder, index_fixed(divisor));
    Size most = size_floor_div(index_bounds(*remainder).high, divisor);
    Index carried = index_of_step(builder, step_apply(builder, FORMULA_TRUNC_DIV, rest, by),
                                  size_add(most, size_of(1)));
    *quotient = index_add(builder, *quotient, carried, size_of(1));
    *remainder = index_of_step(builder, step_apply(builder, FORMULA_FMOD, rest, by), divisor);
}
