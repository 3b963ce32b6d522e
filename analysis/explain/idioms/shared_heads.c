/* Keys and values that are repeated for an attention which could share them. */
#include "analysis/explain/idioms/idiom.h"

static bool bind_shared_heads(const Matcher *matcher, Match *match, const char *name, int index)
{
    const Graph *graph = matcher->graph;
    ValueId repeated = node_input(graph, match->root, index);
    NodeId maker = value_node(graph, repeated);
    static const char *const patterns[] = {"repeat_interleave(%s:4, _, 1)",
                                           "repeat_interleave(%s:4, _, -3)",
                                           RESHAPES "(expand(unsqueeze(%s:4, 2)))"};
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        const char *hole = strstr(patterns[i], "%s");
        const char *pattern = context_printf(graph->context, "%.*s%s%s", (int)(hole - patterns[i]),
                                             patterns[i], name, hole + 2);
        if (value_use_count(graph, repeated) != 1 || !match_pattern(matcher, match, maker, pattern))
            continue;
        const Tensor *few = match_tensor(matcher, match, name),
                     *many = matcher_tensor(matcher, repeated);
        /* In 32 bits a GPU has only the unfused kernel for it. */
        return many && many->rank == 4 && tensor_extent(few, 0) == tensor_extent(many, 0) &&
               tensor_extent(few, 2) == tensor_extent(many, 2) &&
               tensor_extent(few, 3) == tensor_extent(many, 3) &&
               (dtype_size(few->dtype) == 2 || !device_is_cuda(few->device));
    }
    return false;
}

bool refine_shared_heads(const Matcher *matcher, Match *match)
{
    static const char *const options[] = {"attn_mask", "dropout_p", "is_causal", "scale"};
    if (!bind_shared_heads(matcher, match, "k", 1) || !bind_shared_heads(matcher, match, "v", 2))
        return false;
    Buffer text = {0};
    buffer_puts(&text, SDPA "(q, k, v");
    for (int i = 0; i < COUNT_OF(options); i++) {
        match_bind(matcher, match, options[i], match->root, 3 + i);
        buffer_printf(&text, ", %s=%s", options[i], options[i]);
    }
    buffer_puts(&text, ", enable_gqa=True)");
    match->python = context_take(matcher->graph->context, &text);
    return true;
}
