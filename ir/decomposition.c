/* The text is run as it is read: a term is settled, or else the output of a node just built. */
#include "ir/decomposition.h"

#include <ctype.h>

#include "ir/nibbles.h"
#include "ir/schema.h"
#include "ir/speller.h"

enum { DEPTH_LIMIT = 4 * RANK_LIMIT };

static const char prelude[] =
    "reals(x) = require(is_floating_point(x), 'it needs a floating-point dtype');"
    "is_narrow(x) = dtype(x) == Half | dtype(x) == BFloat16;"
    "from_front(d, x) = d < 0 ? d + dim(x) : d;"
    "wide(x) = is_narrow(x) ? to(x, Float) : x;"
    "narrowed(y, x) = is_narrow(x) ? to(y, dtype(x)) : y;";

/* Those of two characters come first. `mirror` takes a tensor and a number the other way round. */
static const struct {
    const char *spelling, *op, *mirror;
    int precedence;
} infixes[] = {
    {"==", "eq", "eq", 3},          {"!=", "ne", "ne", 3},       {"<=", "le", "ge", 3},
    {"//", "floordiv", NULL, 5},    {">=", "ge", "le", 3},       {"<", "lt", "gt", 3},
    {">", "gt", "lt", 3},           {"+", "add", "add", 4},      {"-", "sub", "rsub", 4},
    {"*", "mul", "mul", 5},         {"/", "div", NULL, 5},       {"%", "remainder", NULL, 5},
    {"&", "__and__", "__and__", 2}, {"|", "__or__", "__or__", 1}};

static Piece read_choice(Speller *e);

static void skip_spaces(Speller *e)
{
    while (*e->at == ' ')
        e->at++;
}

/* Most tokens are ruled out by their first character, and this is asked millions of times. */
static inline bool accept(Speller *e, const char *token)
{
    skip_spaces(e);
    if (*e->at != *token || strncmp(e->at, token, strlen(token)) != 0)
        return false;
    e->at += strlen(token);
    return true;
}

static const char *read_word(Speller *e)
{
    skip_spaces(e);
    const char *start = e->at;
    while (isalnum((unsigned char)*e->at) || *e->at == '_')
        e->at++;
    return context_intern(e->context, start, (size_t)(e->at - start));
}

static const Binding *look_up(const Speller *e, const char *name, bool is_helper)
{
    for (int i = e->bindings.count - 1; i >= 0; i--) {
        if (e->bindings.items[i].name == name && !e->bindings.items[i].helper == !is_helper)
            return &e->bindings.items[i];
    }
    return NULL;
}

static int run(Speller *e, const char *text, Piece *results);
static void bind_arguments(Speller *e, const Overload *overload, const Piece *operands, int count);

static Piece call_tracer(const Speller *e, const char *name, const Piece *operands, int count)
{
    Datum arguments[PARAMETER_LIMIT];
    for (int i = 0; i < count; i++)
        arguments[i] = operands[i].settled;
    return (Piece){e->is_skipping ? (Datum){0}
                                  : e->tracer->call(e->tracer, name, arguments, count)};
}

/* An operator of values that have just been built is spelled out later, once they have types. */
static bool awaits_types(const Speller *e, const Type *const *types, int count)
{
    bool lacks_one = false;
    for (int i = 0; i < count; i++)
        lacks_one |= types[i]->kind == TYPE_LIST
                         ? type_holds_tensors(types[i])
                         : types[i]->kind == TYPE_TENSOR && !types[i]->tensor.dtype;
    return lacks_one && e->trusts_types;
}

/* In the first namespace where it fits those types. If it fits in none, `op` is aten's. */
static const Overload *resolve(const Speller *e, const char *name, const Type *const *types,
                               int count, const Operator **op)
{
    static const char *const namespaces[] = {"aten", "prim", "irscope", "aten"};
    const Overload *overload = NULL;
    for (int i = 0; !overload && i < COUNT_OF(namespaces); i++) {
        *op = operator_named(e->context, context_printf(e->context, "%s::%s", namespaces[i], name));
        overload = operator_resolve(*op, types, count);
    }
    return overload;
}

/* `operands` is zeroed beyond `count`. */
static Piece call_operator(Speller *e, const char *name, const Piece *operands, int count)
{
    if (e->tracer)
        return call_tracer(e, name, operands, count);
    const Type *types[PARAMETER_LIMIT];
    for (int i = 0; i < count; i++) {
        if (!operands[i].value && !operands[i].settled.kind)
            return (Piece){0};
        types[i] = speller_held_type(e, operands[i]);
    }
    const Operator *op;
    const Overload *overload = resolve(e, name, types, count, &op);
    if (!overload) /* running it will say so */
        return speller_emit(e, op->name, type_basic(e->context, TYPE_TENSOR), operands, count);
    Piece results[RESULT_LIMIT] = {speller_settle(e, overload, operands)};
    if (overload->row->decomposition && !overload->row->lowering &&
        !awaits_types(e, types, count)) {
        int bound = e->bindings.count;
        bind_arguments(e, overload, operands, count);
        run(e, overload->row->decomposition, results);
        e->bindings.count = bound;
    }
    if (!results[0].settled.kind && !results[0].value)
        speller_emit_call(e, op, overload, operands, count, results);
    if (overload->result_count > 1)
        results[0].results = arena_copy(&e->context->arena, results, sizeof results);
    return results[0];
}

static Piece call_helper(Speller *e, const char *text, const Piece *operands, int count)
{
    if ((e->is_stuck |= e->depth == DEPTH_LIMIT))
        return (Piece){0};
    const char *resume = e->at;
    int bound = e->bindings.count;
    e->at = text;
    e->depth++;
    for (int i = 0; i < count; i++, accept(e, ","))
        vec_push(&e->bindings, (Binding){read_word(e), operands[i]});
    accept(e, ") =");
    Piece result = read_choice(e);
    e->depth--;
    e->bindings.count = bound;
    e->at = resume;
    return result;
}

static int read_items(Speller *e, const char *close, Piece *items)
{
    int count = 0;
    for (; count < PARAMETER_LIMIT && !accept(e, close); accept(e, ","))
        items[count++] = read_choice(e);
    return count;
}

/* The text of the last argument is read again for each item. */
static Piece read_each(Speller *e)
{
    const char *name = read_word(e);
    accept(e, ",");
    PieceList items = {0};
    bool is_seen = speller_items(e, read_choice(e), &items) && !e->is_skipping;
    accept(e, ",");
    const char *body = e->at;
    for (int i = 0; is_seen && i < items.count; i++, e->at = body) {
        vec_push(&e->bindings, (Binding){name, items.items[i]});
        items.items[i] = read_choice(e);
        e->bindings.count--;
    }
    Piece results = is_seen ? speller_list(e, items.items, items.count) : (Piece){0};
    vec_free(&items);
    bool was_skipping = e->is_skipping;
    e->is_skipping = true;
    read_choice(e);
    e->is_skipping = was_skipping;
    accept(e, ")");
    return results;
}

static Piece read_scan(Speller *e, bool keeps_all)
{
    const char *trip = read_word(e);
    accept(e, ",");
    Piece count = read_choice(e);
    accept(e, ",");
    const char *state = read_word(e);
    accept(e, ",");
    Piece first = read_choice(e);
    accept(e, ",");
    bool builds = speller_is_building(e), was_skipping = e->is_skipping;
    Scan scan = builds ? speller_open_scan(e, count, first, keeps_all) : (Scan){0};
    vec_push(&e->bindings, (Binding){trip, scan.trip});
    vec_push(&e->bindings, (Binding){state, scan.state});
    e->is_skipping = !builds;
    Piece next = read_choice(e);
    e->is_skipping = was_skipping;
    e->bindings.count -= 2;
    accept(e, ")");
    return builds ? speller_close_scan(e, &scan, next) : (Piece){0};
}

static Piece read_call(Speller *e, const char *name)
{
    if (strcmp(name, "each") == 0)
        return read_each(e);
    if (strcmp(name, "scan") == 0 || strcmp(name, "iterate") == 0)
        return read_scan(e, *name == 's');
    Piece operands[PARAMETER_LIMIT] = {0};
    int count = read_items(e, ")", operands);
    const Binding *helper = look_up(e, name, true);
    if (e->is_skipping)
        return (Piece){0};
    if (helper)
        return call_helper(e, helper->helper, operands, count);
    if (strcmp(name, "known") == 0)
        return (Piece){datum_bool(operands[0].settled.kind)};
    if (!e->tracer && strcmp(name, "is_tensor") == 0)
        return (Piece){datum_bool(speller_held_type(e, operands[0])->kind == TYPE_TENSOR)};
    if (!e->tracer && strcmp(name, "range") == 0)
        return speller_range(e, operands[0].settled, operands[1].settled);
    if (strcmp(name, "require") != 0)
        return call_operator(e, name, operands, count);
    speller_require(e, operands[0], operands[1]);
    return (Piece){0};
}

static Piece read_list(Speller *e)
{
    Piece items[PARAMETER_LIMIT];
    int count = read_items(e, "]", items);
    return speller_list(e, items, count);
}

static Piece read_atom(Speller *e)
{
    if (accept(e, "["))
        return read_list(e);
    if (accept(e, "(")) {
        Piece inner = read_choice(e);
        accept(e, ")");
        return inner;
    }
    Datum literal = schema_read_literal(e->context, &e->at);
    if (literal.kind)
        return (Piece){literal};
    const char *word = read_word(e);
    if (accept(e, "("))
        return read_call(e, word);
    Dtype dtype = isupper((unsigned char)*word) ? dtype_from_name(word, strlen(word)) : 0;
    const Binding *binding = look_up(e, word, false);
    return dtype ? (Piece){datum_int(dtype_code(dtype))} : binding ? binding->piece : (Piece){0};
}

static Piece read_subscript(Speller *e, Piece list)
{
    Piece operands[] = {list, {datum_none()}, {datum_none()}};
    if (!accept(e, ":")) {
        operands[1] = read_choice(e);
        if (accept(e, "]"))
            return list.results ? list.results[operands[1].settled.integer.value]
                                : call_operator(e, "__getitem__", operands, 2);
        accept(e, ":");
    }
    if (!accept(e, "]")) {
        operands[2] = read_choice(e);
        accept(e, "]");
    }
    return call_operator(e, "slice", operands, 3);
}

static Piece read_operand(Speller *e)
{
    if (accept(e, "-"))
        return call_operator(e, "neg", (Piece[3]){read_operand(e)}, 1);
    Piece operand = read_atom(e);
    while (accept(e, "["))
        operand = read_subscript(e, operand);
    return operand;
}

static Piece compare_with_none(Speller *e, bool is_equal, Piece other)
{
    TypeKind kind = speller_type(e, other)->kind;
    if (other.settled.kind || (kind != TYPE_OPTIONAL && kind != TYPE_ANY))
        return (Piece){
            datum_bool((kind == TYPE_NONE || other.settled.kind == DATUM_NONE) == is_equal)};
    return call_operator(e, is_equal ? "__is__" : "__isnot__", (Piece[3]){other, {datum_none()}},
                         2);
}

static Piece apply_infix(Speller *e, int infix, Piece a, Piece b)
{
    const char *op = infixes[infix].op;
    TypeKind left = speller_held_type(e, a)->kind, right = speller_held_type(e, b)->kind;
    if (left == TYPE_NONE || right == TYPE_NONE)
        return compare_with_none(e, *op == 'e', left == TYPE_NONE ? b : a);
    bool mirrors = left != TYPE_TENSOR && right == TYPE_TENSOR;
    if (mirrors && !infixes[infix].mirror)
        return call_operator(e, "mul",
                             (Piece[3]){call_operator(e, "reciprocal", (Piece[3]){b}, 1), a}, 2);
    /* TorchScript's sums always have their alpha. */
    bool has_alpha = (mirrors || left == TYPE_TENSOR) && strchr("+-", *infixes[infix].spelling);
    return call_operator(e, mirrors ? infixes[infix].mirror : op,
                         (Piece[]){mirrors ? b : a, mirrors ? a : b, {datum_int(1)}},
                         2 + has_alpha);
}

static Piece read_infix(Speller *e, int above)
{
    Piece left = read_operand(e);
    for (int i = 0; i < COUNT_OF(infixes) && *e->at != ',' && *e->at != ')'; i++) {
        if (infixes[i].precedence > above && accept(e, infixes[i].spelling)) {
            left = apply_infix(e, i, left, read_infix(e, infixes[i].precedence));
            i = -1;
        }
    }
    return left;
}

static Piece read_branch(Speller *e, Piece condition)
{
    Builder outside = e->builder;
    Graph *graph = outside.graph;
    NodeId branch = speller_open_branch(e, condition);
    ValueId result = 0;
    FOR_EACH_BLOCK (block, graph, branch) {
        accept(e, ":");
        e->builder.place = block_tail(graph, block);
        result = speller_value(e, read_choice(e));
        node_add_input(graph, block_tail(graph, block), result);
    }
    e->builder = outside;
    const Type *type = type_erase(e->context, speller_held_type(e, (Piece){.value = result}));
    return (Piece){.value = node_add_output(graph, branch, type)};
}

static Piece read_choice(Speller *e)
{
    Piece condition = read_infix(e, 0), chosen = {0};
    if (!accept(e, "?"))
        return condition;
    if (!condition.settled.kind && speller_is_building(e))
        return read_branch(e, condition);
    bool was_skipping = e->is_skipping;
    for (int side = true; side >= 0; side--) {
        bool is_taken = condition.settled.kind && (datum_real(condition.settled) != 0) == side;
        e->is_skipping = was_skipping || !is_taken;
        Piece piece = read_choice(e);
        chosen = is_taken ? piece : chosen;
        if (side)
            accept(e, ":");
    }
    e->is_skipping = was_skipping;
    return chosen;
}

static void read_step(Speller *e, const char *end)
{
    const char *start = e->at, *name = read_word(e);
    if (accept(e, "= ")) {
        vec_push(&e->bindings, (Binding){name, read_choice(e)});
    } else if (accept(e, "(") && strncmp(strchr(e->at, ')'), ") = ", 4) == 0) {
        vec_push(&e->bindings, (Binding){name, .helper = e->at});
    } else {
        e->at = start;
        read_choice(e);
    }
    e->at = end + 1;
}

static int run(Speller *e, const char *text, Piece *results)
{
    const char *resume = e->at;
    int count = 0;
    e->at = text;
    for (const char *end; (end = strchr(e->at, ';'));)
        read_step(e, end);
    while (*e->at && count < RESULT_LIMIT && (count == 0 || accept(e, ",")))
        results[count++] = read_choice(e);
    e->at = resume;
    return count;
}

static void bind_arguments(Speller *e, const Overload *overload, const Piece *operands, int count)
{
    for (int i = 0; i < overload->parameter_count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        vec_push(&e->bindings,
                 (Binding){parameter->name,
                           i < count ? operands[i] : (Piece){parameter->default_value}});
    }
    for (int i = 0; i < overload->implied_count; i++)
        vec_push(&e->bindings,
                 (Binding){overload->implied[i].name, {overload->implied[i].default_value}});
}

static void bind_prelude(Speller *e, Piece *results)
{
    static const char name[] = "split_block";
    vec_push(&e->bindings, (Binding){context_intern(e->context, name, sizeof name - 1),
                                     {datum_int(nibbles_split_block())}});
    run(e, prelude, results);
}

static int expand(Speller *e, const Overload *overload, const char *text, Piece *results)
{
    const Graph *graph = e->builder.graph;
    Piece operands[PARAMETER_LIMIT];
    int count = 0;
    FOR_EACH_INPUT (input, graph, e->builder.origin)
        operands[count++] = (Piece){value_constant(graph, input), input};
    bind_prelude(e, results);
    bind_arguments(e, overload, operands, count);
    count = run(e, text, results);
    vec_free(&e->bindings);
    return count;
}

int decomposition_build(Builder builder, Decomposed call, const char *text,
                        ValueId results[RESULT_LIMIT])
{
    Speller e = {builder, builder.graph->context, call.trusts_types};
    Piece pieces[RESULT_LIMIT];
    NodeId before = node_previous(builder.graph, builder.place);
    int count = expand(&e, call.overload, text, pieces);
    for (int i = 0; i < count; i++)
        results[i] = speller_value(&e, pieces[i]);
    while (e.is_stuck && node_previous(builder.graph, builder.place) != before)
        node_remove(builder.graph, node_previous(builder.graph, builder.place));
    return e.is_stuck ? 0 : count;
}

int decomposition_of_row(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    return decomposition_build(builder, (Decomposed){overload, true}, overload->row->decomposition,
                               results);
}

bool decomposition_holds(const Graph *graph, NodeId node, const char *condition)
{
    const Overload *overload = node_overload(graph, node);
    if (!overload || !condition)
        return overload;
    Speller e = {{(Graph *)graph, .origin = node}, graph->context, .trusts_types = true};
    Piece truth[RESULT_LIMIT];
    expand(&e, overload, condition, truth);
    return datum_is_number(truth[0].settled) && datum_real(truth[0].settled) != 0;
}

Datum decomposition_trace(Tracer *tracer, const char *text, const NamedDatum *arguments, int count)
{
    Speller e = {.context = tracer->context, .tracer = tracer};
    Piece pieces[RESULT_LIMIT] = {0};
    bind_prelude(&e, pieces);
    for (int i = 0; i < count; i++)
        vec_push(&e.bindings, (Binding){arguments[i].name, {arguments[i].datum}});
    count = run(&e, text, pieces);
    vec_free(&e.bindings);
    if (count <= 1)
        return pieces[0].settled;
    Datum results = datum_new_list(&e.context->arena, DATUM_LIST, count);
    for (int i = 0; i < count; i++)
        results.list->items[i] = pieces[i].settled;
    return results;
}
