/* The tiles that a kernel gets when it is generated. Its members' loops are brought to common axes;
 * each access then credits its bytes to the axis along which it is contiguous; and the tiles end at
 * the axes that hold the most. Fusion asks only what that choice would cost. */
#include "analysis/inductor/schedule/tiling.h"

#include "ir/polynomial.h"

enum { AXIS_LIMIT = 16, SCATTERED_WEIGHT = 16, SMALL_TILE = 8, TILE_LIMIT = 3 };

/* Loops or axes: those over rows, and then those over their width. */
typedef struct {
    Size sizes[AXIS_LIMIT];
    int count, row_count;
} Axes;

typedef VEC(Axes) AxesList;

typedef struct {
    int axis;
    int64_t size; /* of the inner tile that would make an access contiguous */
    double bytes;
} AxisCut;

typedef struct {
    Scheduler *scheduler;
    GroupSpan singles;
    Size rows, width;
    AxesList nests, options[2]; /* the members' loops; and ways to cut the rows, and the width */
    AxesList tried;
    Axes axes;
    double bytes[AXIS_LIMIT], scattered;
    IdList credited; /* row axes, in the order in which they were first given bytes */
    VEC(AxisCut) cuts;
} Coalescing;

static SizeList axes_list(const Axes *axes)
{
    return (SizeList){axes->sizes, axes->count};
}

static void axes_append(Axes *axes, SizeList sizes)
{
    for (int i = 0; i < sizes.count && axes->count < AXIS_LIMIT; i++)
        axes->sizes[axes->count++] = sizes.items[i];
}

static Axes axes_of(SizeList rows, SizeList width)
{
    Axes axes = {0};
    axes_append(&axes, rows);
    axes.row_count = axes.count;
    axes_append(&axes, width);
    return axes;
}

/* False if it was there. */
static bool add_distinct(AxesList *list, Axes axes)
{
    FOR_EACH (other, list) {
        if (other->row_count == axes.row_count &&
            size_list_same(axes_list(other), axes_list(&axes)))
            return false;
    }
    vec_push(list, axes);
    return true;
}

/* A single's loops, with the width added if it has none. False if they do not part at the rows. */
static bool nest_of(const Coalescing *state, const Group *single, Axes *nest)
{
    const LoopBody *body = &single->now.body;
    *nest = axes_of(body_iteration_sizes(body), body_reduction_sizes(body));
    if (single->is_reduction)
        return true;
    if (size_same(group_rows(single), state->rows)) {
        axes_append(nest, (SizeList){&state->width, !size_is_one(state->width)});
        return true;
    }
    for (int start = nest->count - 1; start >= 0; start--) {
        if (size_same(size_list_product(size_list_slice(body->sizes, start, nest->count)),
                      state->width)) {
            nest->row_count = start;
            return true;
        }
    }
    return false;
}

/* Whether every nest can be laid along these axes, or along finer ones for the rows. */
static bool try_axes(Coalescing *state, Axes rows, const Axes *width)
{
    Axes axes = axes_of(axes_list(&rows), axes_list(width));
    if (!add_distinct(&state->tried, rows))
        return false;
    FOR_EACH (nest, &state->nests) {
        LoopPieces pieces;
        Axes finer = {0};
        if (!loops_cut(axes_list(nest), axes_list(&axes), &pieces))
            return false;
        for (int i = 0; i < pieces.count && pieces.items[i].axis < rows.count; i++)
            axes_append(&finer, (SizeList){&pieces.items[i].size, 1});
        if (!size_list_same(axes_list(&finer), axes_list(&rows)) && try_axes(state, finer, width))
            return true;
    }
    state->axes = axes;
    return true;
}

static bool try_axis_count(Coalescing *state, int count)
{
    for (int row_count = count; row_count > 0; row_count--) {
        FOR_EACH (rows, &state->options[0]) {
            FOR_EACH (width, &state->options[1]) {
                if (rows->count == row_count && width->count == count - row_count &&
                    try_axes(state, *rows, width))
                    return true;
            }
        }
    }
    return false;
}

/* Adds each way to merge two neighbours in the options that have `count` axes. */
static void add_coarser(AxesList *options, int count)
{
    for (int i = 0; i < options->count; i++) {
        Axes option = options->items[i];
        for (int at = 0; option.count == count && at + 1 < count; at++) {
            Axes merged = {0};
            axes_append(&merged, size_list_slice(axes_list(&option), 0, at + 1));
            merged.sizes[at] = size_mul(option.sizes[at], option.sizes[at + 1]);
            axes_append(&merged, size_list_slice(axes_list(&option), at + 2, count));
            add_distinct(options, merged);
        }
    }
}

/* The finest axes that suit all the members. */
static void choose_axes(Coalescing *state)
{
    int most[2] = {0};
    for (int i = state->singles.count - 1; i >= 0; i--) {
        Axes nest;
        bool parts = nest_of(state, state->singles.items[i], &nest);
        add_distinct(&state->nests, nest);
        for (int side = 0; parts && side < 2; side++) {
            Axes option = {0};
            axes_append(&option, size_list_slice(axes_list(&nest), side ? nest.row_count : 0,
                                                 side ? nest.count : nest.row_count));
            add_distinct(&state->options[side], option);
            most[side] = MAX(most[side], option.count);
        }
    }
    state->axes =
        state->nests.count == 1 ? state->nests.items[0] : (Axes){{state->rows, state->width}, 2, 1};
    for (int step = 0; state->nests.count > 1 && step < most[0] + most[1]; step++) {
        if (try_axis_count(state, most[0] + most[1] - step))
            return;
        for (int side = 0; side < 2; side++)
            add_coarser(&state->options[side], most[side] - step);
    }
}

/* With every axis at 0 but one, which is at `value`. */
static Size index_along(const Coalescing *state, Size index, int axis, Size value)
{
    Size values[AXIS_LIMIT] = {0};
    values[axis] = value;
    return index_substitute(index, (SizeList){values, state->axes.count});
}

/* How far the index moves on the axis's first step, or on its second. */
static int64_t step_along(const Coalescing *state, Size index, int axis, int from)
{
    return size_hint(size_sub(index_along(state, index, axis, size_of(from + 1)),
                              index_along(state, index, axis, size_of(from))));
}

static bool has_bare_term(Size index, Size variable)
{
    Polynomial sum = index.expr ? polynomial_of(index.expr) : (Polynomial){0};
    for (int i = 0; i < sum.count; i++) {
        const Monomial *term = &sum.terms[i];
        if (term->coefficient == 1 && term->degree == 1 && term->atoms[0] == variable.expr)
            return true;
    }
    return false;
}

/* The axis along which it is contiguous, or at least stands still at first; or -1. */
static int contiguous_axis(const Coalescing *state, Size index)
{
    int count = index_is_indirect(index) ? 0 : state->axes.count;
    for (int axis = 0; axis < count; axis++) {
        if (has_bare_term(index, index_variable(state->scheduler->scope, axis)))
            return axis;
    }
    for (int axis = 0; axis < count; axis++) {
        if (step_along(state, index, axis, 0) == 1 && step_along(state, index, axis, 1) == 1)
            return axis;
    }
    for (int axis = 0; axis < count; axis++) {
        if (index_uses(index, axis) && step_along(state, index, axis, 0) == 0)
            return axis;
    }
    return -1;
}

/* v // 64 + 128 * (v % 64) is contiguous from one tile of 64 to the next. */
static void suggest_cut(Coalescing *state, Size index, int axis, double bytes)
{
    Size variable = index_variable(state->scheduler->scope, axis), size = {0};
    IndexDigit digits[DIGIT_LIMIT];
    int count = index_digits(index_along(state, index, axis, variable), variable, digits),
        units = 0;
    for (int i = 0; i < count; i++) {
        bool is_unit = digits[i].coefficient == 1;
        Size wanted = is_unit ? digits[i].divisor : digits[i].modulus;
        if ((!is_unit && !digits[i].has_modulus) || (i && !size_same(wanted, size)))
            return;
        size = wanted;
        units += is_unit;
    }
    if (units != 1 || size.expr || size.value <= SMALL_TILE ||
        !size_known_lt(size_of(SMALL_TILE), index_floor_div(state->axes.sizes[axis], size)))
        return;
    FOR_EACH (cut, &state->cuts) {
        if (cut->axis == axis && cut->size == size.value) {
            cut->bytes += bytes;
            return;
        }
    }
    vec_push(&state->cuts, (AxisCut){axis, size.value, bytes});
}

static void credit(Coalescing *state, Size index, const BodyAccess *access)
{
    const BufferFacts *buffer = buffer_facts(state->scheduler, access->buffer);
    double elements = 1;
    for (int axis = 0; axis < state->axes.count; axis++)
        elements *= index_uses(index, axis) ? (double)size_hint(state->axes.sizes[axis]) : 1;
    double bytes = fmin(elements, (double)size_hint(buffer->numel)) * dtype_size(buffer->dtype) *
                   (access->kind == ACCESS_STORE ? 2 : 1);
    int axis = contiguous_axis(state, index), last = state->axes.count - 1;
    if (axis < 0) {
        state->scattered += bytes;
        for (int i = 0; i <= last && !index_is_indirect(index); i++)
            suggest_cut(state, index, i, bytes);
        return;
    }
    /* What creeps along the innermost axis of pointwise work needs no tile of its own. */
    if (state->axes.row_count > last && (uint64_t)step_along(state, index, last, 0) <= 1 &&
        (uint64_t)step_along(state, index, last, 1) <= 1)
        axis = last;
    if (axis < state->axes.row_count && state->bytes[axis] == 0 && bytes > 0)
        vec_push(&state->credited, axis);
    state->bytes[axis] += bytes;
}

/* Each of a single's variables in terms of the axes'. As in Inductor, each of several pieces along
 * one axis is given the whole axis's variable, times the pieces inside it. */
static bool place_loops(const Coalescing *state, const Group *single, Size values[AXIS_LIMIT])
{
    Axes nest;
    LoopPieces pieces;
    nest_of(state, single, &nest);
    if (single->now.body.sizes.count >= AXIS_LIMIT ||
        !loops_cut(axes_list(&nest), axes_list(&state->axes), &pieces))
        return false;
    memset(values, 0, sizeof *values * AXIS_LIMIT);
    for (int i = 0; i < pieces.count; i++) {
        const LoopPiece *piece = &pieces.items[i];
        Size term = index_variable(state->scheduler->scope, piece->axis);
        for (int j = i + 1; j < pieces.count && pieces.items[j].axis == piece->axis; j++)
            term = size_mul(term, pieces.items[j].size);
        values[piece->loop] = size_add(size_mul(values[piece->loop], piece->size), term);
    }
    return true;
}

/* Whether it goes to memory: a value that the kernel has just made does not. */
static bool reaches_memory(const Coalescing *state, const BodyAccess *access)
{
    if ((access->kind != ACCESS_LOAD && access->kind != ACCESS_STORE) ||
        buffer_stays_within(state->scheduler, access->buffer, state->singles))
        return false;
    const Group *writer = buffer_facts(state->scheduler, access->buffer)->writer;
    bool is_made_here = group_span_has(state->singles, writer);
    FOR_EACH (single, &state->singles) {
        FOR_EACH (read, &(*single)->now.reads) {
            if ((*read)->buffer == access->buffer &&
                !(is_made_here && deps_have(writer->now.writes, *read)))
                return true;
        }
    }
    return access->kind == ACCESS_STORE;
}

static bool credit_all(Coalescing *state, AccessKind kind)
{
    Map seen = {0};
    bool holds = true;
    FOR_EACH (single, &state->singles) {
        const LoopBody *body = &(*single)->now.body;
        Size values[AXIS_LIMIT];
        bool is_placed = place_loops(state, *single, values);
        for (int i = 0; holds && i < body->access_count; i++) {
            const BodyAccess *access = &body->accesses[i];
            if (access->kind != kind || !reaches_memory(state, access) || !(holds = is_placed))
                continue;
            Size index = index_substitute(index_without_identities(access->index),
                                          (SizeList){values, body->sizes.count});
            index = index_simplify(index, axes_list(&state->axes));
            int64_t key[] = {access->buffer, index.value, index.expr ? index.expr->id : -1};
            if (!map_insert(&seen, key, sizeof key)->number++)
                credit(state, index, access);
        }
    }
    map_free(&seen);
    return holds;
}

typedef struct {
    Axes tiles;
    double bytes, score; /* that it makes contiguous; and the same, less for tiny tiles */
} TileChoice;

static void add_tile(TileChoice *choice, Size size, double bytes)
{
    axes_append(&choice->tiles, (SizeList){&size, 1});
    choice->bytes += bytes;
    choice->score += floor(bytes * (double)MIN(size_hint(size), SMALL_TILE) / SMALL_TILE);
}

/* Tiles that end at the row axes in the bit set `ends`, of which `cut` (if any) halves one. */
static TileChoice tiles_ending_at(const Coalescing *state, unsigned ends, const AxisCut *cut)
{
    const Axes *axes = &state->axes;
    TileChoice choice = {0};
    for (int side = 0; side < 2; side++) {
        int start = side ? axes->row_count : 0, end = side ? axes->count : axes->row_count;
        Size size = size_of(1);
        double bytes = 0;
        for (int axis = start; axis < end; axis++) {
            size = size_mul(size, axes->sizes[axis]);
            if (side || !(ends >> axis & 1)) {
                bytes = state->bytes[axis];
                continue;
            }
            if (cut) {
                add_tile(&choice, index_floor_div(size, size_of(cut->size)), cut->bytes);
                size = size_of(cut->size);
                bytes = 0;
            }
            add_tile(&choice, size, state->bytes[axis]);
            size = size_of(1);
        }
        if (!size_is_one(size) || start == end || !choice.tiles.count)
            add_tile(&choice, size, bytes);
    }
    /* Each tile costs a little, and one of an awkward size more. */
    choice.score += state->scattered * 0.05;
    for (int i = 0; i < choice.tiles.count; i++)
        choice.score /= tile_is_good(choice.tiles.sizes[i]) ? 1.005 : 1.025;
    return choice;
}

static void consider(const Coalescing *state, TileChoice *best, unsigned ends, const AxisCut *cut)
{
    TileChoice choice = tiles_ending_at(state, ends, cut);
    if (choice.score > best->score &&
        choice.tiles.count - size_is_one(state->width) <= TILE_LIMIT &&
        singles_fit(state->singles, axes_list(&choice.tiles), state->width))
        *best = choice;
}

static CoalescedTiling choose_tiles(const Coalescing *state)
{
    TileChoice best = tiles_ending_at(state, 0, NULL);
    const AxisCut *cut = NULL;
    FOR_EACH (other, &state->cuts)
        cut = !cut || other->bytes > cut->bytes ? other : cut;
    if (cut)
        consider(state, &best, 1U << cut->axis, cut);
    const IdList *axes = &state->credited;
    FOR_EACH (axis, axes)
        consider(state, &best, 1U << *axis, NULL);
    for (int i = 0; size_is_one(state->width) && i < axes->count; i++) {
        for (int j = i + 1; j < axes->count; j++)
            consider(state, &best, 1U << axes->items[i] | 1U << axes->items[j], NULL);
    }
    double total = state->scattered;
    for (int axis = 0; axis < state->axes.count; axis++)
        total += state->bytes[axis];
    return (CoalescedTiling){best.bytes + SCATTERED_WEIGHT * fmax(total - best.bytes, 0),
                             best.tiles.count > 2};
}

CoalescedTiling coalescing_choose(Scheduler *scheduler, GroupSpan singles)
{
    const Group *leader = singles.items[0];
    FOR_EACH (single, &singles)
        leader = (*single)->is_reduction && !leader->is_reduction ? *single : leader;
    Coalescing state = {scheduler, singles, group_rows(leader), group_row_width(leader)};
    CoalescedTiling tiling = {NAN};
    choose_axes(&state);
    if (credit_all(&state, ACCESS_LOAD) && credit_all(&state, ACCESS_STORE))
        tiling = choose_tiles(&state);
    vec_free(&state.nests);
    vec_free(&state.options[0]);
    vec_free(&state.options[1]);
    vec_free(&state.tried);
    vec_free(&state.credited);
    vec_free(&state.cuts);
    return tiling;
}
