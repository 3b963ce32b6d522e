/* The questions that a rule may ask of a trace. None of them adds a node. */
#include "analysis/compile/inductor_config.h"
#include "analysis/eval/decomposed.h"
#include "analysis/eval/equation.h"
#include "analysis/eval/layout.h"
#include "analysis/inductor/decompose/trace.h"

static Datum ask_outcome(Retrace *trace, const Datum *arguments)
{
    (void)arguments;
    return eval_without_node(&trace->evaluator, trace->call->overload, trace->call->arguments);
}

static Datum ask_same(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    return datum_bool(arguments[0].tensor == arguments[1].tensor);
}

static Datum ask_shares(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    return datum_bool(arguments[0].tensor->storage == arguments[1].tensor->storage);
}

static Datum ask_is_tensor(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    return datum_bool(arguments[0].kind == DATUM_TENSOR);
}

static Datum ask_kind(Retrace *trace, const Datum *arguments)
{
    return (Datum){DATUM_STRING, .text = retrace_type(trace->language.context, arguments[0])->text};
}

static Datum ask_is_list(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    return datum_bool(datum_has_items(arguments[0]));
}

static Datum ask_is_static(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    return datum_bool(!arguments[0].integer.expr);
}

static Datum ask_is_dense(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    return datum_bool(tensor_is_dense(arguments[0].tensor));
}

static Datum ask_suggested(Retrace *trace, const Datum *arguments)
{
    (void)trace;
    const Tensor *tensor = arguments[0].tensor;
    return datum_int(!layout_suggests_channels_last(tensor) ? FORMAT_CONTIGUOUS
                     : tensor->rank == 4                    ? FORMAT_CHANNELS_LAST
                                                            : FORMAT_CHANNELS_LAST_3D);
}

static Datum ask_range(Retrace *trace, const Datum *arguments)
{
    int64_t first = arguments[0].integer.value, end = arguments[1].integer.value;
    if (first < -RANK_LIMIT || end > UINT16_MAX)
        return (Datum){0};
    Datum list =
        datum_new_list(&trace->evaluator.arena, DATUM_LIST, end > first ? (int)(end - first) : 0);
    for (int i = 0; i < list.list->count; i++)
        list.list->items[i] = datum_int(first + i);
    return list;
}

/* Those under the ellipsis, and then the letters in the order of the alphabet. */
static Datum labels_in_order(Arena *arena, const Equation *equation)
{
    Datum labels = datum_new_list(arena, DATUM_LIST, 0);
    for (int i = equation->ellipsis_rank; i > 0; i--)
        datum_append(arena, labels.list, datum_int(ELLIPSIS + i - 1));
    for (int letter = 0; letter < ELLIPSIS; letter++) {
        if (equation->uses[letter])
            datum_append(arena, labels.list, datum_int(letter));
    }
    return labels;
}

/* For each operand the labels of its dimensions, then those of the result, and then all. */
static Datum ask_labels(Retrace *trace, const Datum *arguments)
{
    Arena *arena = &trace->evaluator.arena;
    if (arguments[1].kind != DATUM_LIST)
        return (Datum){0};
    const DatumList *operands = arguments[1].list;
    Equation equation = {arguments[0].text};
    Datum all = datum_new_list(arena, DATUM_LIST, operands->count + 1);
    for (int i = 0; i <= operands->count; i++) {
        int labels[RANK_LIMIT], rank = -1;
        if (i == operands->count)
            rank = equation_read_result(&equation, labels);
        else if (operands->items[i].kind == DATUM_TENSOR &&
                 equation_read_operand(&equation, operands->items[i].tensor->rank, labels))
            rank = operands->items[i].tensor->rank;
        if (rank < 0)
            return (Datum){0};
        all.list->items[i] = datum_new_list(arena, DATUM_LIST, rank);
        for (int d = 0; d < rank; d++)
            all.list->items[i].list->items[d] = datum_int(labels[d]);
    }
    datum_append(arena, all.list, labels_in_order(arena, &equation));
    return all;
}

static Datum ask_joined(Retrace *trace, const Datum *arguments)
{
    if (arguments[0].kind != DATUM_LIST)
        return (Datum){0};
    Datum all = datum_new_list(&trace->evaluator.arena, DATUM_LIST, 0);
    FOR_EACH (part, arguments[0].list) {
        if (part->kind != DATUM_LIST)
            return (Datum){0};
        FOR_EACH (item, part->list)
            datum_append(&trace->evaluator.arena, all.list, *item);
    }
    return all;
}

static Datum ask_setting(Retrace *trace, const Datum *arguments)
{
    static const struct {
        const char *key;
        size_t offset;
    } settings[] = {
#define X(field, key, kind, in_2_16, in_2_13, summary) {key, offsetof(InductorConfig, field)},
#include "analysis/compile/inductor_config.def"
#undef X
    };
    InductorConfig config = inductor_config(compilation_settings(trace->compilation));
    for (int i = 0; i < COUNT_OF(settings); i++) {
        if (strcmp(settings[i].key, arguments[0].text) == 0)
            return datum_int(*(const int *)((const char *)&config + settings[i].offset));
    }
    return (Datum){0};
}

static Datum ask_from_autograd(Retrace *trace, const Datum *arguments)
{
    (void)arguments;
    return datum_bool(trace->is_from_autograd);
}

static Datum ask_assume(Retrace *trace, const Datum *arguments)
{
    context_note(trace->language.context, &trace->compilation->notes, "%s", arguments[0].text);
    return datum_none();
}

static const TraceQuery queries[] = {
    {"outcome", "", ask_outcome}, /* what the call itself would give: ask it for sizes */
    {"same", "tt", ask_same},     /* Python's `is` */
    {"shares", "tt", ask_shares}, /* whether they are over one storage */
    {"is_tensor", "?", ask_is_tensor},
    {"is_list", "?", ask_is_list},
    {"kind", "?", ask_kind},           /* of a number: 'bool', 'int' or 'float' */
    {"is_static", "i", ask_is_static}, /* whether it hangs on no symbol */
    {"is_dense", "t", ask_is_dense},
    {"suggested", "t", ask_suggested}, /* the memory format that its strides suggest */
    {"range", "ii", ask_range},
    {"joined", "?", ask_joined},  /* one list of a list of lists */
    {"labels", "s?", ask_labels}, /* of an einsum */
    {"setting", "s", ask_setting},
    {"from_autograd", "", ask_from_autograd},
    {"assume", "s", ask_assume}, /* tells the user */
};

const TraceQuery *trace_query_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(queries); i++) {
        if (strcmp(queries[i].name, name) == 0)
            return &queries[i];
    }
    return NULL;
}

Datum trace_query_ask(Retrace *trace, const TraceQuery *query, const Datum *arguments, int count)
{
    bool fits = (int)strlen(query->takes) == count;
    for (int i = 0; fits && i < count; i++) {
        char letter = query->takes[i];
        DatumKind wanted = letter == 't' ? DATUM_TENSOR : letter == 'i' ? DATUM_INT : DATUM_STRING;
        fits = letter == '?' ? arguments[i].kind != DATUM_UNKNOWN : arguments[i].kind == wanted;
    }
    return fits ? query->ask(trace, arguments) : (Datum){0};
}
