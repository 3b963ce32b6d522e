#include "analysis/explain/recompile/log_ranks.h"

#include "analysis/explain/recompile/log_names.h"

enum { WAYS_SHOWN = 3, PROCESSES_NAMED = 4 };

static const Topic ranks_topic = {"ranks"};

/* Sizes and times differ from rank to rank as a matter of course, so numbers do not count. */
static MapEntry *entry_of(Map *known, const Finding *finding)
{
    const char *parts[] = {finding->section->topic->name, finding->section->function,
                           finding->line.location, finding->subject};
    Buffer key = {0};
    for (int i = 0; i < COUNT_OF(parts); i++)
        buffer_printf(&key, "%s\n", parts[i] ? parts[i] : "");
    for (const char *at = finding->message; *at; at++) {
        if (!strchr("0123456789., ", *at))
            buffer_putc(&key, *at);
    }
    MapEntry *entry = map_insert(known, key.data, key.length);
    buffer_free(&key);
    return entry;
}

typedef struct {
    Section *home;    /* that the finding came in */
    const char *last; /* process that had it */
    int count;
} Sharing;

static void share(Report *report, Finding *kept, Sharing *sharing, const Finding *repeat)
{
    if (kept->section == sharing->home) {
        Section *home = sharing->home;
        kept->section =
            report_add_section(report, (Section){home->topic, home->process, home->function,
                                                 .fixes = home->fixes, .has_findings = true});
        home->fixes = (FixList){0};
    }
    sharing->last = repeat->section->process;
    if (++sharing->count <= PROCESSES_NAMED)
        kept->section->process =
            context_printf(report->context, "%s%s%s", kept->section->process,
                           sharing->count < PROCESSES_NAMED ? ", " : " and ",
                           sharing->count < PROCESSES_NAMED ? sharing->last : "others");
    if (cost_compare(repeat->cost, kept->cost) < 0) {
        kept->cost = repeat->cost;
        kept->extent = repeat->extent;
    }
}

static void merge_shared(Report *report)
{
    Map known = {0};
    VEC(Sharing) sharings = {0};
    int kept = 0;
    FOR_EACH (finding, &report->findings) {
        const char *process = finding->section->process;
        MapEntry *entry = process && finding->message ? entry_of(&known, finding) : NULL;
        Sharing *sharing =
            entry && entry->number && sharings.items ? &sharings.items[entry->number - 1] : NULL;
        if (sharing && sharing->last != process) {
            share(report, &report->findings.items[entry->number - 1], sharing, finding);
            finding_free(finding);
            continue;
        }
        vec_push(&sharings, (Sharing){finding->section, process});
        report->findings.items[kept++] = *finding;
        if (entry && !entry->number)
            entry->number = kept;
    }
    report->findings.count = kept;
    map_free(&known);
    vec_free(&sharings);
}

/* The compilations of one process beyond those that another has of the same frames. */
static Cost cost_beyond(const Log *process, const Log *other)
{
    Map counts = {0};
    Cost cost = {0};
    for (int side = 0; side < 2; side++) {
        FOR_EACH (plan, &(side ? process : other)->run.plans) {
            const char *key[] = {plan->function, plan->user_function};
            MapEntry *entry = map_insert(&counts, (const void *)key, sizeof key);
            entry->number += side ? -1 : 1;
            /* Text names a first compilation only if a second follows. */
            if (entry->number < 0 && (plan->is_recompile || plan->outcome)) {
                cost.compiles += !plan->refused;
                cost.seconds += plan->seconds;
            }
        }
    }
    map_free(&counts);
    return cost;
}

/* Other processes, such as a server's replicas, do not wait for each other. */
static bool are_ranks(const Log *log)
{
    return log->others.count &&
           (starts_with(log->process, "rank ") || starts_with(log->process, "task ") ||
            starts_with(log->process, "default"));
}

static void add_difference(const Log *log, Report *report)
{
    Context *context = log->context;
    /* The job waits for each side's own compilations in turn, and for the slowest of the others. */
    Cost cost = {0};
    FOR_EACH (other, &log->others) {
        Cost theirs = cost_beyond(other, log), ours = cost_beyond(log, other);
        Cost both = {.seconds = theirs.seconds + ours.seconds, theirs.compiles + ours.compiles};
        cost = cost_compare(both, cost) < 0 ? both : cost;
    }
    Section *section = report_add_section(report, (Section){&ranks_topic, .cost = cost});
    Finding *finding = report_add(
        report, (Finding){section, .cost = cost, .key = "ranks",
                          "The ranks do not compile alike, so the others wait at the next "
                          "collective while one compiles"});
    if (cost.seconds > 0)
        finding->extent = context_printf(context, "up to %s", words_seconds(context, cost.seconds));
    for (int i = 0; i < log->ranks.count && (report->all || i < WAYS_SHOWN); i++)
        vec_push(&finding->details,
                 context_printf(context, "%s.", python_source_tidy(context, log->ranks.items[i])));
    vec_push(&finding->details,
             "A long wait times out, and graphs that order their collectives differently hang.");
}

void ranks_add(const Log *log, Report *report)
{
    if (report->question || !log->others.count)
        return;
    merge_shared(report);
    if (are_ranks(log)) {
        add_difference(log, report);
        report->differences = (StringList){0};
    }
}
