#include "analysis/view/timeline.h"

#include "analysis/explain/recompile/log_names.h"
#include "analysis/logs/frame_names.h"

enum { LANE_LIMIT = 32, FINDINGS_SHOWN = 60 };

static const char *const endings[] = {
    [OUTCOME_GRAPH] = "compiled",
    [OUTCOME_NO_GRAPH] = "no graph",
    [OUTCOME_SKIPPED] = "skipped: runs uncompiled",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_REFUSED] = "refused by the limit",
    [OUTCOME_UNFINISHED] = "unfinished",
};

const char *words_short_place(const char *location)
{
    const char *name = location;
    for (const char *at = location; *at; at++)
        name = *at == '/' || *at == '\\' ? at + 1 : name;
    return name;
}

const char *words_duration(Context *context, double seconds)
{
    int whole = (int)MIN(seconds, 1e9);
    if (seconds < 0.005)
        return seconds > 0 ? "<0.01 s" : "0 s";
    if (seconds < 600)
        return context_printf(context, seconds < 1 ? "%.2f s" : "%.1f s", seconds);
    return context_printf(context, "%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

const char *timeline_users_words(const Timeline *timeline, const Plan *plan, const char *text)
{
    return plan ? plan_source_name(&timeline->report->sources, plan, text)
                : python_source_tidy(timeline->log->context, text);
}

const char *timeline_duration(const Timeline *timeline, const TimelineEntry *entry)
{
    Context *context = timeline->log->context;
    const char *own = entry->seconds > 0 ? words_duration(context, entry->seconds) : NULL;
    return own && entry->backward_seconds > 0
               ? context_printf(context, "%s + %s", own,
                                words_duration(context, entry->backward_seconds))
               : own;
}

static const Artifact *first_artifact(const Log *log, const LoggedCompilation *logged,
                                      ArtifactKind least)
{
    for (int i = 0; logged && i < logged->artifacts.count; i++) {
        const Artifact *artifact = &log->artifacts->all.items[logged->artifacts.items[i]];
        if (artifact->kind >= least)
            return artifact;
    }
    return NULL;
}

/* Where only its graphs were logged, their first comment names it. */
static void name_from_graph(const Log *log, TimelineEntry *entry)
{
    const Artifact *graph = first_artifact(log, entry->logged, ARTIFACT_DYNAMO);
    Slice comment = text_between(slice_of(graph && graph->text ? graph->text : ""), "File: ", "\n");
    const char *function = text_keep(log->context, text_between(comment, " in ", ","));
    const char *location = text_keep(log->context, text_between(comment, "", " in "));
    entry->function = function ? function : "a graph";
    entry->place = function ? words_place(log->context, location, "") : NULL;
}

static void word_trigger(const Timeline *timeline, const Lane *lane, TimelineEntry *entry)
{
    Context *context = timeline->log->context;
    const Plan *plan = entry->plan;
    const FailedGuard *guard = plan ? run_plan_cause(&lane->log->run, plan) : NULL;
    const char *number = strrchr(entry->id, '/');
    int line = 0;
    if (plan && plan->function)
        frame_user_function(context, plan->function, &line);
    else
        entry->function = frame_user_function(context, entry->function, &line);
    if (line > 0)
        entry->function = context_printf(context, "%s, from line %d", entry->function, line);
    entry->trigger = guard || (number && strcmp(number, "/0") != 0) ? TRIGGER_GUARD
                     : line || (plan && plan->is_resumed)           ? TRIGGER_RESUMED
                                                                    : TRIGGER_FIRST;
    if (guard)
        entry->why =
            context_printf(context, lane->model ? "failed guard: %s (in %s)" : "failed guard: %s",
                           timeline_users_words(timeline, plan, guard->message), lane->model);
    else if (entry->trigger == TRIGGER_GUARD)
        entry->why = "compiled again, for a reason that the log does not give";
    else if (entry->trigger == TRIGGER_RESUMED)
        entry->why = "resumed after a graph break";
    else
        entry->why = plan ? "first call" : number ? "first compilation" : "";
}

static void word_ending(const Log *log, const Lane *lane, TimelineEntry *entry)
{
    const Plan *plan = entry->plan;
    const LoggedCompilation *logged = entry->logged;
    entry->outcome = !plan ? OUTCOME_UNKNOWN : plan->refused ? OUTCOME_REFUSED : plan->outcome;
    if (lane->model && logged && logged->has_begun && !logged->end)
        entry->outcome = OUTCOME_UNFINISHED;
    /* Guards are logged last, and only for what is kept. */
    bool has_graph = first_artifact(log, logged, ARTIFACT_DYNAMO);
    for (int i = 0; has_graph && !entry->outcome && i < logged->artifacts.count; i++) {
        if (log->artifacts->all.items[logged->artifacts.items[i]].kind <= ARTIFACT_CODE)
            entry->outcome = OUTCOME_GRAPH;
    }
    entry->ending = endings[entry->outcome];
    if (logged && logged->has_break && entry->outcome <= OUTCOME_NO_GRAPH)
        entry->ending = entry->outcome == OUTCOME_GRAPH ? "compiled up to a break" : "graph break";
}

static void add_entry(Timeline *timeline, const LoggedCompilation *logged, const Plan *plan,
                      double origin)
{
    const Log *log = timeline->log;
    const Lane *lane = &vec_last(&timeline->lanes);
    const char *id = plan ? plan->id : logged->id;
    TimelineEntry entry = {timeline->lanes.count - 1, plan, logged, id ? id : "", .start = -1};
    if (plan && plan->user_function) {
        entry.function = plan->user_function;
        entry.place =
            plan->user_location ? words_place(log->context, plan->user_location, "") : NULL;
    } else {
        name_from_graph(log, &entry);
    }
    if (logged && logged->start > 0) {
        entry.start = logged->start - origin;
        entry.seconds = MAX(logged->end - logged->start, 0);
        entry.backward_seconds = logged->backward_end - logged->backward_start;
        entry.backward_start = MAX(logged->backward_start - origin, 0);
    }
    if (plan && plan->seconds > 0 && !lane->model)
        entry.seconds = plan->seconds;
    if (entry.start >= 0)
        timeline->span = MAX(timeline->span, MAX(entry.start + entry.seconds,
                                                 entry.backward_start + entry.backward_seconds));
    word_trigger(timeline, lane, &entry);
    word_ending(log, lane, &entry);
    vec_push(&timeline->entries, entry);
}

/* Gives each of the lane's compilations its plan, and each plan its compilation, both counting from
 * 1. An id that comes again after a reset has the last plan of that id. */
static void pair_off(const Log *log, const Run *run, const IdList *own, int *plan_of, int *own_of)
{
    Map unpaired = {0};
    int *earlier = NEW(int, run->plans.count + 1);
    for (int plan = 1; plan <= run->plans.count; plan++) {
        const char *id = run->plans.items[plan - 1].id;
        MapEntry *last = map_insert(&unpaired, id, strlen(id));
        earlier[plan] = (int)last->number;
        last->number = plan;
    }
    for (int i = own->count - 1; i >= 0; i--) {
        const char *id = log->artifacts->compilations.items[own->items[i]].id;
        MapEntry *last = id ? map_find(&unpaired, id, strlen(id)) : NULL;
        if (last && last->number) {
            plan_of[i] = (int)last->number;
            own_of[last->number - 1] = i + 1;
            last->number = earlier[last->number];
        }
    }
    free(earlier);
    map_free(&unpaired);
}

/* A plan that the log only mentions has no time, and goes before the next that has one. */
static void add_entries(Timeline *timeline, double origin)
{
    static const Run no_run = {0};
    const Log *log = timeline->log;
    const Lane *lane = &vec_last(&timeline->lanes);
    const Run *run = lane->log ? &lane->log->run : &no_run;
    IdList own = {0};
    for (int i = 0; i < log->artifacts->compilations.count; i++) {
        if (log->artifacts->compilations.items[i].writer == lane->writer)
            vec_push(&own, i);
    }
    int *plan_of = NEW(int, own.count + 1), *own_of = NEW(int, run->plans.count + 1), next = 0;
    pair_off(log, run, &own, plan_of, own_of);
    for (int i = 0; i <= own.count; i++) {
        for (; next < (i < own.count ? plan_of[i] : run->plans.count); next++) {
            if (!own_of[next])
                add_entry(timeline, NULL, &run->plans.items[next], origin);
        }
        if (i < own.count)
            add_entry(timeline, &log->artifacts->compilations.items[own.items[i]],
                      plan_of[i] ? &run->plans.items[plan_of[i] - 1] : NULL, origin);
    }
    free(plan_of);
    free(own_of);
    vec_free(&own);
}

typedef struct {
    int writer;
    unsigned rank;
    const Log *log;
    int model; /* the writer that the log's plans are of */
} Candidate;

typedef VEC(Candidate) Candidates;

static void add_candidate(const Log *log, Candidates *all, Map *known, Candidate candidate)
{
    candidate.rank = (unsigned)log->writers.all.items[candidate.writer].rank;
    if (!map_insert(known, &candidate.writer, sizeof candidate.writer)->number++)
        vec_push(all, candidate);
}

static int compare_ranks(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank) : a->writer - b->writer;
}

/* Those that differ come first, as there may be no room for all that are alike. */
static int compare_claims(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    int order = (a->model != a->writer) - (b->model != b->writer);
    return order ? order : compare_ranks(left, right);
}

static Candidates choose_processes(Timeline *timeline)
{
    const Log *log = timeline->log;
    Candidates all = {0};
    Map known = {0};
    for (int process = 0; process <= log->others.count; process++) {
        const Log *own = process ? &log->others.items[process - 1] : log;
        FOR_EACH (member, &own->members)
            add_candidate(log, &all, &known,
                          (Candidate){artifacts_process_of(log, *member), .log = own,
                                      artifacts_process_of(log, own->members.items[0])});
    }
    FOR_EACH (logged, &log->artifacts->compilations)
        add_candidate(log, &all, &known, (Candidate){logged->writer, .model = logged->writer});
    map_free(&known);
    vec_sort(&all, compare_claims);
    if (all.count > LANE_LIMIT)
        context_note(log->context, &timeline->notes,
                     "the timeline has %d of the %d processes, those that differ among them",
                     LANE_LIMIT, all.count);
    all.count = MIN(all.count, LANE_LIMIT);
    vec_sort(&all, compare_ranks);
    return all;
}

void timeline_make(Timeline *timeline, const Log *log, Report *report)
{
    *timeline = (Timeline){log, report};
    report->sources.context = log->context;
    report->sources.dump = report->input;
    double origin = 0;
    FOR_EACH (logged, &log->artifacts->compilations)
        origin = logged->start > 0 && (!origin || logged->start < origin) ? logged->start : origin;
    Candidates processes = choose_processes(timeline);
    IdList writers = {0};
    StringList names = {0};
    FOR_EACH (process, &processes)
        vec_push(&writers, process->writer);
    writers_name(&log->writers, log->context, &writers, &names);
    FOR_EACH (process, &processes) {
        Lane lane = {processes.count > 1 ? names.items[timeline->lanes.count] : NULL, process->log,
                     .writer = process->writer};
        for (int i = 0; process->model != process->writer && i < writers.count; i++)
            lane.model = writers.items[i] == process->model ? names.items[i] : lane.model;
        vec_push(&timeline->lanes, lane);
        add_entries(timeline, origin);
    }
    vec_free(&processes);
    vec_free(&writers);
    vec_free(&names);
    timeline_add_caches(timeline);
    report_rank(report);
}

void timeline_free(Timeline *timeline)
{
    vec_free(&timeline->lanes);
    vec_free(&timeline->entries);
    vec_free(&timeline->notes);
}

/* A finding that names only a function is shown by its first compilation, or its first repeat. */
static bool shows(const TimelineEntry *entry, const Finding *finding)
{
    const Section *section = finding->section;
    if (finding->compilation)
        return strcmp(entry->id, finding->compilation) == 0;
    return entry->plan && section->function && section->function == entry->plan->user_function &&
           (section->topic != &recompile_topic || entry->trigger == TRIGGER_GUARD);
}

/* In the finding's own process, or else in the first that has it; or -1. */
static int timeline_entry_of(const Timeline *timeline, const Finding *finding)
{
    const char *process = finding->section->process;
    int found = -1;
    for (int i = 0; i < timeline->entries.count; i++) {
        const TimelineEntry *entry = &timeline->entries.items[i];
        const Lane *lane = &timeline->lanes.items[entry->lane];
        if (!shows(entry, finding))
            continue;
        if (!process || process == lane->name || (lane->log && process == lane->log->process))
            return i;
        found = found < 0 ? i : found;
    }
    return found;
}

static void add_passage(Context *context, Passages *passages, Screen *screen, Passage passage)
{
    passage.text = context_take(context, &screen->text);
    if (*passage.text)
        vec_push(passages, passage);
}

Passages timeline_passages(const Timeline *timeline)
{
    Context *context = timeline->log->context;
    Report *report = timeline->report;
    Passages passages = {0};
    Screen screen = {.colored = true};
    report_print_opening(report, &screen);
    add_passage(context, &passages, &screen, (Passage){.entry = -1});
    FOR_EACH (finding, &report->findings) {
        if ((finding->routine || passages.count > FINDINGS_SHOWN) && !report->all)
            continue;
        const Topic *topic = finding->section->topic;
        report_print_finding(report, finding, &screen);
        add_passage(
            context, &passages, &screen,
            (Passage){.entry = timeline_entry_of(timeline, finding),
                      topic == &fusion_topic   ? "kernels"
                      : topic == &breaks_topic ? "guards"
                                               : NULL,
                      finding->line.location ? words_short_place(finding->line.location) : NULL});
    }
    report_print_closing(report, &screen);
    add_passage(context, &passages, &screen, (Passage){.entry = -1});
    return passages;
}

typedef struct {
    int entry, tier;
    double seconds;
} Interest;

static int compare_interest(const void *left, const void *right)
{
    const Interest *a = left, *b = right;
    if (a->tier != b->tier)
        return a->tier - b->tier;
    return a->seconds != b->seconds ? (a->seconds < b->seconds) - (a->seconds > b->seconds)
                                    : a->entry - b->entry;
}

IdList timeline_by_interest(const Timeline *timeline, int first)
{
    enum { ASKED_FOR, HAS_FINDING, NEW_FRAME, REPEATED_FRAME, REPEATED_PROCESS };
    VEC(Interest) all = {0};
    FOR_EACH (entry, &timeline->entries) {
        int tier = timeline->lanes.items[entry->lane].model ? REPEATED_PROCESS
                   : entry->outcome >= OUTCOME_FAILED       ? HAS_FINDING
                   : entry->trigger == TRIGGER_GUARD        ? REPEATED_FRAME
                                                            : NEW_FRAME;
        vec_push(&all, (Interest){all.count, tier, entry->seconds + entry->backward_seconds});
    }
    for (int i = 0; all.items && i < MIN(timeline->report->findings.count, FINDINGS_SHOWN); i++) {
        int entry = timeline_entry_of(timeline, &timeline->report->findings.items[i]);
        if (entry >= 0)
            all.items[entry].tier = HAS_FINDING;
    }
    if (all.items && first >= 0)
        all.items[first].tier = ASKED_FOR;
    vec_sort(&all, compare_interest);
    IdList order = {0};
    FOR_EACH (interest, &all)
        vec_push(&order, interest->entry);
    vec_free(&all);
    return order;
}
