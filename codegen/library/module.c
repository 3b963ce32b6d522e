/* The library module: keeps one PreparedRoutine for each Routine, and runs epilogues. */

#include "codegen/library/cache.h"
#include "codegen/library/chain.h"
#include "codegen/library/vendor.h"

static const Algorithm *find_algorithm(const Routine *routine)
{
    Method method = routine->tactics.method;
    if (routine_attends(routine))
        return routine->kind == ROUTINE_ATTENTION ? &banded_attention : &attention_gradient;
    if (routine_sorts(routine))
        return &row_order;
    if (method == METHOD_ONEDNN)
        return vendor_algorithm(routine);
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return method == METHOD_DEPTHWISE ? &depthwise_weight_gradient : &tapped_weight_gradient;
    if (routine->kind == ROUTINE_PRODUCT)
        return method == METHOD_STREAM              ? &streamed_product
               : operand_is_shared(&routine->right) ? &direct_product
                                                    : &batched_product;
    return method == METHOD_PANELS      ? &direct_convolution
           : method == METHOD_DEPTHWISE ? &depthwise_convolution
                                        : &winograd_convolution;
}

static void close_session(LibrarySession *session)
{
    vendor_close(session);
    map_free(&session->routines);
    arena_free(&session->arena);
    free(session->scratch);
    free(session);
}

static LibrarySession *open_session(Gpu *gpu, Diagnostic *diagnostic)
{
    (void)gpu;
    LibrarySession *session = NEW(LibrarySession, 1);
    session->diagnostic = diagnostic;
    session->thread_count = threads_offered();
    if (vendor_open(session))
        return session;
    close_session(session);
    return NULL;
}

static PreparedRoutine *prepare_new(LibrarySession *session, const Routine *routine)
{
    PreparedRoutine *prepared = ARENA_NEW(&session->arena, PreparedRoutine, 1);
    *prepared = (PreparedRoutine){session, *routine, .algorithm = find_algorithm(routine),
                                  .thread_count = threads_offered()};
    if (!prepared->algorithm->prepare(prepared))
        return NULL;
    if (!prepared->packs_as_it_goes)
        prepared->packed_offset = session_reserve(prepared, prepared->packed_size);
    return session_grow_scratch(session, prepared->scratch_size) ? prepared : NULL;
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
    int64_t thread = threads_rank(), threads = threads_present();
    Tile tile = {part_start(rows, thread, threads), part_start(rows, thread + 1, threads), 0,
                 columns};
    if (rows < threads)
        tile = (Tile){0, rows, part_start(grains, thread, threads) * COLUMN_GRAIN,
                      MIN(part_start(grains, thread + 1, threads) * COLUMN_GRAIN, columns)};
    epilogue_run(at, tile);
}

/* The same routine by that method, ready for the threads that there are now. NULL on failure. */
static PreparedRoutine *find_variant(PreparedRoutine *prepared, Method method)
{
    while (prepared &&
           (prepared->routine.tactics.method != method ||
            (prepared->algorithm->fixes_threads && prepared->thread_count != threads_offered()))) {
        if (!prepared->stand_in) {
            Routine routine = prepared->routine;
            routine.tactics.method = method;
            prepared->stand_in = prepare_new(prepared->session, &routine);
        }
        prepared = prepared->stand_in;
    }
    return prepared;
}

static bool run(PreparedRoutine *prepared, void *const *buffers, const Epilogue *epilogue,
                Diagnostic *diagnostic)
{
    prepared->session->diagnostic = diagnostic;
    Operands at;
    for (Method method = prepared->routine.tactics.method;;
         method = prepared->algorithm->fallback) {
        prepared = find_variant(prepared, method);
        if (!prepared || !session_read_operands(prepared, buffers, epilogue, &at))
            return false;
        if (!prepared->algorithm->accepts || prepared->algorithm->accepts(prepared, &at))
            break;
    }
    if (!prepared->algorithm->run(prepared, &at))
        return false;
    stage_write(prepared, &prepared->result, buffers);
    if (epilogue && !at.epilogue)
        session_share(run_epilogue, prepared, &(Operands){.epilogue = epilogue, .buffers = buffers},
                      operand_count(&prepared->routine.result) >= PARALLEL_ELEMENTS);
    return true;
}

static bool run_chain(const ChainLink *links, int count, Diagnostic *diagnostic)
{
    links->prepared->session->diagnostic = diagnostic;
    if (chain_pays(links, count))
        return chain_run(links, count);
    for (const ChainLink *link = links; link < links + count; link++) {
        if (!run(link->prepared, link->buffers, link->epilogue, diagnostic))
            return false;
    }
    return true;
}

__attribute__((visibility("default"))) const Library irscope_library = {
    LIBRARY_VERSION, open_session, close_session, prepare, run, run_chain, weights_adopt};
