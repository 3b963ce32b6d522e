/* The library module: keeps one PreparedRoutine for each Routine, and runs epilogues. */
#include <omp.h>

#include "codegen/library/cache.h"
#include "codegen/library/session.h"

static const Algorithm *find_algorithm(const Routine *routine)
{
    Method method = routine->tactics.method;
    if (routine->kind == ROUTINE_ATTENTION)
        return &banded_attention;
    if (routine->kind == ROUTINE_PRODUCT)
        return method == METHOD_PANELS                                    ? &direct_product
               : routine->is_packed && operand_is_shared(&routine->right) ? &onednn_packed_product
                                                                          : &onednn_product;
    return method == METHOD_ONEDNN      ? &onednn_convolution
           : method == METHOD_PANELS    ? &direct_convolution
           : method == METHOD_DEPTHWISE ? &depthwise_convolution
                                        : &winograd_convolution;
}

/* oneDNN's own limit on instructions, ONEDNN_MAX_CPU_ISA, holds for these too. */
static const Micro *find_micro(void)
{
#ifdef __x86_64__
    unsigned isa = dnnl_get_effective_cpu_isa();
    if ((isa & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core)
        return &micro_512;
    if ((isa & dnnl_cpu_isa_avx2) == dnnl_cpu_isa_avx2)
        return &micro_256;
#endif
    return &micro_128;
}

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

static LibrarySession *open_session(Gpu *gpu, Diagnostic *diagnostic)
{
    (void)gpu;
    LibrarySession *session = NEW(LibrarySession, 1);
    session->diagnostic = diagnostic;
    session->micro = find_micro();
    session->thread_count = omp_get_max_threads();
    dnnl_status_t status = dnnl_engine_create(&session->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&session->stream, session->engine, dnnl_stream_default_flags);
    if (session_check(session, status, "start"))
        return session;
    close_session(session);
    return NULL;
}

static bool grow_scratch(LibrarySession *session, size_t size)
{
    if (size <= session->scratch_size)
        return true;
    char *scratch = session_allocate(session, size);
    if (!scratch)
        return false;
    free(session->scratch);
    session->scratch = scratch;
    session->scratch_size = size;
    return true;
}

static PreparedRoutine *prepare_new(LibrarySession *session, const Routine *routine)
{
    PreparedRoutine *prepared = ARENA_NEW(&session->arena, PreparedRoutine, 1);
    *prepared = (PreparedRoutine){session, *routine, .algorithm = find_algorithm(routine),
                                  .thread_count = omp_get_max_threads()};
    if (!prepared->algorithm->prepare(prepared))
        return NULL;
    if (!routine->is_packed)
        prepared->packed_offset = session_reserve(prepared, prepared->packed_size);
    return grow_scratch(session, prepared->scratch_size) ? prepared : NULL;
}

static PreparedRoutine *prepare(LibrarySession *session, const Routine *routine,
                                Diagnostic *diagnostic)
{
    session->diagnostic = diagnostic;
    return cache_prepare(&session->routines, prepare_new, session, routine);
}

/* Threads share the rows, or the columns where the rows are too few. */
static void run_epilogue(const PreparedRoutine *prepared, const Operands *at)
{
    enum { COLUMN_GRAIN = 64 };
    int64_t columns = routine_columns(&prepared->routine),
            grains = divide_up(columns, COLUMN_GRAIN);
    int64_t rows = operand_count(&prepared->routine.result) / columns;
    int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
    Tile tile = {part_start(rows, thread, threads), part_start(rows, thread + 1, threads), 0,
                 columns};
    if (rows < threads)
        tile = (Tile){0, rows, part_start(grains, thread, threads) * COLUMN_GRAIN,
                      MIN(part_start(grains, thread + 1, threads) * COLUMN_GRAIN, columns)};
    epilogue_run(at->epilogue, tile);
}

/* The same routine by that method, ready for the threads that there are now. NULL on failure. */
static PreparedRoutine *find_variant(PreparedRoutine *prepared, Method method)
{
    while (prepared && (prepared->routine.tactics.method != method ||
                        (prepared->algorithm->fixes_threads &&
                         prepared->thread_count != omp_get_max_threads()))) {
        if (!prepared->stand_in) {
            Routine routine = prepared->routine;
            routine.tactics.method = method;
            prepared->stand_in = prepare_new(prepared->session, &routine);
        }
        prepared = prepared->stand_in;
    }
    return prepared;
}

static bool read_operands(const PreparedRoutine *prepared, void *const *buffers,
                          const Epilogue *epilogue, Operands *at)
{
    const Algorithm *algorithm = prepared->algorithm;
    *at = (Operands){stage_address(prepared, &prepared->result, buffers),
                     stage_read(prepared, &prepared->left, buffers),
                     algorithm->pack ? weight_packed(prepared, buffers)
                                     : stage_read(prepared, &prepared->right, buffers),
                     stage_read(prepared, &prepared->values, buffers),
                     stage_read(prepared, &prepared->bias, buffers),
                     algorithm->runs_epilogue && !prepared->result.is_copied ? epilogue : NULL};
    return at->right;
}

static bool run(PreparedRoutine *prepared, void *const *buffers, const Epilogue *epilogue,
                Diagnostic *diagnostic)
{
    prepared->session->diagnostic = diagnostic;
    Operands at;
    for (Method method = prepared->routine.tactics.method;;
         method = prepared->algorithm->fallback) {
        prepared = find_variant(prepared, method);
        if (!prepared || !read_operands(prepared, buffers, epilogue, &at))
            return false;
        if (!prepared->algorithm->accepts || prepared->algorithm->accepts(prepared, &at))
            break;
    }
    if (!prepared->algorithm->run(prepared, &at))
        return false;
    stage_write(prepared, &prepared->result, buffers);
    if (epilogue && !at.epilogue)
        session_share(run_epilogue, prepared, &(Operands){.epilogue = epilogue},
                      operand_count(&prepared->routine.result) >= PARALLEL_ELEMENTS);
    return true;
}

__attribute__((visibility("default")))
const Library irscope_library = {LIBRARY_VERSION, open_session, close_session, prepare, run};
