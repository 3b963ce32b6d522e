/* Graph breaks: each cuts a function in two, or where Dynamo cannot resume, leaves it uncompiled.
 */
#include "analysis/explain/frames/break_classes.h"
#include "analysis/explain/frames/frame_findings.h"
#include "analysis/logs/frame_names.h"
#include "ir/text/json.h"

enum { LINES_SEARCHED = 500 };

/* Those of the frame that resumes after it. A line with several breaks has a frame for each, in
 * their order, and any more are the last one's. */
static int count_recompiles(const Log *log, const GraphBreak *graph_break)
{
    int count = 0, earlier = 0, later = 0;
    FOR_EACH (other, &log->breaks) {
        earlier += other->location == graph_break->location && other < graph_break;
        later += other->location == graph_break->location && other > graph_break;
    }
    Map frames = {0}; /* by the first part of their ids: the order, from 1 */
    FOR_EACH (plan, &log->run.plans) {
        if (!plan->is_resumed || !plan->location || plan->location != graph_break->location)
            continue;
        MapEntry *frame = map_insert(&frames, plan->id, strcspn(plan->id, "/"));
        frame->number = frame->number ? frame->number : (int)frames.count;
        bool is_its = frame->number == earlier + 1 || (frame->number > earlier && !later);
        count += is_its && plan->guard_count && !plan->refused;
    }
    map_free(&frames);
    return count;
}

/* With its class, if it is the function that was being compiled. */
static const char *function_of(const Log *log, const GraphBreak *graph_break)
{
    const char *name = graph_break->inside;
    name = name && strcmp(name, "<module>") != 0 ? name : graph_break->site.function;
    name = name ? name : graph_break->function;
    if (!name || strcmp(name, "<module>") == 0) /* which only calls the compiled code */
        return NULL;
    name = frame_user_function(log->context, name, &(int){0});
    const Plan *plan = log_frame_of(log, graph_break->last_id);
    const char *method = plan && plan->user_location ? strrchr(plan->user_function, '.') : NULL;
    const char *colon = graph_break->location ? strrchr(graph_break->location, ':') : NULL;
    bool is_same = method && colon && strcmp(method + 1, name) == 0 &&
                   strncmp(plan->user_location, graph_break->location,
                           (size_t)(colon - graph_break->location)) == 0;
    return is_same ? plan->user_function : name;
}

/* The log does not say that a try block is to blame, but the user's file may show it. */
static bool is_in_try(Report *report, const char *location)
{
    SourceEdit place;
    report->sources.context = report->context;
    report->sources.dump = report->input;
    if (!user_source_locate(&report->sources, location, &place))
        return false;
    size_t outer = SIZE_MAX, length = 0;
    for (int number = place.line; number > MAX(place.line - LINES_SEARCHED, 0) && outer; number--) {
        const char *line = source_line(place.file, number, &length);
        size_t indent = strspn(line, " \t");
        if (indent >= length || indent >= outer || line[indent] == '#')
            continue;
        outer = indent;
        if (has_phrase(context_intern(report->context, line + indent, MIN(length - indent, 6)),
                       "try:|except|finall"))
            return true;
        if (starts_with(line + indent, "def "))
            return false;
    }
    return false;
}

typedef struct {
    const char *how;    /* "inside a loop" */
    const char *remedy; /* or NULL */
} Obstacle;

static const Obstacle no_resuming = {"where Dynamo cannot resume"};

static Obstacle obstacle_of(Report *report, const SkippedFrame *skip)
{
    if (skip->reason == SKIP_LOOP)
        return (Obstacle){"inside a loop",
                          "if the break must stay, move the loop's body into a function, which "
                          "Dynamo then compiles on its own"};
    if (skip->reason == SKIP_CONTEXT_MANAGER)
        return (Obstacle){"inside a with block",
                          "if the break must stay, move it out of the with block"};
    if (is_in_try(report, skip->location))
        return (Obstacle){"inside a try block",
                          "if the break must stay, move it out of the try block"};
    return no_resuming;
}

typedef struct {
    const SkippedFrame *first; /* or NULL */
    const char *names;
    int count;
    bool is_mixed; /* their reasons differ */
} Skipped;

static Skipped find_skipped(const Log *log, int cause)
{
    Skipped skipped = {0};
    StringList names = {0};
    FOR_EACH (skip, &log->skips) {
        if (skip->cause == cause && skip_is_costly(log, skip)) {
            skipped.first = skipped.first ? skipped.first : skip;
            skipped.is_mixed |= skip->reason != skipped.first->reason;
            vec_push(&names, skip_subject(log->context, skip));
        }
    }
    skipped.names = words_names(log->context, &names, &skipped.count);
    vec_free(&names);
    return skipped;
}

static void tell_skipped(Report *report, Skipped skipped, const char *cause, Finding *finding)
{
    Context *context = report->context;
    const SkippedFrame *skip = skipped.first;
    Obstacle obstacle = skipped.is_mixed ? no_resuming : obstacle_of(report, skip);
    finding->subject = context_printf(context, "%s run%s uncompiled", skipped.names,
                                      skipped.count == 1 ? "s" : "");
    finding->verdict = context_printf(context, "the graph breaks %s", obstacle.how);
    finding->message = cause;
    if (skip->location && skip->location != finding->line.location)
        vec_push(&finding->details, context_printf(context, "It reaches this line from %s.",
                                                   words_place(context, skip->location, "")));
    if (skip->is_inferred || !skip->function)
        vec_push(
            &finding->details,
            "Which frame was skipped is inferred: this log does not name it, and a trace does.");
    if (obstacle.remedy)
        vec_push(&finding->fixes, (Fix){obstacle.remedy});
}

static void add_record(const GraphBreak *graph_break, Skipped skipped, Finding *finding)
{
    cJSON *record = finding_add_record(finding);
    json_add_text(record, "location", graph_break->origin);
    json_add_text(record, "user_location", graph_break->location);
    json_add_text(record, "reason", graph_break->reason);
    json_add_text(record, "class", finding->key);
    json_add_text(record, "number", graph_break->number);
    json_add_text(record, "uncompiled", skipped.count ? skipped.names : NULL);
    cJSON_AddBoolToObject(record, "raised", graph_break->is_raised);
    cJSON_AddNumberToObject(record, "count", graph_break->count);
    cJSON_AddNumberToObject(record, "recompiles", finding->cost.compiles);
}

static void add_details(Context *context, const GraphBreak *graph_break, BreakStory story,
                        Finding *finding)
{
    StackFrame site = graph_break->site;
    if (site.location == graph_break->location && strcmp(story.key, "other") == 0)
        site = (StackFrame){graph_break->origin};
    const char *library = words_library_place(context, graph_break->location, site);
    if (library)
        vec_push(&finding->details, library);
    if (!graph_break->location && !graph_break->is_raised)
        vec_push(&finding->details,
                 "The log does not say where: irwhy -- python your_script.py does.");
    if (finding->cost.compiles)
        vec_push(&finding->details,
                 context_printf(context, "The frame that resumes after it adds %s.",
                                words_count(context, finding->cost.compiles, "recompilation")));
    if (!story.fix.message && !story.is_meant && graph_break->hint)
        vec_push(&finding->details,
                 context_printf(context, "PyTorch's hint: %s", graph_break->hint));
}

static Cost add_break(const Log *log, const GraphBreak *graph_break, Section *section,
                      Report *report)
{
    Context *context = log->context;
    BreakStory story = break_story(log, graph_break);
    Skipped skipped = find_skipped(log, (int)(graph_break - log->breaks.items) + 1);
    Cost cost = {
        .uncompiled = skipped.count, .compiles = count_recompiles(log, graph_break), .breaks = 1};
    Finding *finding = report_add(report, (Finding){section,
                                                    .cost = cost,
                                                    graph_break->count,
                                                    story.is_meant && !skipped.count,
                                                    .key = story.key,
                                                    .raw = graph_break->raw,
                                                    {graph_break->location, graph_break->code}});
    finding->compilation = graph_break->id;
    const char *function = function_of(log, graph_break);
    if (graph_break->number)
        finding->extent = context_printf(context, "GB%s", graph_break->number);
    if (story.fix.message)
        vec_push(&finding->fixes, story.fix);
    if (skipped.count)
        tell_skipped(report, skipped, story.cause, finding);
    else
        finding->message = context_printf(context, "graph break%s%s: %s", function ? " in " : "",
                                          function ? function : "", story.cause);
    add_details(context, graph_break, story, finding);
    add_record(graph_break, skipped, finding);
    return cost;
}

/* One that no break in the log accounts for. */
static int add_skip(const Log *log, const SkippedFrame *skip, Section *section, Report *report)
{
    Context *context = log->context;
    bool is_costly = skip_is_costly(log, skip);
    const char *subject = skip_subject(context, skip);
    Finding *finding =
        report_add(report, (Finding){section, .cost = {.uncompiled = is_costly},
                                     .tier = is_costly ? 0 : 2, .key = "skipped",
                                     .line = {skip->location ? skip->location : skip->definition},
                                     skip->id, .records = cJSON_CreateArray()});
    if (skip->reason != SKIP_UNTRACED && skip->reason != SKIP_GENERATOR) {
        tell_skipped(report, (Skipped){skip, subject, 1},
                     "TORCH_LOGS=graph_breaks gives the reason", finding);
        return is_costly;
    }
    const char *why = skip->reason == SKIP_GENERATOR
                          ? "a generator is compiled only within a function that consumes it"
                          : skip->words;
    finding->message = context_printf(
        context, is_costly ? "%s runs uncompiled: %s" : "Dynamo passed over %s: %s", subject, why);
    if (!is_costly) {
        finding->routine = "Frames that Dynamo passed over, as expected";
        finding->name = has_phrase(why, "skipfiles")                     ? "of libraries"
                        : has_phrase(why, "no tensor|No ops|no content") ? "with no tensor work"
                        : has_phrase(why, "isable")                      ? "disabled"
                                                                         : "other";
    }
    return is_costly;
}

static void print_headline(const Log *log, Section *section)
{
    Context *context = log->context;
    Cost cost = section->cost;
    Buffer text = {0};
    buffer_count(&text, cost.breaks, "graph break");
    if (cost.compiles)
        buffer_printf(&text, ", which add%s %s", cost.breaks == 1 ? "s" : "",
                      words_count(context, cost.compiles, "recompilation"));
    if (!cost.breaks)
        buffer_truncate(&text, 0);
    if (cost.uncompiled)
        buffer_printf(&text, "%s%s run%s uncompiled", text.length ? "; " : "",
                      words_count(context, cost.uncompiled, "function"),
                      cost.uncompiled == 1 ? "s" : "");
    if (text.length)
        screen_paragraph(&section->opening, 0, cost.uncompiled ? STYLE_BAD : STYLE_BOLD, "%s",
                         text.data);
    if (log->explained_breaks > cost.breaks)
        screen_paragraph(&section->opening, 0, STYLE_PLAIN,
                         "explain counts %d: it counts a line each time that it cuts a graph, and "
                         "does not always give the reason.",
                         log->explained_breaks);
    buffer_free(&text);
}

bool breaks_add(const Log *log, Section model, Report *report)
{
    Section *section = NULL;
    /* One that was raised is told as a failure, but the JSON lists it here too. */
    FOR_EACH (each, &log->breaks) {
        if (each->is_raised && !report->facts)
            continue;
        section = section ? section : report_add_section(report, model);
        Cost cost = add_break(log, each, section, report);
        section->cost.uncompiled += cost.uncompiled;
        section->cost.compiles += cost.compiles;
        section->cost.breaks++;
    }
    FOR_EACH (skip, &log->skips) {
        if (skip->cause)
            continue;
        section = section ? section : report_add_section(report, model);
        section->cost.uncompiled += add_skip(log, skip, section, report);
    }
    if (section)
        print_headline(log, section);
    return log->breaks.count || (section && section->cost.uncompiled);
}

void skips_remark(const Log *log, const char *process, Screen *screen)
{
    StringList subjects = {0};
    int count = 0;
    FOR_EACH (skip, &log->skips) {
        if (skip_is_costly(log, skip))
            vec_push(&subjects, skip->function ? skip_subject(log->context, skip) : "a function");
    }
    const char *names = words_names(log->context, &subjects, &count);
    if (count)
        screen_paragraph(screen, 0, STYLE_BAD,
                         "Dynamo skipped %s%s%s, which run%s uncompiled: see irwhy breaks.", names,
                         process ? " in " : "", process ? process : "", count == 1 ? "s" : "");
    vec_free(&subjects);
}

static bool has_resumed_frame(const Log *log)
{
    FOR_EACH (plan, &log->run.plans) {
        if (plan->is_resumed)
            return true;
    }
    return false;
}

void breaks_print_silence(const Log *log, Screen *screen)
{
    const char *what =
        "shows no graph break: either there was none, or the channel was off. To be sure, run again "
        "with TORCH_LOGS=graph_breaks, or as irwhy breaks -- python your_script.py";
    if (has_resumed_frame(log) || log->explained_breaks)
        what =
            "shows that the graph broke, but not why. Run again with TORCH_LOGS=graph_breaks, or "
            "as irwhy breaks -- python your_script.py";
    else if (log->gaps.count)
        what = "is incomplete, and what there is of it shows no graph break.";
    else if (log_has_channel(log, "explain"))
        what =
            "is the output of explain, which counts no graph break. It misses those that leave a "
            "function uncompiled: to be sure, run irwhy breaks -- python your_script.py";
    else if (log_has_channel(log, "jit") && !log_has_channel(log, "trace"))
        what = "is TorchScript's log, and only torch.compile breaks graphs.";
    else if (log_has_channel(log, "trace") && log->shows_every_compile)
        what = "has no graph break.";
    screen_paragraph(screen, 0, STYLE_BOLD, "%s %s", log->name, what);
}
