/* What the files of the Dynamo executor share.
 *
 * A call that no entry of the cache serves is traced: its inputs are listed, those that have
 * changed become symbols, and the graph is run on them. What that run relied on is boiled down to
 * a list of checks, and from then on a call is compared with the checks alone. */
#pragma once

#include "analysis/executor/executor.h"

/* An argument, or an item of one at any depth. Items follow their container. */
typedef struct {
    const char *name; /* x, or xs[1] */
    int argument;
    int parent, place; /* its container, or -1, and where it is in that */
    int end;           /* the first input that is not part of it */
    bool is_key;       /* of a dict */
    bool used;         /* Dynamo guards only what the function looks at */
    Datum traced;      /* as the graph was given it, symbols and all */
    Datum current;     /* in the call being compared; unknown if that has no such input */
} TracedInput;

typedef enum { PART_SCALAR, PART_SIZE, PART_STRIDE } SlotPart;

/* One number of an input. */
typedef struct {
    int input;
    SlotPart part;
    int dimension;
} Slot;

enum { OPERAND_LIMIT = 2 };

/* Size expressions are whole numbers. So a float is a symbol that holds its bits, and what is
 * computed with floats is a derived symbol, which remembers how. */
typedef struct {
    Size size;
    DatumKind kind;
    Slot born;
    bool marked;     /* by mark_dynamic */
    NodeId fixed_by; /* or none */

    NodeId derived_by;      /* or none */
    const Formula *formula; /* NULL for a conversion */
    int operand_count;
    Datum operands[OPERAND_LIMIT];
} TracedSymbol;

typedef enum {
    CHECK_TYPE,
    CHECK_LENGTH,
    CHECK_VALUE,
    CHECK_DEVICE,
    CHECK_DTYPE,
    CHECK_REQUIRES_GRAD,
    CHECK_RANK,
    CHECK_EXTENT,       /* a size or stride is what it was */
    CHECK_AT_LEAST_TWO, /* this and the rest are about symbols */
    CHECK_NOT_NAN,
    CHECK_FOLLOWS, /* a size or stride is an expression of others */
    CHECK_CONDITION,
} CheckKind;

typedef struct {
    CheckKind kind;
    Slot slot;
    const SizeGuard *condition;
    NodeId site; /* that brought it about, or none */

    /* These are made when it first fails. A message is the lead and then the actual value. */
    FailedGuard failure;
    const char *lead;
    IdList symbols; /* that a condition hangs on */
} Check;

typedef struct {
    const Graph *graph;
    int plan;
    Arena arena;
    SizeScope scope;
    VEC(TracedInput) inputs;
    VEC(TracedSymbol) symbols; /* by their index in the scope */
    VEC(Check) checks;
    IdList needed;   /* the expressions that the checks read, operands first */
    int64_t *values; /* by expression, for the call being compared */

    Check *failed; /* the first that the last call failed, or NULL */
} CacheEntry;

/* What each input has been in the calls that compiled. Zeroed, it is ready. */
typedef struct {
    Arena arena;
    Map by_name;
} InputHistory;

/* dynamo_inputs.c */

void dynamo_list_inputs(CacheEntry *entry, const Call *call);
/* Whether every mark names an input of the graph. */
bool dynamo_check_marks(const Job *job, Diagnostic *diagnostic);
/* Adds the used inputs to the history, and gives symbols to what is not to be constant. */
bool dynamo_make_symbols(CacheEntry *entry, InputHistory *history, const Job *job,
                         Diagnostic *diagnostic);
/* For a Job, once the checks are made. They live as long as the context. */
const Type *const *dynamo_input_types(const CacheEntry *entry);
Size dynamo_new_symbol(CacheEntry *entry, TracedSymbol symbol, Datum value);

/* A float's bits and symbol lie where an integer's value and expression do. */
_Static_assert(offsetof(Datum, real_symbol) == offsetof(Datum, integer.expr), "see Datum");

static inline Size number_as_size(Datum number)
{
    return number.integer;
}

static inline Datum number_from_bits(DatumKind kind, int64_t bits)
{
    return (Datum){kind, .integer = size_of(bits)};
}

static inline Size slot_read(Slot slot, Datum input)
{
    return slot.part == PART_SCALAR ? number_as_size(input)
           : slot.part == PART_SIZE ? input.tensor->sizes[slot.dimension]
                                    : input.tensor->strides[slot.dimension];
}

static inline Size slot_traced(const CacheEntry *entry, Slot slot)
{
    return slot_read(slot, entry->inputs.items[slot.input].traced);
}

/* dynamo_trace.c: both run the graph on the traced inputs. */

bool dynamo_find_used(CacheEntry *entry, Run *run);
bool dynamo_trace(CacheEntry *entry, Run *run);
/* A derived symbol's value, given plain numbers for its operands. */
Datum dynamo_derive(const TracedSymbol *symbol, const Datum *operands);

/* dynamo_guards.c */

void dynamo_make_checks(CacheEntry *entry);

/* dynamo_compare.c */

/* In how many ways the call differs from what the entry serves. It sets `failed`. */
int dynamo_compare(CacheEntry *entry, const Call *call);

/* dynamo_words.c */

const char *dynamo_slot_name(const CacheEntry *entry, Slot slot); /* x.size(0) */
/* Of the check that the last call failed. `text` is scratch space. */
FailedGuard dynamo_explain(CacheEntry *entry, Buffer *text);
/* Fills in the plan's summary and symbols. */
void dynamo_describe(const CacheEntry *entry, Plan *plan);
