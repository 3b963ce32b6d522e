/* A kernel that is lowered with symbols must be, in every other call that meets its guards, the
 * very kernel that lowering for that call gives. */
#include "tests/unit/compile.h"

#include "codegen/loops/print.h"
#include "codegen/loops/symbols.h"
#include "codegen/lower/lower.h"

typedef struct {
    const char *call; /* in which A and B stand for sizes */
    const char *body; /* lines of FX on x and y, the last of which makes r */
} Case;

static const Case cases[] = {
    {"Float(A, B), Float(B)", "t = x + y; r = torch.tanh(t)"},
    {"Float(A, B), Float(B, A)", "t = y.t(); r = x * t"},
    {"Float(A, B), Float(B)", "t = x * y; u = t.reshape(-1); r = u.exp()"},
    {"Float(A, B), Float(B)", "t = x * y; u = t.t(); v = u.reshape(-1); r = v.exp()"},
    {"Float(A, B), Float(B)", "t = x * y; u = t.view(-1); v = u[slice(0, 4, 1)]; r = v.exp()"},
    {"Float(A, B), Float(B)", "t = x * y; u = t.view(-1); v = u[slice(0, 13, 6)]; r = v.exp()"},
    {"Float(A, 6), Float(A, B)", "t = torch.cat([x, y], 1); r = t.neg()"},
    {"Float(A, B), Float(B)",
     "t = x[slice(1, None, None)]; u = x[slice(None, -1, None)]; r = t - u"},
    {"Float(A, B), Float(B)",
     "t = x * y; u = torch.ops.aten.slice.Tensor(t, 1, 1, 600, 2); r = u.neg()"},
    {"Float(A, B), Float(B)", "t = torch.roll(x, [3], [1]); r = torch.flip(t, [0])"},
    {"Float(A, B), Float(B)", "t = torch.nn.functional.pad(x, [2, 1]); r = t.neg()"},
    {"Float(A, B), Float(B)", "t = x.repeat(2, 3); r = t.neg()"},
    {"Float(A, B), Float(B)", "t = x + y; r = torch.softmax(t, 1)"},
    {"Float(A, B), Float(B)", "t = x + y; r = t.sum([0])"},
    {"Float(A, B), Float(B)", "r = x.mean()"},
    {"Float(A, B), Float(B)", "t = x + y; r = torch.cumsum(t, 1)"},
    {"Float(A, B), Long(4)", "r = torch.index_select(x, 0, y)"},
    {"Float(A, B), Float(B)", "n = x.size(0); t = x * n; r = t + y"},
    {"Float(A, B, 8), Float(8, 8)", "t = torch.matmul(x, y); r = t.relu()"},
    {"Double(A, B), Double(B, 3)", "r = torch.mm(x, y)"},
    {"Float(A, 2, B, 8), Float(1)",
     "r = torch.nn.functional.scaled_dot_product_attention(x, x, x)"},
    {"Float(A, 4, B, 6), Float(4, 4, 3, 3)",
     "t = torch.conv2d(x, y, None, [1, 1], [1, 1]); r = t.relu()"},
    {"Float(2, 3, A, B), Float(1)", "r = torch.max_pool2d(x, [3, 3], [2, 2], [1, 1])"},
    {"Float(2, 3, A, B), Float(1)", "r = torch.nn.functional.adaptive_avg_pool2d(x, [2, 3])"},
    {"Float(2, 3, A, B), Float(1)", "r = torch.ops.aten.upsample_nearest2d.default(x, [12, 8])"},
    {"Float(2, 8, A, B), Float(1)", "t = torch.pixel_shuffle(x, 2); r = t.neg()"},
};

static const int sizes[] = {1, 2, 3, 5, 6, 7, 12, 640, 20000};
enum { CALL_COUNT = COUNT_OF(sizes) * COUNT_OF(sizes) };

/* One call, followed with symbols. */
typedef struct {
    const char *text;
    LowerOptions options;
    SizeScope scope;
    Collector collector;
    const Datum *given, *traced;
    VEC(Kernel) kernels;
    const char *work;
} Followed;

static HookResult enter(Evaluator *evaluator, NodeId node)
{
    collector_enter(&((Followed *)evaluator->hooks.state)->collector, evaluator, node);
    return HOOK_DECLINED;
}

static bool leave(Evaluator *evaluator, NodeId node)
{
    Followed *followed = evaluator->hooks.state;
    KernelOps ops;
    Kernel kernel;
    if (!collector_leave(&followed->collector, evaluator, node, &ops))
        return true;
    bool has_kernel = kernel_lower(&ops, followed->options, &kernel, evaluator->diagnostic);
    if (has_kernel)
        vec_push(&followed->kernels, kernel);
    return has_kernel;
}

/* All that running them would go by, with sizes as numbers. */
static const char *describe_work(Context *context, const Followed *followed)
{
    Buffer text = {0};
    FOR_EACH (kernel, &followed->kernels) {
        kernel_print_workload(kernel, &text);
        FOR_EACH (buffer, &kernel->buffers)
            buffer_printf(&text, " +%lld", (long long)buffer->byte_offset.value);
        FOR_EACH (parameter, &kernel->parameters) {
            if (!parameter->size)
                datum_print(parameter->value, &text);
        }
        FOR_EACH (nest, &kernel->nests) {
            Tactics tactics = nest->tactics;
            /* The width on a CPU goes by whether an extent is a parameter, which its value hides.
             */
            buffer_printf(&text, " %d %d %d %d %d %d", kernel->is_for_gpu ? tactics.width : 0,
                          nest->work.value >= PARALLEL_WORK, tactics.is_tiled, tactics.is_split,
                          tactics.has_long_indices,
                          nest->routine ? (int)nest->routine->tactics.method : -1);
        }
    }
    return context_take(context, &text);
}

static void follow(Fixture *fixture, Followed *followed)
{
    followed->given = support_call(fixture->context, followed->text).arguments;
    followed->traced = call_with_symbols(&followed->scope.arena, &followed->scope, fixture->graph,
                                         followed->given, false);
    Evaluator evaluator = {fixture->graph, &fixture->diagnostic, .hooks = {followed, enter, leave}};
    if (!eval_graph(&evaluator, followed->traced))
        fail_msg("%s: %s", followed->text, fixture->diagnostic.message);
    followed->work = describe_work(fixture->context, followed);
    evaluator_free(&evaluator);
    collector_free(&followed->collector);
}

/* As ir/size.h says to. */
static bool admits(const Followed *followed, const Datum *given, int64_t *values)
{
    bool fits = true;
    for (int checks = 0; checks < 2; checks++) {
        for (int i = 0; i < 2; i++) {
            const Tensor *then = followed->traced[i].tensor, *now = given[i].tensor;
            for (int d = 0; d < then->rank; d++) {
                size_bind(then->sizes[d], now->sizes[d].value, values);
                size_bind(then->strides[d], now->strides[d].value, values);
                fits &= !checks || (size_at(then->sizes[d], values) == now->sizes[d].value &&
                                    size_at(then->strides[d], values) == now->strides[d].value);
            }
        }
        fits &= checks || size_scope_admits(&followed->scope, values);
    }
    return fits;
}

static void resize(Size *size, const int64_t *values)
{
    size->value = size_at(*size, values);
}

static void resize_nest(Nest *nest, const int64_t *values)
{
    FOR_EACH (loop, &nest->loops)
        resize(&loop->extent, values);
    FOR_EACH (step, &nest->steps) {
        resize(&step->index.offset, values);
        for (int i = 0; i < step->index.count; i++)
            resize(&step->index.terms[i].stride, values);
    }
    resize(&nest->work, values);
    for (int role = 0; nest->routine && role < OPERAND_COUNT; role++) {
        for (int d = 0; d < nest->operands[role].rank; d++) {
            resize(&nest->operands[role].sizes[d], values);
            resize(&nest->operands[role].strides[d], values);
        }
    }
    if (nest->routine)
        nest_settle_routine(nest);
}

static void resize_kernel(Kernel *kernel, const int64_t *values)
{
    FOR_EACH (nest, &kernel->nests)
        resize_nest(nest, values);
    FOR_EACH (buffer, &kernel->buffers)
        resize(&buffer->byte_offset, values);
    FOR_EACH (parameter, &kernel->parameters) {
        if (parameter->value.kind == DATUM_INT)
            resize(&parameter->value.integer, values);
    }
}

static const char *call_text(Context *context, const char *pattern, int a, int b)
{
    Buffer text = {0};
    for (const char *at = pattern; *at; at++) {
        if (*at == 'A' || *at == 'B')
            buffer_int(&text, *at == 'A' ? a : b);
        else
            buffer_putc(&text, *at);
    }
    return context_take(context, &text);
}

static const char *graph_text(Context *context, const char *body)
{
    Buffer text = {0};
    buffer_puts(&text, "def forward(self, x, y):\n    ");
    for (const char *at = body; *at; at++)
        buffer_printf(&text, *at == ';' ? "\n   " : "%c", *at);
    buffer_puts(&text, ";  x = None\n    return (r,)\n");
    return context_take(context, &text);
}

/* How many times one call's kernels served another. */
static int check_pairs(Context *context, const Case *tried, Followed *calls)
{
    int served = 0;
    for (Followed *first = calls; first < calls + CALL_COUNT; first++) {
        int64_t *values = NEW(int64_t, first->scope.expressions.count);
        for (const Followed *later = calls; later < calls + CALL_COUNT; later++) {
            if (!admits(first, later->given, values)) {
                assert_ptr_not_equal(first, later);
                continue;
            }
            FOR_EACH (kernel, &first->kernels)
                resize_kernel(kernel, values);
            const char *work = describe_work(context, first);
            if (strcmp(work, later->work) != 0)
                fail_msg("%s: %s admits %s, but gives\n%s\nin place of\n%s", tried->body,
                         first->text, later->text, work, later->work);
            served += first != later;
        }
        free(values);
    }
    return served;
}

static void check_cases(Fixture *fixture, LowerOptions options)
{
    Context *context = fixture->context;
    for (const Case *tried = cases; tried < cases + COUNT_OF(cases); tried++) {
        fixture_compile_under(fixture, "native", graph_text(context, tried->body),
                              call_text(context, tried->call, 12, 10), NULL, "fusion");
        Followed *calls = NEW(Followed, CALL_COUNT);
        for (int i = 0; i < CALL_COUNT; i++) {
            int a = sizes[i / COUNT_OF(sizes)], b = sizes[i % COUNT_OF(sizes)];
            calls[i] = (Followed){call_text(context, tried->call, a, b), options};
            follow(fixture, &calls[i]);
        }
        int served = check_pairs(context, tried, calls);
        if (served < CALL_COUNT / 2)
            fail_msg("%s: the guards admit only %d pairs of calls", tried->body, served);
        for (int i = 0; i < CALL_COUNT; i++) {
            FOR_EACH (kernel, &calls[i].kernels)
                kernel_free(kernel);
            vec_free(&calls[i].kernels);
            size_scope_free(&calls[i].scope);
        }
        free(calls);
    }
}

static void test_guards_cover_all_that_shapes_a_cpu_kernel(void **state)
{
    check_cases(*state, (LowerOptions){.has_library = true});
}

static void test_guards_cover_all_that_shapes_a_gpu_kernel(void **state)
{
    check_cases(*state, (LowerOptions){.has_library = true, .is_for_gpu = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_guards_cover_all_that_shapes_a_cpu_kernel),
        FIXTURE_TEST(test_guards_cover_all_that_shapes_a_gpu_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
