/* The types of values. They are interned, so equal types are the same pointer. */
#pragma once

#include "ir/context.h"
#include "ir/dtype.h"

enum { RANK_LIMIT = 64 };

/* In a type, a size is a count, SIZE_UNKNOWN (`*`), or the number of a symbol, SS(-2) and down. */
enum { SIZE_UNKNOWN = -1, RANK_UNKNOWN = -1 };

typedef enum { MAYBE, NO, YES } Tristate;

typedef struct {
    Dtype dtype;
    int rank;
    const int64_t *sizes;
    const int64_t *strides; /* NULL where they are not known */
    Tristate requires_grad;
    Device device;
    bool undefined;
} TensorType;

typedef enum {
    TYPE_TENSOR,
    TYPE_INT,
    TYPE_FLOAT,
    TYPE_BOOL,
    TYPE_SCALAR,
    TYPE_STRING,
    TYPE_DEVICE,
    TYPE_NONE,
    TYPE_FUNCTION,
    TYPE_ANY,
    /* These have elements. */
    TYPE_LIST,
    TYPE_OPTIONAL,
    TYPE_TUPLE,
    TYPE_DICT,
    TYPE_FUTURE,
    TYPE_UNION,
    /* A class, an enum, or anything else that is only a name to us. */
    TYPE_NAMED,
} TypeKind;

typedef struct Type {
    TypeKind kind;
    const char *text; /* as the newest PyTorch prints it */
    int element_count;
    const struct Type *const *elements;
    TensorType tensor;
} Type;

/* A kind with no elements. TYPE_TENSOR gives plain `Tensor`. */
const Type *type_basic(Context *context, TypeKind kind);
const Type *type_tensor(Context *context, const TensorType *tensor);
const Type *type_container(Context *context, TypeKind kind, const Type *const *elements, int count);
const Type *type_list(Context *context, const Type *element);
/* A type that prints as `text` says: a class, a NamedTuple, an RRef. */
const Type *type_spelled(Context *context, TypeKind kind, const char *text, size_t length,
                         const Type *const *elements, int count);

/* Whether a tensor's dtype, device, sizes and strides are all known. */
bool type_is_complete(const Type *type);
bool type_is_number(const Type *type); /* int, float, bool or Scalar */
bool type_holds_tensors(const Type *type);
/* What two tensor types agree on. */
const Type *type_merge(Context *context, const Type *a, const Type *b);
const Type *type_with_gradient(Context *context, const Type *tensor, Tristate requires_grad);
/* Its dtype, rank, device and need of a gradient, with no sizes or strides: Float(*, *). */
const Type *type_coarse(Context *context, const TensorType *tensor);
/* The same type with every tensor in it a plain `Tensor`. */
const Type *type_erase(Context *context, const Type *type);
/* For messages: Float(6, 8), with no strides, gradient or device. */
void type_print_brief(const Type *type, Buffer *out);

static inline Tristate tristate(bool truth)
{
    return truth ? YES : NO;
}
