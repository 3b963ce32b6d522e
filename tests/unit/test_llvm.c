/* Compiled kernels against the interpreter, on random groups drawn from the operator table, and
 * the inlined functions against the C library. IRSCOPE_PROGRAMS=N tries more groups. */
#include "tests/unit/support.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "codegen/reference/data.h"
#include "codegen/runtime/runner.h"

enum { INPUT_COUNT = 4, NODE_COUNT = 10, PROGRAM_COUNT = 60 };

static const Backend *backend_or_skip(void)
{
    Diagnostic diagnostic = {0};
    const Backend *backend = backend_load(NULL, &diagnostic);
    if (!backend) {
        support_assert_contains(diagnostic.message, "is not built");
        skip();
    }
    return backend;
}

typedef struct {
    Context *context;
    unsigned short random[3];
    Datum arguments[INPUT_COUNT + 1]; /* the last is a float, %s */
    Buffer body;
    int name_count;
    StringList exact; /* values that both sides compute to the same bits, and others may use */
    StringList results;
} Generator;

static int below(Generator *generator, int limit)
{
    return (int)(nrand48(generator->random) % limit);
}

#define PICK(generator, array) (array)[below(generator, COUNT_OF(array))]

static Dtype random_dtype(Generator *generator)
{
    static const Dtype dtypes[] = {DTYPE_FLOAT, DTYPE_FLOAT,    DTYPE_FLOAT, DTYPE_DOUBLE,
                                   DTYPE_HALF,  DTYPE_BFLOAT16, DTYPE_LONG,  DTYPE_INT,
                                   DTYPE_SHORT, DTYPE_CHAR,     DTYPE_BYTE,  DTYPE_BOOL};
    return PICK(generator, dtypes);
}

static void give_bytes(Context *context, const Tensor *tensor)
{
    size_t size = tensor_span(tensor);
    *tensor->storage = (Storage){arena_alloc(&context->arena, size + 1), size, true};
}

/* One that broadcasts to `sizes`, in any order in memory, and perhaps with gaps. */
static Tensor *random_input(Generator *generator, int rank, const Size *sizes)
{
    static const double edges[] = {0, -0.0, 1, -1, 0.5, 2.5, 100, -100, NAN, INFINITY, -INFINITY};
    int dropped = below(generator, 4) ? 0 : below(generator, rank + 1), order[RANK_LIMIT] = {0};
    Tensor *tensor = tensor_new(&generator->context->arena, random_dtype(generator), rank - dropped,
                                sizes + dropped);
    bool shuffles = below(generator, 3) == 0;
    for (int i = 0; i < tensor->rank; i++) {
        int other = shuffles ? below(generator, i + 1) : i;
        order[i] = order[other];
        order[other] = tensor->rank - 1 - i;
        if (below(generator, 6) == 0)
            tensor->sizes[i] = size_of(1);
    }
    tensor_set_layout(tensor, order);
    for (int d = 0, gap = below(generator, 5) ? 1 : 3; d < tensor->rank; d++)
        tensor->strides[d].value *= gap;
    give_bytes(generator->context, tensor);
    for (size_t at = 0; at < tensor->storage->size / (size_t)dtype_size(tensor->dtype); at++) {
        double real =
            below(generator, 5) ? 8 * erand48(generator->random) - 4 : PICK(generator, edges);
        element_store(tensor->dtype, tensor->storage->bytes, (int64_t)at, datum_float(real));
    }
    return tensor;
}

static const char *define(Generator *generator, const char *type, const char *call)
{
    const char *name = context_printf(generator->context, "%%v%d", generator->name_count++);
    buffer_printf(&generator->body, "  %s : %s = %s\n", name, type, call);
    return name;
}

static const char *constant(Generator *generator, const char *type, const char *text)
{
    return define(generator, type,
                  text ? context_printf(generator->context, "prim::Constant[value=%s]()", text)
                       : "prim::Constant()");
}

static const char *some_tensor(Generator *generator)
{
    return generator->exact.items[below(generator, generator->exact.count)];
}

static const char *random_argument(Generator *generator, const Parameter *parameter)
{
    static const char *const integers[] = {"2", "3", "1", "-2"}, *const reals[] = {"0.5", "-1.7"};
    static const char *const texts[] = {"\"tanh\"", "\"floor\"", "\"trunc\"", "\"none\""};
    uint32_t accepts = parameter->accepts;
    if (accepts & 1U << TYPE_NONE && below(generator, 3) == 0)
        return constant(generator, "NoneType", NULL);
    if (accepts & 1U << TYPE_TENSOR && (!(accepts & 1U << TYPE_INT) || below(generator, 3)))
        return some_tensor(generator);
    if (accepts & 1U << TYPE_STRING)
        return constant(generator, "str", PICK(generator, texts));
    if (accepts & 1U << TYPE_FLOAT && below(generator, 2))
        return below(generator, 3) ? constant(generator, "float", PICK(generator, reals)) : "%s";
    return accepts & 1U << TYPE_INT ? constant(generator, "int", PICK(generator, integers))
                                    : constant(generator, "bool", "0");
}

static bool is_exact(const Formula *formula)
{
    bool exact = formula->op < FORMULA_POW || formula->op == FORMULA_SQRT;
    for (int i = 0; i < formula_op_arity(formula->op); i++)
        exact &= is_exact(formula->operands[i]);
    return exact;
}

static const char *random_pointwise(Generator *generator, bool *exact)
{
    const OpRow *row;
    do
        row = &operator_table[below(generator, operator_table_count)];
    while (row->rule != RULE_POINTWISE || !row->formula);
    Buffer call = {0};
    buffer_printf(&call, "aten::%.*s", (int)strcspn(row->schema, "("), row->schema);
    const Overload *overload = operator_named(generator->context, call.data)->overloads;
    while (overload->row != row)
        overload++;
    /* IEEE leaves the sign of a NaN open, so copysign is given only NaNs that were loaded. */
    bool reads_signs = overload->formula->op == FORMULA_COPYSIGN;
    for (int i = 0; i < overload->parameter_count; i++)
        buffer_printf(&call, "%s%s", i ? ", " : "(",
                      reads_signs && i ? "%s"
                                       : random_argument(generator, &overload->parameters[i]));
    buffer_putc(&call, ')');
    *exact = is_exact(overload->formula);
    return define(generator, "Tensor", context_take(generator->context, &call));
}

static const char *random_node(Generator *generator, bool *exact)
{
    static const char *const dimensions[] = {"0", "-1", "1"};
    Context *context = generator->context;
    const char *a = some_tensor(generator), *b = some_tensor(generator), *call;
    const char *along = PICK(generator, dimensions), *dim = constant(generator, "int", along);
    *exact = true;
    switch (below(generator, 12)) {
    case 0:
        call = context_printf(context, "aten::type_as(%s, %s)", a, b);
        break;
    case 1:
        call = context_printf(context, "aten::unsqueeze(%s, %s)", a, dim);
        break;
    case 2:
        call = context_printf(context, "prim::ListConstruct(%s, %s)", a, b);
        call =
            context_printf(context, "aten::cat(%s, %s)", define(generator, "Tensor[]", call), dim);
        break;
    case 3:
        call = context_printf(context, "prim::ConstantChunk[chunks=2, dim=%s](%s)", along, a);
        return define(generator,
                      context_printf(context, "Tensor, %%w%d : Tensor", generator->name_count),
                      call);
    default:
        return random_pointwise(generator, exact);
    }
    return define(generator, "Tensor", call);
}

static Graph *build_graph(const Generator *generator)
{
    static const char inputs[] = "%a : Tensor, %b : Tensor, %c : Tensor, %d : Tensor, %s : float";
    Buffer outputs = {0}, results = {0}, text = {0};
    FOR_EACH (result, &generator->results) {
        buffer_printf(&outputs, "%s%s : Tensor", outputs.length ? ", " : "", *result);
        buffer_printf(&results, "%s%s", results.length ? ", " : "", *result);
    }
    buffer_printf(&text,
                  "graph(%s):\n  %s = prim::TensorExprGroup_0(%%a, %%b, %%c, %%d, %%s)\n"
                  "  return (%s)\nwith prim::TensorExprGroup_0 = graph(%s):\n%s  return (%s)\n",
                  inputs, outputs.data, results.data, inputs, generator->body.data, results.data);
    buffer_free(&outputs);
    buffer_free(&results);
    return support_read(generator->context, context_take(generator->context, &text));
}

static bool is_valid(const Generator *generator)
{
    Graph *graph = build_graph(generator);
    Runner runner = {graph};
    Diagnostic diagnostic = {0};
    bool valid = runner_run(&runner, generator->arguments, &diagnostic);
    runner_free(&runner);
    graph_free(graph);
    return valid;
}

/* Nodes are drawn blindly, and dropped if their shapes or dtypes do not fit. */
static void generate(Generator *generator)
{
    static const int lengths[] = {1, 2, 2, 3, 4, 5, 8, 17, 34};
    Size sizes[3];
    int rank = below(generator, 4);
    for (int d = 0; d < rank; d++)
        sizes[d] = size_of(below(generator, 30) ? PICK(generator, lengths) : 0);
    for (int i = 0; i < INPUT_COUNT; i++) {
        generator->arguments[i] = datum_tensor(random_input(generator, rank, sizes));
        vec_push(&generator->exact, context_printf(generator->context, "%%%c", 'a' + i));
    }
    generator->arguments[INPUT_COUNT] = datum_float(0.3);
    while (generator->results.count < NODE_COUNT) {
        size_t length = generator->body.length;
        bool exact;
        vec_push(&generator->results, random_node(generator, &exact));
        if (!is_valid(generator)) {
            generator->results.count--;
            buffer_truncate(&generator->body, length);
        } else if (exact) {
            const char *name = vec_last(&generator->results);
            const char *twin = context_printf(generator->context, "%%w%s", name + 2);
            vec_push(&generator->exact, name);
            if (strstr(generator->body.data + length, twin)) /* a chunk's second half */
                vec_push(&generator->exact, twin);
        }
    }
}

static void run(Runner *runner, const Datum *arguments, TensorList *outputs)
{
    Diagnostic diagnostic = {0};
    if (!runner_run(runner, arguments, &diagnostic) ||
        !runner_outputs(runner, outputs, &diagnostic))
        fail_msg("%s\n%s", diagnostic.message, support_print(runner->graph));
}

static void assert_same_results(const Graph *graph, const Datum *arguments)
{
    Machine machine = {backend_or_skip()};
    Runner reference = {graph}, compiled = {graph, .machine = &machine};
    TensorList wanted = {0}, got = {0};
    run(&reference, arguments, &wanted);
    run(&compiled, arguments, &got);
    assert_in_range(machine.statistics.kernels, 0, 1); /* there is none if every result is empty */
    assert_int_equal(compiled.interpreted.count, 0);
    assert_int_equal(got.count, wanted.count);
    for (int i = 0; i < got.count; i++) {
        Buffer report = {0};
        if (data_agree(got.items[i], wanted.items[i], &report))
            continue;
        buffer_puts(&report, "\ncalled with ");
        call_print(&(Call){block_parameter_count(graph, graph->root), arguments}, &report);
        fputs(support_print(graph), stderr);
        fail_msg("output %d: %s", i, report.data);
    }
    vec_free(&wanted);
    vec_free(&got);
    runner_free(&reference);
    runner_free(&compiled);
    machine_free(&machine);
}

static void random_groups_agree_with_the_interpreter(void **state)
{
    backend_or_skip();
    const char *asked = getenv("IRSCOPE_PROGRAMS");
    for (long seed = 0; seed < (asked ? strtol(asked, NULL, 10) : PROGRAM_COUNT); seed++) {
        Generator generator = {*state, {1, (unsigned short)seed, (unsigned short)(seed * 40503)}};
        generate(&generator);
        Graph *graph = build_graph(&generator);
        assert_same_results(graph, generator.arguments);
        graph_free(graph);
        buffer_free(&generator.body);
        vec_free(&generator.exact);
        vec_free(&generator.results);
    }
}

static Graph *group_of(Context *context, const char *call)
{
    return support_read(
        context,
        context_printf(context,
                       "graph(%%x : Tensor, %%y : Tensor):\n"
                       "  %%r : Tensor = prim::TensorExprGroup_0(%%x, %%y)\n  return (%%r)\n"
                       "with prim::TensorExprGroup_0 = graph(%%x : Tensor, %%y : Tensor):\n"
                       "  %%r : Tensor = aten::%s\n  return (%%r)\n",
                       call));
}

static void threads_cover_every_element(void **state)
{
    static const char *const calls[] = {"Float(100003), Float(1)", "Float(301, 333), Float(333)",
                                        "Float(3, 40001), Float(3, 1)"};
    backend_or_skip();
    Graph *graph = group_of(*state, "mul(%x, %y)");
    for (int i = 0; i < COUNT_OF(calls); i++) {
        Call call = support_call(*state, calls[i]);
        for (int k = 0; k < call.count; k++) {
            give_bytes(*state, call.arguments[k].tensor);
            data_randomise(call.arguments[k].tensor, (uint64_t)k, calls[i]);
        }
        assert_same_results(graph, call.arguments);
    }
    graph_free(graph);
}

static void a_failed_guard_takes_the_fallback(void **state)
{
    static const char text[] =
        "graph(%x : Tensor):\n"
        "  %checked : Tensor, %ok : bool = prim::TypeCheck[types=[Float(2, 2)]](%x)\n"
        "  %r : Tensor = prim::If(%ok)\n"
        "    block0():\n"
        "      %fast : Tensor = prim::TensorExprGroup_0(%checked)\n"
        "      -> (%fast)\n"
        "    block1():\n"
        "      %f : Function = prim::Constant[name=\"fallback_function\", fallback=1]()\n"
        "      %results : (Tensor) = prim::CallFunction(%f, %x)\n"
        "      %slow : Tensor = prim::TupleUnpack(%results)\n"
        "      -> (%slow)\n"
        "  %s : Tensor = prim::TensorExprGroup_1(%r)\n"
        "  return (%s)\n"
        "with prim::TensorExprGroup_0 = graph(%a : Tensor):\n"
        "  %b : Tensor = aten::ones_like(%a)\n  return (%b)\n"
        "with prim::TensorExprGroup_1 = graph(%c : Tensor):\n"
        "  %d : Tensor = aten::matmul(%c, %c)\n  return (%d)\n";
    Machine machine = {backend_or_skip()};
    Graph *graph = support_read(*state, text);
    Runner runner = {graph, .machine = &machine};
    for (int size = 2; size <= 3; size++) {
        Call call = support_call(*state, context_printf(*state, "Float(%d, %d)", size, size));
        give_bytes(*state, call.arguments[0].tensor);
        TensorList outputs = {0};
        run(&runner, call.arguments, &outputs);
        assert_true(element_load(DTYPE_FLOAT, tensor_bytes(outputs.items[0]), 3).real == size);
        assert_int_equal(runner.interpreted.count, 0);
        vec_free(&outputs);
    }
    runner_free(&runner);
    machine_free(&machine);
    graph_free(graph);
}

/* Over Floats spread evenly among all of them, with the infinities and some NaNs. */
static void assert_accurate(Context *context, const char *call, double (*function)(double),
                            double error)
{
    Machine machine = {backend_or_skip()};
    const Datum *arguments = support_call(context, "Float(262144), Float(1)").arguments;
    give_bytes(context, arguments[0].tensor);
    give_bytes(context, arguments[1].tensor);
    char *inputs = tensor_bytes(arguments[0].tensor);
    for (uint32_t i = 0; i < 262144; i++)
        memcpy(inputs + sizeof i * i, &(uint32_t){i << 14 | i % 2 * 4321}, sizeof i);
    Graph *graph = group_of(context, call);
    Runner runner = {graph, .machine = &machine};
    TensorList outputs = {0};
    run(&runner, arguments, &outputs);
    for (int i = 0; i < 262144; i++) {
        double x = element_load(DTYPE_FLOAT, inputs, i).real, wanted = (float)function(x);
        double got = element_load(DTYPE_FLOAT, tensor_bytes(outputs.items[0]), i).real;
        double slack = isinf(x) || isinf(wanted) ? 0 : error * fabs(wanted) + FLT_TRUE_MIN;
        bool is_bounded = function == exp || fabs(got) <= 1;
        if (isnan(wanted) ? !isnan(got)
                          : got != wanted && !(fabs(got - wanted) <= slack && is_bounded))
            fail_msg("%s of %a is %a, not %a", call, x, got, wanted);
    }
    vec_free(&outputs);
    runner_free(&runner);
    machine_free(&machine);
    graph_free(graph);
}

static void inlined_functions_are_accurate(void **state)
{
    assert_accurate(*state, "exp(%x)", exp, 4 * FLT_EPSILON);
    assert_accurate(*state, "tanh(%x)", tanh, 4 * FLT_EPSILON);
    assert_accurate(*state, "erf(%x)", erf, 4 * FLT_EPSILON);
}

static void fast_math_keeps_to_its_stated_error(void **state)
{
    assert_accurate(*state, "exp[approximate=1](%x)", exp, 1e-4);
    assert_accurate(*state, "tanh[approximate=1](%x)", tanh, 1e-4);
    assert_accurate(*state, "erf[approximate=1](%x)", erf, 1e-4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(random_groups_agree_with_the_interpreter),
        CONTEXT_TEST(threads_cover_every_element),
        CONTEXT_TEST(a_failed_guard_takes_the_fallback),
        CONTEXT_TEST(inlined_functions_are_accurate),
        CONTEXT_TEST(fast_math_keeps_to_its_stated_error),
    };
    return cmocka_run_group_tests_name("llvm", tests, NULL, NULL);
}
