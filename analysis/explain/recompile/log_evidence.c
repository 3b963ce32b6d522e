/* Dynamo logs a graph after Python has run: loops are unrolled, branches taken, and sizes read. So
 * the first graph stands for the function only where the rest of the trace shows that it does. */
#include <ctype.h>

#include "analysis/explain/recompile/log_evidence.h"
#include "analysis/logs/python_text.h"

bool placeholder_names_source(const char *placeholder, const char *source)
{
    placeholder += starts_with(placeholder, "L_") || starts_with(placeholder, "l_") ? 2 : 0;
    for (;; placeholder++, source++) {
        while (*placeholder && !isalnum((unsigned char)*placeholder))
            placeholder++;
        while (*source && !isalnum((unsigned char)*source))
            source++;
        if (!*placeholder ||
            tolower((unsigned char)*placeholder) != tolower((unsigned char)*source))
            return !*placeholder && !*source;
    }
}

const Source *log_graph_of(const Log *log, const Plan *plan)
{
    FOR_EACH (graph, &log->graphs) {
        if (graph->text && graph->id && strcmp(graph->id, plan->id) == 0)
            return graph->text;
    }
    return NULL;
}

/* From the parameters of `forward` on. */
static Slice forward_of(const Log *log, const Plan *plan)
{
    const Source *graph = log_graph_of(log, plan);
    const char *start = graph ? strstr(graph->text, "def forward(") : NULL;
    return slice_of(start ? start + strlen("def forward(") : "");
}

/* What a graph computes, whatever its types. */
static void print_statements(Slice forward, Buffer *out)
{
    Slice line;
    text_take_line(&forward, &line);
    while (text_take_line(&forward, &line)) {
        const char *type = slice_find(line, ": \""), *value = slice_find(line, "\" = ");
        if (type && value > type) {
            buffer_append(out, line.start, (size_t)(type - line.start));
            line = slice_between(value + 1, slice_end(line));
        }
        buffer_append(out, line.start, line.length);
    }
}

static bool graphs_are_alike(const Log *log, const LogFunction *function)
{
    Buffer first = {0}, other = {0};
    print_statements(forward_of(log, &log->run.plans.items[function->plans.items[0]]), &first);
    bool alike = first.length;
    FOR_EACH (index, &function->plans) {
        const Plan *plan = &log->run.plans.items[*index];
        buffer_truncate(&other, 0);
        print_statements(forward_of(log, plan), &other);
        alike &= plan->refused || strcmp(buffer_text(&first), buffer_text(&other)) == 0;
    }
    buffer_free(&first);
    buffer_free(&other);
    return alike;
}

/* The sizes of a parameter: `4, s27` in `L_x_: "f32[4, s27][s27, 1]cpu"`. */
static Slice declared_sizes(Context *context, Slice forward, const char *source)
{
    Slice rest = text_between(forward, "", "\n");
    for (const char *colon; rest.length && (colon = slice_find(rest, ": \""));) {
        const char *name = colon;
        while (name > rest.start && name[-1] != ' ')
            name--;
        rest = slice_between(colon + 1, slice_end(rest));
        if (placeholder_names_source(context_intern(context, name, (size_t)(colon - name)), source))
            return text_between(rest, "[", "]");
    }
    return (Slice){0};
}

static bool was_a_symbol(const Log *log, const LogFunction *function, const char *source,
                         int dimension)
{
    FOR_EACH (index, &function->plans) {
        Slice forward = forward_of(log, &log->run.plans.items[*index]);
        Slice sizes = declared_sizes(log->context, forward, source);
        for (int i = 0; i < dimension; i++)
            sizes = text_between(sizes, ", ", "\n");
        Slice size = text_between(sizes, "", ",");
        if (size.length && slice_find(size, "s"))
            return true;
    }
    return false;
}

static bool is_of_function(const Log *log, const LogFunction *function, const char *id)
{
    FOR_EACH (index, &function->plans) {
        if (strcmp(log->run.plans.items[*index].id, id) == 0)
            return true;
    }
    return false;
}

/* Sizes that an operator needs equal, as in Eq(s0, s1), are the one condition that pt2 is sure to
 * know of. Any other may come from a branch, or from the back end. */
static bool has_hidden_condition(const Log *log, const LogFunction *function)
{
    FOR_EACH (condition, &log->conditions) {
        Slice text = slice_of(condition->text);
        bool joins_symbols = text_take(&text, "Eq(s") && text_take_number(&text) >= 0 &&
                             text_take(&text, ", s") && text_take_number(&text) >= 0 &&
                             slice_is(text, ")");
        if (!joins_symbols && is_of_function(log, function, condition->id))
            return true;
    }
    return false;
}

/* A parameter's size, or any under dynamic=False, never was a symbol. So the trace cannot show what
 * the code would ask of it. */
static bool changing_sizes_are_free(const Log *log, const LogFunction *function)
{
    Map firsts = {0}; /* by source and rank */
    bool are_free = true, any_changes = false;
    FOR_EACH (input, &log->inputs) {
        if (!is_of_function(log, function, input->id))
            continue;
        const Tensor *tensor = input->datum.tensor;
        const char *key = context_printf(log->context, "%d %s", tensor->rank, input->source);
        MapEntry *entry = map_insert(&firsts, key, strlen(key));
        const Tensor *first = entry->pointer = entry->pointer ? entry->pointer : tensor;
        for (int i = 0; are_free && i < tensor->rank; i++) {
            bool changes = tensor->sizes[i].value != first->sizes[i].value;
            any_changes |= changes;
            are_free = !changes || was_a_symbol(log, function, input->source, i);
        }
    }
    map_free(&firsts);
    return are_free && !(any_changes && has_hidden_condition(log, function));
}

bool first_graph_stands_for(const Log *log, const LogFunction *function)
{
    return graphs_are_alike(log, function) && changing_sizes_are_free(log, function);
}

/* Dynamo may check two inputs in another order than pt2, so which of them fails is left open. */
static bool has_like_failure(const Run *replay, const CallRecord *call, int entry,
                             const FailedGuard *logged)
{
    for (int i = 0; i < call->guard_count; i++) {
        const FailedGuard *guard = &replay->guards.items[call->first_guard + i];
        if (guard->plan == entry && guard->kind == logged->kind)
            return true;
    }
    return false;
}

bool replay_matches_log(const Run *replay, const Log *log, const LogFunction *function)
{
    const IdList *plans = &function->plans;
    if (replay->compiles != replay->calls.count)
        return false;
    for (int call = 0; call < replay->calls.count; call++) {
        const Plan *plan = &log->run.plans.items[plans->items[call]];
        for (int i = 0; i < plan->guard_count; i++) {
            const FailedGuard *logged = &log->run.guards.items[plan->first_guard + i];
            int entry = 0;
            while (entry < call && plans->items[entry] != logged->plan)
                entry++;
            if (!has_like_failure(replay, &replay->calls.items[call], entry, logged))
                return false;
        }
    }
    return true;
}
