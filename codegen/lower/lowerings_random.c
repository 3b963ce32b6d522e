/* Random bits, and assertions. */
#include "codegen/loops/philox.h"
#include "codegen/lower/lowering.h"

static StepId low_word(StepBuilder *builder, StepId word)
{
    return step_with(builder, FORMULA_AND, word, UINT32_MAX);
}

static StepId high_word(StepBuilder *builder, StepId word)
{
    return step_with(builder, FORMULA_SHR, word, 32);
}

/* As philox() does it. Each word is the low half of a Long, whose high half may hold anything. */
StepId lower_random(Lowering *lowering, const Member *member, const Index *at)
{
    StepBuilder *builder = &lowering->builder;
    const Tensor *shape = maker_tensor(lowering->maker), *seed = member_tensor(member, "seed");
    StepId stream =
        lower_number(lowering, member, overload_find(member->overload, "stream"), DTYPE_LONG);
    StepId key = lower_element(lowering, seed, lower_indices(lowering, NULL, seed->rank));
    key = step_apply(builder, FORMULA_XOR, step_cast(builder, key, DTYPE_LONG), stream);
    StepId left = index_step(builder, lower_flatten(lowering, at, shape->sizes, shape->rank));
    StepId right = high_word(builder, step_apply(builder, FORMULA_XOR, left, key));
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
        StepId product =
            step_with(builder, FORMULA_MUL, low_word(builder, left), PHILOX_MULTIPLIER);
        StepId round_key = step_with(builder, FORMULA_ADD, key, round * PHILOX_KEY_STEP);
        left = step_apply(builder, FORMULA_XOR, high_word(builder, product),
                          step_apply(builder, FORMULA_XOR, right, round_key));
        right = product;
    }
    return step_apply(builder, FORMULA_OR, step_with(builder, FORMULA_SHL, left, 32),
                      low_word(builder, right));
}

StepId lower_check(Lowering *lowering, const Member *member, const Index *at)
{
    StepId element = lower_element(lowering, member->arguments[0].tensor, at);
    lower_require(lowering, step_cast(&lowering->builder, element, DTYPE_BOOL),
                  member->arguments[1].text);
    return element;
}
