/* Routines: the work that tuned code does better than generated loops. */
#pragma once

#include "ir/diagnostic.h"
#include "ir/dtype.h"

enum { ROUTINE_RANK_LIMIT = 6, SPATIAL_LIMIT = 3 };
enum { WINOGRAD_CHANNELS = 16 }; /* its transforms take whole vectors, of any width */

typedef enum {
    /* result[..., M, N] = left[..., M, K] * right[..., K, N] + bias[N]. The three have one rank and
     * the same leading sizes, along which a factor that is shared has stride 0.
     *
     * A `right` that is shared and not packed may be quantised. Chars stand for themselves, or for
     * (right - zeros) * scales. Those two are [G, N], for G equal groups of the terms, and may be
     * Chars too. Bytes hold the nibbles of ir/nibbles.h, and have strides of 0. Their `scales` are
     * a dense [G, N, 2], and they stand for (nibble - 8) * scales[0] + scales[1]. */
    ROUTINE_PRODUCT,
    /* As aten::convolution, of the batch `left` with the weight `right`. */
    ROUTINE_CONVOLUTION,
    /* softmax(scale * left * right' + bias) * values, over [batch, heads, length, features]. The
     * heads of `right` and `values` may be fewer, and then each serves a run of the others. `bias`
     * has all four sizes of the scores, and may be Bool, where false hides a score. A row with
     * every score hidden gives zeros. `later_keys` and `later_values` may go on where the others
     * end. `log_sums` may be a second result, of one feature: the logarithm of each softmax's
     * denominator, or 0 where that is 0. */
    ROUTINE_ATTENTION,
    /* From that attention's operands, its results `attended` and `log_sums`, and the gradient
     * `of_result`: the gradients of the queries, as `result`, and `of_keys` and `of_values`. */
    ROUTINE_ATTENTION_GRADIENT,
    /* The gradient of the weight of a convolution that is not transposed, from its batch `left` and
     * the gradient `right` of its result. */
    ROUTINE_WEIGHT_GRADIENT,
    /* A product in groups, which end where the Ints or Longs of `values` say. If `right` is a
     * batch, they are runs of the rows of `left`, and the rest give zeros. If `result` is, runs of
     * terms. */
    ROUTINE_GROUPED_PRODUCT,
    /* The first places of each row of `left` in a stable sort, where a NaN is the largest. Both are
     * dense matrices: `left` of Floats, Doubles or Longs, and `result` of Longs. */
    ROUTINE_ASCENDING,
    ROUTINE_DESCENDING,
} RoutineKind;

/* It is never empty, and its strides may be any that are not negative. Unless its kind says not, it
 * is Float or narrow. Sums are always of Floats, and a narrow result is rounded once. */
typedef struct {
    Dtype dtype; /* DTYPE_UNKNOWN if the operand is left out */
    int buffer;  /* of the kernel, which starts at the operand's first element */
    int rank;
    int64_t sizes[ROUTINE_RANK_LIMIT], strides[ROUTINE_RANK_LIMIT];
} RoutineOperand;

static inline int64_t operand_count(const RoutineOperand *operand)
{
    int64_t count = 1;
    for (int i = 0; i < operand->rank; i++)
        count *= operand->sizes[i];
    return count;
}

/* Whether one matrix serves for all along its leading dimensions. */
static inline bool operand_is_shared(const RoutineOperand *factor)
{
    for (int i = 0; i < factor->rank - 2; i++) {
        if (factor->sizes[i] > 1 && factor->strides[i] != 0)
            return false;
    }
    return true;
}

typedef enum {
    METHOD_ONEDNN,
    METHOD_PANELS,    /* tiles in registers, over a right factor that is cut into narrow panels */
    METHOD_DEPTHWISE, /* each channel by itself, a lane each */
    METHOD_WINOGRAD,  /* a 3x3 convolution in squares of 2x2 results: 16 products in place of 36 */
    METHOD_STREAM,    /* a few rows, by a right factor that is read once, where and as it lies */
    METHOD_COUNT,
} Method;

typedef enum { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_TANH_GELU } Activation;

/* How a routine uses the machine. Any choice gives the same results, but for rounding. */
typedef struct {
    Method method;
    /* These are for panels. */
    int width;           /* in vectors, at most; 0 for as many as suit the registers */
    int depth;           /* how many terms of each sum are taken in one pass */
    bool shares_columns; /* threads take some of the panels each, and not some of the rows */
} RoutineTactics;

typedef struct {
    RoutineKind kind;
    RoutineOperand result, left, right, bias, values;
    RoutineOperand later_keys, later_values, log_sums, attended, of_result, of_keys, of_values;
    RoutineOperand scales, zeros;
    int split_block; /* of nibbles */
    bool is_packed;  /* the elements at `right` never change, so they may be laid out anew, once */

    int64_t stride[SPATIAL_LIMIT], dilation[SPATIAL_LIMIT];
    /* Where it is transposed these are cut off the result, and the one after may be negative. */
    int64_t padding_before[SPATIAL_LIMIT], padding_after[SPATIAL_LIMIT];
    int64_t groups;
    bool is_transposed;

    double scale;
    bool is_causal;
    bool is_plain; /* a row with every score hidden then gives NaNs, and a Bool hides even a NaN */

    bool allows_winograd;
    RoutineTactics tactics;

    /* Only on a GPU. */
    Activation activation; /* of a product's result */
    bool allows_tf32;      /* Float factors may be rounded to 10 bits of mantissa */
} Routine;

enum {
    OPERAND_RESULT,
    OPERAND_LEFT,
    OPERAND_RIGHT,
    OPERAND_BIAS,
    OPERAND_VALUES,
    OPERAND_LATER_KEYS,
    OPERAND_LATER_VALUES,
    OPERAND_LOG_SUMS,
    OPERAND_ATTENDED,
    OPERAND_OF_RESULT,
    OPERAND_OF_KEYS,
    OPERAND_OF_VALUES,
    OPERAND_SCALES,
    OPERAND_ZEROS,
    OPERAND_COUNT
};

static inline RoutineOperand *routine_operand(const Routine *routine, int role)
{
    const RoutineOperand *operands[OPERAND_COUNT] = {
        &routine->result,   &routine->left,       &routine->right,        &routine->bias,
        &routine->values,   &routine->later_keys, &routine->later_values, &routine->log_sums,
        &routine->attended, &routine->of_result,  &routine->of_keys,      &routine->of_values,
        &routine->scales,   &routine->zeros};
    return (RoutineOperand *)operands[role];
}

static inline bool routine_writes(const Routine *routine, int role)
{
    return role == OPERAND_RESULT || role == OPERAND_OF_KEYS || role == OPERAND_OF_VALUES ||
           (role == OPERAND_LOG_SUMS && routine->kind == ROUTINE_ATTENTION);
}

static inline bool routine_attends(const Routine *routine)
{
    return routine->kind == ROUTINE_ATTENTION || routine->kind == ROUTINE_ATTENTION_GRADIENT;
}

static inline bool routine_has_nibbles(const Routine *routine)
{
    return routine->right.dtype == DTYPE_BYTE;
}

static inline bool routine_is_quantised(const Routine *routine)
{
    return routine->right.dtype == DTYPE_CHAR || routine_has_nibbles(routine);
}

static inline bool routine_sorts(const Routine *routine)
{
    return routine->kind == ROUTINE_ASCENDING || routine->kind == ROUTINE_DESCENDING;
}

/* Of the result, as an epilogue sees it: the channels of an image. */
static inline int64_t routine_columns(const Routine *routine)
{
    return routine->result
        .sizes[routine->kind == ROUTINE_CONVOLUTION ? 1 : routine->result.rank - 1];
}

/* The zeros before or after the image, for the windows of a convolution. Only where its stride is 1
 * does a transposed one have such windows. */
static inline int64_t routine_margin(const Routine *routine, int axis, bool is_after)
{
    int64_t padding = (is_after ? routine->padding_after : routine->padding_before)[axis];
    return routine->is_transposed
               ? (routine->right.sizes[2 + axis] - 1) * routine->dilation[axis] - padding
               : padding;
}

/* Whether a convolution is a plain product of each pixel's channels. */
static inline bool routine_is_pointwise(const Routine *routine)
{
    bool is_pointwise = routine->groups == 1;
    for (int i = 0; i < routine->right.rank - 2; i++)
        is_pointwise &= routine->right.sizes[2 + i] == 1 && routine->stride[i] == 1 &&
                        !routine->padding_before[i] && !routine->padding_after[i];
    return is_pointwise;
}

/* Whether a 2-D convolution's kernel is one that the depthwise method keeps in registers. */
static inline bool routine_slides(const Routine *routine)
{
    int64_t taps = routine->right.sizes[3];
    return (taps == 3 || taps == 5 || taps == 7) && routine->dilation[1] == 1 &&
           routine->stride[1] <= (routine->is_transposed ? 1 : 2);
}

/* The convolution whose weight's gradient it is. */
static inline Routine routine_differentiated(const Routine *gradient)
{
    Routine convolution = *gradient;
    convolution.kind = ROUTINE_CONVOLUTION;
    convolution.result = gradient->right;
    convolution.right = gradient->result;
    return convolution;
}

/* method.c, which is not part of the module */
const char *method_name(Method method);
bool routine_allows(const Routine *routine, Method method);
/* Sets its tactics to those that are likeliest to be the fastest. */
void routine_schedule(Routine *routine);

/* Rows and columns of a result that is dense, with its columns or channels innermost. */
typedef struct {
    int64_t row_begin, row_end, column_begin, column_end;
} Tile;

/* Generated code that goes on from a result, to be run once on each part of it, on any thread, and
 * best while that part is still in the cache. */
typedef struct {
    void (*run)(const void *state, void *const *buffers, const Tile *tile);
    const void *state;
} Epilogue;

/* Raise it with any change to this file. */
enum { LIBRARY_VERSION = 12 };

typedef struct Gpu Gpu;
typedef struct LibrarySession LibrarySession;
typedef struct PreparedRoutine PreparedRoutine;

enum { CHAIN_LIMIT = 4, LINK_BUFFER_LIMIT = 32 };

/* One of several convolutions, of which each makes the image of the next. Nothing else reads that
 * image or, but for the last one's result, what their epilogues write. */
typedef struct {
    PreparedRoutine *prepared;
    void *const *buffers;
    const Epilogue *epilogue; /* or NULL */
    int buffer_count;
    uint32_t result_buffers; /* a bit for each that starts where the result does */
} ChainLink;

/* A module's one export, under the name irscope_library. */
typedef struct {
    int version;
    /* On a GPU the buffers are the device's, and no routine has an epilogue. */
    LibrarySession *(*open)(Gpu *gpu, Diagnostic *diagnostic);
    void (*close)(LibrarySession *session);
    /* The result lasts as long as the session. Routines that differ only in their buffers'
     * addresses give the same one. */
    PreparedRoutine *(*prepare)(LibrarySession *session, const Routine *routine,
                                Diagnostic *diagnostic);
    /* `epilogue` may be NULL. A weight is packed when its address is first seen, and after that
     * nothing is allocated, but once for data that its method refuses or a new number of threads.
     */
    bool (*run)(PreparedRoutine *prepared, void *const *buffers, const Epilogue *epilogue,
                Diagnostic *diagnostic);

    /* The rest are NULL on a GPU. */
    /* As if each link were run in turn, but that the images between them may never be written. */
    bool (*run_chain)(const ChainLink *links, int count, Diagnostic *diagnostic);
    /* The same for routines that have nothing to do with each other, and no epilogues: a thread
     * that is done with one goes straight on to the next. */
    bool (*run_abreast)(const ChainLink *links, int count, Diagnostic *diagnostic);
    /* From now on one routine alone will read the packed weight at that address. Once the library
     * has packed it, it may give up those bytes, which then read as zeros. */
    void (*adopt)(LibrarySession *session, void *weight);
} Library;
