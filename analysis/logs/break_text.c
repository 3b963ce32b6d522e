#include "analysis/logs/break_text.h"

#include "analysis/logs/frame_names.h"
#include "analysis/logs/process_faults.h"

static Slice first_words(Slice text)
{
    for (Slice line; text_take_line(&text, &line);) {
        if ((line = slice_trim(line)).length)
            return line;
    }
    return (Slice){0};
}

/* From 2.7 the class of a break is the line above its explanation. */
static Slice line_above_explanation(Slice text)
{
    Slice above = {0};
    for (Slice line; text_take_line(&text, &line);) {
        Slice words = slice_trim(line);
        if (text_take(&words, "Explanation:"))
            return above;
        if (!text_take(&words, "Higher Order Operator: "))
            above = line;
    }
    return (Slice){0};
}

/* From 2.11 the reason opens with a line on what Dynamo did about it. */
static bool is_preamble(Slice reason)
{
    return text_take(&reason, "Encountered graph break") ||
           text_take(&reason, "Failed to handle graph break");
}

static Slice heading_of(Slice text)
{
    static const char *const openings[] = {"Graph Break Reason: ", "Reason: ", "torch._dynamo.exc.",
                                           "Unsupported: ", "UserError: "};
    Slice reason = line_above_explanation(text);
    if (!reason.length)
        reason = text_between(text, "Reason: ", "\n");
    if (is_preamble(reason))
        reason = first_words(slice_between(slice_end(reason), slice_end(text)));
    if (!reason.length)
        reason = text_between(text, "exc.Unsupported: ", "\n");
    if (!reason.length)
        reason = text_between(text, "exc.UserError: ", "\n");
    if (!reason.length) {
        reason = first_words(text);
        if (text_take(&reason, "Graph break") && !text_take(&reason, ":"))
            return (Slice){0};
        text_take(&reason, " skip:");
        reason = text_between(reason, "", " from user code at");
    }
    reason = reason.length ? slice_trim(reason) : reason;
    for (int i = 0; i < COUNT_OF(openings); i++)
        text_take(&reason, openings[i]);
    return reason;
}

static Era era_of(Slice text)
{
    if (slice_find(text, "Explanation:"))
        return (Era){slice_find(text, "compile-graph-break-site") ? 9 : 7};
    if (slice_find(text, "in user code at "))
        return (Era){6};
    if (slice_find(text, ": from user code at:"))
        return (Era){3};
    return slice_find(text, " from user code at:") ? (Era){0, 2} : (Era){0};
}

static void describe(Process *process, GraphBreak *found, Slice words, Slice cause)
{
    Context *context = process->context;
    Slice number = text_between(cause, "graph-break-site/gb/gb", ".");
    Slice raw =
        text_between(text_between(words, "", "\nUser code traceback:"), "", "\nTraceback (");
    found->raw = text_keep(context, raw);
    found->explanation = text_keep(context, text_between(cause, "Explanation:", "\n"));
    found->context = text_keep(context, text_between(cause, "Developer debug context:", "\n"));
    found->hint = text_keep(context, text_between(cause, "Hint:", "\n"));
    found->number = number.length == 4 ? text_keep(context, number) : NULL;
    found->era = era_of(words);
    process_charge(process, found->raw ? 2 * strlen(found->raw) : 0);
}

static GraphBreak locate(Stack stack, const char *origin)
{
    GraphBreak found = {.function = stack.innermost.function, .origin = origin, .site = stack.site};
    if (origin && !python_is_runtime(slice_of(origin)) && origin != stack.site.location)
        found.site = (StackFrame){origin};
    bool is_own = origin && !python_is_library(slice_of(origin));
    StackFrame shown = !is_own && stack.own.location        ? stack.own
                       : found.site.location                ? found.site
                       : origin == stack.innermost.location ? stack.innermost
                                                            : (StackFrame){origin};
    found.location = shown.location;
    found.code = shown.code;
    found.inside = shown.function;
    return found;
}

static int add_break(Process *process, GraphBreak found, Slice words, const char *fallback)
{
    Slice cause = text_between(words, "", "*** While handling this graph break");
    bool is_new = false;
    if (process->found.breaks.count == BREAKS_KEPT || !words.length)
        return 0;
    found.reason = text_keep(process->context, heading_of(cause));
    found.reason = found.reason ? found.reason : context_string(process->context, fallback);
    int place = process_add_break(process, found, &is_new);
    if (is_new)
        describe(process, &process->found.breaks.items[place - 1], words, cause);
    return place;
}

int break_read(Process *process, const char *id, Slice words, Stack stack, int count)
{
    GraphBreak found = locate(stack, stack.innermost.location);
    found.id = id;
    found.count = count;
    return add_break(process, found, words, "the log gives no reason");
}

bool break_is_limit(Slice words)
{
    return words.length &&
           (slice_find(words, "_limit reached") || slice_find(words, "recompile limit exceeded") ||
            slice_find(words, "cache limit exceeded"));
}

SkipReason break_skip_reason(Slice words)
{
    return slice_find(words, "graph break in loop")                ? SKIP_LOOP
           : slice_find(words, "Graph break under GenericContext") ? SKIP_CONTEXT_MANAGER
                                                                   : SKIP_NO_RESUMING;
}

/* refine (net.py line 4) */
static void read_frame_name(Context *context, Slice text, SkippedFrame *skip)
{
    static const char *const openings[] = {"frame skipped: ", "Skipping frame ",
                                           "skip tracing the frame "};
    for (int i = 0; i < COUNT_OF(openings) && !skip->function; i++) {
        Slice frame = text_between(text, openings[i], "\n");
        Slice line = text_between(frame, " line ", ")");
        const char *file =
            text_keep(context, text_between(text_between(frame, " (", "\n"), "", " line "));
        int number = text_take_number(&line);
        if (file && number >= 0) {
            skip->function = text_keep(context, text_between(frame, "", " ("));
            skip->definition = context_printf(context, "%s:%d", file, number);
        }
    }
}

/* The line of the skipped frame in a stack: the first that it has at or after its start. */
static const char *line_within(Context *context, Slice stack, const SkippedFrame *skip)
{
    const char *colon = skip->function && skip->definition ? strrchr(skip->definition, ':') : NULL;
    if (!colon)
        return NULL;
    const char *function = frame_user_function(context, skip->function, &(int){0});
    Slice file = slice_between(skip->definition, colon), digits = slice_of(colon + 1);
    int start = text_take_number(&digits);
    FrameText frame, best = {0};
    for (Slice line; text_take_line(&stack, &line);) {
        if (python_frame_at(line, stack, &frame) && frame.line >= start &&
            (slice_is(frame.function, function) || slice_is(frame.function, skip->function)) &&
            frame.file.length == file.length &&
            !memcmp(frame.file.start, file.start, file.length) &&
            (!best.file.start || frame.line < best.line))
            best = frame;
    }
    return python_keep_frame(context, best).location;
}

static void read_skip(Process *process, SkippedFrame skip, Slice text, Slice frames, Stack stack)
{
    Slice head = text_between(text, "", "\n"), reason = text_between(text, "Reason: ", "\n");
    bool is_older = text_take(&head, "Graph break: skip:");
    bool is_rest = is_preamble(reason) && slice_find(reason, "skipping the rest");
    process->all->log->shows_every_skip |= is_preamble(reason);
    if (!is_older && !is_rest && !slice_find(head, "results in a skip") &&
        !(is_preamble(reason) && slice_find(reason, "Skipping the function")))
        return;
    skip.reason = is_rest ? SKIP_REST : break_skip_reason(text);
    const Plan *plan = process_find_plan(process, skip.id);
    read_frame_name(process->context, text, &skip);
    if (!skip.function && plan) {
        skip.function = plan->function;
        skip.definition = plan->location;
    }
    skip.location = line_within(process->context, frames, &skip);
    if (is_older) { /* its stack starts at the frame that was being compiled */
        skip.function = skip.function ? skip.function : stack.outermost.function;
        skip.location = stack.outermost.location;
    }
    process_add_skip(process, skip);
}

void break_read_message(Process *process, const char *id, Slice text, bool is_mention)
{
    Context *context = process->context;
    const char *traceback = slice_find(text, "User code traceback:");
    Slice frames = traceback ? slice_between(traceback, slice_end(text)) : text;
    Slice head = text_between(text, "", "\n");
    const char *origin = text_keep(context, text_between(head, "in user code at ", "\n"));
    Stack stack = traceback || !origin ? python_read_stack(context, frames) : (Stack){0};
    GraphBreak found = locate(stack, origin ? origin : stack.innermost.location);
    if (!found.origin || break_is_limit(heading_of(text)))
        return;
    found.id = id;
    found.count = !is_mention;
    int place =
        add_break(process, found, text, is_mention ? "Tensor.item()" : "the log gives no reason");
    if (place)
        read_skip(process, (SkippedFrame){id, .cause = place}, text,
                  text_between(frames, "", "\nTraceback ("), stack);
}

void break_read_loop_skip(Process *process, const char *id, Slice text)
{
    StackFrame frame = python_read_stack(process->context, text).outermost;
    SkippedFrame skip = {id, frame.function, NULL, frame.location, SKIP_LOOP};
    skip.cause = process->break_id == id ? process->latest_break : 0;
    if (frame.location)
        process_add_skip(process, skip);
}

/* skipping: forward (reason: in skipfiles, file: torch/nn/modules/rnn.py) */
void break_read_untraced(Process *process, Slice text)
{
    /* Those that another message has told of, and Dynamo's own frames. */
    static const char *const idle[] = {"error was suppressed", "exception-directed",
                                       "Dynamo-generated",     "already started",
                                       "traced frame already", NULL};
    Context *context = process->context;
    Slice line = text_between(text, "skipping: ", "\n");
    Slice words = text_between(text, "(reason: ", ", file: "),
          file = text_between(text, ", file: ", ")");
    if (words.length && !log_has_mark(words, idle))
        process_add_skip(
            process, (SkippedFrame){.function = text_keep(context, text_between(line, "", " (")),
                                    text_keep(context, file),
                                    .reason = SKIP_UNTRACED,
                                    text_keep(context, text_between(words, "", "\n"))});
}

Slice break_warning_in(Slice text)
{
    static const char *const openings[] = {
        "Graph break due to unsupported ", "Graph break for an optree ",
        "Dynamo does not know how to trace the builtin ", "Dynamo cannot trace optree "};
    static const char mark[] = "UserWarning: ";
    for (const char *at; (at = slice_find(text, mark));) {
        text = slice_between(at + strlen(mark), slice_end(text));
        for (int i = 0; i < COUNT_OF(openings); i++) {
            if (text_take(&(Slice){text.start, text.length}, openings[i]))
                return text_between(text, "", "\n");
        }
    }
    return (Slice){0};
}

void break_keep_warning(Process *process, Slice words)
{
    const char *kept = text_keep(process->context, words);
    FOR_EACH (known, &process->warned) {
        if (*known == kept)
            return;
    }
    if (process->warned.count < BREAKS_KEPT)
        vec_push(&process->warned, kept);
}

/* The break's own report, or its error, repeats the warning's words. */
static bool is_reported(const Process *process, const char *warning)
{
    const char *opening =
        text_keep(process->context, text_between(slice_of(warning), "", " This "));
    FOR_EACH (each, &process->found.breaks) {
        if (each->raw && strstr(each->raw, opening))
            return true;
    }
    return false;
}

void break_add_warned(Process *process)
{
    /* A warning has no rank, so its report may be among another process's. */
    const Log *log = process->all->log;
    if (log_has_channel(log, "graph_breaks") || log_has_channel(log, "trace"))
        return;
    FOR_EACH (warning, &process->warned) {
        if (is_reported(process, *warning))
            continue;
        GraphBreak found = {.reason = *warning, .raw = *warning, .count = 1};
        process_add_break(process, found, &(bool){0});
    }
}
