/* The command line of every tool, read by one table: cli/options.def. */
#pragma once

#include "ir/diagnostic.h"

typedef enum {
    IRDUMP = 1 << 0,
    IRWHY = 1 << 1,
    IRRUN = 1 << 2,
    IRDIFF = 1 << 3,
    IRSTEP = 1 << 4,
    IRVIZ = 1 << 5,
    IRBUILD = 1 << 6,
    IRTUNE = 1 << 7,
    IRBENCH = 1 << 8,
    COMPILERS = IRDUMP | IRWHY | IRRUN | IRDIFF | IRSTEP | IRVIZ | IRBUILD | IRTUNE,
    EVERY_TOOL = COMPILERS | IRBENCH,
} ToolSet;

typedef bool OptionFLAG;
typedef const char *OptionTEXT;
typedef struct {
    bool given;
    int64_t value;
} OptionCOUNT;
typedef StringList OptionLIST, OptionPAIR;

typedef struct {
#define X(field, spelling, kind, argument, tools, help) Option##kind field;
#include "cli/options.def"
#undef X
    StringList operands;
    char **after_dashes; /* the operands that follow `--`, ending with NULL; or NULL */
} Options;

typedef enum { KIND_FLAG, KIND_TEXT, KIND_COUNT, KIND_LIST, KIND_PAIR } OptionKind;

typedef struct {
    const char *spelling, *argument, *help;
    OptionKind kind;
    ToolSet tools;
    size_t offset;
} Option;

extern const Option option_table[];
extern const int option_count;

#define FOR_EACH_OPTION(option, tool)                                                         \
    for (const Option *option = option_table; option < option_table + option_count; option++) \
        if (option->tools & (tool))

/* `words` ends with NULL. Options may come before or after the operands, and must be freed even on
 * failure. */
bool options_parse(Options *options, ToolSet tool, char **words, Diagnostic *diagnostic);
void options_print_help(ToolSet tool, Buffer *out);
void options_free(Options *options);
