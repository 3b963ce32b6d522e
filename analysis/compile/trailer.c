#include "analysis/compile/trailer.h"

#include <inttypes.h>

#include "ir/text/weight_names.h"

enum { TRAILER_VERSION = 2 };

static void print_pipeline(const Pipeline *pipeline, Buffer *out)
{
    Diagnostic unused;
    const Pipeline *base = pipeline_find(pipeline->base ? pipeline->base : pipeline->name, &unused);
    buffer_printf(out, "# irscope: pipeline %s\n", base->name);
    for (const Setting *setting = setting_table; setting < setting_table + setting_count;
         setting++) {
        if (setting_equal(setting, &base->settings, &pipeline->settings))
            continue;
        buffer_printf(out, "# irscope: set %s=", setting->key);
        setting_print(setting, &pipeline->settings, out);
        buffer_putc(out, '\n');
    }
    for (GraphStage stage = STAGE_CLEANUP; stage < GRAPH_STAGE_COUNT; stage++) {
        const char *passes = pipeline->passes[stage];
        if (passes)
            buffer_printf(out, "# irscope: passes %s%s%s\n", stage_name(stage), *passes ? " " : "",
                          passes);
    }
}

/* The first compilation carries every call, so that the whole run can be replayed from its dump. */
static void print_calls(const Job *job, Buffer *out)
{
    const Program *program = job->program;
    int count = job->calls == program->calls.items ? program->calls.count : job->call_count;
    if (program->device)
        buffer_printf(out, "# irscope: %s %s\n",
                      program->device_assumed ? "assumed-device" : "device", program->device);
    for (const Call *call = job->calls; call < job->calls + count; call++) {
        int self = call->count && call->arguments[0].kind == DATUM_OBJECT;
        buffer_puts(out, program->calls_assumed ? "# irscope: assumed-call " : "# irscope: call ");
        call_print(&(Call){call->count - self, call->arguments + self}, out);
        buffer_putc(out, '\n');
    }
}

static void print_signature(const Graph *graph, const Signature *signature, Buffer *out)
{
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const char *name = value_name(graph, input);
        const MapEntry *baked = map_find(&signature->constants, name, strlen(name));
        if (!baked)
            continue;
        buffer_printf(out, "# irscope: baked %s ", name);
        datum_print(*(const Datum *)baked->pointer, out);
        buffer_putc(out, '\n');
    }
    FOR_EACH (condition, &signature->conditions)
        buffer_printf(out, "# irscope: guard %s\n", *condition);
}

static void print_fx_facts(const Graph *graph, NodeId node, Buffer *out)
{
    const char *name = graph_node(graph, node)->fx_name;
    if (name && node_output_count(graph, node))
        buffer_printf(out, "# irscope: fx-node %s %s\n",
                      value_name(graph, node_output(graph, node, 0)), name);
    FOR_EACH_OUTPUT (output, graph, node) {
        const Value *value = graph_value(graph, output);
        if (value->symbolic)
            buffer_printf(out, "# irscope: symbolic %s %s\n", value->name, value->symbolic);
    }
}

void trailer_print_origin(const Graph *graph, FrontEnd front_end, const Signature *signature,
                          Buffer *out)
{
    if (front_end == FRONT_END_FX)
        buffer_puts(out, "# irscope: front-end fx\n");
    if (weight_names_differ(graph))
        buffer_printf(out, "# irscope: weights %d\n", weights_count(graph));
    print_signature(graph, signature, out);
    print_fx_facts(graph, block_head(graph, graph->root), out);
    FOR_EACH_NODE (node, graph, graph->root)
        print_fx_facts(graph, node, out);
}

void trailer_print(const Job *job, const Graph *graph, const char *place, Buffer *out)
{
    buffer_printf(out, "# irscope: version %d\n", TRAILER_VERSION);
    trailer_print_origin(graph, job->program->front_end, &job->program->signature, out);
    print_pipeline(&job->pipeline, out);
    buffer_printf(out, "# irscope: stage %s\n", place);
    if (job->level)
        buffer_printf(out, "# irscope: level %d\n", job->level);
    buffer_printf(out, "# irscope: next-name %" PRId64 "\n", graph->next_number);
    print_calls(job, out);
}

/* If the directive starts with the word, `rest` is what follows. */
static bool take_key(const Directive *directive, const char *key, Directive *rest)
{
    const char *text = directive->text + strspn(directive->text, " ");
    size_t length = strlen(key);
    if (strncmp(text, key, length) != 0 || (text[length] && text[length] != ' '))
        return false;
    *rest = *directive;
    rest->text = text + length + strspn(text + length, " ");
    rest->position.column += (int)(rest->text - directive->text);
    return true;
}

static bool read_call(Context *context, Directive line, Trailer *trailer, Diagnostic *diagnostic)
{
    const Source *source = source_from_text(context, "", line.text, strlen(line.text));
    int first = trailer->calls.count;
    if (!calls_read(context, source, NULL, &trailer->calls, diagnostic)) {
        line.position.column += MAX(diagnostic->position.column - 1, 0);
        diagnostic->position = line.position;
        return false;
    }
    if (trailer->calls.count == first)
        vec_push(&trailer->calls, (Call){0});
    vec_last(&trailer->calls).positions = NULL;
    vec_last(&trailer->calls).position = line.position;
    return true;
}

static bool read_passes(Context *context, Directive line, Trailer *trailer, Diagnostic *diagnostic)
{
    size_t length = strcspn(line.text, " ");
    GraphStage stage = stage_find(context_intern(context, line.text, length), diagnostic);
    diagnostic->position = line.position;
    trailer->passes[stage] =
        context_string(context, line.text + length + (line.text[length] != '\0'));
    return stage != STAGE_PARSED;
}

static void mark_guessed(Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        datum.tensor->guessed = true;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        mark_guessed(datum.list->items[i]);
}

static bool read_baked(Dump *dump, Directive line, Diagnostic *diagnostic)
{
    size_t length = strcspn(line.text, " ");
    Trailer value = {0};
    bool done = read_call(dump->graph->context, (Directive){line.text + length, line.position},
                          &value, diagnostic);
    if (done && value.calls.items->count)
        map_insert(&dump->signature.constants, line.text, length)->pointer =
            value.calls.items->arguments;
    trailer_free(&value);
    return done;
}

/* The value that the line names first, or none if it has been edited away. `values` is the graph's
 * by name, once one is asked for. The line is left at what follows the name. */
static ValueId take_value(const Graph *graph, Map *values, Directive *line)
{
    for (ValueId id = values->count ? graph->values.count : 1; id < graph->values.count; id++) {
        const char *name = value_name(graph, id);
        if (name && node_block(graph, value_node(graph, id)) == graph->root)
            map_insert(values, name, strlen(name))->number = id;
    }
    size_t length = strcspn(line->text, " ");
    const MapEntry *entry = map_find(values, line->text, length);
    line->text = context_string(graph->context, line->text + length + (line->text[length] != '\0'));
    return entry ? (ValueId)entry->number : 0;
}

static bool read_fx_fact(Graph *graph, Map *values, const Directive *directive)
{
    Directive rest;
    bool is_name = take_key(directive, "fx-node", &rest);
    if (!is_name && !take_key(directive, "symbolic", &rest))
        return false;
    ValueId value = take_value(graph, values, &rest);
    if (value && is_name)
        graph_node(graph, value_node(graph, value))->fx_name = rest.text;
    else if (value)
        graph_value(graph, value)->symbolic = rest.text;
    return true;
}

static bool read_directive(Dump *dump, const Directive *directive, Trailer *trailer,
                           Diagnostic *diagnostic)
{
    enum { NAME_DIGITS = 18 };
    Graph *graph = dump->graph;
    Directive rest;
    if (take_key(directive, "version", &rest)) {
        intmax_t version = strtoimax(rest.text, NULL, 10);
        trailer->is_version_1 = version == 1;
        return version == 1 || version == TRAILER_VERSION ||
               diagnose_at(diagnostic, rest.position, "this dump was written by a newer irscope");
    }
    if (take_key(directive, "assumed-call", &rest)) {
        trailer->calls_assumed = true;
        if (!read_call(graph->context, rest, trailer, diagnostic))
            return false;
        for (int i = 0; i < vec_last(&trailer->calls).count; i++)
            mark_guessed(vec_last(&trailer->calls).arguments[i]);
    } else if (take_key(directive, "call", &rest)) {
        return read_call(graph->context, rest, trailer, diagnostic);
    } else if (take_key(directive, "set", &rest)) {
        vec_push(&trailer->settings, rest);
    } else if (take_key(directive, "passes", &rest)) {
        return read_passes(graph->context, rest, trailer, diagnostic);
    } else if (take_key(directive, "level", &rest)) {
        trailer->level = (int)MIN(MAX(strtoimax(rest.text, NULL, 10), 0), INT16_MAX);
    } else if (take_key(directive, "baked", &rest)) {
        return read_baked(dump, rest, diagnostic);
    } else if (take_key(directive, "guard", &rest)) {
        vec_push(&dump->signature.conditions, rest.text);
    } else if (take_key(directive, "weights", &rest)) {
        weights_state(graph, (int)MIN(MAX(strtoimax(rest.text, NULL, 10), 0), INT32_MAX));
    } else if (take_key(directive, "device", &rest) && device_is_named_well(rest.text)) {
        trailer->device = context_string(graph->context, rest.text);
    } else if (take_key(directive, "assumed-device", &rest) && device_is_named_well(rest.text)) {
        trailer->device = context_string(graph->context, rest.text);
        trailer->device_assumed = true;
    } else if (take_key(directive, "front-end", &rest) && strcmp(rest.text, "fx") == 0) {
        trailer->front_end = FRONT_END_FX;
    } else if (take_key(directive, "next-name", &rest) && strlen(rest.text) <= NAME_DIGITS) {
        graph->next_number = MAX(graph->next_number, strtoimax(rest.text, NULL, 10));
    } else if (!take_key(directive, "pipeline", &trailer->pipeline) &&
               !take_key(directive, "stage", &trailer->stage)) {
        return diagnose_at(diagnostic, directive->position, "cannot read this `# irscope:` line");
    }
    return true;
}

bool trailer_read(Dump *dump, Trailer *trailer, Diagnostic *diagnostic)
{
    *trailer = (Trailer){.front_end = dump->front_end};
    Map values = {0};
    bool is_read = true;
    FOR_EACH (directive, &dump->directives)
        is_read = is_read && (read_fx_fact(dump->graph, &values, directive) ||
                              read_directive(dump, directive, trailer, diagnostic));
    map_free(&values);
    if (!is_read)
        return false;
    /* Version 1 took them all for weights, and may have frozen work on them. */
    if (trailer->is_version_1 && weight_prefixed_inputs(dump->graph))
        weights_state(dump->graph, weight_prefixed_inputs(dump->graph));
    return true;
}

void trailer_free(Trailer *trailer)
{
    vec_free(&trailer->settings);
    vec_free(&trailer->calls);
}
