/* The second half of fuse-attention. */
#pragma once

#include "analysis/compile/compilation.h"

typedef struct {
    Compilation *compilation;
    bool has_writes; /* to tensors, anywhere in the graph */
} AttentionPass;

/* Whether `later` would find in any tensor what `earlier` does. */
bool attention_may_read_late(const AttentionPass *pass, NodeId earlier, NodeId later);
/* Has a scaled_dot_product_attention take its keys and values from before they were copied. */
void attention_spare_copies(const AttentionPass *pass, NodeId attention);
