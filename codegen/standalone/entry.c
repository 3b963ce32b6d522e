/* The functions of an exported library. irbuild links this with the kernels, the image and the
 * weights, and gives the functions the library's own names. */
#include "codegen/launch/machine.h"
#include "codegen/launch/share.h"
#include "codegen/launch/threads.h"
#include "codegen/standalone/cpu.h"
#include "codegen/standalone/crew.h"
#include "codegen/standalone/image.h"
#include "codegen/standalone/inputs.h"
#include "codegen/standalone/outputs.h"
#include "codegen/standalone/own_routines.h"

/* Routines are prepared for exact sizes, and those of old calls would else fill the memory. */
enum { REFIT_LIMIT = 64 };

extern const struct {
    const char *image;         /* the CPU's level, the interface, and the plans */
    NestFunction *functions[]; /* one for each nest that is no routine, in the plans' order */
} irscope_standalone_code;
extern const char *const irscope_standalone_weights;
extern const Library irscope_library;

struct Standalone {
    Arena arena;
    Interface interface;
    VEC(LaunchPlan) plans;
    Machine machine;
    Crew *crew;
    int threads;
    bool is_spoilt; /* memory ran out in the middle of something */
    int last_plan, refits;

    IrscopeArray *arrays; /* by port */
    VEC(char *) tensors;
    uint64_t seed; /* the bytes of the last of those */
    NumberList numbers;
    OutputBlocks blocks;
};

static _Thread_local Diagnostic last_error;

#pragma GCC visibility push(default)
IrscopeStatus irscope_standalone_open(Standalone **model, int threads);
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
    NestFunction *const *function = irscope_standalone_code.functions;
    int count;
    image_pass(image, &count, sizeof count);
    vec_extend(&model->plans, count);
    FOR_EACH (plan, &model->plans) {
        image_pass_plan(image, plan);
        FOR_EACH (launch, &plan->launches) {
            for (int i = 0; i < launch->nest_count; i++)
                launch->nests[i].code.cpu = launch->nests[i].routine ? NULL : *function++;
        }
    }
    forget_routines(model);
}

static bool load(void *state)
{
    static const Backend backend = {
        .share = threads_share, .count_threads = threads_offered, .set_threads = threads_offer};
    Standalone *model = state;
    Image image = {irscope_standalone_code.image + sizeof(int), irscope_standalone_weights,
                   &model->arena};
    model->machine = (Machine){&backend, &irscope_library};
    model->crew = crew_new(model->threads);
    image_pass_interface(&image, &model->interface);
    read_plans(model, &image);
    model->arrays = ARENA_NEW(&model->arena, IrscopeArray, model->interface.ports.count);
    for (int i = 0; i < model->interface.ports.count; i++) {
        const Port *port = &model->interface.ports.items[i];
        IrscopeArray *array = &model->arrays[i];
        *array = port_example(port);
        if (port->kind == PORT_STATE)
            array->data = arena_copy(&model->arena, port->initial, array_bytes(array));
    }
    return true;
}

IrscopeStatus irscope_standalone_open(Standalone **model, int threads)
{
    int level;
    memcpy(&level, irscope_standalone_code.image, sizeof level);
    if (model)
        *model = NULL;
    if (!model || threads < 0)
        return FAIL(IRSCOPE_BAD_ARGUMENT, "%s",
                    model ? "the number of threads is negative" : "the model's address is NULL");
    if (cpu_level() < level)
        return FAIL(IRSCOPE_OLD_CPU, "the library needs an x86-64-v%d CPU, and this is x86-64-v%d",
                    level, cpu_level());
    Standalone *opened = calloc(1, sizeof *opened);
    if (!opened)
        return NO_MEMORY;
    packed_weights_hold();
    opened->threads = threads;
    if (!memory_attempt(load, opened, &opened->is_spoilt)) {
        irscope_standalone_close(opened);
        return NO_MEMORY;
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
    }
    if (plan->has_new_routines && ++model->refits > REFIT_LIMIT)
        forget_routines(model);
    if (!outputs_provide(&model->blocks, plan, model->arrays, model->interface.ports.count) ||
        !machine_reserve(&model->machine, plan, &last_error))
        return NO_MEMORY;
    bool ran = machine_run(&model->machine, plan, &last_error);
    model->seed = seed_after(model->seed);
    if (!ran)
        return has_faulted(plan) ? IRSCOPE_BAD_DATA : IRSCOPE_NO_MEMORY;
    return outputs_collect(&model->blocks, plan, outputs) ? IRSCOPE_OK : NO_MEMORY;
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
    crew_lead(model->crew);
    bool is_done = memory_attempt(serve, &request, &model->is_spoilt);
    crew_lead(NULL);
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
    machine_free(&model->machine);
    crew_free(model->crew);
    packed_weights_release();
    FOR_EACH (plan, &model->plans)
        launch_plan_free(plan);
    vec_free(&model->plans);
    vec_free(&model->interface.ports);
    vec_free(&model->tensors);
    vec_free(&model->numbers);
    outputs_free(&model->blocks);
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

const StandaloneFunctions irscope_exported = {irscope_standalone_open,  irscope_standalone_run,
                                              irscope_standalone_error, irscope_standalone_close,
                                              irscope_standalone_seed,  describe};
