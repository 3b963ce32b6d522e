/* The oneDNN module: keeps one PreparedRoutine for each Routine, and runs epilogues. */
#include <omp.h>
#include <string.h>

#include "codegen/library/session.h"

static const struct {
    bool (*prepare)(PreparedRoutine *prepared, Diagnostic *diagnostic);
    bool (*run)(const PreparedRoutine *prepared, void *const *buffers, Diagnostic *diagnostic);
} kinds[] = {
    [ROUTINE_PRODUCT] = {product_prepare, product_run},
    [ROUTINE_CONVOLUTION] = {convolution_prepare, convolution_run},
    [ROUTINE_ATTENTION] = {attention_prepare, attention_run},
};

static void close_session(LibrarySession *session)
{
    FOR_EACH (memory, &session->memories)
        dnnl_memory_destroy(*memory);
    FOR_EACH (primitive, &session->primitives)
        dnnl_primitive_destroy(*primitive);
    FOR_EACH (descriptor, &session->descriptors)
        dnnl_primitive_desc_destroy(*descriptor);
    FOR_EACH (block, &session->blocks)
        free(*block);
    if (session->stream)
        dnnl_stream_destroy(session->stream);
    if (session->engine)
        dnnl_engine_destroy(session->engine);
    vec_free(&session->memories);
    vec_free(&session->primitives);
    vec_free(&session->descriptors);
    vec_free(&session->blocks);
    map_free(&session->routines);
    map_free(&session->weights);
    arena_free(&session->arena);
    free(session->scratch);
    free(session);
}

static LibrarySession *open_session(Diagnostic *diagnostic)
{
    LibrarySession *session = NEW(LibrarySession, 1);
    session->thread_count = omp_get_max_threads();
    dnnl_status_t status = dnnl_engine_create(&session->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&session->stream, session->engine, dnnl_stream_default_flags);
    if (session_check(status, "start", diagnostic))
        return session;
    close_session(session);
    return NULL;
}

static void normalise_operand(RoutineOperand *key, const RoutineOperand *operand)
{
    *key = *operand;
    layout_normalise(key);
}

/* Field by field, because the padding between them is part of the key too. */
static void normalise(Routine *key, const Routine *routine)
{
    memset(key, 0, sizeof *key);
    key->kind = routine->kind;
    normalise_operand(&key->result, &routine->result);
    normalise_operand(&key->left, &routine->left);
    normalise_operand(&key->right, &routine->right);
    normalise_operand(&key->bias, &routine->bias);
    normalise_operand(&key->values, &routine->values);
    key->is_packed = routine->is_packed;
    for (int i = 0; i < SPATIAL_LIMIT; i++) {
        key->stride[i] = routine->stride[i];
        key->dilation[i] = routine->dilation[i];
        key->padding_before[i] = routine->padding_before[i];
        key->padding_after[i] = routine->padding_after[i];
    }
    key->groups = routine->groups;
    key->is_transposed = routine->is_transposed;
    key->scale = routine->scale;
    key->is_causal = routine->is_causal;
}

static bool grow_scratch(LibrarySession *session, size_t size, Diagnostic *diagnostic)
{
    if (size <= session->scratch_size)
        return true;
    char *scratch = session_allocate(size, diagnostic);
    if (!scratch)
        return false;
    free(session->scratch);
    session->scratch = scratch;
    session->scratch_size = size;
    return true;
}

static PreparedRoutine *prepare(LibrarySession *session, const Routine *routine,
                                Diagnostic *diagnostic)
{
    Routine key;
    normalise(&key, routine);
    const MapEntry *known = map_find(&session->routines, &key, sizeof key);
    if (known)
        return (PreparedRoutine *)known->pointer;
    PreparedRoutine *prepared = ARENA_NEW(&session->arena, PreparedRoutine, 1);
    *prepared = (PreparedRoutine){session, key};
    if (!kinds[key.kind].prepare(prepared, diagnostic) ||
        !grow_scratch(session, prepared->scratch_size, diagnostic))
        return NULL;
    map_insert(&session->routines, &key, sizeof key)->pointer = prepared;
    return prepared;
}

/* Threads share the rows, or the columns where the rows are too few. */
static void run_epilogue(const Routine *routine, const Epilogue *epilogue)
{
    enum { COLUMN_GRAIN = 64 };
    const RoutineOperand *result = &routine->result;
    int64_t columns = result->sizes[routine->kind == ROUTINE_CONVOLUTION ? 1 : result->rank - 1];
    int64_t rows = layout_count(result) / columns;
    int64_t grains = (columns + COLUMN_GRAIN - 1) / COLUMN_GRAIN;
#pragma omp parallel if (rows * columns >= PARALLEL_ELEMENTS)
    {
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        Tile tile = {rows * thread / threads, rows * (thread + 1) / threads, 0, columns};
        if (rows < threads)
            tile = (Tile){0, rows, grains * thread / threads * COLUMN_GRAIN,
                          MIN(grains * (thread + 1) / threads * COLUMN_GRAIN, columns)};
        if (tile.column_begin < tile.column_end)
            epilogue->run(epilogue->state, &tile);
    }
}

static bool run(PreparedRoutine *prepared, void *const *buffers, const Epilogue *epilogue,
                Diagnostic *diagnostic)
{
    if (!kinds[prepared->routine.kind].run(prepared, buffers, diagnostic))
        return false;
    stage_write(prepared, &prepared->result, buffers);
    if (epilogue)
        run_epilogue(&prepared->routine, epilogue);
    return true;
}

__attribute__((visibility("default")))
const Library irscope_library = {LIBRARY_VERSION, open_session, close_session, prepare, run};
