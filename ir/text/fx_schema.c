/* Fitting a Python call to a row of the operator table. FX leaves out defaults and passes by
 * keyword, whereas a node has every argument, in the schema's order. */
#include "ir/text/fx.h"

/* What a call may leave to Python's conveniences. Each level is tried on every row in turn. */
typedef enum {
    FIT_EXACT,
    FIT_LISTS, /* view(2, 3) and stride=2 for lists, and the defaults of torch.nn.functional */
    FIT_FLAGS, /* an int for a bool */
    FIT_SPARE, /* keywords that the row lacks, if they are None or False */
} Fit;

typedef struct {
    FxReader *reader;
    const Operator *op;
    const Overload *overload;
    Fit fit;
    FxTerm slots[PARAMETER_LIMIT];
    bool filled[PARAMETER_LIMIT];
} Binding;

/* In Python a function's self is `input`, and NumPy's words for dimensions will do too. */
static int find_parameter(const Overload *overload, const char *keyword)
{
    int index = overload_find(overload, keyword);
    return index >= 0 ? index
                      : overload_find(overload, strcmp(keyword, "input") == 0      ? "self"
                                                : strcmp(keyword, "axis") == 0     ? "dim"
                                                : strcmp(keyword, "keepdims") == 0 ? "keepdim"
                                                                                   : keyword);
}

static bool is_named(const Parameter *parameter, const char *names)
{
    return parameter->name && fx_is_among(parameter->name, names);
}

static bool takes(uint32_t accepts, TypeKind kind)
{
    return accepts >> kind & 1;
}

/* A lone int stands for one in each spatial dimension: conv2d's stride=1 is [1, 1]. */
static FxTerm repeat(const Binding *binding, const Parameter *parameter, FxTerm item)
{
    FxTerm *items = ARENA_NEW(&binding->reader->terms, FxTerm, parameter->length + 1);
    for (int i = 0; i <= parameter->length; i++)
        items[i] = item;
    return (FxTerm){TERM_LIST, .items = items, .count = MAX(parameter->length, 1)};
}

static FxTerm from_default(const Binding *binding, const Parameter *parameter)
{
    Datum datum = parameter->default_value;
    if (datum.kind == DATUM_INT && parameter->element_accepts)
        return repeat(binding, parameter, term_constant(datum));
    if (datum.kind != DATUM_LIST)
        return term_constant(datum);
    FxTerm *items = ARENA_NEW(&binding->reader->terms, FxTerm, datum.list->count + 1);
    for (int i = 0; i < datum.list->count; i++)
        items[i] = term_constant(datum.list->items[i]);
    return (FxTerm){TERM_LIST, .items = items, .count = datum.list->count};
}

/* Where the table has no default, but the Python function has. */
static bool python_default(const Parameter *parameter, FxTerm *term)
{
    if (is_named(parameter, "train use_input_stats cudnn_enabled"))
        *term = term_constant(datum_bool(true));
    else if (is_named(parameter, "training"))
        *term = term_constant(datum_bool(false));
    else if (is_named(parameter, "p"))
        *term = term_constant(datum_float(0.5));
    else if (is_named(parameter, "eps momentum"))
        *term = term_constant(datum_float(is_named(parameter, "eps") ? 1e-5 : 0.1));
    else if (takes(parameter->accepts, TYPE_NONE))
        *term = term_none();
    else
        return false;
    return true;
}

/* The IR's ints are wider than Python's, which tells sum(x, 1) from sum(x, torch.int8). */
static bool means_the_same(const Binding *binding, const Parameter *parameter, FxTerm term,
                           TypeKind kind)
{
    if (kind != TYPE_INT)
        return true;
    if (parameter->is_enum)
        return term.is_enum || term.keyword;
    if (is_named(parameter, "other") && fx_is_among(binding->op->name, "aten::max aten::min"))
        return false;
    bool is_flag = takes(parameter->accepts, TYPE_BOOL) && !takes(parameter->accepts, TYPE_FLOAT);
    return !term.is_enum && (!is_flag || binding->fit >= FIT_FLAGS);
}

/* An empty list has the type that it is wanted as. */
static bool is_no_tensors(const Parameter *parameter, FxTerm term)
{
    return term_is_sequence(term) && !term.count && parameter->element_accepts == 1U << TYPE_TENSOR;
}

static const Type *tensor_list(const FxReader *reader)
{
    return type_list(reader->graph->context, type_basic(reader->graph->context, TYPE_TENSOR));
}

static bool bind_one(Binding *binding, int index, FxTerm term)
{
    if (index < 0 || index >= binding->overload->parameter_count || binding->filled[index])
        return false;
    const Parameter *parameter = &binding->overload->parameters[index];
    const Type *type = is_no_tensors(parameter, term) ? tensor_list(binding->reader)
                                                      : fx_type(binding->reader, term);
    if (type->kind == TYPE_NONE && !takes(parameter->accepts, TYPE_NONE))
        return binding->fit >= FIT_LISTS && parameter->has_default;
    if (type_is_number(type) && parameter->element_accepts && binding->fit >= FIT_LISTS) {
        term = repeat(binding, parameter, term);
        type = fx_type(binding->reader, term);
    }
    if (term_is(term, DATUM_STRING) && is_named(parameter, "device"))
        term.datum.kind = DATUM_DEVICE;
    if (term_is(term, DATUM_INT) && parameter->is_float)
        term.datum = datum_float(datum_real(term.datum));
    binding->slots[index] = term;
    binding->filled[index] = true;
    return parameter_accepts(parameter, type) &&
           means_the_same(binding, parameter, term, type->kind);
}

/* How many arguments from `first` on are the items of a list, as in x.view(2, 3). */
static int count_spread(const Binding *binding, FxTerm arguments, int first)
{
    const Overload *overload = binding->overload;
    if (binding->fit < FIT_LISTS || first > 1 || first >= overload->parameter_count ||
        !overload->parameters[first].element_accepts ||
        !is_named(&overload->parameters[first], "size shape dims repeats tensors"))
        return 0;
    int end = first;
    while (end < arguments.count && !arguments.items[end].keyword &&
           fx_type(binding->reader, arguments.items[end])->kind != TYPE_LIST)
        end++;
    return end - first;
}

static bool bind_all(Binding *binding, FxTerm arguments)
{
    const Overload *overload = binding->overload;
    for (int i = 0; i < arguments.count;) {
        FxTerm term = arguments.items[i];
        int index = term.keyword ? find_parameter(overload, term.keyword) : i;
        int spread = count_spread(binding, arguments, i);
        if (spread)
            term = (FxTerm){TERM_LIST, .items = arguments.items + i, .count = spread};
        bool says_nothing = term.keyword && index < 0 && term_is_false(term);
        if (!(says_nothing && binding->fit == FIT_SPARE) && !bind_one(binding, index, term))
            return false;
        i += MAX(spread, 1);
    }
    for (int i = 0; i < overload->parameter_count; i++) {
        const Parameter *parameter = &overload->parameters[i];
        if (binding->filled[i])
            continue;
        if (parameter->has_default)
            binding->slots[i] = from_default(binding, parameter);
        else if (binding->fit < FIT_LISTS || !python_default(parameter, &binding->slots[i]))
            return false;
    }
    return true;
}

static int64_t pieces_of(int64_t size, int64_t piece)
{
    return piece > 0 ? size / piece + (size % piece != 0) : 0;
}

/* How many tensors a split gives, where the annotations tell; else 0. */
static int64_t count_pieces(const Binding *binding)
{
    Rule rule = binding->overload->row->rule;
    if (rule != RULE_CHUNK && rule != RULE_SPLIT && rule != RULE_UNBIND)
        return 0;
    FxTerm amount = binding->slots[1], dim = binding->slots[binding->overload->parameter_count - 1];
    if (term_is_sequence(amount))
        return amount.count;
    const TensorType *self = &fx_type(binding->reader, binding->slots[0])->tensor;
    int64_t d = dim.datum.integer.value, number = amount.datum.integer.value;
    if (!term_is(dim, DATUM_INT) || !term_is(amount, DATUM_INT) || self->rank <= 0 ||
        d < -self->rank || d >= self->rank)
        return 0;
    int64_t size = MAX(self->sizes[d < 0 ? d + self->rank : d], 0);
    if (rule == RULE_UNBIND)
        return size;
    return pieces_of(size, rule == RULE_CHUNK ? pieces_of(size, number) : number);
}

static FxTerm unpack(FxReader *reader, FxTerm list, int count)
{
    FxTerm pieces[UNPACK_LIMIT];
    NodeId node = fx_node(reader, "prim::ListUnpack", &list.value, 1);
    for (int i = 0; i < count; i++)
        pieces[i] = fx_output(reader, node, type_basic(reader->graph->context, TYPE_TENSOR));
    return fx_sequence(reader, TERM_LIST, pieces, count);
}

static FxTerm add_bound(Binding *binding)
{
    FxReader *reader = binding->reader;
    const Overload *overload = binding->overload;
    ValueId inputs[PARAMETER_LIMIT];
    FxTerm results[PARAMETER_LIMIT] = {term_none()};
    const Type *types[PARAMETER_LIMIT];
    int count = overload->parameter_count;
    fx_autocast(reader, binding->op, overload, binding->slots);
    for (int i = 0; i < count; i++) {
        FxTerm slot = binding->slots[i];
        if (is_no_tensors(&overload->parameters[i], slot))
            slot = fx_plain_call(reader, "prim::ListConstruct", slot, tensor_list(reader));
        inputs[i] = fx_value(reader, slot);
        types[i] = value_type(reader->graph, inputs[i]);
    }
    NodeId node = fx_node(reader, binding->op->name, inputs, count);
    for (int i = 0; i < overload->result_count; i++)
        results[i] = fx_output(
            reader, node, overload_result_type(reader->graph->context, overload, i, types, count));
    /* Where Inductor has put a foreach operator back in place, its getitems still follow it. */
    if (!overload->result_count && count > 0 && types[0]->kind == TYPE_LIST &&
        overload->parameters[0].alias == ALIAS_WRITTEN)
        return term_value(inputs[0]);
    if (overload->result_count > 1)
        return fx_sequence(reader, TERM_TUPLE, results, overload->result_count);
    int64_t pieces = count_pieces(binding);
    return pieces && pieces <= UNPACK_LIMIT ? unpack(reader, results[0], (int)pieces) : results[0];
}

FxTerm fx_operator(FxReader *reader, const char *name, FxTerm arguments)
{
    Context *context = reader->graph->context;
    const Operator *op = operator_named(context, name);
    for (Fit fit = FIT_EXACT; fit <= FIT_SPARE; fit++) {
        for (int i = 0; i < op->overload_count; i++) {
            const Overload *overload = &op->overloads[i];
            Binding binding = {reader, op, overload, fit};
            if (bind_all(&binding, arguments) &&
                (overload->written <= 0 || binding.slots[overload->written].keyword))
                return add_bound(&binding);
        }
    }
    return fx_plain_call(reader, name, arguments, type_basic(context, TYPE_TENSOR));
}
