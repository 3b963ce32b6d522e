#include "codegen/runtime/machine.h"

#include "codegen/loops/print.h"
#include "codegen/runtime/offload.h"

typedef struct {
    const Executable *executable;
    int number;
} Compiled;

double machine_clock_ms(const Machine *machine)
{
    return clock_ms() - (machine->offload ? offload_overhead_ms(machine->offload) : 0);
}

bool machine_open(Machine *machine, const char *backend, bool replays, Diagnostic *diagnostic)
{
    if (backend_is_gpu(backend))
        machine->offload = offload_open(replays, diagnostic);
    else
        machine->backend = backend_load(backend, diagnostic);
    return machine->offload || machine->backend;
}

bool machine_load_library(Machine *machine, Diagnostic *diagnostic)
{
    machine->library = (machine->offload ? cuda_library_load : library_load)(diagnostic);
    return machine->library;
}

static const Executable *generate(Machine *machine, const Kernel *kernel, Diagnostic *diagnostic)
{
    if (machine->offload)
        return offload_compile(machine->offload, kernel, diagnostic);
    if (!machine->session && !(machine->session = machine->backend->open(diagnostic)))
        return NULL;
    return machine->backend->compile(machine->session, kernel, diagnostic);
}

static bool compile(Machine *machine, Launch *launch, Diagnostic *diagnostic)
{
    Kernel *kernel = &launch->kernel;
    buffer_truncate(&machine->code, 0);
    kernel_print_code(kernel, &machine->code);
    MapEntry *entry = map_insert(&machine->executables, machine->code.data, machine->code.length);
    if (!entry->pointer) {
        kernel->number = machine->kernel_count++;
        kernel_expand(kernel);
        Compiled compiled = {generate(machine, kernel, diagnostic), kernel->number};
        if (!compiled.executable)
            return false;
        entry->pointer = arena_copy(&machine->executables.keys, &compiled, sizeof compiled);
    }
    const Compiled *compiled = entry->pointer;
    launch->executable = compiled->executable;
    kernel->number = compiled->number;
    return true;
}

/* Gives OpenMP's number of threads, which the caller puts back: it may be another program's too. */
static int borrow_threads(Machine *machine)
{
    int offered = machine->backend->count_threads();
    team_set_limit(&machine->team, offered);
    return offered;
}

static PreparedRoutine *ask_library(Machine *machine, const Routine *routine,
                                    Diagnostic *diagnostic)
{
    Gpu *gpu = machine->offload ? offload_gpu(machine->offload) : NULL;
    if (!machine->library_session &&
        !(machine->library_session = machine->library->open(gpu, diagnostic)))
        return NULL;
    return machine->library->prepare(machine->library_session, routine, diagnostic);
}

/* On the CPU it is planned for the whole team, and runs on any smaller one. */
static PreparedRoutine *prepare_routine(Machine *machine, const Routine *routine,
                                        Diagnostic *diagnostic)
{
    if (machine->offload)
        return ask_library(machine, routine, diagnostic);
    int offered = borrow_threads(machine);
    machine->backend->set_threads(machine->team.limit);
    PreparedRoutine *prepared = ask_library(machine, routine, diagnostic);
    machine->backend->set_threads(offered);
    return prepared;
}

bool machine_prepare(Machine *machine, Kernel *kernel, Launch *launch, Diagnostic *diagnostic)
{
    *launch = (Launch){*kernel};
    kernel = &launch->kernel;
    kernel->number = -1;
    launch->routines = ARENA_NEW(&kernel->arena, PreparedRoutine *, kernel->nests.count);
    launch->arguments =
        (KernelArguments){ARENA_NEW(&kernel->arena, void *, kernel->buffers.count),
                          ARENA_NEW(&kernel->arena, int64_t, kernel->parameters.count)};
    for (int i = 0; i < kernel->parameters.count; i++)
        launch->arguments.parameters[i] =
            kernel->parameters.items[i].value.integer.value; /* or a real's bits */
    for (int i = 0; i < kernel->nests.count; i++) {
        const Routine *routine = kernel->nests.items[i].routine;
        if (routine && !(launch->routines[i] = prepare_routine(machine, routine, diagnostic)))
            return false;
    }
    return !kernel_has_code(kernel) || compile(machine, launch, diagnostic);
}

void machine_drop_routines(Machine *machine)
{
    if (machine->library_session)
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
    map_free(&machine->executables);
    buffer_free(&machine->code);
}

void launch_bind(Launch *launch)
{
    for (int i = 0; i < launch->kernel.buffers.count; i++) {
        const KernelBuffer *buffer = &launch->kernel.buffers.items[i];
        launch->arguments.buffers[i] =
            buffer->storage->bytes ? buffer->storage->bytes + buffer->byte_offset.value : NULL;
    }
}

typedef struct {
    const Backend *backend;
    Launch *launch;
    int nest;
} TileCall;

static void run_tile(const void *state, const Tile *tile)
{
    const TileCall *call = state;
    call->backend->launch(call->launch->executable, &call->launch->kernel, call->nest,
                          &call->launch->arguments, tile);
}

bool launch_check_fault(const Launch *launch, int32_t number, Diagnostic *diagnostic)
{
    if (!number)
        return true;
    const Fault *fault = &launch->kernel.faults.items[number - 1];
    return diagnose_at(diagnostic, node_position(launch->graph, fault->node), "%s: %s",
                       node_op_name(launch->graph, fault->node), fault->cause);
}

static bool run_on_cpu(const Machine *machine, Launch *launch, Diagnostic *diagnostic)
{
    const Kernel *kernel = &launch->kernel;
    launch->arguments.fault = 0;
    for (int i = 0; i < kernel->nests.count; i++) {
        const Nest *nest = &kernel->nests.items[i];
        Epilogue epilogue = {run_tile, &(TileCall){machine->backend, launch, i + 1}};
        bool has_epilogue = i + 1 < kernel->nests.count && nest[1].is_epilogue;
        if (nest->routine && !machine->library->run(launch->routines[i], launch->arguments.buffers,
                                                    has_epilogue ? &epilogue : NULL, diagnostic))
            return false;
        if (!nest->routine && !nest->is_epilogue)
            machine->backend->launch(launch->executable, kernel, i, &launch->arguments, NULL);
    }
    return launch_check_fault(launch, launch->arguments.fault, diagnostic);
}

bool machine_load_tape(Machine *machine, Launch *launches, int count, const Storage *workspace,
                       Diagnostic *diagnostic)
{
    return !machine->offload ||
           offload_load(machine->offload, launches, count, workspace, diagnostic);
}

bool machine_run(Machine *machine, Launch *launches, int count, Diagnostic *diagnostic)
{
    if (machine->offload)
        return offload_run(machine, launches, count, diagnostic);
    int offered = borrow_threads(machine);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        double start = clock_ms();
        machine->backend->set_threads(machine->team.size);
        ok = run_on_cpu(machine, &launches[i], diagnostic);
        team_observe(&machine->team, clock_ms() - start);
    }
    machine->backend->set_threads(offered);
    return ok;
}

bool machine_fetch(Machine *machine, const Storage *storage, Diagnostic *diagnostic)
{
    return !machine->offload || offload_fetch(machine->offload, storage, diagnostic);
}
