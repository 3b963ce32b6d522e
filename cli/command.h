/* What every tool's main does: read the options, do the job, and print its answer or its error. */
#pragma once

#include "cli/options.h"
#include "ir/style.h"

typedef enum { STATUS_FINE, STATUS_CHECK_FAILED, STATUS_ERROR } Status;

typedef struct Command Command;

#define IRSCOPE_VERSION "0.1.0"

/* Words that a tool's first operands may be, for a shell to complete. */
typedef struct {
    void (*list)(StringList *words);
    int operands;  /* how many they stand for */
    bool or_files; /* whether a file may stand there too */
} Keywords;

typedef struct {
    const char *name;
    ToolSet id;
    const char *summary;             /* for the heading of its man page */
    const char *usage, *description; /* of --help, before the options */
    const char *examples;
    Status (*run)(Command *command);
    Keywords keywords;
} Tool;

struct Command {
    const Tool *tool;
    Options options;
    Context *context;
    Diagnostic diagnostic; /* printed if the tool returns STATUS_ERROR */
    Screen answer;         /* printed otherwise, so never in part */
    StringList notes;      /* for standard error */
    const char *caveat;    /* a note that may explain an error, and so follows one too; or NULL */
};

int command_main(const Tool *tool, char **arguments);
/* Of standard output if it is a terminal, else COLUMNS or a default. */
int command_width(void);
/* Refuses an output that would replace another, or a file that has been read so far. */
bool command_check_outputs(Command *command);
void command_add_notes(Command *command, const StringList *notes);
/* Whether there are that many operands. `what` names the first that is missing. */
bool command_expect_operands(Command *command, int count, const char *what);
