/* Reading a graph or a log for the tools that show a whole run. */
#pragma once

#include "analysis/view/view_input.h"
#include "cli/why.h"

/* What is shown, and all that it points to. It must stay where it is. */
typedef struct {
    ViewInput viewed;
    Input input;    /* of a graph, or of a JIT log */
    LogStudy study; /* of a run of torch.compile */
    Timeline timeline;
} ViewedFile;

/* The file is zeroed, and must be freed even on failure. A JIT log with no graph in it gives a job
 * with no input. */
bool input_read_for_view(ViewedFile *file, Command *command, const char *path);
void viewed_file_free(ViewedFile *file);
