#include "codegen/launch/machine.h"

#include "codegen/launch/offload.h"

bool machine_open(Machine *machine, const char *backend, const char *modules, bool replays,
                  Diagnostic *diagnostic)
{
    if (backend_is_gpu(backend))
        machine->offload = offload_open(cuda_module_load(modules, diagnostic), machine->device,
                                        replays, diagnostic);
    else
        machine->backend = backend_load(modules, diagnostic);
    return machine->offload || machine->backend;
}

bool machine_open_backend(Machine *machine, Diagnostic *diagnostic)
{
    return machine->session ||
           (machine->session = machine->backend->open(machine->cpu, diagnostic));
}

/* Gives OpenMP's number of threads, which the caller puts back: it may be another program's too. */
static int borrow_threads(Machine *machine)
{
    int offered = machine->backend->count_threads();
    team_set_limit(&machine->team, offered);
    return offered;
}

int machine_count_threads(Machine *machine)
{
    borrow_threads(machine);
    return machine->team.limit;
}

bool machine_has_outgrown_routines(Machine *machine)
{
    return machine->library_session && !machine->offload &&
           machine_count_threads(machine) > machine->routine_threads;
}

static PreparedRoutine *ask_library(Machine *machine, Gpu *gpu, const Routine *routine,
                                    Diagnostic *diagnostic)
{
    if (!machine->library_session &&
        !(machine->library_session = machine->library->open(gpu, diagnostic)))
        return NULL;
    return machine->library->prepare(machine->library_session, routine, diagnostic);
}

/* On the CPU it is planned for the whole team, and runs on any smaller one. */
PreparedRoutine *machine_prepare_routine(Machine *machine, const Routine *routine,
                                         Diagnostic *diagnostic)
{
    if (machine->offload) {
        Gpu *gpu = offload_gpu(machine->offload);
        gpu->enter(gpu);
        PreparedRoutine *prepared = ask_library(machine, gpu, routine, diagnostic);
        gpu->leave(gpu);
        return prepared;
    }
    int offered = borrow_threads(machine);
    if (!machine->library_session)
        machine->routine_threads = machine->team.limit;
    machine->backend->set_threads(machine->team.limit);
    PreparedRoutine *prepared = ask_library(machine, NULL, routine, diagnostic);
    machine->backend->set_threads(offered);
    return prepared;
}

void machine_drop_routines(Machine *machine)
{
    if (machine->library_session && machine->offload)
        offload_drop_routines(machine);
    else if (machine->library_session)
        machine->library->close(machine->library_session);
    machine->library_session = NULL;
}

void machine_free(Machine *machine)
{
    if (machine->session)
        machine->backend->close(machine->session);
    machine_drop_routines(machine);
    if (machine->offload)
        offload_close(machine->offload);
    workspace_free(&machine->workspace);
    map_free(&machine->compiled);
    vec_free(&machine->codes);
    buffer_free(&machine->code);
    vec_free(&machine->awaited);
    buffer_free(&machine->gpu_source);
}

static bool prepare_new_routines(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    if (machine->offload && !offload_may_compile(machine, diagnostic))
        return false;
    FOR_EACH (launch, &plan->launches) {
        for (LaunchNest *nest = launch->nests; nest < launch->nests + launch->nest_count; nest++) {
            if (!nest->routine || nest->prepared)
                continue;
            routine_schedule(nest->routine);
            if (!(nest->prepared = machine_prepare_routine(machine, nest->routine, diagnostic)))
                return false;
        }
    }
    plan->has_new_routines = plan->has_run_on_gpu = false;
    return true;
}

static bool provide(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    if (plan->has_new_routines && !prepare_new_routines(machine, plan, diagnostic))
        return false;
    return machine->offload || workspace_take(&machine->workspace, plan->workspace_size) ||
           diagnose(diagnostic, "there is not enough memory for a workspace of %zu bytes",
                    plan->workspace_size);
}

bool machine_reserve(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    bool ok = provide(machine, plan, diagnostic) && (!machine->offload || machine->only_plans ||
                                                     offload_reserve(machine, plan, diagnostic));
    workspace_shelve(&machine->workspace);
    return ok;
}

static void bind(const Machine *machine, LaunchPlan *plan)
{
    FOR_EACH (slot, &plan->slots) {
        if (slot->kind == SLOT_WORKSPACE)
            slot->bytes = machine->workspace.bytes + slot->start;
    }
    FOR_EACH (launch, &plan->launches) {
        for (int i = 0; i < launch->buffer_count; i++)
            launch->arguments.buffers[i] =
                plan->slots.items[launch->buffers[i].slot].bytes + launch->buffers[i].offset;
    }
}

bool launch_check_fault(const Launch *launch, int32_t number, Diagnostic *diagnostic)
{
    return !number || diagnose_at(diagnostic, launch->faults[number - 1].position, "%s",
                                  launch->faults[number - 1].message);
}

typedef struct {
    const LaunchNest *nest;
    KernelArguments *arguments;
} TileCall;

static void run_tile(const void *state, void *const *buffers, const Tile *tile)
{
    const TileCall *call = state;
    KernelArguments *arguments = call->arguments;
    call->nest->code.cpu(buffers, arguments->parameters, tile, &arguments->fault);
}

static bool run_nests(const Machine *machine, Launch *launch, int first, Diagnostic *diagnostic)
{
    KernelArguments *arguments = &launch->arguments;
    arguments->fault = 0;
    for (int i = first; i < launch->nest_count; i++) {
        const LaunchNest *nest = &launch->nests[i];
        if (nest->routine) {
            Epilogue epilogue = {run_tile, &(TileCall){nest + 1, arguments}};
            bool has_epilogue = i + 1 < launch->nest_count && nest[1].is_epilogue;
            if (!machine->library->run(nest->prepared, arguments->buffers,
                                       has_epilogue ? &epilogue : NULL, diagnostic))
                return false;
            i += has_epilogue;
        } else if (nest->work >= PARALLEL_WORK && machine->team.size > 1) {
            machine->backend->share(nest->code.cpu, arguments, &nest->whole, nest->has_vector_rows);
        } else {
            run_tile(&(TileCall){nest, arguments}, arguments->buffers, &nest->whole);
        }
    }
    return launch_check_fault(launch, arguments->fault, diagnostic);
}

static bool run_chain(const Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    ChainLink links[CHAIN_LIMIT];
    TileCall calls[CHAIN_LIMIT];
    Epilogue epilogues[CHAIN_LIMIT];
    for (int i = 0; i < count; i++) {
        Launch *launch = &launches[i];
        calls[i] = (TileCall){launch->nests + 1, &launch->arguments};
        epilogues[i] = (Epilogue){run_tile, &calls[i]};
        links[i] = (ChainLink){launch->nests->prepared, launch->arguments.buffers,
                               launch->nest_count > 1 ? &epilogues[i] : NULL, launch->buffer_count};
        for (int j = 0; j < launch->buffer_count; j++)
            links[i].result_buffers |=
                (uint32_t)(launch->buffers[j].slot ==
                           launch->buffers[launch->nests->routine->result.buffer].slot)
                << j;
    }
    return machine->library->run_chain(links, count, diagnostic);
}

static bool run_abreast(const Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    ChainLink links[CHAIN_LIMIT] = {0};
    for (int i = 0; i < count; i++)
        links[i] = (ChainLink){launches[i].nests->prepared, launches[i].arguments.buffers};
    bool ok = machine->library->run_abreast(links, count, diagnostic);
    for (int i = 0; ok && i < count; i++)
        ok = run_nests(machine, &launches[i], 1, diagnostic);
    return ok;
}

bool machine_launch(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    if (machine->offload)
        return offload_launch(machine, launches, count, diagnostic);
    int offered = borrow_threads(machine);
    bool ok = true;
    for (int i = 0, length; ok && i < count; i += length) {
        double start = clock_ms();
        machine->backend->set_threads(machine->team.size);
        length = MIN(1 + launches[i].follower_count, count - i);
        ok = length == 1 ? run_nests(machine, &launches[i], 0, diagnostic)
                         : (launches[i].may_chain ? run_chain : run_abreast)(machine, &launches[i],
                                                                             length, diagnostic);
        team_observe(&machine->team, machine->backend, clock_ms() - start);
    }
    machine->backend->set_threads(offered);
    return ok;
}

bool machine_watch_launches(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    bool ok = true;
    FOR_EACH (launch, &plan->launches)
        ok = ok && machine->watch(machine->watcher, launch, diagnostic);
    return ok;
}

bool machine_run(Machine *machine, LaunchPlan *plan, Diagnostic *diagnostic)
{
    if (!plan->launches.count)
        return true;
    if (!provide(machine, plan, diagnostic))
        return false;
    if (machine->offload)
        return offload_run(machine, plan, diagnostic);
    bind(machine, plan);
    bool ok = machine->watch
                  ? machine_watch_launches(machine, plan, diagnostic)
                  : machine_launch(machine, plan->launches.items, plan->launches.count, diagnostic);
    workspace_shelve(&machine->workspace);
    return ok;
}
