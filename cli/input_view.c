#include "cli/input_view.h"

#include "cli/providers.h"
#include "ir/file.h"

bool input_read_for_view(Input *input, Command *command, const char *path, ViewInput *viewed)
{
    Operand operand;
    *input = (Input){0};
    *viewed = (ViewInput){path_shown(path), .plan = -1, .providers = providers_all()};
    bool opened = operand_open(&operand, command, path);
    operand.also_wanted = operand.kind == OPERAND_LOG ? LOG_COMPILATIONS : 0;
    bool has_graph = opened && input_read_operand(input, command, &operand);
    operand_close(&operand);
    const Log *log = &input->log;
    if (input->logged || (!log->graphs.count && (log->run.plans.count || log->breaks.count)))
        viewed->log = &input->log;
    if (!has_graph && input->logged && !command->options.graph.given && !input->by_plan)
        context_note(command->context, &command->notes,
                     "the log's first graph cannot be read, and is left out: %s",
                     command->diagnostic.message);
    if (!has_graph)
        return viewed->log && !command->options.graph.given && !input->by_plan;

    /* A logged plan's steps are shown as they are, and compiled again only for their reasons. */
    GroupList observed = {0};
    bool ready = input->by_plan
                     ? input_prepare_for_reasons(input, command, &observed)
                     : input_prepare(input, command, NULL) && input_choose_plan(input, command);
    groups_free(&observed);
    viewed->plan = input->by_plan ? input->logged->plan : -1;
    viewed->job = input->job;
    return ready;
}
