/* Usage: routines [COUNT]
 *
 * Compares the GPU's library with plain loops, on random routines with random strides, dtypes and
 * addresses. Each runs once as it is, and once more from a CUDA graph. */
#include <math.h>

#include "codegen/library/layout.h"
#include "codegen/modules/backend.h"
#include "tests/unit/trial_heads.h"

typedef struct {
    const char *name;
    Routine (*generate)(RoutineTrial *trial);
    Reference *reference;
    double tolerance;
} Kind;

static Routine random_activated_product(RoutineTrial *trial)
{
    Routine routine = trial_random_product(trial);
    routine.activation = (Activation)trial_between(trial, ACTIVATION_NONE, ACTIVATION_TANH_GELU);
    if (trial_one_in(trial, 3)) { /* few terms, which real and emulated kernels treat apart */
        int last = routine.left.rank - 1;
        routine.left.sizes[last] = routine.right.sizes[last - 1] =
            MIN(routine.left.sizes[last], trial_between(trial, 3, 7));
    }
    return routine;
}

static double activated_product_at(const RoutineTrial *trial, Coordinates index)
{
    double x = trial_product_at(trial, index);
    if (trial->routine.activation == ACTIVATION_TANH_GELU)
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    return trial->routine.activation == ACTIVATION_RELU && x < 0 ? 0 : x;
}

static const Kind kinds[] = {
    {"products", random_activated_product, activated_product_at, 1e-4},
    {"convolutions", trial_random_convolution, trial_convolution_at, 5e-4},
    {"weight gradients", trial_random_weight_gradient, trial_weight_gradient_at, 5e-4},
    {"attentions and their gradients"},
};

typedef struct {
    RoutineTrial trial;
    Gpu *gpu;
    Diagnostic *diagnostic;
    size_t sizes[OPERAND_COUNT]; /* by buffer, as are the rest */
    void *blocks[OPERAND_COUNT], *addresses[OPERAND_COUNT];
} Bench;

/* A 16-bit result may be rounded before its bias is added too, where no kernel has that epilogue.
 */
static bool compare(Bench *bench, const Kind *kind)
{
    RoutineTrial *trial = &bench->trial;
    if (!kind->reference) {
        const char *fault = trial_check_heads(trial, true);
        return !fault || diagnose(bench->diagnostic, "%s", fault);
    }
    const RoutineOperand *result = &trial->routine.result;
    bool rounds_twice =
        dtype_is_narrow(result->dtype) && (trial->routine.bias.dtype || trial->routine.activation);
    double rounding = result->dtype == DTYPE_HALF ? 0x1p-11 : 0x1p-8;
    int64_t place = trial_find_mismatch(trial, kind->reference,
                                        kind->tolerance + (rounds_twice ? 16 * rounding : 0));
    Coordinates index = trial_index(result, place);
    return place < 0 ||
           diagnose(bench->diagnostic, "element %ld is %.9g, not %.9g", (long)place,
                    trial_element(trial, result, index), kind->reference(trial, index));
}

static bool replay(Bench *bench, PreparedRoutine *prepared)
{
    Gpu *gpu = bench->gpu;
    if (!gpu->begin_capture(gpu, bench->diagnostic) ||
        !bench->trial.library->run(prepared, bench->addresses, NULL, bench->diagnostic))
        return false;
    GpuReplay *graph = gpu->end_capture(gpu, bench->diagnostic);
    bool ok = graph && gpu->replay(gpu, graph, bench->diagnostic);
    gpu->drop_replay(gpu, graph);
    return ok;
}

/* Some operands start an element into their blocks. A weight that never changes keeps its block to
 * the end, since the library knows it by its address. */
static bool allocate_operands(Bench *bench)
{
    memset(bench->sizes, 0, sizeof bench->sizes);
    memset(bench->blocks, 0, sizeof bench->blocks);
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const RoutineOperand *operand = routine_operand(&bench->trial.routine, role);
        if (!layout_is_given(operand))
            continue;
        size_t element = dtype_size(operand->dtype), size = element * layout_span(operand);
        size_t skipped = trial_one_in(&bench->trial, 4) ? element : 0;
        char *block = bench->gpu->allocate(bench->gpu, skipped + size, bench->diagnostic);
        if (!block)
            return false;
        bench->sizes[operand->buffer] = size;
        bench->addresses[operand->buffer] = block + skipped;
        if (role != OPERAND_RIGHT || !bench->trial.routine.is_packed)
            bench->blocks[operand->buffer] = block;
    }
    return true;
}

static bool copy_operands(Bench *bench, bool goes_up)
{
    Gpu *gpu = bench->gpu;
    bool ok = true;
    for (int i = 0; ok && i < OPERAND_COUNT; i++) {
        void *host = bench->trial.buffers[i], *device = bench->addresses[i];
        ok = !bench->sizes[i] ||
             (goes_up ? gpu->upload(gpu, device, host, bench->sizes[i], bench->diagnostic)
                      : gpu->download(gpu, host, device, bench->sizes[i], bench->diagnostic));
    }
    return ok;
}

/* So that the replay is seen to make them again. */
static void spoil_results(Bench *bench)
{
    const Routine *routine = &bench->trial.routine;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        int buffer = routine_operand(routine, role)->buffer;
        if (routine_writes(routine, role) && layout_is_given(routine_operand(routine, role)))
            memset(bench->trial.buffers[buffer], 0xff, bench->sizes[buffer]);
    }
}

static bool try_routine(Bench *bench, const Kind *kind)
{
    RoutineTrial *trial = &bench->trial;
    PreparedRoutine *prepared =
        trial->library->prepare(trial->session, &trial->routine, bench->diagnostic);
    bool ok = allocate_operands(bench) && prepared;
    for (int round = 0; ok && round < 2; round++) {
        spoil_results(bench);
        ok = copy_operands(bench, true) &&
             (round ? replay(bench, prepared)
                    : trial->library->run(prepared, bench->addresses, NULL, bench->diagnostic)) &&
             copy_operands(bench, false) && compare(bench, kind);
    }
    for (int i = 0; i < OPERAND_COUNT; i++)
        bench->gpu->release(bench->gpu, bench->blocks[i]);
    return ok;
}

static bool try_one(Bench *bench, const Kind *kind)
{
    RoutineTrial *trial = &bench->trial;
    if (!kind->generate) {
        trial_begin_gpu_heads(trial);
        return try_routine(bench, kind) &&
               (!trial_begin_head_gradients(trial) || try_routine(bench, kind));
    }
    trial->routine = kind->generate(trial);
    if (trial_one_in(trial, 2))
        trial_narrow(trial);
    trial_fill(trial);
    return try_routine(bench, kind);
}

static bool try_kinds(Bench *bench, long count)
{
    bool ok = true;
    for (const Kind *kind = kinds; ok && kind < kinds + COUNT_OF(kinds); kind++) {
        long agreed = 0, wanted = kind == kinds ? 2 * count : count;
        while (agreed < wanted && (ok = try_one(bench, kind)))
            agreed++;
        printf("%ld of %ld %s agree\n", agreed, wanted, kind->name);
    }
    return ok;
}

/* Adds up what is asked of a GPU, whose own functions are kept here. */
static struct {
    Gpu gpu;
    size_t size;
} meter;

static void *allocate_token(Gpu *gpu, size_t size, Diagnostic *diagnostic)
{
    meter.size += size;
    return meter.gpu.allocate(gpu, 1, diagnostic);
}

/* What a causal attention of that kind needs beside its operands. A short one goes first,
 * so that what a session needs only once is not counted. */
static bool measure_attention(Bench *bench, Routine routine, int64_t length, size_t *size)
{
    const Library *library = bench->trial.library;
    LibrarySession *session = library->open(bench->gpu, bench->diagnostic);
    bool ok = session;
    for (int round = 0; ok && round < 2; round++) {
        for (int role = 0; role < OPERAND_COUNT; role++) {
            RoutineOperand *operand = routine_operand(&routine, role);
            *operand = layout_dense(
                &(RoutineOperand){operand->dtype,
                                  role,
                                  4,
                                  {1, 8, round ? length : 64, role == OPERAND_LOG_SUMS ? 1 : 64}},
                3);
        }
        meter.gpu = *bench->gpu;
        meter.size = 0;
        bench->gpu->allocate = round ? allocate_token : meter.gpu.allocate;
        ok = library->prepare(session, &routine, bench->diagnostic);
        bench->gpu->allocate = meter.gpu.allocate;
    }
    *size = meter.size;
    if (session)
        library->close(session);
    return ok;
}

static bool check_memory(Bench *bench)
{
    enum { SHORT = 1024, LONG = 8192, MOST_TIMES = 10 };
    for (int i = 0; i < 4; i++) {
        RoutineOperand like = {i % 2 ? DTYPE_BFLOAT16 : DTYPE_FLOAT};
        Routine routine = {ROUTINE_ATTENTION,
                           like,
                           like,
                           like,
                           .values = like,
                           .log_sums = {DTYPE_FLOAT},
                           .scale = 1,
                           .is_causal = true,
                           .allows_tf32 = true /* so Floats take bands */};
        if (i >= 2) {
            routine.kind = ROUTINE_ATTENTION_GRADIENT;
            routine.attended = routine.of_result = routine.of_keys = routine.of_values = like;
        }
        size_t sizes[2];
        if (!measure_attention(bench, routine, SHORT, &sizes[0]) ||
            !measure_attention(bench, routine, LONG, &sizes[1]))
            return false;
        printf("%s in %s: %zu kB at length %d, and %zu kB at %d\n",
               i >= 2 ? "gradients" : "attention", dtype_name(like.dtype), sizes[0] / 1000, SHORT,
               sizes[1] / 1000, LONG);
        if (sizes[1] > MOST_TIMES * sizes[0])
            return diagnose(bench->diagnostic, "that is over %d times as much", MOST_TIMES);
    }
    return true;
}

static bool try_library(Gpu *gpu, long count, Diagnostic *diagnostic)
{
    Bench bench = {{cuda_library_load(NULL, diagnostic), .random = {1, 2, 3}}, gpu, diagnostic};
    RoutineTrial *trial = &bench.trial;
    if (!trial->library || !(trial->session = trial->library->open(gpu, diagnostic)))
        return false;
    bool ok = try_kinds(&bench, count) && check_memory(&bench);
    trial->library->close(trial->session);
    arena_free(&trial->arena);
    return ok;
}

int main(int count, char **words)
{
    Diagnostic diagnostic = {0};
    const CudaModule *module = cuda_module_load(NULL, &diagnostic);
    Gpu *gpu = module ? module->open(0, &diagnostic) : NULL;
    bool ok = gpu && try_library(gpu, count > 1 ? strtol(words[1], NULL, 10) : 60, &diagnostic);
    if (gpu)
        module->close(gpu);
    if (!ok)
        fprintf(stderr, "routines: %s\n", diagnostic.message);
    return !ok;
}
