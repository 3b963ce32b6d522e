/* Dynamo unrolls Python's loops, and its graph shows that only by the same lines coming again. */
#include "analysis/logs/timing.h"
#include "ir/hash.h"

enum { LEAST_TURNS = 8, LEAST_OPERATORS = 150 };

typedef struct {
    Slice comment; /* net.py:8 in smooth, code: y = y + x[t] */
    int operators;
    int turns; /* the greatest number that divides the count of each of its operators */
} SourceLine;

typedef struct {
    VEC(SourceLine) lines;
    Map places;    /* by comment, counting from 1 */
    Map operators; /* by line and operator: how often */
    Map lists;     /* of modules, by their part of an input's name: the highest index */
} LineCounts;

static int find_line(LineCounts *counts, Slice comment)
{
    MapEntry *place = map_insert(&counts->places, comment.start, comment.length);
    if (!place->number) {
        vec_push(&counts->lines, (SourceLine){comment});
        place->number = counts->lines.count;
    }
    return (int)place->number - 1;
}

/* What a statement does, without the values that differ at each turn: "torch.minimum", ".sum",
 * "*" or "[". It has no start if the statement only names a value or picks a call's result. */
static Slice statement_operator(Slice statement)
{
    const char *equals = python_find_outside(statement, " = ");
    if (!equals)
        return (Slice){0};
    Slice value =
        text_between(slice_between(equals + strlen(" = "), slice_end(statement)), "", ";");
    const char *call = slice_find(value, "("), *mark = value.start;
    while (mark < slice_end(value) && (is_word_character(*mark) || *mark == '.'))
        mark++;
    if (mark == slice_end(value))
        return (Slice){0};
    if (mark != call)
        return *mark == ' ' ? text_between(slice_between(mark + 1, slice_end(value)), "", " ")
                            : (Slice){mark, 1};
    const char *dot = slice_find(slice_between(value.start, call), ".");
    return slice_between(dot ? dot : value.start, call);
}

/* self_modules_layers_modules_11_modules_up_parameters_weight_ is in layer 11 of self.layers. */
static void count_input(LineCounts *counts, Slice name)
{
    for (Slice rest = name; rest.length && (rest = text_between(rest, "_modules_", "\n")).start;) {
        size_t length = (size_t)(rest.start - name.start) - strlen("_modules_");
        int index = text_take_number(&rest);
        if (index >= 0) {
            MapEntry *list = map_insert(&counts->lists, name.start, length);
            list->number = MAX(list->number, index);
            return;
        }
    }
}

/* The longest list of modules, as attributes of the compiled one; NULL if it is a short one. */
static const char *name_layers(Context *context, const LineCounts *counts)
{
    const MapEntry *longest = NULL;
    MAP_FOR_EACH (list, &counts->lists)
        longest = !longest || list->number > longest->number ? list : longest;
    if (!longest || longest->number + 1 < LEAST_TURNS)
        return NULL;
    Buffer path = {0};
    for (Slice rest = slice_of(longest->key);
         (rest = text_between(rest, "_modules_", "\n")).start;) {
        Slice attribute = text_between(rest, "", "_modules_");
        buffer_printf(&path, ".%.*s", (int)attribute.length, attribute.start);
    }
    return context_take(context, &path);
}

static void count_lines(LineCounts *counts, Slice text)
{
    int current = -1;
    for (Slice line; text_take_line(&text, &line);) {
        line = slice_trim(line);
        if (text_take(&line, "# File: ")) {
            current = find_line(counts, line);
        } else if (current < 0) {
            count_input(counts, text_between(line, "l_", " = "));
        } else if (line.length && *line.start != '#') {
            Slice name = statement_operator(line);
            if (!name.start)
                continue;
            uint64_t key[] = {(uint64_t)current, hash_bytes(name.start, name.length)};
            map_insert(&counts->operators, key, sizeof key)->number++;
            counts->lines.items[current].operators++;
        }
    }
}

static int common_divisor(int a, int b)
{
    while (b) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void count_turns(LineCounts *counts)
{
    MAP_FOR_EACH (entry, &counts->operators) {
        uint64_t place;
        memcpy(&place, entry->key, sizeof place);
        SourceLine *line = &counts->lines.items[place];
        line->turns = common_divisor(line->turns, (int)entry->number);
    }
}

/* A layer may use a line twice, as it does a norm's, so this is the commonest count. */
static int usual_turns(const LineCounts *counts)
{
    Map votes = {0};
    int64_t most = 0;
    int usual = 0;
    FOR_EACH (line, &counts->lines) {
        if (line->turns < LEAST_TURNS)
            continue;
        int64_t count = ++map_insert(&votes, &line->turns, sizeof line->turns)->number;
        if (count > most || (count == most && line->turns < usual)) {
            most = count;
            usual = line->turns;
        }
    }
    map_free(&votes);
    return usual;
}

bool graph_find_unrolling(Context *context, Slice text, UnrolledGraph *found)
{
    LineCounts counts = {0};
    const SourceLine *busiest = NULL;
    count_lines(&counts, text);
    count_turns(&counts);
    FOR_EACH (line, &counts.lines) {
        found->operators += line->operators;
        if (line->turns < LEAST_TURNS)
            continue;
        found->repeated += line->operators;
        busiest = !busiest || line->operators > busiest->operators ? line : busiest;
    }
    bool matters =
        busiest && found->repeated >= LEAST_OPERATORS && 2 * found->repeated >= found->operators;
    if (matters) {
        found->line =
            (UserLine){text_keep(context, text_between(busiest->comment, "", " in ")),
                       text_keep(context, text_between(busiest->comment, ", code: ", "\n"))};
        found->turns = usual_turns(&counts);
        found->layers = name_layers(context, &counts);
    }
    vec_free(&counts.lines);
    map_free(&counts.places);
    map_free(&counts.lists);
    map_free(&counts.operators);
    return matters;
}
