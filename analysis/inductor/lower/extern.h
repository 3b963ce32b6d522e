/* Calls out of generated code, to a library or to an operator's eager kernel. */
#pragma once

#include "analysis/inductor/lower/table.h"

/* A call that reads `inputs`, which have layouts or are NULL. Whether it counts as a library call,
 * and otherwise why it falls back, goes by its name and their dtypes. */
int extern_add(Lowerer *l, const char *callee, Device device, Lazy *const *inputs, int count);
Lazy *extern_result(Lowerer *l, int operation, BufferLayoutKind kind, const Tensor *layout);
/* A call that overwrites inputs[0], and gives nothing. Gives its operation. */
int extern_overwrite(Lowerer *l, const char *callee, Lazy **inputs, int count, const char *why);

/* A copy whose arguments, and their items, may be replaced. */
LoweringCall call_copy(Lowerer *l, const LoweringCall *call, LazyValue **arguments);
/* Calls the operator on the arguments as they lie, and gives the operation. `layouts` is NULL, or
 * has for each result how it lies, or NULL if that is as in eager mode. */
int extern_call(Lowerer *l, const LoweringCall *call, const Tensor *const *layouts);
/* For `return falls_back(l, call, "...")`, where a lowering knows why it has no code. */
bool falls_back(Lowerer *l, const LoweringCall *call, const char *why);

/* What a call may demand of an argument, which is given with its place. */
typedef Lazy *Demand(Lowerer *l, const LoweringCall *call, int place, LazyValue argument);
Demand demand_eager_order, demand_eager_strides, demand_contiguous, demand_unit_stride,
    demand_for_attention;
LoweringCall call_with_demand(Lowerer *l, const LoweringCall *call, Demand *demand);
