/* How a piece of attention is written. Inductor has a pattern for each of some thirty ways; here
 * one search reads any of them, and a table then says which are Inductor's. */
#pragma once

#include "analysis/inductor/rewrite/attention.h"
#include "analysis/inductor/rewrite/rewriter.h"

/* What matmul has done to the queries, keys and values on their way into the two bmms. */
typedef enum {
    FEED_VIEWED = 1 << 0, /* it has folded the heads of each into the batch, by a view */
    FEED_COPIED = 1 << 1, /* the same, by a copy */
    FEED_MIXED = 1 << 2,  /* some by a view, and some by a copy */
    FEED_DIRECT = 1 << 3, /* nothing: the program calls bmm */
    FEED_FOLDED = 1 << 4, /* the program has folded the heads itself */
    FEED_OTHER = 1 << 5,
} Feed;

/* The casts on each side of the softmax. */
typedef enum {
    CASTS_NONE = 1 << 0,
    CASTS_ROUND = 1 << 1,       /* up to Float before it, and back after */
    CASTS_AFTER = 1 << 2,       /* only after: a Float mask has widened the scores */
    CASTS_DOWN_ROUND = 1 << 3,  /* such scores are narrowed again first */
    CASTS_TWICE_ROUND = 1 << 4, /* up, down and up */
    CASTS_OTHER = 1 << 5,
} Casts;

enum { STEP_LIMIT = 6 };

typedef struct {
    HandAttention call;
    /* A letter for each thing that is done to the scores, in order:
     *   q  the queries were divided by a number
     *   /  divided by a number                      *  multiplied by one
     *   t  divided by a `full` of no dimensions     s  scaled by any other tensor, or a symbol
     *   +  a mask is added, as the second operand   r  as the first
     *   h  -inf where a row of flags, one a key, is 0
     *   c  the least number where a mask is false   w  any other choice by a mask */
    char steps[STEP_LIMIT + 2];
    Feed feed;
    Casts casts;
    bool has_split_heads;    /* all three are permuted from (batch, place, head, feature) */
    bool shares_permutes;    /* and those of the keys or values have other users */
    bool has_folded_weights; /* the softmax is taken with the heads folded into the batch */
    ValueId shared;          /* something along the way that is also used elsewhere */
    bool is_callable;        /* `call` would give the same result */
} AttentionForm;

/* False unless the node is a bmm of the softmax of another. */
bool attention_read(Rewriter *r, NodeId product, AttentionForm *form);
