/* The library module: keeps one PreparedRoutine for each Routine, and runs epilogues. */

#include "codegen/library/cache.h"
#include "codegen/library/chain.h"
#include "codegen/library/vendor.h"

static bool is_all_bfloat16(const Routine *routine)
{
    return routine->left.dtype == DTYPE_BFLOAT16 && routine->right.dtype == DTYPE_BFLOAT16 &&
           routine->result.dtype == DTYPE_BFLOAT16;
}

/* With less than a tile's worth, a routine waits for memory, and gains more from its epilogue. */
static bool suits_tiles(const Routine *routine)
{
    enum { LEAST_TERMS = 64 };
    Method method = routine->tactics.method;
    bool is_dense = routine->kind == ROUTINE_PRODUCT
                        ? routine->result.rank == 2
                        : routine->kind == ROUTINE_CONVOLUTION && routine->groups == 1;
    return is_dense && is_all_bfloat16(routine) && method != METHOD_STREAM &&
           method != METHOD_DEPTHWISE && routine->left.sizes[1] >= LEAST_TERMS;
}

static const Algorithm *find_algorithm(const PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    Method method = routine->tactics.method;
    if (routine_attends(routine))
        return routine->kind == ROUTINE_ATTENTION ? &banded_attention : &attention_gradient;
    if (routine_sorts(routine))
        return &row_order;
    if (method == METHOD_ONEDNN || prepared->uses_tiles)
        return vendor_algorithm(prepared);
    if (routine->kind == ROUTINE_WEIGHT_GRADIENT)
        return method == METHOD_DEPTHWISE  ? &depthwise_weight_gradient
               : method == METHOD_WINOGRAD ? &winograd_weight_gradient
                                           : &tapped_weight_gradient;
    if (routine->kind == ROUTINE_PRODUCT)
        return method == METHOD_STREAM              ? &streamed_product
               : operand_is_shared(&routine->right) ? &direct_product
                                                    : &batched_product;
    if (method == METHOD_DEPTHWISE)
        return &depthwise_convolution;
    /* Pairs halve the products too, and need no transforms. */
    bool has_pairs = prepared->session->multiplies_pairs && is_all_bfloat16(routine);
    return method == METHOD_PANELS || has_pairs ? &direct_convolution : &winograd_convolution;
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

static bool try_algorithm(PreparedRoutine *prepared, LibrarySession *session,
                          const Routine *routine, bool uses_tiles)
{
    *prepared = (PreparedRoutine){session, *routine, .thread_count = threads_offered(),
                                  .uses_tiles = uses_tiles};
    prepared->algorithm = find_algorithm(prepared);
    return prepared->algorithm->prepare(prepared);
}

static PreparedRoutine *prepare_new(LibrarySession *session, const Routine *routine)
{
    PreparedRoutine *prepared = ARENA_NEW(&session->arena, PreparedRoutine, 1);
    if (!(session->has_tiles && suits_tiles(routine) &&
          try_algorithm(prepared, session, routine, true)) &&
        !try_algorithm(prepared, session, routine, false))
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
            if ((prepared->stand_in = prepare_new(prepared->session, &routine)))
                prepared->stand_in->is_stand_in = true;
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

static bool run_in_turn(const ChainLink *links, int count, Diagnostic *diagnostic)
{
    for (const ChainLink *link = links; link < links + count; link++) {
        if (!run(link->prepared, link->buffers, link->epilogue, diagnostic))
            return false;
    }
    return true;
}

static bool run_chain(const ChainLink *links, int count, Diagnostic *diagnostic)
{
    links->prepared->session->diagnostic = diagnostic;
    return chain_pays(links, count) ? chain_run(links, count)
                                    : run_in_turn(links, count, diagnostic);
}

static bool run_abreast(const ChainLink *links, int count, Diagnostic *diagnostic)
{
    links->prepared->session->diagnostic = diagnostic;
    return chain_pays_abreast(links, count) ? chain_run_abreast(links, count)
                                            : run_in_turn(links, count, diagnostic);
}

__attribute__((visibility("default")))
const Library irscope_library = {LIBRARY_VERSION, open_session, close_session, prepare, run,
                                 run_chain,       run_abreast,  weights_adopt};
