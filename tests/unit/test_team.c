/* The size of the team, on machines that are only described, and its threads' cores on this one. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): cpu_set_t \
                     */
#include "tests/unit/support.h"

#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codegen/launch/cores.h"
#include "codegen/launch/team.h"
#include "ir/file.h"

enum { LOOK_MS = 2, SLICE_MS = 5 };

static Team team_of(int threads)
{
    Team team = {.allowed = INT_MAX};
    team_set_limit(&team, threads);
    return team;
}

/* A team that is larger than the free cores stalls. Gives the share of the time that went so. */
static double run_on(Team *team, int free_cores, double total_ms)
{
    double stalled_ms = 0;
    for (double ms = 0; ms < total_ms;) {
        bool stalls = team->size > free_cores;
        team_adapt(team, stalls ? SLICE_MS : LOOK_MS, stalls ? SLICE_MS : 0);
        ms += stalls ? SLICE_MS : LOOK_MS;
        stalled_ms += stalls ? SLICE_MS : 0;
    }
    return stalled_ms / total_ms;
}

static void a_lone_stall_leaves_the_team_whole(void **state)
{
    (void)state;
    Team team = team_of(8);
    for (int i = 0; i < 10; i++) {
        team_adapt(&team, 50, 50);
        assert_int_equal(team.size, 8);
        run_on(&team, 8, 100);
    }
}

static void a_team_gives_way_and_comes_back(void **state)
{
    (void)state;
    static const struct {
        int cores, free_cores;
    } machines[] = {{2, 1}, {4, 3}, {64, 63}, {64, 5}};
    for (int i = 0; i < COUNT_OF(machines); i++) {
        Team team = team_of(machines[i].cores);
        assert_true(run_on(&team, machines[i].free_cores, 10000) < 0.03);
        assert_in_range(team.size, (machines[i].free_cores + 1) / 2, machines[i].free_cores);
        run_on(&team, machines[i].cores, 2500);
        assert_int_equal(team.size, machines[i].cores);
    }
}

static void a_team_keeps_one_thread(void **state)
{
    (void)state;
    Team team = team_of(4);
    run_on(&team, 0, 1000);
    assert_int_equal(team.size, 1);
}

static int count_claims(const CoreClaims *claims)
{
    int count = 0;
    for (int core = 0; core < COUNT_OF(claims->is_taken); core++)
        count += claims->is_taken[core];
    return count;
}

/* This thread stands for each of a team that was woken on one core. Wherever the system puts it
 * meanwhile, a claim must take a core that had none, until none is left. */
static void threads_on_one_core_are_spread_and_left_free(void **state)
{
    (void)state;
    cpu_set_t allowed, after;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    CoreClaims claims = {0};
    for (int thread = 1; thread <= CPU_COUNT(&allowed) + 1; thread++) {
        cores_claim(&claims);
        assert_int_equal(count_claims(&claims), MIN(thread, CPU_COUNT(&allowed)));
        assert_true(thread > 1 || !claims.has_moved);
        assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
        assert_true(CPU_EQUAL(&allowed, &after));
    }
}

/* The system may move a thread at any time, so one try in many is enough. */
static void a_thread_leaves_a_core_that_is_taken(void **state)
{
    (void)state;
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    if (CPU_COUNT(&allowed) == 1)
        skip();
    bool has_left = false;
    for (int tries = 0; tries < 100 && !has_left; tries++) {
        CoreClaims claims = {0};
        int core = sched_getcpu();
        claims.is_taken[core] = true;
        cores_claim(&claims);
        has_left = claims.has_moved && sched_getcpu() != core;
    }
    assert_true(has_left);
}

/* `files` has a path and its text in turn, and ends with NULL. */
static int count_allowed(const char *const *files)
{
    char root[] = "/tmp/irscope-cores-XXXXXX";
    Context *context = context_new();
    StringList made = {0};
    vec_push(&made, mkdtemp(root));
    for (; *files; files += 2) {
        for (const char *end = *files; (end = strchr(end + 1, '/'));) {
            const char *folder =
                context_printf(context, "%s%.*s", root, (int)(end - *files), *files);
            if (mkdir(folder, 0700) == 0)
                vec_push(&made, folder);
        }
        vec_push(&made, context_printf(context, "%s%s", root, *files));
        assert_true(
            file_write(context, vec_last(&made), files[1], strlen(files[1]), &(Diagnostic){0}));
    }
    int allowed = cores_count_allowed(root);
    while (made.count)
        assert_int_equal(remove(made.items[--made.count]), 0);
    vec_free(&made);
    context_free(context);
    return allowed;
}

#define ALLOWED(...) count_allowed((const char *[]){__VA_ARGS__, NULL})
#define GROUPS "/proc/self/cgroup"

static void the_least_quota_counts(void **state)
{
    (void)state;
    assert_int_equal(ALLOWED(GROUPS, "0::/\n", "/sys/fs/cgroup/cpu.max", "150000 100000\n"), 2);
    assert_int_equal(ALLOWED(GROUPS, "0::/\n", "/sys/fs/cgroup/cpu.max", "max 100000\n"), INT_MAX);
    assert_int_equal(ALLOWED(GROUPS, "0::/a/b\n", "/sys/fs/cgroup/a/cpu.max", "300000 100000\n",
                             "/sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"),
                     3);
    assert_int_equal(ALLOWED(GROUPS, "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/\n",
                             "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n",
                             "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
                     1);
    assert_int_equal(ALLOWED(GROUPS, "1:cpu:/\nnonsense\n", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
                             "-1\n", "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
                     INT_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_stall_leaves_the_team_whole),
        cmocka_unit_test(a_team_gives_way_and_comes_back),
        cmocka_unit_test(a_team_keeps_one_thread),
        cmocka_unit_test(threads_on_one_core_are_spread_and_left_free),
        cmocka_unit_test(a_thread_leaves_a_core_that_is_taken),
        cmocka_unit_test(the_least_quota_counts),
    };
    return cmocka_run_group_tests_name("team", tests, NULL, NULL);
}
