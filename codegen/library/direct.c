#include "codegen/library/direct.h"

#include "codegen/library/quantised.h"

enum {
    EPILOGUE_COLUMNS = 64, /* at least, where a block has them */
    EPILOGUE_ELEMENTS = 1 << 13,
};

/* A panel, counted through the groups, for the terms of one pass. */
typedef struct {
    int64_t index;
    const TermPass *pass;
} Piece;

/* With its columns among all of the result's. */
static Panel find_panel(const DirectPlan *plan, Piece piece)
{
    int64_t group = plan->groups > 1 ? piece.index / plan->panels.count : 0;
    Panel panel = panels_at(&plan->panels, piece.index - group * plan->panels.count);
    panel.first += group * plan->panels.columns;
    panel.end += group * plan->panels.columns;
    panel.offset +=
        group * panels_size(&plan->panels) + piece.pass->first_channel * plan->taps * panel.pitch;
    return panel;
}

/* The part of the weight that a piece is packed from, and where that starts. */
static RoutineOperand find_source(const DirectPlan *plan, Piece piece, Panel panel,
                                  const float *weight, const void **start)
{
    RoutineOperand source = plan->weight;
    int64_t group = panel.first / plan->panels.columns, last = source.rank - 1;
    *start = element_at(source.dtype, weight,
                        group * plan->group_stride +
                            (panel.first - group * plan->panels.columns) * source.strides[0] +
                            piece.pass->first_channel * source.strides[last]);
    source.sizes[0] = panel.end - panel.first;
    source.sizes[last] = piece.pass->channel_count;
    return source;
}

/* Pairs that lie side by side already are moved as if each were a Float. */
static bool join_pairs(RoutineOperand *source)
{
    int last = source->rank - 1;
    bool are_joined = source->strides[last] == 1;
    for (int i = 0; i < last; i++)
        are_joined &= source->strides[i] % 2 == 0;
    for (int i = 0; are_joined && i <= last; i++)
        *(i < last ? &source->strides[i] : &source->sizes[i]) /= 2;
    source->dtype = are_joined ? DTYPE_FLOAT : source->dtype;
    return are_joined;
}

static void pack_piece(const DirectPlan *plan, Piece piece, Panel panel, float *packed,
                       const float *weight)
{
    const void *start;
    RoutineOperand source = find_source(plan, piece, panel, weight, &start);
    bool lacks_pairs = plan->unit > 1 && !join_pairs(&source);
    panel_fill(plan->panels.micro, packed, panel.pitch, &source, start);
    if (lacks_pairs)
        plan->panels.micro->product->pair_rows(packed, plan->taps * piece.pass->channel_count,
                                               panel.pitch);
}

/* Between the loops' form of a piece and that in which a narrow weight is kept. Pairs are both. */
static void copy_piece(const DirectPlan *plan, Piece piece, Panel panel, void *target,
                       const void *source, bool narrows)
{
    Dtype kept = plan->unit > 1 ? DTYPE_FLOAT : plan->weight.dtype;
    CopyAxis all = {plan->taps * piece.pass->channel_count * panel.pitch / plan->unit, 1, 1};
    plan->panels.micro->copy->copy(
        &(CopyShape){narrows ? kept : DTYPE_FLOAT, narrows ? DTYPE_FLOAT : kept, all, {1}, {1}},
        target, source);
}

/* Into `result`. */
static void pack_share(const PreparedRoutine *prepared, const Operands *at)
{
    const DirectPlan *plan = prepared->plan;
    float *desk = session_desk(prepared, plan->desks_offset, plan->desk_size);
    ThreadShare share = threads_part(plan->groups * plan->panels.count);
    for (int64_t i = share.begin; i < share.end; i++) {
        for (Piece piece = {i, plan->passes}; piece.pass < plan->passes + plan->pass_count;
             piece.pass++) {
            Panel panel = find_panel(plan, piece);
            void *packed = element_at(plan->weight.dtype, at->result, panel.offset);
            pack_piece(plan, piece, panel, plan->weight.dtype == DTYPE_FLOAT ? packed : desk,
                       at->right);
            if (plan->weight.dtype != DTYPE_FLOAT)
                copy_piece(plan, piece, panel, packed, desk, true);
        }
    }
}

static bool pack(const PreparedRoutine *prepared, float *packed, float *weight)
{
    session_share(pack_share, prepared, &(Operands){packed, .right = weight},
                  prepared->packed_size >= sizeof(float) * PARALLEL_ELEMENTS);
    return true;
}

/* Of what the piece will read, spread over that `work`. The elements of a weight that is not packed
 * are taken for lines along its longest stride. */
static Lookahead plan_fetch(const DirectPlan *plan, const Operands *at, Piece piece, int64_t work)
{
    Panel panel = find_panel(plan, piece);
    const void *start =
        element_at(plan->weight.dtype, at->right, at->has_packed_right ? panel.offset : 0);
    int64_t size =
        plan->taps * piece.pass->channel_count * panel.pitch * element_bytes(plan->weight.dtype);
    int64_t lines = 1, pitch = size;
    if (!at->has_packed_right) {
        RoutineOperand source = find_source(plan, piece, panel, at->right, &start);
        int along = source.strides[0] > source.strides[source.rank - 1] ? 0 : source.rank - 1;
        size = operand_count(&source) * element_bytes(source.dtype);
        lines = source.sizes[along];
        pitch = source.strides[along] * element_bytes(source.dtype);
    }
    return panels_look_ahead(&plan->panels, start, lines, size / lines, pitch, work);
}

/* Of the rows that come after a tile: their left factors or their results, whichever are more. */
static Lookahead plan_row_fetch(const PreparedRoutine *prepared, const Operands *at, Tile tile,
                                int64_t first_column, int64_t columns)
{
    const DirectPlan *plan = prepared->plan;
    const RoutineOperand *rows = &plan->rows;
    int64_t count = MIN(tile.row_end - tile.row_begin, plan->row_count - tile.row_end);
    int64_t work = (tile.row_end - tile.row_begin) * columns * plan->panels.depth / plan->unit;
    bool is_left = rows->strides[1] == 1 && rows->sizes[1] >= columns;
    Dtype dtype = is_left ? rows->dtype : prepared->result.used.dtype;
    int64_t pitch = is_left ? rows->strides[0] : plan->groups * plan->panels.columns,
            size = element_bytes(dtype);
    return panels_look_ahead(&plan->panels,
                             element_at(dtype, is_left ? at->left : at->result,
                                        tile.row_end * pitch + (is_left ? 0 : first_column)),
                             count, (is_left ? rows->sizes[1] : columns) * size, pitch * size,
                             work);
}

/* A thread's work at hand. */
typedef struct {
    const PreparedRoutine *prepared;
    const Operands *at;
    float *desk;
    Tile tile;   /* whose columns count panels */
    Strip strip; /* for all of the tile's rows, from its first column */
    int64_t first_column, finished_column;
} Block;

static void find_rows(Block *block, const TermPass *pass)
{
    const DirectPlan *plan = block->prepared->plan;
    const RoutineOperand *rows = &plan->rows;
    int64_t start = block->tile.row_begin * rows->strides[0];
    block->strip.left = block->at->left + start / plan->unit;
    block->strip.left_pitch = rows->strides[0] / plan->unit;
    if (!plan->copies_rows)
        return;
    CopyAxis terms = {pass->channel_count, 1, rows->strides[1]};
    CopyShape shape = {DTYPE_FLOAT,
                       rows->dtype,
                       terms,
                       {block->strip.row_count, terms.size, rows->strides[0]},
                       {1}};
    plan->panels.micro->copy->copy(
        &shape, block->desk + plan->rows_start,
        element_at(rows->dtype, block->at->left, start + pass->first_channel * terms.from));
    block->strip.left = block->desk + plan->rows_start;
    block->strip.left_pitch = terms.size;
}

static void multiply_patches(const Block *block, Strip strip, const TermPass *pass)
{
    const DirectPlan *plan = block->prepared->plan;
    const ProductLoops *loops = plan->panels.micro->product;
    for (int64_t i = 0; i < plan->patches.count; i++) {
        const PixelPatch *patch = &plan->patches.items[i];
        if (patch->places) {
            int64_t first = patch_rank(patch, block->tile.row_begin);
            strip.places = patch->places + first;
            strip.row_count = patch_rank(patch, block->tile.row_end) - first;
        }
        strip.runs = pass->runs[i].items;
        strip.run_count = pass->runs[i].count;
        if (strip.row_count)
            (plan->unit > 1 ? loops->multiply_pairs : loops->multiply)(&strip);
    }
}

/* The sums are complete up to that column. */
static void finish_columns(Block *block, int64_t end, bool is_last)
{
    Tile done = {block->tile.row_begin, block->tile.row_end, block->finished_column, end};
    int64_t count = end - done.column_begin;
    if (!is_last &&
        (count < EPILOGUE_COLUMNS || count * block->strip.row_count < EPILOGUE_ELEMENTS))
        return;
    session_finish(block->prepared, block->at, done,
                   block->strip.result + (done.column_begin - block->first_column),
                   block->strip.result_pitch);
    block->finished_column = end;
}

/* `next` has no pass if nothing comes next. */
static void multiply_piece(Block *block, Piece piece, Piece next)
{
    const DirectPlan *plan = block->prepared->plan;
    const Operands *at = block->at;
    Panel panel = find_panel(plan, piece);
    Strip strip = block->strip;
    strip.column_count = panel.end - panel.first;
    strip.result += panel.first - block->first_column;
    strip.bias = at->bias ? (const float *)at->bias + panel.first : NULL;
    strip.adds = piece.pass > plan->passes;
    const void *packed =
        at->has_packed_right ? element_at(plan->weight.dtype, at->right, panel.offset) : NULL;
    bool is_ready = packed && (plan->weight.dtype == DTYPE_FLOAT || plan->unit > 1);
    strip.panel = is_ready ? packed : block->desk;
    if (plan->groups > 1)
        strip.left +=
            piece.index / plan->panels.count * (plan->panels.depth / plan->taps / plan->unit);
    if (layout_is_given(&block->prepared->routine.scales))
        quantised_pack(block->prepared, at, panel, block->desk, piece.pass->first_channel,
                       piece.pass->channel_count);
    else if (!packed)
        pack_piece(plan, piece, panel, block->desk, at->right);
    else if (!is_ready)
        copy_piece(plan, piece, panel, block->desk, packed, false);
    Lookahead fetch;
    if (next.pass) {
        fetch = plan_fetch(plan, at, next,
                           strip.row_count * panel.pitch * plan->taps * piece.pass->channel_count /
                               plan->unit);
        strip.fetch = &fetch;
    }
    multiply_patches(block, strip, piece.pass);
    if (piece.pass == plan->passes + plan->pass_count - 1)
        finish_columns(block, panel.end, piece.index + 1 == block->tile.column_end);
}

/* A weight that stays in the cache is only fetched for the first block that needs it. The others
 * fetch the rows that come next. */
static void multiply_block(const PreparedRoutine *prepared, const Operands *at, Tile tile,
                           bool fetches)
{
    const DirectPlan *plan = prepared->plan;
    int64_t columns = plan->groups * plan->panels.columns;
    int64_t first = find_panel(plan, (Piece){tile.column_begin, plan->passes}).first;
    Block block = {prepared,
                   at,
                   session_desk(prepared, plan->desks_offset, plan->desk_size),
                   tile,
                   {tile.row_end - tile.row_begin, .first_row = tile.row_begin},
                   first,
                   first};
    bool narrows = prepared->result.used.dtype != DTYPE_FLOAT;
    block.strip.result =
        narrows ? block.desk + plan->sums_start : at->result + tile.row_begin * columns + first;
    int64_t width = find_panel(plan, (Piece){tile.column_end - 1, plan->passes}).end - first;
    block.strip.result_pitch = narrows ? width : columns;
    Lookahead fetch;
    if (!fetches) {
        fetch = plan_row_fetch(prepared, at, tile, first, width);
        block.strip.fetch = &fetch;
    }
    const TermPass *end = plan->passes + plan->pass_count;
    for (const TermPass *pass = plan->passes; pass < end; pass++) {
        find_rows(&block, pass);
        for (int64_t i = tile.column_begin; i < tile.column_end; i++) {
            Piece next = i + 1 < tile.column_end ? (Piece){i + 1, pass}
                         : pass + 1 < end        ? (Piece){tile.column_begin, pass + 1}
                         : i + 1 < plan->groups * plan->panels.count ? (Piece){i + 1, plan->passes}
                                                                     : (Piece){0};
            multiply_piece(&block, (Piece){i, pass}, fetches ? next : (Piece){0});
        }
    }
}

/* The columns of `part` count panels. */
static void multiply_part(const PreparedRoutine *prepared, const Operands *at, Tile part)
{
    const DirectPlan *plan = prepared->plan;
    int64_t rows = part.row_end - part.row_begin, down = divide_up(rows, plan->block_rows);
    int64_t panels = part.column_end - part.column_begin,
            across = divide_up(panels, plan->block_panels);
    for (int64_t i = 0; i < down; i++) {
        for (int64_t j = 0; j < across; j++)
            multiply_block(prepared, at,
                           (Tile){part.row_begin + part_start(rows, i, down),
                                  part.row_begin + part_start(rows, i + 1, down),
                                  part.column_begin + part_start(panels, j, across),
                                  part.column_begin + part_start(panels, j + 1, across)},
                           !i || !plan->is_cached);
    }
}

/* Threads stand in a grid, which is as long as it can be the way that the tactics prefer. */
static void multiply_share(const PreparedRoutine *prepared, const Operands *at)
{
    const DirectPlan *plan = prepared->plan;
    int64_t thread = threads_rank(), threads = threads_present();
    bool shares_columns = prepared->routine.tactics.shares_columns;
    int64_t panels = plan->groups * plan->panels.count;
    int64_t along = MIN(threads, shares_columns ? panels : divide_up(plan->row_count, 8));
    while (threads % along)
        along--;
    int64_t across = shares_columns ? along : threads / along, down = threads / across;
    multiply_part(prepared, at,
                  (Tile){part_start(plan->row_count, thread / across, down),
                         part_start(plan->row_count, thread / across + 1, down),
                         part_start(panels, thread % across, across),
                         part_start(panels, thread % across + 1, across)});
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    const DirectPlan *plan = prepared->plan;
    session_share(multiply_share, prepared, at,
                  MAX(plan->row_count, 8) * plan->groups * panels_size(&plan->panels) >=
                      PARALLEL_TERMS);
    return true;
}

static void run_lines(const PreparedRoutine *prepared, const Operands *at, ThreadShare lines)
{
    const DirectPlan *plan = prepared->plan;
    int64_t width = prepared->routine.result.sizes[3];
    multiply_part(
        prepared, at,
        (Tile){lines.begin * width, lines.end * width, 0, plan->groups * plan->panels.count});
}

const Algorithm direct_product = {direct_prepare_product, run, pack, true, .keeps_dtype = true};
const Algorithm direct_convolution = {
    direct_prepare_convolution, run, pack, true, .run_lines = run_lines, .keeps_dtype = true};
