#include "cli/python/binding/exchange.h"

enum { ALIGNMENT = 64 }; /* as PyTorch's own */

bool exchange_open(Exchange *exchange)
{
    PyObject *torch = PyImport_ImportModule("torch");
    exchange->type = torch ? PyObject_GetAttrString(torch, "Tensor") : NULL;
    Py_XDECREF(torch);
    if (!exchange->type)
        return false;
    PyObject *capsule = PyObject_GetAttrString(exchange->type, "__dlpack_c_exchange_api__");
    exchange->table = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (exchange->table && exchange->table->major == 1 && exchange->table->describe)
        return true;
    PyErr_SetString(PyExc_ImportError, "this PyTorch lacks version 1 of DLPack's exchange API");
    return false;
}

bool exchange_greet_thread(void)
{
    static _Thread_local bool is_greeted;
    if (is_greeted)
        return true;
    PyObject *torch = PyImport_ImportModule("torch");
    PyObject *count = torch ? PyObject_CallMethod(torch, "get_num_threads", NULL) : NULL;
    is_greeted = count;
    Py_XDECREF(count);
    Py_XDECREF(torch);
    return is_greeted;
}

static bool is_tensor(const Exchange *exchange, PyObject *object)
{
    return PyObject_TypeCheck(object, (PyTypeObject *)exchange->type);
}

static bool describe_tensor(const Exchange *exchange, PyObject *object, bool keeps_offset,
                            DLTensor *tensor)
{
    if (exchange->table->describe(object, tensor))
        return false;
    uint64_t offset = 0;
    if (keeps_offset && tensor->data) {
        PyObject *elements = PyObject_CallMethod(object, "storage_offset", NULL);
        if (!elements)
            return false;
        offset = PyLong_AsSize_t(elements) * tensor->dtype.bits / 8;
        Py_DECREF(elements);
    }
    if (tensor->data)
        tensor->data = (char *)tensor->data + tensor->byte_offset - offset;
    tensor->byte_offset = offset;
    return true;
}

bool exchange_describe(const Exchange *exchange, PyObject *object, bool keeps_offset,
                       IrscopeValue *value)
{
    *value = (IrscopeValue){IRSCOPE_TENSOR};
    if (is_tensor(exchange, object))
        return describe_tensor(exchange, object, keeps_offset, &value->tensor);
    if (object == Py_None)
        value->kind = IRSCOPE_NONE;
    else if (PyFloat_Check(object))
        *value = (IrscopeValue){IRSCOPE_FLOAT, .real = PyFloat_AsDouble(object)};
    else
        *value = (IrscopeValue){PyBool_Check(object) ? IRSCOPE_BOOL : IRSCOPE_INT,
                                .integer = PyLong_AsLongLong(object)};
    return !PyErr_Occurred();
}

typedef struct {
    uintptr_t start, end;
    bool is_written;
} Span;

/* It is empty for what has no elements, or none that DLPack can describe. */
static Span span_of(const Exchange *exchange, PyObject *object)
{
    DLTensor tensor;
    if (!is_tensor(exchange, object) || !describe_tensor(exchange, object, false, &tensor)) {
        PyErr_Clear();
        return (Span){0};
    }
    int64_t last = 0;
    for (int d = 0; d < tensor.ndim; d++) {
        if (!tensor.shape[d] || !tensor.data)
            return (Span){0};
        last += (tensor.shape[d] - 1) * tensor.strides[d];
    }
    uintptr_t start = (uintptr_t)tensor.data;
    return (Span){start, start + (uintptr_t)(last + 1) * tensor.dtype.bits / 8};
}

static int lowest_first(const void *a, const void *b)
{
    uintptr_t x = ((const Span *)a)->start, y = ((const Span *)b)->start;
    return (x > y) - (x < y);
}

int exchange_find_overlap(const Exchange *exchange, PyObject *items, PyObject *written)
{
    Py_ssize_t count = PyList_Size(items);
    if (count < 0 || PyBytes_Size(written) != count) {
        PyErr_SetString(PyExc_ValueError, "it takes a list, and a byte for each item");
        return -1;
    }
    Span *spans = calloc((size_t)count + 1, sizeof *spans);
    if (!spans) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        spans[i] = span_of(exchange, PyList_GetItem(items, i));
        spans[i].is_written = PyBytes_AsString(written)[i];
    }
    qsort(spans, (size_t)count, sizeof *spans, lowest_first);
    uintptr_t any_end = 0, written_end = 0;
    bool overlaps = false;
    for (const Span *span = spans; !overlaps && span < spans + count; span++) {
        overlaps = span->start < (span->is_written ? any_end : written_end);
        any_end = span->end > any_end ? span->end : any_end;
        written_end = span->is_written && span->end > written_end ? span->end : written_end;
    }
    free(spans);
    return overlaps;
}

void *harvest_allocate(void *state, size_t size)
{
    Harvest *harvest = state;
    if (harvest->block_count == harvest->capacity) {
        int capacity = 2 * harvest->capacity + 4;
        void **grown = realloc(harvest->blocks, sizeof *grown * (size_t)capacity);
        if (!grown)
            return NULL;
        harvest->blocks = grown;
        harvest->capacity = capacity;
    }
    void *block;
    return posix_memalign(&block, ALIGNMENT, size)
               ? NULL
               : (harvest->blocks[harvest->block_count++] = block);
}

static void free_managed(ManagedTensor *managed)
{
    free(managed->context);
    free(managed);
}

/* Blocks are mostly made in the order of the outputs, so the search starts at the output's place.
 */
static void *take_block(Harvest *harvest, const void *data, int place)
{
    for (int i = 0; data && i < harvest->block_count; i++) {
        void **block = &harvest->blocks[(place + i) % harvest->block_count], *taken = *block;
        if (taken == data) {
            *block = NULL;
            return taken;
        }
    }
    return NULL;
}

bool harvest_gather(Harvest *harvest, const IrscopeOutputs *outputs)
{
    harvest->tensors = calloc((size_t)outputs->count + 1, sizeof(ManagedTensor *));
    for (int i = 0; harvest->tensors && i < outputs->count; i++) {
        DLTensor tensor = outputs->tensors[i];
        size_t row = sizeof(int64_t) * (size_t)tensor.ndim;
        ManagedTensor *managed = malloc(sizeof *managed + 2 * row);
        if (!managed)
            return false;
        void *block = take_block(harvest, tensor.data, i);
        tensor.data = tensor.data ? (char *)tensor.data + tensor.byte_offset : NULL;
        tensor.byte_offset = 0;
        tensor.shape = memcpy(managed + 1, tensor.shape, row);
        tensor.strides = memcpy(tensor.shape + tensor.ndim, tensor.strides, row);
        *managed = (ManagedTensor){1, 0, block, free_managed, .tensor = tensor};
        harvest->tensors[harvest->count++] = managed;
    }
    return harvest->tensors;
}

static bool has_layout(const DLTensor *tensor, PyObject *layout)
{
    bool has = PyTuple_Check(layout) && PyTuple_Size(layout) == tensor->ndim;
    for (int d = 0; has && d < tensor->ndim; d++) {
        int64_t step = PyLong_AsLongLong(PyTuple_GetItem(layout, d)), inner = ~step;
        has = step >= 0 ? tensor->strides[d] == step
                        : inner < tensor->ndim && tensor->shape[inner] &&
                              tensor->strides[d] == tensor->strides[inner] * tensor->shape[inner];
    }
    return has;
}

static PyObject *replace(PyObject *old, PyObject *new)
{
    Py_DECREF(old);
    return new;
}

/* One with no block of its own lies in an input or in an earlier output, and so is copied. */
static PyObject *deliver(ManagedTensor *managed, const Exchange *exchange, PyObject *layout)
{
    bool is_borrowed = !managed->context, is_ready = has_layout(&managed->tensor, layout);
    PyObject *tensor = NULL;
    if (exchange->table->adopt(managed, &tensor))
        return NULL;
    if (is_borrowed)
        tensor = replace(tensor, PyObject_CallMethod(tensor, "clone", NULL));
    if (tensor && (is_borrowed || !is_ready))
        tensor = replace(tensor, PyObject_CallFunctionObjArgs(layout, tensor, NULL));
    return tensor;
}

PyObject *harvest_deliver(Harvest *harvest, const Exchange *exchange, PyObject *layouts)
{
    if (PyTuple_Size(layouts) != harvest->count)
        return PyErr_Format(PyExc_ValueError, "the graph needs %d layouts", harvest->count);
    PyObject *list = PyList_New(harvest->count);
    for (int i = 0; list && i < harvest->count; i++) {
        PyObject *tensor = deliver(harvest->tensors[i], exchange, PyTuple_GetItem(layouts, i));
        harvest->tensors[i] = NULL;
        if (!tensor || PyList_SetItem(list, i, tensor))
            Py_CLEAR(list);
    }
    return list;
}

void harvest_free(Harvest *harvest)
{
    for (int i = 0; i < harvest->block_count; i++)
        free(harvest->blocks[i]);
    for (int i = 0; i < harvest->count; i++) {
        if (harvest->tensors[i])
            free_managed(harvest->tensors[i]);
    }
    free(harvest->blocks);
    free(harvest->tensors);
}
