#include "codegen/runtime/offload.h"

#include "codegen/cuda/source.h"
#include "codegen/runtime/mirror.h"

struct Executable {
    GpuFunction **functions; /* by nest */
};

struct Offload {
    const CudaModule *module;
    Gpu *gpu;
    Mirror mirror;
    Arena arena;
    VEC(void *) arguments;
    double overhead_ms;

    bool replays;
    int tape_length; /* of the one that is loaded */
    bool has_run;    /* all of it at once */
    GpuReplay *replay;
};

Offload *offload_open(bool replays, Diagnostic *diagnostic)
{
    const CudaModule *module = cuda_module_load(diagnostic);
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
    arena_free(&offload->arena);
    vec_free(&offload->arguments);
    free(offload);
}

Gpu *offload_gpu(const Offload *offload)
{
    return offload->gpu;
}

double offload_overhead_ms(const Offload *offload)
{
    return offload->overhead_ms;
}

const Executable *offload_compile(Offload *offload, const Kernel *kernel, Diagnostic *diagnostic)
{
    Gpu *gpu = offload->gpu;
    Buffer text = {0};
    buffer_puts(&text, cuda_prelude());
    cuda_print_kernel(kernel, NULL, &text);
    GpuProgram *program = gpu->compile(gpu, text.data, diagnostic);
    Executable executable = {ARENA_NEW(&offload->arena, GpuFunction *, kernel->nests.count)};
    bool ok = program;
    for (int i = 0; ok && i < kernel->nests.count; i++) {
        kernel_name_nest(kernel, i, &text);
        ok = kernel->nests.items[i].routine ||
             (executable.functions[i] = gpu->find(gpu, program, text.data, diagnostic));
    }
    buffer_free(&text);
    return ok ? arena_copy(&offload->arena, &executable, sizeof executable) : NULL;
}

static bool enqueue_nest(Offload *offload, Launch *launch, int nest, Diagnostic *diagnostic)
{
    const Kernel *kernel = &launch->kernel;
    Grid grid = cuda_grid(&kernel->nests.items[nest]);
    GpuShape shape = {{grid.blocks[0], grid.blocks[1], 1}, {grid.threads[0], grid.threads[1], 1}};
    int stage = 0;
    offload->arguments.count = 0;
    for (int i = 0; i < kernel->buffers.count; i++)
        vec_push(&offload->arguments, &launch->arguments.buffers[i]);
    for (int i = 0; i < kernel->parameters.count; i++)
        vec_push(&offload->arguments, &launch->arguments.parameters[i]);
    vec_push(&offload->arguments, &launch->gpu_fault);
    vec_push(&offload->arguments, &offload->mirror.scratch);
    vec_push(&offload->arguments, &stage);
    for (; grid.blocks[0] && grid.blocks[1] && stage < grid.stage_count; stage++) {
        if (!offload->gpu->launch(offload->gpu, launch->executable->functions[nest], &shape,
                                  offload->arguments.items, diagnostic))
            return false;
    }
    return true;
}

static bool enqueue(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    bool ok = true;
    for (Launch *launch = launches; ok && launch < launches + count; launch++) {
        for (int i = 0; ok && i < launch->kernel.nests.count; i++)
            ok = launch->routines[i]
                     ? machine->library->run(launch->routines[i], launch->arguments.buffers, NULL,
                                             diagnostic)
                     : enqueue_nest(machine->offload, launch, i, diagnostic);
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
    machine->compile_ms += clock_ms() - start;
    return machine->offload->replay;
}

static bool can_fault(const Launch *launches, int count)
{
    for (int i = 0; i < count; i++) {
        if (launches[i].kernel.faults.count)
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
    machine->offload->overhead_ms += clock_ms() - start - ms;
    return ok;
}

bool offload_load(Offload *offload, Launch *launches, int count, const Storage *workspace,
                  Diagnostic *diagnostic)
{
    offload->gpu->drop_replay(offload->gpu, offload->replay);
    offload->replay = NULL;
    offload->has_run = false;
    offload->tape_length = count;
    return mirror_bind(&offload->mirror, launches, count, workspace, diagnostic);
}

bool offload_run(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    Offload *offload = machine->offload;
    if (count == 0)
        return true;
    if (!launches->gpu_fault)
        return offload_load(offload, launches, count, NULL, diagnostic) &&
               run_bound(machine, launches, count, NULL, diagnostic) &&
               mirror_fetch_written(&offload->mirror, diagnostic);
    if (count < offload->tape_length)
        return run_bound(machine, launches, count, NULL, diagnostic);
    if (offload->replays && offload->has_run && !offload->replay &&
        !capture(machine, launches, count, diagnostic))
        return false;
    return offload->has_run = run_bound(machine, launches, count, offload->replay, diagnostic);
}

bool offload_fetch(Offload *offload, const Storage *storage, Diagnostic *diagnostic)
{
    return mirror_fetch(&offload->mirror, storage, diagnostic);
}
