#include "analysis/fusion/differentiable.h"

#include "analysis/graph/effects.h"
#include "analysis/graph/name_list.h"

/* In strcmp's order. */
static const Gradient gradients[] = {
    {"_autocast_to_full_precision"},
    {"_autocast_to_reduced_precision"},
    {"abs", SAVES_0},
    {"acos", SAVES_0},
    {"adaptive_avg_pool1d", SAVES_0},
    {"adaptive_avg_pool2d", SAVES_0},
    {"adaptive_avg_pool3d", SAVES_0},
    {"add", 0, "T.."},
    {"addcmul", SAVES_1 | SAVES_2},
    {"addmm", SAVES_1 | SAVES_2},
    {"asin", SAVES_0},
    {"atan", SAVES_0},
    {"avg_pool2d", SAVES_0},
    {"batch_norm", SAVES_0 | SAVES_1, NULL, "aten::_batch_norm_impl_index", "TTTn"},
    {"bmm", SAVES_0 | SAVES_1},
    {"cat"},
    {"ceil"},
    {"clamp", SAVES_0 | SAVES_1 | SAVES_2},
    {"contiguous"},
    {"cos", SAVES_0},
    {"cosh", SAVES_0},
    {"div", SAVES_SELF_IF_PAIRED | SAVES_1, "T. T.n"},
    {"dot", SAVES_0 | SAVES_1},
    {"dropout", 0, NULL, "aten::native_dropout", "T"},
    {"embedding", SAVES_1},
    {"eq", 0, "Tn"},
    {"erf", SAVES_0},
    {"erfc", SAVES_0},
    {"exp", SAVES_RESULT},
    {"expand"},
    {"expand_as"},
    {"expm1", SAVES_RESULT},
    {"floor"},
    {"fmod", 0, "Tn"},
    {"frac"},
    {"ge", 0, "Tn"},
    {"gelu", SAVES_0},
    {"gt", 0, "Tn"},
    {"hardshrink", SAVES_0},
    {"hardsigmoid", SAVES_0},
    {"hardswish", SAVES_0 | SAVES_RESULT},
    {"hardtanh", SAVES_0},
    {"layer_norm", SAVES_0 | SAVES_2, NULL, "aten::native_layer_norm", "TT", true},
    {"le", 0, "Tn"},
    {"leaky_relu", SAVES_0 | SAVES_RESULT},
    {"lerp", SAVES_0 | SAVES_1 | SAVES_2},
    {"linear", SAVES_0 | SAVES_1},
    {"log", SAVES_0},
    {"log10", SAVES_0},
    {"log1p", SAVES_0},
    {"log2", SAVES_0},
    {"log_softmax", SAVES_0 | SAVES_RESULT},
    {"logsumexp", SAVES_0 | SAVES_RESULT},
    {"lt", 0, "Tn"},
    {"matmul", SAVES_0 | SAVES_1},
    {"max", SAVES_0 | SAVES_1, "TT"},
    {"max_pool2d", SAVES_0, NULL, "aten::max_pool2d_with_indices", "T"},
    {"max_pool2d_with_indices", SAVES_0},
    {"mean"},
    {"meshgrid", 0, "."},
    {"min", SAVES_0 | SAVES_1, "TT"},
    {"mm", SAVES_0 | SAVES_1},
    {"mul", SAVES_SELF_IF_PAIRED | SAVES_1, "T."},
    {"mv", SAVES_0 | SAVES_1},
    {"native_batch_norm", SAVES_0 | SAVES_1 | SAVES_2},
    {"ne", 0, "Tn"},
    {"neg"},
    {"nll_loss", SAVES_0 | SAVES_1 | SAVES_2, NULL, "aten::nll_loss_forward", "T"},
    {"nonzero"},
    {"permute"},
    {"pow", SAVES_0 | SAVES_1},
    {"reciprocal", SAVES_RESULT},
    {"relu", SAVES_RESULT},
    {"relu6", SAVES_RESULT},
    {"remainder", 0, "Tn"},
    {"reshape"},
    {"round", 0, "."},
    {"rsqrt", SAVES_RESULT},
    {"rsub", 0, "Tn."},
    {"sigmoid", SAVES_RESULT},
    {"silu", SAVES_0},
    {"sin", SAVES_0},
    {"sinh", SAVES_0},
    {"softmax", SAVES_0 | SAVES_RESULT},
    {"softplus", SAVES_RESULT},
    {"split"},
    {"split_with_sizes"},
    {"sqrt", SAVES_RESULT},
    {"squeeze", 0, "T Tn"},
    {"stack"},
    {"std", SAVES_0 | SAVES_RESULT},
    {"sub", 0, "T.."},
    {"t"},
    {"tan", SAVES_RESULT},
    {"tanh", SAVES_RESULT},
    {"threshold", SAVES_0},
    {"to", 0, "TD..."},
    {"transpose"},
    {"trunc"},
    {"type_as"},
    {"unbind"},
    {"unsqueeze"},
    {"var", SAVES_0},
    {"view"},
    {"where", SAVES_0, "TTT"},
};

static char letter_of(const Type *type)
{
    static const char letters[TYPE_NAMED + 1] = {
        [TYPE_TENSOR] = 'T', [TYPE_DEVICE] = 'D', [TYPE_LIST] = 'L'};
    return letters[type->kind] ? letters[type->kind] : 'n';
}

static bool has_a_form(const Graph *graph, NodeId node, const char *forms)
{
    for (int length = 0; *(forms += strspn(forms, " ")); forms += length) {
        length = (int)strcspn(forms, " ");
        bool fits = length == node_input_count(graph, node);
        for (int i = 0; fits && i < length; i++)
            fits = forms[i] == '.' ||
                   forms[i] == letter_of(value_type(graph, node_input(graph, node, i)));
        if (fits)
            return true;
    }
    return false;
}

const Gradient *node_gradient(const Graph *graph, NodeId node)
{
    const Gradient *gradient = NAME_LIST_FIND(gradients, graph_node(graph, node)->op);
    if (!gradient || !node_overload(graph, node) || !node_output_count(graph, node) ||
        !type_holds_tensors(value_type(graph, node_output(graph, node, 0))) ||
        node_written_input(graph, node) ||
        (gradient->forms && !has_a_form(graph, node, gradient->forms)))
        return NULL;
    /* Dropout has one only while it is known to train. */
    ValueId train = node_argument(graph, node, "train");
    return !train || value_is_number(graph, train, 1) ? gradient : NULL;
}

bool node_is_differentiable(const Graph *graph, NodeId node)
{
    return node_kind(graph, node) == PRIM_CONSTANT_CHUNK || node_gradient(graph, node);
}

const Operator *gradient_stood_in_for(Context *context, const Operator *op)
{
    for (int i = 0; i < COUNT_OF(gradients); i++) {
        if (gradients[i].stand_in && strcmp(gradients[i].stand_in, op->name) == 0)
            return operator_named(context, context_printf(context, "aten::%s", gradients[i].name));
    }
    return NULL;
}
