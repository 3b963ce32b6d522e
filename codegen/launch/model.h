/* What is behind the public header: plans by their guards, and a machine to run them on. Compiling
 * is no part of it. A call that has no plan goes to a compiler, if the model has one. */
#pragma once

#include "codegen/launch/arguments.h"
#include "codegen/launch/machine.h"

typedef struct {
    /* Takes the call that is in the model's arguments. With no outputs it is only prepared. */
    bool (*take_call)(IrscopeModel *model, IrscopeOutputs *outputs);
    void (*free)(IrscopeModel *model);
} ModelOwner;

typedef struct {
    LaunchPlan *plan; /* it is the owner's */
    const char *kind; /* of the calls that it is for, as Arguments has it */
    size_t kind_length;
} OfferedPlan;

struct IrscopeModel {
    const ModelOwner *owner;
    Diagnostic *diagnostic;
    Machine machine;
    VEC(OfferedPlan) plans; /* the last that was used comes first */
    bool defers_next;       /* the next call goes to the owner, even if it has a plan */
    /* Where a call's outputs go. It borrows the caller's stream just if that is the GPU. */
    enum { OUTPUTS_LIKE_INPUTS, OUTPUTS_ON_GPU, OUTPUTS_ON_HOST } output_place;

    uint64_t next_seed;
    Arguments arguments;
    Arena outputs;
    bool is_spoilt; /* memory ran out in the middle of something */
};

/* Does the work of a public function, and turns its diagnostic or a lack of memory into an error.
 */
bool model_attempt(IrscopeModel *model, bool (*work)(void *state), void *state,
                   IrscopeError *error);
/* Zeroed memory for a struct that holds a model, or NULL with an error. */
void *model_allocate(size_t size, IrscopeError *error);
/* These go by the call that is in the model's arguments. A plan that is found is fitted to it. */
LaunchPlan *model_find_plan(IrscopeModel *model);
void model_offer_plan(IrscopeModel *model, LaunchPlan *plan);
bool model_run_plan(IrscopeModel *model, LaunchPlan *plan, IrscopeOutputs *outputs);
/* Whether or not it was offered. */
void model_withdraw_plan(IrscopeModel *model, const LaunchPlan *plan);
void model_close(IrscopeModel *model);
