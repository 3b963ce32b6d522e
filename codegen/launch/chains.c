#include "codegen/launch/chains.h"

/* In elements. A smaller image stays in the cores' caches anyway, and a larger weight would not. */
enum { LEAST_IMAGE = 1 << 16, MOST_WEIGHT = 1 << 15 };

static bool writes_one_slot(const Launch *launch, int64_t slot)
{
    for (int i = 0; i < launch->buffer_count; i++) {
        if (launch->written_buffers >> i & 1 && launch->buffers[i].slot != slot)
            return false;
    }
    return true;
}

static const Routine *find_convolution(const Launch *launch)
{
    const Routine *routine = launch->may_chain ? launch->nests->routine : NULL;
    return routine && launch->buffer_count <= LINK_BUFFER_LIMIT && routine->left.rank == 4 &&
                   !routine->is_transposed && operand_count(&routine->right) <= MOST_WEIGHT &&
                   writes_one_slot(launch, launch->buffers[routine->result.buffer].slot)
               ? routine
               : NULL;
}

static bool uses_slot(const Launch *launch, int64_t slot, int but)
{
    for (int i = 0; i < launch->buffer_count; i++) {
        if (i != but && launch->buffers[i].slot == slot)
            return true;
    }
    return false;
}

/* Whether the launch after that one reads its whole result as it lies, and nothing else does. */
static bool hands_on(const LaunchPlan *plan, int number)
{
    const Launch *maker = &plan->launches.items[number], *reader = maker + 1;
    const Routine *first = find_convolution(maker), *second = find_convolution(reader);
    if (!first || !second)
        return false;
    SlotOffset made = maker->buffers[first->result.buffer],
               read = reader->buffers[second->left.buffer];
    const PlanSlot *slot = &plan->slots.items[made.slot];
    bool fits = made.slot == read.slot && !made.offset && !read.offset &&
                slot->kind == SLOT_WORKSPACE && slot->first_launch == number &&
                slot->last_launch == number + 1 &&
                !uses_slot(reader, made.slot, second->left.buffer) &&
                first->result.dtype == second->left.dtype;
    for (int d = 0; d < 4; d++)
        fits &=
            first->result.sizes[d] == second->left.sizes[d] &&
            (first->result.sizes[d] == 1 || first->result.strides[d] == second->left.strides[d]);
    return fits && operand_count(&first->result) >= LEAST_IMAGE &&
           first->result.sizes[1] >= MAX(first->left.sizes[1], second->result.sizes[1]);
}

/* Only one link after the first may have a window, or the lines made twice would add up. */
static bool joins_convolutions(const LaunchPlan *plan, int head, int number)
{
    const Launch *launches = plan->launches.items;
    if (!hands_on(plan, number - 1))
        return false;
    int64_t written = launches[number].buffers[launches[number].nests->routine->result.buffer].slot;
    int windows = 0;
    for (int i = head; i < number; i++) {
        if (uses_slot(&launches[i], written, -1))
            return false;
        windows += launches[i + 1].nests->routine->right.sizes[2] > 1;
    }
    return windows <= 1;
}

static const Routine *find_stream(const Launch *launch)
{
    const Routine *routine = launch->nest_count ? launch->nests->routine : NULL;
    return routine && launch->buffer_count <= LINK_BUFFER_LIMIT &&
                   routine_allows(routine, METHOD_STREAM)
               ? routine
               : NULL;
}

/* Whether the routine of the later launch may go before all of the earlier one. */
static bool overtakes(const Launch *later, const Launch *earlier)
{
    const Routine *routine = find_stream(later), *other = find_stream(earlier);
    if (!routine || !other ||
        later->buffers[routine->left.buffer].slot != earlier->buffers[other->left.buffer].slot)
        return false;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const RoutineOperand *operand = routine_operand(routine, role);
        for (int i = 0; operand->dtype && i < earlier->buffer_count; i++) {
            if (earlier->buffers[i].slot == later->buffers[operand->buffer].slot &&
                (role == OPERAND_RESULT || earlier->written_buffers >> i & 1))
                return false;
        }
    }
    return true;
}

static bool joins_products(const LaunchPlan *plan, int head, int number)
{
    bool joins = true;
    for (int i = head; joins && i < number; i++)
        joins = overtakes(&plan->launches.items[number], &plan->launches.items[i]);
    return joins;
}

void chains_find(LaunchPlan *plan)
{
    for (int i = 0, head = 0; i < plan->launches.count; i++) {
        plan->launches.items[i].follower_count = 0;
        if (i > 0 && i - head < CHAIN_LIMIT &&
            (joins_convolutions(plan, head, i) || joins_products(plan, head, i)))
            plan->launches.items[head].follower_count++;
        else
            head = i;
    }
}

int chains_end(const LaunchPlan *plan, int launch)
{
    for (int head = MAX(launch - CHAIN_LIMIT + 1, 0); head <= launch && head < plan->launches.count;
         head++) {
        if (head + plan->launches.items[head].follower_count > launch)
            return head + plan->launches.items[head].follower_count;
    }
    return launch;
}
