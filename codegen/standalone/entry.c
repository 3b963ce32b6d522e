/* The functions of an exported library. irbuild links this with the kernels, the image and the
 * weights, and gives the functions the library's own names. */
#include "codegen/standalone/cpu.h"
#include "codegen/standalone/inputs.h"
#include "codegen/standalone/outputs.h"

/* Routines are prepared for exact sizes, and those of old calls would else fill the memory. */
enum { REFIT_LIMIT = 64 };

static _Thread_local Diagnostic last_error;

#pragma GCC visibility push(default)
IrscopeStatus irscope_standalone_open(Standalone **model, int number);
IrscopeStatus irscope_standalone_run(Standalone *model, const IrscopeArray *inputs, int input_count,
                                     IrscopeArray *outputs, int output_count);
const char *irscope_standalone_error(void);
void irscope_standalone_close(Standalone *model);
void irscope_standalone_seed(Standalone *model, uint64_t seed);
extern const StandaloneFunctions irscope_exported;
#pragma GCC visibility pop

#define FAIL(status, ...) (diagnose(&last_error, __VA_ARGS__), status)
#define NO_MEMORY FAIL(IRSCOPE_NO_MEMORY, "there is not enough memory")

static void forget_routines(Standalone *model)
{
    machine_drop_routines(&model->machine);
    model->refits = 0;
    FOR_EACH (plan, &model->plans) {
        plan->has_new_routines = true;
        FOR_EACH (launch, &plan->launches) {
            for (int i = 0; i < launch->nest_count; i++)
                launch->nests[i].prepared = NULL;
        }
    }
}

static void read_plans(Standalone *model, Image *image)
{
    int count;
    image_pass(image, &count, sizeof count);
    vec_extend(&model->plans, count);
    FOR_EACH (plan, &model->plans)
        image_pass_plan(image, plan);
    forget_routines(model);
}

typedef struct {
    Standalone *model;
    int number; /* of threads, or of the GPU */
} Opening;

static bool load(void *state)
{
    const Opening *opening = state;
    Standalone *model = opening->model;
    Image image = {irscope_standalone_code.image + sizeof(int), irscope_standalone_weights,
                   &model->arena};
    image_pass_interface(&image, &model->interface);
    read_plans(model, &image);
    bool ok = device_open(model, &image, opening->number);
    model->arrays = ARENA_NEW(&model->arena, IrscopeArray, model->interface.ports.count);
    for (int i = 0; ok && i < model->interface.ports.count; i++) {
        const Port *port = &model->interface.ports.items[i];
        IrscopeArray *array = &model->arrays[i];
        *array = port_example(port);
        if (port->kind == PORT_STATE)
            ok = (array->data = device_keep(model, port->initial, array_bytes(array))) ||
                 !array_bytes(array);
    }
    return ok;
}

IrscopeStatus irscope_standalone_open(Standalone **model, int number)
{
    int level;
    memcpy(&level, irscope_standalone_code.image, sizeof level);
    if (!model)
        return FAIL(IRSCOPE_BAD_ARGUMENT, "the model's address is NULL");
    *model = NULL;
    if (number < 0)
        return FAIL(IRSCOPE_BAD_ARGUMENT, "the number of %s is negative",
                    device_transport ? "the GPU" : "threads");
    if (cpu_level() < level)
        return FAIL(IRSCOPE_OLD_CPU, "the library needs an x86-64-v%d CPU, and this is x86-64-v%d",
                    level, cpu_level());
    Standalone *opened = calloc(1, sizeof *opened);
    if (!opened)
        return NO_MEMORY;
    opened->diagnostic = &last_error;
    if (!memory_attempt(load, &(Opening){opened, number}, &opened->is_spoilt)) {
        IrscopeStatus status = opened->is_spoilt ? NO_MEMORY : device_failure;
        irscope_standalone_close(opened);
        return status;
    }
    *model = opened;
    return IRSCOPE_OK;
}

static IrscopeStatus fit_plan(Standalone *model)
{
    for (int tried = 0; tried < model->plans.count; tried++) {
        PlanFit fit = launch_plan_fit(&model->plans.items[model->last_plan], &model->numbers);
        if (fit != FIT_REFUSED)
            return fit == FIT_DONE ? IRSCOPE_OK : NO_MEMORY;
        model->last_plan = (model->last_plan + 1) % model->plans.count;
    }
    return inputs_refuse(&model->interface, model->arrays, &last_error);
}

static bool has_faulted(const LaunchPlan *plan)
{
    FOR_EACH (launch, &plan->launches) {
        if (launch->arguments.fault)
            return true;
    }
    return false;
}

static IrscopeStatus run_plan(Standalone *model, LaunchPlan *plan, IrscopeArray *outputs)
{
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_INPUT)
            slot->bytes = model->tensors.items[slot->start];
        if (slot->kind == SLOT_INPUT || slot->kind == SLOT_OUTPUT)
            slot->is_on_gpu = model->machine.offload &&
                              (slot->kind == SLOT_OUTPUT || slot->bytes != (char *)&model->seed);
    }
    FOR_EACH (launch, &plan->launches)
        launch->arguments.fault = 0;
    if (plan->has_new_routines && ++model->refits > REFIT_LIMIT && !model->machine.offload)
        forget_routines(model);
    if (!outputs_provide(model, plan))
        return device_failure;
    bool ran = machine_run(&model->machine, plan, &last_error);
    model->seed = seed_after(model->seed);
    if (!ran)
        return has_faulted(plan) ? IRSCOPE_BAD_DATA : device_failure;
    return outputs_collect(model, plan, outputs) ? IRSCOPE_OK : device_failure;
}

typedef struct {
    Standalone *model;
    const IrscopeArray *inputs;
    IrscopeArray *outputs;
    IrscopeStatus status;
} Request;

static bool serve(void *state)
{
    Request *request = state;
    Standalone *model = request->model;
    model->tensors.count = 0;
    for (int i = 0, given = 0; i < model->interface.ports.count; i++) {
        PortKind kind = model->interface.ports.items[i].kind;
        if (kind != PORT_STATE)
            model->arrays[i] = request->inputs[given++];
        if (kind == PORT_STATE || kind == PORT_TENSOR)
            vec_push(&model->tensors, model->arrays[i].data);
    }
    vec_push(&model->tensors, (char *)&model->seed);
    IrscopeStatus status =
        inputs_check(&model->interface, model->arrays, &model->numbers, &last_error);
    status = status ? status : fit_plan(model);
    request->status =
        status ? status : run_plan(model, &model->plans.items[model->last_plan], request->outputs);
    return true;
}

IrscopeStatus irscope_standalone_run(Standalone *model, const IrscopeArray *inputs, int input_count,
                                     IrscopeArray *outputs, int output_count)
{
    if (!model)
        return FAIL(IRSCOPE_BAD_ARGUMENT, "the model is NULL");
    const Interface *interface = &model->interface;
    if (input_count != interface->input_count || output_count != interface->output_count)
        return FAIL(IRSCOPE_BAD_ARGUMENT,
                    "the counts of inputs and outputs must be %d and %d, not %d and %d",
                    interface->input_count, interface->output_count, input_count, output_count);
    if ((input_count && !inputs) || (output_count && !outputs))
        return FAIL(IRSCOPE_BAD_ARGUMENT, "the %s are NULL", outputs ? "inputs" : "outputs");
    if (model->is_spoilt)
        return FAIL(IRSCOPE_NO_MEMORY,
                    "the model ran out of memory before, and can only be closed");
    Request request = {model, inputs, outputs};
    model->diagnostic = &last_error;
    device_enter(model);
    bool is_done = memory_attempt(serve, &request, &model->is_spoilt);
    device_leave(model);
    return is_done ? request.status : NO_MEMORY;
}

const char *irscope_standalone_error(void)
{
    return last_error.message;
}

void irscope_standalone_close(Standalone *model)
{
    if (!model)
        return;
    device_close(model);
    FOR_EACH (plan, &model->plans)
        launch_plan_free(plan);
    vec_free(&model->plans);
    vec_free(&model->interface.ports);
    vec_free(&model->tensors);
    vec_free(&model->numbers);
    vec_free(&model->blocks);
    arena_free(&model->arena);
    free(model);
}

void irscope_standalone_seed(Standalone *model, uint64_t seed)
{
    if (model)
        model->seed = seed;
}

static const Interface *describe(const Standalone *model)
{
    return &model->interface;
}

static const StandaloneTransport *transport(void)
{
    return device_transport;
}

const StandaloneFunctions irscope_exported = {irscope_standalone_open,
                                              irscope_standalone_run,
                                              irscope_standalone_error,
                                              irscope_standalone_close,
                                              irscope_standalone_seed,
                                              describe,
                                              transport};
