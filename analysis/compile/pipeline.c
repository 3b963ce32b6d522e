#include "analysis/compile/pipeline.h"

static const struct {
    const char *name, *summary;
} stages[GRAPH_STAGE_COUNT] = {
    {"parsed", "the graph as it was read"},
    {"cleanup", "simplified, before anything is known of the calls"},
    {"profile", "with the types that the calls give its tensors"},
    {"post-grad", "decomposed and rewritten: the graph that Inductor lowers"},
    {"fusion", "with its fusion groups"},
    {"symbolic", "with each group generalised over its sizes"},
    {"guards", "as it runs: each group behind a check, with a fallback"},
};

const char *stage_name(GraphStage stage)
{
    return stages[stage].name;
}

GraphStage stage_find(const char *name, Diagnostic *diagnostic)
{
    const char *names[GRAPH_STAGE_COUNT];
    for (GraphStage stage = STAGE_CLEANUP; stage < GRAPH_STAGE_COUNT; stage++) {
        if (strcmp(names[stage] = stages[stage].name, name) == 0)
            return stage;
    }
    diagnose_unknown(diagnostic, "stage", name, &(StringList){names + 1, GRAPH_STAGE_COUNT - 1});
    return STAGE_PARSED;
}

const char *stage_summary(GraphStage stage)
{
    return stages[stage].summary;
}

void pipeline_names(StringList *names)
{
    for (const Pipeline *each = pipeline_table; each < pipeline_table + pipeline_count; each++) {
        vec_push(names, each->name);
        if (each->alias)
            vec_push(names, each->alias);
    }
}

const Pipeline *pipeline_find(const char *name, Diagnostic *diagnostic)
{
    for (const Pipeline *each = pipeline_table; each < pipeline_table + pipeline_count; each++) {
        if (strcmp(each->name, name) == 0 || (each->alias && strcmp(each->alias, name) == 0))
            return each;
    }
    StringList names = {0};
    pipeline_names(&names);
    diagnose_unknown(diagnostic, "pipeline", name, &names);
    vec_free(&names);
    return NULL;
}

bool pipeline_lists_stage(const Pipeline *pipeline, GraphStage stage)
{
    if (pipeline->settings.fuser == FUSER_INDUCTOR)
        return stage <= STAGE_POST_GRAD;
    return stage != STAGE_POST_GRAD || *pipeline_passes(pipeline, stage);
}

void pipeline_restore_version_1(Pipeline *pipeline)
{
    Diagnostic unused;
    if (pipeline->in_version_1)
        settings_assign(&pipeline->settings, pipeline->in_version_1, &unused);
}

void pipeline_stop_after(Pipeline *pipeline, GraphStage last)
{
    for (GraphStage stage = last + 1; stage < GRAPH_STAGE_COUNT; stage++)
        pipeline->passes[stage] = "";
}

void pipeline_drop_pass(Context *context, Pipeline *pipeline, const char *name)
{
    for (GraphStage stage = STAGE_CLEANUP; stage < GRAPH_STAGE_COUNT; stage++) {
        Buffer kept = {0};
        size_t length = 0;
        for (const char *text = pipeline_passes(pipeline, stage); *(text += strspn(text, " "));
             text += length) {
            length = strcspn(text, " ");
            if (length != strlen(name) || strncmp(text, name, length) != 0)
                buffer_printf(&kept, "%.*s ", (int)length, text);
        }
        pipeline->passes[stage] = context_take(context, &kept);
    }
}

typedef VEC(PassStep) PassStepList;

static bool add_step(Context *context, PassStepList *steps, const char *name, GraphStage stage,
                     Diagnostic *diagnostic)
{
    enum { STEP_LIMIT = 1000 };
    if (steps->count == STEP_LIMIT)
        return diagnose(diagnostic, "the pipeline has more than the limit of %d passes",
                        STEP_LIMIT);
    const Pass *pass = pass_find(name, diagnostic);
    int run = 1;
    FOR_EACH (step, steps)
        run += step->pass == pass;
    vec_push(steps,
             (PassStep){run > 1 ? context_printf(context, "%s.%d", name, run) : name, pass, stage});
    return pass;
}

bool pipeline_schedule(Context *context, const Pipeline *pipeline, Schedule *schedule,
                       Diagnostic *diagnostic)
{
    PassStepList steps = {0};
    bool known = true;
    for (GraphStage stage = STAGE_CLEANUP; stage < GRAPH_STAGE_COUNT; stage++) {
        const char *text = pipeline_passes(pipeline, stage);
        while (known && *(text += strspn(text, " "))) {
            size_t length = strcspn(text, " ");
            known =
                add_step(context, &steps, context_intern(context, text, length), stage, diagnostic);
            text += length;
        }
    }
    *schedule = (Schedule){
        steps.count, arena_copy(&context->arena, steps.items, sizeof(PassStep) * steps.count)};
    vec_free(&steps);
    return known;
}

int schedule_end_of(const Schedule *schedule, GraphStage stage)
{
    int end = 0;
    while (end < schedule->count && schedule->steps[end].stage <= stage)
        end++;
    return end;
}

int schedule_find(const Schedule *schedule, const char *name)
{
    for (GraphStage stage = STAGE_PARSED; stage < GRAPH_STAGE_COUNT; stage++) {
        if (strcmp(stage_name(stage), name) == 0)
            return schedule_end_of(schedule, stage);
    }
    for (int i = 0; i < schedule->count; i++) {
        if (strcmp(schedule->steps[i].name, name) == 0)
            return i + 1;
    }
    return -1;
}

void schedule_names(const Schedule *schedule, StringList *names)
{
    for (GraphStage stage = STAGE_PARSED; stage < GRAPH_STAGE_COUNT; stage++)
        vec_push(names, stage_name(stage));
    for (int i = 0; i < schedule->count; i++)
        vec_push(names, schedule->steps[i].name);
}
