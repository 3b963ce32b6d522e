#include "cli/command.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/completion.h"
#include "cli/man_page.h"
#include "ir/file.h"

int command_width(void)
{
    enum { DEFAULT_WIDTH = 160, LEAST_WIDTH = 40, GREATEST_WIDTH = 1000 };
    struct winsize size = {0};
    const char *columns = getenv("COLUMNS");
    long width = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col
                 : columns                                    ? strtol(columns, NULL, 10)
                                                              : 0;
    return width > 0 ? (int)MIN(MAX(width, LEAST_WIDTH), GREATEST_WIDTH) : DEFAULT_WIDTH;
}

void command_add_notes(Command *command, const StringList *notes)
{
    FOR_EACH (note, notes)
        context_note(command->context, &command->notes, "%s", *note);
}

bool command_expect_operands(Command *command, int count, const char *what)
{
    const StringList *operands = &command->options.operands;
    if (operands->count > count)
        return diagnose(&command->diagnostic, "unexpected argument '%s'; see %s --help",
                        operands->items[count], command->tool->name);
    return operands->count == count ||
           diagnose(&command->diagnostic, "%s is missing; see %s --help", what,
                    command->tool->name);
}

static bool choose_color(Command *command)
{
    const char *when = command->options.color ? command->options.color : "auto";
    const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");
    if (strcmp(when, "auto") == 0)
        command->answer.colored = !command->options.output && isatty(STDOUT_FILENO) &&
                                  !(no_color && *no_color) && terminal &&
                                  strcmp(terminal, "dumb") != 0;
    else if (strcmp(when, "always") == 0)
        command->answer.colored = true;
    else if (strcmp(when, "never") != 0)
        return diagnose(&command->diagnostic, "--color takes always, never or auto, not '%s'",
                        when);
    return true;
}

static bool generate(Command *command, const char *what)
{
    Buffer *out = &command->answer.text;
    if (strcmp(what, "man") == 0)
        man_page_print(command->tool, out);
    else if (strcmp(what, "bash") == 0)
        completion_print_bash(command->context, command->tool, out);
    else if (strcmp(what, "zsh") == 0)
        completion_print_zsh(command->context, command->tool, out);
    else
        return diagnose(&command->diagnostic, "--generate takes man, bash or zsh, not '%s'", what);
    return true;
}

/* The files that a tool finds for itself are protected as it opens them. */
static void protect_named_inputs(Command *command)
{
    const Options *options = &command->options;
    const char *others[] = {options->calls, options->pipeline, options->tuned, options->peers};
    StringList lists[] = {options->operands, options->tensors, {others, COUNT_OF(others)}};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        FOR_EACH (path, &lists[i]) {
            if (*path)
                file_protect(command->context, *path);
        }
    }
}

bool command_check_outputs(Command *command)
{
    const Options *options = &command->options;
    const char *paths[] = {options->output, options->out, options->log,
                           options->patch,  options->csv, options->keep_log};
    enum { UNREAD = 4 }; /* the CSV may have been read by now, and a kept log must be new */
    for (int i = 0; i < COUNT_OF(paths); i++) {
        if (!paths[i] || strcmp(paths[i], "-") == 0)
            continue;
        if (i < UNREAD && !file_may_write(command->context, paths[i], &command->diagnostic))
            return false;
        for (int j = 0; j < i; j++) {
            if (paths[j] && path_is_same(paths[j], paths[i]))
                return diagnose(&command->diagnostic,
                                "%s is named for two outputs, and one would replace the other",
                                paths[i]);
        }
    }
    return true;
}

static Status run(Command *command)
{
    const Tool *tool = command->tool;
    Buffer *out = &command->answer.text;
    if (command->options.help) {
        buffer_printf(out, "usage: %s %s\n\n%s\n", tool->name, tool->usage, tool->description);
        options_print_help(tool->id, out);
        buffer_printf(out, "\nexamples:\n%s", tool->examples);
        return STATUS_FINE;
    }
    if (command->options.version) {
        buffer_printf(out, "%s (irscope) " IRSCOPE_VERSION "\n", tool->name);
        return STATUS_FINE;
    }
    if (command->options.generate)
        return generate(command, command->options.generate) ? STATUS_FINE : STATUS_ERROR;
    protect_named_inputs(command);
    return choose_color(command) && command_check_outputs(command) ? tool->run(command)
                                                                   : STATUS_ERROR;
}

static bool deliver(Command *command)
{
    const Buffer *text = &command->answer.text;
    const char *path = command->options.output;
    if (path && strcmp(path, "-") != 0)
        return file_write(command->context, path, buffer_text(text), text->length,
                          &command->diagnostic);
    if (fwrite(buffer_text(text), 1, text->length, stdout) == text->length && fflush(stdout) == 0)
        return true;
    return diagnose(&command->diagnostic, "cannot write the answer: %s", strerror(errno));
}

static void print_notes(const Command *command)
{
    enum { NOTE_LIMIT = 10 };
    Screen notes = {0};
    int count = command->notes.count,
        shown = command->options.all || count <= NOTE_LIMIT ? count : NOTE_LIMIT - 1;
    for (int i = 0; i < shown; i++) {
        screen_printf(&notes, STYLE_PLAIN, "note: %s", command->notes.items[i]);
        screen_newline(&notes);
    }
    if (shown < count)
        buffer_printf(&notes.text, "note: and %d more\n", count - shown);
    (void)fputs(buffer_text(&notes.text), stderr);
    buffer_free(&notes.text);
}

/* Past `ulimit -f` a write then fails, as on a full disk. Unlike SIG_IGN, a handler is not passed
 * on to the programs that we start. */
static void carry_on(int signal_number)
{
    (void)signal_number;
}

int command_main(const Tool *tool, char **arguments)
{
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = carry_on}, NULL);
    Command command = {.tool = tool, .context = context_new()};
    Status status = options_parse(&command.options, tool->id, arguments + 1, &command.diagnostic)
                        ? run(&command)
                        : STATUS_ERROR;
    if (status != STATUS_ERROR) {
        print_notes(&command);
        status = deliver(&command) ? status : STATUS_ERROR;
    }
    if (status == STATUS_ERROR) {
        Buffer error = {0};
        diagnostic_render(&command.diagnostic, tool->name, &error);
        if (command.caveat)
            buffer_printf(&error, "note: %s\n", command.caveat);
        (void)fputs(buffer_text(&error), stderr);
        buffer_free(&error);
    }
    buffer_free(&command.answer.text);
    vec_free(&command.notes);
    options_free(&command.options);
    context_free(command.context);
    return (int)status;
}
