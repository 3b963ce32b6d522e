#include "analysis/executor/group_failure.h"

#include "analysis/executor/trait.h"

int value_argument(const Graph *graph, const IdList *arguments, ValueId value)
{
    return value_node(graph, value) == block_head(graph, graph->root)
               ? arguments->items[graph_value(graph, value)->index]
               : -1;
}

static const char *name_of(const Run *run, const Graph *graph, const IdList *arguments,
                           ValueId value)
{
    int argument = value_argument(graph, arguments, value);
    return argument >= 0 ? input_python_name(run->job.input, argument)
                         : context_printf(graph->context, "%%%s", value_name(graph, value));
}

static const TensorType *guarded_type(const Graph *graph, NodeId guard, int input)
{
    return &node_attribute(graph, guard, "types")->types[input]->tensor;
}

/* The first argument that has changed in that way, and for a size best one that is now `actual`. */
static Trait find_change(GuardKind kind, const Call *before, const Call *now, int64_t actual)
{
    Trait first = {kind, -1};
    for (Trait trait = first; trait_next(&trait, now);) {
        if (trait_in(trait, before) == trait_in(trait, now))
            continue;
        if (trait_in(trait, now) == actual)
            return trait;
        first = first.argument < 0 ? trait : first;
    }
    return first;
}

/* An intermediate tensor changed because some argument did since the plan was profiled. */
static void blame_argument(const Run *run, FailedGuard *failure, int64_t actual)
{
    const Call *before = &run->job.calls[run->plans.items[failure->plan].first_call];
    const Call *now = &run->job.calls[run->calls.count - 1];
    GuardKind kinds[] = {failure->kind == GUARD_SHAPE_RELATION ? GUARD_SIZE : failure->kind,
                         GUARD_SIZE, GUARD_VALUE};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        Trait trait = find_change(kinds[i], before, now, actual);
        if (trait.argument < 0)
            continue;
        failure->argument = trait.argument;
        failure->dimension = trait.dimension;
        failure->input = input_python_name(run->job.input, trait.argument);
        failure->message = context_printf(run->job.input->context, "%s, after %s changed",
                                          failure->message, trait_name(trait, run->job.input));
        return;
    }
    failure->dimension = -1;
}

static const char *number_text(Context *context, int64_t number)
{
    return context_printf(context, "%lld", (long long)number);
}

static const char *strides_text(Context *context, const TensorType *type)
{
    Buffer text = {0};
    for (int d = 0; d < type->rank; d++)
        buffer_printf(&text, "%s%lld", d ? ", " : "(", (long long)type->strides[d]);
    buffer_puts(&text, type->rank ? ")" : "()");
    return context_take(context, &text);
}

const char *guard_compare_types(Context *context, Mismatch mismatch, const TensorType *wanted,
                                const TensorType *found, FailedGuard *failure)
{
    int d = mismatch.dimension;
    switch (mismatch.kind) {
    case MISMATCH_DTYPE:
        *failure = (FailedGuard){GUARD_DTYPE, .expected = dtype_python_name(wanted->dtype),
                                 .actual = dtype_python_name(found->dtype)};
        return ".dtype";
    case MISMATCH_DEVICE:
        *failure = (FailedGuard){GUARD_DEVICE, .expected = wanted->device, .actual = found->device};
        return ".device";
    case MISMATCH_REQUIRES_GRAD:
        *failure = (FailedGuard){GUARD_REQUIRES_GRAD,
                                 .expected = found->requires_grad == YES ? "False" : "True",
                                 .actual = found->requires_grad == YES ? "True" : "False"};
        return ".requires_grad";
    case MISMATCH_RANK:
        *failure = (FailedGuard){GUARD_RANK, .expected = number_text(context, wanted->rank),
                                 .actual = number_text(context, found->rank)};
        return ".dim()";
    case MISMATCH_STRIDE:
        *failure = (FailedGuard){GUARD_STRIDE,
                                 .expected = wanted->strides ? strides_text(context, wanted)
                                                             : "the layout that it saw",
                                 .actual = strides_text(context, found)};
        return ".stride()";
    case MISMATCH_SIZE:
    case MISMATCH_SYMBOL:
        *failure = (FailedGuard){GUARD_SIZE, .expected = number_text(context, wanted->sizes[d]),
                                 .actual = number_text(context, found->sizes[d])};
        return context_printf(context, ".size(%d)", d);
    default:
        *failure = (FailedGuard){GUARD_TYPE, .expected = "a tensor", .actual = "not known"};
        return "";
    }
}

FailedGuard group_failure(const Run *run, int plan, const IdList *arguments,
                          const Evaluator *evaluator, NodeId guard, Mismatch mismatch)
{
    const Graph *graph = evaluator->graph;
    Context *context = graph->context;
    ValueId value = node_input(graph, guard, mismatch.input);
    const TensorType *found =
        mismatch.kind == MISMATCH_TYPE
            ? NULL
            : &tensor_type(context, eval_get(evaluator, value).tensor)->tensor;
    FailedGuard failure;
    const char *property = guard_compare_types(
        context, mismatch, guarded_type(graph, guard, mismatch.input), found, &failure);
    failure.plan = plan;
    failure.argument = value_argument(graph, arguments, value);
    failure.dimension = failure.kind == GUARD_SIZE ? mismatch.dimension : -1;
    failure.input = name_of(run, graph, arguments, value);
    if (mismatch.kind == MISMATCH_SYMBOL) {
        const Tensor *first = eval_input(evaluator, guard, mismatch.first_input).tensor;
        failure.kind = GUARD_SHAPE_RELATION;
        failure.pattern = PATTERN_EQUAL_BY_CHANCE;
        failure.expected = number_text(context, first->sizes[mismatch.first_dimension].value);
        failure.message = context_printf(
            context,
            "%s%s is %s but %s.size(%d) is %s: the two were equal by chance when plan %d was profiled, so they share a symbol",
            failure.input, property, failure.actual,
            name_of(run, graph, arguments, node_input(graph, guard, mismatch.first_input)),
            mismatch.first_dimension, failure.expected, plan);
    } else {
        bool stays_one = mismatch.kind == MISMATCH_SIZE &&
                         node_kind(graph, guard) == PRIM_TENSOR_EXPR_DYNAMIC_GUARD;
        failure.pattern = stays_one ? PATTERN_ZERO_OR_ONE : PATTERN_NONE;
        failure.message =
            context_printf(context, "%s%s is %s, where plan %d expects %s%s", failure.input,
                           property, failure.actual, plan, failure.expected,
                           stays_one ? ", since a size of 1 is never a symbol" : "");
    }
    if (failure.argument < 0)
        blame_argument(run, &failure,
                       found && failure.dimension >= 0 ? found->sizes[failure.dimension] : -1);
    return failure;
}

void plan_list_symbols(const Run *run, Plan *plan, const IdList *arguments, const Graph *graph)
{
    Map seen = {0};
    FOR_EACH_NODE_DEEP (guard, graph, graph->root, false) {
        if (node_kind(graph, guard) != PRIM_TENSOR_EXPR_DYNAMIC_GUARD)
            continue;
        for (int i = 0; i < node_input_count(graph, guard); i++) {
            const TensorType *type = guarded_type(graph, guard, i);
            for (int d = 0; d < type->rank; d++) {
                int64_t key[] = {guard, type->sizes[d]};
                if (type->sizes[d] >= SIZE_UNKNOWN || map_insert(&seen, key, sizeof key)->number++)
                    continue;
                const char *name = name_of(run, graph, arguments, node_input(graph, guard, i));
                vec_push(&plan->symbols,
                         (PlanSymbol){
                             context_printf(graph->context, "SS(%lld)", (long long)type->sizes[d]),
                             context_printf(graph->context, "%s.size(%d)", name, d), -1});
            }
        }
    }
    map_free(&seen);
}
