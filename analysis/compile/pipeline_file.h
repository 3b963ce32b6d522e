/* Users' own pipelines, as JSON. docs/pipelines.md gives the format. */
#pragma once

#include "analysis/compile/pipeline.h"

/* A built-in pipeline. */
bool pipeline_copy(const char *name, Pipeline *pipeline, Diagnostic *diagnostic);
/* That, or a file if the name ends in .json. */
bool pipeline_load(Context *context, const char *name, Pipeline *pipeline, Diagnostic *diagnostic);
bool pipeline_is_file(const char *name);
