/* The memory plan, on launches that have buffers and no code. */
#include "tests/unit/support.h"

#include "codegen/runtime/tape.h"

enum { TENSOR_LIMIT = 40 };

typedef struct {
    Arena arena;
    Heap heap;
    Tape tape;
    Tensor *tensors[TENSOR_LIMIT]; /* each launch makes one */
    int last_reads[TENSOR_LIMIT];
} Plan;

static void use(Plan *plan, int tensor)
{
    Kernel *kernel = &vec_last(&plan->tape.launches).kernel;
    vec_push(&kernel->buffers, (KernelBuffer){plan->tensors[tensor]->storage});
    plan->last_reads[tensor] = plan->tape.launches.count - 1;
}

static void add_launch(Plan *plan, int64_t bytes)
{
    int number = plan->tape.launches.count;
    Tensor *tensor = plan->tensors[number] =
        tensor_new(&plan->arena, DTYPE_BYTE, 1, (Size[]){size_of(bytes)});
    tensor->storage->size = (size_t)bytes;
    vec_push(&plan->tape.launches, (Launch){0});
    Launch *launch = &vec_last(&plan->tape.launches);
    launch->arguments.buffers = ARENA_NEW(&plan->arena, void *, TENSOR_LIMIT);
    vec_push(&launch->kernel.made, tensor);
    use(plan, number);
}

static void add_chain(Plan *plan, int64_t bytes)
{
    for (int i = 0; i < TENSOR_LIMIT; i++) {
        add_launch(plan, bytes);
        use(plan, MAX(i - 1, 0));
    }
}

static void make_plan(Plan *plan, const Datum *kept, int kept_count)
{
    Diagnostic diagnostic = {0};
    if (!tape_plan(&plan->tape, &plan->heap, kept, kept_count, &diagnostic))
        fail_msg("%s", diagnostic.message);
}

static bool overlap(const Plan *plan, int first, int second)
{
    const Storage *a = plan->tensors[first]->storage, *b = plan->tensors[second]->storage;
    return a->bytes < b->bytes + b->size && b->bytes < a->bytes + a->size;
}

static void plan_free(Plan *plan)
{
    tape_clear(&plan->tape);
    heap_free(&plan->heap);
    arena_free(&plan->arena);
}

static void test_a_chain_takes_two_places(void **state)
{
    (void)state;
    Plan plan = {0};
    add_chain(&plan, 1000);
    make_plan(&plan, NULL, 0);
    assert_in_range(plan.tape.workspace.size, 2000, 2999);
    plan_free(&plan);
}

static void test_a_result_keeps_its_place(void **state)
{
    (void)state;
    Plan plan = {0};
    add_chain(&plan, 1000);
    Datum results = datum_new_list(&plan.arena, DATUM_LIST, 1);
    results.list->items[0] = datum_tensor(plan.tensors[0]);
    make_plan(&plan, &results, 1);
    for (int i = 1; i < TENSOR_LIMIT; i++)
        assert_false(overlap(&plan, 0, i));
    plan_free(&plan);
}

static void check_places(const Plan *plan)
{
    const Storage *whole = &plan->tape.workspace;
    for (int i = 0; i < TENSOR_LIMIT; i++) {
        const Storage *storage = plan->tensors[i]->storage;
        assert_in_range(storage->bytes - whole->bytes, 0, whole->size - storage->size);
        assert_int_equal((storage->bytes - whole->bytes) % 64, 0);
        assert_ptr_equal(plan->tape.launches.items[i].arguments.buffers[0], storage->bytes);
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
            add_launch(&plan, 1 + nrand48(random) % 2000);
            int back = 1 + (int)(nrand48(random) % 8);
            use(&plan, MAX(i - back, 0));
        }
        make_plan(&plan, NULL, 0);
        check_places(&plan);
        plan_free(&plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_chain_takes_two_places),
        cmocka_unit_test(test_a_result_keeps_its_place),
        cmocka_unit_test(test_live_tensors_never_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
