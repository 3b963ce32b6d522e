/* The search goes back from the second product to the first. */
#include "analysis/inductor/rewrite/attention_form.h"

#include "ir/element.h"

typedef struct {
    Rewriter *r;
    const Graph *graph;
    AttentionForm *form;
    ValueId at; /* as far back as it has come */
    int step_count;
    bool has_scale; /* between `at` and the softmax */
} Search;

static void expect_users(Search *s, ValueId value, int count)
{
    if (fx_value_user_count(s->graph, value) != count)
        s->form->shared = value;
}

/* Steps back from a value that one operator should take, if an operator of that name gives it. */
static bool pass_over(Search *s, const char *name)
{
    NodeId node = value_node(s->graph, s->at);
    if (!node_is_op(s->graph, node, name))
        return false;
    expect_users(s, s->at, 1);
    s->at = node_input(s->graph, node, 0);
    return true;
}

static int pass_casts(Search *s)
{
    int count = 0;
    while (pass_over(s, "convert_element_type"))
        count++;
    return count;
}

static Feed pass_feed(Search *s)
{
    ValueId x = 0;
    if (value_matches(s->graph, s->at, "reshape(clone(expand(%)))", &x) ||
        value_matches(s->graph, s->at, "reshape(expand(%))", &x)) {
        bool is_copied = value_matches(s->graph, s->at, "reshape(clone())");
        expect_users(s, s->at, 1);
        s->at = x;
        return is_copied ? FEED_COPIED : FEED_VIEWED;
    }
    return pass_over(s, "expand") ? FEED_OTHER : FEED_DIRECT;
}

static bool pass_softmax(Search *s)
{
    ValueId powers = 0, x = 0, dims = 0, summed = 0;
    if (!value_matches(s->graph, s->at, "div(%, sum(%, %, 1))", &powers, &powers, &summed) ||
        !value_matches(s->graph, powers, "exp(sub(%, amax(%, %, 1), 1))", &x, &x, &dims))
        return false;
    int last = rewriter_tensor(s->r, x)->rank - 1;
    if (rewriter_dim(s->r, dims, x) != last || rewriter_dim(s->r, summed, x) != last)
        return false;
    expect_users(s, s->at, 1);
    expect_users(s, powers, 2);
    s->at = x;
    return true;
}

/* A constant, or a tensor of no dimensions that holds one. Else NaN. */
static double number_of(const Graph *graph, ValueId value)
{
    ValueId held = 0;
    if (!value_matches(graph, value, "full(_, %)", &held) &&
        !value_matches(graph, value, "scalar_tensor(%)", &held))
        held = value;
    Datum number = value_constant(graph, held);
    return datum_is_number(number) ? datum_real(number) : NAN;
}

static bool is_lone_full(const Search *s, ValueId value)
{
    return value_matches(s->graph, value, "full()") && rewriter_tensor(s->r, value)->rank == 0 &&
           fx_value_user_count(s->graph, value) == 1;
}

/* Whether it is the first product, after a few operators. */
static bool leads_to_product(const Graph *graph, ValueId value, int depth)
{
    NodeId node = value_node(graph, value);
    if (node_kind(graph, node) == ATEN_BMM)
        return true;
    if (depth == 0 || !(node_is_op(graph, node, "reshape") || node_is_pointwise(graph, node)))
        return false;
    FOR_EACH_INPUT (input, graph, node) {
        if (value_is_tensor(graph, input) && leads_to_product(graph, input, depth - 1))
            return true;
    }
    return false;
}

static char read_scale(Search *s, ValueId factor, bool divides)
{
    double number = number_of(s->graph, factor);
    s->form->call.scale *= divides ? 1 / number : number;
    s->form->is_callable &= isnormal(number);
    s->has_scale = true;
    if (!value_is_tensor(s->graph, factor) && isnormal(number))
        return divides ? '/' : '*';
    return divides && is_lone_full(s, factor) ? 't' : 's';
}

static char read_choice(Search *s, ValueId mask, ValueId fill, bool hides)
{
    /* Below this, the exponential of a score is zero in any dtype. */
    static const double hidden = -1e4;
    HandAttention *call = &s->form->call;
    double number = number_of(s->graph, fill);
    s->form->is_callable &= !call->mask && number <= hidden && call->scale > 0;
    call->mask = mask;
    call->mask_hides = hides;
    if (!is_lone_full(s, fill))
        return 'w';
    if (!hides) {
        Dtype dtype = rewriter_tensor(s->r, fill)->dtype;
        return element_is_supported(dtype) && dtype_is_floating(dtype) &&
                       number == -element_largest(dtype)
                   ? 'c'
                   : 'w';
    }
    ValueId flags = 0;
    return number == -INFINITY && fx_value_user_count(s->graph, mask) == 1 &&
                   value_matches(s->graph, mask, "expand(reshape(eq(%, 0)))", &flags) &&
                   rewriter_tensor(s->r, flags)->rank == 2
               ? 'h'
               : 'w';
}

/* Gives its letter, or 0 if nothing more was done to the scores. */
static char pass_step(Search *s)
{
    const Graph *graph = s->graph;
    NodeId node = value_node(graph, s->at);
    ValueId a = 0, b = 0, mask = 0;
    bool adds = node_matches(graph, node, "add(%, %, 1)", &a, &b);
    if (!adds && !node_matches(graph, node, "where(%, %, %)", &mask, &a, &b) &&
        !node_matches(graph, node, "mul(%, %)", &a, &b) &&
        !(node_input_count(graph, node) == 2 && node_matches(graph, node, "div(%, %)", &a, &b)))
        return 0;
    bool is_first = node_kind(graph, node) == ATEN_DIV || leads_to_product(graph, a, STEP_LIMIT);
    ValueId other = is_first ? b : a;
    s->form->is_callable &= rewriter_same_sizes(s->r, s->at, is_first ? a : b);
    s->at = is_first ? a : b;
    if (mask)
        return read_choice(s, mask, other, !is_first);
    if (adds) {
        s->form->is_callable &=
            !s->form->call.bias && !s->has_scale && value_is_tensor(graph, other);
        s->form->call.bias = other;
        return is_first ? '+' : 'r';
    }
    char letter = read_scale(s, other, node_kind(graph, node) == ATEN_DIV);
    return is_first ? letter : 's';
}

static void note_step(Search *s, char letter)
{
    memmove(s->form->steps + 1, s->form->steps, (size_t)s->step_count++);
    s->form->steps[0] = letter;
}

static Casts casts_of(int before, int after)
{
    static const Casts rounds[] = {CASTS_AFTER, CASTS_ROUND, CASTS_DOWN_ROUND, CASTS_TWICE_ROUND};
    if (after == 1 && before < COUNT_OF(rounds))
        return rounds[before];
    return before || after ? CASTS_OTHER : CASTS_NONE;
}

/* From the weights to the first product's result. */
static bool pass_scores(Search *s)
{
    int after = pass_casts(s);
    if (!pass_softmax(s))
        return false;
    int before = 0, users = 2; /* the softmax takes its input twice */
    for (; node_kind(s->graph, value_node(s->graph, s->at)) != ATEN_BMM; users = 1) {
        ValueId value = s->at;
        NodeId node = value_node(s->graph, value);
        char letter = 0;
        if (node_is_op(s->graph, node, "convert_element_type")) {
            before += s->step_count ? STEP_LIMIT : 1; /* one among the steps fits no pattern */
            s->at = node_input(s->graph, node, 0);
        } else if (node_is_op(s->graph, node, "reshape")) {
            s->at = node_input(s->graph, node, 0);
            s->form->has_folded_weights |= rewriter_tensor(s->r, value)->rank == 3;
        } else if (s->step_count < STEP_LIMIT && (letter = pass_step(s))) {
            note_step(s, letter);
        } else {
            return false;
        }
        expect_users(s, value, users);
    }
    expect_users(s, s->at, users);
    s->form->casts = casts_of(before, after);
    return true;
}

static bool permutes_as(const Search *s, ValueId value, int first)
{
    ValueId dims = 0;
    Datum order = value_matches(s->graph, value, "permute(_, %)", &dims)
                      ? value_constant(s->graph, dims)
                      : (Datum){0};
    if (order.kind != DATUM_LIST || order.list->count < 3)
        return false;
    int rank = order.list->count, swapped = first < 0 ? rank + first : first;
    for (int d = 0; d < rank; d++) {
        if (order.list->items[d].integer.value != d + (d == swapped) - (d == swapped + 1))
            return false;
    }
    return true;
}

static void read_factors(Search *s, NodeId first, NodeId last, Feed weights)
{
    AttentionForm *form = s->form;
    HandAttention *call = &form->call;
    ValueId *factors[] = {&call->query, &call->key, &call->value};
    Feed feeds = 0;
    for (int i = 0; i < COUNT_OF(factors); i++) {
        s->at = i < 2 ? node_input(s->graph, first, i) : node_input(s->graph, last, 1);
        feeds |= pass_feed(s);
        *factors[i] = s->at;
    }
    form->feed = feeds == (FEED_VIEWED | FEED_COPIED) ? FEED_MIXED
                 : feeds & (feeds - 1)                ? FEED_OTHER
                                                      : feeds;
    if (weights != (form->feed == FEED_DIRECT ? FEED_DIRECT : FEED_VIEWED))
        form->feed = FEED_OTHER;

    s->at = call->key;
    call->key_is_transposed = !permutes_as(s, call->key, -2) || !pass_over(s, "permute");
    call->key = s->at;

    ValueId q = 0, divisor = 0;
    if (!s->has_scale && value_matches(s->graph, call->query, "div(%, %)", &q, &divisor) &&
        !value_is_tensor(s->graph, divisor) && permutes_as(s, q, 1) && form->feed == FEED_COPIED &&
        fx_value_user_count(s->graph, call->query) == 1) {
        read_scale(s, divisor, true);
        note_step(s, 'q');
        call->query = q;
    }
    form->has_split_heads = permutes_as(s, call->query, 1) && permutes_as(s, call->key, 1) &&
                            permutes_as(s, call->value, 1) &&
                            fx_value_user_count(s->graph, call->query) == 1;
    form->shares_permutes = fx_value_user_count(s->graph, call->key) > 1 ||
                            fx_value_user_count(s->graph, call->value) > 1;
}

/* The program has views of its own for the factors, and unfolds the scores to mask them. */
static void unfold_factors(Search *s)
{
    AttentionForm *form = s->form;
    ValueId *factors[] = {&form->call.query, &form->call.key, &form->call.value}, whole[3] = {0};
    for (int i = 0; i < COUNT_OF(factors); i++) {
        if (!value_matches(s->graph, *factors[i], "reshape(%)", &whole[i]) ||
            fx_value_user_count(s->graph, *factors[i]) != 1 ||
            rewriter_tensor(s->r, whole[i])->rank != 4) {
            form->feed = FEED_OTHER;
            form->is_callable = false;
            return;
        }
    }
    for (int i = 0; i < COUNT_OF(factors); i++)
        *factors[i] = whole[i];
    form->feed = FEED_FOLDED;
}

bool attention_read(Rewriter *r, NodeId product, AttentionForm *form)
{
    const Graph *graph = r->graph;
    if (node_kind(graph, product) != ATEN_BMM || node_input_count(graph, product) != 2)
        return false;
    *form = (AttentionForm){{.result = node_output(graph, product, 0), .scale = 1},
                            .is_callable = true};
    Search s = {r, graph, form, node_input(graph, product, 0)};
    Feed weights = pass_feed(&s);
    if (!pass_scores(&s))
        return false;
    read_factors(&s, value_node(graph, s.at), product, weights);
    if (form->has_folded_weights)
        unfold_factors(&s);

    HandAttention *call = &form->call;
    const Tensor *query = rewriter_tensor(r, call->query);
    if (query->rank > 3) {
        NodeId unfolds = value_only_user(graph, call->result);
        if (!unfolds || !node_is_op(graph, unfolds, "reshape"))
            return false;
        call->result = node_output(graph, unfolds, 0);
    }
    const Tensor *key = rewriter_tensor(r, call->key), *value = rewriter_tensor(r, call->value);
    const Tensor *result = rewriter_tensor(r, call->result);
    form->is_callable &= !form->shared && key->rank == query->rank && value->rank == query->rank &&
                         result->rank == query->rank && value->dtype == query->dtype;
    for (int d = 0; form->is_callable && d < query->rank - 1; d++)
        form->is_callable = size_same(query->sizes[d], result->sizes[d]);
    return true;
}
