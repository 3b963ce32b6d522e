/* Ways of writing a piece of a program that cost Inductor kernels, and what to write for them.
 *
 * An idiom is found in the user's graph, and says in Python what should stand there. That very text
 * is read into a copy of the graph for the trial, and is what the user is shown. */
#pragma once

#include "analysis/eval/eval.h"
#include "analysis/graph/remark.h"
#include "ir/text/fx_snippet.h"

enum { MATCH_OPERAND_LIMIT = 8 };

/* A name in an idiom's Python, and what it stands for. */
typedef struct {
    SnippetVariable variable;
    NodeId user; /* in whose call the user wrote it, as input `index`; or none */
    int index;
    bool is_inverse;   /* the user wrote what 1 is to be divided by */
    const Tensor *fed; /* it is a new input of the graph, like this; or NULL */
} MatchOperand;

typedef struct Match Match;
typedef struct Matcher Matcher;

typedef struct {
    const char *key;
    const char *pattern; /* see match_pattern */
    const char *python;
    const char *advice; /* what to do */
    const char *caveat; /* a clause on what may change, or NULL */
    bool (*refine)(const Matcher *matcher,
                   Match *match); /* may refuse it, or fill it in; or NULL */
    /* What is wrong, where no single boundary would show it; else NULL. */
    const char *complaint;
} Idiom;

struct Match {
    const Idiom *idiom;
    NodeId root;   /* whose results are replaced */
    NodeId spoken; /* the node that stands for it in the source, which is mostly the same */
    IdList nodes;  /* all that it does away with, those two included */
    const char *python, *advice, *caveat; /* the idiom's, unless refined */
    const char *setup;                    /* lines that only the trial needs before it; or NULL */
    const char *keyword;  /* if set, the root stays, and only gets `python` for this argument */
    bool keeps_write;     /* the Python writes in place, as the root does */
    bool shrinks;         /* the new results are only the part of the old that the graph uses */
    bool needs_judgement; /* no edit of the source is sure */
    MatchOperand operands[MATCH_OPERAND_LIMIT];
    int operand_count;
};

struct Matcher {
    const Graph *graph;
    bool is_post_grad;
    Evaluator shapes;
    IdList writes_before; /* for each node, how many before it write to a tensor */
    IdList holders;       /* for each node, one more than the place of a match that has it; or 0 */
    VEC(Match) matches;   /* in the graph's order */
};

extern const Idiom idiom_table[];
extern const int idiom_count;

/* Finds every match. `shapes` must have run the graph. */
void matcher_search(Matcher *matcher);
void matcher_free(Matcher *matcher);
const Match *matcher_holder(const Matcher *matcher, NodeId node); /* or NULL */

/* For idioms. */

/* In `matmul|mm(diag(d:1), w)`, a call is an operator whose result has no other use, and a name
 * takes any value, or one of that rank. A literal must be equal, and `_` and arguments that are
 * left out may be anything. If it fits, the nodes and the names are added to the match. */
bool match_pattern(const Matcher *matcher, Match *match, NodeId node, const char *pattern);
MatchOperand *match_bind(const Matcher *matcher, Match *match, const char *name, NodeId user,
                         int index);
MatchOperand *match_operand(Match *match, const char *name); /* or NULL */
/* A value's tensor in the first call, or NULL; and that of a name. */
const Tensor *matcher_tensor(const Matcher *matcher, ValueId value);
const Tensor *match_tensor(const Matcher *matcher, Match *match, const char *name);
/* The number that a value is, or that fills a constant tensor. */
bool matcher_number(const Matcher *matcher, ValueId value, double *number);
/* `names` are parted by |, and have no namespace. An in-place form counts as its operator. */
bool node_is_named(const Graph *graph, NodeId node, const char *names);
bool value_is_returned(const Graph *graph, ValueId value);
/* Whether a node with one of `names` (prim::Return is one) takes the value, or a view of it that
 * has passed none of `stops`. */
bool value_is_viewed_by(const Graph *graph, ValueId value, const char *names, const char *stops);
/* Whether only its one user can see its memory, which is no input's. */
bool value_is_private(const Graph *graph, ValueId value);

#define SDPA "torch.nn.functional.scaled_dot_product_attention"
#define CASTS "to|_to_copy|type_as|convert_element_type|device_put"
#define PRODUCTS "matmul|mm|bmm"
#define RESHAPES "reshape|view|_unsafe_view"

bool refine_attention(const Matcher *matcher, Match *match);
bool refine_shared_heads(const Matcher *matcher, Match *match);

static inline int64_t tensor_extent(const Tensor *tensor, int dimension)
{
    return tensor->sizes[dimension < 0 ? dimension + tensor->rank : dimension].value;
}
