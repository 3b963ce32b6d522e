/* What the interpreter falls back on where it cannot know, and how it says so. */
#include "analysis/eval/internal.h"
#include "ir/text/size_text.h"

enum {
    GUESSED_RANK = 2,
    LARGE_DIMENSIONS = 4, /* guessed sizes outside these are 1, so that a tensor stays small */
    NOTE_LIMIT = 32,
};

/* Branches and loops are told apart by their place, and unknown operators by their name. */
static bool is_news(Evaluator *evaluator, const char *problem)
{
    const Node *node = graph_node(evaluator->graph, evaluator->node);
    const void *cause[] = {problem, node->op->overload_count ? NULL : node->op,
                           node->first_block ? node->location : NULL};
    return evaluator->assumptions && evaluator->assumptions->count < NOTE_LIMIT &&
           !map_insert(&evaluator->noted, (const void *)cause, sizeof cause)->number++;
}

bool eval_note(Evaluator *evaluator, const char *remedy, const char *problem, ...)
{
    evaluator->assumed++;
    if (!evaluator->exact && !is_news(evaluator, problem))
        return true;
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, problem);
    buffer_vprintf(&text, problem, arguments);
    va_end(arguments);
    const char *location = graph_node(evaluator->graph, evaluator->node)->location;
    const char *missing = eval_missing_input(evaluator, evaluator->node);
    if (!evaluator->exact)
        buffer_printf(&text, ", so %s", remedy);
    if (missing) {
        buffer_puts(&text, "; ");
        eval_print_missing(missing, &text);
    }
    if (evaluator->exact)
        eval_fail(evaluator, "%s", buffer_text(&text));
    else
        context_note(evaluator->graph->context, evaluator->assumptions, "%s%s%s",
                     location ? location : "", location ? ": " : "", buffer_text(&text));
    buffer_free(&text);
    return !evaluator->exact;
}

static bool has_sizes(const TensorType *type)
{
    for (int d = 0; d < type->rank; d++) {
        if (type->sizes[d] < 0)
            return false;
    }
    return type->rank != RANK_UNKNOWN;
}

bool type_has_shape(const Type *type)
{
    return type->kind == TYPE_TENSOR && type->tensor.dtype && has_sizes(&type->tensor);
}

static Tensor *assume_tensor(Arena *arena, const Type *declared, const Tensor *model, Device device)
{
    TensorType type = declared->tensor;
    int64_t sizes[RANK_LIMIT];
    if (type.rank == RANK_UNKNOWN)
        type.rank = model ? model->rank : GUESSED_RANK;
    for (int d = 0; d < type.rank; d++) {
        if (declared->tensor.rank != RANK_UNKNOWN && type.sizes[d] >= 0)
            sizes[d] = type.sizes[d];
        else if (model && model->rank == type.rank)
            sizes[d] = model->sizes[d].value;
        else
            sizes[d] = type.rank - d <= LARGE_DIMENSIONS ? GUESSED_SIZE : 1;
    }
    type.sizes = sizes;
    type.strides = has_sizes(&declared->tensor) ? type.strides : NULL;
    type.dtype = type.dtype || !model ? type.dtype : model->dtype;
    type.device = type.device ? type.device : model ? model->device : device;

    Tensor *tensor = tensor_from_type(arena, &type);
    tensor->guessed = !type_has_shape(declared);
    if (model && type.requires_grad == MAYBE)
        tensor->requires_grad = model->requires_grad && dtype_is_floating(tensor->dtype);
    if (!tensor_is_sane(tensor)) {
        tensor->rank = 0;
        tensor->guessed = true;
    }
    return tensor;
}

static Datum assume(Arena *arena, const Type *type, const Tensor *model, Device device)
{
    switch (type->kind) {
    case TYPE_TENSOR:
        return datum_tensor(assume_tensor(arena, type, model, device));
    case TYPE_NONE:
        return datum_none();
    case TYPE_OPTIONAL:
    case TYPE_FUTURE:
        return type->element_count ? assume(arena, type->elements[0], model, device) : (Datum){0};
    case TYPE_TUPLE: {
        Datum tuple = datum_new_list(arena, DATUM_TUPLE, type->element_count);
        for (int i = 0; i < type->element_count; i++)
            tuple.list->items[i] = assume(arena, type->elements[i], model, device);
        return tuple;
    }
    default:
        return (Datum){0};
    }
}

Datum eval_assume(Arena *arena, const Type *type, Device device)
{
    return assume(arena, type, NULL, device);
}

/* Even a full type is only what some other call saw. */
static void mark_guessed(Datum datum)
{
    if (datum.kind == DATUM_TENSOR)
        datum.tensor->guessed = true;
    for (int i = 0; datum_has_items(datum) && i < datum.list->count; i++)
        mark_guessed(datum.list->items[i]);
}

Datum eval_guess(Evaluator *evaluator, const Type *type, const Tensor *model)
{
    Datum guess = assume(&evaluator->arena, type, model, evaluator->device);
    mark_guessed(guess);
    return guess;
}

/* Most operators give something like their first input of the highest rank. */
static const Tensor *find_model(const Evaluator *evaluator, NodeId node)
{
    const Tensor *model = NULL;
    for (int i = 0; i < node_input_count(evaluator->graph, node); i++) {
        Datum input = eval_input(evaluator, node, i);
        if (datum_has_items(input) && input.list->count)
            input = input.list->items[0];
        if (input.kind == DATUM_TENSOR && (!model || (input.tensor->rank > model->rank &&
                                                      input.tensor->guessed <= model->guessed)))
            model = input.tensor;
    }
    return model;
}

void eval_guess_outputs(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Tensor *model = find_model(evaluator, node);
    evaluator->overload = NULL;
    FOR_EACH_OUTPUT (output, graph, node)
        eval_set(evaluator, output, eval_guess(evaluator, value_type(graph, output), model));
}

static bool note_opaque(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Operator *op = graph_node(graph, node)->op;
    const char *remedy = "its results are guessed";
    if (op->kind == PRIM_PYTHON_OP)
        return eval_note(evaluator, remedy, "a call into Python cannot be followed");
    if (graph_node(graph, node)->subgraph_missing)
        return eval_note(evaluator, remedy, "the dump leaves out the subgraph of %s", op->name);
    if (op->kind != PRIM_CALL_FUNCTION && op->kind != PRIM_CALL_METHOD)
        return op->overload_count
                   ? eval_note(evaluator, remedy, "%s is not known with these arguments", op->name)
                   : eval_note(evaluator, remedy, "%s is not a known operator", op->name);
    if (node_input_count(graph, node) &&
        node_attribute(graph, value_node(graph, node_input(graph, node, 0)), "fallback"))
        return eval_note(evaluator, remedy, "a guard fails, and a dump leaves out the fallback");
    return eval_note(evaluator,
                     "its results are guessed: print inlined_graph, or a frozen module's graph",
                     "the dump leaves out what %s calls", op->name);
}

bool eval_opaque(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (!note_opaque(evaluator, node))
        return false;
    eval_guess_outputs(evaluator, node);
    /* By convention a name that ends in one underscore writes to its first input. */
    Datum first = node_input_count(graph, node) ? eval_input(evaluator, node, 0) : (Datum){0};
    if (graph_node(graph, node)->op->out_of_place && first.kind == DATUM_TENSOR) {
        elements_forget(evaluator, first.tensor->storage);
        if (node_output_count(graph, node) == 1)
            eval_set(evaluator, node_output(graph, node, 0), first);
    }
    return true;
}
