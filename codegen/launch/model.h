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

struct IrscopeModel {
    const ModelOwner *owner;
    Diagnostic *diagnostic;
    Machine machine;
    Map plans;        /* by signature; one that is NULL does not count. They are the owner's */
    bool defers_next; /* the next call goes to the owner, even if it has a plan */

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
/* On the call that is in the model's arguments. */
bool model_run_plan(IrscopeModel *model, LaunchPlan *plan, IrscopeOutputs *outputs);
void model_close(IrscopeModel *model);
