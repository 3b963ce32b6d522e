/* The device of a library for a GPU. All its work goes on the caller's stream. */
#include "codegen/launch/offload.h"
#include "codegen/standalone/outputs.h"

struct StandaloneDevice {
    Gpu *gpu;
    Map programs; /* by their keys */
    GpuFunction *gather;
    DeviceBlocks sent; /* by input */
};

extern const CudaModule irscope_cuda;
/* irbuild defines it, as NULL if no plan has a routine. */
extern const Library *const irscope_standalone_routines;

__attribute__((visibility("default"))) void irscope_standalone_stream(Standalone *model,
                                                                      void *stream);

const IrscopeStatus device_failure = IRSCOPE_GPU_FAILED;

static GpuFunction *find_function(Standalone *model, BuiltFunction function)
{
    Gpu *gpu = model->device->gpu;
    MapEntry *program = map_insert(&model->device->programs, function.key, strlen(function.key));
    if (!program->pointer)
        program->pointer = gpu->compile(gpu, function.key, model->diagnostic);
    return program->pointer
               ? gpu->find(gpu, (GpuProgram *)program->pointer, function.name, model->diagnostic)
               : NULL;
}

static bool link_plan(Standalone *model, LaunchPlan *plan, Image *rest)
{
    FOR_EACH (launch, &plan->launches) {
        for (LaunchNest *nest = launch->nests; nest < launch->nests + launch->nest_count; nest++) {
            BuiltFunction function;
            if (nest->routine)
                continue;
            image_pass_function(rest, &function);
            if (!(nest->code.gpu = find_function(model, function)))
                return false;
        }
    }
    return !plan_needs_gather(plan) || model->device->gather ||
           (model->device->gather = find_function(model, (BuiltFunction){GATHER, GATHER}));
}

bool device_open(Standalone *model, Image *rest, int number)
{
    Machine *machine = &model->machine;
    *machine = (Machine){.library = irscope_standalone_routines, .borrows_stream = true};
    if (!(machine->offload = offload_open(&irscope_cuda, number, true, model->diagnostic)))
        return false;
    model->device = ARENA_NEW(&model->arena, StandaloneDevice, 1);
    model->device->gpu = offload_gpu(machine->offload);
    bool ok = true;
    device_enter(model);
    FOR_EACH (plan, &model->plans)
        ok = ok && link_plan(model, plan, rest);
    device_leave(model);
    return ok;
}

/* Closing the GPU releases the blocks. */
void device_close(Standalone *model)
{
    machine_free(&model->machine);
    if (model->device) {
        map_free(&model->device->programs);
        vec_free(&model->device->sent);
    }
}

void device_enter(Standalone *model)
{
    model->device->gpu->enter(model->device->gpu);
}

void device_leave(Standalone *model)
{
    model->device->gpu->leave(model->device->gpu);
}

void irscope_standalone_stream(Standalone *model, void *stream)
{
    if (model)
        model->machine.stream = stream;
}

/* The stream is borrowed so that a capture of it is refused, and not spoilt. */
bool device_reserve(Standalone *model, DeviceBlock *block, size_t size)
{
    Gpu *gpu = model->device->gpu;
    if (block->bytes && size <= block->size)
        return true;
    char *bytes = gpu->borrow_stream(gpu, model->machine.stream, model->diagnostic)
                      ? gpu->allocate(gpu, size, model->diagnostic)
                      : NULL;
    if (bytes) {
        gpu->release(gpu, block->bytes);
        *block = (DeviceBlock){bytes, size};
    }
    return gpu->return_stream(gpu, bytes ? model->diagnostic : &(Diagnostic){0}) && bytes;
}

char *device_keep(Standalone *model, const char *bytes, size_t size)
{
    Gpu *gpu = model->device->gpu;
    device_enter(model);
    char *copy = gpu->allocate(gpu, size, model->diagnostic);
    bool ok = copy && gpu->upload(gpu, copy, bytes, size, model->diagnostic);
    device_leave(model);
    return ok ? copy : NULL;
}

static bool launch_gather(Standalone *model, void *to, const char *from, const DLTensor *tensor,
                          int64_t count)
{
    enum { BLOCK = 256, BLOCK_LIMIT = 1 << 20 };
    Gpu *gpu = model->device->gpu;
    int width = tensor->dtype.bits / 8, rank = tensor->ndim;
    int64_t layout[2][IRSCOPE_MOST_DIMENSIONS] = {0};
    memcpy(layout[0], tensor->shape, sizeof(int64_t) * (size_t)rank);
    memcpy(layout[1], tensor->strides, sizeof(int64_t) * (size_t)rank);
    GpuShape shape = {{MIN((count + BLOCK - 1) / BLOCK, BLOCK_LIMIT), 1, 1}, {BLOCK, 1, 1}};
    bool ok = gpu->borrow_stream(gpu, model->machine.stream, model->diagnostic) &&
              gpu->launch(gpu, model->device->gather, &shape,
                          (void *[]){&to, &from, &count, &width, &rank, layout}, model->diagnostic);
    return gpu->return_stream(gpu, ok ? model->diagnostic : &(Diagnostic){0}) && ok;
}

bool device_gather(Standalone *model, const IrscopeArray *to, const PlanSlot *slot,
                   const DLTensor *tensor)
{
    size_t size = array_bytes(to);
    const char *from = slot->bytes + tensor->byte_offset;
    if (slot->is_on_gpu && is_row_major(tensor))
        return offload_copy(&model->machine, to->data, from, size, WITHIN_GPU, model->diagnostic);
    if (slot->is_on_gpu)
        return launch_gather(model, to->data, from, tensor,
                             (int64_t)(size / array_width(to->dtype)));
    char *dense = NEW(char, size); /* of a constant */
    outputs_gather(dense, slot->bytes, tensor);
    bool ok = offload_copy(&model->machine, to->data, dense, size, TO_GPU, model->diagnostic);
    free(dense);
    return ok;
}

static bool send(Standalone *model, int input, IrscopeArray *array)
{
    DeviceBlocks *sent = &model->device->sent;
    size_t size = array_bytes(array);
    vec_extend(sent, input + 1);
    device_enter(model);
    bool ok = device_reserve(model, &sent->items[input], size) &&
              offload_copy(&model->machine, sent->items[input].bytes, array->data, size, TO_GPU,
                           model->diagnostic);
    device_leave(model);
    array->data = sent->items[input].bytes;
    return ok;
}

static bool fetch(Standalone *model, void *to, const IrscopeArray *array)
{
    return offload_copy(&model->machine, to, array->data, array_bytes(array), FROM_GPU,
                        model->diagnostic);
}

static bool wait(Standalone *model)
{
    device_enter(model);
    bool ok = model->device->gpu->wait(model->device->gpu, false, model->diagnostic);
    device_leave(model);
    return ok;
}

const StandaloneTransport *const device_transport = &(StandaloneTransport){send, fetch, wait};
