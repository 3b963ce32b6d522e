/* A JIT log never says that a guard failed. But a fallback is optimised only after it has run, and
 * its profile holds the types that its parent's guard refused. */
#include "analysis/executor/group_failure.h"
#include "analysis/logs/jit_internal.h"

static const Type *guarded_type(const Graph *graph, NodeId guard, int input)
{
    const Literal *types = node_attribute(graph, guard, "types");
    return types && input < types->type_count && types->types[input]->kind == TYPE_TENSOR
               ? types->types[input]
               : NULL;
}

static const Type *better(const Type *known, const Type *type)
{
    if (!type || type->kind != TYPE_TENSOR || type->tensor.rank == RANK_UNKNOWN)
        return known;
    return !known || (!type_is_complete(known) && type_is_complete(type)) ? type : known;
}

static const Type *seen_type(const Graph *graph, ValueId value, const Type *known)
{
    known = better(known, value_type(graph, value));
    FOR_EACH_USE (use, graph, value) {
        const Literal *profiled = node_attribute(graph, use_user(graph, use), "profiled_type");
        known =
            better(known, profiled && profiled->type_count
                              ? profiled->types[0]
                              : guarded_type(graph, use_user(graph, use), use_index(graph, use)));
    }
    return known;
}

/* The fuser also logs the parts that are differentiated, whose inputs are others. */
void jit_profiled_inputs(const Log *log, int plan, JitTypeList *types)
{
    const char *signature = NULL;
    FOR_EACH (index, &log->steps.items[plan]) {
        const LoggedGraph *logged = &log->graphs.items[*index];
        Diagnostic ignored;
        Graph *graph =
            jit_role(logged) >= ROLE_PROFILING ? jit_read_graph(log, logged, &ignored) : NULL;
        if (!graph)
            continue;
        signature = signature ? signature : jit_signature(graph);
        int count =
            signature == jit_signature(graph) ? block_parameter_count(graph, graph->root) : 0;
        for (int i = 0; i < count; i++) {
            if (i == types->count)
                vec_push(types, NULL);
            types->items[i] =
                seen_type(graph, block_parameter(graph, graph->root, i), types->items[i]);
        }
        graph_free(graph);
    }
}

/* Where an input of a plan comes from. */
typedef struct {
    const char *name;
    int argument; /* of the user's function, or -1 */
} Origin;

typedef VEC(Origin) OriginList;

typedef struct {
    Log *log;
    int plan;
    const Graph *graph;
    const OriginList *origins; /* empty for the user's function itself */
    JitTypeList profiled;
} Parent;

static int input_index(const Graph *graph, ValueId value)
{
    return value_node(graph, value) == block_head(graph, graph->root)
               ? graph_value(graph, value)->index
               : -1;
}

static Origin origin_of(const Parent *parent, ValueId value)
{
    const Graph *graph = parent->graph;
    int index = input_index(graph, value);
    if (index < 0)
        return (Origin){context_printf(graph->context, "%%%s", value_name(graph, value)), -1};
    return index < parent->origins->count ? parent->origins->items[index]
                                          : (Origin){input_python_name(graph, index), index};
}

static NodeId guard_of(const Graph *graph, NodeId call)
{
    NodeId branch = block_owner(graph, node_block(graph, call));
    return branch && node_input_count(graph, branch)
               ? value_node(graph, node_input(graph, branch, 0))
               : 0;
}

/* What the fallback saw of one of the guard's inputs, or NULL. */
static const Type *refused_type(const Graph *graph, NodeId call, const JitTypeList *seen,
                                ValueId value)
{
    for (int i = 0; i < MIN(seen->count, node_input_count(graph, call) - 1); i++) {
        if (node_input(graph, call, i + 1) == value)
            return seen->items[i];
    }
    return NULL;
}

/* Of a type with no sizes, only the rest can be compared. */
static Mismatch match(const Graph *graph, NodeId guard, int input, const Type *seen)
{
    static const int64_t no_sizes[RANK_LIMIT];
    TensorType wanted = guarded_type(graph, guard, input)->tensor, found = seen->tensor;
    bool is_complete = type_is_complete(seen);
    if (node_kind(graph, guard) == PRIM_REQUIRES_GRAD_CHECK)
        wanted = (TensorType){.rank = RANK_UNKNOWN, .requires_grad = wanted.requires_grad};
    if (!found.dtype || !found.device || found.requires_grad == MAYBE)
        return (Mismatch){0};
    if (!is_complete) {
        found.sizes = no_sizes;
        found.strides = NULL;
    }
    Arena arena = {0};
    const Tensor *tensor = tensor_from_type(&arena, &found);
    Mismatch mismatch = guard_match_type(tensor, &wanted);
    if (!mismatch.kind && tensor_is_sane(tensor))
        mismatch = guard_match_striding(graph, guard, input, tensor);
    arena_free(&arena);
    return is_complete || mismatch.kind <= MISMATCH_RANK ? mismatch : (Mismatch){0};
}

/* A dynamic guard prints every symbol as `*`, but sizes that were equal in the profile share one.
 */
static bool find_shared_symbol(const Parent *parent, NodeId call, const JitTypeList *seen,
                               FailedGuard *failure)
{
    typedef struct {
        const char *name;
        int64_t size;
    } Binding;
    const Graph *graph = parent->graph;
    Context *context = graph->context;
    VEC(Binding) bindings = {0};
    Map places = {0};
    FOR_EACH_INPUT (value, graph, guard_of(graph, call)) {
        int index = input_index(graph, value);
        const Type *was =
            index >= 0 && index < parent->profiled.count ? parent->profiled.items[index] : NULL;
        const Type *now = refused_type(graph, call, seen, value);
        if (!was || !now || !type_is_complete(was) || !type_is_complete(now))
            continue;
        for (int d = 0; !failure->input && d < MIN(was->tensor.rank, now->tensor.rank); d++) {
            Origin origin = origin_of(parent, value);
            Binding here = {context_printf(context, "%s.size(%d)", origin.name, d),
                            now->tensor.sizes[d]};
            MapEntry *place = map_insert(&places, &was->tensor.sizes[d], sizeof(int64_t));
            if (!place->number || !bindings.items) {
                vec_push(&bindings, here);
                place->number = bindings.count;
            }
            Binding first = bindings.items[place->number - 1];
            if (first.size == here.size)
                continue;
            *failure = (FailedGuard){
                GUARD_SHAPE_RELATION, PATTERN_EQUAL_BY_CHANCE, parent->plan, origin.argument, d,
                origin.name};
            failure->expected = context_printf(context, "%lld", (long long)first.size);
            failure->actual = context_printf(context, "%lld", (long long)here.size);
            failure->message = context_printf(
                context,
                "%s is %s but %s is %s: the two were equal when plan %d was profiled, so they share a symbol",
                here.name, failure->actual, first.name, failure->expected, parent->plan);
        }
    }
    vec_free(&bindings);
    map_free(&places);
    return failure->input;
}

static FailedGuard find_failure(const Parent *parent, NodeId call, const JitTypeList *seen)
{
    const Graph *graph = parent->graph;
    Context *context = graph->context;
    NodeId guard = guard_of(graph, call);
    bool is_dynamic = guard && node_kind(graph, guard) == PRIM_TENSOR_EXPR_DYNAMIC_GUARD;
    FailedGuard failure = {GUARD_OTHER, .plan = parent->plan, .argument = -1, .dimension = -1};
    for (int i = 0; guard && i < node_input_count(graph, guard); i++) {
        const Type *wanted = guarded_type(graph, guard, i);
        const Type *found = refused_type(graph, call, seen, node_input(graph, guard, i));
        Mismatch mismatch = wanted && found ? match(graph, guard, i, found) : (Mismatch){0};
        if (!mismatch.kind)
            continue;
        const char *property =
            guard_compare_types(context, mismatch, &wanted->tensor, &found->tensor, &failure);
        Origin origin = origin_of(parent, node_input(graph, guard, i));
        failure.plan = parent->plan;
        failure.argument = origin.argument;
        failure.input = origin.name;
        failure.dimension = failure.kind == GUARD_SIZE ? mismatch.dimension : -1;
        failure.pattern =
            is_dynamic && failure.kind == GUARD_SIZE ? PATTERN_ZERO_OR_ONE : PATTERN_NONE;
        failure.message =
            context_printf(context, "%s%s is %s, where plan %d expects %s", origin.name, property,
                           failure.actual, parent->plan, failure.expected);
        return failure;
    }
    if (!is_dynamic || !find_shared_symbol(parent, call, seen, &failure))
        failure.message = context_printf(
            context,
            "a guard of plan %d failed, and the logged types do not show why (tensorexpr_fuser in PYTORCH_JIT_LOG_LEVEL logs them in full)",
            parent->plan);
    return failure;
}

static void explain_child(const Parent *parent, NodeId call, int child)
{
    Run *run = &parent->log->run;
    JitTypeList seen = {0};
    jit_profiled_inputs(parent->log, child, &seen);
    FailedGuard failure = find_failure(parent, call, &seen);
    failure.decisive = true;
    Plan *plan = &run->plans.items[child];
    plan->trigger = plan->first_guard = run->guards.count;
    plan->guard_count = 1;
    vec_push(&run->guards, failure);
    vec_free(&seen);
}

/* A plan's fallbacks are neighbours among the plans, from `first` on. */
static void explain_children(Log *log, int first, OriginList *origins)
{
    Diagnostic ignored;
    int plan = log->run.plans.items[first].parent;
    Graph *graph = jit_read_graph(log, jit_last_step(log, plan), &ignored);
    Parent parent = {log, plan, graph, &origins[plan]};
    IdList calls = {0};
    jit_fallback_calls(graph, &calls);
    jit_profiled_inputs(log, plan, &parent.profiled);
    for (int i = 0; i < calls.count; i++) {
        for (int k = 1; k < node_input_count(graph, calls.items[i]); k++)
            vec_push(&origins[first + i], origin_of(&parent, node_input(graph, calls.items[i], k)));
        if (log->run.plans.items[first + i].compiled_at >= 0)
            explain_child(&parent, calls.items[i], first + i);
    }
    vec_free(&parent.profiled);
    vec_free(&calls);
    graph_free(graph);
}

void jit_explain_fallbacks(Log *log)
{
    int count = log->run.plans.count;
    OriginList *origins = NEW(OriginList, count + 1);
    const Plan *plans = log->run.plans.items;
    for (int i = 0; i < count; i++) {
        if (plans[i].parent >= 0 && (i == 0 || plans[i - 1].parent != plans[i].parent))
            explain_children(log, i, origins);
    }
    for (int i = 0; i < count; i++)
        vec_free(&origins[i]);
    free(origins);
}
