#include "codegen/launch/team.h"

#include <limits.h>
#include <math.h>

#include "codegen/launch/cores.h"
#include "ir/memory.h"

enum {
    LOOK_MS = 2,
    /* The strain that shrinks a team. One look adds less, since any machine stalls now and then. */
    BREAKING_MS = 5,
    STALL_MS = 4,
    /* A trial that fails costs a stall or two, which is soon a hundredth of the time between. */
    LEAST_PATIENCE_MS = 16,
    MOST_PATIENCE_MS = 1024,
};
#define BORNE_SHARE 0.125 /* of the time, that may go in waiting */

void team_set_limit(Team *team, int offered)
{
    if (!team->allowed)
        team->allowed = getenv("OMP_NUM_THREADS") ? INT_MAX : cores_count_allowed("");
    int limit = MIN(offered, team->allowed);
    if (limit != team->limit)
        team->limit = team->size = limit;
}

static void shrink(Team *team)
{
    team->size = team->size * 3 / 4;
    team->patience_ms = fmin(
        fmax(team->patience_ms * (team->is_on_trial ? 4 : 1), LEAST_PATIENCE_MS), MOST_PATIENCE_MS);
    team->is_on_trial = false;
    team->strain_ms = 0;
}

static void grow(Team *team)
{
    team->size = MIN((team->size * 4 + 2) / 3, team->limit);
    team->is_on_trial = true;
    team->calm_ms = 0;
}

void team_adapt(Team *team, double run_ms, double waited_ms)
{
    double strain = team->strain_ms + fmin(waited_ms - BORNE_SHARE * run_ms, STALL_MS);
    team->strain_ms = fmin(fmax(strain, 0), BREAKING_MS);
    team->calm_ms = strain >= BREAKING_MS ? 0 : team->calm_ms + run_ms;
    if (strain >= BREAKING_MS && team->size > 1) {
        shrink(team);
    } else if (strain <= 0 && team->calm_ms >= team->patience_ms) {
        if (team->is_on_trial)
            team->patience_ms = LEAST_PATIENCE_MS;
        team->is_on_trial = false;
        if (team->size < team->limit)
            grow(team);
    }
}

/* It stands for a nest. */
static void claim_core(void *const *claims, const int64_t *parameters, const Tile *tile,
                       int32_t *fault) /* NOLINT(readability-non-const-parameter) */
{
    (void)parameters, (void)tile, (void)fault;
    cores_claim(*claims);
}

/* Whether two of its threads were on one core, and now are not. */
static bool spread(const Team *team, const Backend *backend)
{
    CoreClaims claims = {0};
    backend->share(claim_core, &(KernelArguments){(void *[]){&claims}},
                   &(Tile){.row_end = team->size}, false);
    return claims.has_moved;
}

void team_observe(Team *team, const Backend *backend, double launch_ms)
{
    team->unseen_ms += launch_ms;
    if (team->is_fixed || team->limit == 1 || team->unseen_ms < LOOK_MS)
        return;
    /* Counting preemptions is cheap, where adding up the waits reads a file for each thread. */
    long preemptions = cores_count_preemptions();
    double waited_ms = preemptions == team->preemptions ? team->waited_ms : cores_waited_ms();
    double strain_ms = fmax(waited_ms - team->waited_ms, 0);
    team->was_spread = !team->was_spread && team->size > 1 &&
                       strain_ms > BORNE_SHARE * team->unseen_ms && spread(team, backend);
    if (team->was_spread) {
        preemptions = cores_count_preemptions();
        waited_ms = cores_waited_ms();
    } else {
        team_adapt(team, team->unseen_ms, strain_ms);
    }
    team->unseen_ms = 0;
    team->preemptions = preemptions;
    team->waited_ms = waited_ms;
}
