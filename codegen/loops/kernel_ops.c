#include "codegen/loops/kernel_ops.h"

#include "analysis/graph/effects.h"

bool node_is_fused_group(const Graph *graph, NodeId node)
{
    return node_subgraph(graph, node) && node_is_fusion_group(graph, node);
}

void collector_start(Collector *collector)
{
    map_free(&collector->owners);
    collector->group = 0;
}

void collector_free(Collector *collector)
{
    map_free(&collector->owners);
    vec_free(&collector->members);
}

const Owner *collector_owner(const Collector *collector, const Storage *storage)
{
    const MapEntry *entry = map_find(&collector->owners, &storage, sizeof(Storage *));
    return entry ? entry->pointer : NULL;
}

/* Shape rules take for granted what Dynamo does, that a symbol is never 0 or 1. */
static void guard_small_sizes(Datum datum)
{
    if (datum.kind == DATUM_INT)
        size_fix_if_small(datum.integer);
    for (int d = 0; datum.kind == DATUM_TENSOR && d < datum.tensor->rank; d++)
        size_fix_if_small(datum.tensor->sizes[d]);
}

/* True if the datum holds a storage that had no owner. */
static bool claim(Collector *collector, Arena *arena, ValueId value, Datum datum, bool opens_lists)
{
    bool is_new = false;
    guard_small_sizes(datum);
    for (int i = 0; opens_lists && datum_has_items(datum) && i < datum.list->count; i++)
        is_new |= claim(collector, arena, value, datum.list->items[i], true);
    if (datum.kind != DATUM_TENSOR || collector_owner(collector, datum.tensor->storage))
        return is_new;
    Owner owner = {value, datum_copy(arena, datum).tensor};
    map_insert(&collector->owners, &datum.tensor->storage, sizeof(Storage *))->pointer =
        arena_copy(arena, &owner, sizeof owner);
    return true;
}

void collector_enter(Collector *collector, Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    if (evaluator->steps == 1) {
        FOR_EACH_OUTPUT (parameter, graph, block_head(graph, graph->root))
            claim(collector, &evaluator->arena, parameter, eval_get(evaluator, parameter), true);
    }
    if (collector->group)
        return;
    collector->members.count = 0;
    if (node_is_fused_group(graph, node))
        collector->group = node;
}

/* Copies, since an operator such as squeeze_ changes a tensor's sizes later. */
static const Datum *keep_outputs(Evaluator *evaluator, NodeId node)
{
    Datum *kept = ARENA_NEW(&evaluator->arena, Datum, node_output_count(evaluator->graph, node));
    for (int i = 0; i < node_output_count(evaluator->graph, node); i++)
        kept[i] = datum_copy(&evaluator->arena, eval_output(evaluator, node, i));
    return kept;
}

static Member keep_member(Evaluator *evaluator, NodeId node)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = evaluator->overload;
    Datum *arguments = ARENA_NEW(&evaluator->arena, Datum, overload->parameter_count);
    for (int i = 0; i < overload->parameter_count; i++) {
        arguments[i] = datum_copy(&evaluator->arena, evaluator->arguments[i]);
        /* Without data a number may be unknown, but a formula's code does not hang on its value. */
        const Type *type = arguments[i].kind || !overload->formula
                               ? NULL
                               : value_type(graph, node_input(graph, node, i));
        if (type && type_is_number(type))
            arguments[i] = type->kind == TYPE_FLOAT ? datum_float(1) : datum_int(1);
    }
    return (Member){node,
                    overload,
                    arguments,
                    node_output_count(graph, node),
                    keep_outputs(evaluator, node),
                    &evaluator->arena};
}

bool collector_leave(Collector *collector, Evaluator *evaluator, NodeId node, KernelOps *ops)
{
    const Graph *graph = evaluator->graph;
    const Overload *overload = evaluator->overload;
    bool writes = overload && overload_writes_elements(overload, evaluator->arguments);
    bool may_make_lists =
        (overload && overload->row->rule < RULE_SCALAR) || node_kind(graph, node) == PRIM_GET_ATTR;
    FOR_EACH_OUTPUT (output, graph, node)
        writes |= claim(collector, &evaluator->arena, output, eval_get(evaluator, output),
                        may_make_lists);
    writes &= !overload || overload->row->rule != RULE_SEED; /* the run has its bytes */
    if (writes && overload)
        vec_push(&collector->members, keep_member(evaluator, node));
    if (collector->group != node && (collector->group || !writes || !overload))
        return false;
    collector->group = 0;
    *ops = (KernelOps){graph,
                       node,
                       collector->members.count,
                       node_output_count(graph, node),
                       collector->members.items,
                       keep_outputs(evaluator, node)};
    return ops->member_count > 0;
}

/* A trace computes its sizes in tensors of one element, which the abstract interpreter follows. */
static bool is_known_number(const Member *member)
{
    const Tensor *result = member->result_count && member->results[0].kind == DATUM_TENSOR
                               ? member->results[0].tensor
                               : NULL;
    return result && member->result_count == 1 && member->overload->written < 0 &&
           result->rank == 0 && result->dtype == DTYPE_LONG && result->elements &&
           datum_is_number(result->elements[0]);
}

bool kernel_ops_is_known(const KernelOps *ops)
{
    const Member *only = ops->members;
    return ops->node == only->node &&
           (only->overload->row->rule == RULE_FROM_DATA || is_known_number(only));
}

Datum member_argument(const Member *member, const char *name)
{
    return overload_argument(member->overload, member->arguments, name, (Datum){0});
}

const Tensor *member_tensor(const Member *member, const char *name)
{
    Datum argument = member_argument(member, name);
    return argument.kind == DATUM_TENSOR ? argument.tensor : NULL;
}

Size member_size(const Member *member, const char *name, int item, Size otherwise)
{
    Datum argument = member_argument(member, name);
    if (datum_has_items(argument) && argument.list->count)
        argument = argument.list->items[MIN(item, argument.list->count - 1)];
    return argument.kind == DATUM_INT || argument.kind == DATUM_BOOL ? argument.integer : otherwise;
}

int64_t member_int(const Member *member, const char *name, int64_t otherwise)
{
    return size_fix(member_size(member, name, 0, size_of(otherwise)));
}

double member_real(const Member *member, const char *name, double otherwise)
{
    Datum argument = member_argument(member, name);
    return datum_is_number(argument) ? datum_real(argument) : otherwise;
}

int member_dim(const Member *member, const char *name, int rank)
{
    int64_t dim = member_int(member, name, 0);
    return (int)(dim < 0 ? dim + MAX(rank, 1) : dim);
}
