/* Python's x[...], as the selects, slices and gathers that it stands for. */
#include "ir/text/fx.h"

static bool is_whole(FxTerm slice)
{
    return term_is(slice.items[0], DATUM_NONE) && term_is(slice.items[1], DATUM_NONE) &&
           term_is(slice.items[2], DATUM_NONE);
}

static FxTerm step_of(FxTerm slice)
{
    return term_is(slice.items[2], DATUM_NONE) ? term_int(1) : slice.items[2];
}

/* Of the tensor's own dimensions. A mask takes as many as it has. */
static int dimensions_taken(FxReader *reader, FxTerm index)
{
    if (term_is(index, DATUM_NONE) || index.kind == TERM_ELLIPSIS)
        return 0;
    const TensorType *tensor = &fx_type(reader, index)->tensor;
    return term_is_tensor(reader, index) && tensor->dtype == DTYPE_BOOL ? MAX(tensor->rank, 1) : 1;
}

/* Applies the indices that give a view, and leaves the others in `gathers`, with None for each
 * dimension that they pass over. After an ellipsis, dimensions count from the end, so the rank
 * is needed only for a gather there. False if it is needed and unknown. */
static bool take_view(FxReader *reader, FxTerm *view, FxTerm index, TermList *gathers)
{
    FxTerm indices = index.kind == TERM_TUPLE ? index : FX_TUPLE(reader, index);
    int rank = fx_type(reader, *view)->tensor.rank, left = 0, dim = 0, covered = 0;
    for (int i = 0; i < indices.count; i++)
        left += dimensions_taken(reader, indices.items[i]);
    int passed_over = MAX(rank - left, 0);
    bool from_end = false;
    for (int i = 0; i < indices.count; i++) {
        FxTerm item = indices.items[i];
        int taken = dimensions_taken(reader, item);
        FxTerm where = term_int(from_end ? -left - !taken : dim);
        left -= taken;
        if (item.kind == TERM_ELLIPSIS) {
            from_end = rank == RANK_UNKNOWN;
            dim += passed_over;
            passed_over = 0;
        } else if (term_is(item, DATUM_NONE)) {
            *view = FX_ATEN(reader, "unsqueeze", *view, where);
            dim++;
        } else if (item.kind == TERM_SLICE) {
            if (!is_whole(item))
                *view = FX_ATEN(reader, "slice", *view, where, item.items[0], item.items[1],
                                step_of(item));
            dim++;
        } else if (!term_is_tensor(reader, item) && !term_is_sequence(item)) {
            *view = FX_ATEN(reader, "select", *view, where, item);
        } else if (from_end) {
            return false;
        } else {
            for (; covered < dim; covered++)
                vec_push(gathers, term_none());
            vec_push(gathers, term_is_sequence(item) ? FX_ATEN(reader, "tensor", item) : item);
            covered = dim += taken;
        }
    }
    return true;
}

static FxTerm index_tensor(FxReader *reader, FxTerm tensor, FxTerm index)
{
    TermList gathers = {0};
    FxTerm view = tensor;
    if (!take_view(reader, &view, index, &gathers))
        view = fx_operator(reader, "python::getitem", FX_TUPLE(reader, tensor, index));
    else if (gathers.count)
        view = FX_ATEN(reader, "index", view,
                       fx_sequence(reader, TERM_LIST, gathers.items, gathers.count));
    else if (view.value == tensor.value)
        view = FX_ATEN(reader, "alias", view);
    vec_free(&gathers);
    return view;
}

/* An unknown operator's result is taken for a tensor, unless it is indexed with no annotation. */
static bool is_unknown_result(const FxReader *reader, FxTerm term)
{
    const Graph *graph = reader->graph;
    NodeId node = value_node(graph, term.value);
    return value_type(graph, term.value) == type_basic(graph->context, TYPE_TENSOR) &&
           !starts_with(node_op_name(graph, node), "prim::") && !node_overload(graph, node);
}

FxTerm fx_get_item(FxReader *reader, FxTerm object, FxTerm index)
{
    Context *context = reader->graph->context;
    const Type *tensor = type_basic(context, TYPE_TENSOR);
    if (term_is_sequence(object) && term_is(index, DATUM_INT)) {
        int64_t place = index.datum.integer.value;
        if (place >= -object.count && place < object.count)
            return object.items[place < 0 ? place + object.count : place];
    }
    if (term_is_tensor(reader, object)) {
        if (!term_is(index, DATUM_INT) || !is_unknown_result(reader, object))
            return index_tensor(reader, object, index);
        graph_value(reader->graph, object.value)->type = type_list(context, tensor);
    }
    const Type *type = fx_type(reader, object);
    if (type->kind != TYPE_LIST)
        return fx_operator(reader, "python::getitem", FX_TUPLE(reader, object, index));
    if (index.kind == TERM_SLICE)
        return fx_plain_call(
            reader, "aten::slice",
            FX_TUPLE(reader, object, index.items[0], index.items[1], step_of(index)), type);
    return fx_plain_call(reader, "aten::__getitem__", FX_TUPLE(reader, object, index),
                         type->elements[0]);
}

void fx_set_item(FxReader *reader, FxTerm object, FxTerm index, FxTerm item)
{
    TermList gathers = {0};
    FxTerm view = object;
    if (!term_is_tensor(reader, object) || !take_view(reader, &view, index, &gathers)) {
        fx_operator(reader, "python::setitem", FX_TUPLE(reader, object, index, item));
    } else if (gathers.count) {
        if (!term_is_tensor(reader, item))
            item = FX_ATEN(reader, "new_full", view, fx_sequence(reader, TERM_LIST, NULL, 0), item);
        FX_ATEN(reader, "index_put_", view,
                fx_sequence(reader, TERM_LIST, gathers.items, gathers.count), item);
    } else {
        fx_operator(reader, term_is_tensor(reader, item) ? "aten::copy_" : "aten::fill_",
                    FX_TUPLE(reader, view, item));
    }
    vec_free(&gathers);
}
