#include "tests/unit/trial_heads.h"

#include <math.h>
#include <stdio.h>

#include "ir/element.h"

enum { BATCH, HEAD, LENGTH, FEATURE };

static int64_t place_of(const RoutineOperand *operand, const int64_t *at)
{
    int64_t place = 0;
    for (int d = BATCH; d <= FEATURE; d++)
        place += at[d] * operand->strides[d];
    return place;
}

static int64_t span_of(const RoutineOperand *operand)
{
    return place_of(operand, trial_index(operand, operand_count(operand) - 1).at) + 1;
}

/* An operand's buffer has the number of its role. One in a few dozen has a number that is not
 * finite. A result starts as NaNs. */
static void add_operand(RoutineTrial *trial, int role, Dtype dtype, Coordinates sizes)
{
    bool is_result = routine_writes(&trial->routine, role);
    RoutineOperand *operand = routine_operand(&trial->routine, role);
    *operand = trial_random_operand(trial, is_result ? RESULT : role, FEATURE + 1, sizes);
    operand->buffer = role;
    operand->dtype = dtype;
    int64_t span = span_of(operand);
    char *bytes = trial->buffers[role] = ARENA_NEW(&trial->arena, char, span *dtype_size(dtype));
    for (int64_t i = 0; i < span; i++) {
        double number = erand48(trial->random) * 2 - 1;
        element_store(dtype, bytes, i,
                      dtype == DTYPE_BOOL ? datum_bool(number > -0.5)
                      : role == OPERAND_BIAS && number < -0.5
                          ? datum_float(-INFINITY)
                          : datum_float(is_result ? NAN : number));
    }
    if (dtype != DTYPE_BOOL && trial_between(trial, 0, 30) == 0)
        element_store(dtype, bytes, trial_between(trial, 0, (int)span - 1), datum_float(NAN));
}

static int64_t random_features(RoutineTrial *trial)
{
    return trial_between(trial, 0, 1) ? 16L * trial_between(trial, 1, 3)
                                      : trial_between(trial, 1, 20);
}

typedef struct {
    int most_heads, most_queries, most_keys; /* the first also limits the batch */
    bool suits_cudnn;
} HeadLimits;

static void begin_heads(RoutineTrial *trial, HeadLimits limits, bool may_have_pieces)
{
    static const Dtype reals[] = {DTYPE_FLOAT, DTYPE_FLOAT, DTYPE_HALF, DTYPE_BFLOAT16};
    Dtype dtype = reals[trial_between(trial, limits.suits_cudnn ? 2 : 0, COUNT_OF(reals) - 1)];
    int least = limits.suits_cudnn ? 16 : 1;
    int64_t batch = trial_between(trial, 1, limits.most_heads);
    int64_t shared = trial_between(trial, 1, limits.most_heads);
    int64_t heads = shared * trial_between(trial, 1, 3);
    int64_t queries = trial_between(trial, least, limits.most_queries);
    int64_t length = trial_between(trial, least, limits.most_keys);
    int64_t later = may_have_pieces && trial_one_in(trial, 3) ? trial_between(trial, 1, 9) : 0;
    int64_t depth = limits.suits_cudnn ? 8L * trial_between(trial, 1, 6) : random_features(trial);
    int64_t width = limits.suits_cudnn ? depth : random_features(trial);
    if (!may_have_pieces && !limits.suits_cudnn && trial_one_in(trial, 4)) /* wider than a tile */
        *(trial_one_in(trial, 2) ? &depth : &width) += 64;
    trial->routine = (Routine){ROUTINE_ATTENTION, .scale = erand48(trial->random) * 1.5 - 0.5,
                               .is_causal = !trial_between(trial, 0, 2),
                               .is_plain = !trial_between(trial, 0, 3), .tactics = {METHOD_PANELS}};
    add_operand(trial, OPERAND_RESULT, dtype, (Coordinates){{batch, heads, queries, width}});
    add_operand(trial, OPERAND_LEFT, dtype, (Coordinates){{batch, heads, queries, depth}});
    add_operand(trial, OPERAND_RIGHT, dtype, (Coordinates){{batch, shared, length, depth}});
    add_operand(trial, OPERAND_VALUES, dtype, (Coordinates){{batch, shared, length, width}});
    if (later) {
        add_operand(trial, OPERAND_LATER_KEYS, dtype, (Coordinates){{batch, shared, later, depth}});
        add_operand(trial, OPERAND_LATER_VALUES, dtype,
                    (Coordinates){{batch, shared, later, width}});
    }
    if (!trial->routine.is_plain)
        add_operand(trial, OPERAND_LOG_SUMS, DTYPE_FLOAT,
                    (Coordinates){{batch, heads, queries, 1}});
    if (trial_one_in(trial, 2))
        add_operand(trial, OPERAND_BIAS, trial_between(trial, 0, 1) ? DTYPE_BOOL : dtype,
                    (Coordinates){{batch, heads, queries, length + later}});
}

void trial_begin_heads(RoutineTrial *trial)
{
    /* As in decoding; with many bands and blocks; and with neither. */
    static const HeadLimits limits[] = {{2, 2, 600}, {1, 120, 200}, {2, 14, 40}, {2, 14, 40}};
    begin_heads(trial, limits[trial_between(trial, 0, COUNT_OF(limits) - 1)], true);
}

void trial_begin_gpu_heads(RoutineTrial *trial)
{
    /* As in decoding; with several bands; with one; with several tiles; and for cuDNN. */
    static const HeadLimits limits[] = {{2, 2, 100},   {1, 1100, 4},      {2, 20, 40},
                                        {1, 140, 140}, {2, 24, 30, true}, {1, 20, 40, true}};
    begin_heads(trial, limits[trial_between(trial, 0, COUNT_OF(limits) - 1)], false);
}

static void add_like(RoutineTrial *trial, int role, const RoutineOperand *model)
{
    const int64_t *sizes = model->sizes;
    add_operand(trial, role, model->dtype,
                (Coordinates){{sizes[BATCH], sizes[HEAD], sizes[LENGTH], sizes[FEATURE]}});
}

bool trial_begin_head_gradients(RoutineTrial *trial)
{
    Routine *routine = &trial->routine;
    if (routine->is_plain || routine->later_keys.dtype)
        return false;
    routine->kind = ROUTINE_ATTENTION_GRADIENT;
    routine->attended = routine->result;
    routine->attended.buffer = OPERAND_ATTENDED;
    trial->buffers[OPERAND_ATTENDED] = trial->buffers[OPERAND_RESULT];
    add_like(trial, OPERAND_OF_RESULT, &routine->attended);
    add_like(trial, OPERAND_RESULT, &routine->left);
    add_like(trial, OPERAND_OF_KEYS, &routine->right);
    add_like(trial, OPERAND_OF_VALUES, &routine->values);
    return true;
}

/* Every operand as dense doubles, with the later keys and values after the others. A result has
 * what it should be. */
typedef struct {
    const Routine *routine;
    double *of[OPERAND_COUNT];
    int64_t length, depth, width;
    double *weights; /* of one query */
} Plain;

static double element_of(const RoutineTrial *trial, const RoutineOperand *operand, int64_t index)
{
    return datum_real(element_load(operand->dtype, trial->buffers[operand->buffer],
                                   place_of(operand, trial_index(operand, index).at)));
}

static double *read_plainly(RoutineTrial *trial, int role)
{
    const RoutineOperand *first = routine_operand(&trial->routine, role), none = {.sizes = {0}};
    const RoutineOperand *later = role == OPERAND_RIGHT    ? &trial->routine.later_keys
                                  : role == OPERAND_VALUES ? &trial->routine.later_values
                                                           : &none;
    int64_t own = first->sizes[LENGTH] * first->sizes[FEATURE];
    int64_t added = later->sizes[LENGTH] * later->sizes[FEATURE];
    int64_t count = first->sizes[BATCH] * first->sizes[HEAD] * (own + added);
    double *reals = ARENA_NEW(&trial->arena, double, count + 1);
    for (int64_t i = 0; !routine_writes(&trial->routine, role) && i < count; i++) {
        int64_t head = i / (own + added), rest = i % (own + added);
        reals[i] = rest < own ? element_of(trial, first, head * own + rest)
                              : element_of(trial, later, head * added + rest - own);
    }
    return reals;
}

static double dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_times(double *to, const double *from, double factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

/* Sets the exponentials of a query's scores, and gives their sum. `key` is its head's first. */
static double weigh(const Plain *plain, int64_t row, int64_t key)
{
    const Routine *routine = plain->routine;
    double total = 0;
    for (int64_t j = 0; j < plain->length; j++) {
        double bias = routine->bias.dtype ? plain->of[OPERAND_BIAS][row * plain->length + j] : 0;
        bool is_off = routine->bias.dtype == DTYPE_BOOL && bias == 0;
        double score =
            routine->scale * dot(plain->of[OPERAND_LEFT] + row * plain->depth,
                                 plain->of[OPERAND_RIGHT] + (key + j) * plain->depth, plain->depth);
        score += is_off ? -INFINITY : routine->bias.dtype == DTYPE_BOOL ? 0 : bias;
        bool is_hidden = (routine->is_causal && j > row % routine->left.sizes[LENGTH]) ||
                         (routine->is_plain && is_off);
        total += plain->weights[j] = is_hidden ? 0 : exp(score);
    }
    return total;
}

static void attend(const Plain *plain, int64_t row, int64_t key)
{
    double total = weigh(plain, row, key);
    if (plain->routine->log_sums.dtype)
        plain->of[OPERAND_LOG_SUMS][row] = total == 0 ? 0 : log(total);
    total = total == 0 && !plain->routine->is_plain ? 1 : total;
    for (int64_t j = 0; j < plain->length; j++)
        add_times(plain->of[OPERAND_RESULT] + row * plain->width,
                  plain->of[OPERAND_VALUES] + (key + j) * plain->width, plain->weights[j] / total,
                  plain->width);
}

static void differentiate(const Plain *plain, int64_t row, int64_t key)
{
    double *const *of = plain->of;
    int64_t depth = plain->depth, width = plain->width;
    const double *gradient = of[OPERAND_OF_RESULT] + row * width;
    double mean = dot(gradient, of[OPERAND_ATTENDED] + row * width, width);
    weigh(plain, row, key);
    for (int64_t j = key; j < key + plain->length; j++) {
        double weight = plain->weights[j - key] / exp(of[OPERAND_LOG_SUMS][row]);
        double of_product = plain->routine->scale * weight *
                            (dot(gradient, of[OPERAND_VALUES] + j * width, width) - mean);
        add_times(of[OPERAND_OF_VALUES] + j * width, gradient, weight, width);
        add_times(of[OPERAND_OF_KEYS] + j * depth, of[OPERAND_LEFT] + row * depth, of_product,
                  depth);
        add_times(of[OPERAND_RESULT] + row * depth, of[OPERAND_RIGHT] + j * depth, of_product,
                  depth);
    }
}

static const char *compare(RoutineTrial *trial, int role, const double *wanted, bool is_on_gpu)
{
    enum { MESSAGE_SIZE = 100 };
    const RoutineOperand *result = routine_operand(&trial->routine, role);
    double rounding = result->dtype == DTYPE_FLOAT  ? 0
                      : result->dtype == DTYPE_HALF ? 0x1p-11
                                                    : 0x1p-8;
    double noise = trial->routine.kind == ROUTINE_ATTENTION ? 3e-6 : 3e-5;
    double largest = 1;
    for (int64_t i = 0; is_on_gpu && i < operand_count(result); i++)
        largest = fmax(largest, fabs(wanted[i]));
    noise = is_on_gpu ? (noise + 2 * rounding) * largest : noise;
    bool may_skip = is_on_gpu && trial->routine.is_causal;
    for (int64_t i = 0; i < operand_count(result); i++) {
        double got = element_of(trial, result, i), size = fabs(wanted[i]);
        if (isnan(size) ? isnan(got) || may_skip
                        : fabs(got - wanted[i]) <= noise * (1 + size) + rounding * size)
            continue;
        char *message = ARENA_NEW(&trial->arena, char, MESSAGE_SIZE);
        snprintf(message, MESSAGE_SIZE, "element %ld of operand %d is %.9g, not %.9g", (long)i,
                 role, got, wanted[i]);
        return message;
    }
    return NULL;
}

const char *trial_check_heads(RoutineTrial *trial, bool is_on_gpu)
{
    const Routine *routine = &trial->routine;
    const int64_t *sizes = routine->left.sizes;
    Plain plain = {routine,
                   .length = routine->right.sizes[LENGTH] + routine->later_keys.sizes[LENGTH],
                   sizes[FEATURE], routine->values.sizes[FEATURE]};
    plain.weights = ARENA_NEW(&trial->arena, double, plain.length);
    for (int role = 0; role < OPERAND_COUNT; role++)
        plain.of[role] = read_plainly(trial, role);
    int64_t rows_served = sizes[HEAD] / routine->right.sizes[HEAD] * sizes[LENGTH];
    for (int64_t row = 0; row < sizes[BATCH] * sizes[HEAD] * sizes[LENGTH]; row++)
        (routine->kind == ROUTINE_ATTENTION ? attend : differentiate)(
            &plain, row, row / rows_served * plain.length);
    const char *fault = NULL;
    for (int role = 0; !fault && role < OPERAND_COUNT; role++) {
        if (routine_writes(routine, role) && routine_operand(routine, role)->dtype)
            fault = compare(trial, role, plain.of[role], is_on_gpu);
    }
    return fault;
}

uint64_t trial_hash_results(const RoutineTrial *trial)
{
    uint64_t hash = 0;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const RoutineOperand *result = routine_operand(&trial->routine, role);
        if (!routine_writes(&trial->routine, role) || !result->dtype)
            continue;
        for (int64_t i = 0; i < operand_count(result); i++) {
            float number = (float)element_of(trial, result, i);
            uint32_t bits = 0;
            if (number != 0 && !isnan(number))
                memcpy(&bits, &number, sizeof bits);
            hash = hash * 1000003 + bits;
        }
    }
    return hash;
}
