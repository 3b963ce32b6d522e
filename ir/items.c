#include "ir/items.h"

enum { NOT_A_LIST = -1, UNSETTLED = -2 };

NodeId value_fixed_list(const Graph *graph, ValueId list)
{
    if (node_kind(graph, value_node(graph, list)) != PRIM_LIST_CONSTRUCT)
        return 0;
    FOR_EACH_USE (use, graph, list) {
        NodeId user = use_user(graph, use);
        const Overload *overload = node_overload(graph, user);
        bool only_reads =
            overload ? overload->row->each || !overload->parameters[use_index(graph, use)].alias
                     : node_kind(graph, user) == PRIM_LIST_UNPACK ||
                           user == block_tail(graph, graph->root);
        if (!only_reads)
            return 0;
    }
    return value_node(graph, list);
}

static int length_of(const Graph *graph, ValueId value)
{
    if (value_type(graph, value)->kind != TYPE_LIST)
        return NOT_A_LIST;
    Datum constant = value_constant(graph, value);
    NodeId maker = value_fixed_list(graph, value);
    return constant.kind ? constant.list->count
           : maker       ? node_input_count(graph, maker)
                         : UNSETTLED;
}

typedef struct {
    ValueId whole; /* of a lone tensor, its latest value */
    int length;
    IdList made;
} Argument;

static ValueId item_of(Builder builder, const Parameter *parameter, const Argument *argument,
                       int place)
{
    Graph *graph = builder.graph;
    ValueId whole = argument->whole;
    if (strcmp(parameter->name, "scalars") == 0)
        return BUILD(builder, "aten::select", type_basic(graph->context, TYPE_TENSOR), whole,
                     build_int(builder, 0), build_int(builder, place));
    if (argument->length <= 0)
        return argument->length ? whole : build_constant(builder, datum_none(), NULL);
    Datum constant = value_constant(graph, whole);
    return constant.kind ? build_constant(builder, constant.list->items[place], NULL)
                         : node_input(graph, value_node(graph, whole), place);
}

static void write_to(Builder builder, ValueId target, ValueId source)
{
    if (target != source)
        BUILD(builder, "aten::copy_", type_basic(builder.graph->context, TYPE_TENSOR), target,
              source, build_constant(builder, datum_bool(false), NULL));
}

static bool is_written(const Overload *overload, int argument)
{
    return overload->parameters[argument].alias == ALIAS_WRITTEN;
}

/* The node takes the items in place of its lists while the text is read. Gives how many values the
 * text has. */
static int build_item(Builder builder, const Overload *overload, Argument *arguments, int place)
{
    Graph *graph = builder.graph;
    NodeId node = builder.origin;
    const Type *tensor = type_basic(graph->context, TYPE_TENSOR);
    for (int i = 0; i < node_input_count(graph, node); i++)
        node_set_input(graph, node, i,
                       item_of(builder, &overload->parameters[i], &arguments[i], place));
    ValueId values[RESULT_LIMIT];
    int count = decomposition_build(builder, (Decomposed){overload}, overload->row->each, values);
    for (int i = 0; i < count; i++) {
        ValueId old = node_input(graph, node, i);
        if (!arguments[i].length)
            continue;
        if (arguments[i].length == NOT_A_LIST && value_is_tensor(graph, old))
            arguments[i].whole = values[i];
        else if (is_written(overload, i))
            write_to(builder, old, values[i]);
        else
            vec_push(&arguments[i].made,
                     values[i] == old ? BUILD(builder, "aten::clone", tensor, old) : values[i]);
    }
    return count;
}

static ValueId gather(Builder builder, Argument *argument)
{
    Context *context = builder.graph->context;
    if (argument->length == NOT_A_LIST && !argument->made.count)
        return argument->whole;
    vec_push(&argument->made, 0);
    return build_op(builder, "prim::ListConstruct",
                    type_list(context, type_basic(context, TYPE_TENSOR)), argument->made.items);
}

/* The length that they share, which is 1 if none is a list. Only an optimiser's state may be
 * empty beside the others. */
static int common_length(const Overload *overload, const Argument *arguments, int count)
{
    int length = NOT_A_LIST;
    for (int i = 0; i < count; i++) {
        int own = arguments[i].length;
        if (own == NOT_A_LIST || (!own && i >= 2 && overload_find(overload, "grads") >= 0))
            continue;
        if (own <= 0 || (length > 0 && own != length))
            return 0;
        length = own;
    }
    return MAX(length, 1);
}

int decomposition_of_items(Builder builder, const Overload *overload, ValueId results[RESULT_LIMIT])
{
    Graph *graph = builder.graph;
    NodeId node = builder.origin;
    Argument arguments[PARAMETER_LIMIT] = {0};
    ValueId given[PARAMETER_LIMIT];
    int input_count = node_input_count(graph, node), count = 0;
    for (int i = 0; i < input_count; i++) {
        given[i] = node_input(graph, node, i);
        arguments[i] = (Argument){given[i], length_of(graph, given[i])};
    }
    for (int place = 0, length = common_length(overload, arguments, input_count); place < length;
         place++)
        count = build_item(builder, overload, arguments, place);
    for (int i = 0; i < input_count; i++)
        node_set_input(graph, node, i, given[i]);
    for (int i = 0; i < count; i++) {
        if (is_written(overload, i))
            write_to(builder, given[i], arguments[i].whole);
        results[i] = is_written(overload, i) ? given[i] : gather(builder, &arguments[i]);
        vec_free(&arguments[i].made);
    }
    return count;
}
