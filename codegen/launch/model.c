#include "codegen/launch/model.h"

#define NO_MEMORY "out of memory"

bool model_attempt(IrscopeModel *model, bool (*work)(void *state), void *state, IrscopeError *error)
{
    Diagnostic *diagnostic = model->diagnostic;
    if (model->is_spoilt)
        diagnose(diagnostic, "the model ran out of memory before, and can only be freed");
    else if (memory_attempt(work, state, &model->is_spoilt))
        return true;
    else if (model->is_spoilt)
        diagnose(diagnostic, NO_MEMORY);
    *error = (IrscopeError){diagnostic->position.line, diagnostic->position.column};
    (void)snprintf(error->message, sizeof error->message, "%s", diagnostic->message);
    return false;
}

void *model_allocate(size_t size, IrscopeError *error)
{
    void *block = calloc(1, size);
    if (!block)
        *error = (IrscopeError){.message = NO_MEMORY};
    return block;
}

/* A result that no kernel makes, a constant say, is copied to its block. */
static bool allocate_result(IrscopeModel *model, PlanSlot *slot, const IrscopeOutputs *outputs)
{
    if (!(slot->given = outputs->allocate(outputs->state, MAX(slot->size, 1))))
        return diagnose(model->diagnostic, "there is not enough memory for an output of %zu bytes",
                        slot->size);
    if (slot->kind == SLOT_OUTPUT)
        slot->bytes = slot->given;
    else
        memcpy(slot->given, slot->bytes, slot->size);
    return true;
}

bool model_run_plan(IrscopeModel *model, LaunchPlan *plan, IrscopeOutputs *outputs)
{
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_INPUT)
            slot->given = slot->bytes = model->arguments.tensors.items[slot->start]->storage->bytes;
        else if (slot->is_result && !allocate_result(model, slot, outputs))
            return false;
    }
    if (!machine_run(&model->machine, plan, model->diagnostic))
        return false;
    arena_reset(&model->outputs);
    DLTensor *tensor = ARENA_NEW(&model->outputs, DLTensor, plan->outputs.count);
    outputs->tensors = tensor;
    outputs->count = plan->outputs.count;
    FOR_EACH (output, &plan->outputs) {
        *tensor = output->tensor;
        tensor->data = plan->slots.items[output->slot].given;
        tensor->shape =
            arena_copy(&model->outputs, tensor->shape, 2 * sizeof(int64_t) * (size_t)tensor->ndim);
        tensor->strides = tensor->shape + tensor->ndim;
        tensor++;
    }
    return true;
}

typedef struct {
    IrscopeModel *model;
    const IrscopeValue *inputs;
    int count;
    IrscopeOutputs *outputs; /* NULL to prepare */
} Request;

static bool serve(void *state)
{
    const Request *request = state;
    IrscopeModel *model = request->model;
    if (!arguments_read(&model->arguments, request->inputs, request->count, model->diagnostic))
        return false;
    const Buffer *signature = &model->arguments.signature;
    const MapEntry *known = map_find(&model->plans, signature->data, signature->length);
    if (!known || !known->pointer || model->defers_next)
        return model->owner->take_call(model, request->outputs);
    model->machine.statistics.was_planned = true;
    return !request->outputs ||
           model_run_plan(model, (LaunchPlan *)known->pointer, request->outputs);
}

bool irscope_run(IrscopeModel *model, const IrscopeValue *inputs, int count,
                 IrscopeOutputs *outputs, IrscopeError *error)
{
    return model_attempt(model, serve, &(Request){model, inputs, count, outputs}, error);
}

bool irscope_prepare(IrscopeModel *model, const IrscopeValue *inputs, int count,
                     IrscopeError *error)
{
    return irscope_run(model, inputs, count, NULL, error);
}

IrscopeStatistics irscope_statistics(const IrscopeModel *model)
{
    return model->machine.statistics;
}

void model_close(IrscopeModel *model)
{
    machine_free(&model->machine);
    map_free(&model->plans);
    arguments_free(&model->arguments);
    arena_free(&model->outputs);
}

void irscope_free(IrscopeModel *model)
{
    if (model)
        model->owner->free(model);
}
