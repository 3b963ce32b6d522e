/* A logged graph as a step. Its text is skimmed and not parsed, so that any graph can be shown and
 * followed. It loses what only Python needs: its class, and the lists of variables to free. */
#include "analysis/view/logged.h"
#include "ir/text/json.h"

typedef struct {
    LoggedSteps *steps;
    StepState *state;
    int names; /* the namespace of its identities */
    bool is_aten, is_backward;
    NodeId line; /* of the source, from the last comment */
    int margin;  /* the indent of its outermost def, or -1 */
} Skimmer;

NodeId logged_source_line(LoggedSteps *steps, LoggedLine line)
{
    const char *location = line.place.location;
    if (!location)
        return 0;
    MapEntry *entry = map_insert(&steps->line_nodes, location, strlen(location));
    if (!entry->number) {
        vec_push(&steps->lines, line);
        entry->number = steps->lines.count;
    }
    return (NodeId)entry->number;
}

static NodeId add_statement(Skimmer *skimmer, Slice name, Slice arguments, NodeId line)
{
    LoggedSteps *steps = skimmer->steps;
    LoggedNode node = {text_keep(steps->context, name), .arguments = arguments};
    Buffer key = {0};
    buffer_printf(&key, "%d %d %s", skimmer->names, line, node.name);
    MapEntry *identity = map_insert(&steps->identities, key.data, key.length);
    identity->number = identity->number ? identity->number : steps->identities.count;
    buffer_free(&key);
    if (!slice_is(name, "return"))
        logged_add_id(&node.identities, (int32_t)identity->number);
    logged_add_id(&node.lines, line);
    if (skimmer->is_aten && !skimmer->is_backward && !steps->is_split)
        map_insert(&steps->saved, name.start, name.length)->number = line;
    return logged_add_node(skimmer->state, node);
}

static Slice first_word(Slice text)
{
    text_take(&text, "%");
    return (Slice){text.start, MIN(strspn(text.start, NAME_CHARACTERS), text.length)};
}

/* What the forward pass saved for the backward one is the node that made it. */
static NodeId add_input(Skimmer *skimmer, Slice declaration)
{
    Slice name = first_word(declaration);
    const MapEntry *saved =
        skimmer->is_backward ? map_find(&skimmer->steps->saved, name.start, name.length) : NULL;
    return name.length && !slice_is(name, "self")
               ? add_statement(skimmer, name, (Slice){0}, saved ? (NodeId)saved->number : 0)
               : 0;
}

/* One input a line. */
static void take_signature(Skimmer *skimmer, int indent, Slice rest)
{
    logged_printf(skimmer->state, 0, "%*sdef forward(", indent, "");
    bool is_closed = rest.length >= 2 && starts_with(slice_end(rest) - 2, "):");
    rest.length -= is_closed ? 2 : 0;
    while (rest.length) {
        const char *comma = python_find_outside(rest, ", ");
        Slice input = comma ? slice_between(rest.start, comma) : rest;
        rest = slice_between(comma ? comma + 2 : slice_end(rest), slice_end(rest));
        if (!slice_is(input, "self"))
            logged_printf(skimmer->state, add_input(skimmer, input), "%*s    %.*s,", indent, "",
                          (int)input.length, input.start);
    }
    if (is_closed)
        logged_printf(skimmer->state, 0, "%*s):", indent, "");
}

/* # File: /home/me/net.py:12 in forward, code: h = x.exp() */
static void take_comment(Skimmer *skimmer, int indent, Slice text)
{
    Context *context = skimmer->steps->context;
    Slice head = text_between(text, "", ", code: "), place = text_between(head, "File: ", " in ");
    if (place.length || slice_find(head, "No stacktrace"))
        skimmer->line = 0;
    LoggedLine line = {
        {text_keep(context, place), text_keep(context, text_between(text, ", code: ", "\n"))}};
    if (!line.place.location) {
        logged_printf(skimmer->state, 0, "%*s%.*s", indent, "", (int)text.length, text.start);
        return;
    }
    line.function =
        text_keep(context, text_between(slice_between(place.start, slice_end(head)), " in ", ","));
    skimmer->line = logged_source_line(skimmer->steps, line);
    Slice remark = text_between(head, "", "File: ");
    logged_printf(skimmer->state, 0, "%*s%.*s%s  %s", indent, "", (int)remark.length, remark.start,
                  words_short_place(line.place.location), line.place.code ? line.place.code : "");
}

/* `;  x = y = None` */
static Slice without_releases(Slice text)
{
    const char *cut = NULL;
    if (text.length < strlen(" = None") ||
        !starts_with(slice_end(text) - strlen(" = None"), " = None"))
        return text;
    for (const char *at = text.start; (at = slice_find(slice_between(at, slice_end(text)), ";  "));)
        cut = at++;
    return cut ? slice_between(text.start, cut) : text;
}

static NodeId take_statement(Skimmer *skimmer, int indent, Slice text)
{
    text = without_releases(text);
    Slice name = first_word(text);
    const char *equals = python_find_outside(text, " = ");
    NodeId node = 0;
    if (slice_is(name, "return"))
        node = add_statement(skimmer, name, slice_between(slice_end(name), slice_end(text)), 0);
    else if (name.length && equals && *slice_end(name) != ',')
        node = add_statement(skimmer, name, slice_between(equals, slice_end(text)), skimmer->line);
    else if (name.length && !equals && slice_end(text)[-1] == ',')
        node = add_input(skimmer, text);
    logged_printf(skimmer->state, node, "%*s%.*s", indent, "", (int)text.length, text.start);
    return node;
}

static NodeId take_line(Skimmer *skimmer, Slice line)
{
    Slice text = slice_trim(line);
    int indent = (int)(text.start - line.start);
    if (!text.length || starts_with(text.start, "# graph id:") ||
        (skimmer->margin < 0 && starts_with(text.start, "class ")))
        return 0;
    skimmer->margin = skimmer->margin < 0 ? indent : skimmer->margin;
    indent = MAX(indent - skimmer->margin, 0) / 2;
    if (text_take(&text, "def forward(")) {
        skimmer->line = 0;
        take_signature(skimmer, indent, text);
    } else if (*text.start == '#') {
        take_comment(skimmer, indent, text);
    } else {
        return take_statement(skimmer, indent, text);
    }
    return 0;
}

void logged_fill_graph(LoggedSteps *steps, const Artifact *artifact, int place, bool is_backward,
                       StepState *state)
{
    enum { DYNAMO_NAMES = -1, ATEN_NAMES = -2 };
    bool is_aten = artifact->kind >= ARTIFACT_JOINT;
    int names = artifact->kind == ARTIFACT_OTHER_GRAPH || steps->is_split ? place
                : is_aten                                                 ? ATEN_NAMES
                                                                          : DYNAMO_NAMES;
    Skimmer skimmer = {steps, state, names, is_aten, is_backward, .margin = -1};
    state->unparsed = artifact->text;
    vec_push(&state->statements, 0);
    for (Slice rest = slice_of(artifact->text), line; text_take_line(&rest, &line);)
        vec_push(&state->statements, take_line(&skimmer, line));
}

void logged_apply_mapping(const char *json, StepState *early, const StepState *post_grad)
{
    cJSON *mapping = cJSON_Parse(json);
    Map before = logged_index(early), after = logged_index(post_grad);
    JSON_FOR_EACH (names, json_member(mapping, "preToPost")) {
        const MapEntry *origin =
            names->string ? map_find(&before, names->string, strlen(names->string)) : NULL;
        JSON_FOR_EACH (name, names) {
            const char *text = cJSON_GetStringValue(name);
            const MapEntry *made = text ? map_find(&after, text, strlen(text)) : NULL;
            if (origin && made)
                logged_add_ids(&((LoggedNode *)origin->pointer)->identities,
                               &((const LoggedNode *)made->pointer)->identities);
        }
    }
    map_free(&before);
    map_free(&after);
    cJSON_Delete(mapping);
}

typedef struct {
    Slice file;
    long number;
    NodeId node;
} SortedLine;

/* The user's own files come before the libraries'. */
static int compare_lines(const void *left, const void *right)
{
    const SortedLine *a = left, *b = right;
    int order = python_is_library(a->file) - python_is_library(b->file);
    order =
        order ? order : strncmp(a->file.start, b->file.start, MIN(a->file.length, b->file.length));
    order = order ? order : (a->file.length > b->file.length) - (a->file.length < b->file.length);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

void logged_fill_source(LoggedSteps *steps, StepState *state)
{
    VEC(SortedLine) listed = {0};
    FOR_EACH (line, &steps->lines) {
        const char *location = line->place.location, *colon = strrchr(location, ':');
        NodeId node =
            logged_add_node(state, (LoggedNode){words_short_place(location), line->place.code});
        logged_add_id(&state->nodes.items[node].lines, node);
        vec_push(&listed, (SortedLine){colon ? slice_between(location, colon) : slice_of(location),
                                       colon ? strtol(colon + 1, NULL, 10) : 0, node});
    }
    vec_sort(&listed, compare_lines);
    const char *heading = NULL;
    FOR_EACH (each, &listed) {
        const LoggedLine *line = &steps->lines.items[each->node - 1];
        const char *own = context_printf(steps->context, line->function ? "%.*s, in %s" : "%.*s",
                                         (int)each->file.length, each->file.start, line->function);
        if (own != heading)
            logged_printf(state, 0, "%s# %s", heading ? "\n" : "", own);
        heading = own;
        logged_printf(state, each->node, "%5ld  %s", each->number,
                      line->place.code ? line->place.code : "");
    }
    vec_free(&listed);
}
