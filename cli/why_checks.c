/* The checks on what torch.compile did: --max-recompiles, --max-breaks and --no-eager. Each judges
 * every process, says where it fails, and does not pass on a log that could not have shown a fault.
 */
#include "analysis/explain/frames/frame_findings.h"
#include "cli/why.h"

enum { PLACES_NAMED = 12 };

typedef struct {
    const char *option;
    bool is_given;
    int64_t allowed; /* or -1 if the option takes no number */
    /* Of one process: lists the places, and gives what is wrong, or NULL. */
    const char *(*find)(const Log *log, int64_t allowed, StringList *places);
    const char *(*lack)(const Log *log); /* why it could not have shown that; or NULL */
} Check;

static const char *at(Context *context, const char *what, const char *location)
{
    const char *place = words_place(context, location, "");
    return context_printf(context, *place ? "%s (%s)" : "%s", what ? what : "a function", place);
}

static void list_frames(const Log *log, bool refused, StringList *places)
{
    FOR_EACH (plan, &log->run.plans) {
        if (plan->is_recompile && plan->refused == refused)
            vec_push(places,
                     at(log->context, plan->user_function ? plan->user_function : plan->function,
                        plan->user_location));
    }
}

/* A limit that was hit fails whatever the count, since it is what stopped the recompiles. */
static const char *find_recompiles(const Log *log, int64_t allowed, StringList *places)
{
    if (log->recompiles <= allowed && !log->limits.count)
        return NULL;
    list_frames(log, log->limits.count, places);
    return log->limits.count ? "a limit hit"
                             : words_count(log->context, log->recompiles, "recompile");
}

static const char *find_breaks(const Log *log, int64_t allowed, StringList *places)
{
    int count = MAX(log->breaks.count, log->explained_breaks);
    if (count <= allowed)
        return NULL;
    FOR_EACH (each, &log->breaks) {
        const char *place = each->site.location ? each->site.location : each->location;
        if (place)
            vec_push(places, words_place(log->context, place, ""));
    }
    return words_count(log->context, count, "graph break");
}

/* Breaks may leave Dynamo nothing to compile, though it skips no frame. */
static bool breaks_left_no_graph(const Log *log)
{
    FOR_EACH (plan, &log->run.plans) {
        if (plan->outcome != OUTCOME_NO_GRAPH)
            return false;
    }
    return log->run.plans.count && log->breaks.count;
}

static const char *find_eager(const Log *log, int64_t allowed, StringList *places)
{
    (void)allowed;
    list_frames(log, true, places);
    FOR_EACH (skip, &log->skips) {
        if (skip_is_costly(log, skip))
            vec_push(places, at(log->context, skip_subject(log->context, skip),
                                skip->location ? skip->location : skip->definition));
    }
    if (places->count || log->limits.count)
        return "code that runs uncompiled";
    return breaks_left_no_graph(log) && find_breaks(log, 0, places) ? "breaks that leave no graph"
                                                                    : NULL;
}

static const char *find_failures(const Log *log, StringList *places)
{
    FOR_EACH (failure, &log->failures) {
        if (failure->fate != FATE_UNFINISHED) /* which is a gap */
            vec_push(places, at(log->context, failure->function, failure_line(failure).location));
    }
    return places->count ? "a failed compilation" : NULL;
}

static bool is_whole_trace(const Log *log)
{
    return log_has_channel(log, "trace") && log->shows_every_compile;
}

static const char *lack_of_recompiles(const Log *log)
{
    return log->shows_every_compile ? NULL : "may not show every compilation";
}

static const char *lack_of_breaks(const Log *log)
{
    return is_whole_trace(log) || log_has_channel(log, "graph_breaks")
               ? NULL
               : "may not show every graph break";
}

static const char *lack_of_skips(const Log *log)
{
    return is_whole_trace(log) || log->shows_every_skip
               ? NULL
               : "may not show every frame that was skipped";
}

static const char *list_places(Context *context, const StringList *places)
{
    Buffer text = {0};
    Map seen = {0};
    FOR_EACH (place, places) {
        if (!map_insert(&seen, *place, strlen(*place))->number++ && seen.count <= PLACES_NAMED)
            buffer_printf(&text, "%s%s", text.length ? ", " : ": ", *place);
    }
    if (seen.count > PLACES_NAMED)
        buffer_printf(&text, " and %d more", (int)seen.count - PLACES_NAMED);
    map_free(&seen);
    return context_take(context, &text);
}

/* Notes the fault, if there is one, and empties the list. */
static bool note_fault(Command *command, const Check *check, const Log *log, const char *fault,
                       StringList *places)
{
    Context *context = command->context;
    const char *allowed =
        check->allowed < 0 ? "" : context_printf(context, " %lld", (long long)check->allowed);
    if (fault)
        context_note(context, &command->notes, "%s%s fails%s%s, with %s%s", check->option, allowed,
                     log->process ? " in " : "", log->process ? log->process : "", fault,
                     list_places(context, places));
    vec_free(places);
    return fault;
}

static bool fails_in(Command *command, const Check *check, const Log *log)
{
    StringList places = {0};
    bool has_failed = note_fault(command, check, log, find_failures(log, &places), &places);
    return note_fault(command, check, log, check->find(log, check->allowed, &places), &places) ||
           has_failed;
}

static bool fails(Command *command, const Check *check, const Log *log)
{
    bool has_fault = fails_in(command, check, log);
    FOR_EACH (other, &log->others)
        has_fault |= fails_in(command, check, other);
    if (has_fault)
        return true;
    const char *lack = check->lack(log);
    lack = lack ? context_printf(command->context, "%s %s", log->name, lack) : NULL;
    return operand_check_log(command, log, check->option, lack) != STATUS_FINE;
}

Status why_check_log(Command *command, const Log *log)
{
    const Options *options = &command->options;
    const Check checks[] = {{"--max-recompiles", options->max_recompiles.given,
                             options->max_recompiles.value, find_recompiles, lack_of_recompiles},
                            {"--max-breaks", options->max_breaks.given, options->max_breaks.value,
                             find_breaks, lack_of_breaks},
                            {"--no-eager", options->no_eager, -1, find_eager, lack_of_skips}};
    Status status = STATUS_FINE;
    for (int i = 0; i < COUNT_OF(checks); i++) {
        if (checks[i].is_given && fails(command, &checks[i], log))
            status = STATUS_CHECK_FAILED;
    }
    return status;
}
