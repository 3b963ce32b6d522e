#include "analysis/compile/rounded.h"

static Rounding rounding_of(const Program *program, NodeId node)
{
    const Graph *graph = program->graph;
    if (node_kind(graph, node) != PRIM_CONSTANT || node_output_count(graph, node) != 1)
        return ROUNDING_NONE;
    const Literal *literal = node_attribute(graph, node, "value");
    ValueId value = node_output(graph, node, 0);
    const char *name = value_name(graph, value);
    bool counts = literal && value_use_count(graph, value) &&
                  !map_find(&program->tensors, name, strlen(name));
    return counts ? literal->rounding : ROUNDING_NONE;
}

bool program_check_rounded(const Program *program, bool may_make_up, StringList *notes,
                           Diagnostic *diagnostic)
{
    const Graph *graph = program->graph;
    StringList names = {0};
    bool done = true;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        Rounding rounding = done ? rounding_of(program, node) : ROUNDING_NONE;
        if (!rounding)
            continue;
        vec_push(&names, value_name(graph, node_output(graph, node, 0)));
        if (rounding == ROUNDING_FOUR_PLACES && !may_make_up)
            done = diagnose_at(diagnostic, node_position(graph, node),
                               "the constant '%s' is printed rounded to four places: give it with "
                               "--tensors, or accept these digits with --seed",
                               vec_last(&names));
    }
    if (done && names.count)
        context_note(graph->context, notes,
                     "the graph prints %s rounded, so the results are not exact. irscope.save "
                     "keeps every digit, for --tensors",
                     context_list_names(graph->context, &names));
    vec_free(&names);
    return done;
}
