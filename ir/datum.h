/* What a value is when a graph runs: a number, a list, a tensor. Any of it may be unknown. */
#pragma once

#include "ir/size.h"
#include "ir/type.h"

typedef enum {
    DATUM_UNKNOWN, /* it hangs on data that we do not have */
    DATUM_NONE,
    DATUM_BOOL,
    DATUM_INT,
    DATUM_FLOAT,
    DATUM_STRING,
    DATUM_DEVICE,
    DATUM_TENSOR,
    DATUM_LIST,
    DATUM_TUPLE,
    DATUM_DICT,   /* its items are keys and values in turn */
    DATUM_OBJECT, /* a module, known by its attribute path: "" is self */
} DatumKind;

typedef struct Datum {
    DatumKind kind;
    union {
        Size integer; /* a bool too */
        struct {
            double real;
            const SizeExpr *real_symbol; /* set only by a hook that follows symbolic floats */
        };
        const char *text; /* a string, a device, or an object's path */
        struct Tensor *tensor;
        struct DatumList *list; /* shared, since lists are mutable */
    };
} Datum;

typedef struct DatumList {
    Datum *items;
    int count, capacity;
} DatumList;

/* A tensor's bytes, shared by its views. */
typedef struct Storage {
    char *bytes; /* NULL until someone provides them, and always while only shapes are followed */
    size_t size;
    bool read_only; /* an argument of the call, or a constant */
} Storage;

/* The elements of small tensors are followed, since traced graphs compute their sizes in them. */
enum { SMALL_TENSOR_LIMIT = 16 };

typedef struct Tensor {
    Dtype dtype;
    int rank;
    Size *sizes, *strides;
    Size offset; /* in elements, as strides are */
    Device device;
    bool requires_grad;
    bool guessed; /* its shape comes from an assumption */
    bool wrapped; /* a Python number that tracing made a tensor: it still promotes as a number */
    Storage *storage;
    const Datum *elements; /* in row-major order, or NULL */
} Tensor;

static inline Datum datum_none(void)
{
    return (Datum){.kind = DATUM_NONE};
}

static inline Datum datum_bool(bool truth)
{
    return (Datum){DATUM_BOOL, .integer = {truth, NULL}};
}

static inline Datum datum_size(Size size)
{
    return (Datum){DATUM_INT, .integer = size};
}

static inline Datum datum_int(int64_t number)
{
    return datum_size(size_of(number));
}

static inline Datum datum_float(double number)
{
    return (Datum){DATUM_FLOAT, .real = number};
}

static inline Datum datum_tensor(Tensor *tensor)
{
    return (Datum){DATUM_TENSOR, .tensor = tensor};
}

static inline bool datum_is_number(Datum datum)
{
    return datum.kind >= DATUM_BOOL && datum.kind <= DATUM_FLOAT;
}

static inline bool datum_has_items(Datum datum)
{
    return datum.kind >= DATUM_LIST && datum.kind <= DATUM_DICT;
}

/* A list, tuple or dict of `count` unknown items. */
Datum datum_new_list(Arena *arena, DatumKind kind, int count);
void datum_append(Arena *arena, DatumList *list, Datum item);
double datum_real(Datum number);
/* A number as a tensor of `dtype` would hold it, rounding aside. Anything else is unknown. */
Datum datum_convert(Datum number, Dtype dtype);
/* A copy that shares no list and no Tensor with the original. Storage is still shared. */
Datum datum_copy(Arena *arena, Datum datum);
/* A copy that shares only bytes with the original, and so can outlast its arena. */
Datum datum_detach(Arena *arena, Datum datum);
/* As in a call: Float(6, 8), 3, [1, 2], None. Only what differs from the defaults is printed. */
void datum_print(Datum datum, Buffer *out);
/* Bytes that are the same for two data just if their types and numbers are. */
void datum_spell_key(Datum datum, Buffer *key);
/* As TorchScript prints it: 1., 0.29999999999999999, 1.0000000000000001e-05, inf. */
void real_print(double number, Buffer *out);

/* A contiguous CPU tensor with a Storage of its own, which has no bytes yet. */
Tensor *tensor_new(Arena *arena, Dtype dtype, int rank, const Size *sizes);
/* The same storage under `rank` new sizes and strides, which the caller fills in. */
Tensor *tensor_new_view(Arena *arena, const Tensor *base, int rank);
/* The same dtype, sizes and strides, over a Storage of its own. */
Tensor *tensor_new_like(Arena *arena, const Tensor *model);
/* Of a type whose rank and sizes are known. What it leaves open is as in tensor_new. */
Tensor *tensor_from_type(Arena *arena, const TensorType *type);
const Type *tensor_type(Context *context, const Tensor *tensor);

Size tensor_numel(const Tensor *tensor);
/* The bytes from the start of its storage to the end of its last element; SIZE_MAX if too many. */
size_t tensor_span(const Tensor *tensor);
Size tensor_open_span(const Tensor *tensor); /* the same, of a sane one, with its symbols */
bool tensor_same_sizes(const Tensor *a, const Tensor *b);
/* Whether its sizes are not negative, and its bytes can be counted in 62 bits. */
bool tensor_is_sane(const Tensor *tensor);
bool tensor_is_contiguous(const Tensor *tensor);
bool tensor_is_channels_last(const Tensor *tensor); /* contiguous in that format */
/* Whether some order of its dimensions makes it contiguous. */
bool tensor_is_dense(const Tensor *tensor);
/* Lays it out densely, with dimension order[0] innermost. */
void tensor_set_layout(Tensor *tensor, const int *order);
void tensor_set_channels_last(Tensor *tensor);
