#include "ir/dtype.h"

/* PyTorch only stores these, a byte each. */
#define SHORT_INTEGERS(bits)                                                     \
    [DTYPE_UINT1 + (bits)-1] = {"UInt" #bits, "uint" #bits, 1, CLASS_QUANTIZED}, \
                   [DTYPE_INT1 + (bits)-1] = {"Int" #bits, "int" #bits, 1, CLASS_QUANTIZED}

static const struct {
    const char *name, *python_name;
    int size;
    DtypeClass class;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_UNKNOWN] = {"Tensor", "unknown", 4, CLASS_BOOL},
    [DTYPE_BYTE] = {"Byte", "uint8", 1, CLASS_INTEGER},
    [DTYPE_CHAR] = {"Char", "int8", 1, CLASS_INTEGER},
    [DTYPE_SHORT] = {"Short", "int16", 2, CLASS_INTEGER},
    [DTYPE_INT] = {"Int", "int32", 4, CLASS_INTEGER},
    [DTYPE_LONG] = {"Long", "int64", 8, CLASS_INTEGER},
    [DTYPE_HALF] = {"Half", "float16", 2, CLASS_FLOATING},
    [DTYPE_FLOAT] = {"Float", "float32", 4, CLASS_FLOATING},
    [DTYPE_DOUBLE] = {"Double", "float64", 8, CLASS_FLOATING},
    [DTYPE_COMPLEX_HALF] = {"ComplexHalf", "complex32", 4, CLASS_COMPLEX},
    [DTYPE_COMPLEX_FLOAT] = {"ComplexFloat", "complex64", 8, CLASS_COMPLEX},
    [DTYPE_COMPLEX_DOUBLE] = {"ComplexDouble", "complex128", 16, CLASS_COMPLEX},
    [DTYPE_BOOL] = {"Bool", "bool", 1, CLASS_BOOL},
    [DTYPE_QINT8] = {"QInt8", "qint8", 1, CLASS_QUANTIZED},
    [DTYPE_QUINT8] = {"QUInt8", "quint8", 1, CLASS_QUANTIZED},
    [DTYPE_QINT32] = {"QInt32", "qint32", 4, CLASS_QUANTIZED},
    [DTYPE_BFLOAT16] = {"BFloat16", "bfloat16", 2, CLASS_FLOATING},
    [DTYPE_QUINT4X2] = {"QUInt4x2", "quint4x2", 1, CLASS_QUANTIZED},
    [DTYPE_QUINT2X4] = {"QUInt2x4", "quint2x4", 1, CLASS_QUANTIZED},
    [DTYPE_BITS1X8] = {"Bits1x8", "bits1x8", 1, CLASS_QUANTIZED},
    [DTYPE_BITS2X4] = {"Bits2x4", "bits2x4", 1, CLASS_QUANTIZED},
    [DTYPE_BITS4X2] = {"Bits4x2", "bits4x2", 1, CLASS_QUANTIZED},
    [DTYPE_BITS8] = {"Bits8", "bits8", 1, CLASS_QUANTIZED},
    [DTYPE_BITS16] = {"Bits16", "bits16", 2, CLASS_QUANTIZED},
    [DTYPE_FLOAT8_E5M2] = {"Float8_e5m2", "float8_e5m2", 1, CLASS_FLOATING},
    [DTYPE_FLOAT8_E4M3FN] = {"Float8_e4m3fn", "float8_e4m3fn", 1, CLASS_FLOATING},
    [DTYPE_FLOAT8_E5M2FNUZ] = {"Float8_e5m2fnuz", "float8_e5m2fnuz", 1, CLASS_FLOATING},
    [DTYPE_FLOAT8_E4M3FNUZ] = {"Float8_e4m3fnuz", "float8_e4m3fnuz", 1, CLASS_FLOATING},
    [DTYPE_UINT16] = {"UInt16", "uint16", 2, CLASS_INTEGER},
    [DTYPE_UINT32] = {"UInt32", "uint32", 4, CLASS_INTEGER},
    [DTYPE_UINT64] = {"UInt64", "uint64", 8, CLASS_INTEGER},
    SHORT_INTEGERS(1),
    SHORT_INTEGERS(2),
    SHORT_INTEGERS(3),
    SHORT_INTEGERS(4),
    SHORT_INTEGERS(5),
    SHORT_INTEGERS(6),
    SHORT_INTEGERS(7),
    [DTYPE_FLOAT8_E8M0FNU] = {"Float8_e8m0fnu", "float8_e8m0fnu", 1, CLASS_FLOATING},
    [DTYPE_FLOAT4_E2M1FN_X2] = {"Float4_e2m1fn_x2", "float4_e2m1fn_x2", 1, CLASS_FLOATING},
    [DTYPE_BCOMPLEX32] = {"BComplex32", "bcomplex32", 4, CLASS_COMPLEX},
    [DTYPE_FLOAT8_E5M3FNU] = {"Float8_e5m3fnu", "float8_e5m3fnu", 1, CLASS_FLOATING},
};

const char *dtype_name(Dtype dtype)
{
    return dtypes[dtype].name;
}

const char *dtype_python_name(Dtype dtype)
{
    return dtypes[dtype].python_name;
}

int dtype_size(Dtype dtype)
{
    return dtypes[dtype].size;
}

DtypeClass dtype_class(Dtype dtype)
{
    return dtypes[dtype].class;
}

Dtype dtype_from_name(const char *name, size_t length)
{
    for (Dtype dtype = DTYPE_BYTE; dtype < DTYPE_COUNT; dtype++) {
        if (strncmp(dtypes[dtype].name, name, length) == 0 && strlen(dtypes[dtype].name) == length)
            return dtype;
    }
    return DTYPE_UNKNOWN;
}

Dtype dtype_from_python_name(const char *name, size_t length)
{
    for (Dtype dtype = DTYPE_BYTE; dtype < DTYPE_COUNT; dtype++) {
        const char *own = dtypes[dtype].python_name;
        if (strncmp(own, name, length) == 0 && strlen(own) == length)
            return dtype;
    }
    return DTYPE_UNKNOWN;
}

Dtype dtype_from_code(int64_t code)
{
    return code >= 0 && code < DTYPE_COUNT - 1 ? (Dtype)(code + 1) : DTYPE_UNKNOWN;
}

int64_t dtype_code(Dtype dtype)
{
    return (int64_t)dtype - 1;
}

Dtype dtype_part(Dtype dtype)
{
    bool is_pair = dtype >= DTYPE_COMPLEX_HALF && dtype <= DTYPE_COMPLEX_DOUBLE;
    return is_pair ? dtype - DTYPE_COMPLEX_HALF + DTYPE_HALF : DTYPE_UNKNOWN;
}

Dtype dtype_paired(Dtype dtype)
{
    bool has_pairs = dtype >= DTYPE_HALF && dtype <= DTYPE_DOUBLE;
    return has_pairs ? dtype - DTYPE_HALF + DTYPE_COMPLEX_HALF : DTYPE_UNKNOWN;
}

Dtype dtype_promote(Dtype a, Dtype b)
{
    if (a == b || a == DTYPE_UNKNOWN || b == DTYPE_UNKNOWN)
        return a == DTYPE_UNKNOWN ? b : a;
    if (dtype_class(a) != dtype_class(b)) {
        Dtype higher = dtype_class(a) > dtype_class(b) ? a : b;
        bool widens =
            dtype_class(higher) == CLASS_COMPLEX && (a == DTYPE_DOUBLE || b == DTYPE_DOUBLE);
        return widens ? DTYPE_COMPLEX_DOUBLE : higher;
    }
    if (dtype_size(a) != dtype_size(b))
        return dtype_size(a) > dtype_size(b) ? a : b;
    /* Half with BFloat16, or Byte with Char: neither holds the other. */
    return dtype_is_floating(a) ? DTYPE_FLOAT : dtype_size(a) == 1 ? DTYPE_SHORT : DTYPE_LONG;
}

size_t device_name_length(const char *text)
{
    size_t kind = strspn(text, "abcdefghijklmnopqrstuvwxyz_");
    size_t index = kind && text[kind] == ':' ? strspn(text + kind + 1, "0123456789") : 0;
    return index ? kind + 1 + index : kind;
}

bool device_is_named_well(Device device)
{
    return *device && !device[device_name_length(device)];
}

bool device_equal(Device a, Device b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

bool device_is_cpu(Device device)
{
    return device && strncmp(device, "cpu", 3) == 0;
}

bool device_is_cuda(Device device)
{
    return device && strncmp(device, "cuda", 4) == 0;
}

Device device_resolve(Device device)
{
    return device_equal(device, "cuda") ? DEVICE_CUDA : device_is_cpu(device) ? DEVICE_CPU : device;
}
