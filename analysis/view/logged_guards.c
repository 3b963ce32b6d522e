/* A compilation's guards as a step, in the user's terms: those that failed, what cut it short, and
 * then its own. */
#include "analysis/view/logged.h"

enum { GROUP_LIMIT = 400, FAILURE_LIMIT = 16 };

/* In the order in which they are shown, which is about how often they fail. */
typedef enum {
    TOPIC_INPUTS,
    TOPIC_SIZES,
    TOPIC_VALUES,
    TOPIC_STATE,
    TOPIC_OBJECTS,
    TOPIC_WEIGHTS,
    TOPIC_ROUTINE, /* which are only counted */
    TOPIC_COUNT
} GuardTopic;

static const char *const headings[TOPIC_ROUTINE] = {
    "Tensors",      "Conditions on sizes", "Values",
    "Global state", "Types and objects",   "Parameters and buffers"};

typedef const char *WordGuard(Context *context, Slice condition);

static const char *word_as_logged(Context *context, Slice source)
{
    const char *kept = python_keep_source(context, source);
    return kept ? kept : "a value";
}

/* Counting from 0, in a condition that is one call. */
static Slice argument(Slice call, int index)
{
    Slice rest = text_between(call, "(", "\n");
    for (; rest.length; index--) {
        const char *comma = python_find_outside(rest, ", ");
        if (!index || !comma)
            return index ? (Slice){0} : slice_between(rest.start, comma ? comma : slice_end(rest));
        rest = slice_between(comma + 2, slice_end(rest));
    }
    return rest;
}

static void print_sizes(Slice sizes, Buffer *out)
{
    buffer_putc(out, '[');
    while (sizes.length) {
        if (text_take(&sizes, "None")) {
            buffer_puts(out, "any");
        } else {
            buffer_putc(out, *sizes.start++);
            sizes.length--;
        }
    }
    buffer_putc(out, ']');
}

static const char *word_tensor(Context *context, Slice condition)
{
    Slice dtype = argument(condition, 3), device = text_between(condition, "DispatchKeySet(", ",");
    if (!text_take(&dtype, "torch.") || !device.length)
        return word_as_logged(context, condition);
    Buffer text = {0};
    buffer_printf(&text, "%s: %.*s", word_as_logged(context, argument(condition, 0)),
                  SLICE_ARGUMENTS(dtype));
    print_sizes(text_between(condition, " size=[", "]"), &text);
    buffer_puts(&text, ", strides ");
    print_sizes(text_between(condition, " stride=[", "]"), &text);
    buffer_printf(&text, ", %.*s%s", SLICE_ARGUMENTS(device),
                  slice_find(condition, "requires_grad=True") ? ", requires_grad" : "");
    return context_take(context, &text);
}

static const char *word_type(Context *context, Slice condition)
{
    const char *type = text_keep(context, text_between(condition, "type=<class '", "'"));
    return context_printf(context, type ? "type(%s) is %s" : "type(%s) is the same",
                          word_as_logged(context, argument(condition, 0)), type);
}

static const char *word_object(Context *context, Slice condition)
{
    return context_printf(context, "%s is the same object",
                          word_as_logged(context, argument(condition, 0)));
}

static const char *word_state(Context *context, Slice condition)
{
    return context_printf(context, "grad mode is %s; autocast, TF32 and the like are the same",
                          slice_find(condition, "\"grad_mode\":true")    ? "on"
                          : slice_find(condition, "\"grad_mode\":false") ? "off"
                                                                         : "the same");
}

static const char *word_device(Context *context, Slice condition)
{
    return context_printf(context, "the default device is %.*s",
                          SLICE_ARGUMENTS(text_between(condition, "== ", "\n")));
}

/* The first row whose mark is in a condition applies. Any other is about a value. */
static const struct {
    const char *mark;
    GuardTopic topic;
    WordGuard *word;
} forms[] = {
    {", Parameter, DispatchKeySet(", TOPIC_WEIGHTS, word_tensor},
    {"check_tensor(", TOPIC_INPUTS, word_tensor},
    {"___check_global_state(", TOPIC_STATE, word_state},
    {"'_dynamo_", TOPIC_ROUTINE},
    {".__dict__", TOPIC_ROUTINE},
    {".__code__", TOPIC_ROUTINE},
    {".__closure__", TOPIC_ROUTINE},
    {"_hooks", TOPIC_ROUTINE},
    {"G['__builtins_dict", TOPIC_ROUTINE},
    {"G['__import_", TOPIC_ROUTINE},
    {"___check_torch_function_mode_stack(", TOPIC_ROUTINE},
    {"_get_current_annotation(", TOPIC_ROUTINE},
    {"check_no_aliasing(", TOPIC_ROUTINE},
    {"CURRENT_DEVICE", TOPIC_STATE, word_device},
    {"._modules, ", TOPIC_ROUTINE},
    {"._parameters, ", TOPIC_ROUTINE},
    {"._buffers, ", TOPIC_ROUTINE},
    {"___check_type_id(", TOPIC_OBJECTS, word_type},
    {"___check_obj_id(", TOPIC_OBJECTS, word_object},
    {" is L[", TOPIC_OBJECTS},
    {"hasattr(", TOPIC_OBJECTS},
    {".size()[", TOPIC_SIZES},
    {".stride()[", TOPIC_SIZES},
    {".storage_offset()", TOPIC_SIZES},
};

/* A line of the tree is `| +- KIND: CONDITION`, or names what its branch is about. Before there was
 * a tree, it was the condition alone. Empty if it has none. */
static Slice condition_of(Slice line)
{
    size_t margin = strspn(line.start, "| ");
    line = slice_between(line.start + MIN(margin, line.length), slice_end(line));
    if (!text_take(&line, "+- "))
        return starts_with(line.start, "TREE_GUARD") || starts_with(line.start, "Guard ")
                   ? (Slice){0}
                   : line;
    size_t kind = strspn(line.start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    line = slice_between(line.start + kind, slice_end(line));
    return text_take(&line, ": ") ? line : (Slice){0};
}

static const char *place_comment(Context *context, const char *location)
{
    return location && !python_is_library(slice_of(location))
               ? context_printf(context, "  # %s", words_short_place(location))
               : "";
}

typedef struct {
    StringList shown;
    int count;
} GuardGroup;

static void sort_guard(const LoggedSteps *steps, Slice guard, GuardGroup *groups)
{
    Context *context = steps->context;
    const char *comment = python_find_outside(guard, " # ");
    Slice condition = slice_trim(comment ? slice_between(guard.start, comment) : guard);
    int row = 0;
    while (row < COUNT_OF(forms) && !slice_find(condition, forms[row].mark))
        row++;
    GuardTopic topic = row < COUNT_OF(forms) ? forms[row].topic : TOPIC_VALUES;
    if (topic == TOPIC_INPUTS && slice_find(condition, "._buffers["))
        topic = TOPIC_WEIGHTS;
    if (!condition.length || groups[topic].count++ >= GROUP_LIMIT || topic == TOPIC_ROUTINE)
        return;
    WordGuard *word = row < COUNT_OF(forms) && forms[row].word ? forms[row].word : word_as_logged;
    StackFrame frame = comment && topic != TOPIC_STATE
                           ? python_read_comment(context, slice_between(comment, slice_end(guard)))
                           : (StackFrame){0};
    const char *words =
        timeline_users_words(steps->timeline, steps->entry->plan, word(context, condition));
    vec_push(&groups[topic].shown,
             context_printf(context, "%s%s", words, place_comment(context, frame.location)));
}

static void add_heading(StepState *state, const char *heading)
{
    logged_printf(state, 0, "%s# %s", state->view.text.length ? "\n" : "", heading);
}

static void add_own_guards(const LoggedSteps *steps, const char *text, StepState *state)
{
    Context *context = steps->context;
    GuardGroup groups[TOPIC_COUNT] = {0};
    for (Slice rest = slice_of(text), line; text_take_line(&rest, &line);) {
        Slice guard = condition_of(line);
        if (guard.length)
            sort_guard(steps, guard, groups);
    }
    for (int topic = 0; topic < TOPIC_ROUTINE; topic++) {
        GuardGroup *group = &groups[topic];
        if (group->count)
            add_heading(state, headings[topic]);
        FOR_EACH (guard, &group->shown)
            logged_printf(state, 0, "%s", *guard);
        if (group->count > group->shown.count)
            logged_printf(state, 0, "# and %d more", group->count - group->shown.count);
        vec_free(&group->shown);
    }
    if (groups[TOPIC_ROUTINE].count)
        add_heading(state,
                    context_printf(context, "Left out: %s on hooks, code, marks and the like",
                                   words_count(context, groups[TOPIC_ROUTINE].count, "check")));
}

static void add_failure(const LoggedSteps *steps, const char *id, const FailedGuard *guard,
                        StepState *state)
{
    logged_printf(state, 0, "! %s%s%s%s", id ? id : "", id ? ": " : "",
                  timeline_users_words(steps->timeline, steps->entry->plan, guard->message),
                  place_comment(steps->context, guard->location));
}

/* Each earlier compilation of the frame gave one. All but the nearest are mostly stale. */
static void add_causes(const LoggedSteps *steps, const Run *run, const Plan *plan, StepState *state)
{
    const FailedGuard *cause = run_plan_cause(run, plan);
    if (!cause)
        return;
    add_heading(state, "It compiled because this earlier guard failed");
    add_failure(steps, cause->plan >= 0 ? run->plans.items[cause->plan].id : NULL, cause, state);
    if (cause->code)
        logged_printf(state, 0, "    %s", cause->code);
    if (plan->guard_count > 1)
        add_heading(state, "The first guard to fail in each of the others");
    for (int i = 0; i < MIN(plan->guard_count, FAILURE_LIMIT); i++) {
        const FailedGuard *guard = &run->guards.items[plan->first_guard + i];
        if (guard != cause)
            add_failure(steps, guard->plan >= 0 ? run->plans.items[guard->plan].id : NULL, guard,
                        state);
    }
    if (plan->guard_count > FAILURE_LIMIT)
        logged_printf(state, 0, "# and %d more", plan->guard_count - FAILURE_LIMIT);
}

static void add_later_failures(const LoggedSteps *steps, const Run *run, const Plan *plan,
                               StepState *state)
{
    int count = 0;
    for (const Plan *later = plan + 1; later < run->plans.items + run->plans.count; later++) {
        const FailedGuard *cause = later->guard_count ? run_plan_cause(run, later) : NULL;
        if (!cause || cause->plan != plan - run->plans.items || count++ >= FAILURE_LIMIT)
            continue;
        if (count == 1)
            add_heading(state, "Its own guards that failed, and what then compiled");
        add_failure(steps, later->id, cause, state);
    }
    if (count > FAILURE_LIMIT)
        logged_printf(state, 0, "# and %d more", count - FAILURE_LIMIT);
}

static bool is_id(const char *id, const TimelineEntry *entry)
{
    return id && strcmp(id, entry->id) == 0;
}

static void add_fault(Context *context, const char *words, UserLine line, StepState *state)
{
    logged_printf(state, 0, "! %s%s", words, place_comment(context, line.location));
    if (line.code)
        logged_printf(state, 0, "    %s", line.code);
}

/* A log keeps each cause once, with the first and the last compilation that met it. */
static void add_ending(Context *context, const Log *log, const TimelineEntry *entry,
                       StepState *state)
{
    FOR_EACH (failure, &log->failures) {
        if (!is_id(failure->id, entry) || !failure->message)
            continue;
        add_heading(state,
                    context_printf(context, failure->type ? "It failed with %s" : "It failed",
                                   failure->type));
        add_fault(context, failure->message,
                  (UserLine){failure->stack.own.location, failure->stack.own.code}, state);
    }
    FOR_EACH (met, &log->breaks) {
        if (!(is_id(met->id, entry) || is_id(met->last_id, entry)) || !met->reason ||
            met->is_raised)
            continue;
        add_heading(state, "It met this graph break");
        add_fault(context, met->reason, (UserLine){met->location, met->code}, state);
    }
}

void logged_fill_guards(LoggedSteps *steps, const char *text, StepState *state)
{
    const TimelineEntry *entry = steps->entry;
    const Lane *lane = &steps->timeline->lanes.items[entry->lane];
    if (entry->plan) {
        add_causes(steps, &lane->log->run, entry->plan, state);
        add_later_failures(steps, &lane->log->run, entry->plan, state);
    }
    if (lane->log && !lane->model)
        add_ending(steps->context, lane->log, entry, state);
    if (lane->model && state->view.text.length)
        logged_printf(state, 0, "# The values above are those of %s, which compiled alike.",
                      lane->model);
    if (text)
        add_own_guards(steps, text, state);
    else if (log_has_channel(steps->timeline->log, "trace") ||
             log_has_channel(steps->timeline->log, "guards"))
        add_heading(state, "The log has no guards of this compilation.");
    else
        add_heading(state, "The log does not list its guards: TORCH_LOGS=guards does, or a trace.");
}
