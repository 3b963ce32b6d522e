/* The device of a library for the CPU. */
#include "codegen/launch/share.h"
#include "codegen/launch/threads.h"
#include "codegen/standalone/crew.h"
#include "codegen/standalone/outputs.h"
#include "codegen/standalone/own_routines.h"

struct StandaloneDevice {
    Crew *crew;
};

extern const Library irscope_library;

const IrscopeStatus device_failure = IRSCOPE_NO_MEMORY;
const StandaloneTransport *const device_transport = NULL;

bool device_open(Standalone *model, Image *rest, int number)
{
    static const Backend backend = {
        .share = threads_share, .count_threads = threads_offered, .set_threads = threads_offer};
    (void)rest;
    model->machine = (Machine){&backend, &irscope_library};
    model->device = ARENA_NEW(&model->arena, StandaloneDevice, 1);
    packed_weights_hold();
    model->device->crew = crew_new(number);
    NestFunction *const *function = irscope_standalone_code.functions;
    FOR_EACH (plan, &model->plans) {
        FOR_EACH (launch, &plan->launches) {
            for (int i = 0; i < launch->nest_count; i++)
                launch->nests[i].code.cpu = launch->nests[i].routine ? NULL : *function++;
        }
    }
    return true;
}

void device_close(Standalone *model)
{
    machine_free(&model->machine);
    FOR_EACH (block, &model->blocks)
        free(block->bytes);
    if (model->device) {
        crew_free(model->device->crew);
        packed_weights_release();
    }
}

void device_enter(Standalone *model)
{
    crew_lead(model->device->crew);
}

void device_leave(Standalone *model)
{
    (void)model;
    crew_lead(NULL);
}

bool device_reserve(Standalone *model, DeviceBlock *block, size_t size)
{
    if (!block->bytes || block->size < size) {
        free(block->bytes);
        *block = (DeviceBlock){memory_allocate_block(MAX(size, 1)), size};
    }
    return block->bytes || diagnose(model->diagnostic, "there is not enough memory");
}

char *device_keep(Standalone *model, const char *bytes, size_t size)
{
    return arena_copy(&model->arena, bytes, size);
}

bool device_gather(Standalone *model, const IrscopeArray *to, const PlanSlot *slot,
                   const DLTensor *tensor)
{
    (void)model;
    outputs_gather(to->data, slot->bytes, tensor);
    return true;
}
