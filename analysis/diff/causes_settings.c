#include "analysis/diff/causes.h"
#include "analysis/diff/knobs.h"
#include "analysis/stages/stages.h"
#include "ir/hash.h"

/* Sets are tried smallest first until this much is spent. Then one is pared down. */
enum { TRIAL_LIMIT = 200, TRIAL_NODE_BUDGET = 1000000, EXPLAINED_LIMIT = 50 };

typedef struct {
    Graph *graph; /* NULL if the calls do not fit */
    Map groups;   /* the signatures of its groups, loose and strict */
} Trial;

typedef struct {
    Comparison *comparison;
    const Job *jobs;
    const char *stage;
    KnobList knobs;
    Map places; /* of trials, by side and set */
    VEC(Trial) trials;
} Search;

/* What is to be had back, on the side that lacks it. */
typedef struct {
    int side;
    const GroupChange *change; /* or NULL for the operators and their types */
    bool strict;
} Goal;

/* A hash of the user's operators in a group. Strictly, copies and the fuser count too. */
static Hash signature(const Graph *graph, const FusedGroup *group, bool strict)
{
    Map seen = {0};
    Hash sum = strict ? node_kind(graph, group->node) + group->is_inductors : 0;
    FOR_EACH (node, &group->nodes) {
        NodeId origin = node_first_origin(graph, *node);
        if (!map_insert(&seen, &origin, sizeof origin)->number++ || strict)
            sum += hash_mix(origin, strict ? hash_text(node_op_name(graph, *node)) : 0);
    }
    map_free(&seen);
    return sum;
}

static const Trial *run_trial(Search *search, int side, KnobSet turned)
{
    KnobSet key = turned << 1 | (KnobSet)side;
    MapEntry *place = map_insert(&search->places, &key, sizeof key);
    if (place->number)
        return &search->trials.items[place->number - 1];
    Job job = knobs_turn_job(&search->knobs, turned, search->jobs, side);
    Diagnostic ignored;
    Trial trial = {stage_graph(&job, search->stage, NULL, &ignored)};
    GroupList groups = {0};
    if (trial.graph)
        groups_collect(trial.graph, &groups);
    FOR_EACH (group, &groups) {
        for (int strict = 0; strict < 2; strict++)
            map_insert(&trial.groups, &(Hash){signature(trial.graph, group, strict)}, sizeof(Hash));
    }
    groups_free(&groups);
    vec_push(&search->trials, trial);
    place->number = search->trials.count;
    return &vec_last(&search->trials);
}

static bool reaches(Search *search, Goal goal, KnobSet turned)
{
    const Diff *diff = &search->comparison->diff;
    const Graph *wanted = diff->graphs[!goal.side];
    const Trial *trial = run_trial(search, goal.side, turned);
    if (!trial->graph)
        return false;
    if (!goal.change) {
        Diff rest;
        diff_graphs(&rest, wanted, trial->graph, search->jobs[0].input->nodes.count);
        bool same = !diff_count_own_changes(&rest);
        diff_free(&rest);
        return same;
    }
    FOR_EACH (place, &goal.change->groups[!goal.side]) {
        Hash hash = signature(wanted, &diff->groups[!goal.side].items[*place], goal.strict);
        if (!map_find(&trial->groups, &hash, sizeof hash))
            return false;
    }
    return true;
}

static bool has_budget(const Search *search)
{
    return search->trials.count < TRIAL_LIMIT &&
           (int64_t)search->trials.count * search->jobs[0].input->nodes.count < TRIAL_NODE_BUDGET;
}

/* The next larger number with as many bits set. */
static KnobSet next_of_size(KnobSet set)
{
    KnobSet lowest = set & -set, carried = set + lowest;
    return carried | (set ^ carried) / lowest >> 2;
}

typedef struct {
    Search *search;
    Goal goal;
} Attempt;

static bool attempt_reaches(void *state, KnobSet turned)
{
    const Attempt *attempt = state;
    return reaches(attempt->search, attempt->goal, turned);
}

static KnobSet smallest_set(Search *search, Goal goal)
{
    KnobSet all = knobs_all(&search->knobs);
    for (int size = 1; size < search->knobs.count && has_budget(search); size++) {
        for (KnobSet set = ((KnobSet)1 << size) - 1; set <= all && has_budget(search);
             set = next_of_size(set)) {
            if (reaches(search, goal, set))
                return set;
        }
    }
    KnobSet set = knobs_pare(all, attempt_reaches, &(Attempt){search, goal});
    return reaches(search, goal, set) ? set : 0;
}

/* The fuser's own word on one of the group's operators, on the side that lacks the group. */
static void print_reason(const Search *search, Goal goal, const FusionReport *report, Buffer *out)
{
    const Diff *diff = &search->comparison->diff;
    Map members = {0};
    FOR_EACH (place, &goal.change->groups[!goal.side]) {
        FOR_EACH (node, &diff->groups[!goal.side].items[*place].nodes) {
            NodeId origin = node_first_origin(diff->graphs[!goal.side], *node);
            map_insert(&members, &origin, sizeof origin);
        }
    }
    const Unfused *best = NULL;
    FOR_EACH (entry, &report->unfused) {
        NodeId origin = node_first_origin(report->compilation.graph, entry->node);
        if (map_find(&members, &origin, sizeof origin) &&
            (!best || (best->acceptable && !entry->acceptable)))
            best = entry;
    }
    map_free(&members);
    if (!best)
        return;
    buffer_printf(out, " Under %s, ", search->comparison->names[goal.side]);
    if (best->verdict.reason != REASON_FUSION_OFF)
        buffer_printf(out,
                      "%s is not fused: ", node_op_name(report->compilation.graph, best->node));
    buffer_printf(out, "%s.", fusion_reason(report, best));
}

/* `outcome` ends the sentence of the proof. */
static DiffCause describe(const Search *search, Goal goal, KnobSet set, const FusionReport *report,
                          const char *outcome)
{
    const Comparison *comparison = search->comparison;
    DiffCause cause = {-1};
    Buffer message = {0}, proof = {0};
    if (!goal.change && comparison->causes.count)
        buffer_puts(&message, "of the changes above, ");
    knobs_describe(&search->knobs, set, comparison->names, goal.side, &cause, &message, &proof);
    if (goal.change && report)
        print_reason(search, goal, report, &message);
    buffer_printf(&proof, " %s.", outcome);
    cause.message = context_take(search->jobs[0].input->context, &message);
    cause.proof = context_take(search->jobs[0].input->context, &proof);
    return cause;
}

static Goal goal_for(Search *search, int side, const GroupChange *change)
{
    Goal goal = {side, change};
    goal.strict = change && reaches(search, goal, 0);
    return goal;
}

static const char *outcome_of(Goal goal)
{
    if (!goal.change)
        return "has none of the other differences";
    if (goal.change->kind == GROUP_DISAPPEARED)
        return "has the group again";
    return goal.side ? "groups them as before" : "fuses the same operators";
}

/* Undoing a change may take settings that play no part in making it, so both ways are tried. */
static void add_cause(Search *search, const GroupChange *change,
                      const FusionReport *const reports[2])
{
    Comparison *comparison = search->comparison;
    Goal goal = goal_for(search, !change || change->kind != GROUP_APPEARED, change);
    KnobSet set = smallest_set(search, goal);
    if (__builtin_popcountll(set) > 1 &&
        (!change || (change->groups[BEFORE].count && change->groups[AFTER].count))) {
        Goal forward = goal_for(search, BEFORE, change);
        KnobSet fewer = smallest_set(search, forward);
        if (fewer && __builtin_popcountll(fewer) < __builtin_popcountll(set)) {
            goal = forward;
            set = fewer;
        }
    }
    if (!set)
        return;
    DiffCause cause = describe(search, goal, set, reports[goal.side], outcome_of(goal));
    cause.group_change = change ? (int)(change - comparison->diff.group_changes.items) : -1;
    vec_push(&comparison->causes, cause);
}

static void explain_survey(Search *search, Survey *survey)
{
    GroupChange whole = {.groups = {survey->groups, survey->groups}};
    Goal goal = goal_for(search, !survey->side, &whole);
    KnobSet set = smallest_set(search, goal);
    if (set)
        survey->cause = describe(search, goal, set, NULL, "has all these groups");
}

void causes_find_settings(Comparison *comparison, const Job jobs[2], const char *stage,
                          const FusionReport *const reports[2])
{
    Search search = {comparison, jobs, stage, knobs_between(jobs)};
    if (search.knobs.count && comparison->survey.groups.count)
        explain_survey(&search, &comparison->survey);
    FOR_EACH (change, &comparison->diff.group_changes) {
        if (change->count && search.knobs.count && comparison->causes.count < EXPLAINED_LIMIT)
            add_cause(&search, change, reports);
    }
    if (search.knobs.count && diff_count_own_changes(&comparison->diff))
        add_cause(&search, NULL, reports);
    FOR_EACH (trial, &search.trials) {
        graph_free(trial->graph);
        map_free(&trial->groups);
    }
    vec_free(&search.trials);
    vec_free(&search.knobs);
    map_free(&search.places);
}
