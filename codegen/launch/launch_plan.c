#include "codegen/launch/launch_plan.h"

#include "codegen/launch/chains.h"

enum { ALIGNMENT = 64 };

static void list_numbers(PlanFields *fields, int64_t *numbers, int count, LaunchNest *nest)
{
    for (int64_t *number = numbers; number < numbers + count; number++)
        vec_push(fields, (PlanField){number, nest});
}

static void list_nest(PlanFields *fields, LaunchNest *nest)
{
    for (int role = 0; nest->routine && role < OPERAND_COUNT; role++) {
        RoutineOperand *operand = routine_operand(nest->routine, role);
        list_numbers(fields, operand->sizes, operand->rank, nest);
        list_numbers(fields, operand->strides, operand->rank, nest);
    }
    list_numbers(fields, &nest->whole.row_end, 1, NULL);
    list_numbers(fields, &nest->whole.column_end, 1, NULL);
    list_numbers(fields, &nest->work, 1, NULL);
}

void launch_plan_list_fields(LaunchPlan *plan, PlanFields *fields)
{
    FOR_EACH (slot, &plan->slots) {
        list_numbers(fields, (int64_t *)&slot->size, 1, NULL);
        if (slot->kind == SLOT_SIZES)
            list_numbers(fields, (int64_t *)slot->bytes, (int)(slot->size / sizeof(int64_t)), NULL);
    }
    FOR_EACH (launch, &plan->launches) {
        list_numbers(fields, launch->arguments.parameters, launch->parameter_count, NULL);
        for (int i = 0; i < launch->buffer_count; i++)
            list_numbers(fields, &launch->buffers[i].offset, 1, NULL);
        for (int i = 0; i < launch->nest_count; i++)
            list_nest(fields, &launch->nests[i]);
    }
    FOR_EACH (output, &plan->outputs) {
        list_numbers(fields, output->tensor.shape, 2 * output->tensor.ndim, NULL);
        list_numbers(fields, (int64_t *)&output->tensor.byte_offset, 1, NULL);
    }
}

static size_t padded_size(const PlanSlot *slot)
{
    return (slot->size / ALIGNMENT + 1) * ALIGNMENT;
}

/* In the first gap that is large enough, which is the likeliest to be in the cache still. `live` is
 * in the order of the slots' starts. */
static void place(LaunchPlan *plan, IdList *live, int number)
{
    PlanSlot *slots = plan->slots.items, *slot = &slots[number];
    int kept = 0, after = -1;
    slot->start = 0;
    FOR_EACH (id, live) {
        const PlanSlot *other = &slots[*id];
        if (chains_end(plan, other->last_launch) < slot->first_launch)
            continue;
        if (after < 0 && other->start - slot->start >= padded_size(slot))
            after = kept;
        else if (after < 0)
            slot->start = other->start + padded_size(other);
        live->items[kept++] = *id;
    }
    live->count = kept;
    vec_push(live, number);
    if (after >= 0) {
        memmove(live->items + after + 1, live->items + after,
                sizeof(int32_t) * (size_t)(kept - after));
        live->items[after] = number;
    }
}

bool launch_plan_place(LaunchPlan *plan)
{
    IdList live = {0};
    size_t outputs = 0, memory = 0;
    bool fits = true;
    plan->workspace_size = 0;
    chains_find(plan);
    for (int i = 0; fits && i < plan->slots.count; i++) {
        const PlanSlot *slot = &plan->slots.items[i];
        if (slot->kind != SLOT_WORKSPACE && slot->kind != SLOT_OUTPUT)
            continue;
        if (slot->kind == SLOT_WORKSPACE) {
            place(plan, &live, i);
            plan->workspace_size = MAX(plan->workspace_size, slot->start + padded_size(slot));
        } else {
            outputs += slot->size;
        }
        memory = memory ? memory : memory_of_machine();
        fits = slot->size < memory && plan->workspace_size + outputs < memory;
    }
    vec_free(&live);
    return fits;
}

static bool is_fitted(const LaunchPlan *plan, const NumberList *given)
{
    return plan->fitted.count == given->count &&
           (!given->count ||
            !memcmp(plan->fitted.items, given->items, sizeof(int64_t) * (size_t)given->count));
}

PlanFit launch_plan_fit(LaunchPlan *plan, const NumberList *given)
{
    if (is_fitted(plan, given))
        return FIT_DONE;
    if (!sizing_admits(&plan->sizing, given->items))
        return FIT_REFUSED;
    FOR_EACH (patch, &plan->patches) {
        int64_t value = plan->sizing.table.items[patch->place];
        if (patch->field.nest && *patch->field.number != value) {
            patch->field.nest->prepared = NULL;
            plan->has_new_routines = true;
        }
        *patch->field.number = value;
    }
    plan->fitted.count = 0;
    if (!launch_plan_place(plan))
        return FIT_TOO_LARGE;
    FOR_EACH (number, given)
        vec_push(&plan->fitted, *number);
    return FIT_DONE;
}

void launch_plan_free(LaunchPlan *plan)
{
    vec_free(&plan->slots);
    vec_free(&plan->launches);
    vec_free(&plan->outputs);
    sizing_free(&plan->sizing);
    vec_free(&plan->patches);
    vec_free(&plan->fitted);
    arena_free(&plan->arena);
    *plan = (LaunchPlan){0};
}
