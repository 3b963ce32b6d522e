#include "analysis/program.h"

#include "analysis/eval/eval.h"

enum { ASSUMED_LIST_LENGTH = 2, ASSUMED_DEPTH = 4 };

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

static bool refuse_count(const Program *program, const Call *call, Diagnostic *diagnostic)
{
    enum { NAMED_LIMIT = 8 };
    int first = program_has_self(program), wanted = input_count(program) - first;
    Buffer text = {0};
    buffer_count(&text, wanted, "argument");
    for (int i = 0; i < MIN(wanted, NAMED_LIMIT); i++)
        buffer_printf(&text, "%s%%%s", i ? ", " : " (",
                      value_name(program->graph, input(program, first + i)));
    buffer_puts(&text, wanted > NAMED_LIMIT ? ", ...)" : wanted ? ")" : "");
    diagnose_at(diagnostic,
                call->positions && call->count > wanted ? call->positions[wanted] : call->position,
                "the graph takes %s, but this call has %d", buffer_text(&text), call->count);
    buffer_free(&text);
    return false;
}

static bool refuse_argument(const Program *program, const Call *call, int index,
                            Diagnostic *diagnostic)
{
    ValueId parameter = input(program, program_has_self(program) + index);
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

static bool bind_call(const Program *program, Call *call, Diagnostic *diagnostic)
{
    Arena *arena = &program->graph->context->arena;
    int count = input_count(program), first = program_has_self(program);
    if (first && call->count == count && call->arguments[0].kind == DATUM_OBJECT)
        return true; /* it was bound before */
    if (call->count != count - first)
        return refuse_count(program, call, diagnostic);

    Datum *arguments = ARENA_NEW(arena, Datum, count);
    Position *positions = call->positions ? ARENA_NEW(arena, Position, count) : NULL;
    for (int i = 0; i < count; i++) {
        Datum given = i < first ? (Datum){DATUM_OBJECT, .text = ""} : call->arguments[i - first];
        arguments[i] = datum_has_items(given) ? datum_copy(arena, given) : given;
        if (!conform(&arguments[i], value_type(program->graph, input(program, i))))
            return refuse_argument(program, call, i - first, diagnostic);
        if (positions)
            positions[i] = i < first ? call->position : call->positions[i - first];
    }
    *call = (Call){count, arguments, positions, call->position};
    return true;
}

static Datum invent(Program *program, const Type *type, int depth);

static Datum invent_items(Program *program, const Type *type, DatumKind kind, int count, int depth)
{
    Datum list = datum_new_list(&program->graph->context->arena, kind, count);
    for (int i = 0; i < count; i++)
        list.list->items[i] = invent(program, type->elements[i % type->element_count], depth + 1);
    return list;
}

/* A plausible argument. Only a tensor type with all its sizes takes no assuming. */
static Datum invent(Program *program, const Type *type, int depth)
{
    Datum datum = eval_assume(&program->graph->context->arena, type, program->device);
    if (type->kind == TYPE_TUPLE)
        return invent_items(program, type, DATUM_TUPLE, type->element_count, depth);
    program->calls_assumed |=
        type->kind == TYPE_TENSOR ? datum.tensor->guessed : type->kind != TYPE_NONE;
    switch (type->kind) {
    case TYPE_INT:
        return datum_int(1);
    case TYPE_FLOAT:
    case TYPE_SCALAR:
        return datum_float(0.5);
    case TYPE_BOOL:
        return datum_bool(true);
    case TYPE_DEVICE:
        return (Datum){DATUM_DEVICE, .text = program->device ? program->device : DEVICE_CPU};
    case TYPE_STRING:
        return (Datum){DATUM_STRING, .text = ""};
    case TYPE_OPTIONAL:
        return invent(program, type->elements[0], depth);
    case TYPE_LIST:
        return invent_items(program, type, DATUM_LIST,
                            depth < ASSUMED_DEPTH ? ASSUMED_LIST_LENGTH : 0, depth);
    default:
        return datum;
    }
}

/* The tensor that was given for an input, as the input's type takes it; or unknown. */
static Datum given_tensor(const Program *program, ValueId parameter)
{
    Datum datum = eval_find_tensor(&program->graph->context->arena, &program->tensors,
                                   value_name(program->graph, parameter));
    bool is_number = type_is_number(value_type(program->graph, parameter));
    return is_number && datum.kind && datum.tensor->rank == 0 && datum.tensor->elements
               ? datum.tensor->elements[0]
               : datum;
}

bool program_has_input_tensors(const Program *program)
{
    for (int i = 0; i < input_count(program); i++) {
        if (given_tensor(program, input(program, i)).kind)
            return true;
    }
    return false;
}

bool program_may_use_tensors(const Program *program)
{
    const Graph *graph = program->graph;
    if (program_has_self(program) || program_has_input_tensors(program))
        return true;
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        const char *name = node_kind(graph, node) == PRIM_CONSTANT
                               ? value_name(graph, node_output(graph, node, 0))
                               : NULL;
        if (name && map_find(&program->tensors, name, strlen(name)))
            return true;
    }
    return false;
}

static void note_assumed_call(Program *program, const Call *call)
{
    enum { SHOWN_LENGTH = 120 };
    Buffer text = {0};
    for (int i = 0; i < call->count && text.length < SHOWN_LENGTH; i++) {
        datum_print(call->arguments[i], &text);
        buffer_puts(&text, i == call->count - 1             ? ""
                           : text.length + 2 < SHOWN_LENGTH ? ", "
                                                            : ", ...");
    }
    context_note(program->graph->context, &program->notes,
                 "no call was given, so this one is assumed: %s. Give a real one with --call "
                 "'Float(8, 16), ...'",
                 buffer_text(&text));
    buffer_free(&text);
}

static bool check_declared_size(const Program *program, ValueId parameter, Diagnostic *diagnostic)
{
    const Graph *graph = program->graph;
    const Type *type = value_type(graph, parameter);
    return !type_has_shape(type) ||
           tensor_is_sane(tensor_from_type(&graph->context->arena, &type->tensor)) ||
           diagnose_at(diagnostic, node_position(graph, value_node(graph, parameter)),
                       "%%%s is too large: its bytes cannot be counted in 62 bits",
                       value_name(graph, parameter));
}

static bool make_call(Program *program, Diagnostic *diagnostic)
{
    int first = program_has_self(program), count = input_count(program) - first;
    const Call *example = &program->example;
    if (example->count && example->count != count)
        return refuse_count(program, example, diagnostic);
    Datum *arguments = ARENA_NEW(&program->graph->context->arena, Datum, count);
    for (int i = 0; i < count; i++) {
        ValueId parameter = input(program, first + i);
        if (!check_declared_size(program, parameter, diagnostic))
            return false;
        arguments[i] = given_tensor(program, parameter);
        if (!arguments[i].kind)
            arguments[i] = example->count
                               ? example->arguments[i]
                               : invent(program, value_type(program->graph, parameter), 0);
    }
    vec_push(&program->calls, (Call){count, arguments});
    if (program->calls_assumed)
        note_assumed_call(program, &vec_last(&program->calls));
    return true;
}

bool program_bind(Program *program, Diagnostic *diagnostic)
{
    if (program->calls.count == 0 && !make_call(program, diagnostic))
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
