/* Convolutions run best with the channels innermost. PyTorch's own rules carry that layout on from
 * one to the next, so it is enough to convert the input of each that does not have it yet. */
#include "analysis/compile/compilation.h"
#include "analysis/eval/layout.h"
#include "analysis/graph/alias.h"
#include "analysis/graph/edit.h"
#include "analysis/graph/effects.h"
#include "ir/work.h"

enum { IMAGE_RANK = 4, CHANNELS = 1 };

static bool is_image(const Graph *graph, ValueId value)
{
    return value_is_tensor(graph, value) && value_type(graph, value)->tensor.rank == IMAGE_RANK;
}

/* A wrong answer costs only time: the library takes any layout. */
static bool passes_layout_on(const Graph *graph, NodeId node, const bool *is_converted)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || (overload->row->flags & OP_VIEW && overload->row->rule != RULE_SELF) ||
        !node_input_count(graph, node))
        return false;
    NodeId list = value_made_by(graph, node_input(graph, node, 0), PRIM_LIST_CONSTRUCT);
    FOR_EACH_INPUT (input, graph, list ? list : node) {
        if (is_image(graph, input))
            return is_converted[input] && overload->row->strides != STRIDES_CONTIGUOUS &&
                   overload->row->rule != RULE_ALONG;
    }
    return false;
}

/* How many of its first inputs are images that a 2-D convolution, or its weight's gradient, reads.
 */
static int count_convolved(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    LoweringKind kind = overload ? overload->row->lowering : LOWER_NONE;
    if (kind != LOWER_CONVOLUTION && kind != LOWER_WEIGHT_GRADIENT)
        return 0;
    int rank = value_type(graph, node_input(graph, node, 1))->tensor.rank;
    return rank != IMAGE_RANK && rank != RANK_UNKNOWN ? 0 : kind == LOWER_CONVOLUTION ? 1 : 2;
}

/* What a decomposition has built has no types yet. */
static bool lacks_ranks(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        for (int i = 0; i < count_convolved(graph, node); i++) {
            if (value_type(graph, node_input(graph, node, i))->tensor.rank == RANK_UNKNOWN)
                return true;
        }
    }
    return false;
}

/* A view of a tensor that is written cannot become a reshape, and so needs the layout that it had.
 */
static bool writes_need_layout(const Graph *graph)
{
    Aliases aliases;
    aliases_analyse(&aliases, graph, ALIASES_ACTUAL);
    bool needs = alias_writes_hang_on_layout(&aliases), *follows = NEW(bool, graph->values.count);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        bool is_after = count_convolved(graph, node) || node_block(graph, node) != graph->root ||
                        graph_node(graph, node)->first_block;
        FOR_EACH_INPUT (input, graph, node)
            is_after |= follows[input];
        FOR_EACH_OUTPUT (output, graph, node)
            follows[output] = is_after;
        needs |= node_is_foreign(graph, node) ||
                 (is_after && overload && overload->row->rule == RULE_VIEW &&
                  alias_touches_written(&aliases, node));
    }
    free(follows);
    aliases_free(&aliases);
    return needs;
}

/* A lone image that is a view of tokens has its channels innermost already, but its batch has a
 * stride by which PyTorch would give a convolution's result the other layout. */
static bool has_short_batch_stride(const TensorType *type)
{
    return type->sizes && type->strides && type->sizes[0] == 1 && type->strides[CHANNELS] == 1 &&
           type->strides[0] < type->strides[2];
}

static ValueId build_permute(Builder builder, ValueId image, const int64_t *order)
{
    return BUILD(builder, "aten::permute", type_basic(builder.graph->context, TYPE_TENSOR), image,
                 build_int_list(builder, order, IMAGE_RANK));
}

static void convert_input(Compilation *compilation, NodeId convolution, int place)
{
    Graph *graph = compilation->graph;
    Builder builder = builder_before(graph, convolution);
    ValueId image = node_input(graph, convolution, place);
    const Type *type = value_type(graph, image);
    if (has_short_batch_stride(&type->tensor)) {
        ValueId pixels = build_permute(builder, image, (int64_t[]){0, 2, 3, 1});
        pixels = BUILD(builder, "aten::reshape_as", value_type(graph, pixels), pixels, pixels);
        image = build_permute(builder, pixels, (int64_t[]){0, 3, 1, 2});
    }
    node_set_input(
        graph, convolution, place,
        BUILD(builder, "aten::contiguous", type, image, build_int(builder, FORMAT_CHANNELS_LAST)));
    compilation_report(compilation, convolution,
                       "its input is laid out with the channels innermost");
}

bool pass_channels_last(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (compilation_settings(compilation)->opt_level < 3)
        return true;
    if (lacks_ranks(graph) && !pass_infer_types(compilation))
        return false;
    const char *obstacle = graph_observes_layout(graph)
                               ? "its input keeps its layout, since the graph asks for strides"
                           : graph_writes_tensors(graph) && writes_need_layout(graph)
                               ? "its input keeps its layout, since the graph writes to a tensor"
                               : NULL;
    bool *is_converted = NEW(bool, graph->values.count);
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (!node_output_count(graph, node) || !is_image(graph, node_output(graph, node, 0)))
            continue;
        int count = count_convolved(graph, node);
        if (count && obstacle)
            compilation_report(compilation, node, obstacle);
        for (int i = 0; i < count && !obstacle; i++) {
            if (is_image(graph, node_input(graph, node, i)) &&
                !is_converted[node_input(graph, node, i)])
                convert_input(compilation, node, i);
        }
        const TensorType *type = &value_type(graph, node_output(graph, node, 0))->tensor;
        is_converted[node_output(graph, node, 0)] =
            count ? count == 1
                  : (type->strides && type->strides[CHANNELS] == 1 &&
                     !has_short_batch_stride(type)) ||
                        passes_layout_on(graph, node, is_converted);
    }
    free(is_converted);
    return true;
}
