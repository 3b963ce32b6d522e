/* The checks come in the order that serves the user, which is not PyTorch's: that an operator has
 * no code matters more than that it was never profiled. Any refusal is final, so the result is the
 * same. */
#include "analysis/fusion/nnc_rules.h"

#include "analysis/fusion/nnc_heavy.h"
#include "analysis/fusion/nnc_operators.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"

static const TensorType *tensor_of(const Graph *graph, ValueId value)
{
    return &value_type(graph, value)->tensor;
}

/* Applies a check to each tensor input, those in a list that is built for the node included. */
static Verdict check_tensor_inputs(const NncRules *rules, NodeId node,
                                   Verdict (*check)(const NncRules *, ValueId))
{
    const Graph *graph = rules->graph;
    FOR_EACH_INPUT (input, graph, node) {
        NodeId list = value_made_by(graph, input, PRIM_LIST_CONSTRUCT);
        Verdict verdict = value_is_tensor(graph, input) ? check(rules, input)
                          : list                        ? check_tensor_inputs(rules, list, check)
                                                        : allow();
        if (!verdict_allows(verdict))
            return verdict;
    }
    return allow();
}

/* NNC compiles for exact sizes and strides, so it must have seen every tensor. */
static Verdict check_seen(const NncRules *rules, ValueId value)
{
    const Type *type = value_type(rules->graph, value);
    if (type_is_complete(type))
        return allow();
    if (settings_executor(rules->settings) == EXECUTOR_LEGACY)
        return (Verdict){REASON_UNPROFILED,
                         "NNC needs exact sizes, and the legacy executor does not profile them",
                         value, 0, "fuser=legacy"};
    NodeId maker = value_node(rules->graph, value);
    if (node_batches_products(rules->graph, maker))
        return (Verdict){REASON_UNPROFILED,
                         "{value} lost its profile when {node} batched the matrix products", value,
                         maker};
    if (type->tensor.dtype || type->tensor.device || type->tensor.rank != RANK_UNKNOWN)
        return refuse(REASON_UNPROFILED,
                      "the shape, layout or dtype of {value} changed while it was profiled", value);
    return refuse(
        REASON_UNPROFILED,
        value_use_count(rules->graph, value)
            ? "{value} has no profile: the code that uses it did not run in the profiled call"
            : "{value} is never used, so it has no profile",
        value);
}

static Verdict check_profiled(const NncRules *rules, NodeId node)
{
    Verdict verdict = check_tensor_inputs(rules, node, check_seen);
    FOR_EACH_OUTPUT (output, rules->graph, node) {
        if (verdict_allows(verdict) && value_is_tensor(rules->graph, output))
            verdict = check_seen(rules, output);
    }
    return verdict;
}

/* It names no setting to try, since PyTorch's switch is of no use without LLVM. */
static const char cpu_refusal[] =
    "fusion is off on the CPU, as PyTorch's official wheels lack LLVM";

bool nnc_blames_cpu(Verdict verdict)
{
    return verdict.why == cpu_refusal;
}

static Verdict check_device(const NncRules *rules, ValueId value)
{
    Device device = tensor_of(rules->graph, value)->device;
    if (device_is_cpu(device) && !rules->settings->cpu_fusion)
        return refuse(REASON_FUSION_OFF, cpu_refusal, value);
    if (device_is_cuda(device) && !rules->settings->gpu_fusion)
        return (Verdict){REASON_FUSION_OFF, "fusion is off on GPUs", value, 0, "gpu_fusion=true"};
    if (!device)
        return check_seen(rules, value);
    if (!device_is_cpu(device) && !device_is_cuda(device))
        return refuse(REASON_DEVICE, "{value} is on {device}, where NNC does not run", value);
    return allow();
}

Verdict nnc_check_devices(const NncRules *rules, NodeId node)
{
    return check_tensor_inputs(rules, node, check_device);
}

Device nnc_node_device(const Graph *graph, NodeId node)
{
    if (node_kind(graph, node) == ATEN_CAT)
        node = value_node(graph, node_input(graph, node, 0));
    Device device = NULL;
    FOR_EACH_INPUT (input, graph, node) {
        Device other = value_is_tensor(graph, input) ? tensor_of(graph, input)->device : NULL;
        if (device && other && !device_equal(device, other))
            return NULL;
        device = other ? other : device;
    }
    return device;
}

static Verdict check_one_device(const NncRules *rules, NodeId node)
{
    if (nnc_node_device(rules->graph, node))
        return allow();
    return refuse(REASON_DEVICE, "its tensor inputs are not on one device", 0);
}

static Verdict check_dtypes(const NncRules *rules, NodeId node)
{
    const Graph *graph = rules->graph;
    OpKind kind = node_kind(graph, node);
    bool divides = kind == ATEN_FMOD || kind == ATEN_REMAINDER;
    bool shifts = kind == ATEN_LSHIFT || kind == ATEN_RSHIFT;
    FOR_EACH_INPUT (input, graph, node) {
        const TensorType *tensor = tensor_of(graph, input);
        bool is_tensor = value_is_tensor(graph, input);
        bool floating = is_tensor ? dtype_is_floating(tensor->dtype)
                                  : value_type(graph, input)->kind == TYPE_FLOAT;
        if (is_tensor &&
            (tensor->dtype == DTYPE_BYTE || dtype_class(tensor->dtype) >= CLASS_COMPLEX))
            return refuse(REASON_DTYPE, "{value} is {type}, a dtype that NNC does not take", input);
        if (is_tensor && tensor->dtype == DTYPE_HALF && device_is_cpu(tensor->device))
            return refuse(REASON_DTYPE, "{value} is {type}, and NNC takes no Half on the CPU",
                          input);
        if (!floating && (divides || (kind == ATEN_POW && is_tensor)))
            return refuse(REASON_DTYPE, "{value} is {type}, and NNC takes this on floats only",
                          input);
        if (floating && shifts)
            return refuse(REASON_DTYPE, "{value} is {type}, and NNC shifts integers only", input);
    }
    return allow();
}

/* From the input at `first` on. */
static Verdict check_constant_from(const Graph *graph, NodeId node, int first)
{
    for (int i = first; i < node_input_count(graph, node); i++) {
        if (!value_is_constant(graph, node_input(graph, node, i)))
            return refuse(REASON_NON_CONSTANT_ARGUMENT, "its argument {value} is not a constant",
                          node_input(graph, node, i));
    }
    return allow();
}

static Verdict check_cat(const Graph *graph, NodeId node)
{
    ValueId list = node_input(graph, node, 0);
    if (!value_made_by(graph, list, PRIM_LIST_CONSTRUCT))
        return refuse(REASON_NON_CONSTANT_ARGUMENT, "the length of {value} is not fixed", list);
    if (value_use_count(graph, list) != 1)
        return refuse(REASON_UNSUPPORTED_OP, "its list {value} is used elsewhere too", list);
    return check_constant_from(graph, node, 1);
}

static Verdict check_cast(const Graph *graph, NodeId node)
{
    const TensorType *from = tensor_of(graph, node_input(graph, node, 0));
    const TensorType *to = tensor_of(graph, node_output(graph, node, 0));
    if (!device_equal(from->device, to->device))
        return refuse(REASON_DEVICE, "it copies to another device", 0);
    if (value_is_number(graph, node_argument(graph, node, "pin_memory"), 1))
        return refuse(REASON_UNSUPPORTED_OP, "NNC cannot pin memory", 0);
    bool narrows = node_argument(graph, node, "cpu_dtype");
    if (node_kind(graph, node) != ATEN_TO && device_is_cpu(from->device) &&
        from->dtype != (narrows ? DTYPE_FLOAT : DTYPE_BFLOAT16))
        return refuse(REASON_DTYPE, "on the CPU, NNC autocasts only between Float and BFloat16",
                      node_input(graph, node, 0));
    return check_constant_from(graph, node, 1);
}

static Verdict check_heavy(const NncRules *rules, NodeId node)
{
    const Graph *graph = rules->graph;
    if (rules->dynamic || !device_is_cpu(nnc_node_device(graph, node)))
        return refuse(REASON_LIBRARY_CALL, "NNC takes it only on the CPU and for exact sizes", 0);
    if (node_kind(graph, node) != ATEN_MATMUL)
        return nnc_takes_convolution(graph, node) &&
                       verdict_allows(check_constant_from(graph, node, 3))
                   ? allow()
                   : refuse(REASON_LIBRARY_CALL,
                            "NNC takes only 3x3 depthwise and frozen channels-last convolutions",
                            0);
    return nnc_takes_product(graph, node)
               ? allow()
               : refuse(REASON_LIBRARY_CALL, "NNC takes only products of contiguous matrices", 0);
}

static Verdict check_particulars(const NncRules *rules, NodeId node)
{
    const Graph *graph = rules->graph;
    switch (node_kind(graph, node)) {
    case ATEN_CAT:
        return check_cat(graph, node);
    case ATEN_BATCH_NORM:
        return value_is_number(graph, node_argument(graph, node, "training"), 0)
                   ? allow()
                   : refuse(REASON_NON_CONSTANT_ARGUMENT, "`training` is not the constant False",
                            0);
    case ATEN_CONV2D:
    case ATEN_CONVOLUTION:
    case ATEN_MATMUL:
        return check_heavy(rules, node);
    case ATEN_ERF:
    case ATEN_ERFC:
        return device_is_cuda(nnc_node_device(graph, node))
                   ? allow()
                   : refuse(REASON_DEVICE, "NNC takes it on CUDA only: ATen's is faster on the CPU",
                            0);
    case ATEN_UNSQUEEZE:
        return check_constant_from(graph, node, 1);
    case PRIM_CONSTANT_CHUNK:
        return rules->dynamic
                   ? refuse(REASON_UNSUPPORTED_OP, "NNC takes chunk only for exact sizes", 0)
                   : allow();
    default:
        if (node_kind(graph, node) == ATEN_TO || node_argument(graph, node, "cpu_enabled"))
            return check_cast(graph, node);
        ValueId dtype = node_argument(graph, node, "dtype");
        return dtype ? check_constant_from(graph, node, node_input_count(graph, node) - 1)
                     : allow();
    }
}

Verdict nnc_check_node(const NncRules *rules, NodeId node)
{
    static Verdict (*const checks[])(const NncRules *, NodeId) = {
        check_profiled, nnc_check_devices, check_particulars, check_one_device, check_dtypes};
    Verdict verdict = nnc_check_operator(rules->graph, node, rules->settings);
    for (int i = 0; i < COUNT_OF(checks) && verdict_allows(verdict); i++)
        verdict = checks[i](rules, node);
    return verdict;
}
