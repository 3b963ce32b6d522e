/* Launches of the routines' own kernels. */
#include <string.h>

#include "codegen/cuda/library/session.h"

enum { BLOCK = 256, BLOCK_LIMIT = 1 << 20 };

_Static_assert(offsetof(RoutineOperand, rank) == 8 && sizeof(RoutineOperand) == 112,
               "operands.cuh has the same struct");

_Static_assert(DTYPE_HALF == 6 && DTYPE_BFLOAT16 == 16 && DTYPE_BOOL == 12 && ACTIVATION_RELU == 1,
               "and the same numbers");

bool kernels_load(LibrarySession *session, OwnProgram program)
{
    if (!session->programs[program]) {
        Buffer text = {0};
        own_program_print(program, &text);
        session->programs[program] =
            session->gpu->compile(session->gpu, text.data, session->diagnostic);
        buffer_free(&text);
    }
    return session->programs[program];
}

bool kernel_launch(LibrarySession *session, OwnProgram program, const char *name, int64_t threads,
                   void **arguments)
{
    Gpu *gpu = session->gpu;
    MapEntry *known = map_insert(&session->kernels, name, strlen(name));
    GpuShape shape = {{MIN((threads + BLOCK - 1) / BLOCK, BLOCK_LIMIT), 1, 1}, {BLOCK, 1, 1}};
    return (known->pointer || (known->pointer = gpu->find(gpu, session->programs[program], name,
                                                          session->diagnostic))) &&
           gpu->launch(gpu, (GpuFunction *)known->pointer, &shape, arguments, session->diagnostic);
}

/* The dimensions are put in the target's order, so that neighbouring threads write neighbours. */
static bool launch_walk(LibrarySession *session, const char *name, DeviceView to, DeviceView from,
                        int activation)
{
    RoutineOperand target = {to.layout.dtype}, origin = {from.layout.dtype};
    for (int i = 0; i < to.layout.rank; i++) {
        if (to.layout.sizes[i] == 1 || to.layout.strides[i] == 0)
            continue;
        int at = target.rank++;
        for (; at > 0 && target.strides[at - 1] < to.layout.strides[i]; at--) {
            target.sizes[at] = target.sizes[at - 1];
            target.strides[at] = target.strides[at - 1];
            origin.strides[at] = origin.strides[at - 1];
        }
        target.sizes[at] = to.layout.sizes[i];
        target.strides[at] = to.layout.strides[i];
        origin.strides[at] = from.layout.strides[i];
    }
    int64_t count = operand_count(&target);
    return kernel_launch(session, OWN_HELPERS, name, count,
                         (void *[]){&count, &target, &to.data, &origin, &from.data, &activation});
}

bool kernel_copy(LibrarySession *session, DeviceView to, DeviceView from)
{
    return launch_walk(session, "copy", to, from, ACTIVATION_NONE);
}

bool kernel_finish(LibrarySession *session, DeviceView result, DeviceView bias, int along,
                   Activation activation)
{
    DeviceView spread = {{bias.layout.dtype}, bias.data};
    spread.layout.strides[along] = bias.layout.strides[0];
    return (!bias.data && !activation) ||
           launch_walk(session, "finish", result, spread, (int)activation);
}
