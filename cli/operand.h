/* A FILE of the command line, whose kind is told from its content. */
#pragma once

#include "analysis/logs/log.h"
#include "cli/command.h"

typedef enum {
    OPERAND_GRAPH,
    OPERAND_LOG,
    OPERAND_JIT_LOG, /* which is a file of graphs too */
} OperandKind;

typedef struct {
    const char *path;
    OperandKind kind;
    FILE *archive;        /* a zip file, which counts as a graph; or NULL */
    LogLines lines;       /* with no file for a folder */
    Buffer unpacked;      /* from an archive, for `lines` to read */
    const char *name;     /* to call a log by, or NULL for its path */
    LogParts also_wanted; /* of a log that is read for one of its graphs */
} Operand;

/* It must be closed even on failure. Only one of operand_source and operand_read_log may follow. */
bool operand_open(Operand *operand, Command *command, const char *path);
/* Turns to what Inductor wrote, for a graph's file in a debug folder or an AOTInductor package. */
bool operand_seek_kernels(Operand *operand, Command *command);
const Source *operand_source(Operand *operand, Command *command);
/* The caller has set what it wants of the log, whose notes become the command's. */
bool operand_read_log(Operand *operand, Command *command, Log *log);
/* The verdict of a check that found no fault in a log. It fails all the same, with a note, if the
 * log has gaps, or if `lack` says why it could not have shown one. */
Status operand_check_log(Command *command, const Log *log, const char *option, const char *lack);
/* Whether the start of a file has the header of a graph. */
bool operand_shows_graph(Operand *operand);
/* Whether it looks like Python that uses PyTorch. A log that quotes such code does too. */
bool operand_shows_script(Operand *operand);
void operand_close(Operand *operand);
