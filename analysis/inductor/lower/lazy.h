/* What lowerings are written against.
 *
 * A tensor is lazy: at first only a Calc that says how to compute any one of its elements. An
 * operator that uses it puts that Calc into its own, so a cheap value is computed again by each
 * user. Once it is stored, later users load it instead; those that have read it keep what they
 * read.
 *
 * A lowering is straight-line code. A transpose that copies would be:
 *
 *     SizeList sizes = SIZES(l, x->sizes.items[1], x->sizes.items[0]), at = loop_variables(l,
 * sizes); return lazy_pointwise(l, x->device, x->dtype, sizes, lazy_read(l, x, SIZES(l,
 * at.items[1], at.items[0])));
 *
 * Everything lives in the lowered graph's arena. */
#pragma once

#include "analysis/compile/inductor_config.h"
#include "analysis/inductor/lower/lowered.h"

enum { LAZY_RANK_LIMIT = 32 }; /* an operator on more dimensions than this is a guess */

/* The nodes that went into a value since anything was stored: its own, and those of two others. */
typedef struct Lineage {
    NodeId node;
    int visit;
    struct Lineage *first, *second;
} Lineage;

/* Loops that give a tensor. Their variables are those of `ranges`, then of `reduction_ranges`. */
typedef struct LazyLoops {
    OperationKind kind;
    Device device;
    Dtype dtype;
    SizeList ranges, reduction_ranges;
    const Calc *body;
    /* For a scan, a sort or a scatter: the result's sizes, and the element that an iteration
     * stores. lazy_from_loops fills them in for the others. */
    SizeList sizes, stores_at;
    StoreMode mode;

    ReductionType reduction;
    ReductionHint hint;
    Dtype source_dtype;
    int result_index;
    bool is_split_scan;
    const struct LazyLoops *unsplit;

    /* Set by lazy_from_loops. */
    NodeId maker;
    const char *maker_name;
    Lineage *lineage;
    const CalcCost *cost; /* ask loops_cost */
} LazyLoops;

/* What a tensor and its views share: Inductor's StorageBox. */
typedef struct {
    LazyLoops *loops; /* NULL for an input, a constant or a call's result */
    int buffer;       /* -1 until it is stored */
    ValueId value;    /* the last of the graph that was just this, and no view of it; or none */
} Backing;

/* Inductor's TensorBox. With neither `strided` nor `coordinates`, it is the whole of its backing.
 */
typedef struct {
    Dtype dtype;
    Device device;
    SizeList sizes;
    Backing *backing;
    const Tensor *strided; /* a view of a stored buffer by strides and offset: ReinterpretView */
    /* Any other view: where its element d0, d1, ... is in `strided`, or else in the backing. */
    const SizeList *coordinates;
    Lineage *lineage; /* of a view: the nodes that made it one */
} Lazy;

/* What a value of the graph was lowered to. */
typedef struct LazyValue {
    Datum datum;             /* from the value table */
    Lazy *tensor;            /* or NULL */
    struct LazyValue *items; /* of a list or a tuple */
    int count;
} LazyValue;

/* What lowering keeps of a buffer, besides what the scheduler sees. */
typedef struct {
    LazyLoops *loops;       /* that compute it; or NULL */
    const Lazy *target;     /* for LAYOUT_MUTATION, what it overwrites */
    VEC(Backing *) readers; /* the graph's values that read it, and were lazy when they did */
    IdList alias_group;     /* the buffers that alias it, or that it aliases */
    int visit;
} BufferState;

typedef struct {
    bool dislikes_padding;
    int visit;
    bool prefers_channels_last; /* set by layouts_plan */
} NodeTraits;

typedef struct Lowerer {
    LoweredGraph *lowered;
    const Graph *graph;
    IndexScope *scope;
    Arena *arena;
    InductorConfig config;
    bool optimises_layout;     /* set by layouts_plan */
    bool has_reordered_inputs; /* likewise: its forward graph saved images in channels last */
    NodeTraits *traits;        /* by NodeId */
    LazyValue *values;         /* by ValueId */
    bool *is_returned; /* by ValueId: to the user, and not just saved for the backward graph */
    VEC(BufferState) states; /* by buffer */
    struct CalcTable *calcs;
    Map rows; /* of the table of lowerings, by operator */
    int visit, stored_count;
    int last_effect;         /* one more than the buffer of the last ordered effect; or 0 */
    const bool *overwritten; /* by ValueId, once a cat has asked */

    /* What is being lowered. */
    NodeId node;
    const char *node_name;
    bool may_pad;     /* strides that are decided now */
    Lineage *lineage; /* of what has been read since loops were last made */
} Lowerer;

#define SIZES(l, ...) \
    size_list_copy((l)->scope, (const Size[]){__VA_ARGS__}, COUNT_OF(((const Size[]){__VA_ARGS__})))

static inline SizeList tensor_size_list(const Tensor *tensor)
{
    return (SizeList){tensor->sizes, tensor->rank};
}

static inline SizeList tensor_stride_list(const Tensor *tensor)
{
    return (SizeList){tensor->strides, tensor->rank};
}

static inline bool size_is_one(Size size)
{
    return size_same(size, size_of(1));
}

/* calc.c */

/* d0, d1, ... for loops of these sizes, but 0 for a size of 1. */
SizeList loop_variables(Lowerer *l, SizeList sizes);
/* Copies, with one item replaced, put in or taken out. */
SizeList sizes_with(Lowerer *l, SizeList list, int place, Size item);
SizeList sizes_insert(Lowerer *l, SizeList list, int place, Size item);
SizeList sizes_remove(Lowerer *l, SizeList list, int place);

/* CALC(l, "where", mask, a, b). The name must outlive the lowered graph. */
#define CALC(l, name, ...)                                 \
    calc_operation(l, name, (const Calc *[]){__VA_ARGS__}, \
                   COUNT_OF(((const Calc *[]){__VA_ARGS__})))
const Calc *calc_operation(Lowerer *l, const char *name, const Calc *const *operands, int count);
const Calc *calc_constant(Lowerer *l, double number, Dtype dtype);
const Calc *calc_index(Lowerer *l, Size index, Dtype dtype);    /* ops.index_expr */
const Calc *calc_number(Lowerer *l, Datum number, Dtype dtype); /* whichever of those two it is */
const Calc *calc_cast(Lowerer *l, const Calc *value, Dtype dtype);
const Calc *calc_load(Lowerer *l, int buffer, Size index); /* a seed too */
const Calc *calc_search(Lowerer *l, int buffer, const Calc *value);
const Calc *calc_masked(Lowerer *l, const Calc *mask, const Calc *value, double otherwise);
/* For masks: "ge" or "lt" of two indices; and two masks together, of which the first may be NULL.
 */
const Calc *calc_compare(Lowerer *l, const char *relation, Size a, Size b);
const Calc *calc_both(Lowerer *l, const Calc *first, const Calc *second);
/* A value for use in an index: ops.indirect_indexing. */
Size calc_indirect(Lowerer *l, const Calc *value, Size bound);
/* For a reduction of several values; or for steps that are counted though nothing uses them, which
 * go before the value. It is no operation itself. */
const Calc *calc_tuple(Lowerer *l, const Calc *const *items, int count);
/* A second use of an operand within one operator, which does not load it again. */
const Calc *calc_again(Lowerer *l, const Calc *value);
/* With at.items[i] for each variable i. */
const Calc *calc_at(Lowerer *l, const Calc *calc, SizeList at);
/* Counted once, and remembered: inner_fn_opcount. */
const CalcCost *loops_cost(Lowerer *l, LazyLoops *loops);

/* lazy.c: making tensors, and reading them. */

Lazy *lazy_from_loops(Lowerer *l, LazyLoops loops);
Lazy *lazy_pointwise(Lowerer *l, Device device, Dtype dtype, SizeList sizes, const Calc *body);
Lazy *lazy_from_buffer(Lowerer *l, int buffer);
/* Its element at those coordinates, as things stand: make_loader()(at). */
const Calc *lazy_read(Lowerer *l, const Lazy *x, SizeList at);
const Calc *lazy_body(Lowerer *l, const Lazy *x); /* the same at its own loop_variables */
/* Where that element of a stored tensor is in its buffer: make_indexer()(at). */
Size lazy_locate(Lowerer *l, const Lazy *x, SizeList at);
/* The buffers that its backing reads, or is: get_read_names. They may repeat. */
const int *lazy_read_buffers(Lowerer *l, const Lazy *x, int *count);
bool lazy_reads_buffer(Lowerer *l, const Lazy *x, int buffer);
/* Appends its distinct nodes, and sorts the list into the graph's order. */
void lineage_list(Lowerer *l, Lineage *lineage, IdList *nodes);

static inline bool lazy_is_view(const Lazy *x)
{
    return x->strided || x->coordinates;
}

static inline bool lazy_is_stored(const Lazy *x)
{
    return x->backing->buffer >= 0;
}

/* Stored, and no view but by strides: is_storage_and_layout. */
static inline bool lazy_has_layout(const Lazy *x)
{
    return lazy_is_stored(x) && !x->coordinates;
}

/* These pointers are valid until the next buffer or operation is added. */
static inline LoweredBuffer *lowerer_buffer(const Lowerer *l, int buffer)
{
    return &l->lowered->buffers.items[buffer];
}

static inline LoweredOperation *lowerer_operation(const Lowerer *l, int operation)
{
    return &l->lowered->operations.items[operation];
}

/* Made by the current node. The caller fills in the rest. */
int lowerer_add_operation(Lowerer *l, OperationKind kind, Device device);
/* An output of the operation, or an input or constant for -1. It takes a copy of the layout, which
 * may be NULL. Its reason is STORED_CALL_RESULT or STORED_GIVEN. */
int lowerer_add_buffer(Lowerer *l, int operation, BufferLayoutKind kind, const Tensor *layout);
void lowerer_adopt_buffer(Lowerer *l, int operation, int place); /* one that was added for -1 */
void lowerer_add_alias(Lowerer *l, int buffer, int aliased);
void lowerer_note(Lowerer *l, const char *format, ...) PRINTF_LIKE(2);

/* store.c: store, or compute again. These act on the backing of a view. */

int lazy_store(Lowerer *l, const Lazy *x, StoredReason reason); /* realize; gives the buffer */
/* Stores it if it reads more than one thing: realize_hint. */
void lazy_store_if_it_gathers(Lowerer *l, const Lazy *x, StoredReason reason);
/* Each element will be read `times` times, by users in the graph or by a broadcast: mark_reuse. */
void lazy_mark_reuse(Lowerer *l, const Lazy *x, int64_t times, bool is_broadcast);

/* layout.c. An order gives each dimension's rank by stride, 0 for the innermost. */

Tensor *layout_new(Lowerer *l, Device device, Dtype dtype, SizeList sizes); /* contiguous */
void layout_set_order(Tensor *layout, const int *order);
void layout_pad(Lowerer *l, Tensor *layout);     /* _pad_strides */
void stride_order(SizeList strides, int *order); /* get_stride_order */
void channels_last_order(int rank, int *order);
bool layout_is_contiguous(const Tensor *layout);
bool layout_is_channels_last(const Tensor *layout);            /* contiguous in that format */
bool layout_has_order(const Tensor *layout, const int *order); /* is_stride_ordered */

/* Of one that lazy_has_layout, as it stands. */
const Tensor *lazy_layout(const Lowerer *l, const Lazy *x);
bool lazy_is_flexible(const Lowerer *l, const Lazy *x); /* false of a strided view */
/* The same once it is decided, by the strides of what it reads: as_storage_and_layout. */
const Tensor *lazy_decide_layout(Lowerer *l, const Lazy *x);
void buffer_decide_layout(Lowerer *l, int buffer);
void buffer_freeze_layout(Lowerer *l, int buffer); /* as it stands, but padded */

/* Each gives a tensor that has a layout, which is x or else a copy that is stored for `reason`. */
Lazy *lazy_stored_copy(Lowerer *l, const Lazy *x, StoredReason reason); /* copy_input */
/* realize_input. A copy is for STORED_CALL_STRIDES if the reason is STORED_CALL_INPUT. */
Lazy *lazy_as_input(Lowerer *l, Lazy *x, StoredReason reason);
/* require_stride_order, which leaves a tensor of one element or none as it is. */
Lazy *lazy_require_order(Lowerer *l, Lazy *x, const int *order, bool may_pad, StoredReason reason);
Lazy *lazy_require_strides(Lowerer *l, Lazy *x, SizeList strides, bool may_pad,
                           StoredReason reason);
Lazy *lazy_require_contiguous(Lowerer *l, Lazy *x, StoredReason reason);
/* With those strides where a size is 1, if the others agree: try_match_insignificant_strides. */
Lazy *lazy_match_strides(Lowerer *l, Lazy *x, SizeList strides);

/* views.c. Dimensions are not negative, and sizes fit. */

Lazy *lazy_strided(Lowerer *l, const Lazy *stored, const Tensor *layout); /* of its buffer */
/* `coordinates` says where element d0, d1, ... is in x: GenericView. */
Lazy *lazy_reindex(Lowerer *l, const Lazy *x, SizeList sizes, SizeList coordinates);
Lazy *lazy_reshape(Lowerer *l, Lazy *x, SizeList sizes);
Lazy *lazy_permute(Lowerer *l, Lazy *x, const int *dimensions);
Lazy *lazy_expand(Lowerer *l, Lazy *x, SizeList sizes); /* which marks the reuse */
Lazy *lazy_spread(Lowerer *l, Lazy *x, SizeList sizes); /* the same, but each repeat is as a user */
bool lazy_expands_to(const Lazy *x, SizeList sizes);
Lazy *lazy_slice(Lowerer *l, Lazy *x, int dimension, Size start, Size end,
                 Size step); /* unclamped */
Lazy *lazy_select(Lowerer *l, Lazy *x, int dimension, Size index);
Lazy *lazy_unsqueeze(Lowerer *l, Lazy *x, int dimension);
Lazy *lazy_diagonal(Lowerer *l, Lazy *x, int64_t offset, int first, int second);
Lazy *lazy_as_strided(Lowerer *l, Lazy *x, SizeList sizes, SizeList strides, Size offset);
/* Python's rule for a slice's bounds, either of which may be None. */
void slice_bounds(Size size, Datum from, Datum to, Size *start, Size *end);
/* Where element `at` of a reshape to `sizes` is among `old_sizes`: dynamic_reshape_indexer. */
SizeList reshape_coordinates(Lowerer *l, SizeList old_sizes, SizeList sizes, SizeList at);
/* Expands each, NULLs aside, to the sizes that they have in common. False if there are none. */
bool lazy_broadcast(Lowerer *l, Lazy **tensors, int count);

/* pointwise.c */

Lazy *lazy_cast(Lowerer *l, Lazy *x, Dtype dtype); /* x itself if it has that dtype */
Lazy *lazy_clone(Lowerer *l, const Lazy *x);
Lazy *lazy_full(Lowerer *l, Device device, Dtype dtype, SizeList sizes, Datum number);
Lazy *lazy_empty(Lowerer *l, const Tensor *layout);
/* LAZY_APPLY(l, "aten::add", lazy_value(x), number_value(datum_int(1))): another operator's
 * lowering, promotion and all. NULL if it has none, or that one declines. */
#define LAZY_APPLY(l, op, ...) \
    lazy_apply(l, op, (LazyValue[]){__VA_ARGS__}, COUNT_OF(((LazyValue[]){__VA_ARGS__})))
Lazy *lazy_apply(Lowerer *l, const char *op, const LazyValue *arguments, int count);

static inline LazyValue lazy_value(Lazy *x)
{
    return (LazyValue){.tensor = x};
}

static inline LazyValue number_value(Datum number)
{
    return (LazyValue){.datum = number};
}

/* reduce.c */

/* Reduction.create, which may unroll or split. `loops` needs its device, dtypes, ranges, body and
 * type of reduction. `input` is the tensor that the body reads, or NULL. The result is still lazy.
 */
Lazy *lazy_reduce(Lowerer *l, LazyLoops loops, Lazy *input);
/* Into how many parts such loops are split, and their hint: num_splits. */
int64_t reduction_splits(Lowerer *l, const LazyLoops *loops, ReductionHint *hint);
/* make_reduction, over the dimensions that have a bit in `mask`. It stores a true reduction. */
Lazy *lazy_reduce_along(Lowerer *l, Lazy *x, ReductionType type, uint32_t mask, bool keeps);

/* mutate.c */

/* Stores whatever has yet to read the buffer: mark_buffer_mutated. */
void buffer_mark_mutated(Lowerer *l, int buffer);
/* Stores lazy loops, such as a scatter's, so that they overwrite `target`. Gives their buffer. */
int lazy_store_into(Lowerer *l, const Lazy *loops, const Lazy *target);
/* Has a flexible buffer lie in `part`, a strided view of another: NonOwningLayout. */
void buffer_place_in(Lowerer *l, int buffer, const Lazy *part);

typedef enum {
    MUTATE_SHARING,  /* a target that is still lazy may just become the value */
    MUTATE_COPYING,  /* share_value=False */
    MUTATE_DIRECTLY, /* unsafe_alias=True */
} MutateMode;

void lazy_mutate(Lowerer *l, Lazy *target, Lazy *value, MutateMode mode); /* mutate_to */
