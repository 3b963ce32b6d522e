#include "codegen/launch/model.h"

#include "codegen/launch/gate.h"
#include "codegen/launch/offload.h"

#define NO_MEMORY "out of memory"

bool model_attempt(IrscopeModel *model, bool (*work)(void *state), void *state, IrscopeError *error)
{
    Diagnostic *diagnostic = model->diagnostic;
    bool was_spoilt = model->is_spoilt;
    gate_enter();
    bool is_done = !was_spoilt && memory_attempt(work, state, &model->is_spoilt);
    gate_leave();
    if (is_done)
        return true;
    if (was_spoilt)
        diagnose(diagnostic, "the model ran out of memory before, and can only be freed");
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

LaunchPlan *model_find_plan(IrscopeModel *model)
{
    const Buffer *kind = &model->arguments.kind;
    FOR_EACH (each, &model->plans) {
        OfferedPlan offered = *each;
        if (offered.kind_length != kind->length ||
            memcmp(offered.kind, kind->data, kind->length) != 0 ||
            launch_plan_fit(offered.plan, &model->arguments.numbers) != FIT_DONE)
            continue;
        *each = model->plans.items[0];
        model->plans.items[0] = offered;
        return offered.plan;
    }
    return NULL;
}

void model_offer_plan(IrscopeModel *model, LaunchPlan *plan)
{
    const Buffer *kind = &model->arguments.kind;
    FOR_EACH (each, &model->plans) {
        if (each->plan == plan)
            return;
    }
    vec_push(&model->plans,
             (OfferedPlan){plan, arena_copy(&plan->arena, kind->data, kind->length), kind->length});
}

void model_withdraw_plan(IrscopeModel *model, const LaunchPlan *plan)
{
    for (int i = 0; i < model->plans.count; i++) {
        if (model->plans.items[i].plan == plan)
            model->plans.items[i] = vec_pop(&model->plans);
    }
}

/* A result that no kernel makes, a constant say, is copied to its block. */
static bool allocate_result(IrscopeModel *model, PlanSlot *slot, const IrscopeOutputs *outputs)
{
    gate_leave();
    slot->given = outputs->allocate(outputs->state, MAX(slot->size, 1));
    gate_enter();
    if (!slot->given)
        return diagnose(model->diagnostic, "there is not enough memory for an output of %zu bytes",
                        slot->size);
    if (slot->kind == SLOT_OUTPUT)
        slot->bytes = slot->given;
    else if (model->arguments.wants_gpu_outputs)
        return offload_copy(&model->machine, slot->given, slot->bytes, slot->size, TO_GPU,
                            model->diagnostic);
    else
        memcpy(slot->given, slot->bytes, slot->size);
    return true;
}

bool model_run_plan(IrscopeModel *model, LaunchPlan *plan, IrscopeOutputs *outputs)
{
    arguments_locate(&model->arguments, plan);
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
        const PlanSlot *slot = &plan->slots.items[output->slot];
        *tensor = output->tensor;
        tensor->data = slot->given;
        if (slot->kind == SLOT_INPUT ? slot->is_on_gpu : model->arguments.wants_gpu_outputs)
            tensor->device = (DLDevice){kDLCUDA, model->machine.device};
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
    Machine *machine = &model->machine;
    Arguments *arguments = &model->arguments;
    arguments->gpu.is_open = machine->offload;
    if (!arguments_read(arguments, request->inputs, request->count, model->diagnostic))
        return false;
    machine->borrows_stream = arguments->wants_gpu_outputs =
        model->output_place == OUTPUTS_LIKE_INPUTS ? arguments->has_gpu_tensors
                                                   : model->output_place == OUTPUTS_ON_GPU;
    arguments->seed = model->next_seed;
    model->next_seed = request->outputs ? seed_after(model->next_seed) : model->next_seed;
    bool defers = model->defers_next || machine_has_outgrown_routines(machine);
    LaunchPlan *plan = defers ? NULL : model_find_plan(model);
    if (!plan)
        return (!machine->borrows_stream || offload_may_compile(machine, model->diagnostic)) &&
               model->owner->take_call(model, request->outputs);
    machine->statistics.was_planned = true;
    if (request->outputs)
        return model_run_plan(model, plan, request->outputs);
    arguments_locate(arguments, plan);
    return machine_reserve(machine, plan, model->diagnostic);
}

bool irscope_run(IrscopeModel *model, const IrscopeValue *inputs, int count,
                 IrscopeOutputs *outputs, IrscopeError *error)
{
    return model_attempt(model, serve, &(Request){model, inputs, count, outputs}, error);
}

void irscope_seed(IrscopeModel *model, uint64_t seed)
{
    model->next_seed = seed;
}

void irscope_use_stream(IrscopeModel *model, void *stream)
{
    model->machine.stream = stream;
    if (model->machine.offload)
        model->output_place = OUTPUTS_ON_GPU;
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
    vec_free(&model->plans);
    arguments_free(&model->arguments);
    arena_free(&model->outputs);
}

void irscope_free(IrscopeModel *model)
{
    gate_enter();
    if (model)
        model->owner->free(model);
    gate_leave();
}
