/* From an operator to its lowering. */
#pragma once

#include "analysis/inductor/lower/lazy.h"

/* One node's arguments, in the order of its schema, and a place for what it gives. */
typedef struct {
    const struct LoweringRow *row;
    const char *op; /* aten::add */
    const LazyValue *arguments;
    int count;
    /* One for each of the node's outputs, with the value table's datum. A list has its items ready.
     * The lowering sets each `tensor`. Under lazy_apply there is one, whose datum is unknown. */
    LazyValue *results;
    int result_count;
} LoweringCall;

typedef enum {
    WANTS_STORED_INPUTS = 1 << 0, /* needs_realized_inputs; so does any operator with no row */
    WANTS_EAGER_ORDER = 1 << 1,   /* an input with several users keeps eager mode's stride order */
} LoweringFlags;

typedef struct LoweringRow {
    const char *names; /* parted by spaces; one with no :: is ATen's */
    /* False leaves the node to fallback_lower. */
    bool (*lower)(Lowerer *l, const LoweringCall *call);
    /* What the first arguments must be, or it is not called: T a tensor, L a list of them that is
     * not empty, i an integer, I a list of them, n a number, x a tensor or a number, . anything. */
    const char *takes;
    LoweringFlags flags;
    int variant;        /* for `lower`, where rows share one */
    const char *detail; /* likewise */
} LoweringRow;

/* Each file's rows end with a zeroed one, and tables.def lists them. */
#define X(rows) extern const LoweringRow rows[];
#include "analysis/inductor/lower/tables.def"
#undef X

const LoweringRow *lowering_find(Lowerer *l, const char *op); /* or NULL */

/* Arguments. One that is missing is None. */

static inline LazyValue call_argument(const LoweringCall *call, int place)
{
    return place < call->count ? call->arguments[place] : number_value(datum_none());
}

static inline Lazy *call_tensor(const LoweringCall *call, int place) /* or NULL */
{
    return call_argument(call, place).tensor;
}

static inline Datum call_datum(const LoweringCall *call, int place)
{
    return call_argument(call, place).datum;
}

int64_t call_integer(const LoweringCall *call, int place, int64_t otherwise); /* a bool too */
SizeList call_integers(Lowerer *l, const LoweringCall *call, int place); /* a lone integer too */
/* From 0 to rank - 1, or -1 if it is out of range. A rank of 0 counts as 1. */
int call_dimension(const LoweringCall *call, int place, int rank, int otherwise);

/* What eager mode gives for a result; or NULL. */
static inline const Tensor *call_expected(const LoweringCall *call, int result)
{
    Datum datum = result < call->result_count ? call->results[result].datum : (Datum){0};
    return datum.kind == DATUM_TENSOR ? datum.tensor : NULL;
}

/* For `return call_gives(call, x)`, where x may be NULL. */
static inline bool call_gives(const LoweringCall *call, Lazy *x)
{
    if (call->result_count)
        call->results[0].tensor = x;
    return x;
}

/* What the driver asks of fallback.c and layouts.c. */

/* Before any node is lowered: sets `optimises_layout`, and each node's prefers_channels_last. */
void layouts_plan(Lowerer *l);
/* The strides that the caller is promised for one of the graph's results. */
const Tensor *layout_promised(Lowerer *l, ValueId output, const Tensor *declared);
/* Whether its dtypes keep a node from the lowering that its operator has. */
bool fallback_is_forced(Lowerer *l, const LoweringCall *call);
/* A call to the operator as it is. It cannot fail, and marks as a guess what it does not know.
 * `call->row` may be NULL. */
void fallback_lower(Lowerer *l, const LoweringCall *call);
/* A copy to another device; x itself if it is there. */
Lazy *lazy_to_device(Lowerer *l, Lazy *x, Device device);
