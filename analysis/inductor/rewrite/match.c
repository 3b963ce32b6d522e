/* What a node is and where a value comes from, going by the graph alone. */
#include <ctype.h>

#include "analysis/inductor/rewrite/rewriter.h"
#include "ir/work.h"

bool node_is_op(const Graph *graph, NodeId node, const char *name)
{
    return strcmp(operator_short_name(graph_node(graph, node)->op), name) == 0;
}

bool node_is_view(const Graph *graph, NodeId node)
{
    return graph_node(graph, node)->op->flags & OP_VIEW;
}

bool node_is_pointwise(const Graph *graph, NodeId node)
{
    if (node_is_op(graph, node, "convert_element_type") || node_is_op(graph, node, "clone") ||
        node_is_op(graph, node, "fma"))
        return true;
    const Overload *overload = node_overload(graph, node);
    return overload && overload->row->rule == RULE_POINTWISE && !node_is_op(graph, node, "copy") &&
           !node_is_op(graph, node, "copy_") && !node_is_op(graph, node, "fill");
}

bool value_is_input(const Graph *graph, ValueId value)
{
    return value_made_by(graph, value, PRIM_PARAM) || value_made_by(graph, value, PRIM_GET_ATTR) ||
           (value_is_constant(graph, value) && value_is_tensor(graph, value));
}

bool value_is_none(const Graph *graph, ValueId value)
{
    return value_constant(graph, value).kind == DATUM_NONE;
}

ValueId value_list_of(const Graph *graph, ValueId item, int *index)
{
    NodeId node = value_node(graph, item);
    int64_t place = graph_value(graph, item)->index;
    if (node_kind(graph, node) != PRIM_LIST_UNPACK &&
        !(node_kind(graph, node) == ATEN_GETITEM &&
          value_constant_int(graph, node_input(graph, node, 1), &place)))
        return 0;
    *index = (int)place;
    return node_input(graph, node, 0);
}

ValueId value_base(const Graph *graph, ValueId value)
{
    for (;;) {
        int index = 0;
        ValueId list = value_list_of(graph, value, &index);
        NodeId node = value_node(graph, list ? list : value);
        if (!node_is_view(graph, node) || !value_is_tensor(graph, node_input(graph, node, 0)))
            return value;
        value = node_input(graph, node, 0);
    }
}

bool *graph_returned_bases(const Graph *graph)
{
    bool *is_returned = NEW(bool, graph->values.count);
    FOR_EACH_INPUT (result, graph, block_tail(graph, graph->root)) {
        NodeId tuple = value_made_by(graph, result, PRIM_TUPLE_CONSTRUCT);
        is_returned[value_base(graph, result)] = true;
        for (int i = 0; tuple && i < node_input_count(graph, tuple); i++)
            is_returned[value_base(graph, node_input(graph, tuple, i))] = true;
    }
    return is_returned;
}

enum { CAPTURE_LIMIT = 12 };

typedef struct {
    const Graph *graph;
    const char *at;
    va_list places;
    ValueId *filled[CAPTURE_LIMIT];
    int filled_count;
} Matcher;

static bool match_value(Matcher *m, ValueId value, bool is_inner);

static bool match_call(Matcher *m, NodeId node, ValueId inner)
{
    const char *name = operator_short_name(graph_node(m->graph, node)->op);
    size_t length = strcspn(m->at, "*(");
    if (strncmp(name, m->at, length) != 0 || name[length])
        return false;
    bool may_be_shared = m->at[length] == '*';
    if (inner && !may_be_shared && fx_value_user_count(m->graph, inner) != 1)
        return false;
    m->at += length + may_be_shared + 1;
    for (int i = 0; *m->at != ')'; i++) {
        if (i >= node_input_count(m->graph, node) ||
            !match_value(m, node_input(m->graph, node, i), true))
            return false;
        m->at += strspn(m->at, ", ");
    }
    m->at++;
    return true;
}

static bool match_value(Matcher *m, ValueId value, bool is_inner)
{
    if (*m->at == '_' && !isalpha((unsigned char)m->at[1])) {
        m->at++;
        return true;
    }
    if (*m->at == '%') {
        ValueId *place = va_arg(m->places, ValueId *);
        m->at++;
        if (!*place && m->filled_count < CAPTURE_LIMIT)
            *(m->filled[m->filled_count++] = place) = value;
        return *place == value;
    }
    if (isdigit((unsigned char)*m->at)) {
        char *end = NULL;
        double number = (double)strtol(m->at, &end, 10);
        m->at = end;
        return value_is_number(m->graph, value, number);
    }
    return match_call(m, value_node(m->graph, value), is_inner ? value : 0);
}

static bool conclude(const Matcher *m, bool is_match)
{
    for (int i = 0; !is_match && i < m->filled_count; i++)
        *m->filled[i] = 0;
    return is_match;
}

bool value_matches(const Graph *graph, ValueId value, const char *pattern, ...)
{
    Matcher m = {graph, pattern};
    va_start(m.places, pattern);
    bool is_match = match_value(&m, value, false);
    va_end(m.places);
    return conclude(&m, is_match);
}

bool node_matches(const Graph *graph, NodeId node, const char *pattern, ...)
{
    Matcher m = {graph, pattern};
    va_start(m.places, pattern);
    bool is_match = match_call(&m, node, 0);
    va_end(m.places);
    return conclude(&m, is_match);
}
