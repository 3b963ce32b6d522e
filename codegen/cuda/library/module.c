/* The GPU's library module: keeps one PreparedRoutine for each Routine. */
#include "codegen/cuda/library/cublas.h"
#include "codegen/library/cache.h"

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
    map_free(&session->weights);
    map_free(&session->twins);
    map_free(&session->kernels);
    arena_free(&session->arena);
    free(session);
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

static PreparedRoutine *prepare_new(LibrarySession *session, const Routine *routine)
{
    PreparedRoutine *prepared = ARENA_NEW(&session->arena, PreparedRoutine, 1);
    *prepared = stages_begin(session, routine);
    bool ok = kernels_load(session, own_program_of(routine)) &&
              (routine->kind == ROUTINE_PRODUCT ? product_prepare
               : routine_sorts(routine)         ? order_prepare
               : routine_attends(routine)       ? attention_prepare
                                                : convolution_prepare)(prepared);
    return ok && find_scratch(prepared) ? prepared : NULL;
}

static PreparedRoutine *prepare(LibrarySession *session, const Routine *routine,
                                Diagnostic *diagnostic)
{
    session->diagnostic = diagnostic;
    return cache_prepare(&session->routines, prepare_new, session, routine);
}

static bool run(PreparedRoutine *prepared, void *const *buffers, const Epilogue *epilogue,
                Diagnostic *diagnostic)
{
    prepared->session->diagnostic = diagnostic;
    (void)epilogue;
    return stages_run(prepared, buffers);
}

__attribute__((visibility("default")))
const Library irscope_library = {LIBRARY_VERSION, open_session, close_session, prepare, run};
