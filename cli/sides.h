/* The two sides of a comparison, from each kind of operand that irdiff takes. */
#pragma once

#include "analysis/diff/causes.h"
#include "cli/input.h"

typedef struct {
    Input inputs[2];
    Graph *graphs[2]; /* that are compared */
    FusionReport reports[2];
    Program moved[2]; /* the first input, for a side that names its own device */
    GroupList observed[2];
    Comparison comparison;
} Sides;

/* Works out from the operands what is to be compared, and compares it. It must be freed even on
 * failure. */
bool sides_compare(Sides *sides, Command *command);
void sides_free(Sides *sides);

/* Logs are compared by what they report, not as graphs, so they have an answer of their own. */
bool sides_are_logs(Command *command);
Status sides_diff_logs(Command *command);

/* Says what each side launches, if Inductor compiles any of the two jobs. */
void sides_remark_on_kernels(Sides *sides, const Job jobs[2]);
bool sides_compare_dumps(Sides *sides, Command *command, const char *const paths[2]);
bool sides_compare_folders(Sides *sides, Command *command, const char *const paths[2]);
/* Of the first input, which has been prepared. */
bool sides_compare_pipelines(Sides *sides, Command *command, const Pipeline pipelines[2],
                             const char *stage);
