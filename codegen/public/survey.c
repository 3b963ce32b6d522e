/* irscope_survey: each operator is tried on the types that the text states, whatever became of the
 * operators before it. */
#include "analysis/eval/decomposed.h"
#include "analysis/passes/split.h"
#include "codegen/irscope.h"
#include "ir/element.h"
#include "ir/text/read.h"

typedef struct {
    const char *text;
    IrscopeRefuse *refuse;
    void *state;

    Context *context;
    Diagnostic diagnostic;
    Dump dump;
    Evaluator evaluator;
} Survey;

static bool has_supported_dtypes(Datum datum)
{
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++) {
        if (!has_supported_dtypes(datum.list->items[i]))
            return false;
    }
    return datum.kind != DATUM_TENSOR || element_is_supported(datum.tensor->dtype);
}

static bool check_dtypes(Evaluator *evaluator, NodeId node)
{
    bool ok = true;
    FOR_EACH_INPUT (input, evaluator->graph, node)
        ok &= has_supported_dtypes(eval_get(evaluator, input));
    FOR_EACH_OUTPUT (output, evaluator->graph, node)
        ok &= has_supported_dtypes(eval_get(evaluator, output));
    return ok || diagnose(evaluator->diagnostic, "irscope cannot compute with its dtype");
}

static bool needs_kernel(const Graph *graph, NodeId node, const OpRow *row)
{
    return row->rule < RULE_SCALAR && row->rule != RULE_FROM_DATA && row->rule != RULE_SEED &&
           !(row->flags & OP_VIEW) && node_output_count(graph, node);
}

/* Whether the node that has just been evaluated is all in kernels, or needs none. */
static bool check_kernels(Evaluator *evaluator, NodeId node)
{
    const Overload *overload = evaluator->overload;
    if (!check_dtypes(evaluator, node))
        return false;
    if (!overload || overload_work(overload) ||
        !needs_kernel(evaluator->graph, node, overload->row))
        return true;
    if (overload->row->each || split_replaces(evaluator->graph, node))
        return true;
    if (!split_function(overload->row))
        return diagnose(evaluator->diagnostic, "irscope has no kernel for it");
    DecomposedRun run;
    bool ok = decomposed_run(&run, evaluator, split_function(overload->row),
                             (EvalHooks){.after = check_kernels}) ||
              diagnose(evaluator->diagnostic, "irscope has no kernel for a step of it");
    decomposed_free(&run);
    return ok;
}

/* A norm's statistics of 16-bit reals are Floats on the CPU, whatever PyTorch's tracing states. */
static bool is_stated_dtype(const Value *value, Dtype found, Dtype stated)
{
    return found == stated || (value->index > 0 && found == DTYPE_FLOAT && dtype_is_narrow(stated));
}

static bool check_results(Evaluator *evaluator, NodeId node)
{
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        const Type *type = value_type(evaluator->graph, output);
        Datum found = eval_get(evaluator, output);
        if (!found.kind)
            return diagnose(evaluator->diagnostic, "its result depends on the data");
        if (!type_has_shape(type))
            continue;
        const Tensor *stated = eval_assume(&evaluator->arena, type, NULL).tensor;
        if (found.kind != DATUM_TENSOR ||
            !is_stated_dtype(graph_value(evaluator->graph, output), found.tensor->dtype,
                             stated->dtype) ||
            !tensor_same_sizes(found.tensor, stated))
            return diagnose(evaluator->diagnostic, "irscope's result would have another type");
    }
    return true;
}

static bool check_node(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = node_overload(graph, node);
    if (!overload && graph_node(graph, node)->op->overload_count)
        return diagnose(evaluator->diagnostic, "irscope lacks this overload");
    if (!overload && node_kind(graph, node) == OP_OTHER)
        return diagnose(evaluator->diagnostic, "irscope lacks it");
    if (overload && overload->row->rule == RULE_DATA_DEPENDENT)
        return diagnose(evaluator->diagnostic, "its result depends on the data");
    return check_dtypes(evaluator, node) && eval_node(evaluator, node) &&
           check_kernels(evaluator, node) && check_results(evaluator, node);
}

static void take_stated_types(Evaluator *evaluator, NodeId node, bool was_refused)
{
    FOR_EACH_OUTPUT (output, evaluator->graph, node) {
        const Type *type = value_type(evaluator->graph, output);
        if (was_refused || type_has_shape(type))
            eval_set(evaluator, output, eval_assume(&evaluator->arena, type, NULL));
    }
}

static bool run_survey(void *state)
{
    Survey *survey = state;
    survey->context = context_new();
    const Source *source =
        source_from_text(survey->context, "graph", survey->text, strlen(survey->text));
    if (!graph_read(survey->context, source, 1, &survey->dump, &survey->diagnostic))
        return false;
    const Graph *graph = survey->dump.graph;
    Evaluator *evaluator = &survey->evaluator;
    evaluator->graph = graph;
    evaluator->diagnostic = &survey->diagnostic;
    evaluator->exact = true;
    take_stated_types(evaluator, block_head(graph, graph->root), true);
    FOR_EACH_NODE (node, graph, graph->root) {
        bool is_refused = !check_node(evaluator, node);
        if (is_refused)
            survey->refuse(survey->state, node_position(graph, node).line,
                           survey->diagnostic.message);
        take_stated_types(evaluator, node, is_refused);
    }
    return true;
}

bool irscope_survey(const char *graph, IrscopeRefuse *refuse, void *state, IrscopeError *error)
{
    Survey survey = {graph, refuse, state};
    bool is_exhausted = false, ok = memory_attempt(run_survey, &survey, &is_exhausted);
    if (!ok) {
        *error = (IrscopeError){survey.diagnostic.position.line, survey.diagnostic.position.column};
        (void)snprintf(error->message, sizeof error->message, "%s",
                       is_exhausted ? "out of memory" : survey.diagnostic.message);
    }
    evaluator_free(&survey.evaluator);
    dump_free(&survey.dump);
    if (survey.context)
        context_free(survey.context);
    return ok;
}
