#include "codegen/runtime/spending.h"

#include "ir/pages.h"

static void count_arguments(Datum datum, Map *readers)
{
    if (datum.kind == DATUM_TENSOR)
        map_insert(readers, &datum.tensor->storage->bytes, sizeof(char *))->number++;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        count_arguments(datum.list->items[i], readers);
}

static MapEntry *readers_of(Map *readers, const LaunchPlan *plan, SlotOffset buffer)
{
    return map_insert(readers, &plan->slots.items[buffer.slot].bytes, sizeof(char *));
}

static void count_accesses(const LaunchPlan *plan, const Dispatch *dispatch, const Launch *launch,
                           Map *readers)
{
    FOR_EACH (nest, &dispatch->kernel.nests) {
        for (int role = 0; nest->routine && role < OPERAND_COUNT; role++) {
            const RoutineOperand *operand = routine_operand(nest->routine, role);
            if (operand->dtype)
                readers_of(readers, plan, launch->buffers[operand->buffer])->number++;
        }
        FOR_EACH (step, &nest->steps) {
            if (step_has_access(step))
                readers_of(readers, plan, launch->buffers[step->slot])->number++;
        }
    }
}

/* Work on weights alone has been done by now. */
static void drop_unread(const Map *tensors, const Map *readers)
{
    MAP_FOR_EACH (entry, tensors) {
        const Storage *storage = ((const Tensor *)entry->pointer)->storage;
        if (storage->bytes && !map_find(readers, &storage->bytes, sizeof(char *)))
            pages_let_go(storage->bytes, storage->size);
    }
}

/* Other executors compile the same call again, in other ways. */
void spend_weights(Session *session, const Call *call)
{
    Machine *machine = &session->model.machine;
    if (!machine->library_session || !machine->library->adopt || session->model.plans.count != 1 ||
        settings_executor(&session->job.pipeline.settings) != EXECUTOR_LEGACY)
        return;
    const LaunchPlan *plan = session->model.plans.items->plan;
    if (plan->launches.count != session->runner.recorded.count) /* which are its origins */
        return;
    Map readers = {0}; /* by the address of a storage's bytes */
    for (int i = 0; i < call->count; i++) {
        if (session_takes_input(session, i))
            count_arguments(call->arguments[i], &readers);
    }
    FOR_EACH (launch, &plan->launches)
        count_accesses(plan, launch->origin, launch, &readers);
    FOR_EACH (output, &plan->outputs)
        readers_of(&readers, plan, (SlotOffset){output->slot})->number++;
    drop_unread(&session->job.program->tensors, &readers);
    FOR_EACH (launch, &plan->launches) {
        for (const LaunchNest *nest = launch->nests; nest < launch->nests + launch->nest_count;
             nest++) {
            if (!nest->routine || !nest->routine->is_packed)
                continue;
            SlotOffset weight = launch->buffers[nest->routine->right.buffer];
            const PlanSlot *slot = &plan->slots.items[weight.slot];
            if (slot->kind == SLOT_CONSTANT && readers_of(&readers, plan, weight)->number == 1)
                machine->library->adopt(machine->library_session, slot->bytes + weight.offset);
        }
    }
    map_free(&readers);
}
