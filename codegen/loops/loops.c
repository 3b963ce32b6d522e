#include "codegen/loops/loops.h"

void nest_free(Nest *nest)
{
    vec_free(&nest->loops);
    vec_free(&nest->steps);
}

void kernel_free(Kernel *kernel)
{
    FOR_EACH (nest, &kernel->nests)
        nest_free(nest);
    vec_free(&kernel->nests);
    vec_free(&kernel->buffers);
    vec_free(&kernel->parameters);
    vec_free(&kernel->faults);
    vec_free(&kernel->made);
    size_scope_free(&kernel->sizes);
    arena_free(&kernel->arena);
}

NestUse nest_use(const Kernel *kernel, const Nest *nest, const Storage *storage)
{
    NestUse use = USE_NONE;
    for (int i = 0; nest->routine && i < OPERAND_COUNT; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[nest->operands[i].buffer];
        if (nest->operands[i].dtype && buffer->storage == storage)
            use = MAX(use, buffer->is_written ? USE_WRITES : USE_READS);
    }
    FOR_EACH (step, &nest->steps) {
        if (step_has_access(step) && kernel->buffers.items[step->slot].storage == storage)
            use = MAX(use, step->kind == STEP_STORE ? USE_WRITES : USE_READS);
    }
    return use;
}

typedef void SizeVisitor(void *state, Size *size);

static void visit_step(Step *step, SizeVisitor *visit, void *state)
{
    for (int i = 0; i < step->index.count; i++)
        visit(state, &step->index.terms[i].stride);
    visit(state, &step->index.offset);
}

typedef struct {
    Kernel *kernel;
    bool all_sizes;
    Map numbers; /* one more than the parameter of each value of the graph */
} Binder;

static void bind_size(void *state, Size *size)
{
    Kernel *kernel = ((Binder *)state)->kernel;
    if (((Binder *)state)->all_sizes && !size->expr && size->value > 1)
        size->expr = size_intern(&kernel->sizes, *size);
    if (size->expr && kernel_parameter(kernel, *size) < 0)
        vec_push(&kernel->parameters, (KernelParameter){size->expr, datum_size(*size)});
}

static void bind_step(Binder *binder, Step *step)
{
    visit_step(step, bind_size, binder);
    if (step->kind != STEP_PARAMETER)
        return;
    MapEntry *entry = map_insert(&binder->numbers, &step->slot, sizeof step->slot);
    if (!entry->number) {
        vec_push(&binder->kernel->parameters, (KernelParameter){NULL, step->number});
        entry->number = binder->kernel->parameters.count;
    }
    step->slot = (int)entry->number - 1;
}

void kernel_bind(Kernel *kernel, bool all_sizes)
{
    Binder binder = {kernel, all_sizes};
    FOR_EACH (nest, &kernel->nests) {
        FOR_EACH (loop, &nest->loops)
            bind_size(&binder, &loop->extent);
        FOR_EACH (step, &nest->steps)
            bind_step(&binder, step);
    }
    map_free(&binder.numbers);
}

static void visit_nests(Kernel *kernel, SizeVisitor *visit, void *state)
{
    FOR_EACH (nest, &kernel->nests) {
        FOR_EACH (loop, &nest->loops)
            visit(state, &loop->extent);
        FOR_EACH (step, &nest->steps)
            visit_step(step, visit, state);
        for (int i = 0; nest->routine && i < OPERAND_COUNT; i++) {
            for (int d = 0; d < nest->operands[i].rank; d++) {
                visit(state, &nest->operands[i].sizes[d]);
                visit(state, &nest->operands[i].strides[d]);
            }
        }
    }
}

static void fix_size(void *state, Size *size)
{
    (void)state;
    size_fix(*size);
}

void kernel_fix_sizes(Kernel *kernel)
{
    visit_nests(kernel, fix_size, NULL);
}

void nest_settle_routine(Nest *nest)
{
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const OpenOperand *open = &nest->operands[role];
        RoutineOperand *closed = routine_operand(nest->routine, role);
        *closed = (RoutineOperand){open->dtype, open->buffer, open->rank};
        for (int d = 0; d < open->rank; d++) {
            closed->sizes[d] = open->sizes[d].value;
            closed->strides[d] = open->strides[d].value;
        }
    }
    routine_schedule(nest->routine);
}
