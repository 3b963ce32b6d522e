#include "analysis/compile/program.h"

#include "analysis/compile/made_call.h"
#include "ir/text/weight_names.h"

static int input_count(const Program *program)
{
    return block_parameter_count(program->graph, program->graph->root);
}

static ValueId input(const Program *program, int index)
{
    return block_parameter(program->graph, program->graph->root, index);
}

bool program_has_self(const Program *program)
{
    if (input_count(program) == 0)
        return false;
    const Type *type = value_type(program->graph, input(program, 0));
    return type->kind == TYPE_NAMED && strncmp(type->text, "Enum<", strlen("Enum<")) != 0;
}

static bool conform(Datum *datum, const Type *type);

static bool conform_items(const Datum *datum, const Type *type)
{
    const DatumList *list = datum->list;
    if (type->kind == TYPE_TUPLE && list->count != type->element_count)
        return false;
    for (int i = 0; type->element_count && i < list->count; i++) {
        if (!conform(&list->items[i], type->elements[i % type->element_count]))
            return false;
    }
    return true;
}

/* Whether a datum will do for a type. It is converted as Python's would be: an int to a float, a
 * tuple to a list. A tensor's declared dtype and sizes are only those of some earlier example. */
static bool conform(Datum *datum, const Type *type)
{
    if (datum->kind == DATUM_UNKNOWN)
        return true;
    switch (type->kind) {
    case TYPE_TENSOR:
        return datum->kind == DATUM_TENSOR;
    case TYPE_INT:
    case TYPE_BOOL:
        if (datum->kind != DATUM_INT && datum->kind != DATUM_BOOL)
            return false;
        *datum = datum_convert(*datum, type->kind == TYPE_INT ? DTYPE_LONG : DTYPE_BOOL);
        return true;
    case TYPE_FLOAT:
        if (datum_is_number(*datum))
            *datum = datum_convert(*datum, DTYPE_DOUBLE);
        return datum->kind == DATUM_FLOAT;
    case TYPE_SCALAR:
        return datum_is_number(*datum);
    case TYPE_STRING:
        return datum->kind == DATUM_STRING;
    case TYPE_DEVICE:
        datum->kind = datum->kind == DATUM_STRING ? DATUM_DEVICE : datum->kind;
        return datum->kind == DATUM_DEVICE;
    case TYPE_NONE:
        return datum->kind == DATUM_NONE;
    case TYPE_OPTIONAL:
        return datum->kind == DATUM_NONE || conform(datum, type->elements[0]);
    case TYPE_LIST:
    case TYPE_TUPLE:
        if (datum->kind != DATUM_LIST && datum->kind != DATUM_TUPLE)
            return false;
        datum->kind = type->kind == TYPE_LIST ? DATUM_LIST : DATUM_TUPLE;
        return conform_items(datum, type);
    case TYPE_DICT:
        return datum->kind == DATUM_DICT && conform_items(datum, type);
    default:
        return true;
    }
}

/* A call leaves out a module's `self`, and may leave out the weights. */
static bool is_left_out(const Program *program, int index, bool without_weights)
{
    return (index == 0 && program_has_self(program)) ||
           (without_weights && graph_value(program->graph, input(program, index))->is_weight);
}

static bool refuse_count(const Program *program, const Call *call, Diagnostic *diagnostic)
{
    enum { NAMED_LIMIT = 8 };
    int weights = weights_count(program->graph), named = 0;
    int wanted = input_count(program) - program_has_self(program) - weights;
    Buffer text = {0};
    buffer_count(&text, wanted, "argument");
    for (int i = 0; i < input_count(program) && named < NAMED_LIMIT; i++) {
        if (!is_left_out(program, i, true))
            buffer_printf(&text, "%s%%%s", named++ ? ", " : " (",
                          value_name(program->graph, input(program, i)));
    }
    buffer_puts(&text, wanted > NAMED_LIMIT ? ", ...)" : wanted ? ")" : "");
    if (weights)
        buffer_printf(&text, ", or %d with its weights", wanted + weights);
    bool has_extra = call->positions && call->count > wanted + weights;
    diagnose_at(diagnostic, has_extra ? call->positions[wanted + weights] : call->position,
                "the graph takes %s, but this call has %d", buffer_text(&text), call->count);
    buffer_free(&text);
    return false;
}

bool program_conform(const Program *program, const Call *call, int index, ValueId parameter,
                     Datum *argument, Diagnostic *diagnostic)
{
    if (conform(argument, value_type(program->graph, parameter)))
        return true;
    Buffer given = {0};
    datum_print(call->arguments[index], &given);
    diagnose_at(diagnostic, call->positions ? call->positions[index] : call->position,
                "argument %d, %%%s, is declared %s, but this call gives %s", index + 1,
                value_name(program->graph, parameter),
                type_erase(program->graph->context, value_type(program->graph, parameter))->text,
                buffer_text(&given));
    buffer_free(&given);
    return false;
}

static bool bind_call(Program *program, Call *call, Diagnostic *diagnostic)
{
    Arena *arena = &program->graph->context->arena;
    int count = input_count(program), wanted = count - program_has_self(program);
    if (wanted < count && call->count == count && call->arguments[0].kind == DATUM_OBJECT)
        return true; /* it was bound before */
    bool without_weights = call->count != wanted;
    if (without_weights && call->count != wanted - weights_count(program->graph))
        return refuse_count(program, call, diagnostic);

    Placement placement = without_weights ? calls_placement(call, 1) : (Placement){0};
    Datum *arguments = ARENA_NEW(arena, Datum, count);
    Position *positions = call->positions ? ARENA_NEW(arena, Position, count) : NULL;
    for (int i = 0, next = 0; i < count; i++) {
        bool is_given = !is_left_out(program, i, without_weights);
        if (positions)
            positions[i] = is_given ? call->positions[next] : call->position;
        if (!is_given) {
            arguments[i] = program_own_argument(program, placement, input(program, i));
            continue;
        }
        Datum given = call->arguments[next++];
        arguments[i] = datum_has_items(given) ? datum_copy(arena, given) : given;
        if (!program_conform(program, call, next - 1, input(program, i), &arguments[i], diagnostic))
            return false;
    }
    *call = (Call){count, arguments, positions, call->position};
    return true;
}

bool program_bind(Program *program, Diagnostic *diagnostic)
{
    bool makes_call = program->calls.count == 0;
    if (makes_call && program->example.count && !bind_call(program, &program->example, diagnostic))
        return false;
    if (makes_call && !program_make_call(program, diagnostic))
        return false;
    FOR_EACH (call, &program->calls) {
        if (!bind_call(program, call, diagnostic))
            return false;
    }
    return true;
}

bool call_uses_cuda(const Call *call)
{
    for (int i = 0; i < call->count; i++) {
        Datum argument = call->arguments[i];
        if (argument.kind == DATUM_TENSOR && device_is_cuda(argument.tensor->device))
            return true;
        if (datum_has_items(argument) &&
            call_uses_cuda(&(Call){argument.list->count, argument.list->items}))
            return true;
    }
    return false;
}

void program_free(Program *program)
{
    graph_free(program->graph);
    vec_free(&program->calls);
    map_free(&program->tensors);
    vec_free(&program->notes);
    *program = (Program){0};
}
