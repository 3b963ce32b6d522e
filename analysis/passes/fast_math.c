/* Marks the operators whose exp, tanh or erf may be a shorter formula. codegen/loops/expand.c has
 * those. It also marks the products that a GPU may do in TF32. */
#include "analysis/compile/compilation.h"
#include "analysis/compile/inductor_config.h"
#include "ir/work.h"

static bool has_approximation(const Formula *formula)
{
    bool found =
        formula->op == FORMULA_EXP || formula->op == FORMULA_TANH || formula->op == FORMULA_ERF;
    for (int i = 0; i < formula_op_arity(formula->op); i++)
        found |= has_approximation(formula->operands[i]);
    return found;
}

static void allow_tf32(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        if (overload && overload_work(overload) == WORK_PRODUCT &&
            value_type(graph, node_output(graph, node, 0))->tensor.dtype == DTYPE_FLOAT) {
            node_set_attribute(graph, node, "tf32", literal_int(graph->context, 1));
            compilation_report(compilation, node, "a GPU may round its factors to TF32");
        }
    }
}

bool pass_fast_math(Compilation *compilation)
{
    Graph *graph = compilation->graph;
    if (inductor_config(compilation_settings(compilation)).allow_tf32)
        allow_tf32(compilation);
    if (!compilation_settings(compilation)->fast_math)
        return true;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        const Overload *overload = node_overload(graph, node);
        if (!overload || !overload_work(overload) || !node_output_count(graph, node) ||
            value_type(graph, node_output(graph, node, 0))->tensor.dtype == DTYPE_DOUBLE)
            continue;
        if (overload->formula ? has_approximation(overload->formula)
                              : overload->row->lowering == LOWER_SOFTMAX) {
            node_set_attribute(graph, node, "approximate", literal_int(graph->context, 1));
            compilation_report(compilation, node,
                               "its exp, tanh or erf has a relative error of up to 1e-4");
            context_note(graph->context, &compilation->notes, FAST_MATH_NOTE);
        }
    }
    return true;
}
