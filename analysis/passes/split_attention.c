/* The fused layers of torch.nn become linear layers around scaled_dot_product_attention. */
#include <math.h>

#include "analysis/passes/split.h"

/* Queries, keys and values by batch, head, position and feature, and the pairs to leave out. */
typedef struct {
    ValueId parts[3];
    ValueId hidden; /* or none */
} Heads;

static ValueId given_mask(Builder builder)
{
    ValueId mask = split_argument(builder, "mask");
    return mask && value_type(builder.graph, mask)->kind != TYPE_NONE ? mask : 0;
}

static bool is_splittable(Builder builder)
{
    const Graph *graph = builder.graph;
    const TensorType *type = &value_type(graph, node_input(graph, builder.origin, 0))->tensor;
    ValueId mask = given_mask(builder), kind = split_argument(builder, "mask_type");
    return type->dtype == DTYPE_FLOAT && type->rank == 3 &&
           (!mask || (value_is_tensor(graph, mask) && value_type(graph, mask)->tensor.rank >= 0 &&
                      (!kind || value_is_constant(graph, kind))));
}

static ValueId hidden_pairs(Builder builder)
{
    ValueId mask = given_mask(builder), kind = split_argument(builder, "mask_type");
    if (!mask)
        return 0;
    bool marks_padding = value_type(builder.graph, mask)->tensor.rank == 2 && kind &&
                         value_is_number(builder.graph, kind, 1);
    if (marks_padding)
        mask = build_unsqueeze(builder, build_unsqueeze(builder, mask, 1), 1);
    return build_cast(builder, mask, DTYPE_BOOL);
}

static ValueId apply_layer(Builder builder, ValueId in, const char *weight, const char *bias)
{
    return BUILD_TENSOR(builder, "aten::linear", in, split_argument(builder, weight),
                        split_argument(builder, bias));
}

/* In self-attention the three products are the same, and cse leaves one. */
static Heads project(Builder builder, const ValueId inputs[3])
{
    Heads heads = {.hidden = hidden_pairs(builder)};
    ValueId two = build_int(builder, 2), three = build_int(builder, 3);
    ValueId sizes = build_list(
        builder, TYPE_INT,
        (ValueId[]){three, split_argument(builder, "num_head"), build_int(builder, -1), 0});
    for (int i = 0; i < 3; i++) {
        ValueId all = apply_layer(builder, inputs[i], "qkv_weight", "qkv_bias");
        all = BUILD_TENSOR(builder, "aten::unflatten", all, two, sizes);
        ValueId part = BUILD_TENSOR(builder, "aten::select", all, two, build_int(builder, i));
        heads.parts[i] = build_transpose(builder, part, 1, 2);
    }
    return heads;
}

static ValueId attend(Builder builder, const Heads *heads)
{
    ValueId mask = heads->hidden ? BUILD_TENSOR(builder, "aten::logical_not", heads->hidden) : 0;
    ValueId out = BUILD_TENSOR(builder, "aten::scaled_dot_product_attention", heads->parts[0],
                               heads->parts[1], heads->parts[2], mask);
    out = build_transpose(builder, out, 1, 2);
    out = BUILD_TENSOR(builder, "aten::flatten", out, build_int(builder, 2));
    return apply_layer(builder, out, "proj_weight", "proj_bias");
}

static ValueId hide(Builder builder, const Heads *heads, ValueId pairs, double filling)
{
    return heads->hidden ? BUILD_TENSOR(builder, "aten::masked_fill", pairs, heads->hidden,
                                        build_constant(builder, datum_float(filling), NULL))
                         : pairs;
}

static ValueId weigh(Builder builder, const Heads *heads, bool averages)
{
    ValueId root = BUILD(builder, "aten::sqrt", type_basic(builder.graph->context, TYPE_FLOAT),
                         build_size(builder, heads->parts[0], 3));
    ValueId scores = BUILD_TENSOR(builder, "aten::matmul", heads->parts[0],
                                  build_transpose(builder, heads->parts[1], 2, 3));
    scores = hide(builder, heads, BUILD_TENSOR(builder, "aten::div", scores, root), -INFINITY);
    ValueId weights = BUILD_TENSOR(builder, "aten::softmax", scores, build_int(builder, 3));
    weights = hide(builder, heads, weights, 0); /* a row with all hidden would be NaN */
    return averages
               ? BUILD_TENSOR(builder, "aten::mean", weights,
                              build_list(builder, TYPE_INT, (ValueId[]){build_int(builder, 1), 0}))
               : weights;
}

/* False unless it is a constant. These flags are true when left out. */
static bool read_flag(Builder builder, const char *name, int64_t *flag)
{
    *flag = true;
    ValueId given = split_argument(builder, name);
    return !given || value_constant_int(builder.graph, given, flag);
}

ValueId split_multi_head(Builder builder, const Overload *overload)
{
    Graph *graph = builder.graph;
    if (overload->row->rule != RULE_MULTI_HEAD || !is_splittable(builder))
        return 0;
    ValueId weights = node_output(graph, builder.origin, 1);
    int64_t is_needed = false, averages = false;
    if (value_use_count(graph, weights) &&
        !(read_flag(builder, "need_weights", &is_needed) && is_needed &&
          read_flag(builder, "average_attn_weights", &averages)))
        return 0;
    Heads heads = project(builder, (ValueId[]){split_argument(builder, "query"),
                                               split_argument(builder, "key"),
                                               split_argument(builder, "value")});
    if (is_needed)
        value_replace_uses(graph, weights, weigh(builder, &heads, averages));
    return attend(builder, &heads);
}

static ValueId normalize(Builder builder, ValueId in, int block)
{
    ValueId row =
        build_list(builder, TYPE_INT, (ValueId[]){split_argument(builder, "embed_dim"), 0});
    return BUILD_TENSOR(builder, "aten::layer_norm", in, row,
                        split_argument(builder, block ? "norm_weight_2" : "norm_weight_1"),
                        split_argument(builder, block ? "norm_bias_2" : "norm_bias_1"),
                        split_argument(builder, "eps"));
}

static ValueId attend_to_self(Builder builder, ValueId in)
{
    Heads heads = project(builder, (ValueId[]){in, in, in});
    return attend(builder, &heads);
}

static ValueId feed_forward(Builder builder, ValueId in, bool uses_gelu)
{
    ValueId hidden = apply_layer(builder, in, "ffn_weight_1", "ffn_bias_1");
    hidden = BUILD_TENSOR(builder, uses_gelu ? "aten::gelu" : "aten::relu", hidden);
    return apply_layer(builder, hidden, "ffn_weight_2", "ffn_bias_2");
}

/* Two residual blocks, each with a layer norm before or after it. */
ValueId split_encoder_layer(Builder builder, const Overload *overload)
{
    int64_t uses_gelu, norm_first;
    if (!overload_is(overload, "_transformer_encoder_layer_fwd") || !is_splittable(builder) ||
        !read_flag(builder, "use_gelu", &uses_gelu) ||
        !read_flag(builder, "norm_first", &norm_first))
        return 0;
    ValueId state = split_argument(builder, "self");
    for (int block = 0; block < 2; block++) {
        ValueId in = norm_first ? normalize(builder, state, block) : state;
        ValueId change = block ? feed_forward(builder, in, uses_gelu) : attend_to_self(builder, in);
        state = BUILD_TENSOR(builder, "aten::add", state, change, build_int(builder, 1));
        state = norm_first ? state : normalize(builder, state, block);
    }
    return state;
}
