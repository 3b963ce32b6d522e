/* What the names in a fix mean at the line where it is to stand. */
#include "analysis/explain/idioms/wording.h"
#include "analysis/logs/python_text.h"

enum { REACH = 200 }; /* nodes between an operand and the root */

typedef struct {
    int first, last;
} Lines;

/* The function round a place, or else the whole file. */
static Lines function_lines(Context *context, const SourceEdit *place)
{
    size_t own = 0, indent = 0;
    const char *code = source_code_at(context, place->file, place->line, &own);
    Lines lines = {place->line, place->line};
    while (lines.first > 1 &&
           !(starts_with(code, "def ") && lines.first < place->line && indent < own))
        code = source_code_at(context, place->file, --lines.first, &indent);
    while ((code = source_code_at(context, place->file, lines.last + 1, &own)) &&
           !(lines.first > 1 && *code && own <= indent))
        lines.last++;
    return lines;
}

static const char *code_at(Context *context, const SourceEdit *place, int line)
{
    return source_code_at(context, place->file, line, &(size_t){0});
}

bool function_mentions(Context *context, const SourceEdit *place, int after, Slice name)
{
    Lines lines = function_lines(context, place);
    for (int line = MAX(lines.first, after + 1); line <= lines.last; line++) {
        if (python_mentions(slice_of(code_at(context, place, line)), name))
            return true;
    }
    return false;
}

/* Whether one of `endings`, which end with NULL, follows each mention of the name. */
static bool is_always_before(Slice code, Slice name, const char *const *endings)
{
    for (Slice word; python_take_variable(&code, &word);) {
        const char *const *ending = endings;
        while (*ending && !starts_with(slice_end(word), *ending))
            ending++;
        if (!*ending && python_mentions(word, name))
            return false;
    }
    return true;
}

/* A function that names it other than for an attribute has a variable of that name. */
static bool is_shadowed(Context *context, const SourceEdit *place, Slice name)
{
    Lines lines = function_lines(context, place);
    for (int line = lines.first; lines.first > 1 && line <= lines.last; line++) {
        if (!is_always_before(slice_of(code_at(context, place, line)), name,
                              (const char *[]){".", NULL}))
            return true;
    }
    return false;
}

static bool has_import(Context *context, const SourceEdit *place, const char *statement)
{
    size_t indent = 0;
    const char *code = "";
    for (int line = 1; line < place->line && code; line++) {
        code = source_code_at(context, place->file, line, &indent);
        const char *rest = code && starts_with(code, statement) ? code + strlen(statement) : " ";
        /* import torch.nn binds torch too, unless it says as. */
        if (!indent && (!*rest || *rest == ',' || (*rest == '.' && !strchr(rest, ' '))))
            return true;
    }
    return false;
}

const char *module_spelling(Context *context, const SourceEdit *place, const char *module)
{
    static const struct {
        const char *module, *statement, *spelling;
    } imports[] = {
        {"torch", "import torch", "torch"},
        {"torch.nn.functional", "import torch.nn.functional as F", "F"},
        {"torch.nn.functional", "from torch.nn import functional as F", "F"},
        {"torch.nn.functional", "import torch", "torch.nn.functional"},
        {"torch.nn.functional", "import torch.nn as nn", "nn.functional"},
        {"torch.nn.functional", "from torch import nn", "nn.functional"},
    };
    for (int i = 0; i < COUNT_OF(imports); i++) {
        Slice name = {imports[i].spelling, strcspn(imports[i].spelling, ".")};
        if (strcmp(imports[i].module, module) == 0 &&
            has_import(context, place, imports[i].statement) && !is_shadowed(context, place, name))
            return imports[i].spelling;
    }
    return NULL;
}

/* Whether the variable is only indexed, until it is given another value. */
static bool is_only_indexed(Context *context, const SourceEdit *place, Slice name)
{
    static const char *const endings[] = {"[", ".values[", ".indices[", NULL};
    size_t own = 0, indent = 0;
    source_code_at(context, place->file, place->line, &own);
    for (int line = place->line + 1, last = function_lines(context, place).last; line <= last;
         line++) {
        Outline outline = outline_read(source_code_at(context, place->file, line, &indent));
        vec_free(&outline.phrases);
        if (!is_always_before(outline.value, name, endings))
            return false;
        if (indent == own && outline.is_plain && python_mentions(outline.target, name))
            break;
    }
    return true;
}

bool wording_hides_sizes(const Wording *wording)
{
    const QuotedLine *line = quoter_line(wording->quoter, wording->match->spoken);
    Slice target = line->outline.target;
    const Phrase *last = line->outline.phrases.count ? &vec_last(&line->outline.phrases) : NULL;
    if (!wording->match->shrinks || !line->place.file || !last || last->kind == PHRASE_SUBSCRIPT)
        return false;
    for (Slice name; python_take_variable(&target, &name);) {
        if (!slice_is(name, "_") &&
            !is_only_indexed(wording->quoter->graph->context, &line->place, name))
            return true;
    }
    return false;
}

/* Whether its line would go with the match. */
static bool is_spent(const Wording *wording, NodeId node)
{
    const Graph *graph = wording->quoter->graph;
    FOR_EACH (member, &wording->match->nodes) {
        if (graph_node(graph, *member)->location == graph_node(graph, node)->location &&
            quoter_variable(wording->quoter, *member).length)
            return value_use_count(graph, node_output(graph, *member, 0)) == 1;
    }
    return false;
}

static void warn_of_operand(const Wording *wording, int place, Buffer *out)
{
    const Graph *graph = wording->quoter->graph;
    const QuotedLine *root = quoter_line(wording->quoter, wording->match->spoken);
    NodeId node = wording->match->operands[place].user;
    for (int i = 0; node && i < REACH; i++, node = node_next(graph, node)) {
        const QuotedLine *line = quoter_line(wording->quoter, node);
        Slice target = line->outline.target;
        if (line == root)
            return;
        for (Slice name; python_take_variable(&target, &name);) {
            if (python_mentions(wording->texts[place], name) && !is_spent(wording, node)) {
                buffer_printf(out, "# %.*s as it was before `%s`\n", (int)name.length, name.start,
                              line->outline.code);
                return;
            }
        }
    }
}

const char *wording_with_warnings(const Wording *wording)
{
    if (!wording->python)
        return NULL;
    Buffer text = {0};
    for (int i = 0; i < wording->match->operand_count; i++) {
        const SnippetVariable *variable = &wording->match->operands[i].variable;
        const char *name =
            wording->is_placeholder[i] ? value_name(wording->quoter->graph, variable->value) : NULL;
        if (name && strcmp(name, variable->name) != 0 &&
            python_mentions(slice_of(wording->python), slice_of(variable->name)))
            buffer_printf(&text, "# %s stands for the graph's %%%s\n", variable->name, name);
        else if (wording->texts[i].length && !wording->match->shrinks && !wording->match->keyword)
            warn_of_operand(wording, i, &text);
    }
    buffer_puts(&text, wording->python);
    return context_take(wording->quoter->graph->context, &text);
}
