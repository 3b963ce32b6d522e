/* What the interpreter's own files share. */
#pragma once

#include "analysis/eval/eval.h"

/* eval.c */

/* Fails at the node being run, and adds the user's source location. */
bool eval_fail(Evaluator *evaluator, const char *format, ...) PRINTF_LIKE(2);
/* Whether the run has taken so many steps that it must stop repeating itself. */
bool eval_is_spent(const Evaluator *evaluator);
/* Sets the node's outputs in turn. A tensor that is missing or unknown is assumed. */
bool eval_give(Evaluator *evaluator, NodeId node, const Datum *results, int count);

/* control.c, prim.c and apply.c: one node each. */

bool eval_block(Evaluator *evaluator, BlockId block);
bool eval_if(Evaluator *evaluator, NodeId node);
bool eval_loop(Evaluator *evaluator, NodeId node);
/* Runs a block of `node` on its inputs, and gives it the block's results. */
bool eval_inner_block(Evaluator *evaluator, NodeId node, BlockId block);
/* A call to a guard's fallback runs the subgraph of the group in the other branch. */
bool eval_call(Evaluator *evaluator, NodeId node);
bool eval_raise(Evaluator *evaluator, NodeId node);
/* As a group, a primitive, or else a row of the operator table. */
bool eval_dispatch(Evaluator *evaluator, NodeId node);
bool eval_operator(Evaluator *evaluator, NodeId node);

/* assume.c */

/* Records "PROBLEM, so REMEDY" for the node being run, once a cause. Where nothing may be assumed
 * it fails with the problem. */
bool eval_note(Evaluator *evaluator, const char *remedy, const char *problem, ...) PRINTF_LIKE(3);
/* A value of that type: what the type says, and for the rest what `model`, if any, is like. */
Datum eval_guess(Evaluator *evaluator, const Type *type, const Tensor *model);
/* Gives every output of the node such a value, modelled on its inputs. */
void eval_guess_outputs(Evaluator *evaluator, NodeId node);
/* A node that cannot be looked into. */
bool eval_opaque(Evaluator *evaluator, NodeId node);

/* stored.c */

/* What the given tensors hold under that key, read as a value of that type; or unknown. */
Datum eval_find_stored(Evaluator *evaluator, const Type *type, const char *key);
/* The attribute or constant for want of which an input of the node is unknown, or NULL. */
const char *eval_missing_input(Evaluator *evaluator, NodeId node);
void eval_print_missing(const char *name, Buffer *out);

/* elements.c */

/* How many elements it has if they are few enough to follow, else -1. */
int elements_count(const Tensor *tensor);
/* The one element of a tensor, or a number itself. Otherwise unknown. */
Datum elements_item(Datum datum);
/* Room for a tensor's elements, all unknown so far; NULL if it is too large. */
Datum *elements_new(Arena *arena, Tensor *tensor);
/* A number as an element of `dtype`. Unknown where that would take a rounding that we lack. */
Datum elements_convert(Datum number, Dtype dtype);
void elements_of_view(Arena *arena, Tensor *view, const Tensor *base);
/* From a formula over arguments that broadcast to the result, computed in `dtype`. */
void elements_of_formula(Evaluator *evaluator, Tensor *result, Dtype dtype);
/* Remembers a tensor that has elements, so that a write to its storage can take them away. */
void elements_watch(Evaluator *evaluator, Tensor *tensor);
void elements_forget(Evaluator *evaluator, const Storage *storage);
