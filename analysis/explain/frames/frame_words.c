/* How findings and checks name a frame and its place. */
#include "analysis/explain/frames/break_classes.h"
#include "analysis/explain/frames/frame_findings.h"
#include "analysis/logs/frame_names.h"

enum { NAMES_SHOWN = 3 };

bool skip_is_costly(const Log *log, const SkippedFrame *skip)
{
    if (skip->reason == SKIP_UNTRACED)
        return has_phrase(skip->words, "dispatch mode") &&
               !(skip->definition && python_is_runtime(slice_of(skip->definition)));
    if (skip->reason == SKIP_GENERATOR)
        return skip->definition && !python_is_library(slice_of(skip->definition)) &&
               !has_phrase(skip->function, "<genexpr>");
    const char *place = skip->definition ? skip->definition : skip->location;
    bool is_standard = place && python_is_runtime(slice_of(place)) && !strstr(place, "torch");
    if (is_standard || frame_is_wrapper(skip->function, place))
        return false;
    const GraphBreak *cause = skip->cause ? &log->breaks.items[skip->cause - 1] : NULL;
    return !cause || !strstr(cause->reason, "skip_frame()");
}

const char *skip_subject(Context *context, const SkippedFrame *skip)
{
    const char *name = skip->function ? skip->function : "a function on the way to it";
    return skip->is_resumed || skip->reason == SKIP_REST
               ? context_printf(context, "the rest of %s", name)
               : context_string(context, name);
}

const char *failure_subject(Context *context, const LoggedFailure *failure)
{
    const char *name = failure->function        ? failure->function
                       : failure->call.location ? "this call"
                                                : "a function";
    return failure->is_backward ? context_printf(context, "the backward pass of %s", name)
                                : context_string(context, name);
}

UserLine failure_line(const LoggedFailure *failure)
{
    const Stack *stack = &failure->stack;
    bool is_own = failure->definition && !python_is_library(slice_of(failure->definition));
    if (stack->own.location)
        return (UserLine){stack->own.location, stack->own.code};
    if (!is_own && failure->call.location)
        return (UserLine){failure->call.location, failure->call.code};
    if (!is_own && stack->site.location)
        return (UserLine){stack->site.location, stack->site.code};
    return (UserLine){failure->definition ? failure->definition : stack->innermost.location};
}

const char *words_names(Context *context, const StringList *names, int *count)
{
    StringList distinct = {0};
    Map seen = {0};
    Buffer text = {0};
    FOR_EACH (name, names) {
        if (!map_insert(&seen, *name, strlen(*name))->number++)
            vec_push(&distinct, *name);
    }
    *count = distinct.count;
    for (int i = 0; i < MIN(distinct.count, NAMES_SHOWN); i++)
        buffer_printf(&text, "%s%s",
                      !i                       ? ""
                      : i + 1 < distinct.count ? ", "
                                               : " and ",
                      distinct.items[i]);
    if (distinct.count > NAMES_SHOWN)
        buffer_printf(&text, " and %d more", distinct.count - NAMES_SHOWN);
    vec_free(&distinct);
    map_free(&seen);
    return context_take(context, &text);
}

const char *words_library_place(Context *context, const char *location, StackFrame site)
{
    if (!site.location || site.location == location)
        return NULL;
    const char *packages = strstr(site.location, "-packages");
    const char *place = packages && packages[strlen("-packages")]
                            ? packages + strlen("-packages/")
                            : words_place(context, site.location, "");
    if (!site.function)
        return context_printf(context, "It is inside a library, at %s.", place);
    return context_printf(context, "It is inside a library, in %s at %s.",
                          frame_user_function(context, site.function, &(int){0}), place);
}
