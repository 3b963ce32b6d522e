#include "analysis/fusion/striding.h"

#include "analysis/eval/guard.h"
#include "analysis/eval/layout.h"

static void append_word(Arena *arena, Datum list, const char *word)
{
    datum_append(arena, list.list, (Datum){DATUM_STRING, .text = word});
}

/* Stricter than is_contiguous(): the stride of a dimension of size 1 counts too. */
static bool has_contiguous_strides(const Tensor *tensor)
{
    Size expected = size_of(1);
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (tensor->strides[d].value != expected.value)
            return false;
        expected = size_mul(expected, size_of(tensor->sizes[d].value));
    }
    return true;
}

static bool has_channels_last_strides(const Tensor *tensor)
{
    return tensor->rank == 4 && layout_suggests_channels_last(tensor);
}

static Datum describe_input(Arena *arena, const Tensor *tensor)
{
    Datum words = datum_new_list(arena, DATUM_LIST, 0);
    if (has_contiguous_strides(tensor)) {
        append_word(arena, words, "TENSOR_CONT");
    } else if (has_channels_last_strides(tensor)) {
        append_word(arena, words, "TENSOR_CONT_CHANNELS_LAST");
    } else {
        for (int d = 0; d < tensor->rank; d++)
            append_word(arena, words, guard_describe_stride(tensor, d));
    }
    return words;
}

static const Type *words_type(Context *context)
{
    return type_list(context, type_basic(context, TYPE_STRING));
}

const Literal *striding_of_inputs(Evaluator *evaluator, BlockId body)
{
    const Graph *graph = evaluator->graph;
    Arena *arena = &evaluator->arena;
    Datum list = datum_new_list(arena, DATUM_LIST, 0);
    FOR_EACH_OUTPUT (parameter, graph, block_head(graph, body)) {
        Datum input = eval_get(evaluator, parameter);
        if (input.kind == DATUM_TENSOR)
            datum_append(arena, list.list, describe_input(arena, input.tensor));
    }
    return literal_from_datum(graph->context, list,
                              type_list(graph->context, words_type(graph->context)));
}

const Literal *striding_of_outputs(Evaluator *evaluator, BlockId body)
{
    const Graph *graph = evaluator->graph;
    Datum words = datum_new_list(&evaluator->arena, DATUM_LIST, 0);
    FOR_EACH_INPUT (result, graph, block_tail(graph, body)) {
        Datum output = eval_get(evaluator, result);
        if (output.kind == DATUM_TENSOR)
            append_word(&evaluator->arena, words,
                        has_channels_last_strides(output.tensor) ? "TENSOR_CONT_CHANNELS_LAST"
                                                                 : "TENSOR_CONT");
    }
    return literal_from_datum(graph->context, words, words_type(graph->context));
}
