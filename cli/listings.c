#include "cli/listings.h"

#include "analysis/stages/inductor_stages.h"
#include "cli/input.h"
#include "cli/providers.h"
#include "ir/text/json.h"

static const char *value_text(Context *context, const Setting *setting, const Settings *settings)
{
    Buffer text = {0};
    setting_print(setting, settings, &text);
    return context_take(context, &text);
}

static void pipelines_as_json(Command *command)
{
    cJSON *answer = json_new_answer(), *list = cJSON_AddArrayToObject(answer, "pipelines");
    for (const Pipeline *pipeline = pipeline_table; pipeline < pipeline_table + pipeline_count;
         pipeline++) {
        cJSON *item = json_append_object(list);
        json_add_text(item, "name", pipeline->name);
        json_add_text(item, "alias", pipeline->alias);
        json_add_text(item, "summary", pipeline->summary);
        cJSON *settings = cJSON_AddObjectToObject(item, "settings");
        for (const Setting *setting = setting_table;
             setting < setting_table + settings_in_force(&pipeline->settings); setting++)
            json_add_text(settings, setting->key,
                          value_text(command->context, setting, &pipeline->settings));
    }
    json_finish(answer, &command->answer.text);
}

Status list_pipelines(Command *command)
{
    Pipeline chosen;
    if (!command_pipeline(command, &(Trailer){0}, "jit", &chosen))
        return STATUS_ERROR;
    if (command->options.json) {
        pipelines_as_json(command);
        return STATUS_FINE;
    }
    Buffer *out = &command->answer.text;
    for (const Pipeline *pipeline = pipeline_table; pipeline < pipeline_table + pipeline_count;
         pipeline++) {
        buffer_printf(out, "%-8s%s", pipeline->name, pipeline->summary);
        if (pipeline->alias)
            buffer_printf(out, " (also called %s)", pipeline->alias);
        buffer_putc(out, '\n');
    }
    buffer_printf(out, "\nSettings of %s, which --set changes:\n", chosen.name);
    for (const Setting *setting = setting_table;
         setting < setting_table + settings_in_force(&chosen.settings); setting++)
        buffer_printf(out, "  %s=%-*s %s\n", setting->key, MAX(35 - (int)strlen(setting->key), 0),
                      value_text(command->context, setting, &chosen.settings), setting->summary);
    return STATUS_FINE;
}

/* Gives the list that the stage's passes go into, or NULL where the answer is text. */
static cJSON *list_entry(Command *command, cJSON *list, int indent, const char *name,
                         const char *summary)
{
    if (!command->options.json) {
        buffer_printf(&command->answer.text, "%*s%-*s %s\n", indent, "", 21 - indent, name,
                      summary);
        return NULL;
    }
    cJSON *item = json_append_object(list);
    json_add_text(item, "name", name);
    json_add_text(item, "summary", summary);
    return indent ? NULL : cJSON_AddArrayToObject(item, "passes");
}

Status list_stages(Command *command)
{
    Pipeline pipeline;
    Schedule schedule;
    if (!command_pipeline(command, &(Trailer){0}, "jit", &pipeline) ||
        !pipeline_schedule(command->context, &pipeline, &schedule, &command->diagnostic))
        return STATUS_ERROR;
    cJSON *answer = json_new_answer(), *stages = cJSON_AddArrayToObject(answer, "stages");
    for (GraphStage stage = STAGE_PARSED; stage < GRAPH_STAGE_COUNT; stage++) {
        if (!pipeline_lists_stage(&pipeline, stage))
            continue;
        cJSON *passes = list_entry(command, stages, 0, stage_name(stage), stage_summary(stage));
        for (const PassStep *step = schedule.steps; step < schedule.steps + schedule.count;
             step++) {
            if (step->stage == stage)
                list_entry(command, passes, 2, step->name, step->pass->summary);
        }
    }
    StageProviders providers = providers_all();
    for (int i = 0; pipeline.settings.fuser == FUSER_INDUCTOR && i < inductor_stage_count; i++)
        list_entry(command, stages, 0, inductor_stage_table[i].name,
                   inductor_stage_table[i].summary);
    for (int i = 0; pipeline.settings.fuser != FUSER_INDUCTOR && i < providers.count; i++)
        list_entry(command, stages, 0, providers.items[i].name, providers.items[i].summary);
    if (command->options.json)
        json_finish(answer, &command->answer.text);
    else
        cJSON_Delete(answer);
    return STATUS_FINE;
}
