/* Takes the writes out of a graph, as AOTAutograd does.
 *
 * A write gives its tensor a new value. If that is a view, the value is scattered into the tensor
 * that it was taken from, and so on up to the base. A view that is used after its base has changed
 * is taken again from the base. At the end each input that changed is written once, by a copy_.
 *
 * Which tensor is a view of which is as in eager mode, so the graph is first run as it stands. */
#include "analysis/graph/effects.h"
#include "analysis/inductor/decompose/trace.h"

/* clang-format off */
static const TraceRule inverses[] = {
#include "analysis/inductor/decompose/inverses.def"
};
/* clang-format on */

/* One of Python's tensor objects. An operator that gives its argument back makes no new one. */
typedef struct Object {
    struct Object *base, *parent; /* of a view; a base is its own */
    const Operator *op;           /* with `call`, what takes the view from its parent */
    TracedCall *call;
    int item;      /* of the list that the call gives, or -1 */
    Datum current; /* as of `version` */
    int version;   /* the number of writes to the base. As in PyTorch, a new view starts at 0 */
    ValueId input; /* of a base that outlives the call */
    NodeId last_writer;
    bool is_listed;
} Object;

typedef struct {
    Retrace trace;
    Evaluator eager;
    IdList operands;      /* of the node at hand, as they were in the graph that came in */
    Map objects;          /* by the address of the eager tensor */
    VEC(Object *) inputs; /* in the order of their first uses, which is Dynamo's */
    VEC(Object *) chain;  /* from a view up to its base, which is left out */
    VEC(Datum) parents;   /* what each of those was taken from */
} Functionaliser;

static Datum eager_input(const Functionaliser *f, int index)
{
    return index < f->operands.count ? eval_get(&f->eager, f->operands.items[index]) : (Datum){0};
}

static Object **object_slot(Functionaliser *f, Datum eager)
{
    return (Object **)&map_insert(&f->objects, (const void *)&eager.tensor, sizeof(void *))
        ->pointer;
}

static Object *new_object(Functionaliser *f, Datum eager, Object model)
{
    Object *object = arena_copy(&f->eager.arena, &model, sizeof model);
    object->base = object->parent ? object->parent->base : object;
    return *object_slot(f, eager) = object;
}

static Object *find_object(Functionaliser *f, Datum eager)
{
    return eager.kind == DATUM_TENSOR ? *object_slot(f, eager) : NULL;
}

static Datum take_view(Functionaliser *f, const Object *view, Datum parent)
{
    view->call->arguments[0] = parent;
    if (view->item < 0)
        return retrace_record(&f->trace, view->op, view->call);
    return retrace_run(&f->trace, "one_of(self, outcome(), item, dim)", view->call,
                       &(NamedDatum){"item", datum_int(view->item)}, 1);
}

/* Takes each view from the base down to the object's parent again. Gives that parent. */
static Datum descend(Functionaliser *f, Object *object)
{
    f->chain.count = f->parents.count = 0;
    for (; object->parent; object = object->parent)
        vec_push(&f->chain, object);
    vec_extend(&f->parents, f->chain.count);
    Datum tensor = object->current;
    for (int i = f->chain.count - 1; i >= 0; i--) {
        f->parents.items[i] = tensor;
        tensor = i ? take_view(f, f->chain.items[i], tensor) : tensor;
    }
    return tensor;
}

/* What an argument holds now, given what it held when it was made. */
static Datum read_argument(Functionaliser *f, Datum eager, Datum old)
{
    if (datum_has_items(eager) && datum_has_items(old) && eager.list->count == old.list->count) {
        Datum list = old;
        for (int i = 0; i < old.list->count; i++) {
            Datum item = read_argument(f, eager.list->items[i], old.list->items[i]);
            if (item.kind != DATUM_TENSOR || item.tensor == old.list->items[i].tensor)
                continue;
            if (list.list == old.list) {
                list = datum_new_list(&f->eager.arena, old.kind, old.list->count);
                memcpy(list.list->items, old.list->items, sizeof(Datum) * (size_t)old.list->count);
            }
            list.list->items[i] = item;
        }
        return list;
    }
    Object *object = find_object(f, eager);
    if (object && object->input && !object->is_listed) {
        object->is_listed = true;
        vec_push(&f->inputs, object);
    }
    if (object && object->version != object->base->version) {
        object->current = take_view(f, object, descend(f, object));
        object->version = object->base->version;
    }
    return object && (object->version || object->parent) ? object->current : old;
}

static void refresh_inputs(Functionaliser *f, NodeId node)
{
    Graph *graph = f->trace.builder.graph;
    OpKind kind = node_kind(graph, node);
    f->operands.count = 0;
    for (int i = 0; i < node_input_count(graph, node); i++) {
        vec_push(&f->operands, node_input(graph, node, i));
        /* Picking a view out of a list is no use of it, nor of the others. */
        if (kind == PRIM_LIST_UNPACK || kind == ATEN_GETITEM)
            continue;
        Datum old = eval_input(&f->trace.evaluator, node, i);
        Datum now = read_argument(f, eager_input(f, i), old);
        bool differs = now.kind == DATUM_LIST
                           ? now.list != old.list
                           : now.kind == DATUM_TENSOR && now.tensor != old.tensor;
        ValueId value = differs ? retrace_value(&f->trace, now) : 0;
        if (value)
            node_set_input(graph, node, i, value);
    }
}

static Datum scatter(Functionaliser *f, const Object *view, Datum parent, Datum part)
{
    static const char by_strides[] =
        "as_strided_scatter(parent, part, size(old), stride(old), storage_offset(old))";
    view->call->arguments[0] = parent;
    const TraceRule *rule = retrace_find_rule(&f->trace, view->op, view->call);
    NamedDatum extra[] = {{"parent", parent},
                          {"part", part},
                          {"old", view->current},
                          {"item", datum_int(view->item)}};
    return retrace_run(&f->trace, rule ? rule->text : by_strides, view->call, extra,
                       COUNT_OF(extra));
}

static bool write_object(Functionaliser *f, Datum eager, Datum tensor)
{
    Object *object = find_object(f, eager);
    if (!object || tensor.kind != DATUM_TENSOR)
        return false;
    if (tensor.tensor->dtype != eager.tensor->dtype)
        tensor = retrace_call(&f->trace, "_to_copy",
                              (Datum[]){tensor, datum_int(dtype_code(eager.tensor->dtype))}, 2);
    descend(f, object);
    for (int i = 0; i < f->chain.count && tensor.kind; i++)
        tensor = scatter(f, f->chain.items[i], f->parents.items[i], tensor);
    if (tensor.kind != DATUM_TENSOR)
        return false;
    object->base->current = tensor;
    object->base->version++;
    object->base->last_writer = f->trace.builder.origin;
    return true;
}

/* einsum and meshgrid give views of tensors that they take in a list. */
static Object *find_listed_parent(Functionaliser *f, Datum view)
{
    for (int i = 0; i < f->operands.count; i++) {
        Datum list = eager_input(f, i);
        for (int k = 0; list.kind == DATUM_LIST && k < list.list->count; k++) {
            Datum item = list.list->items[k];
            if (item.kind == DATUM_TENSOR && item.tensor->storage == view.tensor->storage)
                return find_object(f, item);
        }
    }
    return NULL;
}

static void take_by_strides(Functionaliser *f, Object *view)
{
    static const char *const properties[] = {"size", "stride", "storage_offset"};
    view->op = operator_named(f->trace.language.context, "aten::as_strided");
    view->item = -1;
    view->call = ARENA_NEW(&f->eager.arena, TracedCall, 1);
    view->call->overload = view->op->overloads;
    for (int i = 0; i < COUNT_OF(properties); i++)
        view->call->arguments[i + 1] = retrace_call(&f->trace, properties[i], &view->current, 1);
}

/* Notes the objects that a node makes. `result` is what it gives in the trace. */
static void note_result(Functionaliser *f, NodeId node, Datum eager, Datum result)
{
    const Graph *graph = f->trace.builder.graph;
    bool is_list = eager.kind == DATUM_LIST && result.kind == DATUM_LIST;
    Datum source = eager_input(f, 0);
    TracedCall call, *kept = NULL;
    for (int i = 0; i < (is_list ? MIN(eager.list->count, result.list->count) : 1); i++) {
        Datum own = is_list ? eager.list->items[i] : eager;
        if (own.kind != DATUM_TENSOR || find_object(f, own))
            continue;
        Object model = {.current = is_list ? result.list->items[i] : result};
        if (source.kind == DATUM_TENSOR && source.tensor->storage == own.tensor->storage &&
            retrace_read_call(&f->trace, node, &call)) {
            model.parent = find_object(f, source);
            model.op = graph_node(graph, node)->op;
            model.call = kept = kept ? kept : arena_copy(&f->eager.arena, &call, sizeof call);
            model.item = is_list ? i : -1;
        } else if ((model.parent = find_listed_parent(f, own))) {
            take_by_strides(f, &model);
        } else if (!node_input_count(graph, node) || node_kind(graph, node) == PRIM_GET_ATTR) {
            model.input = retrace_value(&f->trace, model.current);
        }
        new_object(f, own, model);
    }
}

static void note_results(Functionaliser *f, NodeId node)
{
    FOR_EACH_OUTPUT (output, f->trace.builder.graph, node)
        note_result(f, node, eval_get(&f->eager, output), eval_get(&f->trace.evaluator, output));
}

/* A batch norm that is training moves its running statistics, which are its inputs 3 and 4. */
static bool take_out_updates(Functionaliser *f, NodeId node, const TracedCall *call)
{
    enum { RUNNING_MEAN = 3, RUNNING_VAR = 4, ARGUMENTS = 8 };
    if (overload_find(call->overload, "training") < 0)
        return false;
    Datum results =
        retrace_call(&f->trace, "_native_batch_norm_legit_functional", call->arguments, ARGUMENTS);
    if (results.kind != DATUM_LIST)
        return false;
    for (int i = 0; i < MIN(node_output_count(f->trace.builder.graph, node), RUNNING_MEAN); i++)
        note_result(f, node, eval_output(&f->eager, node, i), results.list->items[i]);
    for (int i = RUNNING_MEAN; i <= RUNNING_VAR; i++)
        write_object(f, eager_input(f, i), results.list->items[i]);
    return retrace_replace(&f->trace, node, results);
}

/* t_ and its kin write no element: the same object is from then on a view of what it was. */
static bool change_view(Functionaliser *f, const Operator *op, TracedCall *call)
{
    Object model = {.parent = find_object(f, eager_input(f, 0)), .op = op, .item = -1};
    if (!model.parent)
        return false;
    for (int i = 0; i < op->overload_count; i++) {
        if (op->overloads[i].row == call->overload->row && op->overloads[i].written < 0)
            call->overload = &op->overloads[i];
    }
    model.call = arena_copy(&f->eager.arena, call, sizeof *call);
    model.current = retrace_record(&f->trace, op, call);
    return model.current.kind && new_object(f, eager_input(f, 0), model);
}

static bool take_out_write(Functionaliser *f, NodeId node, TracedCall *call)
{
    Graph *graph = f->trace.builder.graph;
    const Operator *op = graph_node(graph, node)->op;
    int written = MAX(call->overload->written, 0);
    Datum target = eager_input(f, written);
    op = op->out_of_place ? op->out_of_place : op;
    if (call->overload->row->flags & OP_VIEW) {
        if (!change_view(f, op, call))
            return false;
    } else {
        Datum result = retrace_call(&f->trace, operator_short_name(op), call->arguments,
                                    call->overload->parameter_count - (written > 0));
        for (int i = 0; result.kind == DATUM_LIST && i < result.list->count; i++)
            write_object(f, target.list->items[i], result.list->items[i]);
        if (result.kind != DATUM_LIST && !write_object(f, target, result))
            return false;
    }
    /* Its users name the tensor that it wrote, which they will read afresh. */
    if (node_output_count(graph, node))
        value_replace_uses(graph, node_output(graph, node, 0), f->operands.items[written]);
    node_remove(graph, node);
    return true;
}

/* The others that go item by item write to several arguments, and are left as they are. */
static bool is_foreach(const Overload *overload)
{
    return strncmp(overload->row->schema, "_foreach_", strlen("_foreach_")) == 0;
}

static bool writes_tensors(const Graph *graph, NodeId node)
{
    ValueId written = node_written_input(graph, node);
    const Overload *overload = written ? node_overload(graph, node) : NULL;
    return overload && overload->row->rule < RULE_SCALAR &&
           (!overload->row->each || is_foreach(overload));
}

static bool visit(Functionaliser *f, NodeId node)
{
    Graph *graph = f->trace.builder.graph;
    f->trace.builder = builder_before(graph, node);
    refresh_inputs(f, node);
    TracedCall call;
    bool is_known = retrace_read_call(&f->trace, node, &call);
    if (is_known && (writes_tensors(graph, node)
                         ? take_out_write(f, node, &call)
                         : node_updated_inputs(graph, node) && take_out_updates(f, node, &call))) {
        compilation_report(f->trace.compilation, node,
                           "it gives a new tensor, in place of its write");
        return true;
    }
    if (!retrace_keep(&f->trace, node))
        return false;
    note_results(f, node);
    return true;
}

/* A view that is returned is taken again only after these writes. */
static void write_inputs_and_return(Functionaliser *f)
{
    Graph *graph = f->trace.builder.graph;
    NodeId tail = block_tail(graph, graph->root);
    ValueMap copies = {0};
    FOR_EACH (each, &f->inputs) {
        const Object *object = *each;
        if (!object->version)
            continue;
        f->trace.builder = (Builder){graph, tail, object->last_writer};
        Datum arguments[] = {eval_get(&f->trace.evaluator, object->input), object->current};
        ValueId copy = retrace_value(&f->trace, retrace_call(&f->trace, "copy_", arguments, 2));
        if (copy)
            value_map_set(&copies, retrace_value(&f->trace, object->current), copy);
    }
    f->trace.builder = (Builder){graph, tail, node_previous(graph, tail)};
    refresh_inputs(f, tail);
    for (int i = 0; i < node_input_count(graph, tail); i++)
        node_set_input(graph, tail, i, value_map_get(&copies, node_input(graph, tail, i)));
    value_map_free(&copies);
}

static bool functionalise(Functionaliser *f)
{
    Graph *graph = f->trace.builder.graph;
    NodeId tail = block_tail(graph, graph->root);
    /* Dynamo returns an input by itself, so the graph's work does not hang on that. */
    ValueId *returned = ARENA_NEW(&f->eager.arena, ValueId, node_input_count(graph, tail) + 1);
    for (int i = 0; i < node_input_count(graph, tail); i++) {
        ValueId result = node_input(graph, tail, i);
        returned[i] = value_node(graph, result) == block_head(graph, graph->root) ? result : 0;
    }
    note_results(f, block_head(graph, graph->root));
    FOR_EACH_NODE (node, graph, graph->root) {
        if (!visit(f, node))
            return false;
    }
    write_inputs_and_return(f);
    for (int i = 0; i < node_input_count(graph, tail); i++) {
        const Object *object = find_object(f, eager_input(f, i));
        if (returned[i] && object && !object->parent)
            node_set_input(graph, tail, i, returned[i]);
    }
    return true;
}

/* AOTAutograd's own graphs end with their copies already. Branches and loops are left alone. */
static bool needs_it(const Graph *graph, bool is_from_autograd)
{
    bool found = false;
    FOR_EACH_NODE (node, graph, graph->root) {
        if (graph_node(graph, node)->first_block)
            return false;
        bool is_final =
            is_from_autograd && writes_tensors(graph, node) &&
            strcmp(node_op_name(graph, node), "aten::copy_") == 0 &&
            value_node(graph, node_input(graph, node, 0)) == block_head(graph, graph->root);
        found |= (writes_tensors(graph, node) && !is_final) || node_updated_inputs(graph, node);
    }
    return found;
}

bool pass_functionalise(Compilation *compilation)
{
    if (!compilation->job.call_count)
        return true;
    Functionaliser f = {.eager = compilation_evaluator(compilation)};
    f.eager.assumptions = NULL;
    retrace_begin(&f.trace, compilation, inverses, COUNT_OF(inverses));
    bool fits = !needs_it(compilation->graph, f.trace.is_from_autograd) ||
                (eval_graph(&f.eager, compilation->job.calls->arguments) && functionalise(&f));
    retrace_free(&f.trace);
    evaluator_free(&f.eager);
    map_free(&f.objects);
    vec_free(&f.operands);
    vec_free(&f.inputs);
    vec_free(&f.chain);
    vec_free(&f.parents);
    return fits;
}
