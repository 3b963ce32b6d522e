/* The memory for what a plan makes and does not give out.
 *
 * Nothing in it outlasts a run, so between runs a large one waits on a shelf for whichever model
 * comes next. A process then holds as many as it has had runs at once, where the forward and
 * backward graphs of one training step would else have one each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is empty. */
typedef struct {
    char *bytes;
    size_t size;
} Workspace;

/* Gives it at least that size. False if there is not enough memory. */
bool workspace_take(Workspace *workspace, size_t size);
/* Its bytes are not needed until it is taken again. */
void workspace_shelve(Workspace *workspace);
/* Also clears the shelf, which may hold more than the remaining models need. */
void workspace_free(Workspace *workspace);
