/* The user's lines, by the nodes that came from them. */
#include "analysis/explain/idioms/wording.h"
#include "analysis/logs/python_text.h"

static const char *without_comment(Context *context, Slice text)
{
    const char *comment = python_find_outside(text, "#");
    text = slice_trim(comment ? slice_between(text.start, comment) : text);
    return context_intern(context, text.start, text.length);
}

const char *source_code_at(Context *context, const Source *file, int line, size_t *indent)
{
    Slice text = {0};
    if (!(text.start = source_line(file, line, &text.length)))
        return NULL;
    *indent = strspn(text.start, " \t");
    return without_comment(context, text);
}

/* # File: net.py:5 in f, code: h = x.exp() */
static void read_comments(Quoter *quoter)
{
    const Source *source = quoter->graph->source;
    quoter->has_read_comments = true;
    for (const char *at = source ? source->text : ""; (at = strstr(at, " File: "));) {
        at += strlen(" File: ");
        Slice line = {at, strcspn(at, "\r\n")};
        const char *code = slice_find(line, ", code: "), *function = slice_find(line, " in ");
        MapEntry *entry = code ? map_insert(&quoter->comments, at,
                                            (size_t)((function ? MIN(function, code) : code) - at))
                               : NULL;
        if (entry && !entry->pointer)
            entry->pointer = text_keep(quoter->graph->context,
                                       slice_between(code + strlen(", code: "), slice_end(line)));
    }
}

const char *quoter_code(Quoter *quoter, const char *location)
{
    Buffer place = {0};
    if (!quoter->has_read_comments)
        read_comments(quoter);
    const MapEntry *comment = location_print(location, &place)
                                  ? map_find(&quoter->comments, place.data, place.length)
                                  : NULL;
    buffer_free(&place);
    return comment && comment->pointer ? comment->pointer
                                       : user_source_line(&quoter->sources, location);
}

const QuotedLine *quoter_line(Quoter *quoter, NodeId node)
{
    Context *context = quoter->graph->context;
    const char *location = graph_node(quoter->graph, node)->location;
    MapEntry *entry = map_insert(&quoter->lines, (const void *)&location, sizeof location);
    if (entry->pointer)
        return entry->pointer;
    const char *code = quoter_code(quoter, location);
    QuotedLine *line = NEW(QuotedLine, 1);
    line->outline = outline_read(without_comment(context, slice_of(code ? code : "")));
    SourceEdit place;
    if (user_source_locate(&quoter->sources, location, &place) &&
        !python_is_library(slice_of(place.path))) {
        place.before = source_code_at(context, place.file, place.line, &(size_t){0});
        line->place = place.before == line->outline.code ? place : line->place;
    }
    return entry->pointer = line;
}

const Phrase *quoter_phrase(Quoter *quoter, NodeId node)
{
    return outline_find(&quoter_line(quoter, node)->outline, quoter->graph, node);
}

Slice quoter_variable(Quoter *quoter, NodeId node)
{
    const Graph *graph = quoter->graph;
    const Outline *outline = &quoter_line(quoter, node)->outline;
    bool is_last =
        graph_node(graph, node_next(graph, node))->location != graph_node(graph, node)->location;
    bool is_name = outline->target.length &&
                   strspn(outline->target.start, NAME_CHARACTERS) == outline->target.length;
    const Phrase *phrase = quoter_phrase(quoter, node);
    return is_name && (phrase ? phrase->text.length == outline->value.length : is_last)
               ? outline->target
               : (Slice){0};
}

void quoter_free(Quoter *quoter)
{
    MAP_FOR_EACH (entry, &quoter->lines) {
        QuotedLine *line = (QuotedLine *)entry->pointer;
        vec_free(&line->outline.phrases);
        free(line);
    }
    map_free(&quoter->lines);
    map_free(&quoter->comments);
    user_sources_free(&quoter->sources);
}
