/* The settings behind each change to the launches, found by predicting again with them turned. */
#include "analysis/diff/causes.h"
#include "analysis/diff/knobs.h"

/* Nodes of the input, over all trials. Past the first no switch is tried, and past the second only
 * the causes that are known already. */
enum { SWITCH_NODE_BUDGET = 100000, SEARCH_NODE_BUDGET = 400000 };

typedef struct {
    Comparison *comparison;
    const Job *jobs;
    KnobList knobs;
    Map places; /* of trials, by what was turned */
    VEC(LaunchCensus) trials;
    VEC(KnobSet) found;
    Map causes;                 /* their places, by proof */
    const LaunchChange *change; /* that is to be undone */
} Search;

/* One side with some knobs turned, or else with one of Inductor's switches off. */
typedef struct {
    KnobSet turned;
    const Setting *off;
    int64_t side;
} Turn;

static Context *context_of(const Search *search)
{
    return search->jobs[BEFORE].input->context;
}

static bool has_budget(const Search *search, int budget)
{
    return (int64_t)search->trials.count * search->jobs[BEFORE].input->nodes.count < budget;
}

static Job job_for(const Search *search, Turn turn)
{
    Job job = knobs_turn_job(&search->knobs, turn.turned, search->jobs, (int)turn.side);
    if (turn.off)
        settings_assign(&job.pipeline.settings,
                        context_printf(context_of(search), "%s=false", turn.off->key),
                        &(Diagnostic){0});
    return job;
}

/* Whether the turn gives its side the other's launches, for all the work of the change. */
static bool undoes(Search *search, Turn turn)
{
    const LaunchDiff *diff = search->comparison->launches;
    MapEntry *place = map_insert(&search->places, &turn, sizeof turn);
    if (!place->number) {
        Job job = job_for(search, turn);
        LaunchList list;
        bool compiles = launches_find(&list, &job, false);
        vec_push(&search->trials, census_take(&list, diff->by_kind));
        place->number = compiles ? search->trials.count : -1;
        launches_free(&list);
    }
    bool agrees = place->number > 0;
    for (int side = 0; side < SIDES; side++) {
        FOR_EACH (launch, &search->change->launches[side])
            agrees = agrees &&
                     census_agrees(
                         &search->trials.items[place->number - 1], &diff->censuses[!turn.side],
                         launch_work(&diff->lists[side].launches.items[*launch], diff->by_kind));
    }
    return agrees;
}

static bool set_undoes(void *state, KnobSet turned)
{
    Search *search = state;
    return turned == knobs_all(&search->knobs) || undoes(search, (Turn){turned, .side = AFTER});
}

static KnobSet find_set(Search *search)
{
    KnobSet set = knobs_all(&search->knobs);
    FOR_EACH (known, &search->found) {
        if (__builtin_popcountll(*known) < __builtin_popcountll(set) && set_undoes(search, *known))
            set = *known;
    }
    if (__builtin_popcountll(set) > 1 && !has_budget(search, SEARCH_NODE_BUDGET))
        return 0;
    set = knobs_pare(set, set_undoes, search);
    FOR_EACH (known, &search->found) {
        if (*known == set)
            return set;
    }
    vec_push(&search->found, set);
    return set;
}

/* The device and `dynamic` are no rules, but decide which rules apply. Later stages are tried
 * first, since a switch such as pattern_matcher takes many rules with it. */
static Turn find_switch(Search *search)
{
    for (const Setting *setting = setting_table + setting_count; setting-- > setting_table;) {
        for (int side = 0; setting->kind == SETTING_INDUCTOR_FLAG && side < SIDES; side++) {
            Turn turn = {0, setting, side};
            Job turned = job_for(search, turn);
            if (!setting_equal(setting, &turned.pipeline.settings,
                               &search->jobs[side].pipeline.settings) &&
                (map_find(&search->places, &turn, sizeof turn) ||
                 has_budget(search, SWITCH_NODE_BUDGET)) &&
                undoes(search, turn))
                return turn;
        }
    }
    return (Turn){0};
}

/* Gives its place among the comparison's causes. */
static int add_cause(Search *search, KnobSet set, Turn narrower)
{
    Comparison *comparison = search->comparison;
    const char *const *names = comparison->names;
    DiffCause cause = {-1};
    Buffer message = {0}, proof = {0};
    knobs_describe(&search->knobs, set, names, AFTER, &cause, &message, &proof);
    if (narrower.off) {
        buffer_truncate(&message, 0);
        buffer_printf(&message, "%s, through %s. In %s.", cause.settings.items->key,
                      narrower.off->key, narrower.off->summary);
        buffer_truncate(&proof, 0);
        buffer_printf(&proof, "%s with --set %s=false", names[narrower.side], narrower.off->key);
    }
    buffer_printf(&proof, " launches these as %s does.",
                  names[narrower.off ? !narrower.side : BEFORE]);
    cause.message = context_take(context_of(search), &message);
    cause.proof = context_take(context_of(search), &proof);
    MapEntry *place = map_insert(&search->causes, cause.proof, strlen(cause.proof));
    if (place->number) {
        vec_free(&cause.settings);
    } else {
        vec_push(&comparison->causes, cause);
        place->number = comparison->causes.count;
    }
    return (int)place->number - 1;
}

void causes_find_for_launches(Comparison *comparison, const Job jobs[2])
{
    LaunchDiff *diff = comparison->launches;
    Search search = {comparison, jobs, knobs_between(jobs)};
    for (int i = 0; search.knobs.count && i < diff->ranked.count; i++) {
        LaunchChange *change = &diff->changes.items[diff->ranked.items[i]];
        search.change = change;
        KnobSet set = find_set(&search);
        bool is_rule = knobs_lone_rule(&search.knobs, set);
        bool is_broad = diff->by_kind && __builtin_popcountll(set) == 1 && !is_rule;
        Turn narrower = is_broad ? find_switch(&search) : (Turn){0};
        change->depth = is_rule ? DEPTH_RULE : narrower.off ? DEPTH_SWITCH : DEPTH_SIDE;
        change->cause = set ? add_cause(&search, set, narrower) : -1;
    }
    FOR_EACH (trial, &search.trials)
        census_free(trial);
    vec_free(&search.trials);
    vec_free(&search.found);
    vec_free(&search.knobs);
    map_free(&search.places);
    map_free(&search.causes);
}
