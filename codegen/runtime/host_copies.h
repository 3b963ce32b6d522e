/* A call with no plan works on the host's bytes, so its inputs on a GPU have copies meanwhile. */
#pragma once

#include "codegen/launch/model.h"

typedef struct {
    Storage *storage;
    char *twin;   /* its own bytes */
    char *before; /* tells whether the call wrote to it, since another stream may be reading it */
} HostCopy;

typedef VEC(HostCopy) HostCopies;

/* Gives the storages of the model's arguments those copies as their bytes. */
bool host_copies_fetch(HostCopies *copies, IrscopeModel *model);
/* Undoes that, even if it failed. If the call `has_run`, what it changed is uploaded. */
bool host_copies_return(HostCopies *copies, IrscopeModel *model, bool has_run);
