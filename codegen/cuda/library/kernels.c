/* Launches of the kernels in kernels.cuh. */
#include "codegen/cuda/library/session.h"

enum { BLOCK = 256, WARP = 32, BLOCK_LIMIT = 1 << 20 };

_Static_assert(offsetof(RoutineOperand, rank) == 8 && sizeof(RoutineOperand) == 112,
               "kernels.cuh has the same struct");

_Static_assert(DTYPE_HALF == 6 && DTYPE_BFLOAT16 == 16, "and the same numbers");

static const unsigned char prelude[] = {
#include "codegen/cuda/prelude.cuh.inc"
};
static const unsigned char source[] = {
#include "codegen/cuda/library/kernels.cuh.inc"
};

bool kernel_load(LibrarySession *session, OwnKernel kernel)
{
    static const char *const names[] = {"copy", "softmax", "convolve", "merge_runs"};
    Gpu *gpu = session->gpu;
    if (!session->program) {
        Buffer text = {0};
        buffer_printf(&text, "%s%s", prelude, source);
        session->program = gpu->compile(gpu, text.data, session->diagnostic);
        buffer_free(&text);
    }
    if (session->program && !session->kernels[kernel])
        session->kernels[kernel] =
            gpu->find(gpu, session->program, names[kernel], session->diagnostic);
    return session->kernels[kernel];
}

static bool launch(LibrarySession *session, OwnKernel kernel, int64_t threads, void **arguments)
{
    GpuShape shape = {{MIN((threads + BLOCK - 1) / BLOCK, BLOCK_LIMIT), 1, 1}, {BLOCK, 1, 1}};
    return session->gpu->launch(session->gpu, session->kernels[kernel], &shape, arguments,
                                session->diagnostic);
}

/* The dimensions are put in the target's order, so that neighbouring threads write neighbours. */
bool kernel_copy(LibrarySession *session, DeviceView to, DeviceView from)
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
    return launch(session, KERNEL_COPY, count,
                  (void *[]){&count, &target, &to.data, &origin, &from.data});
}

bool kernel_softmax(const PreparedRoutine *prepared, DeviceView scores, DeviceView bias)
{
    Routine routine = prepared->routine;
    RoutineOperand mask = bias.data ? bias.layout : scores.layout;
    bool is_bool = bias.layout.dtype == DTYPE_BOOL;
    void *added = is_bool ? NULL : bias.data, *shown = is_bool ? bias.data : NULL;
    int64_t rows = operand_count(&mask) / mask.sizes[mask.rank - 1];
    float scale = (float)routine.scale;
    return launch(prepared->session, KERNEL_SOFTMAX, rows * WARP,
                  (void *[]){&rows, &scores.data, &mask, &added, &shown, &scale, &routine.is_causal,
                             &routine.is_plain});
}

bool kernel_convolve(const PreparedRoutine *prepared, const Views *at)
{
    Routine routine = prepared->routine;
    Views own = *at;
    int64_t count = operand_count(&routine.result);
    bool adds = at->bias.data;
    return launch(prepared->session, KERNEL_CONVOLVE, count,
                  (void *[]){&count, &routine.result, &own.result.data, &routine.left,
                             &own.left.data, &routine.right, &own.right.data, routine.stride,
                             routine.dilation, routine.padding_before, &routine.groups,
                             &routine.is_transposed, &adds});
}

/* A launch for each doubling of the runs, between two lists of places in the scratch. */
static bool kernel_order(const PreparedRoutine *prepared, const Views *at)
{
    Routine routine = prepared->routine;
    int64_t count = operand_count(&routine.left), length = routine.left.sizes[1];
    int64_t *lists = (int64_t *)(prepared->scratch + prepared->work_offset), *from = NULL;
    void *keys = at->left.data;
    int key_kind = routine.left.dtype == DTYPE_LONG ? 0 : routine.left.dtype == DTYPE_FLOAT ? 1 : 2;
    bool ok = true, is_last = false, descends = routine.kind == ROUTINE_DESCENDING;
    for (int64_t run = 1; ok && !is_last; run *= 2) {
        is_last = 2 * run >= length;
        int64_t *to = is_last ? (int64_t *)at->result.data : from == lists ? lists + count : lists;
        int64_t kept = is_last ? routine.result.sizes[1] : length;
        ok = launch(
            prepared->session, KERNEL_MERGE, count,
            (void *[]){&count, &length, &run, &keys, &key_kind, &descends, &from, &to, &kept});
        from = to;
    }
    return ok;
}

bool order_prepare(PreparedRoutine *prepared)
{
    prepared->run = kernel_order;
    prepared->work_offset =
        session_reserve(prepared, 2 * sizeof(int64_t) * operand_count(&prepared->routine.left));
    return kernel_load(prepared->session, KERNEL_MERGE);
}
