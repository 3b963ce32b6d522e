#include "codegen/library/quantised.h"

#include "ir/nibbles.h"

enum { STAGED_SCALES = 1 << 12, LEAST_STAGED_COLUMNS = 16, WIDEST_PANEL = PANEL_LIMIT * 16 };

static int64_t count_groups(const Routine *routine)
{
    return routine->scales.sizes[0];
}

static int64_t group_size(const Routine *routine)
{
    return routine->left.sizes[routine->left.rank - 1] / count_groups(routine);
}

static Nibbles find_nibbles(const Routine *routine, const Operands *at)
{
    return (Nibbles){(const uint8_t *)at->right, routine->left.sizes[routine->left.rank - 1],
                     routine_columns(routine),   group_size(routine),
                     routine->split_block,       at->buffers[routine->scales.buffer],
                     routine->scales.dtype};
}

/* How many columns of Chars have their scales and zeros on the desk at once. */
static int64_t staged_columns(const Routine *routine)
{
    return divide_up(STAGED_SCALES, count_groups(routine) * LEAST_STAGED_COLUMNS) *
           LEAST_STAGED_COLUMNS;
}

int64_t quantised_desk_size(const Routine *routine)
{
    return count_groups(routine) *
           (routine->left.sizes[routine->left.rank - 2] +
            (routine_has_nibbles(routine) ? 0 : 2 * staged_columns(routine)));
}

int64_t quantised_grain(const Routine *routine)
{
    return routine->split_block ? routine->split_block : UNSPLIT_BLOCK;
}

/* Some scales or zeros as Floats, with a column's side by side. The rows of `part` are groups. */
static void stage_part(const PreparedRoutine *prepared, const Operands *at,
                       const RoutineOperand *given, Tile part, float *staged)
{
    int64_t groups = part.row_end - part.row_begin, columns = part.column_end - part.column_begin;
    if (!layout_is_given(given)) {
        memset(staged, 0, sizeof(float) * groups * columns);
        return;
    }
    RoutineOperand source = {
        given->dtype, .rank = 2, {columns, groups}, {given->strides[1], given->strides[0]}};
    RoutineOperand target = {DTYPE_FLOAT, .rank = 2, {columns, groups}, {groups, 1}};
    Copy copy = copy_plan(&target, &source);
    copy_alone(
        prepared->session->micro, &copy, staged,
        element_at(given->dtype, at->buffers[given->buffer],
                   part.row_begin * given->strides[0] + part.column_begin * given->strides[1]));
}

void quantised_stream(const PreparedRoutine *prepared, const Operands *at, Stream stream,
                      int64_t first_column, float *desk)
{
    const Routine *routine = &prepared->routine;
    const Micro *micro = prepared->session->micro;
    if (routine_has_nibbles(routine)) {
        Nibbles nibbles = find_nibbles(routine, at);
        micro->quantised->multiply_nibbles(&stream, &nibbles, first_column, desk);
        return;
    }
    int64_t step = staged_columns(routine), groups = count_groups(routine);
    float *scales = desk + stream.row_count * groups, *zeros = scales + step * groups;
    for (int64_t done = 0; done < stream.column_count; done += step) {
        Stream piece = stream;
        piece.column_count = MIN(step, stream.column_count - done);
        piece.result += done;
        piece.right = element_at(stream.dtype, stream.right, done * stream.pitch);
        piece.bias = stream.bias ? stream.bias + done : NULL;
        Tile part = {0, groups, first_column + done, first_column + done + piece.column_count};
        stage_part(prepared, at, &routine->scales, part, scales);
        stage_part(prepared, at, &routine->zeros, part, zeros);
        micro->quantised->multiply_chars(&piece, &(Scaling){scales, zeros, groups}, desk);
    }
}

void quantised_pack(const PreparedRoutine *prepared, const Operands *at, Panel panel, float *packed,
                    int64_t first_term, int64_t term_count)
{
    const Routine *routine = &prepared->routine;
    const Micro *micro = prepared->session->micro;
    if (routine_has_nibbles(routine)) {
        Nibbles nibbles = find_nibbles(routine, at);
        micro->quantised->unpack_nibbles(packed, panel.pitch, &nibbles, panel.first, first_term,
                                         term_count);
        return;
    }
    const int64_t *strides = routine->right.strides + routine->right.rank - 2;
    RoutineOperand levels = {
        DTYPE_CHAR, .rank = 2, {panel.end - panel.first, term_count}, {strides[1], strides[0]}};
    panel_fill(
        micro, packed, panel.pitch, &levels,
        element_at(DTYPE_CHAR, at->right, first_term * strides[0] + panel.first * strides[1]));
    float scales[WIDEST_PANEL] = {0}, zeros[WIDEST_PANEL] = {0};
    int64_t size = group_size(routine);
    for (int64_t k = first_term, group = k / size, end; k < first_term + term_count;
         k = end, group++) {
        Tile part = {group, group + 1, panel.first, panel.end};
        stage_part(prepared, at, &routine->scales, part, scales);
        stage_part(prepared, at, &routine->zeros, part, zeros);
        end = MIN((group + 1) * size, first_term + term_count);
        micro->quantised->scale_rows(packed + (k - first_term) * panel.pitch, panel.pitch, end - k,
                                     scales, zeros);
    }
}
