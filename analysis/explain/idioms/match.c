/* Finds where each idiom applies. */
#include "analysis/explain/idioms/idiom.h"
#include "analysis/graph/effects.h"
#include "analysis/logs/python_text.h"
#include "ir/schema.h"

enum { VIEW_LIMIT = 8 }; /* of views on views that a search follows */

static bool is_named(const Graph *graph, NodeId node, Slice names)
{
    const Operator *op = graph_node(graph, node)->op;
    if (!starts_with(op->name, "aten::") && !starts_with(op->name, "prims::") &&
        !starts_with(op->name, "prim::"))
        return false;
    const char *name = operator_short_name(op->out_of_place ? op->out_of_place : op);
    size_t length = strlen(name);
    for (const char *at = names.start; at + length <= slice_end(names); at++) {
        if (*at == *name && strncmp(at, name, length) == 0 &&
            (at == names.start || !strchr(NAME_CHARACTERS, at[-1])) &&
            strspn(at, NAME_CHARACTERS) == length)
            return true;
    }
    return false;
}

bool node_is_named(const Graph *graph, NodeId node, const char *names)
{
    return node && is_named(graph, node, slice_of(names));
}

bool value_is_returned(const Graph *graph, ValueId value)
{
    FOR_EACH_USE (use, graph, value) {
        if (use_user(graph, use) == block_tail(graph, graph->root))
            return true;
    }
    return false;
}

static bool may_give_its_input(const Graph *graph, NodeId node)
{
    return node_input_count(graph, node) &&
           (graph_node(graph, node)->op->flags & OP_VIEW || node_written_input(graph, node) ||
            node_is_named(graph, node, CASTS "|contiguous|dropout|detach|alias"));
}

static bool is_viewed_by(const Graph *graph, ValueId value, const char *names, const char *stops,
                         int depth)
{
    FOR_EACH_USE (use, graph, value) {
        NodeId user = use_user(graph, use);
        if (node_is_named(graph, user, names) || depth == VIEW_LIMIT)
            return true;
        if (!may_give_its_input(graph, user) || node_input(graph, user, 0) != value ||
            node_is_named(graph, user, stops))
            continue;
        FOR_EACH_OUTPUT (view, graph, user) {
            if (is_viewed_by(graph, view, names, stops, depth + 1))
                return true;
        }
    }
    return false;
}

bool value_is_viewed_by(const Graph *graph, ValueId value, const char *names, const char *stops)
{
    return is_viewed_by(graph, value, names, stops, 0);
}

bool value_is_private(const Graph *graph, ValueId value)
{
    for (int depth = 0; depth < VIEW_LIMIT && value_use_count(graph, value) == 1; depth++) {
        NodeId maker = value_node(graph, value);
        if (!may_give_its_input(graph, maker))
            return maker != block_head(graph, graph->root) && !value_is_constant(graph, value);
        value = node_input(graph, maker, 0);
    }
    return false;
}

const Tensor *matcher_tensor(const Matcher *matcher, ValueId value)
{
    Datum datum = eval_get(&matcher->shapes, value);
    return datum.kind == DATUM_TENSOR ? datum.tensor : NULL;
}

bool matcher_number(const Matcher *matcher, ValueId value, double *number)
{
    const Graph *graph = matcher->graph;
    NodeId maker = value_node(graph, value);
    if (node_is_named(graph, maker, "full|scalar_tensor"))
        value = node_input(graph, maker, node_is_named(graph, maker, "full"));
    Datum datum = value_constant(graph, value);
    *number = datum_is_number(datum) ? datum_real(datum) : 0;
    return datum_is_number(datum);
}

MatchOperand *match_operand(Match *match, const char *name)
{
    for (int i = 0; i < match->operand_count; i++) {
        if (strcmp(match->operands[i].variable.name, name) == 0)
            return &match->operands[i];
    }
    return NULL;
}

const Tensor *match_tensor(const Matcher *matcher, Match *match, const char *name)
{
    const MatchOperand *operand = match_operand(match, name);
    return operand ? matcher_tensor(matcher, operand->variable.value) : NULL;
}

MatchOperand *match_bind(const Matcher *matcher, Match *match, const char *name, NodeId user,
                         int index)
{
    const Graph *graph = matcher->graph;
    MatchOperand *operand = match_operand(match, name);
    operand = operand ? operand : &match->operands[match->operand_count++];
    ValueId value =
        user && index < node_input_count(graph, user) ? node_input(graph, user, index) : 0;
    Datum constant = value ? value_constant(graph, value) : (Datum){0};
    bool is_literal = datum_is_number(constant) || constant.kind == DATUM_NONE;
    *operand = (MatchOperand){{name, is_literal ? 0 : value, constant}, user, index};
    return operand;
}

static bool fits_call(const Matcher *matcher, Match *match, NodeId node, const char **at);

static bool fits_input(const Matcher *matcher, Match *match, NodeId node, int index,
                       const char **at)
{
    const Graph *graph = matcher->graph;
    ValueId value = index < node_input_count(graph, node) ? node_input(graph, node, index) : 0;
    Slice word = {*at, strspn(*at, NAME_CHARACTERS "|")};
    if (*slice_end(word) == '(')
        return value && value_use_count(graph, value) == 1 &&
               fits_call(matcher, match, value_node(graph, value), at);
    Datum literal = schema_read_literal(graph->context, at);
    /* An operator that the table lacks has no inputs for its defaults. */
    if (literal.kind == DATUM_NONE)
        return !value || value_constant(graph, value).kind == DATUM_NONE;
    if (literal.kind)
        return value ? value_is_number(graph, value, datum_real(literal))
                     : datum_real(literal) == 0;
    *at = slice_end(word);
    if (slice_is(word, "_") || !value)
        return slice_is(word, "_");
    match_bind(matcher, match, context_intern(graph->context, word.start, word.length), node,
               index);
    if (**at != ':')
        return true;
    const Tensor *tensor = matcher_tensor(matcher, value);
    *at += 2;
    return tensor && tensor->rank == (*at)[-1] - '0';
}

static bool fits_call(const Matcher *matcher, Match *match, NodeId node, const char **at)
{
    Slice names = {*at, strcspn(*at, "(")};
    if (!is_named(matcher->graph, node, names))
        return false;
    vec_push(&match->nodes, node);
    *at = slice_end(names) + 1;
    for (int index = 0; **at != ')'; index++, *at += strspn(*at, ", ")) {
        if (!fits_input(matcher, match, node, index, at))
            return false;
    }
    ++*at;
    return true;
}

bool match_pattern(const Matcher *matcher, Match *match, NodeId node, const char *pattern)
{
    int nodes = match->nodes.count, operands = match->operand_count;
    if (node && fits_call(matcher, match, node, &pattern))
        return true;
    match->nodes.count = nodes;
    match->operand_count = operands;
    return false;
}

/* The new code reads its operands where the root stood, so nothing else may write on the way. A
 * write that is done away with must be to a tensor that only the match has. */
static bool is_undisturbed(const Matcher *matcher, const Match *match)
{
    const Graph *graph = matcher->graph;
    const int *before = matcher->writes_before.items;
    int least = before[match->root], own = 0;
    FOR_EACH (node, &match->nodes) {
        ValueId written = node_written_input(graph, *node);
        if (written && !match->keeps_write && !value_is_private(graph, written))
            return false;
        least = MIN(least, before[*node]);
        own += written && *node != match->root;
    }
    return before[match->root] - least == own;
}

/* No idiom promises how its result lies in memory. */
static bool hangs_on_layout(const Graph *graph, NodeId root)
{
    return value_is_viewed_by(graph, node_output(graph, root, 0), "as_strided", "");
}

static bool try_idiom(Matcher *matcher, const Idiom *idiom, NodeId node)
{
    if (!is_named(matcher->graph, node, (Slice){idiom->pattern, strcspn(idiom->pattern, "(")}))
        return false;
    Match match = {idiom, node, node, .python = idiom->python, idiom->advice, idiom->caveat};
    if (!match_pattern(matcher, &match, node, idiom->pattern) ||
        (idiom->refine && !idiom->refine(matcher, &match)) || !is_undisturbed(matcher, &match) ||
        hangs_on_layout(matcher->graph, match.root)) {
        vec_free(&match.nodes);
        return false;
    }
    vec_push(&matcher->matches, match);
    /* A later match is a larger one, if it has any of an earlier one's nodes. */
    FOR_EACH (member, &match.nodes)
        matcher->holders.items[*member] = matcher->matches.count;
    return true;
}

void matcher_search(Matcher *matcher)
{
    const Graph *graph = matcher->graph;
    for (int i = 0; i < graph->nodes.count; i++) {
        vec_push(&matcher->writes_before, 0);
        vec_push(&matcher->holders, 0);
    }
    int writes = 0;
    FOR_EACH_NODE (node, graph, graph->root) {
        matcher->writes_before.items[node] = writes;
        writes += node_written_input(graph, node) || node_is_foreign(graph, node);
    }
    matcher->writes_before.items[block_tail(graph, graph->root)] = writes;
    FOR_EACH_NODE (node, graph, graph->root) {
        bool gives_tensor = node_output_count(graph, node) && node_has_uses(graph, node) &&
                            matcher_tensor(matcher, node_output(graph, node, 0));
        for (int i = 0; gives_tensor && i < idiom_count; i++) {
            if (try_idiom(matcher, &idiom_table[i], node))
                break;
        }
    }
}

const Match *matcher_holder(const Matcher *matcher, NodeId node)
{
    int place = node < matcher->holders.count ? matcher->holders.items[node] : 0;
    return place ? &matcher->matches.items[place - 1] : NULL;
}

void matcher_free(Matcher *matcher)
{
    FOR_EACH (match, &matcher->matches)
        vec_free(&match->nodes);
    vec_free(&matcher->matches);
    vec_free(&matcher->writes_before);
    vec_free(&matcher->holders);
    evaluator_free(&matcher->shapes);
}
