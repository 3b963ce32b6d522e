#include "analysis/explain/fusion/fusion_edits.h"

#include "analysis/explain/idioms/wording.h"
#include "analysis/graph/effects.h"
#include "analysis/logs/python_text.h"

enum { REACH = 50 }; /* lines above a write */

const char *write_sign(const Operator *write)
{
    static const char *const signs[OP_KIND_COUNT] = {
        [ATEN_ADD] = "+", [ATEN_SUB] = "-", [ATEN_MUL] = "*", [ATEN_DIV] = "/"};
    return signs[write->out_of_place->kind];
}

static bool mentions(const char *code, const char *name)
{
    for (size_t length = 0; *code; code += MAX(length, 1)) {
        length = strspn(code, NAME_CHARACTERS);
        if (slice_is((Slice){code, length}, name))
            return true;
    }
    return false;
}

/* The line of `name = ...` above a statement in its block, if all that is done with the variable in
 * between is to write to it; else 0. */
static int find_binding(Context *context, const SourceEdit *edit, const char *name)
{
    size_t indent = 0, own = 0, length = strlen(name);
    source_code_at(context, edit->file, edit->line, &indent);
    for (int line = edit->line - 1; line > MAX(edit->line - REACH, 0); line--) {
        const char *code = source_code_at(context, edit->file, line, &own);
        if (!*code || (own >= indent && !mentions(code, name)))
            continue;
        if (own != indent || !starts_with(code, name) || strchr(code, ';') || strstr(code, ":="))
            return 0;
        const char *rest = code + length, *call = rest + strspn(rest, NAME_CHARACTERS ".");
        if (starts_with(rest, " = "))
            return python_find_outside(slice_of(rest + strlen(" = ")), "=") ? 0 : line;
        if (*rest == '.' ? !starts_with(call - 1, "_(")
                         : *rest != ' ' || strspn(rest + 1, "+-*/=") != 2)
            return 0;
    }
    return 0;
}

/* To rebind a variable is to redirect all later uses only if the tensor has no other name. A graph
 * does not show names, so it must be made anew on the line that binds this one. */
static bool has_one_name(UserSources *sources, const Graph *graph, NodeId node,
                         const SourceEdit *edit, const char *name)
{
    while (node_written_input(graph, node))
        node = value_node(graph, node_written_input(graph, node));
    const Overload *overload = node_overload(graph, node);
    SourceEdit made;
    return overload && overload->result_count == 1 && overload->results->alias == ALIAS_NONE &&
           user_source_locate(sources, graph_node(graph, node)->location, &made) &&
           made.file == edit->file && made.line == find_binding(graph->context, edit, name);
}

/* Whether a text is all the arguments of one call, with no write among them. */
static bool closes_call(const char *text)
{
    const char *close = python_find_outside(slice_of(text), ")");
    return close && !close[1] && !strstr(text, "_(") && !strpbrk(text, ";\\");
}

/* `h = h + y` for `h += y`, if all of y is on the line; else NULL. */
static const char *written_out(Context *context, const char *name, const char *sign,
                               const char *operand)
{
    const char *enclosed = context_printf(context, "(%s)", operand);
    bool is_atom = !operand[strspn(operand, NAME_CHARACTERS ".")];
    return closes_call(enclosed + 1) ? context_printf(context, "%s = %s %s %s", name, name, sign,
                                                      is_atom ? operand : enclosed)
                                     : NULL;
}

/* From `h += y`, `h.relu_()`, `h = h.relu_()` or `return h.relu_()`; or NULL. */
static const char *out_of_place(Context *context, const Operator *op, const char *code,
                                const char **name)
{
    const char *plain = operator_short_name(op->out_of_place), *sign = write_sign(op);
    Slice rest = slice_of(code);
    bool returns = text_take(&rest, "return ");
    *name = context_intern(context, rest.start, strspn(rest.start, NAME_CHARACTERS));
    if (!**name || !text_take(&rest, *name))
        return NULL;
    if (sign && text_take(&rest, context_printf(context, " %s= ", sign)))
        return written_out(context, *name, sign, rest.start);
    text_take(&rest, context_printf(context, " = %s", *name));
    bool is_method = !mentions("copy fill zero", plain); /* tensors have only copy_ */
    if (!is_method || !text_take(&rest, context_printf(context, ".%s_(", plain)) ||
        !closes_call(rest.start))
        return NULL;
    return context_printf(context, "%s%s %s.%s(%s", returns ? "return" : *name, returns ? "" : " =",
                          *name, plain, rest.start);
}

/* Where the line calls it just once, and by position; or NULL. */
static const char *respelled(Context *context, const Operator *op, const char *code)
{
    static const char *const rows[][3] = {{"clamp_min", ".clamp_min(", ".clamp(min="},
                                          {"clamp_max", ".clamp_max(", ".clamp(max="},
                                          {"maximum", "torch.maximum(", "torch.max("},
                                          {"minimum", "torch.minimum(", "torch.min("},
                                          {"true_divide", "torch.true_divide(", "torch.div("}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        const char *at =
            strcmp(rows[i][0], operator_short_name(op)) == 0 ? strstr(code, rows[i][1]) : NULL;
        if (!at)
            continue;
        const char *rest = at + strlen(rows[i][1]);
        const char *close = python_find_outside(slice_of(rest), ")");
        Slice arguments = slice_between(rest, close ? close : rest);
        /* torch.clamp_min(x, c) looks like the method, but for its comma. */
        if (close && !strstr(rest, rows[i][1]) && *rest != '*' &&
            !python_find_outside(arguments, "=") &&
            (*at == '.') == !python_find_outside(arguments, ","))
            return context_printf(context, "%.*s%s%s", (int)(at - code), code, rows[i][2], rest);
    }
    return NULL;
}

static bool is_name(Slice text)
{
    return text.length && strspn(text.start, NAME_CHARACTERS) == text.length;
}

bool fusion_source_shows_second_name(UserSources *sources, const Graph *graph, NodeId write)
{
    SourceEdit edit;
    if (!user_source_locate(sources, graph_node(graph, write)->location, &edit))
        return false;
    const char *statement = source_code_at(graph->context, edit.file, edit.line, &(size_t){0});
    for (int line = edit.line - 1; line > MAX(edit.line - REACH, 0); line--) {
        const char *code = source_code_at(graph->context, edit.file, line, &(size_t){0});
        const char *equals = strstr(code, " = ");
        if (starts_with(code, "def "))
            break;
        if (!equals || !is_name(slice_between(code, equals)))
            continue;
        const char *left = context_intern(graph->context, code, (size_t)(equals - code));
        const char *right = equals + strlen(" = ");
        /* k = h, h = k, or k = h = ... */
        const char *next = strstr(right, " = ");
        Slice other = next ? slice_between(right, next) : slice_of(right);
        if (is_name(other) &&
            (mentions(statement, left) ||
             mentions(statement, context_intern(graph->context, other.start, other.length))))
            return true;
    }
    return false;
}

bool fusion_edit_source(UserSources *sources, const Graph *graph, NodeId node, SourceEdit *edit)
{
    const Operator *op = graph_node(graph, node)->op;
    if (!user_source_locate(sources, graph_node(graph, node)->location, edit) ||
        python_is_library(slice_of(edit->path)))
        return false;
    const char *name = NULL;
    edit->before = source_code_at(graph->context, edit->file, edit->line, &(size_t){0});
    edit->after = op->out_of_place ? out_of_place(graph->context, op, edit->before, &name)
                                   : respelled(graph->context, op, edit->before);
    return edit->after && (!name || has_one_name(sources, graph, node, edit, name));
}
