/* Says operators with others. The three passes here differ in which rows of decompositions.def they
 * apply. native's also applies those of the operator table, whose operators have no lowering. */
#include "analysis/compile/compilation.h"
#include "analysis/passes/pair_complex.h"
#include "analysis/passes/split.h"

typedef struct {
    enum Purpose { TORCHSCRIPT, LEGACY_NORMS, NATIVE } purpose;
    const char *op, *condition, *text, *remark;
    bool changes_layout, gives_all, needs_cpu_library, needs_library;
    bool counts_from_end; /* its causal mask does, and so is the library's only if it is square */
} Row;

/* clang-format off */
static const Row rows[] = {
#include "analysis/passes/decompositions.def"
};
/* clang-format on */

typedef struct {
    Compilation *compilation;
    enum Purpose purpose;
    bool keeps_layouts;
    NodeId first;                        /* the nodes before it are left alone */
    const Operator *ops[COUNT_OF(rows)]; /* of the rows that it applies */
} Decomposer;

/* The overload of a node that gives all its results, and writes to no argument. */
static const Overload *plain_overload(const Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    return overload && overload->written < 0 &&
                   node_output_count(graph, node) == overload->result_count
               ? overload
               : NULL;
}

static bool has_square_scores(const Graph *graph, NodeId node)
{
    const TensorType *query = &value_type(graph, node_argument(graph, node, "query"))->tensor,
                     *key = &value_type(graph, node_argument(graph, node, "key"))->tensor;
    return query->sizes && key->sizes && query->rank == 4 && key->rank == 4 &&
           query->sizes[2] == key->sizes[2];
}

static bool applies(const Row *row, const Graph *graph, NodeId node)
{
    for (int i = 1; !row->gives_all && i < node_output_count(graph, node); i++) {
        if (value_use_count(graph, node_output(graph, node, i)))
            return false;
    }
    return plain_overload(graph, node) && decomposition_holds(graph, node, row->condition) &&
           (!row->counts_from_end || decomposition_holds(graph, node, "is_causal == False") ||
            has_square_scores(graph, node));
}

bool split_replaces(const Graph *graph, NodeId node)
{
    for (const Row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (row->purpose == NATIVE && strcmp(row->op, node_op_name(graph, node)) == 0 &&
            applies(row, graph, node))
            return true;
    }
    return false;
}

/* The legacy fuser asks for devices and ranks, and no pass that would find them comes after. */
static void give_coarse_types(Graph *graph, NodeId norm, NodeId first)
{
    TensorType type = value_type(graph, node_input(graph, norm, 0))->tensor;
    graph_value(graph, node_output(graph, norm, 0))->type = type_coarse(graph->context, &type);
    for (NodeId node = first; node < graph->nodes.count; node++) {
        ValueId result = node_output(graph, node, 0);
        if (!value_is_tensor(graph, result))
            continue;
        int rank = value_type(graph, node_input(graph, node, 0))->tensor.rank;
        bool is_vector = rank == RANK_UNKNOWN && node_kind(graph, norm) == ATEN_BATCH_NORM;
        type.rank = (is_vector ? 1 : rank) + (node_kind(graph, node) == ATEN_UNSQUEEZE);
        graph_value(graph, result)->type = type_coarse(graph->context, &type);
    }
}

static bool is_left_to_library(const Compilation *compilation, const Overload *overload)
{
    return overload->row->decomposition && overload->row->lowering &&
           !compilation->job.lacks_cpu_library;
}

/* Gives how many results it has built. */
static int expand_for_kernels(const Decomposer *decomposer, Builder builder, ValueId *results,
                              const char **remark)
{
    const Overload *overload = node_overload(builder.graph, builder.origin);
    *remark = "it is spelled out with the operators of its decomposition";
    if (!plain_overload(builder.graph, builder.origin) ||
        is_left_to_library(decomposer->compilation, overload))
        return 0;
    const OpRow *row = overload->row;
    if (row->decomposition)
        return decomposition_of_row(builder, overload, results);
    if (row->expander && !decomposer->keeps_layouts) {
        *remark = row->expander == EXPAND_EINSUM
                      ? "it is spelled out as products of views"
                      : "it becomes a loop over the steps of the sequence";
        return split_function(row)(builder, overload, results);
    }
    return 0;
}

static bool has_mask(const Graph *graph, NodeId node)
{
    ValueId list = node_argument(graph, node, "indices");
    NodeId items = list ? value_made_by(graph, list, PRIM_LIST_CONSTRUCT) : 0;
    for (int i = 0; items && i < node_input_count(graph, items); i++) {
        Dtype dtype = value_type(graph, node_input(graph, items, i))->tensor.dtype;
        if (dtype == DTYPE_BOOL || dtype == DTYPE_BYTE)
            return true;
    }
    return false;
}

/* An in-place or out= form that no kernel can write directly becomes its plain form and a copy.
 * Gives the node that now does the work. */
static NodeId part_from_write(Graph *graph, NodeId node)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || !overload_writes_elements(overload, NULL) ||
        node_output_count(graph, node) != 1 ||
        !(overload_work(overload) || split_function(overload->row)) ||
        (overload_works_in_place(overload) && !has_mask(graph, node)))
        return node;
    Builder builder = builder_before(graph, node);
    const Operator *op = graph_node(graph, node)->op;
    ValueId inputs[PARAMETER_LIMIT + 1] = {0}, target = node_input(graph, node, overload->written);
    for (int i = 0; i < node_input_count(graph, node) - (overload->written > 0); i++)
        inputs[i] = node_input(graph, node, i);
    ValueId plain = build_op(builder, (overload->written ? op : op->out_of_place)->name,
                             value_type(graph, node_output(graph, node, 0)), inputs);
    ValueId written = overload->written /* an out= form may resize its target */
                          ? BUILD_TENSOR(builder, "aten::clone", plain,
                                         build_constant(builder, datum_none(), NULL), target)
                          : BUILD_TENSOR(builder, "aten::copy_", target, plain);
    node_hand_over(graph, node, &written, 1);
    return value_node(graph, plain);
}

static void visit(Graph *graph, NodeId node, void *state)
{
    const Decomposer *decomposer = state;
    if (node < decomposer->first)
        return;
    if (decomposer->purpose == NATIVE)
        node = part_from_write(graph, node);
    Builder builder = builder_before(graph, node);
    NodeId first = graph->nodes.count;
    ValueId results[RESULT_LIMIT] = {0};
    const char *remark = NULL;
    int count = 0;
    for (int i = 0; !count && i < COUNT_OF(rows); i++) {
        if (decomposer->ops[i] != graph_node(graph, node)->op || !applies(&rows[i], graph, node))
            continue;
        count = decomposition_build(builder, (Decomposed){node_overload(graph, node), true},
                                    rows[i].text, results);
        remark = rows[i].remark;
    }
    if (!count && decomposer->purpose == NATIVE)
        count = expand_for_kernels(decomposer, builder, results, &remark);
    if (!count)
        return;
    if (decomposer->purpose == LEGACY_NORMS)
        give_coarse_types(graph, node, first);
    if (remark)
        compilation_report(decomposer->compilation, node, remark);
    node_hand_over(graph, node, results, count);
}

static bool decompose(Compilation *compilation, enum Purpose purpose, bool keeps_layouts,
                      NodeId first)
{
    Graph *graph = compilation->graph;
    Decomposer decomposer = {compilation, purpose, keeps_layouts, first};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].purpose == purpose && !(keeps_layouts && rows[i].changes_layout) &&
            !(compilation->job.lacks_cpu_library && rows[i].needs_cpu_library) &&
            !(compilation->job.lacks_library && rows[i].needs_library))
            decomposer.ops[i] = operator_named(graph->context, rows[i].op);
    }
    rewrite_each(graph, graph->root, visit, &decomposer);
    return true;
}

bool pass_decompose(Compilation *compilation)
{
    return decompose(compilation, TORCHSCRIPT, false, 0);
}

bool pass_decompose_norms(Compilation *compilation)
{
    return decompose(compilation, LEGACY_NORMS, false, 0);
}

static bool is_type_question(const Overload *overload)
{
    TensorType any = {.dtype = DTYPE_FLOAT, .device = DEVICE_CPU};
    return overload->row->rule == RULE_PROPERTY &&
           type_property(overload->row->property, &any).kind;
}

/* What a decomposition builds has no types yet, and some of it cannot go on without them. */
static bool needs_types(const Graph *graph, NodeId first)
{
    for (NodeId node = first; node < graph->nodes.count; node++) {
        const Overload *overload = node_block(graph, node) ? node_overload(graph, node) : NULL;
        if (overload && (is_type_question(overload) || split_function(overload->row)))
            return true;
    }
    return false;
}

static void answer_type_question(Graph *graph, NodeId node, void *state)
{
    const Overload *overload = node >= *(NodeId *)state ? node_overload(graph, node) : NULL;
    if (!overload || !is_type_question(overload))
        return;
    Datum answer = type_property(overload->row->property,
                                 &value_type(graph, node_input(graph, node, 0))->tensor);
    if (answer.kind)
        node_replace(graph, node, build_constant(builder_before(graph, node), answer, NULL));
}

bool pass_split_composites(Compilation *compilation)
{
    Aliases aliases;
    aliases_analyse(&aliases, compilation->graph, ALIASES_ACTUAL);
    bool keeps_layouts = alias_writes_hang_on_layout(&aliases);
    aliases_free(&aliases);
    Graph *graph = compilation->graph;
    for (NodeId first = 0, next;; first = next) {
        next = graph->nodes.count;
        decompose(compilation, NATIVE, keeps_layouts, first);
        if (!needs_types(graph, next))
            return pair_complex(compilation);
        if (!pass_infer_types(compilation))
            return false;
        rewrite_each(graph, graph->root, answer_type_question, &next);
    }
}

static void expand_unlowered(Graph *graph, NodeId node, void *state)
{
    node = part_from_write(graph, node);
    const Overload *overload = plain_overload(graph, node);
    ValueId results[RESULT_LIMIT];
    if (!overload || overload->row->reference == REF_EINSUM || /* which may change a layout */
        is_left_to_library(state, overload))
        return;
    const OpRow *row = overload->row;
    Builder builder = builder_before(graph, node);
    int count = row->decomposition ? decomposition_build(builder, (Decomposed){overload},
                                                         row->decomposition, results)
                : row->expander    ? split_function(row)(builder, overload, results)
                                   : 0;
    if (count)
        node_hand_over(graph, node, results, count);
}

void decompose_unlowered(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    rewrite_each(graph, graph->root, expand_unlowered, compilation);
    graph_name_values(graph);
}
