#include "analysis/explain/idioms/wording.h"

#include "analysis/logs/python_text.h"

typedef struct {
    Wording *wording;
    Context *context;
    const QuotedLine *line; /* the root's */
    const char *texts[MATCH_OPERAND_LIMIT];
    Map temporaries; /* their names in the idiom, to those that they are given */
} Writer;

static bool slices_equal(Slice a, Slice b)
{
    return a.length && a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static bool has_variables(Slice text)
{
    return python_take_variable(&text, &(Slice){0});
}

/* Whether the text shows itself to be that value. */
static bool denotes(Quoter *quoter, Slice text, ValueId value)
{
    NodeId maker = value_node(quoter->graph, value);
    const Phrase *phrase = quoter_phrase(quoter, maker);
    return (phrase && slice_holds(text, phrase->text)) ||
           slices_equal(text, quoter_line(quoter, maker)->outline.target);
}

/* A graph has a number second, on whichever side of the operator it was written. */
static Slice find_number(Quoter *quoter, const Phrase *phrase, NodeId node)
{
    Slice sides[] = {phrase_argument(phrase, quoter->graph, node, 0),
                     phrase_argument(phrase, quoter->graph, node, 1)};
    for (int i = 0; i < 2; i++) {
        if (!has_variables(sides[!i]) ||
            denotes(quoter, sides[i], node_input(quoter->graph, node, 0)))
            return sides[!i];
    }
    return (Slice){0};
}

/* Of x[..., :k]. It is empty where the subscript has only literals. */
static Slice find_bound(const Phrase *phrase)
{
    Slice bound = {phrase->text.start};
    for (int i = 1; i < phrase->operand_count; i++) {
        Slice item = phrase->operands[i];
        if (!has_variables(item))
            continue;
        if (bound.length || !text_take(&item, ":") || python_find_outside(item, ":"))
            return (Slice){0};
        bound = slice_trim(item);
    }
    return bound;
}

static Slice find_text(Quoter *quoter, const MatchOperand *operand)
{
    const Graph *graph = quoter->graph;
    const Phrase *phrase = operand->user ? quoter_phrase(quoter, operand->user) : NULL;
    if (!phrase)
        return (Slice){0};
    if (phrase->kind == PHRASE_SUBSCRIPT)
        return find_bound(phrase);
    if (slice_is(phrase->name, "*") && !operand->variable.value)
        return find_number(quoter, phrase, operand->user);
    Slice text = phrase_argument(phrase, graph, operand->user, operand->index);
    /* x.to(y) may name a tensor in place of a device. */
    bool is_device = slice_find(text, "device") || slice_find(text, "cuda");
    return operand->variable.constant.kind == DATUM_DEVICE && !is_device ? (Slice){0} : text;
}

static const char *literal_of(Context *context, Datum constant)
{
    Buffer text = {0};
    if (constant.kind == DATUM_FLOAT)
        buffer_shortest_real(&text, constant.real, false);
    else if (constant.kind == DATUM_DEVICE)
        buffer_printf(&text, "\"%s\"", constant.text);
    else
        datum_print(constant, &text);
    return context_take(context, &text);
}

/* For a tensor whose place in a call is not known: a variable that seems to hold it. */
static const char *guess_name(const Writer *writer, const MatchOperand *operand)
{
    Quoter *quoter = writer->wording->quoter;
    const Graph *graph = quoter->graph;
    NodeId maker = value_node(graph, operand->variable.value);
    Slice name = maker == block_head(graph, graph->root)
                     ? slice_of(value_name(graph, operand->variable.value))
                     : quoter_variable(quoter, maker);
    const char *code =
        quoter_line(quoter, operand->user ? operand->user : writer->wording->match->spoken)
            ->outline.code;
    if (name.length && python_mentions(slice_of(code), name))
        return context_intern(writer->context, name.start, name.length);
    writer->wording->is_placeholder[operand - writer->wording->match->operands] = true;
    return operand->variable.name;
}

static void find_operands(Writer *writer)
{
    Wording *wording = writer->wording;
    for (int i = 0; i < wording->match->operand_count; i++) {
        const MatchOperand *operand = &wording->match->operands[i];
        Slice text = wording->texts[i] = find_text(wording->quoter, operand);
        wording->is_complete &= text.length || (text.start && !operand->variable.value);
        if (text.length)
            writer->texts[i] = context_printf(writer->context,
                                              !operand->is_inverse      ? "%.*s"
                                              : python_is_primary(text) ? "1 / %.*s"
                                                                        : "1 / (%.*s)",
                                              (int)text.length, text.start);
        else
            writer->texts[i] = operand->fed ? operand->variable.name
                               : operand->variable.value
                                   ? guess_name(writer, operand)
                                   : literal_of(writer->context, operand->variable.constant);
    }
}

/* One that would hide none of the user's. */
static const char *name_temporary(Writer *writer, Slice wanted)
{
    const char *name = context_intern(writer->context, wanted.start, wanted.length);
    for (bool is_taken = true; is_taken;) {
        is_taken = writer->line->place.file
                       ? function_mentions(writer->context, &writer->line->place, 0, slice_of(name))
                       : python_mentions(slice_of(writer->line->outline.code), slice_of(name));
        for (int i = 0; i < writer->wording->match->operand_count; i++)
            is_taken |= python_mentions(slice_of(writer->texts[i]), slice_of(name));
        name = is_taken ? context_printf(writer->context, "%s_", name) : name;
    }
    return name;
}

/* Puts `text` where `hole` is within `whole`, in brackets unless it is all of an argument. */
static void fill_hole(Slice whole, Slice hole, const char *text, Buffer *out)
{
    Slice before = slice_trim(slice_between(whole.start, hole.start));
    Slice after = slice_trim(slice_between(slice_end(hole), slice_end(whole)));
    bool is_bare =
        (!before.length || strchr("(,=", slice_end(before)[-1]) || slice_is(before, "return")) &&
        (!after.length || strchr(",)", *after.start));
    buffer_printf(out, is_bare || python_is_primary(slice_of(text)) ? "%s" : "(%s)", text);
}

static int operand_named(const Match *match, Slice name)
{
    for (int i = 0; i < match->operand_count; i++) {
        if (slice_is(name, match->operands[i].variable.name))
            return i;
    }
    return -1;
}

/* Whether the keyword argument that starts here only repeats its default. */
static bool is_idle_keyword(const Writer *writer, Slice name)
{
    int place = operand_named(writer->wording->match, name);
    if (place < 0 || strncmp(slice_end(name) + 1, name.start, name.length) != 0)
        return false;
    const SnippetVariable *variable = &writer->wording->match->operands[place].variable;
    return !variable->value && !writer->wording->texts[place].length &&
           (variable->constant.kind == DATUM_NONE || datum_real(variable->constant) == 0);
}

static void write_line(Writer *writer, Slice line, Buffer *out)
{
    const char *equals = python_find_outside(line, " = "), *done = line.start;
    for (Slice rest = line, name; python_take_variable(&rest, &name);) {
        int place = operand_named(writer->wording->match, name);
        if (*slice_end(name) == '=' && is_idle_keyword(writer, name)) {
            buffer_append(out, done, (size_t)(name.start - strlen(", ") - done));
            python_take_variable(&rest, &name);
            done = slice_end(name);
            continue;
        }
        if (equals && name.start < equals && place < 0 &&
            !slice_find(slice_between(line.start, equals), "[")) {
            const char *fresh = name_temporary(writer, name);
            map_insert(&writer->temporaries, name.start, name.length)->pointer = fresh;
        }
        const MapEntry *temporary = map_find(&writer->temporaries, name.start, name.length);
        if (*slice_end(name) == '=' || (place < 0 && !temporary))
            continue;
        buffer_append(out, done, (size_t)(name.start - done));
        fill_hole(line, name, temporary ? temporary->pointer : writer->texts[place], out);
        done = slice_end(name);
    }
    buffer_append(out, done, (size_t)(slice_end(line) - done));
}

/* An expression that is used twice gets a line of its own. */
static void name_repeats(Writer *writer, const char *python, Buffer *out)
{
    const Match *match = writer->wording->match;
    int uses[MATCH_OPERAND_LIMIT] = {0};
    for (Slice rest = slice_of(python), name; python_take_variable(&rest, &name);) {
        int place = *slice_end(name) == '=' ? -1 : operand_named(match, name);
        if (place < 0 || ++uses[place] != 2 ||
            !writer->texts[place][strspn(writer->texts[place], NAME_CHARACTERS ".")])
            continue;
        const char *fresh = name_temporary(writer, name);
        buffer_printf(out, "%s = %s\n", fresh, writer->texts[place]);
        writer->texts[place] = fresh;
    }
}

static const char *abbreviated(const Writer *writer, const char *python)
{
    static const char module[] = "torch.nn.functional";
    const SourceEdit *place = &writer->line->place;
    const char *at = strstr(python, module);
    const char *name = at && place->file ? module_spelling(writer->context, place, module) : "F";
    return at && name ? context_printf(writer->context, "%.*s%s%s", (int)(at - python), python,
                                       name, at + strlen(module))
                      : python;
}

/* The call that makes a tensor stays, with one more argument. */
static const char *add_keyword(Writer *writer, const Phrase *phrase)
{
    const Match *match = writer->wording->match;
    bool is_call = phrase && phrase->kind == PHRASE_CALL && phrase->operand_count &&
                   !slice_find(phrase->text, match->keyword);
    writer->wording->is_complete &= is_call;
    if (is_call)
        return context_printf(writer->context, "%.*s, %s=%s)", (int)phrase->text.length - 1,
                              phrase->text.start, match->keyword, writer->texts[0]);
    return context_printf(
        writer->context, "torch.%s(..., %s=%s)",
        operator_short_name(graph_node(writer->wording->quoter->graph, match->root)->op),
        match->keyword, writer->texts[0]);
}

/* With the brackets round it, unless those are a call's. */
static Slice with_own_brackets(Slice code, Slice part)
{
    size_t at = (size_t)(part.start - code.start);
    bool is_enclosed =
        at > 1 && part.start[-1] == '(' && *slice_end(part) == ')' && strchr(" (=", part.start[-2]);
    return is_enclosed ? (Slice){part.start - 1, part.length + 2} : part;
}

Wording match_word(Quoter *quoter, const Match *match)
{
    const Phrase *phrase = quoter_phrase(quoter, match->spoken);
    Wording wording = {quoter, match, .is_complete = phrase};
    Writer writer = {&wording, quoter->graph->context, quoter_line(quoter, match->spoken)};
    Buffer text = {0}, last = {0};
    find_operands(&writer);
    name_repeats(&writer, match->python, &text);
    Slice rest = slice_of(abbreviated(&writer, match->python));
    for (Slice line; text_take_line(&rest, &line);) {
        write_line(&writer, line, rest.length ? &text : &last);
        buffer_puts(&text, rest.length ? "\n" : "");
    }
    const char *result = match->keyword ? add_keyword(&writer, phrase) : buffer_text(&last);
    if (phrase) {
        Slice code = slice_of(writer.line->outline.code),
              hole = with_own_brackets(code, phrase->text);
        buffer_append(&text, code.start, (size_t)(hole.start - code.start));
        fill_hole(code, hole, result, &text);
        buffer_puts(&text, slice_end(hole));
    } else if (result[strspn(result, NAME_CHARACTERS)]) {
        buffer_puts(&text, result);
    } else if (text.length) { /* a lone name says nothing */
        buffer_truncate(&text, text.length - 1);
    }
    wording.python = text.length ? context_string(writer.context, text.data) : NULL;
    buffer_free(&text);
    buffer_free(&last);
    map_free(&writer.temporaries);
    return wording;
}
