/* What attention and its gradient share. Both work on one head of keys and values at a time, and
 * take the queries of all the heads that it serves as the rows of one matrix, place by place. They
 * reach each operand where it is, whatever its strides and dtype. */
#pragma once

#include "codegen/library/micro/attention.h"
#include "codegen/library/session.h"

enum { BATCH, HEAD, LENGTH, FEATURE };

typedef struct {
    int64_t first, count;
} Stretch;

/* What follows from a routine's sizes. */
typedef struct {
    int64_t count; /* of the keys' heads, through the batch */
    int64_t run;   /* of the queries' heads that each serves */
    int64_t rows, length;
    int64_t depth, key_pitch;   /* features of a key or a query, and the pitch of copies of those */
    int64_t width, value_pitch; /* the same of a value */
    int64_t pace;               /* of fetching ahead */
} Heads;

typedef struct {
    const Heads *all;
    const Routine *routine;
    const Micro *micro;
    void *const *buffers;
    int64_t batch, number;
} Head;

Heads heads_plan(const Routine *routine);
Head heads_at(const Heads *all, const PreparedRoutine *prepared, const Operands *at, int64_t index);

/* Between Floats and an operand that has the queries' heads and places. Rows that are read are
 * filled up to whole vectors with zeros. */
void head_read_rows(const Head *head, const RoutineOperand *operand, Stretch rows, float *to,
                    int64_t pitch);
void head_write_rows(const Head *head, const RoutineOperand *operand, Stretch rows, float *from,
                     int64_t pitch);
/* Each column becomes a line of `width`, which is filled up with zeros. `spare` has room for it. */
void head_turn_rows(const Head *head, const RoutineOperand *operand, Stretch rows, Stretch columns,
                    float *to, int64_t width, float *spare);

/* The same for one that has the keys' heads and places. */
Lines head_read_keys(const Head *head, const RoutineOperand *operand, Stretch keys, float *to,
                     int64_t pitch);
void head_write_keys(const Head *head, const RoutineOperand *operand, Stretch keys, float *from,
                     int64_t pitch);
/* Where a product may store the rows itself; at NULL if it may not. */
Lines head_find_rows(const Head *head, const RoutineOperand *operand, int64_t first);
/* Where keys lie; at NULL unless their features are side by side and fill whole vectors. */
Lines head_find_keys(const Head *head, const RoutineOperand *operand, int64_t first);

/* These add fetches, as far as there is room. */
void head_expect_rows(const Head *head, const RoutineOperand *operand, Stretch rows,
                      Fetches *fetches);
void head_expect_keys(const Head *head, const RoutineOperand *operand, Stretch keys,
                      Fetches *fetches);

/* The rows' scores for some keys. Its buffers are the caller's, and it sets the rest. */
typedef struct {
    Scores scores;
    float *mask, *spare; /* as large as the scores */
    int32_t *last_keys;  /* a width of them */
} ScoreBlock;

void head_prepare_scores(const Head *head, ScoreBlock *block, Stretch rows, int64_t width,
                         Stretch keys);
/* Those of the keys that are in the future of not all the rows. There may be none. */
Stretch head_seen_keys(const Head *head, Stretch rows, Stretch keys);
/* A hidden key counts 0 times, and so for nothing only if what it multiplies passes this. */
bool lines_are_tame(const Head *head, Lines lines, int64_t count, int64_t columns);

static inline int64_t round_up(int64_t total, int64_t size)
{
    return divide_up(total, size) * size;
}

/* Gives the offset of so many more Floats in a thread's part of the scratch. */
static inline int64_t desk_reserve(int64_t *size, int64_t count)
{
    int64_t offset = *size;
    *size += round_up(count, 16);
    return offset;
}
