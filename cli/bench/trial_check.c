/* Accuracy: a case's outputs against its expected ones, or else the interpreter's. */
#include <math.h>

#include "cli/bench/trial.h"
#include "codegen/runtime/data.h"
#include "ir/text/safetensors.h"

/* A converted case may be this many times as far from the truth as the interpreter then is. */
enum { ERROR_FACTOR = 3 };

typedef struct {
    const Trial *trial;
    Finding *finding;
    Loaded candidate;
    Loaded exact, rounded; /* the interpreter on the case as it is, and as converted */
    Snapshots snapshots;
} Check;

static const TensorList *interpret(Check *check, Loaded *loaded, Dtype dtype, int call)
{
    Contender interpreter = {check->trial->contender->pipeline};
    Session *session = &loaded->session;
    check->finding->used_interpreter = true;
    bool is_open = session->supply || (trial_load(check->trial, dtype, loaded) &&
                                       trial_open(check->trial, &interpreter, loaded));
    return is_open && session_run(session, &loaded->input.program.calls.items[call]) &&
                   session_collect(session)
               ? &session->outputs
               : NULL;
}

static const TensorList *read_expected(Check *check)
{
    Command *command = check->trial->command;
    const char *path = check->trial->subject->expected;
    TensorList *outputs = &check->exact.session.outputs;
    Map tensors = {0};
    check->finding->used_expected = true;
    if (!safetensors_read(command->context, path, &tensors, &check->exact.input.mappings,
                          &command->diagnostic))
        return NULL;
    for (uint32_t i = 0; i < tensors.count; i++) {
        const char *name = context_printf(command->context, "output%u", i);
        const MapEntry *entry = map_find(&tensors, name, strlen(name));
        if (!entry || !element_is_supported(((const Tensor *)entry->pointer)->dtype)) {
            diagnose(&command->diagnostic, "%s has no %s that can be compared", path, name);
            return NULL;
        }
        vec_push(outputs, entry->pointer);
    }
    return outputs;
}

static bool was_converted(const Check *check, const Tensor *got, const Tensor *wanted)
{
    return check->trial->setup->dtype && dtype_is_floating(got->dtype) &&
           dtype_is_floating(wanted->dtype) && tensor_same_sizes(got, wanted);
}

static const Tensor *in_dtype(Check *check, const Tensor *tensor, Dtype dtype)
{
    Tensor *copy = tensor_new(&check->snapshots.arena, dtype, tensor->rank, tensor->sizes);
    if (!heap_provide(&check->snapshots.heap, copy, &(Diagnostic){0}))
        memory_exhausted();
    data_copy(copy, tensor);
    return copy;
}

/* Euclidean. It is not finite if they differ in a NaN or an infinity. */
static double distance(const Tensor *a, const Tensor *b)
{
    Cursor left, right;
    cursor_start(&left, a, a);
    cursor_start(&right, b, b);
    double sum = 0;
    for (int64_t i = tensor_numel(a).value; i > 0; i--) {
        double x = datum_real(cursor_read(&left)), y = datum_real(cursor_read(&right));
        sum += x == y || (isnan(x) && isnan(y)) ? 0 : (x - y) * (x - y);
    }
    return sqrt(sum);
}

/* Whether the miss is no more than rounding to the lower precision costs anyone. */
static bool is_rounding(const Tensor *got, const Tensor *rounded, const Tensor *wanted)
{
    if (data_agree(got, rounded, &(Buffer){0}))
        return true;
    if (!dtype_is_floating(got->dtype) || got->dtype != rounded->dtype ||
        !tensor_same_sizes(got, wanted) || !tensor_same_sizes(rounded, wanted))
        return false;
    double allowed = ERROR_FACTOR * distance(rounded, wanted);
    return isfinite(allowed) && distance(got, wanted) <= allowed;
}

static bool check_outputs(Check *check, const TensorList *wanted, int call, Buffer *miss)
{
    const TensorList *got = &check->candidate.session.outputs, *rounded = NULL;
    Dtype dtype = check->trial->setup->dtype;
    if (got->count != wanted->count)
        buffer_printf(miss, "there are %d outputs instead of %d", got->count, wanted->count);
    for (int i = 0; !miss->length && i < got->count; i++) {
        const Tensor *output = got->items[i], *truth = wanted->items[i];
        Buffer text = {0};
        bool is_cast = was_converted(check, output, truth);
        if (data_agree(output, is_cast ? in_dtype(check, truth, output->dtype) : truth, &text))
            continue;
        /* With nothing rounded, the interpreter would only be a second opinion. */
        bool may_be_rounding = dtype && (output->dtype != truth->dtype || !is_cast) &&
                               check->candidate.heap.loans.count;
        if (may_be_rounding && !rounded &&
            !(rounded = interpret(check, &check->rounded, dtype, call)))
            return false;
        if (!may_be_rounding || i >= rounded->count ||
            !is_rounding(output, rounded->items[i], truth))
            buffer_printf(miss, "output%d: %s", i, text.data);
    }
    return true;
}

/* Expected outputs are those of the last call. The interpreter can judge every one. */
static bool check_case(Check *check)
{
    const Trial *trial = check->trial;
    Loaded *candidate = &check->candidate;
    Finding *finding = check->finding;
    if (!trial_load(trial, trial->setup->dtype, candidate) ||
        !trial_open(trial, trial->contender, candidate))
        return false;
    const CallList *calls = &candidate->input.program.calls;
    Buffer miss = {0};
    for (int i = 0; !miss.length && i < calls->count; i++) {
        if (!trial_call(candidate, &calls->items[i]) || !session_collect(&candidate->session))
            return false;
        if (trial->subject->expected && i < calls->count - 1)
            continue;
        const TensorList *wanted = trial->subject->expected
                                       ? read_expected(check)
                                       : interpret(check, &check->exact, DTYPE_UNKNOWN, i);
        if (!wanted || !check_outputs(check, wanted, i, &miss))
            return false;
        if (miss.length && calls->count > 1)
            buffer_printf(&miss, ", in call %d", i + 1);
    }
    finding->is_wrong = miss.length > 0;
    snprintf(finding->detail, sizeof finding->detail, "%s", buffer_text(&miss));
    return true;
}

void trial_check(const Trial *trial, Finding *finding)
{
    Check check = {trial, finding};
    trial_conclude(trial, &check.candidate, check_case(&check), finding);
}
