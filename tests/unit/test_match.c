#include "analysis/diff/diff.h"
#include "tests/unit/compile.h"

enum { SEEDS = 300, INPUTS = 2, STEPS = 60, LAYER = 6, FEW = 4 };

/* A program of pure operators, from which texts with any names and order can be written. */
typedef struct {
    int op; /* negative once it is removed */
    int inputs[2];
    int alpha;
} Recipe;

typedef struct {
    Recipe steps[STEPS + 1]; /* the last is spare, for an edit to add */
    int result;
} Plan;

static const char *const operators[] = {"sub", "add", "relu", "tanh", "neg", "exp"};
enum { BINARY = 2, UNUSED_OP = 5 };

static int pick(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % bound);
}

/* Few operators and near inputs give many twins. Every other plan repeats one layer. */
static Plan random_plan(uint64_t *seed)
{
    Plan plan = {.steps[STEPS].op = -1, .result = STEPS - 1};
    bool layered = pick(seed, 2);
    for (int i = INPUTS; i < STEPS; i++) {
        Recipe *step = &plan.steps[i];
        *step = (Recipe){pick(seed, UNUSED_OP), .alpha = 1};
        bool repeats = layered && i >= INPUTS + LAYER;
        if (repeats)
            *step = plan.steps[i - LAYER];
        for (int j = 0; j < 2; j++)
            step->inputs[j] = repeats ? step->inputs[j] + LAYER : i - 1 - pick(seed, MIN(i, 3));
    }
    return plan;
}

static bool is_ready(const Recipe *step, const int *names)
{
    return step->op >= 0 && names[step->inputs[0]] &&
           (step->op >= BINARY || names[step->inputs[1]]);
}

/* In a random order, with random names. A step's scope is its number, which the diff ignores. */
static Graph *write_plan(Context *context, const Plan *plan, uint64_t *seed)
{
    int next = 1 + pick(seed, 1000), names[STEPS + 1] = {next, next + 1};
    Buffer text = {0};
    buffer_printf(&text, "graph(%%%d : Tensor, %%%d : Tensor):\n", names[0], names[1]);
    for (next += INPUTS;; next++) {
        int ready[STEPS + 1], count = 0;
        for (int i = INPUTS; i <= STEPS; i++) {
            if (!names[i] && is_ready(&plan->steps[i], names))
                ready[count++] = i;
        }
        if (count == 0)
            break;
        int chosen = ready[pick(seed, count)];
        const Recipe *step = &plan->steps[chosen];
        names[chosen] = next;
        buffer_printf(&text, "  %%k%d : int = prim::Constant[value=%d]()\n", next, step->alpha);
        buffer_printf(&text, "  %%%d : Tensor = aten::%s(%%%d", next, operators[step->op],
                      names[step->inputs[0]]);
        if (step->op < BINARY)
            buffer_printf(&text, ", %%%d, %%k%d", names[step->inputs[1]], next);
        buffer_printf(&text, "), scope: %d\n", chosen);
    }
    buffer_printf(&text, "  return (%%%d)\n", names[plan->result]);
    return support_read(context, context_take(context, &text));
}

static void redirect(Plan *plan, int from, int to)
{
    for (int i = INPUTS; i < STEPS; i++) {
        for (int j = 0; j < 2; j++) {
            if (plan->steps[i].inputs[j] == from)
                plan->steps[i].inputs[j] = to;
        }
    }
    if (plan->result == from)
        plan->result = to;
}

typedef enum {
    EDIT_OPERATOR,
    EDIT_CONSTANT,
    EDIT_INPUT,
    EDIT_SWAP,
    EDIT_ADD,
    EDIT_REMOVE,
    EDITS
} Edit;

static int depth_of(const Plan *plan, int step)
{
    int depth = 0;
    for (; step >= INPUTS; step = plan->steps[step].inputs[0])
        depth++;
    return depth;
}

/* False where the edit does not fit the step, or might only exchange twins. */
static bool apply_edit(Plan *plan, Edit edit, int place)
{
    Recipe *step = &plan->steps[place], old = *step;
    switch (edit) {
    case EDIT_OPERATOR:
        step->op = old.op < BINARY ? !old.op : UNUSED_OP;
        return true;
    case EDIT_CONSTANT:
        step->alpha = 2;
        return old.op < BINARY;
    case EDIT_INPUT:
        step->inputs[0] = 0;
        return old.inputs[0] != 0;
    case EDIT_SWAP:
        *step = (Recipe){old.op, {old.inputs[1], old.inputs[0]}, old.alpha};
        return old.op < BINARY && depth_of(plan, old.inputs[0]) != depth_of(plan, old.inputs[1]);
    case EDIT_ADD:
        redirect(plan, place, STEPS);
        plan->steps[STEPS] = (Recipe){UNUSED_OP, {place}};
        return true;
    default:
        redirect(plan, place, old.inputs[0]);
        step->op = -1;
        return old.op >= BINARY;
    }
}

static bool is_near(const Graph *graph, NodeId node, int place)
{
    const char *scope = graph_node(graph, node)->scope;
    return scope && labs(strtol(scope, NULL, 10) - place) <= (place == STEPS ? 0 : LAYER);
}

static void renaming_and_shuffling_are_no_change(void **state)
{
    for (uint64_t start = 0; start < SEEDS; start++) {
        uint64_t seed = start;
        Plan plan = random_plan(&seed);
        Graph *before = write_plan(*state, &plan, &seed), *after = write_plan(*state, &plan, &seed);
        Diff diff;
        diff_graphs(&diff, before, after, 0);
        if (!diff_is_empty(&diff))
            fail_msg("seed %d: %s", (int)start, diff.changes.items[0].message);
        diff_free(&diff);
        graph_free(before);
        graph_free(after);
    }
}

/* Steps that reach the result have a place in the structure. Others may have twins anywhere. */
static bool is_live(const Plan *plan, int place)
{
    bool live[STEPS] = {[STEPS - 1] = true};
    for (int i = STEPS - 1; i >= INPUTS; i--) {
        for (int j = 0; j < (plan->steps[i].op < BINARY ? 2 : 1); j++)
            live[plan->steps[i].inputs[j]] |= live[i];
    }
    return live[place];
}

static void one_edit_is_found_at_its_place(void **state)
{
    int tried[EDITS] = {0};
    for (uint64_t start = 0; start < (uint64_t)SEEDS * EDITS; start++) {
        uint64_t seed = start;
        Plan plan = random_plan(&seed), edited = plan;
        Edit edit = start % EDITS;
        int place = INPUTS + pick(&seed, STEPS - INPUTS);
        if (!is_live(&plan, place) || !apply_edit(&edited, edit, place))
            continue;
        tried[edit]++;
        Graph *before = write_plan(*state, &plan, &seed),
              *after = write_plan(*state, &edited, &seed);
        Diff diff;
        diff_graphs(&diff, before, after, 0);
        bool found = false;
        FOR_EACH (change, &diff.changes)
            found |= edit == EDIT_ADD ? is_near(after, change->nodes[AFTER], STEPS)
                                      : is_near(before, change->nodes[BEFORE], place);
        if (!found || diff.changes.count > FEW)
            fail_msg("seed %d, edit %d of step %d: %d changes", (int)start, edit, place,
                     diff.changes.count);
        diff_free(&diff);
        graph_free(before);
        graph_free(after);
    }
    for (int edit = 0; edit < EDITS; edit++)
        assert_true(tried[edit] >= 10);
}

/* What a reader is shown: a line for each first change, with its count. */
static const char *summarise(const Graph *before, const Graph *after, int shared_nodes)
{
    Diff diff;
    diff_graphs(&diff, before, after, shared_nodes);
    Buffer out = {0};
    FOR_EACH (change, &diff.group_changes) {
        if (change->count)
            buffer_printf(&out, "%dx %s\n", change->count, change->message);
    }
    FOR_EACH (change, &diff.changes) {
        if (change->count && !change->with_group)
            buffer_printf(&out, "%dx %s\n", change->count, change->message);
    }
    diff_free(&diff);
    return context_take(before->context, &out);
}

static void assert_diff(Context *context, const char *old, const char *new, const char *expected)
{
    Graph *before = support_read(context, old), *after = support_read(context, new);
    assert_string_equal(summarise(before, after, 0), expected);
    graph_free(before);
    graph_free(after);
}

#define GRAPH(body)                                                                     \
    "graph(%x : Tensor, %y : Tensor):\n  %one : int = prim::Constant[value=1]()\n" body \
    "  return (%r)\n"

static void swapped_operands_are_a_change(void **state)
{
    assert_diff(*state, GRAPH("  %r : Tensor = aten::sub(%x, %y, %one)\n"),
                GRAPH("  %r : Tensor = aten::sub(%y, %x, %one)\n"),
                "1x inputs 1 and 2 of aten::sub are swapped\n");
}

static void a_read_may_not_pass_a_write(void **state)
{
#define READ "  %r : Tensor = aten::neg(%x)\n"
#define WRITE "  %w : Tensor = aten::relu_(%x)\n"
    assert_diff(*state, GRAPH(READ WRITE), GRAPH(WRITE READ),
                "1x aten::relu_ now runs before aten::neg, and their order matters\n");
    assert_diff(*state, GRAPH(READ "   = prim::Print(%x)\n   = prim::Print(%y)\n"),
                GRAPH(READ "   = prim::Print(%y)\n   = prim::Print(%x)\n"),
                "1x prim::Print now runs before prim::Print, and their order matters\n");
}

static const char *write_layers(Context *context, const char *type, const char *middle)
{
    Buffer text = {0};
    buffer_printf(&text, "graph(%%h0 : %s):\n", type);
    for (int i = 0; i < 12; i++) {
        buffer_printf(&text, "  %%a%d : %s = aten::neg(%%h%d)\n", i, type, i);
        buffer_printf(&text, "  %%b%d : %s = aten::%s(%%a%d)\n", i, type, middle, i);
        buffer_printf(&text, "  %%h%d : %s = aten::mul(%%b%d, %%h%d)\n", i + 1, type, i, i);
    }
    buffer_puts(&text, "  return (%h12)\n");
    return context_take(context, &text);
}

static void repeats_are_counted(void **state)
{
    const char *layers = write_layers(*state, "Float(6)", "relu");
    assert_diff(*state, layers, write_layers(*state, "Float(6)", "tanh"),
                "12x aten::relu became aten::tanh\n");
    assert_diff(*state, layers, write_layers(*state, "Half(6)", "relu"),
                "37x the input of the graph is now Half(6), not Float(6)\n");
    assert_diff(*state, layers, write_layers(*state, "Float(*)", "relu"),
                "37x the input of the graph is now known as Float(*), not Float(6)\n");
}

static void a_group_stands_for_its_machinery(void **state)
{
    Fixture *fixture = *state;
    const char *text =
        GRAPH("  %p : Tensor = aten::mul(%x, %y)\n  %r : Tensor = aten::add(%p, %y, %one)\n");
    Graph *fused = fixture_compile(fixture, text, "Float(6, 8), Float(6, 8)", NULL, "guards");
    Graph *plain = support_read(fixture->context, text);
    for (int shared = 0; shared <= plain->nodes.count; shared += plain->nodes.count)
        assert_string_equal(summarise(plain, fused, shared),
                            "1x prim::TensorExprGroup_0 (mul, add) appeared\n");
    graph_free(plain);
}

static void a_group_says_what_it_lost(void **state)
{
#define GROUP "with prim::FusionGroup_0 = graph(%a : Tensor):\n  %b : Tensor = aten::neg(%a)\n"
    const char *whole = GRAPH("  %r : Tensor = prim::FusionGroup_0(%x)\n") GROUP
        "  %c : Tensor = aten::exp(%b)\n  return (%c)\n";
    const char *part =
        GRAPH("  %g : Tensor = prim::FusionGroup_0(%x)\n  %r : Tensor = aten::exp(%g)\n") GROUP
        "  return (%b)\n";
    assert_diff(*state, whole, part, "1x prim::FusionGroup_0 (neg, exp) lost exp\n");
    const char *missing = GRAPH("  %r : Tensor = prim::FusionGroup_0(%x)\n");
    assert_diff(*state, missing, missing, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(renaming_and_shuffling_are_no_change),
        CONTEXT_TEST(one_edit_is_found_at_its_place),
        CONTEXT_TEST(swapped_operands_are_a_change),
        CONTEXT_TEST(a_read_may_not_pass_a_write),
        CONTEXT_TEST(repeats_are_counted),
        FIXTURE_TEST(a_group_stands_for_its_machinery),
        CONTEXT_TEST(a_group_says_what_it_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
