/* Indices, loops and dependencies against Inductor's own, and the table of values. */
#include "tests/unit/support.h"

#include "analysis/compile/trailer.h"
#include "analysis/inductor/index/dependency.h"
#include "analysis/inductor/index/symbols.h"
#include "analysis/inductor/index/values.h"
#include "ir/text/read.h"
#include "ir/text/size_text.h"

typedef struct {
    IndexScope scope;
    Size s0;
} Names;

static Size parse_index(Names *names, Slice text);

static SizeList parse_list(Names *names, const char *text)
{
    ShapeText list;
    Size sizes[RANK_LIMIT];
    shape_text_split(text, &list);
    assert_true(list.size_count >= 0);
    for (int i = 0; i < list.size_count; i++)
        sizes[i] = parse_index(names, list.sizes[i]);
    return size_list_copy(&names->scope, sizes, list.size_count);
}

/* d0, s0, or M[base, divisor, modulus] for ModularIndexing. */
static bool find_name(void *state, Slice name, Size *size)
{
    Names *names = state;
    if (*name.start == 'M') {
        const Size *parts = parse_list(names, name.start + 1).items;
        *size = index_modular(parts[0], parts[1], parts[2]);
    } else {
        *size = *name.start == 's' ? names->s0 : index_variable(&names->scope, name.start[1] - '0');
    }
    return true;
}

static Size parse_index(Names *names, Slice text)
{
    Size size;
    if (!size_parse_with(find_name, names, slice_trim(text), &size))
        fail_msg("cannot read %.*s", (int)text.length, text.start);
    return size;
}

/* `at` is before "index [sizes] |", and moves past it. */
static Dependency parse_access(Names *names, const char **at)
{
    const char *sizes = strstr(*at, " [");
    Dependency access = {.index = parse_index(names, slice_between(*at, sizes)),
                         .sizes = parse_list(names, sizes + 1)};
    *at = sizes + strcspn(sizes, "|\n") + 1;
    return access;
}

static bool agrees(Names *names, const char **at, Dependency found, int line)
{
    Dependency expected = parse_access(names, at);
    if (dependency_same_access(&found, &expected))
        return true;
    Buffer text = {0};
    dependency_print_access(&found, &text);
    buffer_puts(&text, " where Inductor has ");
    dependency_print_access(&expected, &text);
    print_error("indices.txt:%d: %s\n", line, text.data);
    buffer_free(&text);
    return false;
}

static void test_accesses_simplify_as_they_do_in_inductor(void **state)
{
    const Source *recorded = source_read(*state, "tests/indices.txt", &(Diagnostic){0});
    assert_non_null(recorded);
    Names names = {0};
    names.s0 = index_size_symbol(&names.scope, "s0", 7, AT_LEAST(2));
    int line = 0, faults = 0;
    for (const char *at = recorded->text; *at;) {
        Dependency built = parse_access(&names, &at), simple = dependency_simplify(&built);
        line++;
        bool same =
            agrees(&names, &at, simple, line) &&
            agrees(&names, &at, dependency_normalize(&names.scope, &simple), line) &&
            agrees(&names, &at, dependency_normalize_by_stride(&names.scope, &simple), line);
        faults += !same;
        at = strchr(at - 1, '\n') + 1;
    }
    index_scope_free(&names.scope);
    assert_true(line > 100);
    assert_int_equal(faults, 0);
}

/* The orders are those of pick_loop_order in PyTorch 2.16. */
static void test_loops_are_ordered_by_vote(void **state)
{
    (void)state;
    static const struct {
        int count;
        int64_t strides[15];
        int order[5];
    } cases[] = {{4, {0, 2, 0, 2, 0, 1, 0, 4, 1, 2, 0, 2}, {3, 2, 0, 1}},
                 {5, {0, 1, 1, 1, 4, 2, 1, 4, 4, 2, 0, 0, 4, 0, 2}, {1, 4, 0, 3, 2}},
                 {4, {1, 4, 4, 4, 1, 0, 4, 1, 1, 2, 0, 2}, {0, 3, 2, 1}},
                 {5, {2, 1, 0, 2, 4, 1, 2, 0, 4, 0, 4, 0, 2, 2, 4}, {3, 2, 1, 0, 4}}};
    const Size sizes[] = {{2}, {2}, {2}, {2}, {2}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int order[5] = {0};
        pick_loop_order(cases[i].strides, 3, (SizeList){sizes, cases[i].count}, order);
        assert_memory_equal(order, cases[i].order, sizeof order);
    }
}

static void test_what_is_known_holds_for_every_size(void **state)
{
    (void)state;
    IndexScope scope = {0};
    Size a = index_size_symbol(&scope, "s0", 64, AT_LEAST(2));
    Size b = index_size_symbol(&scope, "s1", 8, AT_LEAST(2));
    assert_true(size_known_lt(a, size_mul(a, b)));
    assert_false(size_known_le(b, a));
    assert_true(size_known_multiple(size_mul(size_of(12), a), size_of(4)));
    assert_false(size_known_multiple(a, size_of(4)));
    index_scope_free(&scope);
}

static const char symbolic_graph[] =
    "def forward(self, n: \"Sym(s7)\", x: \"f32[2*s7, s3][1, 2*s7]cpu\"):\n"
    "    var_mean = torch.ops.aten.var_mean.correction(x, [1])\n"
    "    getitem: \"f32[2*s7][1]cpu\" = var_mean[0]\n"
    "    half: \"f32[s7, s3][2, 2*s7]cpu\" = torch.ops.mine.halve.default(x)\n"
    "    both = torch.ops.aten.cat.default([half, half])\n"
    "    twice = n * 2\n"
    "    return (getitem, both, twice)\n";

static const char *spell_value(const Graph *graph, const ValueTable *table, const char *name)
{
    Datum datum = value_table_get(table, support_value(graph, name));
    Buffer text = {0};
    if (datum.kind == DATUM_INT)
        index_print(datum.integer, &text);
    for (int i = 0; datum.kind == DATUM_TENSOR && i < 2 * datum.tensor->rank; i++) {
        int rank = datum.tensor->rank;
        buffer_puts(&text, i == rank ? " / " : i ? ", " : "");
        index_print(i < rank ? datum.tensor->sizes[i] : datum.tensor->strides[i - rank], &text);
    }
    return context_take(graph->context, &text);
}

static void check_symbolic_graph(const Graph *graph)
{
    ValueTable table = {0};
    Call call = support_call(graph->context, "5, Float(10, 3, strides=[1, 10])");
    assert_true(value_table_fill(&table, graph, call.arguments, &(Diagnostic){0}));
    assert_string_equal(spell_value(graph, &table, "x"), "2*s7, s3 / 1, 2*s7");
    assert_string_equal(spell_value(graph, &table, "half"), "s7, s3 / 2, 2*s7");
    assert_string_equal(spell_value(graph, &table, "both"), "2*s7, s3 / s3, 1");
    assert_string_equal(spell_value(graph, &table, "twice"), "2*s7");
    assert_int_equal(value_table_get(&table, support_value(graph, "twice")).integer.value, 10);
    assert_int_equal(table.notes.count, 0);
    ValueId picked = support_value(graph, "getitem");
    assert_true(fx_is_getitem(graph, picked));
    assert_string_equal(fx_node_name(graph, value_node(graph, picked)), "var_mean");
    assert_int_equal(fx_value_user_count(graph, support_value(graph, "half")), 1);
    value_table_free(&table);
}

static void test_declared_symbols_and_names_survive_a_dump(void **state)
{
    Dump dump, again;
    Trailer trailer;
    Diagnostic diagnostic = {0};
    assert_true(fx_read(*state, support_source(*state, symbolic_graph), 1, &dump, &diagnostic));
    check_symbolic_graph(dump.graph);

    Buffer text = {0};
    buffer_puts(&text, support_print(dump.graph));
    trailer_print_origin(dump.graph, dump.front_end, &dump.signature, &text);
    const Source *printed = support_source(*state, context_take(*state, &text));
    assert_true(graph_read(*state, printed, 1, &again, &diagnostic));
    assert_true(trailer_read(&again, &trailer, &diagnostic));
    check_symbolic_graph(again.graph);
    trailer_free(&trailer);
    dump_free(&again);
    dump_free(&dump);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_accesses_simplify_as_they_do_in_inductor),
        cmocka_unit_test(test_loops_are_ordered_by_vote),
        cmocka_unit_test(test_what_is_known_holds_for_every_size),
        CONTEXT_TEST(test_declared_symbols_and_names_survive_a_dump),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
