#include "codegen/library/heads.h"

#include <math.h>
#include <string.h>

/* An odd number of cache lines, so that the rows fall in all the cache's sets. */
static int64_t pitch_for(int64_t columns)
{
    return (divide_up(columns, 16) | 1) * 16;
}

/* Fetching costs a little, and from a cache saves hardly more. */
static int64_t pace_for(const Routine *routine)
{
    enum { CACHED_ELEMENTS = 1 << 20 };
    return operand_count(&routine->left) + operand_count(&routine->right) > CACHED_ELEMENTS ? 768
                                                                                            : 256;
}

Heads heads_plan(const Routine *routine)
{
    const int64_t *queries = routine->left.sizes, *keys = routine->right.sizes;
    int64_t run = queries[HEAD] / keys[HEAD], width = routine->values.sizes[FEATURE];
    return (Heads){keys[BATCH] * keys[HEAD],
                   run,
                   run * queries[LENGTH],
                   keys[LENGTH] + routine->later_keys.sizes[LENGTH],
                   keys[FEATURE],
                   pitch_for(keys[FEATURE]),
                   width,
                   pitch_for(width),
                   pace_for(routine)};
}

Head heads_at(const Heads *all, const PreparedRoutine *prepared, const Operands *at, int64_t index)
{
    int64_t count = prepared->routine.right.sizes[HEAD];
    return (Head){all,         &prepared->routine, prepared->session->micro,
                  at->buffers, index / count,      index % count};
}

typedef struct {
    void *at;
    Dtype dtype;
    int64_t pitch, step;
} Matrix;

static Matrix floats(float *at, int64_t pitch, int64_t step)
{
    return (Matrix){at, DTYPE_FLOAT, pitch, step};
}

/* Bools are read as numbers. */
static Matrix matrix_at(const Head *head, const RoutineOperand *operand, int64_t number,
                        int64_t place, int64_t column)
{
    const int64_t *strides = operand->strides;
    Dtype dtype = operand->dtype == DTYPE_BOOL ? DTYPE_CHAR : operand->dtype;
    int64_t offset = head->batch * strides[BATCH] + number * strides[HEAD] +
                     place * strides[LENGTH] + column * strides[FEATURE];
    return (Matrix){element_at(dtype, head->buffers[operand->buffer], offset), dtype,
                    strides[LENGTH], strides[FEATURE]};
}

static void copy(const Head *head, Matrix to, Matrix from, int64_t row_count, int64_t column_count)
{
    CopyAxis rows = {row_count, to.pitch, from.pitch}, columns = {column_count, to.step, from.step};
    bool is_turned = to.step != 1 && to.pitch == 1;
    CopyShape shape = {
        to.dtype, from.dtype, is_turned ? rows : columns, is_turned ? columns : rows, {1}};
    head->micro->copy->copy(&shape, to.at, from.at);
}

/* The rows of each of the queries' heads are a run apart. */
static void copy_rows(const Head *head, const RoutineOperand *operand, Stretch rows,
                      Stretch columns, Matrix own, bool writes)
{
    int64_t run = head->all->run;
    for (int64_t i = 0, row = rows.first; i < MIN(run, rows.count); i++, row++) {
        Matrix given =
            matrix_at(head, operand, head->number * run + row % run, row / run, columns.first);
        Matrix part = floats((float *)own.at + i * own.pitch, run * own.pitch, own.step);
        copy(head, writes ? given : part, writes ? part : given, divide_up(rows.count - i, run),
             columns.count);
    }
}

static Stretch all_columns(const RoutineOperand *operand)
{
    return (Stretch){0, operand->sizes[FEATURE]};
}

static void clear_ends(const Head *head, float *rows, int64_t pitch, int64_t count, int64_t columns)
{
    if (columns % head->micro->lanes)
        memset(rows, 0, sizeof(float) * count * pitch);
}

void head_read_rows(const Head *head, const RoutineOperand *operand, Stretch rows, float *to,
                    int64_t pitch)
{
    clear_ends(head, to, pitch, rows.count, operand->sizes[FEATURE]);
    copy_rows(head, operand, rows, all_columns(operand), floats(to, pitch, 1), false);
}

void head_write_rows(const Head *head, const RoutineOperand *operand, Stretch rows, float *from,
                     int64_t pitch)
{
    copy_rows(head, operand, rows, all_columns(operand), floats(from, pitch, 1), true);
}

/* Only rows that are evenly spaced can be turned a vector at a time. */
void head_turn_rows(const Head *head, const RoutineOperand *operand, Stretch rows, Stretch columns,
                    float *to, int64_t width, float *spare)
{
    if (rows.count < width)
        memset(to, 0, sizeof(float) * columns.count * width);
    if (head->all->run == 1 || rows.count < head->micro->lanes) {
        copy_rows(head, operand, rows, columns, floats(to, 1, width), false);
        return;
    }
    Matrix gathered = floats(spare, columns.count, 1);
    copy_rows(head, operand, rows, columns, gathered, false);
    copy(head, floats(to, 1, width), gathered, rows.count, columns.count);
}

Lines head_read_keys(const Head *head, const RoutineOperand *operand, Stretch keys, float *to,
                     int64_t pitch)
{
    clear_ends(head, to, pitch, keys.count, operand->sizes[FEATURE]);
    copy(head, floats(to, pitch, 1), matrix_at(head, operand, head->number, keys.first, 0),
         keys.count, operand->sizes[FEATURE]);
    return (Lines){to, pitch, DTYPE_FLOAT};
}

void head_write_keys(const Head *head, const RoutineOperand *operand, Stretch keys, float *from,
                     int64_t pitch)
{
    copy(head, matrix_at(head, operand, head->number, keys.first, 0), floats(from, pitch, 1),
         keys.count, operand->sizes[FEATURE]);
}

Lines head_find_keys(const Head *head, const RoutineOperand *operand, int64_t first)
{
    Matrix keys = matrix_at(head, operand, head->number, first, 0);
    bool fits = keys.step == 1 && operand->sizes[FEATURE] % head->micro->lanes == 0;
    return (Lines){fits ? keys.at : NULL, keys.pitch, keys.dtype};
}

Lines head_find_rows(const Head *head, const RoutineOperand *operand, int64_t first)
{
    return head->all->run == 1 && operand->dtype == DTYPE_FLOAT
               ? head_find_keys(head, operand, first)
               : (Lines){0};
}

static void expect(Matrix matrix, int64_t rows, int64_t columns, Fetches *fetches)
{
    int64_t bytes = element_bytes(matrix.dtype);
    if (matrix.step == 1 && fetches->count < FETCH_LIMIT)
        fetches->items[fetches->count++] =
            (Fetch){matrix.at, matrix.pitch * bytes, columns * bytes, rows};
}

void head_expect_rows(const Head *head, const RoutineOperand *operand, Stretch rows,
                      Fetches *fetches)
{
    int64_t run = head->all->run;
    for (int64_t i = 0, row = rows.first; i < MIN(run, rows.count); i++, row++)
        expect(matrix_at(head, operand, head->number * run + row % run, row / run, 0),
               divide_up(rows.count - i, run), operand->sizes[FEATURE], fetches);
}

void head_expect_keys(const Head *head, const RoutineOperand *operand, Stretch keys,
                      Fetches *fetches)
{
    expect(matrix_at(head, operand, head->number, keys.first, 0), keys.count,
           operand->sizes[FEATURE], fetches);
}

static MaskKind mask_kind(const Routine *routine)
{
    if (routine->bias.dtype == DTYPE_BOOL)
        return routine->is_plain ? MASK_HIDES : MASK_ADDS_FLAGS;
    return routine->bias.dtype ? MASK_ADDS : MASK_NONE;
}

void head_prepare_scores(const Head *head, ScoreBlock *block, Stretch rows, int64_t width,
                         Stretch keys)
{
    const Routine *routine = head->routine;
    Scores *scores = &block->scores;
    *scores = (Scores){scores->at,         keys.count, width, (float)routine->scale,
                       mask_kind(routine), block->mask};
    if (scores->mask_kind)
        head_turn_rows(head, &routine->bias, rows, keys, block->mask, width, block->spare);
    int64_t run = head->all->run, place = rows.first / run, member = rows.first % run;
    if (!routine->is_causal || place >= keys.first + keys.count - 1)
        return;
    for (int64_t i = 0; i < width; i++) {
        block->last_keys[i] = (int32_t)MAX(MIN(place - keys.first, keys.count - 1), -1);
        member = member + 1 < run ? member + 1 : 0;
        place += !member;
    }
    scores->last_keys = block->last_keys;
}

Stretch head_seen_keys(const Head *head, Stretch rows, Stretch keys)
{
    int64_t end = divide_up(rows.first + rows.count, head->all->run);
    return (Stretch){keys.first, MAX(MIN(end - keys.first, keys.count), 0)};
}

/* Finite squares also keep any product of two such rows finite. */
bool lines_are_tame(const Head *head, Lines lines, int64_t count, int64_t columns)
{
    enum { AT_ONCE = 64 };
    float squares[AT_ONCE];
    bool are_tame = lines.dtype == DTYPE_FLOAT;
    for (int64_t first = 0; are_tame && first < count; first += AT_ONCE) {
        const float *rows = (const float *)lines.at + first * lines.pitch;
        int64_t taken = MIN(count - first, AT_ONCE);
        head->micro->attention->dot_rows(squares, rows, rows, lines.pitch, taken, columns);
        for (int64_t i = 0; i < taken; i++)
            are_tame &= isfinite(squares[i]);
    }
    return are_tame;
}
