#ifndef IRSCOPE_EXPORTED_TYPES /* every library's header has these, alike */
#define IRSCOPE_EXPORTED_TYPES

#include <stdint.h>

typedef enum {
    IRSCOPE_OK,
    IRSCOPE_BAD_ARGUMENT, /* a count, dtype, rank or address */
    IRSCOPE_BAD_SIZE,     /* or a number, outside those that the library serves */
    IRSCOPE_BAD_DATA,     /* an index that is out of range, say */
    IRSCOPE_OLD_CPU,
    IRSCOPE_NO_MEMORY,
    IRSCOPE_GPU_FAILED, /* it or its driver is missing or too old, or its memory is full, say */
} IrscopeStatus;

/* DLPack's code, and then the number of bits. */
enum {
    IRSCOPE_I8 = 0x008,
    IRSCOPE_I16 = 0x010,
    IRSCOPE_I32 = 0x020,
    IRSCOPE_I64 = 0x040,
    IRSCOPE_U8 = 0x108,
    IRSCOPE_F16 = 0x210,
    IRSCOPE_F32 = 0x220,
    IRSCOPE_F64 = 0x240,
    IRSCOPE_BF16 = 0x410,
    IRSCOPE_C64 = 0x540,
    IRSCOPE_C128 = 0x580,
    IRSCOPE_B8 = 0x608, /* bytes that are 0 or 1 */
};

enum { IRSCOPE_MOST_DIMENSIONS = 8 };

/* Dense, in row-major order. A number has rank 0. */
typedef struct {
    void *data;
    int32_t dtype, rank;
    int64_t sizes[IRSCOPE_MOST_DIMENSIONS];
} IrscopeArray;

#endif
