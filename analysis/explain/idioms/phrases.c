/* This only finds where operands begin and end. Whatever it does not expect makes the line not
 * plain, so that no edit rests on it. */
#include "analysis/explain/idioms/phrases.h"

#include "analysis/logs/python_text.h"
#include "ir/text/fx.h"

enum { CODE_LIMIT = 400, RUN_LIMIT = 200 };

/* The loosest first. */
static const char *const precedences[] = {"== != <= >= < >", "|", "^", "&", "+ -",
                                          "// * / % @",      "**"};

/* Operators, and the ways to write them. `places` has, for each input, its place in the call. */
static const struct {
    const char *ops, *spellings, *places;
} families[] = {
    {"matmul mm bmm", "@ matmul mm bmm"},
    {"mul", "* mul multiply"},
    {"div", "/ div divide"},
    {"add", "+ add"},
    {"eq", "== eq"},
    {"bitwise_not logical_not", "~ bitwise_not logical_not"},
    {"to _to_copy type_as convert_element_type device_put",
     "to float half bfloat16 double type type_as cuda cpu"},
    {"transpose permute t mT numpy_T", "transpose permute t T mT swapaxes"},
    {"reshape view _unsafe_view", "reshape view"},
    {"contiguous clone", "contiguous clone"},
    {"sort argsort", "sort argsort"},
    {"cdist _cdist_forward", "cdist"},
    {"slice select", "["},
    {"where", "where"},
    {"where", "masked_fill masked_fill_", "120"},

};

/* Past the bracket or the quote that closes the one at `at`; NULL if none does. */
static const char *skip_enclosed(const char *at, const char *end)
{
    char close[] = {(char)(*at == '(' ? ')' : *at == '[' ? ']' : *at == '{' ? '}' : *at), 0};
    for (const char *inside = at + 1; *close == *at && inside < end; inside++) {
        if (*inside == *at)
            return inside + 1;
        inside += *inside == '\\';
    }
    const char *found =
        *close == *at ? NULL : python_find_outside(slice_between(at + 1, end), close);
    return found ? found + 1 : NULL;
}

/* A word, a number, a sign, or all that a bracket or a quote encloses. Empty at the end. */
static Slice take_token(Slice *text)
{
    *text = slice_trim(*text);
    const char *at = text->start, *end = slice_end(*text), *past = at + (at < end);
    if (at < end && strchr("([{'\"", *at)) {
        const char *closed = skip_enclosed(at, end);
        past = closed ? closed : end;
    } else if (past < end && strchr("*/=!<>", *at) && (*past == *at || *past == '=')) {
        past++;
    }
    while (past < end && is_word_character(*at) &&
           (is_word_character(*past) ||
            (is_digit(*at) && (*past == '.' || (past[-1] == 'e' && strchr("+-", *past))))))
        past++;
    *text = slice_between(past, end);
    return slice_between(at, past);
}

static bool is_among(Slice word, const char *words)
{
    char text[64] = {0};
    memcpy(text, word.start, MIN(word.length, sizeof text - 1));
    return fx_is_among(text, words);
}

static bool is_operand(Slice token)
{
    return token.length && (is_word_character(*token.start) || strchr("([{'\"", *token.start));
}

/* The binary operator that runs last; it is empty if there is none. */
static Slice find_last_operator(Slice text)
{
    Slice found = {0}, previous = {0};
    int loosest = COUNT_OF(precedences);
    for (Slice token; (token = take_token(&text)).length; previous = token) {
        for (int i = 0; is_operand(previous) && i <= MIN(loosest, COUNT_OF(precedences) - 1); i++) {
            if (is_among(token, precedences[i])) {
                found = token;
                loosest = i;
            }
        }
    }
    return found;
}

bool python_is_primary(Slice text)
{
    return is_operand(text) && !find_last_operator(text).length && !python_find_outside(text, " ");
}

static void read_expression(Outline *outline, Slice text);

static Slice without_keyword(Slice item)
{
    Slice rest = item;
    take_token(&rest);
    return slice_is(take_token(&rest), "=") ? slice_trim(rest) : item;
}

/* Adds what is between the commas to the phrase's operands, unless that is NULL. */
static void read_items(Outline *outline, Slice text, Phrase *phrase)
{
    while ((text = slice_trim(text)).length) {
        const char *comma = python_find_outside(text, ","), *end = comma ? comma : slice_end(text);
        Slice item = slice_trim(slice_between(text.start, end));
        read_expression(outline, without_keyword(item));
        if (phrase && (*item.start == '*' || phrase->operand_count == PHRASE_OPERAND_LIMIT)) {
            phrase->operand_count = 0;
            outline->is_plain = false;
            phrase = NULL;
        } else if (phrase) {
            phrase->operands[phrase->operand_count++] = item;
        }
        text = slice_between(end + (comma != NULL), slice_end(text));
    }
}

static Slice inside_of(Slice brackets)
{
    return brackets.length < 2 ? (Slice){brackets.start}
                               : (Slice){brackets.start + 1, brackets.length - 2};
}

static void read_primary(Outline *outline, Slice text)
{
    static const char modules[] = "torch F math nn nn.functional torch.nn torch.nn.functional "
                                  "torch.linalg torch.fft torch.special";
    Slice rest = text, first = take_token(&rest);
    if (first.length && strchr("([{", *first.start))
        read_items(outline, inside_of(first), NULL);
    for (Slice token; (token = take_token(&rest)).length;) {
        Slice object = slice_trim(slice_between(text.start, token.start));
        Phrase phrase = {PHRASE_SUBSCRIPT, {token.start, 1}, .operands = {object}, 1};
        if (*token.start == '.') {
            phrase.name = take_token(&rest);
            phrase.kind = rest.length && *rest.start == '(' ? PHRASE_CALL : PHRASE_ATTRIBUTE;
            phrase.operand_count = !is_among(object, modules);
            token = phrase.kind == PHRASE_CALL ? take_token(&rest) : (Slice){rest.start};
        } else if (*token.start == '(') {
            phrase = (Phrase){PHRASE_CALL, object};
        } else if (*token.start != '[') {
            continue;
        }
        read_items(outline, inside_of(token), &phrase);
        phrase.text = slice_between(text.start, rest.start);
        /* The [0] after a sort picks one of its results, and indexes no tensor. */
        if (phrase.kind == PHRASE_SUBSCRIPT && outline->phrases.count &&
            token.length == strlen("[0]") &&
            slice_end(vec_last(&outline->phrases).text) == token.start &&
            is_among(vec_last(&outline->phrases).name, "sort topk max min"))
            phrase = (Phrase){PHRASE_ATTRIBUTE, slice_of("values"), phrase.text};
        /* Python's float is no cast, and a module's method is no tensor's. */
        if (!slice_is(object, "float") && (!slice_is(object, "self") || phrase.kind == PHRASE_CALL))
            vec_push(&outline->phrases, phrase);
    }
}

static void read_expression(Outline *outline, Slice text)
{
    Slice sign = find_last_operator(text = slice_trim(text));
    Phrase phrase = {PHRASE_OPERATOR, sign, text};
    if (sign.length) {
        phrase.operands[phrase.operand_count++] = slice_trim(slice_between(text.start, sign.start));
    } else if (text.length && strchr("-+~", *text.start)) {
        sign = (Slice){text.start, 1};
        phrase.name = *sign.start == '~' ? sign : slice_of("neg");
    } else {
        read_primary(outline, text);
        return;
    }
    phrase.operands[phrase.operand_count++] =
        slice_trim(slice_between(slice_end(sign), slice_end(text)));
    for (int i = 0; i < phrase.operand_count; i++)
        read_expression(outline, phrase.operands[i]);
    vec_push(&outline->phrases, phrase);
}

bool python_take_variable(Slice *text, Slice *name)
{
    const char *at = text->start, *end = slice_end(*text);
    for (bool is_member = false; at && at < end;) {
        const char *start = at;
        while (at < end && is_word_character(*at))
            at++;
        if (at > start && !is_member && !is_digit(*start)) {
            *name = slice_between(start, at);
            *text = slice_between(at, end);
            return true;
        }
        is_member = *start == '.';
        if (at == start)
            at = strchr("'\"", *at) ? skip_enclosed(at, end) : at + 1;
    }
    return false;
}

bool python_mentions(Slice text, Slice name)
{
    for (Slice word; python_take_variable(&text, &word);) {
        if (word.length == name.length && memcmp(word.start, name.start, name.length) == 0)
            return true;
    }
    return false;
}

static bool runs_once_and_whole(const char *code)
{
    int depth = 0;
    for (const char *at = code; *at; at++)
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
    for (Slice text = slice_of(code), word; python_take_variable(&text, &word);) {
        if (is_among(word, "if else for while lambda and or not in is with def yield await"))
            return false;
    }
    return *code && !depth && !strpbrk(code, ";\\") && !strstr(code, ":=") &&
           !strchr(",:", code[strlen(code) - 1]);
}

Outline outline_read(const char *code)
{
    Outline outline = {code, .value = slice_of(code)};
    if (strlen(code) > CODE_LIMIT)
        return outline;
    outline.is_plain = runs_once_and_whole(code);
    Slice rest = outline.value;
    for (Slice token; (token = take_token(&rest)).length;) {
        if (slice_is(token, "="))
            outline.target = slice_trim(slice_between(code, token.start));
        if (slice_is(token, "=") || slice_is(token, "return") || slice_is(token, "*=") ||
            slice_is(token, "/="))
            outline.value = slice_trim(rest);
    }
    read_items(&outline, outline.value, NULL);
    return outline;
}

static const char *plain_name(const Graph *graph, NodeId node)
{
    const Operator *op = graph_node(graph, node)->op;
    return operator_short_name(op->out_of_place ? op->out_of_place : op);
}

/* The row by which the phrase writes that operator: COUNT_OF(families) for its own name, else -1.
 */
static int family_of(const Phrase *phrase, const Graph *graph, NodeId node)
{
    const char *op = plain_name(graph, node);
    for (int i = 0; i < COUNT_OF(families); i++) {
        if (fx_is_among(op, families[i].ops) && is_among(phrase->name, families[i].spellings))
            return i;
    }
    return slice_is(phrase->name, op) ||
                   slice_is(phrase->name, operator_short_name(graph_node(graph, node)->op))
               ? COUNT_OF(families)
               : -1;
}

/* The nodes next to it from the same line that the phrase could stand for too. */
static int count_kin(const Phrase *phrase, const Graph *graph, NodeId node,
                     NodeId (*step)(const Graph *, NodeId))
{
    const char *location = graph_node(graph, node)->location;
    int count = 0;
    for (int i = 0; i < RUN_LIMIT && (node = step(graph, node)) &&
                    graph_node(graph, node)->location == location;
         i++)
        count += node_output_count(graph, node) &&
                 value_is_tensor(graph, node_output(graph, node, 0)) &&
                 family_of(phrase, graph, node) >= 0;
    return count;
}

/* Nodes come in the order in which phrases run, so the second product is the second @. */
const Phrase *outline_find(const Outline *outline, const Graph *graph, NodeId node)
{
    const Phrase *found = NULL;
    int count = 0, before = 0, total = 0;
    FOR_EACH (phrase, &outline->phrases) {
        if (family_of(phrase, graph, node) < 0)
            continue;
        if (!count) {
            before = count_kin(phrase, graph, node, node_previous);
            total = before + 1 + count_kin(phrase, graph, node, node_next);
        }
        found = !count || count == before ? phrase : found;
        count++;
    }
    return count == 1 || count == total ? found : NULL;
}

static Slice without_brackets(Slice text)
{
    bool is_enclosed = text.length && *text.start == '(' &&
                       skip_enclosed(text.start, slice_end(text)) == slice_end(text);
    return is_enclosed && !python_find_outside(inside_of(text), ",") ? slice_trim(inside_of(text))
                                                                     : text;
}

Slice phrase_argument(const Phrase *phrase, const Graph *graph, NodeId node, int index)
{
    int family = family_of(phrase, graph, node);
    const char *places =
        family >= 0 && family < COUNT_OF(families) ? families[family].places : NULL;
    const Overload *overload = node_overload(graph, node);
    const char *keyword =
        overload && index < overload->parameter_count ? overload->parameters[index].name : NULL;
    int place = places && index < (int)strlen(places) ? places[index] - '0' : index;
    for (int i = 0; i < phrase->operand_count; i++) {
        Slice item = phrase->operands[i], value = without_keyword(item), rest = item;
        if (value.start == item.start ? i == place
                                      : keyword && slice_is(take_token(&rest), keyword))
            return without_brackets(value);
    }
    /* Python has other keywords than the schema for some tensors. */
    bool is_default = keyword && phrase->operand_count && overload->parameters[index].has_default;
    return is_default ? (Slice){phrase->text.start} : (Slice){0};
}
