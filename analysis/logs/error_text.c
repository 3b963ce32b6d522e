#include "analysis/logs/error_text.h"

#include "analysis/logs/break_text.h"
#include "analysis/logs/frame_names.h"
#include "analysis/logs/process_faults.h"

enum { MESSAGE_LENGTH = 280 };

/* The one that counts in a chain. */
typedef struct {
    Slice type, words; /* its name without its module; and all that follows the colon */
    Slice before;      /* the line of the exception that caused it */
    FrameText call;
} Raised;

static bool ends_in(Slice text, const char *end)
{
    size_t length = strlen(end);
    return text.length >= length && memcmp(slice_end(text) - length, end, length) == 0;
}

static bool is_among(Slice name, const char *const *names)
{
    while (*names && !slice_is(name, *names))
        names++;
    return *names;
}

static Slice without_module(Slice name)
{
    for (const char *dot; (dot = slice_find(name, "."));)
        name = slice_between(dot + 1, slice_end(name));
    return name;
}

/* IPython leaves out the module, so these are known by their names alone. */
static const char *const own_names[] = {"BackendCompilerFailed",
                                        "CacheLimitExceeded",
                                        "ConstraintViolationError",
                                        "CppCompileError",
                                        "FailOnCacheLimitHit",
                                        "FailOnRecompileLimitHit",
                                        "GPUTooOldForTriton",
                                        "GuardOnDataDependentSymNode",
                                        "InductorError",
                                        "InternalTorchDynamoError",
                                        "InvalidBackend",
                                        "InvalidCxxCompiler",
                                        "LoweringException",
                                        "PendingUnbackedSymbolNotFound",
                                        "RecompileError",
                                        "RecompileLimitExceeded",
                                        "TorchRuntimeError",
                                        "TritonMissing",
                                        "UncapturedHigherOrderOpError",
                                        NULL};
static const char *const break_names[] = {"Unsupported", "UserError", "ArgsMismatchError",
                                          "UncapturedHigherOrderOpError", NULL};

Slice error_name_in(Slice line)
{
    size_t length = 0;
    while (length < line.length &&
           (is_word_character(line.start[length]) || line.start[length] == '.'))
        length++;
    if (!length || (length < line.length && line.start[length] != ':'))
        return (Slice){0};
    Slice name = {line.start, length}, bare = without_module(name), module = name;
    bool is_exception = ends_in(bare, "Error") || ends_in(bare, "Exception") ||
                        slice_is(bare, "KeyboardInterrupt") || is_among(bare, own_names) ||
                        is_among(bare, break_names) ||
                        (bare.length && text_take(&module, "torch.") && slice_find(name, ".exc."));
    return is_exception ? name : (Slice){0};
}

bool error_is_the_compilers(Slice name, Slice line)
{
    static const char *const words[] = {"found no compiled frames", "Dynamo is not supported on",
                                        "not yet supported for torch.compile",
                                        "torch.compile is not supported on", NULL};
    return is_among(without_module(name), own_names) || log_has_mark(line, words) ||
           text_take(&name, "torch._dynamo.exc.") || text_take(&name, "torch._inductor.exc.");
}

static bool is_in_folder(Slice file, const char *folder, const char *name)
{
    const char *at = slice_find(file, folder);
    Slice rest = at ? slice_between(at + strlen(folder), slice_end(file)) : (Slice){0};
    return (text_take(&rest, "/") || text_take(&rest, "\\")) && text_take(&rest, name);
}

bool error_passes_compiler(Slice file)
{
    return is_in_folder(file, "_dynamo", "convert_frame.py") ||
           is_in_folder(file, "_dynamo", "symbolic_convert.py") ||
           is_in_folder(file, "_dynamo", "output_graph.py") ||
           (is_in_folder(file, "_inductor", "async_compile.py")) ||
           is_in_folder(file, "_inductor", "scheduler.py") ||
           is_in_folder(file, "_inductor", "graph.py");
}

static bool is_chain_link(Slice line)
{
    return text_take(&line, "The above exception was the direct cause") ||
           text_take(&line, "During handling of the above exception");
}

/* The last exception that is the compiler's, or else the last. A line in the message of one is no
 * exception of its own, so it takes frames or a link in between. */
static Raised find_raised(Slice text)
{
    Raised chosen = {0};
    Slice before = {0};
    FrameText frame, call = {0};
    bool is_due = true, is_within = false, is_sure = false;
    for (Slice line; text_take_line(&text, &line);) {
        if (is_chain_link(line) || slice_find(line, "Traceback (most recent call last)")) {
            call = (FrameText){0};
            is_due = true;
            is_within = false;
        } else if (is_due && python_frame_at(line, text, &frame)) {
            is_within |=
                error_passes_compiler(frame.file) || is_in_folder(frame.file, "_inductor", "");
            call = is_within || python_is_library(frame.file) ? call : frame;
        }
        Slice name = is_due ? error_name_in(line) : (Slice){0};
        if (!name.length)
            continue;
        bool is_own = error_is_the_compilers(name, line) || is_among(name, break_names);
        if (is_own || !is_sure) {
            const char *words = MIN(slice_end(name) + 1, slice_end(line));
            chosen = (Raised){without_module(name), slice_between(words, slice_end(text)), before,
                              call.file.start ? call : chosen.call};
        }
        is_sure |= is_own;
        is_due = false;
        before = line;
    }
    return chosen;
}

static Slice until(Slice text, const char *mark)
{
    const char *end = slice_find(text, mark);
    return end ? slice_between(text.start, end) : text;
}

static Slice first_line(Slice text)
{
    Slice line = {text.start, 0};
    while (text_take_line(&text, &line) && !(line = slice_trim(line)).length) {
    }
    return line;
}

static Slice after(Slice text, const char *mark)
{
    const char *start = slice_find(text, mark);
    return start ? slice_between(start + strlen(mark), slice_end(text)) : (Slice){slice_end(text)};
}

/* A worker's traceback is part of the message, and ends in the true error. */
static Slice last_error(Slice text)
{
    Slice found = text;
    for (Slice line; text_take_line(&text, &line);) {
        if (error_name_in(line).length)
            found = slice_between(line.start, slice_end(text));
    }
    return found;
}

static Slice compiler_complaint(Slice output)
{
    for (Slice line; text_take_line(&output, &line);) {
        const char *start = slice_find(line, "fatal error");
        start = start ? start : slice_find(line, "error: ");
        start = start ? start : slice_find(line, "error C");
        start = start ? start : slice_find(line, "cannot find -l");
        if (start)
            return slice_between(start, slice_end(line));
    }
    return (Slice){0};
}

/* What an operator said when it was run on fake tensors. */
static Slice operator_complaint(Slice words)
{
    Slice said = first_line(after(words, "): got ")), quoted = after(said, "(");
    if (quoted.length > 3 && ends_in(quoted, ")"))
        return until((Slice){quoted.start + 1, quoted.length - 3}, "\\n");
    return said.length ? said : first_line(after(words, "):\n"));
}

static void write_message(Raised raised, Slice words, Buffer *out)
{
    Slice line = first_line(words), more = {0};
    const char *joint = "";
    if (slice_find(line, "C++ compile error")) {
        more = compiler_complaint(after(words, "Output:"));
        line = more.length ? until(line, "C++ compile error") : line;
    } else if (slice_find(words, "\n  target: ")) {
        more = first_line(after(words, "\n  target: "));
        joint = ", in ";
    } else if (slice_find(line, "Constraints violated") && slice_find(words, "  - ")) {
        line = until(first_line(after(words, "  - ")), ". ");
    } else if (slice_find(line, "data-dependent expression")) {
        line = until(line, " (unhinted");
    } else if (slice_find(line, "found no compiled frames")) {
        more = first_line(after(words, "  - "));
        joint = " ";
    } else if (slice_is(raised.type, "TorchRuntimeError") && operator_complaint(words).length) {
        line = operator_complaint(words);
    }
    buffer_append(out, line.start, line.length);
    if (more.length) {
        buffer_puts(out, joint);
        buffer_append(out, more.start, more.length);
    }
}

static const char *keep_message(Context *context, Raised raised, LoggedFailure *failure)
{
    Slice words = slice_trim(raised.words), head = first_line(words);
    if (slice_is(raised.type, "BackendCompilerFailed") && slice_find(head, " raised")) {
        Slice name = text_between(head, "backend='", "'");
        failure->backend = text_keep(context, name);
        words = after(words, " raised");
        text_take(&words, ":");
    }
    if (slice_find(first_line(words), "occurred in a subprocess"))
        words = last_error(after(words, "\n"));
    /* In 2.0 the wrappers have no message of their own. */
    if (!until(raised.words, "\n").length && raised.before.length)
        words = raised.before;
    Buffer text = {0};
    if (until(raised.words, "\n").length || raised.before.length)
        write_message(raised, words, &text);
    if (text.length > MESSAGE_LENGTH) {
        size_t end = MESSAGE_LENGTH;
        while (end > MESSAGE_LENGTH / 2 && text.data[end] != ' ')
            end--;
        buffer_truncate(&text, end);
        buffer_puts(&text, " ...");
    } else if (text.length && text.data[text.length - 1] == '.') {
        buffer_truncate(&text, text.length - 1);
    }
    const char *message = python_keep_source(context, (Slice){text.data, text.length});
    buffer_free(&text);
    return message;
}

/* Dynamo and Inductor each have their own title for the stack of the code that they compile. */
static Slice find_user_frames(Slice text)
{
    static const char *const titles[] = {
        "from user code:",     "processing the following code",
        "Original traceback:", "Found from :",
        "User stack:",         "User Stack (most recent call last):"};
    for (int i = 0; i < COUNT_OF(titles); i++) {
        Slice frames = after(text, titles[i]);
        const char *first = slice_find(frames, "File \"");
        if (first && first - frames.start < 200)
            return until(slice_between(first, slice_end(frames)), "\n\n");
    }
    return (Slice){0};
}

/* Recompiling function mix in net.py:12 */
static void read_recompiled(Context *context, Slice words, LoggedFailure *failure)
{
    Slice frame = first_line(after(words, "Recompiling function "));
    if (frame.length && !failure->id) {
        failure->function = text_keep(context, until(frame, " in "));
        failure->definition = text_keep(context, until(after(frame, " in "), "'"));
    }
}

static bool is_break(Raised raised)
{
    return is_among(raised.type, break_names) &&
           !slice_find(first_line(raised.words), "Constraints violated");
}

/* Gives the words of the error, which are empty if the text has none. */
static Raised describe(Context *context, Slice text, LoggedFailure *failure)
{
    Raised raised = find_raised(text);
    if (!raised.type.length)
        return raised;
    raised.words = until(until(raised.words, "\nSet TORCH"), "\nYou can suppress this");
    raised.words = until(until(raised.words, "\nThe above exception"), "\nDuring handling of");
    if (!slice_find(raised.words, "occurred in a subprocess"))
        raised.words = until(raised.words, "\nTraceback (most");
    Slice frames = find_user_frames(raised.words);
    frames = frames.length ? frames : find_user_frames(text);
    failure->type = text_keep(context, raised.type);
    failure->message = keep_message(context, raised, failure);
    failure->raw = text_keep(context, slice_between(raised.type.start, slice_end(raised.words)));
    failure->stack = python_read_stack(context, frames);
    failure->call = python_keep_frame(context, raised.call);
    failure->is_limit =
        slice_find(raised.type, "Limit") || break_is_limit(first_line(raised.words));
    read_recompiled(context, raised.words, failure);
    if (!failure->id &&
        (!failure->function || frame_is_wrapper(failure->function, failure->definition))) {
        StackFrame frame = frame_behind_wrappers(context, frames);
        failure->function = frame.function ? frame.function : failure->function;
    }
    return raised;
}

static Slice break_words(Raised raised)
{
    return slice_trim(until(raised.words, "\nfrom user code:"));
}

void error_read(Process *process, Slice text, LoggedFailure known)
{
    Raised raised = describe(process->context, text, &known);
    if (!raised.type.length)
        return;
    if (is_break(raised) && !known.is_limit)
        known.cause = break_read(process, known.id, break_words(raised), known.stack, 1);
    process_add_failure(process, known);
}

void error_read_suppressed(Process *process, Slice text)
{
    Context *context = process->context;
    Slice head = first_line(after(text, "WON'T CONVERT ")), number = head;
    for (Slice rest; (rest = after(number, " line ")).length;)
        number = rest;
    if (number.start == head.start)
        return;
    Slice frame = slice_between(head.start, number.start - strlen(" line "));
    const char *close = *frame.start == '<' ? slice_find(frame, "> ") : NULL;
    Slice name = close ? slice_between(frame.start, close + 1) : until(frame, " ");
    const char *file = text_keep(context, slice_between(slice_end(name), slice_end(frame)));
    int line = text_take_number(&number);
    LoggedFailure failure = {NULL, text_keep(context, name), .fate = FATE_SUPPRESSED};
    if (file && line >= 0)
        failure.definition = context_printf(context, "%s:%d", file, line);
    Raised raised = describe(context, text, &failure);
    if (failure.is_limit)
        return;
    if (!raised.type.length || !is_break(raised)) {
        failure.call = (StackFrame){0}; /* its traceback starts inside the compiler */
        process_add_failure(process, failure);
        return;
    }
    Slice heading = first_line(raised.words);
    if (slice_is(heading, "generator") || slice_find(heading, "trace generator")) {
        process_add_skip(process, (SkippedFrame){NULL, failure.function, failure.definition,
                                                 .reason = SKIP_GENERATOR});
        return;
    }
    /* A break that could not be resumed from, as TORCH_LOGS=dynamo tells of it. */
    StackFrame start = {failure.definition, failure.function};
    Stack stack =
        failure.stack.innermost.location ? failure.stack : (Stack){start, start, start, start};
    process->compiling = NULL;
    process_add_skip(
        process, (SkippedFrame){NULL, failure.function, failure.definition,
                                stack.outermost.location, break_skip_reason(text),
                                .cause = break_read(process, NULL, break_words(raised), stack, 0)});
}
