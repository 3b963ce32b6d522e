/* relu(cat(a, b)) becomes cat(relu(a), relu(b)), and so for tanh, through any views between.
 *
 * Inductor does this on Dynamo's graph, where it knows torch.relu and x.relu() but not F.relu. An
 * exported graph has one operator for the three, so the line that it quotes has to tell. */
#include "analysis/inductor/rewrite/rewriter.h"

static bool line_holds(const char *line, const char *end, const char *text)
{
    size_t length = strlen(text);
    for (; line + length <= end; line++) {
        if (memcmp(line, text, length) == 0)
            return true;
    }
    return false;
}

/* Whether the last line of the user's that is quoted before the node calls F.relu. */
static bool is_written_functional(const Graph *graph, NodeId node)
{
    const Node *relu = graph_node(graph, node);
    if (relu->location && strstr(relu->location, "nn/modules/activation.py"))
        return true;
    if (!graph->source)
        return false;
    const char *line = graph->source->text, *quote = line, *quote_end = line;
    for (int64_t number = 1; number < relu->line && *line; number++) {
        const char *end = line + strcspn(line, "\n");
        if (line[strspn(line, " \t")] == '#') {
            quote = line;
            quote_end = end;
        }
        line = end + (*end != 0);
    }
    return line_holds(quote, quote_end, "F.relu(") ||
           line_holds(quote, quote_end, "functional.relu(");
}

static void visit(Rewriter *r, NodeId cat)
{
    Graph *graph = r->graph;
    NodeId list = node_kind(graph, cat) == ATEN_CAT
                      ? value_made_by(graph, node_input(graph, cat, 0), PRIM_LIST_CONSTRUCT)
                      : 0;
    if (!list || !r->config.pattern_matcher || compilation_is_traced_by_aot(r->compilation))
        return;
    ValueId last = node_output(graph, cat, 0);
    NodeId user;
    while ((user = value_only_user(graph, last)) && node_is_op(graph, user, "view"))
        last = node_output(graph, user, 0);
    if (!user || !(node_is_op(graph, user, "tanh") ||
                   (node_is_op(graph, user, "relu") && !is_written_functional(graph, user))))
        return;

    IdList parts = {0};
    r->builder.origin = user;
    FOR_EACH_INPUT (part, graph, list)
        vec_push(&parts, emit_again(r, user, part));
    r->builder.origin = cat;
    ValueId joined = emit_again(r, cat, emit_list(r, parts.items, parts.count));
    vec_free(&parts);
    rewriter_replace(r, node_output(graph, user, 0), last,
                     "it is done to each part of the cat before it");
    rewriter_replace(r, node_output(graph, cat, 0), joined, NULL);
}

bool pass_sink_cats(Compilation *compilation)
{
    return rewrite_in_order(compilation, visit);
}
