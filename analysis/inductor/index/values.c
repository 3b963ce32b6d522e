/* The abstract interpreter runs over symbols, and after each node the declared types correct it. */
#include "analysis/inductor/index/values.h"

#include "analysis/eval/eval.h"
#include "analysis/inductor/index/symbols.h"
#include "ir/text/size_text.h"

typedef struct {
    ValueTable *table;
    const Graph *graph;
    Evaluator evaluator;
    SymbolTable symbols;
} Filler;

static Tensor *copy_of(Filler *filler, const Tensor *tensor)
{
    Tensor *copy = tensor_new_view(&filler->evaluator.arena, tensor, tensor->rank);
    for (int d = 0; d < tensor->rank; d++) {
        copy->sizes[d] = tensor->sizes[d];
        copy->strides[d] = tensor->strides[d];
    }
    copy->wrapped = tensor->wrapped;
    return copy;
}

/* Each stride that is a product of inner sizes in `old` becomes that product in `tensor`. */
static void restride(Tensor *tensor, const Tensor *old)
{
    int order[RANK_LIMIT];
    for (int d = 0; d < old->rank; d++) {
        int at = d;
        for (; at && old->strides[order[at - 1]].value >= old->strides[d].value; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    for (int i = 0; i < old->rank; i++) {
        for (int j = 0; j < i; j++) {
            int d = order[i], inner = order[j];
            if (size_mul(old->strides[inner], old->sizes[inner]).value == old->strides[d].value)
                tensor->strides[d] = size_mul(tensor->strides[inner], tensor->sizes[inner]);
        }
    }
}

/* Inputs, whose symbols take their hints from the call. */

static void learn_list(Filler *filler, const Slice *texts, const Size *seen, int count, bool bare)
{
    for (int i = 0; i < count; i++) {
        if (!bare || strcspn(texts[i].start, "(*+-/") >= texts[i].length)
            symbols_learn(&filler->symbols, texts[i], seen[i]);
    }
}

static void learn_symbols(Filler *filler, ValueId value, Datum seen, bool bare)
{
    const Value *declared = graph_value(filler->graph, value);
    if (!declared->symbolic)
        return;
    ShapeText text;
    shape_text_split(declared->symbolic, &text);
    if (seen.kind == DATUM_INT && text.size_count == 1)
        learn_list(filler, text.sizes, &seen.integer, 1, bare);
    if (seen.kind != DATUM_TENSOR || text.size_count != seen.tensor->rank ||
        text.size_count != declared->type->tensor.rank)
        return;
    for (int d = 0; d < text.size_count; d++) {
        if (declared->type->tensor.sizes[d] < 0)
            learn_list(filler, text.sizes + d, seen.tensor->sizes + d, 1, bare);
    }
    if (!bare && text.stride_count == text.size_count && !declared->type->tensor.strides)
        learn_list(filler, text.strides, seen.tensor->strides, text.stride_count, false);
}

static Datum argument_for(Filler *filler, const Datum *arguments, ValueId input)
{
    const Value *value = graph_value(filler->graph, input);
    Arena *arena = &filler->evaluator.arena;
    Datum given = arguments ? datum_copy(arena, arguments[value->index]) : (Datum){0};
    if (given.kind)
        return given;
    bool is_open = value->symbolic || value->type->kind == TYPE_INT ||
                   (value->type->kind == TYPE_TENSOR && !type_has_shape(value->type));
    if (is_open)
        context_note(filler->graph->context, &filler->table->notes,
                     "no call gives the sizes that the graph leaves open, so each is taken as %d",
                     GUESSED_SIZE);
    return value->type->kind == TYPE_INT ? datum_int(GUESSED_SIZE)
                                         : eval_assume(arena, value->type, NULL);
}

/* Believing a declaration. */

static bool evaluate_list(Filler *filler, const Slice *texts, int count, Size *sizes)
{
    Size found[RANK_LIMIT];
    for (int i = 0; i < count; i++) {
        if (!symbols_evaluate(&filler->symbols, texts[i], &found[i]))
            return false;
    }
    memcpy(sizes, found, sizeof *found * (size_t)count);
    return true;
}

static Size declared_size(Filler *filler, const Value *value, const ShapeText *text, int d,
                          const Tensor *seen, bool *is_told)
{
    int64_t declared = value->type->tensor.sizes[d];
    Size size = size_of(declared);
    if (declared >= 0 || (text->size_count == seen->rank &&
                          symbols_evaluate(&filler->symbols, text->sizes[d], &size)))
        return size;
    *is_told = false;
    bool is_input = value->node == block_head(filler->graph, filler->graph->root);
    return is_input ? symbols_open_size(&filler->symbols, declared, seen->sizes[d])
                    : seen->sizes[d];
}

static Tensor *believe_tensor(Filler *filler, const Value *value, Datum datum)
{
    const TensorType *type = &value->type->tensor;
    if (datum.kind != DATUM_TENSOR || (type->rank >= 0 && type->rank != datum.tensor->rank))
        datum = eval_assume(&filler->evaluator.arena, value->type, NULL);
    const Tensor *seen = datum.tensor;
    Tensor *tensor = copy_of(filler, seen);
    tensor->dtype = type->dtype ? type->dtype : seen->dtype;
    tensor->device = type->device ? type->device : seen->device;
    if (type->rank != seen->rank)
        return tensor;
    ShapeText text;
    shape_text_split(value->symbolic, &text);
    bool is_told = type->dtype, is_resized = false;
    for (int d = 0; d < type->rank; d++) {
        tensor->sizes[d] = declared_size(filler, value, &text, d, seen, &is_told);
        is_resized |= !size_same(tensor->sizes[d], seen->sizes[d]);
    }
    tensor->guessed &= !is_told;
    for (int d = 0; type->strides && d < type->rank; d++)
        tensor->strides[d] = size_of(type->strides[d]);
    if (!type->strides &&
        !(text.stride_count == type->rank &&
          evaluate_list(filler, text.strides, type->rank, tensor->strides)) &&
        is_resized)
        restride(tensor, seen);
    if (!is_resized && tensor->dtype == seen->dtype)
        tensor->elements = seen->elements;
    return tensor;
}

static void believe(Filler *filler, ValueId id, Datum datum)
{
    const Value *value = graph_value(filler->graph, id);
    if (value->type->kind == TYPE_TENSOR && datum.kind != DATUM_NONE && !datum_is_number(datum)) {
        datum = datum_tensor(believe_tensor(filler, value, datum));
    } else if (value->type->kind == TYPE_INT && value->symbolic) {
        ShapeText text;
        Size size;
        shape_text_split(value->symbolic, &text);
        if (text.size_count == 1 && symbols_evaluate(&filler->symbols, text.sizes[0], &size))
            datum = datum_size(size);
    }
    eval_set(&filler->evaluator, id, datum);
}

static void fill_inputs(Filler *filler, const Datum *arguments)
{
    const Graph *graph = filler->graph;
    NodeId head = block_head(graph, graph->root);
    /* A symbol that stands alone somewhere need not be solved for. */
    FOR_EACH_OUTPUT (input, graph, head) {
        eval_set(&filler->evaluator, input, argument_for(filler, arguments, input));
        learn_symbols(filler, input, eval_get(&filler->evaluator, input), true);
    }
    FOR_EACH_OUTPUT (input, graph, head) {
        learn_symbols(filler, input, eval_get(&filler->evaluator, input), false);
        believe(filler, input, eval_get(&filler->evaluator, input));
    }
}

/* Whether the graph says all that is needed of the node's results, or of the items that it picks
 * from them. */
static bool is_declared(const Graph *graph, NodeId node)
{
    FOR_EACH_OUTPUT (output, graph, node) {
        const Value *value = graph_value(graph, output);
        bool is_told = value->symbolic || type_has_shape(value->type) || !value->use_count;
        NodeId user = value->first_use ? use_user(graph, value->first_use) : 0;
        if (!is_told && !(value->type->kind == TYPE_LIST && node_output_count(graph, user) &&
                          fx_is_getitem(graph, node_output(graph, user, 0)) &&
                          !fx_is_getitem(graph, output) && is_declared(graph, user)))
            return false;
    }
    return true;
}

/* A symbol that no input has is a size that the data decides, such as that of nonzero's result. */
static void learn_from_result(Filler *filler, ValueId output, Datum datum)
{
    const Value *value = graph_value(filler->graph, output);
    if (!datum.kind && value->type->kind == TYPE_INT)
        datum = datum_int(GUESSED_SIZE);
    int known = filler->table->scope.sizes.symbol_count;
    learn_symbols(filler, output, datum, true);
    if (filler->table->scope.sizes.symbol_count > known)
        context_note(filler->graph->context, &filler->table->notes,
                     "a size of %s depends on the data, so the choices that hang on it are guesses",
                     value->name);
}

static bool fill_node(Filler *filler, NodeId node, Diagnostic *diagnostic)
{
    Evaluator *evaluator = &filler->evaluator;
    bool is_told = is_declared(filler->graph, node);
    evaluator->diagnostic = is_told ? NULL : diagnostic;
    evaluator->assumptions = is_told ? NULL : &filler->table->notes;
    if (!eval_node(evaluator, node) && !is_told)
        return false;
    FOR_EACH_OUTPUT (output, filler->graph, node) {
        learn_from_result(filler, output, eval_get(evaluator, output));
        believe(filler, output, eval_get(evaluator, output));
    }
    return true;
}

bool value_table_fill(ValueTable *table, const Graph *graph, const Datum *arguments,
                      Diagnostic *diagnostic)
{
    Filler filler = {
        table, graph, {graph, .no_grad = true, .grad_disabled = true}, {&table->scope}};
    fill_inputs(&filler, arguments);
    bool is_filled = true;
    FOR_EACH_NODE (node, graph, graph->root)
        is_filled = is_filled && fill_node(&filler, node, diagnostic);
    FOR_EACH (datum, &filler.evaluator.values)
        vec_push(&table->data, *datum);
    table->arena = filler.evaluator.arena;
    filler.evaluator.arena = (Arena){0};
    evaluator_free(&filler.evaluator);
    symbols_free(&filler.symbols);
    return is_filled;
}

void value_table_free(ValueTable *table)
{
    index_scope_free(&table->scope);
    arena_free(&table->arena);
    vec_free(&table->data);
    vec_free(&table->notes);
}
