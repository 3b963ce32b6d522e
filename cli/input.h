/* From a file and the shared options to something that can be compiled. */
#pragma once

#include "analysis/compile/trailer.h"
#include "analysis/executor/run.h"
#include "analysis/explain/fusion/ungroup.h"
#include "cli/operand.h"
#include "codegen/runtime/session.h"
#include "ir/file.h"
#include "ir/pt2/pt2.h"

typedef struct {
    const char *path;
    Dump dump; /* its graph passes to the program */
    Trailer trailer;
    Program program;
    ArchiveData archive;
    TensorFiles files; /* the archive, and those of --tensors */
    Job job;
    Run run; /* once it has been replayed */
    Log log;
    const LoggedGraph *logged; /* the graph, if it came out of a log */
    bool by_plan;              /* it is the last step of a JIT log's plan */
} Input;

/* Reads the graph alone. An Input must be freed whether or not these succeed. */
bool input_read(Input *input, Command *command, const char *path);
bool input_read_operand(Input *input, Command *command, Operand *operand);
/* Then finds its pipeline, its calls and its tensors, and fills in the job. Flags come first, then
 * the dump's own trailer, then `default_pipeline` and the calls beside the file. With no default,
 * the pipeline is that of the graph's front end. */
bool input_prepare(Input *input, Command *command, const char *default_pipeline);
/* The same for a dump that may be optimised already. Its groups are taken apart, and listed. */
bool input_prepare_for_reasons(Input *input, Command *command, GroupList *observed);
/* Replays all the calls. */
bool input_replay(Input *input, Command *command);
/* Under --at-call or --plan, replays the calls and makes that compilation the job. */
bool input_choose_plan(Input *input, Command *command);
void input_free(Input *input);

/* input_tensors.c */
bool input_find_tensors(Input *input, Command *command);
/* Reads the tensors' bytes for a run, unless its results could not be the model's. */
bool input_load_data(Input *input, Command *command, bool may_make_up, InputData *data);
void input_note_made_up(const Input *input, Command *command, const InputData *data);

/* The text to read a log's graph from, or NULL. */
const Source *input_read_log(Input *input, Command *command, Operand *operand);
void input_note_choice(const Input *input, Command *command);
/* Gives the program's inputs the types that a JIT log's profile saw. */
void input_apply_profile(Input *input);
/* The plan's graph at a pass or a stage, for the caller to free; or NULL. */
Graph *input_logged_stage(const Input *input, Command *command, const char *name);

/* Makes each assignment of KEY=VALUE+KEY=VALUE..., which may start with a +. */
bool command_assign_settings(Command *command, const char *assignments, Settings *settings);
bool command_apply_sets(Command *command, Settings *settings); /* those of --set */
/* For the CPU, and not yet open. */
Session command_session(Command *command, Job job, InputData *data, Progress progress);
/* The pipeline that the flags ask for, over what `trailer` says. */
bool command_pipeline(Command *command, const Trailer *trailer, const char *default_name,
                      Pipeline *pipeline);
