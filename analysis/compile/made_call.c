#include "analysis/compile/made_call.h"

#include "analysis/eval/eval.h"
#include "analysis/eval/layout.h"
#include "analysis/graph/weights.h"

enum { ASSUMED_LIST_LENGTH = 2, ASSUMED_DEPTH = 4 };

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
    const Graph *graph = program->graph;
    FOR_EACH_OUTPUT (input, graph, block_head(graph, graph->root)) {
        if (!graph_value(graph, input)->is_weight && given_tensor(program, input).kind)
            return true;
    }
    return false;
}

/* A tensor file says nothing of devices or gradients, and seldom of strides. The model's are put on
 * what is given, whose bytes are then copied to the new layout when it runs. */
static Datum shaped_like(Arena *arena, Datum given, Datum model)
{
    if (given.kind != DATUM_TENSOR || model.kind != DATUM_TENSOR)
        return given.kind ? given : model;
    Tensor *tensor = given.tensor;
    const Tensor *like = model.tensor;
    if (tensor_is_contiguous(tensor) && !tensor_is_contiguous(like) && tensor_is_dense(like) &&
        tensor_same_sizes(tensor, like)) {
        tensor = tensor_new(arena, tensor->dtype, tensor->rank, tensor->sizes);
        layout_preserve(tensor, like);
    } else if (tensor_is_contiguous(tensor) && tensor->rank == like->rank &&
               layout_suggests_channels_last(like)) {
        tensor = tensor_new(arena, tensor->dtype, tensor->rank, tensor->sizes);
        tensor_set_channels_last(tensor);
    }
    tensor->device = like->device;
    tensor->requires_grad = like->requires_grad && dtype_is_floating(tensor->dtype);
    return datum_tensor(tensor);
}

/* With no call to go by, a declared requires_grad is only that of some earlier example. */
static Datum argument_from_graph(Program *program, ValueId parameter)
{
    const Graph *graph = program->graph;
    const char *name = value_name(graph, parameter);
    const Type *type = value_type(graph, parameter);
    const MapEntry *baked = map_find(&program->signature.constants, name, strlen(name));
    Datum given = given_tensor(program, parameter);
    if (baked)
        return *(const Datum *)baked->pointer;
    if (!given.kind && type->kind == TYPE_ANY && !value_use_count(graph, parameter))
        return datum_none();
    bool is_idle_weight = input_is_weight(graph, parameter) && !value_use_count(graph, parameter);
    if (!given.kind)
        return is_idle_weight ? eval_assume(&graph->context->arena, type, program->device)
                              : invent(program, type, 0);
    Datum declared = eval_assume(&graph->context->arena, type, program->device);
    if (declared.kind == DATUM_TENSOR) {
        declared.tensor->requires_grad = false;
        declared.tensor->device = given.kind == DATUM_TENSOR ? given.tensor->device : NULL;
    }
    return shaped_like(&graph->context->arena, given, declared);
}

Datum program_own_argument(Program *program, Placement placement, ValueId parameter)
{
    if (!graph_value(program->graph, parameter)->is_weight)
        return (Datum){DATUM_OBJECT, .text = ""};
    Datum weight = argument_from_graph(program, parameter);
    if (value_use_count(program->graph, parameter) && weight.kind == DATUM_TENSOR &&
        weight.tensor->guessed)
        context_note(
            program->graph->context, &program->notes,
            "the graph does not give its weights' shapes, so they are assumed. Give them with --tensors");
    if (weight.kind == DATUM_TENSOR && placement.device && !placement.is_mixed)
        weight.tensor->device = placement.device;
    return weight;
}

static void note_assumed_call(Program *program, const Call *call)
{
    enum { SHOWN_LENGTH = 120 };
    Buffer text = {0};
    const Graph *graph = program->graph;
    for (int i = 0; i < call->count && text.length < SHOWN_LENGTH; i++) {
        ValueId input = block_parameter(graph, graph->root, program_has_self(program) + i);
        if (graph_value(graph, input)->is_weight && type_has_shape(value_type(graph, input)))
            continue;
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

static Size *find_size(const Program *program, Datum *arguments, const InputSize *shown)
{
    Datum *argument = &arguments[shown->input - program_has_self(program)];
    if (!shown->size.expr || argument->kind != (shown->dimension < 0 ? DATUM_INT : DATUM_TENSOR))
        return NULL;
    return shown->dimension < 0                        ? &argument->integer
           : shown->dimension < argument->tensor->rank ? &argument->tensor->sizes[shown->dimension]
                                                       : NULL;
}

/* 0 for an assumed int, 1 for an assumed tensor, and 2 for what was given. */
static int trust(const Program *program, const InputSize *shown)
{
    ValueId input = block_parameter(program->graph, program->graph->root, shown->input);
    return given_tensor(program, input).kind ? 2 : shown->dimension >= 0;
}

/* Makes what was assumed agree with an FX graph's types: beside a Float(s0), a Float(2*s0) is twice
 * as long, and a Sym(s0) is that length. */
static void relate_sizes(const Program *program, Datum *arguments)
{
    const Signature *signature = &program->signature;
    int64_t *values = NEW(int64_t, signature->symbols.expressions.count + 1);
    FOR_EACH (expr, &signature->symbols.expressions)
        values[(*expr)->id] = (*expr)->value;
    for (int level = 0; level <= 2; level++) {
        FOR_EACH (shown, &signature->sizes) {
            const Size *size = find_size(program, arguments, shown);
            if (size && trust(program, shown) == level)
                size_bind(shown->size, size->value, values);
        }
    }
    size_scope_admits(&signature->symbols, values);
    FOR_EACH (shown, &signature->sizes) {
        Size *size = find_size(program, arguments, shown);
        if (!size || trust(program, shown) == 2)
            continue;
        Size was = *size;
        *size = size_of(size_at(shown->size, values));
        Tensor *tensor = shown->dimension < 0
                             ? NULL
                             : arguments[shown->input - program_has_self(program)].tensor;
        const Tensor *dense = tensor ? tensor_new(&program->graph->context->arena, tensor->dtype,
                                                  tensor->rank, tensor->sizes)
                                     : NULL;
        if (dense && tensor_is_sane(dense))
            tensor->strides = dense->strides;
        else if (dense)
            *size = was;
    }
    free(values);
}

bool program_make_call(Program *program, Diagnostic *diagnostic)
{
    const Graph *graph = program->graph;
    Arena *arena = &graph->context->arena;
    int first = program_has_self(program);
    int count = block_parameter_count(graph, graph->root) - first;
    Datum *arguments = ARENA_NEW(arena, Datum, count);
    for (int i = 0; i < count; i++) {
        ValueId parameter = block_parameter(graph, graph->root, first + i);
        if (!check_declared_size(program, parameter, diagnostic))
            return false;
        arguments[i] = program->example.count ? shaped_like(arena, given_tensor(program, parameter),
                                                            program->example.arguments[first + i])
                                              : argument_from_graph(program, parameter);
    }
    if (!program->example.count)
        relate_sizes(program, arguments);
    vec_push(&program->calls, (Call){count, arguments});
    if (program->calls_assumed)
        note_assumed_call(program, &vec_last(&program->calls));
    return true;
}
