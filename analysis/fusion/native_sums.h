/* What native.c and native_sums.c share. */
#pragma once

#include "analysis/fusion/fuser.h"
#include "ir/work.h"

/* What the rules need to know of a group, or of a lone operator. */
typedef struct {
    int size;
    Work work;    /* the last in the list of kinds that any member does */
    NodeId core;  /* a member that does it */
    NodeId first; /* member: a group grows at its front, so this tells a stale summary */
    bool is_frozen, rereads;
} Summary;

Summary native_summarise(Fuser *fuser, NodeId node);

/* The reductions that take away the first dimension, for the caller to free. */
IdList native_list_batch_sums(Fuser *fuser, BlockId block);
void native_join_fellow_readers(Fuser *fuser, BlockId block, const IdList *sums);
void native_join_small_sums(Fuser *fuser, BlockId block, const IdList *sums);
