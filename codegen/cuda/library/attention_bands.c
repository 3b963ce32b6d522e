/* Attention and its gradients where there is no fused kernel: products of cuBLASLt around a kernel
 * of ours, for a band of queries at a time, so that the memory is linear in the length.
 *
 * The queries of all the heads that share a key's head are the rows of one matrix. Scores are
 * Floats, and are rounded to the operands' dtype only to be multiplied again. */
#include "codegen/cuda/library/cublas.h"

enum { WARP = 32 };

/* What a band's products are between, beside the operands. */
enum { SCORES = OPERAND_COUNT, WEIGHTS, OF_WEIGHTS, OF_SCORES, MATRIX_COUNT };

typedef struct {
    int result, left, right;
    bool turns_left, turns_right;
} Formula;

typedef struct {
    const Formula *formulas;
    int count, before_kernel;
} Recipe;

static const Formula attending[] = {
    {SCORES, OPERAND_LEFT, OPERAND_RIGHT, .turns_right = true},
    {OPERAND_RESULT, WEIGHTS, OPERAND_VALUES},
};
static const Formula differentiating[] = {
    {SCORES, OPERAND_LEFT, OPERAND_RIGHT, .turns_right = true},
    {OF_WEIGHTS, OPERAND_OF_RESULT, OPERAND_VALUES, .turns_right = true},
    {OPERAND_RESULT, OF_SCORES, OPERAND_RIGHT},
    {OPERAND_OF_KEYS, OF_SCORES, OPERAND_LEFT, .turns_left = true},
    {OPERAND_OF_VALUES, WEIGHTS, OPERAND_OF_RESULT, .turns_left = true},
};

typedef struct {
    Recipe recipe;
    int64_t rows, band_rows;
    RoutineOperand matrices[MATRIX_COUNT];
    size_t offsets[MATRIX_COUNT];              /* in the scratch, of those that are no operands */
    Gemm *gemms[2][COUNT_OF(differentiating)]; /* for a whole band, and for the rest */
} Plan;

static void stage_heads(PreparedRoutine *prepared, Plan *plan, int role, Dtype dtype)
{
    const RoutineOperand *given = routine_operand(&prepared->routine, role);
    int64_t shared = prepared->routine.right.sizes[HEAD];
    RoutineOperand folded = *given;
    bool suits = given->dtype == dtype && attention_fold_heads(&folded, shared);
    stage_as(prepared, role, suits ? *given : layout_dense(given, FEATURE), dtype);
    plan->matrices[role] = prepared->stages[role].layout;
    attention_fold_heads(&plan->matrices[role], shared);
}

static void reserve_band(PreparedRoutine *prepared, Plan *plan, int matrix, Dtype dtype)
{
    const int64_t *keys = plan->matrices[OPERAND_RIGHT].sizes;
    int64_t pitch = (keys[1] + ATTENTION_GRAIN - 1) / ATTENTION_GRAIN * ATTENTION_GRAIN,
            size = plan->band_rows * pitch;
    plan->matrices[matrix] =
        (RoutineOperand){dtype, .rank = 3, {keys[0], plan->band_rows, keys[1]}, {size, pitch, 1}};
    /* Floats are made in the place of those that they come from. */
    plan->offsets[matrix] = (matrix == WEIGHTS || matrix == OF_SCORES) && dtype == DTYPE_FLOAT
                                ? plan->offsets[matrix - 1]
                                : session_reserve(prepared, element_bytes(dtype) * size * keys[0]);
}

static RoutineOperand band_of(const Plan *plan, int matrix, int64_t rows, bool turns)
{
    RoutineOperand band = plan->matrices[matrix];
    band.sizes[1] = role_has_keys(matrix) ? band.sizes[1] : rows;
    return turns ? matrices_transposed(band) : band;
}

static bool plan_products(PreparedRoutine *prepared, const Plan *plan, int64_t rows, Gemm **gemms)
{
    for (int i = 0; rows && i < plan->recipe.count; i++) {
        Formula formula = plan->recipe.formulas[i];
        GemmShape shape = {band_of(plan, formula.result, rows, false),
                           band_of(plan, formula.left, rows, formula.turns_left),
                           band_of(plan, formula.right, rows, formula.turns_right),
                           .allows_tf32 = prepared->routine.allows_tf32};
        if (!(gemms[i] = cublas_plan(prepared->session, shape)))
            return false;
    }
    return true;
}

/* kernels.cuh has the same struct. */
typedef struct {
    Scoring scoring;
    int64_t count, rows, first_row; /* of rows: in all; of each matrix; before the band */
    int64_t band_rows, pitch, length, run;
    RoutineOperand queries;
    DeviceView log_sums;
    int dtype; /* of the weights */
} ScoreBand;

static bool launch_kernel(const PreparedRoutine *prepared, const DeviceView *at, char **data,
                          int64_t first, int64_t rows)
{
    const Plan *plan = prepared->plan;
    const Routine *routine = &prepared->routine;
    const RoutineOperand *weights = &plan->matrices[WEIGHTS];
    ScoreBand band = {attention_scoring(prepared, at),
                      weights->sizes[0] * rows,
                      rows,
                      first,
                      plan->band_rows,
                      weights->strides[1],
                      weights->sizes[2],
                      routine->left.sizes[HEAD] / routine->right.sizes[HEAD],
                      routine->left,
                      at[OPERAND_LOG_SUMS],
                      weights->dtype};
    DeviceView attended = at[OPERAND_ATTENDED], gradient = at[OPERAND_OF_RESULT];
    return kernel_launch(
        prepared->session, OWN_HELPERS,
        routine->kind == ROUTINE_ATTENTION ? "weigh" : "differentiate", band.count * WARP,
        (void *[]){&band, &data[SCORES], &data[WEIGHTS], &data[OF_WEIGHTS], &data[OF_SCORES],
                   &attended.layout, &attended.data, &gradient.layout, &gradient.data});
}

static bool run_band(const PreparedRoutine *prepared, const DeviceView *at, int64_t first)
{
    const Plan *plan = prepared->plan;
    int64_t rows = MIN(plan->rows - first, plan->band_rows);
    char *data[MATRIX_COUNT];
    for (int i = 0; i < MATRIX_COUNT; i++) {
        const RoutineOperand *matrix = &plan->matrices[i];
        int64_t skipped = role_has_keys(i) ? 0 : first * matrix->strides[1];
        data[i] = !layout_is_given(matrix) ? NULL
                  : i >= SCORES            ? prepared->scratch + plan->offsets[i]
                                           : at[i].data + element_bytes(matrix->dtype) * skipped;
    }
    for (int i = 0; i < plan->recipe.count; i++) {
        Formula formula = plan->recipe.formulas[i];
        GemmData product = {data[formula.result], data[formula.left], data[formula.right],
                            .adds = first > 0 && role_has_keys(formula.result)};
        if ((i == plan->recipe.before_kernel && !launch_kernel(prepared, at, data, first, rows)) ||
            !cublas_multiply(prepared->session, plan->gemms[rows < plan->band_rows][i], product))
            return false;
    }
    return true;
}

static bool run(const PreparedRoutine *prepared, const DeviceView *at)
{
    const Plan *plan = prepared->plan;
    bool ok = true;
    for (int64_t first = 0; ok && first < plan->rows; first += plan->band_rows)
        ok = run_band(prepared, at, first);
    return ok;
}

static void stage_all(PreparedRoutine *prepared, Plan *plan)
{
    const Routine *routine = &prepared->routine;
    bool is_gradient = routine->kind == ROUTINE_ATTENTION_GRADIENT;
    Dtype dtype = stage_dtype(routine);
    if (routine->values.dtype != dtype || (is_gradient && routine->of_result.dtype != dtype))
        dtype = DTYPE_FLOAT;
    for (int role = 0; role < OPERAND_COUNT; role++) {
        const RoutineOperand *given = routine_operand(routine, role);
        bool is_summed_over_bands = role_has_keys(role) && plan->rows > plan->band_rows;
        bool widens =
            routine_writes(routine, role) && (given->dtype != dtype || is_summed_over_bands);
        if (layout_is_given(given) && role != OPERAND_BIAS && role != OPERAND_LOG_SUMS &&
            role != OPERAND_ATTENDED)
            stage_heads(prepared, plan, role, widens ? DTYPE_FLOAT : dtype);
    }
    for (int matrix = SCORES; matrix <= (is_gradient ? OF_SCORES : WEIGHTS); matrix++)
        reserve_band(prepared, plan, matrix,
                     matrix == SCORES || matrix == OF_WEIGHTS ? DTYPE_FLOAT : dtype);
}

bool attention_prepare_bands(PreparedRoutine *prepared)
{
    Plan *plan = NEW_PLAN(prepared, Plan);
    plan->recipe = prepared->routine.kind == ROUTINE_ATTENTION
                       ? (Recipe){attending, COUNT_OF(attending), 1}
                       : (Recipe){differentiating, COUNT_OF(differentiating), 2};
    plan->rows = attention_rows(&prepared->routine);
    plan->band_rows = attention_band_rows(&prepared->routine);
    stage_all(prepared, plan);
    prepared->run = run;
    return plan_products(prepared, plan, plan->band_rows, plan->gemms[0]) &&
           plan_products(prepared, plan, plan->rows % plan->band_rows, plan->gemms[1]);
}
