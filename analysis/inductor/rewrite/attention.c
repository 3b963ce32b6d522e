/* Which ways of writing attention Inductor turns into one call, and why another is none of them. */
#include "analysis/inductor/decompose/trace.h"
#include "analysis/inductor/rewrite/attention_form.h"

typedef enum {
    NEEDS_SPLIT_HEADS = 1 << 0,
    SHARES_PERMUTES = 1 << 1, /* the permuted keys and values may be wanted too, for a cache */
    ONLY_HALF = 1 << 2,
    ONLY_CPU = 1 << 3,
    TAKES_ANY_FLOAT = 1 << 4, /* Float on a GPU too, without TF32 */
    COPIES_FACTORS = 1 << 5,
    IS_RECENT = 1 << 6,
} PatternFlags;

#define EITHER (FEED_VIEWED | FEED_COPIED)
#define USUAL (CASTS_NONE | CASTS_ROUND)
#define CACHING (NEEDS_SPLIT_HEADS | SHARES_PERMUTES)

/* The first that fits is taken. The numbers are those of Inductor's _sfdp_pattern functions. */
static const struct Pattern {
    const char *steps;
    Feed feeds;
    Casts casts;
    PatternFlags flags;
} patterns[] = {
    {"/", FEED_VIEWED, USUAL},                                      /* 1, 3 */
    {"*", FEED_VIEWED, USUAL},                                      /* 2, 4 */
    {"/+", FEED_VIEWED, USUAL},                                     /* 5, 6 */
    {"q", FEED_COPIED, CASTS_ROUND, NEEDS_SPLIT_HEADS | ONLY_HALF}, /* 9, 10 */
    {"/", FEED_COPIED, USUAL, NEEDS_SPLIT_HEADS},                   /* 7, 8, 11, 12 */
    {"", FEED_DIRECT, USUAL},                                       /* 13 */
    {"/+", FEED_COPIED, USUAL, NEEDS_SPLIT_HEADS},                  /* 14 */
    {"/h", FEED_COPIED, USUAL, NEEDS_SPLIT_HEADS},                  /* 15, 17 */
    {"/+", EITHER, CASTS_AFTER, NEEDS_SPLIT_HEADS | ONLY_CPU},      /* 16 */
    {"tc", EITHER, USUAL, CACHING},                                 /* 18 */
    {"tc+", FEED_VIEWED, CASTS_NONE | CASTS_AFTER},                 /* 19 */
    {"qh", FEED_COPIED, USUAL, NEEDS_SPLIT_HEADS},                  /* 20 */
    {"+", EITHER, CASTS_NONE | CASTS_DOWN_ROUND, CACHING},          /* 21, 22 */
    {"", EITHER, CASTS_NONE | CASTS_TWICE_ROUND, CACHING},          /* 23 */
    {"+", FEED_FOLDED, CASTS_NONE, TAKES_ANY_FLOAT},                /* 24 */
    {"+", FEED_FOLDED, CASTS_AFTER, ONLY_HALF},                     /* 24 */
    {"+", EITHER, CASTS_ROUND, CACHING | ONLY_CPU},                 /* 25, 26 */
    {"", EITHER, CASTS_ROUND, CACHING | ONLY_CPU},                  /* 27 */
    {"*", FEED_COPIED, USUAL, COPIES_FACTORS},                      /* 28 */
    {"*+", EITHER, USUAL, NEEDS_SPLIT_HEADS | IS_RECENT},           /* 31 */
};

/* The checks of one pattern, in the order in which they are made. */
typedef enum {
    CHECK_STEPS,
    CHECK_FEED,
    CHECK_HEADS,
    CHECK_CASTS,
    CHECK_DEVICE,
    CHECK_PASSED
} Check;

typedef struct {
    Check reached;
    Verdict verdict;
} Outcome;

static Verdict refuse_steps(const AttentionForm *form)
{
    const HandAttention *call = &form->call;
    if (strchr(form->steps, 's'))
        return refuse(REASON_NON_CONSTANT_ARGUMENT,
                      "its scores are scaled by something other than a plain number after them", 0);
    if (call->mask)
        return refuse(REASON_UNSUPPORTED_OP,
                      "its mask {value} is applied by masked_fill or where, in a form that no "
                      "pattern has",
                      call->mask);
    if (strchr(form->steps, 'r'))
        return refuse(REASON_UNSUPPORTED_OP,
                      "it adds the scores to the mask {value}, and the patterns add the mask to "
                      "the scores",
                      call->bias);
    return refuse(REASON_UNSUPPORTED_OP, "no pattern scales and masks the scores in this order", 0);
}

static Verdict refuse_feed(const AttentionForm *form)
{
    const char *why =
        form->feed == FEED_MIXED
            ? "matmul has to copy some of the queries, keys and values and not others, and each "
              "pattern has all copied or none"
        : form->feed == FEED_COPIED
            ? "matmul has to copy the queries, keys and values, and the pattern with this scaling "
              "and mask has no copies"
        : form->feed == FEED_VIEWED
            ? "the pattern with this scaling and mask wants heads that were just split off by "
              "permute(0, 2, 1, 3)"
            : "the pattern with this scaling and mask wants matmul on tensors of four dimensions";
    return refuse(REASON_UNSUPPORTED_OP, why, 0);
}

static bool takes_bias(Rewriter *r, const HandAttention *call)
{
    const Tensor *bias = rewriter_tensor(r, call->bias), *query = rewriter_tensor(r, call->query);
    return bias->rank > 0 && (bias->dtype == query->dtype || bias->dtype == DTYPE_FLOAT);
}

static Outcome check(Rewriter *r, const AttentionForm *form, const struct Pattern *pattern)
{
    const HandAttention *call = &form->call;
    Dtype dtype = rewriter_tensor(r, call->query)->dtype;
    bool is_on_gpu = rewriter_is_on_gpu(r, call->query);
    if (strcmp(pattern->steps, form->steps) != 0)
        return (Outcome){CHECK_STEPS, refuse_steps(form)};
    if (!(pattern->feeds & form->feed))
        return (Outcome){CHECK_FEED, refuse_feed(form)};
    if (pattern->flags & NEEDS_SPLIT_HEADS && !form->has_split_heads)
        return (Outcome){CHECK_HEADS,
                         refuse(REASON_UNSUPPORTED_OP,
                                "the pattern with this scaling and mask wants queries, keys and "
                                "values that come straight from permute(0, 2, 1, 3)",
                                0)};
    if (pattern->flags & NEEDS_SPLIT_HEADS && form->shares_permutes &&
        !(pattern->flags & SHARES_PERMUTES))
        return (Outcome){CHECK_HEADS, refuse(REASON_SEVERAL_USERS,
                                             "its keys or values are also used elsewhere", 0)};
    if (!(pattern->casts & form->casts) || (pattern->flags & ONLY_HALF && dtype != DTYPE_HALF) ||
        (call->bias && !takes_bias(r, call)))
        return (Outcome){CHECK_CASTS,
                         refuse(REASON_DTYPE,
                                "no pattern has its casts and its mask's dtype, for queries that "
                                "are {type}",
                                call->query)};
    Verdict verdict = allow();
    if (pattern->flags & ONLY_CPU && is_on_gpu) {
        verdict = refuse(REASON_DEVICE, "its pattern is used only on the CPU", 0);
    } else if (pattern->flags & IS_RECENT && !r->config.fuses_multiplied_masked_attention) {
        verdict =
            refuse(REASON_UNSUPPORTED_OP,
                   "this release has no pattern that multiplies the scores and adds a mask", 0);
    } else if (is_on_gpu && dtype == DTYPE_FLOAT && !r->config.allow_tf32 &&
               !(pattern->flags & TAKES_ANY_FLOAT)) {
        verdict = refuse(REASON_DTYPE, "it is in float32 on a GPU, and TF32 is not allowed", 0);
        verdict.setting = "allow_tf32=true";
    }
    return (Outcome){verdict_allows(verdict) ? CHECK_PASSED : CHECK_DEVICE, verdict};
}

static NodeId last_user(const Graph *graph, ValueId value)
{
    IdList users = {0};
    fx_value_users(graph, value, &users);
    NodeId last = users.count ? vec_last(&users) : 0;
    vec_free(&users);
    return last;
}

/* The refusal is that of the pattern which came nearest. */
static Verdict find_pattern(Rewriter *r, const AttentionForm *form, const struct Pattern **found)
{
    if (form->shared) {
        NodeId user = last_user(r->graph, form->shared);
        return refuse(REASON_SEVERAL_USERS,
                      node_kind(r->graph, user) == PRIM_RETURN
                          ? "{value}, between its two products, is also returned"
                          : "{value}, between its two products, is also used elsewhere",
                      form->shared);
    }
    Outcome nearest = check(r, form, *found = patterns);
    for (int i = 1; i < COUNT_OF(patterns) && nearest.reached != CHECK_PASSED; i++) {
        Outcome outcome = check(r, form, *found = &patterns[i]);
        nearest = outcome.reached > nearest.reached ? outcome : nearest;
    }
    if (nearest.reached >= CHECK_DEVICE && form->call.key_is_transposed)
        return refuse(REASON_UNSUPPORTED_OP,
                      "its keys are not transposed by a transpose(-2, -1) of their own", 0);
    if (nearest.reached == CHECK_PASSED && !form->is_callable)
        return refuse(REASON_UNSUPPORTED_OP, "its queries are broadcast to the result's sizes", 0);
    return nearest.verdict;
}

static ValueId emit_mask(Rewriter *r, const HandAttention *call)
{
    const Tensor *query = rewriter_tensor(r, call->query);
    ValueId keeps = call->mask_hides ? EMIT(r, "logical_not", call->mask) : call->mask;
    if (!call->bias)
        return keeps ? keeps : emit_constant(r, datum_none());
    ValueId bias = emit_cast(r, call->bias, query->dtype);
    return keeps ? EMIT(r, "where", keeps, bias,
                        emit_scalar_tensor(r, emit_constant(r, datum_float(-INFINITY)),
                                           query->dtype, query->device))
                 : bias;
}

static ValueId emit_transposed(Rewriter *r, ValueId tensor)
{
    int rank = rewriter_tensor(r, tensor)->rank;
    Size order[RANK_LIMIT];
    for (int d = 0; d < rank; d++)
        order[d] = size_of(d + (d == rank - 2) - (d == rank - 1));
    return EMIT(r, "permute", tensor, emit_sizes(r, order, rank));
}

static void replace(Rewriter *r, NodeId product, const HandAttention *call, bool copies)
{
    r->builder = (Builder){r->graph, value_node(r->graph, call->result), product};
    bool lacks_heads = rewriter_tensor(r, call->query)->rank == 3;
    ValueId factors[] = {call->query,
                         call->key_is_transposed ? emit_transposed(r, call->key) : call->key,
                         call->value};
    for (int i = 0; i < COUNT_OF(factors); i++) {
        const Tensor *factor = rewriter_tensor(r, factors[i]);
        if (copies ? !tensor_is_contiguous(factor)
                   : call->key_is_transposed && factor->strides[factor->rank - 1].value != 1)
            factors[i] = EMIT(r, "clone", factors[i], emit_int(r, 0));
        if (lacks_heads)
            factors[i] = EMIT(r, "unsqueeze", factors[i], emit_int(r, 0));
    }
    ValueId mask = emit_mask(r, call), dropout = emit_constant(r, datum_float(0));
    ValueId is_causal = emit_constant(r, datum_bool(false));
    ValueId result = EMIT(r, "scaled_dot_product_attention", factors[0], factors[1], factors[2],
                          mask, dropout, is_causal, emit_constant(r, datum_float(call->scale)));
    compilation_report(r->compilation, product,
                       "it becomes one attention, with the softmax and the product before it");
    rewriter_replace(r, call->result,
                     lacks_heads ? EMIT(r, "squeeze", result, emit_int(r, 0)) : result, NULL);
}

static void visit(Rewriter *r, NodeId node)
{
    AttentionForm form;
    const struct Pattern *pattern = NULL;
    if (!attention_read(r, node, &form))
        return;
    Verdict verdict = find_pattern(r, &form, &pattern);
    if (verdict_allows(verdict) && form.feed == FEED_DIRECT &&
        rewriter_is_on_gpu(r, form.call.query) &&
        size_same(rewriter_tensor(r, form.call.query)->sizes[0], size_of(1)))
        verdict =
            refuse(REASON_UNSUPPORTED_OP, "its batch is one matrix, so each bmm becomes an mm", 0);
    if (verdict_allows(verdict))
        replace(r, node, &form.call, pattern->flags & COPIES_FACTORS);
    else
        compilation_remark(r->compilation, node, 0, verdict);
}

bool pass_sfdp_patterns(Compilation *compilation)
{
    Rewriter r;
    int node_count = compilation->graph->nodes.count;
    rewriter_begin(&r, compilation);
    if (r.config.pattern_matcher && !compilation_is_past_joint_passes(compilation))
        rewriter_walk(&r, visit);
    if (r.graph->nodes.count > node_count)
        rewriter_call_pass(&r, decompose_attention);
    return rewriter_end(&r);
}

bool remark_refuses_attention(const Compilation *compilation, const Remark *remark)
{
    return !verdict_allows(remark->verdict) && remark->step < compilation->schedule.count &&
           compilation->schedule.steps[remark->step].pass->run == pass_sfdp_patterns;
}

bool attention_call_instead(Compilation *compilation, const IdList *products, HandAttention *first)
{
    Rewriter r;
    bool is_done = true;
    rewriter_begin(&r, compilation);
    for (int i = 0; is_done && i < products->count; i++) {
        AttentionForm form;
        is_done = attention_read(&r, products->items[i], &form) && form.is_callable;
        if (is_done && i == 0)
            *first = form.call;
        if (is_done)
            replace(&r, products->items[i], &form.call, false);
    }
    rewriter_call_pass(&r, decompose_attention);
    is_done &= rewriter_end(&r);
    graph_name_values(compilation->graph);
    return is_done;
}
