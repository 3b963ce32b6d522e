#include "analysis/compile/baked_sizes.h"

#include <stdio.h>

#include "ir/text/condition.h"
#include "ir/text/read.h"

typedef struct {
    Program *program;
    Map places;  /* of the inputs, by name */
    Map symbols; /* the OpenSize that gives each its value */
    const Call *call;
} Check;

static Datum find_input(const Check *check, const char *name)
{
    const MapEntry *place = map_find(&check->places, name, strlen(name));
    return place ? check->call->arguments[place->number] : (Datum){0};
}

static Datum size_in_call(const Check *check, const OpenSize *size)
{
    Datum input = find_input(check, size->input);
    if (size->dim < 0)
        return input;
    return input.kind == DATUM_TENSOR && size->dim < input.tensor->rank
               ? datum_size(input.tensor->sizes[size->dim])
               : (Datum){0};
}

static Datum find_name(const void *state, const char *name, bool is_input)
{
    const Check *check = state;
    const MapEntry *symbol = map_find(&check->symbols, name, strlen(name));
    return is_input ? find_input(check, name)
           : symbol ? size_in_call(check, symbol->pointer)
                    : (Datum){0};
}

static const char *name_size(Context *context, const OpenSize *size)
{
    return size->dim < 0 ? size->input
                         : context_printf(context, "%s.size(%d)", size->input, size->dim);
}

/* With each symbol as the size that it stands for, and L['x'].size()[0] as x.size(0). */
static const char *in_users_terms(const Check *check, const char *text)
{
    Context *context = check->program->graph->context;
    Buffer out = {0};
    for (size_t length; *text; text += length) {
        char name[256], dim[8];
        int taken = 0;
        if (*text == 'L' &&
            sscanf(text, "L['%255[^']'].size()[%7[0-9]]%n", name, dim, &taken) == 2 && taken) {
            buffer_printf(&out, "%s.size(%s)", name, dim);
            length = (size_t)taken;
            continue;
        }
        for (length = 1; is_word_character(*text) && is_word_character(text[length]);)
            length++;
        const MapEntry *symbol = map_find(&check->symbols, text, length);
        if (symbol)
            buffer_puts(&out, name_size(context, symbol->pointer));
        else
            buffer_append(&out, text, length);
    }
    return context_take(context, &out);
}

/* `found` is what the call has in its place, if that can be said in a word. */
static const char *describe(const Check *check, const char *wanted, Datum found)
{
    Buffer text = {0};
    buffer_printf(&text, "this graph was made for %s, but call %d %s", wanted,
                  (int)(check->call - check->program->calls.items) + 1,
                  found.kind ? "has " : "does not meet that");
    if (found.kind)
        datum_print(found, &text);
    return context_take(check->program->graph->context, &text);
}

static bool is_same_constant(Datum a, Datum b)
{
    if (datum_is_number(a) && datum_is_number(b))
        return !(datum_real(a) < datum_real(b) || datum_real(a) > datum_real(b));
    return a.kind == b.kind && (a.kind != DATUM_STRING || strcmp(a.text, b.text) == 0);
}

static const char *check_input(const Check *check, ValueId input, Datum argument)
{
    const Graph *graph = check->program->graph;
    const char *name = value_name(graph, input);
    const MapEntry *baked = map_find(&check->program->signature.constants, name, strlen(name));
    if (baked && !is_same_constant(*(const Datum *)baked->pointer, argument)) {
        Buffer wanted = {0};
        buffer_printf(&wanted, "%s == ", name);
        datum_print(*(const Datum *)baked->pointer, &wanted);
        return describe(check, context_take(graph->context, &wanted), argument);
    }
    const TensorType *type = &value_type(graph, input)->tensor;
    if (!value_is_tensor(graph, input) || argument.kind != DATUM_TENSOR || type->rank < 0)
        return NULL;
    if (type->rank != argument.tensor->rank)
        return describe(check, context_printf(graph->context, "%s.dim() == %d", name, type->rank),
                        datum_int(argument.tensor->rank));
    for (int d = 0; d < type->rank; d++) {
        if (type->sizes[d] >= 0 && type->sizes[d] != argument.tensor->sizes[d].value)
            return describe(check,
                            context_printf(graph->context, "%s.size(%d) == %lld", name, d,
                                           (long long)type->sizes[d]),
                            datum_size(argument.tensor->sizes[d]));
    }
    return NULL;
}

static const char *check_signature(const Check *check)
{
    Program *program = check->program;
    Context *context = program->graph->context;
    ConditionNames names = {check, find_name};
    FOR_EACH (size, &program->signature.sizes) {
        Datum wanted = condition_evaluate(size->text, names), found = size_in_call(check, size);
        if (wanted.kind && found.kind == DATUM_INT && wanted.integer.value != found.integer.value)
            return describe(check,
                            context_printf(context, "%s == %s", name_size(context, size),
                                           in_users_terms(check, size->text)),
                            found);
    }
    FOR_EACH (condition, &program->signature.conditions) {
        Datum holds = condition_evaluate(*condition, names);
        if (holds.kind && !holds.integer.value)
            return describe(check, in_users_terms(check, *condition), (Datum){0});
        /* One with no L[...] is the range of a size that hangs on data, which the graph checks. */
        if (!holds.kind && check->call == program->calls.items && strstr(*condition, "L["))
            context_note(context, &program->notes,
                         "this graph was made for %s, which irscope cannot check", *condition);
    }
    return NULL;
}

static const char *check_call(const Check *check)
{
    const Graph *graph = check->program->graph;
    const char *misfit = NULL;
    for (int i = 0; !misfit && i < check->call->count; i++)
        misfit =
            check_input(check, block_parameter(graph, graph->root, i), check->call->arguments[i]);
    return misfit ? misfit : check_signature(check);
}

const char *program_misfit(Program *program)
{
    const Graph *graph = program->graph;
    if (!graph->source || !source_is_fx(graph->source) || program->calls_assumed)
        return NULL;
    Check check = {program};
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        const char *name = value_name(graph, input);
        map_insert(&check.places, name, strlen(name))->number = graph_value(graph, input)->index;
    }
    FOR_EACH (size, &program->signature.sizes) {
        if (!is_digit(*size->text) && !map_find(&check.symbols, size->text, strlen(size->text)))
            map_insert(&check.symbols, size->text, strlen(size->text))->pointer = size;
    }
    const char *misfit = NULL;
    FOR_EACH (call, &program->calls) {
        check.call = call;
        misfit = misfit ? misfit : check_call(&check);
    }
    map_free(&check.places);
    map_free(&check.symbols);
    return misfit;
}
