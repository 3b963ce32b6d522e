/* A call's inputs as Dynamo sees them, and which of their numbers become symbols. */
#include <math.h>

#include "analysis/executor/dynamo.h"
#include "analysis/graph/weights.h"
#include "ir/text/weight_names.h"

static const char *item_name(Context *context, const TracedInput *container, int place)
{
    if (container->traced.kind != DATUM_DICT)
        return context_printf(context, "%s[%d]", container->name, place);
    if (place % 2 == 0)
        return context_printf(context, "list(%s)[%d]", container->name, place / 2);
    Buffer name = {0};
    buffer_printf(&name, "%s[", container->name);
    datum_print(container->traced.list->items[place - 1], &name);
    buffer_putc(&name, ']');
    return context_take(context, &name);
}

/* A tensor gets a storage that tells it from the others, and no data: Dynamo sees none. */
static Datum add_input(CacheEntry *entry, TracedInput input, Datum given)
{
    int index = entry->inputs.count;
    input.traced = given;
    if (given.kind == DATUM_TENSOR) {
        input.traced.tensor = tensor_new_like(&entry->arena, given.tensor);
        input.traced.tensor->requires_grad = given.tensor->requires_grad;
        input.traced.tensor->guessed = given.tensor->guessed;
    } else if (datum_has_items(given)) {
        input.traced = datum_new_list(&entry->arena, given.kind, given.list->count);
    }
    vec_push(&entry->inputs, input);
    for (int i = 0; datum_has_items(given) && i < given.list->count; i++) {
        TracedInput item = {item_name(entry->graph->context, &input, i), input.argument, index, i,
                            .is_key = given.kind == DATUM_DICT && i % 2 == 0};
        input.traced.list->items[i] = add_input(entry, item, given.list->items[i]);
    }
    entry->inputs.items[index].end = entry->inputs.count;
    return input.traced;
}

void dynamo_list_inputs(CacheEntry *entry, const Call *call)
{
    for (int i = 0; i < call->count; i++)
        add_input(entry, (TracedInput){input_python_name(entry->graph, i), i, -1, i},
                  call->arguments[i]);
}

/* The argument that a mark names, or -1. Places count from 0, and leave out `self`. */
static int marked_argument(const Job *job, const char *name)
{
    const Graph *graph = job->input;
    int first = program_has_self(job->program);
    name += *name == '%';
    for (int i = first; i < block_parameter_count(graph, graph->root); i++) {
        if (strcmp(name, input_python_name(graph, i)) == 0 ||
            strcmp(name, value_name(graph, block_parameter(graph, graph->root, i))) == 0 ||
            strcmp(name, context_printf(graph->context, "%d", i - first)) == 0)
            return i;
    }
    return -1;
}

bool dynamo_check_marks(const Job *job, Diagnostic *diagnostic)
{
    const Graph *graph = job->input;
    const DimensionMarks *marks = &job->pipeline.settings.mark_dynamic;
    for (int m = 0; m < marks->count; m++) {
        const char *name = marks->items[m].input;
        int argument = marked_argument(job, name);
        if (argument >= 0 &&
            type_holds_tensors(value_type(graph, block_parameter(graph, graph->root, argument))))
            continue;
        if (argument >= 0)
            return diagnose(diagnostic, "mark_dynamic names %s, which is not a tensor", name);
        StringList valid = {0};
        for (int i = program_has_self(job->program); i < block_parameter_count(graph, graph->root);
             i++)
            vec_push(&valid, input_python_name(graph, i));
        diagnose_unknown(diagnostic, "mark_dynamic input", name, &valid);
        vec_free(&valid);
        return false;
    }
    return true;
}

/* A bit for each marked dimension of a tensor. A mark on a list is on all its tensors. */
static bool find_marks(const Job *job, const TracedInput *input, uint64_t *marked,
                       Diagnostic *diagnostic)
{
    const DimensionMarks *marks = &job->pipeline.settings.mark_dynamic;
    int rank = input->traced.tensor->rank;
    for (int m = 0; m < marks->count; m++) {
        int dimension = marks->items[m].dimension;
        if (marked_argument(job, marks->items[m].input) != input->argument)
            continue;
        if (dimension < -rank || dimension >= rank)
            return diagnose_at(diagnostic, job->calls->position,
                               "mark_dynamic names dimension %d of %s, which has %d", dimension,
                               input->name, rank);
        *marked |= UINT64_C(1) << (dimension < 0 ? dimension + rank : dimension);
    }
    return true;
}

/* The first value that an input had, and what has differed from it since. */
typedef struct {
    Datum first;
    bool changed;                            /* a number's value; a tensor's rank; or its kind */
    uint64_t sizes_changed, strides_changed; /* a bit a dimension */
} Past;

/* Innermost first; of equal strides, the later dimension. */
static void order_by_stride(const Tensor *tensor, int *order)
{
    for (int d = 0; d < tensor->rank; d++) {
        int i = d;
        for (; i > 0 && tensor->strides[order[i - 1]].value >= tensor->strides[d].value; i--)
            order[i] = order[i - 1];
        order[i] = d;
    }
}

static Size span_of(const Tensor *tensor, int dimension)
{
    return size_mul(tensor->sizes[dimension], tensor->strides[dimension]);
}

/* A stride that just spans another dimension is remembered as that, by a negative number. So it
 * has not changed when only the sizes have. */
static int64_t stride_pattern(const Tensor *tensor, int dimension)
{
    int order[RANK_LIMIT];
    order_by_stride(tensor, order);
    for (int i = 0; i < tensor->rank && order[i] != dimension; i++) {
        if (span_of(tensor, order[i]).value == tensor->strides[dimension].value)
            return -1 - order[i];
    }
    return tensor->strides[dimension].value;
}

static Past *remember(InputHistory *history, const char *name, Datum now)
{
    MapEntry *known = map_insert(&history->by_name, name, strlen(name));
    if (!known->pointer) {
        Past first = {now};
        if (now.kind == DATUM_TENSOR)
            first.first.tensor = tensor_new_like(&history->arena, now.tensor);
        known->pointer = arena_copy(&history->arena, &first, sizeof first);
    }
    Past *past = (Past *)known->pointer;
    if (now.kind != DATUM_TENSOR || past->first.kind != DATUM_TENSOR) {
        past->changed |= !datum_is_number(now) || !datum_is_number(past->first) ||
                         datum_real(now) != datum_real(past->first);
        return past;
    }
    const Tensor *first = past->first.tensor, *tensor = now.tensor;
    past->changed |= first->rank != tensor->rank;
    for (int d = 0; !past->changed && d < tensor->rank; d++) {
        past->sizes_changed |= (uint64_t)(first->sizes[d].value != tensor->sizes[d].value) << d;
        past->strides_changed |= (uint64_t)(stride_pattern(first, d) != stride_pattern(tensor, d))
                                 << d;
    }
    return past;
}

Size dynamo_new_symbol(CacheEntry *entry, TracedSymbol symbol, Datum value)
{
    symbol.kind = value.kind;
    int64_t bits = number_as_size(value).value;
    SizeRange range = symbol.born.part == PART_SCALAR ? ANY_NUMBER : AT_LEAST(2);
    symbol.size = symbol.derived_by
                      ? size_new_derived(&entry->scope, bits, number_as_size(symbol.operands[0]),
                                         number_as_size(symbol.operands[1]))
                      : size_new_symbol(&entry->scope, bits, range);
    vec_push(&entry->symbols, symbol);
    return symbol.size;
}

typedef struct {
    CacheEntry *entry;
    const Settings *settings;
    InputHistory *history;
    Map ducks; /* for a value, the symbol that all sizes of that value share */
} Chooser;

typedef enum { STAY_CONSTANT, SHARE_SYMBOL, OWN_SYMBOL } Choice;

static Size extent_for(Chooser *chooser, Slot slot, Choice choice, bool marked)
{
    Size given = slot_traced(chooser->entry, slot);
    if (choice == STAY_CONSTANT || given.value < 2)
        return given;
    TracedSymbol symbol = {.born = slot, .marked = marked};
    if (choice == OWN_SYMBOL || !chooser->settings->duck_sizing)
        return dynamo_new_symbol(chooser->entry, symbol, datum_size(given));
    MapEntry *duck = map_insert(&chooser->ducks, &given.value, sizeof given.value);
    if (!duck->pointer)
        duck->pointer = dynamo_new_symbol(chooser->entry, symbol, datum_size(given)).expr;
    return (Size){given.value, duck->pointer};
}

/* A stride that has not changed is written in terms of the sizes where its value allows. */
static void choose_strides(Chooser *chooser, int input, uint64_t changed, Choice otherwise)
{
    Tensor *tensor = chooser->entry->inputs.items[input].traced.tensor;
    int order[RANK_LIMIT];
    order_by_stride(tensor, order);
    for (int i = 0; i < tensor->rank; i++) {
        int d = order[i], inner = i - 1;
        int64_t stride = tensor->strides[d].value;
        while (inner >= 0 && span_of(tensor, order[inner]).value != stride)
            inner--;
        bool is_free = changed >> d & 1;
        tensor->strides[d] = inner >= 0 && !is_free && stride > 1
                                 ? span_of(tensor, order[inner])
                                 : extent_for(chooser, (Slot){input, PART_STRIDE, d},
                                              is_free ? OWN_SYMBOL : otherwise, false);
    }
}

static uint64_t changed_sizes(const Past *past)
{
    return past->changed ? UINT64_MAX : past->sizes_changed;
}

/* A transposed tensor is taken for a view. Its base has a history of its own, and sizes that are
 * new to that are duck sized, which ties the view's too. */
static uint64_t changed_in_base(Chooser *chooser, const TracedInput *input)
{
    const Tensor *tensor = input->traced.tensor;
    if (tensor_is_contiguous(tensor) || tensor_is_channels_last(tensor) || !tensor_is_dense(tensor))
        return UINT64_MAX;
    const char *name = context_printf(chooser->entry->graph->context, "%s._base", input->name);
    return changed_sizes(remember(chooser->history, name, input->traced));
}

static void choose_for_tensor(Chooser *chooser, int input, uint64_t marked)
{
    const TracedInput *given = &chooser->entry->inputs.items[input];
    Tensor *tensor = given->traced.tensor;
    const Past *past = remember(chooser->history, given->name, given->traced);
    Tristate dynamic = chooser->settings->dynamic;
    uint64_t changed = dynamic == NO ? 0 : changed_sizes(past);
    uint64_t own = marked | (dynamic == YES ? changed & changed_in_base(chooser, given) : changed);
    for (int d = 0; d < tensor->rank; d++) {
        Choice choice = own >> d & 1 ? OWN_SYMBOL : dynamic == YES ? SHARE_SYMBOL : STAY_CONSTANT;
        tensor->sizes[d] =
            extent_for(chooser, (Slot){input, PART_SIZE, d}, choice, marked >> d & 1);
    }
    /* A change of stride counts only while no size has changed. */
    choose_strides(chooser, input, changed || marked || dynamic == NO ? 0 : past->strides_changed,
                   own || dynamic == YES ? SHARE_SYMBOL : STAY_CONSTANT);
}

static void choose_for_number(Chooser *chooser, int index)
{
    CacheEntry *entry = chooser->entry;
    TracedInput *input = &entry->inputs.items[index];
    const Past *past = remember(chooser->history, input->name, input->traced);
    Tristate dynamic = chooser->settings->dynamic;
    bool is_float = input->traced.kind == DATUM_FLOAT;
    bool is_free = dynamic == YES || (dynamic == MAYBE && past->changed);
    if (!is_free || (is_float && !isfinite(input->traced.real)))
        return;
    input->traced.integer =
        dynamo_new_symbol(entry, (TracedSymbol){.born = {index, PART_SCALAR, -1}}, input->traced);
    if (input->parent >= 0)
        entry->inputs.items[input->parent].traced.list->items[input->place] = input->traced;
}

/* A module's parameters and buffers keep their sizes, even under dynamic=True. In an export that
 * has weights, a name such as b_positions is taken for one more. */
static bool is_module_member(const Graph *graph, int argument, int prefixed)
{
    return argument < prefixed ||
           input_is_weight(graph, block_parameter(graph, graph->root, argument));
}

bool dynamo_make_symbols(CacheEntry *entry, InputHistory *history, const Job *job,
                         Diagnostic *diagnostic)
{
    Chooser chooser = {entry, &job->pipeline.settings, history};
    int prefixed = weights_count(entry->graph) ? weight_prefixed_inputs(entry->graph) : 0;
    bool fits = true;
    for (int i = 0; fits && i < entry->inputs.count; i++) {
        const TracedInput *input = &entry->inputs.items[i];
        DatumKind kind = input->traced.kind;
        uint64_t marked = 0;
        fits = kind != DATUM_TENSOR || find_marks(job, input, &marked, diagnostic);
        if (!fits || !input->used || input->is_key ||
            (!marked && is_module_member(entry->graph, input->argument, prefixed)))
            continue;
        if (kind == DATUM_TENSOR)
            choose_for_tensor(&chooser, i, marked);
        else if (kind == DATUM_INT || kind == DATUM_FLOAT)
            choose_for_number(&chooser, i);
    }
    map_free(&chooser.ducks);
    return fits;
}

/* NULL if it has no size that is still a symbol. Strides that hang on one are left unknown. */
static const Type *open_type(const CacheEntry *entry, const Tensor *tensor)
{
    Context *context = entry->graph->context;
    int64_t sizes[RANK_LIMIT], strides[RANK_LIMIT];
    bool is_open = false;
    for (int d = 0; d < tensor->rank; d++) {
        const SizeExpr *symbol = tensor->sizes[d].expr;
        bool stays = symbol && !entry->symbols.items[symbol->index].fixed_by;
        sizes[d] = stays ? SIZE_UNKNOWN - 1 - symbol->index : tensor->sizes[d].value;
        strides[d] = tensor->strides[d].expr ? SIZE_UNKNOWN : tensor->strides[d].value;
        is_open |= stays;
    }
    if (!is_open)
        return NULL;
    TensorType type = tensor_type(context, tensor)->tensor;
    type.sizes = sizes;
    type.strides = strides;
    return type_tensor(context, &type);
}

const Type *const *dynamo_input_types(const CacheEntry *entry)
{
    const Graph *graph = entry->graph;
    const Type **types = NULL;
    FOR_EACH (input, &entry->inputs) {
        const Type *type = input->parent < 0 && input->traced.kind == DATUM_TENSOR
                               ? open_type(entry, input->traced.tensor)
                               : NULL;
        if (type && !types)
            types = ARENA_NEW(&graph->context->arena, const Type *,
                              block_parameter_count(graph, graph->root));
        if (type)
            types[input->argument] = type;
    }
    return types;
}
