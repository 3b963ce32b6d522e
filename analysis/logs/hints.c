#include "analysis/logs/hints.h"

#include "ir/text/size_text.h"

bool program_apply_hints(Program *program, const InductorGraph *graph)
{
    Arena *arena = &program->graph->context->arena;
    Datum *arguments = (Datum *)program->calls.items->arguments;
    bool is_known = true;
    FOR_EACH (shown, &program->signature.sizes) {
        Buffer text = {0};
        Size size = shown->size;
        Datum *argument = &arguments[shown->input];
        size_print(shown->size, &text);
        is_known &= !size.expr || inductor_hinted_size(graph, slice_of(buffer_text(&text)), &size);
        buffer_free(&text);
        if (!shown->size.expr || !is_known)
            continue;
        if (shown->dimension < 0) {
            *argument = datum_size(size);
        } else if (argument->kind == DATUM_TENSOR && shown->dimension < argument->tensor->rank) {
            Tensor *tensor = argument->tensor;
            tensor->sizes[shown->dimension] = size;
            is_known = tensor_is_sane(tensor);
            if (is_known)
                tensor->strides =
                    tensor_new(arena, tensor->dtype, tensor->rank, tensor->sizes)->strides;
        }
    }
    return is_known;
}
