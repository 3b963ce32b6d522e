/* Tracing a graph again, as make_fx does with fake tensors.
 *
 * A pass walks the root block in order, and keeps or replaces each node. A replacement is worked
 * out on data: a call on tensors adds its node and gives the result, strides and all, so the next
 * step can ask about it. A call on numbers and lists adds nothing. A size that hangs on a symbol
 * gets its nodes once an operator takes it, and a question about it goes by the call's hints. */
#pragma once

#include "analysis/compile/compilation.h"
#include "ir/decomposition.h"

/* A row of a table of rules. `names` are the operators that it is for, without their namespaces;
 * the first row whose condition holds is taken, and a NULL text leaves the operator whole. Or else
 * `names` is a header, "halves(x, d)", and the row is a function that the others may call. */
typedef struct {
    const char *names, *condition, *text;
} TraceRule;

typedef struct {
    const Overload *overload;
    Datum arguments[PARAMETER_LIMIT]; /* with the defaults filled in */
} TracedCall;

typedef struct {
    ValueId input;
    int dim; /* or -1, if the input is the int itself */
} SymbolSource;

typedef struct {
    Tracer language; /* first, so that it leads back here */
    Compilation *compilation;
    Builder builder; /* before the node at hand */
    Evaluator evaluator;
    SizeScope sizes;
    VEC(SymbolSource) symbols;
    bool is_from_autograd; /* AOTAutograd made the graph, as its inputs' names show */
    Map values;            /* by the address of a Tensor or a SizeExpr */

    const TraceRule *rules;
    int rule_count;
    bool decomposes; /* the rules apply to every call, and not just where they are asked for */
    Map callees;     /* by name */
    const TracedCall *call; /* whose rule is running */
    int depth;
} Retrace;

/* decompose.c: picks a kernel for each scaled_dot_product_attention that a later pass has made. */
bool decompose_attention(Compilation *compilation);

/* trace.c */

void retrace_begin(Retrace *trace, Compilation *compilation, const TraceRule *rules, int count);
void retrace_free(Retrace *trace);
/* Runs a node as it stands. False if it cannot run. */
bool retrace_keep(Retrace *trace, NodeId node);
/* Adds a node for the call, and runs it. */
Datum retrace_record(Retrace *trace, const Operator *op, const TracedCall *call);
/* The value that holds a datum, which is built if it is no tensor. None if that is not known. */
ValueId retrace_value(Retrace *trace, Datum datum);
const Type *retrace_type(Context *context, Datum datum);
/* Removes a node, and sends the uses of its outputs to `result`, which is a list if it has several.
 * False, with nothing changed, if that lacks one that is used. */
bool retrace_replace(Retrace *trace, NodeId node, Datum result);

/* trace_calls.c */

/* False for a node that the operator table lacks. */
bool retrace_read_call(const Retrace *trace, NodeId node, TracedCall *call);
/* Of an operator, a function of the rules, or one that queries.c has. */
Datum retrace_call(Retrace *trace, const char *name, const Datum *arguments, int count);
/* The first rule for the call whose condition holds, or NULL. */
const TraceRule *retrace_find_rule(Retrace *trace, const Operator *op, const TracedCall *call);
/* Runs a text over the call's arguments, and `extra` ones. */
Datum retrace_run(Retrace *trace, const char *text, const TracedCall *call, const NamedDatum *extra,
                  int extra_count);

/* queries.c: what the rules may ask, beyond the operators on numbers and lists. */

typedef struct {
    const char *name;
    const char *takes; /* a letter an argument: t for a tensor, i an int, s a string, ? anything */
    Datum (*ask)(Retrace *trace, const Datum *arguments);
} TraceQuery;

const TraceQuery *trace_query_named(const char *name);
Datum trace_query_ask(Retrace *trace, const TraceQuery *query, const Datum *arguments, int count);
