/* irscope.h as an extension on CPython's stable ABI, so that one build serves 3.10 and later.
 * irscope/library.py loads it, and says what its functions take. */
#include "cli/python/binding/exchange.h"

#include <pthread.h>

#define MODEL_CAPSULE "irscope.model"

typedef struct {
    Exchange exchange;
    PyObject *failure; /* IrscopeError */
} Binding;

typedef struct {
    IrscopeModel *model;
    pthread_mutex_t turn; /* is never waited for with the GIL */
    bool keeps_offsets;
} SharedModel;

static PyObject *raise_failure(const Binding *binding, const IrscopeError *error)
{
    PyObject *text =
        PyUnicode_DecodeUTF8(error->message, (Py_ssize_t)strlen(error->message), "replace");
    PyObject *arguments = Py_BuildValue("Ni", text, error->line);
    if (arguments)
        PyErr_SetObject(binding->failure, arguments);
    Py_XDECREF(arguments);
    return NULL;
}

static void add_refusal(void *list, int line, const char *reason)
{
    PyObject *pair = PyErr_Occurred() ? NULL : Py_BuildValue("iy", line, reason);
    if (pair)
        (void)PyList_Append(list, pair);
    Py_XDECREF(pair);
}

static PyObject *survey(PyObject *module, PyObject *graph)
{
    const char *text = PyUnicode_AsUTF8AndSize(graph, NULL);
    PyObject *refusals = text ? PyList_New(0) : NULL;
    IrscopeError error;
    if (refusals && !irscope_survey(text, add_refusal, refusals, &error))
        raise_failure(PyModule_GetState(module), &error);
    if (PyErr_Occurred())
        Py_CLEAR(refusals);
    return refusals;
}

/* In the child of a fork, a model that another thread was using is left as it is. */
static void free_model(PyObject *capsule)
{
    SharedModel *shared = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
    if (pthread_mutex_trylock(&shared->turn))
        return;
    pthread_mutex_unlock(&shared->turn);
    irscope_free(shared->model);
    free(shared);
}

static PyObject *open_model(const Binding *binding, const char *text, const IrscopeOptions *options,
                            bool keeps_offsets)
{
    SharedModel *shared = malloc(sizeof *shared);
    if (!shared)
        return PyErr_NoMemory();
    IrscopeError error;
    PyThreadState *thread = PyEval_SaveThread();
    *shared = (SharedModel){irscope_compile(text, options, &error), PTHREAD_MUTEX_INITIALIZER,
                            keeps_offsets};
    PyEval_RestoreThread(thread);
    PyObject *capsule = shared->model ? PyCapsule_New(shared, MODEL_CAPSULE, free_model)
                                      : raise_failure(binding, &error);
    if (!capsule) {
        irscope_free(shared->model);
        free(shared);
    }
    return capsule;
}

static bool read_constant(const Binding *binding, PyObject *pair, bool keeps_offset,
                          IrscopeConstant *constant)
{
    PyObject *tensor;
    IrscopeValue value;
    if (!PyArg_ParseTuple(pair, "sO!", &constant->name, binding->exchange.type, &tensor) ||
        !exchange_describe(&binding->exchange, tensor, keeps_offset, &value))
        return false;
    constant->tensor = value.tensor;
    return true;
}

static PyObject *compile(PyObject *module, PyObject *arguments)
{
    const Binding *binding = PyModule_GetState(module);
    const char *text, *cache, *backend = NULL;
    PyObject *words, *pairs;
    int keeps_offsets;
    if (!PyArg_ParseTuple(arguments, "sO!O!pz|s", &text, &PyTuple_Type, &words, &PyTuple_Type,
                          &pairs, &keeps_offsets, &cache, &backend))
        return NULL;
    int count = (int)PyTuple_Size(pairs);
    const char **settings = calloc((size_t)PyTuple_Size(words) + 1, sizeof *settings);
    IrscopeConstant *constants = calloc((size_t)count + 1, sizeof *constants);
    bool ok = settings && constants;
    if (!ok)
        PyErr_NoMemory();
    for (int i = 0; ok && i < PyTuple_Size(words); i++)
        ok = (settings[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(words, i), NULL));
    for (int i = 0; ok && i < count; i++)
        ok = read_constant(binding, PyTuple_GetItem(pairs, i), keeps_offsets, &constants[i]);
    IrscopeOptions options = {.settings = settings, backend, constants, count, .cache = cache};
    PyObject *model = ok ? open_model(binding, text, &options, keeps_offsets) : NULL;
    free(settings);
    free(constants);
    return model;
}

static PyObject *take_turn(const Binding *binding, SharedModel *shared, PyObject *layouts,
                           const IrscopeValue *inputs, int count)
{
    Harvest harvest = {0};
    IrscopeOutputs outputs = {harvest_allocate, &harvest};
    IrscopeError error;
    PyThreadState *thread = PyEval_SaveThread();
    pthread_mutex_lock(&shared->turn);
    bool ran = irscope_run(shared->model, inputs, count, &outputs, &error);
    bool gathered = ran && harvest_gather(&harvest, &outputs);
    pthread_mutex_unlock(&shared->turn);
    PyEval_RestoreThread(thread);
    PyObject *results = gathered ? harvest_deliver(&harvest, &binding->exchange, layouts)
                        : ran    ? PyErr_NoMemory()
                                 : raise_failure(binding, &error);
    harvest_free(&harvest);
    return results;
}

/* For the caller to free. NULL is an exception. */
static IrscopeValue *describe_inputs(const Binding *binding, const SharedModel *shared,
                                     PyObject *const *objects, int count)
{
    IrscopeValue *inputs = malloc(sizeof *inputs * ((size_t)count + 1));
    bool ok = inputs || PyErr_NoMemory();
    for (int i = 0; ok && i < count; i++)
        ok = exchange_describe(&binding->exchange, objects[i], shared->keeps_offsets, &inputs[i]);
    if (!ok)
        free(inputs);
    return ok ? inputs : NULL;
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count)
{
    const Binding *binding = PyModule_GetState(module);
    SharedModel *shared =
        PyCapsule_GetPointer(argument_count >= 2 ? *arguments : NULL, MODEL_CAPSULE);
    if (!shared || !exchange_greet_thread())
        return NULL;
    int count = (int)argument_count - 2;
    IrscopeValue *inputs = describe_inputs(binding, shared, arguments + 2, count);
    PyObject *results = inputs ? take_turn(binding, shared, arguments[1], inputs, count) : NULL;
    free(inputs);
    return results;
}

typedef struct {
    PyObject *function; /* from a size to an address */
    PyThreadState *thread;
} GpuAllocator;

static void *allocate_on_gpu(void *state, size_t size)
{
    GpuAllocator *allocator = state;
    PyEval_RestoreThread(allocator->thread);
    PyObject *address = PyObject_CallFunction(allocator->function, "n", (Py_ssize_t)size);
    void *block = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    allocator->thread = PyEval_SaveThread();
    return block;
}

static PyObject *tuple_of(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number))
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *list_outputs(const IrscopeOutputs *outputs)
{
    PyObject *list = PyList_New(outputs->count);
    for (int i = 0; list && i < outputs->count; i++) {
        const DLTensor *tensor = &outputs->tensors[i];
        unsigned long long start = (uintptr_t)tensor->data;
        PyObject *output = Py_BuildValue(
            "KK(ii)NN", start, start + tensor->byte_offset, tensor->dtype.code, tensor->dtype.bits,
            tuple_of(tensor->shape, tensor->ndim), tuple_of(tensor->strides, tensor->ndim));
        if (!output || PyList_SetItem(list, i, output))
            Py_CLEAR(list);
    }
    return list;
}

/* It takes a model, a stream, an allocator and the inputs. With None for an allocator it prepares.
 */
static PyObject *run_on_gpu(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count)
{
    const Binding *binding = PyModule_GetState(module);
    SharedModel *shared =
        PyCapsule_GetPointer(argument_count >= 3 ? *arguments : NULL, MODEL_CAPSULE);
    void *stream = shared ? PyLong_AsVoidPtr(arguments[1]) : NULL;
    int count = (int)argument_count - 3;
    IrscopeValue *inputs =
        !shared || PyErr_Occurred() ? NULL : describe_inputs(binding, shared, arguments + 3, count);
    if (!inputs)
        return NULL;
    bool prepares = arguments[2] == Py_None;
    GpuAllocator allocator = {arguments[2], PyEval_SaveThread()};
    IrscopeOutputs outputs = {allocate_on_gpu, &allocator};
    IrscopeError error;
    pthread_mutex_lock(&shared->turn);
    int64_t lowerings = irscope_statistics(shared->model).lowerings;
    irscope_use_stream(shared->model, stream);
    bool ok = prepares ? irscope_prepare(shared->model, inputs, count, &error)
                       : irscope_run(shared->model, inputs, count, &outputs, &error);
    IrscopeStatistics after = irscope_statistics(shared->model);
    PyEval_RestoreThread(allocator.thread);
    PyObject *answer = PyErr_Occurred() ? NULL /* the allocator's */
                       : !ok            ? raise_failure(binding, &error)
                       : prepares
                           ? Py_BuildValue("ii", after.was_planned, after.lowerings > lowerings)
                           : list_outputs(&outputs);
    pthread_mutex_unlock(&shared->turn);
    free(inputs);
    return answer;
}

static PyObject *seed(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule;
    unsigned long long number;
    SharedModel *shared = PyArg_ParseTuple(arguments, "OK", &capsule, &number)
                              ? PyCapsule_GetPointer(capsule, MODEL_CAPSULE)
                              : NULL;
    if (!shared)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    pthread_mutex_lock(&shared->turn);
    irscope_seed(shared->model, number);
    pthread_mutex_unlock(&shared->turn);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *is_busy(PyObject *module, PyObject *capsule)
{
    (void)module;
    SharedModel *shared = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
    if (!shared)
        return NULL;
    return PyBool_FromLong(pthread_mutex_trylock(&shared->turn) ||
                           pthread_mutex_unlock(&shared->turn));
}

static PyObject *overlap(PyObject *module, PyObject *arguments)
{
    const Binding *binding = PyModule_GetState(module);
    PyObject *items, *written;
    int found = PyArg_UnpackTuple(arguments, "overlap", 2, 2, &items, &written)
                    ? exchange_find_overlap(&binding->exchange, items, written)
                    : -1;
    return found < 0 ? NULL : PyBool_FromLong(found);
}

static PyMethodDef functions[] = {
    {"survey", survey, METH_O},
    {"compile", compile, METH_VARARGS},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL},
    {"run_on_gpu", (PyCFunction)(void (*)(void))run_on_gpu, METH_FASTCALL},
    {"seed", seed, METH_VARARGS},
    {"is_busy", is_busy, METH_O},
    {"overlap", overlap, METH_VARARGS},
    {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "irscope.binding", NULL, sizeof(Binding),
                                 functions};

PyMODINIT_FUNC PyInit_binding(void);
PyMODINIT_FUNC PyInit_binding(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (!module)
        return NULL;
    Binding *binding = PyModule_GetState(module);
    PyObject *library = PyImport_ImportModule("irscope.library");
    binding->failure = library ? PyObject_GetAttrString(library, "IrscopeError") : NULL;
    Py_XDECREF(library);
    if (!binding->failure || !exchange_open(&binding->exchange))
        Py_CLEAR(module);
    return module;
}
