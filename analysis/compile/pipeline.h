/* A pipeline is data: typed settings, and for each graph stage a list of passes. */
#pragma once

#include "analysis/compile/pass.h"
#include "analysis/compile/settings.h"

typedef enum {
    STAGE_PARSED,
    STAGE_CLEANUP,
    STAGE_PROFILE,
    STAGE_POST_GRAD,
    STAGE_FUSION,
    STAGE_SYMBOLIC,
    STAGE_GUARDS,
    GRAPH_STAGE_COUNT
} GraphStage;

const char *stage_name(GraphStage stage);
/* A stage that has passes. STAGE_PARSED, with a diagnostic, if there is none of that name. */
GraphStage stage_find(const char *name, Diagnostic *diagnostic);
const char *stage_summary(GraphStage stage);

typedef struct {
    const char *name, *summary;
    const char *alias; /* or NULL */
    const char *base;  /* the built-in pipeline that a user's own extends; else NULL */
    Settings settings;
    const char *passes[GRAPH_STAGE_COUNT]; /* names, split by spaces; NULL for the executor's own */
    const char *in_version_1; /* a KEY=VALUE that its name implied in files of version 1; or NULL */
} Pipeline;

extern const Pipeline pipeline_table[];
extern const int pipeline_count;

/* Appends the names and aliases of the built-in pipelines. */
void pipeline_names(StringList *names);
/* A built-in pipeline, by its name or alias. */
const Pipeline *pipeline_find(const char *name, Diagnostic *diagnostic);
/* The pipeline of the nearest release that is modelled, for a version such as "2.13.0+cpu" or NULL.
 * A note says so where that is not the release itself. */
const char *pipeline_for_release(Context *context, const char *version, StringList *notes);
/* False for a stage that only pipelines of another kind have. */
bool pipeline_lists_stage(const Pipeline *pipeline, GraphStage stage);
const char *pipeline_passes(const Pipeline *pipeline, GraphStage stage);
/* Makes a built-in pipeline what its name meant in files of version 1. */
void pipeline_restore_version_1(Pipeline *pipeline);
/* Leaves it no passes after that stage. */
void pipeline_stop_after(Pipeline *pipeline, GraphStage last);
void pipeline_drop_pass(Context *context, Pipeline *pipeline, const char *name);

/* One run of a pass. The second dce of a pipeline is named dce.2. */
typedef struct {
    const char *name;
    const Pass *pass;
    GraphStage stage;
} PassStep;

/* A pipeline spelled out. A place in it is the number of steps that have run. */
typedef struct {
    int count;
    const PassStep *steps;
} Schedule;

/* It lives as long as the context. */
bool pipeline_schedule(Context *context, const Pipeline *pipeline, Schedule *schedule,
                       Diagnostic *diagnostic);
int schedule_end_of(const Schedule *schedule, GraphStage stage);
/* The place after a graph stage or a step, or -1 if there is none of that name. */
int schedule_find(const Schedule *schedule, const char *name);
/* Appends every name that schedule_find knows. */
void schedule_names(const Schedule *schedule, StringList *names);
