#include "codegen/launch/offload.h"

#include "codegen/launch/mirror.h"

struct Offload {
    const CudaModule *module;
    Gpu *gpu;
    Mirror mirror;
    VEC(void *) arguments;

    bool replays;
    int64_t serials; /* that have been given to plans */
    int64_t loaded;  /* the serial of the plan that the rest is about, or 0 */
    int launch_count;
    bool has_run; /* all of it at once */
    GpuReplay *replay;
};

Offload *offload_open(const char *modules, bool replays, Diagnostic *diagnostic)
{
    const CudaModule *module = cuda_module_load(modules, diagnostic);
    Gpu *gpu = module ? module->open(diagnostic) : NULL;
    if (!gpu)
        return NULL;
    Offload *offload = NEW(Offload, 1);
    *offload = (Offload){module, gpu, {gpu}, .replays = replays};
    return offload;
}

void offload_close(Offload *offload)
{
    offload->gpu->drop_replay(offload->gpu, offload->replay);
    offload->module->close(offload->gpu);
    mirror_free(&offload->mirror);
    vec_free(&offload->arguments);
    free(offload);
}

Gpu *offload_gpu(const Offload *offload)
{
    return offload->gpu;
}

static bool enqueue_nest(Offload *offload, Launch *launch, const LaunchNest *nest,
                         Diagnostic *diagnostic)
{
    int stage = 0;
    offload->arguments.count = 0;
    for (int i = 0; i < launch->buffer_count; i++)
        vec_push(&offload->arguments, &launch->arguments.buffers[i]);
    for (int i = 0; i < launch->parameter_count; i++)
        vec_push(&offload->arguments, &launch->arguments.parameters[i]);
    vec_push(&offload->arguments, &launch->gpu_fault);
    vec_push(&offload->arguments, &offload->mirror.scratch);
    vec_push(&offload->arguments, &stage);
    for (; stage < nest->stage_count; stage++) {
        if (!offload->gpu->launch(offload->gpu, nest->code.gpu, &nest->shape,
                                  offload->arguments.items, diagnostic))
            return false;
    }
    return true;
}

static bool enqueue(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    bool ok = true;
    for (Launch *launch = launches; ok && launch < launches + count; launch++) {
        for (const LaunchNest *nest = launch->nests;
             ok && nest < launch->nests + launch->nest_count; nest++)
            ok = nest->routine ? machine->library->run(nest->prepared, launch->arguments.buffers,
                                                       NULL, diagnostic)
                               : enqueue_nest(machine->offload, launch, nest, diagnostic);
    }
    return ok;
}

/* A capture must be ended even if what it holds has failed. */
static bool capture(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload->gpu;
    double start = clock_ms();
    if (!gpu->begin_capture(gpu, diagnostic))
        return false;
    bool is_whole = enqueue(machine, launches, count, diagnostic);
    GpuReplay *replay = gpu->end_capture(gpu, is_whole ? diagnostic : &(Diagnostic){0});
    if (is_whole)
        machine->offload->replay = replay;
    else
        gpu->drop_replay(gpu, replay);
    machine->statistics.compile_ms += clock_ms() - start;
    return machine->offload->replay;
}

static bool can_fault(const Launch *launches, int count)
{
    for (int i = 0; i < count; i++) {
        if (launches[i].fault_count)
            return true;
    }
    return false;
}

static bool clear_faults(Gpu *gpu, const Launch *launches, int count, Diagnostic *diagnostic)
{
    int32_t *zeros = NEW(int32_t, count);
    bool ok = !can_fault(launches, count) || gpu->upload(gpu, launches->gpu_fault, zeros,
                                                         sizeof *zeros * (size_t)count, diagnostic);
    free(zeros);
    return ok;
}

/* The launches after a fault have run too, but it is the first that counts. */
static bool check_faults(Gpu *gpu, const Launch *launches, int count, Diagnostic *diagnostic)
{
    if (!can_fault(launches, count))
        return true;
    int32_t *faults = NEW(int32_t, count);
    bool ok =
        gpu->download(gpu, faults, launches->gpu_fault, sizeof *faults * (size_t)count, diagnostic);
    for (int i = 0; ok && i < count; i++)
        ok = launch_check_fault(&launches[i], faults[i], diagnostic);
    free(faults);
    return ok;
}

static bool run_bound(Machine *machine, Launch *launches, int count, GpuReplay *replay,
                      Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload->gpu;
    double start = clock_ms(), ms = 0;
    bool ok = clear_faults(gpu, launches, count, diagnostic) && gpu->start_timer(gpu, diagnostic) &&
              (replay ? gpu->replay(gpu, replay, diagnostic)
                      : enqueue(machine, launches, count, diagnostic)) &&
              gpu->stop_timer(gpu, &ms, diagnostic) &&
              check_faults(gpu, launches, count, diagnostic);
    machine->statistics.copy_ms += clock_ms() - start - ms;
    return ok;
}

bool offload_load(Offload *offload, LaunchPlan *plan, Diagnostic *diagnostic)
{
    if (!plan->gpu_serial)
        plan->gpu_serial = ++offload->serials;
    if (plan->gpu_serial == offload->loaded)
        return true;
    offload->gpu->drop_replay(offload->gpu, offload->replay);
    offload->replay = NULL;
    offload->has_run = false;
    offload->launch_count = plan->launches.count;
    offload->loaded = mirror_bind(&offload->mirror, plan, diagnostic) ? plan->gpu_serial : 0;
    return offload->loaded;
}

/* A run with no plan of its own is slow for its copies, so those count in its time. */
bool offload_copy(Machine *machine, const LaunchPlan *plan, Direction direction,
                  Diagnostic *diagnostic)
{
    const Mirror *mirror = &machine->offload->mirror;
    Gpu *gpu = mirror->gpu;
    double start = clock_ms();
    bool ok = true;
    for (int i = 0; ok && i < plan->slots.count; i++) {
        const PlanSlot *slot = &plan->slots.items[i];
        if (slot->kind == SLOT_CONSTANT || slot->kind == SLOT_WORKSPACE)
            continue;
        if (direction == TO_GPU && slot->is_read)
            ok = gpu->upload(gpu, mirror->block + mirror->starts.items[i], slot->bytes, slot->size,
                             diagnostic);
        else if (direction == FROM_GPU && slot->is_written)
            ok = gpu->download(gpu, slot->bytes, mirror->block + mirror->starts.items[i],
                               slot->size, diagnostic);
    }
    machine->statistics.copy_ms += machine->statistics.was_planned ? clock_ms() - start : 0;
    return ok;
}

bool offload_launch(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    Offload *offload = machine->offload;
    if (count < offload->launch_count)
        return run_bound(machine, launches, count, NULL, diagnostic);
    if (offload->replays && offload->has_run && !offload->replay &&
        !capture(machine, launches, count, diagnostic))
        return false;
    return offload->has_run = run_bound(machine, launches, count, offload->replay, diagnostic);
}
