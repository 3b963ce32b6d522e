/* The memory plan, on launches that have buffers and no code. */
#include "tests/unit/support.h"

#include "codegen/launch/workspace.h"
#include "codegen/runtime/planner.h"

enum { TENSOR_LIMIT = 40 };

typedef struct {
    Arena arena;
    LaunchPlan made;
    Planner planner;
    Tensor *tensors[TENSOR_LIMIT]; /* each launch makes one, so its slot has the same number */
    int last_reads[TENSOR_LIMIT];
} Plan;

static void add_launch(Plan *plan, int64_t bytes, int back)
{
    int number = plan->made.launches.count, read = MAX(number - back, 0);
    Tensor *tensor = plan->tensors[number] =
        tensor_new(&plan->arena, DTYPE_BYTE, 1, (Size[]){size_of(bytes)});
    tensor->storage->size = (size_t)bytes;
    Kernel kernel = {0};
    vec_push(&kernel.made, tensor);
    vec_push(&kernel.buffers, (KernelBuffer){tensor->storage, .is_written = true});
    vec_push(&kernel.buffers, (KernelBuffer){plan->tensors[read]->storage});
    plan->last_reads[number] = plan->last_reads[read] = number;
    plan->planner.plan = &plan->made;
    planner_add_launch(&plan->planner, &kernel,
                       (Launch){.buffers = ARENA_NEW(&plan->arena, SlotOffset, 2)});
    kernel_free(&kernel);
}

static void add_chain(Plan *plan, int64_t bytes)
{
    for (int i = 0; i < TENSOR_LIMIT; i++)
        add_launch(plan, bytes, 1);
}

static bool overlap(const Plan *plan, int first, int second)
{
    const PlanSlot *a = &plan->made.slots.items[first], *b = &plan->made.slots.items[second];
    return a->start < b->start + b->size && b->start < a->start + a->size;
}

static void plan_free(Plan *plan)
{
    launch_plan_free(&plan->made);
    arena_free(&plan->arena);
}

static void test_a_chain_takes_two_places(void **state)
{
    (void)state;
    Plan plan = {0};
    add_chain(&plan, 1000);
    assert_true(planner_finish(&plan.planner));
    assert_in_range(plan.made.workspace_size, 2000, 2999);
    plan_free(&plan);
}

static void test_a_result_takes_no_place(void **state)
{
    (void)state;
    Plan plan = {0};
    add_launch(&plan, 5000, 1);
    add_launch(&plan, 1000, 1);
    planner_add_output(&plan.planner, plan.tensors[0]);
    assert_true(planner_finish(&plan.planner));
    assert_int_equal(plan.made.slots.items[0].kind, SLOT_OUTPUT);
    assert_in_range(plan.made.workspace_size, 1000, 1999);
    plan_free(&plan);
}

static void check_places(const Plan *plan)
{
    for (int i = 0; i < TENSOR_LIMIT; i++) {
        const PlanSlot *slot = &plan->made.slots.items[i];
        assert_true(slot->start + slot->size <= plan->made.workspace_size);
        assert_int_equal(slot->start % 64, 0);
        assert_int_equal(plan->made.launches.items[i].buffers[0].slot, i);
        for (int later = i + 1; later <= plan->last_reads[i]; later++)
            assert_false(overlap(plan, i, later));
    }
}

static void test_live_tensors_never_overlap(void **state)
{
    (void)state;
    for (unsigned short seed = 0; seed < 200; seed++) {
        unsigned short random[3] = {1, seed, 2};
        Plan plan = {0};
        for (int i = 0; i < TENSOR_LIMIT; i++) {
            int64_t bytes = 1 + nrand48(random) % 2000;
            add_launch(&plan, bytes, 1 + (int)(nrand48(random) % 8));
        }
        assert_true(planner_finish(&plan.planner));
        check_places(&plan);
        plan_free(&plan);
    }
}

/* Each word is a launch: "c01" copies tensor 0 to tensor 1, and "w01" works one out of the other.
 * Tensor 0 is an input. Gives a bit for each launch whose two tensors end up in one place. */
static int spare_copies(const char *words)
{
    enum { LAUNCH_LIMIT = 8, WORD = 4, BYTES = 64 };
    Plan plan = {0};
    Kernel kernels[LAUNCH_LIMIT] = {0};
    Planner *planner = &plan.planner;
    Term along = {0, .stride = size_of(1)};
    Arguments given = {0};
    int count = (int)(strlen(words) + 1) / WORD, shared = 0;
    planner->plan = &plan.made;
    plan.tensors[0] = tensor_new(&plan.arena, DTYPE_BYTE, 1, (Size[]){size_of(BYTES)});
    vec_push(&given.tensors, plan.tensors[0]);
    planner_add_inputs(planner, &given);
    for (int i = 0; i < count; i++) {
        const char *word = &words[(size_t)i * WORD];
        Kernel *kernel = &kernels[i];
        Tensor **to = &plan.tensors[word[2] - '0'];
        if (!*to) {
            *to = tensor_new_like(&plan.arena, plan.tensors[0]);
            (*to)->storage->size = BYTES;
            vec_push(&kernel->made, *to);
        }
        vec_push(&kernel->buffers, (KernelBuffer){plan.tensors[word[1] - '0']->storage});
        vec_push(&kernel->buffers, (KernelBuffer){(*to)->storage, .is_written = true});
        Nest nest = {0};
        Index index = {.count = *word == 'c', &along};
        vec_push(&nest.loops, (Loop){size_of(BYTES)});
        vec_push(&nest.steps, (Step){STEP_LOAD, .dtype = DTYPE_BYTE, .index = index});
        vec_push(&nest.steps, (Step){STEP_STORE, .dtype = DTYPE_BYTE, .slot = 1, .index = index});
        vec_push(&kernel->nests, nest);
        vec_push(&planner->kernels, kernel);
        planner_add_launch(
            planner, kernel,
            (Launch){.buffer_count = 2, .buffers = ARENA_NEW(&plan.arena, SlotOffset, 2)});
    }
    planner_spare_copies(planner);
    assert_true(planner_finish(planner));
    for (int i = 0; i < count; i++) {
        const SlotOffset *buffers = plan.made.launches.items[i].buffers;
        shared |= (buffers[0].slot == buffers[1].slot) << i;
        kernel_free(&kernels[i]);
    }
    vec_free(&given.tensors);
    plan_free(&plan);
    return shared;
}

static void test_a_copy_is_spared_where_nothing_can_tell(void **state)
{
    (void)state;
    assert_int_equal(spare_copies("w01 c12 c23 w34"), 2 | 4);
    assert_int_equal(spare_copies("w01 c12 w13"), 0);
    assert_int_equal(spare_copies("c01 w12"), 0);
    assert_int_equal(spare_copies("w02 c01 w21 c10 w13"), 2 | 8);
    assert_int_equal(spare_copies("w02 c01 w21 w03 c10"), 0);
    assert_int_equal(spare_copies("w02 c01 c10 w20 w13"), 0);
    assert_int_equal(spare_copies("w02 c01 c10 w21"), 0);
}

static void test_runs_share_a_workspace_unless_they_are_at_once(void **state)
{
    (void)state;
    enum { LARGE = 1 << 20 };
    Workspace first = {0}, second = {0};
    assert_true(workspace_take(&first, LARGE));
    const char *bytes = first.bytes;
    workspace_shelve(&first);
    assert_true(workspace_take(&second, LARGE / 2) && workspace_take(&first, LARGE));
    assert_ptr_equal(second.bytes, bytes);
    assert_ptr_not_equal(first.bytes, bytes);
    workspace_shelve(&second);
    assert_true(workspace_take(&second, LARGE + 1));
    assert_int_equal(second.size, LARGE + 1);
    workspace_shelve(&second);
    workspace_free(&first);
    assert_true(workspace_take(&second, LARGE));
    assert_int_equal(second.size, LARGE);
    workspace_free(&second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_chain_takes_two_places),
        cmocka_unit_test(test_a_result_takes_no_place),
        cmocka_unit_test(test_live_tensors_never_overlap),
        cmocka_unit_test(test_a_copy_is_spared_where_nothing_can_tell),
        cmocka_unit_test(test_runs_share_a_workspace_unless_they_are_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
