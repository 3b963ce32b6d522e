#include "ir/text/weight_names.h"

#include <fnmatch.h>

#include "ir/text/scanner.h"

/* TorchScript numbers a user's own names, as in c_prev.1. */
static bool has_export_prefix(const char *name)
{
    return name && *name && strchr("pbc", *name) && name[1] == '_' && !strchr(name, '.');
}

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

/* L['self']._modules['fc']._parameters['bias'] is L_self_modules_fc_parameters_bias_. */
static bool is_dynamo_member(const char *name)
{
    static const char *const patterns[] = {"[LlGg]_self_parameters_*_",
                                           "[LlGg]_self_buffers_*_",
                                           "[LlGg]_*_modules_*_buffers_*_",
                                           "[LlGg]_*_modules_*_parameters_*_",
                                           "[LlGg]_*_parameters_weight_",
                                           "[LlGg]_*_parameters_bias_",
                                           NULL};
    return name && matches_any(name, patterns);
}

/* What torch.nn's layers and export itself call their tensors. */
static bool is_standard_member(const char *name)
{
    static const char *const patterns[] = {"p*_weight*",        "p*_bias*",
                                           "b*_running_*",      "b*_num_batches_tracked",
                                           "c*_lifted_tensor*", NULL};
    return matches_any(name, patterns);
}

static size_t link_length(const char *at)
{
    static const char *const links[] = {"_modules_", "_parameters_", "_buffers_"};
    return prefix_length(at, links, COUNT_OF(links));
}

const char *weight_name_path(Context *context, const char *name)
{
    if (!is_dynamo_member(name))
        return has_export_prefix(name) ? name + strlen("p_") : NULL;
    while (!link_length(name))
        name++;
    Buffer path = {0};
    for (const char *at = name + link_length(name); at[0] && at[1]; at += MAX(link_length(at), 1))
        buffer_putc(&path, *at);
    return context_take(context, &path);
}

static const char *input_name(const Graph *graph, int index)
{
    return value_name(graph, block_parameter(graph, graph->root, index));
}

int weight_prefixed_inputs(const Graph *graph)
{
    int count = 0;
    while (count < block_parameter_count(graph, graph->root) &&
           has_export_prefix(input_name(graph, count)))
        count++;
    return count;
}

/* Whether its path starts with the same two words as that of one of the first inputs. */
static bool shares_module(const Graph *graph, const char *name, int count)
{
    const char *path = name + strlen("p_"), *end = strchr(path, '_');
    end = end ? strchr(end + 1, '_') : NULL;
    for (int i = 0; end && i < count; i++) {
        if (strncmp(input_name(graph, i) + strlen("p_"), path, (size_t)(end + 1 - path)) == 0)
            return true;
    }
    return false;
}

/* Export puts its weights before the user's inputs, so all up to one that is sure are sure too. */
static int sure_prefixed_inputs(const Graph *graph)
{
    int count = weight_prefixed_inputs(graph), standard = count;
    while (standard && !is_standard_member(input_name(graph, standard - 1)))
        standard--;
    while (count > standard && !shares_module(graph, input_name(graph, count - 1), standard))
        count--;
    return count;
}

static bool is_guessed(const Graph *graph, ValueId input, int sure)
{
    return graph_value(graph, input)->index < sure || is_dynamo_member(value_name(graph, input));
}

bool weight_names_differ(const Graph *graph)
{
    int sure = sure_prefixed_inputs(graph);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        if (graph_value(graph, input)->is_weight != is_guessed(graph, input, sure))
            return true;
    }
    return false;
}

void weights_guess(Graph *graph)
{
    int sure = sure_prefixed_inputs(graph);
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        graph_value(graph, input)->is_weight = is_guessed(graph, input, sure);
}

void weights_state(Graph *graph, int count)
{
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        graph_value(graph, input)->is_weight = graph_value(graph, input)->index < count;
}

int weights_count(const Graph *graph)
{
    int count = 0;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root))
        count += graph_value(graph, input)->is_weight;
    return count;
}
