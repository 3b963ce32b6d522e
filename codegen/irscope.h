/* irscope as a library: compile a graph once, and run it many times. docs/library.md is the manual.
 *
 * A function that can fail returns false or NULL, and fills in the error. None prints or exits.
 * A model takes one call at a time, from any thread. A fork waits for the calls under way. */
#pragma once

#include <dlpack/dlpack.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct IrscopeModel IrscopeModel;

typedef struct {
    int line, column; /* in the graph's text, or 0 */
    char message[1024];
} IrscopeError;

/* Its bytes must stay where and as they are for as long as the model lasts. */
typedef struct {
    const char *name; /* an input's, an attribute's path, or a tensor constant's */
    DLTensor tensor;
} IrscopeConstant;

/* Zero is the default of each. */
typedef struct {
    const char *pipeline;        /* a name or a file; native */
    const char *const *settings; /* KEY=VALUE, up to a NULL */
    const char *backend;         /* llvm, interp, cuda, or cuda:N for another GPU than the first */
    const IrscopeConstant *constants;
    int constant_count;
    const char *cpu;     /* x86-64-v2, x86-64-v3 or x86-64-v4, in place of this machine's own */
    const char *modules; /* their folder; lib/irscope, where the library is in lib */
    const char *cache;   /* a folder that keeps machine code for other processes; none */
} IrscopeOptions;

typedef enum {
    IRSCOPE_UNKNOWN, /* for an input that the graph does not use */
    IRSCOPE_NONE,
    IRSCOPE_BOOL,
    IRSCOPE_INT,
    IRSCOPE_FLOAT,
    IRSCOPE_STRING,
    IRSCOPE_DEVICE,
    IRSCOPE_TENSOR,
    IRSCOPE_LIST,
    IRSCOPE_TUPLE,
    IRSCOPE_DICT,   /* its items are keys and values in turn */
    IRSCOPE_MODULE, /* its text is the path that its attributes have among the constants */
} IrscopeKind;

typedef struct IrscopeValue {
    IrscopeKind kind;
    union {
        DLTensor tensor; /* on the host or the model's GPU. `byte_offset` is within its storage */
        int64_t integer; /* a bool too */
        double real;
        const char *text;
        const struct IrscopeValue *items;
    };
    int count; /* of the items */

    /* What a pipeline that models PyTorch is to believe of a tensor. */
    bool requires_grad;
    const char *device; /* NULL is the CPU, or cuda:N for a tensor there under that backend */
} IrscopeValue;

typedef struct {
    /* The caller sets these. Kernels write straight to the blocks that it gives, which stay its own
     * even if the run fails. They must be aligned as by malloc. NULL is an error. They are in the
     * GPU's memory if an input or a constant is, or after irscope_use_stream. */
    void *(*allocate)(void *state, size_t size);
    void *state;

    /* The run sets these, until the next. Each `data` is one of the blocks, or an input's. */
    const DLTensor *tensors;
    int count;
} IrscopeOutputs;

typedef struct {
    int64_t lowerings; /* of a group or an operator to loops, which a planned call never needs */
    int kernels;       /* that were compiled to machine code */
    int cached;        /* the loop nests of those that another model or process had compiled */
    double compile_ms; /* all that was done only once */
    double copy_ms;    /* spent on a GPU's calls beyond its kernels, mostly in copies */
    bool was_planned;  /* the last call only had to launch a plan */
    bool is_profiling; /* the pipeline's executor will run that call otherwise next time */
} IrscopeStatistics;

/* `graph` is TorchScript or FX text, and `options` may be NULL. Code is made call by call. */
IrscopeModel *irscope_compile(const char *graph, const IrscopeOptions *options,
                              IrscopeError *error);
/* The inputs are the graph's, but for a module's `self` and the constants. What the graph writes to
 * them is written. A call with the types and numbers of an earlier one compiles nothing. */
bool irscope_run(IrscopeModel *model, const IrscopeValue *inputs, int count,
                 IrscopeOutputs *outputs, IrscopeError *error);
/* Sets the seed of the next call's random numbers, which is 0 at first. Each call moves it on. */
void irscope_seed(IrscopeModel *model, uint64_t seed);
/* Later calls go on that CUstream or cudaStream_t, where NULL is the default one, and give outputs
 * on the GPU. They need not be over when they return. It does nothing unless the backend is cuda.
 */
void irscope_use_stream(IrscopeModel *model, void *stream);
/* Compiles for such a call, without making it. */
bool irscope_prepare(IrscopeModel *model, const IrscopeValue *inputs, int count,
                     IrscopeError *error);
IrscopeStatistics irscope_statistics(const IrscopeModel *model);
void irscope_free(IrscopeModel *model); /* or NULL */

/* Tells of each line of FX text that irscope would not compile for the types stated there: it lacks
 * the operator, the dtype or a kernel, or the result's size depends on data. */
typedef void IrscopeRefuse(void *state, int line, const char *reason);
bool irscope_survey(const char *graph, IrscopeRefuse *refuse, void *state, IrscopeError *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
