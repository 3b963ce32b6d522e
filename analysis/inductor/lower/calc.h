/* What a loop computes for one element: a graph of scalar operations over the loop's variables.
 *
 * Calcs are interned and never change, so equal ones are one pointer. That merges common
 * subexpressions just as Inductor does when it counts a body's operations. */
#pragma once

#include "analysis/inductor/index/index.h"
#include "ir/dtype.h"

typedef enum {
    CALC_OPERATION, /* `name` of the operands, as Inductor's `ops` spells it: add, exp, to_dtype */
    CALC_CONSTANT,  /* `number` */
    CALC_INDEX,     /* `index`, as a number */
    CALC_LOAD,      /* `buffer` at `index` */
    CALC_ELEMENT,   /* `buffer` at the coordinates `at`: a load whose layout is not yet decided */
    CALC_SEARCH,    /* where the operands fall among all of `buffer` */
    CALC_MASKED,    /* operand 1 where operand 0 holds, else `number` */
    CALC_INDIRECT,  /* operand 0 as an index below `index`; `variable` stands for it in indices */
    CALC_TUPLE,     /* all of the operands, in order; as a value, the last */
} CalcKind;

typedef struct Calc {
    CalcKind kind;
    int id;
    const char *name;
    Dtype dtype; /* of a constant, an index or a cast */
    double number;
    bool is_whole; /* a real constant that was written as an integer, which Inductor tells apart */
    int buffer;
    Size index, variable;
    SizeList at;
    /* One that has an index lists the CALC_INDIRECTs that the index uses. */
    const struct Calc *const *operands;
    int operand_count;
} Calc;

typedef VEC(const Calc *) CalcList;

/* What it would cost to compute a body again. */
typedef struct {
    int operations;
    int reads;              /* distinct loads */
    int varying_reads;      /* those whose index is not a plain number */
    const int *buffers;     /* of each of the reads */
    bool has_slow_function; /* exp, a logarithm, sigmoid or tanh */
} CalcCost;
