/* Usage: routines [COUNT]
 *
 * Compares the GPU's library with plain loops, on random routines with random strides. Each runs
 * once as it is, and once more on new data from a CUDA graph. */
#include "codegen/library/layout.h"
#include "codegen/modules/backend.h"
#include "tests/unit/trial.h"

typedef struct {
    const char *name;
    Routine (*generate)(RoutineTrial *trial);
    Reference *reference;
    double tolerance;
} Kind;

static const Kind kinds[] = {
    {"products", trial_random_product, trial_product_at, 1e-4},
    {"convolutions", trial_random_convolution, trial_convolution_at, 5e-4},
    {"attentions", trial_random_attention, trial_attention_at, 3e-6},
};

static size_t byte_count(const RoutineOperand *operand)
{
    return layout_is_given(operand) ? dtype_size(operand->dtype) * layout_span(operand) : 0;
}

static bool compare(const RoutineTrial *trial, const Kind *kind, Diagnostic *diagnostic)
{
    const RoutineOperand *result = &trial->routine.result;
    int64_t place = trial_find_mismatch(trial, kind->reference, kind->tolerance);
    Coordinates index = trial_index(result, place);
    return place < 0 ||
           diagnose(diagnostic, "element %ld is %.9g, not %.9g", (long)place,
                    trial_element(trial, result, index), kind->reference(trial, index));
}

static bool replay(RoutineTrial *trial, Gpu *gpu, PreparedRoutine *prepared, void *const *blocks,
                   Diagnostic *diagnostic)
{
    if (!gpu->begin_capture(gpu, diagnostic) ||
        !trial->library->run(prepared, blocks, NULL, diagnostic))
        return false;
    GpuReplay *graph = gpu->end_capture(gpu, diagnostic);
    bool ok = graph && gpu->replay(gpu, graph, diagnostic);
    gpu->drop_replay(gpu, graph);
    return ok;
}

static bool try_routine(RoutineTrial *trial, Gpu *gpu, const Kind *kind, Diagnostic *diagnostic)
{
    const Routine *routine = &trial->routine;
    size_t sizes[] = {[RESULT] = byte_count(&routine->result),
                      [LEFT] = byte_count(&routine->left),
                      [RIGHT] = byte_count(&routine->right),
                      [BIAS] = byte_count(&routine->bias),
                      [VALUES] = byte_count(&routine->values)};
    void *blocks[BUFFER_COUNT] = {0};
    PreparedRoutine *prepared = trial->library->prepare(trial->session, routine, diagnostic);
    bool ok = prepared;
    for (int i = 0; ok && i < BUFFER_COUNT; i++)
        ok = !sizes[i] || (blocks[i] = gpu->allocate(gpu, sizes[i], diagnostic));
    for (int round = 0; ok && round < 2; round++) {
        trial_fill(trial);
        for (int i = 0; ok && i < BUFFER_COUNT; i++)
            ok = !sizes[i] || gpu->upload(gpu, blocks[i], trial->buffers[i], sizes[i], diagnostic);
        ok =
            ok &&
            (round ? replay(trial, gpu, prepared, blocks, diagnostic)
                   : trial->library->run(prepared, blocks, NULL, diagnostic)) &&
            gpu->download(gpu, trial->buffers[RESULT], blocks[RESULT], sizes[RESULT], diagnostic) &&
            compare(trial, kind, diagnostic);
    }
    for (int i = 0; i < BUFFER_COUNT; i++)
        gpu->release(gpu, blocks[i]);
    return ok;
}

static bool try_kinds(Gpu *gpu, long count, Diagnostic *diagnostic)
{
    RoutineTrial trial = {cuda_library_load(NULL, diagnostic), .random = {1, 2, 3}};
    if (!trial.library || !(trial.session = trial.library->open(gpu, diagnostic)))
        return false;
    bool ok = true;
    for (const Kind *kind = kinds; ok && kind < kinds + COUNT_OF(kinds); kind++) {
        long agreed = 0;
        for (; ok && agreed < count; agreed += ok) {
            trial.routine = kind->generate(&trial);
            ok = try_routine(&trial, gpu, kind, diagnostic);
        }
        printf("%ld of %ld %s agree\n", agreed, count, kind->name);
    }
    trial.library->close(trial.session);
    arena_free(&trial.arena);
    return ok;
}

int main(int count, char **words)
{
    Diagnostic diagnostic = {0};
    const CudaModule *module = cuda_module_load(NULL, &diagnostic);
    Gpu *gpu = module ? module->open(0, &diagnostic) : NULL;
    bool ok = gpu && try_kinds(gpu, count > 1 ? strtol(words[1], NULL, 10) : 150, &diagnostic);
    if (gpu)
        module->close(gpu);
    if (!ok)
        fprintf(stderr, "routines: %s\n", diagnostic.message);
    return !ok;
}
