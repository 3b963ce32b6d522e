/* What began or ceased to go wrong between two runs. It sets their overviews' findings side by
 * side, and so covers whatever an analysis finds, in every process. */
#include "analysis/diff/logs.h"
#include "analysis/explain/cache/cache_findings.h"
#include "analysis/logs/frame_names.h"

/* The rounds in which findings are paired. An edit may change a line and leave its fault. */
typedef enum { BY_SOURCE, BY_FUNCTION, FINDING_ROUNDS } FindingRound;

/* Of the processes that share a finding, the costliest stands for all. */
typedef struct {
    const Finding *finding;
    const char *function; /* or NULL */
    int processes;        /* or 0, where that is not known */
} SharedFinding;

typedef VEC(SharedFinding) FindingList;

/* Numbers and addresses are what differs between two tellings of one fault. */
static const char *without_numbers(Context *context, const char *text)
{
    Buffer words = {0};
    while (*text) {
        size_t length = is_digit(*text) ? strspn(text, "0123456789abcdefx.") : 0;
        buffer_putc(&words, (char)(length ? '#' : *text));
        text += MAX(length, 1);
    }
    return context_take(context, &words);
}

/* Whether a section is about those processes. Its name lists them, or is NULL for all. */
static bool is_about(const Section *section, const Log *processes)
{
    if (!section->process || !processes->process)
        return true;
    size_t length = strlen(processes->process);
    for (const char *at = section->process; length && (at = strstr(at, processes->process)); at++) {
        if (!is_word_character(at[length]))
            return true;
    }
    return false;
}

static SharedFinding place_finding(const Log *log, const Finding *finding)
{
    const Section *section = finding->section;
    SharedFinding shared = {finding, section->function};
    for (int i = 0; i <= log->others.count; i++) {
        const Log *processes = i ? &log->others.items[i - 1] : log;
        if (!is_about(section, processes))
            continue;
        const Plan *plan = shared.function ? NULL : log_frame_of(processes, finding->compilation);
        /* Text does not name every frame, and a number is no name to match by. */
        if (plan && plan->user_function && !starts_with(plan->user_function, "frame "))
            shared.function = plan->user_function;
        shared.processes += processes->members.count;
    }
    if (section->process && strstr(section->process, " and others"))
        shared.processes = 0;
    return shared;
}

/* Only a trace knows the class of a method, or the function of every break. */
static const char *comparable_function(const LogDiff *diff, const SharedFinding *shared)
{
    const char *function = shared->function ? shared->function : "";
    if (log_has_channel(diff->logs[0], "trace") && log_has_channel(diff->logs[1], "trace"))
        return function;
    const Section *section = shared->finding->section;
    if (!section->function && section->topic != &recompile_topic)
        return "";
    return strrchr(function, '.') ? strrchr(function, '.') + 1 : function;
}

static const char *identity(const LogDiff *diff, const SharedFinding *shared, FindingRound round)
{
    const Finding *finding = shared->finding;
    const char *code = round == BY_SOURCE && finding->line.code ? finding->line.code : "";
    return context_printf(
        diff->context, "%s\n%s\n%s\n%s\n%s", finding->section->topic->name,
        finding->key ? finding->key : without_numbers(diff->context, finding->message),
        finding->name ? finding->name : "", comparable_function(diff, shared), code);
}

static bool is_compared(const LogDiff *diff, const Finding *finding)
{
    const Topic *topic = finding->section->topic;
    if (topic == &fusion_topic && (finding->tier || !log_diff_has_kernels(diff)))
        return false;
    /* Misses are told by their keys. */
    return !finding->routine &&
           (topic != &cache_topic || strcmp(finding->key, CACHE_MISS_KEY) != 0);
}

/* A line's text is only ever the log's own: the file at hand is at most one of the two runs'. */
static FindingList list_findings(const LogDiff *diff, int side)
{
    FindingList list = {0};
    Map places = {0};
    FOR_EACH (finding, &diff->reports[side]->findings) {
        if (!is_compared(diff, finding))
            continue;
        if (!finding->message)
            finding->section->describe(finding);
        SharedFinding shared = place_finding(diff->logs[side], finding);
        const char *key = identity(diff, &shared, BY_SOURCE);
        MapEntry *place = map_insert(&places, key, strlen(key));
        SharedFinding *twin = place->number && list.items ? &list.items[place->number - 1] : NULL;
        if (twin && twin->finding->section->process != finding->section->process) {
            twin->processes =
                twin->processes && shared.processes ? twin->processes + shared.processes : 0;
            if (finding->cost.compiles > twin->finding->cost.compiles ||
                finding->cost.uncompiled > twin->finding->cost.uncompiled)
                twin->finding = finding;
        } else {
            vec_push(&list, shared);
            place->number = list.count;
        }
    }
    map_free(&places);
    return list;
}

static void add_change(LogDiff *diff, const SharedFinding *shared, char sign, const char *lead,
                       Cost cost)
{
    const Finding *finding = shared->finding;
    const Section *section = finding->section;
    Buffer text = {0};
    buffer_printf(&text, section->process ? "%s, in %s: " : "%s: ", lead, section->process);
    if (finding->subject)
        buffer_printf(&text, finding->verdict ? "%s, %s: " : "%s: ", finding->subject,
                      finding->verdict);
    buffer_puts(&text, finding->message);
    if (sign != '~' && cost.seconds > 0)
        buffer_printf(&text, "  (%s)", words_seconds(diff->context, cost.seconds));
    log_diff_add(diff, LAYER_EFFECT,
                 (LogChange){sign, section->topic->name, shared->function,
                             context_take(diff->context, &text), finding->line.location,
                             finding->line.code, .cost = cost});
}

/* A finding whose section has no function names its own. */
static void add_lone(LogDiff *diff, const SharedFinding *shared, bool is_new)
{
    const Finding *finding = shared->finding;
    const char *function = finding->section->function, *lead = is_new ? "new" : "gone";
    if (function && finding->section->topic == &recompile_topic)
        lead = context_printf(diff->context, "%s %s to recompile%s", function,
                              is_new ? "began" : "ceased",
                              finding->cost.uncompiled ? " up to the limit" : "");
    else if (function)
        lead = context_printf(diff->context, "%s in %s", lead, function);
    add_change(diff, shared, is_new ? '+' : '-', lead, finding->cost);
}

static int count_processes(const Log *log)
{
    int count = log->members.count;
    FOR_EACH (other, &log->others)
        count += other->members.count;
    return count;
}

static void compare_spread(LogDiff *diff, const SharedFinding *before, const SharedFinding *after)
{
    int all = count_processes(diff->logs[1]);
    const char *function = after->finding->section->function;
    if (before->processes != after->processes && before->processes && after->processes &&
        all == count_processes(diff->logs[0]))
        add_change(diff, after, '~',
                   context_printf(diff->context, "%s%snow in %d of %d processes, not %d",
                                  function ? function : "", function ? ", " : "", after->processes,
                                  all, before->processes),
                   after->finding->cost);
}

static void add_pair(LogDiff *diff, const SharedFinding *before, const SharedFinding *after)
{
    Cost old = before->finding->cost, new = after->finding->cost;
    Cost cost = {.failures = !old.failures != !new.failures,
                 .uncompiled = !old.uncompiled != !new.uncompiled};
    bool recompiles =
        after->finding->section->topic == &recompile_topic && old.compiles != new.compiles;
    if (!cost.failures && !cost.uncompiled && !recompiles) {
        compare_spread(diff, before, after);
        return;
    }
    cost.seconds = MAX(new.seconds - old.seconds, old.seconds - new.seconds);
    cost.compiles = abs(new.compiles - old.compiles);
    Buffer lead = {0};
    buffer_puts(&lead, after->function ? after->function : "the program");
    if (recompiles)
        buffer_printf(&lead, " recompiles %s, not %d%s",
                      words_count(diff->context, new.compiles, "time"), old.compiles,
                      cost.failures || cost.uncompiled ? ", and" : "");
    if (cost.failures)
        buffer_puts(&lead, new.failures ? " now fails" : " no longer fails");
    else if (cost.uncompiled)
        buffer_puts(&lead, new.uncompiled ? " now runs uncompiled" : " no longer runs uncompiled");
    add_change(diff, after, '~', context_take(diff->context, &lead), cost);
}

static void remark_on_silence(LogDiff *diff, const FindingList lists[2])
{
    bool shows[2];
    for (int side = 0; side < 2; side++) {
        const Log *log = diff->logs[side];
        shows[side] = log->recompiles || log->breaks.count || log->limits.count;
        if (log->gaps.count && lists[!side].count)
            context_note(diff->context, &diff->remarks,
                         "%s is incomplete, so what it lacks may only have been cut off.",
                         log->name);
    }
    if (shows[0] != shows[1] && !log_has_channel(diff->logs[shows[0]], "trace"))
        context_note(diff->context, &diff->remarks,
                     "%s shows no recompilation or graph break, as it also would with those "
                     "channels off.",
                     diff->logs[shows[0]]->name);
}

bool log_diff_findings(LogDiff *diff)
{
    FindingList lists[2] = {list_findings(diff, 0), list_findings(diff, 1)};
    Pairing pairing = pairing_new(lists[0].count, lists[1].count);
    for (FindingRound round = 0; round < FINDING_ROUNDS; round++) {
        for (int side = 0; side < 2; side++) {
            FOR_EACH (shared, &lists[side])
                vec_push(&pairing.keys[side], identity(diff, shared, round));
        }
        pairing_match(&pairing);
    }
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < lists[side].count; i++) {
            int partner = pairing.partners[side][i];
            if (partner < 0)
                add_lone(diff, &lists[side].items[i], side);
            else if (side)
                add_pair(diff, &lists[0].items[partner], &lists[1].items[i]);
        }
    }
    remark_on_silence(diff, lists);
    bool compared = lists[0].count || lists[1].count ||
                    (diff->logs[0]->run.plans.count && diff->logs[1]->run.plans.count);
    pairing_free(&pairing);
    vec_free(&lists[0]);
    vec_free(&lists[1]);
    return compared;
}
