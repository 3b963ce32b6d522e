#include "codegen/runtime/prepare.h"

#include "codegen/cuda/source.h"
#include "codegen/launch/offload.h"
#include "codegen/loops/print.h"

typedef struct {
    int number;
    NestCode codes[];
} Compiled;

/* NVRTC's start and the prelude cost more than most kernels, so a plan's are compiled together. */
static void submit_for_gpu(Machine *machine, const Kernel *kernel, NestCode *codes)
{
    Buffer name = {0};
    if (!machine->awaited.count)
        buffer_puts(&machine->gpu_source, cuda_prelude());
    cuda_print_kernel(kernel, NULL, &machine->gpu_source);
    for (int i = 0; i < kernel->nests.count; i++) {
        if (kernel->nests.items[i].routine)
            continue;
        kernel_name_nest(kernel, i, &name);
        vec_push(&machine->awaited,
                 (AwaitedCode){arena_copy(&machine->compiled.keys, name.data, name.length + 1),
                               &codes[i]});
    }
    buffer_free(&name);
}

static bool finish_for_gpu(Machine *machine, Diagnostic *diagnostic)
{
    if (!machine->awaited.count)
        return true;
    Gpu *gpu = offload_gpu(machine->offload);
    gpu->enter(gpu);
    GpuProgram *program = gpu->compile(gpu, machine->gpu_source.data, diagnostic);
    bool ok = program;
    FOR_EACH (awaited, &machine->awaited)
        ok = ok && (awaited->code->gpu = gpu->find(gpu, program, awaited->name, diagnostic));
    gpu->leave(gpu);
    if (ok) {
        machine->awaited.count = 0;
        buffer_truncate(&machine->gpu_source, 0);
    }
    return ok;
}

static const Compiled *compile(Machine *machine, Kernel *kernel, Diagnostic *diagnostic)
{
    buffer_truncate(&machine->code, 0);
    kernel_print_code(kernel, &machine->code);
    MapEntry *entry = map_insert(&machine->compiled, machine->code.data, machine->code.length);
    if (entry->pointer)
        return entry->pointer;
    Compiled *compiled = arena_alloc(
        &machine->compiled.keys, sizeof *compiled + sizeof(NestCode) * (size_t)kernel->nests.count);
    kernel->number = compiled->number = machine->statistics.kernels++;
    kernel_expand(kernel);
    vec_push(&machine->codes, compiled->codes);
    if (machine->offload)
        submit_for_gpu(machine, kernel, compiled->codes);
    else if (machine_open_backend(machine, diagnostic))
        machine->backend->submit(machine->session, kernel, compiled->codes);
    else
        return NULL;
    return entry->pointer = compiled;
}

_Static_assert(LANE_LIMIT % BAND_ROWS == 0, "threads that take whole vectors take whole bands");

static LaunchNest describe_nest(const Nest *nest, bool is_for_gpu)
{
    if (!is_for_gpu)
        return (LaunchNest){
            .whole = {0, nest->loops.items[0].extent.value, 0, vec_last(&nest->loops).extent.value},
            nest->tactics.is_parallel ? PARALLEL_WORK : 0,
            nest->is_epilogue,
            nest->loops.items[0].is_vector || nest->loops.items[0].is_banded};
    Grid grid = cuda_grid(nest);
    return (LaunchNest){
        .shape = {{grid.blocks[0], grid.blocks[1], 1}, {grid.threads[0], grid.threads[1], 1}},
        grid.blocks[0] && grid.blocks[1] ? grid.stage_count : 0,
        grid.scratch_size};
}

static LaunchFault describe_fault(const Graph *graph, Fault fault)
{
    return (LaunchFault){
        node_position(graph, fault.node),
        context_printf(graph->context, "%s: %s", node_op_name(graph, fault.node), fault.cause)};
}

static bool may_chain(const Kernel *kernel)
{
    const Routine *routine = kernel->nests.count ? kernel->nests.items->routine : NULL;
    if (!routine || routine->kind != ROUTINE_CONVOLUTION || kernel->faults.count ||
        kernel->nests.count > 1 + vec_last(&kernel->nests).is_epilogue)
        return false;
    const KernelBuffer *buffers = kernel->buffers.items;
    bool may = true;
    FOR_EACH (step, &vec_last(&kernel->nests).steps)
        may &= !step_has_access(step) ||
               buffers[step->slot].storage != buffers[routine->left.buffer].storage;
    return may;
}

static uint32_t find_written(const Kernel *kernel)
{
    uint32_t written = 0;
    for (int i = 0; i < MIN(kernel->buffers.count, LINK_BUFFER_LIMIT); i++)
        written |= (uint32_t)kernel->buffers.items[i].is_written << i;
    return written;
}

bool launch_prepare(Machine *machine, const Graph *graph, Kernel *kernel, Arena *arena,
                    Launch *launch, Diagnostic *diagnostic)
{
    const Compiled *compiled = NULL;
    if (kernel_has_code(kernel) && !(compiled = compile(machine, kernel, diagnostic)))
        return false;
    *launch = (Launch){compiled ? compiled->number : -1,
                       may_chain(kernel),
                       find_written(kernel),
                       kernel->nests.count,
                       kernel->buffers.count,
                       kernel->parameters.count,
                       kernel->faults.count,
                       ARENA_NEW(arena, LaunchNest, kernel->nests.count),
                       ARENA_NEW(arena, SlotOffset, kernel->buffers.count),
                       ARENA_NEW(arena, LaunchFault, kernel->faults.count),
                       {ARENA_NEW(arena, void *, kernel->buffers.count),
                        ARENA_NEW(arena, int64_t, kernel->parameters.count)}};
    for (int i = 0; i < launch->parameter_count; i++)
        launch->arguments.parameters[i] =
            kernel->parameters.items[i].value.integer.value; /* or a real's bits */
    for (int i = 0; i < launch->fault_count; i++)
        launch->faults[i] = describe_fault(graph, kernel->faults.items[i]);
    for (int i = 0; i < launch->nest_count; i++) {
        const Routine *routine = kernel->nests.items[i].routine;
        LaunchNest *nest = &launch->nests[i];
        if (routine) {
            nest->routine = arena_copy(arena, routine, sizeof *routine);
            if (!(nest->prepared = machine_prepare_routine(machine, routine, diagnostic)))
                return false;
        } else if (compiled) {
            *nest = describe_nest(&kernel->nests.items[i], machine->offload);
        }
    }
    return true;
}

bool launch_link(Machine *machine, Launch *launch, Diagnostic *diagnostic)
{
    if (launch->kernel < 0)
        return true;
    if (machine->offload ? !finish_for_gpu(machine, diagnostic)
                         : !machine->backend->finish(machine->session,
                                                     machine_count_threads(machine), diagnostic))
        return false;
    for (int i = 0; i < launch->nest_count; i++) {
        LaunchNest *nest = &launch->nests[i];
        nest->code = machine->codes.items[launch->kernel][i];
        if (!nest->routine && !nest->code.cpu)
            return diagnose(diagnostic, "LLVM failed to compile kernel %d", launch->kernel);
    }
    return true;
}
