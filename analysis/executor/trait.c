#include "analysis/executor/trait.h"

#include "ir/hash.h"

typedef enum { CONTIGUOUS, CHANNELS_LAST, PERMUTED, STRIDED } Layout;

static Layout layout_of(const Tensor *tensor)
{
    if (tensor_is_contiguous(tensor))
        return CONTIGUOUS;
    if (tensor->rank == 4 && tensor_is_channels_last(tensor))
        return CHANNELS_LAST;
    return tensor_is_dense(tensor) ? PERMUTED : STRIDED;
}

int64_t trait_in(Trait trait, const Call *call)
{
    Datum datum = trait.argument >= 0 ? call->arguments[trait.argument] : (Datum){0};
    if (trait.kind == GUARD_VALUE)
        return datum_is_number(datum)       ? datum.integer.value /* or the real's bits */
               : datum.kind == DATUM_STRING ? (int64_t)(hash_text(datum.text) >> 1)
                                            : -1;
    if (datum.kind != DATUM_TENSOR)
        return -1;
    const Tensor *tensor = datum.tensor;
    switch (trait.kind) {
    case GUARD_SIZE:
        return trait.dimension >= 0 && trait.dimension < tensor->rank
                   ? tensor->sizes[trait.dimension].value
                   : -1;
    case GUARD_STRIDE:
        return layout_of(tensor);
    case GUARD_RANK:
        return tensor->rank;
    case GUARD_DTYPE:
        return tensor->dtype;
    case GUARD_DEVICE:
        return (int64_t)(hash_text(tensor->device) >> 1);
    case GUARD_REQUIRES_GRAD:
        return tensor->requires_grad;
    default:
        return -1;
    }
}

void trait_print_value(Trait trait, const Call *call, Buffer *out)
{
    static const char *const layouts[] = {"contiguous", "channels last", "transposed", "strided"};
    Datum datum = call->arguments[trait.argument];
    int64_t value = trait_in(trait, call);
    if (datum.kind != DATUM_TENSOR || value < 0)
        datum_print(datum, out);
    else if (trait.kind == GUARD_STRIDE)
        buffer_puts(out, layouts[value]);
    else if (trait.kind == GUARD_DTYPE)
        buffer_puts(out, dtype_python_name(datum.tensor->dtype));
    else if (trait.kind == GUARD_DEVICE)
        buffer_puts(out, datum.tensor->device);
    else if (trait.kind == GUARD_REQUIRES_GRAD)
        buffer_puts(out, value ? "True" : "False");
    else
        buffer_int(out, value);
}

const char *trait_name(Trait trait, const Graph *graph)
{
    static const char *const forms[] = {[GUARD_STRIDE] = "'s layout",
                                        [GUARD_RANK] = ".dim()",
                                        [GUARD_DTYPE] = ".dtype",
                                        [GUARD_DEVICE] = ".device",
                                        [GUARD_REQUIRES_GRAD] = ".requires_grad",
                                        [GUARD_VALUE] = ""};
    const char *name = input_python_name(graph, trait.argument);
    return trait.kind == GUARD_SIZE
               ? context_printf(graph->context, "%s.size(%d)", name, trait.dimension)
               : context_printf(graph->context, "%s%s", name, forms[trait.kind]);
}

bool trait_next(Trait *trait, const Call *call)
{
    if (trait->kind == GUARD_SIZE && trait->argument >= 0) {
        trait->dimension++;
        if (trait_in(*trait, call) >= 0)
            return true;
    }
    trait->dimension = trait->kind == GUARD_SIZE ? 0 : -1;
    while (++trait->argument < call->count) {
        if (trait->kind == GUARD_VALUE ? datum_is_number(call->arguments[trait->argument])
                                       : trait_in(*trait, call) >= 0)
            return true;
    }
    return false;
}
