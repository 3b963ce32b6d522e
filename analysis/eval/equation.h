/* Reads the equation of an einsum, one term after another. */
#pragma once

#include "ir/datum.h"

/* A label is a letter, or under the ellipsis ELLIPSIS plus the dimension's place from its end. */
enum { ELLIPSIS = 128, LABEL_COUNT = ELLIPSIS + RANK_LIMIT };

/* The caller sets `at` to the text, and zeroes the rest. */
typedef struct {
    const char *at;
    int uses[LABEL_COUNT]; /* by the operands so far */
    int ellipsis_rank;
} Equation;

/* Gives a label to each dimension of the next operand. False if its term does not fit the rank. */
bool equation_read_operand(Equation *equation, int rank, int labels[RANK_LIMIT]);
/* The same for the result, after the last operand. Returns its rank, or -1 for a bad equation. */
int equation_read_result(Equation *equation, int labels[RANK_LIMIT]);
