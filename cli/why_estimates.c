/* irwhy schedule, of CUDA tensors: what each launch would cost on a named GPU. */
#include "cli/why.h"
#include "codegen/stages/stages.h"

Status why_estimates(Command *command, Input *input)
{
    Estimates estimates;
    bool done = stage_estimates(&input->job, command->options.all || command->options.json,
                                &estimates, &command->notes, &command->diagnostic);
    if (done && command->options.json) {
        cJSON *json = json_new_answer();
        cJSON_AddArrayToObject(json, "misses");
        estimates_add_json(&estimates, json);
        json_finish(json, &command->answer.text);
    } else if (done) {
        estimates_print(&estimates, command->context, command->options.all, &command->answer);
    }
    estimates_free(&estimates);
    return done ? STATUS_FINE : STATUS_ERROR;
}
