#include "analysis/inductor/predict.h"

#include "analysis/inductor/grouped.h"
#include "analysis/inductor/schedule/predicted.h"
#include "ir/text/json.h"

bool inductor_check_ungrouped(const Graph *graph, Diagnostic *diagnostic)
{
    FOR_EACH_NODE (node, graph, graph->root) {
        if (node_attribute(graph, node, KERNEL_ATTRIBUTE))
            return diagnose_at(diagnostic, node_position(graph, node),
                               "this dump shows Inductor's kernels, which do not read back: go on "
                               "from --stage post-grad");
    }
    return true;
}

/* Inductor is given straight lines, with neither blocks nor Python in them. */
static bool check_straight(const Graph *graph, Diagnostic *diagnostic)
{
    FOR_EACH_NODE (node, graph, graph->root) {
        OpKind kind = node_kind(graph, node);
        bool is_python = kind == PRIM_PRINT || kind == PRIM_PYTHON_OP;
        if (!is_python && !graph_node(graph, node)->first_block && !node_subgraph(graph, node))
            continue;
        const char *why = is_python ? "torch.compile may break the graph here, to run Python"
                          : kind == PRIM_IF ? "torch.compile would break the graph at this branch, "
                                              "which the call does not settle"
                          : kind == PRIM_LOOP
                              ? "torch.compile would unroll this loop, and irscope unrolls only "
                                "short ones of a constant length"
                              : "this node holds a graph of its own";
        return diagnose_at(diagnostic, node_position(graph, node),
                           "Inductor's kernels cannot be predicted: %s. Give the graphs that "
                           "TORCH_LOGS=post_grad_graphs prints, or an export",
                           why);
    }
    return true;
}

static void keep_notes(Compilation *compilation, const StringList *notes)
{
    FOR_EACH (note, notes)
        context_note(compilation->graph->context, &compilation->notes, "%s", *note);
}

bool inductor_predict(Prediction *prediction, const Job *job, Diagnostic *diagnostic)
{
    *prediction = (Prediction){0};
    Compilation *compilation = &prediction->compilation;
    if (!inductor_check_ungrouped(job->input, diagnostic) ||
        !compilation_run(compilation, job, STAGE_POST_GRAD, diagnostic))
        return false;
    const Graph *graph = compilation->graph;
    const Settings *settings = compilation_settings(compilation);
    prediction->is_refused = !check_straight(graph, diagnostic);
    if (prediction->is_refused ||
        !value_table_fill(&prediction->values, graph,
                          job->call_count ? job->calls->arguments : NULL, diagnostic))
        return false;
    prediction->lowered = NEW(LoweredGraph, 1);
    lowered_graph_build(prediction->lowered, graph, &prediction->values, settings);
    prediction->schedule = NEW(KernelSchedule, 1);
    kernel_schedule_build(prediction->schedule, prediction->lowered, settings);
    kernel_schedule_describe(prediction->schedule, &prediction->kernels);
    keep_notes(compilation, &prediction->values.notes);
    keep_notes(compilation, &prediction->lowered->notes);
    keep_notes(compilation, &prediction->schedule->notes);
    return true;
}

void prediction_free(Prediction *prediction)
{
    inductor_graph_free(&prediction->kernels);
    if (prediction->schedule)
        kernel_schedule_free(prediction->schedule);
    if (prediction->lowered)
        lowered_graph_free(prediction->lowered);
    free(prediction->schedule);
    free(prediction->lowered);
    value_table_free(&prediction->values);
    compilation_free(&prediction->compilation);
    *prediction = (Prediction){0};
}

static void add_once(cJSON *array, Map *seen, const char *name)
{
    if (name && !map_insert(seen, name, strlen(name))->number++)
        cJSON_AddItemToArray(array, cJSON_CreateString(name));
}

/* What a scatter stores is counted by its loops, as it may write only a part of its buffer. */
static void add_stored(const LoweredGraph *lowered, const LoweredOperation *operation, cJSON *item)
{
    const Tensor *layout = lowered->buffers.items[operation->outputs.items[0]].layout;
    Size elements = size_list_product(operation->loops.ranges);
    if (operation->kind == OPERATION_SCAN || operation->kind == OPERATION_SORT)
        elements = size_mul(elements, size_list_product(operation->loops.reduction_ranges));
    json_add_text(item, "dtype", dtype_python_name(layout->dtype));
    cJSON_AddItemToObject(item, "elements", json_integer(size_hint(elements)));
}

static void add_kernel(const LoweredGraph *lowered, const ScheduledKernel *kernel, cJSON *item)
{
    const LoweredOperation *operations = lowered->operations.items;
    Map makers = {0}, computed = {0};
    json_add_text(item, "kind", scheduled_kind_key(kernel->kind));
    cJSON *stores = cJSON_AddArrayToObject(item, "stores");
    cJSON *nodes = cJSON_AddArrayToObject(item, "nodes");
    FOR_EACH (place, &kernel->operations) {
        FOR_EACH (node, &operations[*place].nodes)
            add_once(nodes, &computed, fx_node_name(lowered->graph, *node));
    }
    if (work_is_generated(kernel->kind)) {
        cJSON *stored = cJSON_AddArrayToObject(item, "stored");
        FOR_EACH (buffer, &kernel->stores) {
            const LoweredOperation *writer = &operations[lowered->buffers.items[*buffer].operation];
            add_once(stores, &makers, writer->maker_name);
            add_stored(lowered, writer, json_append_object(stored));
        }
    } else {
        add_once(stores, &makers, operations[kernel->operations.items[0]].maker_name);
    }
    map_free(&makers);
    map_free(&computed);
}

void prediction_add_kernels(const Prediction *prediction, cJSON *array)
{
    FOR_EACH (kernel, &prediction->schedule->kernels) {
        if (kernel->kind != SCHEDULED_NOTHING)
            add_kernel(prediction->lowered, kernel, json_append_object(array));
    }
}
