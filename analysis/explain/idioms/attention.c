/* Attention that is written by hand, as the user wrote it or as the post-grad graph has it. The
 * search runs backwards, from the second product through the softmax to the first. */
#include <math.h>

#include "analysis/explain/idioms/idiom.h"

enum { STEP_LIMIT = 16 };
/* A score that leaves a key no weight: as it is written, and once it has been scaled. */
static const double HIDING = -1e4, SCALED_HIDING = -100;

typedef struct {
    const Matcher *matcher;
    const Graph *graph;
    Match *match;
    const Tensor *scores; /* as the softmax has them */
    const char *mask;     /* its Python, or NULL */
    bool is_causal, is_scaled, drops;
} Search;

static ValueId input_of(const Search *search, NodeId node, int index)
{
    return node && index < node_input_count(search->graph, node)
               ? node_input(search->graph, node, index)
               : 0;
}

static NodeId maker_of(const Search *search, NodeId node, int index)
{
    return value_node(search->graph, input_of(search, node, index));
}

static bool is(const Search *search, NodeId node, const char *names)
{
    return node_is_named(search->graph, node, names);
}

static const Tensor *result_of(const Search *search, NodeId node)
{
    return node && node_output_count(search->graph, node)
               ? matcher_tensor(search->matcher, node_output(search->graph, node, 0))
               : NULL;
}

/* A view or a copy that leaves each matrix as it is. */
static bool keeps_matrices(const Search *search, NodeId node)
{
    if (!is(search, node, RESHAPES "|expand|clone|contiguous"))
        return false;
    const Tensor *from = matcher_tensor(search->matcher, input_of(search, node, 0));
    const Tensor *to = result_of(search, node);
    return from && to && from->rank > 2 && to->rank > 2 &&
           tensor_numel(from).value == tensor_numel(to).value &&
           tensor_extent(from, -1) == tensor_extent(to, -1) &&
           tensor_extent(from, -2) == tensor_extent(to, -2);
}

/* A cast that does no more than round. */
static bool keeps_numbers(const Search *search, NodeId node)
{
    const Tensor *to = is(search, node, CASTS) ? result_of(search, node) : NULL;
    return to && dtype_is_floating(to->dtype) && dtype_size(to->dtype) > 1;
}

static bool has_one_for_each_row(const Search *search, ValueId value)
{
    const Tensor *tensor = matcher_tensor(search->matcher, value), *scores = search->scores;
    return tensor && tensor->rank == scores->rank && tensor_extent(tensor, -1) == 1 &&
           tensor_numel(tensor).value * tensor_extent(scores, -1) == tensor_numel(scores).value;
}

static bool is_last_dimension(const Search *search, ValueId dimension)
{
    return value_is_number(search->graph, dimension, -1) ||
           value_is_number(search->graph, dimension, search->scores->rank - 1);
}

/* Whether an einsum multiplies matrices, of which the second is transposed or not. */
static bool multiplies(const char *equation, bool is_transposed)
{
    char letters[32] = {0};
    int length = 0;
    for (; *equation && length < (int)sizeof letters - 1; equation++)
        letters[*equation == ' ' ? length : length++] = (char)(*equation == ' ' ? 0 : *equation);
    int rank = (int)strcspn(letters, ","), batch = rank - 2;
    if (batch < 1 || length != 3 * rank + 3)
        return false;
    const char *a = letters, *b = a + rank + 1, *c = b + rank + 2;
    return strncmp(a, b, (size_t)batch) == 0 && strncmp(a, c, (size_t)batch + 1) == 0 &&
           b[batch + is_transposed] == a[batch + 1] && b[batch + !is_transposed] == c[batch + 1];
}

/* The node whose first two inputs are the factors; or none. */
static NodeId factors_of(const Search *search, NodeId node, bool is_transposed)
{
    if (!is(search, node, "einsum"))
        return is(search, node, "matmul|bmm") ? node : 0;
    Datum equation = value_constant(search->graph, input_of(search, node, 0));
    return equation.kind == DATUM_STRING && multiplies(equation.text, is_transposed)
               ? maker_of(search, node, 1)
               : 0;
}

static bool rounds(const Search *search, NodeId division)
{
    ValueId mode = node_argument(search->graph, division, "rounding_mode");
    return mode && value_constant(search->graph, mode).kind != DATUM_NONE;
}

/* Takes the node into the match, if the scores pass nowhere else. */
static bool take(Search *search, NodeId node)
{
    vec_push(&search->match->nodes, node);
    return node_output_count(search->graph, node) &&
           value_use_count(search->graph, node_output(search->graph, node, 0)) == 1;
}

static bool pass_dropout(Search *search, NodeId node)
{
    double chance = 0;
    if (!matcher_number(search->matcher, input_of(search, node, 1), &chance))
        return false;
    search->drops = chance > 0 && value_is_number(search->graph, input_of(search, node, 2), 1);
    if (search->drops)
        match_bind(search->matcher, search->match, "p", node, 1);
    else if (chance > 0)
        search->match->advice =
            context_printf(search->graph->context,
                           "call the fused attention, with dropout_p=%g in training", chance);
    search->match->needs_judgement = true;
    return true;
}

/* Of exp(s - max) / sum, or of Inductor's form that takes the maximum before scaling: gives the
 * subtraction, and takes the rest. */
static NodeId pass_spelled_softmax(Search *search, NodeId division)
{
    NodeId power = maker_of(search, division, 0), total = maker_of(search, division, 1);
    if (!is(search, power, "exp"))
        return 0;
    NodeId shift = maker_of(search, power, 0);
    /* Inductor guards its own form against infinities. */
    if (search->matcher->is_post_grad && is(search, shift, "where"))
        shift = maker_of(search, shift, 2);
    bool sums_rows = (is(search, total, "sum") && maker_of(search, total, 0) == power) ||
                     is(search, total, "prepare_softmax_online");
    if (!sums_rows || !has_one_for_each_row(search, input_of(search, division, 1)) ||
        !is(search, shift, "sub") || !has_one_for_each_row(search, input_of(search, shift, 1)) ||
        rounds(search, division) ||
        !is(search, maker_of(search, shift, 1), "amax|prepare_softmax_online"))
        return 0;
    NodeId parts[] = {power, total, shift, maker_of(search, shift, 1)};
    for (int i = 0; i < COUNT_OF(parts); i++)
        take(search, parts[i]);
    return shift;
}

/* Gives the node whose first input is the scores; or none. */
static NodeId find_softmax(Search *search, NodeId node)
{
    for (int step = 0; step < STEP_LIMIT && take(search, node); step++) {
        if (is(search, node, "softmax|_softmax|div")) {
            search->scores = result_of(search, node);
            if (!search->scores || search->scores->rank < 3 || search->scores->rank > 4)
                return 0;
            return is(search, node, "div") ? pass_spelled_softmax(search, node)
                   : is_last_dimension(search, input_of(search, node, 1)) ? node
                                                                          : 0;
        }
        if (is(search, node, "dropout")
                ? !pass_dropout(search, node)
                : !keeps_numbers(search, node) && !keeps_matrices(search, node))
            return 0;
        node = maker_of(search, node, 0);
    }
    return 0;
}

/* Whether a mask is true just on and below the diagonal, or if `hides` just above it. */
static bool is_triangle(Search *search, NodeId node, bool hides, int depth)
{
    const Tensor *mask = result_of(search, node);
    NodeId inner = maker_of(search, node, 0);
    if (!mask || mask->rank < 2 || depth > STEP_LIMIT ||
        tensor_extent(mask, -1) != tensor_extent(search->scores, -1) ||
        tensor_extent(mask, -2) != tensor_extent(search->scores, -2))
        return false;
    bool negates =
        is(search, node, "bitwise_not|logical_not") ||
        (is(search, node, "eq") && value_is_number(search->graph, input_of(search, node, 1), 0));
    bool holds = negates || is(search, node, CASTS "|unsqueeze")
                     ? is_triangle(search, inner, hides != negates, depth + 1)
                     : is(search, node, hides ? "triu" : "tril") && is(search, inner, "ones") &&
                           value_is_number(search->graph, input_of(search, node, 1), hides);
    if (holds && is(search, inner, "ones"))
        take(search, inner);
    if (holds)
        take(search, node);
    return holds;
}

static bool pass_fill(Search *search, NodeId node, int mask, int filler, bool hides)
{
    const MatchOperand *scale = match_operand(search->match, "scale"); /* that comes after it */
    double number = 0;
    if (!matcher_number(search->matcher, input_of(search, node, filler), &number) ||
        number > HIDING || (scale && number * scale->variable.constant.real > SCALED_HIDING))
        return false;
    search->is_causal = is_triangle(search, maker_of(search, node, mask), hides, 0);
    if (search->is_causal)
        return true;
    NodeId maker = maker_of(search, node, mask);
    bool is_negated = hides && is(search, maker, "bitwise_not|logical_not");
    match_bind(search->matcher, search->match, "mask", is_negated ? maker : node,
               is_negated ? 0 : mask);
    if (is_negated)
        take(search, maker);
    search->mask = hides && !is_negated ? "~mask" : "mask";
    if (!isinf(number))
        search->match->caveat = "a row that is wholly masked gives zeros, and no longer a mean";
    return true;
}

static bool pass_scale(Search *search, NodeId node)
{
    double number = 0;
    if (search->is_scaled || !matcher_number(search->matcher, input_of(search, node, 1), &number) ||
        number <= 0 || rounds(search, node))
        return false;
    MatchOperand *scale = match_bind(search->matcher, search->match, "scale", node, 1);
    scale->is_inverse = is(search, node, "div");
    scale->variable =
        (SnippetVariable){"scale", 0, datum_float(scale->is_inverse ? 1 / number : number)};
    return search->is_scaled = true;
}

static bool has_product_behind(const Search *search, NodeId node)
{
    for (int step = 0; step < STEP_LIMIT && is(search, node, CASTS "|" RESHAPES "|mul|div"); step++)
        node = maker_of(search, node, 0);
    return is(search, node, "matmul|bmm|einsum");
}

/* Which input of a step between the first product and the softmax has the scores; or -1. */
static int pass_step(Search *search, NodeId node)
{
    if (keeps_numbers(search, node) || keeps_matrices(search, node))
        return 0;
    if (is(search, node, "mul|div"))
        return pass_scale(search, node) ? 0 : -1;
    if (search->mask || search->is_causal)
        return -1;
    if (is(search, node, "masked_fill"))
        return pass_fill(search, node, 1, 2, true) ? 0 : -1;
    if (is(search, node, "where"))
        return pass_fill(search, node, 0, 1, true)    ? 2
               : pass_fill(search, node, 0, 2, false) ? 1
                                                      : -1;
    /* A bias that is added before scaling is scaled too. */
    if (!is(search, node, "add") || search->is_scaled ||
        !value_is_number(search->graph, input_of(search, node, 2), 1))
        return -1;
    int side = !has_product_behind(search, maker_of(search, node, 0));
    match_bind(search->matcher, search->match, "mask", node, !side);
    search->mask = "mask";
    /* The fused attention would take booleans for a mask, and not for ones to add. */
    const Tensor *bias = match_tensor(search->matcher, search->match, "mask");
    return bias && bias->dtype != DTYPE_BOOL ? side : -1;
}

/* Binds a factor as it was before its batch dimensions were merged for bmm. */
static MatchOperand *bind_factor(Search *search, const char *name, NodeId product, NodeId factors,
                                 int index)
{
    MatchOperand *operand = match_bind(search->matcher, search->match, name, factors, index);
    operand->user = product;
    operand->index += product != factors;
    for (NodeId node;
         keeps_matrices(search, node = value_node(search->graph, operand->variable.value));) {
        bool is_implied =
            search->matcher->is_post_grad && graph_node(search->graph, node)->location ==
                                                 graph_node(search->graph, product)->location;
        if (!is_implied && result_of(search, node)->rank == search->scores->rank)
            break;
        vec_push(&search->match->nodes, node);
        operand->variable.value = input_of(search, node, 0);
        operand->user = is_implied ? operand->user : 0;
    }
    return operand;
}

static bool swaps_last_two(const Search *search, NodeId node)
{
    if (!is(search, node, "transpose|permute|mT"))
        return false;
    int rank = search->scores->rank;
    Datum first = value_constant(search->graph, input_of(search, node, 1));
    Datum second = value_constant(search->graph, input_of(search, node, 2));
    for (int i = 0; first.kind == DATUM_LIST && i < first.list->count; i++) {
        if ((first.list->items[i].integer.value + rank) % rank !=
            (i < rank - 2 ? i : 2 * rank - 3 - i))
            return false;
    }
    return first.kind != DATUM_INT ||
           (second.kind == DATUM_INT &&
            (first.integer.value + rank) % rank + (second.integer.value + rank) % rank ==
                2 * rank - 3);
}

/* Gives the Python for the keys. */
static const char *bind_keys(Search *search, NodeId product, NodeId factors)
{
    const MatchOperand *keys = bind_factor(search, "k", product, factors, 1);
    NodeId maker = value_node(search->graph, keys->variable.value);
    if (product != factors)
        return "k";
    if (!swaps_last_two(search, maker))
        return "k.transpose(-2, -1)";
    vec_push(&search->match->nodes, maker);
    match_bind(search->matcher, search->match, "k", maker, 0);
    return "k";
}

static bool is_batched_alike(const Search *search, const Tensor *tensor)
{
    bool is_alike = tensor && tensor->rank == search->scores->rank;
    for (int i = 0; is_alike && i < tensor->rank - 2; i++)
        is_alike = tensor_extent(tensor, i) == tensor_extent(search->scores, i);
    return is_alike;
}

/* The fused kernels take four dimensions. */
static bool write_call(Search *search, const char *keys)
{
    Match *match = search->match;
    const Tensor *queries = match_tensor(search->matcher, match, "q");
    const Tensor *mask = match_tensor(search->matcher, match, "mask");
    if (!is_batched_alike(search, queries) ||
        !is_batched_alike(search, result_of(search, match->root)) ||
        !is_batched_alike(search, match_tensor(search->matcher, match, "k")) ||
        !is_batched_alike(search, match_tensor(search->matcher, match, "v")) ||
        (search->mask && (!mask || mask->rank < 2)))
        return false;
    const char *lift = queries->rank == 3 ? "[None]" : "";
    Buffer text = {0};
    buffer_printf(&text, SDPA "(q%s, %s%s, v%s", lift, keys, lift, lift);
    if (search->mask)
        buffer_printf(&text, ", attn_mask=%s%s%s", search->mask, mask->rank == 3 ? "[None]" : "",
                      mask->dtype == DTYPE_BOOL || mask->dtype == queries->dtype ? ""
                                                                                 : ".to(q.dtype)");
    buffer_printf(&text, "%s%s, scale=%s)%s", search->drops ? ", dropout_p=p" : "",
                  search->is_causal ? ", is_causal=True" : "", search->is_scaled ? "scale" : "1.0",
                  *lift ? "[0]" : "");
    /* Its result may lie as the queries do, and a graph's text need not show how that is. */
    if (!search->matcher->is_post_grad &&
        value_is_viewed_by(search->graph, node_output(search->graph, match->root, 0), "view",
                           "contiguous|reshape|flatten"))
        buffer_puts(&text, ".contiguous()");
    match->python = context_take(search->graph->context, &text);
    match->caveat = search->drops ? "the dropout draws other random numbers" : match->caveat;
    return true;
}

bool refine_attention(const Matcher *matcher, Match *match)
{
    Search search = {matcher, matcher->graph, match};
    NodeId second = match->root, values = factors_of(&search, second, false);
    NodeId node = values ? find_softmax(&search, maker_of(&search, values, 0)) : 0;
    bool is_spelled = is(&search, node, "sub"); /* and so reads the scores several times */
    NodeId keys = 0;
    for (int side = 0, step = 0; node && !keys; step++) {
        node = maker_of(&search, node, side);
        keys = factors_of(&search, node, true);
        if ((!take(&search, node) && !is_spelled) || step == STEP_LIMIT ||
            (!keys && (side = pass_step(&search, node)) < 0))
            return false;
    }
    if (!keys)
        return false;
    bind_factor(&search, "q", node, keys, 0);
    bind_factor(&search, "v", second, values, 1);
    NodeId next = value_only_user(search.graph, node_output(search.graph, second, 0));
    if (result_of(&search, second)->rank != search.scores->rank && keeps_matrices(&search, next))
        vec_push(&match->nodes, match->root = next);
    return write_call(&search, bind_keys(&search, node, keys));
}
