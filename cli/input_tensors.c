/* The tensors of an input: an archive's own, and those of --tensors. */
#include "analysis/compile/baked_sizes.h"
#include "analysis/compile/checkpoint.h"
#include "analysis/compile/rounded.h"
#include "analysis/compile/tensor_keys.h"
#include "cli/input.h"

bool input_find_tensors(Input *input, Command *command)
{
    if (input->archive.weights.count)
        program_take_tensors(&input->program, &input->archive.weights, KEYS_OF_WEIGHTS);
    bool done = true;
    FOR_EACH (path, &command->options.tensors) {
        Map offered = {0};
        done = done && checkpoint_read(command->context, *path, &offered, &input->files,
                                       &command->diagnostic);
        if (done && !program_take_tensors(&input->program, &offered, KEYS_OF_ANYTHING))
            context_note(command->context, &command->notes,
                         "%s is not used: none of its keys names an input, a weight or a constant",
                         *path);
        map_free(&offered);
    }
    return done;
}

bool input_load_data(Input *input, Command *command, bool may_make_up, InputData *data)
{
    Program *program = &input->program;
    *data = (InputData){&program->tensors, may_make_up, (uint64_t)command->options.seed.value};
    if (!program_may_run(program, &command->notes, &command->diagnostic)) {
        command->caveat = NULL; /* it would say the same */
        return false;
    }
    if (input->archive.lack && !command->options.tensors.count)
        context_note(command->context, &command->notes, "%s", input->archive.lack);
    return program_check_rounded(program, may_make_up, &command->notes, &command->diagnostic) &&
           tensor_files_load(&input->files, &program->tensors, &command->diagnostic);
}

void input_note_made_up(const Input *input, Command *command, const InputData *data)
{
    if (input->files.count && data->made_up.count)
        context_note(command->context, &command->notes, "--seed made up %s, which no file gave",
                     context_list_names(command->context, &data->made_up));
}
