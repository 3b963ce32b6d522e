#include "analysis/logs/frame_names.h"

#include "analysis/logs/dynamo_trace.h"
#include "ir/text/json.h"

enum { LINES_SEARCHED = 200, LONGEST_FUNCTION = 1000 };

const char *frame_user_function(Context *context, const char *frame, int *line)
{
    static const char *const prefixes[] = {"torch_dynamo_resume_in_", "resume_in_", "<resume in ",
                                           "<graph break in "};
    size_t length = strlen(frame);
    *line = 0;
    for (int i = 0; i < COUNT_OF(prefixes); i++) {
        while (starts_with(frame, prefixes[i])) {
            frame += strlen(prefixes[i]);
            length -= strlen(prefixes[i]) + (*prefixes[i] == '<' && length > strlen(prefixes[i]));
            size_t digits = length;
            while (digits && is_digit(frame[digits - 1]))
                digits--;
            bool has_line =
                digits < length && digits > 4 && starts_with(frame + digits - 4, "_at_");
            *line = *line ? *line : has_line ? (int)strtol(frame + digits, NULL, 10) : -1;
            length = has_line ? digits - 4 : length;
        }
    }
    return context_intern(context, frame, length);
}

bool frame_is_wrapper(const char *function, const char *location)
{
    static const char *const names[] = {"wrap",        "decorat",  "inner",    "_call_impl",
                                        "new_forward", "__call__", "__getattr"};
    static const char *const files[] = {"_contextlib.py", "external_utils.py", "eval_frame.py",
                                        "autocast_mode.py"};
    bool passes_on = false;
    if (!function || !location)
        return false;
    for (int i = 0; i < COUNT_OF(names); i++)
        passes_on |= strstr(function, names[i]) != NULL;
    for (int i = 0; i < COUNT_OF(files); i++)
        passes_on |= strstr(location, files[i]) != NULL;
    /* Of the user's own functions, only these names are sure to be a decorator's. */
    if (strcmp(function, "wrapper") == 0 || strcmp(function, "wrapped") == 0)
        return true;
    return passes_on && python_is_library(slice_of(location));
}

StackFrame frame_behind_wrappers(Context *context, Slice stack)
{
    for (Slice line; text_take_line(&stack, &line);) {
        StackFrame frame = python_read_stack(context, line).innermost;
        if (frame.function && !frame_is_wrapper(frame.function, frame.location))
            return frame;
    }
    return (StackFrame){0};
}

static Plan *plan_of(void *state, const TraceRecord *record)
{
    DynamoTrace *trace = state;
    Process *process = record->id ? processes_find(&trace->processes, record->writer) : NULL;
    return process && process_charge(process, 0) ? process_find_plan(process, record->id) : NULL;
}

/* The stack ends in the frame that is being compiled. */
void frame_read_call(void *state, const TraceRecord *record)
{
    Plan *plan = plan_of(state, record);
    const cJSON *call = NULL;
    JSON_FOR_EACH (frame, json_member(record->body, "stack")) {
        const char *file = trace_frame_file(record, frame);
        call = frame->next && file && !python_is_library(slice_of(file)) ? frame : call;
    }
    if (plan && call) {
        plan->call_site = trace_frame_location(record, call);
        plan->call_code = text_keep(record->context, trace_text(call, "loc"));
    }
}

/* # File: net.py:11 in score, code: return self.proj(x) */
void frame_read_graph(void *state, const TraceRecord *record)
{
    Plan *plan = plan_of(state, record);
    if (!plan || !frame_is_wrapper(plan->function, plan->location))
        return;
    Slice place = text_between(text_between(record->payload, "# File: ", "\n"), "", ", code: ");
    const char *location = text_keep(record->context, text_between(place, "", " in "));
    const char *function = text_keep(record->context, text_between(place, " in ", "\n"));
    if (function && !frame_is_wrapper(function, location)) {
        plan->user_function = function;
        plan->user_location = location;
    }
}

/* Head, of type=<class '__main__.make.<locals>.Head'>; NULL for what has no method of a user's. */
static const char *class_in(Context *context, Slice line)
{
    Slice name = text_between(line, "type=<class '", "'");
    if (!name.length || !slice_find(name, ".") || slice_is(name, "torch.Tensor"))
        return NULL;
    for (const char *dot; (dot = slice_find(name, "."));)
        name = slice_between(dot + 1, slice_end(name));
    return text_keep(context, name);
}

static size_t depth_of(Slice line)
{
    const char *branch = slice_find(line, "+- ");
    return branch ? (size_t)(branch - line.start) : 0;
}

/* The guards on an object's own attributes come first, and name the method that read them. */
static StackFrame find_method(Context *context, Slice subtree)
{
    Slice line = subtree;
    text_take_line(&subtree, &line);
    size_t depth = depth_of(line);
    for (int i = 0; i < LINES_SEARCHED && text_take_line(&subtree, &line); i++) {
        if (depth_of(line) <= depth)
            break;
        StackFrame frame = python_read_comment(context, line);
        if (frame.function && !frame_is_wrapper(frame.function, frame.location))
            return frame;
    }
    return (StackFrame){0};
}

/* From the line of the guards' tree that is about `source`; or empty. */
static Slice find_subtree(Slice tree, const char *source)
{
    const char *start = slice_find(tree, source);
    if (!start)
        return (Slice){0};
    while (start > tree.start && start[-1] != '\n')
        start--;
    return slice_between(start, slice_end(tree));
}

void frame_read_guards(void *state, const TraceRecord *record)
{
    /* Where a method's object is: all but the first are a wrapper's. */
    static const char *const objects[] = {"=L['self'], ", "=L['fn'].__self__, ", "=L['fn'], ",
                                          "=L['args'][0], "};
    Plan *plan = plan_of(state, record);
    if (!plan)
        return;
    bool is_wrapper = frame_is_wrapper(plan->function, plan->location);
    for (int i = 0; !plan->owner && i < (is_wrapper ? COUNT_OF(objects) : 1); i++) {
        Slice subtree = find_subtree(record->payload, objects[i]);
        plan->owner = class_in(record->context, text_between(subtree, "", "\n"));
        if (!plan->owner || !is_wrapper)
            continue;
        StackFrame method = find_method(record->context, subtree);
        if (method.function && method.function != plan->user_function) {
            plan->user_function = method.function;
            plan->user_location =
                python_restore_path(record->context, method.location, plan->call_site);
        }
    }
}

void frame_read_settings(void *state, const TraceRecord *record)
{
    Plan *plan = plan_of(state, record);
    Slice settings = trace_text(record->body, "dynamo_config");
    if (!plan || !settings.length)
        return;
    Slice limit = text_between(settings, "\"recompile_limit\": ", ",");
    limit = limit.length ? limit : text_between(settings, "\"cache_size_limit\": ", ",");
    int number = text_take_number(&limit);
    plan->limit = MAX(number, 0);
    plan->dynamic = slice_find(settings, "\"assume_static_by_default\": false")   ? YES
                    : slice_find(settings, "\"automatic_dynamic_shapes\": false") ? NO
                                                                                  : MAYBE;
}

static size_t frame_length(const char *id)
{
    const char *slash = strrchr(id, '/');
    return slash ? (size_t)(slash - id) : 0;
}

/* A text log's stacks show what a wrapper wraps, and its checks of `self` show the class. */
static void learn_from_guards(Context *context, const Run *run, Plan *plan)
{
    for (int i = 0; i < plan->guard_count; i++) {
        const FailedGuard *guard = &run->guards.items[plan->first_guard + i];
        if (!plan->user_function && frame_is_wrapper(plan->function, plan->location)) {
            plan->user_function = guard->entry_function;
            plan->user_location = guard->entry_location;
        }
        if (!plan->owner && guard->input && strcmp(guard->input, "self") == 0)
            plan->owner = class_in(context, slice_of(guard->raw));
    }
}

/* A trace does not name a compilation that it refused, nor does a bare id. So each takes what it
 * lacks from the one before it, and then from the last of its frame. */
static void share_within_frames(Context *context, Run *run)
{
    Map frames = {0};
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH (plan, &run->plans) {
            MapEntry *frame = map_insert(&frames, plan->id, frame_length(plan->id));
            const Plan *named = frame->pointer;
            if (!plan->function && named) {
                plan->function = named->function;
                plan->location = named->location;
            } else if (!plan->function && pass == 1) {
                plan->function = context_printf(context, "frame %s", frame->key);
                continue;
            }
            if (named && named->function == plan->function) {
                plan->owner = plan->owner ? plan->owner : named->owner;
                plan->user_location = (plan->user_function ? plan : named)->user_location;
                plan->user_function = (plan->user_function ? plan : named)->user_function;
            }
            learn_from_guards(context, run, plan);
            frame->pointer = plan->function ? plan : NULL;
        }
    }
    map_free(&frames);
}

static void name_function(Context *context, Plan *plan, const char *bare)
{
    bool is_wrapper =
        frame_is_wrapper(bare, plan->location) && python_is_library(slice_of(plan->location));
    const char *method = plan->user_function ? plan->user_function : is_wrapper ? NULL : bare;
    if (!plan->user_function)
        plan->user_location = is_wrapper && plan->call_site ? plan->call_site : plan->location;
    if (method)
        method = frame_user_function(context, method, &(int){0});
    plan->user_function = method && plan->owner
                              ? context_printf(context, "%s.%s", plan->owner, method)
                          : method          ? method
                          : plan->owner     ? plan->owner
                          : plan->call_site ? context_string(context, "a wrapped call")
                                            : bare;
}

typedef struct {
    const char *name, *file;
    int64_t line;
} FunctionKey;

static FunctionKey key_of(Context *context, const char *name, const char *location)
{
    const char *colon = location ? strrchr(location, ':') : NULL;
    if (!colon)
        return (FunctionKey){name};
    return (FunctionKey){name, context_intern(context, location, (size_t)(colon - location)),
                         strtol(colon + 1, NULL, 10)};
}

/* A resumed frame belongs to the nearest function of its name that starts above it. */
static const Plan *find_whole(Map *wholes, FunctionKey key)
{
    const MapEntry *known = NULL;
    for (FunctionKey above = key;
         !known && above.line >= 0 && key.line - above.line < LONGEST_FUNCTION; above.line--)
        known = map_find(wholes, &above, sizeof above);
    const Plan *whole = known ? known->pointer : NULL;
    map_insert(wholes, &key, sizeof key)->pointer = whole;
    return whole;
}

/* What led to a resumed frame is the line at which the graph broke. */
static void join_breaks(Log *found)
{
    Map lines = {0};
    FOR_EACH (each, &found->breaks) {
        if (each->location && each->code)
            map_insert(&lines, each->location, strlen(each->location))->pointer = each;
    }
    FOR_EACH (plan, &found->run.plans) {
        const MapEntry *line = plan->is_resumed && plan->location
                                   ? map_find(&lines, plan->location, strlen(plan->location))
                                   : NULL;
        if (line) {
            plan->call_site = plan->location;
            plan->call_code = ((const GraphBreak *)line->pointer)->code;
        }
    }
    map_free(&lines);
}

void frames_name(Context *context, Log *found)
{
    Run *run = &found->run;
    Map wholes = {0};
    share_within_frames(context, run);
    FOR_EACH (plan, &run->plans) {
        int line = 0;
        const char *bare = frame_user_function(context, plan->function, &line);
        FunctionKey key = key_of(context, bare, plan->location);
        plan->is_resumed = line != 0;
        const Plan *whole = plan->is_resumed ? find_whole(&wholes, key) : NULL;
        if (whole && (!plan->owner || !whole->owner || plan->owner == whole->owner)) {
            plan->user_function = whole->user_function;
            plan->user_location = whole->user_location;
        } else {
            name_function(context, plan, bare);
        }
        if (!plan->is_resumed)
            map_insert(&wholes, &key, sizeof key)->pointer = plan;
        if (plan->user_location && python_is_library(slice_of(plan->user_location)))
            plan->caller = plan->call_site;
    }
    map_free(&wholes);
    join_breaks(found);
}

const Plan *log_frame_of(const Log *log, const char *id)
{
    const Plan *found = NULL;
    size_t length = id ? frame_length(id) : 0;
    FOR_EACH (plan, &log->run.plans) {
        if (!length || !plan->id || strncmp(plan->id, id, length + 1) != 0)
            continue;
        if (strcmp(plan->id, id) == 0)
            return plan;
        found = plan;
    }
    return found;
}
