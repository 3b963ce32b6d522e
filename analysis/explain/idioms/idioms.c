/* The idioms. Each has a program in tests/advice/fusions.txt, on which PyTorch itself tries it.
 */
#include "analysis/explain/idioms/idiom.h"
#include "analysis/graph/effects.h"

enum { CHAIN_LIMIT = 16 }; /* of nodes that a search passes through */

static const Tensor *result_of(const Matcher *matcher, NodeId node)
{
    return matcher_tensor(matcher, node_output(matcher->graph, node, 0));
}

static bool writes_later(const Matcher *matcher, NodeId node)
{
    const int *before = matcher->writes_before.items;
    return before[block_tail(matcher->graph, matcher->graph->root)] > before[node];
}

/* Complex numbers */

/* view_as_real refuses a tensor whose conjugation is pending. */
static bool is_plain_complex(const Matcher *matcher, ValueId value)
{
    const Graph *graph = matcher->graph;
    const Tensor *tensor = matcher_tensor(matcher, value);
    for (int i = 0; i < CHAIN_LIMIT; i++) {
        NodeId maker = value_node(graph, value);
        if (node_is_named(graph, maker, "conj|_conj|H|mH|adjoint"))
            return false;
        if (graph_node(graph, maker)->op->flags & OP_VIEW && node_input_count(graph, maker))
            value = node_input(graph, maker, 0);
    }
    return tensor && dtype_class(tensor->dtype) == CLASS_COMPLEX;
}

/* Adds the line that names the two parts of a factor. */
static bool split_factor(const Matcher *matcher, Match *match, NodeId product, int side,
                         Buffer *out)
{
    static const char *const forms[2][5] = {
        {"view_as_complex(x)", "a, b = x.unbind(-1)", "polar(r, t)",
         "a, b = r * t.cos(), r * t.sin()", "a, b = torch.view_as_real(x).unbind(-1)"},
        {"view_as_complex(y)", "c, d = y.unbind(-1)", "polar(s, u)",
         "c, d = s * u.cos(), s * u.sin()", "c, d = torch.view_as_real(y).unbind(-1)"}};
    const Graph *graph = matcher->graph;
    ValueId factor = node_input(graph, product, side);
    if (!is_plain_complex(matcher, factor))
        return false;
    int form = 0;
    while (form < 4 && !match_pattern(matcher, match, value_node(graph, factor), forms[side][form]))
        form += 2;
    if (form == 4)
        match_bind(matcher, match, side ? "y" : "x", product, side);
    buffer_printf(out, "%s\n", forms[side][MIN(form + 1, 4)]);
    return true;
}

static bool refine_complex_product(const Matcher *matcher, Match *match)
{
    const Graph *graph = matcher->graph;
    NodeId product = match->root, next = value_only_user(graph, node_output(graph, product, 0));
    Buffer text = {0};
    bool fits = split_factor(matcher, match, product, 0, &text) &&
                split_factor(matcher, match, product, 1, &text);
    bool ends_real = node_is_named(graph, next, "view_as_real");
    if (fits && ends_real)
        vec_push(&match->nodes, match->root = match->spoken = next);
    buffer_printf(&text, ends_real ? "%s" : "torch.view_as_complex(%s)", match->python);
    match->python = fits ? context_string(graph->context, text.data) : NULL;
    buffer_free(&text);
    return fits;
}

static bool takes_complex(const Matcher *matcher, Match *match)
{
    return is_plain_complex(matcher, match_operand(match, "z")->variable.value);
}

/* Sorts */

/* How many of the first items along `dim` a user of a sort's result takes; or 0. */
static int64_t count_taken(const Matcher *matcher, NodeId user, int dim, int rank)
{
    const Graph *graph = matcher->graph;
    int64_t along = 0, first = 0, end = 0;
    if (!node_is_named(graph, user, "slice|select") ||
        !value_constant_int(graph, node_input(graph, user, 1), &along) ||
        (along + rank) % rank != dim)
        return 0;
    bool has_first = value_constant_int(graph, node_input(graph, user, 2), &first);
    if (node_is_named(graph, user, "select"))
        return has_first && first >= 0 ? first + 1 : 0;
    has_first |= value_constant(graph, node_input(graph, user, 2)).kind == DATUM_NONE;
    return has_first && first >= 0 && value_constant_int(graph, node_input(graph, user, 3), &end)
               ? MAX(end, 0)
               : 0;
}

/* The slices that follow stay as they are. */
static bool refine_sort(const Matcher *matcher, Match *match)
{
    const Graph *graph = matcher->graph;
    NodeId sort = match->root, widest = 0;
    const Tensor *sorted = result_of(matcher, sort);
    int place = node_input_count(graph, sort) - 2;
    int64_t dim = 0, descends = 0, count = 0;
    const Tensor *keys = match_tensor(matcher, match, "x");
    if (place < 1 || !keys || !sorted->rank || keys->dtype == DTYPE_BOOL ||
        !value_constant_int(graph, node_input(graph, sort, place), &dim) ||
        !value_constant_int(graph, node_input(graph, sort, place + 1), &descends))
        return false;
    FOR_EACH_OUTPUT (result, graph, sort) {
        FOR_EACH_USE (use, graph, result) {
            int64_t taken = count_taken(matcher, use_user(graph, use),
                                        (int)(dim + sorted->rank) % sorted->rank, sorted->rank);
            if (!taken || taken >= tensor_extent(sorted, (int)dim))
                return false;
            match->needs_judgement |= count && taken != count;
            widest = taken > count ? use_user(graph, use) : widest;
            count = MAX(count, taken);
        }
    }
    match_bind(matcher, match, "dim", sort, place);
    match_bind(matcher, match, "k", widest, 3)->variable =
        (SnippetVariable){"k", 0, datum_int(count)};
    match_bind(matcher, match, "descending", sort, place + 1);
    bool is_one = count == 1 && node_is_named(graph, widest, "select");
    if (is_one)
        match->advice = "take the one element that is used, and do not sort";
    match->python = context_printf(graph->context, "x.%s%s",
                                   !is_one    ? "topk(k, dim, largest=descending)"
                                   : descends ? "max(dim, keepdim=True)"
                                              : "min(dim, keepdim=True)",
                                   node_is_named(graph, sort, "argsort") ? ".indices" : "");
    /* Only a stable sort promises an order, but among integers some order is sure to matter. */
    bool has_ties = !dtype_is_floating(keys->dtype) ||
                    (place == 2 && value_is_number(graph, node_input(graph, sort, 1), 1));
    ValueId places = node_output(graph, sort, node_output_count(graph, sort) - 1);
    if (is_one && !descends && dtype_is_floating(keys->dtype))
        match->caveat = "min gives a NaN if there is one, whereas a sort puts it last";
    else if (has_ties && value_use_count(graph, places))
        match->caveat = "equal elements may come in another order";
    match->shrinks = true;
    return true;
}

/* Indexing */

/* The new values must be the same however many places the mask selects. */
static bool refine_masked_write(const Matcher *matcher, Match *match)
{
    const Graph *graph = matcher->graph;
    const Tensor *target = result_of(matcher, match->root),
                 *mask = match_tensor(matcher, match, "mask");
    const Tensor *values = match_tensor(matcher, match, "new");
    if (!mask || !values || mask->dtype != DTYPE_BOOL || values->rank > target->rank - mask->rank ||
        node_input_count(graph, value_node(graph, node_input(graph, match->root, 1))) != 1)
        return false;
    /* A write stays one, since other names may stand for the tensor. */
    bool was_write = match->needs_judgement = matcher->is_post_grad;
    match->setup = was_write ? "x = x.clone()\n" : NULL;
    match->keeps_write = was_write || node_written_input(graph, match->root);
    Buffer text = {0};
    buffer_puts(&text, match->keeps_write ? "x.copy_(torch.where(mask" : "torch.where(mask");
    for (int i = mask->rank; i < target->rank; i++)
        buffer_puts(&text, ".unsqueeze(-1)");
    buffer_puts(&text, match->keeps_write ? ", new, x))" : ", new, x)");
    match->python = context_take(graph->context, &text);
    return true;
}

/* A sum widens integers, and a product does not. */
static bool are_alike(const Matcher *matcher, Match *match)
{
    const Tensor *a = match_tensor(matcher, match, "a");
    return tensor_same_sizes(a, match_tensor(matcher, match, "b")) && dtype_is_floating(a->dtype);
}

/* Copies */

static bool is_dispensable_copy(const Matcher *matcher, Match *match)
{
    const Graph *graph = matcher->graph;
    ValueId source = match_operand(match, "x")->variable.value;
    if (value_is_returned(graph, node_output(graph, match->root, 0)) &&
        !node_is_named(graph, value_node(graph, source), "transpose|permute|t|mT|numpy_T"))
        return false;
    if (value_is_viewed_by(graph, node_output(graph, match->root, 0), "Return", "") &&
        !value_is_private(graph, source))
        match->caveat = "a result may then share its memory with another tensor";
    /* In a post-grad graph most copies are a reshape's or a product's, which nobody wrote. */
    NodeId next = value_only_user(graph, node_output(graph, match->root, 0));
    return !writes_later(matcher, match->root) &&
           !(matcher->is_post_grad && node_is_named(graph, next, RESHAPES));
}

static bool moves_only_weights(const Matcher *matcher, Match *match, ValueId value, int depth)
{
    const Graph *graph = matcher->graph;
    NodeId maker = value_node(graph, value);
    if (maker == block_head(graph, graph->root) || !type_holds_tensors(value_type(graph, value)))
        return graph_value(graph, value)->is_weight || value_is_constant(graph, value);
    if (depth > CHAIN_LIMIT / 4 ||
        !node_is_named(graph, maker,
                       CASTS "|" RESHAPES
                             "|cat|stack|ListConstruct|contiguous|clone|transpose|permute|t"))
        return false;
    FOR_EACH_INPUT (input, graph, maker) {
        if (!moves_only_weights(matcher, match, input, depth + 1))
            return false;
    }
    vec_push(&match->nodes, maker);
    return true;
}

static bool refine_weights(const Matcher *matcher, Match *match)
{
    match_bind(matcher, match, "prepared", 0, 0)->fed = result_of(matcher, match->root);
    return !writes_later(matcher, block_head(matcher->graph, matcher->graph->root)) &&
           moves_only_weights(matcher, match, node_output(matcher->graph, match->root, 0), 0);
}

/* A cache comes in, grows by a little, and goes out. */
static bool refine_cache(const Matcher *matcher, Match *match)
{
    const Graph *graph = matcher->graph;
    const Tensor *past = match_tensor(matcher, match, "past"),
                 *whole = result_of(matcher, match->root);
    const Value *given = graph_value(graph, match_operand(match, "past")->variable.value);
    int64_t dim = 0;
    if (!past || past->rank != whole->rank || given->node != block_head(graph, graph->root) ||
        given->is_weight || node_input_count(graph, match->nodes.items[1]) != 2 ||
        !value_is_returned(graph, node_output(graph, match->root, 0)) ||
        !value_constant_int(graph, node_input(graph, match->root, 1), &dim))
        return false;
    dim = (dim + whole->rank) % whole->rank;
    if (tensor_extent(past, (int)dim) * 4 < tensor_extent(whole, (int)dim) * 3)
        return false;
    Size sizes[RANK_LIMIT];
    for (int i = 0; i < whole->rank; i++)
        sizes[i] = size_of((i == dim ? 2 : 1) * tensor_extent(i == dim ? past : whole, i));
    Tensor *room = tensor_new(&graph->context->arena, whole->dtype, whole->rank, sizes);
    room->device = whole->device;
    match_bind(matcher, match, "cache", 0, 0)->fed = room;
    Buffer leading = {0};
    for (int i = 0; i < dim; i++)
        buffer_puts(&leading, ":, ");
    match->setup = context_printf(graph->context, "start = past.size(%d)\n", (int)dim);
    match->python = context_printf(
        graph->context, "end = start + new.size(%d)\ncache[%sstart:end] = new\ncache[%s:end]",
        (int)dim, buffer_text(&leading), buffer_text(&leading));
    buffer_free(&leading);
    return true;
}

/* Casts and devices */

static bool widens_both(const Matcher *matcher, Match *match)
{
    const Tensor *a = match_tensor(matcher, match, "a"), *b = match_tensor(matcher, match, "b");
    return a && b && a->dtype == b->dtype && dtype_is_floating(a->dtype) &&
           dtype_size(a->dtype) == 2 && device_is_cuda(a->device) &&
           result_of(matcher, match->root)->dtype == DTYPE_FLOAT;
}

static bool leaves_gpu(const Matcher *matcher, Match *match)
{
    const Tensor *from = match_tensor(matcher, match, "x"), *to = result_of(matcher, match->root);
    return from && device_is_cuda(from->device) && !device_is_cuda(to->device) &&
           from->dtype == to->dtype && !writes_later(matcher, match->root);
}

/* The root becomes the call that makes the tensor, and the copy is left with nothing to do. */
static bool refine_made_on_cpu(const Matcher *matcher, Match *match)
{
    const Graph *graph = matcher->graph;
    NodeId copy = match->root, node = copy;
    const Tensor *from = matcher_tensor(matcher, node_input(graph, copy, 0));
    Device device = result_of(matcher, copy)->device;
    if (!from || device_is_cuda(from->device) || !device_is_cuda(device))
        return false;
    while (node_input_count(graph, node) && value_is_tensor(graph, node_input(graph, node, 0))) {
        if (match->nodes.count > CHAIN_LIMIT ||
            value_use_count(graph, node_input(graph, node, 0)) > 1)
            return false;
        vec_push(&match->nodes, node = value_node(graph, node_input(graph, node, 0)));
    }
    match->root = match->spoken = node;
    match->keyword = "device";
    match_bind(matcher, match, "device", copy, 1)->variable =
        (SnippetVariable){"device", 0, {DATUM_DEVICE, .text = device}};
    if (node_is_random(graph, node))
        match->caveat = "the GPU draws other random numbers";
    return node_argument(graph, node, "device");
}

#define TAKE_ONE "find the one element with a reduction, which fuses"
#define SCALE "scale by the vector, with no matrix"
#define DIAGONAL "a diagonal matrix is stored and multiplied whole"
#define NARROW "multiply in 16 bits, which a GPU sums in 32 anyway"
#define ROUNDED "the product is rounded to 16 bits"

const Idiom idiom_table[] = {
    {"attention", "matmul|bmm|einsum()", NULL, "call the fused attention", NULL, refine_attention,
     "attention written by hand stores all its scores, twice"},
    {"shared-heads", "scaled_dot_product_attention(q)", NULL,
     "let attention share the heads of the keys and values", NULL, refine_shared_heads},

    {"complex-product", "mul()", "torch.stack((a * c - b * d, a * d + b * c), -1)",
     "multiply in real arithmetic", NULL, refine_complex_product},
    {"complex-abs", "abs(z)", "a, b = torch.view_as_real(z).unbind(-1)\ntorch.hypot(a, b)",
     "take the length in real arithmetic", NULL, takes_complex},

    {"sort", "sort|argsort(x)", NULL, "find only the elements that are used", NULL, refine_sort},
    {"top-one", "topk(x, 1, dim, True)", "x.max(dim, keepdim=True)", TAKE_ONE},
    {"bottom-one", "topk(x, 1, dim, False)", "x.min(dim, keepdim=True)", TAKE_ONE,
     "min gives a NaN if there is one, whereas topk passes it over"},
    {"sampling", "multinomial(p, 1)", "(p / -torch.rand_like(p).log()).argmax(-1, keepdim=True)",
     "draw the sample with operators that fuse",
     "the distribution is the same, but a seed gives other samples"},
    {"distances", "cdist|_cdist_forward(x, y, 1)",
     "(x.unsqueeze(-2) - y.unsqueeze(-3)).abs().sum(-1)", "spell the distances out, which fuses"},
    {"masked-write", "index_put(x, ListConstruct(mask), new, False)", NULL,
     "choose between the old and the new, in place of the write", NULL, refine_masked_write},

    {"one-hot", "matmul|mm(" CASTS "(one_hot(ids)), table:2)",
     "torch.nn.functional.embedding(ids, table)", "look the rows up",
     .complaint = "a one-hot matrix is stored and multiplied, only to pick rows"},
    {"scaled-rows", "matmul|mm(diag|diag_embed(d:1, 0), x:2)", "d.unsqueeze(-1) * x", SCALE,
     .complaint = DIAGONAL},
    {"scaled-columns", "matmul|mm(x, diag|diag_embed(d:1, 0))", "x * d", SCALE,
     .complaint = DIAGONAL},
    {"diagonal", "diagonal|diag(matmul|mm(a:2, t|mT|numpy_T(b:2)), 0)", "(a * b).sum(-1)",
     "multiply only the rows that meet", NULL, are_alike,
     "a whole product is stored, of which only the diagonal is used"},

    {"wide-product", PRODUCTS "(" CASTS "(a), " CASTS "(b))", "(a @ b).float()", NARROW, ROUNDED,
     widens_both},
    {"wide-linear", "linear(" CASTS "(a), " CASTS "(b), None)",
     "torch.nn.functional.linear(a, b).float()", NARROW, ROUNDED, widens_both},
    {"weights", CASTS "|cat|stack|contiguous()", "prepared",
     "it depends only on weights, so work it out once and keep it in a buffer",
     "it must be worked out again whenever the weights change", refine_weights},
    {"cache", "cat(ListConstruct(past, new))", NULL,
     "allocate the cache once, at its full length, and write into it from `start` on",
     "the caller must keep the cache and its length", refine_cache,
     "the whole cache is copied at each step, to add a little to it"},
    {"copy", "contiguous|clone(x)", "x", "leave the copy out", NULL, is_dispensable_copy},
    {"round-trip", CASTS "|cpu(x)", "x", "stay on the GPU", NULL, leaves_gpu},
    {"made-on-cpu", CASTS "|cuda()", "device", "make the tensor on the GPU", NULL,
     refine_made_on_cpu},
};
const int idiom_count = COUNT_OF(idiom_table);
