/* The GPU's library module: keeps one PreparedRoutine for each Routine, and stages its operands. */
#include "codegen/cuda/library/session.h"
#include "codegen/library/cache.h"

enum { SCRATCH_ALIGNMENT = 256 };

void *session_allocate(LibrarySession *session, size_t size)
{
    void *block = session->gpu->allocate(session->gpu, size, session->diagnostic);
    if (block)
        vec_push(&session->blocks, block);
    return block;
}

size_t session_reserve(PreparedRoutine *prepared, size_t size)
{
    size_t offset = (prepared->scratch_size + SCRATCH_ALIGNMENT - 1) & -(size_t)SCRATCH_ALIGNMENT;
    prepared->scratch_size = offset + size;
    return offset;
}

DeviceOperand session_stage(PreparedRoutine *prepared, const RoutineOperand *given,
                            RoutineOperand wanted)
{
    if (layout_strides_match(given, &wanted))
        return (DeviceOperand){wanted};
    return (DeviceOperand){wanted, true,
                           session_reserve(prepared, sizeof(float) * layout_span(&wanted))};
}

static LibrarySession *open_session(Gpu *gpu, Diagnostic *diagnostic)
{
    LibrarySession *session = NEW(LibrarySession, 1);
    session->diagnostic = diagnostic;
    session->gpu = gpu;
    return session;
}

static void close_session(LibrarySession *session)
{
    cudnn_close(session);
    cublas_close(session);
    FOR_EACH (block, &session->blocks)
        session->gpu->release(session->gpu, *block);
    vec_free(&session->blocks);
    map_free(&session->routines);
    arena_free(&session->arena);
    free(session);
}

static bool convolution_prepare(PreparedRoutine *prepared)
{
    if (!cudnn_prepare(prepared))
        return false;
    if (prepared->run)
        return true;
    prepared->run = kernel_convolve;
    return kernel_load(prepared->session, KERNEL_CONVOLVE);
}

/* Routines run one after another, so they share a scratch. One that is outgrown stays in use. */
static bool find_scratch(PreparedRoutine *prepared)
{
    LibrarySession *session = prepared->session;
    if (prepared->scratch_size > session->scratch_size) {
        size_t size = MAX(prepared->scratch_size, session->scratch_size / 2 * 3);
        char *scratch = session_allocate(session, size);
        if (!scratch)
            return false;
        session->scratch = scratch;
        session->scratch_size = size;
    }
    prepared->scratch = session->scratch;
    return true;
}

static bool starts_as_bias(const Routine *routine)
{
    return routine->kind != ROUTINE_ATTENTION && layout_is_given(&routine->bias);
}

static void widen_stages(PreparedRoutine *prepared)
{
    DeviceOperand *stages[] = {&prepared->result, &prepared->left, &prepared->right,
                               &prepared->values, &prepared->bias};
    for (int i = 0; i < COUNT_OF(stages); i++) {
        DeviceOperand *stage = stages[i];
        if (!dtype_is_narrow(stage->layout.dtype))
            continue;
        if (!stage->is_copied)
            stage->offset = session_reserve(prepared, sizeof(float) * layout_span(&stage->layout));
        stage->is_copied = true;
        stage->layout.dtype = DTYPE_FLOAT;
    }
}

static PreparedRoutine *prepare_new(LibrarySession *session, const Routine *routine)
{
    PreparedRoutine *prepared = ARENA_NEW(&session->arena, PreparedRoutine, 1);
    *prepared =
        (PreparedRoutine){session,          *routine,          {routine->result}, {routine->left},
                          {routine->right}, {routine->values}, {routine->bias}};
    bool ok = (routine->kind == ROUTINE_PRODUCT     ? product_prepare
               : routine_sorts(routine)             ? order_prepare
               : routine->kind == ROUTINE_ATTENTION ? attention_prepare
                                                    : convolution_prepare)(prepared);
    widen_stages(prepared);
    bool copies = prepared->scratch_size > 0 || starts_as_bias(routine);
    if (!ok || !find_scratch(prepared) || (copies && !kernel_load(session, KERNEL_COPY)))
        return NULL;
    return prepared;
}

static PreparedRoutine *prepare(LibrarySession *session, const Routine *routine,
                                Diagnostic *diagnostic)
{
    session->diagnostic = diagnostic;
    return cache_prepare(&session->routines, prepare_new, session, routine);
}

static DeviceView given_view(const RoutineOperand *operand, void *const *buffers)
{
    return (DeviceView){*operand, layout_is_given(operand) ? buffers[operand->buffer] : NULL};
}

static DeviceView staged_view(const PreparedRoutine *prepared, const DeviceOperand *stage,
                              void *const *buffers)
{
    return stage->is_copied
               ? (DeviceView){stage->layout, (float *)(prepared->scratch + stage->offset)}
               : given_view(&stage->layout, buffers);
}

static bool stage_input(const PreparedRoutine *prepared, const DeviceOperand *stage,
                        const RoutineOperand *given, void *const *buffers, DeviceView *view)
{
    *view = staged_view(prepared, stage, buffers);
    return !stage->is_copied || kernel_copy(prepared->session, *view, given_view(given, buffers));
}

static bool spread_bias(const PreparedRoutine *prepared, const Views *at)
{
    DeviceView spread = {at->result.layout, at->bias.data};
    int along = prepared->routine.kind == ROUTINE_CONVOLUTION ? 1 : spread.layout.rank - 1;
    for (int i = 0; i < spread.layout.rank; i++)
        spread.layout.strides[i] = i == along ? at->bias.layout.strides[0] : 0;
    return kernel_copy(prepared->session, at->result, spread);
}

static bool run(PreparedRoutine *prepared, void *const *buffers, const Epilogue *epilogue,
                Diagnostic *diagnostic)
{
    prepared->session->diagnostic = diagnostic;
    (void)epilogue;
    const Routine *given = &prepared->routine;
    Views at = {staged_view(prepared, &prepared->result, buffers)};
    return stage_input(prepared, &prepared->left, &given->left, buffers, &at.left) &&
           stage_input(prepared, &prepared->right, &given->right, buffers, &at.right) &&
           stage_input(prepared, &prepared->values, &given->values, buffers, &at.values) &&
           stage_input(prepared, &prepared->bias, &given->bias, buffers, &at.bias) &&
           (!starts_as_bias(given) || spread_bias(prepared, &at)) && prepared->run(prepared, &at) &&
           (!prepared->result.is_copied ||
            kernel_copy(prepared->session, given_view(&given->result, buffers), at.result));
}

__attribute__((visibility("default")))
const Library irscope_library = {LIBRARY_VERSION, open_session, close_session, prepare, run};
