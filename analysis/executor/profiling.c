/* The profiling executor. It profiles a graph, compiles it on the next call, and never again. All
 * later change is in the fallbacks: when a group's guard fails, the group's operators go to an
 * executor of their own, one level further down the fusion strategy. So each group grows a chain,
 * and the run is a tree. A region with gradients has its own executor too, starting from the top.
 */
#include "analysis/executor/profiling.h"

#include "analysis/executor/executor.h"
#include "analysis/executor/group_failure.h"
#include "analysis/executor/kernel_results.h"
#include "analysis/fusion/group.h"
#include "analysis/fusion/guarded.h"
#include "analysis/graph/edit.h"

typedef struct Tree Tree;

typedef struct {
    Tree *tree;
    int plan;
    IdList arguments; /* for each of its inputs, the argument of the run's call that it is, or -1 */
    Call *profiled;
    int profiled_count;
    const Graph *graph; /* its plan's, once that is compiled */
    Evaluator evaluator;
    Map children; /* by the group or region that they stand in for */
} Level;

struct Tree {
    Run *run;
    VEC(Level *) levels; /* by plan */
    CallRecord *record;
    int last_failure; /* among the run's guards */
};

static Plan *plan_of(const Level *level)
{
    return &level->tree->run->plans.items[level->plan];
}

static Level *add_level(Tree *tree, int parent, int depth)
{
    Plan *plan = run_add_plan(tree->run, parent);
    Level *level = NEW(Level, 1);
    *level = (Level){tree, tree->levels.count};
    vec_push(&tree->levels, level);
    plan->job.level = depth;
    bool dynamic = false;
    if (strategy_has_level(&plan->job.pipeline.settings.fusion_strategy, depth, &dynamic)) {
        level->profiled = ARENA_NEW(&plan->job.input->context->arena, Call,
                                    plan->job.pipeline.settings.profiled_runs);
        plan->summary = dynamic ? "any sizes" : "exact sizes";
    } else {
        pipeline_stop_after(&plan->job.pipeline, STAGE_CLEANUP);
        plan->summary = "any call, unoptimised";
    }
    return level;
}

static bool profile(Level *level, const Datum *arguments)
{
    Job *job = &plan_of(level)->job;
    Arena *arena = &job->input->context->arena;
    int count = level->arguments.count;
    level->tree->record->events |= EVENT_PROFILE;
    job->call_count = ++level->profiled_count;
    if (level->plan == 0 && !level->tree->run->is_live)
        return run_check_call(level->tree->run, arguments);
    Datum *kept = ARENA_NEW(arena, Datum, count);
    for (int i = 0; i < count; i++)
        kept[i] = datum_detach(arena, arguments[i]);
    level->profiled[level->profiled_count - 1] = (Call){count, kept};
    job->calls = level->profiled;
    return true;
}

static HookResult watch_node(Evaluator *evaluator, NodeId node);

static bool compile(Level *level)
{
    Tree *tree = level->tree;
    Plan *plan = plan_of(level);
    bool done = run_compile_plan(tree->run, plan);
    level->graph = plan->graph;
    level->evaluator = (Evaluator){level->graph,
                                   tree->run->diagnostic,
                                   .hooks = {.state = level, .take_over = watch_node},
                                   .tensors = &plan->job.program->tensors,
                                   .device = plan->job.program->device,
                                   .no_grad = plan->job.pipeline.settings.no_grad};
    run_count_compile(tree->run, plan);
    plan_list_symbols(tree->run, plan, &level->arguments, level->graph);
    return done;
}

static bool enter(Level *level, const Datum *arguments)
{
    Tree *tree = level->tree;
    bool is_warm = level->graph && plan_of(level)->compiled_at < tree->run->calls.count - 1;
    if (!is_warm && tree->last_failure >= 0)
        tree->run->guards.items[tree->last_failure].decisive = true;
    if (!level->profiled) {
        tree->record->events |= EVENT_LIMIT;
        return true;
    }
    if (level->profiled_count < plan_of(level)->job.pipeline.settings.profiled_runs)
        return profile(level, arguments);
    return (level->graph || compile(level)) &&
           (tree->run->is_live || eval_graph(&level->evaluator, arguments));
}

/* The executor of a group's own operators, which gets the inputs of `caller` from `first` on. */
static Level *child_for(Level *level, NodeId group, NodeId caller, int first)
{
    Tree *tree = level->tree;
    bool is_fallback = caller != group;
    int count = node_input_count(level->graph, caller) - first;
    MapEntry *slot = map_insert(&level->children, &caller, sizeof caller);
    if (!slot->pointer) {
        Level *child =
            add_level(tree, level->plan, is_fallback ? plan_of(level)->job.level + 1 : 0);
        Plan *plan = plan_of(child);
        plan->job.input = plan->input = group_as_graph(level->graph, group, count);
        plan->job.start = plan->job.call_count = 0;
        plan->trigger = is_fallback ? tree->last_failure : plan_of(level)->trigger;
        if (!is_fallback)
            plan->summary = context_printf(level->graph->context, "%s, in a region with gradients",
                                           plan->summary);
        for (int i = 0; i < count; i++)
            vec_push(&child->arguments,
                     value_argument(level->graph, &level->arguments,
                                    node_input(level->graph, caller, first + i)));
        slot->pointer = child;
    }
    return (Level *)slot->pointer;
}

/* Hands the inputs of `caller`, from `first` on, to the child. A region's operators see no
 * gradients. */
static bool enter_child(Level *level, Level *child, NodeId caller, int first)
{
    Evaluator *evaluator = &level->evaluator;
    Datum *arguments = ARENA_NEW(&evaluator->arena, Datum, child->arguments.count);
    for (int i = 0; i < child->arguments.count; i++) {
        arguments[i] = eval_input(evaluator, caller, first + i);
        if (node_subgraph(level->graph, caller) && arguments[i].kind == DATUM_TENSOR) {
            arguments[i] = datum_copy(&evaluator->arena, arguments[i]);
            arguments[i].tensor->requires_grad = false;
        }
    }
    return enter(child, arguments);
}

static NodeId fallback_call(const Graph *graph, NodeId branch)
{
    FOR_EACH_NODE (node, graph, node_child(graph, branch, 1)) {
        if (node_kind(graph, node) == PRIM_CALL_FUNCTION)
            return node;
    }
    return 0;
}

/* A failure that only leads to compiled code is routine, and a long run keeps just the first. */
static void record_failure(Level *level, NodeId guard, NodeId call)
{
    enum { ROUTINE_LIMIT = 2000, ROUTINE_LIMIT_A_CALL = 64 };
    Tree *tree = level->tree;
    Run *run = tree->run;
    const MapEntry *known = map_find(&level->children, &call, sizeof call);
    bool is_routine =
        known && (((const Level *)known->pointer)->graph || tree->record->events & EVENT_LIMIT);
    tree->record->events |= EVENT_FALLBACK;
    if (is_routine && (run->guards.count > ROUTINE_LIMIT ||
                       run->guards.count - tree->record->first_guard > ROUTINE_LIMIT_A_CALL))
        return;
    tree->last_failure = run->guards.count;
    vec_push(&run->guards, group_failure(run, level->plan, &level->arguments, &level->evaluator,
                                         guard, guard_check(&level->evaluator, guard)));
}

/* Until the child is compiled, the evaluator goes on to run the group's operators one by one. */
static HookResult take_fallback(Level *level, NodeId branch, NodeId guard)
{
    Evaluator *evaluator = &level->evaluator;
    NodeId group = branch_group(level->graph, branch), call = fallback_call(level->graph, branch);
    if (!group || !call)
        return HOOK_DECLINED;
    record_failure(level, guard, call);
    Level *child = child_for(level, group, call, 1);
    if (!enter_child(level, child, call, 1))
        return HOOK_FAILED;
    for (int i = 0; child->graph && i < node_output_count(level->graph, branch); i++) {
        Datum result =
            eval_get(&child->evaluator, block_result(child->graph, child->graph->root, i));
        eval_set(evaluator, node_output(level->graph, branch, i),
                 datum_detach(&evaluator->arena, result));
    }
    return child->graph ? HOOK_DONE : HOOK_DECLINED;
}

static HookResult watch_node(Evaluator *evaluator, NodeId node)
{
    Level *level = evaluator->hooks.state;
    if (node_subgraph(level->graph, node) &&
        node_kind(level->graph, node) == PRIM_DIFFERENTIABLE_GRAPH)
        return enter_child(level, child_for(level, node, node, 0), node, 0) ? HOOK_DECLINED
                                                                            : HOOK_FAILED;
    if (node_kind(level->graph, node) == PRIM_TENSOR_EXPR_GROUP)
        return kernel_give_results(evaluator, node) ? HOOK_DONE : HOOK_DECLINED;
    NodeId guard = node_guard_of_branch(level->graph, node);
    Datum passed = guard ? eval_input(evaluator, node, 0) : (Datum){0};
    return passed.kind == DATUM_BOOL && !passed.integer.value ? take_fallback(level, node, guard)
                                                              : HOOK_DECLINED;
}

bool profiling_is_settled(const Run *run, int plan, NodeId caller)
{
    const Tree *tree = run->executor;
    const MapEntry *known = map_find(&tree->levels.items[plan]->children, &caller, sizeof caller);
    const Level *child = known ? known->pointer : NULL;
    return child && (child->graph || !child->profiled);
}

const Plan *profiling_enter(Run *run, int plan, NodeId caller, const Datum *arguments)
{
    Tree *tree = run->executor;
    Level *level = tree->levels.items[plan];
    NodeId group = eval_fallback_group(level->graph, caller);
    Level *child = group ? child_for(level, group, caller, 1) : child_for(level, caller, caller, 0);
    tree->record->events |= group ? EVENT_FALLBACK : 0;
    return enter(child, arguments) ? plan_of(child) : NULL;
}

static void *begin(Run *run)
{
    Tree *tree = NEW(Tree, 1);
    tree->run = run;
    return tree;
}

static bool take_call(void *state, const Call *call, CallRecord *record)
{
    Tree *tree = state;
    if (tree->levels.count == 0) {
        Level *root = add_level(tree, -1, tree->run->job.level);
        for (int i = 0; i < call->count; i++)
            vec_push(&root->arguments, i);
    }
    tree->record = record;
    tree->last_failure = -1;
    record->plan = 0;
    return enter(tree->levels.items[0], call->arguments);
}

static void end(void *state)
{
    Tree *tree = state;
    FOR_EACH (each, &tree->levels) {
        Level *level = *each;
        evaluator_free(&level->evaluator);
        map_free(&level->children);
        vec_free(&level->arguments);
        free(level);
    }
    vec_free(&tree->levels);
    free(tree);
}

const ExecutorFunctions profiling_executor = {begin, take_call, end};
