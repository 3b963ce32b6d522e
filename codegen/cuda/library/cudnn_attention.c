/* Attention and its gradients as one kernel of cuDNN's each, which keeps no scores in memory. cuDNN
 * knows them by the pattern of their operations, so even a product by 1 is part of it. */
#include <math.h>

#include "codegen/cuda/library/cudnn_graph.h"

enum { LEAST_VERSION = 91000 }; /* older ones cannot hide a score with an infinity */

typedef struct {
    FusedGraph *graph;
    PreparedRoutine *prepared;
    Dtype dtype;
    RoutineOperand scores, sums; /* as Floats: of each query and key, and of each query */
} Composer;

static RoutineOperand dense(Dtype dtype, const RoutineOperand *like, int64_t rows, int64_t columns)
{
    return layout_dense(
        &(RoutineOperand){dtype, .rank = 4, {like->sizes[BATCH], like->sizes[HEAD], rows, columns}},
        FEATURE);
}

static RoutineOperand turned(RoutineOperand layout)
{
    return (RoutineOperand){
        layout.dtype,
        .rank = 4,
        {layout.sizes[BATCH], layout.sizes[HEAD], layout.sizes[FEATURE], layout.sizes[LENGTH]},
        {layout.strides[BATCH], layout.strides[HEAD], layout.strides[FEATURE],
         layout.strides[LENGTH]}};
}

/* In place, if its rows are aligned. The logarithms must be dense Floats. */
static FusedTensor add_operand(const Composer *composer, int role, bool turns)
{
    const RoutineOperand *given = routine_operand(&composer->prepared->routine, role);
    RoutineOperand wanted = layout_dense(given, FEATURE);
    bool stays = role != OPERAND_LOG_SUMS && given->strides[FEATURE] == 1;
    for (int d = BATCH; d < FEATURE; d++)
        stays &= given->sizes[d] == 1 ||
                 (given->strides[d] > 0 && given->strides[d] % ATTENTION_GRAIN == 0);
    for (int d = BATCH; stays && d < FEATURE; d++)
        wanted.strides[d] = given->sizes[d] > 1 ? given->strides[d] : wanted.strides[d];
    wanted.dtype = role == OPERAND_LOG_SUMS ? DTYPE_FLOAT : composer->dtype;
    stage_as(composer->prepared, role, wanted, wanted.dtype);
    return fused_port(composer->graph, turns ? turned(wanted) : wanted,
                      (FusedPort){PORT_OPERAND, role});
}

static FusedTensor add_scratch(const Composer *composer, RoutineOperand layout)
{
    size_t offset = session_reserve(composer->prepared, sizeof(float) * operand_count(&layout));
    return fused_port(composer->graph, layout, (FusedPort){PORT_SCRATCH, .offset = offset});
}

static FusedTensor like(const Composer *composer, RoutineOperand layout, Dtype dtype)
{
    layout.dtype = dtype;
    return fused_virtual(composer->graph, layout);
}

/* A Float for each score. */
#define APPLY(composer, mode, ...)                                                  \
    fused_apply((composer)->graph, like(composer, (composer)->scores, DTYPE_FLOAT), \
                (FusedFormula){CUDNN_POINTWISE_##mode, {__VA_ARGS__}})

static FusedTensor score(const Composer *composer, FusedTensor rows, FusedTensor columns)
{
    return fused_product(composer->graph, like(composer, composer->scores, DTYPE_FLOAT), rows,
                         columns);
}

/* cuDNN broadcasts a size of 1, and not a stride of 0. */
static FusedTensor add_mask(const Composer *composer, FusedTensor scores)
{
    RoutineOperand mask = composer->prepared->routine.bias, seen;
    if (!layout_is_given(&mask))
        return scores;
    bool stays = mask.dtype == composer->dtype && mask.strides[FEATURE] == 1;
    for (int d = BATCH; d < FEATURE; d++)
        stays &= mask.strides[d] % ATTENTION_GRAIN == 0;
    mask.dtype = composer->dtype;
    mask.strides[FEATURE] = 1;
    seen = mask;
    for (int64_t d = LENGTH, span = (mask.sizes[FEATURE] + ATTENTION_GRAIN - 1) / ATTENTION_GRAIN *
                                    ATTENTION_GRAIN;
         d >= BATCH; d--) {
        bool repeats = mask.strides[d] == 0;
        seen.sizes[d] = repeats ? 1 : mask.sizes[d];
        seen.strides[d] = stays && !repeats ? mask.strides[d] : span;
        mask.strides[d] = repeats ? 0 : seen.strides[d];
        span *= seen.sizes[d];
    }
    stage_as(composer->prepared, OPERAND_BIAS, mask, mask.dtype);
    FusedTensor added = fused_port(composer->graph, seen, (FusedPort){PORT_OPERAND, OPERAND_BIAS});
    return APPLY(composer, ADD, scores, added);
}

static FusedTensor hide_future(const Composer *composer, FusedTensor scores)
{
    FusedGraph *graph = composer->graph;
    if (!composer->prepared->routine.is_causal)
        return scores;
    FusedTensor places[2];
    for (int i = 0; i < COUNT_OF(places); i++)
        places[i] = fused_apply(graph, like(composer, composer->scores, DTYPE_INT),
                                (FusedFormula){CUDNN_POINTWISE_GEN_INDEX, {scores}, LENGTH + i});
    FusedTensor is_seen =
        fused_apply(graph, like(composer, composer->scores, DTYPE_BOOL),
                    (FusedFormula){CUDNN_POINTWISE_CMP_GE, {places[0], places[1]}});
    FusedTensor hidden = fused_number(graph, -INFINITY);
    return APPLY(composer, BINARY_SELECT, scores, hidden, is_seen);
}

static FusedTensor reduce_rows(const Composer *composer, cudnnReduceTensorOp_t how,
                               FusedTensor from)
{
    return fused_reduce(composer->graph, like(composer, composer->sums, DTYPE_FLOAT), how, from);
}

static void attend(const Composer *composer)
{
    FusedGraph *graph = composer->graph;
    const Routine *routine = &composer->prepared->routine;
    FusedTensor queries = add_operand(composer, OPERAND_LEFT, false);
    FusedTensor products = score(composer, queries, add_operand(composer, OPERAND_RIGHT, true));
    FusedTensor scale = fused_number(graph, (float)routine->scale);
    FusedTensor scores =
        hide_future(composer, add_mask(composer, APPLY(composer, MUL, products, scale)));
    FusedTensor top = reduce_rows(composer, CUDNN_REDUCE_TENSOR_MAX, scores);
    FusedTensor shifted = APPLY(composer, SUB, scores, top);
    FusedTensor terms = APPLY(composer, EXP, shifted);
    FusedTensor total = reduce_rows(composer, CUDNN_REDUCE_TENSOR_ADD, terms);
    if (layout_is_given(&routine->log_sums)) {
        FusedTensor logarithm = fused_apply(graph, like(composer, composer->sums, DTYPE_FLOAT),
                                            (FusedFormula){CUDNN_POINTWISE_LOG, {total}});
        fused_apply(graph, add_operand(composer, OPERAND_LOG_SUMS, false),
                    (FusedFormula){CUDNN_POINTWISE_ADD, {top, logarithm}});
    }
    FusedTensor weights = fused_apply(graph, like(composer, composer->scores, composer->dtype),
                                      (FusedFormula){CUDNN_POINTWISE_DIV, {terms, total}});
    FusedTensor values = add_operand(composer, OPERAND_VALUES, false);
    fused_product(graph, add_operand(composer, OPERAND_RESULT, false), weights, values);
}

/* The gradient of the keys or the values, summed over the heads that share them. */
static void gather_for_keys(const Composer *composer, int role, FusedTensor of_each_score,
                            FusedTensor rows)
{
    FusedGraph *graph = composer->graph;
    FusedTensor result = add_operand(composer, role, false);
    FusedTensor by_keys = fused_reshape(
        graph, like(composer, turned(composer->scores), composer->dtype), of_each_score);
    const int64_t *sizes = result.layout.sizes;
    if (sizes[HEAD] == rows.layout.sizes[HEAD]) {
        fused_product(graph, result, by_keys, rows);
        return;
    }
    FusedTensor of_each_head =
        fused_virtual(graph, dense(composer->dtype, &rows.layout, sizes[LENGTH], sizes[FEATURE]));
    fused_reduce(graph, result, CUDNN_REDUCE_TENSOR_ADD,
                 fused_product(graph, of_each_head, by_keys, rows));
}

static void differentiate(const Composer *composer)
{
    FusedGraph *graph = composer->graph;
    const Routine *routine = &composer->prepared->routine;
    RoutineOperand rows = dense(DTYPE_FLOAT, &routine->left, routine->left.sizes[LENGTH],
                                routine->left.sizes[FEATURE]);
    FusedTensor gradient = add_operand(composer, OPERAND_OF_RESULT, false);
    FusedTensor attended = add_operand(composer, OPERAND_ATTENDED, false);
    FusedTensor total =
        reduce_rows(composer, CUDNN_REDUCE_TENSOR_ADD,
                    fused_apply(graph, fused_virtual(graph, rows),
                                (FusedFormula){CUDNN_POINTWISE_MUL, {gradient, attended}}));
    FusedTensor one = fused_number(graph, 1), scale = fused_number(graph, (float)routine->scale);
    FusedTensor means = fused_apply(graph, add_scratch(composer, composer->sums),
                                    (FusedFormula){CUDNN_POINTWISE_MUL, {total, one}});

    FusedTensor queries = add_operand(composer, OPERAND_LEFT, false);
    FusedTensor keys = add_operand(composer, OPERAND_RIGHT, true);
    FusedTensor log_sums = add_operand(composer, OPERAND_LOG_SUMS, false);
    FusedTensor products = score(composer, queries, keys);
    FusedTensor scores = add_mask(composer, APPLY(composer, MUL, products, scale));
    FusedTensor shifted = hide_future(composer, APPLY(composer, SUB, scores, log_sums));
    FusedTensor weights = APPLY(composer, EXP, shifted);
    gather_for_keys(composer, OPERAND_OF_VALUES, weights, gradient);

    FusedTensor of_weights = score(composer, gradient, add_operand(composer, OPERAND_VALUES, true));
    FusedTensor centred = APPLY(composer, SUB, of_weights, means);
    FusedTensor of_scores = APPLY(composer, MUL, centred, weights);
    FusedTensor of_products = APPLY(composer, MUL, of_scores, scale);
    gather_for_keys(composer, OPERAND_OF_KEYS, of_products, queries);

    FusedTensor upright = fused_reshape(graph, fused_virtual(graph, turned(keys.layout)), keys);
    FusedTensor of_queries =
        fused_product(graph, add_scratch(composer, rows), of_products, upright);
    fused_apply(graph, add_operand(composer, OPERAND_RESULT, false),
                (FusedFormula){CUDNN_POINTWISE_IDENTITY, {of_queries}});
}

static bool run(const PreparedRoutine *prepared, const DeviceView *at)
{
    return fused_run(prepared->plan, prepared->scratch, at);
}

bool cudnn_prepare_attention(PreparedRoutine *prepared)
{
    enum { LEAST_WORKSPACE = 1 << 20, BYTES_OF_ELEMENT = 16 };
    const Routine *routine = &prepared->routine;
    if (!attention_may_fuse(routine) || cudnnGetVersion() < LEAST_VERSION)
        return true;
    if (!cudnn_open(prepared->session))
        return false;
    const RoutineOperand *queries = &routine->left;
    int64_t rows = queries->sizes[LENGTH], length = routine->right.sizes[LENGTH];
    Composer composer = {NEW_PLAN(prepared, FusedGraph), prepared, queries->dtype,
                         dense(DTYPE_FLOAT, queries, rows, length),
                         dense(DTYPE_FLOAT, queries, rows, 1)};
    FusedGraph *graph = composer.graph;
    graph->session = prepared->session;
    (routine->kind == ROUTINE_ATTENTION ? attend : differentiate)(&composer);
    /* A kernel that wants more would be keeping its scores. */
    int64_t elements = operand_count(queries) / rows * (rows + length);
    if (fused_plan(graph, LEAST_WORKSPACE + BYTES_OF_ELEMENT * (size_t)elements)) {
        graph->workspace_offset = session_reserve(prepared, graph->workspace_size);
        prepared->run = run;
    }
    return true;
}
