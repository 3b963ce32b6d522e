/* Convolutions, and whether a graph's images are laid out with their channels innermost. */
#include "analysis/eval/layout.h"
#include "analysis/graph/training.h"
#include "analysis/inductor/lower/extern.h"
#include "ir/text/scanner.h"

/* Places among the arguments of a convolution. In its gradient each comes one later. */
enum { INPUT, WEIGHT, BIAS, TRANSPOSED = 6, GROUPS = 8, WANTED = 9 };

typedef enum { SHAPE_GROUPED, SHAPE_SMALL, SHAPE_NARROWING, SHAPE_OTHER } ConvolutionShape;

/* Inductor's figures for how long each takes with channels last, where contiguous is 1. */
static const double relative_time[] = {1.358, 0.783, 0.725, 0.823};

typedef struct {
    int count, fx_node_count;
    bool any_on_gpu, any_dynamic, any_grouped, any_narrowing, any_large;
    double work, work_if_channels_last;
} Survey;

static Datum datum_of(const Lowerer *l, ValueId value)
{
    return value_table_get(l->lowered->values, value);
}

static bool is_operator(const Graph *graph, NodeId node, const char *op)
{
    return strcmp(node_op_name(graph, node), op) == 0;
}

static bool has_symbols(const Tensor *tensor)
{
    bool has = false;
    for (int i = 0; i < tensor->rank; i++)
        has |= tensor->sizes[i].expr || tensor->strides[i].expr;
    return has;
}

static void survey_convolution(const Lowerer *l, NodeId node, int first, Survey *survey)
{
    const Graph *graph = l->graph;
    if (node_input_count(graph, node) <= first + GROUPS || !node_output_count(graph, node))
        return;
    Datum input = datum_of(l, node_input(graph, node, first + INPUT)),
          weight = datum_of(l, node_input(graph, node, first + WEIGHT)),
          groups = datum_of(l, node_input(graph, node, first + GROUPS)),
          transposed = datum_of(l, node_input(graph, node, first + TRANSPOSED)),
          output = datum_of(l, first ? node_input(graph, node, 0) : node_output(graph, node, 0));
    if (input.kind != DATUM_TENSOR || weight.kind != DATUM_TENSOR || output.kind != DATUM_TENSOR ||
        weight.tensor->rank < 3)
        return;
    const Size *sizes = weight.tensor->sizes;
    int64_t outputs = size_hint(sizes[0]), inputs = size_hint(sizes[1]);
    bool is_grouped = groups.kind == DATUM_INT && size_hint(groups.integer) > 1 && inputs > 1,
         is_small = outputs <= 64 && inputs <= 64,
         is_narrowing = outputs <= inputs / 2 && size_hint(sizes[2]) > 1;
    ConvolutionShape shape = is_grouped     ? SHAPE_GROUPED
                             : is_small     ? SHAPE_SMALL
                             : is_narrowing ? SHAPE_NARROWING
                                            : SHAPE_OTHER;
    bool is_transposed = transposed.kind == DATUM_BOOL && transposed.integer.value;
    double work = (double)size_hint(tensor_numel(is_transposed ? input.tensor : output.tensor)) *
                  (double)size_hint(tensor_numel(weight.tensor)) / (double)MAX(outputs, 1);
    survey->count++;
    survey->any_on_gpu |= !device_is_cpu(input.tensor->device);
    survey->any_dynamic |= has_symbols(input.tensor) || has_symbols(weight.tensor);
    survey->any_grouped |= is_grouped;
    survey->any_narrowing |= is_narrowing;
    survey->any_large |= !is_small;
    survey->work += work;
    survey->work_if_channels_last += work * relative_time[shape];
}

static bool is_argument_only(const Graph *graph, NodeId node)
{
    OpKind kind = node_kind(graph, node);
    return kind == PRIM_CONSTANT || kind == PRIM_LIST_CONSTRUCT;
}

static Survey survey_graph(const Lowerer *l, bool counts_gradients)
{
    const Graph *graph = l->graph;
    Survey survey = {.fx_node_count = block_parameter_count(graph, graph->root) + 1};
    FOR_EACH_NODE (node, graph, graph->root) {
        survey.fx_node_count += !is_argument_only(graph, node);
        FOR_EACH_OUTPUT (value, graph, node)
            survey.fx_node_count +=
                node_output_count(graph, node) > 1 && value_use_count(graph, value);
        if (is_operator(graph, node, "aten::convolution"))
            survey_convolution(l, node, 0, &survey);
        else if (is_operator(graph, node, "aten::convolution_backward") && counts_gradients)
            survey_convolution(l, node, 1, &survey);
    }
    return survey;
}

static bool is_inference(const Lowerer *l)
{
    return !l->lowered->is_backward && !graph_takes_primals(l->graph);
}

static bool channels_last_pays(const Lowerer *l, bool counts_gradients)
{
    enum { NODES_PER_CONVOLUTION = 300 };
    if (!l->config.layout_optimization || l->config.force_layout_optimization)
        return l->config.layout_optimization;
    Survey survey = survey_graph(l, counts_gradients);
    if (!survey.any_on_gpu)
        return survey.count > 0;
    if (survey.fx_node_count / NODES_PER_CONVOLUTION >= survey.count || survey.any_dynamic)
        return false;
    return is_inference(l) ? survey.work_if_channels_last <= survey.work
                           : survey.any_large && !survey.any_grouped && !survey.any_narrowing;
}

static bool feeds_preferring_node(const Lowerer *l, ValueId value, IdList *users)
{
    users->count = 0;
    fx_value_users(l->graph, value, users);
    bool feeds = false;
    FOR_EACH (user, users)
        feeds |= l->traits[*user].prefers_channels_last;
    return feeds;
}

static void spread_to_users(Lowerer *l, ValueId value, IdList *users)
{
    users->count = 0;
    fx_value_users(l->graph, value, users);
    FOR_EACH (user, users)
        l->traits[*user].prefers_channels_last |= !is_operator(l->graph, *user, "aten::bmm");
}

/* All that leads to a convolution prefers channels last, and so does all that follows from those
 * nodes before the last convolution. A bmm stops both. */
static void spread_preference(Lowerer *l)
{
    const Graph *graph = l->graph;
    IdList users = {0}, inputs = {0};
    NodeId last = 0;
    FOR_EACH_NODE_REVERSED (node, graph, graph->root) {
        bool *prefers = &l->traits[node].prefers_channels_last;
        *prefers = is_operator(graph, node, "aten::convolution");
        last = last || !*prefers ? last : node;
        if (is_argument_only(graph, node) || is_operator(graph, node, "aten::bmm"))
            continue;
        FOR_EACH_OUTPUT (value, graph, node)
            *prefers = *prefers || feeds_preferring_node(l, value, &users);
    }
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        if (feeds_preferring_node(l, input, &users))
            vec_push(&inputs, input);
    }
    FOR_EACH (input, &inputs)
        spread_to_users(l, *input, &users);
    FOR_EACH_NODE (node, graph, graph->root) {
        if (!last || node == last)
            break;
        FOR_EACH_OUTPUT (value, graph, node) {
            if (l->traits[node].prefers_channels_last)
                spread_to_users(l, value, &users);
        }
    }
    vec_free(&users);
    vec_free(&inputs);
}

static bool is_reordered_image(const Tensor *tensor)
{
    return tensor->rank == 4 && tensor_is_channels_last(tensor) && !tensor_is_contiguous(tensor);
}

/* A tangent keeps the strides that it was traced with. */
static bool was_traced_in_channels_last(const Lowerer *l)
{
    bool was = false;
    FOR_EACH_OUTPUT (input, l->graph, block_head(l->graph, l->graph->root)) {
        Datum datum = datum_of(l, input);
        was |= value_is_tangent(l->graph, input) && datum.kind == DATUM_TENSOR &&
               is_reordered_image(datum.tensor);
    }
    return was;
}

/* Whether a convolution's input was a permute, and so in channels last by the user's own doing. */
static bool had_permuted_input(const Lowerer *l, NodeId gradients)
{
    const Graph *graph = l->graph;
    if (!is_operator(graph, gradients, "aten::convolution_backward") ||
        node_input_count(graph, gradients) < 2)
        return false;
    NodeId user = value_only_user(graph, node_output(graph, gradients, INPUT));
    return (user && is_operator(graph, user, "aten::permute")) ||
           is_operator(graph, value_node(graph, node_input(graph, gradients, 1 + INPUT)),
                       "aten::permute");
}

/* A backward graph is annotated again once the forward graph has chosen the layouts of what it
 * saves. Its results must still lie as they first did, which the text no longer shows. */
const Tensor *layout_promised(Lowerer *l, ValueId output, const Tensor *declared)
{
    if (!l->config.results_keep_eager_strides || !l->has_reordered_inputs ||
        !is_reordered_image(declared) || had_permuted_input(l, value_node(l->graph, output)))
        return declared;
    lowerer_note(
        l,
        "the network is assumed not to be in channels_last already, so its gradients are copied back to contiguous");
    return layout_new(l, declared->device, declared->dtype, tensor_size_list(declared));
}

void layouts_plan(Lowerer *l)
{
    l->has_reordered_inputs =
        l->lowered->is_backward && channels_last_pays(l, true) && !was_traced_in_channels_last(l);
    l->optimises_layout = channels_last_pays(l, l->config.layout_optimization_in_backward);
    if (l->optimises_layout)
        spread_preference(l);
}

static bool looks_channels_last(const Lowerer *l, const Lazy *x)
{
    return lazy_has_layout(x) && layout_suggests_channels_last(lazy_layout(l, x));
}

/* Without cuDNN, as for BFloat16 on an old GPU, gradients are contiguous whatever the inputs are.
 * The graph shows that where it has such a gradient of an input in channels last. */
static bool ignores_channels_last(const LoweringCall *call)
{
    Datum input = call_datum(call, 1 + INPUT);
    if (input.kind != DATUM_TENSOR || !is_reordered_image(input.tensor))
        return false;
    const Tensor *gradient = call_expected(call, call_expected(call, INPUT) ? INPUT : WEIGHT);
    return gradient && !tensor_is_channels_last(gradient);
}

/* The library answers in channels last if the input or the weight comes so. */
static Tensor *result_layout(Lowerer *l, const Lazy *input, const Lazy *weight, SizeList sizes)
{
    Tensor *layout = layout_new(l, input->device, input->dtype, sizes);
    bool has_no_kernel = input->dtype == DTYPE_DOUBLE && device_is_cuda(input->device);
    if ((looks_channels_last(l, input) || looks_channels_last(l, weight)) && !has_no_kernel)
        tensor_set_channels_last(layout);
    return layout;
}

/* Puts two tensors in channels last, or else in the order of a result. */
static void lay_out_pair(Lowerer *l, Lazy **first, Lazy **second, const Tensor *result)
{
    int order[LAZY_RANK_LIMIT];
    bool is_image = l->optimises_layout && result->rank == 4;
    if (is_image)
        channels_last_order(4, order);
    else
        stride_order(tensor_stride_list(result), order);
    StoredReason reason = is_image ? STORED_CHANNELS_LAST : STORED_CALL_STRIDES;
    *first = lazy_require_order(l, *first, order, false, reason);
    *second = lazy_require_order(l, *second, order, false, reason);
}

static LoweringCall in_eager_order(Lowerer *l, const LoweringCall *call)
{
    return l->optimises_layout ? *call : call_with_demand(l, call, demand_eager_order);
}

static bool lower_convolution(Lowerer *l, const LoweringCall *call)
{
    const Tensor *expected = call_expected(call, 0);
    int rank = call_tensor(call, WEIGHT)->sizes.count;
    if (!expected || rank < 3 || expected->rank != rank ||
        call_tensor(call, INPUT)->sizes.count != rank)
        return false;
    LoweringCall given = in_eager_order(l, call);
    Lazy *input = call_tensor(&given, INPUT), *weight = call_tensor(&given, WEIGHT),
         *bias = call_tensor(&given, BIAS);
    SizeList sizes = tensor_size_list(expected);
    lazy_store(l, input, STORED_CALL_INPUT);
    lazy_store(l, weight, STORED_CALL_INPUT);
    const Tensor *layout = result_layout(l, input, weight, sizes);
    lay_out_pair(l, &input, &weight, layout);
    if (l->optimises_layout && rank == 4)
        layout = result_layout(l, input, weight, sizes);

    /* cuDNN would add the bias in a kernel of its own, so Inductor does, where it may fuse. */
    bool adds_bias = bias && !device_is_cpu(input->device);
    Lazy *inputs[3] = {lazy_as_input(l, input, STORED_CALL_INPUT)};
    inputs[1] = lazy_as_input(l, weight, STORED_CALL_INPUT);
    inputs[2] = bias && !adds_bias ? lazy_as_input(l, bias, STORED_CALL_INPUT) : NULL;
    Lazy *result =
        extern_result(l, extern_add(l, call->op, input->device, inputs, 3), LAYOUT_FIXED, layout);
    lowerer_buffer(l, result->backing->buffer)->is_allocated_by_call = true;
    if (!adds_bias)
        return call_gives(call, result);
    while (bias->sizes.count < rank - 1)
        bias = lazy_unsqueeze(l, bias, bias->sizes.count);
    return call_gives(call, LAZY_APPLY(l, "aten::add", lazy_value(result), lazy_value(bias)));
}

static bool is_wanted(const LoweringCall *call, int gradient)
{
    Datum mask = call_datum(call, 1 + WANTED);
    return datum_has_items(mask) && gradient < mask.list->count &&
           mask.list->items[gradient].integer.value;
}

static bool lower_gradients(Lowerer *l, const LoweringCall *call)
{
    int rank = call_tensor(call, 0)->sizes.count;
    if (rank < 3 || call_tensor(call, 1 + INPUT)->sizes.count != rank ||
        call_tensor(call, 1 + WEIGHT)->sizes.count != rank || call->result_count != 3)
        return false;
    LazyValue *arguments;
    LoweringCall ordered = in_eager_order(l, call), given = call_copy(l, &ordered, &arguments);
    Lazy **gradient = &arguments[0].tensor, **input = &arguments[1 + INPUT].tensor,
         **weight = &arguments[1 + WEIGHT].tensor;
    lazy_store(l, *input, STORED_CALL_INPUT);
    lazy_store(l, *weight, STORED_CALL_INPUT);
    lazy_store(l, *gradient, STORED_CALL_INPUT);
    if ((l->optimises_layout && rank == 4) || !device_is_cuda((*input)->device) ||
        !l->config.layout_optimization_in_backward) {
        if (is_wanted(call, WEIGHT))
            lay_out_pair(l, input, gradient, result_layout(l, *input, *weight, (*weight)->sizes));
        if (is_wanted(call, INPUT))
            lay_out_pair(l, gradient, weight, result_layout(l, *input, *weight, (*input)->sizes));
    }
    for (int i = 0; i < 3; i++)
        arguments[i].tensor = lazy_as_input(l, arguments[i].tensor, STORED_CALL_INPUT);
    for (int i = 0; i < 3; i++)
        lazy_decide_layout(l, arguments[i].tensor);
    const Tensor *layouts[] = {result_layout(l, *input, *weight, (*input)->sizes),
                               result_layout(l, *input, *weight, (*weight)->sizes), NULL};
    extern_call(l, &given, l->optimises_layout && ignores_channels_last(call) ? NULL : layouts);
    return true;
}

const LoweringRow convolution_lowerings[] = {
    {"convolution", lower_convolution, "TT", WANTS_STORED_INPUTS | WANTS_EAGER_ORDER},
    {"convolution_backward", lower_gradients, "TTT", WANTS_STORED_INPUTS | WANTS_EAGER_ORDER},
    {0},
};
