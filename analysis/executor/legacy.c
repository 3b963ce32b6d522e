/* The legacy executor keeps a plan for each ArgumentSpec: every tensor's dtype, rank, device and
 * need of a gradient, and whether each optional is None. Sizes, strides, numbers and the contents
 * of lists are no part of it. A new spec compiles on that same call, and the cache has no limit. */
#include "analysis/executor/executor.h"
#include "analysis/graph/alias.h"

/* A miss is explained against the nearest of this many plans, the latest ones. */
enum { COMPARED_PLAN_LIMIT = 64 };

/* One fact of a spec. Its texts are interned or static, so equal ones are the same pointer. */
typedef struct {
    GuardKind kind;
    int argument;
    const char *input;
    const char *value; /* NULL for a tensor that is None */
} Fact;

typedef struct {
    Run *run;
    Context *context;
    Evaluator evaluator;
    VEC(Fact) facts;         /* of the current call; each call has the same number */
    VEC(const char *) specs; /* the values of each plan's facts, one plan after another */
    Map plans;               /* one more than the latest plan's number, by those values */
    VEC(int) earlier;        /* the same of the plan before each that has its spec, or 0 */
    bool may_write; /* the native fuser then moves writes, as far as the inputs are apart */
} Cache;

static void add_tensor(Cache *cache, Fact fact, const Tensor *tensor)
{
    static const GuardKind kinds[] = {GUARD_DTYPE, GUARD_RANK, GUARD_DEVICE, GUARD_REQUIRES_GRAD};
    const char *values[COUNT_OF(kinds)] = {0};
    if (tensor) {
        values[0] = dtype_name(tensor->dtype);
        values[1] = context_printf(cache->context, "%d", tensor->rank);
        values[2] = context_string(cache->context, tensor->device);
        values[3] = context_string(
            cache->context,
            tensor->requires_grad && !cache->run->job.pipeline.settings.no_grad ? "True" : "False");
    }
    for (int i = 0; i < COUNT_OF(kinds); i++)
        vec_push(&cache->facts, (Fact){kinds[i], fact.argument, fact.input, values[i]});
}

static void add_facts(Cache *cache, Fact fact, const Type *type, Datum datum)
{
    if (type->kind == TYPE_OPTIONAL) {
        fact.kind = GUARD_VALUE;
        fact.value = context_string(cache->context, datum.kind == DATUM_NONE ? "None" : "not None");
        vec_push(&cache->facts, fact);
    }
    if ((type->kind == TYPE_OPTIONAL ? type->elements[0] : type)->kind == TYPE_TENSOR)
        add_tensor(cache, fact, datum.kind == DATUM_TENSOR ? datum.tensor : NULL);
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->element_count; i++) {
        Fact item = {.argument = fact.argument,
                     .input = context_printf(cache->context, "%s[%d]", fact.input, i)};
        bool is_given = datum_has_items(datum) && i < datum.list->count;
        add_facts(cache, item, type->elements[i], is_given ? datum.list->items[i] : (Datum){0});
    }
}

static const char **spec_of(const Cache *cache, int plan)
{
    return cache->specs.items + (size_t)plan * (size_t)cache->facts.count;
}

/* A tensor's facts do not count against None: the optional's own fact has said that. */
static bool differs(const Cache *cache, int plan, int index)
{
    const char *expected = spec_of(cache, plan)[index], *actual = cache->facts.items[index].value;
    return expected && actual && expected != actual;
}

static int nearest_plan(const Cache *cache)
{
    int count = cache->run->plans.count, nearest = 0, least = cache->facts.count + 1;
    for (int plan = count - 1; plan >= MAX(count - COMPARED_PLAN_LIMIT, 0); plan--) {
        int distance = 0;
        for (int i = 0; i < cache->facts.count; i++)
            distance += differs(cache, plan, i);
        if (distance < least) {
            least = distance;
            nearest = plan;
        }
    }
    return nearest;
}

static void explain_miss(Cache *cache)
{
    static const char *const verbs[] = {
        [GUARD_DTYPE] = "is ",     [GUARD_RANK] = "has rank ",
        [GUARD_DEVICE] = "is on ", [GUARD_REQUIRES_GRAD] = "has requires_grad=",
        [GUARD_VALUE] = "is ",     [GUARD_IDENTITY] = "is ",
    };
    int plan = nearest_plan(cache);
    for (int i = 0; i < cache->facts.count; i++) {
        if (!differs(cache, plan, i))
            continue;
        const Fact *fact = &cache->facts.items[i];
        const char *expected = spec_of(cache, plan)[i];
        vec_push(
            &cache->run->guards,
            (FailedGuard){fact->kind, PATTERN_NONE, plan, fact->argument, -1, fact->input, expected,
                          fact->value,
                          context_printf(cache->context, "%s %s%s, where the plan expects %s",
                                         fact->input, verbs[fact->kind], fact->value, expected),
                          .decisive = true});
        return;
    }
}

static bool evaluates(const Run *run, const Graph *graph, const Call *call)
{
    Evaluator evaluator = run_evaluator(run);
    evaluator.graph = graph;
    evaluator.diagnostic = &(Diagnostic){0};
    bool is_done = eval_graph(&evaluator, call->arguments);
    evaluator_free(&evaluator);
    return is_done;
}

/* The native passes match patterns on the call that they see: a mask no larger than its scores,
 * say. What they make of those may refuse a call that broadcasts otherwise. */
static bool serves(const Run *run, int plan, const Call *call)
{
    const Graph *graph = run->plans.items[plan].graph;
    return !run->is_live || run->job.pipeline.settings.fuser != FUSER_NATIVE ||
           evaluates(run, graph, call) || !evaluates(run, run->job.input, call);
}

static void explain_refusal(Run *run, int plan)
{
    vec_push(&run->guards,
             (FailedGuard){GUARD_SIZE, PATTERN_NONE, plan, -1, -1, "the sizes",
                           .message = "the plan was made for sizes that broadcast otherwise",
                           .decisive = true});
}

static bool take_call(void *state, const Call *call, CallRecord *record)
{
    Cache *cache = state;
    Run *run = cache->run;
    const Graph *graph = run->job.input;
    if (!run->is_live && !eval_graph(&cache->evaluator, call->arguments))
        return false;
    cache->facts.count = 0;
    for (int i = 0; i < call->count; i++)
        add_facts(cache, (Fact){.argument = i, .input = input_python_name(graph, i)},
                  value_type(graph, block_parameter(graph, graph->root, i)), call->arguments[i]);
    if (cache->may_write) {
        static const char *const names[] = {[OVERLAP_ANYTHING] = "overlapping within a container",
                                            [OVERLAP_SUCH_INPUTS] = "overlapping",
                                            [OVERLAP_NOTHING] = "apart"};
        const char *overlap = names[job_find_overlap(&run->job, call)];
        vec_push(&cache->facts, (Fact){GUARD_IDENTITY, 0, "the memory of the inputs",
                                       context_string(cache->context, overlap)});
    }
    FOR_EACH (fact, &cache->facts)
        vec_push(&cache->specs, fact->value);
    MapEntry *entry = map_insert(&cache->plans, spec_of(cache, run->plans.count),
                                 sizeof(const char *) * (size_t)cache->facts.count);
    int found = (int)entry->number;
    while (found && !serves(run, found - 1, call))
        found = cache->earlier.items[found - 1];
    if (found) {
        cache->specs.count -= cache->facts.count;
    } else {
        if (entry->number)
            explain_refusal(run, (int)entry->number - 1);
        else if (run->plans.count)
            explain_miss(cache);
        Plan *plan = run_add_plan(run, -1);
        run_count_compile(run, plan);
        plan->summary = "any sizes, at these dtypes, ranks and devices";
        vec_push(&cache->earlier, (int)entry->number);
        entry->number = found = run->plans.count;
    }
    record->plan = found - 1;
    return true;
}

static void *begin(Run *run)
{
    Cache *cache = NEW(Cache, 1);
    *cache = (Cache){run, run->job.input->context, run_evaluator(run)};
    cache->evaluator.assumptions = &run->notes;
    Aliases aliases;
    aliases_analyse(&aliases, run->job.input, ALIASES_ACTUAL);
    cache->may_write = aliases.any_writes && run->job.pipeline.settings.fuser == FUSER_NATIVE;
    aliases_free(&aliases);
    vec_reserve(&cache->specs, 1);
    return cache;
}

static void end(void *state)
{
    Cache *cache = state;
    evaluator_free(&cache->evaluator);
    vec_free(&cache->facts);
    vec_free(&cache->specs);
    vec_free(&cache->earlier);
    map_free(&cache->plans);
    free(cache);
}

const ExecutorFunctions legacy_executor = {begin, take_call, end};
