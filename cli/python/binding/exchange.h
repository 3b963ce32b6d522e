/* PyTorch's tensors as DLPack's, and back, through the table that DLPack 1.3 has a framework offer.
 */
#pragma once

#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include "codegen/irscope.h"

/* DLManagedTensorVersioned and DLPackExchangeAPI, which Debian 12's header is too old to have. */
typedef struct ManagedTensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct ManagedTensor *self);
    uint64_t flags;
    DLTensor tensor;
} ManagedTensor;

typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *share;
    int (*adopt)(ManagedTensor *tensor, PyObject **object);
    int (*describe)(PyObject *object, DLTensor *tensor);
} ExchangeTable;

typedef struct {
    PyObject *type; /* torch.Tensor */
    const ExchangeTable *table;
} Exchange;

/* These need the GIL, and set an exception if they fail. */
bool exchange_open(Exchange *exchange);
/* PyTorch tells OpenMP of torch.set_num_threads in a new thread only once that uses its threads. */
bool exchange_greet_thread(void);
/* The description borrows from the object. Without `keeps_offset` its storage starts where it does.
 */
bool exchange_describe(const Exchange *exchange, PyObject *object, bool keeps_offset,
                       IrscopeValue *value);
/* Whether the span of one of the `written` items meets another item's. -1 is an exception. */
int exchange_find_overlap(const Exchange *exchange, PyObject *items, PyObject *written);

/* What one run has allocated, and then the tensors that it has made of that. */
typedef struct {
    void **blocks;
    int block_count, capacity;
    ManagedTensor **tensors;
    int count;
} Harvest;

/* These two need no GIL. The first is an allocator for IrscopeOutputs. */
void *harvest_allocate(void *harvest, size_t size);
bool harvest_gather(Harvest *harvest, const IrscopeOutputs *outputs);
/* A list of tensors, each with a storage of its own. `layouts` has a callable for each, which is
 * given the tensor unless it is a Layout (irscope/compiling/layout.py) that the tensor has. */
PyObject *harvest_deliver(Harvest *harvest, const Exchange *exchange, PyObject *layouts);
void harvest_free(Harvest *harvest);
