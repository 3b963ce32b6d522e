/* The public header, as a program sees it. */
#include "tests/unit/support.h"

#include <sys/resource.h>

#include "codegen/irscope.h"

enum { BLOCK_LIMIT = 8, WIDTH = 4 };

typedef struct {
    IrscopeModel *model;
    IrscopeOutputs outputs;
    IrscopeError error;
    void *blocks[BLOCK_LIMIT];
    int block_count;
    bool is_full;
} Client;

static void *allocate(void *state, size_t size)
{
    Client *client = state;
    return client->is_full ? NULL : (client->blocks[client->block_count++] = malloc(size));
}

static void free_blocks(Client *client)
{
    while (client->block_count)
        free(client->blocks[--client->block_count]);
}

static int set_up(void **state)
{
    Client *client = *state = calloc(1, sizeof *client);
    client->outputs = (IrscopeOutputs){allocate, client};
    return 0;
}

static int tear_down(void **state)
{
    free_blocks(*state);
    irscope_free(((Client *)*state)->model);
    free(*state);
    return 0;
}

static void open_model(Client *client, const char *graph, IrscopeOptions options)
{
    irscope_free(client->model);
    client->model = irscope_compile(graph, &options, &client->error);
    if (!client->model) {
        support_assert_contains(client->error.message, "is not built");
        skip();
    }
}

#define FLOATS(elements, ...) \
    floats(elements, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static IrscopeValue floats(float *data, int64_t *shape, int rank)
{
    return (IrscopeValue){IRSCOPE_TENSOR,
                          .tensor = {data, {kDLCPU}, rank, {kDLFloat, 32, 1}, shape}};
}

#define TRY(client, ...) \
    try_run(client, (IrscopeValue[]){__VA_ARGS__}, COUNT_OF(((IrscopeValue[]){__VA_ARGS__})))
#define RUN(client, ...) first_output(client, TRY(client, __VA_ARGS__))

static bool try_run(Client *client, const IrscopeValue *inputs, int count)
{
    free_blocks(client);
    return irscope_run(client->model, inputs, count, &client->outputs, &client->error);
}

static const float *first_output(const Client *client, bool ran)
{
    if (!ran)
        fail_msg("%s", client->error.message);
    const DLTensor *output = client->outputs.tensors;
    return (const float *)((const char *)output->data + output->byte_offset);
}

static void assert_refused(const Client *client, bool ran, const char *words)
{
    assert_false(ran);
    support_assert_contains(client->error.message, words);
}

static int64_t lowerings(const Client *client)
{
    return irscope_statistics(client->model).lowerings;
}

/* The weight has a name that the tools would take for a weight's. */
static const char dense[] = "graph(%p_fc_weight : Tensor, %x : Tensor):\n"
                            "  %w : Tensor = aten::neg(%p_fc_weight)\n"
                            "  %h : Tensor = aten::matmul(%x, %w)\n"
                            "  %y : Tensor = aten::abs(%h)\n"
                            "  return (%y)\n";
static const char doubler[] = "graph(%x : Tensor):\n"
                              "  %two : int = prim::Constant[value=2]()\n"
                              "  %y : Tensor = aten::mul(%x, %two)\n"
                              "  return (%y)\n";

static void fresh_tensors_of_growing_sizes_are_lowered_once(void **state)
{
    Client *client = *state;
    float weight[WIDTH] = {1, 2, 3, 4};
    open_model(
        client, dense,
        (IrscopeOptions){
            .constants = &(IrscopeConstant){"p_fc_weight", FLOATS(weight, WIDTH, 1).tensor}, 1});
    int64_t at_first = 0;
    for (int call = 0; call < 100; call++) {
        int batch = call % 2 ? 7 + call * 2000 : 5 + call;
        float *x = calloc((size_t)batch * WIDTH, sizeof *x);
        x[batch * WIDTH - 1] = (float)call;
        const float *y = RUN(client, FLOATS(x, batch, WIDTH));
        free(x);
        assert_true(y[0] == 0 && y[batch - 1] == (float)(4 * call));
        assert_ptr_equal(y, client->blocks[0]);
        assert_true(call ? lowerings(client) == at_first : lowerings(client) > 0);
        at_first = lowerings(client);
    }
}

/* Its outputs are a view at an offset that varies, a size, and tensors that are made of sizes. */
static void a_plan_fits_its_numbers_and_keeps_the_graphs_limits(void **state)
{
    Client *client = *state;
    open_model(client,
               "def forward(self, x: \"f32[s0]\", n: \"Sym(s1)\"):\n"
               "    k = torch.ops.aten.sym_size.int(x, 0)\n"
               "    y = torch.ops.aten.neg.default(x)\n"
               "    v = torch.ops.aten.as_strided.default(y, [2], [1], n)\n"
               "    t = torch.tensor([n, k])\n"
               "    u = torch.ops.aten.neg.default(t)\n"
               "    f = torch.ops.aten.mul.Tensor(t, 0.5)\n"
               "    return (v, u, k, f)\n\n"
               "Graph signature:\n    x: USER_INPUT\n    n: USER_INPUT\n"
               "Range constraints: {s0: VR[2, 12], s1: VR[2, 12]}\n",
               (IrscopeOptions){0});
    float x[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    int64_t at_first = 0;
    for (int n = 3; n < 10; n++) {
        assert_true(*RUN(client, FLOATS(x, n + 3), {IRSCOPE_INT, .integer = n}) == (float)-n);
        const int64_t *negated = client->outputs.tensors[1].data;
        assert_true(negated[0] == -n && negated[1] == -n - 3);
        assert_int_equal(*(int64_t *)client->outputs.tensors[2].data, n + 3);
        assert_true(*(float *)client->outputs.tensors[3].data == (float)n / 2);
        at_first = at_first ? at_first : lowerings(client);
    }
    assert_int_equal(lowerings(client), at_first);
    assert_refused(client, TRY(client, FLOATS(x, 13), {IRSCOPE_INT, .integer = 3}), "<= 12");
    assert_refused(client, TRY(client, FLOATS(x, 6), {IRSCOPE_INT, .integer = 5}), "outside");
}

static void a_size_that_goes_through_a_float_and_back_is_still_planned(void **state)
{
    Client *client = *state;
    open_model(client,
               "graph(%x : Tensor, %n : int):\n"
               "  %half : float = prim::Constant[value=0.5]()\n"
               "  %t : Tensor = prim::NumToTensor(%n)\n"
               "  %f : Tensor = aten::mul(%t, %half)\n"
               "  %k : int = aten::Int(%f)\n"
               "  %y : Tensor = aten::mul(%x, %k)\n  return (%y)\n",
               (IrscopeOptions){0});
    for (int n = 4; n < 8; n += 2) {
        assert_true(*RUN(client, FLOATS((float[]){2}, 1), {IRSCOPE_INT, .integer = n}) == (float)n);
        assert_true(irscope_statistics(client->model).was_planned);
    }
}

static void a_changed_weight_changes_the_result(void **state)
{
    Client *client = *state;
    open_model(client, dense, (IrscopeOptions){0});
    float weight[WIDTH] = {1, 2, 3, 4}, x[2 * WIDTH] = {1, 1, 1, 1};
    assert_true(*RUN(client, FLOATS(weight, WIDTH, 1), FLOATS(x, 2, WIDTH)) == 10);
    int64_t before = lowerings(client);
    weight[0] = 11;
    assert_true(*RUN(client, FLOATS(weight, WIDTH, 1), FLOATS(x, 2, WIDTH)) == 20);
    assert_int_equal(lowerings(client), before);
}

static void writes_are_made_and_overlaps_are_seen(void **state)
{
    Client *client = *state;
    const char *backends[] = {"interp", "llvm"};
    for (int i = 0; i < COUNT_OF(backends); i++) {
        open_model(client,
                   "graph(%a : Tensor, %b : Tensor):\n"
                   "  %before : Tensor = aten::neg(%b)\n"
                   "  %c : Tensor = aten::neg_(%a)\n"
                   "  %y : Tensor = aten::mul(%b, %before)\n"
                   "  return (%y, %c)\n",
                   (IrscopeOptions){.backend = backends[i]});
        float a[] = {1, 2, 3}, b[] = {5, 6};
        assert_true(*RUN(client, FLOATS(a, 2), FLOATS(b, 2)) == -25);
        assert_true(a[0] == -1 && a[1] == -2 && a[2] == 3);
        assert_ptr_equal(client->outputs.tensors[1].data, a);
        const float *y = RUN(client, FLOATS(a, 2), FLOATS(a + 1, 2));
        assert_true(y[0] == 4 && y[1] == -9 && a[0] == 1);
    }
    assert_true(irscope_statistics(client->model).was_planned);
}

static void no_plan_holds_what_the_data_decided(void **state)
{
    Client *client = *state;
    open_model(client,
               "graph(%x : Tensor):\n"
               "  %test : bool = aten::Bool(%x)\n"
               "  %y : Tensor = prim::If(%test)\n"
               "    block0():\n      %a : Tensor = aten::neg(%x)\n      -> (%a)\n"
               "    block1():\n      %b : Tensor = aten::exp(%x)\n      -> (%b)\n"
               "  return (%y)\n",
               (IrscopeOptions){0});
    assert_true(*RUN(client, FLOATS((float[]){3}, 1)) == -3);
    assert_true(*RUN(client, FLOATS((float[]){0}, 1)) == 1);
    assert_false(irscope_statistics(client->model).was_planned);
}

static void numbers_are_guarded_and_plans_are_bounded(void **state)
{
    Client *client = *state;
    open_model(client,
               "graph(%x : Tensor, %k : float):\n"
               "  %y : Tensor = aten::mul(%x, %k)\n  return (%y)\n",
               (IrscopeOptions){0});
    for (int k = 0; k < 600; k++)
        assert_true(*RUN(client, FLOATS((float[]){2}, 1), {IRSCOPE_INT, .integer = k % 300}) ==
                    (float)(k % 300 * 2));
    assert_int_equal(irscope_statistics(client->model).kernels, 1);
}

static void every_executor_settles_on_plans(void **state)
{
    Client *client = *state;
    const char *pipelines[] = {"v1.5", "v1.6", "jit", "pt2"};
    for (int i = 0; i < COUNT_OF(pipelines); i++) {
        open_model(client, dense,
                   (IrscopeOptions){pipelines[i], (const char *[]){"cpu_fusion=true", NULL}});
        int64_t settled = 0;
        for (int call = 0; call < 20; call++) {
            float x[3] = {(float)call};
            assert_true(*RUN(client, FLOATS((float[]){2}, 1, 1), FLOATS(x, 2 + call % 2, 1)) ==
                        2 * x[0]);
            settled = call < 10 ? lowerings(client) : settled;
        }
        assert_int_equal(lowerings(client), settled);
    }
}

static void an_output_may_be_the_next_input(void **state)
{
    Client *client = *state;
    open_model(client, doubler, (IrscopeOptions){0});
    float x[] = {1, 2};
    RUN(client, FLOATS(x, 2));
    for (int i = 0; i < 3; i++)
        assert_true(irscope_run(client->model,
                                &(IrscopeValue){IRSCOPE_TENSOR, .tensor = *client->outputs.tensors},
                                1, &client->outputs, &client->error));
    assert_true(first_output(client, true)[1] == 32);
}

static void bad_calls_are_refused_and_do_no_harm(void **state)
{
    Client *client = *state;
    open_model(client, dense, (IrscopeOptions){0});
    float data[WIDTH] = {1, 2, 3, 4};
    IrscopeValue good = FLOATS(data, 2, 2), bad = good;
    assert_refused(client, TRY(client, FLOATS(data, 4, 1), good), "aten::matmul");
    assert_int_equal(client->error.line, 3);
    assert_refused(client, TRY(client, good), "takes 2 inputs, but this call has 1");
    assert_refused(client, TRY(client, good, {IRSCOPE_NONE}), "%x, is declared Tensor");
    assert_refused(client, TRY(client, good, FLOATS(NULL, 2, 2)), "has no data");
    assert_refused(client, TRY(client, good, FLOATS(data, -2, 2)), "negative");
    bad.tensor.byte_offset = 2;
    assert_refused(client, TRY(client, good, bad), "not aligned");
    bad.tensor.dtype.code = kDLComplex;
    assert_refused(client, TRY(client, good, bad), "dtype");
    bad.tensor.device.device_type = kDLCUDA;
    assert_refused(client, TRY(client, good, bad), "host's memory");
    client->is_full = true;
    assert_refused(client, TRY(client, good, good), "not enough memory for an output");
    client->is_full = false;
    assert_true(*RUN(client, good, good) == 7);
}

static void bad_graphs_and_options_are_refused(void **state)
{
    Client *client = *state;
    IrscopeError *error = &client->error;
    assert_refused(client, irscope_compile("graph(%x : Tensor):\n  return (%y)\n", NULL, error),
                   "%y");
    assert_int_equal(error->line, 2);
    assert_refused(client, irscope_compile(doubler, &(IrscopeOptions){"nativ"}, error), "native");
    assert_refused(client,
                   irscope_compile(doubler, &(IrscopeOptions){.modules = "/nowhere"}, error),
                   "/nowhere/llvm.so");
    open_model(client,
               "class M(torch.nn.Module):\n    def forward(self, x: \"f32[2]\"):\n"
               "        y: \"f32[2]\" = torch.ops.aten.neg.default(x)\n        return (y,)\n",
               (IrscopeOptions){0});
    assert_refused(client, TRY(client, FLOATS((float[3]){0}, 3)), "was made for x.size(0) == 2");
    assert_refused(client, irscope_compile(doubler, &(IrscopeOptions){.cpu = "z80"}, error),
                   "'z80'");
}

/* The items of this list would take 48 GB, and none is read before there is room for them. */
static void no_memory_is_an_error(void **state)
{
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    Client *client = *state;
    open_model(client, doubler, (IrscopeOptions){.backend = "interp"});
    struct rlimit before;
    getrlimit(RLIMIT_AS, &before);
    setrlimit(RLIMIT_AS, &(struct rlimit){MIN((rlim_t)16 << 30, before.rlim_max), before.rlim_max});
    bool ran = TRY(client, {IRSCOPE_LIST, .count = 2000000000});
    setrlimit(RLIMIT_AS, &before);
    assert_refused(client, ran, "out of memory");
    assert_refused(client, TRY(client, FLOATS((float[]){1}, 1)), "can only be freed");
}

static void each_call_draws_anew_and_a_seed_repeats_it(void **state)
{
    Client *client = *state;
    const char *backends[] = {"interp", "llvm"};
    float x[1000] = {0}, first[1000];
    for (int i = 0; i < COUNT_OF(backends); i++) {
        open_model(client,
                   "graph(%x : Tensor):\n"
                   "  %y : Tensor = aten::rand_like(%x)\n"
                   "  return (%y)\n",
                   (IrscopeOptions){.backend = backends[i]});
        irscope_seed(client->model, 7);
        const float *y = RUN(client, FLOATS(x, 1000));
        if (i == 0)
            memcpy(first, y, sizeof first);
        assert_memory_equal(first, y, sizeof first);
        y = RUN(client, FLOATS(x, 1000));
        float covariance = 0;
        for (int j = 0; j < 1000; j++)
            covariance += (first[j] - 0.5F) * (y[j] - 0.5F) / 1000;
        assert_true(covariance > -0.009F && covariance < 0.009F); /* 3.4 standard errors */
        int64_t lowerings = irscope_statistics(client->model).lowerings;
        irscope_seed(client->model, 7);
        assert_memory_equal(first, RUN(client, FLOATS(x, 1000)), sizeof first);
        assert_int_equal(irscope_statistics(client->model).lowerings, lowerings);
    }
    assert_true(irscope_statistics(client->model).was_planned);
}

#define CLIENT_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(fresh_tensors_of_growing_sizes_are_lowered_once),
        CLIENT_TEST(a_plan_fits_its_numbers_and_keeps_the_graphs_limits),
        CLIENT_TEST(a_size_that_goes_through_a_float_and_back_is_still_planned),
        CLIENT_TEST(a_changed_weight_changes_the_result),
        CLIENT_TEST(writes_are_made_and_overlaps_are_seen),
        CLIENT_TEST(each_call_draws_anew_and_a_seed_repeats_it),
        CLIENT_TEST(no_plan_holds_what_the_data_decided),
        CLIENT_TEST(numbers_are_guarded_and_plans_are_bounded),
        CLIENT_TEST(every_executor_settles_on_plans),
        CLIENT_TEST(an_output_may_be_the_next_input),
        CLIENT_TEST(bad_calls_are_refused_and_do_no_harm),
        CLIENT_TEST(bad_graphs_and_options_are_refused),
        CLIENT_TEST(no_memory_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
