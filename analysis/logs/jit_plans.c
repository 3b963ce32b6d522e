/* Rebuilds the tree of executors from the order of a JIT log's graphs.
 *
 * An executor logs its profiling graph when it is made, and its optimised graph some calls later,
 * with nothing to link the two but their likeness. The executors of its fallbacks are made just
 * before the optimised graph is logged. */
#include <limits.h>

#include "analysis/logs/jit_internal.h"
#include "ir/hash.h"

enum { PRINT_WORDS = 8, CANDIDATE_LIMIT = 4096 };

typedef struct {
    const char *signature;       /* NULL if its graph could not be read */
    uint64_t print[PRINT_WORDS]; /* a bit for each pair of an operator and its source line */
    bool is_simple;
} Likeness;

typedef struct {
    Log *log;   /* that the plans go into */
    Log *whole; /* that the notes go into, which is another where there are several processes */
    int writer; /* whose graphs are sorted */
    VEC(Likeness) likenesses; /* one for each plan */
    IdList cleanup, later;    /* steps whose plan is not known yet: before profiling, and after */
    int settled;              /* plans before this one are nobody's new fallback */
} Sorter;

const char *jit_signature(const Graph *graph)
{
    Buffer text = {0};
    for (int i = 0; i < block_parameter_count(graph, graph->root); i++) {
        const char *name = input_python_name(graph, i);
        buffer_printf(&text, "%s%s", i ? ", " : "", is_digit(name[*name == '%']) ? "_" : name);
    }
    return context_take(graph->context, &text);
}

static Likeness likeness_of(const Graph *graph)
{
    Likeness likeness = {jit_signature(graph)};
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        if (starts_with(node_op_name(graph, node), "prim::"))
            continue;
        Hash bit = hash_mix(hash_text(node_op_name(graph, node)),
                            hash_text(graph_node(graph, node)->location));
        likeness.print[bit / 64 % PRINT_WORDS] |= UINT64_C(1) << bit % 64;
    }
    return likeness;
}

static int distance(const Likeness *a, const Likeness *b)
{
    int bits = 0;
    for (int i = 0; i < PRINT_WORDS; i++)
        bits += __builtin_popcountll(a->print[i] ^ b->print[i]);
    return bits;
}

static const char *first_line(const Graph *graph)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, true) {
        const char *location = graph_node(graph, node)->location;
        const char *column = location ? strrchr(location, ':') : NULL;
        if (column && node_kind(graph, node) != PRIM_CONSTANT)
            return context_intern(graph->context, location, (size_t)(column - location));
    }
    return NULL;
}

static Graph *read_or_note(const Sorter *sorter, int index)
{
    Diagnostic diagnostic;
    const Log *log = sorter->log;
    Graph *graph = jit_read_graph(log, &log->graphs.items[index], &diagnostic);
    if (!graph)
        context_note(log->context, &sorter->whole->gaps,
                     "the graph at line %lld cannot be read, so plans may be miscounted: %s",
                     (long long)log->graphs.items[index].line, diagnostic.message);
    return graph;
}

/* The log names no function, so a plan goes by its inputs. `graph` may be NULL. */
static int add_plan(Sorter *sorter, const Graph *graph)
{
    Log *log = sorter->log;
    Likeness likeness = graph ? likeness_of(graph) : (Likeness){0};
    Plan plan = {.parent = -1, .trigger = -1, .compiled_at = -1};
    plan.function = context_printf(log->context, "graph(%s)", graph ? likeness.signature : "?");
    plan.location = graph ? first_line(graph) : NULL;
    vec_push(&sorter->likenesses, likeness);
    vec_push(&log->steps, (IdList){0});
    vec_push(&log->run.plans, plan);
    return log->run.plans.count - 1;
}

static void move_steps(Sorter *sorter, IdList *steps, int plan)
{
    FOR_EACH (step, steps)
        vec_push(&sorter->log->steps.items[plan], *step);
    steps->count = 0;
}

static void begin_executor(Sorter *sorter, int index, bool is_simple)
{
    Graph *graph = read_or_note(sorter, index);
    int plan = add_plan(sorter, graph);
    sorter->likenesses.items[plan].is_simple = is_simple;
    vec_push(&sorter->cleanup, index);
    move_steps(sorter, &sorter->cleanup, plan);
    graph_free(graph);
}

void jit_fallback_calls(const Graph *graph, IdList *calls)
{
    FOR_EACH_NODE_DEEP (node, graph, graph->root, false) {
        if (strcmp(node_op_name(graph, node), "prim::CallFunction") == 0 &&
            node_input_count(graph, node) &&
            node_int_attribute(graph, value_node(graph, node_input(graph, node, 0)), "fallback", 0))
            vec_push(calls, node);
    }
}

/* Of fallbacks that look the same the first runs first, and of functions the latest is in use. */
static int find_owner(const Sorter *sorter, const Graph *graph, int end)
{
    Likeness wanted = likeness_of(graph);
    int owner = -1, least = INT_MAX;
    for (int i = MAX(0, end - CANDIDATE_LIMIT); i < end; i++) {
        const Likeness *likeness = &sorter->likenesses.items[i];
        const Plan *plan = &sorter->log->run.plans.items[i];
        if (plan->compiled_at >= 0 || likeness->is_simple ||
            likeness->signature != wanted.signature)
            continue;
        if (distance(likeness, &wanted) < least + (plan->parent < 0 && least < INT_MAX)) {
            least = distance(likeness, &wanted);
            owner = i;
        }
    }
    return owner;
}

static void finish_optimising(Sorter *sorter, int index)
{
    Run *run = &sorter->log->run;
    Graph *graph = read_or_note(sorter, index);
    IdList calls = {0};
    if (graph)
        jit_fallback_calls(graph, &calls);
    int end = run->plans.count;
    int first_child = end - calls.count >= sorter->settled ? end - calls.count : end;
    int owner = graph ? find_owner(sorter, graph, first_child) : -1;
    owner = owner >= 0 ? owner : add_plan(sorter, graph);
    for (int child = first_child; child < end; child++)
        run->plans.items[child].parent = owner;
    run->plans.items[owner].compiled_at = 0;
    vec_push(&sorter->later, index);
    move_steps(sorter, &sorter->later, owner);
    sorter->settled = run->plans.count;
    vec_free(&calls);
    graph_free(graph);
}

/* Where no executor logs its result, a compilation runs from one first step to the next. */
static void finish_unowned(Sorter *sorter)
{
    FOR_EACH (index, &sorter->later) {
        if (jit_role(&sorter->log->graphs.items[*index]) < ROLE_PROFILED)
            continue;
        Graph *graph = read_or_note(sorter, *index);
        int plan = graph ? find_owner(sorter, graph, sorter->likenesses.count) : -1;
        plan = plan >= 0 ? plan : add_plan(sorter, graph);
        sorter->log->run.plans.items[plan].compiled_at = 0;
        move_steps(sorter, &sorter->later, plan);
        graph_free(graph);
        return;
    }
    sorter->later.count = 0;
}

static void sort_steps(Sorter *sorter)
{
    Log *log = sorter->log;
    bool has_executor = false, in_helper = false;
    FOR_EACH (graph, &log->graphs)
        has_executor |= jit_role(graph) == ROLE_PROFILING || jit_role(graph) == ROLE_OPTIMISED;
    for (int i = 0; i < log->graphs.count; i++) {
        if (log->graphs.items[i].writer != sorter->writer)
            continue;
        StepRole role = jit_role(&log->graphs.items[i]);
        sorter->whole->shows_every_compile |= role == ROLE_OPTIMISED || role == ROLE_LEGACY_BEGIN;
        if (role > ROLE_STEP)
            in_helper = role == ROLE_UNOPTIMISED_BEGIN;
        if (!role || in_helper || role == ROLE_UNOPTIMISED_END)
            continue;
        if (role == ROLE_LEGACY_BEGIN || (role == ROLE_FUSER_BEGIN && !has_executor))
            finish_unowned(sorter);
        if (role == ROLE_PROFILING || role == ROLE_SIMPLE)
            begin_executor(sorter, i, role == ROLE_SIMPLE);
        else if (role == ROLE_OPTIMISED)
            finish_optimising(sorter, i);
        else if (role == ROLE_CLEANUP_BEGIN || (role == ROLE_STEP && sorter->cleanup.count))
            vec_push(&sorter->cleanup, i);
        else
            vec_push(&sorter->later, i);
    }
    finish_unowned(sorter);
}

static const char *summarise(const Sorter *sorter, int index)
{
    const Log *log = sorter->log;
    const Plan *plan = &log->run.plans.items[index];
    const Source *text = jit_last_step(log, index)->text;
    if (sorter->likenesses.items[index].is_simple)
        return "the last fallback, which is never profiled or fused";
    if (plan->compiled_at < 0)
        return "set up for profiling, never optimised";
    if (text && strstr(text->text, "prim::TensorExprDynamicGuard"))
        return "optimised for any size";
    return text && strstr(text->text, "prim::TypeCheck") ? "optimised for exact sizes"
                                                         : "optimised";
}

/* A fallback is a recompile once it is optimised, and so is another executor for the same code. */
static void count_recompiles(Log *log)
{
    Map optimised = {0};
    FOR_EACH (plan, &log->run.plans) {
        const char *key[] = {plan->function, plan->location};
        if (plan->compiled_at >= 0)
            plan->is_recompile = map_insert(&optimised, (const void *)key, sizeof key)->number++ ||
                                 plan->parent >= 0;
        log->recompiles += plan->is_recompile;
    }
    map_free(&optimised);
}

static void rebuild(Log *whole, Log *log, int writer)
{
    Sorter sorter = {log, whole, writer};
    IdList functions = {0}; /* for each root, its number */
    int roots = 0;
    sort_steps(&sorter);
    FOR_EACH (plan, &log->run.plans)
        vec_push(&functions, plan->parent < 0 ? roots++ : -1);
    for (int i = 0; i < functions.count; i++) {
        Plan *plans = log->run.plans.items;
        int root = i;
        while (plans[root].parent >= 0)
            root = plans[root].parent;
        plans[i].id = context_printf(log->context, "%d/%d", functions.items[root], i);
        plans[i].function = plans[root].function;
        plans[i].location = plans[root].location;
        plans[i].summary = summarise(&sorter, i);
        log->run.compiles += plans[i].compiled_at >= 0;
        jit_name_steps(log, i);
    }
    count_recompiles(log);
    if (log->wanted & LOG_COMPILATIONS)
        jit_explain_fallbacks(log);
    vec_free(&functions);
    vec_free(&sorter.likenesses);
    vec_free(&sorter.cleanup);
    vec_free(&sorter.later);
}

void jit_rebuild_plans(Log *log)
{
    IdList writers = {0};
    StringList names = {0};
    Map others = {0}; /* by writer: its place among `writers`, counting from 1 */
    FOR_EACH (graph, &log->graphs) {
        MapEntry *place =
            jit_role(graph) ? map_insert(&others, &graph->writer, sizeof graph->writer) : NULL;
        if (place && !place->number) {
            vec_push(&writers, graph->writer);
            place->number = writers.count;
            if (writers.count > 1)
                log_add_other(log);
        }
        if (place && place->number > 1)
            vec_push(&log->others.items[place->number - 2].graphs, *graph);
    }
    writers_name(&log->writers, log->context, &writers, &names);
    for (int i = 0; i < writers.count; i++) {
        Log *own = i ? &log->others.items[i - 1] : log;
        own->process = writers.count > 1 ? names.items[i] : NULL;
        rebuild(log, own, writers.items[i]);
    }
    vec_free(&writers);
    vec_free(&names);
    map_free(&others);
}
