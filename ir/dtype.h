/* Element types and devices. */
#pragma once

#include "ir/buffer.h"

/* In the order of PyTorch's ScalarType, whose number is `dtype - 1`. */
typedef enum {
    DTYPE_UNKNOWN,
    DTYPE_BYTE,
    DTYPE_CHAR,
    DTYPE_SHORT,
    DTYPE_INT,
    DTYPE_LONG,
    DTYPE_HALF,
    DTYPE_FLOAT,
    DTYPE_DOUBLE,
    DTYPE_COMPLEX_HALF,
    DTYPE_COMPLEX_FLOAT,
    DTYPE_COMPLEX_DOUBLE,
    DTYPE_BOOL,
    DTYPE_QINT8,
    DTYPE_QUINT8,
    DTYPE_QINT32,
    DTYPE_BFLOAT16,
    DTYPE_QUINT4X2,
    DTYPE_QUINT2X4,
    DTYPE_BITS1X8,
    DTYPE_BITS2X4,
    DTYPE_BITS4X2,
    DTYPE_BITS8,
    DTYPE_BITS16,
    DTYPE_FLOAT8_E5M2,
    DTYPE_FLOAT8_E4M3FN,
    DTYPE_FLOAT8_E5M2FNUZ,
    DTYPE_FLOAT8_E4M3FNUZ,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_UINT1, /* and on to 7 bits */
    DTYPE_INT1 = DTYPE_UINT1 + 7,
    DTYPE_FLOAT8_E8M0FNU = DTYPE_INT1 + 7,
    DTYPE_FLOAT4_E2M1FN_X2,
    DTYPE_BCOMPLEX32,
    DTYPE_FLOAT8_E5M3FNU,
    DTYPE_COUNT
} Dtype;

/* Promotion goes up this list. */
typedef enum {
    CLASS_BOOL,
    CLASS_INTEGER,
    CLASS_FLOATING,
    CLASS_COMPLEX,
    CLASS_QUANTIZED
} DtypeClass;

const char *dtype_name(Dtype dtype);        /* as in a graph: Float */
const char *dtype_python_name(Dtype dtype); /* as after "torch.": float32 */
int dtype_size(Dtype dtype);
DtypeClass dtype_class(Dtype dtype);
/* These three give DTYPE_UNKNOWN where there is no such dtype. */
Dtype dtype_from_name(const char *name, size_t length);
Dtype dtype_from_python_name(const char *name, size_t length);
Dtype dtype_from_code(int64_t code);
int64_t dtype_code(Dtype dtype);
/* A complex dtype's parts, and the complex dtype of a real's pairs. DTYPE_UNKNOWN for the others.
 */
Dtype dtype_part(Dtype dtype);
Dtype dtype_paired(Dtype dtype);
/* torch.promote_types. DTYPE_UNKNOWN gives way to the other. */
Dtype dtype_promote(Dtype a, Dtype b);

/* A real of 16 bits. */
static inline bool dtype_is_narrow(Dtype dtype)
{
    return dtype == DTYPE_HALF || dtype == DTYPE_BFLOAT16;
}

static inline bool dtype_is_floating(Dtype dtype)
{
    return dtype_class(dtype) == CLASS_FLOATING;
}

static inline bool dtype_is_complex(Dtype dtype)
{
    return dtype_class(dtype) == CLASS_COMPLEX;
}

/* A device is its name as PyTorch prints it, and NULL where it is not known. */
typedef const char *Device;

#define DEVICE_CPU "cpu"
#define DEVICE_CUDA "cuda:0"

/* Of the name, such as cpu or cuda:1, that a text starts with; or 0. */
size_t device_name_length(const char *text);
bool device_is_named_well(Device device);
bool device_equal(Device a, Device b);
bool device_is_cpu(Device device);
bool device_is_cuda(Device device);
/* Where a tensor sent to `device` lands: "cuda" means cuda:0. */
Device device_resolve(Device device);
