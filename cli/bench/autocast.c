/* Autocast works above autograd, which then gives each gradient the dtype of its value. A traced
 * step has lost that link, so its backward pass goes by these rules instead: an operator's gradient
 * has that operator's policy, any other takes the widest of its arguments, and what the step
 * returns has the dtype that it had. */
#include "cli/bench/autocast.h"

#include "analysis/graph/training.h"
#include "ir/build.h"
#include "ir/text/fx_autocast.h"

typedef struct {
    Graph *graph;
    Dtype lower;
    const char *policies, *device; /* whose rules apply, and where the tensors say that they are */
} Mixer;

/* What the operators that have a policy are traced as, below autocast. */
static const char *const origins[][2] = {
    {"convolution", "conv2d"},
    {"_convolution", "conv2d"},
    {"_scaled_dot_product_flash_attention_for_cpu", "scaled_dot_product_attention"},
    {"nll_loss_forward", "nll_loss"},
    {"nll_loss2d_forward", "nll_loss2d"},
    {"_softmax", "softmax"},
    {"_log_softmax", "log_softmax"},
    {"native_group_norm", "group_norm"},
};

static AutocastPolicy find_policy(const Mixer *mixer, NodeId node)
{
    const char *name = graph_node(mixer->graph, node)->op->short_name;
    const char *ending = strstr(name, "_backward");
    name = ending ? context_intern(mixer->graph->context, name, (size_t)(ending - name)) : name;
    for (int i = 0; i < COUNT_OF(origins); i++)
        name = strcmp(name, origins[i][0]) == 0 ? origins[i][1] : name;
    return autocast_policy(mixer->policies, name);
}

static bool may_be_real(const Graph *graph, ValueId value)
{
    if (!value_is_tensor(graph, value))
        return false;
    Dtype dtype = value_type(graph, value)->tensor.dtype;
    return !dtype || dtype_is_floating(dtype);
}

/* With a tensor `beside` it, only if that has the dtype. */
static void cast_input(const Mixer *mixer, NodeId node, int index, Dtype dtype, ValueId beside)
{
    Graph *graph = mixer->graph;
    Builder at = builder_before(graph, node);
    ValueId input = node_input(graph, node, index);
    NodeId list = value_node(graph, input);
    if (node_kind(graph, list) == PRIM_LIST_CONSTRUCT && node_input_count(graph, list) &&
        may_be_real(graph, node_input(graph, list, 0))) {
        ValueMap copies = {0}; /* others may read the list as it is */
        list = node_copy(graph, node, graph, list, &copies);
        value_map_free(&copies);
        node_set_input(graph, node, index, node_output(graph, list, 0));
        for (int i = 0; i < node_input_count(graph, list); i++)
            cast_input(mixer, list, i, dtype, beside);
    }
    if (!may_be_real(graph, input))
        return;
    ValueId device = build_constant(at, (Datum){DATUM_DEVICE, .text = mixer->device}, NULL);
    ValueId code = build_int(at, dtype_code(dtype));
    beside = beside ? beside : build_constant(at, (Datum){DATUM_NONE}, NULL);
    node_set_input(
        graph, node, index,
        BUILD(at, "irscope::autocast", value_type(graph, input), input, device, code, beside));
}

/* Attention keeps its log-sum-exp as a Float in any precision. */
static void cast_inputs(const Mixer *mixer, NodeId node, const Overload *overload, Dtype dtype,
                        int beside)
{
    int count = MIN(node_input_count(mixer->graph, node), overload->parameter_count);
    for (int i = 0; i < count; i++) {
        if (i != beside && i != overload->written && i != overload_find(overload, "logsumexp"))
            cast_input(mixer, node, i, dtype,
                       beside < 0 ? 0 : node_input(mixer->graph, node, beside));
    }
}

static bool names_dtype(const Graph *graph, NodeId node)
{
    ValueId dtype = node_argument(graph, node, "dtype");
    return dtype && value_constant(graph, dtype).kind != DATUM_NONE;
}

static void apply_policy(const Mixer *mixer, NodeId node, bool is_backward)
{
    Graph *graph = mixer->graph;
    const Overload *overload = node_overload(graph, node);
    if (!overload)
        return;
    AutocastPolicy policy = overload->written < 0 ? find_policy(mixer, node) : POLICY_NONE;
    bool promotes =
        overload->row->rule == RULE_POINTWISE || graph_node(graph, node)->op->flags & OP_VIEW;
    if (policy == POLICY_LOWER || policy == POLICY_LOWER_IF_PRODUCT)
        cast_inputs(mixer, node, overload, mixer->lower, -1);
    if (policy == POLICY_FLOAT || (policy == POLICY_FLOAT_UNLESS_TOLD && !names_dtype(graph, node)))
        cast_inputs(mixer, node, overload, DTYPE_FLOAT, -1);
    if (policy != POLICY_WIDEST && (policy != POLICY_NONE || !is_backward || promotes))
        return;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        if (may_be_real(graph, node_input(graph, node, i)))
            cast_inputs(mixer, node, overload, DTYPE_FLOAT, i);
    }
}

static void restore_results(const Mixer *mixer, NodeId seam)
{
    Graph *graph = mixer->graph;
    NodeId tail = block_tail(graph, graph->root);
    for (int i = 0; i < node_input_count(graph, tail); i++) {
        ValueId result = node_input(graph, tail, i);
        if (!may_be_real(graph, result) || node_is_before(graph, value_node(graph, result), seam))
            continue;
        Dtype declared = value_type(graph, result)->tensor.dtype;
        cast_input(mixer, tail, i, declared ? declared : DTYPE_FLOAT, 0);
    }
}

/* What the graph declares or asserts of its reals is no longer so. */
static void forget_dtypes(Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        ValueId asserted = strcmp(node_op_name(graph, node), "aten::_assert_tensor_metadata") == 0
                               ? node_argument(graph, node, "dtype")
                               : 0;
        if (asserted)
            node_set_input(graph, node, overload_find(node_overload(graph, node), "dtype"),
                           build_constant(builder_before(graph, node), (Datum){DATUM_NONE}, NULL));
        FOR_EACH_OUTPUT (output, graph, node) {
            if (!node_overload(graph, node) || !may_be_real(graph, output))
                continue;
            TensorType type = value_type(graph, output)->tensor;
            type.dtype = DTYPE_UNKNOWN;
            graph_value(graph, output)->type = type_tensor(graph->context, &type);
        }
    }
}

static const char *find_device(const Program *program)
{
    const Call *call = program->calls.items;
    for (const Datum *each = call->arguments; each < call->arguments + call->count; each++) {
        if (each->kind == DATUM_TENSOR && device_is_cuda(each->tensor->device))
            return "cuda";
    }
    return "cpu";
}

void program_autocast(Program *program, Dtype lower, bool is_for_gpu)
{
    Graph *graph = program->graph;
    Mixer mixer = {graph, lower, is_for_gpu ? "cuda" : "cpu", find_device(program)};
    Training training = training_find(graph);
    NodeId seam =
        training.part == TRAINING_BACKWARD ? block_head(graph, graph->root) : training.seam;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true)
        apply_policy(&mixer, node, seam && !node_is_before(graph, node, seam));
    if (seam)
        restore_results(&mixer, seam);
    forget_dtypes(graph);
    graph_name_values(graph);
}
