/* Products of a few rows, as in decoding. Reading the right factor is all their time, so it is read
 * in place, and threads take a run of its columns each. */
#include "codegen/library/quantised.h"

enum { COLUMN_GRAIN = 16, PARALLEL_WEIGHTS = 1 << 15 };

typedef struct {
    int64_t grain; /* of the columns that a thread takes */
    int64_t desk_size;
    size_t desks_offset;
} StreamPlan;

static bool prepare(PreparedRoutine *prepared)
{
    const Routine *routine = &prepared->routine;
    prepared->left = stage_lines(prepared, &routine->left);
    prepared->right = stage_in_place(&routine->right);
    prepared->bias = stage_rows(prepared, &routine->bias);
    prepared->result = stage_rows(prepared, &routine->result);
    StreamPlan *plan = NEW_PLAN(prepared, StreamPlan);
    *plan = (StreamPlan){routine_has_nibbles(routine) ? quantised_grain(routine) : COLUMN_GRAIN,
                         layout_is_given(&routine->scales) ? quantised_desk_size(routine) : 0};
    plan->desks_offset = session_reserve_desks(prepared, &plan->desk_size);
    return true;
}

/* The rows of `part` count matrices. */
static void multiply_part(const PreparedRoutine *prepared, const Operands *at, Tile part)
{
    const RoutineOperand *left = &prepared->left.used, *right = &prepared->right.used;
    const StreamPlan *plan = prepared->plan;
    const StreamLoops *loops = prepared->session->micro->stream;
    int row = left->rank - 2;
    int64_t rows = left->sizes[row], columns = right->sizes[row + 1], first = part.column_begin;
    bool has_dense_terms = right->strides[row] == 1 || right->sizes[row] == 1;
    Stream stream = {
        rows,
        part.column_end - first,
        right->sizes[row],
        at->result + part.row_begin * rows * columns + first,
        columns,
        at->left + layout_offset(left, row, part.row_begin),
        left->strides[row],
        element_at(right->dtype, at->right,
                   layout_offset(right, row, part.row_begin) + first * right->strides[row + 1]),
        right->dtype,
        right->strides[row + has_dense_terms],
        at->bias ? (const float *)at->bias + first : NULL};
    if (layout_is_given(&prepared->routine.scales))
        quantised_stream(prepared, at, stream, first,
                         session_desk(prepared, plan->desks_offset, plan->desk_size));
    else
        (has_dense_terms ? loops->along_terms : loops->along_columns)(&stream);
    epilogue_run(at, (Tile){part.row_begin * rows, part.row_end * rows, first, part.column_end});
}

static void multiply_share(const PreparedRoutine *prepared, const Operands *at)
{
    const RoutineOperand *result = &prepared->routine.result;
    int64_t grain = ((const StreamPlan *)prepared->plan)->grain;
    int64_t columns = result->sizes[result->rank - 1], grains = divide_up(columns, grain);
    ThreadShare share =
        threads_part(operand_count(result) / columns / result->sizes[result->rank - 2] * grains);
    for (int64_t begin = share.begin, end; begin < share.end; begin = end) {
        int64_t matrix = begin / grains, origin = matrix * grains;
        end = MIN(origin + grains, share.end);
        multiply_part(prepared, at,
                      (Tile){matrix, matrix + 1, (begin - origin) * grain,
                             MIN((end - origin) * grain, columns)});
    }
}

static bool run(const PreparedRoutine *prepared, const Operands *at)
{
    session_share(multiply_share, prepared, at,
                  operand_count(&prepared->routine.right) >= PARALLEL_WEIGHTS);
    return true;
}

const Algorithm streamed_product = {prepare, run, .runs_epilogue = true,
                                    .run_share = multiply_share};
