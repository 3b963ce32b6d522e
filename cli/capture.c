#include "cli/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ir/file.h"

static const char *const inductor_channels[] = {"fusion", "ir_pre_fusion", "ir_post_fusion",
                                                "post_grad_graphs", "output_code"};

/* What precedes the channel in a line of TORCH_LOGS. */
#define LINE_PREFIX "(\\[rank[0-9]+]:)?[VI][0-9]{4} [0-9:.]+ +[0-9]+ [^ ]+] (\\[[^ ]*] )?"

bool capture_is_wanted(const Options *options, int place)
{
    char **words = options->after_dashes;
    struct stat status;
    if (!words || !words[0] || options->operands.count <= place ||
        options->operands.items[place] != words[0])
        return false;
    if (words[1])
        return true;
    return strcmp(words[0], "-") != 0 &&
           (stat(words[0], &status) != 0 || (S_ISREG(status.st_mode) && !access(words[0], X_OK)));
}

/* PyTorch appends, so a log that is already there would pass for part of this run. */
static bool create_log(const char *path, CaptureKind kind)
{
    if (kind == CAPTURE_TRACE)
        return mkdir(path, 0777) == 0;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    return file >= 0 && close(file) == 0;
}

bool capture_begin(Capture *capture, Command *command, CaptureKind kind)
{
    *capture = (Capture){.child = {command->options.after_dashes, command->options.json}};
    child_hold_signals(&capture->child);
    const char *root = getenv("TMPDIR"), *path = command->options.keep_log;
    root = root && *root ? root : "/tmp";
    Buffer pattern = {0};
    buffer_printf(&pattern, "%s/irwhy-XXXXXX", root);
    int error = mkdtemp(pattern.data) ? 0 : errno;
    const char *folder = context_take(command->context, &pattern);
    if (error)
        return diagnose(&command->diagnostic, "cannot make a folder in %s: %s", root,
                        strerror(error));
    capture->temporary = folder;
    path = path ? path : context_printf(command->context, "%s/log", folder);
    if (!create_log(path, kind))
        return diagnose(&command->diagnostic, "cannot create %s: %s", path, strerror(errno));
    capture->path = path;
    return true;
}

/* The path is made absolute, as the program may change its folder. */
static void direct_log(Command *command, const char *variable, const char *path)
{
    const char *own = getenv(variable);
    if (own && *own)
        context_note(command->context, &command->notes,
                     "%s=%s was replaced for this run; --keep-log PATH keeps the log", variable,
                     own);
    char *absolute = realpath(path, NULL);
    setenv(variable, absolute ? absolute : path, 1);
    free(absolute);
}

static bool lists_channel(const char *list, const char *channel)
{
    static const char separators[] = ",+- ";
    while (*(list += strspn(list, separators))) {
        size_t length = strcspn(list, separators);
        if (length == strlen(channel) && strncmp(list, channel, length) == 0)
            return true;
        list += length;
    }
    return false;
}

/* PyTorch logs to standard error as well as to the file. `noise` is set to match the lines that
 * only we asked for, if there are any. */
static bool add_inductor_channels(regex_t *noise)
{
    const char *own = getenv("TORCH_LOGS");
    Buffer list = {0}, pattern = {0};
    buffer_puts(&list, own ? own : "");
    for (int i = 0; i < (int)COUNT_OF(inductor_channels); i++) {
        const char *channel = inductor_channels[i];
        if (lists_channel(buffer_text(&list), channel))
            continue;
        buffer_printf(&list, "%s%s", list.length ? "," : "", channel);
        buffer_printf(&pattern, "%s%s", pattern.length ? "|" : LINE_PREFIX "\\[__(", channel);
    }
    bool added = pattern.length > 0;
    buffer_puts(&pattern, ")]");
    added = added && regcomp(noise, buffer_text(&pattern), REG_EXTENDED) == 0;
    setenv("TORCH_LOGS", buffer_text(&list), 1);
    buffer_free(&list);
    buffer_free(&pattern);
    return added;
}

static bool run_inductor(Capture *capture, Command *command)
{
    regex_t noise;
    direct_log(command, "TORCH_LOGS_OUT", capture->path);
    setenv("TORCHINDUCTOR_FORCE_DISABLE_CACHES", "1", 1); /* a cache hit schedules nothing */
    capture->child.noise = add_inductor_channels(&noise) ? &noise : NULL;
    bool started = child_run(&capture->child, &command->diagnostic);
    if (capture->child.noise)
        regfree(&noise);
    capture->child.noise = NULL;
    return started;
}

static bool run_traced(Capture *capture, Command *command)
{
    direct_log(command, "TORCH_TRACE", capture->path);
    return child_run(&capture->child, &command->diagnostic);
}

static bool is_empty(Context *context, const char *path)
{
    struct stat status;
    StringList files = {0};
    bool empty = folder_list(&context->arena, path, &files, &(Diagnostic){0})
                     ? files.count == 0
                     : stat(path, &status) != 0 || status.st_size == 0;
    vec_free(&files);
    return empty;
}

bool capture_run(Capture *capture, Command *command, CaptureKind kind)
{
    if (!capture_begin(capture, command, kind) ||
        !(kind == CAPTURE_TRACE ? run_traced : run_inductor)(capture, command))
        return false;
    const char *program = capture->child.words[0];
    const char *failure = child_failure(&capture->child, command->context);
    const char *compiler = kind == CAPTURE_TRACE ? "torch.compile" : "Inductor";
    if (!is_empty(command->context, capture->path)) {
        if (failure)
            context_note(command->context, &command->notes,
                         "%s %s; this is what it had compiled by then", program, failure);
        return true;
    }
    if (failure)
        return diagnose(&command->diagnostic, "%s %s, and had compiled nothing with %s", program,
                        failure, compiler);
    return diagnose(&command->diagnostic,
                    "%s compiled nothing with %s, or its PyTorch is too old to log it", program,
                    compiler);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    (void)remove(path);
    return 0;
}

Status capture_end(Capture *capture, Command *command, Status status)
{
    enum { OPEN_FOLDERS = 8 };
    if (capture->path && is_empty(command->context, capture->path))
        (void)remove(capture->path);
    if (capture->temporary)
        nftw(capture->temporary, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    child_release_signals(&capture->child);
    const Options *options = &command->options;
    bool checked = options->max_recompiles.given || options->max_breaks.given ||
                   options->no_eager || options->require_fused;
    return status == STATUS_FINE && checked && child_failure(&capture->child, command->context)
               ? STATUS_CHECK_FAILED
               : status;
}
