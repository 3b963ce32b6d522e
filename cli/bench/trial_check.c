/* Accuracy: a case's outputs against its expected ones, or else the interpreter's. */
#include <math.h>

#include "analysis/compile/checkpoint.h"
#include "cli/bench/trial.h"
#include "codegen/reference/data.h"

/* A converted case may be this many times as far from the truth as the interpreter then is. */
enum { ERROR_FACTOR = 3 };
enum { HALF_DIGITS = 11, BFLOAT16_DIGITS = 8 }; /* binary */

typedef struct {
    const Trial *trial;
    TrialOutcome *outcome;
    Loaded candidate;
    const TensorList *got; /* its outputs */
    Loaded exact, rounded; /* the interpreter on the case as it is, and as converted */
    TensorList expected;
    TensorFiles files;
    Snapshots snapshots;
} Check;

static const TensorList *interpret(Check *check, Loaded *loaded, Dtype dtype, int call)
{
    Contender interpreter = {check->trial->contender->pipeline};
    Caller *caller = &loaded->caller;
    check->outcome->used_interpreter = true;
    bool is_open = caller->session || (trial_load(check->trial, dtype, loaded) &&
                                       trial_open(check->trial, &interpreter, loaded));
    if (!is_open)
        return NULL;
    const Call *wanted = &loaded->input.program.calls.items[call];
    bool is_known = loaded->last_call == wanted;
    loaded->last_call = wanted;
    return is_known || (caller_run(caller, wanted) && caller_collect(caller)) ? &caller->outputs
                                                                              : NULL;
}

static const TensorList *read_expected(Check *check)
{
    Command *command = check->trial->command;
    const char *path = check->trial->subject->expected;
    TensorList *outputs = &check->expected;
    Map tensors = {0};
    check->outcome->used_expected = true;
    if (!checkpoint_read(command->context, path, &tensors, &check->files, &command->diagnostic) ||
        !tensor_files_load(&check->files, &tensors, &command->diagnostic))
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
    Cursor left = cursor_over(a, a);
    Cursor right = cursor_over(b, b);
    double sum = 0;
    for (int64_t i = tensor_numel(a).value; i > 0; i--) {
        double x = datum_real(cursor_read(&left)), y = datum_real(cursor_read(&right));
        sum += x == y || (isnan(x) && isnan(y)) ? 0 : (x - y) * (x - y);
    }
    return sqrt(sum);
}

/* Under autocast an output may be a Float or two, a loss say, that the interpreter gets right by
 * luck. It is taken to be no nearer than one rounding leaves it. */
static double least_error(const Check *check, const Tensor *truth)
{
    const Setup *setup = check->trial->setup;
    Cursor reader = cursor_over(truth, truth);
    double sum = 0;
    for (int64_t i = setup->autocasts ? tensor_numel(truth).value : 0; i > 0; i--) {
        double x = datum_real(cursor_read(&reader));
        sum += isfinite(x) ? x * x : 0;
    }
    return ldexp(sqrt(sum), setup->dtype == DTYPE_HALF ? -HALF_DIGITS : -BFLOAT16_DIGITS) / 2;
}

static bool agree(const Tensor *got, const Tensor *wanted)
{
    return data_agree(got, wanted, &(Buffer){0});
}

/* Whether a miss is no more than the lower precision costs the interpreter too. That is no excuse
 * if the interpreter misses even without it. */
static bool is_rounding(const Check *check, const TensorList *wanted, int index)
{
    const TensorList *exact = &check->exact.caller.outputs;
    const TensorList *rounded = &check->rounded.caller.outputs;
    if (index >= MIN(exact->count, rounded->count))
        return false;
    const Tensor *got = check->got->items[index];
    const Tensor *truth = wanted->items[index], *peer = rounded->items[index];
    if (!agree(exact->items[index], truth))
        return false;
    if (agree(got, peer))
        return true;
    if (!was_converted(check, got, truth) || !was_converted(check, peer, truth))
        return false;
    double allowed = ERROR_FACTOR * fmax(distance(peer, truth), least_error(check, truth));
    return got->dtype == peer->dtype && isfinite(allowed) && distance(got, truth) <= allowed;
}

static bool check_outputs(Check *check, const TensorList *wanted, int call, Buffer *miss)
{
    const TensorList *got = check->got;
    Dtype dtype = check->trial->setup->dtype;
    if (got->count != wanted->count)
        buffer_printf(miss, "there are %d outputs instead of %d", got->count, wanted->count);
    for (int i = 0; !miss->length && i < got->count; i++) {
        const Tensor *output = got->items[i], *truth = wanted->items[i];
        Buffer text = {0};
        bool is_cast = was_converted(check, output, truth);
        if (data_agree(output, is_cast ? in_dtype(check, truth, output->dtype) : truth, &text))
            continue;
        if (dtype && !(interpret(check, &check->exact, DTYPE_UNKNOWN, call) &&
                       interpret(check, &check->rounded, dtype, call)))
            return false;
        if (!dtype || !is_rounding(check, wanted, i))
            buffer_printf(miss, "output%d: %s", i, text.data);
    }
    return true;
}

/* Expected outputs are those of the last call. The interpreter can judge every one. */
static bool check_case(Check *check)
{
    const Trial *trial = check->trial;
    Loaded *candidate = &check->candidate;
    TrialOutcome *outcome = check->outcome;
    if (!trial_load(trial, trial->setup->dtype, candidate) ||
        !trial_open(trial, trial->contender, candidate))
        return false;
    const CallList *calls = &candidate->input.program.calls;
    Buffer miss = {0};
    for (int i = 0; !miss.length && i < calls->count; i++) {
        if (!(check->got = trial_outputs(candidate, &calls->items[i])))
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
    outcome->is_wrong = miss.length > 0;
    snprintf(outcome->detail, sizeof outcome->detail, "%s", buffer_text(&miss));
    return true;
}

void trial_check(const Trial *trial, TrialOutcome *outcome)
{
    Check check = {trial, outcome};
    trial_conclude(trial, &check.candidate, check_case(&check), outcome);
}
