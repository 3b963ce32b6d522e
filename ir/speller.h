/* The state of a decomposition that is being read. */
#pragma once

#include "ir/decomposition.h"

/* It has neither part where nothing is being built, and it is not settled. */
typedef struct Piece {
    Datum settled;
    ValueId value;
    const struct Piece *results; /* all of a call that has several, of which it is the first */
} Piece;

typedef VEC(Piece) PieceList;

typedef struct {
    const char *name; /* interned */
    Piece piece;
    const char *helper; /* or its text, from the first parameter on */
} Binding;

typedef struct {
    Builder builder; /* with no place if nothing is to be built */
    Context *context;
    bool trusts_types;
    bool is_skipping; /* a branch that is not taken */
    bool is_stuck;    /* it needs something settled that is not, and so gives nothing */
    int depth;        /* of calls to helpers */
    Tracer *tracer;   /* which then makes all the calls, or NULL */
    const char *at;
    VEC(Binding) bindings;
} Speller;

bool speller_is_building(const Speller *e);
const Type *speller_type(const Speller *e, Piece piece);
/* Inside a branch that has tested it, an optional is what it holds. */
const Type *speller_held_type(const Speller *e, Piece piece);
ValueId speller_value(Speller *e, Piece piece);
Piece speller_emit(Speller *e, const char *op, const Type *type, const Piece *operands, int count);
/* A call of the operator, with all of its results. */
void speller_emit_call(Speller *e, const Operator *op, const Overload *overload,
                       const Piece *operands, int count, Piece *results);
/* The call's result, if it takes no node to know it. */
Piece speller_settle(Speller *e, const Overload *overload, const Piece *operands);
/* Starts a branch on the condition. The builder is then in its first block. */
NodeId speller_open_branch(Speller *e, Piece condition);
/* A loop of `count` trips that carries a tensor, and may keep what that is after each. */
typedef struct {
    Builder outside;
    Piece trip, state; /* in its body */
    ValueId kept;
} Scan;

/* The builder is then in its body. */
Scan speller_open_scan(Speller *e, Piece count, Piece first, bool keeps_all);
/* Gives the stack of the states if it keeps them, else the last. */
Piece speller_close_scan(Speller *e, const Scan *scan, Piece next);
void speller_require(Speller *e, Piece condition, Piece message);

/* speller_lists.c */

/* Appends the list's items, if they can be seen. */
bool speller_items(const Speller *e, Piece list, PieceList *items);
Piece speller_list(Speller *e, const Piece *items, int count);
Piece speller_range(Speller *e, Datum first, Datum end);
Piece speller_settle_list(Speller *e, const Overload *overload, const Piece *operands);
