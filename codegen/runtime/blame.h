/* Comparing a session with the interpreter, and finding where a mismatch starts. */
#pragma once

#include "codegen/runtime/session.h"

/* Its texts live as long as the context. Zeroed, it blames nothing. */
typedef struct {
    const char *name;       /* "fold-batch-norm", or "kernel 3 (mul, tanh)" */
    const char *difference; /* what came out wrong */
    const char *location;   /* of the operator that is nearest to blame, or NULL */
} Culprit;

/* Adds a sentence for each output that is not what is wanted. True if there is none. */
bool outputs_agree(Context *context, const TensorList *got, const TensorList *wanted,
                   StringList *differences);

/* The pass of a job before which the interpreter gives the wanted outputs, and after which it does
 * not. The session lends its weights. */
Culprit blame_pass(const Session *session, const Job *job, const Call *call,
                   const TensorList *wanted);
/* Makes the session's last call again, and finds the first kernel that differs from the
 * interpreter on the same inputs. */
bool blame_kernel(Session *session, const Call *call, Culprit *culprit);
