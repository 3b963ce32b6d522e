/* What a name in a rule stands for, and making the call. */
#include "analysis/eval/decomposed.h"
#include "analysis/inductor/decompose/trace.h"

enum { DEPTH_LIMIT = 2 * RANK_LIMIT, EXTRA_LIMIT = 8 };

static const char *const namespaces[] = {"aten", "prim", "prims"};

typedef struct {
    const TraceQuery *query;
    const TraceRule *function;
    const Operator *ops[COUNT_OF(namespaces)];
    const TraceRule **rules; /* for the operators of that name, ended by NULL */
} Callee;

/* Where the name stands among the words of the text, what follows it; else NULL. */
static const char *find_word(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = text; length && (at = strstr(at, name)); at += length) {
        if ((at == text || at[-1] == ' ') && strchr(" (", at[length]))
            return at + length;
    }
    return NULL;
}

static const Callee *find_callee(Retrace *trace, const char *name)
{
    MapEntry *entry = map_insert(&trace->callees, name, strlen(name));
    if (entry->pointer)
        return entry->pointer;
    Context *context = trace->language.context;
    Callee *callee = ARENA_NEW(&trace->evaluator.arena, Callee, 1);
    callee->rules = ARENA_NEW(&trace->evaluator.arena, const TraceRule *, trace->rule_count + 1);
    for (int i = 0, count = 0; i < trace->rule_count; i++) {
        const TraceRule *rule = &trace->rules[i];
        const char *after = find_word(rule->names, name);
        if (after && *after == '(')
            callee->function = rule;
        else if (after && !strchr(rule->names, '('))
            callee->rules[count++] = rule;
    }
    callee->query = trace_query_named(name);
    for (int i = 0; !callee->query && !callee->function && i < COUNT_OF(namespaces); i++)
        callee->ops[i] =
            operator_named(context, context_printf(context, "%s::%s", namespaces[i], name));
    return entry->pointer = callee;
}

static Datum run_text(Retrace *trace, const char *text, const NamedDatum *arguments, int count)
{
    if (trace->depth == DEPTH_LIMIT)
        return (Datum){0};
    trace->depth++;
    Datum result = decomposition_trace(&trace->language, text, arguments, count);
    trace->depth--;
    return result;
}

Datum retrace_run(Retrace *trace, const char *text, const TracedCall *call, const NamedDatum *extra,
                  int extra_count)
{
    const Overload *overload = call->overload;
    text = *text ? text : overload->row->decomposition;
    NamedDatum named[PARAMETER_LIMIT + EXTRA_LIMIT];
    int count = 0;
    for (int i = 0; i < overload->parameter_count; i++)
        named[count++] = (NamedDatum){overload->parameters[i].name, call->arguments[i]};
    for (int i = 0; i < overload->implied_count; i++)
        named[count++] =
            (NamedDatum){overload->implied[i].name, overload->implied[i].default_value};
    for (int i = 0; i < extra_count; i++)
        named[count++] =
            (NamedDatum){context_string(trace->language.context, extra[i].name), extra[i].datum};
    const TracedCall *outer = trace->call;
    trace->call = call;
    Datum result = run_text(trace, text, named, count);
    trace->call = outer;
    return result;
}

const TraceRule *retrace_find_rule(Retrace *trace, const Operator *op, const TracedCall *call)
{
    for (const TraceRule **rule = find_callee(trace, operator_short_name(op))->rules; *rule;
         rule++) {
        Datum holds = (*rule)->condition ? retrace_run(trace, (*rule)->condition, call, NULL, 0)
                                         : datum_bool(true);
        if (datum_is_number(holds) && datum_real(holds) != 0)
            return *rule;
    }
    return NULL;
}

static Datum call_function(Retrace *trace, const TraceRule *function, const Datum *arguments,
                           int count)
{
    NamedDatum named[PARAMETER_LIMIT];
    const char *at = strchr(function->names, '(');
    for (int i = 0; i < count; i++) {
        at += strspn(at, "(, ");
        size_t length = strcspn(at, ",)");
        named[i] = (NamedDatum){context_intern(trace->language.context, at, length), arguments[i]};
        at += length;
    }
    return run_text(trace, function->text, named, count);
}

/* A lone int, as a default, stands for one in each dimension. */
static void fill_defaults(Arena *arena, TracedCall *call, int given)
{
    for (int i = given; i < call->overload->parameter_count; i++) {
        const Parameter *parameter = &call->overload->parameters[i];
        Datum *argument = &call->arguments[i];
        *argument = parameter->default_value;
        if (argument->kind != DATUM_INT || !parameter->element_accepts)
            continue;
        *argument = datum_new_list(arena, DATUM_LIST, MAX(parameter->length, 1));
        for (int d = 0; d < argument->list->count; d++)
            argument->list->items[d] = parameter->default_value;
    }
}

bool retrace_read_call(const Retrace *trace, NodeId node, TracedCall *call)
{
    const Graph *graph = trace->builder.graph;
    if (!(call->overload = node_overload(graph, node)))
        return false;
    for (int i = 0; i < node_input_count(graph, node); i++)
        call->arguments[i] = eval_input(&trace->evaluator, node, i);
    fill_defaults(&graph->context->arena, call, node_input_count(graph, node));
    return true;
}

static Datum compute(Retrace *trace, const TracedCall *call)
{
    Datum result = eval_without_node(&trace->evaluator, call->overload, call->arguments);
    const Parameter *declared = call->overload->results;
    if (!datum_is_number(result) || (!declared->is_float && declared->accepts != 1U << TYPE_INT))
        return result;
    return datum_convert(result, declared->is_float ? DTYPE_DOUBLE : DTYPE_LONG);
}

static Datum call_operator(Retrace *trace, const Operator *op, const TracedCall *call)
{
    if (call->overload->row->rule >= RULE_SCALAR)
        return compute(trace, call);
    const TraceRule *rule = trace->decomposes ? retrace_find_rule(trace, op, call) : NULL;
    return rule && rule->text ? retrace_run(trace, rule->text, call, NULL, 0)
                              : retrace_record(trace, op, call);
}

Datum retrace_call(Retrace *trace, const char *name, const Datum *arguments, int count)
{
    const Callee *callee = find_callee(trace, name);
    if (callee->query)
        return trace_query_ask(trace, callee->query, arguments, count);
    if (callee->function)
        return call_function(trace, callee->function, arguments, count);
    const Type *types[PARAMETER_LIMIT];
    TracedCall call;
    for (int i = 0; i < count; i++) {
        if (!arguments[i].kind)
            return (Datum){0};
        types[i] = retrace_type(trace->language.context, call.arguments[i] = arguments[i]);
    }
    for (int i = 0; i < COUNT_OF(namespaces); i++) {
        if (!(call.overload = operator_resolve(callee->ops[i], types, count)))
            continue;
        fill_defaults(&trace->evaluator.arena, &call, count);
        return call_operator(trace, callee->ops[i], &call);
    }
    return (Datum){0};
}
