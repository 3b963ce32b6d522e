#include "codegen/library/chain.h"

enum {
    BAND_BYTES = 5 << 16, /* that all of a thread's bands should fit in */
    LEAST_LINES = 7,      /* for each thread, where some are made twice */
    ALIGNMENT = 64,
};

typedef struct {
    Operands at[CHAIN_LIMIT];              /* first, so that a thread finds the rest */
    PreparedRoutine routines[CHAIN_LIMIT]; /* copies, each with its own part of the scratch */
    const ChainLink *links;
    int count;
    int64_t step; /* how many lines of the last result are made at a time */
    size_t bands_start, band_offsets[CHAIN_LIMIT]; /* the last is the size of all of a thread's */
} Chain;

static int64_t count_lines(const RoutineOperand *image)
{
    return image->sizes[0] * image->sizes[2];
}

static int64_t line_bytes(const ChainLink *link)
{
    const RoutineOperand *result = &link->prepared->routine.result;
    return result->sizes[1] * result->sizes[3] * element_bytes(result->dtype);
}

static int64_t window_height(const Routine *routine)
{
    return (routine->right.sizes[2] - 1) * routine->dilation[0] + 1;
}

bool chain_pays(const ChainLink *links, int count)
{
    int64_t least_lines = 1;
    for (int i = 0; i < count; i++) {
        const PreparedRoutine *prepared = links[i].prepared;
        if (!prepared->algorithm->run_lines || prepared->result.is_copied ||
            (i && prepared->left.is_copied))
            return false;
        least_lines = i && window_height(&prepared->routine) > 1 ? LEAST_LINES : least_lines;
    }
    return count_lines(&links[count - 1].prepared->routine.result) >=
           least_lines * session_count_threads(links->prepared->session);
}

/* Of its image, for some lines of one result. */
static ThreadShare find_needed(const Routine *routine, ThreadShare lines)
{
    if (lines.begin >= lines.end)
        return (ThreadShare){0};
    int64_t height = routine->left.sizes[2], image = lines.begin / routine->result.sizes[2];
    int64_t top =
        lines.begin % routine->result.sizes[2] * routine->stride[0] - routine->padding_before[0];
    int64_t bottom =
        top + (lines.end - lines.begin - 1) * routine->stride[0] + window_height(routine);
    return (ThreadShare){image * height + MIN(MAX(top, 0), height),
                         image * height + MIN(MAX(bottom, 0), height)};
}

/* Gives the size of a thread's bands. */
static size_t lay_out_bands(Chain *chain, int64_t step)
{
    int64_t lines[CHAIN_LIMIT];
    lines[chain->count - 1] = chain->step = step;
    for (int i = chain->count - 1; i > 0; i--) {
        const Routine *routine = &chain->links[i].prepared->routine;
        lines[i - 1] = (lines[i] - 1) * routine->stride[0] + window_height(routine);
    }
    for (int i = 0; i < chain->count - 1; i++)
        chain->band_offsets[i + 1] =
            chain->band_offsets[i] +
            divide_up(lines[i] * line_bytes(&chain->links[i]), ALIGNMENT) * ALIGNMENT;
    return chain->band_offsets[chain->count - 1];
}

/* One link, as a thread sees it. */
typedef struct {
    Operands at;
    void *buffers[LINK_BUFFER_LIMIT];
    char *band;
    ThreadShare held, missing; /* lines of its result */
} Stage;

/* The band moves on to those lines, and keeps the ones that it has. Both the routine and the next
 * one are then pointed at where the whole image would start. */
static void move_band(const ChainLink *link, Stage *stage, ThreadShare lines)
{
    int64_t size = line_bytes(link);
    int64_t kept =
        lines.begin < stage->held.begin ? 0 : MAX(MIN(stage->held.end, lines.end) - lines.begin, 0);
    if (kept)
        memmove(stage->band, stage->band + (lines.begin - stage->held.begin) * size, kept * size);
    stage->held = lines;
    stage->missing = (ThreadShare){lines.begin + kept, lines.end};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it lies before the band */
    stage[1].at.left = stage->at.result = (float *)((uintptr_t)stage->band - lines.begin * size);
    for (int i = 0; i < link->buffer_count; i++) {
        if (link->result_buffers >> i & 1)
            stage->buffers[i] = stage->at.result;
    }
}

static void run_step(const Chain *chain, Stage *stages, ThreadShare lines)
{
    stages[chain->count - 1].missing = lines;
    for (int i = chain->count - 2; i >= 0; i--)
        move_band(&chain->links[i], &stages[i],
                  find_needed(&chain->links[i + 1].prepared->routine, stages[i + 1].missing));
    for (int i = 0; i < chain->count; i++) {
        const PreparedRoutine *prepared = &chain->routines[i];
        if (stages[i].missing.begin < stages[i].missing.end)
            prepared->algorithm->run_lines(prepared, &stages[i].at, stages[i].missing);
    }
}

static void run_share(const PreparedRoutine *first, const Operands *at)
{
    const Chain *chain = (const Chain *)at;
    char *bands = first->session->scratch + chain->bands_start +
                  threads_rank() * chain->band_offsets[chain->count - 1];
    Stage stages[CHAIN_LIMIT];
    for (int i = 0; i < chain->count; i++) {
        stages[i] = (Stage){at[i], .band = bands + chain->band_offsets[i]};
        stages[i].at.buffers =
            memcpy(stages[i].buffers, at[i].buffers, sizeof(void *) * chain->links[i].buffer_count);
    }
    const RoutineOperand *result = &chain->links[chain->count - 1].prepared->routine.result;
    ThreadShare share = threads_part(count_lines(result));
    for (int64_t line = share.begin, end; line < share.end; line = end) {
        int64_t rest = MIN(share.end - line, result->sizes[2] - line % result->sizes[2]);
        end = line + divide_up(rest, divide_up(rest, chain->step));
        run_step(chain, stages, (ThreadShare){line, end});
    }
}

static void begin_chain(Chain *chain, const ChainLink *links, int count)
{
    chain->links = links;
    chain->count = count;
    chain->bands_start = chain->band_offsets[0] = 0;
    for (int i = 0; i < count; i++) {
        chain->routines[i] = *links[i].prepared;
        chain->routines[i].scratch_start = chain->bands_start;
        chain->bands_start += chain->routines[i].scratch_size;
    }
}

static bool read_operands(Chain *chain, size_t bands_size)
{
    LibrarySession *session = chain->links->prepared->session;
    bool ok =
        session_grow_scratch(session, chain->bands_start + bands_size * session->thread_count);
    for (int i = 0; ok && i < chain->count; i++)
        ok = session_read_operands(&chain->routines[i], chain->links[i].buffers,
                                   chain->links[i].epilogue, &chain->at[i]);
    return ok;
}

bool chain_run(const ChainLink *links, int count)
{
    Chain chain;
    begin_chain(&chain, links, count);
    int64_t step = 1;
    while (step < links[count - 1].prepared->routine.result.sizes[2] &&
           lay_out_bands(&chain, step + 1) <= BAND_BYTES)
        step++;
    if (!read_operands(&chain, lay_out_bands(&chain, step)))
        return false;
    session_share(run_share, chain.routines, chain.at, true);
    return true;
}

bool chain_pays_abreast(const ChainLink *links, int count)
{
    int64_t weights = 0;
    for (int i = 0; i < count; i++) {
        if (!links[i].prepared->algorithm->run_share)
            return false;
        weights += operand_count(&links[i].prepared->routine.right);
    }
    return weights >= 2L * PARALLEL_ELEMENTS;
}

static void run_shares(const PreparedRoutine *routines, const Operands *at)
{
    for (int i = 0; i < ((const Chain *)at)->count; i++)
        routines[i].algorithm->run_share(&routines[i], &at[i]);
}

bool chain_run_abreast(const ChainLink *links, int count)
{
    Chain chain;
    begin_chain(&chain, links, count);
    if (!read_operands(&chain, 0))
        return false;
    session_share(run_shares, chain.routines, chain.at, true);
    for (int i = 0; i < count; i++)
        stage_write(&chain.routines[i], &chain.routines[i].result, links[i].buffers);
    return true;
}
