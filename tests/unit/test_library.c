/* The oneDNN module against plain loops, on random routines with random strides.
 * IRSCOPE_PROGRAMS=N tries more of each kind. */
#include "tests/unit/support.h"

#include <dlfcn.h>
#include <math.h>
#include <unistd.h>

#include "codegen/routine.h"

enum { RESULT, LEFT, RIGHT, BIAS, VALUES, BUFFER_COUNT };
enum { ROUTINE_COUNT = 150 };

typedef struct {
    const Library *library;
    LibrarySession *session;
    unsigned short random[3];
    Arena arena; /* outlives the session, since a packed weight's address must not be used again */
    Routine routine;
    void *buffers[BUFFER_COUNT];
} Trial;

typedef struct {
    int64_t at[ROUTINE_RANK_LIMIT];
} Index;

static const Library *library_or_skip(void)
{
    char *program = realpath("/proc/self/exe", NULL), path[4096];
    *strrchr(program, '/') = '\0';
    snprintf(path, sizeof path, "%s/../lib/irscope/dnnl.so", program);
    free(program);
    if (access(path, F_OK) != 0)
        skip();
    return dlsym(dlopen(path, RTLD_LAZY | RTLD_LOCAL), "irscope_library");
}

static Trial begin_trial(void)
{
    Trial trial = {library_or_skip(), .random = {1, 2, 3}};
    trial.session = trial.library->open(&(Diagnostic){0});
    assert_non_null(trial.session);
    return trial;
}

static void end_trial(Trial *trial)
{
    trial->library->close(trial->session);
    arena_free(&trial->arena);
}

static int between(Trial *trial, int least, int most)
{
    return least + (int)(nrand48(trial->random) % (most - least + 1));
}

static bool one_in(Trial *trial, int count)
{
    return between(trial, 1, count) == 1;
}

static int random_size(Trial *trial, int most)
{
    return one_in(trial, 6) ? 1 : between(trial, 1, most);
}

static int64_t count_of(const RoutineOperand *operand)
{
    int64_t count = 1;
    for (int i = 0; i < operand->rank; i++)
        count *= operand->sizes[i];
    return count;
}

static Index index_of(const RoutineOperand *operand, int64_t place)
{
    Index index = {0};
    for (int i = operand->rank - 1; i >= 0; place /= operand->sizes[i--])
        index.at[i] = place % operand->sizes[i];
    return index;
}

static int64_t offset_of(const RoutineOperand *operand, Index index)
{
    int64_t offset = 0;
    for (int i = 0; i < operand->rank; i++)
        offset += index.at[i] * operand->strides[i];
    return offset;
}

static double element(const Trial *trial, const RoutineOperand *operand, Index index)
{
    const void *data = trial->buffers[operand->buffer];
    if (operand->dtype == DTYPE_BOOL)
        return ((const uint8_t *)data)[offset_of(operand, index)] ? 0 : -INFINITY;
    return operand->dtype ? ((const float *)data)[offset_of(operand, index)] : 0;
}

/* Row-major, channels-last or shuffled; now and then with gaps, or with repeats in an input. */
static RoutineOperand random_operand(Trial *trial, int buffer, int rank, Index sizes)
{
    RoutineOperand operand = {DTYPE_FLOAT, buffer, rank};
    int order[ROUTINE_RANK_LIMIT] = {0}, style = between(trial, 0, 2);
    for (int i = 0; i < rank; i++) {
        int other = style == 2 ? between(trial, 0, i) : style == 1 && i > 1 ? i - 1 : i;
        order[i] = order[other];
        order[other] = i;
    }
    bool is_odd = one_in(trial, 3);
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        stride += is_odd ? between(trial, 0, 1) : 0;
        operand.sizes[order[i]] = sizes.at[order[i]];
        if (is_odd && buffer != RESULT && one_in(trial, 5))
            continue;
        operand.strides[order[i]] = stride;
        stride *= sizes.at[order[i]];
    }
    return operand;
}

static void fill(Trial *trial, const RoutineOperand *operand)
{
    if (!operand->dtype)
        return;
    int64_t span = offset_of(operand, index_of(operand, count_of(operand) - 1)) + 1;
    float *numbers = trial->buffers[operand->buffer] = ARENA_NEW(&trial->arena, float, span);
    for (int64_t i = 0; i < span; i++)
        if (operand->dtype == DTYPE_BOOL)
            ((uint8_t *)numbers)[i] = !one_in(trial, 3);
        else
            numbers[i] = operand->buffer == RESULT ? NAN : (float)erand48(trial->random) * 2 - 1;
    /* Only here, where no zero of padding or of a hidden score can be multiplied by it. */
    if (operand->buffer == LEFT && one_in(trial, 4))
        numbers[between(trial, 0, (int)span - 1)] = one_in(trial, 2) ? NAN : INFINITY;
}

static Routine random_product(Trial *trial)
{
    int rank = between(trial, 2, 4), row = rank - 2, column = rank - 1;
    Index result = {{random_size(trial, 3), random_size(trial, 3)}};
    result.at[row] = random_size(trial, 40);
    result.at[column] = random_size(trial, 70);
    Index left = result, right = result;
    left.at[column] = right.at[row] = random_size(trial, 40);
    Routine routine = {ROUTINE_PRODUCT, random_operand(trial, RESULT, rank, result),
                       random_operand(trial, LEFT, rank, left),
                       random_operand(trial, RIGHT, rank, right), .is_packed = one_in(trial, 2)};
    if (one_in(trial, 2))
        routine.bias = random_operand(trial, BIAS, 1, (Index){{result.at[column]}});
    for (int i = one_in(trial, 2) ? 0 : row; i < row; i++)
        routine.right.strides[i] = 0;
    return routine;
}

static double product_at(const Trial *trial, Index index)
{
    const Routine *routine = &trial->routine;
    int column = routine->result.rank - 1;
    double sum = element(trial, &routine->bias, (Index){{index.at[column]}});
    Index left = index, right = index;
    for (int64_t k = 0; k < routine->left.sizes[column]; k++) {
        left.at[column] = right.at[column - 1] = k;
        sum += element(trial, &routine->left, left) * element(trial, &routine->right, right);
    }
    return sum;
}

/* Gives the result's size along one dimension, which may be too small to use. */
static int64_t random_window(Trial *trial, Routine *routine, int i, int64_t size, int64_t kernel)
{
    int64_t stride = routine->stride[i] = one_in(trial, 2) ? 1 : between(trial, 1, 3);
    routine->dilation[i] = one_in(trial, 3) ? between(trial, 2, 3) : 1;
    routine->padding_before[i] = one_in(trial, 2) ? kernel / 2 : between(trial, 0, 3);
    routine->padding_after[i] = one_in(trial, 2)
                                    ? routine->padding_before[i]
                                    : between(trial, routine->is_transposed ? -2 : 0, 2);
    int64_t excess = (kernel - 1) * routine->dilation[i] + 1 - routine->padding_before[i] -
                     routine->padding_after[i];
    if (routine->is_transposed)
        return (size - 1) * stride + excess;
    return size < excess ? 0 : (size - excess) / stride + 1;
}

static Routine random_convolution(Trial *trial)
{
    Routine routine = {ROUTINE_CONVOLUTION, .is_packed = one_in(trial, 2),
                       .is_transposed = one_in(trial, 3)};
    int rank = between(trial, 3, 5), most = rank == 5 ? 3 : rank == 4 ? 8 : 30;
    bool is_depthwise = one_in(trial, 4), is_pointwise = one_in(trial, 5);
    int64_t groups = routine.groups = is_depthwise ? between(trial, 2, 20) : 1 + one_in(trial, 3);
    int64_t inputs = is_depthwise ? 1 : random_size(trial, 18);
    int64_t outputs = is_depthwise ? 1 + one_in(trial, 4) : random_size(trial, 18);
    Index left = {{between(trial, 1, 2), groups * inputs}},
          result = {{left.at[0], groups * outputs}};
    Index right =
        routine.is_transposed ? (Index){{left.at[1], outputs}} : (Index){{result.at[1], inputs}};
    for (int i = 2; i < rank; i++)
        while (result.at[i] <= 0) {
            left.at[i] = random_size(trial, most);
            right.at[i] = is_pointwise ? 1 : between(trial, 1, MIN(most - 1, 4));
            result.at[i] = random_window(trial, &routine, i - 2, left.at[i], right.at[i]);
        }
    routine.result = random_operand(trial, RESULT, rank, result);
    routine.left = random_operand(trial, LEFT, rank, left);
    routine.right = random_operand(trial, RIGHT, rank, right);
    if (one_in(trial, 2))
        routine.bias = random_operand(trial, BIAS, 1, (Index){{result.at[1]}});
    return routine;
}

/* Finds where in the input a tap of the kernel falls, unless that is padding. */
static bool find_source(const Routine *routine, Index result, Index tap, Index *source)
{
    for (int i = 2; i < routine->result.rank; i++) {
        int64_t stride = routine->stride[i - 2];
        int64_t shift = tap.at[i] * routine->dilation[i - 2] - routine->padding_before[i - 2];
        if (routine->is_transposed && (result.at[i] - shift) % stride != 0)
            return false;
        source->at[i] = routine->is_transposed ? (result.at[i] - shift) / stride
                                               : result.at[i] * stride + shift;
        if (source->at[i] < 0 || source->at[i] >= routine->left.sizes[i])
            return false;
    }
    return true;
}

static double convolution_at(const Trial *trial, Index index)
{
    const Routine *routine = &trial->routine;
    const RoutineOperand *weight = &routine->right;
    int64_t inputs = routine->left.sizes[1] / routine->groups;
    int64_t outputs = routine->result.sizes[1] / routine->groups;
    double sum = element(trial, &routine->bias, (Index){{index.at[1]}});
    for (int64_t place = 0; place < count_of(weight) / weight->sizes[0] / weight->sizes[1];
         place++) {
        Index tap = index_of(weight, place), source = index;
        if (!find_source(routine, index, tap, &source))
            continue;
        for (int64_t input = 0; input < inputs; input++) {
            source.at[1] = index.at[1] / outputs * inputs + input;
            tap.at[0] = routine->is_transposed ? source.at[1] : index.at[1];
            tap.at[1] = routine->is_transposed ? index.at[1] % outputs : input;
            sum += element(trial, &routine->left, source) * element(trial, weight, tap);
        }
    }
    return sum;
}

static Routine random_attention(Trial *trial)
{
    int64_t batch = between(trial, 1, 2), shared = between(trial, 1, 2);
    int64_t heads = shared * between(trial, 1, 2), length = random_size(trial, 40);
    int64_t queries = one_in(trial, 12) ? between(trial, 129, 270) : random_size(trial, 12);
    int64_t depth = random_size(trial, 9), width = random_size(trial, 5);
    Routine routine = {
        ROUTINE_ATTENTION,
        random_operand(trial, RESULT, 4, (Index){{batch, heads, queries, width}}),
        random_operand(trial, LEFT, 4, (Index){{batch, heads, queries, depth}}),
        random_operand(trial, RIGHT, 4, (Index){{batch, shared, length, depth}}),
        .values = random_operand(trial, VALUES, 4, (Index){{batch, shared, length, width}}),
        .scale = erand48(trial->random) * 3,
        .is_causal = one_in(trial, 3)};
    if (one_in(trial, 2)) {
        routine.bias = random_operand(trial, BIAS, 4, (Index){{batch, heads, queries, length}});
        routine.bias.dtype = one_in(trial, 2) ? DTYPE_BOOL : DTYPE_FLOAT;
    }
    return routine;
}

static double attention_at(const Trial *trial, Index index)
{
    const Routine *routine = &trial->routine;
    int64_t length = routine->right.sizes[2];
    double sum = 0, total = 0;
    Index query = index, key = index;
    key.at[1] /= routine->left.sizes[1] / routine->right.sizes[1];
    for (int64_t j = 0; j < (routine->is_causal ? MIN(length, index.at[2] + 1) : length); j++) {
        double score = 0;
        key.at[2] = j;
        for (int64_t k = 0; k < routine->left.sizes[3]; k++) {
            query.at[3] = key.at[3] = k;
            score += element(trial, &routine->left, query) * element(trial, &routine->right, key);
        }
        query.at[3] = j;
        key.at[3] = index.at[3];
        double weight = exp(routine->scale * score + element(trial, &routine->bias, query));
        sum += weight * element(trial, &routine->values, key);
        total += weight;
    }
    return total == 0 ? 0 : sum / total;
}

static PreparedRoutine *run(Trial *trial, const Epilogue *epilogue)
{
    Diagnostic diagnostic = {0};
    PreparedRoutine *prepared =
        trial->library->prepare(trial->session, &trial->routine, &diagnostic);
    if (!prepared || !trial->library->run(prepared, trial->buffers, epilogue, &diagnostic))
        fail_msg("%s", diagnostic.message);
    return prepared;
}

static void fill_all(Trial *trial)
{
    const Routine *routine = &trial->routine;
    const RoutineOperand *operands[] = {&routine->result, &routine->left, &routine->right,
                                        &routine->bias, &routine->values};
    for (int i = 0; i < COUNT_OF(operands); i++)
        fill(trial, operands[i]);
}

typedef double Reference(const Trial *trial, Index index);

static void compare(const Trial *trial, Reference *reference, double tolerance, int number)
{
    const RoutineOperand *result = &trial->routine.result;
    for (int64_t place = 0; place < count_of(result); place++) {
        Index index = index_of(result, place);
        double got = element(trial, result, index), wanted = reference(trial, index);
        if (isnan(wanted) ? !isnan(got) : got != wanted && !(fabs(got - wanted) <= tolerance))
            fail_msg("routine %d, element %ld: %.9g, not %.9g", number, (long)place, got, wanted);
    }
}

/* Each runs twice, on data at other addresses. */
static void try_routines(Routine (*generate)(Trial *), Reference *reference, double tolerance)
{
    const char *wanted = getenv("IRSCOPE_PROGRAMS");
    Trial trial = begin_trial();
    for (int i = 0; i < (wanted ? strtol(wanted, NULL, 10) : ROUTINE_COUNT); i++) {
        trial.routine = generate(&trial);
        PreparedRoutine *prepared[2];
        for (int j = 0; j < COUNT_OF(prepared); j++) {
            fill_all(&trial);
            prepared[j] = run(&trial, NULL);
            compare(&trial, reference, tolerance, i);
        }
        assert_ptr_equal(prepared[0], prepared[1]);
    }
    end_trial(&trial);
}

static void products_agree_with_loops(void **state)
{
    (void)state;
    try_routines(random_product, product_at, 1e-4);
}

static void convolutions_agree_with_loops(void **state)
{
    (void)state;
    try_routines(random_convolution, convolution_at, 5e-4);
}

static void attention_agrees_with_loops(void **state)
{
    (void)state;
    try_routines(random_attention, attention_at, 3e-6);
}

static Routine packed_product(int64_t rows, int64_t depth, int64_t columns)
{
    return (Routine){ROUTINE_PRODUCT,
                     {DTYPE_FLOAT, RESULT, 2, {rows, columns}, {columns, 1}},
                     {DTYPE_FLOAT, LEFT, 2, {rows, depth}, {depth, 1}},
                     {DTYPE_FLOAT, RIGHT, 2, {depth, columns}, {columns, 1}},
                     .is_packed = true};
}

/* The weight is cleared behind the session's back, which only a second packing would notice. */
static void a_weight_is_packed_once_for_its_strides(void **state)
{
    (void)state;
    enum { SIDE = 64, BYTES = sizeof(float) * SIDE * SIDE };
    Trial trial = begin_trial();
    trial.routine = packed_product(40, SIDE, SIDE);
    fill_all(&trial);
    run(&trial, NULL);
    trial.routine.right = (RoutineOperand){DTYPE_FLOAT, RIGHT, 2, {SIDE, SIDE}, {1, SIDE}};
    run(&trial, NULL);
    compare(&trial, product_at, 1e-4, 0);

    void *weight = arena_copy(&trial.arena, trial.buffers[RIGHT], BYTES);
    memset(trial.buffers[RIGHT], 0, BYTES);
    trial.routine = packed_product(39, SIDE, SIDE);
    run(&trial, NULL);
    trial.buffers[RIGHT] = weight;
    compare(&trial, product_at, 1e-4, 1);
    end_trial(&trial);
}

static void add_one(const void *state, const Tile *tile)
{
    const Trial *trial = state;
    float *result = trial->buffers[RESULT];
    for (int64_t i = tile->row_begin; i < tile->row_end; i++)
        for (int64_t j = tile->column_begin; j < tile->column_end; j++)
            result[i * trial->routine.result.sizes[1] + j] += 1;
}

static double product_plus_one(const Trial *trial, Index index)
{
    return product_at(trial, index) + 1;
}

static void an_epilogue_sees_each_element_once(void **state)
{
    (void)state;
    static const int shapes[][2] = {{3, 5}, {1, 20001}, {301, 99}};
    Trial trial = begin_trial();
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        trial.routine = packed_product(shapes[i][0], 4, shapes[i][1]);
        fill_all(&trial);
        run(&trial, &(Epilogue){add_one, &trial});
        compare(&trial, product_plus_one, 1e-4, i);
    }
    end_trial(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_with_loops),
        cmocka_unit_test(convolutions_agree_with_loops),
        cmocka_unit_test(attention_agrees_with_loops),
        cmocka_unit_test(a_weight_is_packed_once_for_its_strides),
        cmocka_unit_test(an_epilogue_sees_each_element_once),
    };
    return cmocka_run_group_tests_name("library", tests, NULL, NULL);
}
