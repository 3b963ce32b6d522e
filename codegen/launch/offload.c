#include "codegen/launch/offload.h"

#include "codegen/launch/mirror.h"
#include "codegen/launch/replays.h"

struct Offload {
    const CudaModule *module;
    Gpu *gpu;
    Mirror mirror;
    VEC(void *) arguments;
    bool may_replay;
    Replays replays;
};

Offload *offload_open(const CudaModule *module, int device, bool replays, Diagnostic *diagnostic)
{
    Gpu *gpu = module ? module->open(device, diagnostic) : NULL;
    if (!gpu)
        return NULL;
    gpu->leave(gpu);
    Offload *offload = NEW(Offload, 1);
    *offload = (Offload){module, gpu, {gpu}, .may_replay = replays};
    return offload;
}

void offload_close(Offload *offload)
{
    Gpu *gpu = offload->gpu;
    gpu->enter(gpu);
    replays_free(&offload->replays, gpu);
    offload->module->close(gpu);
    mirror_free(&offload->mirror);
    vec_free(&offload->arguments);
    free(offload);
}

Gpu *offload_gpu(const Offload *offload)
{
    return offload->gpu;
}

void offload_drop_routines(Machine *machine)
{
    Gpu *gpu = machine->offload->gpu;
    gpu->enter(gpu);
    gpu->wait(gpu, false, &(Diagnostic){0});
    replays_free(&machine->offload->replays, gpu);
    machine->library->close(machine->library_session);
    gpu->leave(gpu);
}

/* Each is followed by an `end`, even if it fails. */
static bool begin(const Machine *machine, Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload->gpu;
    gpu->enter(gpu);
    return !machine->borrows_stream || gpu->borrow_stream(gpu, machine->stream, diagnostic);
}

static bool end(const Machine *machine, bool ok, Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload->gpu;
    ok = gpu->return_stream(gpu, ok ? diagnostic : &(Diagnostic){0}) && ok;
    gpu->leave(gpu);
    return ok;
}

static bool refuse_capture(const char *cause, Diagnostic *diagnostic)
{
    return diagnose(diagnostic, "the stream is being captured, and this call %s", cause);
}

bool offload_may_compile(Machine *machine, Diagnostic *diagnostic)
{
    bool ok = begin(machine, diagnostic) &&
              (!machine->offload->gpu->is_captured ||
               refuse_capture("has no plan: make it once before, or it can have none", diagnostic));
    return end(machine, ok, diagnostic);
}

void *offload_allocate(Offload *offload, size_t size, Diagnostic *diagnostic)
{
    Gpu *gpu = offload->gpu;
    gpu->enter(gpu);
    void *block = gpu->allocate(gpu, size, diagnostic);
    gpu->leave(gpu);
    return block;
}

/* A few words, such as the seed, travel as arguments, which need no wait as an upload does. */
static bool send(Gpu *gpu, char *to, const char *from, size_t size, Diagnostic *diagnostic)
{
    enum { FEW_WORDS = 8 };
    uint32_t word;
    if (size > FEW_WORDS * sizeof word || (size | (uintptr_t)to) % sizeof word)
        return gpu->upload(gpu, to, from, size, diagnostic);
    bool ok = true;
    for (size_t at = 0; ok && at < size; at += sizeof word) {
        memcpy(&word, from + at, sizeof word);
        ok = gpu->fill(gpu, to + at, word, 1, diagnostic);
    }
    return ok;
}

static bool transfer(Gpu *gpu, void *to, const void *from, size_t size, Direction direction,
                     Diagnostic *diagnostic)
{
    return !size || (direction == TO_GPU     ? send(gpu, to, from, size, diagnostic)
                     : direction == FROM_GPU ? gpu->download(gpu, to, from, size, diagnostic)
                                             : gpu->copy(gpu, to, from, size, diagnostic));
}

bool offload_copy(Machine *machine, void *to, const void *from, size_t size, Direction direction,
                  Diagnostic *diagnostic)
{
    bool ok = begin(machine, diagnostic) &&
              transfer(machine->offload->gpu, to, from, size, direction, diagnostic);
    return end(machine, ok, diagnostic);
}

/* Nothing says which of the caller's streams is still to write it. */
bool offload_adopt(Offload *offload, void *bytes, size_t size, void *twin, Diagnostic *diagnostic)
{
    Gpu *gpu = offload->gpu;
    gpu->enter(gpu);
    bool ok = gpu->wait(gpu, true, diagnostic) && gpu->download(gpu, bytes, twin, size, diagnostic);
    gpu->leave(gpu);
    mirror_adopt(&offload->mirror, bytes, size, twin);
    return ok;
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

/* NULL if it fails. Nothing has run then, and plain launches will report a fault that is real. */
static GpuReplay *capture(Machine *machine, LaunchPlan *plan)
{
    Gpu *gpu = machine->offload->gpu;
    Diagnostic ignored = {0};
    double start = clock_ms();
    if (!gpu->begin_capture(gpu, &ignored))
        return NULL;
    bool is_whole = enqueue(machine, plan->launches.items, plan->launches.count, &ignored);
    GpuReplay *graph = gpu->end_capture(gpu, &ignored);
    if (!is_whole)
        gpu->drop_replay(gpu, graph);
    machine->statistics.compile_ms += clock_ms() - start;
    return is_whole ? graph : NULL;
}

static bool can_fault(const Launch *launches, int count)
{
    for (int i = 0; i < count; i++) {
        if (launches[i].fault_count)
            return true;
    }
    return false;
}

/* The launches after a fault have run too, but it is the first that counts. */
static bool check_faults(Gpu *gpu, Launch *launches, int count, Diagnostic *diagnostic)
{
    int32_t *faults = NEW(int32_t, count);
    bool ok =
        gpu->download(gpu, faults, launches->gpu_fault, sizeof *faults * (size_t)count, diagnostic);
    for (int i = 0; i < count; i++)
        launches[i].arguments.fault = ok ? faults[i] : 0;
    for (int i = 0; ok && i < count; i++)
        ok = launch_check_fault(&launches[i], faults[i], diagnostic);
    free(faults);
    return ok;
}

/* On the caller's stream it is not timed, since that would wait. */
static bool run_bound(Machine *machine, Launch *launches, int count, GpuReplay *graph,
                      Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload->gpu;
    bool may_fault = can_fault(launches, count), is_timed = !machine->borrows_stream;
    double start = clock_ms(), ms = 0;
    bool ok = (!may_fault || gpu->fill(gpu, launches->gpu_fault, 0, (size_t)count, diagnostic)) &&
              (!is_timed || gpu->start_timer(gpu, diagnostic)) &&
              (graph ? gpu->replay(gpu, graph, diagnostic)
                     : enqueue(machine, launches, count, diagnostic)) &&
              (!is_timed || gpu->stop_timer(gpu, &ms, diagnostic)) &&
              (!may_fault || check_faults(gpu, launches, count, diagnostic));
    machine->statistics.copy_ms += is_timed ? clock_ms() - start - ms : 0;
    return ok;
}

bool offload_launch(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    return run_bound(machine, launches, count, NULL, diagnostic);
}

static bool is_lent(const LaunchPlan *plan)
{
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_LENT)
            return true;
    }
    return false;
}

static bool run_launches(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    Offload *offload = machine->offload;
    Launch *launches = plan->launches.items;
    if (machine->watch)
        return machine_watch_launches(machine, plan, diagnostic);
    if (!offload->may_replay || offload->gpu->is_captured || plan->defies_capture || is_lent(plan))
        return run_bound(machine, launches, plan->launches.count, NULL, diagnostic);
    Replay *replay = replays_find(&offload->replays, offload->gpu, plan, offload->mirror.block);
    if (replay_is_due(&offload->replays, replay))
        plan->defies_capture = !(replay->graph = capture(machine, plan));
    bool ok = run_bound(machine, launches, plan->launches.count, replay->graph, diagnostic);
    replay->runs += ok;
    return ok;
}

/* A run with no plan of its own is slow for its copies, so those count in its time. */
static bool stage(Machine *machine, const LaunchPlan *plan, Direction way, Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload->gpu;
    double start = clock_ms();
    bool ok = true;
    FOR_EACH (slot, &plan->slots) {
        Direction direction = slot->is_on_gpu ? WITHIN_GPU : way;
        if (ok && slot->is_staged && way == TO_GPU && slot->is_read)
            ok = transfer(gpu, slot->twin, slot->bytes, slot->size, direction, diagnostic);
        else if (ok && slot->is_staged && way == FROM_GPU && slot->is_written)
            ok = transfer(gpu, slot->bytes, slot->twin, slot->size, direction, diagnostic);
    }
    machine->statistics.copy_ms += machine->statistics.was_planned ? clock_ms() - start : 0;
    return ok;
}

/* What the caller's graph would replay must be all that the call does. */
static bool admit_capture(Offload *offload, const LaunchPlan *plan, Diagnostic *diagnostic)
{
    if (!plan->has_run_on_gpu)
        return refuse_capture("has not been made before", diagnostic);
    if (can_fault(plan->launches.items, plan->launches.count))
        return refuse_capture("must wait to check its indices or divisors", diagnostic);
    FOR_EACH (slot, &plan->slots) {
        if (slot->is_staged && slot->size && !slot->is_on_gpu && slot->kind != SLOT_SIZES)
            return refuse_capture("draws random numbers, or has a tensor on the host", diagnostic);
    }
    offload->mirror.is_pinned = true;
    return true;
}

bool offload_reserve(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    bool ok =
        begin(machine, diagnostic) && mirror_bind(&machine->offload->mirror, plan, diagnostic);
    return end(machine, ok, diagnostic);
}

bool offload_run(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    Offload *offload = machine->offload;
    Mirror *mirror = &offload->mirror;
    size_t capacity = mirror->block ? mirror->capacity : 0;
    bool ok = begin(machine, diagnostic) && mirror_bind(mirror, plan, diagnostic) &&
              (!offload->gpu->is_captured || admit_capture(offload, plan, diagnostic)) &&
              stage(machine, plan, TO_GPU, diagnostic) && run_launches(machine, plan, diagnostic) &&
              stage(machine, plan, FROM_GPU, diagnostic);
    plan->has_run_on_gpu |= ok;
    if (plan->runs_once && mirror->capacity > capacity)
        mirror_release_block(mirror);
    return end(machine, ok, diagnostic);
}
