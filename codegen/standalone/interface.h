/* What an exported library takes and gives, and how irrun gets at it. */
#pragma once

#include <dlpack/dlpack.h>

#include "codegen/standalone/types.h"
#include "ir/buffer.h"

typedef enum {
    PORT_TENSOR,
    PORT_INT,   /* its first range is that of its value */
    PORT_FIXED, /* a float or a bool, whose bits must be the example's */
    PORT_STATE, /* a weight that the graph writes to. Each model has a copy, and no call gives it */
} PortKind;

typedef struct {
    int64_t low, high, example;
} PortRange;

enum { UNBOUNDED = INT32_MAX }; /* as the high end of a range */

/* An input of the plans. */
typedef struct {
    PortKind kind;
    int32_t dtype, rank;
    bool is_written;
    PortRange ranges[IRSCOPE_MOST_DIMENSIONS];
    const char *name;
    const char *initial; /* the bytes of a state */
} Port;

typedef struct {
    VEC(Port) ports;
    int input_count, output_count;
    int kernel_count;
    const char *served; /* the sizes, in words */
} Interface;

static inline int32_t array_dtype(DLDataType dtype)
{
    return dtype.code << 8 | dtype.bits;
}

static inline size_t array_width(int32_t dtype)
{
    return (size_t)(dtype & 0xff) / 8;
}

bool is_row_major(const DLTensor *tensor);
/* As the header spells it, without IRSCOPE_. */
const char *array_dtype_name(int32_t dtype);
/* Of one whose sizes are not negative. SIZE_MAX if they are too large. */
size_t array_bytes(const IrscopeArray *array);
/* With no data. */
IrscopeArray port_example(const Port *port);

/* Raise it with any change to this file or to types.h. */
enum { STANDALONE_VERSION = 2 };
#define STANDALONE_NOTE "irscope" /* the owner of an ELF note, whose type is that version */

typedef struct Standalone Standalone;

/* How the tools, whose tensors are the host's, call a library for a GPU. They do so on the thread
 * that opened the model, and a failure leaves its message in `error`. */
typedef struct {
    /* Gives the array a copy on the GPU, which lasts until that input is sent again. */
    bool (*send)(Standalone *model, int input, IrscopeArray *array);
    bool (*fetch)(Standalone *model, void *to, const IrscopeArray *array);
    bool (*wait)(Standalone *model);
} StandaloneTransport;

/* Every library exports one, as irscope_exported. The header documents all but the last two. */
typedef struct {
    IrscopeStatus (*open)(Standalone **model, int number);
    IrscopeStatus (*run)(Standalone *model, const IrscopeArray *inputs, int input_count,
                         IrscopeArray *outputs, int output_count);
    const char *(*error)(void);
    void (*close)(Standalone *model);
    void (*seed)(Standalone *model, uint64_t seed);
    const Interface *(*describe)(const Standalone *model);
    const StandaloneTransport *(*transport)(void); /* NULL on the CPU */
} StandaloneFunctions;
